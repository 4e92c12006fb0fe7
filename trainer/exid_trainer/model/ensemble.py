"""Small networks for what an additive model misses: kinks, caps and products of many causes.

The networks of all folds train side by side, as batched matrices. Each is a ridge regression plus
two hidden layers on what that leaves, so that it extrapolates along a line.
"""

from dataclasses import dataclass
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import torch
from torch import Tensor

from exid_rules.core.arrays import Doubles, Floats, Mask
from exid_trainer.nn.loop import Adam, without_subnormals

_BATCH, _RATE, _DECAY = 96, 1e-2, 0.02
_STRETCH, _PATIENCE, _CHECKED_ROWS = 50, 3, 1500
# The weights that are kept are a running mean, over this share of the steps so far.
_AVERAGED = 0.1


@dataclass(frozen=True)
class Ensemble:
    layers: list[tuple[Floats, Floats]]
    """Each is (nets, inputs, outputs) weights and (nets, 1, outputs) biases. The line is last."""

    def __call__(self, inputs: Floats) -> Floats:
        """The networks' mean."""
        values = inputs
        for weight, bias in self.layers[:-2]:
            values = values @ weight
            values += bias
            np.maximum(values, 0, out=values)
        (weight, bias), (slopes, constant) = self.layers[-2:]
        return (values @ weight + bias + inputs @ slopes + constant).mean(axis=0)[:, 0]

    def nets(self, which: slice) -> "Ensemble":
        return Ensemble([(weight[which], bias[which]) for weight, bias in self.layers])


def _line(inputs: Floats, values: Doubles, is_flag: bool) -> Doubles:
    """The slopes, then the constant. A flag gets only its log-odds."""
    if is_flag:
        odds = (values.sum() + 0.5) / ((1 - values).sum() + 0.5)
        return np.r_[np.zeros(inputs.shape[1]), np.log(odds)]
    design = np.c_[inputs, np.ones(len(values))]
    gram = design.T @ design + np.diag(np.r_[np.full(inputs.shape[1], 1e-2), 0])
    return np.linalg.solve(gram, design.T @ values).astype(float)


def train_ensemble(
    inputs: Floats,
    values: Doubles,
    is_flag: bool,
    taught: Mask,
    *,
    width: int,
    steps: int,
    rng: np.random.Generator,
) -> Ensemble:
    """`values` and `taught` are (nets, rows). The rows that one is not taught stop them all."""
    nets, pairs = len(taught), list(pairwise((inputs.shape[1], width, width, 1)))
    lines = [_line(inputs[own], v[own], is_flag) for v, own in zip(values, taught, strict=True)]
    line = np.array(lines)[..., None]
    base = (inputs @ line[:, :-1] + line[:, -1:])[..., 0]
    unit = 1 if is_flag else float((values - base).std()) + 1e-9
    x = torch.from_numpy(inputs)
    wanted, start = (
        torch.tensor(each, dtype=torch.float32)
        for each in (values if is_flag else (values - base) / unit, base)
    )
    shapes = [(nets, rows, b) for a, b in pairs for rows in (a, 1)]
    reaches = [1.5 / np.sqrt(a) * (b > 1) for a, b in pairs for _ in range(2)]
    first = [rng.uniform(-r, r, shape).ravel() for r, shape in zip(reaches, shapes, strict=True)]
    flat = torch.tensor(np.concatenate(first), dtype=torch.float32)

    def layers(source: Tensor) -> list[Tensor]:
        parts = source.split([len(each) for each in first])
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    def loss(arrays: list[Tensor], rows: Tensor) -> Tensor:
        outputs = x[rows]
        for at in range(0, len(arrays), 2):
            outputs = torch.baddbmm(arrays[at + 1], outputs.relu() if at else outputs, arrays[at])
        outputs, own = outputs[..., 0], wanted.gather(1, rows)
        if is_flag:
            logits = outputs + start.gather(1, rows)
            return torch.nn.functional.binary_cross_entropy_with_logits(
                logits, own, reduction="none"
            )
        return (outputs - own).square()

    def drawn(among: Mask, count: int) -> Tensor:
        rows = [rng.choice(np.flatnonzero(own) if own.any() else [0], count) for own in among]
        return torch.from_numpy(np.stack(rows))

    gradient, average = torch.zeros_like(flat), flat.clone()
    arrays = [each.requires_grad_() for each in (part.detach() for part in layers(flat))]
    descent = Adam([SimpleNamespace(parameters=flat, gradient=gradient)])
    held, is_checked = drawn(~taught, _CHECKED_ROWS), torch.from_numpy(~taught.all(axis=1))
    best, kept, worse, stretch = np.inf, average, 0, min(steps, _STRETCH)
    with without_subnormals():
        while descent.count < steps and worse < _PATIENCE:
            for rows in drawn(taught, stretch * _BATCH).split(_BATCH, dim=1):
                grads = torch.autograd.grad(loss(arrays, rows).mean(), arrays)
                torch.cat([each.ravel() for each in grads], out=gradient)
                step = descent.count + 1
                descent.step(rate := _RATE * min(1, step / 20) * max(0.05, 1 - step / steps))
                average.lerp_(flat.mul_(1 - rate * _DECAY), min(1, 1 / (_AVERAGED * step)))
            found = float(loss(layers(average), held)[is_checked].mean())
            worse = 0 if found < 0.99 * best else worse + 1
            if found < best:
                best, kept = found, average.clone()
    *hidden, weight, bias = (each.numpy() for each in layers(kept))
    parts = [*hidden, weight * unit, bias * unit, line[:, :-1], line[:, -1:]]
    single = [part.astype(np.float32) for part in parts]
    return Ensemble(list(zip(single[::2], single[1::2], strict=True)))
