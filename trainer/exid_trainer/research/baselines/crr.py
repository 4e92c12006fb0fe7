"""Critic-regularised regression (Wang et al., 2020): clone only what the critic finds above par."""

from torch import Tensor

from exid_trainer.learners.problem import Batch
from exid_trainer.nn.losses import Loss, cross_entropy
from exid_trainer.research.baselines.actor_critic import ActorCritic, expected


def filtered_cloning_loss(scores: Tensor, q: Tensor, batch: Batch) -> Loss:
    """mean(−[Q(s, a) ≥ Σ π · Q] · log π(a | s)): the binary weight, which has nothing to tune."""
    return cross_entropy(scores, batch.imitated * (q >= expected(q, scores)))


class CRR(ActorCritic):
    def actor_loss(self, scores: Tensor, q: Tensor, batch: Batch) -> Loss:
        return filtered_cloning_loss(scores, q, batch)
