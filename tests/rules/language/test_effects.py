"""Effects, and the memory that a simulation steps."""

import json
from datetime import datetime

import numpy as np
import pytest

import exid_rules
from exid_rules.backends.columns import evaluate, params_in, reads
from exid_rules.backends.history import Series, advance
from exid_rules.semantics.checker import recheck
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source

SHOP = """state stock in [0, 99]
action order in [0, 20]
outcome demand
param keep = 0.5 in [0, 1]
let sold = min(stock, demand)
next(stock) = keep * (stock - sold) + order
demand depends on stock, action
demand falls with stock
measure short = (if demand > stock then demand - sold else 0) ^ 2
ends if sold > 4 and stock < 3
otherwise -> order = keep * 10
"""


def test_effects_read_columns_and_keep_their_params():
    program = exid_rules.parse(SHOP).program
    (equation,), (ending,) = program.equations, program.endings
    assert (reads(equation.value), params_in(equation.value)) == (
        {"stock", "demand", "order"},
        {"keep"},
    )
    assert program.dependences[0][:2] == ("demand", ("stock", "order"))
    columns = {"stock": [9, 9], "demand": [5, np.nan], "order": [1, 1], "next(stock)": [2, 5]}
    columns = {name: np.array(values) for name, values in columns.items()}
    np.testing.assert_array_equal(evaluate(equation.value, columns), [3, np.nan])
    assert evaluate(equation.value, columns, {"keep": np.ones(2)})[0] == 5
    assert evaluate(ending.condition, columns).tolist() == [1, 0]


def test_tuning_a_param_moves_the_advice_and_no_limit():
    rules = exid_rules.parse(SHOP + "never order > keep * 16\n")
    orders = [rules.tuned({"keep": keep}).decide([[0]]).actions.item() for keep in (0.25, 1)]
    assert orders == [2.5, 8]


def test_effects_are_formatted_and_count_as_uses(cli, write):
    assert formatted(Source(SHOP.replace("(stock)", " ( stock )").replace(" ^ ", "^"))) == SHOP
    assert cli("check", write("a.rules", SHOP)).output == "a.rules: 0 errors, 0 warnings, 0 notes\n"


def test_new_keywords_are_still_names():
    words = [
        "table",
        "curve",
        "measure",
        "then",
        "depends",
        "on",
        "rises",
        "falls",
        "with",
        "step",
        "gap",
        "next",
        "propensity",
    ]
    text = "".join(f"state {word} in [0, 1]\n" for word in words) + "actions a, b\noutcome never\n"
    text += "never depends on on, with\nif " + " +\n".join(words) + " > 12 -> a"
    assert exid_rules.parse(text).decide(np.ones((1, 13))).covered.all()


def test_stepping_gives_the_states_that_a_log_does():
    program = exid_rules.parse(
        'time from "t" every 1 h\nstate x in [0, 9] optional carry 2 h\nactions a, b\n'
        "state hour = hour(time) in [0, 24] cyclic\nlet h = hour\n"
        "state night: flag = (22 <= h < 6)\n"
        "state rest = minutes_since(action == b) in [0, 999] else 999\n"
        "state old = previous(previous(x)) in [0, 9] optional\n"
        "state day = dayofyear(time) in [1, 366]"
    ).program
    rng, minutes = np.random.default_rng(0), np.arange(60) * 60.0
    eighths = rng.integers(72, size=60) / 8  # The model steps in float32, which holds these.
    x, action = np.where(rng.random(60) < 0.6, np.nan, eighths), rng.integers(2, size=60)
    begins, episodes = minutes % 1800 == 0, minutes // 1800
    series = Series(
        program, {"x": x, "action": action}, begins, minutes, minutes, episodes, np.zeros(60)
    )
    states, carried, rows = series.states(), series.carried(), np.r_[:29, 30:59]
    assert states[:24, 2].tolist() == [1] * 6 + [0] * 16 + [1] * 2
    assert states[23:25, 5].tolist() == [1, 2]
    columns = {f.name: states[rows, f.index] for f in program.schema.entries}
    stepped = advance(
        program, columns | {"action": action[rows], "next(x)": x[rows + 1]}, carried[rows]
    )
    np.testing.assert_array_equal(stepped[0], states[rows + 1])
    np.testing.assert_array_equal(stepped[1], carried[rows + 1])


@pytest.mark.parametrize(
    ("limit", "bound"), [("never dose > 1 if last > 5", 1), ("never dose > last + 4", 0)]
)
def test_a_limit_binds_after_a_blank_action_cell(limit, bound, cli, write):
    rules = (
        "state x in [0, 1]\nstate last = previous(dose) in [0, 9] else 0\naction dose in [0, 9]\n"
    )
    write("a.rules", f"{rules}{limit}\notherwise -> dose = 3")
    lines = cli("act", "a.rules", write("a.csv", "x,dose\n0,2\n0,\n0,2\n0,2\n")).stdout.splitlines()
    assert [float(line.split(",")[0]) for line in lines[1:]] == [3, 3, bound, 3]


def test_no_row_is_the_previous_one_across_a_gap():
    text = 'time from "t" gap 2 h\nstate x in [0, 9]\nactions a\n'
    text += "state z = previous(x) in [0, 9] else 0"
    memory = exid_rules.Memory(exid_rules.parse(text))
    seen = [memory.observe({"x": 5}, time=datetime(2025, 1, 1, hour))[0, 1] for hour in (0, 2, 5)]
    assert seen == [0, 5, 0]


@pytest.mark.parametrize(("test", "reward"), [("x in [9, 2]", 2), ("1 < x > 2", 3)])
def test_a_stored_run_keeps_a_reward_that_is_now_a_mistake_but_no_such_limit(test, reward):
    schema = exid_rules.parse(head := "state x in [0, 9]\nactions a, b\n").schema
    program = recheck(Source(f"{head}reward = 2 + ({test})"), schema)
    assert evaluate(program.reward.value, {"x": np.array([5])}).tolist() == [reward]
    with pytest.raises(exid_rules.RulesError):
        recheck(Source(f"{head}never a if {test}"), schema)


def test_check_counts_notes_and_shows_them_when_asked(cli, write):
    path = write("a.rules", "state x in [0, 9]\nactions a, b\nif x < 1 -> a")
    assert (
        cli("check", path).output
        == "a.rules: 0 errors, 0 warnings, 2 notes (`--notes` shows them)\n"
    )
    assert "info[uncovered]" in cli("check", path, "--notes").output
    assert len(json.loads(cli("check", path, "--json").stdout)["diagnostics"]) == 2
