"""Decides which rows make transitions, and accounts for each that does not."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.evaluator import Evaluator
from exid_rules.core.arrays import Floats, Ints, Mask, Reals
from exid_rules.logs.assemble.ambiguities import settle
from exid_rules.logs.assemble.derived import Derived, picked
from exid_rules.logs.assemble.order import RowOrder, check_direction
from exid_rules.logs.log import LogOptions
from exid_rules.logs.parse.roles import Role
from exid_rules.logs.parse.rows import Rows
from exid_rules.semantics.program import Program

UNDECIDED = "last in its episode, with no decision yet"
UNFINISHED = "with a window that passes the end of the log"
HIDDEN = "after a gap that leaves unknown a state which a limit reads"
_OF_FORMULAS = (
    "Say in its formula what it is then, as in `(if x is missing then 0 else x)`, or use `sum` or "
    "`count`, which give 0"
)
_REMEDIES: dict[Role, str] = {
    "state": "If the value is often not known, write `optional` at the end of its line",
    "action": "If an empty cell means that nothing was done, write that action in it",
    "reward": "If an empty cell means 0, write 0 in it",
}


@dataclass(frozen=True)
class Links:
    """One entry for each transition."""

    places: Ints
    """Among the rows in order."""
    states: Reals
    next_states: Floats
    terminated: Mask
    has_next: Mask
    episodes: Ints
    any_end: bool
    """Whether any episode ends, rather than stops."""
    left_out: dict[str, int]
    lost: dict[str, Ints]
    """By reason, the places of the rows that have no fault and still make no transition."""


def unknown_rows(values: NDArray[Any]) -> Mask:
    if not np.isnan(values.min(initial=0)):
        return np.zeros(len(values), bool)
    return np.isnan(values).reshape(len(values), -1).any(axis=1)


def require(rows: Rows, role: Role, needed: Ints) -> None:
    """Adds a fault for each of these rows that lacks one of the role's values."""
    for column in rows.columns.get(role, ()):
        if not column.feature.optional and np.isnan(column.values.min(initial=0)):
            lacking, name = needed[np.isnan(column.values[needed])], column.feature.column
            if column.if_blank:
                rows.faults.add(lacking, partial(_said, column.if_blank), True, _OF_FORMULAS)
            else:
                _lacks(rows, lacking, name, role)


def _said(cause: str, _: int) -> str:
    return cause


def _lacks(rows: Rows, lacking: Ints, name: str, role: Role) -> None:
    rows.faults.add(lacking, lambda _: f"`{name}` is missing", True, _REMEDIES.get(role, ""))


def require_states(
    program: Program, rows: Rows, order: Ints, derived: Derived, to_act: bool = False
) -> None:
    """A policy can act on a state that a blank action cell left unknown, but not learn from it."""
    if not unknown_rows(states := derived.states).any():
        return
    require(rows, "state", order)
    for feature in program.schema.features:
        if feature.has_formula and not (to_act and feature.forgets):
            is_blank = np.isnan(states[:, feature.index]) & ~(derived.is_hidden & feature.forgets)
            _lacks(rows, order[is_blank], feature.name, "state")


def undecided_rows(rows: Rows, sequence: RowOrder) -> Mask:
    """The newest row of an episode may have its readings and no decision yet."""
    order = sequence.order
    lasts = np.flatnonzero(sequence.is_last)
    undecided = np.zeros(len(order), bool)
    undecided[lasts] = np.all([np.isnan(c.values[order[lasts]]) for c in rows.columns["action"]], 0)
    return undecided & ~rows.faults.rows(blank=False)[order] if undecided.any() else undecided


def link(
    program: Program, rows: Rows, sequence: RowOrder, derived: Derived, options: LogOptions
) -> Links:
    order, states, rewards = sequence.order, derived.states, derived.rewards
    count, stateless = len(order), unknown_rows(states)

    def flagged(role: Role) -> Mask:
        values = rows.single(role)
        return np.zeros(count, bool) if values is None else picked(values, order) == 1

    is_last, terminated = sequence.is_last | derived.ends, flagged("terminated") | derived.ends
    if options.last_row == "terminal":
        terminated |= is_last & ~flagged("truncated")
    undecided = undecided_rows(rows, sequence)
    undecided &= ~(terminated & sequence.begins)
    if undecided.any() and rewards is not None and "reward" in rows.columns:
        # An ending's reward would be lost with its row.
        undecided &= ~terminated | (np.nan_to_num(rewards) == 0)
    # Such a row is where the one before it leads. If that is an ending, so is the step to it.
    arrives = np.append((undecided & terminated)[1:], False)[:count]
    terminated |= arrives

    if derived.next_states is None:
        following, ahead = states, 1
        gap = sequence.before_gap & ~is_last
        unknown = is_last | gap | np.roll(stateless, -1)
    else:
        following, ahead = derived.next_states, 0
        gap, unknown = np.zeros(count, bool), unknown_rows(following)
        require(rows, "next state", order[unknown & ~is_last])
    ended, always = _endings(program, following, ahead, unknown)
    if always:
        terminated, undecided = np.ones(count, bool), np.zeros(count, bool)
        # The next row is then another case, and not what became of this one.
        unknown = unknown if derived.next_states is not None else terminated
    if derived.next_states is None and not sequence.is_sorted:
        rows.warnings += check_direction(rows, order, ~unknown)
        settle(rows, program)

    unfinished = _unfinished(derived, terminated | ended)
    undecided &= ~unfinished
    makes_one = (~unknown | terminated) & ~undecided & ~unfinished
    if stateless.any():
        require_states(program, rows, order, derived)
    decided = order[~pending] if (pending := undecided | unfinished).any() else order
    for role in "action", "terminated", "truncated":
        require(rows, role, decided)
    if rewards is not None:
        _require_rewards(rows, order[makes_one & np.isnan(rewards)])

    left_out = rows.faults.counts(sequence.repeats)
    kept = ~picked(rows.faults.rows(blank=False) | rows.faults.rows(blank=True), order)
    lost: dict[str, Ints] = {}
    for reason, where in {
        UNDECIDED: undecided,
        UNFINISHED: unfinished,
        HIDDEN: derived.is_hidden,
        "last in a cut-off episode, so with no next state": ~makes_one & is_last,
        "before a gap in the steps, so with no next state": ~makes_one & gap,
        "with a missing value in the next state": ~makes_one,
    }.items():
        lost[reason] = np.flatnonzero(kept & where)
        left_out[reason], kept[lost[reason]] = len(lost[reason]), False
    places, splits = np.flatnonzero(kept), is_last | ended
    # An episode starts with the first transition after each split.
    starts = np.unique(np.r_[0, places.searchsorted(np.flatnonzero(splits), "right"), len(places)])
    episodes = np.arange(len(starts) - 1).repeat(np.diff(starts))
    leading = following[ahead:] if count > ahead else states
    next_states = leading.astype(np.float32, copy=False).take(places, axis=0, mode="clip")
    states = states.take(places, axis=0)
    unknown = unknown[places]
    copied = np.flatnonzero(unknown)
    next_states[copied] = states[copied]
    any_end = bool(terminated.any() or ended.any())
    return Links(
        places, states, next_states, terminated[places], ~unknown, episodes, any_end, left_out, lost
    )


def _unfinished(derived: Derived, ends: Mask) -> Mask:
    if derived.unfinished is None or derived.series is None:
        return np.zeros(len(ends), bool)
    spans, (passes_log, passes_series) = derived.series.spans, derived.unfinished
    # The row before the last may be the one that ends, in a state that the last one shows.
    has_ended = ends[spans.lasts] | ends[np.maximum(spans.lasts - 1, spans.firsts)]
    return passes_log | (passes_series & ~has_ended)


def _endings(program: Program, following: Reals, ahead: int, unknown: Mask) -> tuple[Mask, bool]:
    """Where an `ends if` line holds of the next state, and whether one holds of any at all."""
    conditions = [each.of_states for each in program.endings if each.of_states is not None]
    if not conditions or not len(unknown):
        return np.zeros(len(unknown), bool), False
    ended = np.roll(Evaluator(program).endings(np.nan_to_num(following))[0], -ahead)
    if program.features_in(*conditions):
        return ended & ~unknown, False
    return ended, bool(ended[0])


def _require_rewards(rows: Rows, lacking: Ints) -> None:
    if "reward" in rows.columns:
        _lacks(rows, lacking, rows.name("reward"), "reward")
        return

    def cause(row: int) -> str:
        blanks = (c for c in rows.columns.get("outcome", ()) if np.isnan(c.values[row]))
        if blank := next(blanks, None):
            return f"`{blank.feature.column}` is missing, and so is the reward"
        return "the `reward` is missing: its line reads a value that is not there, or divides by 0"

    rows.faults.add(lacking, cause, blank=True)
