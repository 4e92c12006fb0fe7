import re
from contextlib import chdir

import polars as pl
import pytest

import exid_rules
from exid_rules.core.errors import ExidError
from exid_rules.runtime.policy import Policy
from exid_trainer.workbench import cases, column_roles, marks
from exid_trainer.workbench.example import watering_log
from exid_trainer.workbench.jobs import Order
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.reading_controls import without_flags
from exid_trainer.workbench.rule_file import EditedOutside, RuleFile
from exid_trainer.workbench.screens.phrasebook import PHRASES
from exid_trainer.workbench.suggestions import Suggestion, Suggestions
from exid_trainer.workbench.worker import carry_out
from exid_trainer.workbench.workspace import ReadOptions, Workspace
from tests.trainer.pilots import calls, shop

RULES = """\
state x in [0, 10]
state kind in {old, new}
actions stop, go
param edge = 4 in [0, 9]
if x < edge -> stop
if x > 7 and kind == new -> go
never go if x < 1
"""
LOG = "x,kind,action,reward\n0,old,go,1\n2,old,stop,0\n3,new,stop,0\n5,new,go,1\n9,new,stop,0\n"


@pytest.fixture
def workspace(tmp_path):
    found = Workspace.at(tmp_path)
    found.add("a.rules", RULES)
    found.add("log.csv", LOG)
    return found


def test_a_file_that_is_added_replaces_nothing(workspace):
    workspace.add("log.csv", LOG)
    assert workspace.logs() == ["log.csv"]
    workspace.add("log.csv", LOG + "1,old,go,1\n")
    assert (workspace.log, workspace.path("log.csv").read_text()) == ("log-2.csv", LOG)


def test_saving_keeps_line_ends_and_refuses_over_an_outside_edit(workspace):
    path, file = workspace.path("a.rules"), RuleFile.chosen_in(workspace)
    path.write_bytes(b"\xef\xbb\xbf" + RULES.replace("\n", "\r\n").encode())
    file.save(RULES + "# é\n", seen=RULES)
    assert path.read_bytes().endswith("x < 1\r\n# é\r\n".encode())
    with pytest.raises(EditedOutside):
        file.save("# mine\n", seen=RULES)
    assert file.read() == RULES + "# é\n"


def test_roles_give_a_draft_that_reads_the_log_as_they_say(workspace):
    rows = "".join(f"{n},p{n // 3},{n % 5},{n % 4},{10 + n},{n % 2},x\n" for n in range(12))
    workspace.add("shop.csv", ",Site,Stock,Order (kg),Sales,Waste,note\n" + rows)
    path = workspace.path("shop.csv")
    roles = column_roles.overview(path, workspace.options(), None, {}).roles
    assert column_roles.what_is_missing(roles) == "Say which column holds the decision."
    roles |= {"Site": "episode", "Order (kg)": "amount", "Sales": "gain", "Waste": "cost"}
    roles |= {"note": "ignored"}
    workspace.choose(reading=column_roles.reading_for(roles, workspace.choices.reading))
    rules = exid_rules.parse(column_roles.drafted(path, workspace.options(), roles))
    log = marks.transitions_in(workspace, "shop.csv", rules)
    kept = [n for n in range(12) if n % 3 < 2]
    assert log.states.tolist() == [[n % 5] for n in kept]
    assert log.actions.tolist() == [[n % 4] for n in kept]
    assert log.rewards.tolist() == [10 + n - n % 2 for n in kept]
    again = column_roles.overview(path, workspace.options(), rules.program, {}).roles
    assert again == roles | {"Sales": "outcome", "Waste": "outcome"}


def test_the_episode_is_guessed_and_the_proposed_effects_follow_the_roles(workspace):
    workspace.add("beds.csv", watering_log(8))
    path = workspace.path("beds.csv")
    roles = column_roles.overview(path, workspace.options(), None, {}).roles
    assert column_roles.having(roles, "episode") == ["bed"]
    roles |= {"day": "ignored", "rain": "outcome"}
    text = column_roles.drafted(path, workspace.options(), roles)
    assert re.findall(r"# next\((\w+)", text) == ["forecast"]
    # Without a counter, a column that changes in stretches may be any slow state.
    workspace.add("slow.csv", pl.read_csv(path).drop("day").write_csv())
    slow = column_roles.overview(workspace.path("slow.csv"), workspace.options(), None, {})
    assert (slow.roles["bed"], slow.seems_events) == ("state", False)


def test_a_log_of_events_is_drafted_with_no_roles(workspace):
    rows = "".join(
        f"2024-01-{day:02} 08:00,level,{90 + day}\n2024-01-{day:02} 08:05,dose,{day % 4}\n"
        for day in range(1, 21)
    )
    workspace.add("events.csv", "time,kind,value\n" + rows)
    path, options = workspace.path("events.csv"), workspace.options()
    assert column_roles.overview(path, options, None, {}).seems_events
    program = exid_rules.parse(column_roles.drafted(path, options, {})).program
    assert marks.decisions_in(workspace, "events.csv", program).actions[2] == 3
    roles = column_roles.overview(path, options, program, {}).roles
    assert roles == {"time": "time", "kind": "column", "value": "column"}


def test_the_columns_still_show_when_a_role_was_a_mistake(workspace):
    workspace.add("b.csv", "name,x\n" + "".join(f"n{n},{n}\n" for n in range(30)))
    found = column_roles.overview(
        workspace.path("b.csv"), workspace.options(), None, {"name": "choice"}
    )
    assert list(found.roles) == ["name", "x"]
    assert "cannot be the action" in found.notes[0]


def test_each_rule_and_limit_has_its_counts_and_the_log_is_read_again_when_it_changes(workspace):
    rules = RuleFile.chosen_in(workspace).compiled()

    def notes():
        log = marks.decisions_in(workspace, "log.csv", rules.program)
        return [note.text for note in marks.coverage_notes(rules, log)[1]]

    wanted = ["3 rows · log agrees 66.7%", "1 row · log agrees 0.0%"]
    assert notes() == [*wanted, "applies to 1 row · broken in 1"]
    workspace.write("log.csv", LOG.replace("0,old,go", "0,old,stop"))
    assert notes()[::2] == ["3 rows · log agrees 100.0%", "applies to 1 row · never broken"]


def test_a_case_has_its_nearest_changes_and_becomes_a_line_once(workspace):
    file, typed = RuleFile.chosen_in(workspace), {"x": "8", "kind": "new"}
    rules = file.compiled()
    found = cases.answer(Policy(rules), cases.read_case(rules.schema, typed))
    assert (found.action, list(found.lines)) == ("go", [6])
    assert [change.values for change in found.changes] == [{"x": "7"}, {"kind": "old"}]
    line = "expect x = 8, kind = new -> go"
    assert [cases.save_example(file, typed) for _ in range(2)] == [(9, line)] * 2
    with pytest.raises(ExidError, match="with a point"):
        cases.read_case(rules.schema, typed | {"x": "1,5"})


def test_suggestions_go_in_and_out_in_any_order_but_never_over_an_edit(workspace):
    evidence = {"rows": 1, "log_agreed_before": 0, "log_agrees": 1, "without_it": 0}
    changes = {"param edge = 2": "param", "if x > 9 -> stop": "overrules"}
    found = Suggestions(
        rules="a.rules",
        log="log.csv",
        original=RULES,
        written=RULES,
        measure="return",
        before=0,
        after=1,
        notes=[],
        changes=[Suggestion(change=text, kind=kind, **evidence) for text, kind in changes.items()],
    )
    file, both = (
        RuleFile.chosen_in(workspace),
        RULES.replace("if x <", "if x > 9 -> stop\nif x <", 1),
    )
    found.answer(workspace, 1, "accepted")
    found.answer(workspace, 0, "accepted")
    assert file.read() == both.replace("edge = 4", "edge = 2")
    Suggestions.kept_in(workspace).answer(workspace, 0, "rejected")
    assert file.read() == both
    workspace.write("a.rules", both + "# mine\n")
    with pytest.raises(EditedOutside):
        Suggestions.kept_in(workspace).answer(workspace, 1, "open")


def test_messages_name_controls_in_place_of_flags():
    said = without_flags("Say `--dates day-first`, or `--sheet`")
    assert said == "Say “Dates: day first”, or “Sheet”. That choice is on the Data screen."


@pytest.mark.parametrize("phrase", PHRASES)
def test_each_phrase_is_a_line_of_the_language(phrase):
    states = "state stock in [0, 90]\nstate pain in [0, 9]\nstate weekday: integer in [0, 6]\n"
    states += "state holiday: flag\nstate fever: flag\noutcome sold\noutcome demand\n"
    is_choice = "refer" in phrase or "discharge" in phrase
    action = "actions refer, discharge" if is_choice else "action order in [0, 40]"
    rule = "otherwise -> order = 30" * phrase.startswith("expect")
    assert phrase in exid_rules.parse(f"{states}{action}\n{phrase}\n{rule}").program.source.text


def test_a_pilot_keeps_names_heeds_the_order_of_dates_and_takes_an_export(tmp_path):
    workspace = Workspace.at(tmp_path)
    workspace.add("calls.rules", calls.TIMED)
    workspace.add("log.csv", calls.before().write_csv())
    workspace.choose(reading=ReadOptions(dates="day-first"))
    quick = {"settings": {"steps": 20}, "task": "rules", "rules": "calls.rules", "log": "log.csv"}
    with chdir(tmp_path):
        carry_out(Order(**quick, run="runs/run-1", piloted=None), workspace)
    (pilot := Pilot(workspace, "runs/run-1")).make_plan(0.5, 10, None)
    cases = calls.customers(0, 300).with_columns(date=pl.lit("03/04/2025"), name=pl.lit("Zoë"))
    cases.write_csv(new := tmp_path / "runs" / "new.csv")
    assert pilot.decide(new) == []
    shown = pl.DataFrame(pilot.latest_decisions()).cast({"spend": pl.Float64})
    assert (shown["name"][0], len(shown)) == ("Zoë", 300)
    done = calls.lived(shown.with_columns(pl.col("action").replace("", None)))
    workspace.add("export.csv", done.select("decision_id", "action", "reward").write_csv())
    pilot.check("export.csv")
    assert (pilot.status.recommendation, pilot.status.units) == ("switch", 300)
    with pytest.raises(exid_rules.ExidError, match="under way"):
        pilot.make_plan(0.3, 10, None)


def test_a_pilots_record_trains_the_next_run(tmp_path):
    workspace = Workspace.at(tmp_path)
    workspace.add("shop.rules", shop.RULES.program.source.text)
    workspace.add("shop.csv", shop.shop(30, 0).write_csv())
    quick = {"settings": {"steps": 50}, "task": "rules", "rules": "shop.rules", "log": "shop.csv"}
    with chdir(tmp_path):
        carry_out(Order(**quick, run="runs/run-1", piloted=None), workspace)
        (pilot := Pilot(workspace, "runs/run-1")).make_plan(0.5, 10, None)
        lived = shop.shop(8, 1, days=5)
        lived.select(*pilot.columns_needed(pilot.plan), "step").write_csv("new.csv")
        assert pilot.decide(tmp_path / "new.csv") == []
        pl.read_csv(pilot.record).update(lived, on=["episode", "step"]).write_csv(pilot.record)
        carry_out(Order(**quick, run="runs/run-2", piloted="runs/run-1"), workspace)
    logs = Pilot(workspace, "runs/run-2").training_logs(shop.RULES)
    assert [len(log) for log in logs] == [600, 40]
    assert exid_rules.load_policy(tmp_path / "runs/run-2").record["logs"][1]["files"][:2] == [
        "run-1-record.csv",
        "new.csv",
    ]
