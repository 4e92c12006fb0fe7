"""Fitted Q evaluation, whose regressor is the mean of the nearest rows with the same action.

An averaging regressor cannot diverge (Gordon, 1995), and its fixed point solves a linear system.
What is averaged is Q less a smooth offset, the logging policy's value. Otherwise each small jump to
a neighbour would gain or lose value for nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.linalg import gcrotmk

from exid_rules.core.arrays import Doubles
from exid_trainer.evaluation.model_free.evidence import Evidence, Unusable, Valuation
from exid_trainer.evaluation.model_free.neighbours import nearest

_NEIGHBOURS = 10
_LEAST_CHANCE = 1e-5


class Fit(NamedTuple):
    valuation: Valuation
    visits: Doubles
    """For each point, the policy's discounted number of visits."""
    weights: Doubles
    """The same for each logged row."""


def _solved(step: csr_array, right: Doubles) -> Doubles:
    """x = right + step · x"""
    solution, failed = gcrotmk(eye_array(len(right)) - step, right, rtol=1e-7, maxiter=100)
    if failed:
        raise Unusable("its values do not settle. A lower `--gamma` may help")
    return solution


class FittedQ:
    def __init__(self, evidence: Evidence, offset: Doubles) -> None:
        self.evidence, self.offset = evidence, offset
        rows, size = len(evidence.rewards), len(evidence.points)
        self.leads_to = csr_array(
            (evidence.discounts, (np.arange(rows), evidence.next)), (rows, size)
        )
        self.rewards = evidence.rewards + self.leads_to @ offset - offset[evidence.here]
        # For each action, (points, points) weights on sums, and (points, rows) to make the sums.
        self.means, self.sums = [], []
        for action, counts in enumerate(evidence.counts.T):
            taken = np.flatnonzero(evidence.actions == action)
            self.means.append(nearest(evidence.inputs, counts, _NEIGHBOURS))
            self.sums.append(
                csr_array((np.ones(len(taken)), (evidence.here[taken], taken)), (size, rows))
            )

    def fit(self, chances: Doubles, is_logging_policy: bool = False) -> Fit:
        evidence = self.evidence
        chances = np.where((chances >= _LEAST_CHANCE) & evidence.counts.any(axis=0), chances, 0)
        # An action that the log never shows has no value. Such decisions count as unsupported.
        chances[~chances.any(axis=1)] = evidence.counts.sum(axis=0)
        chances /= chances.sum(axis=1, keepdims=True)
        parts = [diags_array(p) @ means for p, means in zip(chances.T, self.means, strict=True)]
        pairs = list(zip(parts, self.sums, strict=True))
        step = csr_array(sum(part @ (sums @ self.leads_to) for part, sums in pairs))
        values = _solved(step, np.sum([part @ (sums @ self.rewards) for part, sums in pairs], 0))
        firsts = np.bincount(evidence.here[evidence.starts], minlength=len(values))
        visits = _solved(step.T, firsts / firsts.sum()).clip(0)

        targets = self.rewards + self.leads_to @ values
        weights, expected = np.zeros((2, len(targets)))
        for (part, sums), means in zip(pairs, self.means, strict=True):
            # The logging policy's choice of action is itself a draw, which a resample changes.
            q = values if is_logging_policy else means @ (sums @ targets)
            weights += visits @ part @ sums
            expected += (visits * q) @ part @ sums
        influences = weights * targets - expected
        return Fit(evidence.linearised(values + self.offset, influences), visits, weights)
