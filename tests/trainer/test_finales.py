"""Episodes that end in a stretch with other laws, and rewards that are the rise of a potential."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from benchmarks.arrivals import Cart
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.model.basis import Inputs
from exid_trainer.model.blueprint import Blueprint
from exid_trainer.model.finale import _PLAIN, Finale, _from_first_jolt, _misses
from exid_trainer.model.potential import Potential
from exid_trainer.model.variables import REWARD
from exid_trainer.pipeline.finale_choice import PLAN, contenders
from tests.support.hidden import read

CART = Cart(0.1, 0.02, 0, 20, 40, usual_speed=0.9, wavering=0.8, advised_speed=0.9)


def judge(frame):
    log = exid_rules.read_log(frame, rules := CART.rules)
    return judge_of(Dataset(rules, log), 0.99, 0)


@pytest.fixture(scope="module")
def frame():
    return CART.log(CART.practice, 24, 0)


@pytest.fixture(scope="module")
def judged(frame):
    return judge(frame)


def test_a_finale_starts_at_the_buffer_and_holds_every_impact(frame, judged):
    name, sign, cut = (finale := judged.finale).threshold
    assert (name, sign, cut) == ("gap", "<=", pytest.approx(0, abs=0.4))
    assert finale.rows[frame["next_gap"].to_numpy() < 0].all()
    assert finale.rows.mean() < 0.2


def test_jolts_after_which_no_episode_ends_are_no_finale(frame):
    assert judge(frame.with_columns(terminated=False)).finale is None


def test_misses_too_small_to_matter_are_no_jolts():
    misses, series = np.full((1, 100), 1e-5), np.arange(100) // 20
    misses[0, [17, 37]] = 0.002, 2
    assert np.flatnonzero(_from_first_jolt(misses, series, _PLAIN)).tolist() == [37, 38, 39]


@pytest.mark.parametrize(("largest", "is_found"), [(0.05, False), (5, True)])
def test_jolts_too_small_to_matter_are_no_finale(judged, monkeypatch, largest, is_found):
    misses = _misses(model := judged.models[0])
    scaled = misses * largest / misses.max()
    monkeypatch.setattr("exid_trainer.model.finale._misses", lambda _: scaled)
    assert bool(Finale.of(model)) is is_found


def test_jolts_that_may_end_an_episode_anywhere_are_no_finale(frame):
    rng, step, episode = np.random.default_rng(0), pl.col("step"), pl.col("episode")
    cuts = pl.Series(rng.uniform(0.5, 8, 24)).gather(frame["episode"])
    rolling = frame.filter(pl.col("gap") > cuts)
    is_last = step == step.max().over(episode)
    thrown = pl.when(is_last).then(-1).otherwise("next_speed")
    assert judge(rolling.with_columns(terminated=is_last, next_speed=thrown)).finale is None


def test_a_faster_arrival_pays_less_and_one_unlike_any_logged_far_less(judged):
    ((price, payoff),) = judged.up_to_finale().model.world.charges
    speeds, gap = np.float32([0.7, 0.9, 2, 0.7]), judged.finale.threshold.cut - 0.01
    arrivals = {"next(gap)": np.float32([gap, gap, gap, 5]), "next(speed)": speeds}
    slow, fast, unlike, midway = -price * payoff(Inputs(arrivals, 4))
    assert slow > fast > payoff.logged.min() > unlike
    assert midway == 0


WALK = "state east in [-9, 9]\nstate north in [-9, 9]\nactions across, along\n"


def reward_form(earned):
    rng = np.random.default_rng(0)
    before, action = rng.uniform(-3, 3, (2, 1500)), rng.integers(2, size=1500)
    after = before + rng.normal(0, 0.3, before.shape)
    columns = dict(
        zip(("east", "north", "next_east", "next_north"), (*before, *after), strict=True)
    )
    columns |= {"episode": np.arange(1500) // 30, "action": action}
    rewards = earned(np.hypot(*before), np.hypot(*after)) - 0.1 * action
    dataset = Dataset(*read(WALK, pl.DataFrame(columns | {"reward": rewards})))
    return Blueprint(dataset, rng).fit_readings()[0][REWARD]


def test_a_reward_for_coming_closer_is_a_potential_and_one_for_being_close_is_not():
    base = reward_form(lambda before, after: before - after).base
    round_trip = np.float32([[2, 1.7, 1.7], [0, 0, 0.3]])
    columns = dict(zip(("east", "north"), round_trip, strict=True))
    columns |= {f"next({name})": np.roll(values, -1) for name, values in columns.items()}
    rises = base(Inputs(columns, 3), {})
    assert rises[0] == pytest.approx(0.3, abs=0.03)
    assert rises.sum() == pytest.approx(0, abs=1e-5)
    assert not isinstance(reward_form(lambda _, after: -after).base.source, Potential)


def test_a_reward_that_a_days_units_share_is_no_potential_of_any_one():
    rng, (day, shop) = np.random.default_rng(0), np.divmod(np.arange(600), 3)
    columns = {
        "day": np.datetime64("2024-01-01") + day,
        "shop": shop,
        "reward": rng.normal(size=200)[day],
    }
    columns |= dict(zip(("east", "north"), rng.uniform(-3, 3, (2, 600)), strict=True))
    frame = pl.DataFrame(columns | {"action": rng.integers(2, size=600)})
    dataset = Dataset(*read(f'time from "day"\ngroup from "shop"\n{WALK}', frame))
    form = Blueprint(dataset, rng).fit_readings()[0][REWARD]
    assert len(form.heads[0].rows) < len(dataset.log)
    assert not isinstance(form.base.source, Potential)


def test_the_plan_contends_if_surely_ahead_of_the_incumbent_or_of_its_best_rival(judged):
    short = judged.up_to_finale()
    best, plan, worst = (
        exid_rules.Policy(replace(CART, advised_speed=speed).rules) for speed in (0.4, 0.8, 1.2)
    )

    def contends(rivals, incumbent):
        policies = {PLAN: plan} | rivals
        return PLAN in contenders(short, policies, short.rank([*policies.values()], incumbent)[0])

    assert contends({"best": best}, worst)
    assert contends({"worst": worst}, best)
    assert not contends({"best": best, "worst": worst}, best)


def test_auto_brakes_before_the_buffer_and_claims_no_switch_for_it():
    cart = Cart.drawn(8)
    run = exid_trainer.train(
        rules := cart.rules,
        exid_rules.read_log(cart.log(cart.practice, 40, 8), rules),
        most_rules=0,
        plan_rounds=12,
    )
    assert (run.summary["choice"]["kept"], run.summary["estimate"]["supported"]) == (PLAN, False)
    assert "a model that stops where `gap <= " in run.summary["estimate"]["reason"]
    assert cart.value(run.act) > cart.value(cart.practice) + 5
    values = run.summary["choice"]["in_model"]
    assert max(values, key=values.get) == PLAN
    assert run.record["headings"] == {}, "a state is not named after its next value's column"


def test_only_a_gain_that_both_models_are_sure_of_counts_under_a_promise_too():
    cart = Cart.drawn(1)
    promise = "measure pace = speed\nkeep pace <= 3\n"
    texts = (replace(cart, advised_speed=speed).text for speed in (cart.advised_speed, 2, 0.05))
    advised, rushing, crawling = (exid_rules.Policy(exid_rules.parse(t + promise)) for t in texts)
    assert cart.value(rushing.act) < cart.value(cart.practice) < cart.value(advised.act)
    rules = advised.rules
    log = exid_rules.read_log(cart.log(cart.practice, 40, 1), rules)
    judged = judge_of(Dataset(rules, log), 0.99, 0)
    alone = [judged.simulation.grounds(each, None, 0).gain for each in (rushing, crawling)]
    assert alone[0].low > 0 > alone[1].high
    assert judged.trusted is None
    said = judged.compare(advised).as_json()
    assert (said["recommendation"], said["finale"][:7]) == ("switch", "gap <= ")
    for found in map(judged.compare, (rushing, crawling)):
        assert (found.recommendation, found.gain, found.if_stated) == ("pilot", None, None)
        assert "a model that stops where `gap <= " in found.reason
