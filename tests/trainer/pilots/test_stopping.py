"""The plan, the interval and the stops."""

import json
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from bs4 import BeautifulSoup

import exid_rules
import exid_trainer
from exid_rules import ExidError
from exid_trainer import assign, monitor, plan_pilot
from exid_trainer.pilots.sequential import Arm, reach
from tests.trainer.pilots.shop import DAYS, read, shop, trained, with_arms


def arms_of(count, seed=0):
    return np.random.default_rng(seed).random(count) < 0.3


@pytest.mark.parametrize("noise", ["normal", "lognormal", "rare"])
def test_equal_arms_seldom_have_a_winner_however_often_one_looks(noise):
    rng, shape = np.random.default_rng(0), (400, 500)
    values = rng.random(shape) < 0.05 if noise == "rare" else getattr(rng, noise)(size=shape)
    arms, sides = rng.random(shape) < 0.3, []
    for side in arms, ~arms:
        count, total, squares = (np.cumsum(side * (1.0 * values) ** p, axis=0) for p in range(3))
        mean = total / count.clip(1)
        sides.append(Arm(count, mean, (squares - total * mean).clip(0)))
    calls = np.abs(sides[0].mean - sides[1].mean) > reach(*sides, values.std(), 0.5)
    assert 0 < calls.any(axis=0).mean() <= 0.1


def test_the_plan_follows_the_gain_the_share_and_the_cost():
    run, log = trained(), read(shop(30, 0))
    default, small = plan_pilot(run, log), plan_pilot(run, log, gain=10)
    assert (default.gain_from, small.gain_from) == ("the verdict's interval", "given")
    assert default.gain == pytest.approx(run.summary["estimate"]["gain"])
    assert 3 < plan_pilot(run, log, gain=5).episodes / small.episodes < 5
    assert plan_pilot(run, log, gain=10, share=0.5).episodes < small.episodes
    assert (small.affordable, small.weeks, small.power > 0.75) == (True, None, True)
    for asked, why in ({"gain": 0.1}, "times what the log"), ({"max_cost": 1}, "needs a limit of"):
        plan = plan_pilot(run, log, **asked)
        assert not plan.affordable
        assert plan.sentence.startswith("No affordable trial")
        assert why in plan.sentence
    for asked in {"share": 1}, {"gain": 0}, {"max_cost": float("nan")}:
        with pytest.raises(ExidError, match="must be a number above 0"):
            plan_pilot(run, log, **asked)


def test_a_planned_pilot_finds_the_true_gain(cli):
    (run := trained()).save("run")
    shop(30, 0).write_csv("log.csv")
    plan = json.loads(cli("pilot", "run", "--log", "log.csv", "--json").stdout)
    arms = arms_of(count := 3 * plan["episodes"])
    with_arms(shop(count, 3, run, arms), arms).write_csv("record.csv")
    status = json.loads(cli("monitor", "run", "record.csv", "--json").stdout)
    own, usual = (read(shop(2000, 4, policy)).rewards.mean() * DAYS for policy in (run, None))
    assert status["gain_low"] < own - usual < status["gain_high"]
    assert (status["verdict"], status["recommendation"], status["alarms"]) == (
        "better",
        "switch",
        [],
    )
    assert (status["worst_cost"], status["units"]) == (plan["worst_cost"], count)
    assert exid_trainer.load_status("run").as_json() == status
    page = BeautifulSoup(Path("run/report.html").read_text("utf-8"), "html.parser")
    assert page.find("h1").text == "✓The pilot is over: switch to this policy"
    assert page.select_one(".gain b").text == f"{status['gain']:+.3g}"
    assert plan["sentence"] in page.text
    run.save("run", overwrite=True)
    assert exid_trainer.load_plan("run") is None


def test_a_harmful_arm_is_stopped_within_its_cost_before_an_episode_is_over(cli):
    class Idle:
        def act(self, states):
            return np.zeros((len(states["stock"]), 1))

    run, arms = trained(), np.arange(10) < 3
    frame, usual = with_arms(shop(10, 5, Idle(), arms), arms), read(shop(10, 5))
    plan = plan_pilot(run, read(shop(30, 0)), gain=20, max_cost=200)
    for day in range(1, DAYS):
        log = read(frame.filter(pl.col("step") <= day))
        if (status := monitor(run, log, plan=plan)).stop:
            break
    lost = usual.rewards.reshape(10, -1)[:3, :day].sum() - log.rewards[: 3 * day].sum()
    assert 0 < lost < 200
    assert (status.units, status.gain, status.alarms[0]["kind"]) == (0, None, "cost")
    assert status.sentence.startswith("Stop, and stay")
    page = BeautifulSoup(exid_trainer.report_page(run, status=status), "html.parser")
    headings = [each.text for each in page("h1")]
    assert headings == ["✕The pilot is over: stay as you are", "✓Switch to this policy"]
    run.save("run")
    status.save("run")
    frame.write_csv("new.csv")
    assert "said not to go on" in cli("act", "run", "new.csv", "--pilot", 0.3).stderr


def test_a_record_with_one_arm_filled_in_settles_nothing():
    run, arms = trained(), arms_of(60)
    frame = with_arms(shop(60, 7, run, arms), arms).with_columns(
        chance=pl.when(arm="policy").then(0.3).otherwise(0.7)
    )
    plan = plan_pilot(run, read(shop(30, 0)))
    half = frame.with_columns(order=pl.when(arm="policy").then("order"))
    status = monitor(run, read(half, drop_missing=True), plan=replace(plan, units=9))
    assert (status.units, status.stop) == (arms.sum(), False)
    assert "100.0% of the usual one" in status.alarms[0]["message"]
    assert not monitor(run, read(frame)).alarms
    with pytest.raises(ExidError, match="filled in yet: 1,200 rows"):
        read(frame.with_columns(demand=pl.lit(None, int)), drop_missing=True)


@pytest.mark.parametrize("damage", [{"units": "9"}, {"alarms": [1]}, {"checked_at": ""}, {"x": 1}])
def test_a_damaged_status_is_named(damage, write):
    write("monitor.json", json.dumps(exid_trainer.Status().as_json() | damage))
    with pytest.raises(ExidError, match=r"monitor\.json: the file is damaged"):
        exid_trainer.load_status(".")


def test_short_episodes_wait_for_the_older_ones_that_go_on(write):
    rules = exid_rules.parse("state x\nactions a\notherwise -> a")
    lengths = np.random.default_rng(0).integers(2, 12, 40)
    rows = [(e, t, 0, "a", 1, t == n - 1) for e, n in enumerate(lengths.tolist()) for t in range(n)]
    names = ["episode", "step", "x", "action", "reward", "terminated"]
    frame = with_arms(pl.DataFrame(rows, names, orient="row"), arms_of(40)).sort("step", "episode")
    run = exid_trainer.train(rules, exid_rules.read_log(frame, rules), "rules", estimate=False)
    early = monitor(run, exid_rules.read_log(frame.filter(pl.col("step") < 8), rules))
    assert early.units == (lengths > 8).argmax()
    assert monitor(run, exid_rules.read_log(frame, rules)).units == 40


TANK = 'time from "t" every 1 h\nstate heat in [-9, 9]\naction u in [-1, 1]\notherwise -> u = 0.5\n'


def tank(hours, seed, arms=None):
    """Heat fades by a tenth each hour, so what one arm did lingers into the other's block."""
    rng, heat, rows = np.random.default_rng(seed), 0.0, []
    for hour in range(hours):
        u = 0.5 if arms and arms[hour] == "policy" else rng.uniform(-1, 1)
        rows.append((datetime(2025, 1, 1) + timedelta(hours=hour), heat, u, heat))
        heat = 0.9 * heat + 0.1 * u + rng.normal(0, 0.05)
    return pl.DataFrame(rows, ["t", "heat", "u", "reward"], orient="row")


def test_one_machine_alternates_blocks_and_allows_for_carry_over(write):
    rules = exid_rules.parse(TANK)
    log = exid_rules.read_log(tank(2000, 0), rules)
    run = exid_trainer.train(rules, log, "rules", estimate=False)
    plan = plan_pilot(run, log, share=0.5, gain=5, max_cost=500)
    assert (plan.unit, plan.per, plan.yardstick["block_steps"]) == ("block", "38 steps", 72)
    assert 13 <= plan.yardstick["washout"] <= 18
    assert plan.weeks == pytest.approx(plan.units * 72 / 168, rel=0.01)
    arms = assign(run, tank(6000, 1).select("t", "heat"), share=0.5, record="r.csv")["arm"]
    assert not np.diff(np.flatnonzero(np.diff(np.equal(arms, "policy"))) % 72).any()
    lived = tank(6000, 1, arms)
    record = pl.read_csv("r.csv").with_columns(lived.select("heat", "u", "reward"))
    for frame in record, lived.with_columns(arm=pl.Series(arms)):
        status = monitor(run, exid_rules.read_log(frame, rules), plan=plan)
        assert status.gain == pytest.approx(0.5 * 38, abs=1)
        assert (status.verdict, 70 < status.units < 90) == ("better", True)


def test_rows_that_cannot_be_compared_are_left_out_or_refused():
    run, arms = trained(), arms_of(20)
    frame, early = with_arms(shop(20, 6, run, arms), arms), pl.col("episode") < 5
    share = pl.when(early).then(0.1).otherwise(0.3)
    flipped = pl.when(early & (pl.col("step") > 9)).then(pl.lit("policy")).otherwise("arm")
    for changed, warning, units in (
        ({"run": pl.when(early).then(pl.lit("r0"))}, "another run's", 15),
        ({"chance": pl.when(arm="policy").then(share).otherwise(1 - share)}, "share has", 15),
        ({"arm": flipped}, "arm changes within", 15 + arms[:5].sum()),
    ):
        status = monitor(run, read(frame.with_columns(**changed)))
        assert (status.units, warning in " ".join(status.warnings)) == (units, True)
    with pytest.raises(ExidError, match="row 0: `arm` is 'B'"):
        monitor(run, read(frame.with_columns(arm=pl.lit("B"))))
