"""A pilot's ledger: each decision as it was assigned. It is JSON Lines, with one for each call."""

import hashlib
import json
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from exid_rules.core.errors import ExidError, first_line
from exid_rules.core.files import read_bytes
from exid_rules.logs.formats.frame import column_of, table_of
from exid_rules.logs.formats.raw_table import Table
from exid_rules.logs.formats.sizes import MOST_BYTES
from exid_rules.logs.formats.source import LEDGER, Numbers, Source
from exid_rules.logs.log import DECISION_ID, Place
from exid_rules.semantics.schema import fold

FORMAT, FORMAT_VERSION = "exid-rules ledger", 1
# Where nothing names a case, fewer equal rows than this may be chance.
_FEWEST_ALIKE = 5
# So may any number, once this share of the cases have twins.
_MOST_TWINS = 0.01
_folded = lru_cache(4096)(fold)


def ledger_beside(record: Path) -> Path:
    return record.with_name(record.name + LEDGER)


def digest_of(parts: Sequence[object]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def comparable(cell: Any) -> str:
    """With no more digits than every spreadsheet keeps."""
    return f"{cell + 0.0:.7g}" if isinstance(cell, int | float) else _folded(cell or "")


@dataclass(frozen=True, eq=False)
class Entry:
    place: Place
    cells: Mapping[str, Any]
    """Its row of the record, by the columns' own spellings."""
    states: Sequence[str]
    """The columns that the decision was made on."""
    kept: Mapping[str, str] = field(default_factory=dict)
    """What else tells it from a case with the same place and states."""

    @property
    def id(self) -> str:
        return self.cells.get(DECISION_ID) or ""

    @cached_property
    def case(self) -> tuple[object, ...]:
        """What a retry has in common with it. With no time, another run's is another decision."""
        states = sorted((_folded(name), comparable(self.cells[name])) for name in self.states)
        return "" if self.place.time else self.cells["run"], *self.place, *states

    def agrees_with(self, other: "Entry") -> bool:
        return all(other.kept.get(name, text) == text for name, text in self.kept.items())


class Entered(NamedTuple):
    entry: Entry
    is_new: bool


@dataclass
class Ledger:
    path: Path
    calls: list[list[Entry]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.by_id: dict[str, Entry] = {}
        self._by_place, self._by_case = (defaultdict[object, list[Entry]](list) for _ in range(2))
        self._alike = defaultdict[frozenset[object], list[list[Entry]]](list)
        for call in self.calls:
            self._index(call)

    def _index(self, call: list[Entry]) -> None:
        for entry in call:
            self.by_id[entry.id] = entry
            self._by_place[entry.place].append(entry)
            self._by_case[entry.case].append(entry)
        self._alike[_cases_in(call)].append(call)

    @property
    def entries(self) -> list[Entry]:
        return [*self.by_id.values()]

    def knows(self, place: Place) -> bool:
        return bool(self._by_place.get(place))

    def enter(self, fresh: Sequence[Entry], is_unique: bool, may_tie: bool) -> list[Entered]:
        """Adds those that it does not hold yet as one call, each with an identifier.

        If `is_unique`, a place names one decision, or with `may_tie`, several in a fixed order.
        """
        held = _paired(fresh, self._by_place, "place") if is_unique else self._repeated(fresh)
        found, counts, by_place = list[Entered](), Counter[object](), dict[Place, Entry]()
        for entry, known in zip(fresh, held, strict=True):
            if entry.id:
                known = self.by_id.get(entry.id)
            elif is_unique and not may_tie:
                known = known or by_place.get(entry.place)
            if not (known or entry.id):
                number = len(self._by_case.get(entry.case, ())) + counts[entry.case]
                digest = digest_of([entry.cells["run"], *entry.case, number])
                # It starts with a letter, to stay text in a spreadsheet.
                entry = replace(entry, cells={**entry.cells, DECISION_ID: f"d{digest[:14]}"})
                counts[entry.case] += 1
            by_place[entry.place] = known or self.by_id.setdefault(entry.id, entry)
            found.append(Entered(known or entry, not known))
        if call := [each.entry for each in found if each.is_new]:
            self.calls.append(call)
            self._index(call)
        return found

    def _repeated(self, fresh: Sequence[Entry]) -> list[Entry | None]:
        """Where a place may hold several decisions, an equal case is a retry unless it looks like
        chance: its namesakes come with other states, or with no names, equal cases are common."""
        is_named = any(any(entry.place) for entry in fresh)
        for call in self._alike.get(_cases_in(fresh), ()):
            if is_named or call is self.calls[-1] or len(call) >= _FEWEST_ALIKE:
                pools = defaultdict[object, list[Entry]](list)
                for entry in call:
                    pools[entry.case].append(entry)
                if all(held := _paired(fresh, pools, "case")):
                    return held
        held = _paired(fresh, self._by_case, "case")
        count = len(held) - held.count(None)
        if is_named:
            is_retry = 2 * count >= sum(self.knows(entry.place) for entry in fresh)
        else:
            twins = len(self.by_id) - len(self._by_case)
            is_retry = count >= _FEWEST_ALIKE and twins <= _MOST_TWINS * len(self.by_id)
        return held if is_retry else [None] * len(fresh)

    def bytes_from(self, first: int) -> bytes:
        """The lines of the calls from this one on."""
        lines: list[Any] = [] if first else [{"format": FORMAT, "format_version": FORMAT_VERSION}]
        for call in self.calls[first:]:
            lines.append(
                {
                    "states": call[0].states,
                    "kept": [name for name in call[0].cells if fold(name) in call[0].kept],
                    "places": [entry.place for entry in call],
                    "columns": {n: [entry.cells[n] for entry in call] for n in call[0].cells},
                }
            )
        return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()


def _cases_in(call: Iterable[Entry]) -> frozenset[object]:
    return frozenset(Counter(entry.case for entry in call).items())


def _paired(
    fresh: Sequence[Entry], pools: Mapping[object, list[Entry]], by: str
) -> list[Entry | None]:
    """Each earlier entry stands for one fresh one at most."""
    left: dict[object, deque[Entry]] = {}
    found: list[Entry | None] = []
    for entry in fresh:
        if (key := getattr(entry, by)) not in left:
            left[key] = deque(pools.get(key, ()))
        found.append(next((e for e in left[key] if by == "place" or e.agrees_with(entry)), None))
        if found[-1]:
            left[key].remove(found[-1])
    return found


def read_ledger(path: Path) -> Ledger:
    calls, number = [], 1
    lines = read_bytes(path, MOST_BYTES).splitlines()
    try:
        head = json.loads(lines[0])
        if head["format"] != FORMAT:
            raise ValueError("it is not one of ours")
        version = int(head["format_version"])
        for line in lines[1:] if version <= FORMAT_VERSION else ():
            number += 1
            calls += [_call(json.loads(line))] if line.strip() else []
        ledger = Ledger(path, calls)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ExidError(
            f"{path}, line {number}: the ledger is damaged ({first_line(error)}). Restore it, or "
            "delete it, and the record will stand in for it"
        ) from None
    if version > FORMAT_VERSION:
        raise ExidError(f"{path}: the ledger has format {version}. Upgrade exid-rules to read it")
    return ledger


def _call(line: Mapping[str, Any]) -> list[Entry]:
    columns = line["columns"]
    if lacking := {DECISION_ID, "arm", "chance", "run", "recorded_at"} - columns.keys():
        raise ValueError(f"it has no `{min(lacking)}`")
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [
        Entry(
            Place(*map(str, place)),
            cells,
            line["states"],
            {_folded(name): comparable(cells[name]) for name in line["kept"]},
        )
        for place, cells in zip(line["places"], rows, strict=True)
    ]


def read_table(source: Source, wanted: Collection[str], numbers: Numbers) -> Table:
    """A ledger that is given as a log is a record with nothing filled in."""
    names = column_of([*read_ledger(source.path).by_id])
    return table_of(source.name, [DECISION_ID], [names])
