"""`exid-rules rounds`"""

import sys
from collections.abc import Mapping
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output, setting_flags
from exid_rules.core.errors import counted
from exid_rules.runtime.destination import REPORT, check_destination
from exid_rules.runtime.ruleset import load
from exid_trainer.config.round_settings import ROUND_SETTINGS
from exid_trainer.config.settings import PRESETS


@click.command("rounds")
@click.argument("rules_path", metavar="RULES", type=options.PATH)
@options.output_folder(required=True, help="The run folder.")
@options.simulator
@options.overwrite
@click.option("--resume", is_flag=True, help="Go on with a run that was interrupted.")
@click.option(
    "--preset",
    type=click.Choice(PRESETS),
    default="default",
    help="`paper` gives the published sizes, which need a GPU.",
)
@options.seed
@options.as_json
@setting_flags.flags_for(ROUND_SETTINGS)
def command(
    rules_path: Path,
    folder: Path,
    env: str | None,
    env_arguments: dict[str, Any],
    overwrite: bool,
    resume: bool,
    preset: str,
    seed: int,
    as_json: bool,
    **settings: Any,
) -> None:
    """Learn from a simulator's pictures, within a budget of real steps.

    Each round collects steps, fits a model to them, and improves the policy inside it. The model
    predicts the states that RULES name, or else whole frames. The policy starts as RULES, and each
    round's races the best so far.
    """
    rules = load(rules_path, env=env)
    output.print_diagnostics(rules.diagnostics)
    check_destination(folder, overwrite or resume)
    from exid_trainer.environments.factory import declared_environment, make_environment
    from exid_trainer.pipeline.resume import train_into
    from exid_trainer.research.simple.rounds import Rounds

    given = {name: value for name, value in settings.items() if value is not None}
    name = env or declared_environment(rules.schema)
    try:
        with (
            closing(make_environment(name, env_arguments)) as simulator,
            redirect_stdout(sys.stderr),
            output.progress_bar() as progress,
        ):
            plan = Rounds.of(rules, simulator, env_arguments, seed, preset, given)
            run = train_into(folder, plan, progress, overwrite=overwrite, resume=resume)
    except KeyboardInterrupt:
        click.echo("\nThe same command with `--resume` goes on from the last round.", err=True)
        raise
    output.print_warnings(run.summary["warnings"])
    if as_json:
        output.print_json(run.summary)
        return
    rows = [_cells(row, run.summary["kept"]) for row in run.summary["rounds"]]
    heads = "round", "real steps", "model", "return", "95% interval", "over", ""
    output.print_table([heads, *rows], ">><>><<")
    click.echo("\nThe best of several returns flatters it: `evaluate` gives a fresh one.")
    click.echo(f"Saved in {folder}, with {REPORT}")


def _cells(row: Mapping[str, Any], kept: int) -> tuple[object, ...]:
    over = counted(row["episodes"], "episode") if row["episodes"] else "part of an episode"
    low, high = row["return_low"], row["return_high"]
    interval = "" if low is None else f"{low:.4g} to {high:.4g}"
    head = row["round"] or "rules", f"{row['real_steps']:,}", row["model"] or ""
    return *head, f"{row['return']:.4g}", interval, over, "kept" if row["round"] == kept else ""
