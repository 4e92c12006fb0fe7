import numpy as np
import pytest

import exid_rules
from exid_trainer import compile_rules
from exid_trainer.environments.making import make_environment
from exid_trainer.environments.walk import random_walk
from tests.support.paths import EXAMPLES
from tests.support.rules import compiled


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.rules")), ids=lambda path: path.stem)
def test_the_teacher_agrees_with_each_benchmark_file(path):
    rules, background = exid_rules.load(path), None
    if rules.schema.is_partly_named:
        with make_environment(rules.schema.environment) as env:
            background = random_walk(env, rules.schema, seed=0)
    teacher = compile_rules(rules, background=background)
    states = rules.sample(20_000, seed=123, background=background)
    decision = rules.decide(states)
    agreement = decision.actions[np.arange(len(states)), teacher.act(states)][
        decision.covered
    ].mean()
    assert agreement >= 0.99
    assert teacher.summary["agreement"] == pytest.approx(agreement, abs=0.003)
    assert teacher.summary["coverage"] == pytest.approx(decision.covered.mean(), abs=0.015)


def test_the_teacher_is_even_where_the_rules_are_silent_or_offer_a_choice():
    header = "state x in [0, 3]\nactions a, b, c\n"
    rules = compiled("never c if x > 2.5\nif x < 1 -> a or b", header)
    chances = compile_rules(rules, teacher_steps=1000).probabilities([[0.5], [1.8], [2.8]])
    np.testing.assert_allclose(chances, [[0.5, 0.5, 0], [1 / 3] * 3, [0.5, 0.5, 0]], atol=0.02)
    assert chances[2, 2] == 0


TINY = "if 0.3 < x < 0.302 and 0 < y < 0.002 -> left\notherwise -> right"


def test_a_rule_that_covers_a_millionth_is_learned():
    summary = compile_rules(compiled(TINY), teacher_steps=1500).summary
    assert [rule["agreement"] > 0.95 for rule in summary["rules"]] == [True, True]


def test_a_rule_that_is_not_learned_is_reported():
    summary = compile_rules(compiled(TINY), teacher_steps=300, teacher_aimed_share=0).summary
    assert summary["warnings"][0].startswith("the teacher did not learn the rule on line 4")


def test_states_that_divide_by_zero_are_reported_and_skipped():
    rules = compiled(
        "if x / n > 0 -> a", "state x in [-1, 1]\nstate n: integer in [0, 3]\nactions a, b\n"
    )
    summary = compile_rules(rules, teacher_steps=300).summary
    assert summary["coverage"] == pytest.approx(0.375, abs=0.01)
    assert "line 4 divides by zero" in summary["warnings"][0]
