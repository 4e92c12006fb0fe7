"""What the rules and the teacher say about a fixed set of states, looked up once."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Floats
from exid_rules.runtime.network import Network
from exid_trainer.nn.context import Context
from exid_trainer.nn.losses import FORBIDDEN_SCORE


class Guidance(NamedTuple):
    taught: Tensor
    """(n, actions): the teacher's action, a_t, as a one-hot."""
    rivals: Tensor
    """(n, actions): 1 for each action that counts as a disagreement; none does where uncovered."""
    leads: Tensor
    """(n, actions): added to scores, it gives rivals the margin and takes out what is forbidden."""

    def __call__(self, rows: Tensor) -> "Guidance":
        return Guidance(*(field.index_select(0, rows) for field in self))


def look_up(teacher: Network, states: Floats, decision: Decision, context: Context) -> Guidance:
    covered, taught = decision.covered, np.zeros(decision.actions.shape, bool)
    scores = np.where(decision.forbidden[covered], -np.inf, teacher(states[covered]))
    taught[covered, scores.argmax(axis=1)] = True
    one_of_several = decision.actions & (decision.actions.sum(axis=1, keepdims=True) > 1)
    rivals = covered[:, None] & ~one_of_several & ~taught & ~decision.forbidden
    leads = rivals * context.settings.exid.rule_margin + decision.forbidden * FORBIDDEN_SCORE
    return Guidance(*map(context.tensor, (taught * 1.0, rivals * 1.0, leads)))
