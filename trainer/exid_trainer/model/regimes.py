"""Changes of regime: past a threshold or under a flag, an unknown may follow another law.

A split adds a step there, and lines of its own for the other causes. Thresholds are found by
scanning the residuals, as in Andrews's (1993) test for a break at an unknown place.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.semantics.numbers import LARGEST_REAL, plain_step, rounded
from exid_trainer.model.additive import Posterior
from exid_trainer.model.basis import Cause, Term

_FEWEST_ROWS, _BINS, _MOST_TRIED = 15, 24, 4
# Beside the number of thresholds that are tried, this is odds of about 400 to 1.
_LEAST_LOG_BAYES_FACTOR = 12.0


def _split(cause: Cause, values: Doubles, at: int) -> Cause:
    """Of sorted values, before this place. The regime is the side with fewer rows."""
    low, high = float(values[at - 1]), float(values[at])
    cut = rounded((low + high) / 2, plain_step((high - low) / 2))
    cut = cut if low <= np.float32(cut) < high else low
    regime = (-LARGEST_REAL, cut) if 2 * at < len(values) else (cut, LARGEST_REAL)
    return replace(cause, regime=regime)


def _scanned(posterior: Posterior, cause: Cause, lines: Doubles) -> Iterator[tuple[float, Cause]]:
    """Where the residuals show a step most, and where other slopes. Each has its score."""
    values = np.nan_to_num(posterior.target.inputs.columns[cause.name], nan=cause.centre)
    order, (misses, weights) = values.argsort(kind="stable"), posterior.residuals
    values, pulls, weights = values[order], (misses * weights)[order], weights[order]
    places = np.flatnonzero(np.diff(values) > 0) + 1
    if not len(places := places[(places >= _FEWEST_ROWS) & (places <= len(values) - _FEWEST_ROWS)]):
        return
    before = weights.cumsum()[places - 1]
    # A curve that already leans into a step leaves little of it in the residuals.
    overlap = (posterior.design[:, order] * weights).cumsum(axis=1)[:, places - 1]
    unexplained = before - (posterior.covariance @ overlap * overlap).sum(axis=0)
    steps = pulls.cumsum()[places - 1] ** 2 / np.maximum(unexplained, weights.mean())
    yield float(steps.max()), _split(cause, values, places[steps.argmax()])
    # The ends are tried more finely, since that is where rare regimes lie.
    shares = (1 - np.cos(np.linspace(0, np.pi, _BINS))) / 2
    edges = np.unique(places[places.searchsorted(shares * len(values)).clip(max=len(places) - 1)])
    parts = [
        *zip(
            np.split(lines[:, order], edges, 1),
            np.split(weights, edges),
            np.split(pulls, edges),
            strict=True,
        )
    ]
    grams = np.cumsum([own * weight @ own.T for own, weight, _ in parts], axis=0)
    sums = np.cumsum([own @ pull for own, _, pull in parts], axis=0)
    is_low = 2 * edges < len(values)
    grams = np.where(is_low[:, None, None], grams[:-1], grams[-1] - grams[:-1])
    sums = np.where(is_low[:, None], sums[:-1], sums[-1] - sums[:-1])
    ridge = np.eye(len(lines)) * weights.mean()
    slopes = (sums * np.linalg.solve(grams + ridge, sums[..., None])[..., 0]).sum(axis=1)
    yield float(slopes.max()) - len(lines), _split(cause, values, edges[slopes.argmax()])


def best_split(posterior: Posterior, given: Collection[str]) -> list[Term]:
    """The terms of the split for which there is most evidence, if that is strong.

    Only a `given` cause is cut. The model draws the others roughly, so they would pass a sharp
    threshold more or less often than they do in the log.
    """
    causes: Sequence[Cause] = [each for each in posterior.candidates if each.is_narrow]
    own: list[Term] = [(), *(((cause, "line"),) for cause in causes)]
    lines = posterior.target.inputs.design(own).astype(float)
    cut = [cause for cause in causes if cause.name in given and not cause.named]
    found = [pair for c in cut for pair in _scanned(posterior, c, lines)]
    best, most = list[Term](), _LEAST_LOG_BAYES_FACTOR
    for _, split in sorted(found, key=lambda pair: -pair[0])[:_MOST_TRIED]:
        terms: list[Term] = [((split, "regime"), *term) for term in own]
        factors = posterior.bayes_factors(terms)
        if factors.max() > most:
            best, most = terms, factors.max()
    return best
