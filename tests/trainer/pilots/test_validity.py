"""What holds back a `switch`, what a pilot counts, and what stands once it has begun."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from exid_trainer import plan_pilot
from tests.trainer.pilots import calls, shop
from tests.trainer.pilots.calls import act, customers, figures, lived, look, trained

IS_USUAL = pl.col("arm") == "usual"


def pilot(lift=30, days=4, run=None, **options):
    run, cases = run or trained(), pl.concat([customers(day) for day in range(days)])
    given = act(run, cases, None, **options)[0]
    arms = (pl.Series(name, given[name], pl.String) for name in ("arm", "action"))
    return lived(cases.with_columns(*arms, chance=0.5), lift)


def plan(text=calls.TIMED):
    run = trained(text)
    return plan_pilot(run, exid_rules.read_log(calls.before(), run.rules), share=0.5, gain=10)


def test_the_unit_that_is_drawn_is_the_unit_that_is_counted():
    run, rng, winners = trained(calls.UNTIMED), np.random.default_rng(0), 0
    names = np.arange(60).repeat(20)
    for _ in range(20):
        spend, is_policy = rng.integers(100, size=1200), (rng.random(60) < 0.3)[names]
        frame = {
            "customer": names,
            "spend": spend,
            "action": np.where(is_policy & (spend > 50), "call", "wait"),
            "reward": spend / 2 + rng.normal(0, 15, 60)[names] + rng.normal(0, 10, 1200),
            "arm": np.where(is_policy, "policy", "usual"),
        }
        status = look(run, frame)
        winners += status.verdict != "no clear difference"
    assert (status.units, winners <= 2) == (60, True)


def test_arms_off_their_shares_hold_back_a_switch():
    frame = pilot(lift=0)
    status = look(trained(), kept := frame.filter(~(IS_USUAL & (pl.col("reward") > 25))))
    assert (status.verdict, status.recommendation, status.stop) == ("better", "pilot", False)
    (alarm,) = (each for each in status.alarms if each["kind"] == "shares")
    assert {*kept[alarm["rows"]]["arm"]} == {"usual"}


@pytest.mark.parametrize(("blank", "among"), [("action", True), ("reward", pl.col("reward") > 45)])
def test_results_that_are_missing_from_one_arm_are_asked_for(blank, among):
    frame = pilot().with_columns(pl.when(~(IS_USUAL & among)).then(blank).alias(blank))
    status = look(trained(), frame, plan=plan())
    assert (status.recommendation, status.alarms[0]["kind"]) == ("pilot", "missing")
    assert "Fill in" in status.alarms[0]["message"]
    assert frame[status.alarms[0]["rows"]][blank].null_count() == 5


def test_results_that_are_missing_from_both_arms_are_not_an_alarm():
    frame = pilot().with_columns(reward=pl.when(pl.col("date") < "2025-03-06").then("reward"))
    assert figures(look(trained(), frame, plan=plan()))[::5] == ("switch", "")


def test_a_unit_in_both_arms_is_left_out_and_named():
    frame = pilot()
    again = frame.filter(~IS_USUAL)[:1].with_columns(arm=pl.lit("usual"), date=pl.lit("2025-03-09"))
    status = look(trained(), pl.concat([frame, again]))
    assert (status.recommendation, status.units) == ("pilot", 399)
    assert (status.alarms[0]["kind"], status.alarms[0]["rows"][-1]) == ("both arms", 400)


@pytest.mark.parametrize(
    ("arm", "reward", "recommendation"),
    [("usual", 9999, "pilot"), ("policy", 9999, "pilot"), ("policy", -9999, "stay")],
)
def test_one_result_that_decides_is_named_and_only_a_loss_stops_the_pilot(
    arm, reward, recommendation
):
    frame = pilot()
    row = int(((frame["arm"] == arm) & (frame["spend"] > 80)).arg_true()[0])
    frame[row, "reward"] = reward
    status = look(trained(), frame, plan=replace(plan(), units=500))
    (alarm,) = (each for each in status.alarms if each["kind"] == "outlier")
    assert (status.recommendation, alarm["rows"]) == (recommendation, [row])


def test_a_log_gives_the_same_answer_in_any_order():
    run = trained(calls.UNTIMED)
    frame = pilot(run=run).drop("date")
    answers = [figures(look(run, each)) for each in (frame.sort("reward"), frame.sort("spend"))]
    assert answers == [pytest.approx(figures(look(run, frame)))] * 2
    assert answers[0][::5] == ("switch", "")


@pytest.mark.parametrize("has_arms", [False, True])
def test_calls_that_are_mostly_overridden_are_an_alarm(has_arms):
    frame = pilot(share=1, days=6).drop("chance", *([] if has_arms else ["arm"]))
    is_kept = pl.int_range(pl.len()) % 7 == 0
    frame = lived(frame.with_columns(action=pl.when(is_kept).then("action")))
    assert "overrides" in figures(look(trained(), frame))[-1]


def test_a_reading_that_is_stuck_for_every_unit_for_ten_days_is_an_alarm():
    is_stuck = pl.col("step").is_between(5, 14)
    held = pl.when(is_stuck).then(pl.col("stock").get(5).over("episode")).otherwise("stock")
    status = exid_trainer.monitor(shop.trained(), shop.read(shop.shop(30, 1).with_columns(held)))
    assert any("`stock` stood still" in each["message"] for each in status.alarms)


def test_only_the_cases_in_which_the_arms_differ_are_compared():
    frame, is_same = pilot(), pl.col("spend") < 30
    status = look(trained(), frame)
    assert 180 < status.differing_units < 260
    assert status.gain_low < 15 < status.gain_high
    noisy = frame.with_columns(reward=pl.col("reward") + 9 * (is_same & IS_USUAL))
    assert look(trained(), noisy).gain == pytest.approx(status.gain)
    # Once the practice departs from the policy there too, those cases count.
    departing = frame.with_columns(
        action=pl.when(is_same & IS_USUAL).then(pl.lit("call")).otherwise("action")
    )
    assert look(trained(), departing).differing_units == 400
    assert 0.45 < plan().differing < 0.65


def test_variations_do_not_count_for_the_policy(write):
    """Calling the big spenders loses, and only the variations call the others, who love it."""
    cases = pl.concat([customers(day, 400) for day in range(4)])
    act(policy := exid_rules.Policy(trained().rules), cases, explore=0.4)
    done = lived(pl.read_csv("r.csv"), lift=-4)
    done = done.with_columns(
        pl.col("reward") + 40 * ((pl.col("action") == "call") & (pl.col("spend") < 50))
    )
    means = dict(done.group_by("arm").agg(pl.mean("reward")).rows())
    assert means["policy"] > means["usual"] + 4
    status = look(policy, done)
    assert status.recommendation != "switch"
    assert status.gain_low < -2 < status.gain_high


def test_a_later_log_leaves_the_pilots_verdict_standing(cli):
    trained().save("run")
    pilot(lift=-30).write_csv("record.csv")
    calls.before().write_csv("later.csv")
    cli("monitor", "run", "record.csv", status=1)
    for _ in range(2):
        cli("monitor", "run", "later.csv")
    status, page = exid_trainer.load_status("run"), Path("run/report.html").read_text("utf-8")
    assert (status.log, status.pilot["recommendation"]) == ("later.csv", "stay")
    assert "The pilot is over: stay" in page
    assert "No alarms in 300 transitions" in page
    assert "said not to go on" in cli("act", "run", "later.csv", "--pilot", 0.5).stderr


def test_a_pilot_under_way_is_not_planned_again_and_its_first_day_is_too_early(cli):
    shop.trained().save("run")
    shop.shop(30, 0).write_csv("log.csv")
    planning = "pilot", "run", "--log", "log.csv"
    cli(*planning)
    cli(*planning, "--share", 0.5)
    shop.shop(9, 1).filter(step=0).drop("order", "demand").write_csv("new.csv")
    cli("act", "run", "new.csv", "--pilot", 0.5, "--record", "r.csv")
    assert "under way" in cli(*planning, status=1).stderr
    assert exid_trainer.load_plan("run").share == 0.5
    result = cli("monitor", "run", "r.csv", "--json")
    assert "too early" in json.loads(result.stdout)["sentence"]
    assert "ends if" not in result.output
    cli(*planning, "--overwrite")
    assert exid_trainer.load_plan("run").share == 0.3


def test_a_policy_that_is_the_practice_has_nothing_to_try():
    rules = exid_rules.parse(calls.TIMED.replace("-> call", "-> wait"))
    with pytest.raises(exid_rules.ExidError, match="nothing to try"):
        plan_pilot(exid_rules.Policy(rules), exid_rules.read_log(calls.before(), rules))
