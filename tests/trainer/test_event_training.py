"""Learning from events: discounts by the time that passed, and a hidden trait of each unit."""

import json
from datetime import datetime, timedelta

import numpy as np
import pytest

import exid_rules
import exid_trainer
from exid_trainer.data.dataset import Dataset
from exid_trainer.model.blueprint import Blueprint
from tests.support.paths import ROOT


def timed_log(rules):
    """`quick` pays 1 after an hour. `slow` pays 2, after ten. Each leads to a last, paid step."""
    rows = []
    for episode in range(200):
        start, is_slow = datetime(2025, 1, 1) + timedelta(days=episode), episode % 2
        later = start + timedelta(hours=10 if is_slow else 1)
        rows.append((episode, start, 0, ["quick", "slow"][is_slow], 0, 0))
        rows.append(
            (episode, later, 1 + is_slow, ["quick", "slow"][episode // 2 % 2], 1 + is_slow, 1)
        )
    names = "episode", "time", "x", "action", "reward", "terminated"
    return exid_rules.read_log(
        dict(zip(names, map(list, zip(*rows, strict=True)), strict=True)), rules
    )


@pytest.mark.parametrize(("per", "best", "worth"), [("", 1, 2 * 0.8), ("per 1 h", 0, 2 * 0.8**10)])
def test_a_long_step_is_discounted_by_its_length(per, best, worth):
    text = (
        f'time from "time"\nstate x: integer in [0, 2]\nactions quick, slow\ndiscount 0.8 {per}\n'
    )
    rules = exid_rules.parse(text + "otherwise -> slow")
    run = exid_trainer.train(
        rules, log := timed_log(rules), method="mce", steps=300, estimate=False
    )
    assert run.act([[0]]).tolist() == [best]
    weighted = exid_trainer.estimate(exid_rules.Policy(rules), log)
    assert weighted.estimators["weighted_importance_sampling"].estimate == pytest.approx(
        worth, rel=0.1
    )


CLINIC = """time from "time"
group from "patient"
column kind in {reading, dose}
column value
decision when kind == reading
state level = value in [0, 400]
state taken = sum(value where kind == dose, last 1 d) in [0, 99]
action given = sum(value where kind == dose, next 1 h) in [0, 30]
reward = -abs(next(level) - 120)
next(level) falls with given
"""


def clinic_log(rules, seed, sway, lasts):
    """A dose always lowers the level. `sway` is how far doses follow a need that is not logged."""
    rng, rows = np.random.default_rng(seed), []
    for patient in range(40):
        need, habit, level = rng.normal(), rng.normal(), 150
        for step in range(40):
            need = need if lasts else rng.normal()
            time, dose = datetime(2025, 1, 1) + timedelta(hours=6 * step), 10 + level / 50
            dose += sway * need + habit + rng.normal(0, 2)
            rows += [(patient, time, "reading", level), (patient, time, "dose", dose)]
            level = 130 + 0.3 * level + 25 * need - 2 * dose + rng.normal(0, 20)
    return exid_rules.read_log(
        dict(
            zip(
                ["patient", "time", "kind", "value"],
                map(list, zip(*rows, strict=True)),
                strict=True,
            )
        ),
        rules,
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sway", "lasts", "is_misled"), [(0, False, False), (3, False, True), (3, True, False)]
)
def test_a_hidden_need_contradicts_a_direction_unless_it_lasts_and_the_file_says_so(
    sway, lasts, is_misled, seed
):
    rules = exid_rules.parse(CLINIC + ("action depends on level, group" if lasts else ""))
    log = clinic_log(rules, seed, sway, lasts)
    checks = Blueprint(Dataset(rules, log), np.random.default_rng(0)).checks
    (check,) = (each for each in checks if "falls with" in each.text)
    assert (check.status, check.confounded) == (
        ("contradicted", True) if is_misled else ("holds", False)
    )


def test_never_giving_insulin_is_not_called_better(cli, write, shared):
    text = (ROOT / "examples" / "insulin_diary.rules").read_text(encoding="utf-8")
    write("never.rules", text + "never dose > 0\n")
    log = shared / "logs" / "insulin_events.csv"
    flags = "--bad-rows", "bad.csv", "--method", "rules", "--model-steps", 1, "--json"
    estimate = json.loads(cli("train", "never.rules", log, "-o", "run", *flags).stdout)["estimate"]
    assert (estimate["verdict"], estimate["gain"]) == ("this log cannot tell", None)
    assert estimate["recommendation"] != "switch"
    assert "add `action depends on`" in estimate["reason"]
