"""`exid-rules report`"""

from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output
from exid_rules.core.files import check_new_file, replace_file
from exid_rules.logs.reader import read_log
from exid_rules.runtime.destination import REPORT
from exid_rules.runtime.folder import load_run


@click.command("report")
@click.argument("folder", metavar="RUN", type=options.PATH)
@click.option(
    "-o", "--output", "path", metavar="FILE", type=options.PATH, help=f"[default: RUN/{REPORT}]"
)
@options.overwrite
@click.option(
    "--log", "log_paths", type=options.PATH, multiple=True, help="Judge the policy on this log."
)
@options.as_json
@options.log_columns
def command(
    folder: Path,
    path: Path | None,
    overwrite: bool,
    log_paths: tuple[Path, ...],
    as_json: bool,
    **columns: Any,
) -> None:
    """Write one self-contained HTML page on a run, for the expert."""
    run = load_run(folder)
    if path:
        check_new_file(path, overwrite)
    log = read_log(log_paths, run.rules, **options.remembered(run, columns)) if log_paths else None
    output.print_warnings(log.warnings if log else ())
    from exid_trainer.report.page import folder_page

    replace_file(path := path or folder / REPORT, folder_page(run, folder, log).encode())
    if as_json:
        output.print_json({"report": str(path)})
    else:
        click.echo(f"Wrote {path}")
