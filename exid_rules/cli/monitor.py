"""`exid-rules monitor`"""

import sys
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output
from exid_rules.core.errors import ExidError, UnfilledError, listing, printable
from exid_rules.logs.reader import read_log
from exid_rules.runtime.folder import Run, load_policy


@click.command("monitor")
@click.argument("folder", metavar="RUN", type=options.PATH)
@click.argument("log_paths", metavar="LOG...", type=options.PATH, nargs=-1, required=True)
@options.max_cost
@options.as_json
@options.log_columns
def command(
    folder: Path, log_paths: tuple[Path, ...], max_cost: float | None, as_json: bool, **columns: Any
) -> None:
    """Watch a pilot, or a policy in use. Run it as often as you like.

    LOG is a pilot's record, with any files that hold its results, or any later log. Rows that are
    not filled in yet are left out. The exit status is 1 if there is an alarm.
    """
    policy = load_policy(folder)
    how: dict[str, Any] = options.remembered(policy, columns) | {"drop_missing": True}
    from exid_trainer.pilots.monitor import monitor, too_early
    from exid_trainer.pilots.plan import load_plan
    from exid_trainer.report.page import refresh_report

    try:
        log = read_log(log_paths, policy.rules, **how)
        status = monitor(policy, log, plan=load_plan(folder), max_cost=max_cost)
    except UnfilledError as error:
        status = too_early(log_paths[0].name, error, load_plan(folder))
    output.print_warnings(status.warnings)
    if isinstance(policy, Run) and status.transitions:
        try:
            status.save(folder)
            refresh_report(policy, folder)
        except ExidError as error:
            output.print_warnings([f"the report will not show this: {error}"])
    if as_json:
        output.print_json(status.as_json())
    else:
        click.echo(click.wrap_text(status.sentence, 100))
        for alarm in status.alarms:
            rows = f". See row {listing(alarm['rows'])}" if alarm["rows"] else ""
            click.echo(printable(f"alarm[{alarm['kind']}]: {alarm['message']}{rows}"))
    sys.exit(int(bool(status.alarms)))
