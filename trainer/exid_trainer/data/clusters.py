"""Cluster-robust variance, for rows of one unit that may err together."""

import numpy as np
from scipy.sparse import csr_array

from exid_rules.core.arrays import Ints


def members_of(units: Ints, count: int | None = None) -> csr_array:
    """(rows, units): values times this are each unit's sums."""
    shape = len(units), count or int(units.max()) + 1
    return csr_array((np.ones(len(units)), (np.arange(len(units)), units)), shape)


def clusters_of(units: Ints) -> csr_array:
    """(rows, clusters). The rows' influences times this are totals whose squares add up to the
    variance, with the usual correction for few clusters. This times random signs is a draw of
    the wild cluster bootstrap."""
    names, places = np.unique(units, return_inverse=True)
    return members_of(places) * np.sqrt(len(names) / max(1, len(names) - 1))
