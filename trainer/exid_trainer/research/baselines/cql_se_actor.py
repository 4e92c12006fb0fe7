"""CQL whose actor imitates the rules in proportion to how rare a state is in the log."""

import numpy as np
from torch import Tensor

from exid_rules.runtime.scores import advice_table
from exid_trainer.learners.numeric.actor import Batch
from exid_trainer.learners.numeric.cql_actor import CQL
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.losses import Loss, distance_loss
from exid_trainer.research.baselines.cql_se import rarity


class CQLWithRules(CQL):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        rare = rarity(problem.scaling(problem.log.states))[:, None]
        self.weights = self.tensor(rare * ~np.isnan(problem.decision.actions))
        self.advice = self.tensor(advice_table(problem.rules.schema, problem.decision))

    def actor_loss(self, outputs: Tensor, own: Tensor, batch: Batch) -> Loss:
        imitation = distance_loss(outputs, self.advice[batch.rows], self.weights[batch.rows])
        return (
            super()
            .actor_loss(outputs, own, batch)
            .plus(imitation, self.settings.cql_se.rarity_weight)
        )
