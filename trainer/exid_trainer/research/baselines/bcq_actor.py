"""Batch-constrained Q-learning (Fujimoto et al., 2019): the best of some actions that a variational
autoencoder of the log proposes. The actor learns to make that choice in one pass."""

import numpy as np
import torch
from torch import Tensor

from exid_trainer.learners.numeric.actor import Batch, WithCritic, paired
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import Loss, distance_loss, squared_error
from exid_trainer.nn.perceptron import Perceptron

_PROPOSALS = 6
# The decoder's variance, which weighs the divergence against the reconstruction.
_VARIANCE = 0.02
_LARGEST_LATENT = 1.5


class BCQ(WithCritic):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        *body, _ = self.critic.sizes
        self.size, context = self.actor.sizes[-1], problem.context
        self.encoder, self.decoder = (
            Perceptron.new(
                (*body, outputs),
                self.settings.activation,
                context.rng(name),
                context.device,
                problem.encoder,
            )
            for name, outputs in (("encoder", 2 * self.size), ("decoder", self.size))
        )
        self.networks = [*self.networks, self.encoder, self.decoder]

    def _normal(self, *shape: int) -> Tensor:
        return self.tensor(self.rng.standard_normal((*shape, self.size), np.float32))

    def fit_autoencoder(self, batch: Batch, noise: Tensor) -> Loss:
        """Sets both gradients, of the reconstruction error + variance · KL(latent ‖ normal)."""
        mean, log_spread = self.encoder.track(torch.cat([batch.inputs, batch.actions], 1)).chunk(
            2, 1
        )
        spread = log_spread.exp()
        decoded = self.decoder.track(torch.cat([batch.inputs, mean + spread * noise], 1))
        error = distance_loss(decoded, batch.actions, batch.imitated)
        slope = self.decoder.slope(error.gradient)[:, -self.size :]
        self.decoder.backward(error.gradient)
        weight = _VARIANCE * batch.imitated / len(noise)
        gradients = slope + weight * mean, slope * spread * noise + weight * (spread.square() - 1)
        self.encoder.backward(gradient := torch.cat(gradients, 1))
        divergence = (mean.square() + spread.square() - 1) / 2 - log_spread
        return Loss(lambda: error.value() + (weight * divergence).sum(), gradient)

    def _best(self, inputs: Tensor, low: Tensor, high: Tensor) -> Tensor:
        latents = self._normal(_PROPOSALS, len(inputs)).clamp_(-_LARGEST_LATENT, _LARGEST_LATENT)
        proposed = self.decoder(paired(inputs, latents)).view_as(latents).clamp_(low, high)
        best = self.critic(paired(inputs, proposed)).view(_PROPOSALS, -1, 1).argmax(0, keepdim=True)
        return proposed.take_along_dim(best, 0)[0]

    def step(self, batch: Batch, step: int) -> Figures:
        autoencoding = self.fit_autoencoder(batch, self._normal(len(batch.rows)))
        best = self._best(batch.next_inputs, batch.next_low, batch.next_high)
        targets = self.targets(batch, self.moved_target()(torch.cat([batch.next_inputs, best], 1)))
        q = self.critic.track(torch.cat([batch.inputs, batch.actions], 1))
        loss = squared_error(q, torch.ones_like(q), targets)
        self.critic.backward(loss.gradient)
        best = self._best(batch.inputs, batch.low, batch.high)
        actor_loss = distance_loss(self.actor.track(batch.inputs), best, torch.ones_like(q))
        self.actor.backward(actor_loss.gradient)
        return {"loss": loss, "actor_loss": actor_loss, "autoencoder_loss": autoencoding}
