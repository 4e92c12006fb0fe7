"""Batch-constrained Q-learning (Fujimoto et al., 2019): only actions that the log makes likely."""

from dataclasses import replace

from exid_rules.runtime.policy import Policy, Shortlist
from exid_trainer.learners.base import QLearner
from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import FORBIDDEN_SCORE, squared_error
from exid_trainer.research.baselines.bc import cloned


class BCQ(QLearner):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        clone = cloned(problem).to_network(problem.scaling)
        self.shortlist = Shortlist(clone, self.settings.bcq.bcq_fraction)
        excluded = self.shortlist.excluded(problem.log.next_states, problem.next_forbidden)
        self.next_barred = problem.context.tensor(excluded * FORBIDDEN_SCORE)

    def step(self, batch: Batch, step: int) -> Figures:
        # Double Q-learning: the critic chooses the next action, and the target network values it.
        choices = self.critic(batch.next_inputs) + self.next_barred.index_select(0, batch.rows)
        targets = self.targets(batch, self.next_q(batch).gather(1, choices.argmax(1, keepdim=True)))
        loss = squared_error(self.critic.track(batch.inputs), batch.taken, targets)
        self.critic.backward(loss.gradient)
        return {"loss": loss}

    def policy(self) -> Policy:
        return replace(super().policy(), shortlist=self.shortlist)
