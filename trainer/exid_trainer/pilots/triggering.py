"""Where a pilot's arms can differ. The other cases would add noise, and nothing else."""

import numpy as np

from exid_rules.core.arrays import Mask
from exid_rules.runtime.policy import Policy
from exid_trainer.data.dataset import Dataset
from exid_trainer.pilots.drift import followed
from exid_trainer.pilots.exploration import are_tried, others

# Of the practice's departures from the policy, at most this share may lie in the rows left out.
_MOST_UNCOUNTED = 0.02


def triggers(policy: Policy, record: Dataset, is_usual: Mask) -> Mask:
    """The rows in which the policy decides, and the practice may do something else.

    That goes by the state alone, so it picks alike in both arms. What the training log showed of
    the practice is trusted only while the rows of `is_usual` bear it out.
    """
    states = record.log.states
    decides, actions = ~policy.defers_given(states, record.decision), policy.choices(states)
    options, _ = others(policy.rules, states, actions)
    is_other = (options != actions).reshape(*options.shape[:2], -1).any(axis=2)
    is_same = ~(are_tried(policy, states, options) & is_other).any(axis=0)
    is_same &= are_tried(policy, states, actions[None])[0] & policy.is_near_log(states)
    departs = is_usual & ~followed(policy, record)
    if np.count_nonzero(departs & is_same) > _MOST_UNCOUNTED * np.count_nonzero(departs):
        return decides
    return decides & ~is_same
