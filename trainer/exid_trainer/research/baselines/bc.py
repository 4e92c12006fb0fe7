"""The paper's behaviour cloning: maximum likelihood for a fixed number of steps."""

from exid_trainer.learners.base import NamedLearner
from exid_trainer.learners.cql import cloning_loss
from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.perceptron import Perceptron


class Cloning(NamedLearner):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.clone = problem.new_network("clone")
        self.networks = [self.clone]

    def step(self, batch: Batch, step: int) -> Figures:
        loss = cloning_loss(self.clone.track(batch.inputs), batch)
        self.clone.backward(loss.gradient)
        return {"loss": loss}


def cloned(problem: Problem) -> Perceptron:
    """The logging policy, for methods that build on it. Fitted first, it is looked up only once."""
    learner = Cloning(problem)
    learner.learn("cloning")
    return learner.clone
