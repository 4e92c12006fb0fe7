"""The convolutions through which a network sees a picture, in NumPy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from exid_rules.core.arrays import Floats

Pair = tuple[int, int]


class Geometry(NamedTuple):
    """Of one convolution, along the rows and the columns."""

    strides: Pair
    padding: Pair
    """The zeros on each side: just enough for every cell to be seen."""
    sides: Pair
    """Of its output."""


def geometry_of(sides: Sequence[int], kernel: Sequence[int]) -> Geometry:
    """A kernel moves by half its size."""

    def along(side: int, size: int) -> tuple[int, int, int]:
        stride = max(1, size // 2)
        padding = (-(side - size) % stride + 1) // 2
        return stride, padding, (side + 2 * padding - size) // stride + 1

    return Geometry(*zip(along(sides[0], kernel[0]), along(sides[1], kernel[1]), strict=True))


def encoded(
    pictures: Floats,
    convolutions: Sequence[tuple[Floats, Floats]],
    activation: Callable[[Floats], Floats],
) -> Floats:
    """From (n, channels, rows, columns). Each weight is (outputs, channels, rows, columns)."""
    for weight, bias in convolutions:
        (down, across), (above, beside), _ = geometry_of(pictures.shape[2:], weight.shape[2:])
        if above or beside:
            pictures = np.pad(pictures, ((0, 0), (0, 0), (above, above), (beside, beside)))
        windows = sliding_window_view(pictures, weight.shape[2:], axis=(2, 3))
        sums = np.tensordot(windows[:, :, ::down, ::across], weight, ((1, 4, 5), (1, 2, 3)))
        pictures = activation(sums + bias).transpose(0, 3, 1, 2)
    return pictures.reshape(len(pictures), int(np.prod(pictures.shape[1:])))
