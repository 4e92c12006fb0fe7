"""Results go to standard output; progress, warnings and errors go to standard error."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from exid_rules.core.errors import ExidError, printable
from exid_rules.syntax.diagnostics import Diagnostic, RulesError

_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}


def print_json(record: object) -> None:
    click.echo(json.dumps(record, indent=1, allow_nan=False))


def print_diagnostics(diagnostics: Iterable[Diagnostic], err: bool = True) -> None:
    for diagnostic in diagnostics:
        headline, _, rest = str(diagnostic).partition("\n")
        colour = _COLOURS[diagnostic.severity]
        click.echo(f"{click.style(headline, fg=colour, bold=True)}\n{rest}\n", err=err)


def print_warnings(warnings: Sequence[str], most: int = 10) -> None:
    more = (
        [f"and {len(warnings) - most} more; `--json` has them all"] if len(warnings) > most else []
    )
    for warning in [*warnings[:most], *more]:
        click.echo(f"{click.style('warning:', fg='yellow')} {printable(warning)}", err=True)


def print_failure(error: ExidError, as_json: bool) -> None:
    if isinstance(error, RulesError):
        print_diagnostics(error.diagnostics)
    else:
        lines = "\n".join(map(printable, str(error).split("\n")))
        click.echo(f"{click.style('error:', fg='red', bold=True)} {lines}", err=True)
    if as_json:
        diagnostics = error.diagnostics if isinstance(error, RulesError) else ()
        print_json({"error": str(error), "diagnostics": [each.as_json() for each in diagnostics]})


def print_table(rows: Sequence[Sequence[object]], alignment: str) -> None:
    """`alignment` has `<` or `>` for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (f"{c:{side}{w}}" for c, side, w in zip(row, alignment, widths, strict=True))
        click.echo("  ".join(padded).rstrip())


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A bar on a terminal, and elsewhere a line as each stage ends."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting", total=None)

        def advance(stage: str, done: int, total: int) -> None:
            bar.update(task, description=stage, completed=done, total=total)
            if done == total and not console.is_terminal:
                click.echo(f"{stage}: {done}/{total}", err=True)

        yield advance
