"""The analyses beside brute force: every whole state, or every threshold and its neighbours."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exid_rules.authoring.claims.results import run_tests
from exid_rules.authoring.diff.rule_files import compare
from tests.support.interpreter import NoAnswer, interpret
from tests.support.programs import WHOLE_GRID, Program, edge_values, grid, programs
from tests.support.rules import unverified
from tests.support.searching import WAYS, findings, lines_of, related_line

EDGE_GRID = grid(edge_values(), edge_values())
FAMILIES = {
    "whole": (programs(whole=True, arithmetic="+-*"), WHOLE_GRID),
    "real thresholds": (programs(arithmetic=""), EDGE_GRID),
    "numeric actions": (programs(whole=True, arithmetic="+-", numeric=True), WHOLE_GRID),
}
each_way = pytest.mark.parametrize("way", WAYS)
each_family = pytest.mark.parametrize("family", FAMILIES)


def answers(program):
    """By the plain interpreter: None where there is no answer."""
    places, found = program.render()[1], []
    for state in WHOLE_GRID:
        try:
            found.append(interpret(program, places, state))
        except NoAnswer:
            found.append(None)
    return found


def traced(rules, example):
    state = {"x": 0, "y": 0, "on": False, "colour": "red"} | (example or {})
    colour = {"red": 3, "green": -1, "blue": 7}[state.pop("colour")]
    return rules.evaluator.trace(np.float32([[*state.values(), colour]]))


@each_way
@each_family
@settings(max_examples=30)
@given(data=st.data())
def test_check_finds_exactly_the_dead_rules_and_gaps(way, family, data):
    strategy, states = FAMILIES[family]
    program = data.draw(strategy)
    rules = unverified(program.text)
    trace = rules.evaluator.trace(states)
    deciding = set(trace.decision.line[trace.sound].tolist())
    if states is WHOLE_GRID:
        assert deciding == {answer.line for answer in answers(program) if answer}
    with way():
        found = findings(program.text, header="")

    def coded(code):
        return [each for each in found if each.code == code]

    assert set(lines_of(coded("unreachable-rule"))) == set(rules.evaluator.lines[1:]) - deciding
    assert bool(coded("uncovered")) == (0 in deciding)
    assert bool(coded("nothing-allowed")) == trace.stuck.any()
    assert not coded("undecided")
    for overlap in coded("overlap"):
        matched = traced(rules, overlap.example).matched[0]
        assert rules.evaluator.lines[matched] == related_line(overlap) < overlap.line
    described = np.zeros(len(states), bool)
    for gap in coded("uncovered"):
        assert not traced(rules, gap.example).decision.rule[0]
        condition = gap.message.split("`")[1] if "`" in gap.message else "true"
        region = unverified(program.text + f"ends if {condition}").evaluator.endings(states)[0]
        assert "more" in gap.message or not trace.decision.rule[region].any()
        described |= region
    assert described[(trace.decision.rule == 0) & trace.sound].all()


@each_way
@settings(max_examples=30)
@given(programs(whole=True, arithmetic="/-"))
def test_check_finds_a_division_by_zero_exactly_when_there_is_one(way, program):
    with way():
        found = findings(program.text, "may-divide-by-zero", "undecided", header="")
    faults = set(unverified(program.text).evaluator.trace(WHOLE_GRID).fault_line.tolist()) - {0}
    assert {each.line for each in found if each.code != "undecided"} <= faults
    assert faults <= set(lines_of(found))


@st.composite
def pairs(draw, strategy):
    """A program and a small edit of it, which often changes nothing."""
    old = draw(strategy)
    donor = draw(strategy)
    tree = draw(
        st.sampled_from(
            [old.tree[::-1], old.tree[:-1], old.tree + old.tree[:1], old.tree + donor.tree[:1]]
        )
    )
    limits = draw(st.sampled_from([old.limits, old.limits[::-1], old.limits[1:]]))
    return old, Program(old.header, old.lets, tree, limits)


@each_way
@each_family
@settings(max_examples=20)
@given(data=st.data())
def test_diffs_verdict_is_that_of_enumeration(way, family, data):
    strategy, states = FAMILIES[family]
    pair = [unverified(program.text) for program in data.draw(pairs(strategy))]

    def differ(traces):
        said = [
            np.where(t.sound[:, None], np.hstack([d.actions, d.forbidden, d.low, d.high]), -99)
            for t in traces
            for d in [t.decision]
        ]
        return not np.array_equal(*said, equal_nan=True)

    with way():
        result = compare(*(rules.program for rules in pair))
    assert not result.is_undecided
    assert bool(result.differences) == differ([rules.evaluator.trace(states) for rules in pair])
    for difference in result.differences:
        assert differ([traced(rules, difference.state) for rules in pair])


@each_way
@settings(max_examples=20)
@given(programs(whole=True, arithmetic="+-"), st.sampled_from(["a", "a or b", "uncovered"]))
def test_a_claim_is_proved_exactly_when_it_holds_everywhere(way, program, claim):
    with way():
        (case,) = run_tests(unverified(f"{program.text}prove x > 1 -> {claim}").program).cases
    advice = [answer and answer.advice for answer in answers(program)]
    named = set(claim.split(" or "))
    holds = [a == set() if claim == "uncovered" else bool(a) and a <= named for a in advice]
    assert case.outcome == ("proved" if np.all(holds, where=WHOLE_GRID[:, 0] > 1) else "failed")
