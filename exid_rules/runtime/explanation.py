"""What each of a policy's decisions rests on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Floats, Mask, Reals
from exid_rules.semantics.actions import ActionSpace, NumericActions
from exid_rules.semantics.schema import Schema

if TYPE_CHECKING:
    from exid_rules.runtime.policy import Policy


@dataclass(frozen=True)
class Explanation:
    """Each field has one entry, or one row, for each state."""

    actions: NDArray[Any]
    """What `act` returns. Where the policy defers, this only stands in for the practice."""
    probabilities: NDArray[np.float64] | None
    scores: Floats | None
    """Before the limits. None where the policy has no network."""
    decision: Decision
    """What the rules say."""
    follows: Mask
    overrules: Mask
    limited: Mask
    """Whether a `never` applies."""
    bound: Mask
    """Whether it took out the action that would have been chosen."""
    support: NDArray[np.str_]
    """`log` where the log tried this action in states like it; else `rules` where they cover the
    state; else `neither`."""
    defers: Mask
    """Whether the case is left to today's practice. It then neither follows nor overrules."""
    near_log: Mask
    """Whether the log has states like it, whatever was done in them."""


def follows_advice(schema: Schema, decision: Decision, actions: NDArray[Any]) -> Mask:
    """`actions` are positions among the named ones, or (n, components) values.

    Whatever is done follows a rule that says `usual`.
    """
    return ActionSpace.of(schema).follows(decision, actions) | decision.usual


def explain(policy: "Policy", states: Reals) -> Explanation:
    rules, rows = policy.rules, np.arange(len(states))
    decision = rules.decide_checked(states)
    served, defers = policy.served_given(states, decision)
    scores, chances = policy.scores_given(states, decision), None
    if isinstance(space := rules.space, NumericActions):
        actions, low, high = served, space.low, space.high
        limited = ((decision.low != low) | (decision.high != high)).any(axis=1)
        at_low, at_high = (actions == edge for edge in (decision.low, decision.high))
        bound = ((at_low & (actions > low)) | (at_high & (actions < high))).any(axis=1)
    else:
        chances, actions = served, served.argmax(axis=1)
        limited = decision.forbidden.any(axis=1)
        evaluator = policy.acting.rules.evaluator
        advice = evaluator.advice[evaluator.trace(states).matched]
        bound = advice.any(axis=1) & decision.forbidden[rows, advice.argmax(axis=1)]
        if scores is not None:
            barred = decision.forbidden[rows, scores.argmax(axis=1)]
            bound = np.where(policy.falls_back(states, decision), bound, barred)
    is_known = near_log = policy.is_near_log(states)
    if policy.gate:
        # The usual practice is what the log shows, whatever stands in for it here.
        is_known = near_log & (defers | policy.gate.has_tried(states, space.encode(actions)))
    follows = space.follows(decision, actions) & ~defers
    return Explanation(
        space.coded(actions),
        chances,
        scores,
        decision,
        follows=follows,
        overrules=decision.covered & ~follows & ~defers,
        limited=limited,
        bound=bound & ~defers,
        support=np.select([is_known, decision.covered], ["log", "rules"], "neither"),
        defers=defers,
        near_log=near_log,
    )
