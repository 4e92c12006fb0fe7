"""The one training loop. It sees losses and nothing else: no simulator, and no score."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Protocol, TypeVar

import numpy as np
import torch

from exid_rules.core.arrays import Ints
from exid_rules.core.errors import ExidError
from exid_trainer.nn.context import Context
from exid_trainer.nn.losses import Loss
from exid_trainer.nn.perceptron import Perceptron

BatchT = TypeVar("BatchT")
# What a step minimised, under the key "loss", and any other figures worth recording.
Figures = dict[str, Loss | float]

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8
_RECORDS_PER_RUN = 100
_VALUES_PER_GATHER = 200_000


class Trainable(Protocol):
    parameters: torch.Tensor
    gradient: torch.Tensor


class Adam:
    """Adam (Kingma and Ba, 2015) on each network's flat parameters. It is written out because
    `torch.optim` spends longer on its bookkeeping than these few operations take."""

    changing = "parameters", "means", "squares", "count"

    def __init__(self, networks: Sequence[Trainable]) -> None:
        self.parameters = [network.parameters for network in networks]
        self.gradients = [network.gradient for network in networks]
        self.means, self.squares = ([*map(torch.zeros_like, self.parameters)] for _ in range(2))
        self.count = 0
        # As a tensor, since torch would make one from the number at every step.
        self._epsilon = self.parameters[0].new_full((), _EPSILON)

    def step(self, rate: float) -> None:
        self.count += 1
        unbiasing = math.sqrt(1 - _BETA_2**self.count)
        size = rate * unbiasing / (1 - _BETA_1**self.count)
        for weights, gradient, mean, square in zip(
            self.parameters, self.gradients, self.means, self.squares, strict=True
        ):
            mean.lerp_(gradient, 1 - _BETA_1)
            square.lerp_(gradient * gradient, 1 - _BETA_2)
            weights.addcdiv_(mean, square.sqrt().add_(self._epsilon, alpha=unbiasing), value=-size)

    @property
    def is_finite(self) -> bool:
        """Adam's averages count too: once one overflows, its weight stops moving without a sign."""
        return all(part.isfinite().all() for part in (*self.parameters, *self.squares))


@contextmanager
def without_subnormals() -> Iterator[None]:
    """The averages of idle units decay into subnormal numbers, which are slow. Rules must not be
    evaluated inside, since a test against 0 could change."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def at_full_speed() -> Iterator[None]:
    with without_subnormals(), torch.inference_mode():
        yield


def drawn_rows(rng: np.random.Generator, among: int, size: int, width: int) -> Iterator[Ints]:
    """The rows of many batches at a time, since gathering them one batch at a time is slow."""
    batches = max(1, min(100, _VALUES_PER_GATHER // (size * max(1, width))))
    while True:
        yield rng.integers(among, size=batches * size)


class Diverged(ExidError):
    """The same inputs would only diverge again, so no checkpoint is worth keeping."""


def diverged(stage: str, step: int) -> Diverged:
    return Diverged(
        f"{stage} diverged by step {step}, so there is no policy to save. "
        "Try a lower learning rate, or the default scaling of states and rewards"
    )


def fit(
    stage: str,
    networks: Sequence[Perceptron],
    take_step: Callable[[BatchT, int], Figures],
    batches: Iterator[BatchT],
    context: Context,
    *,
    steps: int,
    rate: float,
    decay: bool,
    owner: object = None,
) -> list[dict[str, float]]:
    """Take exactly `steps` steps. Returns the figures of about a hundred, the last among them.

    `take_step` sets each network's gradient, through its `backward`. `owner` holds whatever else
    a step changes, as `checkpoints.py` describes.
    """
    descent, records = Adam(networks), list[dict[str, float]]()
    interval, parts = max(1, steps // _RECORDS_PER_RUN), (descent, records, owner)
    with at_full_speed():
        done = context.checkpoints.restore(stage, parts)
        for step, batch in zip(
            range(done + 1, steps + 1), islice(batches, done, None), strict=False
        ):
            latest = take_step(batch, step)
            descent.step(rate * (1 + math.cos(math.pi * (step - 1) / steps)) / 2 if decay else rate)
            if step % interval == 0 or step == steps:
                record = {
                    k: v.value().item() if isinstance(v, Loss) else v for k, v in latest.items()
                }
                if not (descent.is_finite and all(map(math.isfinite, record.values()))):
                    raise diverged(stage, step)
                records.append({"step": step, **record})
                context.progress(stage, step, steps)
            context.checkpoints.keep(stage, step, steps, parts)
    return records
