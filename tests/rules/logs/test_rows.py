"""Which rows are data, in what order they come, and what becomes of bad ones."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import exid_rules
from exid_rules import ExidError, read_log

PLAIN = "state x\nactions a, max\n"
TIMED = f'time from "t"\n{PLAIN}'
DAYS = ["2025-01-13,1,a,2", "2025-01-14,2,a,3", "2025-01-15,4,a,4", "2025-01-16,8,a,5"]
NAMED = [f"{day},{row[11:]}" for day, row in zip(["Mon", "Tue", "Wed", "Thu"], DAYS, strict=True)]


@pytest.fixture
def read(write):
    def read(*rows, rules=PLAIN, header="t,x,action,reward", **options):
        path = write("log.csv", "\n".join([header, *rows]))
        log = read_log(path, exid_rules.parse(rules), **options)
        assert log.rows_read == len(rows)
        return log

    return read


def moves(log):
    return list(zip(log.states[:, 0].tolist(), log.next_states[:, 0].tolist(), strict=True))


@pytest.mark.parametrize(
    ("rows", "reason", "count"),
    [
        ([*DAYS, "Total,15,,14"], "of totals", 1),
        ([*DAYS, "Average,3.75,,3.5", "Max,8,,5"], "of totals", 2),
        (["Total,15,,14", *NAMED], "of totals", 1),
        ([*NAMED, "Grand Total,99,,99"], "of totals", 1),
        ([*NAMED[:2], "Early total,3,,5", *NAMED[2:], "Late total,12,,9"], "of totals", 2),
        ([*NAMED[:2], "Subtotal,3,a,5", *NAMED[2:]], "of totals", 1),
        ([*DAYS, ",15,,14"], "of totals", 1),
        ([*DAYS, "YTD,15,,14"], "of totals", 1),
        ([*NAMED, "Итого,15,,14"], "of totals", 1),
        (["yyyy-mm-dd,kg,,EUR", "date,float,text,float", *DAYS], "of units or types", 2),
        ([",-,,-", *DAYS], "of units or types", 1),
        ([",[kg],,", *NAMED], "of units or types", 1),
        ([*DAYS[:2], "# the probe was moved", *DAYS[2:], "(4 rows)"], "of notes", 2),
        ([*DAYS[:2], *DAYS[1:]], "repeating an earlier row", 1),
        ([*DAYS, *DAYS[:3]], "repeating an earlier row", 3),
    ],
)
def test_rows_that_are_not_data_are_left_out_and_counted(rows, reason, count, read):
    for rules in [PLAIN, *[TIMED, TIMED.replace('"t"', '"t" every 1 d')] * (DAYS[0] in rows)]:
        log = read(*rows, rules=rules)
        assert (moves(log), log.left_out[reason]) == ([(1, 2), (2, 4), (4, 8)], count)


@pytest.mark.parametrize(
    "rows",
    [
        ["low,1,a,1", "low,2,a,2", "high,3,max,3"],
        ["total knee,1,a,1", "hip,5,a,0", "hip,7,a,2", "total knee,3,a,1"],
        ["2025-01-13,1,a,1"] * 3 + ["2025-01-13,2,a,1", "2025-01-13,2,a,0"] * 3,
        [",1,a,1"] * 4,
        [*NAMED, "Fri,15,a,14"],
    ],
)
def test_data_is_not_taken_for_totals_or_duplicates(rows, read):
    assert len(read(*rows, rules=f"{PLAIN}ends if true")) == len(rows)


def test_a_first_row_of_bad_readings_is_no_row_of_units(read):
    with pytest.raises(ExidError, match="row 2: `x` is 'ERR'"):
        read("Sun,ERR,a,ERR", *NAMED)


def test_a_repeated_step_is_a_duplicate_and_act_still_answers_it(read, cli, write):
    log = read("0,1,a,0", "1,2,a,0", "1,2,a,0", "2,4,a,0", header="step,x,action,reward")
    assert moves(log) == [(1, 2), (2, 4)]
    write(
        "a.rules",
        f"{PLAIN}state p = previous(x) in [0, 9] else 0\nif p == 1 -> max\notherwise -> a",
    )
    answers = json.loads(cli("act", "a.rules", "log.csv", "--json").stdout)
    assert [each["action"] for each in answers] == ["a", "max", "max", "a"]


def test_a_log_that_runs_backwards_is_refused_with_the_line_to_add(read):
    with pytest.raises(ExidError, match=r'newest to oldest.*\ntime from "t"'):
        read(*DAYS[::-1])
    assert moves(read(*DAYS[::-1], rules=TIMED)) == moves(read(*DAYS))
    assert len(read(*DAYS[::-1], rules=f"{PLAIN}ends if true")) == 4
    assert "their time falls, as on row 4" in read(*(DAYS[at] for at in (0, 2, 1, 3))).warnings[0]


def test_a_long_silence_is_warned_of_until_a_gap_is_declared(read):
    rows = [*DAYS, "2025-02-27,9,a,0", "2025-02-28,7,a,0"]
    assert "42 d after row 5" in (warning := read(*rows, rules=TIMED).warnings[0])
    assert "`gap 10 d`" in warning
    assert (8, 9) not in moves(read(*rows, rules=TIMED.replace('"t"', '"t" gap 10 d')))


def test_different_rows_at_one_time_are_warned_of(read):
    assert "as on row 3" in read(DAYS[0], "2025-01-13,7,a,0", DAYS[1], rules=TIMED).warnings[0]


def test_the_newest_row_may_have_no_decision_yet(read, cli, write):
    log = read(*DAYS, "2025-01-17,9,,")
    assert (moves(log)[-1], log.left_out) == (
        (8, 9),
        {"last in its episode, with no decision yet": 1},
    )
    assert "1 row left out" in cli("coverage", write("a.rules", PLAIN), "log.csv").stdout
    ended = read(*DAYS, "2025-01-17,9,,", last_row="terminal")
    assert (ended.terminated.tolist(), ended.has_next.all()) == ([False] * 3 + [True], True)
    for rows in [*DAYS[:2], "2025-01-15,4,,", DAYS[3]], [*DAYS, "2025-01-17,9,,50"]:
        with pytest.raises(ExidError, match="`action` is missing"):
            read(*rows, last_row="terminal")


def test_endings_split_episodes(read):
    trial = read(*NAMED, rules=f'group from "t"\n{PLAIN}ends if true')
    assert (trial.episodes.tolist(), trial.terminated.all(), trial.has_next.any()) == (
        [0, 1, 2, 3],
        True,
        False,
    )
    assert len(set(trial.groups)) == 4
    assert read(*NAMED, rules=f"{PLAIN}ends if x == 2").episodes.tolist() == [0, 1, 1]


def test_the_voucher_trial(shared):
    log = read_log(shared / "real/vouchers.csv", exid_rules.load(shared / "real/vouchers.rules"))
    assert (len(log), log.episodes[-1] + 1, log.units.max() + 1) == (2825, 2825, 119)


GOAL = "state x\nactions a\noutcome used\nreward = next(x) - used\n"


def test_a_reward_line_reads_next_columns_arrays_and_frames(write):
    columns = {"used": [1, 2, 3], "episode": [0, 0, 0]}
    np.savez(
        "log.npz",
        observations=[[1], [2], [7]],
        next_observations=[[2], [3], [8]],
        actions=[0] * 3,
        terminals=[0] * 3,
        **columns,
    )
    frame = columns | {"x": [1, 2, 7], "next_x": [2, 3, 8], "action": ["a"] * 3}
    for given in "log.npz", frame:
        log = read_log(given, exid_rules.parse(GOAL))
        assert (moves(log), log.rewards.tolist()) == ([(1, 2), (2, 3), (7, 8)], [1, 1, 5])
        assert log.take(np.array([2]), "cut").outcomes.tolist() == [[3]]
    log = read_log(frame, exid_rules.parse(f"{GOAL}state p = previous(x) in [0, 9] else 0"))
    assert (log.states[:, 1].tolist(), log.next_states[:, 1].tolist()) == ([0, 1, 0], [1, 2, 7])


def test_arrays_may_have_times(write):
    stamps = np.array(["2025-01-01T09", "2025-01-01T08"], "datetime64[m]")
    np.savez(
        "log.npz", observations=[[1], [2]], actions=[0, 0], terminals=[0, 0], used=[1, 1], t=stamps
    )
    log = read_log(
        "log.npz", exid_rules.parse(f'time from "t"\n{GOAL}state h = hour(time) in [0, 24]')
    )
    assert (log.states.tolist(), log.minutes.tolist()) == ([[2, 8]], [stamps[1].astype(int)])


def many(**changes):
    rows = [f"{at},{at},a,1" for at in range(100)]
    return [changes.get(f"r{at}", row) for at, row in enumerate(rows)]


BAD = {"r10": "10,=high,a,1", "r20": "20,20,b,1", "r30": "30,30,a,1,5", "r40": "40,40,a,"}


def test_bad_rows_are_counted_then_listed_and_no_transition_crosses_one(read):
    with pytest.raises(ExidError, match=r"row 12: .* 4 of 100 rows .*`--bad-rows FILE`") as caught:
        read(*many(**BAD))
    assert "--drop-missing" not in str(caught.value)
    log = read(*many(**BAD), bad_rows=Path("bad.csv"))
    assert [x for x, _ in moves(log)] == [x for x in range(99) if x not in {9, 10, 20, 29, 30, 40}]
    assert all(after == x + 1 for x, after in moves(log))
    assert (log.left_out["with a bad value"], log.left_out["with a missing value"]) == (3, 1)
    listed = list(csv.DictReader(Path("bad.csv").read_text("utf-8-sig").splitlines()))
    assert [each["row"] for each in listed] == ["12", "22", "32", "42"]
    assert "more cells" in listed[2]["cause"]


def test_a_list_of_bad_rows_replaces_only_its_own_lines(read, cli, write):
    read(*many(**BAD), bad_rows="bad.csv")
    write("other.csv", "x\n1\nhigh\n2")
    for _ in range(2):
        done = cli("act", write("a.rules", PLAIN), "other.csv", "--bad-rows", "bad.csv")
    assert (len(done.stdout.splitlines()), "1 bad row" in done.stderr) == (3, True)
    assert len(Path("bad.csv").read_text().splitlines()) == 6
    with pytest.raises(ExidError, match="is no list of bad rows"):
        read(*many(**BAD), bad_rows="log.csv")


def test_a_bad_cell_does_not_pass_for_a_missing_one(read):
    rules = "state x in [0, 99] optional\nactions a"
    assert (
        not read(*many(r10="10,high,a,1"), rules=rules, bad_rows="bad.csv").next_states[:, 1].any()
    )


def test_leaving_rows_out_is_not_advised_where_it_would_give_a_wrong_log(read):
    rows = ["A,1,a,0", ",2,a,0", ",3,a,0", "B,1,a,0", ",2,a,0", ",3,a,0"]
    with pytest.raises(ExidError, match="cells that were merged") as caught:
        read(*rows, episode="t")
    assert "--" not in str(caught.value)


def test_a_header_stacked_over_two_lines(write):
    rules = exid_rules.parse('state x from "South temp"\nactions a\nends if true')
    text = "North,,South,,action,reward\ntemp,rh,temp,rh,,\n1,2,3,4,a,5"
    assert read_log(write("log.csv", text), rules).states.tolist() == [[3]]


def test_doubts_about_order_and_identifiers_are_printed(read, cli, write):
    rows = [f"{4 - at},{unit},{at},a,1" for at, unit in enumerate(["Hall", "hall"] * 2)]
    twins = read(
        *rows, header="day,episode,x,action,reward", rules=f"{PLAIN}ends if true"
    ).warnings[0]
    assert "both 'Hall' and 'hall'" in twins
    with pytest.raises(ExidError, match='`step from "day"`'):
        read(*rows, header="day,episode,x,action,reward")
    rows = [f"{4 - at},{at},a,1" for at in range(4)]
    assert moves(read(*rows, header="day,x,action,reward", step="day")) == [(3, 2), (2, 1), (1, 0)]
    rules = write("a.rules", f"{PLAIN}otherwise -> a")
    assert "counts down" in cli("evaluate", rules, "--log", "log.csv", status=1).stderr


def test_a_header_with_none_of_the_wanted_names_is_still_the_header(cli, write):
    failure = cli("init", write("log.csv", ",storage\n1958-03-04,530\n"), status=1)
    assert "Its columns are `storage`" in failure.stderr
