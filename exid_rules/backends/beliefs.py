"""Running estimates of traits: an extended Kalman filter, in information form.

Each row adds a precision and a pull to its episode's sums, which are all that is remembered.
Traits are counted in standard deviations from their population's mean.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.columns import Columns
from exid_rules.core.arrays import Doubles
from exid_rules.semantics import terms as t

# In standard deviations: the step of a difference quotient.
_STEP = 0.05


def width_of(evidence: t.Evidence) -> int:
    return len(evidence.priors) * (len(evidence.priors) + 1)


def _solved(sums: Doubles, vectors: Doubles) -> Doubles:
    """Each row's posterior covariance, times its vector."""
    count = vectors.shape[1]
    if count == 1:
        return vectors / (1 + sums[:, 1:])
    precisions = sums[:, count:].reshape(-1, count, count) + np.eye(count)
    return np.linalg.solve(precisions, vectors[..., None])[..., 0].astype(float)


def deviations(evidence: t.Evidence, sums: Doubles) -> Doubles:
    """(rows, traits): the posterior's mean, within the ranges."""
    found = _solved(sums, sums[:, : len(evidence.priors)])
    means, spreads, lows, highs = np.array([each[1:] for each in evidence.priors]).T
    return found.clip((lows - means) / spreads, (highs - means) / spreads)


def estimate(node: t.Belief, sums: Doubles) -> Doubles:
    prior = node.evidence.priors[node.at]
    return prior.mean + prior.spread * deviations(node.evidence, sums)[:, node.at]


def hazard(z: Doubles) -> Doubles:
    """The mean of a standard normal beyond z, to within 0.3% (Börjesson and Sundberg, 1979)."""
    size = np.abs(z).clip(max=30)
    beyond = 0.661 * size + 0.339 * np.sqrt(size**2 + 5.51)
    density = np.exp(-(size**2) / 2) / np.sqrt(2 * np.pi)
    return np.where(z < 0, density / (1 - density / beyond), beyond)


def censored(misses: Doubles, sides: NDArray[Any]) -> tuple[Doubles, Doubles]:
    """The score and the information of standard normal misses, where a side of 1 means "at least
    this" and one of -1 "at most"."""
    beyond = hazard(z := sides * misses)
    information = np.where(sides == 0, 1, (beyond * (beyond - z)).clip(1e-6, 1))
    return np.where(sides == 0, misses, sides * beyond), information


def told_by(evidence: t.Evidence, columns: Mapping[str, NDArray[Any]], sums: Doubles) -> Doubles:
    """What each row adds to `sums`, from the step that led to it. One with a blank adds nothing."""
    at, count = deviations(evidence, sums), len(evidence.priors)

    def rows_at(moved: Doubles) -> Columns:
        own = {t.own(p.name): p.spread * z for p, z in zip(evidence.priors, moved.T, strict=True)}
        return Columns({" rows": sums[:, 0], **columns}, {**evidence.params, **own}, np.float64)

    # Toward the mean, since a range's end would flatten the slope.
    steps = np.where(at > 0, -_STEP, _STEP)
    here, moved = rows_at(at), [rows_at(at + steps * unit) for unit in np.eye(count)]
    added = np.zeros_like(sums)
    with np.errstate(all="ignore"):
        for miss, side, noise in evidence.measurements:
            misses = here.number(miss) + 0 * at[:, 0]
            slopes = np.stack([misses - each.number(miss) for each in moved], axis=1) / steps
            # With no fitted noise, a row counts for as much as the population does.
            scale = noise or np.linalg.norm(slopes, axis=1)
            slopes, scores, weights = slopes / np.reshape(scale, (-1, 1)), misses / scale, 1.0
            if side is not t.ZERO:
                # The plain reading that moves the posterior's mean and variance just as far.
                doubt = (slopes * _solved(sums, np.nan_to_num(slopes))).sum(axis=1)
                beyond, information = censored(scores / np.sqrt(1 + doubt), here.evaluate(side))
                weights = information / (1 + doubt - information * doubt)
                scores = beyond * (1 + weights * doubt) / np.sqrt(1 + doubt)
            pulls = slopes * (scores + weights * (slopes * at).sum(axis=1))[:, None]
            outer = (slopes[:, :, None] * slopes[:, None]).reshape(len(at), count**2)
            own = np.hstack([pulls, outer * np.reshape(weights, (-1, 1))])
            added += np.where(np.isfinite(own).all(axis=1, keepdims=True), own, 0)
    # Without its last digits, it stops changing once the estimates have settled.
    return added.astype(np.float32).astype(float)
