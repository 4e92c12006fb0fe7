"""Whether a promise is surely broken in a log that grows, however often one looks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exid_rules.backends.columns import evaluate
from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.semantics.program import Promise
from exid_rules.semantics.terms import reads
from exid_trainer.data.splits import FEWEST_UNITS
from exid_trainer.evaluation.gains import LEVEL, Interval
from exid_trainer.model.basis import Columns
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


def measured(promise: Promise, observed: Observed, params: Params) -> Doubles | None:
    """Each row's measure. Past a cap it is the least bad that it can be, or None if there is none.

    A whole number may also have met its cap exactly. That is taken to be as common as falling one
    short, which in a tail it is at most, and those rows make up for it.
    """
    columns, sign = observed.inputs.columns, 1 if promise.is_upper else -1
    caps = [cap for cap in observed.program.caps if cap.name in reads(promise.measure.value)]

    def given(changed: Columns) -> Doubles:
        return evaluate(promise.measure.value, columns | changed, params).astype(float)

    if not caps:
        return given({})
    if caps[1:] or caps[0].floor or not caps[0].ceiling:
        return None
    name, ceiling = caps[0].name, evaluate(caps[0].ceiling, columns, params).astype(float)
    is_whole, size = observed.is_whole(name), 1 + np.abs(ceiling)
    step = 1 if is_whole else 1e-5 * size
    at, past, far = (given({name: ceiling + each}) for each in (0, step, size))
    if (sign * (far - past) < 0).any():
        return None
    is_short = is_whole & (columns[name] == ceiling - 1)
    return np.where(columns[name] >= ceiling, past, given({}) - is_short * (past - at))


def breach_of(promise: Promise, values: Doubles, observed: Observed, among: Mask) -> Breach | None:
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
