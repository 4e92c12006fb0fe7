"""What is made of a run: whether it is out of date, its rules, and its decisions."""

import io
import os
import shutil

import openpyxl
import polars as pl
import pytest

import exid_rules
from exid_rules.core.errors import ExidError
from exid_trainer.workbench import cases
from exid_trainer.workbench.messages import about_cases
from exid_trainer.workbench.overview import Overview
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.proposal import (
    RULES_ALONE,
    Proposal,
    policy_of,
    shortfall_of,
    usual_decider,
)
from exid_trainer.workbench.provenance import goal_and_log_of, outdated
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.todays_cases import FORBIDDEN, Cases
from exid_trainer.workbench.workspace import Workspace
from tests.trainer.pilots import calls, shop
from tests.trainer.workbench.folders import drop, work

RUN = "runs/run-1"
RULES = """\
state spend in [0, 100]
actions wait, call
outcome sales
ends if true
let price = 5
reward = sales - price * (action == call)
action depends on nothing

if spend > 20 -> call

never call if spend > 98
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A call pays from a spend of 50."""
    workspace = Workspace.at(tmp_path_factory.mktemp("trained"))
    log = calls.customers(0, 300).with_columns(action=pl.Series(["wait", "call"] * 150))
    sales = 10 * ((log["action"] == "call") & (log["spend"] > 50)).cast(int) + log["spend"] % 1
    workspace.add("calls.csv", log.drop("date").with_columns(sales=sales).write_csv())
    workspace.add("calls.rules", RULES)
    work(workspace, "auto", steps=50)
    return workspace


@pytest.fixture
def folder(trained, tmp_path):
    return Workspace.at(shutil.copytree(trained.root, tmp_path / "copy"))


def test_a_run_is_out_of_date_by_what_the_files_mean_and_not_by_their_times(folder):
    run = folder.run(RUN)
    folder.write("calls.rules", f"# A note\n{RULES}expect spend = 30 -> call\n")
    assert outdated(folder, run) == []
    folder.write("calls.rules", RULES.replace("> 20", "> 25"))
    times = (path := folder.path("calls.csv")).stat()
    folder.write("calls.csv", path.read_text().replace("wait", "call", 1))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert outdated(folder, run) == ["calls.rules has changed", "calls.csv has changed"]
    with pytest.raises(ExidError, match="no longer as this run saw it"):
        cases.overruled_cases(folder, run, 1)


def test_gains_compare_only_for_one_goal_and_log_and_runs_keep_their_order(folder):
    folder.write("calls.rules", RULES.replace("> 20", "> 25"))
    work(folder)
    folder.write("calls.rules", RULES.replace("price = 5", "price = 6"))
    work(folder)
    folder.write("calls.rules", RULES)
    folder.write("calls.csv", pl.read_csv(folder.path("calls.csv")).head(200).write_csv())
    work(folder)
    shutil.copytree(folder.path(RUN), folder.path("runs/run-10"))
    os.utime(folder.path("runs/run-10/manifest.json"), (0, 0))
    assert folder.runs() == ["runs/run-10", "runs/run-4", "runs/run-3", "runs/run-2", RUN]
    _, shorter, dearer, second, first = (goal_and_log_of(folder.run(n)) for n in folder.runs())
    assert (first == second, len({first, dearer, shorter})) == (True, 3)


def test_edited_rules_are_judged_again_and_adopted_beside_a_later_limit(folder):
    proposal, file = Proposal(folder, RUN), RuleFile.chosen_in(folder)
    proposal.start_again()
    assert (proposal.is_edited, proposal.is_adopted, "#>" in proposal.text) == (False, False, False)
    stored = proposal.run.summary["readable"]["gain"]
    assert proposal.judged().outcome.gain[0] == pytest.approx(stored)
    first = proposal.text.index("\n", proposal.text.index("# Replaced"))
    edited = f"{proposal.text[:first]}\nif spend > 75 -> wait{proposal.text[first:]}"
    folder.write(proposal.file.name, edited)
    brief = proposal.judged()
    # A quarter of the cases lose the 5 that a call gains.
    assert brief.outcome.gain[0] == pytest.approx(stored - 1.25, abs=0.3)
    assert brief.advice[0]["when"] == ["spend is over 75"]

    folder.write(file.name, RULES.replace("> 20", "> 21"))
    with pytest.raises(ExidError, match="has changed since this run"):
        proposal.adopt()
    folder.write(file.name, later := RULES.replace("> 98", "> 90"))
    proposal.adopt()
    assert file.read() == edited.replace("> 98", "> 90")
    assert (proposal.is_adopted, usual_decider(folder)) == (True, RULES_ALONE)
    assert file.history.versions()[1].text == later
    folder.write(proposal.file.name, edited.replace("> 75", "> 80"))
    assert not proposal.is_adopted
    proposal.adopt()
    assert file.read() == edited.replace("> 98", "> 90").replace("> 75", "> 80")
    # One more edit, on the Rules screen, does not hand the decisions back to the run.
    folder.write(file.name, file.read().replace("> 80", "> 85"))
    assert usual_decider(folder) == RULES_ALONE


def test_adopting_a_runs_own_rules_leaves_it_up_to_date(folder):
    Proposal(folder, RUN).adopt()
    assert (outdated(folder, folder.run(RUN)), usual_decider(folder)) == ([], RUN)


def test_the_check_of_a_later_log_follows_that_log(folder):
    rows, pilot = pl.read_csv(folder.path("calls.csv")), Pilot(folder, RUN)
    folder.write("later.csv", rows.head(100).write_csv())
    pilot.check("later.csv")
    folder.write("later.csv", rows.head(200).write_csv())
    assert "has not been checked" in pilot.warning()
    pilot.check_again()
    assert (pilot.warning(), pilot.status.transitions) == (None, 200)


def decided(folder, run, text):
    with folder.borrowing("today.csv") as path:
        path.write_text(text, "utf-8")
        return Cases(folder, policy_of(folder, run), path).decide(run)


def test_each_decision_stands_beside_its_name_and_text_stays_text(folder):
    found = decided(folder, RULES_ALONE, "Name,spend\n=1+1,70\n<b>Zoë</b>,10\nCy,99\n")
    assert [row[: found.for_staff] for row in found.rows] == [
        ["=1+1", "call", "Rule 1: spend is over 20"],
        ["<b>Zoë</b>", "decide as usual", "No rule applies"],
        ["Cy", "wait", "The limits leave no other choice. Limit: never call if spend is over 98"],
    ]
    assert found.matching("zoë USUAL") == found.rows[1:2]
    assert "&lt;b&gt;Zoë" in found.page([])
    cell = openpyxl.load_workbook(io.BytesIO(found.workbook(["A note"])))["Decisions"]["A2"]
    assert (cell.value, cell.data_type, found.warning(folder)) == ("=1+1", "s", None)
    folder.write("calls.rules", RULES.replace("> 20", "> 25"))
    assert "Out of date" in found.warning(folder)


def test_a_blank_or_a_value_out_of_range_is_told_beside_the_decision(folder):
    folder.write("calls.rules", RULES.replace("100]", "100] optional").replace("> 98", "< 5"))
    found = decided(folder, RULES_ALONE, "Name,spend\nAnn,700\nBob,\n")
    assert [row[2].rpartition(". ")[2] for row in found.rows] == [
        "Outside its range: spend",
        "Blank: spend",
    ]


def test_a_case_that_the_limits_leave_no_action_is_named_with_what_to_do(folder):
    folder.write("calls.rules", f"{RULES}never wait if spend > 100\n")
    with pytest.raises(ExidError) as refusal:
        decided(folder, RULES_ALONE, "Name,spend\nAnn,70\nBob,700\n")
    assert about_cases(folder.shortened(refusal.value)).startswith(
        "today.csv, row 3: the limits leave no action. Correct that row"
    )


def test_a_typed_case_gets_the_reason_that_staff_would(folder):
    run, (row,) = folder.run(RUN), decided(folder, RUN, "Name,spend\nAnn,70\n").rows
    found = cases.answer(run, cases.read_case(run.rules.schema, {"spend": "70"}))
    assert ([found.action, found.why], found.why[:5]) == (row[1:3], "Rule ")


def test_a_decision_that_a_later_limit_forbids_is_not_handed_out(folder):
    folder.write("calls.rules", f"{RULES}never call if spend > 80\n")
    rows = decided(folder, RUN, "Name,spend\nAnn,70\nBob,90\n").rows
    assert [row[1] for row in rows] == ["call", FORBIDDEN]
    assert rows[1][2] == "The rule file now says: never call if spend is over 80"


def test_a_budget_is_held_and_a_case_that_it_does_not_reach_is_told_so(folder):
    folder.write("calls.rules", f"{RULES}budget (action == call) <= 1 per 2 cases\n")
    rows = decided(folder, RULES_ALONE, "Name,spend\nAnn,70\nBob,90\n").rows
    assert sorted(row[1:3] for row in rows) == [
        ["call", "Rule 1: spend is over 20"],
        ["wait", "The budget does not reach this case"],
    ]


def test_a_case_that_gets_no_decision_is_named(folder):
    Overview(folder).choose("drop_missing", True)
    found = decided(folder, work(folder), "Name,spend\nAnn,70\nBob,\n")
    assert "1 row got no decision: see row 3 of today.csv" in found.warnings


def test_one_unreadable_case_does_not_hold_up_the_others(workspace):
    today = "Name,x,kind,Done\nAnn,2,old,\nBob,2,antique,\nCy,9,new,\n"
    found = decided(workspace, RULES_ALONE, today)
    assert [row[:2] for row in found.rows] == [["Ann", "stop"], ["Cy", "go"]]
    assert found.warnings == [
        "1 row got no decision: see row 3 of today.csv",
        "Row 3: `kind` is 'antique', which the rules do not know. It can be old or new",
    ]
    for mostly_bad in today.replace("2,old", "2,odd"), "Name,x,kind\nBob,2,antique\n":
        with pytest.raises(ExidError):
            decided(workspace, RULES_ALONE, mostly_bad)


def test_an_unreadable_case_holds_up_those_that_share_its_budget(folder):
    folder.write("calls.rules", f"{RULES}budget (action == call) <= 1 per 2 cases\n")
    with pytest.raises(ExidError, match="row 3"):
        decided(folder, RULES_ALONE, "Name,spend\nAnn,70\nBob,lots\nCy,80\n")


def test_a_card_that_lacks_the_policys_gain_is_warned_of(folder):
    run = folder.run(RUN)
    assert (shortfall_of(run), shortfall_of(policy_of(folder, RULES_ALONE))) == (None, None)
    run.summary["readable"] |= {"is_policy": False, "recommendation": "stay", "changed": 0.0}
    assert "changes no logged decision" in shortfall_of(run)
    run.summary["readable"] |= {"recommendation": "pilot", "changed": 0.2}
    assert "is not shown to gain" in shortfall_of(run)
    run.summary["readable"] |= {"is_policy": True}
    assert shortfall_of(run) is None


def test_a_pilot_keeps_names_heeds_the_order_of_dates_and_takes_an_export(empty, tmp_path):
    empty.add("calls.rules", calls.TIMED)
    empty.add("log.csv", calls.before().write_csv())
    (pilot := Pilot(empty, work(empty))).make_plan(0.5, 10, None)
    new = calls.customers(0, 300).with_columns(date=pl.lit("03/04/2025"), name=pl.lit("Zoë"))
    new.write_csv(path := tmp_path / "new.csv")
    with pytest.raises(ExidError, match="day-first"):
        pilot.decide(path)
    Overview(empty).choose("dates", "day-first")
    found = pilot.decide(path)
    shown = pl.DataFrame(found.rows, found.headings, orient="row", infer_schema_length=None)
    assert (shown["name"][0], len(shown), found.warnings) == ("Zoë", 300, [])
    assert shown.filter(arm="usual")["Reason"].unique().to_list() == ["Drawn for today's practice"]
    actions = pl.col("Decision").replace("decide as usual", None)
    done = calls.lived(shown.with_columns(action=actions).cast({"spend": pl.Float64}))
    drop(empty, "export.csv", done.select("decision_id", "action", "reward").write_csv())
    pilot.check_again()
    assert (pilot.status.recommendation, pilot.status.units) == ("switch", 300)
    assert not pilot.is_unchecked
    empty.write("export.csv", done.select("decision_id", "action", reward=0).write_csv())
    assert "has not been checked" in pilot.warning()
    with pytest.raises(ExidError, match="under way"):
        pilot.make_plan(0.3, 10, None)


def test_a_pilots_record_trains_the_next_run(empty, tmp_path):
    empty.add("shop.rules", shop.RULES.program.source.text)
    empty.add("shop.csv", shop.shop(30, 0).write_csv())
    (pilot := Pilot(empty, work(empty, steps=50))).make_plan(0.5, 10, None)
    lived, record = shop.shop(8, 1, days=5), empty.path(pilot.record)
    lived.select(*pilot.columns_needed(pilot.plan), "step").write_csv(tmp_path / "new.csv")
    assert pilot.decide(tmp_path / "new.csv").warnings == []
    pl.read_csv(record).update(lived, on=["episode", "step"]).write_csv(record)
    later = Pilot(empty, work(empty, piloted=RUN, steps=50))
    assert [len(log) for log in later.training_logs()] == [600, 40]
    assert exid_rules.load_policy(later.folder).record["logs"][1]["files"][0] == "run-1-record.csv"
    assert later.warning() is None
    pl.read_csv(record).head(30).write_csv(record)
    assert "run-1-record.csv has changed" in later.warning()
