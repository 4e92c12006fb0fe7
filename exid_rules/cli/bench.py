"""`exid-rules bench`"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from exid_rules.cli import options, output
from exid_rules.core.errors import ExidError, counted
from exid_rules.core.files import replace_file
from exid_trainer.research.grids.cell import Cell, Result
from exid_trainer.research.grids.grid import Grid, read_grid
from exid_trainer.research.grids.scoreboard import as_markdown, summarise
from exid_trainer.research.grids.store import Store


@click.command("bench")
@click.argument("paths", metavar="GRID...", type=options.PATH, nargs=-1, required=True)
@options.output_folder(
    default="results", show_default=True, help="For the finished cells, tables and plots."
)
@click.option(
    "--logs", metavar="DIR", type=options.PATH, help="The logs' folder.  [default: the grid's]"
)
@click.option(
    "--jobs", type=click.IntRange(1, 1024), help="Local processes.  [default: one per core]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead.")
@click.option(
    "--import",
    "imports",
    metavar="MODULE",
    multiple=True,
    help="One that registers an environment.",
)
@options.as_json
def command(
    paths: tuple[Path, ...],
    folder: Path,
    logs: Path | None,
    jobs: int | None,
    scheduler: str | None,
    imports: tuple[str, ...],
    as_json: bool,
) -> None:
    """Train and score every cell of TOML grids of logs, methods, settings and seeds.

    Finished cells are kept, so the same command resumes a grid, and retries what failed.
    """
    grids = [read_grid(path, logs) for path in paths]
    if len({grid.name for grid in grids}) < len(grids):
        raise ExidError("two grids have the same file name, so their tables would too")
    store = Store(folder)
    cells = {entry.cell.key: entry.cell for grid in grids for entry in grid.entries}
    results = {key: result for key, cell in cells.items() if (result := store.get(cell))}
    waiting = [cell for key, cell in cells.items() if key not in results]
    click.echo(f"{counted(len(cells), 'cell')}, {len(results):,} of them already done", err=True)
    files = {digest: path for grid in grids for digest, path in grid.files.items()}
    with output.progress_bar() as progress:
        for cell, result in _run(waiting, files, imports, jobs, scheduler) if waiting else ():
            results[cell.key] = result
            if "error" not in result:
                store.put(cell, result)
            progress("cells", len(results), len(cells))
    summaries = [_write_report(grid, results, folder) for grid in grids]
    failures = [
        f"{method} on {log}, seed {cell.seed}, failed: {results[cell.key]['error']}"
        for grid in grids
        for method, log, cell in grid.entries
        if "error" in results[cell.key]
    ]
    output.print_warnings(failures)
    if as_json:
        output.print_json({"grids": summaries})
    else:
        click.echo(
            "".join(as_markdown(each).partition("## Every seed")[0] for each in summaries), nl=False
        )
        click.echo(f"The tables, with every seed, and the plots are in {folder}")
    sys.exit(int(bool(failures)))


def _run(
    cells: list[Cell],
    files: dict[str, Path],
    imports: Sequence[str],
    jobs: int | None,
    scheduler: str | None,
) -> Iterator[tuple[Cell, Result]]:
    if scheduler:
        from exid_trainer.research.grids.cluster import run_on_cluster

        return run_on_cluster(cells, files, imports, scheduler)
    from exid_trainer.research.grids.local import run_locally

    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return run_locally(cells, files, imports, jobs or cores or 1)


def _write_report(grid: Grid, results: dict[str, Result], folder: Path) -> dict[str, Any]:
    from exid_trainer.research.grids.plots import plotted

    summary = summarise(grid, results)
    replace_file(folder / f"{grid.name}.json", json.dumps(summary, indent=1).encode())
    replace_file(folder / f"{grid.name}.md", as_markdown(summary).encode())
    for kind in grid.plots:
        replace_file(folder / f"{grid.name}-{kind}.png", plotted(kind, grid, results, summary))
    return summary
