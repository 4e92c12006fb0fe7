"""Computed states, for a whole log at once or one step at a time.

All memory is one mechanism: a *slot* holds the value from the latest row that counted. `Series`
scans a log for each slot's contents, and `RowBatch` reads them from `carried`, a matrix with the
clock and every slot, which it then moves on by one row. A short window is a slot with a place for
each of its rows. Only a `Series` has the others, and all else that is gathered from a log.
"""

from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends import beliefs
from exid_rules.backends.batch import NAN
from exid_rules.backends.columns import Columns
from exid_rules.backends.windows import LOST, Events, Spans, aggregate
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.core.decimals import widened
from exid_rules.semantics import terms as t
from exid_rules.semantics.durations import carried_rows
from exid_rules.semantics.functions import FUNCTIONS
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature, Schema
from exid_rules.semantics.states import with_absence_flags

Column = NDArray[Any]

# In minutes: less than any stamp can tell, and more than the rounding of their differences.
_INSTANT = 1e-6
# A step longer than this many times `every` is an outage, and one under its inverse is a mistake.
SLACK = 1.5
# Each pass over a series linearises its rows about the estimates of the one before. They settle
# from the first on, and a linear equation's at once.
_MOST_PASSES = 30


def is_outage(schema: Schema, gaps: Column) -> Mask:
    return gaps > (schema.gap or SLACK * (schema.every or np.inf))


def rows_missing(schema: Schema, gaps: Column) -> Doubles:
    """From steps of these lengths: a half where one only might be, since the step has room for
    two. None is missing from a silence that `gap` allows for."""
    if not schema.every:
        return np.zeros(len(gaps))
    steps = np.where(gaps <= (schema.gap or np.inf), gaps / schema.every, 0)
    return np.where(steps > SLACK, np.rint(steps) - 1, (steps >= 2 / SLACK) / 2)


class Clock(NamedTuple):
    steps: Doubles
    minutes: Doubles
    """Since 1970."""
    wall: Doubles
    """The same on the local clock."""
    pace: Doubles
    """The minutes from this row to the next."""


class Carry(NamedTuple):
    """The slot for a carried state's last value, or for its time. The row itself counts too."""

    feature: Feature
    of_time: bool


Slot = t.Recalled | Carry
_OWN_ROW_COUNTS = Carry | t.Belief


def _key(slot: Slot) -> object:
    if isinstance(slot, Carry):
        return slot
    if isinstance(slot, t.Belief):
        return slot.evidence
    return slot.name.removeprefix("next(")[:-1] if slot.ahead else slot.name


@lru_cache(64)
def _slots(program: Program) -> dict[object, Slot]:
    carried = [feature for feature in program.schema.features if feature.carry]
    slots: list[Slot] = [node for node in program.recalled if node.operand]
    slots += [Carry(feature, of_time) for feature in carried for of_time in (False, True)]
    return {_key(slot): slot for slot in slots}


def _width(program: Program, slot: Slot) -> int:
    if isinstance(slot, t.Belief):
        return beliefs.width_of(slot.evidence)
    return carried_rows(slot.reach, program.schema.every) if isinstance(slot, t.Window) else 1


@lru_cache(64)
def _places(program: Program) -> dict[object, int | slice]:
    """Where each slot stands in `carried`."""
    places, at = dict[object, int | slice](), len(Clock._fields)
    for key, slot in _slots(program).items():
        is_wide = isinstance(slot, t.Window | t.Belief)
        places[key] = slice(at, at + _width(program, slot)) if is_wide else at
        at += _width(program, slot)
    return places


def carried_width(program: Program) -> int:
    widths = [_width(program, slot) for slot in _slots(program).values()]
    return len(Clock._fields) + sum(widths) if program.recalled or widths else 0


def _outlasts_gaps(slot: Slot, held: Doubles) -> Mask:
    """All but the previous row's value, and a blank, which the gap itself stands for."""
    return (held != LOST) & (isinstance(slot, Carry) or slot.function.takes != "value")


def _is_owed(node: t.Variable) -> bool:
    """Whether a value that is not there is one that we were not told, rather than none."""
    if isinstance(node, t.Raw | t.Input):
        return not node.feature.optional
    return not node.feature.gathered


class _Rows(Columns):
    """`columns` are as recorded. A state that is `settled` is not computed or carried again."""

    def __init__(
        self,
        program: Program,
        columns: Mapping[str, Column],
        clock: Clock,
        settled: bool,
        real: Any,
    ) -> None:
        super().__init__({" steps": clock.steps, **columns}, real=real)
        self.program, self.clock, self.settled = program, clock, settled
        self._formulas = {state.feature.name: state for state in program.computed}

    @abstractmethod
    def _window(self, node: t.Window) -> Doubles: ...

    def held(self, node: t.Recalled) -> Doubles:
        """What memory gives each row: a slot's contents, or what a window comes to."""
        if not isinstance(node, t.Window):
            return self.contents(node)
        if (key := ("window", _key(node))) not in self._known:
            self._known[key] = self._window(node)
        held: Doubles = self._known[key]
        return held

    @abstractmethod
    def _contents(self, slot: Slot) -> Doubles: ...

    def contents(self, slot: Slot) -> Doubles:
        if (key := ("slot", _key(slot))) not in self._known:
            self._known[key] = self._contents(slot)
        contents: Doubles = self._known[key]
        return contents

    def entry(self, slot: Slot) -> tuple[Column, Mask]:
        """What each row would put in the slot, and whether it does."""
        if isinstance(slot, Carry):
            values = self.own(slot.feature)
            return self.clock.minutes if slot.of_time else values, ~np.isnan(values)
        assert slot.operand
        values, counts = self.evaluate(slot.operand), np.ones(self.count, bool)
        lost = np.isnan(values) & self._is_hidden(slot.operand)
        if isinstance(slot, t.Window) and lost.any():
            lost &= self.evaluate(slot.where) != 0
        elif slot.function.takes == "condition":
            values, counts = self.ticks(slot), values == 1
        return np.where(lost, LOST, values), counts | lost

    def _is_hidden(self, root: t.Node) -> Mask:
        """Where it reads a cell that should not be blank, of its own row or of an earlier one."""
        hidden = np.zeros(self.count, bool)
        for node in t.nodes_in(root):
            if isinstance(node, t.Recalled) and node.operand:
                hidden |= self.held(node) == LOST
            elif isinstance(node, t.Variable) and _is_owed(node):
                hidden |= np.isnan(self.column(node))
        return hidden

    def ticks(self, node: t.Recalled) -> Doubles:
        return self.clock.minutes if node.function.needs_time else self.clock.steps

    def column(self, node: t.Variable | t.Recalled) -> Any:
        if node.name not in self._known:
            if isinstance(node, t.Recalled):
                self._known[node.name] = self.recalled(node).astype(self.real)
            elif isinstance(node, t.Input) and not self.settled:
                self._known[node.name] = self._state(node.feature)
        return super().column(node)

    def recalled(self, node: t.Recalled) -> Column:
        if node.operand is None:
            assert node.function.numpy
            return np.asarray(node.function.numpy(self.clock.wall))
        held = self.held(node)
        if isinstance(node, t.Belief):
            return beliefs.estimate(node, held)
        held = np.where(held == LOST, np.nan, held)
        if node.function.takes != "condition":
            return held
        holds_now = _Undecided(self).evaluate(node.operand) == 1
        # To the millisecond, which is as fine as a stamp is read.
        return np.where(holds_now, 0, np.rint((self.ticks(node) - held) * 60_000) / 60_000)

    def _last_step(self, node: t.Belief) -> dict[str, Column]:
        return {name: self.evaluate(source) for name, source in node.evidence.sources.items()}

    def own(self, feature: Feature) -> Column:
        """Before any value is carried."""
        if (state := self._formulas.get(feature.name)) is None:
            return self.columns[feature.name].astype(self.real)
        values = self.evaluate(state.value)
        if state.otherwise is None:
            return values
        is_open = np.isnan(values)
        if feature.forgets or feature.gathered or feature.name in self.program.windows:
            is_open &= ~self._is_hidden(state.value)
        return np.where(is_open, self.number(state.otherwise), values)

    def _state(self, feature: Feature) -> Column:
        if feature.carry is None:
            return self.own(feature)
        age = self.clock.minutes - self.contents(Carry(feature, of_time=True))
        last = self.contents(Carry(feature, of_time=False)).astype(self.real)
        return np.where(age <= feature.carry + _INSTANT, last, NAN)

    def states(self) -> Doubles:
        """(rows, size). An optional state has its flag, and any other that is unknown is NaN."""
        schema = self.program.schema
        states = np.zeros((self.count, schema.size))
        own = {f.name: f for f in schema.entries if not f.absence_of}
        # In this order, a long chain of formulas needs no deep recursion.
        for name in [*(name for name in self._formulas if name in own), *own]:
            states[:, own[name].index] = self.column(t.Input(own[name]))
        return with_absence_flags(schema, states) if schema.absence_flags else states

    def carried(self) -> Doubles:
        """(rows, `carried_width`): the clock and the slots, on reaching each row."""
        if not carried_width(self.program):
            return np.zeros((self.count, 0))
        return np.column_stack([*self.clock, *map(self.contents, _slots(self.program).values())])


class _Undecided(Columns):
    """The same rows before their actions are known."""

    def __init__(self, rows: _Rows) -> None:
        super().__init__(rows.columns, real=rows.real)
        self.rows = rows

    def column(self, node: t.Variable | t.Recalled) -> Any:
        return NAN if node.known >= t.Known.WITH_ACTION else self.rows.column(node)


class Series(_Rows):
    """Decisions in order of time. Memory stops only where `series` changes.

    A row that `begins` has no previous one, and may have rows `missing` just before it. In a log of
    events, windows read its `events` too.
    """

    def __init__(
        self,
        program: Program,
        columns: Mapping[str, Column],
        begins: Mask,
        minutes: Doubles,
        wall: Doubles,
        series: Doubles,
        missing: Doubles,
        events: Events | None = None,
    ) -> None:
        self.spans = Spans(series, minutes, events)
        self.events, self.missing = events, missing
        self._rows_at, self._is_last = (
            np.arange(len(begins)),
            np.r_[begins[1:], True][: len(begins)],
        )
        self._began = np.maximum.accumulate(np.where(begins, self._rows_at, 0))
        gaps = self._following(minutes) - minutes
        usual = np.median(gaps[~self._is_last]) if not self._is_last.all() else 0
        pace = (
            np.full(len(gaps), every)
            if (every := program.schema.every)
            else np.nan_to_num(gaps, nan=usual)
        )
        clock = Clock(self._rows_at + np.floor(missing).cumsum(), minutes, wall, pace)
        wide = {name: widened(values) for name, values in columns.items()}
        super().__init__(program, wide, clock, False, np.float64)
        self._formulas = program.formula_of

    def _following(self, values: Column) -> Column:
        return np.where(self._is_last, NAN, np.roll(values, -1))

    def _contents(self, slot: Slot) -> Doubles:
        if isinstance(slot, t.Window):
            return self._recent(slot)
        if isinstance(slot, t.Belief):
            return self._told(slot)
        values, counts = self.entry(slot)
        latest = np.maximum.accumulate(np.where(counts, self._rows_at, -1))
        if isinstance(slot, t.Recalled):
            settled = self._settled(slot)
            latest = np.r_[-1, latest][settled]
            latest[(settled < self._rows_at) & (slot.function.takes == "value")] = -1
        held = values[latest].astype(float)
        since = np.where(_outlasts_gaps(slot, held), self.spans.firsts, self._began)
        return np.where(latest >= since, held, np.nan)

    def _told(self, node: t.Belief) -> Doubles:
        """The sums up to each row. No later row can change one, even by rounding."""
        step, firsts = self._last_step(node), self.spans.firsts
        sums, is_later = np.zeros((self.count, _width(self.program, node))), firsts < self._rows_at
        for _ in range(_MOST_PASSES):
            before = np.roll(sums, 1, axis=0) * is_later[:, None]
            added = beliefs.told_by(node.evidence, step, before)
            totals = [
                aggregate(FUNCTIONS["sum"], each, firsts, self._rows_at + 1) for each in added.T
            ]
            if np.array_equal(sums, sums := np.stack(totals, axis=1)):
                break
        return sums

    def _settled(self, node: t.Recalled) -> Ints:
        """For each row, the first on which the operand is not yet known. No later one is read."""
        assert node.operand
        awaited = (self.spans.closed(each.reach) for each in self.awaited(node.operand))
        return np.minimum.reduce([self._rows_at, *awaited])

    def awaited(self, *roots: t.Node) -> list[t.Window]:
        """The windows ahead that these wait for. The action's closes by the next decision."""
        found, pending, seen = [], list(roots), set[str]()
        while pending:
            for node in t.nodes_in(pending.pop()):
                if isinstance(node, t.Window) and node.reach.is_forward and not node.is_exclusive:
                    found.append(node)
                elif type(node) is t.Variable and node.name in self._formulas.keys() - seen:
                    seen.add(node.name)
                    pending.append(self._formulas[node.name].value)
        return found

    def extent(self, window: t.Window) -> "Extent":
        rows: Events | Series = self.events if self.events and window.reads_events else self
        values = rows.evaluate(window.operand) if rows is self.events else self.entry(window)[0]
        values = values.astype(float)
        starts, ends = self.spans.of(window)
        if isinstance(rows, Events):
            values[rows.is_bad] = np.nan
        elif not window.reach.is_forward:
            ends = self._settled(window).clip(starts, ends)
        return Extent(rows, values, starts, ends)

    def _window(self, node: t.Window) -> Doubles:
        return aggregate(node.function, *self.extent(node)[1:])

    def _recent(self, window: t.Window) -> Doubles:
        """The window's rows by how many steps ago they were, the oldest first."""
        _, values, starts, ends = self.extent(window)
        width, minutes = _width(self.program, window), self.clock.minutes
        recent = np.full((self.count, width), np.nan)
        for back in range(1, width + 1):
            rows = np.flatnonzero((starts + back <= self._rows_at) & (self._rows_at < ends + back))
            ago = np.full(len(rows), back)
            if not window.reach.in_steps:
                steps = (minutes[rows] - minutes[rows - back]) / self.clock.pace[rows]
                ago = np.rint(steps).astype(int).clip(back, width)
            recent[rows, width - ago] = values[rows - back]
        return recent

    def column(self, node: t.Variable | t.Recalled) -> Any:
        if isinstance(node, t.Next):
            return self._following(self.column(t.Input(node.feature)))
        is_new = type(node) is t.Variable and node.name not in self._known
        if is_new and (formula := self._formulas.get(node.name)):
            self._known[node.name] = self.evaluate(formula.value)
        values = super().column(node)
        return self._following(values) if isinstance(node, t.Recalled) and node.ahead else values


class Extent(NamedTuple):
    """A window at each decision: the run of `rows` from its start to just before its end."""

    rows: Events | Series
    values: Doubles
    """NaN where a row does not count."""
    starts: Ints
    ends: Ints


class RowBatch(_Rows):
    """One row from each of many episodes."""

    def __init__(
        self,
        program: Program,
        columns: Mapping[str, Column],
        carried: Doubles,
        settled: bool = False,
        real: Any = np.float32,
    ) -> None:
        ticks = len(Clock._fields)
        carried = carried if carried.shape[1] else np.zeros((len(carried), ticks))
        super().__init__(program, columns, Clock(*carried.T[:ticks]), settled, real)
        self._held = {key: carried[:, at] for key, at in _places(program).items()}

    @classmethod
    def first(cls, program: Program, columns: Mapping[str, Column], clock: Clock) -> "RowBatch":
        nothing = np.full((len(clock.steps), max(0, carried_width(program) - len(clock))), np.nan)
        return cls(program, columns, np.column_stack([*clock, nothing]), real=np.float64)

    def _entered(self, slot: Slot) -> Doubles:
        if isinstance(slot, t.Belief):
            sums = np.nan_to_num(self._held[_key(slot)])
            return sums + beliefs.told_by(slot.evidence, self._last_step(slot), sums)
        values, counts = self.entry(slot)
        if isinstance(slot, t.Window):
            return np.column_stack([self._held[_key(slot)][:, 1:], values])
        return np.where(counts, values, self._held[_key(slot)])

    def _window(self, node: t.Window) -> Doubles:
        recent = self.contents(node)
        starts = np.arange(self.count) * recent.shape[1]
        return aggregate(node.function, recent.ravel(), starts, starts + recent.shape[1])

    def _contents(self, slot: Slot) -> Doubles:
        is_new = isinstance(slot, _OWN_ROW_COUNTS) and not self.settled
        return self._entered(slot) if is_new else self._held[_key(slot)]

    def then(
        self, columns: Mapping[str, Column], clock: Clock | None = None, begins: bool = False
    ) -> "RowBatch":
        """The row after this one, which holds its action. By default, time moves at its pace."""
        steps, minutes, wall, pace = self.clock
        clock = clock or Clock(steps + 1, minutes + pace, wall + pace, pace)
        slots = _slots(self.program).values()
        held = [
            (self.contents if isinstance(slot, _OWN_ROW_COUNTS) else self._entered)(slot)
            for slot in slots
        ]
        if begins:
            pairs = zip(slots, held, strict=True)
            held = [np.where(_outlasts_gaps(*pair), pair[1], np.nan) for pair in pairs]
        return RowBatch(self.program, columns, np.column_stack([*clock, *held]), real=self.real)


def _next_step(now: RowBatch) -> RowBatch:
    features = now.program.schema.moving
    return now.then({f.name: now.column(t.Next(f)).astype(np.float32) for f in features})


def advance(
    program: Program, columns: Mapping[str, Column], carried: Doubles
) -> tuple[Floats, Doubles]:
    """The next states and their memory, from this row's variables and each recorded `next(x)`."""
    following = _next_step(RowBatch(program, columns, carried, settled=True))
    return following.states().astype(np.float32), following.carried()


def recalled(
    program: Program, columns: Mapping[str, Column], carried: Doubles
) -> dict[str, Column]:
    """The further columns for a reward or effect that calls `previous`, `hour` or the like.

    One inside `next(...)` is there only once `columns` holds every recorded `next(x)`.
    """
    now = RowBatch(program, columns, carried, settled=True)
    calls = (node for node in program.recalled if not isinstance(node, t.Belief))
    found = {node.name: now.column(node) for node in calls if not node.ahead}
    ahead = [node for node in program.recalled if node.ahead]
    if ahead and all(f"next({f.name})" in columns for f in program.schema.moving):
        following = _next_step(now)
        found |= {node.name: following.column(node) for node in ahead}
    return found
