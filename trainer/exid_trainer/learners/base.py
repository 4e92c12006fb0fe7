"""What a learner is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic

from torch import Tensor

from exid_rules.runtime.network import Network
from exid_rules.runtime.policy import Policy
from exid_trainer.learners.problem import Batch, BatchT, Problem
from exid_trainer.nn.loop import Figures, fit
from exid_trainer.nn.perceptron import Perceptron


class Learner(ABC):
    changing: tuple[str, ...] = ()
    """The attributes that a step changes, beside `networks`. A checkpoint keeps them."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.settings = problem.context.settings
        self.metrics: list[dict[str, float]] = []
        self.warnings: list[str] = []
        # The teacher that the method started from, if it has one, so that the summary can check it.
        self.first_teacher: Network | None = None

    @abstractmethod
    def learn(self, stage: str = "training") -> Policy:
        """`stage` names the work in the progress bar."""

    def summary(self) -> dict[str, Any]:
        """What this method adds to the run's summary."""
        return {}

    def policy_of(self, network: Perceptron) -> Policy:
        exported = network.to_network(self.problem.scaling)
        return Policy(self.problem.rules, exported, self.settings.temperature)


class GradientLearner(Learner, Generic[BatchT]):
    """Minimises a loss over batches of logged transitions. The first network is the policy's."""

    networks: Sequence[Perceptron]

    @abstractmethod
    def step(self, batch: BatchT, step: int) -> Figures:
        """Set each network's gradient."""

    @abstractmethod
    def examples(self) -> BatchT: ...

    def policy(self) -> Policy:
        return self.policy_of(self.networks[0])

    def learn(self, stage: str = "training") -> Policy:
        self.metrics = fit(
            stage,
            self.networks,
            self.step,
            self.problem.batches(self.examples()),
            self.problem.context,
            steps=self.settings.steps,
            rate=self.settings.learning_rate,
            decay=self.settings.decay,
            owner=self,
        )
        return self.policy()


class NamedLearner(GradientLearner[Batch]):
    """Of named actions."""

    def examples(self) -> Batch:
        return self.problem.transitions


class WithTarget(Learner):
    """Has a critic, and a target network that follows it."""

    changing: tuple[str, ...] = ("target",)

    def follow(self, problem: Problem, critic: Perceptron) -> None:
        self.critic, self.target = critic, critic.copy()
        rewards = problem.scaled_rewards.astype("float32")
        horizon = 1 / (1 - self.settings.gamma**problem.usual_length)
        self.lowest_return = float(rewards.min(initial=0)) * horizon
        self.highest_return = float(rewards.max(initial=0)) * horizon

    def moved_target(self) -> Perceptron:
        """Called once in each step."""
        self.target.parameters.lerp_(self.critic.parameters, self.settings.critic.tau)
        return self.target

    def targets(self, batch: Any, next_values: Tensor) -> Tensor:
        """r + γ · the next state's value."""
        targets: Tensor = batch.rewards.addcmul(batch.discounts, next_values)
        if self.settings.critic.clip_targets:
            targets.clamp_(self.lowest_return, self.highest_return)
        return targets


class QLearner(NamedLearner, WithTarget):
    """Its critic has `heads` outputs for each action."""

    def __init__(self, problem: Problem, heads: int = 1) -> None:
        super().__init__(problem)
        self.follow(problem, problem.new_network("critic", heads))
        self.networks = [self.critic]

    def next_q(self, batch: Batch) -> Tensor:
        return self.moved_target()(batch.next_inputs)


def best_allowed(q: Tensor, barred: Tensor) -> Tensor:
    return (q + barred).amax(1, keepdim=True)
