"""Values keep 15 digits from the file to the rules, and a float32 keeps to its own."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import exid_rules
from exid_rules import parse, read_log
from exid_rules.core.decimals import widened

LOANS = """state sum in [0, 9e9]
state owed in [0, 9e9]
actions refuse, lend
never lend if sum > 25000001
never lend if sum + owed > 900000000.3
otherwise -> lend
expect sum = 25000001.01, owed = 0 -> uncovered
"""
CASES = {
    "sum": [25000001, 25000001.01, 0.1, 0.11],
    "owed": [0, 0, 900000000.2, 900000000.2],
}


def test_a_cent_past_a_limit_is_past_it(cli, write):
    policy, wanted = exid_rules.load_policy(write("a.rules", LOANS)), [1, 0, 1, 0]
    pl.DataFrame(CASES, strict=False).write_csv("a.csv")
    lines = cli("act", "a.rules", "a.csv").stdout.splitlines()[1:]
    assert [int(line.startswith("lend")) for line in lines] == wanted
    rows = [dict(zip(CASES, row, strict=True)) for row in zip(*CASES.values(), strict=True)]
    remembered = np.vstack([exid_rules.Memory(policy.rules).observe(row) for row in rows])
    for states in CASES, np.transpose([*CASES.values()]), remembered:
        assert policy.act(states).tolist() == wanted


def test_a_claim_that_fails_by_a_cent_is_not_proved(cli, write):
    write("a.rules", LOANS.replace("25000001\n", "25000001.02\n").replace("1.01", "1.03"))
    cli("test", "a.rules")
    claim = "prove sum > 25000001 -> uncovered"
    printed = cli(
        "test", write("b.rules", f"{Path('a.rules').read_text()}{claim}"), status=1
    ).stdout
    assert "when sum = 25000001.01," in printed


def test_a_meters_differences_are_whole_in_rewards_states_windows_and_the_table(cli, write):
    text = """state meter
state used = meter - previous(meter) in [0, 9] else 0
state lately = sum(used, last 2 steps) in [0, 99]
actions a
reward = meter - next(meter)
"""
    meter = [987654321.1, 987654321.4, 987654323.4, 987654323.5]
    write("a.csv", "meter,action\n" + "".join(f"{each},a\n" for each in meter))
    log = read_log("a.csv", parse(text))
    assert log.exact_states.tolist() == [[meter[0], 0, 0], [meter[1], 0.3, 0], [meter[2], 2, 0.3]]
    assert (log.states.dtype, log.rewards.tolist()) == (
        np.float32,
        np.float32([-0.3, -2, -0.1]).tolist(),
    )
    assert "\n987654323.4,2,0.3,a,-0.1," in cli("table", write("a.rules", text), "a.csv").stdout


def test_a_bound_is_not_passed_by_rounding_the_action():
    rules = parse(
        "state cap in [0, 9e6]\naction pay in [0, 9e6]\nnever pay > cap\notherwise -> pay = 9e6"
    )
    paid = exid_rules.Policy(rules).act([[2000000.1], [0.1]])[:, 0]
    assert paid.tolist() == [2000000, np.float32(0.1)]


@pytest.mark.parametrize("more", ["", "state n: integer\n", "state n = 2 * x in [0, 2]\n"])
def test_a_float32_compares_at_its_own_precision(more, write):
    rules = parse(f"state x in [0, 1]\n{more}actions a, b\nif x <= 0.3 -> a\notherwise -> b")
    frame = pl.DataFrame({"x": np.float32([0.3, 0.30000004]), "n": [1, 1]})
    frame.write_parquet("a.parquet")
    for history in frame, "a.parquet":
        assert exid_rules.act_on(exid_rules.Policy(rules), history)["action"].to_list() == [
            "a",
            "b",
        ]
    assert exid_rules.Policy(rules).act(frame).tolist() == [0, 1]


def test_a_short_decimal_comes_back_from_float32():
    rng = np.random.default_rng(0)
    written = np.array(
        [float(f"{n}e{e}") for e in range(-12, 1) for n in rng.integers(-999999, 999999, 999)]
    )
    assert (widened(written.astype(np.float32)) == written).all()


def test_rounding_noise_does_not_move_a_whole_part():
    assert (
        parse("state x in [0, 1]\nactions a\nif floor(100 * x) == 29 -> a")
        .decide([[0.29]])
        .covered[0]
    )
