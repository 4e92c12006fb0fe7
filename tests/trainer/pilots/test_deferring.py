"""Pilots, the report and the workbench, for a policy that leaves cases to the usual practice."""

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from exid_trainer.data.dataset import Dataset
from exid_trainer.pilots.drift import followed
from exid_trainer.report.changes import changes_from
from exid_trainer.workbench.cases import answer
from tests.trainer.pilots.shop import RULES, shop

TEXT = RULES.program.source.text.replace("-> order = 13", "-> usual")
POLICY = exid_rules.Policy(exid_rules.parse(TEXT))


@pytest.fixture(scope="module")
def log():
    return exid_rules.read_log(shop(20, 0), POLICY.rules)


def test_a_deferred_case_is_followed_whatever_was_done_and_is_no_change(log):
    departs = (log.states[:, 0] > 18) & (log.actions[:, 0] != 6)
    assert (followed(POLICY, Dataset(POLICY.rules, log)) == ~departs).all()
    assert changes_from(POLICY, log.states, log.actions, log.owners)["differs"] == departs.mean()


def test_a_deferred_case_is_neither_explored_nor_given_a_chance(tmp_path):
    states = pl.DataFrame({"episode": [1, 2], "step": 0, "stock": [5, 20], "warm": 0})
    given = exid_trainer.assign(POLICY, states, record=tmp_path / "record.csv", explore=1)
    assert (given["order"][0], given["explored"]) == (None, [0, 1])
    assert pl.read_csv(tmp_path / "record.csv")["action_chance"].is_null().to_list() == [1, 0]


def test_a_policy_that_always_defers_has_nothing_to_pilot(log):
    policy = exid_rules.Policy(exid_rules.parse(TEXT.replace("-> order = 6", "-> usual")))
    with pytest.raises(exid_rules.ExidError, match="nothing to pilot"):
        exid_trainer.plan_pilot(policy, log)


def test_a_tried_case_says_as_usual_and_what_would_change_that():
    found = answer(POLICY, np.float32([5, 0]))
    assert found.action == "decide as usual"
    assert [change.action for change in found.changes] == ["order = 6"]


@pytest.mark.parametrize("actions", ["actions a, b", "action a in [0, 1]"])
def test_a_teacher_has_nothing_to_learn_from_usual(actions):
    advice = "a" if "actions" in actions else "a = 1"
    text = f"state x in [0, 1]\n{actions}\nif x > 0.5 -> usual\notherwise -> {advice}"
    run = exid_trainer.compile_rules(exid_rules.parse(text), teacher_steps=200, teacher_hidden=[8])
    assert not [each for each in run.summary["warnings"] if "line 3" in each]
