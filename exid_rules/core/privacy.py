"""What keeps a stored figure from being traced to one person."""

import math
from typing import Any

import numpy as np

from exid_rules.core.arrays import Ints, Mask
from exid_rules.core.errors import unquoted

# So many different groups or episodes stand behind each stored figure.
FEWEST_OWNERS = 5


def are_shared(bins: Ints, owners: Ints) -> Mask:
    """For each bin, whether enough owners have rows in it. Both count from 0."""
    size = int(owners.max(initial=0)) + 1
    return np.bincount(np.unique(bins.astype(np.int64) * size + owners) // size) >= FEWEST_OWNERS


def round_step(width: float) -> float:
    """A power of ten that cuts this width into 2 to 20 parts."""
    return 10.0 ** math.floor(math.log10(width / 2))


def blurred_range(low: float, high: float) -> tuple[float, float]:
    """Round ends, which are no longer the least and the greatest of anybody's values."""
    if not low < high:
        return low, high
    step = round_step(high - low)
    ends = math.floor(low / step + 1e-6) * step, math.ceil(high / step - 1e-6) * step
    return float(f"{ends[0]:.12g}"), float(f"{ends[1]:.12g}")


def without_cells(record: Any, is_warning: bool = False) -> Any:
    """A JSON record, whose `warnings` no longer quote the log."""
    if isinstance(record, dict):
        return {key: without_cells(value, key == "warnings") for key, value in record.items()}
    if isinstance(record, list | tuple):
        return [without_cells(each, is_warning) for each in record]
    return unquoted(record) if is_warning and isinstance(record, str) else record
