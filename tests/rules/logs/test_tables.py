"""Tables as people save and type them."""

import csv
import io

import numpy as np
import pytest

import exid_rules
from exid_rules import ExidError, read_log

RULES = exid_rules.parse("""
state heat in [0, 5000] from "Température (°C)"
state meal in {lunch, late from "after meal", none}
state open: flag
actions sell = -1, hold = 0, buy = 1
""")
ROWS = [
    ["episode", "Température (°C)", "meal", "open", "action", "reward", "terminated", "note"],
    ["a", "1234.5", "lunch", "1", "sell", "-0.25", "0", "x, y; z"],
    ["a", "0.125", "after meal", "0", "buy", "1", "0", ""],
    ["a", "7", "none", "1", "hold", "2.5", "1", "two\nlines"],
]


def table(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def each_cell(change, rows=ROWS):
    return [[change(cell) for cell in row] for row in rows]


def swapped(**cells):
    return each_cell(lambda cell: cells.get(cell, cell))


def with_cell(row, column, text):
    rows = each_cell(str)
    rows[row][column] = text
    return rows


COMMAS = each_cell(lambda cell: cell.replace(".", ","))
SAME = {
    "clean": table(),
    "byte order mark": table().encode("utf-8-sig"),
    "UTF-16 with tabs": table(delimiter="\t").encode("utf-16"),
    "Windows-1252": table().encode("cp1252"),
    "CRLF": table(lineterminator="\r\n"),
    "CR": table().replace("\n", "\r"),
    "no final newline": table().rstrip(),
    "semicolons": table(delimiter=";"),
    "pipes": table(delimiter="|"),
    "decimal commas": table(COMMAS, delimiter=";"),
    "quoted decimal commas": table(COMMAS),
    "thousands commas": table(swapped(**{"1234.5": "1,234.5"})),
    "thousands points": table(COMMAS, delimiter=";").replace("1234", "1.234"),
    "thousands spaces": table(COMMAS, delimiter=";").replace("1234", "1\u202f234"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "upper case": table(each_cell(str.upper)),
    "stray spaces": table(each_cell(lambda cell: f" {cell}\u00a0")),
    "a title": "Export of March, all units\nreward in euros\n\n" + table(),
    "a separator hint": "sep=;\n" + table(delimiter=";"),
    "empty rows": table([ROWS[0], [], ROWS[1], [""] * 8, *ROWS[2:], [], []]),
    "a repeated header": table([*ROWS[:2], ROWS[0], *ROWS[2:]]),
    "reversed columns": table([row[::-1] for row in ROWS]),
    "an unnamed index": table([[str(n or ""), *row] for n, row in enumerate(ROWS)]),
    "trailing separators": table([[*row, "", ""] for row in ROWS]),
    "words for flags": table(
        [ROWS[0]]
        + [
            [*r[:3], "yes" if r[3] == "1" else "No", *r[4:6], str(r[6] == "1"), r[7]]
            for r in ROWS[1:]
        ]
    ),
    "codes for names": table(swapped(sell="-1", buy="1.0", hold="0", lunch="0")),
    "declared names for labels": table(swapped(**{"after meal": "late"})),
    "other spellings of numbers": table(swapped(**{"-0.25": "−.25", "7": "+7E0"})),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_way_a_table_is_saved_changes_nothing(content, write):
    log = read_log(write("log.csv", content), RULES)
    assert log.states.tolist() == [[1234.5, 0, 1], [0.125, 1, 0], [7, 2, 1]]
    assert log.next_states[:2].tolist() == log.states[1:].tolist()
    assert (log.actions.tolist(), log.rewards.tolist()) == ([0, 2, 1], [-0.25, 1, 2.5])
    assert log.terminated.tolist() == [False, False, True]
    assert log.rows_read == len(log) + sum(log.left_out.values())


REFUSED = [
    (table(with_cell(2, 1, "warm")), "row 3: `Température (°C)` is 'warm', which is not a number"),
    (table(with_cell(2, 1, "inf")), "row 3: `Température (°C)` is inf"),
    (table(with_cell(2, 5, "1e99")), "row 3: `reward` is 1e+99"),
    (table(with_cell(2, 5, "12%")), "row 3: `reward` is '12%'"),
    (table(with_cell(1, 2, "dinner")), "row 2: `meal` is 'dinner', which is not declared"),
    (table(with_cell(1, 2, "7")), "row 2: `meal` is 7, which is not declared"),
    (table(with_cell(3, 4, "2")), "row 4: `action` is 2, which is not declared"),
    (table(with_cell(3, 4, "hodl")), "Did you mean 'hold'?"),
    (table(with_cell(3, 6, "maybe")), "row 4: `terminated` is 'maybe', but a flag"),
    (table(with_cell(2, 5, "1,5")), "row 3: `reward` is 1,5, but `Température (°C)` is 1234.5"),
    ("Title\n\n" + table(with_cell(2, 0, "")), "row 5: `episode` is missing"),
    (table(with_cell(0, 5, "rewards")), "there is no column `reward`. Is it `rewards`?"),
    (table(with_cell(0, 7, "Reward")), "columns 6 and 8 are all called `reward`"),
    (table().replace("0.125", "0,125").replace("1,0,\n", "1,0,n\n"), "row 3: there are more cells"),
    (table().replace("buy,1,0,", 'buy,1,0,5" pipe'), 'row 3: a `"` is not closed'),
    (table(ROWS[:1]), "the log has no rows"),
    ("\n\n", "the file is empty"),
    (b"PK\x03\x04\0\0", "not a text file"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_fault_is_named_with_its_file_and_place(content, message, write):
    with pytest.raises(ExidError, match=r"^log\.csv") as caught:
        read_log(write("log.csv", content), RULES)
    assert message in str(caught.value)


@pytest.mark.parametrize("blank", ["", "NA", "NaN", "null", "#N/A"])
@pytest.mark.parametrize("column", [1, 2, 3, 4, 5])
def test_a_missing_value_is_an_error_unless_rows_may_be_dropped(blank, column, write):
    path = write("log.csv", table(with_cell(1, column, blank)))
    with pytest.raises(ExidError, match=r"row 2: `.*` is missing.*--drop-missing"):
        read_log(path, RULES)
    log = read_log(path, RULES, drop_missing=True)
    assert (log.rewards.tolist(), log.left_out) == ([1, 2.5], {"with a missing value": 1})


@pytest.mark.parametrize(("separator", "mark"), [(";", "."), (";", ","), ("\t", ",")])
def test_a_mark_that_could_be_either_is_asked_about(separator, mark, write):
    rules = exid_rules.parse("state x\nactions a")
    rows = [["x", "action", "reward", "terminated"], [f"1{mark}234", "a", "1", "1"]]
    path = write("log.csv", table(rows, delimiter=separator))
    with pytest.raises(ExidError, match=r"row 2: `x` is 1.234, whose mark could be.*--decimal"):
        read_log(path, rules)
    assert read_log(path, rules, decimal=mark).states[0, 0] == np.float32(1.234)
    assert read_log(path, rules, decimal=".,".replace(mark, "")).states[0, 0] == 1234


def test_labels_that_are_numbers_are_not_confused_with_codes(write):
    rules = exid_rules.parse('state x\nactions slow from "1", fast from "2"')
    header = "x,action,reward,terminated\n"
    assert read_log(write("a.csv", header + "0,1,0,0\n0,2.0,0,1"), rules).actions.tolist() == [0, 1]
    with pytest.raises(ExidError, match="row 2: `action` is '0'"):
        read_log(write("b.csv", header + "0,0,0,1"), rules)


def test_other_columns_can_be_named(write):
    path = write("log.csv", table(swapped(episode="Unit", action="Did", reward="Paid")))
    log = read_log(path, RULES, action="did", cost="paid", episode="unit")
    assert log.rewards.tolist() == [0.25, -1, -2.5]
    with pytest.raises(ExidError, match="`open` cannot be both a state and the reward"):
        read_log(path, RULES, action="did", reward="open")


def test_a_column_that_looks_like_an_end_flag_is_not_passed_over(write):
    with pytest.raises(
        ExidError, match=r"`Done` is not read.*`outcome done: flag` and `ends if done`"
    ):
        read_log(write("log.csv", table(swapped(terminated="Done"))), RULES)
    rules = exid_rules.parse(RULES.program.source.text + "outcome done: flag\nends if done")
    assert read_log("log.csv", rules).terminated.tolist() == [False, False, True]


def test_numeric_actions_have_a_column_each(write):
    rules = exid_rules.parse("state x\naction dose in [0, 9]\naction n: integer in [0, 3]")
    path = write("log.csv", "n,x,dose,reward,terminated\n2,0,1.5,0,1")
    assert read_log(path, rules).actions.tolist() == [[1.5, 2]]


def test_a_missing_file_is_named(write):
    with pytest.raises(ExidError, match=r"nowhere\.csv: No such file"):
        read_log("nowhere.csv", RULES)


def test_a_named_step_column_puts_a_newest_first_log_in_order(write):
    rules = exid_rules.parse("state x\nactions a")
    path = write("log.csv", "Day,x,action,reward\n13,30,a,0\n12,20,a,0\n11,10,a,0")
    with pytest.raises(ExidError, match='`step from "Day"`'):
        read_log(path, rules)
    log = read_log(path, rules, step="day")
    assert np.c_[log.states, log.next_states].tolist() == [[10, 20], [20, 30]]
    assert not log.trusts_row_order


def test_surprises_far_down_a_plain_file_are_noticed(write):
    top = "Température (°C),meal,open,action,reward\n" + "1.5,lunch,1,sell,2\n" * 20_000
    log = read_log(write("log.csv", top + '"1,234.5",none,yes,buy,3\n1,none,0,buy,0'), RULES)
    assert (log.states[-1].tolist(), log.actions[-1]) == ([1234.5, 2, 1], 2)
    for last in "1,none,0,buy,0,5", "1,none,0,buy,0,,5", "1,none,0,bye,0", "1,none":
        with pytest.raises(ExidError, match="row 20002"):
            read_log(write("log.csv", top + last), RULES)
