"""Compares what the rules decide with what an `expect` or `prove` line claims, and words both."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exid_rules.backends.batch import Frame
from exid_rules.backends.evaluator import Decision, Evaluator
from exid_rules.core.arrays import Mask, Reals
from exid_rules.core.errors import listing
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.actions import USUAL
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.printer import show_range
from exid_rules.syntax.diagnostics import Related

# How close a numeric claim must come, relative to the larger of 1 and its value.
TOLERANCE = 1e-5


def gives(decision: Decision, states: Reals, answer: p.Answer, exactly: bool) -> Mask:
    """Where the rules give this answer. Unless `exactly`, part of its actions will do."""
    if isinstance(answer, bool):
        return decision.covered if answer else ~decision.covered
    agrees = decision.covered.copy()
    if answer.actions:
        named = np.isin(np.arange(decision.actions.shape[1]), answer.actions)
        wrong = decision.actions != named if exactly else decision.actions & ~named
        agrees &= ~wrong.any(axis=1)
    with np.errstate(all="ignore"):
        for component, node in answer.settings:
            low, high = map(Frame(states).number, t.ends_of(node))
            agrees &= low - decision.least[:, component] <= TOLERANCE * np.maximum(1, np.abs(low))
            agrees &= decision.most[:, component] - high <= TOLERANCE * np.maximum(1, np.abs(high))
    return agrees


def meets(evaluator: Evaluator, example: p.Expectation, states: Reals) -> Mask:
    trace = evaluator.trace(states)
    return gives(trace.decision, states, example.answer, exactly=True) & trace.sound


def show_advice(program: p.Program, decision: Decision, row: int) -> str:
    """One row of a decision, with its bands, as it would stand after `->`."""
    if decision.rule[row] and not decision.covered[row]:
        return USUAL
    if not (program.has_bands and decision.covered[row]):
        return program.space.show(decision.actions[row])
    return ", ".join(
        name + (show_range((low, high)) if low < high else f" = {shortest(low)}")
        for name, low, high in zip(
            program.space.names, decision.least[row], decision.most[row], strict=True
        )
        if not np.isnan(low)
    )


def show_outcome(evaluator: Evaluator, state: Reals) -> tuple[str, Related | None]:
    """What happens in one state, and the rule that is behind it."""
    program, trace = evaluator.program, evaluator.trace(state[None])
    if trace.fault_line[0]:
        return f"line {trace.fault_line[0]} {program.fault}", None
    if trace.stuck[0]:
        return "the limits leave no action", None
    outcome = f"the answer is `{show_advice(program, trace.decision, 0)}`"
    if not (number := trace.matched[0]):
        return outcome, None
    decides = trace.decision.rule[0]
    label = "this rule decides" if decides else "this rule matches, but a limit forbids it"
    return outcome, Related(program.rules[number - 1].span, label)


def limits_broken(program: p.Program, state: Reals, action: Any) -> list[p.Limit]:
    """The limits that forbid an action: its position, or its components' values."""

    def forbids(limit: p.Limit) -> bool:
        if isinstance(limit, p.Ban):
            return bool(np.isin(action, limit.actions).any())
        with np.errstate(all="ignore"):
            edge = Frame(state[None]).number(limit.value)
        if isinstance(limit, p.Tie):
            ties = program.tying
            assert ties
            room = np.full((1, len(ties.lines)), edge, float)
            return bool(ties.broken(np.array([action]), room)[0, ties.lines.index(limit.weights)])
        value = action[limit.component]
        return bool(value > edge if limit.is_upper else value < edge)

    return list(filter(forbids, binding_limits(program, state)))


def binding_limits(program: p.Program, state: Reals) -> list[p.Limit]:
    """The limits whose condition holds in one state."""
    frame = Frame(state[None])
    with np.errstate(all="ignore"):
        return [limit for limit in program.limits if frame.truth(limit.condition)[0][0]]


def show_lines(program: p.Program, limits: Sequence[p.Limit | p.Budget]) -> str:
    lines = [program.line(limit.span) for limit in limits]
    return f"{'lines' if len(lines) > 1 else 'line'} {listing(lines)}"
