"""Moves example states to the roundest numbers at which they are still examples."""

from collections.abc import Callable, Iterable

import numpy as np

from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.core.limits import LARGEST_WHOLE
from exid_rules.semantics.numbers import LARGEST_REAL
from exid_rules.semantics.schema import Feature

_DIGITS = 9
# More examples than this are rounded in all features at once, which takes one pass over the rules.
_MOST_POLISHED = 100


def in_round_numbers(
    features: Iterable[Feature], state: Floats, accepts: Callable[[Floats], Mask]
) -> Floats:
    return all_in_round_numbers(features, state[None], lambda states, _: accepts(states))[0]


def all_in_round_numbers(
    features: Iterable[Feature], states: Floats, accepts: Callable[[Floats, Ints], Mask]
) -> Floats:
    """`accepts` gets candidates, and the row of `states` that each stands for."""
    numbers = [f for f in features if f.kind in {"real", "integer"} and not f.values]
    one_by_one = len(states) <= _MOST_POLISHED
    rows, shifts = np.arange(len(states)), [0, 1, -1] if one_by_one else [0]
    owners = rows.repeat(_DIGITS * len(shifts))
    for group in [[feature] for feature in numbers] if one_by_one else [numbers]:
        candidates = states[owners]
        for feature in group:
            candidates[:, feature.index] = _near(feature, states[:, feature.index], shifts).ravel()
        fits = accepts(candidates, owners).reshape(len(states), -1)
        best = candidates.reshape(*fits.shape, -1)[rows, fits.argmax(axis=1)]
        states = np.where(fits.any(axis=1, keepdims=True), best, states)
    return states


def _near(feature: Feature, values: Floats, shifts: list[int]) -> Floats:
    """For each value, numbers in range near it, the roundest first."""
    exact = values[:, None].astype(float)
    largest = LARGEST_WHOLE if feature.kind == "integer" else LARGEST_REAL
    low, high = feature.extent if feature.range else (-largest, largest)
    size = max(abs(low), abs(high)) if feature.range else np.abs(exact).max()
    digits = np.arange(_DIGITS) - int(np.log10(max(size, 1e-30))) - 1
    digits = digits.clip(max=0) if feature.kind == "integer" else digits
    near = np.hstack([np.round(exact + np.multiply(shifts, 10.0**-d), d) for d in digits])
    return near.clip(low, high).astype(np.float32)
