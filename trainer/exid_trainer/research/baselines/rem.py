"""Random ensemble mixture (Agarwal et al., 2020): Q-learning on a fresh convex mix of heads."""

from exid_rules.runtime.policy import Policy
from exid_trainer.learners.base import QLearner, best_allowed
from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import squared_error


class REM(QLearner):
    changing = ("rng",)

    def __init__(self, problem: Problem) -> None:
        self.heads = problem.context.settings.multihead.heads
        super().__init__(problem, self.heads)
        self.rng = problem.context.rng("mixtures")

    def step(self, batch: Batch, step: int) -> Figures:
        draws, shape = self.rng.random(self.heads), (-1, self.heads)
        mix = self.problem.context.tensor(draws / draws.sum())
        next_q = self.next_q(batch).unflatten(1, shape) @ mix
        q = self.critic.track(batch.inputs).unflatten(1, shape) @ mix
        targets = self.targets(batch, best_allowed(next_q, batch.next_barred))
        loss = squared_error(q, batch.taken, targets)
        self.critic.backward((loss.gradient[:, :, None] * mix).flatten(1))
        return {"loss": loss}

    def policy(self) -> Policy:
        return self.policy_of(self.critic.mean_of_heads(self.heads))
