import json

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import exid_rules
from exid_rules import strategies
from tests.support.paths import EXAMPLES
from tests.support.rules import HEADER, compiled

# Too high a power for the solver, and above 0.5 only within a float32 or two of ±1.
STEEP = "let p0 = x\n" + "".join(f"let p{n + 1} = p{n} * p{n}\n" for n in range(23))


@pytest.fixture
def tested(cli, write):
    def run(body, *flags, status=0):
        write("a.rules", HEADER + body)
        return json.loads(cli("test", "a.rules", "--json", *flags, status=status).stdout)

    return run


def test_every_line_gets_its_outcome(tested):
    body = """if x < 0 -> left
    if y < 0 -> right
    expect x = -1 -> left
    expect x = -1 -> right
    prove x < -0.5 -> left or right
    prove x + 1 < 0.5 -> left
    prove x < 0.3 -> covered
    prove x > 2 -> left"""
    result = tested(body, status=1)
    outcomes = [case["outcome"] for case in result["cases"]]
    assert outcomes == ["passed", "failed", "proved", "proved", "failed", "failed"]
    assert [case["detail"] for case in result["cases"][2:4]] == ["", "up to rounding"]
    assert result["cases"][4]["example"] == {"x": 0, "y": 0}
    assert "no state in range" in result["cases"][5]["detail"]
    assert result["unreached_lines"] == [5]


def test_hypothesis_refutes_and_shrinks_what_the_solver_cannot_decide(tested):
    body = STEEP + "if p23 < 0.5 or y < 0.25 -> left\nprove x > 0 -> left"
    (case,) = tested(body, status=1)["cases"]
    assert (case["outcome"], case["example"]) == ("failed", {"x": 1, "y": 1})


def test_a_claim_that_is_only_tested_is_not_called_proved(tested):
    body = STEEP + "if p23 < 2 -> left\nprove x > 0 -> left"
    (case,) = tested(body, "--examples", 50)["cases"]
    assert case["outcome"] == "unproved"
    assert not tested(body, "--examples", 50, "--strict", status=1)["passed"]


@pytest.mark.parametrize(
    ("condition", "floor", "status"),
    [
        ("x < 0", "0.5", 0),
        ("x < 0", "50.01%", 1),
        ("x + y < 0", "49%", 0),
        ("x + y < 0", "51%", 1),
        ("x != 0.3", "1", 1),
        ("x + y != 0.5", "100%", 1),
        ("x + y < 3", "1", 0),
    ],
)
def test_the_floor_on_coverage(tested, condition, floor, status):
    result = tested(f"if {condition} -> left", "--min-coverage", floor, status=status)
    assert result["passed"] == (not status)


def test_a_floor_of_80_is_refused_as_ambiguous(cli):
    assert "0 to 1" in cli("test", "a.rules", "--min-coverage", 80, status=2).stderr


NEEDLE = "0.3 < x < 0.300001 and 0.9 < x + y < 0.900001"


@pytest.mark.parametrize(
    ("make", "rules", "covered"),
    [
        (strategies.covered_states, compiled(f"if {NEEDLE} -> left"), True),
        (strategies.uncovered_states, compiled(f"if not ({NEEDLE}) -> left"), False),
        (strategies.covered_states, exid_rules.load(EXAMPLES / "lavagap.rules"), True),
        (strategies.uncovered_states, exid_rules.load(EXAMPLES / "lunarlander.rules"), False),
    ],
)
def test_strategies_stay_inside_however_small_the_region(make, rules, covered):
    seen = set()

    @settings(max_examples=50, suppress_health_check=())
    @given(make(rules))
    def check(state):
        assert rules.decide(state[None]).covered[0] == covered
        seen.add(state.tobytes())

    check()
    assert len(seen) > 10


def test_strategies_reach_small_rules_and_thresholds_and_shrink():
    rules = compiled("if x == 0.123 and y > 0.999 -> right\nif x < 0.4 -> left")
    quick = settings(max_examples=500)
    assert find(
        strategies.covered_states(rules),
        lambda s: rules.decide(s[None]).line[0] == 4,
        settings=quick,
    )[0] == np.float32(0.123)
    just_under = np.nextafter(np.float32(0.4), np.float32(0))
    assert find(strategies.states(rules), lambda s: s[0] == just_under, settings=quick)[1] == 0


@given(st.data())
def test_states_are_in_range_and_of_their_kind(data):
    rules = exid_rules.parse("state n: integer in [3, 9]\nstate c in {u = 4, v = 8}\nactions a")
    n, c = data.draw(strategies.states(rules))
    assert n in range(3, 10)
    assert c in {4, 8}


def test_an_empty_region_is_an_error():
    with pytest.raises(exid_rules.ExidError, match="no state in range is uncovered"):
        strategies.uncovered_states(compiled("otherwise -> left"))
