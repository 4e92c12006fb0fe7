from pathlib import Path

import numpy as np
import pytest

import exid_rules
from exid_trainer import compile_rules
from exid_trainer.environments.factory import make_environment
from exid_trainer.environments.walk import random_walk
from tests.support.paths import EXAMPLES
from tests.support.rules import compiled

NAMED = [p for p in sorted(EXAMPLES.glob("*.rules")) if exid_rules.load(p).schema.actions]


@pytest.mark.parametrize("path", NAMED, ids=lambda path: path.stem)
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
    assert [len(bias) for _, bias in teacher.network.layers[:-1]] == [64, 64]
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


def many_boxes(count):
    rng, lines = np.random.default_rng(0), [f"state s{at} in [0, 10]" for at in range(4)]
    lines += ["actions a, b, c", "never a if s1 > 9"]
    for _ in range(count):
        bands = zip(rng.permutation(4), rng.uniform(0, 8, 3).round(1), strict=False)
        condition = " and ".join(f"{low} < s{at} < {low + 2:.1f}" for at, low in bands)
        lines.append(f"if {condition} -> {rng.choice(['a', 'b', 'c', 'a or c'])}")
    return exid_rules.parse("\n".join([*lines, "if s0 + s2 > 12 -> b"]))


def agreement_of(teacher, rules):
    decision = rules.decide(states := rules.sample(5000, seed=123))
    return decision.actions[np.arange(5000), teacher.act(states)][decision.covered].mean()


def test_a_teacher_grows_to_fit_many_rules_unless_its_size_is_given(tmp_path):
    rules = many_boxes(120)
    assert agreement_of(compile_rules(rules, teacher_steps=300), rules) < 0.8
    compile_rules(rules, teacher_steps=300, teacher_growth=3).save(tmp_path / "teacher")
    assert agreement_of(teacher := exid_rules.load_policy(tmp_path / "teacher"), rules) >= 0.95
    assert teacher.summary["agreement"] >= 0.95


def test_rules_that_are_no_boxes_get_a_wider_teacher():
    rules = compiled("if x * x + y * y < 0.5 -> left\notherwise -> right")
    small = {"teacher_hidden": [2], "teacher_steps": 200}
    assert agreement_of(compile_rules(rules, **small), rules) < 0.9
    assert agreement_of(compile_rules(rules, **small, teacher_growth=4), rules) >= 0.95


def test_compile_reads_its_log_with_the_flags_that_it_is_given(cli, write):
    write("a.rules", "state x\nactions a, b\nif x > 3 -> a")
    write("log.csv", "x\n1\n2\nbroken\n4\n5\n")
    command = "compile", "a.rules", "--log", "log.csv", "--teacher-steps", 5
    assert "broken" in cli(*command, status=1).stderr
    cli(*command, "--bad-rows", bad := Path("bad.csv"))
    assert "broken" in bad.read_text()
