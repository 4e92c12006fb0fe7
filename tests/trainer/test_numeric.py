"""What every method that takes numeric actions must do."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import exid_rules
import exid_trainer
from exid_trainer.config.methods import METHODS
from exid_trainer.config.settings import resolve_settings
from exid_trainer.learners.numeric.exid_actor import rule_loss
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.context import running
from exid_trainer.research.baselines.bcq_actor import BCQ
from tests.support.exported import assert_same_in_onnx
from tests.support.logs import one_step_log, quickly

NUMERIC = [name for name, method in METHODS.items() if method.numeric_module]
DOSES = """state x in [0, 1]
action dose in [0, 10]
action pills: integer in [0, 3]
"""
RULES = exid_rules.parse(DOSES + "never dose > 2 * x if x < 0.2\nif x > 0.9 -> pills = 1")


def dose_log(path, rules=RULES, top=1.0, most=10):
    """Random doses. The best is 2 + 5x, with one pill."""
    rng = np.random.default_rng(0)
    x, dose, pills = (
        rng.uniform(0, top, 1500),
        rng.uniform(0, most, 1500),
        rng.integers(4, size=1500),
    )
    return one_step_log(
        path, rules, x, np.c_[dose, pills], -np.abs(dose - 2 - 5 * x) - np.abs(pills - 1)
    )


@pytest.mark.parametrize("method", NUMERIC)
def test_it_obeys_the_limits_finds_the_best_dose_and_survives_saving(method, tmp_path):
    log, states = dose_log(tmp_path / "log.npz"), RULES.sample(500)
    settings = {"steps": 1000, "model_steps": 400}
    run = quickly(RULES, log, method, learning_rate=3e-3, reward_size=1, **settings)
    (dose, pills), x = run.choices(states).T, states[:, 0]
    assert (dose <= np.where(x < 0.2, 2 * x, 10)).all()
    assert dose.min() >= 0
    assert set(pills) <= {0, 1, 2, 3}
    error = np.abs(dose - 2 - 5 * x)[x > 0.2].mean()
    assert (error < 0.7) == (method not in {"bc", "rules", "teacher"})
    run.save(tmp_path / "run")
    assert (exid_rules.load_policy(tmp_path / "run").choices(states) == run.choices(states)).all()
    defers = run.explain(states * 1.5).defers
    is_silent = ~(run.learned or run.rules).decide(states * 1.5).covered
    assert run.deferral or defers.any() == (run.network is None and is_silent.any())
    for policy in run, replace(run, fallback=True):
        assert (assert_same_in_onnx(policy, states * 1.5) == ~defers).all()


def test_the_teacher_regresses_on_the_components_that_each_rule_sets():
    rules = exid_rules.parse(DOSES + "if x < 0.5 -> dose = 10 * x\notherwise -> pills = 3")
    teacher = exid_trainer.compile_rules(rules, teacher_steps=800)
    actions = teacher.act([[0.1], [0.4], [0.8]])
    assert [*actions[:2, 0], actions[2, 1]] == pytest.approx([1, 4, 3], abs=0.15)
    assert teacher.summary["agreement"] > 0.95


def test_exid_follows_the_rules_beyond_the_log_and_cql_does_not(tmp_path):
    rules = exid_rules.parse(DOSES + "if x > 0.7 -> dose = 0.5")
    log = dose_log(tmp_path / "log.npz", rules, top=0.5)
    exid, cql = (quickly(rules, log, m, steps=1000).act([[0.9]])[0, 0] for m in ("exid", "cql"))
    assert exid < 1.5 < 4 < cql


def test_the_rule_loss_and_its_gradient():
    loss = rule_loss(torch.tensor([[3.0, 1], [0, 2]]), torch.tensor([[0.5], [0.5]]))
    assert (loss.value().item(), loss.gradient.tolist()) == (2, [[2, -2], [0, 0]])


def test_the_autoencoders_gradient_matches_finite_differences(tmp_path):
    with running(resolve_settings("default", RULES.schema, {}), 0, None) as context:
        learner = BCQ(Problem(RULES, dose_log(tmp_path / "log.npz"), context))
    batch = learner.examples()
    noise = torch.randn(batch.actions.shape, generator=torch.Generator().manual_seed(0))
    for network in learner.encoder, learner.decoder:
        before, gradient = learner.fit_autoencoder(batch, noise).value(), network.gradient.clone()
        network.parameters += 1e-3 * gradient / gradient.norm()
        rise = learner.fit_autoencoder(batch, noise).value() - before
        assert rise.item() == pytest.approx(1e-3 * gradient.norm().item(), rel=0.1)


@pytest.mark.parametrize(
    ("advice", "verdict"),
    [("2 + 4 * x", "better"), ("0.3", "worse"), ("10", "this log cannot tell")],
)
def test_a_log_judges_numeric_actions_only_where_it_tried_them(advice, verdict, tmp_path):
    text = f"action depends on nothing\notherwise -> dose = {advice}, pills = 1"
    rules = exid_rules.parse(DOSES + text)
    found = exid_trainer.estimate(
        exid_rules.Policy(rules), dose_log(tmp_path / "log.npz", rules, most=6)
    )
    assert found.verdict == verdict
    assert "numeric action" in found.estimators["doubly_robust"].reason


def test_a_method_that_cannot_names_those_that_can(tmp_path):
    with pytest.raises(exid_rules.ExidError, match=r"`rem` cannot learn.*`exid`.*`bcq`"):
        quickly(RULES, dose_log(tmp_path / "log.npz"), "rem")


def test_the_insulin_log_trains_and_no_low_reading_gets_a_dose(cli, write, shared):
    states = (shared / "logs/insulin.rules").read_text().partition("actions")[0]
    limits = (
        "never regular_dose > 0 if glucose < 70\nif glucose > 250 -> regular_dose = glucose / 35"
    )
    rules = write("dose.rules", f"{states}action regular_dose in [0, 40]\n{limits}")
    flags = "--method", "exid", "--steps", 100, "--teacher-steps", 100, "--json", "--no-estimate"
    summary = json.loads(
        cli("train", rules, shared / "logs/insulin_decisions.csv", "-o", "run", *flags).stdout
    )
    assert summary["broke_limits"] > 500
    policy = exid_rules.load_policy("run")
    states = policy.rules.sample(20_000)
    doses, low = policy.act(states)[:, 0], states[:, 0] < 70
    assert doses[low].max() == 0 < doses[~low].max()
    assert "regular_dose" in Path("run/report.html").read_text(encoding="utf-8")
