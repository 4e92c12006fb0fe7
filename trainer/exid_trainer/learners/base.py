"""What a learner is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from exid_rules.policy.network import Network
from exid_rules.policy.policy import Policy
from exid_trainer.loop import Figures, fit
from exid_trainer.perceptron import Perceptron
from exid_trainer.problem import Batch, Problem


class Learner(ABC):
    takes_numeric_actions = False

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.settings = problem.context.settings
        self.metrics: list[dict[str, float]] = []
        # The teacher that the method started from, if it has one, so that the summary can check it.
        self.first_teacher: Network | None = None

    @abstractmethod
    def learn(self) -> Policy: ...

    def summary(self) -> dict[str, Any]:
        """What this method adds to the run's summary."""
        return {}


class GradientLearner(Learner):
    """Minimises a loss over batches of logged transitions."""

    networks: Sequence[Perceptron]

    @abstractmethod
    def figures(self, batch: Batch, step: int) -> Figures: ...

    @abstractmethod
    def policy(self) -> Policy: ...

    def learn(self) -> Policy:
        self.metrics = fit(
            "training",
            self.networks,
            self.figures,
            self.problem.batches(),
            self.problem.context,
            steps=self.settings.steps,
            rate=self.settings.learning_rate,
            decay=self.settings.decay,
        )
        return self.policy()

    def policy_of(self, network: Perceptron, temperature: float) -> Policy:
        return Policy(self.problem.rules, network.to_network(self.problem.scaling), temperature)
