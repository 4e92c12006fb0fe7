"""What the rows that a history lacks could have made of its states.

A state holds what the history shows. Interval arithmetic gives the least and the most that it could
truly be, and where a limit might bind anywhere between, the state is unknown, so that it does bind.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from exid_rules.backends.columns import Columns
from exid_rules.backends.history import SLACK, Series
from exid_rules.backends.windows import Events, within
from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.functions import OPERATIONS
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import with_absence_flags


class _Bounds(NamedTuple):
    """A condition's are 0 or 1. NaN is no value."""

    low: Any
    high: Any

    @property
    def is_open(self) -> Mask:
        return self.low < self.high

    def where(self, holds: Mask, other: "_Bounds") -> "_Bounds":
        return _Bounds(np.where(holds, self.low, other.low), np.where(holds, self.high, other.high))


_ANY = _Bounds(-np.inf, np.inf)


def _hull(*values: Any) -> _Bounds:
    return _Bounds(reduce(np.fmin, values), reduce(np.fmax, values))


def _applied(function: Callable[..., Any], *arguments: _Bounds) -> _Bounds:
    """For a function that turns only where an argument is 0."""
    turns = [(*each, np.clip(0, *each)) for each in arguments]
    corners = product(*turns) if len(turns) <= 3 else zip(*turns, strict=True)
    return _hull(*(np.asarray(function(*corner), float) for corner in corners))


def limited_memories(program: p.Program) -> list[Feature]:
    """The states through which a gap could lift a limit."""
    return [each for each in program.limit_features if each.forgets or each.optional]


def known_states(series: Series) -> tuple[Doubles, Mask]:
    """The states, and the rows on which a gap leaves one unknown that may not be."""
    program, states, lacking = series.program, series.states(), np.zeros(series.count, bool)
    has_gaps = series.missing.any() or (series.events and series.events.is_bad.any())
    if not (has_gaps and (features := limited_memories(program))):
        return states, lacking
    shown = Columns(
        {each.name: states[:, each.index] for each in program.schema.features}, real=np.float64
    )
    with np.errstate(all="ignore"):
        history = _History(series)
        limits, unknown = _Intervals(shown, history.state), []
        for limit in program.limits:
            nodes = [limit.condition, *([] if isinstance(limit, p.Ban) else [limit.value])]
            is_lifted = limits.lift(limit)
            read = (each for each in program.features_in(*nodes) if each in features)
            unknown += [(each, is_lifted & history.state(each).is_open) for each in read]
    for feature, rows in unknown:
        states[rows, feature.index] = np.nan
        lacking |= rows & (not feature.optional)
    return with_absence_flags(program.schema, states), lacking


class _Intervals:
    """The bounds of expressions, given those of the states."""

    def __init__(self, shown: Columns, state: Callable[[Feature], _Bounds]) -> None:
        self.shown, self._state = shown, state
        self._known: dict[t.Node, _Bounds] = {}

    def lift(self, limit: p.Limit) -> Mask:
        """Where it could be stricter than the history shows."""
        is_stricter = self.shown.evaluate(limit.condition) != 1
        if not isinstance(limit, p.Ban):
            edge, (low, high) = self.shown.evaluate(limit.value), self.of(limit.value)
            is_stricter |= low < edge if limit.is_upper else high > edge
        return is_stricter & (self.of(limit.condition).high == 1)

    def of(self, node: t.Node) -> _Bounds:
        return t.fold_up(node, self._around, self._known)

    def _around(self, node: t.Node, parts: list[_Bounds]) -> _Bounds:
        if isinstance(node, t.Input) and not node.feature.absence_of:
            return self._state(node.feature)
        shown = self.shown.evaluate(node)
        is_open = np.logical_or.reduce([part.is_open for part in parts], initial=False)
        if isinstance(node, t.Missing) or not is_open.any():
            return _Bounds(shown, shown)
        return _hull(shown, *_combined(node, parts)).where(is_open, _Bounds(shown, shown))


def _combined(node: t.Node, parts: Sequence[_Bounds]) -> _Bounds:
    match node:
        case t.Shared():
            return parts[0]
        case t.Fold():
            total = parts[0]
            for (sign, _), part in zip(node.steps, parts[1:], strict=True):
                total = _applied(OPERATIONS[sign], total, part)
            return total
        case t.Call() if node.function.numpy and node.function.name != "mod":
            return _applied(node.function.numpy, *parts)
        case t.Compare():
            gap = _applied(np.subtract, *parts)
            return _applied(lambda value: OPERATIONS[node.operator](value, 0), gap)
        case t.Not():
            return _applied(partial(np.subtract, 1), *parts)
        case t.AllOf() | t.AnyOf():
            join = np.fmin if isinstance(node, t.AllOf) else np.fmax
            return _Bounds(*(reduce(join, ends) for ends in zip(*parts, strict=True)))
        case t.Choose():
            rest = parts[-1]
            for holds, value in zip(parts[-3::-2], parts[-2::-2], strict=True):
                rest = value.where(
                    holds.low == 1, _hull(*value, *rest).where(holds.high == 1, rest)
                )
            return rest
    return _ANY


class _History(_Intervals):
    """The bounds of what is remembered."""

    def __init__(self, series: Series) -> None:
        super().__init__(series, self.state)
        self.series, self.rows, self.follows_gap = (
            series,
            np.arange(series.count),
            series.missing > 0,
        )
        self._states: dict[str, _Bounds] = {}
        # The last that a missing row can have come, since rows keep two thirds of a step apart.
        self.gap_ends = series.clock.minutes - (series.program.schema.every or 0) / SLACK

    def state(self, feature: Feature) -> _Bounds:
        if feature.name not in self._states:
            shown = self.series.evaluate(t.Input(feature))
            bounds = _Bounds(shown, shown)
            if formula := self.series.program.formula_of.get(feature.name):
                own = self.of(formula.value)
                bounds = _hull(shown, *own).where(own.is_open, bounds)
            if feature.carry:
                read = self._latest(~np.isnan(self.series.own(feature)) & ~bounds.is_open)
                bounds = _ANY.where(self._latest(self.follows_gap | bounds.is_open) > read, bounds)
            self._states[feature.name] = bounds
        return self._states[feature.name]

    def _latest(self, marked: Mask) -> Ints:
        """For each row, the last marked one of its series up to itself, or -1."""
        latest = np.maximum.accumulate(np.where(marked, self.rows, -1))
        return np.where(latest >= self.series.spans.firsts, latest, -1)

    def _around(self, node: t.Node, parts: list[_Bounds]) -> _Bounds:
        exact = super()._around(node, parts)
        # An estimate is of what the history shows, so a gap only makes it rougher.
        if not isinstance(node, t.Recalled) or node.operand is None or isinstance(node, t.Belief):
            return exact
        if isinstance(node, t.Window):
            return self._window(node, exact.low)
        operand = self.of(node.operand)
        if node.function.takes == "condition":
            return self._since(node, operand, exact.low)
        before = _Bounds(*(np.roll(ends, 1) for ends in operand))
        is_open = before.is_open & (self.rows > self.series.spans.firsts)
        return _ANY.where(self.follows_gap, before.where(is_open, exact))

    def _since(self, node: t.Recalled, holds: _Bounds, shown: Doubles) -> _Bounds:
        ticks = self.series.ticks(node)
        gap_ends = self.gap_ends if node.function.needs_time else ticks - 1
        # The newest row's action is not known to its own state.
        was_sure = np.maximum(np.roll(self._latest(holds.low == 1), 1), -1)
        was_sure[self.rows == self.series.spans.firsts] = -1
        sure = np.where((shown == 0) & ~holds.is_open, self.rows, was_sure)
        unsure = self._latest(self.follows_gap | holds.is_open)
        low = ticks - np.where(holds.is_open, ticks, gap_ends)[unsure]
        if not node.function.needs_time:
            ticks = self.rows + np.ceil(self.series.missing).cumsum()
        high = ticks - ticks[np.maximum(sure, self.series.spans.firsts)]
        return _hull(shown, low, high).where(unsure > sure, _Bounds(shown, shown))

    def _window(self, node: t.Window, shown: Doubles) -> _Bounds:
        rows, _, starts, ends = self.series.extent(node)
        missing = np.ceil(self.series.missing)
        if isinstance(rows, Events):
            added: Any = within(rows.is_bad & (rows.evaluate(node.where) != 0), starts, ends)
            changed = np.zeros(len(added))
        else:
            before = np.cumsum(missing)
            added = before - before[starts]
            changed = within(self.of(node.operand).is_open, starts, ends).astype(float)
            if node.reach.in_steps:
                # Each missing row has let an older one in.
                changed += np.minimum(added, node.reach.length)
            else:
                is_reached = self.gap_ends[starts] >= self.series.clock.minutes - node.reach.length
                added = added + missing[starts] * is_reached
        low, high = _extent(node.value)
        if node.function.numpy is not np.add or node.function.name == "mean":
            wide = _hull(shown, low, high)
        else:
            low, high = min(low, 0), max(high, 0)
            spread = np.where(changed > 0, changed * (high - low), 0)
            least, most = (np.where(added > 0, added * end, 0) for end in (low, high))
            wide = _Bounds(shown + least - spread, shown + most + spread)
        return wide.where(added + changed > 0, _Bounds(shown, shown))


def _extent(value: t.Number) -> _Bounds:
    """Of what one row could add to a window."""
    if isinstance(value, t.Constant):
        return _Bounds(value.exact, value.exact)
    if isinstance(value, t.Variable) and not value.feature.lacks_range:
        return _Bounds(*value.feature.extent)
    if isinstance(value, t.Choose):
        choices = [value.otherwise, *(each for _, each in value.cases)]
        return _hull(*(end for each in choices for end in _extent(each)))
    return _ANY
