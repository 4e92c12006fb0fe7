"""Logs that once led to a wrong verdict, each beside its right one."""

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from exid_trainer.evaluation.verdict import CANNOT_TELL

TREATING = "state x in [0, 1]\nactions wait, treat\nends if true\n"
STATED = "action depends on x\n"
SHORT = {"steps": 500, "teacher_steps": 200}
RNG = np.random.default_rng(0)
X, COIN, NOISE = RNG.random(400), RNG.random(400) < 0.5, RNG.normal(size=400)


def read(text, **columns):
    rules = exid_rules.parse(text)
    return rules, exid_rules.read_log(pl.DataFrame(columns), rules)


def judged(text, **columns):
    rules, log = read(text, **columns)
    return exid_trainer.estimate(exid_rules.Policy(rules), log)


def trained(text, **columns):
    return exid_trainer.train(*read(text, **columns), **SHORT)


def from_files(rules, log, added=""):
    rules = exid_rules.parse(f"{rules.read_text(encoding='utf-8')}\n{added}")
    return rules, exid_rules.read_log(log, rules)


def test_a_policy_that_crosses_a_fixed_threshold_cannot_be_judged():
    treated = X > 0.5
    found = judged(
        TREATING + "otherwise -> treat", x=X, action=treated * 1, reward=5 * treated + NOISE
    )
    assert (found.verdict, found.gain) == (CANNOT_TELL, None)


def test_a_fixed_rule_with_many_corners_vouches_for_no_other_action():
    """It treats the worst cases and halves their loss, so the treated seem to do worse."""
    x, y, noise = np.random.default_rng(0).random((3, 1500))
    treated = (x * 5 % 2 > 1) & (y * 3 % 2 > 1) | (x + y < 0.3)
    text = f"{TREATING}state y in [0, 1]\naction depends on x, y\notherwise -> wait"
    found = judged(text, x=x, y=y, action=treated * 1, reward=noise - treated / 2)
    assert (found.verdict, found.gain) == (CANNOT_TELL, None)


@pytest.mark.parametrize(("price", "support"), [(4.5, "log"), (9, "rules")])
def test_a_numeric_action_beyond_the_logged_ones_is_untried(price, support):
    text = f"state x in [0, 1]\naction price in [0, 10]\nends if true\n{STATED}"
    text, prices = f"{text}otherwise -> price = {price}", 2 + 3 * X[::-1]
    run = exid_trainer.train(
        *read(text, x=X, price=prices, reward=prices + NOISE), "rules", **SHORT
    )
    assert (run.summary["estimate"]["recommendation"] == "switch") == (support == "log")
    assert run.explain([[0.5]]).support.tolist() == [support]


def test_advice_that_the_log_never_tried_is_offered_for_a_pilot():
    run = trained(TREATING + "if x > 0.5 -> treat\notherwise -> wait", x=X, action=0, reward=NOISE)
    assert (run.summary["choice"]["kept"], run.summary["estimate"]["recommendation"]) == (
        "rules",
        "pilot",
    )
    assert not any("contradicts" in warning for warning in run.summary["warnings"])


def test_a_gap_in_the_rules_is_worth_what_the_practice_earned_there():
    """Treating gains 4 everywhere, so serving the first action in the gap would lose."""
    treated = RNG.random(400) < 0.9
    columns = {"x": X, "action": treated * 1, "reward": 4 * treated + NOISE / 10}
    rules, log = read(TREATING + STATED + "if x > 0.5 -> treat", **columns)
    found = exid_trainer.estimate(policy := exid_rules.Policy(rules), log)
    assert found.changed == pytest.approx(np.mean(~treated & (X > 0.5)))
    assert found.gain == pytest.approx(4 * found.changed, rel=0.15)
    assert policy.explain([[0.2], [0.8]]).defers.tolist() == [True, False]


def test_the_gain_is_withheld_until_the_file_says_how_decisions_were_made():
    columns = {"x": X, "action": COIN * 1, "reward": 2 * COIN + NOISE}
    silent, stated = (judged(f"{TREATING}{s}otherwise -> treat", **columns) for s in ("", STATED))
    assert (silent.verdict, silent.recommendation, silent.gain) == (CANNOT_TELL, "pilot", None)
    assert silent.sentence.endswith("?")
    assert stated.recommendation == "switch"
    assert silent.if_stated["gain"] == pytest.approx(stated.gain, rel=0.05)
    assert "decisions" in [each["kind"] for each in stated.assumes]
    assert stated.sensitivity["erased_at"] > 0.3 > stated.sensitivity["strongest_state"]


def test_a_trial_outranks_a_mistaken_direction_and_names_it():
    effects = "outcome y\nreward = y\ny falls with action\naction depends on nothing\n"
    run = trained(TREATING + effects + "otherwise -> treat", x=X, action=COIN * 1, y=COIN + NOISE)
    found = run.summary["estimate"]
    assert found["recommendation"] == "switch"
    assert found["gain_low"] < 0.5 < found["gain_high"]
    assert any("y falls with action" in w and "wrong" in w for w in run.summary["warnings"])


def test_an_equation_that_the_log_contradicts_vouches_for_no_untried_action():
    treated = X > 0.5

    def verdict(results):
        text = TREATING + "outcome y\nreward = y\ny = 2 * (action == treat)\n"
        return judged(text + "otherwise -> treat", x=X, action=treated * 1, y=results).verdict

    assert verdict(2.0 * treated) == "better"
    assert verdict(2 * treated + 3 * X + NOISE) == CANNOT_TELL


def test_an_event_that_was_never_seen_still_widens_the_interval():
    text = TREATING + STATED + "outcome failed: flag\nfailed depends on x, action\n"
    text += "reward = (action == treat) - 100 * failed\notherwise -> treat"
    found = judged(text, x=X[:60], action=COIN[:60] * 1, failed=0)
    assert found.gain is None or found.gain_low < found.gain - 0.25


def test_every_row_of_a_long_trial_counts():
    rng, count = np.random.default_rng(1), 64_000
    treated = rng.random(count) < 0.5
    columns = {"x": rng.random(count).round(1), "action": treated * 1}
    text = TREATING + "action depends on nothing\notherwise -> treat"
    found = judged(text, **columns, reward=0.1 * treated + rng.normal(size=count))
    assert found.transitions == count
    assert found.gain_high - found.gain_low == pytest.approx(3.29 / np.sqrt(count), rel=0.2)


def test_the_old_episodes_of_a_longer_export_are_known():
    text, columns = TREATING + STATED, {"x": X, "action": COIN * 1, "reward": COIN + NOISE}
    run = exid_trainer.train(
        *read(text, **{k: v[:300] for k, v in columns.items()}), "bc", steps=50, estimate=False
    )
    found = exid_trainer.estimate(run, read(text, **columns)[1])
    assert found.episodes == 100
    assert "trained on part of this log" in found.warnings[0]


def test_neither_a_constant_in_the_reward_nor_one_wild_row_decides():
    text = TREATING + STATED + "if x > 0.5 -> treat\notherwise -> wait"
    rewards = np.where(X > 0.5, 1, -1) * COIN + NOISE
    wild = np.where(np.arange(400) == np.argmax(~COIN & (X > 0.5)), 999, rewards)
    plain, raised, odd = (
        judged(text, x=X, action=COIN * 1, reward=each) for each in (rewards, rewards + 1e4, wild)
    )
    assert plain.recommendation == raised.recommendation == "switch"
    assert raised.gain == pytest.approx(plain.gain, rel=0.05)
    assert odd.verdict == CANNOT_TELL
    assert "hangs on" in odd.reason
    assert "row" in odd.reason


def test_a_real_trial_gives_its_own_answer_and_a_survey_in_its_place_gives_none(shared):
    def everybody_against_nobody(name, line):
        rules, log = from_files(shared / "real/training.rules", shared / f"real/{name}", line)
        nobody = exid_rules.parse(rules.program.source.text.replace("-> train", "-> none"))
        return exid_trainer.estimate(
            exid_rules.Policy(rules), log, against=exid_rules.Policy(nobody)
        )

    trial = everybody_against_nobody("training-trial.csv", "action depends on nothing")
    assert trial.gain == pytest.approx(1794, abs=300)
    line = "action depends on age, educ, black, hisp, marr, nodeg, re74, re75"
    assert everybody_against_nobody("training-survey.csv", line).verdict == CANNOT_TELL


def test_good_rules_far_from_the_practice_are_piloted_and_not_rejected(shared):
    rules, log = from_files(*(shared / f"cases/power/{n}" for n in ("policy.rules", "log.csv")))
    found = exid_trainer.estimate(exid_rules.Policy(rules), log)
    assert (found.recommendation, found.if_stated) == ("pilot", None)


def test_a_plan_never_ends_behind_its_start(shared):
    files = (shared / f"cases/supply/{name}" for name in ("policy.rules", "log.csv"))
    run = exid_trainer.train(*from_files(*files), steps=300, estimate=False)
    values = run.summary["choice"]["in_model"]
    assert min(v for name, v in values.items() if name.endswith("model")) > 0.9 * values["rules"]


def test_more_than_forty_unknowns_still_get_a_model():
    names, rng = [f"s{at}" for at in range(42)], np.random.default_rng(0)
    text = "".join(f"state {name} in [-5, 5]\n" for name in names)
    text += "actions wait, treat\naction depends on nothing\notherwise -> treat"
    treated, states = rng.random(240) < 0.5, {name: rng.normal(size=240) for name in names}
    steps = {"episode": np.arange(240) // 6, "action": treated * 1, "reward": treated + NOISE[:240]}
    assert judged(text, **states, **steps).estimators["world"].difference > 0


def test_fitted_propensities_do_not_blow_up_the_weights_of_a_small_log():
    rng = np.random.default_rng(0)
    amount, days = rng.random((2, 1200))
    calls = rng.random(1200) < np.where(amount > 0.5, 0.4, 0.25)
    text = "state amount in [0, 1]\nstate days in [0, 1]\nactions wait, call\nends if true\n"
    frame = {"amount": amount, "days": days, "action": calls * 1, "reward": 1 + calls * amount}
    found = judged(f"{text}action depends on amount, days\notherwise -> call", **frame)
    assert found.estimators["importance_sampling"].estimate == pytest.approx(1.5, abs=0.15)
