"""What a given rule would advise, whether or not it is the one that decides."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.batch import Frame
from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.z3_rules import Encoding
from exid_rules.backends.z3_terms import FALSE, Formula, Term, all_of, any_of, apply, negation
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.semantics import terms as t
from exid_rules.semantics.actions import NumericActions
from exid_rules.semantics.program import Rule


def asked(evaluator: Evaluator, states: Floats, numbers: Ints) -> NDArray[Any]:
    """Each row's own rule's advice before the limits, shaped as `Decision.actions`.

    Of a band it is the point nearest to what the limits allow, so they change it only if they
    leave none of the band.
    """
    program = evaluator.program
    if not isinstance(space := program.space, NumericActions):
        return evaluator.advice[numbers]
    values = np.full((len(states), len(space.names)), np.nan, np.float32)
    for number in np.unique(numbers[numbers > 0]):
        frame = Frame(states[rows := numbers == number])
        for component, node in program.rules[number - 1].advice.settings:
            with np.errstate(all="ignore"):
                value = frame.number(node)
                if isinstance(node, t.Band):
                    allowed = evaluator.trace(frame.states, limits_only=True).decision
                    value = np.clip(value, allowed.low[:, component], allowed.high[:, component])
                    value = np.clip(value, frame.number(node.low), frame.number(node.high))
                if only_if := program.rules[number - 1].advice.only_if.get(component):
                    value = np.where(frame.truth(only_if)[0], value, np.nan)
            values[rows, component] = value
    return space.rounded(values)


def unlike(first: NDArray[Any], second: NDArray[Any]) -> Mask:
    """The rows that differ. An unset component equals an unset one."""
    return np.any((first != second) & ((first == first) | (second == second)), axis=1)


def _wanted(encoding: Encoding, component: int, node: t.Number) -> Term:
    value = encoding.number(node)
    if not isinstance(node, t.Band):
        return value
    ends = encoding.number(node.low), encoding.number(node.high)
    return apply("clip", encoding.clipped(component, value), *ends)


def is_limited(encoding: Encoding, rule: Rule) -> Formula:
    """The limits, or a component's range, change the rule's advice."""
    given = encoding.advised_by(rule)
    values = [
        (at, encoding.on_step(at, _wanted(encoding, at, n))) for at, n in rule.advice.settings
    ]
    return any_of(
        [
            *(encoding.forbidden[action] for action in rule.advice.actions),
            *(all_of([given[at].is_given, encoding.clipped(at, v) != v]) for at, v in values),
            encoding.is_moved(rule),
        ]
    )


def advise_unlike(encoding: Encoding, first: Rule, second: Rule) -> Formula:
    """The two rules' advice differs, after the limits."""
    one, other = encoding.advised_by(first), encoding.advised_by(second)
    disputed = set(first.advice.actions) ^ set(second.advice.actions)

    def differs(at: int) -> Formula:
        if at not in one or at not in other:
            return (one | other)[at].is_given
        ours, theirs = one[at], other[at]
        by_setting = FALSE if ours.is_given is theirs.is_given else ours.is_given != theirs.is_given
        return any_of([by_setting, all_of([ours.is_given, ours.value != theirs.value])])

    allowed = (negation(encoding.forbidden[action]) for action in disputed)
    return any_of([*allowed, *map(differs, one | other)])
