"""From a network's scores to chances, or to the values of numeric actions."""

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Floats, Mask
from exid_rules.semantics.actions import ActionSpace, NumericActions
from exid_rules.semantics.schema import Schema


def advice_table(schema: Schema, decision: Decision) -> Floats:
    """1 for each advised action. A numeric one is on the scale of the scores, and 0 where unset."""
    return ActionSpace.of(schema).encode_advice(decision)


def chances_from(scores: Floats, barred: Mask | None, temperature: float) -> NDArray[np.float64]:
    allowed = scores.astype(np.float64)
    if barred is not None:
        allowed = np.where(barred, -np.inf, allowed)
    behind = allowed - allowed.max(axis=1, keepdims=True)
    weights = np.exp(behind / temperature) if temperature else (behind == 0) * 1.0
    return weights / weights.sum(axis=1, keepdims=True)


def values_from(schema: Schema, scores: Floats, decision: Decision) -> Floats:
    """Scores of -1 and 1 are the ends of the range. Rounding comes before the limits."""
    return ActionSpace.of(schema).decode(decision, scores)


def advised_values(schema: Schema, decision: Decision, share: Floats | float) -> Floats:
    """The advice. What it leaves unset lies at `share` of the way through what is allowed."""
    space = ActionSpace.of(schema)
    assert isinstance(space, NumericActions)
    return space.completed(decision, decision.actions, space.between(decision, share))
