"""The recent rows of one series, from which a `Series` gives the newest decision its state."""

from collections.abc import Iterable, Mapping

import numpy as np

from exid_rules.backends.gaps import known_states
from exid_rules.backends.history import Series
from exid_rules.backends.windows import SAY_IF_REPEATS_COUNT, Events, undecided
from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import ExidError
from exid_rules.semantics import terms as t
from exid_rules.semantics.program import Program

# No declared name has a space at its start.
MINUTES, WALL, BEGINS, MISSING = " minutes", " wall", " begins", " missing"
_FIRST_ROOM = 64


class _Ledger:
    """Rows that are added one at a time, and read as columns."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names, self.count = list(dict.fromkeys(names)), 0
        self._cells = np.empty((len(self.names), _FIRST_ROOM))

    @property
    def columns(self) -> dict[str, Doubles]:
        return dict(zip(self.names, self._cells[:, : self.count], strict=True))

    @property
    def is_full(self) -> bool:
        return self.count == self._cells.shape[1]

    def add(self, row: Mapping[str, float]) -> None:
        self._cells[:, self.count] = [row.get(name, np.nan) for name in self.names]
        self.count += 1

    def keep_from(self, first: int) -> None:
        """And make room for as many again."""
        kept = self._cells[:, first : self.count]
        self.count = kept.shape[1]
        self._cells = np.pad(kept, [(0, 0), (0, max(self.count, _FIRST_ROOM))])


class Recollection:
    def __init__(self, program: Program) -> None:
        self._program, schema = program, program.schema
        raw = [MINUTES, WALL, *map(t.raw_name, schema.columns)]
        own = (f.name for f in (*schema.recorded, *program.space.variables, *schema.outcomes))
        recorded = (name for name in own if name not in program.formula_of)
        self._events, self._decisions = _Ledger(raw), _Ledger([*raw, BEGINS, MISSING, *recorded])

    def is_decision(self, row: Mapping[str, float]) -> bool:
        if self._program.decision is None:
            return True
        return bool(self._alone(row).evaluate(self._program.decision)[0] == 1)

    def _alone(self, row: Mapping[str, float]) -> Events:
        return _events({name: np.array([row.get(name, np.nan)]) for name in self._events.names})

    def check(self, row: Mapping[str, float], is_repeat: bool) -> None:
        """Refuses an event that a state's window could count or not, until a line says which."""
        program, alone = self._program, self._alone(row)
        for name in () if program.reading.is_lenient else (f.name for f in program.schema.features):
            for window in (each for each in program.windows.get(name, ()) if each.reads_events):
                if question := undecided(alone, window)[1]:
                    raise ExidError(question)
                if is_repeat and not program.reading.drops_repeats and alone.adds(window)[0]:
                    raise ExidError(f"this event repeats the last. {SAY_IF_REPEATS_COUNT}")

    def add(self, row: Mapping[str, float], is_decision: bool) -> None:
        if self._events.is_full or self._decisions.is_full:
            self._forget(row[MINUTES])
        self._events.add(row)
        if is_decision:
            self._decisions.add(row)

    def take_back(self) -> None:
        """The newest row, which is a decision."""
        self._events.count -= 1
        self._decisions.count -= 1

    def note(self, results: Mapping[str, float]) -> None:
        """What was done at the newest decision, or came of it."""
        for name, column in self._decisions.columns.items():
            if name in results:
                column[-1:] = results[name]

    def state(self) -> Doubles:
        """Of the newest decision, as a batch of one."""
        return known_states(self._series())[0][-1:]

    def _series(self) -> Series:
        columns = self._decisions.columns
        events = _events(self._events.columns) if self._program.decision else None
        clocks, series = (columns[MINUTES], columns[WALL]), np.zeros(self._decisions.count)
        begins, missing = columns[BEGINS] == 1, columns[MISSING]
        return Series(self._program, columns, begins, *clocks, series, missing, events)

    def _last_held(self, calls: list[t.Recalled]) -> int:
        """The first decision that `steps_since` or `minutes_since` still counts from."""
        first, series = self._decisions.count, self._series()
        for node in (each for each in calls if each.function.takes == "condition"):
            assert node.operand
            # A condition that itself remembers may have been otherwise, had no row been missing.
            is_plain = not any(
                (isinstance(each, t.Recalled) and each.operand)
                or (isinstance(each, t.Variable) and each.name in self._program.formula_of)
                for each in t.nodes_in(node.operand)
            )
            held = np.flatnonzero(series.evaluate(node.operand) == 1) if is_plain else [0]
            first = min(first, int(held[-1]) if len(held) else 0)
        return first

    def _forget(self, now: float) -> None:
        """Drops what no later state can read: each call of memory reaches back at most once."""
        program, times = self._program, self._decisions.columns[MINUTES]
        nodes = t.nodes_in(*(each.value for each in program.formulas), through_memory=True)
        calls = [node for node in nodes if isinstance(node, t.Recalled) and node.operand]
        reaches = [node.reach for node in calls if isinstance(node, t.Window)]
        reaches += [t.Reach(f.carry, False, False) for f in program.schema.features if f.carry]
        steps = int(max([1, *(each.length for each in reaches if each.in_steps)]))
        minutes = max([0, *(each.length for each in reaches if not each.in_steps)])
        first = self._last_held(calls) if len(times) and not program.estimates else 0
        since = min([now, *times[first : first + 1]])
        for _ in range(len(calls) + len(reaches) + 1):
            if program.schema.time:
                first = min(first, int(times.searchsorted(since - minutes - 1)))
            first = max(0, first - steps)
            since = min([since - minutes - 1, *times[first : first + 1]])
        # With too few decisions behind it, a window of steps runs to the first event.
        if not first and any(each.in_steps for each in reaches):
            since = -np.inf
        self._decisions.keep_from(first)
        oldest = int(self._events.columns[MINUTES].searchsorted(since))
        self._events.keep_from(oldest if program.decision else self._events.count)


def _events(columns: Mapping[str, Doubles]) -> Events:
    return Events(columns, np.zeros(len(columns[MINUTES])), columns[MINUTES], columns[WALL])
