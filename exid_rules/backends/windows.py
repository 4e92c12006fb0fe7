"""Which rows a window holds, and what they come to."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.columns import Columns
from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.core.decimals import tidied, widened
from exid_rules.semantics import terms as t
from exid_rules.semantics.functions import FUNCTIONS, Function

# What stands for a value that a blank cell has hidden. NaN is for no value at all.
LOST = np.inf
Keys = NDArray[np.complex128]
# A stray stamp follows a silence of over a week, and this many times any earlier one.
_STRAY, _FEW_STRAYS, _WEEK = 10, 3, 7 * 1440
SAY_IF_REPEATS_COUNT = (
    "Add `with repeats` to the `time` line if each is an event of its own, or `without repeats` if "
    "it was saved twice"
)


def _ticks(minutes: Any) -> Any:
    """Whole milliseconds, so that a row on a window's edge is exactly on it."""
    return 1j * np.rint(minutes * 60_000)


def keys_of(series: Doubles, minutes: Doubles) -> Keys:
    """NumPy orders complex numbers as pairs, so one search finds a series and a time in it."""
    keys: Keys = series + _ticks(minutes)
    return keys


class Events(Columns):
    """Every row of a log of events, in order of series and time. Bad rows count in no window."""

    def __init__(
        self,
        columns: Mapping[str, Doubles],
        series: Doubles,
        minutes: Doubles,
        wall: Doubles,
        is_bad: Mask | None = None,
        leaves: bool = False,
    ) -> None:
        """`leaves` is whether a series' record ends at its last row, rather than with the log."""
        self.given = {name: widened(values) for name, values in columns.items()}
        super().__init__({" rows": series, **self.given}, real=np.float64)
        self.series, self.minutes, self.wall, self.leaves = series, minutes, wall, leaves
        self.is_bad = np.zeros(len(series), bool) if is_bad is None else is_bad

    @cached_property
    def keys(self) -> Keys:
        return keys_of(self.series, self.minutes)

    @cached_property
    def end(self) -> float:
        """The log's latest time. A few stamps long after all the rest are taken for slips."""
        times = np.unique(self.minutes[~self.is_bad])
        gaps, few = np.diff(times), min(max(_FEW_STRAYS, len(times) // 100), len(times) // 4)
        for at in range(len(gaps) - few, len(gaps)):
            if gaps[at] > max(_STRAY * gaps[few:at].max(initial=0), _WEEK):
                return float(times[at])
        return float(times.max(initial=0))

    def last_of(self, series: Doubles) -> Doubles:
        """The time of each one's last row, which is no stray."""
        sound = np.flatnonzero(~self.is_bad & (self.minutes <= self.end))
        return self.minutes[sound[self.series[sound].searchsorted(series, "right") - 1]]

    def counts(self, window: t.Window) -> Mask:
        """The rows that it would count, were they within its reach."""
        return np.isfinite(self.evaluate(window.operand))

    def adds(self, window: t.Window) -> Mask:
        """Those of them that would change it by coming twice."""
        return self.counts(window) & (window.function.numpy is np.add)

    def column(self, node: t.Variable | t.Recalled) -> Any:
        if isinstance(node, t.Recalled):
            assert node.function.numpy
            return np.asarray(node.function.numpy(np.nan_to_num(self.wall)), float)
        return super().column(node)


def undecided(rows: Columns, window: t.Window) -> tuple[Mask, str]:
    """The rows that have something to count, and a blank in its condition. With the question."""
    raw = {n.feature.name: n for n in t.nodes_in(window.operand) if isinstance(n, t.Raw)}
    tested = [node for node in t.nodes_in(window.where) if isinstance(node, t.Raw)]
    if not (tested := [node for node in tested if node.feature.optional]):
        return np.zeros(rows.count, bool), ""
    is_blank = {name: np.isnan(rows.evaluate(node)) for name, node in raw.items()}
    has_value = ~np.isnan(rows.evaluate(window.value))
    if not t.reads(window.value):
        # A row is counted for what it is. Only a blank name, beside other cells, leaves that open.
        tested = [node for node in tested if node.feature.categories]
        has_value = ~np.all([*is_blank.values()], axis=0)
    is_open = has_value & np.isnan(rows.evaluate(window.where))
    for name in (node.feature.name for node in tested):
        if (marked := is_open & is_blank[name]).any():
            return marked, (
                f"`{name}` is blank, so `{window.function.name}(...)` cannot tell whether the row "
                f'counts. If it goes on from a row above, add `carry per "Order"` to the line of '
                f"`{name}`, naming the column that they share. If not, start the condition with "
                f"`{name} is missing or` or with `{name} is not missing and`"
            )
    return np.zeros(rows.count, bool), ""


class Spans:
    """For rows in order of series and time: the half-open runs of rows that windows hold."""

    def __init__(self, series: Doubles, minutes: Doubles, events: Events | None) -> None:
        self.series, self.minutes, self.events = series, minutes, events
        self.rows = np.arange(len(series))

    @cached_property
    def keys(self) -> Keys:
        return keys_of(self.series, self.minutes)

    @cached_property
    def firsts(self) -> Ints:
        is_first = np.diff(self.series, prepend=-np.inf) != 0
        return np.maximum.accumulate(np.where(is_first, self.rows, 0))

    @cached_property
    def lasts(self) -> Ints:
        return self.series.searchsorted(self.series, "right") - 1

    def of(self, window: t.Window, shared: bool = False) -> tuple[Ints, Ints]:
        """Among the events if it reads those. `shared` lets the action's run on as others do."""
        reach, is_exclusive = window.reach, window.is_exclusive and not shared
        events = self.events if window.reads_events else None
        if events is None and is_exclusive:
            return self.rows, self.rows + 1
        if events is None and reach.in_steps:
            edge = self._steps_away(reach)
            return (self.rows, edge + 1) if reach.is_forward else (edge, self.rows)
        keys = self.keys if events is None else events.keys
        own = keys.searchsorted(self.keys)
        if not reach.is_forward:
            return keys.searchsorted(self._edges(reach)), own
        ends = keys.searchsorted(self._edges(reach), "right")
        if is_exclusive:
            np.minimum(ends, np.roll(own, -1), out=ends, where=self.rows < self.lasts)
        return own, ends

    def _steps_away(self, reach: t.Reach) -> Ints:
        steps = int(reach.length) * (1 if reach.is_forward else -1)
        return (self.rows + steps).clip(self.firsts, self.lasts)

    def _edges(self, reach: t.Reach) -> Keys:
        way = 1 if reach.is_forward else -1
        if not reach.in_steps:
            edges: Keys = self.keys + way * _ticks(reach.length)
            return edges
        edges = self.keys[self._steps_away(reach)]
        # With too few decisions on that side, the window runs to the edge of its series.
        edges.imag[np.abs(self._steps_away(reach) - self.rows) < reach.length] = way * 2.0**62
        return edges

    def closed(self, reach: t.Reach) -> Ints:
        """For each row, the first of those whose window ahead has not closed before it."""
        if not reach.in_steps:
            return self.keys.searchsorted(self.keys - _ticks(reach.length))
        earlier = self.rows if self.events is None else self.keys.searchsorted(self.keys)
        return np.maximum(earlier - int(reach.length), 0)

    def passes_series(self, window: t.Window) -> Mask:
        """Where a window ahead needs rows after the last of its series."""
        reach = window.reach
        if window.is_exclusive or not (reach.in_steps or self.events is None):
            return np.zeros(len(self.rows), bool)
        if reach.in_steps:
            return self.rows + reach.length > self.lasts
        return self._edges(reach).imag > self.keys[self.lasts].imag

    def passes_log(self, window: t.Window) -> Mask:
        """Among events, silence is a finding, until the log ends or the series leaves it."""
        if self.events is None or window.reach.in_steps:
            return np.zeros(len(self.rows), bool)
        end = self.events.last_of(self.series) if self.events.leaves else self.events.end
        passes: Mask = self._edges(window.reach).imag > _ticks(end).imag
        return passes & (self.rows == self.lasts) if window.is_exclusive else passes


def within(marked: Mask, starts: Ints, ends: Ints) -> Ints:
    """How many rows of each run are marked."""
    before = np.r_[0, np.cumsum(marked)]
    counts: Ints = before[ends] - before[starts]
    return counts


def aggregate(function: Function, values: Doubles, starts: Ints, ends: Ints) -> Doubles:
    """The function of each run of values. NaN does not count, and `LOST` loses its runs.

    A run is cut into pieces by the bits of its length, and the pieces of each size are joined from
    those of half that size. Unlike a difference of running totals, the result so depends on no
    value outside the run, not even by rounding.
    """
    assert function.numpy
    assert function.finish
    before = np.r_[0, np.cumsum(counts := np.isfinite(values))]
    at, pieces = before[starts], values[counts]
    lengths = before[ends] - at
    results, size, longest = np.full(len(at), np.nan), 1, lengths.max(initial=0)
    while size <= longest:
        runs = np.flatnonzero(lengths & size)
        so_far, piece = results[runs], pieces[at[runs]]
        results[runs] = np.where(np.isnan(so_far), piece, function.numpy(so_far, piece))
        at[runs] += size
        pieces, size = function.numpy(pieces[:-size], pieces[size:]), 2 * size
    if function.numpy is np.add:
        # Nine doses of 0.1 come to 0.9. Terms of both signs may cancel, and their errors do not.
        is_mixed = (values < 0).any()
        sizes = aggregate(FUNCTIONS["sum"], np.abs(values), starts, ends) if is_mixed else results
        results = tidied(results, sizes * 2.0**-53 * (2 + np.log2(np.maximum(lengths, 1))))
    results = function.finish(results, lengths)
    if function.name == "mean":
        results = tidied(results, np.abs(results) * 2.0**-52)
    if (lost := values == LOST).any():
        results[within(lost, starts, ends) > 0] = LOST
    return results
