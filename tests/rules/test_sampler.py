import numpy as np
import pytest
from hypothesis import given, settings

import exid_rules
from exid_rules.runtime.sampler import Sampler
from tests.support.paths import EXAMPLES
from tests.support.programs import WHOLE_GRID, programs
from tests.support.rules import compiled, unverified

KINDS = """state x in [-1, 3]
state n: integer in [2, 5]
state on: flag
state cell in {wall = 2, lava = 9, empty = -1}
actions a
"""


def test_each_kind_is_drawn_uniformly():
    states = exid_rules.parse(KINDS).sample(40_000, seed=1)
    assert (states.shape, states.dtype) == ((40_000, 4), np.float32)
    assert np.histogram(states[:, 0], 8, (-1, 3))[0] == pytest.approx([5000] * 8, rel=0.05)
    for column, wanted in (1, [2, 3, 4, 5]), (2, [0, 1]), (3, [-1, 2, 9]):
        values, counts = np.unique(states[:, column], return_counts=True)
        assert values.tolist() == wanted
        assert counts == pytest.approx(40_000 / len(wanted), rel=0.05)


@pytest.mark.parametrize("per_rule", [False, True])
def test_the_seed_fixes_the_states(per_rule):
    rules = exid_rules.load(EXAMPLES / "lunarlander.rules")
    first, again, other = (rules.sample(50, seed, per_rule=per_rule) for seed in (3, 3, 4))
    assert (first == again).all()
    assert (first != other).any()


def test_unnamed_entries_are_copied_together_from_the_background():
    rules = exid_rules.parse("observation 3\nstate x in [0, 1] at 1\nactions a")
    states = rules.sample(100, background=[[5, 9, 6], [7, 9, 8]])
    assert {tuple(row) for row in states[:, [0, 2]].tolist()} == {(5, 6), (7, 8)}
    assert states[:, 1].max() <= 1
    assert not rules.sample(5)[:, [0, 2]].any()


@pytest.mark.parametrize(
    "tiny",
    [
        "if 0.3 < x < 0.302 and abs(y) < 0.001 -> left",
        "if x == 0.125 -> left",
        "if abs(x - y) < 1e-6 -> left",
        "if (x - 0.3) * (x - 0.3) + y * y < 1e-6 -> left",
        "if x < 0.999999 {\n} else -> left",
    ],
)
def test_a_tiny_rule_gets_its_share(tiny):
    rules = compiled(f"{tiny}\notherwise -> right")
    states = rules.sample(400, per_rule=True)
    assert np.bincount(rules.decide(states).rule).tolist() == [0, 200, 200]
    assert len(np.unique(states, axis=0)) > 350


def test_a_sliver_left_by_earlier_rules_is_found():
    rules = compiled("if x < 0.5 -> left\nif x > 0.500001 -> left\notherwise -> right")
    assert (rules.decide(rules.sample(30, per_rule=True)).rule == 3).sum() == 10


def test_rules_that_decide_nothing_leave_their_share_to_the_others():
    rules = compiled("if x > 5 -> left\nif x > 0 -> right")
    assert len(np.unique(rules.sample(40, per_rule=True), axis=0)) == 40
    with pytest.raises(exid_rules.ExidError, match="no rule decides any state"):
        compiled("if x > 5 -> left").sample(1, per_rule=True)


@settings(max_examples=50)
@given(programs(whole=True, arithmetic="+-"))
def test_aiming_reaches_exactly_the_rules_that_can_decide(program):
    evaluator = unverified(program.text).evaluator
    trace = evaluator.trace(WHOLE_GRID)
    states, numbers = Sampler(evaluator, np.random.default_rng(0)).per_rule(3)
    assert set(numbers) == set(trace.decision.rule[trace.sound]) - {0}
    assert (evaluator.trace(states).decision.rule == numbers).all()
