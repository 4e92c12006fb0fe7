"""What the model believes where the log has no rows, and what `train` says of it."""

import numpy as np
import pytest

import exid_rules
from exid_trainer.model.additive import Target, select_terms
from exid_trainer.model.basis import Cause, Inputs
from tests.support.logs import DRIFT, drift_log, quickly


def fitted_at(places, law):
    """From a log with x between 0 and 1."""
    rng = np.random.default_rng(0)
    x = rng.random(1000).astype(np.float32)
    target = Target(Inputs({"x": x}, 1000), law(x.astype(float)), np.ones(1000))
    model = select_terms(target, [Cause.of("x", x)], []).model(0, rng)
    return model(Inputs({"x": np.float32(places)}, len(places)))


@pytest.mark.parametrize("law", [lambda x: np.cos(2 * x), lambda x: np.tanh(x), lambda x: x * x])
def test_a_precise_smooth_law_is_followed_past_the_log(law):
    within, near = fitted_at([0.5, 1.3], law)
    assert within == pytest.approx(law(0.5), abs=1e-4)
    assert near == pytest.approx(law(1.3), abs=0.02)


def test_a_kink_keeps_its_curve():
    assert fitted_at([0.3, 0.5], lambda x: np.abs(x - 0.5)) == pytest.approx([0.2, 0], abs=0.01)


@pytest.mark.parametrize(("limit", "warns"), [("", False), ("never right if x > 3", True)])
def test_train_warns_where_neither_the_log_nor_allowed_advice_decides(limit, warns, tmp_path):
    rules = exid_rules.parse(f"{DRIFT}otherwise -> right\n{limit}")
    log = drift_log(tmp_path / "log.npz", rules, toward_home=1)
    warnings = quickly(rules, log, "rules", estimate=True).summary["warnings"]
    assert any("decisions are guesses" in each for each in warnings) == warns
