"""Q-learning with quantile heads (Dabney et al., 2018)."""

import torch
from torch import Tensor

from exid_rules.runtime.policy import Policy
from exid_trainer.learners.base import QLearner
from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import Loss


def quantile_loss(outputs: Tensor, taken: Tensor, targets: Tensor) -> Loss:
    """mean(Σᵢ meanⱼ |τᵢ − [u < 0]| · Huber(u)): u = targetⱼ − θᵢ(s, a), τᵢ = (i + ½) / N."""
    count, heads = targets.shape
    own = (outputs.view(count, -1, heads) * taken[:, :, None]).sum(1)
    errors = targets[:, None, :] - own[:, :, None]
    levels = (torch.arange(heads, device=outputs.device) + 0.5) / heads
    slopes = errors.clamp(-1, 1)
    # The weight is τ for u > 0 and 1 − τ for u < 0, which sums without a table of weights.
    pulls = 0.5 * slopes.sum(2) + (levels - 0.5) * slopes.abs().sum(2)
    gradient = taken[:, :, None] * (pulls / (-count * heads))[:, None, :]

    def value() -> Tensor:
        weights = (levels[:, None] - (errors < 0).float()).abs()
        return (weights * slopes * (errors - 0.5 * slopes)).sum() / (count * heads)

    return Loss(value, gradient.view(count, -1))


class QRDQN(QLearner):
    def __init__(self, problem: Problem) -> None:
        self.heads = problem.context.settings.multihead.heads
        super().__init__(problem, self.heads)

    def step(self, batch: Batch, step: int) -> Figures:
        following = self.next_q(batch).unflatten(1, (-1, self.heads))
        best = (following.mean(2) + batch.next_barred).argmax(1, keepdim=True)
        targets = self.targets(batch, following.take_along_dim(best[:, :, None], 1)[:, 0])
        loss = quantile_loss(self.critic.track(batch.inputs), batch.taken, targets)
        self.critic.backward(loss.gradient)
        return {"loss": loss}

    def policy(self) -> Policy:
        return self.policy_of(self.critic.mean_of_heads(self.heads))
