import json

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from examples.tabular import WALK_RULES, slippery_walk
from exid_trainer.evaluation.model_free.consensus import BY_VALUES, combine
from exid_trainer.evaluation.model_free.evidence import Pair, Support, Valuation
from exid_trainer.evaluation.wording import TITLES

WALK, COIN = slippery_walk(), np.full((6, 2), 0.5)
QUICK = "--method", "bc", "--steps", 100


@pytest.fixture
def judged(cli, write):
    def run(advice, arrays, *flags):
        np.savez("log.npz", **arrays)
        policy = write("walk.rules", f"{WALK_RULES}action depends on x\n{advice}")
        assert cli("evaluate", policy, "--log", "log.npz", *flags).stdout
        return json.loads(cli("evaluate", policy, "--log", "log.npz", "--json", *flags).stdout)

    return run


@pytest.mark.parametrize(
    ("advice", "verdict"),
    [("otherwise -> right", "better"), ("otherwise -> left", "worse"), ("", "no clear difference")],
)
def test_the_verdict_is_on_the_paired_difference(advice, verdict, judged):
    found = judged(advice, WALK.simulate(COIN, 400, seed=1))
    assert (found["verdict"], found["supported"]) == (verdict, True)
    assert found["gain_low"] <= found["gain"] <= found["gain_high"]
    own = found["estimators"]["doubly_robust"]
    assert own["low"] < own["estimate"] < own["high"] < 0
    assert own["difference"] == pytest.approx(own["estimate"] - own["baseline"])


@pytest.mark.parametrize(
    ("arrays", "flags", "reason"),
    [
        (WALK.simulate(np.tile([1.0, 0], (6, 1)), 300, 0), (), "has not tried"),
        (WALK.simulate(COIN, 1, 0), (), "1 episode to resample"),
    ],
    ids=["never the logged action", "one episode"],
)
def test_a_log_that_cannot_tell_says_why_and_gives_no_figure(arrays, flags, reason, judged):
    found = judged("otherwise -> right", arrays, *flags)
    assert (found["verdict"], found["supported"]) == ("this log cannot tell", False)
    assert found["gain"] is found["gain_low"] is found["gain_high"] is None
    assert reason in found["reason"]


def test_a_log_in_which_every_case_earned_the_same_shows_no_gain(judged):
    same = {"rewards": np.ones(99), "terminals": np.ones(99, bool)}
    found = judged("otherwise -> right", WALK.simulate(COIN, 99, 0, most_steps=1) | same)
    assert (found["gain"], found["recommendation"]) == (0, "stay")


def test_estimators_that_disagree_give_no_verdict():
    noise, zero = np.random.default_rng(0).normal(size=500) / 10, Valuation(0, np.zeros(500))
    pairs = [Pair(Valuation(value, value + noise), zero, 50) for value in (1, -1)]
    results = dict.fromkeys(TITLES, "unusable") | dict(zip(BY_VALUES, pairs, strict=True))
    figures, rests_on = combine(results, Support(1, 0), False, 100, (-9, 9))
    assert "the estimators disagree" in figures.reason
    assert not rests_on


def test_the_training_log_is_known_in_any_file_and_held_out_episodes_stand_in(cli, write):
    np.savez("log.npz", **WALK.simulate(COIN, 200, 0))
    np.savez("other.npz", **WALK.simulate(COIN, 200, 1))
    rules = write("walk.rules", WALK_RULES + "action depends on x")
    cli("collect", "--log", "log.npz", "--rules", rules, "-o", "copy.csv")
    cli("train", rules, "log.npz", "-o", "all", *QUICK)
    assert "flatters it" in cli("evaluate", "all", "--log", "copy.csv").stderr
    assert "warning" not in cli("evaluate", "all", "--log", "other.npz").stderr

    flags = "--holdout", 0.25, "--json"
    summary = json.loads(cli("train", rules, "log.npz", "-o", "part", *QUICK, *flags).stdout)
    again = json.loads(cli("evaluate", "part", "--log", "copy.csv", "--json").stdout)
    assert (summary["episodes"], summary["estimate"]["episodes"], again["episodes"]) == (
        150,
        50,
        50,
    )
    assert summary["transitions"] + again["transitions"] == summary["rows"]
    assert again["gain"] == pytest.approx(summary["estimate"]["gain"], rel=0.05)


def test_a_run_remembers_its_columns_and_a_clone_of_the_insulin_log_is_no_better(
    cli, shared, write
):
    rules, whole = shared / "logs/insulin.rules", shared / "logs/insulin_decisions.csv"
    log = write("part.csv", "\n".join(whole.read_text().splitlines()[:1500]))
    flags = "--action", "dose_class", "--method", "bc", "--steps", 2000, "--no-estimate"
    cli("train", rules, log, "-o", "run", *flags)
    found = json.loads(cli("evaluate", "run", "--log", log, "--json").stdout)
    assert found["verdict"] not in {"better", "worse"}
    assert found["propensities"] == "model"
    for_ever = pl.read_csv(log)["reward"].mean() / (1 - found["gamma"])
    assert found["estimators"]["least_squares_q"]["baseline"] == pytest.approx(for_ever, abs=2)


def test_flags_of_the_other_kind_of_evaluation_are_refused(cli, write):
    rules = write("walk.rules", WALK_RULES)
    cli("evaluate", rules, "--log", "log.npz", "--episodes", 3, status=2)
    cli("evaluate", rules, "--gamma", 0.5, status=2)


def test_icu_sepsis_has_the_published_values_and_the_log_recovers_the_clinicians(tmp_path):
    pytest.importorskip("icu_sepsis", reason="it needs the `sepsis` extra")
    from examples.sepsis import icu_sepsis
    from tests.support.paths import ROOT

    problem, clinicians = icu_sepsis()
    assert problem.value(clinicians, 1) == pytest.approx(0.7818, abs=1e-4)
    assert problem.value(np.full_like(clinicians, 1 / 25), 1) == pytest.approx(0.7801, abs=1e-4)
    rules = exid_rules.load(ROOT / "examples/sepsis.rules")
    np.savez(tmp_path / "log.npz", **problem.simulate(clinicians, 1000, seed=0))
    log = exid_rules.read_log(tmp_path / "log.npz", rules)
    found = exid_trainer.estimate(policy := exid_rules.Policy(rules), log, gamma=1)
    assert found.estimators["doubly_robust"].baseline == pytest.approx(0.7818, abs=0.04)
    served = policy.explain(problem.features)
    chances = np.where(served.defers[:, None], clinicians, np.eye(25)[served.actions])
    assert found.gain_low < problem.value(chances, 1) - 0.7818 < found.gain_high
