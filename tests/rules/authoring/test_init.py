import json

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import exid_rules
from exid_rules.authoring.init.draft import draft_from_log
from exid_rules.authoring.init.starter import starter_text
from exid_rules.logs.log import LogOptions
from exid_rules.semantics.environments import KNOWN_ENVIRONMENTS
from tests.support.paths import EXAMPLES

LOG = """Export of 3 May
Unit;Room (°C);People;Open;Mode;if;Sensor ID;Dose;Did;kWh;next_room;done
A;15,52;0;yes;eco mode;1;71;1;Heat up;1,2;1;0
A;21,03;4;no;OPEN;2;72;n/a;off;0;1;0
B;18;2;no;none;3;73;2,5;OFF;0;1;1
"""
COLUMNS = {"action": "Did", "cost": "kWh", "episode": "Unit"}


def with_its_examples(text):
    return text.replace("# if ", "if ").replace("# never ", "never ")


def test_a_log_as_people_save_it_gives_a_file_that_reads_it(cli, write):
    write("log.csv", LOG)
    text = cli(
        "init", "log.csv", *(part for k, v in COLUMNS.items() for part in (f"--{k}", v))
    ).stdout
    for line in [
        'state room_c in [15.5, 21.1] from "Room (°C)"',
        "state people: integer in [0, 4]",
        "state open: flag",
        'state mode in {eco_mode from "eco mode", none, open_2 from "OPEN"}',
        'state value_if: integer in [1, 3] from "if"',
        'actions heat_up from "Heat up", off',
        "# `Sensor ID` is left out: it looks like an identifier.",
        "# `Dose` is missing in 1 row: train with `--drop-missing`.",
    ]:
        assert line in text.splitlines()
    rules = exid_rules.parse(with_its_examples(text))
    log = exid_rules.read_log("log.csv", rules, drop_missing=True, last_row="terminal", **COLUMNS)
    assert log.states.tolist() == [[18, 2, 0, 1, 3, 2.5]]


@pytest.mark.parametrize(
    ("actions", "line"),
    [
        ("-1 0 1", "actions minus_1 = -1, action_0 = 0, action_1 = 1"),
        ("0.5 1 2.25", "action action in [0.5, 2.3]"),
    ],
)
def test_numbers_as_actions(cli, write, actions, line):
    write("log.csv", "x,action,reward\n" + "".join(f"1,{a},0\n" for a in actions.split()))
    text = cli("init", "log.csv").stdout
    assert line in text
    assert len(exid_rules.read_log("log.csv", exid_rules.parse(with_its_examples(text)))) == 2


def test_a_stray_word_among_numbers_is_named_rather_than_made_a_category(cli, write):
    write("log.csv", "x,y,action\n1,1,a\n2,2,a\n3,h1gh,b\n")
    assert "`y` is left out: log.csv, row 4: `y` is 'h1gh'" in cli("init", "log.csv").stdout


TEXT = st.text(st.characters(codec="utf-8", exclude_characters='\0\r\n",;|\t\ufeff'), max_size=6)


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXT, TEXT, TEXT), min_size=3, max_size=3))
def test_no_text_in_a_log_can_break_the_file_or_become_a_rule(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("init") / "log.csv"
    lines = [f"{a},{b},{'action' if not at else c}" for at, (a, b, c) in enumerate(rows)]
    path.write_text("\n".join(lines), encoding="utf-8")
    try:
        text = starter_text(draft_from_log(path, LogOptions()))
    except exid_rules.ExidError:
        reject()
    assert not exid_rules.parse(text).program.rules


@pytest.mark.parametrize("width", [3, 98])
def test_an_archive(cli, write, width):
    observations = np.random.default_rng(0).normal(size=(9, width))
    ends = np.ones(9)
    np.savez(
        "log.npz", observations=observations, actions=np.arange(9) % 2, rewards=ends, terminals=ends
    )
    rules = exid_rules.parse(with_its_examples(cli("init", "log.npz").stdout))
    assert exid_rules.read_log("log.npz", rules).states.shape == (9, width)


@pytest.mark.parametrize(
    "env",
    [
        *KNOWN_ENVIRONMENTS,
        *("Acrobot-v1", "Pendulum-v1", "Blackjack-v1", "CartPole-v0", "MiniGrid-Empty-5x5-v0"),
        "tests.support.simulators:Guess-v0",
    ],
)
def test_an_environment_gives_a_file_that_runs_in_it(cli, write, env):
    write("a.rules", with_its_examples(cli("init", "--env", env).stdout))
    assert "Mean return" in cli("evaluate", "a.rules", "--episodes", 1, "--max-steps", 5).stdout
    assert "cover" in cli("coverage", "a.rules").stdout
    assert cli("fmt", "a.rules", "--check").stdout == ""


def test_a_starter_compiles_as_it_is(cli, write):
    write("a.rules", cli("init", "--env", "MountainCar-v0").stdout)
    assert (
        exid_rules.load("a.rules").schema == exid_rules.load(EXAMPLES / "mountaincar.rules").schema
    )
    assert "cover 0.0%" in cli("compile", "a.rules", "--teacher-steps", 5).stdout


def test_the_insulin_log(cli, shared):
    log = shared / "logs" / "insulin_decisions.csv"
    assert "--action" in cli("init", log, status=1).stderr
    rules = exid_rules.parse(cli("init", log, "--action", "dose_class").stdout)
    assert {"glucose", "slot"} <= set(rules.feature_names)
    assert not {"next_glucose", "reward", "timestamp"} & set(rules.feature_names)


def test_units_are_read_and_a_nearly_empty_column_is_left_out(cli, write):
    write("log.csv", "x,wet,cost,notes,action\n1,10%,$1.50,,a\n2,30%,$2,noisy,b\n3,20%,$3,,b")
    text = cli("init", "log.csv").stdout
    assert exid_rules.parse(text).feature_names == ["x", "wet", "cost"]
    assert "empty in 2 of 3 rows" in text
    columns = json.loads(cli("init", "log.csv", "--json").stdout)["columns"]
    assert [[each[key] for key in ("role", "unit", "range")] for each in columns[1:4]] == [
        ["state", "%", "10 to 30"],
        ["state", "$", "1.5 to 3"],
        ["left out", "", "noisy"],
    ]


def test_a_padded_title_is_not_taken_for_the_header(cli, write):
    write("log.csv", "My log,,\nx,Watering,Cost\n1,a,1\n2,b,1")
    assert "`x`, `Watering` and `Cost`" in cli("init", "log.csv", status=1).stderr


def test_a_title_with_a_word_of_event_logs_does_not_hide_the_named_action(cli, write):
    rows = "".join(f"2025-02-01,05:{at}0:00,Eco,{at}\n" for at in range(3))
    write("log.csv", f"#,Boiler,name,Attic\n\nDate,Time,Program,Heat\n{rows}")
    text = cli("init", "log.csv", "--action", "Program").stdout
    assert 'time from "Date", "Time" every 10 min' in text


def test_a_column_that_untangles_the_times_is_proposed_as_the_group(cli, write):
    days = [(who, day) for who in ("Rex", "Bo") for day in range(10, 20)]
    rows = [f"2025-03-{day},{who},{day + len(who)},{day % 2}" for who, day in sorted(days)]
    write("log.csv", "\n".join(["date,Dog,weight,action", *rows]))
    assert 'group from "Dog"' in cli("init", "log.csv").stdout
    assert 'episode from "Dog"' in cli("init", "log.csv", "--episode", "Dog").stdout
    write("one.csv", "\n".join(["date,Dog,weight,action", *rows[:10], rows[9] + "1"]))
    assert "group from" not in cli("init", "one.csv").stdout

    kinds = {"08:00": "check", "08:20": "walk"}
    events = [f"2025-03-{d} {t},{who},{kind},{d}" for who, d in days for t, kind in kinds.items()]
    write("sorted.csv", "\n".join(["when,Dog,event,amount", *events]))
    assert '\ngroup from "Dog"' in cli("init", "sorted.csv").stdout
    write("mixed.csv", "\n".join(["when,Dog,event,amount", *sorted(events)]))
    assert "`Dog` is not read. If it says whose row it is" in cli("init", "mixed.csv").stdout


def decided_by_age(header, row, drift=0):
    rng, lines, age = np.random.default_rng(0), [header], 0
    for at in range(300):
        age = drift * age + rng.normal()
        action = "call" if age + rng.normal() > 0 else "wait"
        lines.append(row.format(at=at, cells=f"{age:.2f},{rng.normal():.2f},{action}"))
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("header", "row", "drift", "are_cases"),
    [
        ("episode,age,size,action", "{at},{cells}", 0.9, True),
        ("episode,step,age,size,action", "{at},0,{cells}", 0, True),
        ("patient,age,size,action", "P{at},{cells}", 0.9, True),
        ("Full name,age,size,action", "Ann {at},{cells}", 0.9, True),
        ("id,age,size,action", "{at},{cells}", 0.9, False),
        ("age,size,action", "{cells}", 0, True),
        ("age,size,action", "{cells}", 0.9, False),
        ("step,age,size,action", "{at},{cells}", 0, False),
    ],
)
def test_init_recognises_cases_and_only_asks_how_they_were_decided(
    header, row, drift, are_cases, cli, write
):
    text = cli("init", write("log.csv", decided_by_age(header, row, drift))).stdout
    assert ("\nends if true  # each row is a case" in text) == are_cases
    assert ("next(" in text) != are_cases
    assert exid_rules.parse(text).program.practice is None
    stated = exid_rules.parse(text.replace("# action depends", "action depends"))
    assert stated.program.practice.causes == ("age",)


@pytest.mark.parametrize("has_identifier", [True, False])
def test_cases_that_share_their_dates_are_read_whole(has_identifier, cli, write):
    rows = [("Invoice No", "Date,amount,action,reward")]
    rows += [
        (f"{at:05}", f"2026-03-{1 + at // 10:02},{at * 1.5},{'ab'[at % 2]},1") for at in range(200)
    ]
    lines = (f"{number},{rest}\n" if has_identifier else f"{rest}\n" for number, rest in rows)
    log = write("log.csv", "".join(lines))
    text = cli("init", log).stdout
    if not has_identifier:
        assert "say `ends if true`, and leave `every` out" in text
        assert "clocks" not in text
        text = text.replace(" every 1 d", "") + "ends if true\n"
    read = exid_rules.read_log(log, exid_rules.parse(text))
    assert read.states[:, 0].tolist() == [at * 1.5 for at in range(200)]
    assert read.terminated.all()
