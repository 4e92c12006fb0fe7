"""`exid-rules diff`"""

import sys
from pathlib import Path
from typing import Any

import click

from exid_rules.analysis.search import States
from exid_rules.authoring.diff.declarations import changes
from exid_rules.authoring.diff.rule_files import SECONDS, Comparison, changed_rows, compare
from exid_rules.authoring.diff.runs import contrast, shared_states
from exid_rules.backends.evaluator import Evaluator
from exid_rules.cli import options, output
from exid_rules.core.errors import counted, listing, percent, printable
from exid_rules.logs.log import LogOptions
from exid_rules.runtime.folder import load_policy
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import read_source
from exid_rules.semantics.checker import check_source
from exid_rules.semantics.program import Program


@click.command("diff")
@click.argument("old_path", metavar="OLD", type=options.PATH)
@click.argument("new_path", metavar="NEW", type=options.PATH)
@click.argument("log_path", metavar="[LOG]", type=options.PATH, required=False)
@options.known_environment
@options.state_columns
@options.time_limit(SECONDS)
@options.as_json
def command(
    old_path: Path,
    new_path: Path,
    log_path: Path | None,
    env: str | None,
    seconds: float,
    as_json: bool,
    **reading: Any,
) -> None:
    """Prove two rule files equivalent, or show where two files or two runs differ.

    For rule files, advice, limits and endings all count. With a LOG, it also counts the rows that
    change. The exit status is 0 only if the files are proved equivalent.

    If OLD or NEW is a run folder, it compares the actions that the two give on each row of the LOG.
    The exit status is then 0 if none differs.
    """
    if old_path.is_dir() or new_path.is_dir():
        if not log_path:
            raise click.UsageError("runs are compared on the states of a LOG: give one")
        policies = [load_policy(path, env=env) for path in (old_path, new_path)]
        sys.exit(int(_diff_runs(policies, log_path, reading, as_json)))
    old, new = (check_source(read_source(path), env) for path in (old_path, new_path))
    log = _log_changes([old, new], log_path, LogOptions(**reading)) if log_path else None
    result, declarations = compare(old, new, seconds), list(changes(old, new))
    differs = bool(result.differences or (log and log["changed"]))
    if as_json:
        output.print_json(
            {
                "equivalent": None if result.is_undecided and not differs else not differs,
                "exact": result.is_exact,
                "share": result.share,
                "differences": [
                    {"state": each.state, "old": each.old, "new": each.new}
                    for each in result.differences
                ],
                "declarations": declarations,
                "log": log,
            }
        )
    else:
        _print(result, declarations, log)
    sys.exit(int(differs or result.is_undecided))


def _log_changes(programs: list[Program], path: Path, reading: LogOptions) -> dict[str, Any]:
    origin, states = shared_states(path, programs, [reading] * 2, output.print_warnings)
    changed = changed_rows(list(map(Evaluator, programs)), list(map(States, states)))
    rows = origin.rows[changed].tolist()
    return {"rows": len(changed), "changed": len(rows), "changed_rows": rows}


def _diff_runs(policies: list[Policy], path: Path, reading: dict[str, Any], as_json: bool) -> bool:
    """Whether they differ."""
    programs = [policy.rules.program for policy in policies]
    hows = [LogOptions(**options.remembered(policy, reading)) for policy in policies]
    if any(program.budgets for program in programs):
        output.print_warnings(["each case is compared by itself, as it is before any budget"])
    policies = [policy.unbudgeted for policy in policies]
    found = contrast(policies, *shared_states(path, programs, hows, output.print_warnings))
    declarations = list(changes(*programs))
    if as_json:
        output.print_json({"declarations": declarations} | found)
    else:
        _print_contrast(found)
        _print_declarations(declarations)
    return bool(found["log"]["changed"])


def _print_contrast(found: dict[str, Any]) -> None:
    log = found["log"]
    if not log["changed"]:
        click.echo(f"They decide alike on {counted(log['rows'], 'logged row')}.")
        return
    rows, share = counted(log["rows"], "logged row"), percent(log["changed"] / log["rows"])
    click.echo(f"They decide differently on {log['changed']:,} of {rows} ({share}).\n")
    moves = [
        (
            f"{each['rows']:,}",
            each["change"] + ("" if each["by"] is None else f", by {each['by']:.3g} on average"),
            f"{percent(where['share'])} are where {where['condition']}, "
            f"and {percent(where['rate'])} of such rows change so"
            if (where := each["where"])
            else "",
        )
        for each in found["changes"]
    ]
    output.print_table([("rows", "change", ""), *moves], "><<")
    for each in found["examples"]:
        click.echo(f"\nRow {each['row']}: {printable(each['where'])}")
        for side in "old", "new":
            click.echo(printable(f"  {side}: {each[side]} ({each[f'{side}_why']})"))


def _print_declarations(declarations: list[str]) -> None:
    if declarations:
        click.echo("\nDeclarations, which were matched by name:")
        click.echo("\n".join(f"  {printable(change)}" for change in declarations))


def _print(result: Comparison, declarations: list[str], log: dict[str, Any] | None) -> None:
    if result.differences:
        share = (
            f" on {percent(result.share, 1e-9)} of the range" if result.share is not None else ""
        )
        click.echo(f"The files differ{share}.")
    elif result.is_undecided:
        click.echo("Could not decide: no difference was found, and the solver gave no proof.")
    else:
        caveat = "" if result.is_exact else ", up to rounding"
        click.echo(f"The files are equivalent on every state in range{caveat}.")
    for each in result.differences:
        where = f"When {each.where}" if each.where else "In every state"
        click.echo(f"\n{where}\n  old: {each.old}\n  new: {each.new}")
    _print_declarations(declarations)
    if log:
        which = f": row {listing(log['changed_rows'], most=5)}" if log["changed"] else ""
        click.echo(f"\n{log['changed']:,} of {counted(log['rows'], 'logged row')} change{which}.")
