"""`init` proposes effects from a log, and `coverage` checks them against one."""

import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import exid_rules
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.model.findings import findings
from tests.support import hidden

COLUMNS = "episode,stock,due,day,size,price,mood,age,demand,fixed,action"


def shop(follows_price=False, rows=600):
    """A simulated shop. The orders follow `price`, which ignores them, and they move `mood`."""
    rng, lines = np.random.default_rng(0), [COLUMNS]
    for row in range(rows):
        if row % 100 == 0:
            stock, due, day, size, price, mood, age = 20, 5, 1, rng.integers(9), 0, 0, 0
        order = round(9 - 2 * price + rng.normal(0, 0 if follows_price else 3), 1)
        demand, fixed = rng.poisson(10), int(rng.random() < 0.1)
        values = row // 100, f"{stock:.1f}", due, day, size, price, mood, age, demand, fixed, order
        lines.append(",".join(map(str, values)))
        stock, due, day = max(0, stock - demand) + due, order, day % 7 + 1
        price, age = round(0.7 * price + rng.normal(0, 0.5), 3), (age + 1) * (not fixed)
        mood = round(0.5 * mood + 0.2 * order + rng.normal(), 3)
    return "\n".join(lines)


def proposed(cli, *arguments):
    found = json.loads(cli("init", *arguments, "--json").stdout)
    return found["text"], {each["state"]: each["text"] for each in found["effects"]}


def checked(cli, *arguments):
    found = json.loads(cli("coverage", *arguments, "--json").stdout)
    return {each["text"]: each for each in found["effects"]}


def test_init_proposes_what_is_true_and_coverage_bears_it_out(cli, write):
    write("log.csv", shop())
    text, effects = proposed(cli, "log.csv")
    for state, line in {
        "stock": "= max(0, stock - demand) + due",
        "due": "= action",
        "day": "= mod(day, 7) + 1",
        "size": "= size",
        "age": "= (if fixed then 0 else age + 1)",
        "price": "depends on price",
    }.items():
        assert effects[state] == f"next({state}) {line}"
    assert "mood" not in effects
    assert not exid_rules.parse(text).program.effects
    write("a.rules", re.sub(r"(?m)^# (?=next\()", "", text))
    statuses = {line: each["status"] for line, each in checked(cli, "a.rules", "log.csv").items()}
    assert statuses == dict.fromkeys(effects.values(), "holds")


def deliveries():
    """Each order arrives three steps later."""
    orders = np.random.default_rng(0).integers(40, size=(4, 50))
    arrived = np.pad(orders, [(0, 0), (4, 0)])[:, :50].cumsum(axis=1)
    episodes = np.arange(4).repeat(50)
    return pl.DataFrame({"episode": episodes, "stock": arrived.ravel(), "order": orders.ravel()})


@pytest.mark.parametrize(
    ("log", "action", "lines"),
    [
        (
            lambda: hidden.bakery().drop("wanted"),
            "baked",
            ["outcome sold_uncapped: integer unrecorded", "sold = min(sold_uncapped, baked)"],
        ),
        (lambda: hidden.bakery().drop("sold").rename({"wanted": "sold"}), "baked", []),
        (
            lambda: hidden.shops().rename({"shop": "episode", "units": "sold"}),
            "price",
            ["sold depends on holiday, price, episode"],
        ),
        (hidden.machines, "action", ["next(up) = true if action == repair"]),
        (deliveries, "order", ["next(stock) = stock + previous(order, 3 steps)"]),
    ],
    ids=["cap", "no cap", "level", "conditional", "delay"],
)
def test_init_proposes_what_the_log_does_not_record(log, action, lines, cli, write):
    write("log.csv", log().write_csv())
    found = json.loads(cli("init", "log.csv", "--action", action, "--json").stdout)
    own = [e["text"] for e in found["effects"] if e["state"] in {"sold", "up", "stock"}]
    assert own == lines
    # With the `#` gone, they compile.
    effects = exid_rules.parse("\n".join([found["text"], *own])).program.effects
    assert bool(effects) == bool(lines)


def test_a_practice_that_never_varies_shows_nothing_of_what_the_action_moves(cli, write):
    write("log.csv", shop(follows_price=True))
    effects = proposed(cli, "log.csv")[1].values()
    assert effects
    assert not [line for line in effects if "depends" in line]


def test_a_state_that_seldom_changes_is_neither_constant_nor_an_identity(cli, write):
    modes = np.cumsum(np.random.default_rng(0).random(2000) < 0.01) % 2
    write("log.csv", "mode,action\n" + "".join(f"{mode},a\n" for mode in modes))
    assert proposed(cli, "log.csv")[1] == {}


def test_a_log_whose_steps_cannot_be_read_still_gets_its_declarations(cli, write):
    write("log.csv", shop().replace("\n0,20.0,5,", "\n0,2O.5,5,"))
    text, effects = proposed(cli, "log.csv")
    assert (effects, "No effects are proposed" in text) == ({}, True)
    assert "due" in proposed(cli, "log.csv", "--bad-rows", "bad.csv")[1]


def test_init_finds_the_water_balance_of_a_real_reservoir(cli, shared):
    _, effects = proposed(cli, shared / "real" / "folsom-1980-2005.csv", "--action", "release")
    assert re.fullmatch(r"next\(storage\) . storage \+ inflow( - \w+){2}", effects["storage"])
    assert effects["day"] == "next(day) = mod(day + 1, 365)"


RULES = """state stock in [0, 200]
state due in [-9, 30]
state price in [-9, 9]
state mood in [-9, 9]
action action in [-9, 30]
outcome demand: integer
param share = 0.5 in [0, 2]
next(stock) = stock - demand + due
next(due) = share * action
next(price) depends on price
next(mood) depends on mood
next(mood) rises with mood
"""


def test_coverage_names_each_wrong_line_and_its_rows_with_no_reward_and_no_torch(cli, write):
    write("a.rules", RULES)
    lines = write("log.csv", shop()).read_text().splitlines()
    found = checked(cli, "a.rules", "log.csv")
    wrong = [text for text, each in found.items() if each["status"] == "contradicted"]
    assert wrong == ["next(stock) = stock - demand + due", "next(mood) depends on mood"]
    cells = np.array([line.split(",") for line in lines[1:]], float)
    ran_out = (cells[:, 8] > cells[:, 1])[np.arange(600) % 100 < 99]
    assert found[wrong[0]]["share"] == pytest.approx(1 - ran_out.mean(), abs=0.02)
    rows = np.array(found[wrong[0]]["rows"]) - 2
    assert (cells[rows, 8] > cells[rows, 1]).sum() == 5
    # With no such line, a tree is fitted to see whether the practice is a fixed rule.
    write("a.rules", f"{RULES}action depends on price")
    script = """import sys
from exid_rules.cli import main
main(["coverage", "a.rules", "log.csv"], standalone_mode=False)
assert not {"torch", "sklearn"} & set(sys.modules)"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert b"line 11, contradicted: next(mood) depends on mood" in printed
    assert b"share = 1 (" in printed


def test_coverage_says_what_train_does(cli, write):
    rules = exid_rules.load(write("a.rules", RULES + "reward = -demand"))
    log = exid_rules.read_log(write("log.csv", shop()), rules)
    trained = findings(judge_of(Dataset(rules, log), 0.9, 0).blueprint)
    assert list(checked(cli, "a.rules", "log.csv").values()) == trained["effects"]


def test_effects_that_a_log_cannot_test_are_said_to_be_so(cli, write):
    write("a.rules", RULES)
    write("short.csv", shop(rows=8))
    assert (
        checked(cli, "a.rules", "short.csv")["next(mood) depends on mood"]["status"] == "untested"
    )
    write("other.csv", shop().replace("demand", "sold"))
    result = cli("coverage", "a.rules", "other.csv", "--json")
    assert json.loads(result.stdout)["effects"] is None
    assert re.search("the effects were not checked: .*`demand`", result.stderr)
