"""What vouches that nothing unrecorded swayed both a logged decision and its result."""

from enum import Enum

import numpy as np

from exid_rules.core.arrays import Mask
from exid_rules.logs.log import POLICY, USUAL, Log
from exid_trainer.data.dataset import Dataset

# A fixed rule has few cases, each seen often. With smaller leaves a tree could learn whims too.
_FEWEST_IN_A_LEAF, _ROWS_FOR_EACH_LEAF = 5, 20


class Assignment(Enum):
    """How past decisions were made. Each value is what a verdict then takes on trust."""

    RANDOMISED = "the decisions were drawn at random, as `action depends on nothing` says"
    PROPENSITIES = "the logged propensities are the chances with which the decisions were drawn"
    STATED = "whatever `action depends on` leaves out had no bearing on the decisions' results"
    FIXED_RULE = "the decisions followed a fixed rule of the states, as every logged row does"
    UNKNOWN = "nothing unrecorded swayed both a decision and its result"

    @property
    def has_known_chances(self) -> bool:
        return self in (Assignment.RANDOMISED, Assignment.PROPENSITIES)


def assignment_of(dataset: Dataset) -> Assignment:
    """A pilot's policy saw only the states, so its rows take nothing from what the others show."""
    if has_propensity(dataset).all():
        return Assignment.PROPENSITIES
    usual = practised(dataset)
    if line := dataset.rules.program.practice:
        is_stated = line.causes or line.on_unit or usual is not dataset
        return Assignment.STATED if is_stated else Assignment.RANDOMISED
    return Assignment.FIXED_RULE if _is_fixed_rule(usual) else Assignment.UNKNOWN


def is_usual(log: Log) -> Mask:
    """The rows that show today's practice: all but the policy's arm, where a pilot has both."""
    if log.notes is None or not ((arms := log.note("arm")) == USUAL).any():
        return np.ones(len(log), bool)
    return arms != POLICY


def practised(dataset: Dataset) -> Dataset:
    if (usual := is_usual(dataset.log)).all():
        return dataset
    return Dataset(dataset.rules, dataset.log.take(np.flatnonzero(usual), "in the policy's arm"))


def has_propensity(dataset: Dataset) -> Mask:
    logged = dataset.log.propensities
    return np.zeros(len(dataset.log), bool) if logged is None else ~np.isnan(logged)


def _is_fixed_rule(dataset: Dataset) -> bool:
    """Whether the advice, a small tree or a straight line gives every logged action."""
    from sklearn.tree import DecisionTreeRegressor

    log, space, decision = dataset.log, dataset.rules.space, dataset.decision
    if len(log) < 2 * _ROWS_FOR_EACH_LEAF:
        return False
    taken = space.encode(log.actions)
    if decision.covered.all() and np.array_equal(taken, space.encode_advice(decision)):
        return True
    states = log.states[:, [feature.index for feature in log.schema.features] or slice(None)]
    tree = DecisionTreeRegressor(
        min_samples_leaf=_FEWEST_IN_A_LEAF,
        max_leaf_nodes=len(log) // _ROWS_FOR_EACH_LEAF,
        random_state=0,
    )
    if np.allclose(tree.fit(states, taken).predict(states).reshape(taken.shape), taken, atol=1e-6):
        return True
    if not space.is_numeric or len(log) < _ROWS_FOR_EACH_LEAF * states.shape[1]:
        return False
    design = np.c_[states, np.ones(len(log))]
    line = design @ np.linalg.lstsq(design, log.actions)[0]
    return bool(np.abs(space.encode(space.nearest(decision, line)) - taken).max() < 1e-4)
