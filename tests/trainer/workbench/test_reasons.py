"""A case's reason, in the card's words."""

import numpy as np

import exid_rules
from exid_rules.runtime.reasons import actions_with_reasons
from exid_trainer.workbench.reasons import reasons_for


def test_a_limit_that_ties_components_is_named():
    text = "state x in [0, 9]\naction small in [0, 9]\naction large in [0, 9]\n"
    text += "never small + large > 9\notherwise -> small = 8, large = 8"
    policy, states = exid_rules.Policy(exid_rules.parse(text)), np.ones((1, 1))
    (reason,) = reasons_for(policy, actions_with_reasons(policy, states), states)
    assert "never" in reason.partition("Limit: ")[2]
