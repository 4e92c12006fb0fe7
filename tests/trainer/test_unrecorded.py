"""Traits, caps, delays and conditional equations, in the model and in training."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from exid_rules.authoring.lint.check import check
from exid_rules.syntax.text import Source
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.model.blueprint import Blueprint
from exid_trainer.model.findings import findings
from exid_trainer.report.briefing import Briefing, section
from tests.support import hidden
from tests.support.hidden import example, read

SLOW = "state level in [-9, 9]\naction dose in [0, 9]\n"


def found(text, frame):
    blueprint = Blueprint(Dataset(*read(text, frame)), np.random.default_rng(0))
    blueprint.fit_readings()
    return findings(blueprint)


def verdict(text, advice, frame):
    kept = (line for line in text.splitlines() if "->" not in line)
    rules, log = read("\n".join([*kept, advice]), frame)
    return exid_trainer.estimate(exid_rules.Policy(rules), log)


@pytest.mark.parametrize("name", ["titration", "shops", "bakery", "supply", "machine"])
def test_the_worked_examples_have_no_warning(name):
    assert [each for each in check(Source(example(name))) if each.severity != "info"] == []


@pytest.fixture(scope="module")
def titrated():
    rules, log = read(example("titration"), hidden.patients())
    return exid_trainer.train(rules, log, steps=200, plan_rounds=3, most_rules=3)


def test_over_the_log_the_decisions_gains_add_up_to_the_verdicts(titrated):
    log, said = exid_rules.read_log(hidden.patients(), titrated.rules), titrated.summary["estimate"]
    total = np.nansum(titrated.explain(log.states).gains) / said["episodes"]
    assert total == pytest.approx(said["gain"], rel=0.5)


def test_a_traits_mean_and_spread_are_fitted_and_reported(titrated):
    (trait,), kept = titrated.summary["traits"], titrated.summary["params"]["kept"]
    assert (trait["mean"], trait["spread"]) == pytest.approx((0.3, 0.1), abs=0.025)
    assert kept["value"] == pytest.approx(0.4, abs=0.06)
    page = section("lines", Briefing.of(titrated))
    assert "How each trait is spread" in page
    assert "nine in ten" in page


def test_the_estimate_is_the_same_in_training_a_saved_run_and_its_rule_file(titrated, tmp_path):
    titrated.save(tmp_path / "run")
    frame, name = hidden.patients(5, seed=1), "estimate(strength)"
    rules, log = read(example("titration"), frame)
    at = rules.feature_names.index(name)
    trained_on = Dataset(titrated.rules, log).log.states[:, at]
    assert trained_on[0] == pytest.approx(titrated.summary["traits"][0]["mean"], abs=0.01)
    for path in tmp_path / "run", tmp_path / "run" / "policy.rules":
        answers = exid_rules.act_on(exid_rules.load_policy(path), frame)
        np.testing.assert_allclose(answers[name].filter(frame["step"] < 9), trained_on, rtol=1e-3)


def test_training_again_replaces_the_fitted_lines(titrated):
    rules, log = read(titrated.rules.program.source.text, hidden.patients(20, seed=2))
    text = exid_trainer.train(rules, log, "rules", estimate=False).rules.program.source.text
    assert text.count("fitted strength") == text.count("# Written by") == 1
    assert text != rules.program.source.text
    assert text.startswith(example("titration"))


def test_prices_are_compared_within_shops():
    frame = hidden.shops()
    truth = (4.25 - 2.6) * (4.25 / frame["price"]) ** -2.6 - (frame["price"] - 2.6)
    truth = (truth * frame["units"]).filter(frame["step"] < 29).sum() / 25
    said = verdict(example("shops"), "otherwise -> price = 4.25", frame)
    assert 0 < said.gain_low < truth < said.gain_high
    (level,) = found(example("shops"), frame)["traits"]
    assert (level["kind"], level["spread"]) == ("ratio", pytest.approx(0.45, abs=0.05))


def test_a_level_that_no_line_names_is_found_only_where_there_is_one():
    text = example("shops").replace(", episode", "").replace("action depends on episode", "")
    summary = found(text, hidden.shops(link=0))
    assert [(each["name"], each["stated"]) for each in summary["traits"]] == [("units", False)]
    assert "it also depends on `episode`" in summary["warnings"][0]
    assert (
        found(text, hidden.shops(link=0).with_columns(pl.col("units").shuffle(0)))["traits"] == []
    )


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_sold_out_day_means_at_least(is_stated):
    frame, text = hidden.bakery(), example("bakery")
    if not is_stated:
        text = text.replace("unrecorded", 'from "sold"').replace("outcome sold: integer", "")
        text = text.replace("\nsold = min", "\nlet sold = min")
    baked = np.where(frame["weekday"] == 5, 90, 56)
    truth = (
        3 * (np.minimum(baked, frame["wanted"]) - frame["sold"]) - baked + frame["baked"]
    ).mean()
    advice = "if weekday == 5 -> baked = 90\notherwise -> baked = 56"
    said = verdict(text, advice, frame.drop("wanted"))
    assert said.gain_low < truth < said.gain_high
    assert said.gain == pytest.approx(truth, abs=0.6)
    assert "tail" in [each["kind"] for each in said.assumes]
    summary = found(text, frame.drop("wanted"))
    assert [(cap["ceiling"], cap["stated"]) for cap in summary["caps"]] == [("baked", is_stated)]
    assert any("taken as capped" in each for each in summary["warnings"]) != is_stated


def test_what_lay_past_the_cap_counts_in_a_reward_and_a_measure():
    frame = hidden.bakery()
    text = example("bakery").replace("3 * sold - baked", "sold - wanted")
    said, short = (
        verdict(text, "otherwise -> baked = 180", frame.drop("wanted")),
        frame["wanted"] - frame["sold"],
    )
    assert said.gain == pytest.approx(short.mean(), rel=0.2)
    assert said.measures["turned_away"]["incumbent"] == pytest.approx(short.mean(), rel=0.2)


def test_an_equation_with_an_if_is_exact_there_and_learned_elsewhere():
    judge = judge_of(Dataset(*read(example("machine"), hidden.machines())), 0.9, 0)
    world, count = judge.models[0].plain(None), 4000
    assert {each["status"] for each in findings(judge.blueprint)["effects"]} == {"holds"}

    def lasts(up, age, action):
        luck = world.luck_of(np.resize(world.own_rows, count), np.random.default_rng(0))
        states = np.tile(np.float32([up, age]), (count, 1))
        step = world.step(states, np.zeros((count, 0)), np.full(count, action), luck)
        return step.following[:, 0].mean()

    assert [lasts(0, 9, 1), lasts(1, 9, 1), lasts(0, 2, 0)] == [1, 1, 0]
    assert [lasts(1, 1, 0), lasts(1, 9, 0)] == pytest.approx([0.96, 0.8], abs=0.06)


def test_a_wrong_line_with_an_if_leaves_its_rows_to_the_log():
    text = example("machine").replace("false if not up", "true if not up")
    statuses = [each["status"] for each in found(text, hidden.machines())["effects"]]
    assert statuses[:2] == ["holds", "contradicted"]


def test_an_earlier_action_is_a_cause_only_if_the_earlier_states_do_not_explain_it():
    delays = found(SLOW, hidden.slow_drug())["delays"]
    assert delays["next(level)"] == ["previous(dose, 2 steps)"]
    assert found(SLOW, hidden.slow_drug(delayed=0, lasting=0.7))["delays"] == {}


def test_a_simulated_run_carries_the_actions_that_are_under_way():
    frame = hidden.slow_drug().drop("reward")
    rules, log = read(f"{SLOW}reward = next(level)\notherwise -> dose = 2", frame)
    simulation = judge_of(Dataset(rules, log), 0.9, 0).simulation
    own, usual = simulation.values([exid_rules.Policy(rules), None], None)
    gain = (2 - frame.filter(pl.col("step") < 17)["dose"]).sum() / 40
    assert own - usual == pytest.approx(gain, rel=0.15)


def test_three_lines_move_a_supply_chains_orders_along(shared):
    effects = found(example("supply"), shared / "cases" / "supply" / "log.csv")["effects"]
    assert [each["share"] for each in effects[:3]] == [1, 1, 1]


def test_groups_that_share_a_days_luck_tell_less_than_independent_ones():
    rng, days, sites = np.random.default_rng(0), 20, 30
    text = (
        'time from "day"\ngroup from "site"\nends if true\nstate size in [0, 1]\n'
        "action stock in [0, 20]\noutcome demand\ndemand depends on nothing\n"
        "reward = 3 * min(stock, demand) - stock\n"
    )
    day, site = np.indices((days, sites)).reshape(2, -1)
    dates = [datetime(2025, 1, 1) + timedelta(int(each)) for each in day]
    frame = pl.DataFrame({"day": dates, "site": site, "size": 0.5, "stock": 9.0})
    shared = 10 + 2 * rng.standard_normal(days)[day] + rng.normal(0, 0.3, len(day))

    def width(demand):
        said = verdict(text, "otherwise -> stock = 12", frame.with_columns(demand=demand))
        return said.gain_high - said.gain_low

    assert width(shared) > 3 * width(rng.permutation(shared))
