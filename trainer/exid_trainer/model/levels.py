"""Each unit's lasting level of an unknown: a linear mixed model with a random intercept.

Where the decisions may have gone by it, the level also follows the unit's mean action, so that
only the variation within a unit speaks of the action's effect (Mundlak, 1978).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import ndtr, ndtri

from exid_rules.core.arrays import Doubles, Ints
from exid_trainer.data.clusters import members_of
from exid_trainer.model.basis import Cause, Term, log_shift, main_terms
from exid_trainer.model.censoring import Bounds
from exid_trainer.model.variables import Observed

# Of the levels' variance over the noise's.
_LOG_RATIOS = -9, 9
# Rounds of stochastic EM, where some values are only bounds.
_IMPUTATIONS = 40


class Mixed(NamedTuple):
    weights: Doubles
    noise: float
    ratio: float
    """The levels' variance over the noise's."""
    log_likelihood: float
    levels: Doubles
    """For each unit, a draw from its posterior. Unlike their means, draws have the true spread."""


def _solve(design: Doubles, values: Doubles, units: Ints, rng: np.random.Generator) -> Mixed:
    """By maximum likelihood. `design` is (columns, rows), and is ridged as if by one more row."""
    both, members = np.vstack([design, values - values.mean()]), members_of(units)
    gram, sums, counts = both @ both.T, both @ members, np.bincount(units)
    ridge = np.diag(np.r_[1e-9, np.ones(len(design) - 1)])

    def fit(ratio: float) -> tuple[float, Doubles, float]:
        left = gram - (sums * (ratio / (1 + ratio * counts))) @ sums.T
        weights = np.linalg.solve(left[:-1, :-1] + 0.01 * ridge, left[:-1, -1])
        variance = max(
            (left[-1, -1] - weights @ left[:-1, -1]) / len(values), 1e-12 * gram[-1, -1], 1e-30
        )
        return (
            (len(values) * np.log(variance) + np.log1p(ratio * counts).sum()) / 2,
            weights,
            variance,
        )

    ratio = float(np.exp(minimize_scalar(lambda x: fit(np.exp(x))[0], bounds=_LOG_RATIOS).x))
    cost, weights, variance = fit(ratio)
    shares = ratio / (1 + ratio * counts)
    levels = shares * (sums[-1] - weights @ sums[:-1])
    levels += np.sqrt(shares * variance) * rng.standard_normal(len(counts))
    weights[0] += values.mean()
    return Mixed(weights, float(np.sqrt(variance)), ratio, -cost, levels)


class Levels(NamedTuple):
    """On the scale of log(value + shift), if there is a shift."""

    shift: float | None
    constant: float
    weights: Doubles
    """Of the terms' columns."""
    noise: float
    spread: float
    ratio: float
    """As `Mixed`'s. It is infinite where units cannot be compared with each other."""
    values: Doubles
    """For each unit, in spreads."""
    log_likelihood: float


def levels_of(
    observed: Observed,
    causes: Sequence[str],
    bounds: Bounds,
    *,
    may_be_logged: bool,
    is_straight: bool = False,
) -> Levels:
    """On the likelier scale. `is_straight` keeps to terms that can be written."""
    rows = np.flatnonzero(np.isfinite(bounds.values))
    values, sides, units = bounds.values[rows], bounds.sides[rows], observed.units[rows]
    habits = np.array([*observed.habits_of_units.values()] if observed.is_linked else [])
    habits = habits.reshape(-1, int(observed.units.max()) + 1)[:, : units.max() + 1]
    habits = (habits - habits.mean(axis=1, keepdims=True)) / habits.std(axis=1, keepdims=True).clip(
        1e-9
    )
    shift, rng = log_shift(values) if may_be_logged else None, observed.rng

    def on_scale(shift: float | None) -> Levels:
        seen = [observed.cause(name, logged=shift is not None) for name in causes]
        terms = [term for cause in seen for term in _terms_of(cause, is_straight)]
        design = np.vstack([observed.inputs.design([(), *terms])[:, rows], habits[:, units]])
        scaled = values if shift is None else np.log(values + shift)
        found = _solve(design, scaled, units, rng)
        for _ in range(_IMPUTATIONS if sides.any() else 0):
            means = found.weights @ design + found.levels[units]
            beyond = ndtr(sides * (means - scaled) / found.noise) * (1 - rng.random(len(rows)))
            drawn = means - sides * found.noise * ndtri(beyond.clip(1e-300))
            found = _solve(design, np.where(sides == 0, scaled, drawn), units, rng)
        first = len(design) - len(habits)
        levels = found.levels + found.weights[first:] @ habits
        spread = max(float(levels[np.unique(units)].std()), 1e-3 * found.noise)
        every = np.pad(levels / spread, (0, int(observed.units.max() - units.max())))
        ratio = np.inf if observed.is_linked else found.ratio
        merit = found.log_likelihood - (0 if shift is None else scaled.sum())
        constant, weights = float(found.weights[0]), found.weights[1:first]
        return Levels(shift, constant, weights, found.noise, spread, ratio, every, merit)

    return max(map(on_scale, {None: 0, shift: 0}), key=lambda each: each.log_likelihood)


def _terms_of(cause: Cause, is_straight: bool) -> list[Term]:
    terms = [term for term in main_terms(cause) if term[0][1] != "wiggle"]
    return terms[:1] if is_straight else terms
