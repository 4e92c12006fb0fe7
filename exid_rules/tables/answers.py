"""A policy's answer to each decision in a history."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from warnings import warn

from exid_rules.core.errors import ExidError, StateError
from exid_rules.logs.log import LogOptions, Situations
from exid_rules.logs.reader import read_situations
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.reasons import actions_with_reasons
from exid_rules.semantics.schema import fold

if TYPE_CHECKING:
    import polars as pl

Columns = dict[str, list[Any]]
# How a run's log was read, as far as that holds for any later file too.
_LASTING = ("action", "episode", "step", "timezone")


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


def answers(policy: Policy, found: Situations, defer: bool) -> Columns:
    try:
        own = actions_with_reasons(policy, found.states, defer)
    except StateError as error:
        raise found.origin.located(error) from None
    return beside(given_of(policy, found), own, found.origin.name)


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
    return answers(policy, found, defer)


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
