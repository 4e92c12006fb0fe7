"""Gives a binary number back the short decimal that it stands for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles

# A double holds each power of ten exactly up to this one.
_MOST_PLACES = 22
_POWERS = 10.0 ** np.arange(_MOST_PLACES + 1)


def _rounded(values: NDArray[Any], room: NDArray[Any]) -> Doubles:
    """To the finest decimal place that is coarser than `room`, but to no less than units."""
    places = (np.frexp(room)[1] * -np.log10(2)).astype(np.intp)
    scale = _POWERS.take(places, mode="clip")
    return np.rint(values * scale) / scale


def widened(values: NDArray[Any]) -> Doubles:
    """As doubles. A float32 that is the nearest to 0.1 becomes 0.1, and not 0.10000000149."""
    if values.dtype != np.float32:
        return values.astype(float, copy=False)
    with np.errstate(all="ignore"):
        short = _rounded(values, np.abs(values) * np.float32(2**-24))
        return np.where(short.astype(np.float32) == values, short, values)


def tidied(values: NDArray[Any], error: NDArray[Any]) -> Doubles:
    """A result that lies within its rounding `error` of a shorter decimal becomes that decimal."""
    with np.errstate(all="ignore"):
        short = _rounded(values, 2 * error)
        return np.where(np.abs(short - values) <= error, short, values)
