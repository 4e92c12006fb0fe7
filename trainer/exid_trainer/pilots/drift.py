"""What is measured of a log to tell whether it is like another, in training and in `monitor`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Floats, Mask
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.schema import Schema
from exid_trainer.data.dataset import Dataset
from exid_trainer.model.mechanisms import Params
from exid_trainer.model.variables import Observed, moving
from exid_trainer.pilots.forecasts import Forecast

# In standard deviations: a miss past the first is a surprise, and none counts for over the second.
SURPRISE, _LARGEST_MISS = 3, 4


class Stuck(NamedTuple):
    length: int
    start: int


def longest_runs(schema: Schema, states: Floats) -> dict[str, Stuck]:
    """For each reading, the longest stretch of rows in which it does not change."""
    found = {}
    for feature in moving(schema):
        values = states[:, feature.index]
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        lengths = np.diff(starts, append=len(values))
        found[feature.name] = Stuck(int(lengths.max()), int(starts[lengths.argmax()]))
    return found


def followed(policy: Policy, record: Dataset) -> Mask:
    """Where the logged action is the one that `act` gives, or ties with it.

    A case that the policy leaves to the usual practice is followed whatever was done.
    """
    log, space = record.log, record.rules.space
    served, defers = policy.served_given(log.states, record.decision)
    if space.is_numeric:
        return defers | space.agree(log.actions, served)
    taken = served[np.arange(len(log)), log.actions.astype(int)]
    return defers | (taken >= served.max(axis=1) - 1e-6)


def misses_of(laws: Sequence[Forecast], record: Dataset, params: Params) -> list[Doubles]:
    if not laws:
        return []
    inputs, program = Observed(record, np.random.default_rng(0)).inputs, record.rules.program
    return [law.misses(program, inputs, params).clip(-_LARGEST_MISS, _LARGEST_MISS) for law in laws]
