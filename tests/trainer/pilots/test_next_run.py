"""What the run that is trained on a record makes of its arms."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from tests.trainer.pilots.calls import act

RULES = "state age in [0, 1]\nactions letter, visit\nends if true\n"
QUICK = {"steps": 200, "plan_rounds": 4, "model_steps": 50}


def ward(count, seed, helps, run=None, **options):
    """Nurses visit those who look frail, which no column shows. So the visited always do worse."""
    rng = np.random.default_rng(seed)
    cases = pl.DataFrame({"episode": np.arange(count), "age": rng.random(count).round(4)})
    frail = rng.normal(size=count)
    usual = pl.Series(np.where(frail + rng.normal(0, 0.3, count) > 0.5, "visit", "letter"))
    if run:
        act(run, cases, f"{seed}.csv", **options)
        cases = pl.read_csv(f"{seed}.csv")
    cases = cases.with_columns(action=pl.col("action").fill_null(usual) if run else usual)
    visits = (cases["action"] == "visit").to_numpy()
    return cases.with_columns(reward=helps * visits - frail + rng.normal(0, 0.3, count))


def next_run(advice, helps, **options):
    rules = exid_rules.parse(RULES + advice)
    log = exid_rules.read_log(ward(600, 0, helps), rules)
    first = exid_trainer.train(rules, log, "rules", steps=50)
    assert first.summary["estimate"]["recommendation"] == "pilot"
    record = exid_rules.read_log(ward(1200, 1, helps, first, **options), rules)
    return exid_trainer.train(rules, [log, record], earlier=first, **QUICK)


def test_the_arms_earn_a_switch_that_the_older_rows_deny(write):
    run = next_run("otherwise -> visit", helps=0.8)
    verdict = run.summary["estimate"]
    assert (verdict["recommendation"], verdict["rests_on"]) == ("switch", ["pilot"])
    assert verdict["against"] == "the logged practice"
    assert verdict["gain_low"] < 0.8 * 0.68 < verdict["gain_high"]
    assert (run.act({"age": np.linspace(0, 1, 9)}) == 1).all()
    # Today the nurses visit 32%. The policy's own arm is no part of that.
    assert run.summary["readable"]["is_policy"]
    (rule,) = run.summary["readable"]["evidence"]
    assert (rule["changed"], rule["gain"]) == (pytest.approx(0.68, abs=0.04), None)
    assert run.record["data"]["changes"]["differs"] == pytest.approx(rule["changed"])


def test_a_policy_that_lost_its_pilot_is_not_offered_again(write):
    run = next_run("otherwise -> letter", helps=1.2)
    assert run.summary["estimate"]["recommendation"] == "stay"
    assert run.explain({"age": np.linspace(0, 1, 9)}).defers.all()


def test_variations_propose_what_the_older_rows_hide_but_only_for_a_pilot(write):
    run = next_run("otherwise -> letter", helps=1.2, explore=0.3)
    assert run.summary["estimate"]["recommendation"] == "pilot"
    found = run.explain({"age": np.linspace(0, 1, 9)})
    assert ((found.actions == 1) & ~found.defers).all()


def test_the_policys_arm_is_no_part_of_the_practice(write):
    """Against the mix of both arms, doing as the practice does would seem a gain."""
    rules = exid_rules.parse(RULES + "action depends on age\notherwise -> visit")
    rng = np.random.default_rng(0)
    age, is_policy = rng.random(800), rng.random(800) < 0.5
    frame = {
        "age": age,
        "action": np.where(is_policy, "visit", "letter"),
        "reward": np.where(age > 0.5, 1, -3) * is_policy + rng.normal(0, 0.3, 800),
        "arm": np.where(is_policy, "policy", "usual"),
    }
    better = exid_rules.parse(RULES + "action depends on age\nif age > 0.6 -> visit")
    found = exid_trainer.estimate(exid_rules.Policy(better), exid_rules.read_log(frame, rules))
    assert (found.gain, found.changed) == (pytest.approx(0.4, abs=0.1), pytest.approx(0.4, abs=0.1))


def test_a_run_explores_where_it_defers_but_not_where_the_expert_says_usual(write):
    rules = exid_rules.parse(RULES + "if age < 0.3 -> usual\nif age > 0.9 -> letter")
    log = exid_rules.read_log(ward(300, 0, 0).with_columns(action=pl.lit("letter")), rules)
    run = exid_trainer.train(rules, log, "bc", steps=50, estimate=False)
    run = replace(run, network=None, imitation=run.network)
    age = np.linspace(0, 1, 1000)
    given = pl.DataFrame(act(run, {"age": age}, share=1, explore=0.2)[0]).with_columns(age=age)
    assert given.filter(pl.col("age") < 0.3)["action"].is_null().all()
    between = given.filter(pl.col("age").is_between(0.3, 0.9))
    assert {*between["action"]} == {None, "visit"}
    assert 0.15 < between["explored"].mean() < 0.45
