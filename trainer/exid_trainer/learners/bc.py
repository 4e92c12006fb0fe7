"""Behaviour cloning: the logged action, by maximum likelihood."""

from torch import Tensor

from exid_rules.policy.policy import Policy
from exid_trainer.learners.base import GradientLearner
from exid_trainer.loop import Figures
from exid_trainer.problem import Batch, Problem


def cloning_loss(scores: Tensor, batch: Batch) -> Tensor:
    """mean(logsumexp f(s, ·) − f(s, a)) over allowed actions. A row that broke a limit adds 0."""
    log_chances = (scores + batch.barred).log_softmax(dim=1)
    return -(log_chances.gather(1, batch.actions) * batch.imitable).mean()


class Cloning(GradientLearner):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.clone = problem.new_network("clone")
        self.networks = [self.clone]

    def figures(self, batch: Batch, step: int) -> Figures:
        return {"loss": cloning_loss(self.clone.track(batch.inputs), batch)}

    def policy(self) -> Policy:
        return self.policy_of(self.clone, self.settings.temperature)
