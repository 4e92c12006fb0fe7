"""A trained network, in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from exid_rules.core.arrays import Floats, Reals
from exid_rules.runtime.encoder import encoded
from exid_rules.runtime.scaler import Scaling

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Few enough rows for a layer to stay in the processor's cache.
_CHUNK, _CHUNK_OF_PICTURES = 1024, 128

ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "relu": lambda x: np.maximum(x, 0),
    "selu": lambda x: SELU_SCALE * (np.maximum(x, 0) + SELU_ALPHA * np.expm1(np.minimum(x, 0))),
}


@dataclass(frozen=True)
class Network:
    """Gives each action a score. Each layer is an (inputs, outputs) weight and a bias."""

    scaling: Scaling
    layers: tuple[tuple[Floats, Floats], ...]
    activation: str
    convolutions: tuple[tuple[Floats, Floats], ...] = ()
    """They come first, and put features in the place of the scaling's picture."""

    def __call__(self, states: Reals) -> Floats:
        if len(states) > (chunk := _CHUNK_OF_PICTURES if self.convolutions else _CHUNK):
            return np.vstack([self(states[at : at + chunk]) for at in range(0, len(states), chunk)])
        values = self.scaling(states)
        if self.convolutions:
            start, *shape = self.scaling.picture
            before, cells, after = np.split(values, [start, start + np.prod(shape)], axis=1)
            seen = encoded(
                cells.reshape(-1, *shape), self.convolutions, ACTIVATIONS[self.activation]
            )
            values = np.hstack([before, seen, after])
        for weight, bias in self.layers[:-1]:
            values = ACTIVATIONS[self.activation](values @ weight + bias)
        weight, bias = self.layers[-1]
        return values @ weight + bias
