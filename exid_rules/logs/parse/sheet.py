"""`Sheet`: a table in which people fill in a pilot's results, and whose decision each row is."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from exid_rules.core.errors import ExidError
from exid_rules.logs.formats.ledger import Entry, Ledger, comparable, digest_of
from exid_rules.logs.formats.raw_table import Table
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import DECISION_ID, PILOT_COLUMNS, Place
from exid_rules.logs.parse.cells import Cells, is_number
from exid_rules.logs.parse.faults import Faults
from exid_rules.logs.parse.numerals import Numerals, decimal_mark
from exid_rules.logs.parse.places import places_of
from exid_rules.logs.parse.roles import IDENTIFIERS, PLACING, Request, Wanted
from exid_rules.logs.parse.row_kinds import data_rows
from exid_rules.logs.parse.rows import Rows, Times
from exid_rules.logs.parse.stamps import readings
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature, fold

BOOKKEEPING = (*PILOT_COLUMNS, DECISION_ID)
_IDENTIFIER = re.compile(r"d[0-9a-f]{14}")
_STAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


def is_record(header: Iterable[str]) -> bool:
    return {"arm", "chance", "run", "recorded_at"} <= set(map(fold, header))


def cells_of(feature: Feature, values: Iterable[float]) -> list[Any]:
    """As a record has them."""
    labels: dict[float, str] = {label.code: label.text for label in feature.categories}
    return [None if v != v else labels.get(v, int(v) if v % 1 == 0 else v) for v in values]


def is_history(program: Program) -> bool:
    """Whether the states to act on come with their past, at every call."""
    return program.schema.has_events or any(f.computed or f.carry for f in program.schema.features)


def names_one_decision(program: Program, place: Place) -> bool:
    """Whether a log can have only one row at such a place, or a history gives it again."""
    if is_history(program):
        return bool(place.step or place.time)
    return bool((place.step and place.episode) or (place.time and program.schema.every))


class Sheet:
    def __init__(self, source: Source, request: Request) -> None:
        self.source, self.request = source, request
        columns = [*request.columns, *request.sifting]
        names = [name for each in columns for name in each.spellings]
        whole = source.table([*names, DECISION_ID, "arm"])
        labels = {
            fold(name): {fold(label.text) for label in each.feature.categories}
            for each in columns
            for name in each.spellings
        }
        self.table: Table = data_rows(whole, labels)[0]
        self.count = len(self.table.cells)
        self.wanted: dict[int, Wanted] = {}
        for each in columns:
            if (at := self.table.find(*each.spellings)) is not None:
                self.wanted.setdefault(at, each)

    def texts(self, name: str) -> list[str]:
        at = self.table.find(name)
        return [""] * self.count if at is None else self.table.column(at).to_list()

    @cached_property
    def ids(self) -> list[str]:
        """Empty where a cell holds none of ours."""
        texts = map(str.lower, self.texts(DECISION_ID))
        return [text if _IDENTIFIER.fullmatch(text) else "" for text in texts]

    @cached_property
    def decimal(self) -> str | None:
        """The mark that the file's numbers show, if they show one."""
        numeric = [at for at, each in self.wanted.items() if _is_numeric(each)]
        numeric += [at for at in [self.table.find("chance")] if at is not None]
        columns = [Numerals(c) for c in map(self.table.raw, numeric) if not c.dtype.is_numeric()]
        with suppress(ExidError):
            mark, example = decimal_mark(self.table.origin, ";", columns, None)
            return mark if example else None
        return None

    def values(self, places: Sequence[int], table: Table | None = None) -> list[list[Any]]:
        """Of these wanted columns, or the same of `table`. A cell that cannot be read stays text,
        for the reader of the log to refuse."""
        table, options = table or self.table, self.request.options
        reading = self.request.program.reading
        numeric = [at for at in places if is_number(self.wanted[at].feature)]
        words = {at: reading.words_of(self.wanted[at].feature) for at in places}
        default = self.decimal or options.decimal
        cells, found = Cells(table, numeric, default, Faults(table.origin), words, True), []
        for at in places:
            read = cells_of(
                feature := self.wanted[at].feature, cells.typed(at, feature).values.tolist()
            )
            pairs = zip(read, table.column(at), strict=True)
            found.append([text or None if value is None else value for value, text in pairs])
        if cells.questions and not reading.is_lenient:
            raise ExidError(f"{table.origin.name}: {cells.questions[0]}")
        return found

    @cached_property
    def states(self) -> dict[str, list[Any]]:
        places = [at for at, each in self.wanted.items() if each.role == "state"]
        placing = [self.table.find(*w.spellings) for w in self.request.columns if w.role in PLACING]
        places = [at for at in places if at not in placing and at not in self._clocks]
        return dict(zip((self.table.header[at] for at in places), self.values(places), strict=True))

    @cached_property
    def _clocks(self) -> list[int]:
        found = [self.table.find(*names) for names in self.request.program.reading.times]
        return [] if None in found else [at for at in found if at is not None]

    @cached_property
    def _times(self) -> list[Times]:
        """One for each way in which the dates can be read."""
        if not (self._clocks and self.count):
            return []
        return readings(self.table, self._clocks, np.arange(self.count), self.request.options)

    def _places(self, times: Times | None) -> list[Place]:
        rows = Rows(Faults(self.table.origin))
        cells = Cells(self.table, [], ".", rows.faults)
        for each in (w for w in self.request.columns if w.role in PLACING):
            if (at := self.table.find(*each.spellings)) is None:
                continue
            if each.role in IDENTIFIERS:
                rows.columns[each.role] = [cells.identifiers(at, each.feature)]
            else:
                counts = Cells(self.table, [at], self.decimal or ".", rows.faults)
                rows.columns[each.role] = [counts.typed(at, each.feature)]
        return places_of(rows, times, self.request.options)

    def matched(self, ledger: Ledger, by_place_alone: bool = True) -> list[Entry | None]:
        """Each row's decision: by its identifier, or with none, by its place and its states.

        The ledger gains the rows of a record's calls that it has never heard of: all of them, for
        a record that has no ledger, and some, for records that were put end to end.
        """
        found = [ledger.by_id.get(name) for name in self.ids]
        if None in found and is_record(self.table.header):
            known, stamps = (
                {c[0].cells["recorded_at"] for c in ledger.calls},
                self.texts("recorded_at"),
            )
            is_foreign = [s not in known and _STAMP.fullmatch(s) for s in stamps]
            rows = [r for r, e in enumerate(found) if not e and (is_foreign[r] or not known)]
            for row, entry in self._adopted(ledger, rows) if rows else ():
                found[row] = entry
        if not ledger.by_id or all(
            entry or name for entry, name in zip(found, self.ids, strict=True)
        ):
            return found
        ways_to_read = [*map(self._places, self._times)] or [self._places(None)]
        ways = (self._by_content(ledger, each, found, by_place_alone) for each in ways_to_read)
        return min(ways, key=lambda way: way.count(None))

    def _by_content(
        self, ledger: Ledger, places: list[Place], found: list[Entry | None], by_place_alone: bool
    ) -> list[Entry | None]:
        parts = [at for at, texts in enumerate(zip(*places, strict=True)) if any(texts)]
        first, found, entries = ledger.entries[0], [*found], ledger.entries
        spelled = {fold(name): cells for name, cells in self.states.items()}
        states = {name: spelled[fold(name)] for name in first.states if fold(name) in spelled}
        # From the strictest key to the loosest, which will do only where it fits one decision.
        keys = [states | {"recorded_at": self.texts("recorded_at")}, states]
        for more in [*keys, {}] if by_place_alone else keys:
            pools, counts = defaultdict[object, list[Entry]](list), Counter[object]()
            for entry in entries:
                cells = (comparable(entry.cells.get(name)) for name in more)
                pools[*(entry.place[at] for at in parts), *cells].append(entry)
            for row in (r for r, entry in enumerate(found) if not (entry or self.ids[r])):
                key = (
                    *(places[row][at] for at in parts),
                    *(comparable(c[row]) for c in more.values()),
                )
                pool = pools.get(key, [])
                if pool and (parts or more) and (more or len(pool) == 1):
                    found[row] = pool[min(counts[key], len(pool) - 1)]
                    counts[key] += 1
        return found

    def _adopted(self, ledger: Ledger, chosen: list[int]) -> Iterator[tuple[int, Entry]]:
        """Enters what these rows say was assigned, call by call."""
        program, stamps = self.request.program, self.texts("recorded_at")
        times = min(self._times, key=lambda each: _strain(each, stamps), default=None)
        if self._clocks and self.count and not times:
            name = self.table.header[self._clocks[0]]
            raise ExidError(f"{self.source.name}: most cells of `{name}` are not dates and times")
        places, states = self._places(times), self.states
        cells: dict[str, list[Any]] = {}
        for at in *(a for a, each in self.wanted.items() if each.role in PLACING), *self._clocks:
            cells[self.table.header[at]] = self.table.column(at).to_list()
        cells |= states | {name: self.texts(name) for name in BOOKKEEPING} | {DECISION_ID: self.ids}
        cells["arm"] = [text.lower() for text in cells["arm"]]
        chances = pl.Series(cells["chance"], dtype=pl.String).str.replace(",", ".")
        cells["chance"] = chances.cast(pl.Float64, strict=False).to_list()
        acted = [at for at, each in self.wanted.items() if each.role == "action"]
        for at, own in zip(acted, self.values(acted), strict=True):
            pairs = zip(own, cells["action_chance"], strict=True)
            cells[self.table.header[at]] = [cell if chance else None for cell, chance in pairs]
        # Two rows whose results differ are no retry.
        told = [at for at, each in self.wanted.items() if each.role in {"reward", "outcome"}]
        results = self.values(told)
        fresh = [
            Entry(
                place,
                {name: own[row] for name, own in cells.items()},
                [*states],
                {
                    f" {at}": comparable(c[row])
                    for at, c in enumerate(results)
                    if c[row] is not None
                },
            )
            for row, place in enumerate(places)
        ]

        def shuffled(row: int) -> tuple[str, str]:
            """An order that no sorting changes, but for the rows of one episode."""
            entry = fresh[row]
            return stamps[row], digest_of(entry.case if program.has_cases else entry.place[:2])

        for _, call in groupby(sorted(chosen, key=shuffled), stamps.__getitem__):
            rows = [row for row in call if cells["arm"][row] or stamps[row]]
            is_unique = bool(rows) and names_one_decision(program, places[rows[0]])
            entered = ledger.enter([fresh[r] for r in rows], is_unique, program.schema.has_events)
            yield from zip(rows, (each.entry for each in entered), strict=True)


def _is_numeric(wanted: Wanted) -> bool:
    return wanted.role not in IDENTIFIERS and is_number(wanted.feature)


def _strain(times: Times, stamps: list[str]) -> tuple[float, float]:
    """How badly this reading of the dates goes with when the rows were recorded."""
    recorded = pl.Series(stamps).str.head(19).str.to_datetime("%Y-%m-%dT%H:%M:%S", strict=False)
    gaps = np.nan_to_num(recorded.dt.epoch("s").cast(pl.Float64).to_numpy()) / 60 - times.minutes
    return round(float(np.nanstd(gaps))), abs(float(np.nanmean(gaps)))
