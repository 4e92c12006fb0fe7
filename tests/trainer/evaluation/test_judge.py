"""The gain, set beside the truth of a simulated garden and of a trial."""

import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from exid_trainer.data.dataset import Dataset
from exid_trainer.demo import garden
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.evaluation.gains import Gain

DECLARED, _, REST = garden.watering_rules().partition("# Advice")
EFFECTS = "# How" + REST.partition("# How")[2]
TRIAL = 'group from "village"\nstate far: flag\nactions nothing, voucher\nends if true\n'


def policy_of(advice):
    return exid_rules.Policy(exid_rules.parse(f"{DECLARED}{advice}\n{EFFECTS}"))


def true_return(gardener):
    return garden.returns(gardener, 4000, seed=7).mean()


@pytest.fixture
def log(write):
    return exid_rules.read_log(write("log.csv", garden.watering_log()), policy_of("").rules)


@pytest.mark.parametrize(
    ("advice", "verdict", "recommendation", "widest"),
    [
        ("if moisture < 33 -> soak\nif moisture < 41 -> sprinkle", "better", "switch", 4),
        ("if moisture < 45 -> sprinkle", "no clear difference", "pilot", 7),
        ("if moisture < 25 -> sprinkle", "worse", "stay", 30),
    ],
)
def test_the_gain_is_the_true_one(advice, verdict, recommendation, widest, log):
    policy = policy_of(f"{advice}\notherwise -> skip")
    found = exid_trainer.estimate(policy, log)
    truth = true_return(garden.following(policy)) - true_return(garden.usual)
    assert (found.verdict, found.recommendation) == (verdict, recommendation)
    assert found.gain_low < truth < found.gain_high < found.gain_low + widest
    assert found.measures["water"]["difference_high"] < 0


def test_replay_keeps_the_weather_and_gives_the_practice_what_it_got(log):
    series = exid_trainer.estimate(policy_of("otherwise -> skip"), log).replay["series"]
    logged = log.states.mean(axis=0)
    assert series["forecast"]["means"] == pytest.approx([logged[1]] * 2, abs=0.01)
    assert series["moisture"]["means"][1] == pytest.approx(logged[0], abs=0.01)
    assert series["moisture"]["means"][0] < logged[0] - 15
    assert series["reward"]["means"][1] == pytest.approx(log.rewards.mean(), abs=0.001)


def test_against_compares_any_two(cli, write, log):
    for name, below in ("wet", 45), ("dry", 25):
        advice = f"if moisture < {below} -> sprinkle\notherwise -> skip"
        write(f"{name}.rules", policy_of(advice).rules.program.source.text)

    def compared(one, other):
        flags = "--log", "log.csv", "--against", f"{other}.rules", "--json"
        return json.loads(cli("evaluate", f"{one}.rules", *flags).stdout)

    same = compared("wet", "wet")
    assert compared("dry", "wet")["gain"] < same["gain"] == 0 < compared("wet", "dry")["gain"]
    assert "earns just what" in same["sentence"]


def test_a_trial_whose_groups_differ_has_the_wider_interval():
    rng, village = np.random.default_rng(0), np.arange(1200) // 40
    offered, policy = rng.random(1200) < 0.5, exid_rules.parse(TRIAL + "otherwise -> voucher")
    came = offered * np.resize([0.0, 1.0], 30)[village] + rng.normal(0, 0.1, 1200)
    columns = {"far": rng.integers(2, size=1200), "action": offered * 1, "reward": came}
    widths = []
    for groups in village, np.arange(1200):
        log = exid_rules.read_log(pl.DataFrame(columns | {"village": groups}), policy)
        found = exid_trainer.estimate(exid_rules.Policy(policy), log)
        assert found.per == "case"
        assert found.gain_low < 0.25 < found.gain_high
        widths.append(found.gain_high - found.gain_low)
    assert widths[0] > 2 * widths[1]


def test_the_members_disagreement_is_doubt_that_more_runs_do_not_remove():
    members = np.r_[np.full(6, 3.0), np.full(6, 1.0)][:, None]
    for runs in 10, 1000:
        gain = Gain.of(members.repeat(runs, axis=1), np.arange(runs))
        assert (gain.value, gain.error) == pytest.approx((2, 1))


def test_a_policy_is_held_to_the_real_returns_where_no_row_is_missing(log):
    gapped = log.take(np.flatnonzero(np.arange(len(log)) % 30 != 15), "cut out")
    policies = {
        name: policy_of(f"if moisture < {below} -> sprinkle\notherwise -> skip")
        for name, below in (("wet", 45), ("dry", 25))
    }
    judge = judge_of(Dataset(policies["wet"].rules, gapped), 0.9, 0)
    assert len(judge.objective.unbroken(judge.dataset, judge.rng("")).starts) == 120
    assert judge.falling_short(policies) == {"dry"}


def test_a_small_sure_shortfall_on_the_real_returns_is_excused_and_doubt_is_not(log, monkeypatch):
    logged, sides = np.tile([0.0, 2.0], (12, 1)), np.repeat([1, -1], 6)[:, None]
    rewards = np.array([logged + 0.1 * sides - 0.1, logged + sides, logged])
    totals = SimpleNamespace(rewards=rewards, units=np.arange(2))
    monkeypatch.setattr("exid_trainer.evaluation.judge.play", lambda *_: totals)
    policy = policy_of("otherwise -> skip")
    judge = judge_of(Dataset(policy.rules, log), 0.9, 0)
    policies = {"near": policy, "wild": policy}
    assert judge.falling_short(policies) == {"wild"}
    assert judge.falling_short(policies, strict="near") == {"near", "wild"}
