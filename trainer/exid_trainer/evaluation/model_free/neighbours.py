"""Averages over the logged rows that are nearest to each state."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.neighbors import NearestNeighbors

from exid_rules.core.arrays import Doubles, Floats

_MOST_TREE_WIDTH = 12


def nearest(inputs: Floats, counts: Doubles, wanted: int) -> csr_array:
    """Row p has 1 / n at each of the nearest points that together hold n ≥ `wanted` rows.

    Equal states count together, so where one has enough rows, it is averaged with no other.
    """
    held, size = np.flatnonzero(counts), len(inputs)
    if not len(held):
        return csr_array((size, size))
    search = NearestNeighbors(
        n_neighbors=min(wanted, len(held)),
        algorithm="kd_tree" if inputs.shape[1] <= _MOST_TREE_WIDTH else "brute",
    )
    places = search.fit(inputs[held]).kneighbors(inputs, return_distance=False)
    found = counts[held[places]]
    used = found.cumsum(axis=1) - found < wanted
    rows = np.nonzero(used)[0]
    weights = 1 / (found * used).sum(axis=1)[rows]
    return csr_array((weights, (rows, held[places[used]])), (size, size))
