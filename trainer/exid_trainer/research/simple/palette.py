"""The few values among which the model chooses for each cell."""

import numpy as np

from exid_rules.core.arrays import Ints
from exid_rules.semantics.pictures import BRIGHTEST, Bytes, Picture


def palette_of(picture: Picture, frames: Bytes, levels: int) -> Ints:
    """In rising order. Each is the value that those before it serve worst.

    Counts weigh by their square root, so a background is exact, and a small ball still has a say.
    What is left over goes to values that later frames may show."""
    values = np.arange(BRIGHTEST + 1)
    weights = np.sqrt(np.bincount(frames.ravel(), minlength=len(values))) + 1e-9
    apart = np.abs(values[:, None] - values)
    apart = apart if picture.kind == "pixels" else apart.clip(0, 1)
    chosen = [int(weights.argmax())]
    while len(chosen) < levels:
        chosen.append(int((weights * apart[chosen].min(axis=0)).argmax()))
    return np.sort(chosen)
