import json

import polars as pl
import pytest

import exid_rules
from exid_trainer import monitor
from tests.support.paths import ROOT
from tests.trainer.pilots.shop import RULES, read, shop, trained

LATE = pl.col("episode") >= 22


def kinds(frame):
    return {each["kind"]: each for each in monitor(trained(), read(frame)).alarms}


@pytest.mark.parametrize("is_in_use", [False, True])
def test_an_unchanged_log_raises_nothing_and_a_doubled_demand_does(is_in_use):
    policy = trained() if is_in_use else None
    assert [kinds(shop(30, seed, policy)) for seed in range(1, 6)] == [{}] * 5
    lately = shop(30, 2, policy, demand=2).filter(LATE)
    found = kinds(pl.concat([shop(22, 1, policy), lately]))
    assert found.keys() & {"effect", "states"}


def test_a_forecast_that_fails_names_what_strayed():
    found = kinds(shop(30, 1).with_columns(demand=pl.col("demand") + 6 * LATE).drop("step"))
    assert "standard deviations above its forecast" in found["effect"]["message"]


def test_an_equation_that_no_longer_holds_is_named():
    alarm = kinds(shop(30, 1, loss=1))["effect"]
    assert (alarm["lines"], "no longer holds" in alarm["message"]) == ([6], True)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("warm", 1, "`warm` stood still"), ("stock", None, "`stock` has no reading in 168 rows")],
)
def test_a_failed_sensor(column, value, message, cli):
    trained().save("run")
    broken = pl.when(LATE).then(value).otherwise(column).alias(column)
    shop(30, 1).with_columns(broken).write_csv("log.csv")
    assert f"alarm[states]: {message}" in cli("monitor", "run", "log.csv", status=1).stdout


def test_states_unlike_the_training_log():
    found = kinds(shop(30, 1).with_columns(stock=pl.col("stock") + 100 * LATE))
    assert "above all in `stock`" in found["states"]["message"]


def test_overrides_are_counted_under_their_rules_and_a_broken_limit_is_named():
    frame = shop(30, 1, trained())
    changed = frame.with_columns(order=pl.when(pl.col("stock") > 18).then(7).otherwise("order"))
    assert kinds(changed)["overrides"]["lines"] == [9]
    marked = changed.with_columns(arm=pl.lit("policy"), explored=pl.col("stock") > 18)
    assert "overrides" not in kinds(marked)
    usual = shop(30, 1)
    row = int(((usual["stock"] > 25) & (usual["step"] < 9)).arg_true()[0])
    usual[row, "order"] = 11
    alarm = kinds(usual)["limit"]
    assert (alarm["rows"], alarm["lines"]) == ([row], [8])


def test_rewards_below_the_forecast():
    poor = (
        shop(30, 1, trained())
        .with_columns(demand=pl.col("demand") - 2)
        .filter(pl.col("demand") >= 0)
    )
    assert "the policy earned" in kinds(poor)["rewards"]["message"]


def test_a_run_of_the_first_release_can_be_watched():
    released = ROOT / "tests" / "released"
    policy = exid_rules.load_policy(released / "runs" / "named")
    states = policy.rules.sample(200)
    frame = dict(zip(policy.rules.feature_names, states.T, strict=True))
    log = exid_rules.read_log(
        frame | {"action": policy.act(states), "reward": states[:, 0]}, policy.rules
    )
    status = json.loads(json.dumps(monitor(policy, log).as_json()))
    assert (status["verdict"], "no forecasts" in " ".join(status["warnings"])) == (None, True)


def test_a_policy_in_use_is_not_held_to_how_people_decided():
    text = RULES.program.source.text + "action depends on warm\n"
    policy = exid_rules.Policy(exid_rules.parse(text))
    for who, lines in (policy, []), (None, [[12]]):
        alarms = monitor(policy, exid_rules.read_log(shop(30, 1, who), policy.rules)).alarms
        assert [each["lines"] for each in alarms] == lines
