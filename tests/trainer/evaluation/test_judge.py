"""The gain, set beside the truth of a simulated garden and of a trial."""

import json

import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer
from exid_trainer.demo import garden

DECLARED, _, REST = garden.watering_rules().partition("# Advice")
EFFECTS = "# How" + REST.partition("# How")[2]
TRIAL = 'group from "village"\nstate far: flag\nactions nothing, voucher\nends if true\n'
TRIAL += "action depends on nothing\n"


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
        ("if moisture < 45 -> sprinkle", "better", "switch", 7),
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
