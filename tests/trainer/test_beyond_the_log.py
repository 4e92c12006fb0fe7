"""What the model believes and fears where the log has no rows, and what `train` says of it."""

import numpy as np
import pytest

import exid_rules
from exid_trainer.data.dataset import Dataset
from exid_trainer.model.additive import Target, select_terms
from exid_trainer.model.basis import Cause, Inputs
from exid_trainer.model.blueprint import Blueprint
from exid_trainer.model.mechanisms import MEMBERS
from tests.support.logs import DRIFT, drift_log, quickly


def members_at(places, law, noise=0):
    """(members, places), from a log with x between 0 and 1."""
    rng = np.random.default_rng(0)
    x = rng.random(1000).astype(np.float32)
    values = law(x.astype(float)) + rng.normal(0, noise, 1000)
    target = Target(Inputs({"x": x}, 1000), values, np.ones(1000))
    model = select_terms(target, [Cause.of("x", x)], []).model(MEMBERS, rng)
    asked = np.tile(np.float32(places), MEMBERS)
    return model(Inputs({"x": asked}, len(asked))).reshape(MEMBERS, -1)


@pytest.mark.parametrize("law", [lambda x: np.cos(2 * x), lambda x: np.tanh(x), lambda x: x * x])
def test_a_precise_smooth_law_is_followed_past_the_log_with_growing_doubt(law):
    places = np.array([0.5, 1.3, 2])
    within, near, far = members_at(places, law).T
    assert within == pytest.approx(law(0.5), abs=1e-4)
    assert near.mean() == pytest.approx(law(1.3), abs=0.02)
    assert far.std() > 10 * near.std() > 100 * within.std()


def test_a_kink_keeps_its_curve():
    assert members_at([0.3, 0.5], lambda x: np.abs(x - 0.5)).mean(axis=0) == pytest.approx(
        [0.2, 0], abs=0.01
    )


def test_the_unknown_is_never_feared_so_much_that_a_crash_would_pay(tmp_path):
    rules, rng = exid_rules.parse("state x\nactions a, b\n"), np.random.default_rng(0)
    crashed = np.isin(np.arange(1000), [*rng.choice(999, 19, replace=False), 999])
    arrays = {"observations": rng.random((1000, 1)), "actions": rng.integers(2, size=1000)}
    np.savez(tmp_path / "log.npz", **arrays, rewards=-100.0 * crashed, terminals=crashed)
    log = exid_rules.read_log(tmp_path / "log.npz", rules)
    world = Blueprint(Dataset(rules, log), rng).worlds(8, 10, lambda *_: None)[0]
    far, rows = np.full((MEMBERS, 1), 50, np.float32), np.zeros(MEMBERS, int)
    step = world.step(far, log.carried[rows], rows, world.luck_of(rows, rng))
    feared = step.rewards[: MEMBERS // 2]
    # An episode of such steps costs a crash more than the log's episodes do.
    assert 50 * feared == pytest.approx(-200, abs=5)


@pytest.mark.parametrize(("limit", "warns"), [("", False), ("never right if x > 3", True)])
def test_train_warns_where_neither_the_log_nor_allowed_advice_decides(limit, warns, tmp_path):
    rules = exid_rules.parse(f"{DRIFT}otherwise -> right\n{limit}")
    log = drift_log(tmp_path / "log.npz", rules, toward_home=1)
    warnings = quickly(rules, log, "rules", estimate=True).summary["warnings"]
    assert any("decisions are guesses" in each for each in warnings) == warns
