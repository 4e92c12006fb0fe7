"""What windows hold, and that nothing after a decision reaches its states."""

import random
from datetime import timedelta

import numpy as np
import pytest

import exid_rules
from exid_rules.backends.history import advance
from exid_rules.logs.log import LogOptions
from exid_rules.logs.reader import read_states
from exid_rules.semantics.states import exact_states
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source
from exid_rules.tables.decisions import decision_table
from tests.support import events as plain
from tests.support.events import HEAD, START, as_csv, as_frame, random_events
from tests.support.rules import only_error

# Every way in which a state can reach the past, and through it, a window over the future.
REMEMBERING = f"""{HEAD}
outcome trouble: flag = count(kind == alarm, next 3 h) > 0
outcome soon = mean(value where kind == lab, next 2 steps)
outcome rise = next(level) - level + given
let both = trouble + given
state hour = hour(time) in [0, 24]
state taken = sum(value where kind == dose, last 5 h) in [0, 999]
state at_night = count(hour(time) < 6, last 2 steps) in [0, 99]
state lab = latest(value where kind == lab, last 4 h) in [0, 99] optional carry 3 h
state last_given = previous(given) in [0, 999] else -1
state most_given = highest(given, last 3 steps) in [0, 999] else -1
state had_trouble = previous(trouble) in [0, 1] optional
state troubles = sum(both, last 9 h) in [0, 999]
state last_soon = latest(soon, last 5 steps) in [0, 99] optional
state last_rise = previous(rise) in [-999, 999] optional
state nested = mean(previous(taken), last 2 steps) in [0, 999] optional
otherwise -> given = taken / 9 + at_night + most_given / 7 + troubles / 5
"""
SINCE = "state calm = steps_since(trouble) in [0, 99] else 99\n"


def table_of(text, log):
    return decision_table(log, exid_rules.parse(text).program, LogOptions())


def numbers(cells):
    return np.array(cells, float)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "window", ["last 3 h", "last 90 h", "last 2 steps", "next 4 h", "next 1 steps"]
)
def test_each_window_agrees_with_plain_python(window, seed):
    events, text = random_events(seed), HEAD
    calls = {name: f"{name}(value where kind != reading, {window})" for name in plain.FUNCTIONS}
    for name, call in (calls | {"count": f"count(kind == alarm, {window})"}).items():
        is_past = window.startswith("last")
        text += (
            f"state {name} = {call} in [0, 1] optional\n"
            if is_past
            else f"outcome {name} = {call}\n"
        )
    found, wanted = table_of(text, as_frame(events)).columns, []
    for _, *place in plain.decisions_of(events):
        inside = [e for e in plain.held(window, *place) if e.kind != "reading"]
        values = [e.value for e in inside if e.value is not None]
        row = [function(values) for function in plain.FUNCTIONS.values()]
        wanted.append([*row, len(inside) - len(values), plain.given_at(*place)])
    columns = [numbers(found[name]) for name in [*calls, "count", "given"]]
    np.testing.assert_allclose(np.transpose(columns), numbers(wanted), 1e-6)


def test_an_outcome_is_missing_until_its_window_has_closed():
    events = random_events(0, 600)
    found, wanted = table_of(REMEMBERING, as_frame(events)).columns, []
    for decision, own, decisions, at in plain.decisions_of(events):
        is_closed = at and 3 < decision.hour - decisions[at - 1].hour <= 10
        inside = plain.held("next 3 h", own, decisions, at - 1) if is_closed else []
        wanted.append(any(e.kind == "alarm" for e in inside) if is_closed else None)
    assert {True, False, None} == set(wanted)
    assert found["had_trouble"] == wanted


@pytest.mark.parametrize("seed", range(20))
def test_changing_later_rows_never_changes_an_earlier_state(seed):
    program, events = exid_rules.parse(REMEMBERING + SINCE).program, random_events(seed)
    now = random.Random(seed).choice([e.hour for e in events[40:] if e.kind == "reading"])
    # Even the rows at the decision's own time may change, unless they are decisions.
    kept = [e for e in events if e.hour < now or (e.hour == now and e.kind == "reading")]
    others = [
        e
        for e in random_events(seed + 99)
        if e.hour > now or (e.hour == now and e.kind != "reading")
    ]
    others = [e._replace(value=e.value and e.value * 1e30) for e in others]
    count = sum(e.kind == "reading" for e in kept)
    first, *rest = (
        read_states(as_frame(log), program, LogOptions())[1][:count]
        for log in (events, kept, kept + others)
    )
    for states in rest:
        np.testing.assert_array_equal(states, first)


@pytest.mark.parametrize("more", ["", SINCE])
def test_act_a_memory_and_the_call_on_a_history_agree(more, cli, write):
    events = random_events(5, 900)
    events.insert(50, events[50])
    text = REMEMBERING.replace("gap 10 h", "gap 10 h without repeats") + more
    policy = exid_rules.load_policy(write("a.rules", text))
    memories, states = {unit: exid_rules.Memory(policy.rules) for unit in "abc"}, []
    for event in (each for each in events if each.unit == "a"):
        row = {"kind": event.kind, "value": event.value}
        states.append(memories[event.unit].observe(row, time=event.time))
    assert policy.act(next(state for state in states if not len(state))).shape == (0, 1)
    with pytest.warns(UserWarning, match="1 row left out for repeating|gaps in time|passes over"):
        answers = exid_rules.act_on(policy, as_frame(events))
    printed = cli("act", "a.rules", write("a.csv", as_csv(events))).stdout.splitlines()
    assert printed[0].startswith("unit,time,given,")
    assert [float(line.split(",")[2]) for line in printed[1:]] == answers["given"].to_list()
    own = (answers["unit"] == "a").to_numpy()
    read = read_states("a.csv", policy.rules.program, LogOptions())[1][own]
    np.testing.assert_array_equal(exact_states(policy.rules.schema, np.vstack(states)), read)
    assert policy.act(read)[:, 0].tolist() == np.float32(answers["given"])[own].tolist()


ORDINARY = """time from "time" every 1 h
state x in [0, 9]
action u in [0, 9]
outcome sold
state mean_x = mean(x, last 3 steps) in [0, 9] else 0
state spent = sum(u where x > 2, last 5 h) in [0, 45]
state top = highest(sold, last 4 h) in [0, 9] optional
state last_sold = previous(sold) in [0, 9] else 0
state long = sum(u, last 99 h) in [0, 999]
reward = sold - count(u > 4, last 2 steps) + sum(sold, next 2 h)
"""


def ordinary_rows(hours):
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(10, size=len(hours)).tolist() for name in ("x", "u", "sold")}
    return columns | {"time": [START + timedelta(hours=hour) for hour in hours]}


def test_windows_on_an_ordinary_log_step_as_they_read():
    rules, hours = exid_rules.parse(ORDINARY), [*range(40), *range(42, 80)]
    rows = ordinary_rows(hours)
    log, (x, u, sold) = exid_rules.read_log(rows, rules), (rows[n] for n in ("x", "u", "sold"))
    assert [f.name for f in rules.schema.moving] == ["x", "long"]
    # After the outage, the last five hours hold three rows.
    assert log.states[39, 2] == sum(u[at] for at in (37, 38, 39) if x[at] > 2)
    assert log.rewards[9] == sold[9] - (u[7] > 4) - (u[8] > 4) + sum(sold[9:12])
    assert log.left_out["with a window that passes the end of the log"] == 2

    columns = {f.name: log.states[:, f.index] for f in rules.schema.entries}
    columns |= {f"next({f.name})": log.next_states[:, f.index] for f in rules.schema.moving}
    columns |= {"u": log.actions[:, 0], "sold": log.outcomes[:, 0]}
    states, carried = advance(rules.program, columns, log.carried)
    np.testing.assert_array_equal(states, log.next_states)
    np.testing.assert_array_equal(carried[:38], log.carried[1:39])

    memory, seen = exid_rules.Memory(rules), []
    for at, time in enumerate(rows["time"]):
        last = {"last_action": u[at - 1], "last_outcomes": {"sold": sold[at - 1]}} if at else {}
        seen.append(memory.observe({"x": x[at]}, time=time, **last)[0])
    np.testing.assert_array_equal(np.array(seen)[log.origin.rows][1:], log.exact_states[1:, :6])
    with pytest.raises(exid_rules.ExidError, match="`sold`, so `observe` needs it"):
        memory.observe({"x": 1}, time=time + timedelta(hours=1), last_action=1)


def test_a_blank_action_in_a_window_makes_its_limit_bind(cli, write):
    text = "state x in [0, 1]\naction u in [0, 9]\nstate z = sum(u, last 2 steps) in [0, 18]\n"
    write("a.rules", text + "never u > 1 if z > 9\notherwise -> u = 3")
    lines = cli("act", "a.rules", write("a.csv", "x,u\n0,2\n0,\n0,2\n0,2\n0,2\n")).stdout.split()
    assert [line[0] for line in lines[1:] if line[1:3] == ".0"] == [*"33113"]


def test_a_window_that_reaches_an_ending_is_finished():
    text = "state x in [0, 9]\nactions a\noutcome cost\nreward = sum(cost, next 2 steps)"
    rows = {"x": [1] * 8, "action": ["a"] * 8, "cost": [1] * 8, "episode": [0] * 4 + [1] * 4}
    log = exid_rules.read_log(rows | {"terminated": [0, 0, 0, 1] + [0] * 4}, exid_rules.parse(text))
    assert log.rewards.tolist() == [3, 3, 2, 1, 3, 3]


def test_a_sum_is_of_the_numbers_as_they_were_written():
    events = [plain.Event("a", hour, "dose", 0.1) for hour in range(9)]
    text = HEAD + "state taken = sum(value, last 1 d) in [0, 9]\nif taken <= 0.9 -> given = 1"
    history = as_frame([*events, plain.Event("a", 9, "reading", 5)])
    assert exid_rules.act_on(exid_rules.Policy(exid_rules.parse(text)), history)["given"][0] == 1


def test_the_lines_are_formatted_and_their_words_are_still_names():
    messy = REMEMBERING.replace(", last 5 h", ",last  5h").replace("column kind", "column  kind")
    assert formatted(Source(messy)) == REMEMBERING
    words = ["column", "decision", "when", "where", "per", "repeats", "last", "sum", "count"]
    text = "".join(f"state {word} in [0, 1]\n" for word in words) + "actions a, b\n"
    text += "if min(where, last) +\n" + " +\n".join(words) + " > 9 -> a"
    assert exid_rules.parse(text).decide(np.ones((1, 9))).covered.all()


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("state z = sum(value, next 1 h) in [0, 9]", "leaking-column"),
        ("let z = count(true, next 1 steps)\nstate y = z + 1 in [0, 9]", "leaking-column"),
        ("state z = previous(sum(value, next 1 h)) in [0, 9] else 0", "leaking-column"),
        ("state z = sum(next(level), last 1 h) in [0, 9]", "leaking-column"),
        ("state z = given in [0, 9]", "leaking-column"),
        ("outcome o = 2 * value\nstate z = o in [0, 9]", "leaking-column"),
        ('outcome o from "Paid"\ncolumn paid\nstate z = paid in [0, 9]', "leaking-column"),
        ("action more = next(level) in [0, 9]", "leaking-column"),
        ("action more = sum(level, next 1 h) in [0, 9]", "bad-window"),
        ("outcome o = count(true, next 1 h)\noutcome p = sum(o, next 1 h)", "bad-window"),
        ("outcome o = z\nstate z = previous(o) in [0, 9] else 0", "circular-let"),
        ("if value > 3 -> given = 1", "misplaced"),
        ("if sum(value, last 1 h) > 3 -> given = 1", "misplaced"),
        ("state z = mean(value, last 1 h) in [0, 9]", "bad-declaration"),
        ("state z = max(value, last 1 h) in [0, 9]", "bad-window"),
        ("state z = sum(value) in [0, 9]", "bad-window"),
        ("state z = sum(value, past 1 h) in [0, 9]", "bad-window"),
        ("state z = sum(value, last 1.5 steps) in [0, 9]", "bad-window"),
        ("state z = sum(value, last 1 month) in [0, 9]", "bad-window"),
        ("state z = abs(value where true) in [0, 9]", "bad-window"),
        ("state z = sum(value, last 24) in [0, 9]", "syntax"),
        ("state z = sum(kind, last 1 h) in [0, 9]", "wrong-kind"),
        ("state z = count(kind == dos, last 1 h) in [0, 9]", "unknown-name"),
        ("state z = sum(value if value > 1, last 1 h) in [0, 9]", "spelling"),
        ("decision when true", "bad-declaration"),
        ("column more carry 1 h", "bad-declaration"),
        ("column level", "name-clash"),
        ("next(level) depends on value", "bad-effect"),
    ],
)
def test_a_mistake_is_named(text, code):
    assert only_error(text, HEAD).code == code


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("column c\ndecision when c > 0", "missing-declaration"),
        ("state z = sum(x, last 1 h) in [0, 9]", "missing-declaration"),
        ("discount 0.9 per 1 d", "missing-declaration"),
        ('time from "t"\ndecision when x > 0', "misplaced"),
        ("column c\naction = (if c > 0 then lefft else right)", "unknown-name"),
    ],
)
def test_a_line_that_lacks_what_it_needs_is_named(text, code):
    assert only_error(text).code == code
