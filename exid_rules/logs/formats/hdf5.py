"""HDF5, in the layout of D4RL, of d3rlpy or of Minari."""

import io
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError, first_line, missing_extra
from exid_rules.logs.formats.episodes import Episode, from_minari, joined, numbered
from exid_rules.logs.formats.sizes import MOST_BYTES, MOST_VALUES, check_size
from exid_rules.logs.formats.source import Source

_MINARI_KEYS = ("observations", "actions", "rewards", "terminations", "truncations")
_MOST_DEPTH = 10
_JPEG = b"\xff\xd8\xff\xe0"


def read_arrays(source: Source, wanted: Collection[str]) -> dict[str, Any]:
    try:
        import h5py
    except ImportError as error:
        raise missing_extra(f"{source.name}: HDF5", "hdf5") from error
    data = io.BytesIO(source.contents())
    try:
        with h5py.File(data, "r") as file:
            return _Reader(source.name, h5py).arrays(file, wanted)
    except ExidError:
        raise
    # Damage shows as any of the errors that h5py maps those of its C library to.
    except Exception as error:
        raise ExidError(f"{source.name}: not a whole HDF5 log: {first_line(error)}") from error


class _Reader:
    def __init__(self, name: str, h5py: Any) -> None:
        self.name, self.h5py = name, h5py
        self.values = self.size = 0

    def arrays(self, file: Any, wanted: Collection[str]) -> dict[str, Any]:
        keys = list(file)
        if groups := numbered(keys, "episode_"):
            episodes = (self.child(file, name) for name in groups)
            return joined(
                [from_minari({k: self.read(e, k) for k in _MINARI_KEYS}) for e in episodes]
            )
        if "num_episodes" in keys:
            count = int(self.read(file, "num_episodes"))
            return joined([self._from_d3rlpy(file, number) for number in range(count)])
        arrays = {key: self.read(file, key) if key in wanted else None for key in keys}
        # d3rlpy 1 marks every episode's end, terminal or not.
        if "episode_terminals" in keys and "timeouts" not in keys:
            arrays["timeouts"] = self.read(file, "episode_terminals")
        return arrays

    def _from_d3rlpy(self, file: Any, number: int) -> Episode:
        """It has as many observations as steps, and one flag for the whole episode."""
        episode = {key: self.read(file, f"{key}_{number}") for key in ("actions", "rewards")}
        is_last = np.arange(steps := len(episode["rewards"])) == steps - 1
        stem = f"observations_{number}"
        parts = [stem] if stem in file else numbered(file, f"{stem}_") or [stem]
        return episode | {
            "observations": tuple(self.read(file, part) for part in parts),
            "terminals": is_last & bool(self.read(file, f"terminated_{number}")),
        }

    def child(self, group: Any, key: str) -> Any:
        """Nothing is followed into another file."""
        if key not in group:
            raise KeyError(f"there is no `{key}`")
        if isinstance(group.get(key, getlink=True), self.h5py.HardLink):
            child = group[key]
            if not (getattr(child, "is_virtual", False) or getattr(child, "external", None)):
                return child
        raise ExidError(f"{self.name}: `{key}` is a link to data elsewhere, which is not followed")

    def read(self, group: Any, key: str, depth: int = 0) -> Any:
        node = self.child(group, key)
        if isinstance(node, self.h5py.Group):
            if depth > _MOST_DEPTH or not len(node):
                raise ValueError(f"`{key}` is empty, or nested too deep")
            self._count(1000 * len(node), 0)
            parts = {name: self.read(node, name, depth + 1) for name in node}
            return tuple(parts[name] for name in numbered(parts, "_index_")) or parts
        self._count(math.prod(max(1, length) for length in node.shape), node.dtype.itemsize)
        values = np.asarray(node[()])
        if values.ndim == 2 and values.dtype == np.uint8 and values[:1, :4].tobytes() == _JPEG:
            # Minari stores its pictures side by side if they pack to one length.
            return np.fromiter(values, object)
        return values

    def _count(self, values: int, each: int) -> None:
        self.values, self.size = self.values + values, self.size + values * each
        check_size(self.name, self.values, MOST_VALUES, "values")
        check_size(self.name, self.size, MOST_BYTES, "bytes")
