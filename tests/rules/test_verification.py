"""`expect` lines and limits that leave no action."""

import pytest
from hypothesis import given, settings

import exid_rules
from tests.support.programs import WHOLE_GRID, programs
from tests.support.rules import compiled, only_error, unverified

RULES = "if x < 0 {\nif y < 0 -> left\notherwise -> right\n}\nif y > 0.5 -> right\n"
DOSES = "state x in [0, 9]\nstate y in [0, 9]\naction dose in [0, 5]\naction n: integer in [0, 9]\n"


@pytest.mark.parametrize(
    "example",
    [
        "x = -0.5, y = -0.5 -> left",
        "x = 5, y = 0 -> uncovered",
        "x = 0, y = 1 -> covered",
        "y = 0.7 -> right",
    ],
)
def test_a_true_example_compiles(example):
    assert compiled(f"{RULES}expect {example}").diagnostics == ()


def test_a_false_example_shows_the_answer_and_the_rule():
    error = only_error(RULES + "expect x = -0.5, y = 0 -> left")
    assert (error.code, error.line) == ("expect-failed", 9)
    assert error.message == "when x = -0.5, y = 0, the answer is `right`"
    assert error.as_json()["related"]["line"] == 6


@pytest.mark.parametrize("example", ["y = 0.7 -> left", "x = -1, y = 0 -> left or right"])
def test_an_example_that_is_never_true_fails(example):
    assert only_error(f"{RULES}expect {example}").code == "expect-failed"


def test_an_example_must_give_what_its_answer_depends_on():
    error = only_error(RULES + "expect x = -0.5 -> left")
    assert error.code == "expect-incomplete"
    assert "`y`" in error.message


def test_dependence_on_a_sliver_is_found():
    body = "if y == 0.123 -> right\notherwise -> left\nexpect x = 0 -> left"
    assert only_error(body).code == "expect-incomplete"


def test_numeric_examples():
    body = "if x > 1 -> dose = 0.1 * x, n = x / 2\nif y > 3 -> n = 1\nexpect x = 5 -> "
    assert compiled(body + "dose = 0.5, n = 2", DOSES).diagnostics == ()
    assert "`dose = 0.5, n = 2`" in only_error(body + "n = 3", DOSES).message


def test_limits_that_leave_nothing_in_range_are_an_error_with_an_example():
    error = only_error("never left if x >= 0.25\nmust left if x <= 0.25")
    assert error.message == "the limits leave no action at all when x = 0.25"
    assert (error.line, error.as_json()["related"]["line"]) == (5, 4)


@pytest.mark.parametrize(
    "body",
    [
        "never left if x > 0.25\nmust left if x <= 0.25",
        "never left if x > 0.25\nnever right if x < 0.25000003",
        "never left or right if x > 1",
        "never left if x + y > 1\nnever right if x + y < 0",
    ],
)
def test_limits_that_only_touch_are_fine(body):
    assert compiled(body).diagnostics == ()


@pytest.mark.parametrize(
    "body",
    [
        "never dose > 1 if x > 3\nnever dose < y - 7 if true",
        "never n > 1.8 if x > 3\nnever n < 1.2 if y > 3",
        "never dose < 6 if x > 8",
    ],
)
def test_numeric_limits_that_cross_are_an_error(body):
    assert only_error(body, DOSES).code == "nothing-allowed"


@settings(max_examples=100)
@given(programs(whole=True, arithmetic="+-"))
def test_the_proof_that_some_action_is_left_equals_enumeration(program):
    stuck = unverified(program.text).evaluator.trace(WHOLE_GRID).stuck.any()
    try:
        codes = [found.code for found in exid_rules.parse(program.text).diagnostics]
    except exid_rules.RulesError as error:
        codes = [found.code for found in error.diagnostics]
    assert ("nothing-allowed" in codes) == stuck
    assert "undecided" not in codes
