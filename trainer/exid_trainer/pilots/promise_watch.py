"""Whether a promise is surely broken in a log that grows, however often one looks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exid_rules.backends.columns import evaluate
from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.semantics.program import Promise
from exid_trainer.data.splits import FEWEST_UNITS
from exid_trainer.evaluation.gains import LEVEL, Interval
from exid_trainer.model.mechanisms import Params
from exid_trainer.model.variables import Observed
from exid_trainer.pilots.design import recency
from exid_trainer.pilots.sequential import Arm, multiplier, variance

# With few units, so many steps in a row stand in for one.
_BLOCK = 7
# In the units' spread: the interval is narrowest for a breach of this size.
_BREACH = 0.5


class Breach(NamedTuple):
    figure: Interval
    rows: Ints


def _units(observed: Observed, promise: Promise, among: Mask) -> Ints:
    """For each row, what is independent of the others: an episode, a unit, a stamp or a block."""
    dataset, series = observed.dataset, observed.dataset.series
    if promise.measure.per_episode:
        return series
    if not dataset.has_several_steps and dataset.stamps is not None:
        return dataset.stamps
    if len(np.unique(observed.units[among])) >= FEWEST_UNITS:
        return observed.units
    steps = np.arange(len(series)) - series.searchsorted(series)
    return np.cumsum(steps % _BLOCK == 0)


def _starts(count: int) -> Iterator[tuple[int, float]]:
    """Each is fixed in advance, with its share of the chance of a false alarm. A later one finds a
    breach that a long calm past would hide."""
    start, turn = 0, 1
    while count - start >= FEWEST_UNITS:
        yield start, 1 / (turn * (turn + 1))
        start, turn = max(2 * FEWEST_UNITS, start * 3 // 2), turn + 1


def breach_of(promise: Promise, observed: Observed, among: Mask, params: Params) -> Breach | None:
    values: Doubles = evaluate(promise.measure.value, observed.inputs.columns, params).astype(float)
    dataset, sign = observed.dataset, 1 if promise.is_upper else -1
    rows, units = np.flatnonzero(among & np.isfinite(values)), _units(observed, promise, among)
    if promise.measure.per_episode:
        # One that is under way has yet to reach its total.
        lengths = np.bincount(units)
        is_over = (np.bincount(units, dataset.terminated) > 0) | (lengths >= lengths.max())
        rows = rows[is_over[units[rows]]]
    rows = rows[recency(dataset.log)[rows].argsort(kind="stable")]
    _, firsts, places = np.unique(units[rows], return_index=True, return_inverse=True)
    places = firsts.argsort().argsort()[places]
    sizes = np.ones(len(firsts)) if promise.measure.per_episode else np.bincount(places)
    overs = np.bincount(places, values[rows], len(firsts)) - promise.bound * sizes
    for start, share in _starts(len(overs)):
        arm, size = Arm.of(overs[start:]), sizes[start:].mean()
        error = np.sqrt(variance(arm.squares, arm.units - 1, overs.std()) / arm.units)
        reach = float(multiplier(arm.units, arm.units - 1, _BREACH, (1 - LEVEL) * share))
        if np.isfinite(reach) and sign * arm.mean > reach * error:
            ends = promise.bound + (arm.mean + reach * error * np.array([0, -1, 1])) / size
            return Breach(Interval._make(ends.tolist()), rows[places >= start])
    return None
