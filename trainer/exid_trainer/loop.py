"""The one training loop. It sees losses and nothing else: no simulator, and no score."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from exid_rules.errors import ExidError
from exid_trainer.context import Context
from exid_trainer.perceptron import Perceptron

BatchT = TypeVar("BatchT")
# The loss to minimise, under the key "loss", and any other figures worth recording.
Figures = dict[str, Tensor | float]

_RECORDS_PER_RUN = 100


class Descent:
    """Adam on some networks."""

    def __init__(self, networks: Sequence[Perceptron], rate: float) -> None:
        self.networks = networks
        self.optimiser = torch.optim.Adam([n.parameters for n in networks], rate, fused=True)

    def step(self, loss: Tensor) -> None:
        torch.autograd.backward(loss)
        for network in self.networks:
            network.backward()
        self.optimiser.step()

    @property
    def is_finite(self) -> bool:
        """Adam's averages count too: once one overflows, its weight stops moving without a sign."""
        averages = [state["exp_avg_sq"] for state in self.optimiser.state.values()]
        return all(part.isfinite().all() for part in (*self.optimiser.state, *averages))


def fit(
    stage: str,
    networks: Sequence[Perceptron],
    figures: Callable[[BatchT, int], Figures],
    batches: Iterator[BatchT],
    context: Context,
    *,
    steps: int,
    rate: float,
    decay: bool,
) -> list[dict[str, float]]:
    """Take exactly `steps` steps. Returns the figures of about a hundred, the last among them."""
    descent, records = Descent(networks, rate), []
    interval = max(1, steps // _RECORDS_PER_RUN)
    for step, batch in zip(range(1, steps + 1), batches, strict=False):
        if decay:
            share = (1 + math.cos(math.pi * (step - 1) / steps)) / 2
            descent.optimiser.param_groups[0]["lr"] = rate * share
        latest = figures(batch, step)
        descent.step(torch.as_tensor(latest["loss"]))
        if step % interval == 0 or step == steps:
            record = {k: v.item() if isinstance(v, Tensor) else v for k, v in latest.items()}
            if not (descent.is_finite and all(map(math.isfinite, record.values()))):
                raise ExidError(
                    f"{stage} diverged by step {step}, so there is no policy to save. "
                    "Try a lower learning rate, or the default scaling of states and rewards"
                )
            records.append({"step": step, **record})
            context.progress(stage, step, steps)
    return records
