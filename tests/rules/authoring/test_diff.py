import json

import pytest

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
