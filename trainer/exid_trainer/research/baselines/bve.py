"""Behaviour value estimation (Gulcehre et al., 2021): the logging policy's Q, by SARSA."""

from exid_trainer.learners.base import QLearner
from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import squared_error
from exid_trainer.research.baselines.bc import cloned


class BVE(QLearner):
    """Where the next action was not logged, or broke a limit, a clone's chances stand in for it."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        logged = problem.transitions
        continues = problem.context.tensor(problem.continues[:, None])
        self.next_actions = logged.imitated.roll(-1, 0) * continues
        unknown = (self.next_actions.sum(1, keepdim=True) == 0) & (logged.discounts > 0)
        if unknown.any():
            chances = (cloned(problem)(logged.next_inputs) + logged.next_barred).softmax(1)
            self.next_actions += chances * unknown

    def step(self, batch: Batch, step: int) -> Figures:
        next_q = self.next_q(batch) * self.next_actions.index_select(0, batch.rows)
        targets = self.targets(batch, next_q.sum(1, keepdim=True))
        loss = squared_error(self.critic.track(batch.inputs), batch.taken, targets)
        self.critic.backward(loss.gradient)
        return {"loss": loss}
