import json
from pathlib import Path

import numpy as np
import pytest

import exid_rules
from exid_trainer.data.contradiction import rule_weights
from exid_trainer.data.dataset import Dataset
from tests.support.logs import CORRIDOR, DRIFT, drift_log, one_step_log, quickly

HOME = {"states": [[-1], [0.5], [1.6], [2.5]], "actions": [1, 1, 0, 0]}
SHORT = {"model_steps": 100, "plan_rounds": 12}
FLAGS = "--steps", 1500, "--teacher-steps", 200


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.npz"


def test_the_model_extends_the_rules_from_a_log_of_random_moves(path):
    rules = exid_rules.parse(DRIFT + "if x < 0 -> right\nnever left if x < -3")
    run = quickly(rules, drift_log(path, rules), "model", **SHORT)
    assert run.act(HOME["states"]).tolist() == HOME["actions"]
    assert run.probabilities([[-4]])[0, 0] == 0


def test_auto_leaves_bad_rules_for_a_good_log(path):
    rules = exid_rules.parse(DRIFT + "if x < 1 -> left\notherwise -> right")
    run = quickly(rules, drift_log(path, rules, toward_home=0.95), "auto", **SHORT)
    assert run.act(HOME["states"]).tolist() == HOME["actions"]
    values = run.summary["choice"]["in_model"]
    assert values["bc"] > values["rules"]


def test_auto_keeps_good_rules_against_a_bad_log(path):
    rules = exid_rules.parse(DRIFT + "if x < 1 -> right\notherwise -> left")
    run = quickly(rules, drift_log(path, rules, toward_home=0.35), "auto", **SHORT)
    assert not run.summary["choice"]["kept"].startswith("bc")
    assert run.act(HOME["states"]).tolist() == HOME["actions"]


def test_with_nothing_to_judge_by_auto_keeps_to_the_rules_then_to_the_log(path):
    rules = exid_rules.parse(CORRIDOR + "if x < 0.5 -> left")
    run = quickly(
        rules,
        one_step_log(path, rules, np.linspace(0, 1, 200), np.ones(200), np.zeros(200)),
        "auto",
    )
    assert run.summary["choice"]["kept"] == "rules"
    assert run.act([[0.2], [0.8]]).tolist() == [0, 1]


def test_only_a_log_with_outcomes_lowers_the_weight_of_a_rule_that_it_avoids(path):
    rules = exid_rules.parse(CORRIDOR + "if x < 0.5 -> left\notherwise -> right")
    x, right = np.linspace(0, 1, 360), np.ones(360)
    for rewards, weights in (x, [1, 0.2, 1]), (0 * x, [1, 1, 1]):
        record = Dataset(rules, one_step_log(path, rules, x, right, rewards))
        assert rule_weights(record, 0.5) == pytest.approx(weights)


def test_several_logs_and_an_earlier_run(cli, write):
    rules = exid_rules.load(write("a.rules", DRIFT))
    for seed in 0, 1:
        drift_log(f"{seed}.npz", rules, toward_home=0.9, seed=seed)
    cli("train", "a.rules", "0.npz", "-o", "first", "--method", "bc", "--steps", 1000)
    flags = "--from", "first", "--steps", 1, "--teacher-steps", 1, "--json"
    summary = json.loads(cli("train", "a.rules", "0.npz", "1.npz", "-o", "next", *flags).stdout)
    assert (summary["method"], summary["rows"], summary["episodes"]) == ("auto", 4000, 200)
    assert "earlier run" in summary["choice"]["in_model"]
    assert "It kept" in Path("next/report.html").read_text(encoding="utf-8")
    cli("train", "a.rules", "1.npz", "-o", "warm", "--method", "bc", *flags)
    assert exid_rules.load_policy("warm").act(HOME["states"]).tolist() == HOME["actions"]
    assert "flatters it" in cli("evaluate", "warm", "--log", "0.npz").stderr
    write("b.rules", DRIFT.replace("left, right", "left, right, stay"))
    assert (
        "other states or actions"
        in cli("train", "b.rules", "0.npz", "-o", "x", *flags, status=1).stderr
    )


def test_refine_moves_a_param_but_no_limit_and_leaves_the_file_alone(cli, write):
    text = DRIFT + (
        "param home = -1 in [-2, 4]\nparam wall = 0.2 in [0, 9]\nlet beyond = x > wall + 2\n"
        "never right if beyond\nif x < home -> right\notherwise -> left\nexpect x = 0 -> left\n"
    )
    drift_log("log.npz", exid_rules.load(write("a.rules", text)))
    found = json.loads(
        cli("refine", "a.rules", "log.npz", "-o", "b.rules", "--json", *FLAGS).stdout
    )
    assert [change["change"] for change in found["changes"]] == ["param home = 1"]
    assert found["after"] > found["before"] == pytest.approx(found["changes"][0]["without_it"])
    wanted = text.replace("home = -1", "home = 1").replace("expect", "# No longer holds: expect")
    assert (Path("a.rules").read_text(), Path("b.rules").read_text()) == (text, wanted)
    cli("refine", "a.rules", "log.npz", "-o", "a.rules", status=1)


def test_refine_writes_a_rule_for_what_the_expert_left_out(cli, write):
    drift_log("log.npz", exid_rules.load(write("a.rules", DRIFT + "if x < 1 -> right")), 0.8)
    printed = cli("refine", "a.rules", "log.npz", "-o", "b.rules", *FLAGS).stdout
    assert "\n+otherwise -> left\n" in printed
    refined = exid_rules.load("b.rules")
    assert refined.decide(HOME["states"]).actions.argmax(axis=1).tolist() == HOME["actions"]
    assert refined.decide(HOME["states"]).covered.all()


@pytest.mark.parametrize(("pay", "action"), [(1, 0), (-1, 1)])
def test_a_rule_that_the_log_mostly_avoids_stands_if_it_paid(pay, action, path):
    rules, right = exid_rules.parse(CORRIDOR + "otherwise -> left"), np.arange(150) % 10 > 0
    log = one_step_log(path, rules, np.linspace(0, 1, 150), right * 1, pay * ~right)
    assert quickly(rules, log, "auto").act([[0.5]]).tolist() == [action]


@pytest.mark.parametrize("reward", [1, 0, -1])
def test_a_log_of_one_action_and_one_reward_says_nothing_of_another_action(reward, path):
    rules, ones = exid_rules.parse(CORRIDOR + "otherwise -> left"), np.ones(200)
    states = np.linspace(0, 1, 200)[:, None]
    np.savez(path, observations=states, actions=ones, rewards=reward * ones, terminals=0 * ones)
    summary = quickly(rules, exid_rules.read_log(path, rules), "auto", estimate=True).summary
    assert (summary["choice"]["kept"], summary["estimate"]["recommendation"]) == ("rules", "pilot")
