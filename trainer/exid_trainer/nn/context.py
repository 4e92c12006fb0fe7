"""What one piece of training runs under: its settings, device, random streams and progress."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from exid_rules.core.errors import ExidError, first_line
from exid_rules.core.version import __version__
from exid_rules.runtime.manifest import Manifest
from exid_trainer.config.settings import Settings
from exid_trainer.data.seeds import stream
from exid_trainer.nn.checkpoints import Checkpoints

# Called with a stage's name, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Context:
    settings: Settings
    seed: int
    device: torch.device
    progress: Progress
    checkpoints: Checkpoints = field(default_factory=Checkpoints)

    def rng(self, purpose: str) -> np.random.Generator:
        return stream(self.seed, purpose)

    def steps(self, stage: str, count: int, parts: Sequence[Any]) -> Iterator[int]:
        """From 1 to `count`, or on from a checkpoint of `parts`."""
        for step in range(self.checkpoints.restore(stage, parts) + 1, count + 1):
            yield step
            self.checkpoints.keep(stage, step, count, parts)

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return on_device(array, self.device)


def on_device(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """With real numbers as float32. CUDA copies the array aside, so nothing waits for the GPU."""
    array = np.asarray(array, np.float32 if array.dtype.kind == "f" else None, order="C")
    tensor = torch.from_numpy(array if array.flags.writeable else array.copy())
    return tensor.to(device, non_blocking=device.type == "cuda")


def how_made(method: str, preset: str, seed: int, settings: Settings) -> Manifest:
    versions = {name: version(name) for name in ("numpy", "torch")}
    return {
        "method": method,
        "preset": preset,
        "seed": int(seed),
        "settings": settings.flat(),
        "versions": {"exid-rules": __version__, **versions},
    }


@contextmanager
def running(settings: Settings, seed: int, progress: Progress | None) -> Iterator[Context]:
    if not isinstance(seed, Integral) or seed < 0:
        raise ExidError(f"the seed must be a whole number of at least 0, not {seed!r}")
    try:
        device = torch.device(settings.device)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = first_line(error)
        raise ExidError(f"the device {settings.device!r} cannot be used: {cause}") from error
    threads = torch.get_num_threads()
    torch.set_num_threads(settings.threads)
    try:
        with threadpool_limits(settings.threads, "blas"):
            yield Context(settings, int(seed), device, progress or (lambda *_: None))
    finally:
        torch.set_num_threads(threads)
