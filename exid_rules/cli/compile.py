"""`exid-rules compile`"""

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output, setting_flags
from exid_rules.core.arrays import Floats
from exid_rules.core.errors import ExidError, percent
from exid_rules.logs.log import LogOptions
from exid_rules.logs.reader import read_states
from exid_rules.runtime.destination import check_destination
from exid_rules.runtime.ruleset import RuleSet, load
from exid_rules.runtime.sampler import require_ranges
from exid_trainer.config.learner_settings import TeacherSettings
from exid_trainer.config.settings import declared_in


@click.command("compile")
@click.argument("path", metavar="RULES", type=options.PATH)
@options.output_folder(help="Save the teacher here.")
@options.overwrite
@options.simulator
@click.option(
    "--log", type=options.PATH, help="Take open ranges and unnamed entries from this log."
)
@options.state_columns
@options.seed
@options.as_json
@setting_flags.settings(*declared_in(TeacherSettings), "device", "threads")
def command(
    path: Path,
    folder: Path | None,
    overwrite: bool,
    env: str | None,
    env_arguments: dict[str, Any],
    log: Path | None,
    action: str | None,
    seed: int,
    as_json: bool,
    **rest: Any,
) -> None:
    """Check a rule file and distil its teacher network.

    Prints the share of the range that each rule decides, and how often the teacher agrees with it
    on fresh states.
    """
    given, rules = setting_flags.take_settings(rest), load(path, env=env)
    output.print_diagnostics(rules.diagnostics)
    if folder:
        check_destination(folder, overwrite)
    if log:
        reading = LogOptions(action, **rest)
        background: Floats | None = read_states(
            log, rules.program, reading, warn=output.print_warnings
        )[1]
        if background is None or not len(background):
            raise ExidError(f"{log}: the log has no rows")
    else:
        require_ranges(rules.program)
        background = _walk(rules, env, env_arguments, seed) if env else None
    with output.progress_bar() as progress:
        from exid_trainer.pipeline.compile import compile_rules

        run = compile_rules(rules, background=background, seed=seed, progress=progress, **given)
    if folder:
        run.save(folder, overwrite=overwrite)
    output.print_warnings(run.summary["warnings"])
    if as_json:
        output.print_json({**run.summary, "diagnostics": [d.as_json() for d in rules.diagnostics]})
    else:
        _print_survey(dict(run.summary), folder)


def _walk(rules: RuleSet, env: str, arguments: dict[str, Any], seed: int) -> Floats | None:
    if not rules.schema.is_partly_named or rules.schema.reads_frames:
        return None
    from exid_trainer.environments.factory import make_environment
    from exid_trainer.environments.walk import random_walk

    with closing(make_environment(env, arguments)) as simulator:
        return random_walk(simulator, rules.schema, seed)


def _print_survey(summary: dict[str, Any], folder: Path | None) -> None:
    def share(rule: dict[str, Any]) -> str:
        return percent(rule["share"] or (1e-9 if rule["states"] else 0))

    rows = [(r["line"], share(r), percent(r["agreement"]), r["text"]) for r in summary["rules"]]
    output.print_table([("line", "of range", "teacher agrees", "rule"), *rows], ">>><")
    click.echo(f"\nThe rules cover {percent(summary['coverage'])} of the range.")
    if summary["agreement"] is not None:
        agreement = percent(summary["agreement"])
        click.echo(f"The teacher agrees with them on {agreement} of fresh covered states.")
    if folder:
        click.echo(f"Saved in {folder}")
