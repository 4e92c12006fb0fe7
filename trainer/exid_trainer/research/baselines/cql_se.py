"""CQL that imitates the rules in proportion to how rare a state is in the log."""

import numpy as np
from scipy.spatial import KDTree

from exid_rules.core.arrays import Floats
from exid_trainer.learners.cql import CQL
from exid_trainer.learners.problem import Batch, Problem
from exid_trainer.learners.teacher import labels_of
from exid_trainer.nn.loop import Figures
from exid_trainer.nn.losses import cross_entropy

_NEIGHBOURS = 10
_MOST_REFERENCE_ROWS = 10_000


def rarity(inputs: Floats) -> Floats:
    """The distance to the tenth nearest row, as a share of that of the rarest twentieth."""
    reference = inputs[:: -(-len(inputs) // _MOST_REFERENCE_ROWS)]
    if not inputs.shape[1]:
        return np.zeros(len(inputs), np.float32)
    distinct, places = np.unique(inputs, axis=0, return_inverse=True)
    reach = KDTree(reference).query(distinct, [min(_NEIGHBOURS + 1, len(reference))])[0][places, 0]
    return (reach / (np.quantile(reach, 0.95) or reach.max() or 1)).clip(max=1).astype(np.float32)


class CQLWithRules(CQL):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        weights = rarity(problem.scaling(problem.log.states)) * problem.decision.covered
        self.labels = problem.context.tensor(labels_of(problem.decision) * weights[:, None])

    def step(self, batch: Batch, step: int) -> Figures:
        q = self.critic.track(batch.inputs)
        imitation = cross_entropy(q + batch.barred, self.labels.index_select(0, batch.rows))
        loss = self.critic_loss(q, batch).plus(imitation, self.settings.cql_se.rarity_weight)
        self.critic.backward(loss.gradient)
        return {"loss": loss, "imitation_loss": imitation}
