"""The network that every learner trains.

On networks this small, autograd's bookkeeping costs more than the arithmetic. So a loss is
differentiated by autograd only as far as the network's outputs, and the layers' backward pass is
written out here, into one flat gradient that the optimiser takes in a single fused step.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from exid_rules.policy.network import SELU_ALPHA, SELU_SCALE, Network
from exid_rules.policy.scaling import Scaling

_aten = torch.ops.aten
# Each activation, in place, and the gradient before it from the gradient after it and its output.
_ACTIVATIONS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]] = {
    "relu": (torch.relu_, lambda grad, out: _aten.threshold_backward.default(grad, out, 0)),
    "selu": (
        torch.selu_,
        lambda grad, out: _aten.elu_backward.default(grad, SELU_ALPHA, SELU_SCALE, 1, True, out),
    ),
}


class Perceptron:
    def __init__(self, sizes: Sequence[int], activation: str, parameters: Tensor) -> None:
        self.sizes = tuple(sizes)
        self.activation = activation
        self.parameters = parameters
        self.parameters.grad = torch.zeros_like(parameters)
        self.layers = self._as_layers(parameters)
        self._gradients = self._as_layers(self.parameters.grad)
        self._activate, self._through_activation = _ACTIVATIONS[activation]
        self._tracked: tuple[list[Tensor], Tensor] | None = None

    @classmethod
    def new(
        cls, sizes: Sequence[int], activation: str, rng: np.random.Generator, device: torch.device
    ) -> "Perceptron":
        """Started as torch's own linear layers are, but from our generator, on any device."""
        parts = [rng.uniform(-1, 1, (a + 1) * b) / np.sqrt(max(a, 1)) for a, b in pairwise(sizes)]
        return cls(sizes, activation, torch.tensor(np.concatenate(parts)).float().to(device))

    @classmethod
    def from_network(cls, network: Network, device: torch.device) -> "Perceptron":
        sizes = [network.scaling.width, *(len(bias) for _, bias in network.layers)]
        flat = np.concatenate([array.ravel() for layer in network.layers for array in layer])
        return cls(sizes, network.activation, torch.tensor(flat, device=device))

    def to_network(self, scaling: Scaling) -> Network:
        layers = tuple(
            (w.numpy(), b.numpy()) for w, b in self._as_layers(self.parameters.cpu().clone())
        )
        return Network(scaling, layers, self.activation)

    def copy(self) -> "Perceptron":
        return Perceptron(self.sizes, self.activation, self.parameters.clone())

    def _as_layers(self, flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(self.sizes)]
        parts = torch.split(flat, [rows * columns for rows, columns in shapes])
        blocks = [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]
        return [(block[:-1], block[-1]) for block in blocks]

    def _forward(self, inputs: Tensor) -> list[Tensor]:
        values = [inputs]
        for weight, bias in self.layers[:-1]:
            values.append(self._activate(torch.addmm(bias, values[-1], weight)))
        weight, bias = self.layers[-1]
        return [*values, torch.addmm(bias, values[-1], weight)]

    def __call__(self, inputs: Tensor) -> Tensor:
        """Outputs that no gradient flows through."""
        return self._forward(inputs)[-1]

    def track(self, inputs: Tensor) -> Tensor:
        """Outputs to build a loss from, once in each step."""
        *values, outputs = self._forward(inputs)
        self._tracked = values, outputs.requires_grad_()
        return outputs

    def backward(self) -> None:
        """After `loss.backward()`: carry the outputs' gradient on to `parameters.grad`."""
        if self._tracked is None or self._tracked[1].grad is None:
            raise RuntimeError("the loss does not depend on a tracked pass of this network")
        (values, _), grad, self._tracked = self._tracked, self._tracked[1].grad, None
        for index in reversed(range(len(self.layers))):
            weight_grad, bias_grad = self._gradients[index]
            torch.mm(values[index].T, grad, out=weight_grad)
            torch.sum(grad, dim=0, out=bias_grad)
            if index:
                grad = self._through_activation(grad @ self.layers[index][0].T, values[index])

    def with_dropout(
        self, inputs: Tensor, rate: float, passes: int, rng: np.random.Generator
    ) -> Tensor:
        """(passes, n, outputs), with hidden units dropped afresh in each pass."""
        values = inputs.expand(passes, -1, -1)
        for weight, bias in self.layers[:-1]:
            values = self._activate(values @ weight + bias)
            kept = torch.from_numpy(rng.random(values.shape, np.float32) >= rate)
            values = values * kept.to(values.device) / (1 - rate)
        weight, bias = self.layers[-1]
        return values @ weight + bias
