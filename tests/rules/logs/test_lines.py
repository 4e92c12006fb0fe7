"""The rule file says how its log is read: `init` guesses, and the reader obeys or asks."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import exid_rules
from exid_rules import ExidError, parse, read_log
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source
from tests.support import formats
from tests.support.rules import only_error

CASES = "state x in [0, 9] optional\nactions a, b\nends if true\n"
ALL = """time from "Date" or "made" day-first zone "Europe/Berlin"
group from "Tank" leaves
step from "n" falling
action from "Pump"
reward from "Yield"
log sheet "Runs" encoding "cp1250" decimal ","
missing "brak", "-9999"
state level in [-5, 500] optional with "Lo" = -1, ">400" = 401 from "Głębokość"
state hour = hour(time) in [0, 24]
actions off, on
outcome spill from "Spill" with "trace" = 0.01
column mode in {run, test} carry per "Tank"
skip rows where mode == test or spill > 100
"""
LOG = """Tank;n;made;Głębokość;mode;Pump;Spill;Yield
A;9;03/04/2025 06:00Z;Lo;run;on;trace;1,500
A;8;03/04/2025 07:00Z;BRAK;;off;0;2
A;0;03/04/2025 07:30Z;broken;;?;999;
A;7;03/04/2025 08:00Z;>400;;on;0;3
A;6;03/04/2025 09:00Z;-9999;;on;0;4
A;5;03/04/2025 10:00Z;1;;on;0;5
B;2;03/04/2025 06:00Z;1;test;on;0;0
B;1;03/04/2025 07:00Z;1;;on;0;0
"""


@pytest.fixture
def read(write):
    return lambda text, rules=CASES, **how: read_log(write("log.csv", text), parse(rules), **how)


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8"])
def test_each_line_is_obeyed(encoding, read):
    log = read(LOG.encode(encoding), ALL)
    assert log.states.tolist() == [[-1, 8, 0], [-5, 9, 1], [401, 10, 0], [-5, 11, 1]]
    assert (log.actions.tolist(), log.rewards.tolist()) == ([1, 0, 1, 1], [1.5, 2, 3, 4])
    assert str(log.minutes.astype("datetime64[m]")[0]) == "2025-04-03T06:00"
    assert (log.outcomes[0, 0], log.left_out["skipped by the rules"], log.warnings) == (0.01, 3, ())


def test_flags_override_the_lines(read):
    log = read(LOG, ALL, dates="month-first", timezone="Asia/Tokyo", cost="Yield")
    assert (log.states[0, 1], log.rewards[0]) == (15, -1.5)
    assert str(log.minutes.astype("datetime64[m]")[0]) == "2025-03-04T06:00"


def test_a_line_names_the_sheet(write):
    rows = [["x", "action", "reward"], [1, "a", 0]]
    formats.workbook("log.xlsx", Plan=rows, Runs=[rows[0], [2, "a", 0]])
    with pytest.raises(ExidError, match='`log sheet "Plan"`'):
        read_log("log.xlsx", parse(CASES))
    assert read_log("log.xlsx", parse(f'{CASES}log sheet "Runs"')).states[0, 0] == 2


def test_a_memory_obeys_them_too():
    memory, time = exid_rules.Memory(parse(ALL)), datetime(2025, 4, 3, 6, tzinfo=UTC)
    seen = [
        memory.observe({"level": level, "mode": mode}, time=time + timedelta(hours=at)).tolist()
        for at, (level, mode) in enumerate([("lo", "run"), (1, "test"), (-9999.0, "run")])
    ]
    np.testing.assert_array_equal([row for rows in seen for row in rows], [[-1, 8], [np.nan, 10]])
    with pytest.raises(ExidError, match="in UTC"):
        exid_rules.Memory(parse(ALL.replace(' zone "Europe/Berlin"', ""))).observe({}, time=time)


def test_the_lines_are_formatted_and_their_words_are_still_names():
    assert formatted(Source(ALL.replace("day-first", "day - first").replace(" = ", "="))) == ALL
    words = "log sheet encoding decimal zone unix first day leaves stays falling without rows"
    text = "".join(f"state {word} in [1, 2]\n" for word in words.split()) + "actions skip, step\n"
    text += "if log(log) + day-first +\n" + " +\n".join(words.split()) + " > 9 -> skip"
    assert parse(text).decide(np.ones((1, 13))).covered.all()
    assert parse("state x\naction from in [0, 1]").action_names == ["from"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('time from "t" zone "Mars/Olympus"', "bad-declaration"),
        ('time from "t" week-first', "bad-declaration"),
        ('time from "t" day-first unix', "bad-declaration"),
        ('time from "t" with repeats without repeats', "bad-declaration"),
        ('log encoding "rot13"', "bad-declaration"),
        ('log decimal ";"', "bad-declaration"),
        ('reward from "r"\nreward = x', "bad-declaration"),
        ('action from "x"', "leaking-column"),
        ('reward from "Gain"\ncolumn gain\nstate z = gain in [0, 1]', "leaking-column"),
        ('state z = x in [0, 1] with "Low" = 0', "bad-declaration"),
        ('state z with "Low" = 0, "low" = 1', "bad-declaration"),
        ('state z in [0, 1] carry per "Order"', "bad-declaration"),
        ("skip rows where previous(x) > 0", "misplaced"),
        ("skip rows where z > 0", "unknown-name"),
        ("missing unavailable", "spelling"),
        ("log sheets", "syntax"),
    ],
)
def test_a_mistake_is_named(text, code):
    assert only_error(text).code == code


def test_a_bad_cell_is_not_skipped_as_a_missing_one(read):
    with pytest.raises(ExidError, match=r'row 3: .*`missing "broken"`'):
        read("x,action,reward\n,a,0\nbroken,a,0\n1,a,0", f"{CASES}skip rows where x is missing")


def test_a_guessed_code_page_is_shown_and_a_stray_byte_garbles_nothing(read):
    rules = 'state town in {plzen from "Plzeň", zdar from "Žďár"}\nactions a\nends if true\n'
    text = "town;action;reward;poznámka\nPlzeň;a;1;příliš\nŽďár;a;2;žluťoučký kůň\n"
    assert '`log encoding "cp1250"`' in read(text.encode("cp1250"), rules).warnings[0]
    stray = text.encode().replace(b"\n\xc5", b"\xe9\n\xc5")
    with pytest.raises(ExidError, match=r"row 2: .*taken to be .*`log encoding"):
        read(stray, rules)
    assert read(stray, f'{rules}log encoding "utf-8"').states.tolist() == [[0], [1]]


def test_formatting_keeps_a_files_own_encoding(cli, write):
    path = write("a.rules", "state  x  # Plzeň\nactions a\n".encode("cp1250"))
    cli("fmt", path)
    assert path.read_bytes() == "state x  # Plzeň\nactions a\n".encode("cp1250")


EVENTS = """time from "t"
group from "who"
column kind in {count, sale, setting}
column amount optional
column status in {paid, void} optional
decision when kind == count
state x = amount in [0, 9]
action u = amount in [0, 9]
ends if true
""".replace(
    "state x = amount in [0, 9]", "state x = sum(amount where kind == sale, last 2 d) in [0, 99]"
)
TOP = "who,t,kind,amount,status,order\n"
END = "".join(f"Z,2024-05-{day:02},count,0,,\n" for day in range(1, 31))
SALES = "A,2024-05-01,count,1,,\n" + "A,2024-05-02,sale,3,paid,1\n" * 2


@pytest.mark.parametrize(
    ("log", "rules", "asked", "settled", "first"),
    [
        (
            "x,action,reward\n-9999,a,0\n3,a,0",
            CASES,
            'missing "-9999"',
            f'{CASES}missing "-9999"',
            [0, 1, 0],
        ),
        (
            "v,action,reward\n-9999,a,0\n3,a,0",
            (text := "column v optional\n" + CASES.replace("x in", "x = v in")),
            'missing "-9999"',
            f'{text}missing "-9999"',
            [0, 1, 0],
        ),
        (
            "x,action,reward\n4%,a,0",
            CASES,
            'with "100%" = 1',
            CASES.replace("optional", 'with "100%" = 1'),
            [0.04, 0],
        ),
        (
            "x,action,reward\n3,1,0\n3,1,0",
            CASES,
            "a = 1, b = 2",
            CASES.replace("a, b", "a = 1, b = 2"),
            [3, 0, 0],
        ),
        *(
            (
                "day,x,action,reward\n3,1,a,0\n2,2,a,0\n1,3,a,0",
                "state x\nactions a\n",
                line,
                f"state x\nactions a\n{line}",
                [x, 0],
            )
            for line, x in [('step from "day"', 3), ('step from "day" falling', 1)]
        ),
        (
            "episode_id,x,action,reward\n1,1,a,0\n2,2,a,0\n2,3,a,0",
            "state x\nactions a\n",
            'episode from "episode_id"',
            'state x\nactions a\nepisode from "episode_id"',
            [2, 0],
        ),
        *(
            (
                TOP + SALES + END,
                (text := f"{EVENTS}reward = sum(amount where kind == sale, next 2 d)"),
                words,
                text.replace('"t"', f'"t" {words}'),
                [0, total],
            )
            for words, total in [("with repeats", 6), ("without repeats", 3)]
        ),
        (
            f"{TOP}A,2024-05-01,count,1,,\nA,2024-05-02,sale,3,paid,1\nA,2024-05-02,sale,4,,1\n"
            f"A,2024-05-02,sale,5,void,2\nA,2024-05-02,sale,6,,2\n{END}",
            (
                text
                := f"{EVENTS}reward = sum(amount where kind == sale and status != void, next 2 d)"
            ),
            'carry per "Order"',
            text.replace("void} optional", 'void} optional carry per "Order"'),
            [0, 7],
        ),
    ],
)
def test_what_could_mean_two_things_is_refused_with_the_line_that_settles_it(
    log, rules, asked, settled, first, read
):
    with pytest.raises(ExidError, match=f"^log.csv.*`{asked}`"):
        read(log, rules)
    found = read(log, settled)
    assert [*found.exact_states[0], found.rewards[0]] == first


@pytest.mark.parametrize("mark", ["-999.25", "9999.99", "99999999", "-8888", "2147483647"])
def test_a_loggers_mark_for_no_reading_is_never_a_value(mark, read):
    log = f"x,action,reward\n{mark},a,0\n3,a,0"
    with pytest.raises(ExidError, match=f'`missing "{mark}"`'):
        read(log)
    assert read(log, f'{CASES}missing "{mark}"').states.tolist() == [[0, 1], [3, 0]]


def test_an_outcome_with_no_range_is_doubted_too(read):
    with pytest.raises(ExidError, match=r'`y` is -9999.*`missing "-9999"`'):
        read("x,action,y\n1,a,-9999\n3,a,7", f"{CASES}outcome y\nreward = y")


@pytest.mark.parametrize(
    ("page", "towns"),
    [
        ("cp1254", "Aydın Eskişehir Muğla"),
        ("cp874", "ขอนแก่น ภูเก็ต เชียงใหม่"),
    ],
)
def test_init_reads_the_other_code_pages_of_windows(page, towns, cli, write):
    rows = "".join(f"{town},a\n" for town in towns.split() * 2)
    rules = parse(cli("init", write("log.csv", f"town,action\n{rows}".encode(page))).stdout)
    assert [
        label.text.lower() for label in rules.schema.features[0].categories
    ] == towns.lower().split()


def test_a_group_that_stops_has_left_or_has_not(read):
    log = TOP + "".join(f"A,2024-05-0{day},count,1,,\n" for day in range(1, 6)) + END
    rules = f"{EVENTS}reward = count(kind == sale, next 3 d)"
    with pytest.raises(ExidError, match=r"such as row 5.*`leaves`.*`stays`"):
        read(log, rules)
    for word, used in ("leaves", 2), ("stays", 5):
        assert (read(log, rules.replace('"who"', f'"who" {word}')).units == 0).sum() == used


def test_a_memory_asks_whether_an_equal_event_counts():
    for words, total in ("", None), (" with repeats", 6), (" without repeats", 3):
        memory = exid_rules.Memory(parse(EVENTS.replace('"t"', f'"t"{words}')))
        memory.observe(sale := {"kind": "sale", "amount": 3}, time=(time := datetime(2024, 5, 1)))
        if total is None:
            with pytest.raises(ExidError, match="`with repeats`"):
                memory.observe(sale, time=time)
            continue
        memory.observe(sale, time=time)
        assert memory.observe({"kind": "count"}, time=time + timedelta(1))[0, 0] == total


def test_settings_under_the_header_are_left_out_but_an_untimed_sale_is_not(read):
    rules = f"{EVENTS}reward = 1"
    assert read(f"{TOP},,Model,X9,,\n,,setting,5,,\n{END}", rules).left_out["of settings"] == 2
    with pytest.raises(ExidError, match="row 2: `t` is missing"):
        read(f"{TOP}Z,,sale,5,,\n{END}", rules)


def test_two_files_may_name_their_times_differently(write):
    files = [write("a.csv", TOP + END), write("b.csv", "who,made,kind,amount\nZ,2024-05-01,sale,4")]
    rules = parse(EVENTS.replace('"t"', '"t" or "made"') + "reward = 1")
    assert read_log(files, rules).states[:4, 0].tolist() == [0, 4, 4, 0]


def test_init_writes_what_it_guessed_and_was_told_so_that_no_flag_is_needed(cli, write):
    readings = ["7,5", "Unavailable", "<2,2", "HI", "-9999", *["8", "6"] * 9]
    rows = [
        f"{at + 1:02}.03.2025;{1000 + 7 * at};{reading};{at % 4}%;{'ab'[at % 2]};{at % 3};{at % 5}"
        for at, reading in enumerate(readings)
    ]
    top = "Datum;Ticket;Süße;Anteil;Maßnahme;Abfall;Kosten"
    write("log.csv", "\n".join([top, *rows]).encode("cp1252"))
    flags = "--action", "Maßnahme", "--cost", "Kosten", "--timezone", "Europe/Berlin"
    text = json.loads(cli("init", "log.csv", *flags, "--json").stdout)["text"]
    assert [line.partition("  #")[0] for line in text.splitlines() if line[:1].isalpha()] == [
        'time from "Datum" day-first zone "Europe/Berlin" every 1 d',
        'log encoding "cp1252"',
        'missing "Unavailable", "-9999"',
        'action from "Maßnahme"',
        'state süße in [2.2, 9] optional with "<2,2" = 2.2, "HI" = 9',
        'state anteil in [0, 3] with "100%" = 100',
        "actions a, b",
        "outcome abfall: integer",
        "outcome kosten",
        "reward = -kosten",
    ]
    for again in {}, {"cost": "Kosten"}:
        log = read_log("log.csv", parse(text), **again)
        assert (log.exact_states[[0, 2, 3], 0].tolist(), log.rewards[1]) == ([7.5, 2.2, 9], -1)
        assert log.states[:5, 2].tolist() == [0, 1, 0, 0, 1]


def test_init_makes_no_state_of_a_result_or_a_name(cli, write):
    rows = (f"{name},{at},{at % 3},{at % 2},a,1" for at, name in enumerate("ABCDEF"))
    write("log.csv", "\n".join(["who,customerID,age,units_sold,action,reward", *rows]))
    assert parse(cli("init", "log.csv").stdout).feature_names == ["age"]


def test_init_reads_numbers_and_switches_in_one_column_of_events(cli, write):
    rows = [
        f"{entity},{value},2024-05-01T{hour:02}:{minute}:00Z"
        for hour in range(9)
        for entity, value, minute in [("temp", 18 + hour, 10), ("fan", ["off", "on"][hour % 2], 11)]
    ]
    write(
        "log.csv",
        "\n".join(["entity_id,state,last_changed", *rows, "temp,unknown,2024-05-02T00:00:00Z"]),
    )
    text = cli("init", "log.csv", "--action", "fan").stdout
    log = read_log("log.csv", parse(f"{text}reward = 1"), drop_missing=True)
    assert log.actions[:4, 0].tolist() == [0, 1, 0, 1]


def test_init_reads_events_with_a_column_for_each_kind_under_rows_of_settings(cli, write):
    rows = [",Serial,,", ",Alarm,12,", ",Alarm,3,"]
    for hour, level in enumerate(["5.5", "Low", "7", "9.5", "6", "-9999", "High", "8"]):
        rows += [f"2024-05-01 {hour:02}:00,Probe,{level},", f"2024-05-01 {hour:02}:02,Feed,,{hour}"]
    write("log.csv", "\n".join(["When,Event type,Level (m),Feed (kg)", *rows]))
    text = cli("init", "log.csv").stdout
    log = read_log("log.csv", parse(f"{text}reward = 1\nends if true"), drop_missing=True)
    assert log.states[:, 0].tolist() == [5.5, 4.5, 7, 9.5, 6, 10.5]
    assert (log.actions[:, 0].tolist(), log.left_out["of settings"]) == ([0, 1, 2, 3, 4, 6], 3)


@pytest.mark.parametrize("word", ["बारिश", "மழை", "ฝนตกหนัก", "ភ្លៀង", "مَطَر"])
def test_init_keeps_the_vowel_signs_of_a_name(word, cli, write):
    write("log.csv", f"{word},action\n1.5,a\n2,b")
    assert parse(cli("init", "log.csv").stdout).feature_names == [word]
