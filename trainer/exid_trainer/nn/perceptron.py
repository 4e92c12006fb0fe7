"""The network that every learner trains.

Its backward pass is written out, from a loss's gradient to one flat gradient that the optimiser
takes whole.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from exid_rules.runtime.network import SELU_ALPHA, SELU_SCALE, Network
from exid_rules.runtime.scaler import Scaling
from exid_trainer.nn.convolutions import Encoder

_aten = torch.ops.aten
# Each activation, in place, and the gradient before it from the gradient after it and its output.
_ACTIVATIONS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]] = {
    "relu": (torch.relu_, lambda grad, out: _aten.threshold_backward.default(grad, out, 0)),
    "selu": (
        torch.selu_,
        lambda grad, out: _aten.elu_backward.default(grad, SELU_ALPHA, SELU_SCALE, 1, True, out),
    ),
}


def _fans(sizes: Sequence[int], encoder: Encoder | None) -> list[tuple[int, int]]:
    """The inputs of each unit, and the units, of each convolution and then of each plain layer."""
    if encoder is None:
        return list(pairwise(sizes))
    plain = pairwise([sizes[0] - encoder.cells + encoder.features, *sizes[1:]])
    return [*((math.prod(kernel[1:]), kernel[0]) for kernel in encoder.kernels), *plain]


class Perceptron:
    changing = ("parameters",)

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        parameters: Tensor,
        encoder: Encoder | None = None,
    ) -> None:
        self.encoder = encoder
        self.sizes = tuple(sizes)
        self.activation = activation
        self.parameters = parameters
        self.gradient = torch.zeros_like(parameters)
        self.convolutions, self.layers = self._as_layers(parameters)
        self._convolution_gradients, self._gradients = self._as_layers(self.gradient)
        self._activate, self._through_activation = _ACTIVATIONS[activation]
        self._transposed = [weight.T for weight, _ in self.layers]
        self._tracked: list[Tensor] = []

    @classmethod
    def new(
        cls,
        sizes: Sequence[int],
        activation: str,
        rng: np.random.Generator,
        device: torch.device,
        encoder: Encoder | None = None,
    ) -> "Perceptron":
        """Started as torch's own linear layers are, but from our generator, on any device."""
        parts = [
            rng.uniform(-1, 1, (a + 1) * b) / np.sqrt(max(a, 1)) for a, b in _fans(sizes, encoder)
        ]
        flat = torch.tensor(np.concatenate(parts)).float().to(device)
        return cls(sizes, activation, flat, encoder)

    @classmethod
    def from_network(cls, network: Network, device: torch.device) -> "Perceptron":
        sizes = [network.scaling.width, *(len(bias) for _, bias in network.layers)]
        layers = *network.convolutions, *network.layers
        flat = np.concatenate([array.ravel() for layer in layers for array in layer])
        encoder = Encoder.of(network.scaling.picture) if network.convolutions else None
        return cls(sizes, network.activation, torch.tensor(flat, device=device), encoder)

    def to_network(self, scaling: Scaling) -> Network:
        convolutions, layers = (
            tuple((weight.numpy(), bias.numpy()) for weight, bias in part)
            for part in self._as_layers(self.parameters.cpu().clone())
        )
        return Network(scaling, layers, self.activation, convolutions)

    def copy(self) -> "Perceptron":
        return Perceptron(self.sizes, self.activation, self.parameters.clone(), self.encoder)

    def mean_of_heads(self, heads: int) -> "Perceptron":
        """A network whose outputs are the means of this one's, taken `heads` at a time."""
        last = (part.unflatten(-1, (-1, heads)).mean(-1) for part in self.layers[-1])
        parts = [
            *(part for layer in (*self.convolutions, *self.layers[:-1]) for part in layer),
            *last,
        ]
        sizes = *self.sizes[:-1], self.sizes[-1] // heads
        flat = torch.cat([part.ravel() for part in parts])
        return Perceptron(sizes, self.activation, flat, self.encoder)

    def _as_layers(self, flat: Tensor) -> tuple[list[tuple[Tensor, Tensor]], ...]:
        """The convolutions, and the plain layers."""
        fans, kernels = (
            _fans(self.sizes, self.encoder),
            self.encoder.kernels if self.encoder else (),
        )
        parts = iter(torch.split(flat, [size for a, b in fans for size in (a * b, b)]))
        shapes = *kernels, *fans[len(kernels) :]
        layers = [(next(parts).view(shape), next(parts)) for shape in shapes]
        return layers[: len(kernels)], layers[len(kernels) :]

    def _encoded(self, inputs: Tensor) -> list[Tensor]:
        """It ends with the inputs of the plain layers."""
        if self.encoder is None:
            return [inputs]
        return self.encoder.forward(inputs, self.convolutions, self._activate)

    def _forward(self, inputs: Tensor) -> list[Tensor]:
        values = self._encoded(inputs)
        for weight, bias in self.layers[:-1]:
            values.append(self._activate(torch.addmm(bias, values[-1], weight)))
        weight, bias = self.layers[-1]
        return [*values, torch.addmm(bias, values[-1], weight)]

    def __call__(self, inputs: Tensor) -> Tensor:
        return self._forward(inputs)[-1]

    def track(self, inputs: Tensor) -> Tensor:
        """Outputs for the next `backward`."""
        *self._tracked, outputs = self._forward(inputs)
        return outputs

    def backward(self, grad: Tensor) -> None:
        """Set `gradient`, from a loss's gradient with respect to the tracked outputs."""
        for index in reversed(range(len(self.layers))):
            (weight_grad, bias_grad), values = self._gradients[index], self._tracked.pop()
            torch.mm(values.T, grad, out=weight_grad)
            torch.sum(grad, 0, out=bias_grad)
            if index:
                grad = self._through_activation(grad.mm(self._transposed[index]), values)
        if self.encoder:
            self.encoder.backward(
                *(grad.mm(self._transposed[0]), self._tracked, self.convolutions),
                *(self._convolution_gradients, self._through_activation),
            )

    def slope(self, grad: Tensor) -> Tensor:
        """The loss's gradient with respect to the tracked inputs. It comes before `backward`.

        A picture's cells are left at 0."""
        for values, transposed in zip(self._tracked[::-1], self._transposed[:0:-1], strict=False):
            grad = self._through_activation(grad.mm(transposed), values)
        grad = grad.mm(self._transposed[0])
        if encoder := self.encoder:
            return encoder.swapped(grad, encoder.features, grad.new_zeros(len(grad), encoder.cells))
        return grad

    def with_dropout(
        self, inputs: Tensor, rate: float, passes: int, rng: np.random.Generator
    ) -> Tensor:
        """(passes, n, outputs), with hidden units dropped afresh in each pass."""
        values = self._encoded(inputs)[-1].expand(passes, -1, -1)
        for weight, bias in self.layers[:-1]:
            values = self._activate(values @ weight + bias)
            kept = torch.from_numpy(rng.random(values.shape, np.float32) >= rate)
            values = values * kept.to(values.device) / (1 - rate)
        weight, bias = self.layers[-1]
        return values @ weight + bias
