"""Several logs as one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Ints
from exid_rules.core.decimals import widened
from exid_rules.logs.log import Log, Origin


def joined(logs: Sequence[Log]) -> Log:
    """No episode spans two of them, but a person may. A column that one lacks is left out."""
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
    if arrays.get("moments") is not None:
        counts = [0, *(sum(len(line.begins) for line in log.timelines) for log in logs[:-1])]
        arrays["moments"] += np.cumsum(counts).repeat([len(log) for log in logs])
    if noted := [log.notes.shape[1] for log in logs if log.notes is not None]:
        notes = (np.full((len(x), noted[0]), "") if x.notes is None else x.notes for x in logs)
        arrays["notes"] = np.concatenate([*notes])
    group_names, identifier_names = dict[int, str](), None
    if arrays.get("groups") is not None:
        arrays["groups"], group_names = _by_name([(log.groups, log.group_names) for log in logs])
    if all(log.identifier_names is not None for log in logs):
        named = [(log.identifiers, log.identifier_names) for log in logs]
        arrays["identifiers"], identifier_names = _by_name(named)
    return replace(
        logs[0],
        origin=Origin.of_several([log.origin for log in logs]),
        unfilled=[each for log in logs for each in log.unfilled],
        timelines=[line for log in logs for line in log.timelines],
        group_names=group_names,
        identifier_names=identifier_names,
        trusts_row_order=any(log.trusts_row_order for log in logs),
        sources=max(len(group_names), *(log.sources for log in logs)),
        rows_read=sum(log.rows_read for log in logs),
        left_out=dict(sum((Counter(log.left_out) for log in logs), Counter())),
        warnings=tuple(f"{log.origin.name}: {text}" for log in logs for text in log.warnings),
        **arrays,
    )


def _by_name(parts: Sequence[tuple[Any, Any]]) -> tuple[Ints, dict[int, str]]:
    """Each log's numbers and their names, as one numbering in which a name has one number."""
    numbers, found = dict[str, int](), []
    for values, names in parts:
        own, places = np.unique(values, return_inverse=True)
        texts = (names.get(value, str(value)) for value in own.tolist())
        found.append(np.array([numbers.setdefault(text, len(numbers)) for text in texts])[places])
    return np.concatenate(found), dict(enumerate(numbers))


def _end_to_end(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    is_mixed = {part.dtype.type for part in parts} == {np.float32, np.float64}
    return np.concatenate(list(map(widened, parts)) if is_mixed else parts)
