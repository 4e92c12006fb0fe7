"""Finds the rows that were saved twice. Equal rows with no stamp or step may be chance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Ints
from exid_rules.logs.parse.rows import Rows

# Where more of the distinct rows than this share a stamp, a stamp does not name one row.
_MOST_SHARED = 0.05
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _mixed(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    """One hash for each row."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes ^ np.ascontiguousarray(column).view(np.uint64)) * _ODD
        hashes ^= hashes >> np.uint64(32)
    return hashes


def repeats(rows: Rows, series: Doubles, clock: NDArray[Any]) -> tuple[Ints, Ints]:
    """The rows that repeat an earlier one in their series, stamp and values, and those earlier."""
    none = np.zeros(0, np.int64)
    stamps = _mixed([series, clock])
    in_order = np.sort(stamps)
    if not len(shared := in_order[1:][in_order[1:] == in_order[:-1]]):
        return none, none
    tied = np.flatnonzero(np.isin(stamps, shared) & (clock == clock))
    values = [
        each.values[tied].astype(float) for columns in rows.columns.values() for each in columns
    ]
    # Every NaN must have the same bits.
    whole = _mixed([stamps[tied], *(np.where(np.isnan(v), np.nan, v) for v in values)])
    _, firsts, kinds = np.unique(whole, return_index=True, return_inverse=True)
    is_repeat = firsts[kinds] != np.arange(len(tied))
    clashes = len(firsts) - len(np.unique(stamps[tied]))
    if clashes > _MOST_SHARED * (len(rows) - is_repeat.sum()):
        return none, none
    return tied[is_repeat], tied[firsts[kinds]][is_repeat]
