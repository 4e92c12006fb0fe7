"""What each of a policy's decisions rests on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Floats, Mask
from exid_rules.semantics.actions import ActionSpace
from exid_rules.semantics.schema import Schema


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
    gains: Floats
    """What the action is expected to earn over the usual one. NaN where the policy defers, or has
    no such estimate."""
    wanted: NDArray[Any]
    """The action that it would take if no budget ran out."""
    held_back: Mask
    """(n, budgets): whether `wanted` would have cost each of them more."""


def follows_advice(schema: Schema, decision: Decision, actions: NDArray[Any]) -> Mask:
    """`actions` are positions among the named ones, or (n, components) values.

    Whatever is done follows a rule that says `usual`.
    """
    return ActionSpace.of(schema).follows(decision, actions) | decision.usual
