"""Least-squares Q evaluation (Lagoudakis and Parr, 2003): a linear Q that meets its Bellman
equation on the log, with a block of features for each action."""

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from exid_rules.core.arrays import Doubles, Mask
from exid_trainer.evaluation.model_free.evidence import Evidence, Unusable, Valuation

# In rows' worth: pulls each action's weights toward their mean, and that mean toward 0.
_POOLING = 3.0
_RIDGE = 0.3


def _ridge(width: int) -> Doubles:
    """The constant feature goes free, so that adding to every reward changes no difference."""
    return np.r_[1e-9, np.full(width - 1, _RIDGE)]


def logged_values(evidence: Evidence, features: Doubles) -> Doubles:
    """The logging policy's V at each point, which needs no actions."""
    own = features[evidence.here]
    matrix = own.T @ (own - evidence.discounts[:, None] * features[evidence.next])
    weights = np.linalg.solve(matrix + np.diag(_ridge(len(matrix))), own.T @ evidence.rewards)
    return (features @ weights).clip(*evidence.possible_returns)


class LinearQ:
    """One policy's Q. The equations of the two folds are kept apart, for cross-fitting."""

    def __init__(self, evidence: Evidence, features: Doubles, chances: Doubles, fold: Mask) -> None:
        self.evidence, self.features, self.chances = evidence, features, chances
        self.shape = count, width = chances.shape[1], features.shape[1]
        self.equations = [self._equations(rows) for rows in (fold, ~fold)]
        self.penalty = np.kron(_POOLING * (np.eye(count) - 1 / count), np.eye(width))
        self.penalty += np.diag(np.tile(_ridge(width) / count, count))

    def _equations(self, among: Mask) -> tuple[Doubles, Doubles]:
        """Φᵀ(Φ − γΦ′) and Φᵀr, over some rows."""
        evidence, (count, width) = self.evidence, self.shape
        matrix, right = np.zeros((count, width, count, width)), np.zeros(self.shape)
        for action in range(count):
            rows = np.flatnonzero(among & (evidence.actions == action))
            own, following = self.features[evidence.here[rows]], self.features[evidence.next[rows]]
            onward = self.chances[evidence.next[rows]] * evidence.discounts[rows, None]
            spread = (onward[:, :, None] * following[:, None]).reshape(len(rows), count * width)
            matrix[action] = -(own.T @ spread).reshape(width, count, width)
            matrix[action, :, action] += own.T @ own
            right[action] = own.T @ evidence.rewards[rows]
        return matrix.reshape(count * width, -1), right.ravel()

    def _table(self, weights: Doubles) -> Doubles:
        return self.features @ weights.reshape(self.shape).T

    def q_from(self, fold: int) -> Doubles:
        """(points, actions), from one fold's rows alone."""
        matrix, right = self.equations[fold]
        return self._table(np.linalg.solve(matrix + self.penalty, right).astype(float))

    def fit(self, is_logging_policy: bool = False) -> tuple[Valuation, Doubles]:
        """Also gives each row's weight in the estimate, which may be negative."""
        evidence, first = self.evidence, self.evidence.here[self.evidence.starts]
        matrix, right = map(sum, zip(*self.equations, strict=True))
        factors = lu_factor(matrix + self.penalty)
        q = self._table(lu_solve(factors, right))
        values = (q * self.chances).sum(axis=1)
        at_start = (self.chances[first].T @ self.features[first]).ravel() / len(first)
        taken = evidence.here, evidence.actions
        weights = self._table(lu_solve(factors, at_start, trans=1))[taken]
        if not np.isfinite(weights).all():
            raise Unusable("its equations have no solution")
        expected = values[evidence.here] if is_logging_policy else q[taken]
        errors = evidence.rewards + evidence.discounts * values[evidence.next] - expected
        return evidence.linearised(values, weights * errors), weights
