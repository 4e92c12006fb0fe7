"""Logs of events as users bring them: dirty, in several files, and with no rules yet."""

import json
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import exid_rules
from exid_rules import ExidError
from tests.support.events import HEAD, as_csv, as_frame, random_events
from tests.support.paths import ROOT

RULES = f"""{HEAD.replace("gap 10 h", "gap 10 h without repeats")}discount 0.5 per 2 h
state taken = sum(value where kind == dose, last 5 h) in [0, 999]
outcome trouble: flag = count(kind == alarm, next 3 h) > 0
reward = -trouble - next(level) / 100
"""
DIARY = """unit,time,kind,value
a,2025-01-13 08:00,reading,50
a,2025-01-13 08:00,dose,4
a,2025-01-13 08:00,dose,4
a,2025-01-13 09:00,reading,60
a,2025-01-13 09:30,dose,2
a,2025-01-13 10:00,alarm,
a,2025-01-13 10:30,dose,lots
a,2025-01-13 12:00,dose,
a,2025-01-13 12:30,dose,1
a,2025-01-13 13:00,reading,40
a,2025-01-13 15:00,reading,45
"""


def test_every_row_of_a_dirty_log_is_counted_and_explained(cli, write):
    write("a.rules", RULES), write("a.csv", DIARY)
    assert "a.csv, row 8: `value` is 'lots'" in cli("table", "a.rules", "a.csv", status=1).stderr
    found = json.loads(cli("table", "a.rules", "a.csv", "--bad-rows", "bad.csv", "--json").stdout)
    assert (found["rows_read"], found["decisions"], found["transitions"]) == (11, 4, 2)
    assert found["left_out"] == {
        "with a bad value": 1,
        "repeating an earlier row": 1,
        "with no decision, which only feed windows": 5,
        "with a window that passes the end of the log": 2,
    }
    table = pd.DataFrame(found["table"])
    assert table[["given", "taken", "trouble", "is used"]].to_numpy().T.tolist() == [
        *([4, 2, 0, 0], [0, 4, 7, 1], [1, 1, 0, 0], [1, 1, 0, 0])
    ]
    assert table["rows of taken"].tolist() == ["", "3", "3; 6; 10", "10"]
    assert table["row notes"][1] == "a bad row is left out of the window of given"
    for said in [
        "`given`: no decision's window holds 1 row of the 3 that it counts, such as row 10",
        "`given`: windows overlap on 1 row of the 3 that it counts, such as row 6",
        "`trouble`: windows overlap on 1 row of the 1 that it counts, such as row 7",
        "`taken`: its window passes over 1 row with no value, such as row 9",
        "`taken`: it may be wrong in 2 decisions, such as row 11",
    ]:
        assert any(text.startswith(said) for text in found["warnings"]), said


def test_repeats_count_if_the_rules_say_so_or_a_cell_tells_them_apart(write):
    def given(text, diary):
        path, rules = write("a.csv", diary.replace("lots", "1")), exid_rules.parse(text)
        return exid_rules.read_log(path, rules).actions[0, 0]

    numbered = "".join(f"{line},n{at}\n" for at, line in enumerate(DIARY.splitlines()))
    keeping = RULES.replace("without repeats", "with repeats")
    assert [given(RULES, DIARY), given(keeping, DIARY), given(RULES, numbered)] == [4, 8, 8]


def test_the_table_is_safe_to_open_and_replaces_nothing_unasked(cli, write):
    write("a.rules", RULES), write("a.csv", DIARY.replace("lots", "1").replace("\na,", "\n=1+1,"))
    assert "training uses 2" in cli("table", "a.rules", "a.csv", "-o", "t.csv").stdout
    assert set(pd.read_csv("t.csv")["unit"]) == {"'=1+1"}
    assert "already there" in cli("table", "a.rules", "a.csv", "-o", "t.csv", status=1).stderr
    assert "own log" in cli("table", "a.rules", "a.csv", "-o", "a.csv", "--force", status=1).stderr


def test_a_step_is_as_long_as_the_time_that_passed(write):
    log = exid_rules.read_log(write("a.csv", DIARY.replace("lots", "1")), exid_rules.parse(RULES))
    assert log.lengths.tolist() == [0.5, 2]


def test_the_order_of_the_rows_and_their_files_changes_nothing(write):
    # Rows of one time keep the order of their file, which here tells nothing.
    events = list({(e.unit, e.hour, e.kind == "reading"): e for e in random_events(1)}.values())
    rules = exid_rules.parse(RULES)
    whole = exid_rules.read_log(as_frame(events), rules)
    early, late = write("early.csv", as_csv(events[:70])), as_frame(events[50:][::-1])
    parts = exid_rules.read_log([late, early], rules)
    assert parts.left_out["repeating an earlier row"] == 20
    for name in "states", "actions", "rewards", "next_states", "episodes":
        np.testing.assert_array_equal(getattr(parts, name), getattr(whole, name))


TWO_FILES = """time from "When"
group from "Patient"
column glucose
column units
decision when glucose is not missing
state level = glucose in [0, 500]
state ward in {east, west}
actions wait, treat
action = (if count(units > 0, next 1 h) > 0 then treat else wait)
reward = -sum(units, next 1 h)
"""


def test_readings_and_orders_in_two_files_are_joined_by_group_and_time(cli, write):
    write("a.rules", TWO_FILES)
    write(
        "readings.csv",
        "Patient,When,glucose,ward\n7,2025-01-13 08:00,200,east\n7,2025-01-13 12:00,90,west\n"
        "9,2025-01-13 08:00,150,east\n9,2025-01-13 14:00,150,east\n",
    )
    write("orders.csv", "units;When;Patient\n2,5;13.01.2025 08:30;9\nx;13.01.2025 09:00;1\n")
    files = "a.rules", "readings.csv", "orders.csv"
    assert "orders.csv, row 3: `units` is 'x'" in cli("table", *files, status=1).stderr
    table = pd.DataFrame(
        json.loads(cli("table", *files, "--bad-rows", "bad.csv", "--json").stdout)["table"]
    )
    assert table["action"].tolist() == ["wait", "wait", "treat", "wait"]
    assert table.loc[2, ["ward", "reward", "rows of action"]].tolist() == [
        "east",
        -2.5,
        "orders.csv:2",
    ]
    assert pd.read_csv("bad.csv")[["log", "row"]].to_numpy().tolist() == [["orders.csv", 3]]
    assert "3 logged rows" in cli("coverage", *files, "--bad-rows", "bad.csv").stdout
    assert len(cli("act", *files, "--bad-rows", "bad.csv").stdout.splitlines()) == 5
    assert "no column `units`" in cli("table", *files[:2], status=1).stderr


@pytest.mark.parametrize(
    ("read", "ordered", "warning"),
    [
        ("Zo\u00eb", "Zoe\u0308", None),
        ("Ann", "ann", "both 'Ann' and 'ann'"),
        ("Ann", "Ann.", "both 'Ann' and 'Ann.'"),
        ("7", "007", None),
        ("7", "P7", "orders.csv: 1 of its 1 rows are of groups with no decision"),
    ],
)
def test_files_that_spell_a_group_in_two_ways_join_or_are_warned_of(
    cli, write, read, ordered, warning
):
    rows = "".join(f"{read},2025-01-13 {hour}:00,200,east\n" for hour in (10, 14))
    write("readings.csv", f"Patient,When,glucose,ward\n{rows}")
    write("orders.csv", f"Patient,When,units\n{ordered},2025-01-13 10:30,2\n")
    result = cli("table", write("a.rules", TWO_FILES), "readings.csv", "orders.csv")
    assert warning in result.stderr if warning else "treat" in result.stdout


def test_a_log_with_no_decision_is_refused_but_a_history_gets_no_answers(cli, write):
    write("a.rules", RULES), write("a.csv", DIARY.replace("reading", "lab").replace("lots", "1"))
    assert "no row meets `decision when`" in cli("table", "a.rules", "a.csv", status=1).stderr
    assert len(cli("act", "a.rules", "a.csv").stdout.splitlines()) == 1


@pytest.mark.parametrize(
    ("event", "hour", "message"),
    [
        ({"kind": "dose", "value": 1}, 7, "not after the last"),
        ({"kind": "doze", "value": 1}, 9, "cannot be 'doze'"),
        ({"kind": None}, 9, "`kind` is missing"),
        ({"kind": "reading"}, 9, "`level` is missing"),
    ],
)
def test_a_memory_refuses_a_bad_event_and_loses_nothing(event, hour, message):
    memory = exid_rules.Memory(exid_rules.parse(RULES))
    memory.observe({"kind": "dose", "value": 3}, time=datetime(2025, 1, 1, 8))
    with pytest.raises(ExidError, match=message):
        memory.observe(event, time=datetime(2025, 1, 1, hour))
    state = memory.observe({"kind": "reading", "value": 50}, time=datetime(2025, 1, 1, 9))
    assert state.tolist() == [[50, 3]]


def test_init_drafts_the_lines_for_a_long_table(cli, write):
    rng, lines = np.random.default_rng(0), ["Patient,Time,Event,Value"]
    for day in range(1, 29):
        lines.append(f"1,2025-01-{day:02} 08:00,Blood sugar,{rng.integers(90, 200)}")
        lines.append(f"1,2025-01-{day:02} 08:20,Insulin (IU),{rng.integers(1, 9)}")
        lines += [f"1,2025-01-{day:02} 15:00,if,"] * (day % 3 == 0)
    text = cli("init", write("a.csv", "\n".join(lines))).stdout
    assert "decision when event == blood_sugar\n" in text
    assert "action given = sum(value where event == insulin_iu, next 1 h)" in text
    write("a.rules", text.replace("# outcome", "outcome").replace("# reward", "reward"))
    assert len(exid_rules.read_log("a.csv", exid_rules.load("a.rules"))) == 27
    assert "action given = count(event == kind_if," in cli("init", "a.csv", "--action", "if").stdout
    assert "nor one of the kinds" in cli("init", "a.csv", "--action", "pills", status=1).stderr


def insulin_by_pandas(path):
    """One decision at a time, from the folder's own description."""
    raw = pd.read_csv(path, dtype=str, keep_default_na=False)
    stamps = pd.to_datetime(
        raw["date"] + " " + raw["time"], format="%m-%d-%Y %H:%M", errors="coerce"
    )
    rows = raw[["patient", "code"]].astype(int).assign(time=stamps, row=raw.index + 2)
    rows["value"] = pd.to_numeric(raw["value"], errors="coerce")
    assert (stamps.isna().sum(), rows["value"].isna().sum(), raw.duplicated().sum()) == (45, 52, 45)
    # `11:0` could be any of ten minutes.
    is_bad = stamps.isna() | (raw["time"] == "11:0") | (rows["value"].isna() & (raw["value"] != ""))
    rows = rows[~is_bad & ~raw.duplicated()].sort_values(["patient", "time"], kind="stable")
    hour, found = np.timedelta64(1, "h"), []
    for _, own in rows.groupby("patient"):
        times, codes, values = (own[name].to_numpy() for name in ("time", "code", "value"))
        decisions = own[own["code"].isin([58, 60, 62, 64])]
        for row, now, later in zip(
            decisions.itertuples(),
            decisions["time"].to_numpy(),
            decisions["time"].shift(-1).to_numpy(),
            strict=True,
        ):
            past, ahead = (times >= now - 24 * hour) & (times < now), times >= now
            mine = ahead & (times <= now + hour) & ~(times >= later) & (codes == 33)
            sums = past & (codes == 33), past & np.isin(codes, [34, 35]), mine
            low = (ahead & (times <= now + 8 * hour) & (codes == 65)).any()
            goes_on = later - now <= 16 * hour
            found.append([row.row, row.value, *(values[each].sum() for each in sums), low, goes_on])
    return np.array(found, float), set(raw.index[is_bad] + 2)


def test_the_insulin_diaries_read_as_they_do_in_pandas(cli, shared):
    path, rules = shared / "logs" / "insulin_events.csv", ROOT / "examples" / "insulin_diary.rules"
    found = json.loads(
        cli("table", rules, path, "--bad-rows", "bad.csv", "-o", "t.csv", "--json").stdout
    )
    table, (wanted, bad) = pd.read_csv("t.csv"), insulin_by_pandas(path)
    names = ["source row", "glucose", "taken", "long_acting", "dose", "low", "is used"]
    np.testing.assert_allclose(table[names].to_numpy(), wanted, 1e-6)
    after, low = np.roll(wanted[:, 1], -1), wanted[:, 5] == 1
    rewards = 1 * ((after >= 70) & (after <= 180)) - 2 * (low | (after < 70)) - (after > 250)
    assert (table["reward"] == rewards)[table["is used"] == 1].all()
    assert set(pd.read_csv("bad.csv")["row"]) == bad
    # 45 stamps, two of `11:0`, and 8 values: of the other 44, 33 are blank and 11 have no stamp.
    assert (found["rows_read"], found["left_out"]["with a bad value"]) == (29_330, 55)
    # The other 16 repeats have no stamp.
    assert found["left_out"]["repeating an earlier row"] == 29
