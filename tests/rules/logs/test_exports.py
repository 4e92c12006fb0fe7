"""What real systems export: each gives the right value, or a refusal that names the cause."""

import zipfile
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from gymnasium import spaces

import exid_rules
from exid_rules import ExidError, parse, read_log
from tests.support import formats
from tests.support.simulators import Showing

CASES = "state x\nactions a, b\nends if true\n"


@pytest.fixture
def read(write):
    return lambda text, rules=CASES, **how: read_log(write("log.csv", text), parse(rules), **how)


@pytest.mark.parametrize("chance", [0.1, 0.2, 0.3, 0.4])
def test_right_propensities_are_kept_whatever_their_value(chance):
    rng = np.random.default_rng(0)
    second = rng.choice([chance, 1 - chance], 2000)
    taken = (rng.random(2000) < second).astype(int)
    given = np.where(taken, second, 1 - second).round(2)
    log = read_log(
        {"x": second, "action": taken, "reward": taken, "propensity": given}, parse(CASES)
    )
    assert log.propensities == pytest.approx(given)


def test_a_group_in_two_logs_is_one(write):
    def rows(*names):
        return "who,x,action,reward\n" + "".join(f"{name},1,a,0\n" for name in names)

    paths = [write("a.csv", rows(1, 2, 3)), write("b.csv", rows("003", "Eve", "1.0"))]
    np.savez("c.npz", observations=[[1]], actions=[0], rewards=[0], who=["Eve"])
    log = read_log([*paths, "c.npz"], parse(f'group from "who"\n{CASES}'))
    assert (log.units.tolist(), log.sources) == ([0, 1, 2, 0, 2, 3, 3], 4)


@pytest.mark.parametrize(("column", "units"), [("patient", 12), ("episode", 20)])
def test_a_patient_in_two_logs_or_two_stays_is_one_but_counted_episodes_are_not(
    column, units, write
):
    def rows(names):
        return f"{column},x,action,reward\n" + "".join(f"{name},1,a,0\n" * 2 for name in names)

    paths = [write("a.csv", rows(range(10))), write("b.csv", rows(["002", *range(3, 12)]))]
    log = read_log(paths, parse(f'episode from "{column}"\n{CASES}'))
    assert (log.episodes.max() + 1, log.units.max() + 1) == (40, units)
    assert log.origin.place(20) == "row 2 of b.csv"


@pytest.mark.parametrize("names", [("12", "0012"), ("0012", "12")])
def test_leading_zeros_name_no_other_episode(names, read):
    rows = "".join(f"{name},1,a,0\n" * 2 for name in names)
    assert (
        read(f"episode,x,action,reward\n{rows}", "state x\nactions a").episodes.tolist() == [0] * 3
    )


@pytest.mark.parametrize(
    ("stamps", "clocks"),
    [
        (["2024. 5. 6. 오전 12:30:00", "2024. 5. 6. 오후 4:00:00"], ["00:30", "16:00"]),
        (["2024/05/06 上午 9:00", "2024/05/06 下午 9:00"], ["09:00", "21:00"]),
        (["2024年5月6日(月) 午後3:15"], ["15:15"]),
        (["2024-05-06 3:15 p. m."], ["15:15"]),
        (["2024-05-06 08:00-09:00", "2024-05-06 09:00-10:00"], ["08:00", "09:00"]),
        (["2024-05-06 06:00-14:00", "2024-05-06 22:00-06:00"], ["06:00", "22:00"]),
        (["2024-05-06 10:00-10:30 UTC"], ["10:00"]),
        (["2024-05-06 9:00 PM – 9:30 PM"], ["21:00"]),
        (["06.05.2024 23:00 - 07.05.2024 00:00 (CET/CEST)"], ["23:00"]),
        (["2024-05-06T07:00Z/2024-05-06T08:00Z"], ["07:00"]),
        (["2024-05-06 03:00-04:00", "2024-05-06 09:00-04:00"], ["07:00", "13:00"]),
        (["2024-05-06 12:00 (UTC+02:00)"], ["10:00"]),
    ],
)
def test_no_part_of_a_stamp_is_ignored(stamps, clocks, read):
    text = "t;x;action;reward\n" + "".join(f"{stamp};1;a;0\n" for stamp in stamps)
    minutes = read(text, f'time from "t"\n{CASES}').minutes.astype("datetime64[m]")
    assert list(map(str, minutes)) == [f"2024-05-06T{clock}" for clock in clocks]


@pytest.mark.parametrize(
    "clock", ["晚上 8:30", "2:30 nachm", "14:00 (about)", "9:00-10:00 PM", "9:00[Asia/Tokyo]"]
)
def test_a_stamp_with_a_part_that_is_not_understood_is_refused(clock, read):
    with pytest.raises(ExidError, match="row 2: `t` is"):
        read(f"t;x;action;reward\n2024-05-06 {clock};1;a;0", f'time from "t"\n{CASES}')


@pytest.mark.parametrize("zone", ["America/Vancouver", "Australia/Lord_Howe", "Africa/Casablanca"])
def test_a_log_and_a_memory_have_the_same_zones(zone):
    times = [datetime(2026 + at // 12, 1 + at % 12, 9, 12, tzinfo=UTC) for at in range(30)]
    local = [time.astimezone(ZoneInfo(zone)) for time in times]
    rules = parse('time from "t"\nstate h = hour(time) in [0, 24]\nactions a\nends if true')
    frame = pl.DataFrame({"t": times, "action": "a", "reward": 0})
    texts = frame.with_columns(t=pl.Series([f"{time:%Y-%m-%d %H:%M} UTC" for time in times]))
    walls = frame.with_columns(t=pl.Series([f"{time:%Y-%m-%d %H:%M}" for time in local]))
    for log in (
        read_log(frame.with_columns(pl.col("t").dt.convert_time_zone(zone)), rules),
        *(read_log(each, rules, timezone=zone) for each in (texts, walls)),
    ):
        assert log.states[:, 0].tolist() == [time.hour + time.minute / 60 for time in local]
        assert log.minutes.tolist() == [time.timestamp() / 60 for time in times]


@pytest.mark.parametrize(
    "rows",
    [
        ['1,a,1,"', "2,b,2,fine", '3,a,3,"'],
        ['1,a,1,"', '2,b,2,"'],
        ['1,a,1,"a 5\\" nail"', "2,b,2,fine", '3,a,3,"a 6\\" nail"'],
    ],
)
def test_stray_quotes_swallow_no_rows(rows, read):
    top = 'x,action,reward,note\n0,a,0,"one, two, three, four\nfive, six, seven, eight"\n'
    assert len(read(top)) == 1
    with pytest.raises(ExidError, match='row 3: a `"` is not closed'):
        read(top + "\n".join(rows))


def test_a_header_is_not_taken_for_compression(read):
    assert read("x^3,x,action,reward\n8,2,a,1").states.tolist() == [[2]]


@pytest.mark.parametrize(
    "rows",
    [
        ["Web (2),7,,30", "A1,3,a,10", "A2,4,b,20", "Shop (1),5,,8", "A3,5,a,8"],
        ["Web,7,,30", "A1,3,a,10", "A2,4,b,20", "Shop,11,,9", "A3,5,a,8", "A4,6,a,1"],
        ["2024 (3),12,,38", "Web (2),7,,30", "A1,3,a,10", "A2,4,b,20", "Shop (1),5,,8", "A3,5,a,8"],
    ],
)
def test_subtotals_above_their_rows_are_left_out(rows, read):
    log = read("\n".join(["order,x,action,reward", *rows]))
    assert log.states[:, 0].tolist() == [3, 4, 5, 6][: len(log)]
    assert log.left_out == {"of totals": sum(",," in row for row in rows)}


def test_a_first_row_that_only_looks_like_a_subtotal_is_data(read):
    assert len(read("item,x,action,reward\nEggs (6),3,a,1\nMilk,1,a,1\nTea,2,a,1")) == 3


def rezipped(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = [change(name, archive.read(name)) for name in archive.namelist()]
    with zipfile.ZipFile(path, "w") as archive:
        for part in parts:
            archive.writestr(*part)


ROWS = [["x", "action", "reward"], [4, "a", 1], [5, "b", 2]]


def test_a_formula_with_no_saved_value_is_refused_though_the_workbook_does_not_say(write):
    formats.new_workbook("log.xlsx", [*ROWS, ["=A3+1", "a", 0]])
    rezipped("log.xlsx", lambda name, data: (name, data.replace(b'fullCalcOnLoad="1"', b"")))
    with pytest.raises(ExidError, match="row 4: `x` is the formula"):
        read_log("log.xlsx", parse(CASES.replace("x", "x in [0, 9] optional")))


def test_a_workbooks_main_part_may_have_another_name(write):
    formats.new_workbook("log.xlsx", ROWS)
    rezipped(
        "log.xlsx",
        lambda name, data: (
            name.replace("workbook.xml", "book.xml"),
            data.replace(b"workbook.xml", b"book.xml"),
        ),
    )
    assert read_log("log.xlsx", parse(CASES)).states.tolist() == [[4], [5]]


def test_an_open_document_has_hidden_sheets_and_stamps_shown_as_clocks(write):
    from odf import opendocument, style, table, text

    book = opendocument.OpenDocumentSpreadsheet()
    book.automaticstyles.addElement(hidden := style.Style(name="hidden", family="table"))
    hidden.addElement(style.TableProperties(display="false"))
    for x, look in (1, {"stylename": hidden}), (2, {}):
        book.spreadsheet.addElement(sheet := table.Table(name=f"sheet {x}", **look))
        for row in ["t", *ROWS[0]], ["PT1095749H0-1M59.9999992S", x, "a", 0]:
            sheet.addElement(line := table.TableRow())
            for cell in map(str, row):
                clock = {"valuetype": "time", "timevalue": cell} if cell[0] == "P" else {}
                line.addElement(box := table.TableCell(**clock))
                box.addElement(text.P(text=cell))
    book.save("log.ods")
    log = read_log("log.ods", parse(f'time from "t"\n{CASES}'))
    assert (log.states[0, 0], str(log.minutes.astype("datetime64[m]")[0])) == (
        2,
        "2024-12-30T05:00",
    )


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minaris_pictures_are_jpeg(data_format, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    frame = np.arange(32 * 40).reshape(32, 40).astype(np.uint8)
    env = Showing(spaces.Box(0, 255, frame.shape, np.uint8), frame)
    (episode,) = formats.minari_dataset("seen-v0", env, 1, data_format)
    log = read_log("seen-v0", parse("observation 32 by 40: pixels\nactions a = -1, b = 0, c = 1"))
    assert np.array_equal(log.states, episode.observations[:-1].reshape(len(log), -1))


@pytest.mark.parametrize("days", ["2024-05-06,2024-05-07,2024-05-08", "Jan 24,Feb 24,Mar 24"])
def test_a_column_for_each_day_is_named_as_the_cause(days, read):
    with pytest.raises(ExidError, match="one column for each date"):
        read(f"item,{days}\nx,1,2,3\naction,0,1,0\nreward,5,6,7")


def test_a_value_in_a_data_row_does_not_make_it_the_header(cli, write):
    write("log.csv", "device,reading\nprobe,18.5\nboiler,1\nprobe,19\nboiler,0")
    assert "`device` and `reading`" in cli("init", "log.csv", "--action", "boiler", status=1).stderr


EVENTS = """time from "t"
group from "who"
column kind in {call, pay}
column sum optional
decision when kind == call
state x = sum in [0, 9]
actions a, b
ends if true
"""


def test_a_stray_late_stamp_closes_no_window(read):
    rows = [f"P{day},2024-05-{day:02},call,1" for day in range(1, 11)]
    rules = f"{EVENTS}action = (if x > 5 then a else b)\nreward = count(kind == pay, next 7 d)"
    for stray in [], ["P1,2042-05-03,pay,5"], ["P1,2042-05-03,pay,5", "P2,2099-01-01,pay,5"]:
        log = read("\n".join(["who,t,kind,sum", *rows, *stray]), rules)
        assert len(log) == 3
        assert any("long after all the rest" in text for text in log.warnings) == bool(stray)


def test_an_action_whose_window_is_empty_names_the_window(read):
    action = "action = (if latest(sum where kind == pay, next 1 h) > 0 then a else b)\nreward = 1"
    with pytest.raises(exid_rules.ExidError, match=r"row 2: .*`latest\(...\)` finds no row"):
        read("who,t,kind,sum\nP,2024-05-01,call,1\nP,2024-05-02,call,1", EVENTS + action)
