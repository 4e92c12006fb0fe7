"""Joins what people filled in to a pilot's ledger. The result is an ordinary table of decisions."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exid_rules.core.errors import ExidError, counted, listing
from exid_rules.logs.formats.frame import column_of, table_of, without_mark
from exid_rules.logs.formats.ledger import Entry, Ledger, comparable, ledger_beside, read_ledger
from exid_rules.logs.formats.source import LEDGER, Source
from exid_rules.logs.log import DECISION_ID, PILOT_COLUMNS, Origin, Place
from exid_rules.logs.parse.roles import PLACING, Request
from exid_rules.logs.parse.rows import Rows
from exid_rules.logs.parse.sheet import BOOKKEEPING, Sheet, is_record
from exid_rules.semantics.schema import fold

# A whole log with no identifiers is a pilot's results only if this share of it is in the ledger.
_NEARLY_ALL = 0.9
_SHOWN = 5


class Joined(NamedTuple):
    source: Source
    request: Request
    warnings: list[str]


def may_have_ledger(header: Iterable[str]) -> bool:
    return is_record(header) or DECISION_ID in map(fold, header)


def _ledgers_near(sources: Sequence[Source]) -> list[Path]:
    folders = dict.fromkeys(each.path.parent for each in sources if each.format != "frame")
    return [path for folder in folders for path in sorted(folder.glob(f"*{LEDGER}"))]


def ledger_of(sheet: Sheet, others: Sequence[Source] = ()) -> Ledger | None:
    """Its own, or the one that knows most of its identifiers, in its folder or the others'."""
    source = sheet.source
    own = source.path if source.format == "ledger" else None
    if source.format != "frame" and may_have_ledger(sheet.table.header):
        own = own or ledger_beside(source.path)
    if own and own.is_file():
        return read_ledger(own)
    best, most, names = None, 0, set(sheet.ids) - {""}
    for path in _ledgers_near([source, *others]) if names else ():
        # Another pilot's damaged ledger is no fault of this one.
        with suppress(ExidError):
            if (count := len(names & (ledger := read_ledger(path)).by_id.keys())) > most:
                best, most = ledger, count
    return best


def gathered(sources: Sequence[Source], request: Request) -> list[Source]:
    """The files that tell of one pilot's decisions become one source."""
    if len(sources) < 2 or not _ledgers_near(sources):
        return [*sources]
    sheets = [None if each.holds_arrays else Sheet(each, request) for each in sources]
    ledgers = [ledger_of(sheet, sources) if sheet else None for sheet in sheets]
    known = [(at, each) for at, each in enumerate(ledgers) if each]
    groups: dict[object, list[Source]] = {}
    for at, (source, sheet, ledger) in enumerate(zip(sources, sheets, ledgers, strict=True)):
        if sheet and not ledger and not may_have_ledger(sheet.table.header):
            nearest = sorted(known, key=lambda pair: (pair[0] > at, abs(pair[0] - at)))
            ledger = next(
                (own for place, own in nearest if _tells_of(sheet, own, place < at)), None
            )
        groups.setdefault(ledger.path.resolve() if ledger else at, []).append(source)
    return [replace(own[0], results=tuple(own[1:])) for own in groups.values()]


def _tells_of(sheet: Sheet, ledger: Ledger, comes_after: bool) -> bool:
    """Whether a table with no identifiers has its results. Any log may count its episodes alike."""
    loose, strict = (sheet.count - sheet.matched(ledger, x).count(None) for x in (True, False))
    wanted = (each for each in sheet.request.columns if each.is_required)
    is_log = all(sheet.table.find(*each.spellings) is not None for each in wanted)
    is_whole = strict >= _NEARLY_ALL * sheet.count
    is_likely = comes_after and is_whole if is_log else comes_after or is_whole
    return is_likely and strict >= max(1, _NEARLY_ALL * loose)


def joined(source: Source, request: Request) -> Joined | None:
    """None if it is no record, and no ledger knows it."""
    sources = [source, *source.results]
    sheets = [Sheet(each, request) for each in sources]
    ledger = next(filter(None, (ledger_of(sheet, sources) for sheet in sheets)), None)
    if not (ledger or is_record(sheets[0].table.header)):
        return None
    ledger = ledger or Ledger(source.path)
    matches = [sheet.matched(ledger) for sheet in sheets]
    join = _Join(ledger, request)
    for sheet, entries in zip(sheets, matches, strict=True):
        if sheet.source.format != "ledger":
            join.add(sheet, entries)
    return join.finished(source)


def parted(sources: Sequence[Source], request: Request) -> tuple[list[Ledger], list[Source]]:
    """Among files of events: the ledgers of those that are records, and the others."""
    ledgers, events = [], []
    for source in sources:
        # A long log is not read twice, only to learn that it is no record.
        may_be = sources[1:] or (source.format != "frame" and ledger_beside(source.path).is_file())
        is_table = may_be and not source.holds_arrays
        if source.format == "ledger" or (is_table and _lacks_events(source, request)):
            sheet = Sheet(source, request)
            ledgers.append(ledger_of(sheet) or Ledger(source.path))
            sheet.matched(ledgers[-1])
        else:
            events.append(source)
    if not events:
        raise ExidError(f"{sources[0].name}: give the log of events too, which has the results")
    return ledgers, events


def _lacks_events(source: Source, request: Request) -> bool:
    """A log of events may have had the record's columns copied to it."""
    table = source.table(["arm"])
    columns = (each for each in request.columns if each.role == "column")
    return is_record(table.header) and any(table.find(*c.spellings) is None for c in columns)


def notes_for(places: Sequence[Place], ledgers: Sequence[Ledger], rows: Rows) -> NDArray[np.str_]:
    """For the decisions in a log of events. One that no ledger has is in no arm."""
    waiting = defaultdict[Place, deque[Entry]](deque)
    for entry in {e.id: e for ledger in ledgers for e in ledger.entries}.values():
        waiting[entry.place].append(entry)
    found = [waiting[place].popleft().cells if waiting.get(place) else {} for place in places]
    if lost := [entry.id for own in waiting.values() for entry in own]:
        rows.warnings.append(
            f"{counted(len(lost), 'decision')} of {listing(each.path for each in ledgers)} missing "
            f"from the events, such as {lost[0]}"
        )
    notes = [
        ["" if cells.get(name) is None else str(cells[name]) for name in PILOT_COLUMNS]
        for cells in found
    ]
    return np.array(notes, str).reshape(len(found), len(PILOT_COLUMNS))


def _shown(origin: Origin, rows: Iterable[int]) -> str:
    return f"row {listing(origin.rows[[*rows]], most=_SHOWN)} of {origin.name}"


class _Join:
    def __init__(self, ledger: Ledger, request: Request) -> None:
        self.ledger, self.request, self.warnings = ledger, request, list[str]()
        self.places = {name: at for at, name in enumerate(ledger.by_id)}
        self.spelled: dict[str, str] = {}
        self.assigned: dict[str, list[Any]] = {}
        for at, entry in enumerate(ledger.entries):
            for name, cell in entry.cells.items():
                if name not in self.spelled:
                    self.spelled[name] = fold(name)
                    self.assigned.setdefault(fold(name), [None] * len(self.places))
                self.assigned[self.spelled[name]][at] = None if cell == "" else cell
        states = {fold(name) for call in ledger.calls for name in call[0].states}
        placing = [n for each in request.columns if each.role in PLACING for n in each.spellings]
        clocks = [name for names in request.program.reading.times for name in names]
        self.fixed = (states | {*map(fold, [*placing, *clocks, *BOOKKEEPING])}) & {*self.assigned}
        self.read = {fold(name) for each in request.columns for name in each.spellings}
        self.filled: dict[str, list[Any]] = {}
        self.disputed: set[tuple[str, int]] = set()
        self.names: list[str] = []
        self.files, self.rows = np.full(len(self.places), -1), np.arange(1, len(self.places) + 1)

    def add(self, sheet: Sheet, entries: list[Entry | None]) -> None:
        table, origin = sheet.table, sheet.table.origin
        if len(table.overlong):
            raise ExidError(
                f"{origin.name}, row {min(table.overlong)}: there are more cells than the header's "
                f"{len(table.header)}. A value that holds a {table.separator!r} must be in quotes"
            )
        owners = [self.places[entry.id] if entry else -1 for entry in entries]
        rows = [(row, at) for row, at in enumerate(owners) if at >= 0]
        if strangers := [row for row, at in enumerate(owners) if at < 0]:
            self.warnings.append(
                f"{counted(len(strangers), 'row')} left out for being no decision of this pilot: "
                + _shown(origin, strangers)
            )
        if twice := len(rows) - len({at for _, at in rows}):
            self.warnings.append(f"{origin.name} has {counted(twice, 'repeat')} of a decision")
        self._check_fixed(sheet, rows)
        disputed = set[int]()
        for name, cells in self._results(sheet, owners):
            own = self.filled.setdefault(name, [None] * len(self.places))
            given = self.assigned.get(name)
            for row, at in rows:
                if (cell := cells[row]) is None or (given and _are_alike(cell, given[at])):
                    continue
                if own[at] is None:
                    own[at] = cell
                    self.files[at], self.rows[at] = len(self.names), origin.rows[row]
                elif name in self.read and not _are_alike(cell, own[at]):
                    self.disputed.add((name, at))
                    disputed.add(row)
        for row, at in rows:
            if self.files[at] < 0:
                self.files[at], self.rows[at] = len(self.names), origin.rows[row]
        if disputed:
            self.warnings.append(
                f"{counted(len(disputed), 'result')} left out, since another row gives the same "
                f"decision a different one: {_shown(origin, sorted(disputed))}"
            )
        self.names.append(origin.name)

    def _check_fixed(self, sheet: Sheet, rows: list[tuple[int, int]]) -> None:
        for name, cells in (sheet.states | {"arm": sheet.texts("arm")}).items():
            if fold(name) not in self.fixed:
                continue
            given = self.assigned[fold(name)]
            if changed := [r for r, at in rows if cells[r] and not _are_alike(cells[r], given[at])]:
                self.warnings.append(
                    f"`{name}` is not as it was assigned in {_shown(sheet.table.origin, changed)}. "
                    "The ledger's value counts"
                )

    def _results(self, sheet: Sheet, owners: list[int]) -> Iterator[tuple[str, list[Any]]]:
        """The columns that are people's to fill in."""
        table, names = sheet.table, dict[int, str]()
        for at, name in enumerate(table.header):
            known = sheet.wanted[at].spellings if at in sheet.wanted else ()
            name = next((n for n in map(fold, [name, *known]) if n in self.assigned), fold(name))
            if (
                name
                and name not in self.fixed
                and table.is_plain(at)
                and name not in names.values()
            ):
                names[at] = name
        wanted = [at for at in names if at in sheet.wanted]
        for at in (at for at in wanted if names[at] in self.assigned):
            # What was written for them says nothing of the decimal mark that people have typed.
            given = self.assigned[names[at]]
            is_ours = table.column(at) == pl.Series(
                [str(given[o]) for o in owners], dtype=pl.String
            )
            theirs = pl.when(~is_ours).then(table.raw(at)).alias(table.cells.columns[at])
            table = replace(table, cells=table.cells.with_columns(theirs))
        read = dict(zip(wanted, sheet.values(wanted, table), strict=True))
        for at, name in names.items():
            if at in read or at not in table.refusals:
                yield name, read[at] if at in read else [text or None for text in table.column(at)]

    def finished(self, source: Source) -> Joined:
        request, entries, columns = self.request, self.ledger.entries, {**self.assigned}
        for name, cells in self.filled.items():
            given = columns.get(name) or cells
            columns[name] = [g if own is None else own for own, g in zip(cells, given, strict=True)]
        for name, at in self.disputed:
            columns[name][at] = None
        spelling = {folded: name for name, folded in self.spelled.items()}
        series = {spelling.get(name, name): _column(cells) for name, cells in columns.items()}
        places = [entry.place for entry in entries]
        if (times := request.program.reading.times) and any(place.time for place in places):
            # In one column, and in one spelling.
            name = ", ".join(names[0] for names in times)
            series = {n: cells for n, cells in series.items() if fold(n) != fold(name)}
            series[name] = pl.Series([place.time for place in places], dtype=pl.String)
            reading = replace(request.program.reading, times=((name,),))
            request = replace(request, program=replace(request.program, reading=reading))
        series |= _placing(request, places, spelling)
        if (is_lost := self.files < 0).any() and self.names:
            self.warnings.append(
                f"{counted(int(is_lost.sum()), 'decision')} of {self.ledger.path} missing from "
                f"{listing(self.names)}, such as {entries[int(is_lost.argmax())].id}. The next "
                "`act --record` puts any back that the record lacks"
            )
        names = (*self.names, *([str(self.ledger.path)] if is_lost.any() else []))
        names = names or (source.name,)
        is_one = len(names) == 1
        origin = Origin(names[0], self.rows)
        origin = origin if is_one else replace(origin, names=names, files=self.files % len(names))
        table = replace(table_of(origin.name, [*series], [*series.values()]), origin=origin)
        # With `drop_missing` they are left out later, and counted in their arms.
        table = table if request.options.drop_missing else table.without(is_lost)
        return Joined(replace(source, format="joined", frame=table), request, self.warnings)


def _placing(
    request: Request, places: list[Place], spelling: Mapping[str, str]
) -> dict[str, pl.Series]:
    found = {}
    for each in (w for w in request.columns if w.role in PLACING):
        texts = pl.Series([getattr(place, each.role) for place in places], dtype=pl.String)
        if (name := spelling.get(fold(each.feature.column))) and (texts != "").any():
            found[name] = texts.cast(pl.Float64, strict=False) if each.role == "step" else texts
    return found


def _are_alike(first: Any, second: Any) -> bool:
    """But for a spreadsheet's rounding."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return abs(first - second) <= 1e-9 + 1e-7 * abs(second)
    return comparable(first) == comparable(second)


def _column(cells: list[Any]) -> pl.Series:
    """Numbers that were read stay those numbers, whatever marks the unread cells have."""
    if any(isinstance(cell, str) for cell in cells):
        cells = [without_mark(cell) if isinstance(cell, float) else cell for cell in cells]
    return column_of(cells)
