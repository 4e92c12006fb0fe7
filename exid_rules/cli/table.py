"""`exid-rules table`"""

import io
import sys
from itertools import chain
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output
from exid_rules.core.errors import ExidError, counted
from exid_rules.core.files import check_new_file, replace_file
from exid_rules.logs.log import LogOptions
from exid_rules.logs.spreadsheets import write_rows
from exid_rules.runtime.folder import load_policy
from exid_rules.tables.decisions import decision_table


@click.command("table")
@click.argument("rules_path", metavar="RULES", type=options.PATH)
@click.argument("log_paths", metavar="LOG...", type=options.PATH, nargs=-1, required=True)
@click.option(
    "-o", "--output", "path", type=options.PATH, help="The CSV file.  [default: print it]"
)
@options.overwrite
@options.known_environment
@options.as_json
@options.log_columns
def command(
    rules_path: Path,
    log_paths: tuple[Path, ...],
    path: Path | None,
    overwrite: bool,
    env: str | None,
    as_json: bool,
    **columns: Any,
) -> None:
    """Write one row for each decision: its states, action, outcomes, reward and source rows.

    RULES is a rule file or a run folder. Several LOGs of events are joined by group and time.
    """
    if path:
        if path.suffix.lower() != ".csv":
            raise click.UsageError("-o takes a file that ends in .csv")
        if path.resolve() in {each.resolve() for each in log_paths}:
            raise ExidError(f"{path}: the table would replace its own log. Choose another name")
        check_new_file(path, overwrite)
    policy = load_policy(rules_path, env=env)
    how = LogOptions(**options.remembered(policy, columns))
    table = decision_table(log_paths, policy.rules.program, how)
    output.print_warnings(table.warnings)
    rows = zip(*table.columns.values(), strict=True)
    if path:
        write_rows(text := io.StringIO(), chain([table.columns], rows))
        replace_file(path, text.getvalue().encode("utf-8-sig", errors="replace"))
    if as_json:
        listed = {} if path else {"table": [dict(zip(table.columns, r, strict=True)) for r in rows]}
        output.print_json(table.summary() | listed)
        return
    if not path:
        write_rows(sys.stdout, chain([table.columns], rows))
    read, used = counted(table.summary()["rows_read"], "row"), f"{table.transitions:,}"
    hold = "holds" if read == "1 row" else "hold"
    lines = [f"{read} {hold} {counted(table.decisions, 'decision')}, and training uses {used}."]
    lines += [f"  {counted(count, 'row')} {why}" for why, count in table.left_out.items()]
    click.echo("\n".join(lines + ([f"The table is in {path}"] if path else [])), err=not path)
