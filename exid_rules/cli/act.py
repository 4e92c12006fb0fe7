"""`exid-rules act`"""

import sys
from itertools import chain
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output
from exid_rules.logs.log import LogOptions
from exid_rules.logs.spreadsheets import write_rows
from exid_rules.runtime.folder import load_policy, remembered_options
from exid_rules.tables.answers import answers_to


@click.command("act")
@click.argument("policy_path", metavar="POLICY", type=options.PATH)
@click.argument("states_paths", metavar="STATES...", type=options.PATH, nargs=-1, required=True)
@click.option(
    "--keep", metavar="COLUMNS", multiple=True, help="Columns to copy, separated by commas."
)
@click.option(
    "--unsupported",
    type=click.Choice(["act", "defer"]),
    default="act",
    show_default=True,
    help="`defer` leaves the action blank where neither the log nor the rules know the state.",
)
@click.option(
    "--pilot",
    "share",
    metavar="SHARE",
    type=options.share,
    help="Decide only for this share of the episodes, and leave the rest to the usual practice.",
)
@click.option("--record", metavar="FILE", type=options.PATH, help="Add each decision to this log.")
@click.option(
    "--explore",
    metavar="[SHARE]",
    type=options.share,
    is_flag=False,
    flag_value="0.2",
    help="Vary about this share of the actions a little, inside the limits.  [default: 0.2]",
)
@click.option("--episode", metavar="COLUMN", help="The episode's column.  [default: episode]")
@click.option("--step", metavar="COLUMN", help="The column that counts time.  [default: step]")
@options.known_environment
@options.state_columns
@options.as_json
def command(
    policy_path: Path,
    states_paths: tuple[Path, ...],
    keep: tuple[str, ...],
    unsupported: str,
    share: float | None,
    record: Path | None,
    explore: float | None,
    env: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Print the policy's action for each state, and why, as CSV.

    POLICY is a run folder, a compiled folder or a rule file. STATES is a table with a column for
    each state, in any format that a log can have, or one or more logs of events. The
    action is blank where the policy leaves the case to the usual practice.
    """
    policy = load_policy(policy_path, env=env)
    names = options.comma_separated(keep)
    defer, warn = unsupported == "defer", output.print_warnings
    if share is None and record is None and explore is None:
        # The states of one episode need not say which it is, as the training log had to.
        reading = {n: v for n, v in reading.items() if v or n not in {"episode", "step"}}
        how = LogOptions(**options.remembered(policy, reading))
        columns = answers_to(policy, states_paths, how, names, defer, warn)
    else:
        from exid_trainer.pilots.arms import assigned
        from exid_trainer.pilots.plan import load_plan, load_status, mark_begun

        warn(status.objections() if (status := load_status(policy_path)) else [])
        given = {name: value for name, value in reading.items() if options.was_given(name)}
        columns = assigned(
            policy,
            states_paths,
            LogOptions(**remembered_options(policy, given)),
            share=1 if share is None else share,
            path=record,
            explore=explore or 0,
            plan=load_plan(policy_path),
            warn=warn,
            keep=names,
            defer=defer,
        )
        if share is not None and share < 1:
            mark_begun(policy_path)
    rows = zip(*columns.values(), strict=True)
    if as_json:
        output.print_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        write_rows(sys.stdout, chain([columns], rows))
