"""Every kind of expression, in every back end, beside plain Python."""

import math
import operator
import random
from decimal import Decimal

import numpy as np
import pytest
import z3

import exid_rules
from exid_rules import Policy
from exid_rules.backends.history import Series
from exid_rules.backends.z3_rules import Encoding
from exid_rules.backends.z3_terms import rational
from exid_rules.semantics.functions import FUNCTIONS
from tests.support.exported import assert_same_in_onnx
from tests.support.rules import only_error, unverified

HEAD = """state x in [-4, 4]
state n: integer in [-1, 3] cyclic
state side in {low = -1, mid = 0, high = 2}
param half = 0.5
let apart = x - n
let ahead = x > n
table rate = {0: 2, 1: -0.5, 2: 4}
table worth = {high: half, low: 3, mid: -1}
curve top = {-1: 2, 1: 0, 3: 1}
"""
# Quarters are exact in float32, so plain Python meets the same ties as we do.
ROWS = [(x, n, n) for x in (-2.5, -0.25, 0, 0.5, 1, 3.5) for n in (-1, 0, 2)]
LEAVES = {
    "x": lambda x, n: x,
    "n": lambda x, n: n,
    "apart": operator.sub,
    "(x * half)": lambda x, n: x / 2,
    "(x * ahead)": lambda x, n: x * (x > n),
    "worth(side)": lambda x, n: {2: 0.5, -1: 3, 0: -1}[n],
    "(x + (side in {{low, high}}))": lambda x, n: x + (n != 0),
    "(x - (side != mid))": lambda x, n: x - (n != 0),
    "(x * (2 <= n < 0))": lambda x, n: x * (n >= 2 or n < 0),
}
# These keep values exact, so any form may stand on them.
EXACT = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "(-{})": operator.neg,
    "({} ^ 2)": lambda a: a**2,
    "abs({})": abs,
    "min({}, {}, {})": min,
    "max({}, {})": max,
    "clip({}, {}, {})": lambda a, low, high: min(max(a, low), high),
    "round({})": round,
    "floor({})": math.floor,
    "mod({}, {})": operator.mod,
    "rate(floor({}))": lambda a: {0: 2, 1: -0.5, 2: 4}[math.floor(a)],
    "top({})": lambda a: float(np.interp(a, [-1, 1, 3], [2, 0, 1])),
    "(3 * ({} <= {}))": lambda a, b: 3 * (a <= b),
    "(1 * (not {} == {}))": operator.ne,
    "(1 * (-1 < {} <= 1))": lambda a: -1 < a <= 1,
    "(1 * ({} in [0, 2]))": lambda a: 0 <= a <= 2,
    "(1 * ({} not in {{0, 0.5}}))": lambda a: a not in {0, 0.5},
}
ROUNDED = {
    "({} / {})": operator.truediv,
    "({} ^ -1)": lambda a: a**-1,
    "exp(min({}, 7))": lambda a: math.exp(min(a, 7)),
    "log({})": math.log,
    "sqrt({})": math.sqrt,
}
# These work out a part only if they reach it.
LAZY = {
    "(if {} > 0 then {} else {})": lambda row, a, b, c: b(*row) if a(*row) > 0 else c(*row),
    "(1 * (n < 2 and {} > 0))": lambda row, a: row[1] < 2 and a(*row) > 0,
    "(1 * (x >= 1 or {} < 0))": lambda row, a: row[0] >= 1 or a(*row) < 0,
}
FORMS = EXACT | ROUNDED | LAZY
BEYOND_Z3 = "exp", "log", "^ -1", "sqrt"


def drawn(form, depth, rng):
    """The text of an expression of this form, and its meaning in plain Python."""
    if form in LEAVES:
        return form.format(), LEAVES[form]
    inner = rng.choices([*EXACT, *LAZY] if depth else [*LEAVES], k=form.count("{}"))
    texts, parts = zip(*(drawn(each, depth - 1, rng) for each in inner), strict=True)
    if form in LAZY:
        return form.format(*texts), lambda *row: FORMS[form](row, *parts)
    return form.format(*texts), lambda *row: FORMS[form](*(part(*row) for part in parts))


def plainly(meaning, x, n, _):
    try:
        return meaning(x, n)
    except (ZeroDivisionError, ValueError, KeyError):
        return math.nan


def test_each_function_of_numbers_is_among_the_forms():
    named = {name for name, function in FUNCTIONS.items() if function.takes == "numbers"}
    assert named <= {form.partition("(")[0] for form in FORMS}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", FORMS)
def test_each_back_end_agrees_with_plain_python(form, seed):
    text, meaning = drawn(form, min(seed, 1), random.Random(f"{form}{seed}"))
    states, wanted = np.float32(ROWS), np.array([plainly(meaning, *row) for row in ROWS], float)
    head = f"{HEAD}action u in [-1e5, 1e5]\n"

    rules = unverified(f"{head}otherwise -> u = {text}")
    np.testing.assert_allclose(rules.evaluator.trace(states).decision.actions[:, 0], wanted, 1e-6)
    assert (assert_same_in_onnx(Policy(rules), states) == ~np.isnan(wanted)).all()

    program = unverified(f"{head}state z = {text} in [0, 1]\nreward = {text}").program
    nothing = np.zeros(len(ROWS))
    columns = dict(zip(["x", "n", "side"], states.T, strict=True))
    series = Series(program, columns, nothing == 0, nothing, nothing, nothing, nothing)
    np.testing.assert_allclose(series.states()[:, 3], wanted, 1e-6)
    np.testing.assert_allclose(series.evaluate(program.reward.value), wanted, 1e-6)

    encoding = Encoding(rules.program)
    for row, value in zip(ROWS, wanted, strict=True):
        given = [(z3.Real("x0"), rational(row[0]))]
        given += [(z3.Int(name), z3.IntVal(row[1])) for name in ("x1", "x2")]
        assert z3.is_true(z3.simplify(z3.substitute(encoding.sound, *given))) == (value == value)
        if value == value and not any(name in form for name in BEYOND_Z3):
            found = z3.simplify(z3.substitute(encoding.settings[0][1], *given))
            assert float(found.as_fraction()) == pytest.approx(value)


@pytest.mark.parametrize("sign", ["<", "<=", "==", "!=", ">", ">="])
def test_sums_of_six_digits_compare_as_decimals_do(sign):
    head = "".join(f"state {name} in [-1e6, 1e6]\n" for name in "abcd") + "actions no, yes\n"
    rules = exid_rules.parse(f"{head}if a + b - c {sign} d -> yes\notherwise -> no")
    rng, rows = random.Random(sign), []
    while len(rows) < 3000:
        digits, places = rng.randint(1, 6), rng.randint(0, 6)
        a, b, c = (rng.randrange(1 - 10**digits, 10**digits) for _ in range(3))
        if abs(d := a + b - c + rng.randint(-1, 1)) < 10**6:
            rows.append([Decimal(value).scaleb(-places) for value in (a, b, c, d)])
    orders = {"<": [-1], "<=": [-1, 0], "==": [0], "!=": [-1, 1], ">": [1], ">=": [0, 1]}[sign]
    wanted = [(a + b - c).compare(d) in orders for a, b, c, d in rows]
    assert Policy(rules).act(np.array(rows, float)).tolist() == wanted
    assert_same_in_onnx(Policy(rules), np.array(rows, float))


@pytest.mark.parametrize("test", ["room - target >= 0.3", "room >= 21.6 - 0.3"])
def test_a_limit_binds_at_its_decimal_edge(test):
    rules = exid_rules.parse(
        "state room in [0, 30]\nstate target in [0, 30]\nstate y in [0, 1]\nactions off, heat\n"
        f"never heat if {test}\nif y >= 0 -> heat or off\nexpect room = 21.3, target = 21 -> off"
    )
    assert not rules.diagnostics
    assert rules.decide([[21.3, 21, 0], [21.2, 21, 0]]).forbidden[:, 1].tolist() == [True, False]


def test_a_root_near_zero_is_not_equal_to_everything():
    text = "state x in [0, 9]\nstate y in [0, 9]\nactions a\nif sqrt(x - y) < 0.5 -> a"
    covered = exid_rules.parse(text).decide([[3, 3], [3.1, 3], [3.35, 3.1]]).covered
    assert covered.tolist() == [True, True, False]


def test_a_step_takes_the_nearest_multiple_that_the_limits_allow():
    policy = Policy(
        exid_rules.parse(
            "state x in [0, 9]\nstate y in [21, 30]\naction u in [0, 20] step 0.1\n"
            "never u > y - 21\notherwise -> u = x"
        )
    )
    states = [[0.26, 30], [5, 21.3], [5, 21.39]]
    assert (policy.act(states) == np.float32(0.3)).all()
    assert_same_in_onnx(policy, states)


@pytest.mark.parametrize(
    ("step", "advice", "inside", "outside"),
    [("", "= 2", 5.9, 15), ("step 0.5", "= 2", 2.25, 2.3), ("", "in [2, 6]", 6, 6.1)],
)
def test_what_follows_numeric_advice(step, advice, inside, outside):
    rules = exid_rules.parse(
        f"state x in [0, 1]\naction u in [0, 400] {step}\nif x < 2 -> u {advice}"
    )
    follows = rules.space.follows(rules.decide([[0], [0]]), np.array([[inside], [outside]]))
    assert follows.tolist() == [True, False]


def test_a_claim_on_a_band_covers_all_of_it(cli, write):
    text = "state x in [0, 1]\naction u in [0, 9]\nnever u > 3\notherwise -> u in [2, 6 + x]\n"
    assert "0 warnings" in cli("check", write("a.rules", text + "prove true -> u in [2, 3]")).output
    failed = cli("check", write("a.rules", text + "prove true -> u = 3"), status=1)
    assert "`u in [2, 3]`" in failed.output


def test_a_choice_reads_only_its_chosen_side_of_a_missing_state():
    rules = exid_rules.parse(
        "state x in [0, 9] optional\nactions a, b\nif (if x is missing then 7 else x) > 5 -> a"
    )
    assert rules.decide([[np.nan], [1], [6]]).covered.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("reward = x in [9, 2]", "empty-range"),
        ("reward = 1 < x > 0", "mixed-chain"),
        ("reward = x / 0", "zero-divisor"),
        ("reward = log(0)", "bad-number"),
        ("table t = {left: 1}\nreward = t(action)", "missing-key"),
        ("table t = {1: t(1)}", "circular-let"),
        ("table t = {1: x}", "misplaced"),
        ("curve c = {2: 1, 1: 0}", "bad-declaration"),
        ("if (if x > 0 then 1) > 0 -> left", "syntax"),
        ("let z = next(x)\nif z > 0 -> left", "leaking-column"),
        ("next(x) = next(y)\nnext(y) depends on next(x)", "circular-effect"),
        ("next(x) = x\nnext(x) ~ y", "bad-effect"),
        ("next(x) = x\nnext(x) rises with y", "bad-effect"),
        ("state z = x + 1 in [0, 2]\nnext(z) = z", "bad-effect"),
        ("x depends on y", "bad-effect"),
        ("next(x) depends on z", "unknown-name"),
        ("next(x) rises with y\nnext(x) falls with y", "bad-effect"),
    ],
)
def test_a_mistake_in_a_formula_is_named(text, code):
    assert only_error(text).code == code
