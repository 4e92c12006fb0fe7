"""The marks that something unrecorded leaves in a log. `init` and the model look for the same."""

import numpy as np

from exid_rules.core.arrays import Doubles, Floats, Ints

# A cap shows as a pile of rows: this many, this share, and this many times those just short of it.
_FEWEST_AT_CAP, _LEAST_SHARE_AT_CAP, _PILE = 10, 0.03, 2
# Real records have slips. A value that is nearly always at its cap simply equals it.
_MOST_PAST, _MOST_SHARE_AT_CAP = 0.005, 0.97
# A whole number with fewer values piles up anywhere.
_FEWEST_VALUES = 6
# Levels need this many units, this significance, and this variance, in that of the noise.
_FEWEST_UNITS, _MOST_CHANCE, _LEAST_RATIO = 8, 3e-4, 0.05


def is_capped(values: Floats, room: Floats) -> bool:
    """Whether there is often no room left, and never less. Two zeros are equal for many reasons,
    so they are no evidence."""
    known = np.isfinite(room)
    count, at_cap = known.sum(), int(((room == 0) & (values != 0)).sum())
    if not max(_FEWEST_AT_CAP, _LEAST_SHARE_AT_CAP * count) <= at_cap <= _MOST_SHARE_AT_CAP * count:
        return False
    short = room[known & (room > 0)]
    is_pile = at_cap > _PILE * np.isclose(short, short.min(initial=np.inf)).sum()
    is_kept = (room < 0).sum() <= _MOST_PAST * count
    return bool(is_pile and is_kept and len(np.unique(values)) >= _FEWEST_VALUES)


def differ_by_unit(residuals: Doubles, units: Ints) -> bool:
    """By a one-way analysis of variance."""
    from scipy.special import fdtrc

    _, places, counts = np.unique(units, return_inverse=True, return_counts=True)
    if not _FEWEST_UNITS <= len(counts) < len(units) or not np.ptp(residuals):
        return False
    means, freedom = (
        np.bincount(places, residuals) / counts,
        (len(counts) - 1, len(units) - len(counts)),
    )
    between = counts @ (means - residuals.mean()) ** 2 / freedom[0]
    within = max(np.square(residuals - means[places]).sum() / freedom[1], 1e-12 * between)
    ratio = (between / within - 1) / counts.mean()
    return bool(fdtrc(*freedom, between / within) < _MOST_CHANCE and ratio > _LEAST_RATIO)
