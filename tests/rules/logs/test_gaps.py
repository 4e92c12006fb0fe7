"""A history with rows lost or late lifts no limit, in `act`, a `Memory` and training alike."""

import random
import warnings
from datetime import datetime, timedelta

import numpy as np
import pytest

import exid_rules
from exid_rules.logs.assemble.transitions import HIDDEN
from exid_rules.logs.log import LogOptions
from exid_rules.logs.reader import read_states
from exid_rules.semantics.states import exact_states

START = datetime(2024, 2, 1)
HEAD = 'time from "t" every 10 min\nstate x in [0, 9]\n'
NAMED, NUMERIC = "actions off, on\n", "action u in [0, 9]\n"
REST = "state rest = minutes_since(action == on) in [0, 900] else 900\nnever on if rest < 35\n"
LIMITS = [
    NAMED + REST,
    NAMED + "state calm = steps_since(x > 7) in [0, 99] else 99\nnever on if calm < 3",
    NAMED + "state h = min(minutes_since(x > 7) / 60, 5) in [0, 5] else 5\nnever on if h < 0.4",
    NAMED + "state hot: flag = (minutes_since(x > 7) < 25) else false\nnever on if hot",
    NAMED + "state s = steps_since(previous(x) > 7) in [0, 99] optional\nmust off if s < 2",
    NAMED + "state rise = x - previous(previous(x)) in [-9, 9] else 0\nnever on if abs(rise) > 4",
    NAMED + "state n = count(action == on, last 55 min) in [0, 6]\nnever on if n >= 3",
    NAMED + "state m = mean(x, last 3 steps) in [0, 9] else 9\nnever on if m < 4",
    NAMED + "state top = highest(x, last 35 min) in [0, 9] else 0\nnever on if top > 7",
    NAMED + "state y in [0, 9] optional carry 45 min\nnever on if y > 5",
    NUMERIC + "state given = sum(u, last 45 min) in [0, 36]\nnever u > max(0, 22 - given)",
    NUMERIC + "state last = previous(u) in [0, 9] else 9\nnever u > last + 1",
    NUMERIC + "state d = sum(u - x, last 2 steps) in [-18, 18]\nnever u > 2 if d > 3",
]


def history(rng, count=80):
    return [
        {
            "t": START + timedelta(minutes=10 * at),
            "x": rng.randrange(10),
            "y": rng.choice([None, None, rng.randrange(10)]),
            "u": rng.randrange(10),
            "action": rng.choice(["off", "off", "on"]),
        }
        for at in range(count)
    ]


def damaged(rng, rows):
    """By their places. A row is a little late, or so late that the next is lost."""
    kept = {0: rows[0]}
    for at, row in enumerate(rows[1:], 1):
        late = row | {"t": row["t"] + timedelta(minutes=rng.choice([0] * 8 + [1, 2, 6]))}
        if rng.random() > 0.12 and late["t"] - kept[max(kept)]["t"] > timedelta(minutes=7):
            kept[at] = late
    return kept


def columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def states_of(rules, rows):
    return read_states(columns(rows), rules.program, LogOptions())[1]


def allowed(rules, states):
    decision = rules.decide(states)
    return decision.high[:, 0] if rules.space.is_numeric else 1 - decision.forbidden[:, 1]


@pytest.mark.parametrize("limit", LIMITS)
def test_no_limit_is_lifted_by_losing_or_delaying_rows(limit):
    rules, bound, free = exid_rules.parse(HEAD + limit), 0, 0
    for seed in range(12):
        rows = history(rng := random.Random(seed))
        kept = damaged(rng, rows)
        whole = allowed(rules, states_of(rules, rows))[[*kept]]
        found = allowed(rules, states := states_of(rules, [*kept.values()]))
        assert (found <= whole).all()
        bound, free = bound + (whole < whole.max()).sum(), free + (found == whole.max()).sum()
        if not seed:
            memory, last = exid_rules.Memory(rules), None
            for row, state in zip(kept.values(), states, strict=True):
                seen = memory.observe(row, time=row["t"], last_action=last)
                np.testing.assert_array_equal(exact_states(rules.schema, seen)[0], state)
                last = row["u" if rules.space.is_numeric else "action"]
    assert min(bound, free) > 50


PUMP = exid_rules.parse(f"{HEAD}{NAMED}{REST}otherwise -> on")


def pump_rows(*minutes):
    times = [START + timedelta(minutes=each) for each in minutes]
    actions = ["on", *["off"] * (len(times) - 1)]
    return {"t": times, "x": [1] * len(times), "action": actions, "reward": [0] * len(times)}


def test_a_gap_is_remembered_across_and_binds_only_while_it_could_matter():
    rows = pump_rows(0, 10, 30, 40, 50, 60, 70)
    with warnings.catch_warnings(action="ignore"):
        answers = exid_rules.act_on(exid_rules.Policy(PUMP), rows)
    # The lost row could have been a start, as late as minute 23.
    assert answers["action"].to_list() == ["on", "off", "off", "off", "off", "on", "on"]
    log = exid_rules.read_log(rows, PUMP)
    assert (log.states[:, 1].tolist(), log.left_out[HIDDEN]) == ([900, 60], 2)


def test_a_state_that_no_limit_reads_keeps_what_the_history_shows():
    rules = exid_rules.parse(HEAD + NAMED + REST.splitlines()[0])
    assert exid_rules.read_log(pump_rows(0, 10, 30, 40, 50), rules).states[1:, 1].tolist() == [
        30,
        40,
    ]


def test_no_row_is_missing_from_a_silence_that_the_file_allows_for():
    rules = exid_rules.parse(HEAD.replace("10 min", "10 min gap 1 h") + NAMED + REST)
    log = exid_rules.read_log(pump_rows(0, 10, 600, 610), rules)
    assert log.states[:, 1].tolist() == [900, 600]


def test_a_lost_step_or_a_bad_event_lifts_no_limit(write):
    steps = "state x\nactions off, on\nstate s = steps_since(x > 0) in [0, 9] else 9\n"
    rules = exid_rules.parse(steps + "never on if s < 2")
    found = read_states({"step": [0, 1, 3, 4], "x": [0] * 4}, rules.program, LogOptions())[1]
    assert rules.decide(found).forbidden[:, 1].tolist() == [False, False, True, False]
    rules = exid_rules.parse(
        'time from "t"\ncolumn dose optional\ndecision when dose is missing\nactions off, on\n'
        "state taken = sum(dose, last 2 h) in [0, 9]\nnever on if taken > 5"
    )
    write("log.csv", "t,dose\n2024-02-01 08:00,6?\n2024-02-01 09:00,\n2024-02-01 11:00,")
    found = read_states("log.csv", rules.program, LogOptions(bad_rows="bad.csv"))[1]
    assert rules.decide(found).forbidden[:, 1].tolist() == [True, False]


def test_a_memory_that_runs_for_long_keeps_few_rows_and_the_same_states():
    rows = [*damaged(rng := random.Random(1), history(rng, 400)).values()]
    memory, last = exid_rules.Memory(PUMP), None
    for row, state in zip(rows, states_of(PUMP, rows), strict=True):
        np.testing.assert_array_equal(
            memory.observe(row, time=row["t"], last_action=last)[0], state
        )
        last = row["action"]
    assert memory._rows._decisions.count < 100
