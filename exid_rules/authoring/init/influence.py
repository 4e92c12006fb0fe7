"""Finds the next states that the action does not seem to move, and the states that do move them.

No sign of an effect is not enough: a practice that always acts alike in like states leaves none.
So the effect must be both insignificant and provably small, as in a test of equivalence.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from exid_rules.core.arrays import Doubles, Floats
from exid_rules.semantics.schema import Feature

_MOST_LEVELS, _KNOTS, _ROWS_FOR_EACH_COLUMN = 24, 8, 5
# In standard errors: what counts as an effect, and how far a real one could lie from the estimate.
_SIGNIFICANT, _REACH = 2.5, 2.0
# The most that a usual change of the action may move the state, as a share of the state's noise.
_SMALL = 0.25
# The action could double a rarer event than this, and the log not show it.
_FEWEST_EVENTS = 50


def curves_of(feature: Feature, values: Floats) -> Doubles:
    """Columns whose sums make any curve of a state: one for each level, or hinges at quantiles."""
    if len(levels := np.unique(values)) <= _MOST_LEVELS or feature.categories:
        return (values[:, None] == levels[1:]).astype(float)
    knots = np.unique(np.quantile(values, np.arange(_KNOTS) / _KNOTS))
    return (values[:, None].astype(float) - knots).clip(0) / values.std()


class Influences:
    """`curves` has `curves_of` each state, and `actions` a column for each way that they vary."""

    def __init__(self, curves: Mapping[str, Doubles], actions: Doubles) -> None:
        ones, count = np.ones((len(actions), 1)), len(actions)
        self.design = np.hstack([ones, *curves.values()])
        owners = np.repeat(["", *curves], [1, *(each.shape[1] for each in curves.values())])
        self.columns = {name: np.flatnonzero(owners == name) for name in curves}
        self.products = self.design.T @ self.design + 1e-8 * count * np.eye(len(owners))
        actions = actions[:, actions.std(axis=0) > 0]
        self.can_tell = bool(actions.size) and count >= _ROWS_FOR_EACH_COLUMN * len(owners)
        self.unforeseen = self.left(actions / actions.std(axis=0))

    def left(self, values: Doubles) -> Doubles:
        """What the states do not explain."""
        return values - self.design @ np.linalg.solve(self.products, self.design.T @ values)

    def causes_alone(self, columns: Sequence[Doubles]) -> list[str] | None:
        """The states that a next state depends on, or None if the action may move it too.

        It has one column if it is a number, and one for each name if it is a category.
        """
        varying = [each for each in columns if (each != np.median(each)).sum() >= _FEWEST_EVENTS]
        if not (self.can_tell and varying and self._is_unmoved(np.column_stack(varying))):
            return None
        return self.causes(np.column_stack(varying))

    def _is_unmoved(self, following: Doubles) -> bool:
        left, varied = self.left(following), self.unforeseen
        squares = (varied**2).sum(axis=0)[:, None] + 1e-12
        slopes = varied.T @ left / squares
        # Noise is seldom even, so the errors are White's, and never under the plain ones.
        plain = left.std(axis=0) / np.sqrt(squares)
        errors = np.maximum(np.sqrt((varied**2).T @ left**2) / squares, plain)
        is_small = np.abs(slopes) + _REACH * errors < _SMALL * left.std(axis=0)
        return bool((is_small & (np.abs(slopes) < _SIGNIFICANT * errors)).all())

    def causes(self, following: Doubles) -> list[str]:
        """The states that predict these columns, by forward selection on Schwarz's criterion."""
        count, centred = len(following), following - following.mean(axis=0)
        pulls, totals = self.design.T @ centred, (centred**2).sum(axis=0)

        def criterion(names: list[str]) -> float:
            used = np.concatenate([[0], *(self.columns[name] for name in names)])
            fitted = np.linalg.solve(self.products[np.ix_(used, used)], pulls[used])
            left = np.maximum(totals - (fitted * pulls[used]).sum(axis=0), 1e-9 * totals)
            return float((count * np.log(left) + len(used) * np.log(count)).sum())

        chosen: list[str] = []
        while True:
            options = [chosen, *([*chosen, name] for name in self.columns if name not in chosen)]
            if (best := min(options, key=criterion)) is chosen:
                return [name for name in self.columns if name in chosen]
            chosen = best
