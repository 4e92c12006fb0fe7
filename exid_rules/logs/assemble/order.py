"""Puts rows in order, and finds where one does not follow from the one before."""

from dataclasses import dataclass, field

import numpy as np

from exid_rules.backends.history import SLACK, is_outage, rows_missing
from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.core.errors import ExidError
from exid_rules.logs.assemble.repeats import repeats
from exid_rules.logs.parse.roles import PLACING
from exid_rules.logs.parse.rows import Rows, series_of
from exid_rules.semantics.schema import Schema

REPEATED = "repeating an earlier row"
_MERGED = "Fill it in on every row: cells that were merged are saved with a value in the first only"
_MOST_PAIRS = 2000
# Of the steps in an undeclared time: clocks go back now and then, and a stamp may be mistyped.
_NEARLY_ALL, _FEW = 0.9, 0.02
# Of the steps in a count of days, which may start again each week.
_MOST = 0.75


@dataclass(frozen=True)
class RowOrder:
    """The masks have an entry for each row in `order`."""

    order: Ints
    """The rows that have a place."""
    is_last: Mask
    """In its episode."""
    before_gap: Mask
    """Whether a row may be missing between this and the next, in one episode."""
    missing: Doubles
    """How many rows its series lacks just before this one."""
    repeats: Ints
    originals: Ints
    """The row that each of `repeats` repeats."""
    is_sorted: bool
    """Whether times or steps gave the order, rather than the file."""
    outages: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The places in `order` of the rows that are last only because a silence follows."""

    @property
    def begins(self) -> Mask:
        return np.r_[True, self.is_last | self.before_gap][:-1]

    @property
    def series(self) -> Doubles:
        """A rising number for each run of rows that only silences and missing rows interrupt."""
        ends = self.is_last.copy()
        ends[self.outages] = False
        return np.r_[0.0, np.cumsum(ends)][:-1]


def unordered(count: int) -> RowOrder:
    """For rows that are each read alone."""
    none = np.zeros(0, np.int64)
    is_last = np.ones(count, bool)
    return RowOrder(np.arange(count), is_last, ~is_last, np.zeros(count), none, none, True)


def sequence(rows: Rows, schema: Schema, may_tie: bool) -> RowOrder:
    """`may_tie` if rows can share a time, since none follows from another."""
    series, steps, count = series_of(rows), rows.single("step"), len(rows)
    clock = rows.times.minutes if rows.times else steps
    placeless = placeless_rows(rows)
    order: Ints = np.arange(count)
    repeated = originals = order[:0]
    is_sorted = clock is not None
    is_in_order = not placeless.any() and _is_rising(series, clock)
    if (clock is None or not is_in_order) and not (schema.keeps_repeats or rows.among):
        repeated, originals = _repeats(rows, series, clock)
    if len(repeated) or not is_in_order:
        order = (
            np.setdiff1d(np.flatnonzero(~placeless), repeated)
            if len(repeated)
            else order[~placeless]
        )
        by_series = order[np.argsort(series[order], kind="stable")]
        order = by_series if clock is None else order[np.lexsort([clock[order], series[order]])]
        if (
            clock is not None
            and not (may_tie and rows.times)
            and len(crowded := _crowded(rows, schema, series, clock, order))
        ):
            if rows.times or "episode" in rows.columns:
                placeless[order[crowded]], order = True, np.delete(order, crowded)
            else:
                # Steps alone give the order only if they do not start again with each episode.
                order, is_sorted = by_series, False
    elif rows.times and len(crowded := _crowded(rows, schema, series, rows.times.minutes, order)):
        placeless[order[crowded]], order = True, np.delete(order, crowded)

    at = slice(None) if len(order) == count and (order[1:] > order[:-1]).all() else order
    ends = np.diff(series[at]) != 0
    outages, missing = np.zeros(len(ends), bool), np.zeros(len(ends))
    if rows.times:
        gaps = np.diff(rows.times.minutes[at])
        outages, missing = ~ends & is_outage(schema, gaps), rows_missing(schema, gaps)
    if steps is not None and not schema.every:
        rises = np.diff(steps[at])
        skips, missing = rises != 1, np.maximum(rises - 1, 0)
        ends |= (rises <= 0) & ("episode" not in rows.columns)
    elif placeless.any() and not schema.every:
        # A row with no place could belong to any episode that it interrupts.
        missing = np.abs(np.diff(np.cumsum(placeless, dtype=float)[at]))
        skips = missing > 0
    else:
        skips = np.zeros(len(ends), bool)
    is_last = np.append(ends, True)[: len(order)]
    for flag in rows.single("terminated"), rows.single("truncated"):
        if flag is not None:
            is_last |= flag[at] == 1
    missing = np.append(0.0, missing * ~is_last[:-1])[: len(order)]
    silences = np.flatnonzero(outages & ~is_last[:-1])
    is_last[silences] = True
    before_gap = np.append(skips, False)[: len(order)] & ~is_last
    is_sorted = is_sorted or steps is not None
    return RowOrder(order, is_last, before_gap, missing, repeated, originals, is_sorted, silences)


def placeless_rows(rows: Rows) -> Mask:
    placeless = np.isnan(rows.times.minutes) if rows.times else np.zeros(len(rows), bool)
    for role in PLACING:
        if (values := rows.single(role)) is not None:
            cause = f"`{rows.name(role)}` is missing"
            placeless |= (blank := np.isnan(values))
            rows.faults.add(blank, lambda _, cause=cause: cause, True, _MERGED)  # type: ignore[misc]
    return placeless


def _is_rising(series: Doubles, clock: Doubles | None) -> bool:
    """Most logs are in order, which is quicker to see than to bring about."""
    goes_on = series[1:] == series[:-1]
    rises = goes_on if clock is None else goes_on & (clock[1:] > clock[:-1])
    return bool((rises | (series[1:] > series[:-1])).all())


def _repeats(rows: Rows, series: Doubles, clock: Doubles | None) -> tuple[Ints, Ints]:
    if clock is None:
        for stamps in rows.stamps:
            found = repeats(rows, series, stamps.hashes())
            if len(found[0]) and stamps.readings(found[0][:_MOST_PAIRS]):
                return found
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    if not rows.times and "episode" not in rows.columns:
        falls = np.r_[False, clock[1:] < clock[:-1]]
        # Steps that start again tell episodes apart, unless the whole log runs backwards.
        if falls.sum() <= (clock[1:] > clock[:-1]).sum():
            series = series * (len(rows) + 1) + np.cumsum(falls)
    return repeats(rows, series, clock)


def _crowded(rows: Rows, schema: Schema, series: Doubles, clock: Doubles, order: Ints) -> Ints:
    """The positions in `order` of the rows that come too soon after another, which are faults."""
    gaps = np.diff(clock[order])
    too_soon = gaps * SLACK < (schema.every or 0) if rows.times else gaps == 0
    crowded = np.flatnonzero(too_soon & (np.diff(series[order]) == 0)) + 1
    before = dict(zip(order[crowded].tolist(), order[crowded - 1].tolist(), strict=True))

    def cause(row: int) -> str:
        other = rows.origin.place(before[row])
        if not rows.times:
            return (
                f"it has the same `{rows.name('episode')}` and `{rows.name('step')}` as {other}. "
                "Remove one, or give each episode its own identifier"
            )
        if gap := clock[row] - clock[before[row]]:
            return (
                f"it comes {gap:g} min after {other}, but the rules say "
                f"`every {schema.every:g} min`. Change that, or leave `every` out"
            )
        clocks = (
            'If the clocks went back, name the zone, as in `zone "Europe/London"` or '
            "`--timezone Europe/London`. "
        )
        return (
            f"it has the same `{rows.times.column}` as {other}. "
            f"{clocks if rows.times.has_clock else ''}If the rows are of different units, add a "
            'line such as `episode from "Unit"`. If each is a case of its own, say `ends if true`, '
            "and leave `every` out"
        )

    if rows.times or "episode" in rows.columns:
        rows.faults.add(order[crowded], cause)
    return crowded


def check_direction(rows: Rows, order: Ints, leads_on: Mask) -> list[str]:
    """Where the file's order is relied on, refuses times that run against it. Returns warnings.

    `leads_on` marks the rows of `order` that are taken to come just before the next.
    """
    if not ((rows.stamps or rows.counters) and len(pairs := np.flatnonzero(leads_on))):
        return []
    pairs = pairs[:: -(-len(pairs) // _MOST_PAIRS)]
    found = []
    for stamps in rows.stamps:
        for minutes in stamps.readings(np.r_[order[pairs], order[pairs + 1]]):
            earlier, later = np.split(minutes, 2)
            if moves := int((np.abs(later - earlier) > 0).sum()):
                falls = later < earlier
                found.append((falls.sum() / moves, stamps.line, order[pairs[falls.argmax()] + 1]))
    share, line, row = min(found, default=(0, "", 0))
    if share >= _NEARLY_ALL:
        raise ExidError(
            f"{rows.origin.name}: the rows run from newest to oldest, so each would be taken to "
            f"cause the one before it. Add this line to the rules, and they will be sorted:\n{line}"
        )
    for counter in rows.counters if len(pairs) > 1 and (share > _FEW or not found) else ():
        for counts in counter.readings(np.r_[order[pairs], order[pairs + 1]]):
            falls = np.subtract(*np.split(counts, 2))
            if (usual := np.median(falls)) > 0 and (falls == usual).mean() >= _MOST:
                rows.questions.append(
                    f"a column counts down from row to row. Add `{counter.line}` if the rows run "
                    f"from newest to oldest, or `{counter.line} falling` if they are in order"
                )
    warning = (
        f"the rows are read in the file's order, but their time falls, as on row "
        f"{rows.origin.rows[row]}. If that is no new episode, add `{line}` to sort them"
    )
    return [warning] if share > _FEW else []
