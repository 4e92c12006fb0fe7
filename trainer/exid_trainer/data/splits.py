"""The parts of a log that are held out or resampled whole."""

import numpy as np

from exid_rules.core.arrays import Ints
from exid_rules.logs.log import Log

# With fewer episodes or groups than this, blocks of time stand in for them.
FEWEST_UNITS = 8
FOLDS = 3
_BLOCKS = 7 * FOLDS


def blocks_of(log: Log) -> Ints:
    if log.units.max() + 1 >= FEWEST_UNITS:
        return log.units
    return np.arange(len(log)) * min(_BLOCKS, len(log)) // len(log)


def folds_of(log: Log, rng: np.random.Generator) -> Ints:
    """Each row's fold. Folds are of about equal size, and a long series is cut in time."""
    if log.units.max() + 1 < FEWEST_UNITS:
        return np.arange(len(log)) * FOLDS // len(log)
    sizes = np.bincount(log.units)
    shuffled = rng.permutation(len(sizes))
    by_size = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    folds = np.empty(len(sizes), np.int64)
    folds[by_size] = np.resize(np.r_[:FOLDS, FOLDS - 1 : -1 : -1], len(sizes))
    return folds[log.units]
