"""Cluster-robust variance, for rows of one unit that may err together."""

import numpy as np
from scipy.sparse import csr_array

from exid_rules.core.arrays import Ints


def clusters_of(units: Ints) -> csr_array:
    """(rows, clusters). The rows' influences times this are totals whose squares add up to the
    variance, with the usual correction for few clusters. This times random signs is a draw of
    the wild cluster bootstrap."""
    _, places = np.unique(units, return_inverse=True)
    count, rows = int(places.max()) + 1, np.arange(len(units))
    return csr_array((np.full(len(rows), np.sqrt(count / max(1, count - 1))), (rows, places)))
