"""Inference that stays valid however often one looks. Any number may be an array of trials.

The interval is the confidence sequence of the Gaussian mixture t-test (Lai, 1976).
"""

from typing import Any, NamedTuple

import numpy as np

from exid_trainer.evaluation.gains import LEVEL

# A few units may be alike by luck. The training log's spread counts as this many more.
_KNOWN_UNITS = 4
# Where the cost is counted, the training log's level counts as this many of the usual arm's units.
_KNOWN_LEVEL = 2
# In standard errors: the cost is over its bound one time in twenty.
COST_MARGIN = 1.645
# In a unit's spread. An interval tuned outside these is needlessly wide for every other gain.
_EFFECTS = 0.01, 3.0


class Arm(NamedTuple):
    units: Any
    mean: Any
    squares: Any
    """The sum of squared distances from the mean."""

    @classmethod
    def of(cls, values: Any) -> "Arm":
        mean = values.mean() if len(values) else 0.0
        return cls(len(values), mean, np.square(values - mean).sum())


def variance(squares: Any, freedom: Any, spread: float) -> Any:
    """The units' own, but drawn up toward the training log's."""
    freedom = np.maximum(freedom, 0)
    own = squares / np.maximum(freedom, 1)
    return np.maximum(own, (squares + _KNOWN_UNITS * spread**2) / (freedom + _KNOWN_UNITS))


def multiplier(information: Any, freedom: Any, effect: float, miss: float = 1 - LEVEL) -> Any:
    """The interval's reach in standard errors. It is narrowest for a gain of `effect` spreads."""
    prior = 1 / (1 + information * np.clip(effect, *_EFFECTS) ** 2)
    bar = (miss**2 * prior) ** (1 / (np.maximum(freedom, 1) + 1))
    is_finite = (bar > prior) & (freedom > 0)
    squared = freedom * (1 - bar) / np.where(is_finite, bar - prior, 1)
    return np.where(is_finite, np.sqrt(np.abs(squared)), np.inf)


def reach(policy: Arm, usual: Arm, spread: float, effect: float) -> Any:
    """Half the width of the interval on the difference. Infinite while an arm has under two."""
    first, second = (np.maximum(arm.units, 2) for arm in (policy, usual))
    freedom, information = first + second - 2, first * second / (first + second)
    # The policy may be steadier or wilder than the practice, so Welch's error counts if larger.
    squared = np.maximum(
        variance(policy.squares + usual.squares, freedom, spread) / information,
        policy.squares / (first - 1) / first + usual.squares / (second - 1) / second,
    )
    errors = multiplier(information, freedom, effect)
    is_open = np.isinf(errors) | (np.minimum(policy.units, usual.units) < 2)
    return np.where(is_open, np.inf, np.where(is_open, 0, errors) * np.sqrt(squared))


class Cost(NamedTuple):
    """What the policy's units have lost so far, against the usual arm."""

    value: Any
    error: Any
    bound: Any
    """The most that it is likely to be, one unit from now."""

    @classmethod
    def of(cls, policy: Arm, usual: Arm, spread: Any) -> "Cost":
        """The means are above the training log's, and a unit under way counts for its part."""
        known = usual.units + _KNOWN_LEVEL
        value = policy.units * (usual.mean * usual.units / known - policy.mean)
        error = spread * np.sqrt(policy.units + policy.units**2 / known)
        bound = value + COST_MARGIN * error
        return cls(value, error, bound * (1 + 1 / np.maximum(policy.units, 1)))
