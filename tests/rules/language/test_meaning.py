"""Names, kinds, declarations and sizes."""

import numpy as np
import pytest

import exid_rules
from exid_rules.semantics.environments import KNOWN_ENVIRONMENTS
from tests.support.paths import EXAMPLES
from tests.support.rules import HEADER, advice, compiled, errors_of, only_error

RICH = HEADER + "state on: flag\nstate meal in {lunch, supper}\nstate n: integer in [0, 5]\n"
NUMERIC = "state x in [0, 1]\naction dose in [0, 5]\n"


def test_every_shared_rule_file_compiles(shared):
    paths = list(shared.rglob("*.rules"))
    assert len(paths) >= 7
    for path in paths:
        assert exid_rules.load(path).diagnostics == ()


def test_the_shipped_rules_decide_as_the_benchmarks_do(shared):
    for path in (shared / "bench" / "rules").glob("*.rules"):
        theirs, ours = exid_rules.load(path), exid_rules.load(EXAMPLES / path.name)
        states = theirs.sample(2000)
        assert (ours.decide(states).actions == theirs.decide(states).actions).all()


@pytest.mark.parametrize("task", ["cartpole", "lavagap", "lunarlander", "mountaincar", "obstacles"])
def test_the_table_of_environments_matches_the_examples(task):
    rules = exid_rules.load(EXAMPLES / f"{task}.rules")
    known = KNOWN_ENVIRONMENTS[rules.schema.environment]
    assert (rules.schema.features, rules.schema.actions) == (known.features, known.actions)
    assert rules.program.expectations


@pytest.mark.parametrize(
    ("start", "env"),
    [
        ("", "MountainCar-v0"),
        ('environment "MountainCar-v0"\n', None),
        ("state velocity in [-1, 1]\n", "MountainCar-v0"),
        ('environment "CartPole-v1"\n', "some.module:MountainCar-v0"),
    ],
)
def test_one_line_is_a_whole_program(start, env):
    rules = exid_rules.parse(start + "if position < -0.5 and velocity < 0.01 -> left", env=env)
    assert rules.feature_names == ["position", "velocity"]
    assert rules.schema.environment == "MountainCar-v0"
    assert advice(rules, (-0.6, 0), (0, -0.6)) == ["left", None]


def test_declarations_that_contradict_the_environment_get_a_warning():
    text = "state velocity in [-1, 1]\nstate position in [-1, 1]\nactions left, right"
    found = exid_rules.parse(text, env="MountainCar-v0").diagnostics
    assert [(d.line, d.code) for d in found] == [(n, "environment-mismatch") for n in (1, 2, 3)]
    assert "`right` is action 2, not 1" in found[2].message


def test_states_stand_at_their_index():
    rules = exid_rules.parse("observation 3\nstate b in [0, 1] at 2\nactions a\nif b > 0 -> a")
    assert rules.feature_names == ["obs_0", "obs_1", "b"]
    assert advice(rules, (0, 0, 1), (1, 1, 0)) == ["a", None]


def test_a_chain_is_a_range():
    rules = compiled("if -0.5 < x < 0 -> left")
    assert advice(rules, (0.3, 0), (-0.9, 0), (-0.2, 0)) == [None, None, "left"]


def test_and_binds_before_or_with_a_hint():
    rules = compiled("if x > 0 or y > 0 and x < -0.5 -> left")
    assert advice(rules, (1, -1), (-0.2, 1)) == ["left", None]
    (hint,) = rules.diagnostics
    assert (hint.severity, hint.help) == ("info", "Add brackets to say so: `(y > 0 and x < -0.5)`.")
    assert not compiled("if x > 0 or (y > 0 and x < -0.5) -> left").diagnostics


def test_short_spellings_of_numbers():
    assert advice(compiled("if 1e-05 < x < .5 -> left"), (1e-5, 0), (0.4, 0)) == [None, "left"]


def test_flags_and_categories_can_be_compared():
    header = (
        "type t = {p, q}\nstate a: t\nstate b: t\nstate f: flag\nstate g: flag\nactions u, v, w\n"
    )
    rules = compiled(
        "if a == b and f == g -> u\nif q == a and f == 0 -> v\nif g != true -> w", header
    )
    assert advice(rules, (1, 1, 0, 0), (1, 0, 0, 0), (0, 0, 1, 0), (0, 1, 1, 1)) == [*"uvw", None]


def test_a_rule_after_otherwise_points_at_both_lines():
    (warning,) = compiled("otherwise -> left\nif x < 0 -> right").diagnostics
    assert (warning.code, warning.line, warning.as_json()["related"]["line"]) == (
        "unreachable-rule",
        5,
        4,
    )
    assert "4 | otherwise" in str(warning)
    assert "5 | if x" in str(warning)


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("bad-number", "if x < 1e999 -> left"),
        ("bad-number", "if x < 1e30 * 1e30 -> left"),
        ("bad-number", "if n == 9007199254740993 -> left"),
        ("bad-number", "state z: integer in [0, 100000000]"),
        ("bad-number", "state z: integer in [0, 1.5]"),
        ("mixed-chain", "if 0 < x > 1 -> left"),
        ("mixed-chain", "if x == y == 1 -> left"),
        ("empty-range", "if 22 <= x < 6 -> left"),
        ("empty-range", "if 1 > x >= 1 -> left"),
        ("empty-range", "if 1 < n < 2 -> left"),
        ("empty-range", "if x in [1, -1] -> left"),
        ("empty-range", "state z in [5, 1]"),
        ("zero-divisor", "if x / (1 - 1) > 0 -> left"),
        ("wrong-kind", "if x -> left"),
        ("wrong-kind", "if meal -> left"),
        ("wrong-kind", "if on > 0 -> left"),
        ("wrong-kind", "if meal > 0 -> left"),
        ("wrong-kind", "if meal == 1 -> left"),
        ("wrong-kind", "if max(x) > 1 -> left"),
        ("wrong-kind", "expect x = y -> left"),
        ("wrong-kind", "expect n = 0.5 -> left"),
        ("unknown-name", "if meal in {lunch, dinner} -> left"),
        ("unknown-name", "if sine(x) > 1 -> left"),
        ("unknown-name", "if X > 1 -> left"),
        ("unknown-name", "state z: integr\nif z == 1 -> left"),
        ("unknown-name", "expect z = 1 -> left"),
        ("name-clash", "state X in [0, 1]"),
        ("name-clash", "let Left = x"),
        ("name-clash", "param lunch = 1 in [0, 2]"),
        ("name-clash", "state z in {a, A}"),
        ("name-clash", "state z in {a = 1, b = 1}"),
        ("name-clash", 'state z in {a, b from "A"}'),
        ("name-clash", 'state z in [0, 1] from "X"'),
        ("leaking-column", "state reward in [0, 1]"),
        ("leaking-column", 'state z in [0, 1] from "Action"'),
        ("leaking-column", 'state z in [0, 1] from "next_x"'),
        ("bad-declaration", "state z in {a = 1, b}"),
        ("bad-declaration", "state z: flag in [0, 1]"),
        ("bad-declaration", "state z in [0, 1] at 0"),
        ("bad-declaration", "state z in [0, 1] at 50"),
        ("bad-declaration", "actions up"),
        ("bad-declaration", "action dose in [0, 1]"),
        ("bad-declaration", "discount 1.5"),
        ("bad-declaration", "observation 1000000"),
        ("bad-declaration", "param k = 5 in [0, 1]"),
        ("bad-declaration", 'environment "os:Thing-v0"'),
        ("bad-advice", "if x < 0 -> left = 1"),
        ("bad-advice", "expect x = 0, x = 1 -> left"),
        ("misplaced", "if x < 0 {\nnever left if y < 0\n}"),
        ("misplaced", "if x < 0 {\nlet z = y\nif z < 0 -> left\n}"),
        ("circular-let", "let a = a + 1"),
        ("circular-let", "let a = b\nlet b = c\nlet c = a\nlet d = c\nif d > 0 -> left"),
    ],
)
def test_a_mistake_gives_one_error(code, body):
    error = only_error(body, RICH)
    assert error.code == code
    assert error.line >= 7
    assert error.help


@pytest.mark.parametrize(
    "body", ["if x > 0 -> dose", "never dose >= 3 if x > 0", "if x > 0 -> dose = 1, dose = 2"]
)
def test_bad_numeric_advice(body):
    assert only_error(body, NUMERIC).code == "bad-advice"


def test_a_file_with_no_declarations_says_what_to_add():
    assert {e.code for e in errors_of("if x < 0 -> left", "")} == {"missing-declaration"}
    assert "MountainCar-v0" in errors_of('environment "MountainCar-v1"', "")[0].help


def test_a_range_left_open_is_asked_for_or_taken_from_states():
    rules = exid_rules.parse("state velocity\nif velocity > 0 -> right", env="CartPole-v1")
    assert advice(rules, (0, 1, 0, 0)) == ["right"]
    with pytest.raises(exid_rules.RulesError, match=r"1:7: error\[missing-range\]: `velocity`"):
        rules.sample(5)
    drawn = rules.with_ranges_from(np.float32([[0, -2, 0, 0], [0, 7, 0, 0]])).sample(999)[:, 1]
    assert -2 <= drawn.min() < -1.9
    assert 6.9 < drawn.max() <= 7


def test_long_flat_programs_are_accepted():
    tests = " and ".join(f"x > {-k}" for k in range(1, 1001))
    assert advice(compiled(f"if {tests} -> left"), (0, 0), (-1, 0)) == ["left", None]
    total = " + ".join(["x"] * 1000)
    assert advice(compiled(f"if {total} > 999 -> left"), (1, 0), (0.9, 0)) == ["left", None]
    arms = "\nelse ".join(f"if x < {k} -> left" for k in range(1000))
    assert compiled(arms).decide([(998.5, 0), (999, 0)]).line.tolist() == [1003, 0]
    many = "\n".join(f"if x < {k} -> left" for k in range(10_000))
    assert compiled(many).decide([(9998.5, 0), (-1, 0)]).line.tolist() == [10_003, 4]


@pytest.mark.parametrize(
    "body",
    [
        f"if {'(' * 5000}x{')' * 5000} < 0 -> left",
        f"if {'not ' * 5000}x < 0 -> left",
        f"if {'- ' * 5000}x < 0 -> left",
        f"let z = {'abs(' * 5000}x{')' * 5000}",
        "if x < 0 {\n" * 5000 + "}\n" * 5000,
        "let v0 = x\n" + "".join(f"let v{k + 1} = v{k} + 1\n" for k in range(1500)),
        "? ?\n" * 5000,
    ],
    ids=["brackets", "not", "minus", "calls", "blocks", "lets", "rubbish"],
)
def test_deep_programs_get_a_located_refusal(body):
    error = errors_of(body)[-1]
    assert error.code == "too-large"
    assert error.line >= 4
    assert len(str(error)) < 500


def test_names_that_double_in_size_are_answered():
    numbers = "let v0 = x\n" + "".join(f"let v{k + 1} = v{k} + v{k}\n" for k in range(50))
    flags = "let c0 = y > 0\n" + "".join(f"let c{k + 1} = c{k} and c{k}\n" for k in range(50))
    rules = compiled(numbers + flags + "if v50 > 1 -> left\nif c50 -> right")
    assert advice(rules, (1e-9, 0), (0, 1), (0, 0)) == ["left", "right", None]
    assert rules.decide(rules.sample(10, per_rule=True)).covered.all()
