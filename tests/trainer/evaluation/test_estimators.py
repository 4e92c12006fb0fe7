"""Each estimator against numbers worked out by hand, and against exact values."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from benchmarks.arrivals import Cart
from examples.tabular import WALK_RULES, slippery_walk
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.model_free.consensus import BY_VALUES, read_off
from exid_trainer.evaluation.model_free.evidence import Evidence
from exid_trainer.evaluation.model_free.importance_weights import Weighting
from exid_trainer.evaluation.wording import TITLES

WALK, COIN = slippery_walk(), np.full((6, 2), 0.5)
STATED = WALK_RULES + "action depends on x\n"
RIGHT = exid_rules.Policy(exid_rules.parse(STATED + "otherwise -> right"))
# Goes right at 2, and leaves the rest to the practice.
MIXED = exid_rules.Policy(exid_rules.parse(STATED + "if x == 2 -> right"))
# episode, x, action, reward, next x, terminated, propensity
BY_HAND = """episode,x,action,reward,next_x,terminated,propensity
a,2,right,1,3,0,0.5
a,3,right,4,5,1,0.25
b,2,right,2,3,0,0.5
b,3,left,-2,0,1,0.8
c,2,left,6,0,1,0.5
"""


@pytest.fixture
def as_log(tmp_path):
    def read(arrays):
        np.savez(tmp_path / "log.npz", **arrays)
        return exid_rules.read_log(tmp_path / "log.npz", RIGHT.rules)

    return read


def test_the_weighted_sums_match_those_worked_by_hand(write):
    """At γ = ½ the returns are 3, 1 and 6, and the running weights (2, 2), (2, 2) and (0)."""
    log = exid_rules.read_log(write("log.csv", BY_HAND), MIXED.rules)
    found = exid_trainer.estimate(MIXED, log, gamma=0.5).estimators
    for name, value in {
        "importance_sampling": (2 * 3 + 2 * 1) / 3,
        "weighted_importance_sampling": (2 * 3 + 2 * 1) / 4,
        "per_decision_importance_sampling": (2 * 1 + 2 * 2 + 2 * 2 - 2 * 1) / 3,
    }.items():
        assert (found[name].estimate, found[name].baseline) == pytest.approx((value, 10 / 3))
        assert found[name].effective_sample_size == pytest.approx(4**2 / (4 + 4))


def test_doubly_robust_matches_a_case_worked_by_hand(write):
    """With Q = 2 and V = 1 the errors are (-0.5, 2), (0.5, -4) and (4)."""
    log = exid_rules.read_log(write("log.csv", BY_HAND), MIXED.rules)
    evidence = Evidence(Dataset(MIXED.rules, log), MIXED, 0.5, np.random.default_rng(0))
    weighting, ones = Weighting(evidence, log.propensities), np.ones(5)
    found = weighting.doubly_robust(2 * ones, ones, ones, False)
    assert found.value == pytest.approx(1 + (2 * -0.5 + 2 * 1 + 2 * 0.5 + 2 * -2) / 3)


@pytest.mark.parametrize(("name", "error"), [("fitted_q", 1e-5), ("least_squares_q", 0.02)])
def test_the_fitted_values_match_a_case_worked_by_hand(name, error, write):
    """V(3) = ½ · 4 + ½ · −2 = 1, so V(2) = 1.5 + ½ · 1. The log's mean return is 10 / 3."""
    header, *rows = BY_HAND.splitlines()
    text = "\n".join([header, *(f"{copy}{row}" for copy in range(500) for row in rows)])
    log = exid_rules.read_log(write("log.csv", text), MIXED.rules)
    found = exid_trainer.estimate(MIXED, log, gamma=0.5).estimators[name]
    assert (found.estimate, found.baseline) == pytest.approx((2, 10 / 3), abs=error)


@pytest.mark.parametrize("propensities", ["log", "model"])
def test_every_estimator_converges_to_the_exact_values(propensities, as_log):
    logging = np.array([[0.5, 0.5], [0.4, 0.6], [0.2, 0.8], [0.6, 0.4], [0.4, 0.6], [0.5, 0.5]])
    arrays = WALK.simulate(logging, 7000, seed=0)
    if propensities == "model":
        del arrays["propensities"]
    found = exid_trainer.estimate(MIXED, as_log(arrays))
    own = np.where(WALK.features == 2, [0, 1], logging)
    exact = WALK.value(own, 0.9), WALK.value(logging, 0.9)
    assert found.propensities == propensities
    assert list(found.estimators) == list(TITLES)
    for figures in found.estimators.values():
        assert (figures.estimate, figures.baseline) == pytest.approx(exact, rel=0.07)
        assert figures.low < figures.estimate < figures.high < figures.low + 2.5


def test_cut_off_episodes_and_gaps_are_continued_or_refused(as_log):
    arrays = WALK.simulate(COIN, 6000, seed=0, most_steps=4)
    kept = (np.arange(len(arrays["step"])) % 7 > 0) | (arrays["step"] == 0)
    found = exid_trainer.estimate(RIGHT, as_log({key: a[kept] for key, a in arrays.items()}))
    exact = WALK.value(RIGHT.probabilities(WALK.features), 0.9), WALK.value(COIN, 0.9)
    for name, figures in found.estimators.items():
        if "sampling" in name:
            assert figures.estimate is None
            assert "needs whole episodes" in figures.reason
        elif name != "world":
            assert (figures.estimate, figures.baseline) == pytest.approx(exact, abs=0.3)
    assert found.verdict == "better"


def logs(as_log):
    return (as_log(WALK.simulate(COIN, 200, seed)) for seed in range(40))


def test_the_interval_holds_the_exact_gain_about_as_often_as_it_claims(as_log):
    exact = WALK.value(RIGHT.probabilities(WALK.features), 1) - WALK.value(COIN, 1)
    found = [exid_trainer.estimate(RIGHT, log) for log in logs(as_log)]
    assert {each.verdict for each in found} == {"better"}
    assert sum(each.gain_low <= exact <= each.gain_high for each in found) >= 34
    assert max(each.gain_high - each.gain_low for each in found) < 0.7 * exact


def test_influences_give_the_spread_of_fresh_logs(as_log):
    found = [read_off(Dataset(RIGHT.rules, log), RIGHT, None, 0.9, 0) for log in logs(as_log)]
    for name in "fitted_q", "least_squares_q", "doubly_robust":
        figures = [each.estimators[name] for each in found]
        claimed = np.mean([each.difference_high - each.difference_low for each in figures]) / 3.29
        assert claimed == pytest.approx(np.std([each.difference for each in figures]), rel=0.3)


def test_fitted_values_give_no_verdict_where_states_seldom_recur():
    cart = Cart.drawn(502)
    rushing = exid_rules.Policy(replace(cart, advised_speed=2).rules)
    log = exid_rules.read_log(cart.log(cart.practice, 60, 502), cart.rules)
    found = read_off(Dataset(cart.rules, log), rushing, None, 0.99, 0)
    assert cart.value(rushing.act) < cart.value(cart.practice) - 50
    assert all(found.estimators[name].difference_low > 0 for name in BY_VALUES)
    assert found.difference is None
    assert "seldom recur" in found.figures.reason


def test_no_action_is_supported_in_a_kind_of_state_that_was_cut_from_the_log(as_log):
    arrays = WALK.simulate(COIN, 300, 0)

    def reading(kept):
        log = as_log({name: each[kept] for name, each in arrays.items()})
        return read_off(Dataset(RIGHT.rules, log), RIGHT, None, 0.9, 0)

    places = arrays["observations"].ravel()
    assert reading(places >= 0).support == pytest.approx(1)
    cut = reading(places < places.max())
    assert (cut.support < 0.9, cut.rests_on) == (True, ())


def test_one_small_step_past_the_logged_range_is_unsupported_where_the_rows_break_off():
    rules = exid_rules.parse("state x in [-9, 9]\nactions left, right\notherwise -> right")
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=(40, 200))
    after = ((2 * action - 1) * rng.uniform(0.005, 0.015, action.shape)).cumsum(axis=1)
    after += rng.uniform(-5, 0.5, (40, 1)).clip(max=-0.02)
    columns = {"x": after[:, :-1], "next_x": after[:, 1:], "action": action[:, 1:]}
    columns |= dict(zip(("episode", "step"), np.indices((40, 199)), strict=True))
    frame = pl.DataFrame({name: each.ravel() for name, each in columns.items()})
    log = exid_rules.read_log(frame.filter(pl.col("x") < 0).with_columns(reward=1.0), rules)
    evidence = Evidence(dataset := Dataset(rules, log), exid_rules.Policy(rules), 0.9, rng)
    assert dataset.gaps.sum() > 5
    assert evidence.is_beyond_log[evidence.next[:-1][dataset.gaps]].all()
    assert not evidence.is_beyond_log[evidence.here].any()
