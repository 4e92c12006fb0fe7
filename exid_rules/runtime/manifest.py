"""What a run's manifest says of how it was made. docs/runs.md describes each key."""

from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

_ARRAY = "$array"


class LogEntry(TypedDict, total=False):
    name: str
    files: list[str]
    sha256: str
    transitions_sha256: str
    stretches: dict[str, Any]
    options: dict[str, Any]
    held_out: list[list[int]]


class Manifest(TypedDict, total=False):
    """`compile` stops at the summary, `rounds` adds `frames`, and `train` has all but those."""

    method: str
    preset: str
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str]
    summary: dict[str, Any]
    inputs_sha256: dict[str, str]
    rules_name: str
    logs: list[LogEntry]
    earlier_logs: list[LogEntry]
    data: dict[str, Any]
    use: dict[str, Any]
    headings: dict[str, str]
    date: str
    watch: dict[str, Any]
    frames: dict[str, Any]


def mapped(record: Any, change: Callable[[Any], Any]) -> Any:
    """With `change` applied to each part, from the leaves up."""
    if isinstance(record, dict):
        record = {key: mapped(value, change) for key, value in record.items()}
    elif isinstance(record, list | tuple):
        record = [mapped(each, change) for each in record]
    return change(record)


def without_arrays(manifest: Manifest, arrays: dict[str, Any]) -> Any:
    """Moves each array to `arrays`, and leaves its name there in its place."""

    def moved(part: Any) -> Any:
        if not isinstance(part, np.ndarray):
            return part
        arrays[name := f"manifest.{len(arrays)}"] = np.ascontiguousarray(part)
        return {_ARRAY: name}

    return mapped(manifest, moved)


def with_arrays(record: Any, arrays: dict[str, Any]) -> Manifest:
    """The inverse, which takes the arrays back out of `arrays`."""
    return mapped(
        record,
        lambda part: (
            arrays.pop(part[_ARRAY]) if isinstance(part, dict) and _ARRAY in part else part
        ),
    )
