"""Reads a log, or bare states, from a NumPy archive with D4RL's keys."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.errors import ExidError, listing
from exid_rules.files import naming
from exid_rules.language.schema import Schema
from exid_rules.logs.log import Column, Doubles, LogOptions, Origin, Outline, Rows

_DAMAGE = (ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error)


class _Archive:
    def __init__(self, path: Path, wanted: Sequence[str]) -> None:
        self.path = path
        self.arrays: dict[str, NDArray[Any]] = {}
        with naming(path), open(path, "rb") as file:
            try:
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                    self.keys = archive.files
                    self.arrays = {
                        key: np.asarray(archive[key]) for key in wanted if key in archive
                    }
            except _DAMAGE as error:
                raise ExidError(
                    f"{path}: not a whole .npz file of plain arrays: {error}"
                ) from error
        self.count = len(np.atleast_1d(self.array("observations")))
        self.origin = Origin(str(path), np.arange(self.count))

    def array(self, key: str) -> NDArray[Any]:
        if key not in self.arrays:
            raise ExidError(f"{self.path}: there is no `{key}`. Its keys are {listing(self.keys)}")
        return self.arrays[key]

    def shaped(self, key: str, width: int) -> NDArray[Any]:
        array = self.array(key)
        if array.shape[:1] != (self.count,) or array.size != self.count * width:
            wanted = (self.count, width) if width > 1 else (self.count,)
            raise ExidError(f"{self.path}: `{key}` has shape {array.shape}, but needs {wanted}")
        return array.reshape(self.count, width)

    def numbers(self, key: str, width: int = 1) -> Doubles:
        array = self.shaped(key, width)
        if array.dtype.kind not in "biuf":
            raise ExidError(f"{self.path}: `{key}` must hold numbers, not {array.dtype}")
        return array.astype(np.float64)

    def identifiers(self, key: str) -> Doubles:
        values = self.shaped(key, 1)[:, 0]
        return np.where(values != values, np.nan, np.unique(values, return_inverse=True)[1])


def read_states(
    path: Path, schema: Schema, decimal: str | None, keep: Sequence[str]
) -> tuple[Origin, Doubles, dict[str, list[str]]]:
    """The states, and the text of the arrays to keep."""
    archive = _Archive(path, ["observations", *keep])
    kept = {key: [str(value) for value in archive.shaped(key, 1)[:, 0]] for key in keep}
    return archive.origin, archive.numbers("observations", schema.size), kept


def read_decisions(path: Path, schema: Schema, options: LogOptions) -> Rows:
    archive = _Archive(path, ["observations", key := options.action or "actions"])
    states = archive.numbers("observations", schema.size)
    actions = archive.numbers(key, len(schema.components) or 1)
    return Rows(archive.origin, states, actions, np.zeros(archive.count), names={"rewards": ""})


def read_outline(path: Path, options: LogOptions) -> Outline:
    archive = _Archive(path, ["observations", actions := options.action or "actions"])
    if not archive.count:
        raise ExidError(f"{path}: the log has no rows")

    def columns(key: str, stem: str) -> list[Column]:
        return [
            Column(f"{stem}_{at}", values[~np.isnan(values)], missing=int(np.isnan(values).sum()))
            for at, values in enumerate(archive.numbers(key, archive.array(key)[0].size).T)
        ]

    entries = columns("observations", "obs")
    return Outline(entries, columns(actions, "action"), archive.count, is_vector=True)


def read_rows(path: Path, schema: Schema, options: LogOptions) -> Rows:
    required = {"rewards": options.cost or options.reward or "rewards", "terminated": "terminals"}
    required |= {"steps": options.step} if options.step else {}
    optional = {"truncated": "timeouts", "steps": "step", "propensities": "propensities"}
    actions, episode = options.action or "actions", options.episode or "episode"
    keys = ["observations", "next_observations", actions, episode]
    archive = _Archive(path, [*keys, *required.values(), *optional.values()])
    singles = {field: key for field, key in optional.items() if key in archive.arrays} | required
    has_next, has_episodes = "next_observations" in archive.arrays, episode in archive.arrays
    return Rows(
        archive.origin,
        states=archive.numbers("observations", schema.size),
        actions=archive.numbers(actions, len(schema.components) or 1),
        next_states=archive.numbers("next_observations", schema.size) if has_next else None,
        episodes=archive.identifiers(episode) if has_episodes or options.episode else None,
        names=singles | {"episodes": episode},
        skipped={},
        warnings=(),
        **{field: archive.numbers(key)[:, 0] for field, key in singles.items()},
    )
