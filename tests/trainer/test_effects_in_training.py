"""What the model makes of true and mistaken effects, and what is planned in it."""

import numpy as np
import polars as pl
import pytest

import exid_rules
from exid_trainer.data.dataset import Dataset
from exid_trainer.demo import garden
from exid_trainer.model.blueprint import Blueprint
from exid_trainer.model.findings import findings
from exid_trainer.model.model import Model
from tests.support.logs import quickly

TANK = """state level in [0, 100]
state warm: flag
action fill in [0, 10]
outcome used
discount 0.9
reward = -abs(next(level) - 50)
"""
BALANCE = "next(level) = level + fill - used"


def tank(rules, episodes=30, steps=20):
    """Warm days use more. The operator fills at random."""
    rng, level, rows = np.random.default_rng(0), np.full(episodes, 50.0), []
    for step in range(steps):
        warm, fill = rng.integers(2, size=episodes), rng.uniform(2, 8, episodes).round(1)
        used = (3 + 4 * warm + rng.uniform(-1, 1, episodes)).round(1)
        columns = {"level": level.round(1), "warm": warm, "fill": fill, "used": used}
        rows.append(pl.DataFrame({"episode": np.arange(episodes), "step": step} | columns))
        level = level + fill - used
    return exid_rules.read_log(pl.concat(rows).sort("episode", "step"), rules)


def blueprint(effects):
    rules = exid_rules.parse(TANK + effects)
    return Blueprint(Dataset(rules, tank(rules)), np.random.default_rng(0))


@pytest.mark.parametrize(
    ("line", "status"),
    [
        (BALANCE, "holds"),
        ("next(level) = level + fill", "contradicted"),
        ("used depends on warm", "holds"),
        ("used depends on level", "contradicted"),
        ("next(level) rises with fill", "holds"),
        ("next(level) falls with fill", "contradicted"),
    ],
)
def test_a_line_is_checked_against_the_log(line, status):
    found = findings(blueprint(line))
    assert [each["status"] for each in found["effects"]] == [status]
    assert any(line in warning for warning in found["warnings"]) == (status == "contradicted")


def model_of(effects):
    found = blueprint(effects)
    return Model(found, found.fit_readings()[0], found.observed, 8, 20, lambda *_: None)


def test_a_mistaken_line_gives_way_to_the_log():
    world = model_of("next(level) = level + fill\nused depends on level").plain(None)
    rng, states = np.random.default_rng(0), np.tile(np.float32([[50, 0], [50, 1]]), (600, 1))
    luck = world.luck_of(rng.choice(world.own_rows, 1200), rng)
    step = world.step(states, np.zeros((1200, 0)), np.full((1200, 1), 5, np.float32), luck)
    assert step.following[:, 0].reshape(-1, 2).mean(axis=0) == pytest.approx([52, 48], abs=0.2)


@pytest.mark.parametrize(("effects", "is_doubted"), [("", True), (BALANCE, False)])
def test_a_learned_trend_is_doubted_beyond_the_log_and_a_stated_one_is_not(effects, is_doubted):
    world = model_of(f"used depends on warm\nnext(warm) depends on warm\n{effects}").doubtful(None)

    def disagreement(fill):
        count = world.members
        states, actions = np.float32([[50, 0]] * count), np.float32([[fill]] * count)
        luck = world.luck_of(np.zeros(1, int), np.random.default_rng(0)).repeat(count, axis=1)
        return np.ptp(world.step(states, np.zeros((count, 0)), actions, luck).following[:, 0])

    assert disagreement(5) < 1
    assert (disagreement(20) > 5) == is_doubted


def test_a_param_is_fitted_with_an_interval():
    found = blueprint("param share = 0.5 in [0, 2]\nnext(level) = level + share * fill - used")
    share = findings(found)["params"]["share"]
    assert share["low"] <= share["value"] == pytest.approx(1, abs=0.001)
    assert share["value"] <= share["high"] < share["low"] + 0.01


def test_a_plan_beats_the_practice_and_keeps_the_limit(write):
    rules = exid_rules.parse(garden.watering_rules() + "never sprinkle if forecast < 14\n")
    log = exid_rules.read_log(write("log.csv", garden.watering_log()), rules)
    run = quickly(rules, log, "model", plan_rounds=8)
    own, usual = (garden.returns(each, 500, 7) for each in (garden.following(run), garden.usual))
    assert own.mean() > usual.mean() + 2
    assert not run.probabilities([[moisture, 12] for moisture in range(100)])[:, 1].any()


def test_tuned_rules_are_saved_beside_the_file_as_written_and_go_on_as_the_incumbent(tmp_path):
    advice = "param aim = 20 in [0, 100]\notherwise -> fill = aim - level + 3 + 4 * warm\n"
    rules = exid_rules.parse(f"{TANK}{advice}{BALANCE}\nused depends on warm\n")
    quickly(rules, log := tank(rules), "auto").save(tmp_path / "run")
    run = exid_rules.load_policy(tmp_path / "run")
    assert run.summary["choice"]["tuned"] == {"aim": 50}
    assert (tmp_path / "run/rules.rules").read_text() == rules.program.source.text
    for policy in run, quickly(rules, log, "auto", earlier=run):
        assert policy.act([[49, 0], [51, 1]]).tolist() == [[4], [6]]
