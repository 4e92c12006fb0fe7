import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exid_rules
from exid_rules import ExidError
from tests.support.interpreter import RANGES, NoAnswer, TooClose, interpret
from tests.support.paths import EXAMPLES
from tests.support.programs import ACTIONS, COLOURS, edge_values, programs
from tests.support.rules import advice, compiled, unverified

VALUES = st.sampled_from(edge_values().tolist()) | st.floats(-9, 9, width=32)
STATES = st.lists(
    st.tuples(VALUES, VALUES, st.sampled_from([0, 1]), st.sampled_from(list(COLOURS.values()))),
    min_size=10,
    max_size=20,
)


@pytest.mark.parametrize("numeric", [False, True])
def test_agrees_with_the_plain_interpreter(numeric):
    @settings(max_examples=100)
    @given(programs(numeric=numeric), STATES)
    def check(program, rows):
        text, places = program.render()
        rules = unverified(text)
        states = np.array(rows + [(v, -v, 1, 3) for v in edge_values()], np.float32)
        trace = rules.evaluator.trace(states)
        decision = trace.decision
        for row, state in enumerate(states):
            try:
                expected = interpret(program, places, state)
            except TooClose:
                continue
            except NoAnswer:
                assert not trace.sound[row]
                continue
            assert trace.sound[row]
            assert (decision.line[row], decision.covered[row]) == (
                expected.line,
                bool(expected.advice),
            )
            if numeric:
                wanted = [expected.advice.get(name, np.nan) for name in RANGES]
                np.testing.assert_array_equal(decision.actions[row], np.float32(wanted))
                limits = list(zip(decision.low[row], decision.high[row], strict=True))
                assert limits == list(expected.allowed.values())
            else:
                assert decision.actions[row].tolist() == [a in expected.advice for a in ACTIONS]
                assert decision.forbidden[row].tolist() == [
                    a not in expected.allowed for a in ACTIONS
                ]

    check()


def test_reading_goes_on_after_a_block_but_skips_its_else():
    rules = compiled("if x < 0 {\n if y < 0 -> left\n} else -> left or right\nif y > 0.5 -> right")
    states = (-1, -1), (-1, 1), (-1, 0.2), (1, 1)
    assert advice(rules, *states) == ["left", "right", None, "left or right"]
    assert rules.decide(states).line.tolist() == [5, 7, 0, 6]


def test_advice_that_a_limit_removes_leaves_the_state_uncovered():
    rules = compiled("never left if y > 0\nif x < 0 -> left\notherwise -> left or right")
    decision = rules.decide([(-1, 1), (1, 1), (-1, -1)])
    assert decision.line.tolist() == [0, 6, 5]
    assert decision.actions.tolist() == [[False, False], [False, True], [True, False]]


def test_limits_that_leave_nothing_out_of_range_name_the_row_and_lines():
    rules = compiled("never left if x > 0\nmust left if x > 5")
    with pytest.raises(ExidError, match=r"row 1: the limits on lines 4 and 5 .* leave no action"):
        rules.decide([(1, 0), (6, 0)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_threshold_is_met_in_either_precision(dtype):
    rules = compiled("if x >= 0.01 -> right")
    just_under = np.nextafter(np.float32(0.01), np.float32(0))
    assert rules.decide(np.array([[0.01, 0], [just_under, 0]], dtype)).line.tolist() == [4, 0]


def test_each_operation_is_rounded_to_the_precision_of_the_states():
    rules = compiled("if x + 1e-8 > x -> left\nif 0.1 + 0.2 == 0.3 -> right")
    for real, lines in (np.float32, [2, 1]), (np.float64, [1, 1]):
        assert rules.decide(np.array([(1, 0), (0, 0)], real)).rule.tolist() == lines


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e39])
def test_a_value_that_is_not_finite_is_never_decided(bad):
    rules = compiled("if not x < 0 -> right\notherwise -> left")
    with pytest.raises(ExidError, match="row 2: `x` is"):
        rules.decide([(0, 0), (0, 0), (bad, 0)])


@pytest.mark.parametrize(
    "body",
    [
        "if x / y > 1 -> left",
        "if min(x / y, 0) > 1 -> left",
        "if not r > 1 -> left\nlet r = x / y",
        "never left if x / y > 1",
    ],
)
def test_a_division_by_zero_names_rule_and_row(body):
    with pytest.raises(ExidError, match=r"row 1: line 4 of <rules> divides by zero"):
        compiled(body).decide([(1, 1), (1, 0)])


@pytest.mark.parametrize(
    "body",
    [
        "if y != 0 and x / y > 1 -> left",
        "if not (y == 0 or x / y <= 1) -> left",
        "if y == 0 -> right\nif x / y > 1 -> left",
        "if y != 0 {\nif r > 1 -> left\n}\nlet r = x / y",
        "if y == 0 {\n} else if x / y > 1 -> left",
    ],
)
def test_an_earlier_test_guards_a_division(body):
    assert compiled(body).decide([(1, 0.5), (1, 0)]).actions[:, 0].tolist() == [True, False]


def test_numeric_advice_is_rounded_then_clipped():
    header = "state x in [0, 9]\naction dose in [0, 5]\naction pills: integer in [0, 4]\n"
    body = "never pills > 2.5 if x > 3\nif x > 8 -> dose = x\nif x > 1 -> dose = x / 2, pills = x"
    actions = compiled(body, header).decide([[0], [2.5], [3.5], [9]]).actions
    np.testing.assert_array_equal(actions, [[np.nan] * 2, [1.25, 2], [1.75, 2], [5, np.nan]])


def test_many_rows_are_decided_as_they_are_one_chunk_at_a_time():
    rules = exid_rules.load(EXAMPLES / "lunarlander.rules")
    states = rules.sample(70_001)
    parts = [rules.decide(part).line for part in np.array_split(states, 9)]
    assert (rules.decide(states).line == np.concatenate(parts)).all()
    assert rules.decide(states[:0]).actions.shape == (0, 4)


RECORDS = """
state glucose in [0, 500] from "Glucose (mg/dl)"
state meal in {lunch, late from "after meal"}
state pills: integer in [0, 9]
state awake: flag
actions wait, dose
if glucose > 200 and meal not in {lunch} and awake -> dose
"""
COLUMNS = {
    "Awake": ["yes", "TRUE"],
    "meal": ["After Meal", "lunch"],
    "glucose (mg/dl)": [300, 300],
    "pills": [1, 2],
    "other": ["?", "!"],
}


@pytest.mark.parametrize("make", [dict, pl.DataFrame])
def test_columns_are_matched_by_name_and_categories_by_label(make):
    assert exid_rules.parse(RECORDS).decide(make(COLUMNS)).covered.tolist() == [True, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"meal": ["lunch", "lnch"]}, "row 1: `meal` is 'lnch', which is not declared. Did you"),
        ({"meal": [0, 2]}, "row 1: `meal` is 2, which is not declared"),
        ({"meal": ["lunch", None]}, "row 1: `meal` is missing"),
        ({"Awake": [1, 2]}, "row 1: `awake` is 2, but a flag"),
        ({"pills": [1.5, 2]}, "row 0: `pills` is 1.5, but it must be a whole number"),
        ({"pills": [1, 2**24 + 1]}, "row 1: `pills` is 16777217"),
        ({"pills": [1]}, "of one length"),
        ({"PILLS": [1, 2]}, "more than one column `pills`"),
    ],
)
def test_a_bad_column_is_refused(change, message):
    with pytest.raises(ExidError) as caught:
        exid_rules.parse(RECORDS).decide(COLUMNS | change)
    assert message in str(caught.value)


@pytest.mark.parametrize("states", [[0.1, 0.2], [[1, 2, 3]], [["a", "b"]], {"x": [1]}])
def test_states_of_the_wrong_shape_are_refused(states):
    with pytest.raises(ExidError, match="the states"):
        compiled("").decide(states)
