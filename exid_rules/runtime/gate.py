"""Tells the states that are like some in the log from those that are like none."""

from dataclasses import dataclass

import numpy as np

from exid_rules.core.arrays import Floats, Mask, Reals
from exid_rules.runtime.scaler import Scaling

_CHUNK = 8192


@dataclass(frozen=True)
class Gate:
    """A state is familiar if its inputs lie in the log's box, and in one of the balls that cover
    the log. The box catches a category that the log never shows, however near it leaves a state.
    """

    scaling: Scaling
    low: Floats
    high: Floats
    centres: Floats
    radii: Floats
    tried: Floats | None = None
    """(2, balls, names): the least and the most of the encoded actions taken round each centre."""

    def is_familiar(self, states: Reals) -> Mask:
        familiar, centres = np.empty(len(states), bool), self.centres.astype(float)
        room = np.square(self.radii, dtype=float) - np.square(centres).sum(axis=1)
        for at in range(0, len(states), _CHUNK):
            inputs = self.scaling(states[at : at + _CHUNK])
            in_box = ((self.low <= inputs) & (inputs <= self.high)).all(axis=1)
            reach = (2 * inputs @ centres.T + room).max(axis=1)
            familiar[at : at + _CHUNK] = in_box & (
                np.square(inputs, dtype=float).sum(axis=1) <= reach
            )
        return familiar

    def has_tried(self, states: Reals, actions: Floats) -> Mask:
        """Whether these encoded actions were taken round the nearest centre, if the gate knows."""
        if self.tried is None:
            return np.ones(len(states), bool)
        nearest, centres = np.empty(len(states), int), self.centres.astype(float)
        for at in range(0, len(states), _CHUNK):
            closeness = 2 * self.scaling(states[at : at + _CHUNK]) @ centres.T
            nearest[at : at + _CHUNK] = (closeness - np.square(centres).sum(axis=1)).argmax(axis=1)
        least, most = self.tried[:, nearest]
        return np.all((least <= actions) & (actions <= most), axis=1)
