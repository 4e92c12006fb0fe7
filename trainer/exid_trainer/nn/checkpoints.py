"""Keeps what each stage of training has reached, so that a run can go on after any interruption.

A stage hands over its *parts*: tensors, arrays, random generators, lists of records, and objects
whose classes name in `changing` the attributes that a step changes. Such an object's `restored`
method, if it has one, is called once they are put back.
"""

import hashlib
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError

from exid_rules.core.errors import ExidError
from exid_rules.core.files import naming, read_bytes, replace_file
from exid_rules.runtime.folder import MOST_WEIGHT_BYTES

SECONDS_BETWEEN = 1.0
# Large networks are written less often, so that writing takes at most this share of the time.
_MOST_SHARE = 0.025
_NOTES = "notes"


def _places(parts: Sequence[Any]) -> Iterator[tuple[Any, str | None]]:
    """Each container of state, or each owner with the name of a plain number in it."""
    for part in parts:
        if isinstance(part, list | tuple) and part and not isinstance(part[0], dict):
            yield from _places(part)
        elif isinstance(part, torch.Tensor | np.ndarray | np.random.Generator | list):
            yield part, None
        elif part is not None:
            for name in (n for kind in type(part).__mro__ for n in vars(kind).get("changing", ())):
                value = getattr(part, name)
                yield from [(part, name)] if isinstance(value, int | float) else _places([value])
            yield part, "restored"


class Checkpoints:
    """With no `path`, nothing is kept. `head` says what the run was started with."""

    def __init__(self, path: Path | None = None, head: Mapping[str, Any] | None = None) -> None:
        self.path, self.head = path, head or {}
        self._stages: dict[str, dict[str, Any]] = {}
        self._arrays: dict[str, Any] = {}
        self._due = time.monotonic() + SECONDS_BETWEEN

    @classmethod
    def read(cls, path: Path) -> "Checkpoints":
        data = read_bytes(path, MOST_WEIGHT_BYTES)
        try:
            arrays = safetensors.numpy.load(data)
            if arrays.pop("sha256").tobytes() != _digest(arrays):
                raise ValueError("it has changed")
            notes = json.loads(arrays.pop(_NOTES).tobytes())
            found = cls(path, dict(notes["head"]))
            found._stages, found._arrays = notes["stages"], arrays
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            raise ExidError(
                f"{path}: the file is damaged. Start again with `--overwrite`"
            ) from error
        return found

    def restore(self, stage: str, parts: Sequence[Any]) -> int:
        """Puts the parts back as they were kept. Returns how many steps were done by then."""
        if (kept := self._stages.get(stage)) is None:
            return 0
        for at, (part, name) in enumerate(list(_places(parts))):
            value = kept["values"][at]
            if name == "restored":
                getattr(part, name, lambda: None)()
            elif name:
                setattr(part, name, value)
            elif isinstance(part, np.random.Generator):
                part.bit_generator.state = value
            elif isinstance(part, torch.Tensor):
                part.detach().copy_(torch.tensor(self._arrays[f"{stage} {at}"]))
            else:
                part[:] = self._arrays.get(f"{stage} {at}", value)
        return int(kept["step"])

    def keep(self, stage: str, step: int, steps: int, parts: Sequence[Any]) -> None:
        """Called after each step."""
        if self.path is None or (step < steps and time.monotonic() < self._due):
            return
        values: list[Any] = []
        for at, (part, name) in enumerate(_places(parts)):
            value = None
            if name:
                value = None if name == "restored" else getattr(part, name)
            elif isinstance(part, np.random.Generator):
                value = part.bit_generator.state
            elif isinstance(part, list):
                value = list(part)
            else:
                array = part.detach().cpu().numpy() if isinstance(part, torch.Tensor) else part
                self._arrays[f"{stage} {at}"] = array.copy()
            values.append(value)
        self._stages[stage] = {"step": step, "values": values}
        if (started := time.monotonic()) >= self._due:
            self._write(self.path)
            now = time.monotonic()
            self._due = now + SECONDS_BETWEEN * max(1, (now - started) / _MOST_SHARE)

    def store(self, name: str, data: bytes) -> None:
        """For what is made once and never changes. It is written with the next step that is."""
        if self.path:
            self._arrays[f"stored {name}"] = np.frombuffer(data, np.uint8)

    def stored(self, name: str) -> bytes | None:
        array = self._arrays.get(f"stored {name}")
        return None if array is None else array.tobytes()

    def _write(self, path: Path) -> None:
        notes = json.dumps({"head": self.head, "stages": self._stages}).encode()
        arrays = self._arrays | {_NOTES: np.frombuffer(notes, np.uint8)}
        arrays["sha256"] = np.frombuffer(_digest(arrays), np.uint8)
        with naming(path.parent):
            path.parent.mkdir(exist_ok=True)
        replace_file(path, safetensors.numpy.save(arrays))


def _digest(arrays: dict[str, Any]) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.digest()
