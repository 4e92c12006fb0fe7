"""Moves a number onto a list of values, in a form that every back end can follow."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles
from exid_rules.semantics.functions import ROUNDING

# A float32 multiple of a step, divided by that step, is within this share of a whole number.
STEP_ROUNDING = 2 * float(ROUNDING)


class Stairs(NamedTuple):
    """A number becomes the value at the first edge that it does not pass, or else the last one.

    Where that value is NaN, the number stays as it is.
    """

    edges: Doubles
    values: Doubles

    @classmethod
    def onto(cls, listed: Sequence[float], way: int = 0) -> "Stairs":
        """To the nearest, and from halfway, the lower. With a `way` of 1 up, and of -1 down."""
        values = np.array(listed, float)
        edges = values if way else (values[:-1] + values[1:]) / 2
        edges = edges + (way or 1) * np.maximum(np.abs(edges) * STEP_ROUNDING, 1e-30)
        return cls(edges, np.insert(values, len(values) * (way > 0), np.nan) if way else values)

    def __call__(self, numbers: NDArray[Any]) -> Doubles:
        found = self.values[self.edges.searchsorted(numbers)]
        return np.where(np.isnan(found) | np.isnan(numbers), numbers, found)
