"""Conservative Q-learning (Kumar et al., 2020): step 1 of docs/method.md."""

from torch import Tensor
from torch.nn.functional import mse_loss

from exid_rules.policy.policy import Policy
from exid_trainer.learners.base import GradientLearner
from exid_trainer.learners.bc import cloning_loss
from exid_trainer.loop import Figures
from exid_trainer.problem import Batch, Problem


def td_targets(next_q: Tensor, batch: Batch) -> Tensor:
    """r + γ · max Q'(s', ·), over the actions allowed in s'."""
    best = (next_q + batch.next_barred).amax(dim=1, keepdim=True)
    return batch.rewards.addcmul(batch.discounts, best)


def cql_loss(q: Tensor, targets: Tensor, batch: Batch, alpha: float) -> Tensor:
    """α · mean(logsumexp Q(s, ·) − Q(s, a)) + ½ · mean(TD error²)."""
    return alpha * cloning_loss(q, batch) + 0.5 * mse_loss(q.gather(1, batch.actions), targets)


class CQL(GradientLearner):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.critic = problem.new_network("critic")
        self.target = self.critic.copy()
        self.networks = [self.critic]
        rewards, horizon = problem.transitions.rewards, 1 / (1 - self.settings.gamma)
        self.lowest_return = min(0, rewards.min().item()) * horizon
        self.highest_return = max(0, rewards.max().item()) * horizon

    def critic_loss(self, q: Tensor, batch: Batch) -> Tensor:
        """Also moves the target network, so it is called once in each step."""
        self.target.parameters.lerp_(self.critic.parameters, self.settings.tau)
        targets = td_targets(self.target(batch.next_inputs), batch)
        if self.settings.clip_targets:
            targets.clamp_(self.lowest_return, self.highest_return)
        return cql_loss(q, targets, batch, self.settings.alpha)

    def figures(self, batch: Batch, step: int) -> Figures:
        return {"loss": self.critic_loss(self.critic.track(batch.inputs), batch)}

    def policy(self) -> Policy:
        return self.policy_of(self.critic, self.settings.temperature)
