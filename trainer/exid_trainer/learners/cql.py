"""Conservative Q-learning (Kumar et al., 2020): step 1 of docs/training.md."""

from torch import Tensor

from exid_trainer.learners.base import QLearner, best_allowed
from exid_trainer.learners.problem import Batch
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import Loss, cross_entropy, squared_error


def cloning_loss(scores: Tensor, batch: Batch) -> Loss:
    """mean(logsumexp f(s, ·) − f(s, a)) over allowed actions. A row that broke a limit adds 0."""
    return cross_entropy(scores + batch.barred, batch.imitated)


def cql_loss(q: Tensor, targets: Tensor, batch: Batch, alpha: float) -> Loss:
    """½ · mean(TD error²) + α · mean(logsumexp Q(s, ·) − Q(s, a))."""
    return squared_error(q, batch.taken, targets).plus(cloning_loss(q, batch), alpha)


class CQL(QLearner):
    def critic_loss(self, q: Tensor, batch: Batch) -> Loss:
        targets = self.targets(batch, best_allowed(self.next_q(batch), batch.next_barred))
        return cql_loss(q, targets, batch, self.settings.cql.alpha)

    def step(self, batch: Batch, step: int) -> Figures:
        loss = self.critic_loss(self.critic.track(batch.inputs), batch)
        self.critic.backward(loss.gradient)
        return {"loss": loss}
