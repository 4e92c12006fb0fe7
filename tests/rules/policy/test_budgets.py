"""Gains for each decision, and budgets that are spent by them."""

import numpy as np
import pytest

import exid_rules
from exid_rules.runtime.folder import Run
from exid_rules.runtime.inputs import identity_scaling
from exid_rules.runtime.network import Network


def linear(rules, weights, bias):
    layer = np.array(weights, np.float32), np.array(bias, np.float32)
    return Network(identity_scaling(rules.schema), (layer,), "relu")


@pytest.mark.parametrize(
    ("declared", "bias", "actions", "gains"),
    [
        ("actions wait, mail, call", [0, 1, 2], [2, 1], [2 + 3, 1]),
        ("action dose in [0, 4]", [1, 2, -4], [[4], [1]], [1 + 2 - 1, 1 - 1 + 1 / 4 * -1]),
    ],
)
def test_a_run_keeps_its_worth(tmp_path, declared, bias, actions, gains):
    rules = exid_rules.parse(f"state x in [0, 9]\n{declared}")
    Run(rules, worth=linear(rules, [[0, 0, 1]], bias)).save(tmp_path / "run")
    policy, states = exid_rules.load_policy(tmp_path / "run"), np.full((2, 1), 3.0)
    assert policy.gains(states, np.array(actions)).tolist() == gains
    several = np.array([actions, actions])
    assert policy.gains(states, several).tolist() == [gains, gains]
