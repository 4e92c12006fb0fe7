"""Losses that bring their own gradient.

On networks this small, autograd's bookkeeping costs more than the arithmetic. So each loss gives
its definition, which is worked out only when it is recorded, and its gradient in closed form. The
tests compare the two with autograd.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

# Far enough below any score to leave no chance, and finite, so that 0 times it is 0.
FORBIDDEN_SCORE = -1e9


@dataclass(slots=True)
class Loss:
    value: Callable[[], Tensor]
    gradient: Tensor
    """With respect to the network's outputs."""

    def plus(self, other: "Loss", weight: float = 1) -> "Loss":
        """`other` may be on further rows of the same pass too."""
        if (rows := self.gradient.shape[0]) == other.gradient.shape[0]:
            gradient = self.gradient.add(other.gradient, alpha=weight)
        else:
            gradient = other.gradient * weight
            gradient[:rows].add_(self.gradient)
        return Loss(lambda: self.value() + weight * other.value(), gradient)


def cross_entropy(scores: Tensor, labels: Tensor) -> Loss:
    """mean(−Σ labels · log softmax(scores)). A row of labels may add up to any weight, or to 0."""
    count = scores.shape[0]
    gradient = scores.softmax(1).mul_(labels.sum(1, keepdim=True)).sub_(labels).div_(count)
    return Loss(lambda: -(labels * scores.log_softmax(1)).sum() / count, gradient)


def distance_loss(outputs: Tensor, wanted: Tensor, weights: Tensor) -> Loss:
    """½ · mean(Σ weight · (output − wanted)²)"""
    count, gaps = len(outputs), outputs - wanted
    return Loss(lambda: 0.5 * (weights * gaps.square()).sum() / count, weights * gaps / count)


def huber_loss(outputs: Tensor, wanted: Tensor, weights: Tensor | float, knee: float) -> Loss:
    """Huber's loss over `knee`: a miss past that has a slope of 1."""
    count, gaps = len(outputs), outputs - wanted
    slopes = (gaps / knee).clamp(-1, 1)
    pulls = weights * slopes
    return Loss(lambda: (pulls * (gaps - slopes * knee / 2)).sum() / count, pulls / count)


def squared_error(q: Tensor, taken: Tensor, targets: Tensor) -> Loss:
    """½ · mean((Q(s, a) − target)²), where `taken` is a one-hot."""
    count, errors = q.shape[0], (q - targets).mul_(taken)
    return Loss(lambda: 0.5 * errors.square().sum() / count, errors / count)
