"""An actor-critic held to mean KL(π ‖ b) ≤ ε, where b is cloned from the log."""

import math

from torch import Tensor

from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.nn.losses import Loss
from exid_trainer.research.baselines.actor_critic import ActorCritic
from exid_trainer.research.baselines.bc import cloned

# The multiplier moves by at most this share in a step, and stays within these logarithms.
_DUAL_RATE = 0.02
_LOG_RANGE = (-12.0, 6.0)


def lagrangian(scores: Tensor, q: Tensor, log_b: Tensor, multiplier: float) -> tuple[Loss, Tensor]:
    """mean(Σ π · (η · log(π / b) − Q)), and the mean KL."""
    count, log_chances = scores.shape[0], scores.log_softmax(1)
    chances, log_ratios = log_chances.exp(), log_chances - log_b
    terms = chances * (multiplier * log_ratios - q)
    gradient = (terms - chances * terms.sum(1, keepdim=True)) / count
    return Loss(lambda: terms.sum() / count, gradient), (chances * log_ratios).sum() / count


class KLConstrained(ActorCritic):
    changing = ("log_multiplier",)

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        clone, logged = cloned(problem), problem.transitions
        self.log_b = (clone(logged.inputs) + logged.barred).log_softmax(1)
        self.actor.parameters.copy_(clone.parameters)
        self.log_multiplier = 0.0

    def actor_loss(self, scores: Tensor, q: Tensor, batch: Batch) -> Loss:
        log_b = self.log_b.index_select(0, batch.rows)
        loss, divergence = lagrangian(scores, q, log_b, math.exp(self.log_multiplier))
        excess = min(1.0, divergence.item() / self.settings.kl.kl_limit - 1)
        low, high = _LOG_RANGE
        self.log_multiplier = min(max(self.log_multiplier + _DUAL_RATE * excess, low), high)
        return loss
