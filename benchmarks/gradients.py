"""A training step with our gradients and Adam, beside autograd and `torch.optim`, in CPU time."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from exid_trainer.nn.convolutions import Encoder
from exid_trainer.nn.loop import Adam, at_full_speed
from exid_trainer.nn.losses import cross_entropy
from exid_trainer.nn.perceptron import Perceptron

# The layers' sizes, the batch, the picture's shape, and the steps that are timed.
CASES = {
    "default": ((8, 64, 64, 3), 128, (), 400),
    "paper": ((8, 256, 256, 256, 3), 32, (), 150),
    "7 by 7 grid": ((490, 64, 64, 3), 128, (0, 10, 7, 7), 60),
    "84 by 84 pixels": ((28224, 64, 64, 3), 32, (0, 4, 84, 84), 10),
}


def timed(step: Callable[[], None], count: int) -> float:
    def once() -> float:
        start = time.process_time()
        for _ in range(count):
            step()
        return (time.process_time() - start) / count

    return min(once() for _ in range(3))


def by_hand(network: Perceptron, inputs: Tensor, labels: Tensor) -> Callable[[], None]:
    descent = Adam([network])

    def step() -> None:
        network.backward(cross_entropy(network.track(inputs), labels).gradient)
        descent.step(1e-3)

    return step


def by_autograd(network: Perceptron, inputs: Tensor, labels: Tensor) -> Callable[[], None]:
    convolutions, layers = (
        [(weight.clone().requires_grad_(), bias.clone().requires_grad_()) for weight, bias in part]
        for part in (network.convolutions, network.layers)
    )
    descent = torch.optim.Adam([p for layer in convolutions + layers for p in layer], fused=True)

    def step() -> None:
        encoder, values = network.encoder, inputs
        if encoder:
            values = encoder.forward(inputs, convolutions, torch.relu_)[-1]
        for at, (weight, bias) in enumerate(layers):
            values = torch.addmm(bias, values.relu_() if at else values, weight)
        descent.zero_grad()
        functional.cross_entropy(values, labels).backward()
        descent.step()

    return step


def main() -> None:
    torch.set_num_threads(1)
    for name, (sizes, batch, picture, count) in CASES.items():
        rng, encoder = np.random.default_rng(0), Encoder.of(np.array(picture, int))
        network = Perceptron.new(sizes, "relu", rng, torch.device("cpu"), encoder)
        given = torch.randn(batch, sizes[0]), torch.randn(batch, sizes[-1]).softmax(1)
        theirs = timed(by_autograd(network, *given), count)
        with at_full_speed():
            ours = timed(by_hand(network, *given), count)
        print(f"{name}: {ours * 1e6:,.0f} µs to {theirs * 1e6:,.0f}, {theirs / ours:.2f} times")


if __name__ == "__main__":
    main()
