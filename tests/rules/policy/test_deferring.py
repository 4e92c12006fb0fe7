"""Where a policy leaves a case to the practice, and which of its actions the log supports."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import exid_rules
from exid_rules import ExidError, Policy
from exid_rules.runtime.folder import Run
from exid_rules.runtime.gate_fit import fit_gate
from exid_rules.runtime.inputs import fit_scaling
from exid_rules.runtime.network import Network
from exid_rules.runtime.reasons import actions_with_reasons
from tests.support.exported import assert_same_in_onnx

NAMED = """state x in [0, 1]
actions wait, treat, refer
never refer if x > 0.7
must treat if x > 0.9
if x < 0.2 -> treat
if x < 0.4 -> usual
"""
NUMERIC = """state x in [0, 1]
action dose in [0, 10] step 0.5
never dose > 4 if x > 0.7
never dose < 4 if x > 0.9
if x < 0.2 -> dose = 3
if x < 0.4 -> usual
"""
# Advised, left to `usual`, in a gap, in a gap under a limit, and with one action left.
STATES = np.float32([[0.1], [0.3], [0.5], [0.8], [0.95]])
GRID = np.linspace(0, 1, 101, dtype=np.float32)[:, None]
KINDS = pytest.mark.parametrize("text", [NAMED, NUMERIC], ids=["named", "numeric"])


def linear(rules, biases, slopes=0):
    biases = np.float32(biases)
    weight = np.zeros((1, len(biases)), np.float32) + np.float32(slopes)
    return Network(fit_scaling(rules.schema, GRID), ((weight, biases),), "relu")


def imitation_of(rules):
    """It would refer, or give 9."""
    return linear(rules, [0.8] if rules.space.is_numeric else [1, 0, 2])


@pytest.mark.parametrize(
    ("text", "first", "last", "limit"),
    [(NAMED, "treat", "treat", "forbids refer"), (NUMERIC, 3, 4, "allows dose in [0, 4]")],
)
def test_a_deferred_case_is_blank_and_names_its_limits(text, first, last, limit):
    policy = Policy(exid_rules.parse(text))
    answers = exid_rules.act_on(policy, pl.DataFrame({"x": STATES[:, 0]}))
    assert answers[:, 0].to_list() == [first, None, None, None, last]
    assert answers["rule_line"].to_list() == [5, 6, None, None, None]
    assert answers["why"][1] == "left to the usual practice; line 6 advises usual"
    assert f"the file {limit} (line 3)" in answers["why"][3]


@KINDS
def test_with_no_imitation_act_raises_or_draws(text):
    policy = Policy(rules := exid_rules.parse(text))
    with pytest.raises(ExidError, match="leaves this case to the usual practice"):
        policy.act(STATES)
    states = STATES[[3] * 300]
    drawn = policy.act(states, np.random.default_rng(0))
    assert rules.space.allows(rules.decide(states), drawn).all()
    assert len(np.unique(drawn)) == (9 if rules.space.is_numeric else 2)


@pytest.mark.parametrize(
    ("text", "after_rules", "practice"),
    [(NAMED, [1, 2, 2, 0, 1], [2, 2, 2, 0, 1]), (NUMERIC, [3, 9, 9, 4, 4], [9, 9, 9, 4, 4])],
)
def test_the_imitation_stands_in_within_the_limits(text, after_rules, practice):
    policy = Policy(rules := exid_rules.parse(text), imitation=imitation_of(rules))
    kept = replace(policy, deferral=linear(rules, [1]))
    assert policy.act(STATES).ravel().tolist() == after_rules
    assert kept.act(STATES).ravel().tolist() == practice
    # Under the limit, the scores 1 and 0 are left, and an amount is never drawn.
    drawn = kept.act(STATES[[3] * 4000], np.random.default_rng(0))
    assert drawn.mean() == pytest.approx(4 if rules.space.is_numeric else 1 / (1 + np.e), abs=0.02)
    said = kept.explain(STATES)
    assert said.defers.tolist() == [True, True, True, True, False]
    assert not (said.follows | said.overrules).any()


@KINDS
@settings(max_examples=25)
@given(parts=st.tuples(*[st.booleans()] * 4), seed=st.integers(0, 99))
def test_act_explain_and_the_graph_agree_on_where_it_defers(text, parts, seed):
    rules, rng = exid_rules.parse(text), np.random.default_rng(seed)
    width = len(rules.action_names)
    network, deferral, imitation = (
        linear(rules, *rng.normal(size=(2, size))) if wanted else None
        for size, wanted in zip((width, 1, width), parts, strict=False)
    )
    policy = Policy(rules, network, deferral=deferral, imitation=imitation, may_defer=parts[3])
    said = policy.explain(GRID)
    blanks = [cell is None for cell in next(iter(actions_with_reasons(policy, GRID).values()))]
    assert blanks == said.defers.tolist() == (~assert_same_in_onnx(policy, GRID)).tolist()
    assert rules.space.allows(said.decision, said.actions).all()


@KINDS
def test_a_run_keeps_where_it_defers_and_what_was_tried(text, tmp_path):
    rules, rng = exid_rules.parse(text), np.random.default_rng(0)
    gate = fit_gate(rules.schema, GRID, rng, rules.space.sample(rules.decide(GRID), rng))
    parts = {"deferral": linear(rules, [0], -1), "imitation": imitation_of(rules), "gate": gate}
    (run := Run(rules, linear(rules, [0] * len(rules.action_names)), **parts)).save(tmp_path / "r")
    loaded = exid_rules.load_policy(tmp_path / "r")
    assert json.loads((tmp_path / "r/manifest.json").read_text())["format_version"] == 4
    assert 0 < run.explain(GRID).defers.mean() < 1
    assert actions_with_reasons(loaded, GRID) == actions_with_reasons(run, GRID)
    np.testing.assert_array_equal(loaded.act(GRID), run.act(GRID))
    np.testing.assert_array_equal(loaded.gate.tried, gate.tried)


@KINDS
def test_diff_of_runs_counts_deferring_as_a_change(text, cli, write):
    rules = exid_rules.parse(text)
    Run(rules).save("rules")
    Run(rules, deferral=linear(rules, [1])).save("kept")
    write("log.csv", "x\n0.1\n0.3\n0.5\n")
    found = json.loads(cli("diff", "rules", "kept", "log.csv", "--json", status=1).stdout)
    assert [(each["change"], each["rows"]) for each in found["changes"]] == [
        ("now left to the usual practice", 1)
    ]
    assert found["examples"][0]["new"] == "usual"


def supports(text, states, actions, at):
    rules = exid_rules.parse(f"state x in [0, 1]\n{text}")
    gate = fit_gate(rules.schema, states, np.random.default_rng(0), actions)
    return Policy(rules, gate=gate).explain(np.float32(at)[:, None]).support.tolist()


def test_an_action_that_was_not_tried_in_like_states_is_not_supported_by_the_log():
    states = np.random.default_rng(0).random((400, 1), np.float32)
    text, treated = (
        "actions wait, treat\nif x > 0.5 -> treat\notherwise -> wait",
        states[:, 0] > 0.8,
    )
    assert supports(text, states, treated * 1, [0.2, 0.6, 0.9]) == ["log", "rules", "log"]
    assert supports(text, states, None, [0.2, 0.6, 0.9]) == ["log"] * 3


def test_a_value_beyond_those_logged_nearby_is_not_supported_by_the_log():
    rng = np.random.default_rng(0)
    states = rng.random((1000, 1), np.float32)
    prices = 2 + 4 * states + rng.uniform(-0.5, 0.5, states.shape).astype(np.float32)
    prices[::200] = 10
    at = np.linspace(0.05, 0.95, 19)
    for shift, support in (0, "log"), (0.3, "log"), (1.2, "rules"), (-1.2, "rules"):
        text = f"action price in [0, 10]\notherwise -> price = {2 + shift} + 4 * x"
        assert set(supports(text, states, prices, at)) == {support}


def test_a_logged_value_between_a_bound_and_the_next_step_breaks_no_limit():
    text = "state cost\naction price in [0, 9] step 0.1\nnever price < cost\nnever price > 2 * cost"
    decision = exid_rules.parse(text).decide([[2.02]] * 6)
    prices = np.float32([[2.01], [2.02], [2.05], [4.0], [4.03], [4.05]])
    assert decision.excludes(prices).tolist() == [True, False, False, False, False, True]
    assert (decision.low[0, 0], decision.high[0, 0]) == pytest.approx((2.1, 4))
