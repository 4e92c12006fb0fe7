"""The whole of `train`, on seeded logs whose truth is known."""

import numpy as np
import polars as pl

import exid_rules
import exid_trainer

RULES = "state x in [0, 1]\nactions wait, treat\nends if true\nif x > 0.5 -> treat\n"
STATED, ROWS, SEEDS = "action depends on x\n", 300, range(4)
GRID = np.linspace(0, 1, 1001)


def runs(line, chance, effect, seeing=0.0, seeds=SEEDS):
    """Each verdict, with its policy's true gain. The practice also sees a cause of the result
    that is not recorded, if `seeing` is not 0."""
    rules = exid_rules.parse(RULES + line)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        x, unseen = rng.random(ROWS), rng.uniform(-1, 1, ROWS)
        treated = rng.random(ROWS) < chance(x) + seeing * unseen
        reward = x + 2 * seeing * unseen + effect(x) * treated + rng.normal(0, 0.5, ROWS)
        table = pl.DataFrame({"x": x, "action": treated * 1, "reward": reward})
        run = exid_trainer.train(rules, exid_rules.read_log(table, rules), steps=500, seed=seed)
        found = run.explain(GRID[:, None])
        changes = np.where(found.defers, 0, found.actions - chance(GRID))
        yield run.summary["estimate"], float(np.mean(changes * effect(GRID)))


def held(found):
    return sum(e["gain_low"] <= truth <= e["gain_high"] for e, truth in found if e["supported"])


def even(x):
    return np.full_like(x, 0.5)


def test_a_real_gain_is_taken_and_its_interval_holds():
    found = list(runs(STATED, even, lambda x: 2 - 4 * x, seeds=range(10)))
    assert all(e["recommendation"] == "switch" and truth > 0.4 for e, truth in found)
    # Intervals of 90% would do worse one time in eighty.
    assert held(found) >= 7


def test_with_no_effect_no_gain_is_found():
    found = list(runs(STATED, lambda x: 0.2 + 0.6 * x, np.zeros_like))
    assert not any(e["recommendation"] == "switch" for e, _ in found)
    assert held(found) == len(found)


def test_with_no_overlap_a_trend_is_not_followed_across_the_threshold():
    found = runs(STATED, lambda x: (x > 0.8) * 1.0, lambda x: 2 * np.tanh(20 * (x - 0.75)))
    assert {e["recommendation"] for e, _ in found} == {"pilot"}


def test_an_unrecorded_cause_that_feigns_a_gain_earns_no_switch():
    for found, truth in runs("", even, lambda x: np.full_like(x, -0.2), seeing=0.5):
        assert truth < 0 < found["if_stated"]["gain"]
        assert (found["recommendation"], found["gain"]) == ("pilot", None)
