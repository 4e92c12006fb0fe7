"""Behaviour cloning: the logged values, by least squares."""

from exid_trainer.learners.numeric.actor import Batch, NumericLearner
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import distance_loss


class Cloning(NumericLearner):
    def step(self, batch: Batch, step: int) -> Figures:
        loss = distance_loss(self.actor.track(batch.inputs), batch.actions, batch.imitated)
        self.actor.backward(loss.gradient)
        return {"loss": loss}
