"""`exid-rules demo`"""

import tempfile
import textwrap
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output, setting_flags
from exid_rules.core.errors import ExidError
from exid_rules.core.files import naming
from exid_rules.logs.reader import read_log
from exid_rules.runtime.ruleset import load

_METHODS = {
    "rules": "rules alone",
    "cql": "log alone (CQL)",
    "exid": "rules and log (ExID)",
    "auto": "rules, log and effects (the default)",
}
_BEDS = 2000


@click.command("demo")
@options.output_folder(help="Keep the rules, the log and the runs in this new folder.")
@options.seed
@options.as_json
@setting_flags.settings("steps", "teacher_steps")
def command(folder: Path | None, seed: int, as_json: bool, **settings: Any) -> None:
    """Run the whole job on a built-in, simulated example."""
    given = setting_flags.take_settings(settings)
    with tempfile.TemporaryDirectory() as scratch, naming(folder or scratch):
        if folder and folder.exists() and any(folder.iterdir()):
            raise ExidError(f"{folder}: the folder is not empty. Choose a new one")
        (place := folder or Path(scratch)).mkdir(parents=True, exist_ok=True)
        result = _run(place, seed, given)
    if as_json:
        output.print_json(result)
        return
    click.echo(
        "Gardeners water their beds by the soil, and ignore the forecast.\n"
        f"The simulated log has {result['transitions']:,} of their decisions.\n"
        "The expert gives three rules of thumb, and three lines on how things work.\n"
    )
    scores = {_METHODS[method]: score for method, score in result["policies"].items()}
    rows = [
        (name, f"{score['mean_return']:.1f}", f"{score['standard_error']:.1f}")
        for name, score in ({"today's practice": result["practice"]} | scores).items()
    ]
    output.print_table([("policy", "mean return", "standard error"), *rows], "<>>")
    click.echo(
        f"\nWater costs, and so does wilting. Each policy tended {_BEDS:,} beds for a month.\n"
        "Training never saw the simulator. From the log alone, it said of the default:\n"
        + textwrap.fill(result["estimate"]["sentence"], 90)
    )
    if folder:
        click.echo(f"\nThe rules, the log and the four runs are in {folder}")


def _run(folder: Path, seed: int, settings: dict[str, Any]) -> dict[str, Any]:
    from exid_trainer.demo import garden
    from exid_trainer.pipeline.train import train

    def score(gardener: garden.Gardener) -> dict[str, float]:
        totals = garden.returns(gardener, _BEDS, seed + 1)
        return {"mean_return": totals.mean(), "standard_error": totals.std() / _BEDS**0.5}

    (folder / "watering.rules").write_text(garden.watering_rules(), "utf-8")
    (folder / "log.csv").write_text(garden.watering_log(seed), "utf-8")
    rules = load(folder / "watering.rules")
    log, runs = read_log(folder / "log.csv", rules), {}
    with output.progress_bar() as progress:
        for method in _METHODS:

            def advance(stage: str, done: int, total: int, method: str = method) -> None:
                progress(f"{method}: {stage}", done, total)

            given: dict[str, Any] = settings | {"estimate": method == "auto"}
            runs[method] = train(rules, log, method, seed=seed, progress=advance, **given)
            runs[method].save(folder / method)
    return {
        "transitions": len(log),
        "practice": score(garden.usual),
        "policies": {method: score(garden.following(run)) for method, run in runs.items()},
        "estimate": runs["auto"].summary["estimate"],
    }
