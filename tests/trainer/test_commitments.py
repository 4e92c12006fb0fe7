"""Training, judging and monitoring under promises and budgets."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import exid_rules
import exid_trainer
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.evaluation.gains import Interval
from exid_trainer.evaluation.promises import recommended
from exid_trainer.planning.multipliers import Attempt, best_of, searched
from exid_trainer.report.briefing import Briefing, section
from tests.support.hidden import example, machines, read

QUICK = {"steps": 300, "plan_rounds": 9, "most_rules": 0}
KITCHEN = """ends if true
state guests in [20, 60]
action prep in [0, 100]
outcome demand
demand depends on guests
reward = 3 * min(demand, prep) - 2 * prep
measure short = demand > prep
"""
CALLS = """ends if true
state value in [0, 10]
actions skip, call
action depends on nothing
"""


def days(count=600, seed=0, growth=1.0):
    """The best unpromised `prep` is short on two days in three."""
    rng = np.random.default_rng(seed)
    guests = rng.uniform(20, 60, count).round()
    demand = growth * guests + 5 * rng.permutation(norm.ppf(np.arange(0.5, count) / count))
    return pl.DataFrame({"guests": guests, "prep": guests, "demand": demand})


def cases(count=900):
    """A call gains `value - 2`. Half of the cases got one."""
    rng = np.random.default_rng(0)
    value, called = rng.uniform(0, 10, count), rng.random(count) < 0.5
    reward = called * (value - 2) + rng.normal(0, 0.5, count)
    columns = {"value": value, "action": np.where(called, "call", "skip"), "reward": reward}
    return pl.DataFrame(columns)


def judged(text, frame):
    rules, log = read(text, frame)
    return exid_trainer.estimate(exid_rules.Policy(rules), log)


@pytest.fixture(scope="module")
def promised():
    return exid_trainer.train(*read(f"{KITCHEN}keep short <= 0.1", days()), **QUICK)


def test_a_broken_promise_is_mended_at_a_cost_in_the_users_own_reward(promised):
    guests, said = np.arange(22.0, 59), promised.summary["estimate"]
    spare = (promised.act(guests[:, None])[:, 0] - guests) / 5
    assert 0.04 < norm.sf(spare).mean() <= 0.1
    truth = np.mean(15 * (norm.pdf(0) - norm.pdf(spare) + spare * norm.sf(spare)) - 10 * spare)
    assert said["gain_low"] < truth < said["gain_high"] < 0
    assert said["recommendation"] == "switch"
    assert "to keep your promise" in said["sentence"]
    (promise,) = said["promises"]
    assert (promise["kept"], promise["practice_keeps"]) == (True, False)
    # The slope of the best return against the share of short days, at about 8% of them.
    assert promise["price"] == pytest.approx(5 * (2 - 3 * 0.08) / norm.pdf(norm.isf(0.08)), rel=0.5)


def test_the_report_draws_what_a_promise_costs(promised):
    (curve,) = promised.summary["tradeoffs"]
    gains = [point["gain"] for point in curve["points"]]
    assert gains == sorted(gains)
    assert gains[0] < 0 < gains[-1]
    page = section("commitments", Briefing.of(promised))
    assert "✓ kept" in page
    assert "The gain, against the bound" in page


def test_a_gain_that_breaks_a_promise_is_no_switch():
    advice = "otherwise -> prep = guests - 2\n"
    assert judged(KITCHEN + advice, days()).recommendation == "switch"
    said = judged(f"{KITCHEN}{advice}keep short <= 0.6", days())
    assert (said.verdict, said.recommendation) == ("better", "stay")
    assert f"The nearest bound that it keeps is {said.promises[0]['high']:.3g}" in said.sentence


def test_a_promise_that_nothing_keeps_gets_the_nearest_policy():
    text = f"{KITCHEN}keep short <= 0.01\nnever prep > guests + 5"
    said = exid_trainer.train(*read(text, days()), **QUICK | {"plan_rounds": 3}).summary["estimate"]
    assert (said["recommendation"], said["promises"][0]["kept"]) == ("pilot", False)
    assert said["promises"][0]["value"] == pytest.approx(norm.sf(1), abs=0.04)


@pytest.mark.parametrize(
    ("by_gain", "kept", "practice", "practice_keeps", "expected"),
    [
        ("stay", True, 0.3, False, "switch"),
        ("stay", True, 0.11, None, "pilot"),
        ("stay", True, 0.02, True, "stay"),
        ("switch", False, 0.02, True, "pilot"),
        ("switch", None, None, None, "pilot"),
    ],
)
def test_a_loss_is_a_switch_only_where_the_practice_surely_breaks_a_promise(
    by_gain, kept, practice, practice_keeps, expected
):
    entry = {"bound": 0.1, "is_upper": True, "value": 0.09, "kept": kept, "practice": practice}
    assert recommended(by_gain, [entry | {"practice_keeps": practice_keeps}]) == expected


def test_each_promise_gets_its_own_price_and_a_slack_one_none():
    def attempt(prices):
        excesses = np.array([7 - prices[0], -1, 0.2 - prices[2]])
        return Attempt(prices, Interval(*[-sum(prices)] * 3), [], excesses, False)

    prices = best_of(searched(attempt, (0, 0, 0), np.ones(3), 3, 12)).prices
    assert prices == pytest.approx((7, 0, 0.2), rel=0.15)


def test_where_no_price_makes_a_promise_sure_the_likely_plans_contend_by_their_gains():
    def attempt(price, low, excess, is_likely):
        return Attempt((price,), Interval(100, low, 200), [], np.array([excess]), is_likely)

    tried = [attempt(0, 50, 5, False), attempt(3, -20, 2, True), attempt(81, -900, 1, True)]
    assert best_of(tried).prices == (3,)
    assert best_of([*tried, attempt(243, -999, 0, True)]).prices == (243,)


def test_a_measure_per_episode_is_a_total():
    lines = "measure mean = action == repair\nmeasure total = action == repair per episode\n"
    said = judged(f"{example('machine')}{lines}action depends on up", machines()).measures
    assert said["total"]["incumbent"] == pytest.approx(29 * said["mean"]["incumbent"])


def test_monitor_sounds_when_a_promise_breaks_and_not_before(promised):
    def alarms(growth):
        frame = pl.concat([days(300, 1), days(60, 2, growth)]).with_row_index("episode")
        frame = frame.with_columns(exid_rules.act_on(promised, frame.drop("prep"))["prep"])
        status = exid_trainer.monitor(promised, exid_rules.read_log(frame, promised.rules))
        return [each["message"] for each in status.alarms if each["kind"] == "promise"]

    assert alarms(1) == []
    assert "`keep short <= 0.1`, is broken" in alarms(4 / 3)[0]


def test_a_budget_goes_to_the_best_cases_and_the_practice_is_thinned_to_it():
    text = f"{CALLS}budget (action == call) <= 10 per 100 cases"
    run = exid_trainer.train(*read(text, cases()), **QUICK)
    said, values = run.summary["estimate"], np.linspace(0, 10, 200)
    called = values[run.act(values[:, None]) == 1]
    assert (len(called), called.min()) == (20, pytest.approx(9, abs=0.5))
    assert said["gain_low"] < 0.1 * (7.5 - 3) < said["gain_high"]
    assert {"thinned", "batches"} <= {each["kind"] for each in said["assumes"]}
    points = {each["bound"]: each["gain"] for each in run.summary["tradeoffs"][0]["points"]}
    assert (points[0], points[30]) == pytest.approx((-0.3, 0.3 * 6.5 - 0.3), abs=0.12)


def test_a_calendar_budget_is_judged_week_by_week():
    frame = cases(700).with_columns(
        day=pl.Series([date(2025, 1, 6) + timedelta(n // 10) for n in range(700)])
    )
    text = f'{CALLS}time from "day"\nif value > 8 -> call\nbudget (action == call) <= 7 per 1 weeks'
    assert judged(text, frame).gain == pytest.approx(0.1 * (7 - 3), abs=0.1)


def test_a_budget_holds_over_the_steps_of_a_replay():
    lines = "measure repairs = action == repair\nbudget (action == repair) <= 5 per 100 cases\n"
    said = judged(f"{example('machine')}{lines}action depends on up", machines())
    assert said.measures["repairs"]["policy"] == pytest.approx(0.047, abs=0.003)


def test_act_gives_what_each_decision_gains_over_the_usual_one(promised):
    run = exid_trainer.train(*read(CALLS, cases()), **QUICK)
    answers = exid_rules.act_on(run, pl.DataFrame({"value": [0.5, 5, 9]}))
    assert answers["gain"].to_list() == pytest.approx([0.75, 1.5, 3.5], abs=0.6)
    gains = exid_rules.act_on(promised, days(50, 3).drop("prep"))["gain"]
    assert gains.mean() == pytest.approx(promised.summary["estimate"]["gain"], rel=0.25)


TILL = """time from "date"
group from "shop"
state warmth in [5, 25]
action baked: integer in [0, 140]
outcome sold: integer
outcome demand: integer unrecorded
sold = min(demand, baked)
demand depends on warmth, group
action depends on group
reward = 3 * sold - 1.2 * baked
measure short = demand > baked
keep short <= 0.15
"""


def till(ample=1.0):
    """Six shops that share their days and their weather. It keeps `wanted`, to check against."""
    rng, sizes = np.random.default_rng(0), np.array([18, 25, 32, 40, 55, 70]).repeat(80)
    wanted = np.rint(sizes * np.exp(rng.normal(0, 0.18, 480)))
    baked = np.rint(ample * sizes * rng.uniform(0.8, 1.35, 480))
    dates = np.tile(np.datetime64("2025-01-01") + np.arange(80), 6)
    warmth = np.tile(rng.uniform(5, 25, 80).round(1), 6)
    columns = {"shop": sizes, "date": dates, "warmth": warmth, "baked": baked, "wanted": wanted}
    return pl.DataFrame(columns | {"sold": np.minimum(wanted, baked)})


def test_a_few_shops_that_share_their_days_show_how_often_they_are_short():
    rules, log = read(f"{TILL}otherwise -> baked = 50", frame := till())
    judge = judge_of(Dataset(rules, log), 0.9, 0)
    short = judge.compare(exid_rules.Policy(rules)).measures["short"]
    assert short["incumbent"] == pytest.approx((frame["wanted"] > frame["baked"]).mean(), abs=0.03)
    assert short["incumbent_high"] - short["incumbent_low"] < 0.15
    weather = judge.blueprint.form("next(warmth)")
    assert (weather.unknown.causes, len(weather.heads[0].rows)) == (("warmth",), 79)


@pytest.mark.parametrize(("ample", "kinds"), [(1, ["promise"]), (1.25, [])])
def test_monitor_watches_a_promise_on_what_the_till_caps(ample, kinds):
    rules, log = read(TILL, till(ample))
    alarms = exid_trainer.monitor(exid_rules.Policy(rules), log).alarms
    assert [each["kind"] for each in alarms if each["kind"] == "promise"] == kinds
