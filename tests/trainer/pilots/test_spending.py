"""A pilot of a policy that has a budget."""

import gymnasium
import numpy as np
import polars as pl
import pytest

import exid_rules
import exid_trainer

TEXT = """\
time from "at"
state value in [0, 100]
state tier in {plain, gold from "Gold card"}
actions wait, mail, call
table cost = {wait: 0, mail: 1, call: 4}
ends if true
if value > 60 -> call
otherwise -> mail
budget cost(action) * (1 + (tier == gold)) <= """


def customers(rng, first, count):
    days = np.datetime64("2025-01-06") + rng.integers(14, size=count)
    tiers = rng.choice(["plain", "Gold card"], count)
    columns = {"at": days.astype(str), "value": rng.integers(100, size=count), "tier": tiers}
    return pl.DataFrame({"episode": range(first, first + count), **columns})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("with_history", [False, True])
@pytest.mark.parametrize("budget", ["150 per 1 weeks", "150 per 100 cases"])
def test_the_policys_arm_keeps_to_its_share_over_calls_retries_and_variations(
    budget, with_history, tmp_path
):
    policy, rng = exid_rules.Policy(exid_rules.parse(TEXT + budget)), np.random.default_rng(0)
    how = {"share": 0.5, "record": tmp_path / "record.csv", "explore": 0.4}
    history = []
    for first in 0, 50, 100:
        batch = customers(rng, first, 50)
        states = pl.concat([*history, batch], how="diagonal")
        given = exid_trainer.assign(policy, states, **how)["action"]
        assert exid_trainer.assign(policy, states, **how)["action"] == given
        if with_history:
            done = pl.Series(given[-50:], dtype=pl.String).fill_null("wait")
            history.append(batch.with_columns(action=done))
    record = pl.read_csv(how["record"]).filter(arm="policy")
    costs = record["action"].replace_strict({"wait": 0, "mail": 1, "call": 4})
    costs *= 1 + (record["tier"] == "Gold card").cast(int)
    if "weeks" in budget:
        shares = np.bincount(record["at"].str.to_date().dt.week(), costs)[2:] / 75
    else:
        shares = np.array([costs.sum() / (1.5 * len(record))])
    assert ((shares > 0.75) & (shares <= 1)).all()
    assert record["explored"].sum() > 5


def test_a_simulator_cannot_hold_a_budget():
    rules = exid_rules.parse("budget (action == left) <= 1 per 2 cases", env="CartPole-v1")
    with pytest.raises(exid_rules.ExidError, match=r"a simulator .* the budget on line 1"):
        exid_trainer.evaluate(exid_rules.Policy(rules), gymnasium.make("CartPole-v1"), 1)
