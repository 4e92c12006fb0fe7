"""What the rules and the teacher say about a fixed set of states, looked up once."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from exid_rules.evaluator import Decision, Floats
from exid_rules.policy.network import Network
from exid_trainer.context import Context
from exid_trainer.teacher import FORBIDDEN_SCORE


class Guidance(NamedTuple):
    taught: Tensor
    """(n, 1): the teacher's action, a_t."""
    rivals: Tensor
    """(n, actions): 1 for each action that counts as a disagreement; none does where uncovered."""
    barred: Tensor
    """(n, actions): added to scores, it takes out the actions that the limits forbid."""
    covered: Tensor
    """(n, 1): 1 where s ⊨ D."""

    def __call__(self, rows: Tensor) -> "Guidance":
        return Guidance(*(field.index_select(0, rows) for field in self))


def look_up(teacher: Network, states: Floats, decision: Decision, context: Context) -> Guidance:
    taught = np.where(decision.forbidden, -np.inf, teacher(states)).argmax(axis=1)[:, None]
    one_of_several = decision.actions & (decision.actions.sum(axis=1, keepdims=True) > 1)
    accepted = one_of_several | (taught == np.arange(decision.actions.shape[1]))
    covered = decision.covered[:, None]
    rivals = covered & ~accepted & ~decision.forbidden
    arrays = taught, rivals * 1.0, decision.forbidden * FORBIDDEN_SCORE, covered * 1.0
    return Guidance(*map(context.tensor, arrays))
