"""Writes whole transitions as a CSV table or an .npz archive, which `read_log` reads back."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exid_rules.core.errors import ExidError
from exid_rules.core.files import replace_file
from exid_rules.logs.log import Log
from exid_rules.logs.parse.roles import action_features
from exid_rules.semantics.actions import ActionSpace
from exid_rules.semantics.schema import Feature, Schema

# By the keys of an archive. Actions are their codes.
Transitions = dict[str, NDArray[Any]]
_COLUMNS = {
    "episode": "episode",
    "step": "step",
    "rewards": "reward",
    "terminals": "terminated",
    "timeouts": "truncated",
    "propensities": "propensity",
}


def transitions_of(log: Log) -> Transitions:
    def observed(states: NDArray[Any]) -> NDArray[Any]:
        if not (log.schema.reads_frames and (picture := log.schema.picture)):
            return states
        return picture.frames_in(states[:, : picture.size])

    return {
        "episode": log.episodes,
        "observations": observed(log.states),
        "actions": ActionSpace.of(log.schema).coded(log.actions),
        "rewards": log.rewards,
        "next_observations": observed(log.next_states),
        "terminals": log.terminated,
    } | ({} if log.propensities is None else {"propensities": log.propensities})


def check_log_destination(path: Path, schema: Schema, overwrite: bool) -> None:
    """Refuse a destination before any time is spent on what would go there."""
    if path.suffix.lower() not in {".csv", ".npz"}:
        raise ExidError(f"{path}: a log is written to a file that ends in .csv or .npz")
    if schema.reads_frames and path.suffix.lower() != ".npz":
        raise ExidError(f"{path}: a log of pictures is written to a file that ends in .npz")
    if schema.needs_columns if schema.reads_frames else schema.reads_records:
        raise ExidError(f"{path}: a log cannot be written for rules with lines for real records")
    if not path.absolute().parent.is_dir():
        raise ExidError(f"{path}: there is no folder {path.parent}")
    if path.exists() and not overwrite:
        raise ExidError(f"{path}: the file is already there. Choose another, or `--overwrite`")
    for column in (feature.column for feature in schema.features):
        if column.lstrip().startswith(("=", "+", "-", "@")) and path.suffix.lower() == ".csv":
            raise ExidError(f"{path}: a spreadsheet would run the column name `{column}`. Use .npz")


def write_log(path: Path, schema: Schema, transitions: Transitions) -> None:
    data = io.BytesIO()
    if path.suffix.lower() == ".npz":
        np.savez_compressed(data, allow_pickle=False, **transitions)
    else:
        pl.DataFrame(
            [c for item in transitions.items() for c in _columns(schema, *item)]
        ).write_csv(data)
    replace_file(path, data.getvalue())


def _columns(schema: Schema, key: str, values: NDArray[Any]) -> list[pl.Series]:
    if key in _COLUMNS:
        return [
            pl.Series(_COLUMNS[key], values.astype(np.int8) if values.dtype == bool else values)
        ]
    features = action_features(schema, None) if key == "actions" else schema.entries
    prefix, table = "next_" if key.startswith("next_") else "", values.reshape(len(values), -1)
    return [_cells(f, table[:, f.index]).alias(prefix + f.column) for f in features]


def _cells(feature: Feature, values: NDArray[Any]) -> pl.Series:
    if feature.kind == "real":
        return pl.Series(values)
    cells, names = pl.Series(values.astype(np.int64)), {c.code: c.name for c in feature.categories}
    return cells.replace_strict(names) if names else cells
