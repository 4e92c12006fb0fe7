"""The Data screen's work: the rule file is the only truth about how a log is read."""

import io
import json
import shutil

import openpyxl
import polars as pl
import pytest

import exid_rules
from exid_rules.core.errors import ExidError
from exid_rules.semantics.schema import fold
from exid_trainer.data.holdout import is_trained_on
from exid_trainer.workbench import marks, questions
from exid_trainer.workbench.column_roles import having, what_is_missing
from exid_trainer.workbench.drafting import Events
from exid_trainer.workbench.example import watering_log
from exid_trainer.workbench.log_files import choose_file, choose_first_files
from exid_trainer.workbench.messages import section_without_commands, without_commands
from exid_trainer.workbench.migration import migrate
from exid_trainer.workbench.overview import KEEP_APART, Overview
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.proposal import RULES_ALONE, policy_of
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.suggestions import Suggestions
from exid_trainer.workbench.todays_cases import Cases
from exid_trainer.workbench.workspace import Workspace
from tests.released.pinning import HERE
from tests.trainer.workbench.folders import LOG, bakery, drop, work


def read(workspace):
    return marks.transitions_in(workspace, workspace.log, RuleFile.chosen_in(workspace).compiled())


def text_of(workspace):
    return RuleFile.chosen_in(workspace).read()


def add_line(workspace, line):
    workspace.write(workspace.rules, f"{text_of(workspace)}{line}\n")


@pytest.fixture
def shop(empty):
    drop(empty, "shop.csv", bakery().write_csv())
    Overview(empty).draft()
    return empty


def test_an_export_is_drafted_with_its_decision_and_goal_and_its_shops_are_counted(shop):
    roles = "time", "group", "state", "state", "amount", "outcome", "outcome", "gain"
    assert Overview(shop).roles == dict(zip(bakery().columns, roles, strict=True))
    assert "step 5" in text_of(shop)
    assert Overview(shop).account()[0] == (
        "It gives 57 decisions to learn from, for 3 different values of `Shop`."
    )
    # A command needs no flag to read it the same way.
    log = exid_rules.read_log(shop.path("shop.csv"), exid_rules.load(shop.path("shop.rules")))
    assert log.rewards.tolist() == read(shop).rewards.tolist()


def test_a_change_of_role_edits_the_file_in_place_and_keeps_the_authors_rules(shop):
    add_line(shop, mine := "if stock < 9 -> order_units = 20  # mine")
    add_line(shop, "action depends on stock, heat_c")
    profits = read(shop).rewards
    Overview(shop).assign("Profit (£)", "cost")
    assert "\nreward = -profit\n" in text_of(shop)
    assert read(shop).rewards.tolist() == (-profits).tolist()
    shop.write("shop.rules", text_of(shop).replace("-profit", "profit - 2 * waste"))
    assert [*Overview(shop).roles.values()][-2:] == ["cost", "gain"]
    Overview(shop).assign("Sold", "gain")
    Overview(shop).assign("Heat (°C)", "ignored")
    assert "\nreward = profit - 2 * waste + sold\n" in text_of(shop)
    assert read(shop).states.shape[1] == 1
    # Without the heat, the claim of what they looked at would be another claim.
    assert questions.looked_at(RuleFile.chosen_in(shop).lines()) is None
    assert (mine in text_of(shop), shop.rule_files()) == (True, ["shop.rules"])


def test_a_role_that_cannot_be_is_refused_and_a_single_one_moves(shop):
    before = text_of(shop)
    for column, role, cause in [
        ("Shop", "amount", "does not hold numbers"),
        ("Heat (°C)", "choice", "amounts"),
        ("Shop", "gain", "holds words"),
        ("Stock", "time", "does not hold dates"),
    ]:
        with pytest.raises(ExidError, match=cause):
            Overview(shop).assign(column, role)
    assert text_of(shop) == before
    Overview(shop).assign("Shop", "choice")
    assert having(Overview(shop).roles, "choice", "amount", "group") == ["Shop"]


def test_a_column_whose_name_says_afterwards_is_no_state(empty):
    drop(empty, "shop.csv", bakery().rename({"Waste": "Next delivery"}).write_csv())
    with pytest.raises(ExidError, match="known only afterwards"):
        Overview(empty).assign("Next delivery", "state")
    assert empty.rule_files() == []


def test_with_no_likely_name_the_decision_is_asked_for_and_parts_states_from_results(empty):
    rows = "".join(f"{n},{n % 5},{n % 4},{10 + n % 7}\n" for n in range(12))
    drop(empty, "a.csv", ",Level,Pour (kg),Spilt\n" + rows)
    assert what_is_missing(Overview(empty).lines) == "Say which column holds the decision."
    Overview(empty).assign("Pour (kg)", "amount")
    assert Overview(empty).roles == {"Level": "state", "Pour (kg)": "amount", "Spilt": "outcome"}
    with pytest.raises(ExidError, match="no goal yet"):
        read(empty)


def test_the_episode_is_guessed_from_a_counter(empty):
    drop(empty, "beds.csv", watering_log(8))
    assert having(Overview(empty).roles, "episode", "step") == ["bed", "day"]
    # Without one, a column that changes in stretches may be any slow state.
    empty.add("slow.csv", pl.read_csv(empty.path("beds.csv")).drop("day").write_csv())
    assert Overview(empty).roles["bed"] == "state"


def test_another_file_never_takes_the_logs_place_or_changes_how_it_is_read(shop):
    before, rewards = text_of(shop), read(shop).rewards.tolist()
    assert "The log is still shop.csv" in drop(shop, "staff.csv", "Name,Hours\nAnn,20\nBob,35\n")
    choose_file(shop, "staff.csv")
    assert Overview(shop).is_for_another_log
    choose_file(shop, "shop.csv")
    assert (text_of(shop), read(shop).rewards.tolist()) == (before, rewards)
    assert set(json.loads(shop.path("workbench.json").read_text())) == {
        *("format_version", "log", "rules", "map", "case", "port")
    }
    shop.remove("shop.csv")
    assert (shop.log, shop.logs()) == (None, ["staff.csv"])
    assert shop.path("removed/shop.csv").read_text("utf-8") == bakery().write_csv()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", b""),
        ("a.csv", b"x,y\n"),
        ("a.xlsx", b"PK not"),
        ("a.npz", b"no"),
        ("a.txt", b"hi\nyo"),
    ],
)
def test_a_bad_file_never_becomes_the_log(empty, name, data):
    with pytest.raises(ExidError) as refusal:
        drop(empty, name, data)
    assert empty.shortened(refusal.value).startswith(name)
    assert list(empty.root.iterdir()) == []
    empty.path(name).write_bytes(data)
    empty.write("z.csv", LOG)
    choose_first_files(empty)
    assert empty.log == "z.csv"


def test_a_file_that_is_added_replaces_nothing(workspace):
    drop(workspace, "log.csv", LOG)
    assert workspace.logs() == ["log.csv"]
    drop(workspace, "log.csv", LOG + "1,old,go,1\n")
    assert (workspace.logs(), workspace.path("log.csv").read_text()) == (
        ["log-2.csv", "log.csv"],
        LOG,
    )


def test_a_workbook_is_read_from_its_longest_sheet_which_the_file_names(empty):
    book = openpyxl.Workbook()
    for row in ["Month", "Profit"], ["Jan", 5], ["Feb", 6]:
        book.active.append(row)
    sheet = book.create_sheet("Daily log")
    for row in ["Orders"], [], bakery().columns, *bakery().rows():
        sheet.append(row)
    book.save(data := io.BytesIO())
    drop(empty, "book.xlsx", data.getvalue())
    Overview(empty).draft()
    assert ('log sheet "Daily log"' in text_of(empty), len(read(empty))) == (True, 57)
    Overview(empty).choose("sheet", "Sheet")
    assert Overview(empty).is_for_another_log


def test_each_way_of_reading_is_a_line(shop):
    holed = bakery().with_columns(bakery()["Order (units)"].scatter(4, None))
    shop.write("shop.csv", holed.write_csv())
    with pytest.raises(ExidError) as refusal:
        read(shop)
    said = without_commands(shop.shortened(refusal.value))
    assert "“Leave out rows with a missing value”, on the Data screen, only leaves" in said
    choices = {"drop_missing": True, "timezone": "Europe/London", "decimal": ".", "last_row": True}
    before = text_of(shop)
    for key, value in choices.items():
        Overview(shop).choose(key, value)
    assert 'time from "Date" zone "Europe/London" day-first every 1 d' in text_of(shop)
    assert (read(shop).left_out["with a missing value"], read(shop).terminated.sum()) == (1, 3)
    for key in choices:
        Overview(shop).choose(key, None)
    assert text_of(shop) == before
    with pytest.raises(ExidError, match="no time zone"):
        Overview(shop).choose("timezone", "Mars")


def diary(header, cells):
    rows = (
        f"P{who},2024-01-{day:02} 08:0{5 * kind},{cells[kind].format([90 + day, day % 4][kind])}\n"
        for who in (1, 2)
        for day in range(1, 21)
        for kind in (0, 1)
    )
    return f"Patient,When,{header}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("header", "cells", "events"),
    [
        ("Event type,Amount (mg or units)", ["level,{}", "dose,{}"], "Event type"),
        ("What happened,How much", ["level,{}", "dose,{}"], "What happened"),
        ("level,dose", ["{},", ",{}"], None),
    ],
)
def test_any_table_of_events_is_drafted_as_one(empty, header, cells, events):
    drop(empty, "diary.csv", diary(header, cells))
    assert Overview(empty).events == Events(events, "dose", "level")
    Overview(empty).draft()
    add_line(empty, "reward = -given\nif reading > 100 -> given = 2")
    assert read(empty).actions[:4, 0].tolist() == [1, 2, 3, 0]
    assert Overview(empty).formulas["given"].startswith("the total of ")
    Overview(empty).read_as(Events(events, "level", "dose"))
    assert Overview(empty).events == Events(events, "level", "dose")
    Overview(empty).read_as(None)
    assert (Overview(empty).events, "if reading > 100" in text_of(empty)) == (None, True)


def test_the_shared_logs_are_drafted_and_read(shared, empty):
    counts = {"diary3.csv": 480, "ward diary.csv": 480, "wide diary.csv": 480, "promo.csv": 750}
    for name, count in (counts | {"plain.csv": 600, "bakery summary.xlsx": 600}).items():
        shutil.copy(shared / "cases" / "workbench" / name, empty.root)
        choose_file(empty, name)
        Overview(empty).draft()
        program = RuleFile.chosen_in(empty).compiled().program
        assert count - 4 <= len(marks.decisions_in(empty, name, program).states) <= count


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("Say `--dates day-first` or `--dates month-first`", "Say “Dates”, on the Data screen"),
        ('Name it with `action from "x"`, or with `--action`.', 'Name it with `action from "x"`.'),
        ("It is flattered. Train with `--holdout 0.3`", "It is flattered."),
    ],
)
def test_no_message_shows_a_flag(message, said):
    assert without_commands(message) == said


def test_no_section_of_the_report_shows_a_command():
    html = "<p>Ask (<code>act --x y</code>).</p><p>Run <code>exid-rules pilot RUN</code>.</p>"
    assert section_without_commands(html) == "<p>Ask.</p>"


@pytest.fixture
def released(tmp_path):
    """As commit 611198f left it, with its choices of reading in workbench.json."""
    return Workspace.at(shutil.copytree(HERE / "workbench", tmp_path / "old"))


def test_a_folder_of_format_1_opens_whole(released):
    migrate(released)
    file, pilot = RuleFile.chosen_in(released), Pilot(released, "runs/run-1")
    losses = pl.read_csv(released.path("offers.csv"), separator=";", decimal_comma=True)["Loss"]
    assert sorted(-read(released).rewards) == pytest.approx(sorted(losses.drop_nulls()))
    assert is_trained_on(pilot.run, read(released))
    assert (released.choices.map, released.choices.case) == (["age"], {"age": "61"})
    assert any("# typed beside" in each.text for each in file.history.versions())
    found = Suggestions.kept_in(released)
    assert (found.is_current(released), found.changes[0].answer) == (True, "rejected")
    units = pilot.status.units
    pilot.check_again()
    assert (pilot.warning(), pilot.status.units) == (None, units)
    before = {path: path.read_bytes() for path in released.root.rglob("*") if path.is_file()}
    migrate(released)
    assert {path: path.read_bytes() for path in before} == before
    later = Pilot(released, work(released, piloted="runs/run-1"))
    assert [len(log) for log in later.training_logs()] == [299, 40]
    assert later.warning() is None


def test_roles_of_format_1_that_were_never_drafted_are_kept(released):
    released.path("offers.rules").unlink()
    migrate(released)
    roles = {"Customer": "episode", "Age": "state", "Contact": "choice", "Loss": "cost"}
    assert (Overview(released).roles, len(read(released))) == (roles, 299)


def test_a_later_format_is_refused(empty):
    empty.write("workbench.json", '{"format_version": 3, "log": {}}')
    with pytest.raises(ExidError, match="Upgrade"):
        migrate(empty)


@pytest.fixture
def moves(empty):
    floors, lifts = ["G", "1", "2", "3"], ["", "Y", "N", "N"]
    rows = (
        f"{floors[n % 4]},{lifts[n % 4]},{'' if n % 5 else 'Y'},{'big' if n % 3 else 'small'},{n}\n"
        for n in range(40)
    )
    drop(empty, "moves.csv", "Floor,Lift?,Piano?,Decision,Profit\n" + "".join(rows))
    Overview(empty).keep_rows_apart(True)
    return empty


def test_a_blank_among_ticks_means_no_so_a_limit_binds_only_on_the_ticks(moves):
    add_line(moves, "otherwise -> small\nnever small if piano")
    found = Cases(moves, policy_of(moves, RULES_ALONE), moves.path("moves.csv")).decide(RULES_ALONE)
    reasons = [row[found.headings.index("Reason")] for row in found.rows]
    assert [n for n, reason in enumerate(reasons) if "Limit" in reason] == [*range(0, 40, 5)]
    assert [each[:3] for each in Overview(moves).stand_ins] == [
        ("Floor", "G", None),
        ("Lift?", "", None),
        ("Piano?", "", 0),
    ]


@pytest.mark.parametrize(
    ("column", "word", "value"), [("Floor", "G", -1), ("Lift?", "", 1), ("Piano?", "", 0)]
)
def test_a_word_or_a_blank_is_given_a_meaning_which_can_be_taken_back(moves, column, word, value):
    def cells():
        schema = RuleFile.chosen_in(moves).compiled().schema
        own = next(each for each in schema.recorded if fold(each.column) == fold(column))
        row, flag = read(moves).states[4], schema.absence_flags.get(own.name)
        assert own.range[0] <= row[own.index] <= own.range[1]
        return None if flag and row[flag.index] else row[own.index]

    for meaning in value, None, value:
        Overview(moves).stand_in(column, word, meaning)
        assert cells() == meaning
        assert (column, word, meaning) in [each[:3] for each in Overview(moves).stand_ins]
    with pytest.raises(ExidError, match="whole number"):
        Overview(moves).stand_in(column, word, 0.5)


def test_losing_many_rows_for_want_of_a_next_one_names_the_tick_that_keeps_them(empty):
    drop(empty, "shop.csv", bakery(3).write_csv())
    Overview(empty).assign("Shop", "group")
    Overview(empty).keep_rows_apart(False)
    assert Overview(empty).account()[-1] == KEEP_APART
    Overview(empty).keep_rows_apart(True)
    assert KEEP_APART not in Overview(empty).account()
