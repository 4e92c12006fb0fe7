"""The convolutions at the front of a network that sees a picture, with their backward pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from exid_rules.core.arrays import Ints
from exid_rules.runtime.encoder import Geometry, geometry_of

Layers = Sequence[tuple[Tensor, Tensor]]
# Past `_LARGE` cells on a side the first kernel is 8 wide, and past `_SMALL` each one is 4 wide.
_SMALL, _LARGE = 12, 64
_FIRST_CHANNELS, _LATER_CHANNELS = 16, 32


@dataclass(frozen=True)
class Encoder:
    """Puts the features of a picture in its place among the inputs."""

    start: int
    shape: tuple[int, ...]
    """Channels, rows and columns."""
    kernels: tuple[tuple[int, ...], ...]
    """The shape of each weight."""

    @classmethod
    def of(cls, picture: Ints) -> "Encoder | None":
        """For a `Scaling.picture`. A picture is halved until it is small, and a small one gets one
        3 by 3 convolution."""
        if not len(picture):
            return None
        start, *shape = picture.tolist()
        channels, *sides = shape
        kernels: list[tuple[int, ...]] = []
        while not kernels or max(sides) > _SMALL:
            sizes = [8 if side > _LARGE else 4 if side > _SMALL else min(side, 3) for side in sides]
            kernels.append((_LATER_CHANNELS if kernels else _FIRST_CHANNELS, channels, *sizes))
            channels, sides = kernels[-1][0], list(geometry_of(sides, sizes).sides)
        return cls(start, tuple(shape), tuple(kernels))

    @cached_property
    def geometries(self) -> list[Geometry]:
        found: list[Geometry] = []
        for kernel in self.kernels:
            found.append(geometry_of(found[-1].sides if found else self.shape[1:], kernel[2:]))
        return found

    @cached_property
    def cells(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def features(self) -> int:
        return self.kernels[-1][0] * math.prod(self.geometries[-1].sides)

    def swapped(self, values: Tensor, width: int, part: Tensor) -> Tensor:
        """With `part` in the place of the `width` columns that stand for the picture."""
        return torch.cat([values[:, : self.start], part, values[:, self.start + width :]], 1)

    def forward(
        self, inputs: Tensor, layers: Layers, activate: Callable[[Tensor], Tensor]
    ) -> list[Tensor]:
        """The picture, each convolution's output, and then the inputs of the plain layers."""
        maps = [inputs[:, self.start : self.start + self.cells].reshape(-1, *self.shape)]
        for (weight, bias), (strides, padding, _) in zip(layers, self.geometries, strict=True):
            maps.append(activate(torch.conv2d(maps[-1], weight, bias, strides, padding)))
        return [*maps, self.swapped(inputs, self.cells, maps[-1].flatten(1))]

    def backward(
        self,
        grad: Tensor,
        maps: Sequence[Tensor],
        layers: Layers,
        gradients: Layers,
        through_activation: Callable[[Tensor, Tensor], Tensor],
    ) -> None:
        """Fills `gradients`, from that of the plain layers' inputs."""
        grad = grad[:, self.start : self.start + self.features].reshape(maps[-1].shape)
        for at in reversed(range(len(layers))):
            (weight, bias), (strides, padding, _) = layers[at], self.geometries[at]
            grad, *own = torch.ops.aten.convolution_backward(
                *(through_activation(grad, maps[at + 1]), maps[at], weight, bias.shape),
                *(strides, padding, (1, 1), False, (0, 0), 1, (at > 0, True, True)),
            )
            for place, found in zip(gradients[at], own, strict=True):
                place.copy_(found)
