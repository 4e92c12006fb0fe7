"""Today's practice as one more equation of the model: an imitation, and each logged row's luck.

With a row's own luck, it does what was done. In another state it strays from the usual as far, and
in the same way, as that row did.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats, Ints
from exid_rules.runtime.policy import Policy
from exid_trainer.data.assignment import is_usual
from exid_trainer.data.dataset import Dataset


def drawn_from(chances: NDArray[Any], uniform: Floats) -> Ints:
    """Along the last axis. An entry with no chance is never drawn."""
    totals = chances.cumsum(axis=-1)
    return (totals[..., :-1] <= uniform * totals[..., -1:] * (1 - 1e-6)).sum(axis=-1)


@dataclass(frozen=True)
class Practice:
    imitation: Policy
    dataset: Dataset
    strays: bool = True
    """If not, deferred cases get its likeliest action, as in `Policy.act` with no `rng`."""

    @cached_property
    def _residuals(self) -> Floats:
        log = self.dataset.log
        return log.actions - self.imitation.values_given(log.states, self.dataset.decision, 0.5)

    @cached_property
    def _quantiles(self) -> tuple[Floats, Floats]:
        """The ends of the uniform draws that give each row its named action."""
        log, rows = self.dataset.log, np.arange(len(self.dataset.log))
        chances = self.imitation.chances_given(log.states, self.dataset.decision)
        high = chances.cumsum(axis=1)[taken := (rows, log.actions.astype(int))]
        return high - chances[taken], high

    @cached_property
    def _lenders(self) -> Ints:
        """Each row itself, but one in a pilot's policy arm borrows how far the practice strays."""
        usual, rows = is_usual(self.dataset.log), np.arange(len(self.dataset.log))
        rows[~usual] = np.resize(rows[usual], (~usual).sum())
        return rows

    def act(self, states: Floats, rows: Ints, uniform: Floats) -> NDArray[Any]:
        """Within the limits, and with the luck of these logged rows."""
        rules, rows = self.imitation.rules, self._lenders[rows]
        decision = rules.evaluator.trace(states, True).decision
        with np.errstate(all="ignore"):
            if rules.space.is_numeric:
                usual = self.imitation.values_given(states, decision, 0.5)
                return np.nan_to_num(rules.space.nearest(decision, usual + self._residuals[rows]))
            low, high = (end[rows] for end in self._quantiles)
            chances = np.nan_to_num(self.imitation.chances_given(states, decision))
        return drawn_from(chances, (low + (high - low) * uniform)[:, None])
