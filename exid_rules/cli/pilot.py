"""`exid-rules pilot`"""

from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output
from exid_rules.logs.reader import read_log
from exid_rules.runtime.destination import PLAN
from exid_rules.runtime.folder import load_run


@click.command("pilot")
@click.argument("folder", metavar="RUN", type=options.PATH)
@click.option(
    "--log",
    "log_paths",
    type=options.PATH,
    required=True,
    multiple=True,
    help="Of the usual practice.",
)
@click.option(
    "--share",
    type=options.share,
    default="0.3",
    show_default=True,
    help="Of the episodes, for the policy.",
)
@click.option("--gain", type=float, help="To find, per episode.  [default: from the verdict]")
@options.max_cost
@options.overwrite
@options.as_json
@options.log_columns
def command(
    folder: Path,
    log_paths: tuple[Path, ...],
    share: float,
    gain: float | None,
    max_cost: float | None,
    overwrite: bool,
    as_json: bool,
    **columns: Any,
) -> None:
    """Plan a trial that would settle whether the policy beats the usual practice.

    The plan is kept in RUN, where `act --pilot` and `monitor` find it.
    """
    run = load_run(folder)
    log = read_log(log_paths, run.rules, **options.remembered(run, columns))
    from exid_trainer.pilots.plan import check_not_begun
    from exid_trainer.pilots.power import plan_pilot
    from exid_trainer.report.page import refresh_report

    if not overwrite:
        check_not_begun(folder)
    plan = plan_pilot(run, log, share=share, gain=gain, max_cost=max_cost)
    plan.save(folder, overwrite)
    refresh_report(run, folder)
    output.print_warnings([*log.warnings, *plan.warnings])
    if as_json:
        output.print_json(plan.as_json())
        return
    click.echo(click.wrap_text(plan.sentence, 100) + "\n")
    lines = [*plan.terms(), ("Saved", f"in {folder / PLAN}")]
    if plan.affordable:
        start = f"exid-rules act {folder} STATES --pilot {plan.share:g} --record FILE"
        lines.append(("Next", start))
    output.print_table(lines, "<<")
