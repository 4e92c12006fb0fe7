"""Sums up where a log has data, so that a policy can tell which states are like it."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.cluster.vq import kmeans2, vq

from exid_rules.core.arrays import Floats, Ints, Mask, Reals
from exid_rules.core.privacy import FEWEST_OWNERS
from exid_rules.runtime.gate import Gate
from exid_rules.runtime.inputs import fit_scaling
from exid_rules.semantics.actions import FOLLOWED_WITHIN, Actions, ActionSpace
from exid_rules.semantics.schema import Schema

_MOST_BALLS = 128
_MOST_CLUSTERED_ROWS = 20_000
_FEWEST_ROWS = 5
# In standard deviations. An edge is set by one row, so it is rounded outward, and gives none away.
_COARSE, _FINE = 1 / 4, 1 / 16
_WIDENING = 1.25
# In standard deviations. It lets a fresh state lie a little outside the rows that it resembles.
_MARGIN = 0.1
# A ball borrows rows up to this many, so that an action taken one time in five is seldom missed.
# In a small log it stops at this share, or it would speak of states that are not like its own.
_NEIGHBOURS, _MOST_SHARE = 50, 0.25
# So many of the highest and of the lowest values may be slips.
_SLIPS = 2


def fit_gate(
    schema: Schema,
    states: Reals,
    rng: np.random.Generator,
    actions: Actions | None = None,
    owners: Ints | None = None,
) -> Gate:
    """With `actions`, as a `Log` holds them, it also knows what was tried where. With the log's
    `owners`, each centre is the mean of several."""
    scaling = fit_scaling(schema, states.astype(np.float32, copy=False))
    inputs = scaling(states)
    centres, radii = _covering_balls(
        inputs, np.arange(len(inputs)) if owners is None else owners, rng
    )
    low, high = box_around(inputs)
    tried = None
    if actions is not None:
        space = ActionSpace.of(schema)
        span = _span_of_values if space.is_numeric else _span_of_names
        spans = [span(space.encode(actions[rows])) for rows in _neighbourhoods(inputs, centres)]
        tried = np.stack(spans, axis=1, dtype=np.float32)
    reach = radii * _WIDENING + _MARGIN
    return Gate(scaling, low, high, centres, _outward(reach, reach, _FINE)[1], tried)


def box_around(inputs: Floats) -> Floats:
    """The lowest and the highest inputs that are still like these."""
    return _outward(inputs.min(axis=0) - _MARGIN, inputs.max(axis=0) + _MARGIN, _COARSE)


def _outward(low: Floats, high: Floats, step: float) -> Floats:
    return np.array([np.floor(low / step) * step, np.ceil(high / step) * step], np.float32)


def _neighbourhoods(inputs: Floats, centres: Floats) -> Iterator[Ints]:
    """For each centre, the rows to which it is the nearest, and if they are few, the next."""
    owners = vq(inputs, centres)[0] if inputs.shape[1] else np.zeros(len(inputs), int)
    count = max(2 * _FEWEST_ROWS, min(_NEIGHBOURS, int(_MOST_SHARE * len(inputs))))
    norms = np.einsum("ij,ij->i", inputs, inputs)
    for ball, centre in enumerate(centres):
        if len(rows := np.flatnonzero(owners == ball)) < count:
            rows = np.union1d(rows, (norms - 2 * (inputs @ centre)).argsort()[:count])
        yield rows


def _span_of_names(taken: Floats) -> Floats:
    return np.array([np.zeros(taken.shape[1]), taken.sum(axis=0) >= _FEWEST_ROWS], np.float32)


def _span_of_values(taken: Floats) -> Floats:
    """Each end is a mean of several rows, and is then widened as a ball is."""
    values = np.sort(taken, axis=0)
    if len(values) >= 2 * (_SLIPS + _FEWEST_ROWS):
        values = values[_SLIPS:-_SLIPS]
    low, high = values[:_FEWEST_ROWS].mean(axis=0), values[-_FEWEST_ROWS:].mean(axis=0)
    # An encoded range is 2 wide.
    room = (_WIDENING - 1) * (high - low) / 2 + 2 * FOLLOWED_WITHIN
    return _outward(low - room, high + room, _FINE / 2)


def _covering_balls(
    inputs: Floats, owners: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Centres and radii that leave no row out."""
    centres = inputs.mean(axis=0, keepdims=True)
    nearest, distances = np.zeros(len(inputs), int), np.zeros(len(inputs), np.float32)
    if inputs.shape[1]:
        rows = inputs[drawn := rng.permutation(len(inputs))[:_MOST_CLUSTERED_ROWS]]
        starts = np.unique(rows[: min(_MOST_BALLS, -(-len(rows) // (4 * _FEWEST_ROWS)))], axis=0)
        with warnings.catch_warnings(action="ignore"):
            found, members = kmeans2(rows, starts, minit="matrix")
        large = np.flatnonzero(np.bincount(members, minlength=len(found)) >= _FEWEST_ROWS)
        shared = [_shared(rows, owners[drawn], members == ball) for ball in large]
        centres = np.rint(np.array(shared or centres, np.float32) / _FINE) * _FINE
        nearest, distances = vq(inputs, centres)
    radii = np.zeros(len(centres), np.float32)
    np.maximum.at(radii, nearest, distances)
    return centres, radii


def _shared(rows: Floats, owners: Ints, is_member: Mask) -> Floats:
    """The mean of a cluster's owners. One with too few borrows the nearest rows of others."""
    chosen = np.flatnonzero(is_member)
    if len(own := np.unique(owners[chosen])) < FEWEST_OWNERS:
        others = np.flatnonzero(~np.isin(owners, own))
        others = others[np.square(rows[others] - rows[chosen].mean(axis=0)).sum(axis=1).argsort()]
        firsts = np.sort(np.unique(owners[others], return_index=True)[1])
        chosen = np.r_[chosen, others[firsts[: FEWEST_OWNERS - len(own)]]]
    _, places, counts = np.unique(owners[chosen], return_inverse=True, return_counts=True)
    return np.average(rows[chosen], axis=0, weights=1 / counts[places])
