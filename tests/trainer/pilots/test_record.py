"""The ledger, and the record as people really treat it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import exid_rules
from exid_rules import ExidError
from exid_rules.logs.log import LogOptions
from exid_trainer.pilots.record import opened
from tests.trainer.pilots import calls
from tests.trainer.pilots.calls import (
    LOCALES,
    Spreadsheet,
    act,
    customers,
    figures,
    lived,
    look,
    trained,
)


def rows(path="r.csv"):
    return pl.read_csv(path, infer_schema=False).cast({"spend": pl.Float64})


def as_released():
    """The first release kept no ledger, and gave no identifiers."""
    Path("r.csv.ledger").unlink()
    rows().drop("decision_id").write_csv("r.csv")


@pytest.fixture
def truth(write):
    """Three days are in the record. Gives the figures once they are filled in."""
    for day in range(3):
        act(trained(), customers(day))
    found = figures(look(trained(), lived(rows())))
    assert found[:2] == ("switch", 300)
    return found


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("locale", LOCALES)
def test_a_saved_record_reads_the_same_and_a_retry_adds_nothing(truth, locale, is_released):
    as_released() if is_released else None
    sheet = Spreadsheet().fill_in()
    sheet.rows.sort(key=lambda row: row["reward"])
    sheet.save(locale)
    saved = Path("r.csv").read_bytes()
    assert figures(look(trained())) == pytest.approx(truth)
    assert "none was added" in act(trained(), customers(1))[1]
    assert Path("r.csv").read_bytes() == saved
    assert act(trained(), customers(3))[1] == ""
    assert Path("r.csv").read_bytes().startswith(saved)
    assert len(Spreadsheet(locale=locale).rows) == 400
    assert figures(look(trained())) == pytest.approx(truth)


def test_a_retry_gets_the_first_answer_whatever_its_flags(write):
    first, _ = act(trained(), customers(0), explore=0.3)
    again, _ = act(trained(), customers(0).reverse(), share=0.9)
    for name in "arm", "action", "decision_id":
        assert again[name][::-1] == first[name]
    assert len({*first["decision_id"]}) == len(rows()) == 100


def test_the_repeats_in_a_released_record_count_once(truth):
    once = lived(rows()).drop("decision_id")
    later = once.with_columns(pl.col("recorded_at").str.replace(r"^\d{4}", "2999"))
    pl.concat([once, later]).write_csv("old.csv")
    status = look(trained(), "old.csv")
    assert figures(status) == pytest.approx(truth)
    assert "300 repeats" in " ".join(status.warnings)


def test_new_cases_of_one_group_and_day_are_all_recorded(write):
    text = calls.TIMED.replace('episode from "customer"', 'group from "shop"')
    policy = exid_rules.Policy(exid_rules.parse(text))
    for count in 20, 21:
        cases = customers(0, count).with_columns(shop=pl.int_range(count) % 4)
        assert act(policy, cases)[1] == ""
    assert len(rows()) == 41


def test_a_name_that_comes_back_with_other_states_is_recorded_and_named(write):
    run, cases = trained(calls.UNTIMED), customers(0, 20).drop("date")
    first, _ = act(run, cases)
    again, said = act(run, cases.with_columns(pl.col("spend").reverse()))
    assert (again["arm"], len(rows())) == (first["arm"], 40)
    assert "row 0, row 1" in said
    assert "clash" in said


def test_equal_cases_are_told_apart_by_a_kept_column_or_by_being_common(write):
    run = trained(calls.UNTIMED)
    for order in "A1", "A2", "A2":
        act(run, {"customer": [7], "spend": [60], "order": [order]}, keep="order")
    assert rows()["order"].to_list() == ["A1", "A2"]
    unnamed = exid_rules.Policy(exid_rules.parse(calls.UNTIMED.replace("episode from", "#")))
    for spend in [10, 90] * 10, [10, 90] * 8, [10, 90] * 8:
        act(unnamed, {"spend": spend}, "bare.csv", share=1)
    assert len(rows("bare.csv")) == 36


def test_a_second_decision_for_one_step_is_named_as_a_clash(write):
    policy = exid_rules.Policy(exid_rules.parse("state spend\nactions a\notherwise -> a"))
    act(policy, {"episode": [1, 2], "step": [0, 0], "spend": [5, 6]})
    _, said = act(policy, {"episode": [1, 2, 3], "step": [0, 0, 0], "spend": [5, 7, 8]})
    assert "row 1: a clash" in said
    assert rows()["spend"].to_list() == [5, 6, 8]


@pytest.mark.parametrize("is_run", [False, True])
def test_a_name_keeps_its_arm_without_its_zeros(write, is_run):
    policy = trained() if is_run else exid_rules.Policy(trained().rules)
    record, cases = None if is_run else "r.csv", customers(0)
    later = customers(1).with_columns(customer=cases["customer"].cast(pl.Int64))
    assert act(policy, cases, record)[0]["arm"] == act(policy, later, record)[0]["arm"]


def test_a_running_episode_keeps_its_arm_when_the_share_changes(write):
    first, _ = act(trained(), cases := customers(0), share=0.3)
    later, said = act(trained(), cases.with_columns(date=pl.lit("2025-04-01")), share=0.6)
    assert later["arm"] == first["arm"]
    assert "100 episodes kept the arm" in said


def test_labels_that_look_like_formulas_stay_text_and_are_read_back(write):
    text = """state test in {pos from "+ve", neg from "-ve"}
actions cut from "-10%", up from "+10%"
ends if true
if test == pos -> up
otherwise -> cut"""
    policy = exid_rules.Policy(exid_rules.parse(text))
    act(policy, {"episode": ["@u0", "=u1"], "test": ["+ve", "-ve"]}, share=1)
    record = pl.read_csv("r.csv").with_columns(reward=1)
    assert record.select("episode", "test", "action").row(1) == ("'=u1", "'-ve", "'-10%")
    record.write_csv("r.csv")
    for given in "r.csv", record.drop("arm", "decision_id"):
        assert sorted(exid_rules.read_log(given, policy.rules).actions) == [0, 1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_no_byte_that_is_there_changes(write, encoding):
    act(trained(), customers(0, 2).with_columns(name=pl.lit("Zoë")), keep="name")
    saved = write("r.csv", Path("r.csv").read_text("utf-8-sig").encode(encoding)).read_bytes()
    ledger = Path("r.csv.ledger").read_bytes()
    act(trained(), customers(1, 2).with_columns(name=pl.lit("Noël")), keep="name")
    assert Path("r.csv").read_bytes().startswith(saved)
    assert Path("r.csv.ledger").read_bytes().startswith(ledger)
    assert [row["name"] for row in Spreadsheet().rows] == ["Zoë", "Zoë", "Noël", "Noël"]


def test_rows_that_a_save_drops_are_known_and_put_back(truth):
    sheet = Spreadsheet().fill_in()
    act(trained(), customers(3))
    sheet.save("German")
    assert "100 decisions of r.csv.ledger missing from r.csv" in look(trained()).warnings[0]
    assert "100 rows missing from r.csv, and put back" in act(trained(), customers(4))[1]
    Spreadsheet().fill_in().save()
    assert look(trained()).units == 500


def test_the_lock_is_open_to_a_second_user_and_a_read_only_record_is_left_alone(truth):

    with opened("r.csv", trained().rules.program, LogOptions()):
        assert [path.stat().st_mode & 0o666 for path in Path().glob(".*.lock")] == [0o666]
    os.chmod("r.csv", 0o666)
    act(trained(), customers(3))
    assert {path.stat().st_mode & 0o777 for path in Path().glob("r.csv*")} == {0o666}
    os.chmod("r.csv", 0o444)
    with pytest.raises(ExidError, match="read-only"):
        act(trained(), customers(4))
    assert len(rows()) == 400


def test_results_may_come_in_a_workbook_or_an_export(truth):
    done = lived(rows()).reverse()
    book = openpyxl.Workbook()
    for row in done.columns, *done.rows():
        book.active.append(row)
    book.save("filled.xlsx")
    done.select("decision_id", "action", "reward").write_csv("by id.csv")
    Path("elsewhere").mkdir()
    named = done.select(pl.col("customer").cast(pl.Int64), "action", "reward")
    named.write_csv("elsewhere/by name.csv", separator=";", decimal_comma=True)
    calls.before().write_csv("log.csv")
    for given in "filled.xlsx", "by id.csv", ["r.csv", "elsewhere/by name.csv"]:
        assert figures(look(trained(), given)) == pytest.approx(truth)
    log = exid_rules.read_log(["log.csv", "r.csv.ledger", "by id.csv"], trained().rules)
    assert (len(log), log.rewards[300:].sum()) == (600, pytest.approx(done["reward"].sum()))


def test_what_disagrees_with_the_ledger_or_with_itself_is_named(truth):
    done = lived(rows())
    done[0, "arm"] = {"policy": "usual", "usual": "policy"}[done[0, "arm"]]
    done[1, "spend"] = 0.123
    stranger = done[:1].with_columns(decision_id=pl.lit("d" + "0" * 14))
    pl.concat([done, stranger]).write_csv("r.csv")
    status = look(trained())
    assert figures(status) == pytest.approx(truth)
    for words in "this pilot: row 302", "`arm` is not as it was assigned in row 2", "in row 3 of":
        assert words in " ".join(status.warnings)
    done[:1].select("decision_id", reward=5000).write_csv("export.csv")
    status = look(trained(), ["r.csv", "export.csv"])
    assert status.units == 299
    assert "a different one: row 2 of export.csv" in " ".join(status.warnings)
    done.with_columns(reward=pl.lit("much")).write_csv("r.csv")
    with pytest.raises(ExidError, match=r"r\.csv, row 2: `reward` is 'much'"):
        look(trained())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-40], r"ledger, line 4: the ledger is damaged"),
        (lambda data: data.replace(b'"arm"', b'"leg"'), "it has no `arm`"),
        (lambda data: data.replace(b'version":1', b'version":2'), "format 2. Upgrade"),
    ],
)
def test_a_damaged_ledger_is_named_and_the_record_can_stand_in(truth, damage, message):
    lived(rows()).write_csv("r.csv")
    (ledger := Path("r.csv.ledger")).write_bytes(damage(ledger.read_bytes()))
    with pytest.raises(ExidError, match=message):
        look(trained())
    ledger.unlink()
    assert "none was added" in act(trained(), customers(0))[1]
    assert figures(look(trained())) == pytest.approx(truth)


@pytest.mark.skipif(not shutil.which("soffice"), reason="it needs LibreOffice")
def test_a_save_through_libreoffice_loses_nothing(truth, tmp_path):
    lived(rows()).write_csv("r.csv")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    # Read as British, with dates and numbers detected; written with semicolons, in Windows-1252.
    filters = "--infilter=CSV:44,34,76,1,,2057,false,true", "--convert-to"
    saving = "csv:Text - txt - csv (StarCalc):59,34,1", "--outdir", "saved", "r.csv"
    subprocess.run(["soffice", profile, "--headless", *filters, *saving], check=True, timeout=120)
    assert b"\n1;" in Path("saved/r.csv").read_bytes()
    shutil.copy("saved/r.csv", "r.csv")
    assert "none was added" in act(trained(), customers(2))[1]
    assert figures(look(trained())) == pytest.approx(truth)


EVENTS = """time from "when"
group from "customer"
column kind in {order, call, paid}
column value optional
decision when kind == order
state spend = value in [0, 100]
actions wait, ring
action = (if count(kind == call, next 1 d) > 0 then ring else wait)
outcome paid = sum(value where kind == paid, next 2 d)
reward = paid
ends if true
if spend > 50 -> ring
otherwise -> wait
"""


def test_a_log_of_events_has_a_record_of_the_decisions_that_were_still_open(cli, write):
    write("e.rules", EVENTS)
    events = []
    for day in 0, 4, 8:
        cases = customers(day).rows()
        events += [(name, f"{when} 09:00", "order", spend) for name, when, spend in cases]
        names = ["customer", "when", "kind", "value"]
        pl.DataFrame(events, names, orient="row").write_csv("events.csv")
        given = [{"action": None}] * 100
        for _ in range(2 if day else 0):
            flags = "--pilot", 0.5, "--record", "r.csv", "--json"
            given = json.loads(cli("act", "e.rules", "events.csv", *flags).stdout)[-100:]
        for (name, when, spend), answer in zip(cases, given, strict=True):
            action = "call" if answer["action"] == "ring" else "wait"
            events += [(name, f"{when} 10:00", "call", None)] if action == "call" else []
            events += [(name, f"{when} 18:00", "paid", calls.result(name, spend, action))]
    events += [(name, f"{when} 09:00", "paid", 0) for name, when, _ in customers(11, 9).rows()]
    pl.DataFrame(events, names, orient="row").write_csv("events.csv")
    assert len(pl.read_csv("r.csv")) == 200
    status = json.loads(cli("monitor", "e.rules", "events.csv", "r.csv", "--json").stdout)
    assert (status["recommendation"], status["units"]) == ("switch", 200)
    assert status["gain_low"] < 15 < status["gain_high"]
    assert "give the log of events too" in cli("monitor", "e.rules", "r.csv", status=1).stderr


def test_a_part_of_a_record_is_a_log_and_so_are_two_records_end_to_end(truth):
    lived(rows())[:50].write_csv("part.csv")
    assert len(exid_rules.read_log("part.csv", trained().rules)) == 50
    Path("other").mkdir()
    act(trained(), customers(3), "other/r.csv")
    lived(pl.concat([rows(), rows("other/r.csv")])).write_csv("both.csv")
    assert look(trained(), "both.csv").units == 400


def test_a_log_that_only_counts_its_episodes_alike_is_not_taken_for_results(write):
    run = trained(calls.UNTIMED)
    act(run, cases := customers(0).drop("date"))
    lived(rows()).write_csv("r.csv")
    other = lived(cases.with_columns(pl.col("spend").reverse(), action=None))
    other.write_csv("log.csv")
    assert len(exid_rules.read_log(["r.csv", "log.csv"], run.rules)) == 200
    other.drop("reward").write_csv("log.csv")
    with pytest.raises(ExidError, match="no column `reward`"):
        exid_rules.read_log(["r.csv", "log.csv"], run.rules)


@pytest.mark.parametrize("lines", [0, 1])
def test_a_record_that_was_emptied_is_written_again(truth, lines):
    whole = Path("r.csv").read_text().splitlines(keepends=True)
    Path("r.csv").write_text("".join(whole[:lines]))
    assert "300 rows missing" in act(trained(), customers(0))[1]
    assert Path("r.csv").read_text() == "".join(whole)


@pytest.mark.parametrize(
    ("line", "stamps"),
    [
        ('"d", "c" zone "Europe/Berlin"', {"d": ["30.03.2025"] * 2, "c": ["01:30", "03:30"]}),
        ('"d", "c"', {"d": ["2025-03-30"] * 2, "c": ["1:30 PM", "3:30 PM"]}),
        ('"d"', {"d": ["2025-03-30T23:30:00.250-05:00", "2025-03-31T01:00:00-05:00"]}),
        ('"d" zone "Asia/Kolkata"', {"d": [1743300000, 1743303600]}),
    ],
)
def test_the_ledger_keeps_the_instant_and_the_local_clock(write, line, stamps):
    text = calls.UNTIMED + f"time from {line}\nstate clock = hour(time)"
    policy = exid_rules.Policy(exid_rules.parse(text))
    act(policy, cases := pl.DataFrame({"customer": [1, 2], "spend": 5} | stamps), share=1)
    lived(rows()).with_columns(d=pl.lit("####")).write_csv("r.csv")
    plain = lived(cases.with_columns(action=None))
    found, wanted = (exid_rules.read_log(each, policy.rules) for each in ("r.csv", plain))
    assert found.minutes.tolist() == wanted.minutes.tolist()
    assert found.states.tolist() == wanted.states.tolist()


def test_columns_that_flags_name_are_joined_too(cli, write):
    write("a.rules", calls.UNTIMED.replace("episode from", "#"))
    customers(0).write_csv("new.csv")
    named = "--episode", "customer", "--action", "Did"
    cli("act", "a.rules", "new.csv", "--pilot", 0.5, "--record", "r.csv", *named)
    done = lived(rows().rename({"Did": "action"}))
    done.select("decision_id", DID="action", Loss=-pl.col("reward")).write_csv("export.csv")
    result = cli("monitor", "a.rules", "export.csv", *named, "--cost", "Loss", "--json")
    assert json.loads(result.stdout)["gain"] == pytest.approx(15, abs=7)
