"""Several logs as one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Ints
from exid_rules.core.decimals import widened
from exid_rules.core.errors import listing
from exid_rules.logs.log import Log, Origin


def joined(logs: Sequence[Log]) -> Log:
    """No episode spans two of them, but a group may. A column that one lacks is left out."""
    if len(logs) == 1:
        return logs[0]
    arrays: dict[str, Any] = {}
    for name, value in vars(logs[0]).items():
        parts = [getattr(log, name) for log in logs]
        if isinstance(value, np.ndarray):
            arrays[name] = None if any(part is None for part in parts) else _end_to_end(parts)
    for name in (n for n in ("episodes", "series", "identifiers") if arrays.get(n) is not None):
        counts = [0, *(int(getattr(log, name).max()) + 1 for log in logs[:-1])]
        arrays[name] += np.cumsum(counts).repeat([len(log) for log in logs])
    numbers: dict[str, int] = {}
    if arrays.get("groups") is not None:
        arrays["groups"] = np.concatenate([_renumbered(log, numbers) for log in logs])
    rows = np.concatenate([log.origin.rows for log in logs])
    return replace(
        logs[0],
        origin=Origin(listing(log.origin.name for log in logs), rows),
        group_names={number: name for name, number in numbers.items()},
        trusts_row_order=any(log.trusts_row_order for log in logs),
        sources=max(len(numbers), *(log.sources for log in logs)),
        rows_read=sum(log.rows_read for log in logs),
        left_out=dict(sum((Counter(log.left_out) for log in logs), Counter())),
        warnings=tuple(f"{log.origin.name}: {text}" for log in logs for text in log.warnings),
        **arrays,
    )


def _renumbered(log: Log, numbers: dict[str, int]) -> Ints:
    """Its groups by `numbers`, which gains the names that are new."""
    assert log.groups is not None
    own, places = np.unique(log.groups, return_inverse=True)
    names = (log.group_names.get(group, str(group)) for group in own.tolist())
    return np.array([numbers.setdefault(name, len(numbers)) for name in names])[places]


def _end_to_end(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    is_mixed = {part.dtype.type for part in parts} == {np.float32, np.float64}
    return np.concatenate(list(map(widened, parts)) if is_mixed else parts)
