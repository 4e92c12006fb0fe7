"""The parts of a log that are held out or resampled whole."""

import numpy as np

from exid_rules.core.arrays import Ints
from exid_rules.core.series import cut
from exid_rules.logs.log import Log

# With fewer episodes or groups than this, blocks of time stand in for them.
FEWEST_UNITS = 8
FOLDS = 3
_BLOCKS = 7 * FOLDS


def shuffled(units: Ints, rng: np.random.Generator) -> Ints:
    """For each row, its unit's place in a random order. Every split by unit is a cut of this."""
    return rng.permutation(int(units.max()) + 1)[units]


def blocks_of(log: Log) -> Ints:
    if log.units.max() + 1 >= FEWEST_UNITS:
        return log.units
    return cut([len(log)], [min(_BLOCKS, len(log))])


def folds_of(log: Log, rng: np.random.Generator) -> Ints:
    """Each row's fold. Folds are of about equal size, and a long series is cut in time."""
    if log.units.max() + 1 < FEWEST_UNITS:
        return cut([len(log)], [FOLDS])
    sizes = np.bincount(log.units)
    order = rng.permutation(len(sizes))
    by_size = order[np.argsort(-sizes[order], kind="stable")]
    folds = np.empty(len(sizes), np.int64)
    folds[by_size] = np.resize(np.r_[:FOLDS, FOLDS - 1 : -1 : -1], len(sizes))
    return folds[log.units]
