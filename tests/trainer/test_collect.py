import json
from pathlib import Path

import numpy as np
import pytest

import exid_rules
from tests.support.paths import EXAMPLES
from tests.support.simulators import GUESS_RULES

CAR = 'environment "MountainCar-v0"\nnever coast if velocity < 0\nif position < -0.5 -> right\n'


def collected(cli, rules, *arguments, name="log.csv"):
    report = json.loads(cli("collect", *arguments, "-o", name, "--json").stdout)
    return exid_rules.read_log(name, rules), report


def test_propensities_are_true_limits_hold_and_both_formats_agree(cli, write):
    rules, flags = exid_rules.load(write("car.rules", CAR)), ("--steps", 3000, "--epsilon", 0.3)
    log, report = collected(cli, rules, "car.rules", *flags)
    archive, _ = collected(cli, rules, "car.rules", *flags, name="log.npz")
    for field in "states", "actions", "rewards", "next_states", "episodes", "propensities":
        np.testing.assert_array_equal(getattr(log, field), getattr(archive, field))
    assert (len(log), report["episodes"], report["mean_return"]) == (3000, 15, -200)
    covered, allowed = log.states[:, 0] < -0.5, np.where(log.states[:, 1] < 0, 2, 3)
    wanted = np.where(covered, 0.3 / allowed + 0.7 * (log.actions == 2), 1 / allowed)
    np.testing.assert_allclose(log.propensities, wanted, rtol=1e-6)
    assert not (log.actions[allowed == 2] == 1).any()
    assert (log.actions[covered & (allowed == 3)] == 2).mean() == pytest.approx(0.8, abs=0.04)


def test_a_cut_is_the_same_while_collecting_and_afterwards(cli, write):
    rules, cut = (
        exid_rules.load(write("car.rules", CAR)),
        ("--keep", "velocity > 0", "--fraction", "50%"),
    )
    whole, _ = collected(cli, rules, "car.rules", "--steps", 500, name="whole.npz")
    during, _ = collected(cli, rules, "car.rules", "--steps", 500, *cut)
    after, _ = collected(
        cli, rules, "--log", "whole.npz", "--rules", "car.rules", *cut, name="b.csv"
    )
    rows = np.flatnonzero(whole.states[:, 1] > 0)
    for log in during, after:
        np.testing.assert_array_equal(log.next_states, whole.next_states[rows[: len(rows) // 2]])


def test_a_dqn_learns_and_its_three_logs_differ_as_they_should(cli, write):
    rules, logs = exid_rules.parse(GUESS_RULES), {}
    write("guess.rules", GUESS_RULES)
    common = "--rules", "guess.rules", "--env", "tests.support.simulators:Guess-v0", "--steps", 900
    for kind in "replay", "expert", "noisy":
        flags = "--kind", kind, "--train-steps", 900
        logs[kind], _ = collected(cli, rules, *common, *flags, name=f"{kind}.csv")
    assert logs["expert"].rewards.min() == 2
    assert logs["expert"].propensities.min() == 1
    assert np.unique(logs["noisy"].propensities) == pytest.approx([0.1, 0.9])
    assert logs["replay"].rewards[:60].mean() < 1.5 < logs["replay"].rewards[-300:].mean()


def test_grids_and_numeric_actions_are_written_as_they_are_read(cli, write):
    grid = exid_rules.load(EXAMPLES / "lavagap.rules")
    log, _ = collected(cli, grid, EXAMPLES / "lavagap.rules", "--steps", 50)
    assert grid.decide(log.states).actions[np.arange(50), log.actions].all()
    text = (
        cli("init", "--env", "Pendulum-v1").stdout
        + "never action_0 > 1 if true\notherwise -> action_0 = 0.5"
    )
    rules = exid_rules.load(write("swing.rules", text))
    log, _ = collected(
        cli, rules, "swing.rules", "--steps", 200, "--epsilon", 0.5, name="swing.csv"
    )
    assert 0.35 < (log.actions == 0.5).mean() < 0.65
    assert log.actions.min() < -1.5 < log.actions.max() <= 1
    assert log.propensities is None


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["-o", "old.csv"], 1, "already there"),
        (["-o", "new.xlsx"], 1, ".csv or .npz"),
        (["-o", "new.csv", "--keep", "speed > 0"], 1, "there is no state or name `speed`"),
        (["-o", "new.csv", "--keep", "position > 0.55"], 1, "no row is left"),
        (["-o", "new.csv", "--kind", "expert"], 2, "one of POLICY"),
    ],
)
def test_a_bad_request_writes_nothing(cli, write, flags, status, message):
    write("car.rules", CAR)
    old = write("old.csv", "precious")
    assert message in cli("collect", "car.rules", "--steps", 20, *flags, status=status).stderr
    assert (old.read_text(), list(Path().glob("new.*"))) == ("precious", [])
