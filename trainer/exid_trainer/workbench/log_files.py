"""Opens a table before any rules say how, and keeps a bad file from becoming the log."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from exid_rules.authoring.init.outline import Column, columns_of
from exid_rules.core.errors import ExidError
from exid_rules.logs.formats.raw_table import Table
from exid_rules.logs.formats.sheets import sheets_of
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import LogOptions
from exid_rules.logs.parse.from_table import opened
from exid_rules.logs.parse.rows import Rows
from exid_rules.runtime.ruleset import read_source
from exid_trainer.workbench.workspace import CHOICES, Workspace, is_rules, stamp

MOST_COLUMNS = 200
_GLANCE, _EXAMPLES = 1000, 3
# A sheet is measured no further than this.
_MANY_ROWS = 5000


def sheets_in(path: Path) -> list[str]:
    """The longest first, since a summary is shorter than what it sums up."""
    return _sheets(path, stamp(path))


@lru_cache(4)
def _sheets(path: Path, _stamp: object) -> list[str]:
    if (source := Source.of(path)).format != "workbook":
        return []
    # The reader of tables says what is wrong with a damaged one.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        sizes = {
            sheet.title: (
                not sheet.is_hidden,
                sum(any(row) for row, _ in zip(sheet.rows(), range(_MANY_ROWS), strict=False)),
            )
            for sheet in sheets_of(source.name, source.contents())
        }
        return sorted(sizes, key=sizes.__getitem__, reverse=True)
    return []


@dataclass(frozen=True)
class Survey:
    """What a table holds. Nothing in it has a role yet."""

    path: Path
    options: LogOptions
    whole: Table

    def opened(self) -> tuple[Table, Rows]:
        """Afresh, since reading leaves its faults in the rows."""
        return opened(self.whole)

    @cached_property
    def table(self) -> Table:
        return self.opened()[0]

    @cached_property
    def places(self) -> dict[str, int]:
        table = self.table
        named = {name: at for at, name in enumerate(table.header) if name.strip()}
        return {n: at for n, at in named.items() if table.is_plain(at) and at not in table.refusals}

    @cached_property
    def columns(self) -> dict[str, Column]:
        found = columns_of(self.table, [*self.places.values()], self.options)
        return dict(zip(self.places, found, strict=True))

    def examples(self, name: str) -> list[str]:
        cells = self.table.column(self.places[name]).head(_GLANCE).unique(maintain_order=True)
        return [*filter(None, cells)][:_EXAMPLES]


def surveyed(path: Path, options: LogOptions, wanted: Sequence[str] = ()) -> Survey | None:
    """None for a file of arrays, whose keys say what they are. `wanted` helps find the header."""
    if Source.of(path).holds_arrays:
        return None
    if len(sheets := sheets_in(path)) > 1 and options.sheet not in sheets:
        options = replace(options, sheet=sheets[0])
    elif len(sheets) < 2:
        options = replace(options, sheet=None)
    found = _surveyed(path, options, stamp(path), ())
    # The usual header serves whatever is wanted, and is then read only once.
    if wanted and all(found.table.find(name) is None for name in wanted):
        return _surveyed(path, options, stamp(path), tuple(wanted))
    return found


@lru_cache(2)
def _surveyed(path: Path, options: LogOptions, _stamp: object, wanted: Sequence[str]) -> Survey:
    return Survey(path, options, Source.of(path, options.sheet, options.encoding).table(wanted))


def check_log(path: Path) -> None:
    if (found := surveyed(path, LogOptions())) is None:
        Source.of(path).arrays(["observations"])
    elif not len(found.table.cells):
        raise ExidError(f"{path}: the log has no rows")
    elif len(found.table.header) < 2:
        raise ExidError(f"{path}: this has one column, and a log needs several")


def choose_file(workspace: Workspace, name: str) -> None:
    if not is_rules(name):
        check_log(workspace.path(name))
    workspace.choose(**{"rules" if is_rules(name) else "log": name})


def add_file(workspace: Workspace, scratch: Path) -> str:
    """A log takes the place of no other, since it may be a later one. Returns what to say."""
    read_source(scratch) if is_rules(scratch.name) else check_log(scratch)
    name = workspace.take(scratch)
    if is_rules(name) or workspace.log is None:
        workspace.choose(**{"rules" if is_rules(name) else "log": name})
    elif name != workspace.log:
        return f"{name} was added. The log is still {workspace.log}."
    return ""


def choose_first_files(workspace: Workspace) -> None:
    """In a folder that was filled by other means, and has never been opened."""
    if workspace.path(CHOICES).exists():
        return
    for chosen, names in (
        (workspace.log, workspace.logs()),
        (workspace.rules, workspace.rule_files()),
    ):
        for name in () if chosen else names:
            with suppress(ExidError):
                choose_file(workspace, name)
                break
