"""A Minari dataset's folder. Minari itself is not used, since it imports what a dataset names."""

import io
import json
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from exid_rules.core.errors import ExidError, first_line
from exid_rules.core.files import naming, read_text
from exid_rules.logs.formats import hdf5
from exid_rules.logs.formats.episodes import Episode, from_minari, joined, numbered
from exid_rules.logs.formats.parquet import read_frame
from exid_rules.logs.formats.sizes import MOST_BYTES, MOST_VALUES, check_size
from exid_rules.logs.formats.source import Source

_SPACES = {
    "observations": "observation_space",
    "next_observations": "observation_space",
    "actions": "action_space",
}


def read_arrays(source: Source, wanted: Collection[str]) -> dict[str, Any]:
    with naming(source.name):
        data = inner if (inner := source.path / "data").is_dir() else source.path
        file = data / "metadata.json"
        metadata = read_text(file, MOST_BYTES) if file.exists() else "{}"
    arrays = _stored(source, data, wanted)
    try:
        spaces = json.loads(metadata)
        for key, name in _SPACES.items():
            if isinstance(space := spaces.get(name), str) and arrays.get(key) is not None:
                arrays[key] = _as_in(json.loads(space), arrays[key])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OSError) as error:
        cause = first_line(error)
        raise ExidError(f"{source.name}: the data does not fit its metadata: {cause}") from error
    return arrays


def _as_in(space: Mapping[str, Any], values: Any) -> Any:
    """With the structure, order and shape that the simulator gave, which storage loses."""
    if space["type"] == "Dict":
        return {key: _as_in(part, values[key]) for key, part in space["subspaces"].items()}
    if space["type"] == "Tuple":
        parts = (
            values if isinstance(values, tuple) else [values[str(n)] for n in range(len(values))]
        )
        return tuple(_as_in(part, parts[at]) for at, part in enumerate(space["subspaces"]))
    if space["type"] == "Box" and len(values) and values.dtype == object:
        values = _pictures(values, tuple(space["shape"]))
    is_flat = space["type"] == "Box" and values.size == len(values) * math.prod(space["shape"])
    return values.reshape(len(values), *space["shape"]) if is_flat else values


def _pictures(packed: Any, shape: tuple[int, ...]) -> Any:
    """Minari stores each as a JPEG, unless it is told not to."""
    from PIL import Image

    check_size("the dataset", len(packed) * math.prod(shape), MOST_BYTES, "bytes")
    frames = np.empty((len(packed), *shape), np.uint8)
    for frame, data in zip(frames, packed, strict=True):
        with Image.open(io.BytesIO(bytes(data)), formats=["JPEG"]) as picture:
            if picture.size != shape[1::-1]:
                raise ValueError(f"a picture is {picture.height} by {picture.width}")
            frame[:] = picture
    return frames


def _stored(source: Source, data: Path, wanted: Collection[str]) -> dict[str, Any]:
    with naming(source.name):
        if (file := data / "main_data.hdf5").exists():
            return hdf5.read_arrays(replace(source, path=file), wanted)
        folders = numbered((child.name for child in data.iterdir()), "")
        if not folders or not (data / "metadata.json").exists():
            raise ExidError(f"{source.name}: this is a folder, but not a Minari dataset")
        parts = [sorted((data / name).glob("part-*")) for name in folders]
    episodes, values = [], 0
    try:
        for files in parts:
            frame = pl.concat(read_frame(Source(str(file), "parquet", file)) for file in files)
            check_size(
                source.name, values := values + frame.height * frame.width, MOST_VALUES, "values"
            )
            episodes.append(_episode(frame))
        return joined(episodes)
    except ExidError:
        raise
    except (pl.exceptions.PolarsError, ValueError, LookupError) as error:
        raise ExidError(f"{source.name}: not a whole dataset: {first_line(error)}") from error


def _episode(frame: pl.DataFrame) -> Episode:
    """Each column but the observations ends in a row of padding."""
    steps = {
        k: _values(frame[k][:-1]) for k in ("actions", "rewards", "terminations", "truncations")
    }
    return from_minari(steps | {"observations": _values(frame["observations"])})


def _values(column: pl.Series) -> Any:
    if column.dtype != pl.Struct:
        return column.to_numpy()
    return {field.name: _values(field) for field in column.struct.unnest()}
