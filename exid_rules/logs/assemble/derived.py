"""From ordered rows to what the rules make of each: its state, the next, its reward and ending."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.history import Series
from exid_rules.core.arrays import Doubles, Ints, Mask, Reals
from exid_rules.core.decimals import widened
from exid_rules.core.errors import ExidError
from exid_rules.logs.assemble.formulas import Computed, Timeline, Unfinished
from exid_rules.logs.assemble.order import RowOrder
from exid_rules.logs.parse.roles import NAMED, Purpose, Role
from exid_rules.logs.parse.rows import Rows, Typed
from exid_rules.semantics.numbers import LARGEST_REAL
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import complaint, impossible
from exid_rules.semantics.terms import raw_name

# A `next_` value and the same value on the next row may have passed through float32.
_SAME = 1e-5
# A large counter that has moved on by this much has moved on, however small a share that is.
_COUNTED = 0.009
_WRONG_FORMULA = "Correct the formula, or the kind that its line declares"


@dataclass(frozen=True)
class Derived:
    """One entry for each row in order. NaN is unknown."""

    states: Reals
    next_states: Reals | None
    """Where the file gives them. Otherwise each is the next row's state."""
    rewards: Doubles | None
    ends: Mask
    """By an ending that names the action or an outcome."""
    carried: Doubles
    is_hidden: Mask
    """Where a gap leaves a state unknown, which is no fault of the row."""
    series: Series | None = None
    """For rules that need the log's own rows."""
    unfinished: Unfinished | None = None
    history: tuple[Timeline, Ints] | None = None
    """For rules with traits: the timeline, and each row's place on it."""


def is_whole(rows: Ints, count: int) -> bool:
    """Whether these are all the rows, in order, as they mostly are."""
    return len(rows) == count and bool((rows[1:] > rows[:-1]).all())


def picked(values: NDArray[Any], rows: Ints) -> NDArray[Any]:
    return values if is_whole(rows, len(values)) else values.take(rows, axis=0)


def derive(program: Program, rows: Rows, sequence: RowOrder, purpose: Purpose) -> Derived:
    """What formulas give of the action and the outcomes joins the columns of `rows`."""
    order, logged = sequence.order, rows.single("reward")
    rewards = None if logged is None else picked(logged, order)
    if program.schema.reads_records and len(order):
        derived = _computed(program, rows, sequence, purpose)
        return derived if rewards is None else replace(derived, rewards=rewards)
    states = picked(rows.block("state"), order)
    following = None
    if "next state" in rows.columns:
        following = picked(rows.block("next state"), order)
    if not len(order):
        _add_results(program, rows, order, None, purpose)
        states, following = np.zeros((0, program.schema.size), np.float32), None
    nowhere = np.zeros(len(order), bool)
    return Derived(states, following, rewards, nowhere, np.zeros((len(order), 0)), nowhere)


def _computed(program: Program, rows: Rows, sequence: RowOrder, purpose: Purpose) -> Derived:
    schema, order, count = program.schema, sequence.order, len(sequence.order)
    with_results = purpose in {"table", "transitions"}
    columns = {
        raw_name(each.feature) if role == "column" else each.feature.name: widened(
            picked(each.values, order)
        )
        for role in NAMED
        for each in rows.columns.get(role, ())
    }
    for name in sorted(program.told_by - columns.keys()):
        if not sequence.begins.all():
            raise ExidError(
                f"{rows.origin.name}: there is no column `{name}`, which "
                f"`{min(program.estimates)}` reads in each episode's earlier rows"
            )
        columns[name] = np.full(count, np.nan)
    clocks = (rows.times.minutes, rows.times.wall) if rows.times else (np.zeros(len(rows)),) * 2
    minutes, wall = (picked(each, order) for each in clocks)
    timeline = Timeline(columns, sequence.begins, minutes, wall, sequence.series, sequence.missing)
    if rows.among:
        timeline = replace(timeline, series=rows.among.series[order], events=rows.among.events)
    # With no `every`, nothing says when a `next_` value was read, which a computed state may need.
    is_timeless = rows.times and not schema.every and any(f.computed for f in schema.features)
    gives_next = "next state" in rows.columns and not is_timeless
    at: Ints = np.arange(count)
    if gives_next:
        following = widened(picked(rows.block("next state"), order))
        timeline, at = _with_next_rows(timeline, program, following)
    computed = Computed(program, timeline)
    states, is_hidden = computed.states()
    states[np.abs(states) > LARGEST_REAL] = np.nan
    # A bad cell is not a missing one, which an optional state would pass for.
    if (wrong := rows.faults.rows(blank=False)[order]).any():
        states[at[wrong & np.isnan(rows.block("state")[order]).any(axis=1)]] = np.nan
    results = _add_results(program, rows, order, computed, purpose)
    next_states = None
    if gives_next:
        next_states = states.take(at + 1, axis=0, mode="clip")
        next_states[np.append(timeline.begins, True)[at + 1]] = np.nan
    return Derived(
        picked(states, at),
        next_states,
        picked(computed.rewards(), at) if with_results and program.reward else None,
        picked(computed.ends(), at) if with_results else np.zeros(count, bool),
        picked(computed.carried(), at) if with_results else np.zeros((count, 0)),
        picked(is_hidden, at),
        computed.series if program.needs_rows else None,
        computed.unfinished(results) if program.needs_rows else None,
        (timeline, at) if program.estimates else None,
    )


def _add_results(
    program: Program, rows: Rows, order: Ints, computed: Computed | None, purpose: Purpose
) -> list[Feature]:
    """Returns those that have formulas."""

    def worked_out(feature: Feature) -> Typed:
        values = np.full(len(rows), np.nan)
        values[order] = computed.result(feature) if computed else np.nan
        wrong = impossible(feature, values)
        rows.faults.add(wrong, lambda row: complaint(feature, values[row]), remedy=_WRONG_FORMULA)
        windows = program.windows.get(feature.name, ())
        empty = [f"`{w.function.name}(...)`" for w in windows if w.function.may_be_missing]
        why = f"{empty[0]} finds no row in its window" if empty else "it reads a blank cell"
        cause = f"the formula for `{feature.name}` has no value, since {why}"
        return Typed(feature, np.where(wrong, np.nan, values), "", "by its formula", if_blank=cause)

    wanted: dict[Role, Iterable[Feature]] = {
        "action": program.space.variables if purpose != "states" or program.budgets else (),
        "outcome": program.schema.outcomes if purpose in {"table", "transitions"} else (),
    }
    for role, features in wanted.items():
        if any(feature.name in program.formula_of for feature in features):
            read = {each.feature.name: each for each in rows.columns.get(role, ())}
            rows.columns[role] = [read.get(f.name) or worked_out(f) for f in features]
            rows.blocks.pop(role, None)
    return [f for features in wanted.values() for f in features if f.name in program.formula_of]


def _with_next_rows(line: Timeline, program: Program, following: Doubles) -> tuple[Timeline, Ints]:
    """Adds a row for each next state that is not the next row's, and says where the others are."""
    schema = program.schema
    names = [feature.name for feature in schema.recorded]
    after = np.roll(np.stack([line.columns[name] for name in names], axis=1), -1, axis=0)
    is_near = np.isclose(following, after, rtol=_SAME, atol=0, equal_nan=True)
    is_same = (is_near & ~(np.abs(following - after) >= _COUNTED)).all(axis=1)
    is_last, is_blank = np.append(line.begins[1:], True), np.isnan(following).all(axis=1)
    added = np.flatnonzero((is_last | ~is_same) & ~is_blank)
    begins = line.begins.copy()
    begins[added[added + 1 < len(begins)] + 1] = True
    # Where a row does not follow from the one before, nothing says that they are of one episode.
    series = line.series + np.cumsum(begins & ~line.begins)
    given = dict(zip(names, following[added].T, strict=True))
    longer = replace(
        line,
        columns={n: np.insert(v, added + 1, given.get(n, np.nan)) for n, v in line.columns.items()},
        begins=np.insert(begins, added + 1, False),
        series=np.insert(series, added + 1, series[added]),
        missing=np.insert(line.missing, added + 1, 0),
        minutes=np.insert(line.minutes, added + 1, line.minutes[added] + (schema.every or 0)),
        wall=np.insert(line.wall, added + 1, line.wall[added] + (schema.every or 0)),
    )
    at = np.arange(len(begins))
    return longer, at + added.searchsorted(at)
