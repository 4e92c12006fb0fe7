import json

import pytest

import exid_rules
from exid_rules.runtime.folder import Run
from tests.support.rules import HEADER
from tests.support.searching import WAYS

RULE = "if x < 0.01 -> left\n"


@pytest.fixture(params=WAYS)
def diffed(request, cli, write):
    def run(old, new, *more, status):
        write("old.rules", old)
        write("new.rules", new)
        with request.param():
            result = cli("diff", "old.rules", "new.rules", *more, "--json", status=status)
        return json.loads(result.stdout)

    return run


def test_another_wording_is_equivalent(diffed):
    old = HEADER + "if x < 0 { if y < 0 -> left\n otherwise -> right }"
    new = HEADER + "let low = not y >= 0\nif x < 0 and not low -> right\nif 0 > x -> left"
    assert diffed(old, new, status=0)["exact"]
    assert not diffed(HEADER + "if x + y < 0 -> left", HEADER + "if x < -y -> left", status=0)[
        "exact"
    ]


def test_three_cents_in_a_million_are_a_difference(diffed):
    text = "state sum in [0, 9e6]\nactions no, yes\nnever yes if sum > 1000000\notherwise -> yes"
    result = diffed(text, text.replace("1000000", "1000000.03"), status=1)
    assert [each["state"] for each in result["differences"]] == [{"sum": 1000000.015}]


def test_one_float32_value_is_a_difference(diffed):
    result = diffed(HEADER + RULE, HEADER + RULE.replace("<", "<="), status=1)
    assert result["differences"] == [
        {"state": {"x": 0.01}, "old": "uncovered", "new": "left (line 4)"}
    ]


@pytest.mark.parametrize(
    ("line", "said"), [("never right if y > 0.9", "forbids right"), ("ends if y > 0.9", "ends")]
)
def test_limits_and_endings_count(diffed, line, said):
    first, *_ = diffed(HEADER + RULE, HEADER + RULE + line, status=1)["differences"]
    assert first["new"].endswith(said)
    assert first["state"]["y"] > 0.9


def test_declarations_are_matched_by_name_and_their_changes_listed(diffed):
    new = "state z: flag\nstate x in [-2, 1]\nactions right, left\n"
    changes = diffed(HEADER + RULE, new + RULE, status=0)["declarations"]
    assert "`actions left, right` is now `actions right, left`" in changes
    assert len(changes) == 5
    result = diffed(HEADER + RULE, new + "if -1 <= x < 0.01 -> left", status=1)
    assert result["differences"][0]["state"]["x"] < -1


def test_a_name_that_changes_its_kind_is_refused(diffed):
    new = "state x in [-1, 1]\nlet y = x\nactions left, right\nif y < 0 -> left"
    assert "`y` is a different kind" in diffed(HEADER + "if y < 0 -> left", new, status=1)["error"]


def test_a_log_counts_the_rows_that_change_even_out_of_range(diffed, write):
    write("log.csv", "x,y\n0,0\n-5,0\n0.5,0\n-7,0\n")
    new = HEADER + "if -1 <= x < 0.01 -> left"
    assert diffed(HEADER + RULE, new, status=0)["equivalent"]
    log = diffed(HEADER + RULE, new, "log.csv", status=1)["log"]
    assert log == {"rows": 4, "changed": 2, "changed_rows": [3, 5]}


def test_no_proof_is_no_success(diffed):
    power = " * ".join("x" * 20)
    result = diffed(HEADER + f"if {power} < 2 -> left", HEADER + "otherwise -> left", status=1)
    assert (result["equivalent"], result["differences"]) == (None, [])


GRID = "x,y\n" + "".join(f"{x / 10},{y / 10}\n" for x in range(-10, 10) for y in range(-10, 10))


@pytest.fixture
def contrasted(cli, write):
    """Saves each file as a run whose policy is its rules."""

    def run(old, new, *more, status):
        write("log.csv", GRID)
        for name, text in {"old": old, "new": new}.items():
            Run(exid_rules.parse(text), record={"summary": {}}).save(name, overwrite=True)
        return cli("diff", "old", "new", *more, status=status)

    return run


def test_two_runs_are_compared_by_the_names_of_their_actions(contrasted):
    old = HEADER + "if x < 0 -> left\notherwise -> right"
    swapped = old.replace("left, right", "right = 7, left = 3")
    assert "alike on 400 logged rows" in contrasted(old, swapped, "log.csv", status=0).stdout
    new = swapped.replace("x < 0", "x < 0 and y < 0.5")
    found = json.loads(contrasted(old, new, "log.csv", "--json", status=1).stdout)
    rows = [2 + 20 * x + y for x in range(10) for y in range(15, 20)]
    assert found["log"] == {"rows": 400, "changed": 50, "changed_rows": rows}
    where = {"condition": "y >= 0.5 and x < 0", "share": 1, "rate": 1}
    change = {"change": "from left to right", "rows": 50, "by": None, "where": where}
    assert found["changes"] == [change]
    (example,) = found["examples"]
    assert (example["row"], example["state"]) == (17, {"x": -1, "y": 0.5})
    assert (example["new"], example["new_why"]) == ("right", "follows line 5")


def test_numbers_differ_only_past_the_tolerance_of_advice(contrasted):
    header = "state x in [-1, 1]\naction u in [0, 100]\naction v in [0, 9]\n"
    old = header + "otherwise -> u = 50, v = 1"
    new = "\n".join(header.splitlines()[::-1])
    new += "\nif x >= 0.5 -> u = 20, v = 1\notherwise -> u = 50.5, v = 1"
    printed = contrasted(old, new, "log.csv", status=1).stdout
    assert "differently on 100 of 400 logged rows (25.0%)" in printed
    assert "u lower, by 30 on average  100.0% are where x >= 0.5," in printed
    assert "higher" not in printed


def test_scattered_changes_get_no_condition(contrasted):
    new = HEADER + "if mod(round(10 * x) + 2 * round(10 * y), 5) == 0 -> right\notherwise -> left"
    found = contrasted(HEADER + "otherwise -> left", new, "log.csv", "--json", status=1)
    assert [(c["rows"], c["where"]) for c in json.loads(found.stdout)["changes"]] == [(80, None)]


def test_runs_that_cannot_be_compared_say_why(contrasted):
    assert "give one" in contrasted(HEADER, HEADER, status=2).stderr
    numeric = "state x in [-1, 1]\naction u in [0, 1]"
    assert "same numeric actions" in contrasted(HEADER, numeric, "log.csv", status=1).stderr


def test_a_row_that_only_one_side_can_read_is_left_out(cli, write):
    write("old.rules", "state x in [-1, 1]\nactions left, right\n" + RULE)
    write("new.rules", HEADER + "otherwise -> right")
    write("log.csv", "x,y\n0,0\n0,oops\n0,1\n")
    result = cli("diff", "old.rules", "new.rules", "log.csv", "--bad-rows", "bad.csv", status=1)
    assert "2 of 2 logged rows change: row 2 and 4" in result.stdout
    assert "only one of the two" in result.stderr
