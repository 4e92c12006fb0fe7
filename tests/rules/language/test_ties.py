"""Limits that tie components, lists of numbers, and rules that end in `...`."""

import numpy as np
import polars as pl
import pytest

import exid_rules
from exid_rules import Policy
from exid_rules.authoring.diff.rule_files import compare
from exid_rules.authoring.lint.check import check
from exid_rules.runtime.folder import Run
from exid_rules.runtime.inputs import identity_scaling
from exid_rules.runtime.network import Network
from exid_rules.syntax.formatter import formatted
from exid_rules.syntax.text import Source
from tests.rules.exporting.test_sql import assert_as_act, databases
from tests.support.exported import assert_same_in_onnx
from tests.support.rules import only_error, unverified
from tests.support.tied import STATES, Tied

HEAD = "state x in [0, 10]\naction small: integer in [0, 9]\naction large: integer in [0, 9]\n"


def wild(rules, seed, **more):
    rng, count = np.random.default_rng(seed), len(rules.action_names)
    layer = rng.normal(0, 0.2, (rules.schema.size, count)), rng.normal(0, 1, count)
    layers = (tuple(each.astype(np.float32) for each in layer),)
    return Policy(rules, Network(identity_scaling(rules.schema), layers, "relu"), **more)


@pytest.mark.parametrize("seed", range(24))
def test_no_policy_breaks_a_tie_and_each_moves_to_the_nearest_allowed_point(seed):
    program = Tied.drawn(seed)
    rules, rng, states = (
        unverified(program.text),
        np.random.default_rng(seed),
        np.array(STATES, float),
    )
    sound = rules.evaluator.trace(states).sound
    allowed = [program.allowed(*state) for state in STATES]
    assert all(is_sound or not len(points) for is_sound, points in zip(sound, allowed, strict=True))
    states, allowed = states[sound], [allowed[at] for at in np.flatnonzero(sound)]
    decision, network = rules.decide(states), wild(rules, seed)
    by_network, by_rules = network.act(states), Policy(rules).explain(states).actions
    targets = rules.schema.from_unit(network.network(states))
    others = [
        Policy(rules).act(states, rng),
        wild(rules, seed, fallback=True).act(states),
        rules.space.sample(decision, rng),
    ]
    for row, (state, points) in enumerate(zip(states, allowed, strict=True)):
        given = np.array([each[row] for each in (by_network, by_rules, *others)], float)
        assert program.keeps(given, *state).all()
        advice = program.advice(state[0])
        assert (np.isnan(advice) == np.isnan(decision.actions[row])).all()
        for point, target in (given[0], targets[row]), (given[1], advice):
            if len(points) and not np.isnan(target).any():
                assert (
                    program.distances(point, target)
                    <= program.distances(points, target).min() + 1e-4
                )
        if np.isclose(points, advice)[:, ~np.isnan(advice)].all(axis=1).any():
            assert given[1][~np.isnan(advice)] == pytest.approx(advice[~np.isnan(advice)])
    assert not any(decision.excludes(each).any() for each in (by_network, by_rules, *others))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(5))
def test_the_exports_move_to_the_same_points(seed):
    rules = unverified(Tied.drawn(seed).text)
    for policy in Policy(rules), wild(rules, seed, fallback=seed % 2):
        assert_same_in_onnx(policy, STATES)
    columns = dict(zip(("x", "store"), map(list, zip(*STATES, strict=True)), strict=True))
    assert_as_act(Policy(rules), columns, databases(columns)[: 1 if seed else 2])


def test_what_advice_leaves_unset_makes_room_and_why_names_the_tie():
    rules = exid_rules.parse(
        HEAD + "let total = small + large\nnever total > 9\nnever large < small if x > 8\n"
        "if x < 2 -> small = 8\nif x < 5 -> small = 7, large = 6\notherwise -> small = 4, large = 2"
    )
    given = exid_rules.act_on(Policy(rules), {"x": [1, 3, 6, 9]})
    assert given["small", "large"].rows() == [(8, 1), (5, 4), (4, 2), (3, 3)]
    assert given["why"][1].endswith("held back by line 5")
    assert given["why"][2].endswith("limited by line 5")


def test_a_sum_with_one_component_is_a_bound():
    rules = exid_rules.parse(HEAD + "never x + 2 * small > 12\nnever 3 > large")
    decision = rules.decide([[5]])
    assert (decision.high.tolist(), decision.low.tolist()) == ([[3, 9]], [[0, 3]])


def test_large_whole_numbers_do_not_pass_a_tie_by_one():
    rules = exid_rules.parse(HEAD.replace("9", "9000000") + "never small + large > 9000001")
    moved = rules.space.nearest(rules.decide([[0]]), np.array([[4500001.0, 4500001.0]]))
    assert moved.sum(dtype=float) == 9000001


def findings(body, head=HEAD):
    found = check(Source(head + body))
    return [(each.code, each.line) for each in found if each.code != "unused-state"]


def test_the_solver_knows_ties_and_lists():
    rule = "otherwise -> small = 7 - x / 5, large = x / 2"
    assert findings(f"never small + large > 10\n{rule}") == []
    assert findings(f"never small + large > 9\n{rule}") == [("forbidden-advice", 5)]
    claims = "\nprove true -> small in [0, 4]\nprove true -> small in [0, 1]"
    assert findings(f"never small + large > 4\n{rule}{claims}")[1:] == [("prove-failed", 7)]
    error = only_error(
        "never small + large > 9\nnever 2 * small + 2 * large < 19 if 3.00001 < x < 3.00002", HEAD
    )
    assert error.code == "nothing-allowed"
    head = "state x in {0.1, 2.5}\nstate y in [0, 1]\naction p in {1.99, 2.49, 2.99}\n"
    body = (
        "never p > x * y + 2.3\nif x < 0.2 -> p = 2.2\nif x > 2 -> p = 1.99\nprove true -> p = 1.99"
    )
    assert findings(body, head) == []


def test_rules_after_dots_are_reached_and_do_not_overlap():
    body = """\
if x < 3 -> small = 2, ...
otherwise -> small = 1, ...
if x < 6 -> large in [4, 8]
if x < 4 -> large = 5
prove x < 3 -> small = 2, large in [4, 8]
"""
    assert findings(body) == [("unreachable-rule", 7)]
    advice = exid_rules.parse(HEAD + body).decide([[1], [5], [9]]).actions
    np.testing.assert_equal(advice, [[2, 6], [1, 6], [1, np.nan]])
    assert formatted(Source(HEAD + body.replace(", ...", " ,…"))) == HEAD + body


def test_diff_sees_a_tie():
    rule = "\notherwise -> small = x, large = 3"
    old, same, new = (
        exid_rules.parse(HEAD + limit + rule).program
        for limit in (
            "never small + large > 9",
            "never 9 - large < small",
            "never small + large > 13",
        )
    )
    assert (compare(old, same).differences, compare(old, same).is_undecided) == ([], False)
    assert "large + small <= 13" in compare(old, new).differences[0].new


def test_lists_are_sampled_stored_read_and_exported(tmp_path):
    text = "state store in {8, 2, 5}\naction price in {2.99, 1.99, 2.49}\n"
    rules = exid_rules.parse(
        text + "if store > 4 -> price = store / 2.2\notherwise -> price = 2.24"
    )
    assert np.unique(rules.sample(50)).tolist() == [2, 5, 8]
    Run(rules).save(tmp_path / "run")
    policy = exid_rules.load_policy(tmp_path / "run")
    assert policy.rules.schema == rules.schema
    assert exid_rules.lookup_table(policy).rows[1:] == [["2", 1.99], ["5", 2.49], ["8", 2.99]]
    assert "the nearest of 1.99, 2.49, 2.99" in exid_rules.card_page(policy)
    with pytest.warns(UserWarning, match="`store` is not 2, 5 or 8 in 1 row"):
        given = exid_rules.act_on(policy, {"store": [5, 6]})
    assert ["outside" in why for why in given["why"]] == [False, True]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("never small * large > 9", "not a straight line"),
        ("never small * x + large > 9", "not a straight line"),
        ("never abs(small - large) > 2", "not a straight line"),
        ("never small + large >= 9", "`never small + large > 5`"),
        ("never x + 1 > 9", "holds no action back"),
        ("never small + lrage > 9", "Did you mean `large`"),
        ("if x > 1 -> small = 2 ...", "after a comma"),
        ("prove x > 1 -> small = 2, ...", "only a rule"),
        ("action p in {1, 2, 1.0}", "in the list already"),
        ("action p in {1,99, 2,49}", "a comma inside"),
        ("action p in {1, 2} step 1", "takes no step"),
        ("action p: integer in {1, 2.5}", "whole number"),
    ],
)
def test_a_likely_mistake_is_named(line, words):
    assert words in str(check(Source(HEAD + line))[0])


def test_act_says_which_components_no_rule_sets():
    policy = Policy(
        exid_rules.parse(f"{HEAD}if x > 5 -> small = 2\notherwise -> small = 1, large = 1")
    )
    first, second = exid_rules.act_on(policy, pl.DataFrame({"x": [9, 1]}))["why"]
    assert "no rule sets `large`, so the middle is given" in first
    assert "no rule sets" not in second


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("never previous(small) + small + large > 9", "`previous(order, 1 steps)`"),
        ("never small > previous(small, 3)", "`previous(small, 3 steps)`"),
    ],
)
def test_a_delay_that_lacks_its_steps_is_shown_how(line, words):
    with pytest.raises(exid_rules.RulesError) as caught:
        exid_rules.parse(HEAD + line)
    assert words in str(caught.value)
