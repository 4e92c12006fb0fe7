"""Hidden units that each stand for one rule, for a teacher that gradient descent cannot fit.

Hundreds of small, overlapping rules defeat descent at any affordable size. But most such rules are
boxes, and three ReLU layers hold a list of boxes exactly: how far a state is beyond each side,
whether it is inside each box, and which is the first box that it is inside.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.runtime.network import Network

# A rule is no box if other advice holds in more than this share of the box round its states.
_MOST_IMPURITY = 0.05
# A unit falls to 0 this far outside its box, in standardised inputs: about the states' spacing.
_EDGE = 0.002
# A unit's value inside its box. At this size ExID's teacher updates barely blur an edge.
_HEIGHT = 10.0
# The advice's lead in score, which leaves other actions under 1% of the chance.
_LEAD = 5.0
_MOST_VALUES = 2_000_000


@dataclass(frozen=True)
class Box:
    sides: Ints
    """Columns of `_signed` inputs."""
    bounds: Floats
    """The most that each of them may be."""
    advice: Mask

    def holds(self, signed: Floats) -> Mask:
        return np.asarray((signed[:, self.sides] <= self.bounds).all(axis=1))


def _signed(inputs: Floats) -> Floats:
    """Each input and its negative, so that every side of a box is an upper bound."""
    return np.hstack([inputs, -inputs])


def find_boxes(inputs: Floats, matched: Ints, advice: Mask) -> tuple[list[Box], Mask]:
    """The rules that are boxes, in order, and which states those leave open.

    `matched` numbers each state's first matching rule, before any limit, and indexes `advice`.
    """
    signed, boxes, is_open = _signed(inputs), [], np.ones(len(inputs), bool)
    stride = -(-signed.size // _MOST_VALUES)
    for number in np.unique(matched[matched > 0]):
        own = np.flatnonzero(matched == number)
        bounds, differs = signed[own].max(axis=0), (advice != advice[number]).any(axis=1)[matched]
        beyond, sides = signed[np.flatnonzero(is_open & differs)[::stride]] > bounds, []
        # Only the sides that keep other advice out are worth a unit.
        while (counts := beyond.sum(axis=0)).any():
            sides.append(side := counts.argmax())
            beyond = beyond[~beyond[:, side]]
        if len(beyond) * stride <= _MOST_IMPURITY * len(own):
            boxes.append(box := Box(np.array(sides, int), bounds[sides], advice[number]))
            is_open &= ~box.holds(signed)
    return boxes, is_open


def with_boxes(network: Network, boxes: list[Box], states: Floats) -> Network:
    """Inside a box its advice leads, and elsewhere the scores are the network's own."""
    if not boxes:
        return network
    count, sides = len(boxes), np.concatenate([box.sides for box in boxes])
    owners = np.repeat(np.arange(count), [len(box.sides) for box in boxes])
    lead = np.ptp(network(states), axis=1).max() + _LEAD
    ours: list[tuple[Any, Any]] = [
        (
            _signed(np.eye(network.scaling.width, dtype=np.float32))[:, sides],
            -np.concatenate([box.bounds for box in boxes]),
        ),
        (np.eye(count)[owners] * -_HEIGHT / _EDGE, np.full(count, _HEIGHT)),
        (np.eye(count) - np.triu(np.ones((count, count)), 1), np.zeros(count)),
        (np.array([box.advice for box in boxes]) * lead / _HEIGHT, np.zeros(len(boxes[0].advice))),
    ]
    theirs: list[tuple[Any, Any]] = list(network.layers)
    for layers in ours, theirs:
        # What a ReLU has put out passes through another unchanged.
        while len(layers) < max(len(ours), len(theirs)):
            width = len(layers[-1][0])
            layers.insert(-1, (np.eye(width), np.zeros(width)))
    joined, last = [], len(ours) - 1
    for at, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        weights, biases = zip(one, other, strict=True)
        if at == last:
            weight, bias = np.vstack(weights), np.sum(biases, axis=0)
        else:
            weight, bias = block_diag(*weights) if at else np.hstack(weights), np.hstack(biases)
        joined.append((weight.astype(np.float32), bias.astype(np.float32)))
    return Network(network.scaling, tuple(joined), network.activation)
