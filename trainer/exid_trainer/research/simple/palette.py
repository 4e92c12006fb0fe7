"""The few values among which a model chooses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Ints


def palette_of(
    values: NDArray[Any], counts: Ints, levels: int, is_ordered: bool = True
) -> NDArray[Any]:
    """At most `levels` of `values`, in rising order. Each is the one that those before serve worst.

    Counts weigh by their square root, so a background is exact, and a small ball still has a say.
    What is left over goes to values that later frames may show."""
    weights, apart, chosen = np.sqrt(counts) + 1e-9, np.full(len(values), np.inf), []
    place = weights.argmax()
    for _ in range(min(levels, len(values))):
        chosen.append(value := values[place])
        apart = np.minimum(apart, np.abs(values - value) if is_ordered else values != value)
        place = (weights * apart).argmax()
    return np.sort(chosen)
