"""A column is read as a whole, by its declaration: numbers, names and times."""

import csv
import io

import numpy as np
import pytest

import exid_rules
from exid_rules import ExidError, read_log


@pytest.fixture
def column(write):
    """Reads the cells as the state `x`."""

    def column(cells, declared="", header="x", **options):
        text = io.StringIO()
        csv.writer(text).writerows([[header, "action", "reward"], *([c, "a", 0] for c in cells)])
        rules = exid_rules.parse(f'state x {declared} from "{header}"\nactions a\nends if true')
        return read_log(write("log.csv", text.getvalue()), rules, **options)

    return column


@pytest.mark.parametrize(
    ("cells", "declared", "values"),
    [
        (
            ["$1,250.00", "($42.10)", "-$3", "$-4", "$ (5)", "$ -", "7"],
            "",
            [1250, -42.1, -3, -4, -5, 0, 7],
        ),
        (["$1,250", "$900"], "", [1250, 900]),
        (["1.250,50 €", "-3,00 €"], "", [1250.5, -3]),
        (["CHF 1'250.50", "CHF 2"], "", [1250.5, 2]),
        (["12 kg", "3.5kg", "0"], "", [12, 3.5, 0]),
        (["1 unit", "2 units"], "", [1, 2]),
        (["21.5 °C", "−3 °C"], "", [21.5, -3]),
        (["4 m3/s", "5 m3/s"], "", [4, 5]),
        (["0.03-", "1.5"], "", [-0.03, 1.5]),
        (["1,23,456.5", "1,000"], "", [123456.5, 1000]),
        (["1,234,567", "1,234"], "", [1234567, 1234]),
        (["'12", '="13"'], "", [12, 13]),
        (["35%", "0.5 %"], "in [0, 100]", [35, 0.5]),
        (["35%", "0.5 %"], "in [0, 1]", [0.35, 0.005]),
        (["135%", "80%"], 'in [0, 1.5] with "100%" = 1', [1.35, 0.8]),
        (["1.5%", "4%"], 'in [0, 5] with "100%" = 100', [1.5, 4]),
        (["TRUE", "FALSE", "1"], "", [1, 0, 1]),
        (["NA", "EU"], "in {eu, na}", [1, 0]),
    ],
)
def test_numbers_and_names_as_people_write_them(cells, declared, values, column):
    assert column(cells, declared).states[:, 0] == pytest.approx(values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["12 kg", "13 kg", "30 lb"], "row 4: `x` is '30 lb', but other rows are in kg"),
        (["$1", "$2", "€3"], "row 4: `x` is '€3', but other rows are in \\$"),
        (["35%", "36%", "0.4"], "row 4: `x` is '0.4', but other rows are in %"),
        (["10", "11", "1O"], "row 4: `x` is '1O', but other rows have no unit"),
        *(
            ([cell, cell], "not a number")
            for cell in ("1.2k", "$1.2M", "100 CR", "(5", "--5", "<5", "1-2")
        ),
        (["5", "TRUE"], "row 3: `x` is 'TRUE', which is not a number"),
    ],
)
def test_a_number_that_could_be_another_is_refused(cells, message, column):
    with pytest.raises(ExidError, match=message):
        column(cells)


def test_a_header_that_names_the_unit_lets_a_cell_leave_it_out(column):
    assert column(["12 kg", "13"], header="Load (kg)").states[:, 0].tolist() == [12, 13]


def test_a_given_decimal_comma_holds_for_a_column_that_shows_none(column):
    assert column(["1.234", "5"], decimal=",").states[:, 0].tolist() == [1234, 5]


@pytest.mark.parametrize("mark", ["---", "-", "—", "#N/A", "NA", "No Data", "\\N"])
def test_marks_for_no_reading(mark, write):
    rules = exid_rules.parse("state x in [0, 9] optional\nactions a\nends if true")
    log = read_log(write("log.csv", f"x,action,reward\n1,a,0\n{mark},a,0"), rules)
    assert log.states[:, 1].tolist() == [0, 1]


def test_a_column_outside_its_range_is_warned_of_wherever_it_is_read(cli, write):
    write("a.rules", "state room in [10, 30]\nactions a")
    write("log.csv", "room,action,reward\n68,a,0\n70,a,0\n20,a,0")
    said = "`room` is outside its range, [10, 30], in most rows"
    assert said in read_log("log.csv", exid_rules.load("a.rules")).warnings[0]
    for command in "act", "coverage":
        assert said in cli(command, "a.rules", "log.csv").stderr


def test_names_numbered_from_1(cli, column, write):
    said = "declare the names as `low = 1, mid = 2, high = 3`"
    with pytest.raises(ExidError, match=said):
        column([1, 2], "in {low, mid, high}")
    write("a.rules", "state x in {low, mid, high}\nactions a")
    assert said in cli("act", "a.rules", "log.csv", status=1).stderr
    assert column([1, 2], "in {low = 0, mid = 1, high = 2}").warnings == ()
    assert column([0, 2], "in {low, mid, high}").warnings == ()
    # To leave out the 3 would leave every other row misread.
    with pytest.raises(ExidError, match=said):
        column([1, 2] * 20 + [3], "in {low, mid, high}", bad_rows="bad.csv")


def test_na_names_an_episode_unless_the_others_are_numbers(cli, write):
    rules = exid_rules.parse("state x\nactions a")
    text = "episode,x,region,action,reward\nNA,1,NA,a,0\nNA,2,EU,a,0\nEU,3,EU,a,0\nEU,4,EU,a,0"
    assert read_log(write("log.csv", text), rules).episodes.tolist() == [0, 1]
    assert "state region in {eu, na}" in cli("init", "log.csv").stdout
    with pytest.raises(ExidError, match="row 2: `episode` is missing"):
        read_log(write("log.csv", text.replace("\nEU", "\n7")), rules)


def test_an_action_names_its_column(cli, write):
    rules = exid_rules.parse('state x\naction dose in [0, 9] from "Insulin (units)"\nends if true')
    log = read_log(write("log.csv", "x,Insulin (units),reward\n1,0.5,0\n2,2,0"), rules)
    assert log.actions.tolist() == [[0.5], [2]]
    assert 'from "Insulin (units)"' in cli("init", "log.csv", "--action", "Insulin (units)").stdout


@pytest.fixture
def times(write):
    """Each row's local time. A row gives one cell for each of the time's columns."""

    def times(*rows, names=("t",), more="", **options):
        line = ", ".join(f'"{name}"' for name in names)
        rules = exid_rules.parse(f"time from {line}\nstate x\nactions a\nends if true\n{more}")
        lines = [";".join([*names, "x;action;reward"]), *(f"{row};0;a;0" for row in rows)]
        minutes = read_log(write("log.csv", "\n".join(lines)), rules, **options).minutes
        return [str(each) for each in minutes.round().astype("datetime64[m]")]

    return times


@pytest.mark.parametrize(
    "stamp",
    [
        *("2025011314", "202501131400", "20250113140000", "20250113T1400", "20250113 140000"),
        *("1736776800", "1736776800000000", "45670.583333", "45670,5833", "13.01.2025 14.00"),
        *("13JAN2025:14:00:00", "Monday, 13th January 2025 at 2:00 p.m.", "Jan 13, 2025 2 PM"),
        *("2025年1月13日 14:00", "13-Jan-25 2:00:00 PM EST", "2025-01-13T19:30:00+05:30"),
        *("Mon Jan 13 14:00:00 2025", "Mon Jan 13 14:00:00 UTC 2025", "2025-01-13_14-00-00"),
        "Mon Jan 13 2025 15:00:00 GMT+0100 (Central European Time)",
    ],
)
def test_spellings_of_a_time(stamp, times):
    assert times(stamp) == ["2025-01-13T14:00"]


@pytest.mark.parametrize(
    "cells",
    [
        *("2025-01-13;06:05:00", "6:05 AM;13/01/2025", "20250113;605", "2025;1;13;6;5"),
        *("2025-01-13 00:00:00;1899-12-30 06:05:00", "45670;06:05"),
    ],
)
def test_a_time_over_several_columns(cells, times):
    assert times(cells, names="abcde"[: cells.count(";") + 1]) == ["2025-01-13T06:05"]


def test_other_columns_of_times(times):
    assert times("2025-01-13;23", "2025-01-13;24", names="ab")[1] == "2025-01-14T00:00"
    assert times("2025-03-02", "2025-03-01", names=[""]) == ["2025-03-01T00:00", "2025-03-02T00:00"]
    assert times("Mar 2025", "Apr 2025")[1] == times("202503", "202504")[1] == "2025-04-01T00:00"
    assert times("31-Dec-68", "01-Jan-70") == ["1968-12-31T00:00", "1970-01-01T00:00"]


@pytest.mark.parametrize(
    ("stamps", "readings"),
    [
        (["1912010100"], {"year-first": "1912-01-01T00:00", "unix": "2030-08-03T17:55"}),
        (
            ["1701130200", "1701130300", "1701130400"],
            {"year-first": "2017-01-13T02:00", "unix": "2023-11-28T00:10"},
        ),
        (
            ["25-01-13", "25-01-14"],
            {"year-first": "2025-01-13T00:00", "day-first": "2013-01-25T00:00"},
        ),
    ],
)
def test_a_time_that_could_be_either_names_the_flag(stamps, readings, times):
    for flag, first in readings.items():
        with pytest.raises(ExidError, match=f"--dates {flag}"):
            times(*stamps)
        assert times(*stamps, dates=flag)[0] == first


def test_a_zones_short_name_settles_the_hour_that_comes_twice(times):
    stamps = "02-Nov-25 1:30 AM EST", "02-Nov-25 1:30 AM EDT"
    assert times(*stamps, timezone="America/New_York") == ["2025-11-02T05:30", "2025-11-02T06:30"]
    with pytest.raises(ExidError, match="--timezone"):
        times(*stamps)
    with pytest.raises(ExidError, match="never called that"):
        times(*stamps, timezone="Europe/Paris")
    with pytest.raises(ExidError, match="there is no time zone 'localtime'"):
        times(*stamps, timezone="localtime")


@pytest.mark.parametrize("name", ["Date", "Time"])
def test_half_of_a_split_time_is_refused_with_the_line_to_write(name, cli, write):
    write("log.csv", "Date,Time,x,action\n2025-02-01,05:50,1,a\n2025-02-01,05:55,2,a")
    write("a.rules", f'time from "{name}"\nstate h = hour(time) in [0, 24]\nactions a')
    assert 'time from "Date", "Time"' in cli("act", "a.rules", "log.csv", status=1).stderr
    assert 'time from "Date", "Time" every 5 min' in cli("init", "log.csv").stdout


@pytest.mark.parametrize("actions", [2, 3])
def test_propensities_are_used_only_if_they_fit_the_actions(actions, cli, write):
    rng = np.random.default_rng(0)
    last = rng.choice([0.15, 0.3], 2000)
    taken = np.where(rng.random(2000) < last, actions - 1, rng.integers(actions - 1, size=2000))
    log = {"x": last, "action": taken, "reward": taken}
    text = f'state x\nactions {", ".join("abc"[:actions])}\nends if true\npropensity from "pscore"'
    true = np.where(taken == actions - 1, last, (1 - last) / (actions - 1))
    assert read_log(log | {"pscore": true}, exid_rules.parse(text)).propensities == pytest.approx(
        true
    )
    wrong = read_log(log | {"pscore": last}, exid_rules.parse(text))
    assert wrong.propensities is None
    assert "`pscore` does not fit the logged actions" in wrong.warnings[0]
    draft = cli("init", write("log.csv", "x,action,pscore\n1,a,0.5\n2,b,0.5")).stdout
    assert exid_rules.parse(draft).feature_names == ["x"]
    assert 'propensity from "pscore"' in draft
