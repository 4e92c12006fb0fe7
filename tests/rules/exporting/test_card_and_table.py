"""The card and the look-up table, from rule files."""

import csv
import json
from base64 import b64decode
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from bs4 import BeautifulSoup

import exid_rules
from exid_rules import Policy
from exid_rules.exports.lookup import LookupTable
from exid_rules.exports.sentences import Sentences

HOSTILE = "=1+1 <script>alert(1)</script> {{ 7 * 7 }}"
WARD = f"""state occupied: integer in [0, 12] from "{HOSTILE}"
state fever in [35, 42] optional from "Temp (°C)"
state kind in {{planned, urgent from "A&E"}}
state weekend: flag
actions divert from "Send on", admit
param room = 6 in [2, 10]
never admit if occupied >= 12
if kind == urgent or fever > 38.5 -> admit
if occupied < room -> admit
"""


def sentences(text):
    states = "state x in [0, 24] cyclic\nstate y in [0, 9]\nstate on: flag\nactions a, b\n"
    return Sentences(exid_rules.parse(states + text).program)


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("3 > y and not on", ["y is under 3", "on is no"]),
        ("1 <= y < 3", ["y is 1 or more, and under 3"]),
        ("22 <= x < 5", ["x is 22 or more, or under 5"]),
        ("not (y > 2 or on)", ["(y is 2 or less and on is no)"]),
        ("y not in {1, 2}", ["y is not 1 or 2"]),
        ("max(x, 2 * y) - 1 >= y", ["the highest of (x; 2 × y) − 1 is y or more"]),
    ],
)
def test_conditions_in_words(condition, words):
    assert sentences(f"if {condition} -> a").rules == [(words, "a")]


def test_a_case_that_falls_through_a_block_does_not_reach_its_else():
    found = sentences("if on {\nif y > 2 -> a\n}\nelse -> b").rules
    assert found == [(["on is yes", "y is over 2"], "a"), (["on is no"], "b")]


def test_remembered_states_are_explained():
    text = "state rest = steps_since(action == a) in [1, 50] else 50\nlet tired = rest < 3\n"
    assert sentences(f"{text}if tired -> b").terms == {
        "rest": "the steps since the last one on which action is a (1 for the step just before)"
        ". With none, 50",
        "tired": "rest is under 3",
    }


def test_the_card_speaks_as_the_log_does_and_prints_on_one_page(cli, write, browser):
    cli("export", write("ward.rules", WARD), "--card", "card.html")
    soup = BeautifulSoup(Path("card.html").read_text(encoding="utf-8"), "html.parser")
    assert [[cell.text for cell in row("td")[1:]] for row in soup.select("#rules tr")[1:]] == [
        ["(kind is A&E, or Temp (°C) is over 38.5)", "admit"],
        [f"{HOSTILE} is under 6", "admit"],
        ["if no rule applies", "decide as usual"],
    ]
    assert soup.select("#limits td")[1].text == "never admit"
    assert not soup.select("script")
    browser.get(Path("card.html").resolve().as_uri())
    assert b"/Count 1\n" in b64decode(browser.print_page())


def test_a_table_of_threshold_rules_is_exact_and_leaves_out_what_they_ignore(cli, write):
    write("ward.rules", WARD)
    said = json.loads(cli("export", "ward.rules", "--table", "t.csv", "--json").stdout)
    first, *rows = csv.reader(Path("t.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (said["differs"], said["rows"], len(rows)) == (0, 18, 18)
    assert sorted(first) == sorted([f"'{HOSTILE}", "Temp (°C)", "kind", "action"])
    cells = {frozenset(row[:-1]): row[-1] for row in rows}
    assert cells[frozenset(["6 to 11", "up to 38.5", "planned"])] == "decide as usual"
    assert cells[frozenset(["6 to 11", "blank", "A&E"])] == "admit"
    assert cells[frozenset(["12", "over 38.5", "A&E"])] == "Send on"
    cli("export", "ward.rules", "--table", "t.xlsx")
    (heading,) = (
        cell for cell in openpyxl.load_workbook("t.xlsx")["Table"][1] if "=" in cell.value
    )
    assert (heading.value, heading.data_type) == (HOSTILE, "s")


def test_a_limit_that_the_bands_cannot_settle_stands_on_every_row():
    rules = exid_rules.parse(
        "state last in [0, 10]\naction dose in [0, 20]\n"
        "never dose > last + 3\notherwise -> dose = 9"
    )
    first, *rows = (table := exid_rules.lookup_table(Policy(rules))).rows
    assert first == ["last", "dose", "limits, which come first"]
    assert {row[2] for row in rows} == {"dose never over last + 3"}
    assert (np.diff([row[1] for row in rows]) >= 0).all()
    assert 0 < table.differs < 0.03


def test_nothing_is_written_unless_all_can_be(cli, write):
    write("ward.rules", WARD)
    assert "--card" in cli("export", "ward.rules", status=2).stderr
    failed = cli("export", "ward.rules", "--card", "c.html", "--table", "t.doc", status=1)
    assert ".csv or .xlsx" in failed.stderr
    cli("export", "ward.rules", "--sql", "ward.rules", "--overwrite", status=2)
    assert [each.name for each in Path().iterdir()] == ["ward.rules"]


@pytest.mark.parametrize(("gives_up", "said"), [(0.2, "gives up 0.2 ±"), (-0.2, "gains 0.2 ±")])
def test_rounding_that_helps_is_called_a_gain(gives_up, said):
    assert said in LookupTable([], 0.1, [], gives_up, 0.3).sentence
