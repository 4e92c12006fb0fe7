"""`diff` of two runs: the logged rows on which they decide differently, and where those lie."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.analysis.conditions import Column, best_condition, plain_columns
from exid_rules.authoring.diff.rule_files import MOST_EXAMPLES
from exid_rules.core.arrays import Floats, Mask
from exid_rules.core.errors import ExidError, StateError
from exid_rules.logs.log import LogOptions, Origin
from exid_rules.logs.reader import read_states
from exid_rules.runtime.explanation import Explanation
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.reasons import actions_with_reasons
from exid_rules.semantics.actions import USUAL, ActionSpace, Move
from exid_rules.semantics.program import Program
from exid_rules.semantics.states import as_example, show_state

# A condition is looked for only among this many changed rows, and shown only if it holds this
# share of them and of the rows that it picks out: a weaker one would mislead.
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.5
_MOST_SHOWN_STATES = 12


def shared_states(
    path: Path,
    programs: Sequence[Program],
    options: Sequence[LogOptions],
    warn: Callable[[Sequence[str]], None],
) -> tuple[Origin, list[Floats]]:
    """The rows that two files both take for a decision, with the states that each reads there."""
    doubts: list[str] = []
    (origin, old, _), (other, new, _) = (
        read_states(path, program, how, warn=doubts.extend)
        for program, how in zip(programs, options, strict=True)
    )
    _, ours, theirs = np.intersect1d(origin.rows, other.rows, return_indices=True)
    if lone := len(old) + len(new) - 2 * len(ours):
        doubts.append(f"rows that only one of the two reads as a decision are left out: {lone:,}")
    warn(list(dict.fromkeys(doubts)))
    return origin.take(ours), [old[ours], new[theirs]]


def contrast(
    policies: Sequence[Policy], origin: Origin, states: Sequence[Floats]
) -> dict[str, Any]:
    """Each takes its likeliest action, as in `act`. Actions are matched by name."""
    old, new = (policy.rules.space for policy in policies)
    if not old.is_like(new):
        raise ExidError("the two cannot be compared: they do not have the same numeric actions")
    if not len(origin.rows):
        raise ExidError(f"{origin.name}: there is no row to compare them on")
    try:
        before, after = explained = [*map(Policy.explain, policies, states)]
    except StateError as error:
        raise origin.located(error) from None
    moves = sorted(_moves(old, before, new, after), key=lambda move: -move.rows.sum())
    changed = np.any([np.zeros(len(origin.rows), bool), *(move.rows for move in moves)], axis=0)
    features = policies[1].rules.schema.features
    columns = [column for feature in features for column in plain_columns(feature, states[1])]
    shown = [*dict.fromkeys(int(move.rows.argmax()) for move in moves)][:MOST_EXAMPLES]
    rows = origin.rows[changed].tolist()
    return {
        "equivalent": False if rows else None,
        "log": {"rows": len(changed), "changed": len(rows), "changed_rows": rows},
        "changes": [
            {"change": text, "rows": int(where.sum()), "by": by, "where": _where(columns, where)}
            for text, where, by in moves
        ],
        "examples": [
            {"row": int(origin.rows[row])} | _example(policies, states, explained, row)
            for row in shown
        ],
    }


def _moves(
    old: ActionSpace, before: Explanation, new: ActionSpace, after: Explanation
) -> Iterator[Move]:
    both = ~before.defers & ~after.defers
    firsts, seconds = old.of_codes(before.actions), new.of_codes(after.actions)
    for move in old.moves(firsts[both], new, seconds[both]) if both.any() else ():
        rows = both.copy()
        rows[both] = move.rows
        yield move._replace(rows=rows)
    if (rows := after.defers & ~before.defers).any():
        yield Move("now left to the usual practice", rows)
    if (rows := before.defers & ~after.defers).any():
        yield Move("no longer left to the usual practice", rows)


def _where(columns: list[Column], changed: Mask) -> dict[str, Any] | None:
    if not columns or changed.sum() < _FEWEST_ROWS or changed.all():
        return None
    # On this scale, a name costs the same share of the changed rows however rare they are.
    found = best_condition(columns, np.where(changed, 1, -_LEAST_SHARE) / changed.mean())
    if not found.tests:
        return None
    share, rate = float(found.holds[changed].mean()), float(changed[found.holds].mean())
    if min(share, rate) < _LEAST_SHARE:
        return None
    return {"condition": found.text, "share": share, "rate": rate}


def _example(
    policies: Sequence[Policy], states: Sequence[Floats], explained: Sequence[Explanation], row: int
) -> dict[str, Any]:
    features = policies[1].rules.schema.features
    example: dict[str, Any] = {
        "state": as_example(features, states[1][row]),
        "where": show_state(features[:_MOST_SHOWN_STATES], states[1][row])
        + (", ..." if len(features) > _MOST_SHOWN_STATES else ""),
    }
    for side, policy, own, said in zip(("old", "new"), policies, states, explained, strict=True):
        space = policy.rules.space
        action = space.show_action(space.of_codes(said.actions[row, None])[0])
        example[side] = USUAL if said.defers[row] else action
        example[f"{side}_why"] = actions_with_reasons(policy, own[row, None])["why"][0]
    return example
