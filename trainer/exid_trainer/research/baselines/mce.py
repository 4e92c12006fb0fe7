"""Monte Carlo estimation: the logging policy's Q, by regression on the logged returns."""

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Mask
from exid_rules.core.errors import counted
from exid_trainer.learners.base import NamedLearner
from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import squared_error


def returns_of(
    rewards: NDArray[np.float64], continues: Mask, gamma: float | Doubles
) -> NDArray[np.float64]:
    """Each row's discounted sum, as far as the rows run on without a gap."""
    returns, factors, span = rewards.copy(), continues * gamma, 1
    while factors.any():
        returns[:-span] += factors[:-span] * returns[span:]
        factors, span = factors * np.roll(factors, -span), 2 * span
    return returns


class MCE(NamedLearner):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.critic = problem.new_network("critic")
        self.networks = [self.critic]
        rewards = problem.log.rewards.astype(float) * problem.reward_scale
        returns = returns_of(rewards, problem.continues, self.settings.gamma**problem.lengths)
        self.returns = problem.context.tensor(returns[:, None])
        if cuts := int((~problem.continues & ~problem.terminated).sum()):
            self.warnings.append(
                f"the log breaks off without an ending in {counted(cuts, 'place')}, and `mce` "
                "counts no reward past those. `bve` does"
            )

    def step(self, batch: Batch, step: int) -> Figures:
        targets = self.returns.index_select(0, batch.rows)
        loss = squared_error(self.critic.track(batch.inputs), batch.taken, targets)
        self.critic.backward(loss.gradient)
        return {"loss": loss}
