"""What is measured of a log to tell whether it is like another, in training and in `monitor`."""

from collections.abc import Sequence

import numpy as np

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.core.privacy import FEWEST_OWNERS
from exid_rules.logs.log import Log
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.schema import Schema
from exid_trainer.data.dataset import Dataset
from exid_trainer.model.mechanisms import Params
from exid_trainer.model.variables import Observed, moving
from exid_trainer.pilots.forecasts import Forecast

# In standard deviations: a miss past the first is a surprise, and none counts for over the second.
SURPRISE, _LARGEST_MISS = 3, 4
# Rows this close together in an episode are too alike to count as separate evidence.
_ALIKE = 25


def runs_of(values: Floats) -> tuple[Ints, Ints]:
    """The start and the length of each stretch of rows in which a reading does not change."""
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
    return starts, np.diff(starts, append=len(values))


def longest_runs(schema: Schema, states: Floats) -> dict[str, int]:
    return {f.name: int(runs_of(states[:, f.index])[1].max()) for f in moving(schema)}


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


def advice_of(policy: Policy, record: Dataset) -> Ints:
    """The kind of advice in each row: the policy's named action, or else the rule's line."""
    if record.rules.space.is_numeric:
        return record.decision.line
    return policy.served_given(record.log.states, record.decision)[0].argmax(axis=1)


def stretches(log: Log, rows: Ints) -> float:
    """About how many independent looks these rows give."""
    return max(len(np.unique(log.episodes[rows])), len(rows) / _ALIKE)


def followed_by_advice(policy: Policy, record: Dataset) -> dict[str, tuple[float, float]]:
    """For each kind that is common: the share of it that was followed, and of how many looks."""
    log, advice, found = record.log, advice_of(policy, record), {}
    follows, decides = followed(policy, record), ~policy.defers_given(log.states, record.decision)
    for kind in np.unique(advice[decides]).tolist():
        rows = np.flatnonzero(decides & (advice == kind))
        if len(np.unique(log.owners[rows])) >= FEWEST_OWNERS:
            found[str(kind)] = float(follows[rows].mean()), stretches(log, rows)
    return found


def misses_of(laws: Sequence[Forecast], record: Dataset, params: Params) -> list[Doubles]:
    if not laws:
        return []
    inputs, program = Observed(record, np.random.default_rng(0)).inputs, record.rules.program
    return [law.misses(program, inputs, params).clip(-_LARGEST_MISS, _LARGEST_MISS) for law in laws]
