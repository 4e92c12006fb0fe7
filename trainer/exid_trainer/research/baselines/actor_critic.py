"""What `crr` and `kl` share: an actor, and a critic that values it."""

from abc import abstractmethod

from torch import Tensor

from exid_trainer.learners.base import QLearner
from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import Loss, squared_error


def expected(q: Tensor, scores: Tensor) -> Tensor:
    """Σ π(a | s) · Q(s, a), with π the softmax of the scores."""
    return (scores.softmax(1) * q).sum(1, keepdim=True)


class ActorCritic(QLearner):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.actor = problem.new_network("actor")
        self.networks = [self.actor, self.critic]

    @abstractmethod
    def actor_loss(self, scores: Tensor, q: Tensor, batch: Batch) -> Loss:
        """`scores` are the actor's, with forbidden actions taken out."""

    def step(self, batch: Batch, step: int) -> Figures:
        next_value = expected(self.next_q(batch), self.actor(batch.next_inputs) + batch.next_barred)
        q = self.critic.track(batch.inputs)
        critic_loss = squared_error(q, batch.taken, self.targets(batch, next_value))
        actor_loss = self.actor_loss(self.actor.track(batch.inputs) + batch.barred, q, batch)
        self.critic.backward(critic_loss.gradient)
        self.actor.backward(actor_loss.gradient)
        return {"loss": critic_loss, "actor_loss": actor_loss}
