"""The one way to cut a long series into blocks."""

import numpy as np

from exid_rules.core.arrays import Ints


def cut(lengths: Ints | list[int], pieces: Ints | list[int]) -> Ints:
    """Each row's block, for series of these lengths, end to end, each in so many equal pieces."""
    lengths, pieces = np.asarray(lengths), np.asarray(pieces)
    series = np.arange(len(lengths)).repeat(lengths)
    steps = np.arange(len(series)) - (lengths.cumsum() - lengths)[series]
    return (pieces.cumsum() - pieces)[series] + steps * pieces[series] // lengths[series]
