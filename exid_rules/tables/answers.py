"""A policy's answer to each decision in a history."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from warnings import warn

import numpy as np

from exid_rules.core.arrays import Ints, Mask
from exid_rules.core.errors import ExidError, StateError
from exid_rules.logs.assemble.derived import picked
from exid_rules.logs.log import LogOptions, Situations
from exid_rules.logs.reader import read_situations
from exid_rules.runtime.allocation import Purse
from exid_rules.runtime.budgets import Spent, costs_of, purses_for, state_columns
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.reasons import actions_with_reasons
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import fold

if TYPE_CHECKING:
    import polars as pl

Columns = dict[str, list[Any]]
# How a run's log was read, as far as that holds for any later file too.
_LASTING = ("action", "episode", "step", "timezone")
_DECIDED = "already decided, and counted against the budget"


def beside(given: Columns, own: Columns, name: str) -> Columns:
    """A log's columns and then ours. One of the log's gives way where the names clash."""
    taken = set(map(fold, own))
    columns = {f"input_{n}" if fold(n) in taken else n: cells for n, cells in given.items()} | own
    if len(columns) < len(given) + len(own):
        raise ExidError(f"{name}: two of the kept columns would have the same name")
    return columns


def given_of(policy: Policy, found: Situations) -> Columns:
    """The columns to copy. Among events, each decision is named by its group and time."""
    places = found.places.values() if policy.rules.schema.has_events else ()
    return {name: cells for columns in places for name, cells in columns.items()} | found.kept


def spent_in(program: Program, found: Situations, rows: Mask) -> Spent:
    """By the decisions that the history shows on these rows."""
    costs = costs_of(program, state_columns(program, found.states), found.done)
    rows = rows & found.is_past
    return Spent(costs[:, rows], None if found.wall is None else found.wall[rows])


def purses_of(
    program: Program, found: Situations, rows: Ints, spent: Spent, share: float = 1
) -> list[Purse]:
    wall = None if found.wall is None else found.wall[rows]
    return purses_for(program, len(rows), wall, spent, share)


def reasons_for(
    policy: Policy,
    found: Situations,
    defer: bool,
    rows: Ints | None = None,
    purses: Sequence[Purse] | None = None,
) -> Columns:
    """With `rows`, the others get no action."""
    chosen = np.arange(len(found.states)) if rows is None else rows
    try:
        own = actions_with_reasons(policy, picked(found.states, chosen), defer, purses)
    except StateError as error:
        raise found.origin.take(chosen).located(error) from None
    if rows is None:
        return own
    columns: Columns = {name: [None] * len(found.states) for name in own}
    columns["why"] = [_DECIDED] * len(found.states)
    for name, cells in own.items():
        for row, cell in zip(rows.tolist(), cells, strict=True):
            columns[name][row] = cell
    return columns


def answers_to(
    policy: Policy,
    history: Any,
    options: LogOptions,
    keep: Sequence[str],
    defer: bool,
    tell: Callable[[Sequence[str]], None],
) -> Columns:
    program = policy.rules.program
    found = read_situations(history, program, options, keep, tell, program.schema.has_events)
    rows = purses = None
    if program.budgets:
        rows = np.flatnonzero(~found.is_past)
        purses = purses_of(program, found, rows, spent_in(program, found, found.is_past))
        if len(found.states) and not len(rows):
            tell(["every row already has its action, so the budget has no case to decide"])
    own = reasons_for(policy, found, defer, rows, purses)
    return beside(given_of(policy, found), own, found.origin.name)


def act_on(
    policy: Policy, history: Any, *, keep: Sequence[str] = (), defer: bool = False, **reading: Any
) -> "pl.DataFrame":
    """What `exid-rules act` prints: one row for each decision, with its action and the reasons.

    `history` and `reading` are as for `read_log`. Doubts about it are raised as warnings.
    """
    import polars as pl

    if not isinstance(policy, Policy):
        raise TypeError("`policy` is what `exid_rules.load_policy` returns")
    logs = getattr(policy, "record", {}).get("logs") or [{"options": {}}]
    stored = {name: value for name, value in logs[-1]["options"].items() if name in _LASTING}
    doubts: list[str] = []
    names = [keep] if isinstance(keep, str) else keep
    columns = answers_to(
        policy, history, LogOptions(**stored | reading), names, defer, doubts.extend
    )
    for text in doubts:
        warn(text, stacklevel=2)
    return pl.DataFrame(columns)
