"""From a policy's raw inputs to what its network sees."""

from dataclasses import dataclass, field

import numpy as np

from exid_rules.core.arrays import Floats, Ints, Reals

# Far past anything that a network was trained on, and small enough that none overflows.
LARGEST_INPUT = np.float32(1e6)


@dataclass(frozen=True)
class Scaling:
    """Some entries shifted and scaled, then one indicator for each of some (entry, code) pairs."""

    scaled: Ints
    shift: Floats
    scale: Floats
    indicated: Ints
    codes: Floats
    picture: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """If some inputs make one: the first of them, and its channels, rows and columns."""

    @property
    def width(self) -> int:
        return len(self.scaled) + len(self.indicated)

    def __call__(self, states: Reals) -> Floats:
        states = states.astype(np.float32, copy=False)
        with np.errstate(over="ignore"):
            numbers = (states.take(self.scaled, axis=1) - self.shift) / self.scale
        numbers = np.minimum(np.maximum(numbers, -LARGEST_INPUT), LARGEST_INPUT, dtype=np.float32)
        # A state that a blank action cell has made unknown counts as its mean.
        numbers[np.isnan(numbers)] = 0
        if not len(self.indicated):
            return numbers
        return np.concatenate([numbers, states.take(self.indicated, axis=1) == self.codes], axis=1)
