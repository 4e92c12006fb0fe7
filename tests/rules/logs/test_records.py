"""Goals, time, memory and missing values, from the file to the transitions."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exid_rules
from exid_rules.logs.log import LogOptions
from exid_rules.logs.reader import read_states
from exid_rules.semantics.states import exact_states

TIMED = """time from "when" every 30 min
state x in [0, 99]
state hour = hour(time) in [0, 24] cyclic
actions off, on
outcome kwh
reward = next(x) - kwh - 10 * (action == on)
"""


def read(write, rules, text, **options):
    return exid_rules.read_log(write("log.csv", text), exid_rules.parse(rules), **options)


def timed(*stamps):
    return "when;x;action;kwh\n" + "".join(f"{s};{at};on;0.5\n" for at, s in enumerate(stamps))


def test_rows_are_sorted_cut_at_outages_and_rewarded(write):
    stamps = [f"2025-03-04 {time}" for time in ("10:30", "08:00", "10:00", "08:30", "09:00")]
    log = read(write, TIMED, timed(*stamps))
    assert log.states.tolist() == [[1, 8], [3, 8.5], [2, 10]]
    assert log.rewards.tolist() == [-7.5, -6.5, -10.5]
    assert log.episodes.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p"),
        *("%d.%m.%Y %H:%M:%S.000", "%d %b %Y %H:%M", "%B %d, %Y %I:%M%p", "%d-%b-%Y %H:%M"),
        *("%Y-%m-%dT%H:%MZ", "%Y-%m-%d %H:%M:%S+01:00", "%a, %d %b %Y %H:%M"),
    ],
)
def test_each_spelling_of_a_date_reads_the_same(spelling, write):
    times = [datetime(2025, 3, 12, 23, 30) + timedelta(minutes=30 * at) for at in range(3)]
    rules = TIMED + "state day = weekday(time) in [0, 6]\nstate month = month(time) in [1, 12]"
    zone = "UTC" if spelling.endswith("Z") else None
    log = read(write, rules, timed(*(time.strftime(spelling) for time in times)), timezone=zone)
    assert log.states.tolist() == [[0, 23.5, 2, 3], [1, 0, 3, 3]]


def test_seconds_since_1970_keep_their_last_digit(write):
    rules = (
        TIMED.replace("30 min", '1 s zone "UTC"')
        + "state gap = 60 * minutes_since(action == on) in [0, 9] else 0"
    )
    log = read(write, rules, timed(1_741_000_001, 1_741_000_002, 1_741_000_003))
    assert log.states[:, 2] == pytest.approx([0, 1], abs=1e-5)


BACK = [f"2025-10-26 {time}" for time in ("00:30", "01:00", "01:30", "01:00", "01:30", "02:00")]


@pytest.mark.parametrize(
    ("stamps", "message", "options"),
    [
        (
            ["03/04/2025 08:00", "03/04/2025 08:30"],
            "row 2: .* `--dates day-first`",
            {"dates": "day-first"},
        ),
        (
            BACK,
            "row 5: .* row 3. If the clocks went back.* `--timezone",
            {"timezone": "Europe/London"},
        ),
        (BACK[::-1], "If the clocks went back", {"timezone": "Europe/London"}),
    ],
)
def test_an_ambiguous_time_names_the_setting_that_resolves_it(stamps, message, options, write):
    with pytest.raises(exid_rules.ExidError, match=message):
        read(write, TIMED, timed(*stamps))
    log = read(write, TIMED, timed(*stamps), **options)
    assert len(log) == len(stamps) - 1
    assert (np.abs(log.next_states[:, 0] - log.states[:, 0]) == 1).all()


@pytest.mark.parametrize(
    "stamp",
    [
        "",
        "08:30",
        "March 2025",
        "2025-02-30 08:00",
        "2025-03-04 25:00",
        "04/13/2025 08:00",
        "45720.5",
        "2025-03-13 08:05",
    ],
)
def test_a_doubtful_time_is_refused_with_its_row(stamp, write):
    with pytest.raises(exid_rules.ExidError, match=r"log.csv, row 3: "):
        read(write, TIMED, timed("13/03/2025 08:00", stamp))


def test_one_long_series_becomes_blocks_and_loses_no_transition(write):
    times = (datetime(2025, 1, 1) + timedelta(minutes=30 * at) for at in range(2001))
    log = read(write, TIMED, timed(*times))
    assert np.bincount(log.episodes).tolist() == [40] * 50


def test_an_ending_may_name_the_action_or_an_outcome(write):
    rules = "state x\nactions stay, leave\noutcome died: flag\nends if action == leave or died"
    text = "x,action,died,reward\n1,stay,no,0\n2,leave,no,1\n3,stay,yes,-1\n4,stay,no,0"
    assert read(write, rules, text).terminated.tolist() == [False, True, True]


MEMORY = exid_rules.parse("""time from "when" every 5 min
state x in [0, 9]
state y in [0, 9] optional carry 10 min
state trend = x - previous(previous(x)) in [-9, 9] else 0
state rested = minutes_since(action == on and x > 2) in [0, 99] else 99
state high = steps_since(y > 4 or previous(action) == on) in [0, 99] optional
state was_on: flag = (previous(action) == on) else false
state hour = hour(time) in [0, 24]
actions off, on
""")
ROWS = st.lists(
    st.tuples(
        st.sampled_from([5, 5, 5, 6, 20]),
        st.integers(0, 9),
        st.none() | st.integers(0, 9),
        st.sampled_from(["off", "on"]),
    ),
    min_size=1,
    max_size=12,
)


def with_times(rows):
    minutes = np.cumsum([row[0] for row in rows]).tolist()
    return [
        (datetime(2025, 1, 1) + timedelta(minutes=m), *row[1:])
        for m, row in zip(minutes, rows, strict=True)
    ]


def whole(path, rows):
    lines = (
        ",".join("" if cell is None else str(cell) for cell in row) for row in with_times(rows)
    )
    path.write_text("\n".join(["when,x,y,action", *lines]))
    return read_states(path, MEMORY.program, LogOptions())[1]


def test_memory_has_the_values_worked_out_by_hand(tmp_path):
    rows = [
        (5, 3, 7, "on"),
        (5, 1, None, "on"),
        (5, 6, None, "off"),
        (5, 2, None, "off"),
        (20, 4, None, "off"),
    ]
    assert whole(tmp_path / "log.csv", rows)[:, [1, 2, 3, 4, 5, 7, 8]].tolist() == [
        [7, 0, 99, 0, 0, 0, 0],
        [7, 0, 5, 0, 1, 0, 0],
        [7, 3, 10, 0, 1, 0, 0],
        [0, 1, 15, 1, 0, 1, 0],
        [0, 0, 35, 5, 0, 1, 0],
    ]


@settings(max_examples=60)
@given(rows=ROWS, later=ROWS)
def test_one_row_at_a_time_equals_the_whole_log_and_nothing_looks_ahead(rows, later, tmp_path):
    states, memory, last = whole(tmp_path / "log.csv", rows), exid_rules.Memory(MEMORY), None
    for state, (time, x, y, action) in zip(states, with_times(rows), strict=True):
        seen = memory.observe({"x": x, "y": y}, time=time, last_action=last)
        assert np.isnan(seen).sum() == state[seen.size :].sum()
        assert (exact_states(MEMORY.schema, seen) == state).all()
        last = action
    changed = [*rows[:-1], (*rows[-1][:3], "on" if last == "off" else "off"), *later]
    assert (whole(tmp_path / "log.csv", changed)[: len(rows)] == states).all()


def test_memory_refuses_what_it_cannot_know():
    memory, start = exid_rules.Memory(MEMORY), datetime(2025, 1, 1)
    memory.observe({"x": 1}, time=start)
    later = {"time": start + timedelta(minutes=5), "last_action": "on"}
    for observation, arguments, message in [
        ({"x": 1}, later | {"last_action": None}, "needs `last_action`"),
        ({"x": 1}, later | {"last_action": "of"}, "not an action"),
        ({"x": 1}, later | {"time": start}, "not after the last"),
        ({"y": 1}, later, "`x` is missing"),
        ({"x": 1, "yy": 1}, later, "no `y`. Is it `yy`"),
    ]:
        with pytest.raises(exid_rules.ExidError, match=message):
            memory.observe(observation, **arguments)
    assert memory.observe({"x": 1}, **later)[0, 5] == 1


def test_init_proposes_the_lines_and_turns_away_events_with_no_dates(cli, write):
    rows = (f"A,2025-03-04 08:{at}0,{at},{at if at % 2 else ''},{at % 2},0" for at in range(6))
    write("log.csv", "\n".join(["Patient,Taken,pulse,lactate,action,reward", *rows]))
    text = cli("init", "log.csv").stdout
    for line in 'time from "Taken" every 10 min', 'group from "Patient"', "[1, 5] optional":
        assert line in text
    assert len(exid_rules.read_log("log.csv", exid_rules.parse(text))) == 5
    write("events.csv", "patient,time,code,value\n1,08:00,58,100")
    assert "one row for each decision" in cli("init", "events.csv", status=1).stderr


@pytest.mark.parametrize(
    "stamps", [("2025-01-11T05:00Z", "2025-01-11T05:30Z"), (1736571600000, 1736573400000)]
)
def test_a_clock_in_utc_is_refused_until_a_zone_is_given(stamps, write):
    with pytest.raises(exid_rules.ExidError, match=r'in UTC.*`zone "Europe/London"`'):
        read(write, TIMED, timed(*stamps))
    for zone, hour in ("UTC", 5), ("America/New_York", 0):
        assert read(write, TIMED, timed(*stamps), timezone=zone).states[0, 1] == hour


@pytest.mark.parametrize("stamp", ["2025-03-04 08:{:02}", "17365716{:02}000"])
def test_init_finds_the_time_and_the_unit_above_a_row_of_totals(stamp, cli, write):
    rows = [f"{stamp.format(at)},A,{at},{at % 2}" for at in range(40)]
    write("log.csv", "\n".join(["Timestamp,Unit,kwh,action", *rows, ",,780,"]))
    text = cli("init", "log.csv").stdout
    assert 'time from "Timestamp" every' in text
    assert 'group from "Unit"' in text
    write("log.csv", "\n".join(["Timestamp,Unit,kwh,action", *rows, "Total,,780,"]))
    assert 'time from "Timestamp" every' in cli("init", "log.csv").stdout


def test_off_and_on_may_be_logged_as_false_and_true(write):
    text = timed("2025-01-11 05:00", "2025-01-11 05:30").replace(";on;", ";TRUE;")
    assert read(write, TIMED, text).actions.tolist() == [1]
