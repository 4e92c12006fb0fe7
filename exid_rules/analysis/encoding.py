"""A program as z3 formulas over the declared ranges.

Every test of a feature against a constant is written as `x >= t` or its negation, with `t` a
float32. Rounding a solution down to float32 then changes no test, so the real numbers give the
same answers as the evaluator. Arithmetic is encoded without its rounding, and clears `exact`.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from operator import add, eq, ge, gt, le, lt, mul, ne, sub, truediv
from typing import Any, TypeAlias

import numpy as np
import z3

from exid_rules.answers import TOLERANCE
from exid_rules.language import program as p
from exid_rules.language.numbers import above
from exid_rules.language.schema import Feature

Formula: TypeAlias = z3.BoolRef
Term: TypeAlias = z3.ArithRef

TRUE, FALSE = z3.BoolVal(True), z3.BoolVal(False)
_OPERATIONS: dict[str, Any] = {
    "+": add,
    "-": sub,
    "*": mul,
    "/": truediv,
    "negate": lambda a: -a,
    "abs": lambda a: z3.If(a < 0, -a, a),
    "min": lambda a, b: z3.If(a < b, a, b),
    "max": lambda a, b: z3.If(a > b, a, b),
    "<": lt,
    "<=": le,
    ">": gt,
    ">=": ge,
    "==": eq,
    "!=": ne,
}


def _joined(make: Any, neutral: Formula, formulas: Iterable[Formula]) -> Formula:
    # z3's own And and Or check the sort of every argument, which takes most of the time.
    parts = [formula for formula in formulas if formula is not neutral]
    if len(parts) < 2:
        return parts[0] if parts else neutral
    arguments = (z3.Ast * len(parts))(*(part.ast for part in parts))
    return z3.BoolRef(make(TRUE.ctx.ref(), len(parts), arguments))


def all_of(formulas: Iterable[Formula]) -> Formula:
    return _joined(z3.Z3_mk_and, TRUE, formulas)


def any_of(formulas: Iterable[Formula]) -> Formula:
    return _joined(z3.Z3_mk_or, FALSE, formulas)


def negation(formula: Formula) -> Formula:
    if formula is TRUE or formula is FALSE:
        return FALSE if formula is TRUE else TRUE
    return z3.BoolRef(z3.Z3_mk_not(TRUE.ctx.ref(), formula.ast))


def rational(value: float | np.float32) -> Term:
    return z3.RealVal(Fraction(float(value)))


class Space:
    """The unknown state. Features are known by name, so two programs can share one."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = features
        self.variables: dict[str, Term] = {
            f.name: z3.Real(f"x{at}") if f.kind == "real" else z3.ToReal(z3.Int(f"x{at}"))
            for at, f in enumerate(features)
        }
        self._thresholds: dict[tuple[str, float], Formula] = {}

    def at_least(self, name: str, value: float | np.float32) -> Formula:
        key = name, float(value)
        if np.isinf(value):
            return FALSE if value > 0 else TRUE
        if key not in self._thresholds:
            self._thresholds[key] = self.variables[name] >= rational(value)
        return self._thresholds[key]

    def test(self, name: str, operator: str, value: float | np.float32) -> Formula:
        value = np.float32(value)
        if operator in {"<", "<=", "!="}:
            return negation(self.test(name, {"<": ">=", "<=": ">", "!=": "=="}[operator], value))
        if operator == "==":
            return all_of([self.at_least(name, value), self.test(name, "<=", value)])
        return self.at_least(name, value if operator == ">=" else above(value))

    def in_range(self, feature: Feature) -> Formula:
        name = feature.name
        if feature.categories:
            return any_of(self.test(name, "==", label.code) for label in feature.categories)
        if feature.range is None:
            return TRUE
        low, high = feature.range
        return all_of([self.test(name, ">=", low), self.test(name, "<=", high)])


class Encoding:
    def __init__(self, program: p.Program, space: Space | None = None) -> None:
        self.program = program
        self.space = space or Space(program.schema.features)
        self.exact = True
        self._known: dict[object, Any] = {}

    def number(self, node: p.Number) -> Term:
        match node:
            case p.Constant():
                return rational(node.value)
            case p.Input():
                return self.space.variables[node.feature.name]
            case p.Unary():
                return _OPERATIONS[node.operator](self.number(node.operand))
            case p.Fold():
                total = self.number(node.first)
                for operator, operand in node.steps:
                    total = _OPERATIONS[operator](total, self.number(operand))
                return total
            case p.Shared():
                if node not in self._known:
                    self._known[node] = self.number(node.value)
                return self._known[node]

    def holds(self, node: p.Condition) -> Formula:
        if node not in self._known:
            self._known[node] = self._holds(node)
        return self._known[node]

    def _holds(self, node: p.Condition) -> Formula:
        match node:
            case p.Compare(right=p.Constant(value=value)):
                return self._threshold(node.left, node.operator, value)
            case p.Compare():
                self.exact = False
                return _OPERATIONS[node.operator](self.number(node.left), self.number(node.right))
            case p.Not():
                return negation(self.holds(node.operand))
            case p.AllOf():
                return all_of([self.holds(part) for part in node.parts])
            case p.AnyOf():
                return any_of([self.holds(part) for part in node.parts])
            case p.Shared():
                return self.holds(node.value)

    def _threshold(self, node: p.Number, operator: str, value: np.float32) -> Formula:
        match node:
            case p.Constant():
                return TRUE if p.OPERATIONS[operator](node.value, value) else FALSE
            case p.Input():
                return self.space.test(node.feature.name, operator, value)
            case p.Unary(operator="negate", operand=p.Input()):
                return self._threshold(node.operand, p.MIRRORED[operator], -value)
            case p.Unary(operator="abs", operand=p.Input(feature=feature)):
                plus = self.space.at_least(feature.name, 0)
                right = self.space.test(feature.name, operator, value)
                left = self.space.test(feature.name, p.MIRRORED[operator], -value)
                return any_of([all_of([plus, right]), all_of([negation(plus), left])])
            case p.Shared():
                return self._threshold(node.value, operator, value)
        self.exact = False
        return _OPERATIONS[operator](self.number(node), rational(value))

    @cached_property
    def paths(self) -> list[Formula]:
        """For each rule, the conditions on the way to it, earlier rules aside."""
        return list(self._paths(self.program.tree, TRUE))

    def _paths(self, tree: p.Tree, inside: Formula) -> Iterable[Formula]:
        for branch in tree:
            reached = inside
            for arm in branch:
                condition = self.holds(arm.condition) if arm.condition else TRUE
                taken = all_of([reached, condition])
                yield from [taken] if isinstance(arm.body, p.Rule) else self._paths(arm.body, taken)
                reached = all_of([reached, negation(condition)])

    @cached_property
    def unmatched(self) -> list[Formula]:
        """Entry `k`: none of the first `k` rules matches."""
        chain = [TRUE]
        for path in self.paths:
            chain.append(all_of([chain[-1], negation(path)]))
        return chain

    def first_match(self, rule: p.Rule) -> Formula:
        return all_of([self.paths[rule.number - 1], self.unmatched[rule.number - 1]])

    @cached_property
    def forbidden(self) -> list[Formula]:
        return [
            any_of(self.holds(ban.condition) for ban in self.program.bans if action in ban.actions)
            for action in range(len(self.program.schema.actions))
        ]

    def decides(self, rule: p.Rule) -> Formula:
        removed = all_of(self.forbidden[action] for action in rule.advice.actions)
        return all_of([self.first_match(rule), negation(removed) if rule.advice.actions else TRUE])

    @cached_property
    def advised(self) -> list[Formula]:
        rules = self.program.rules
        return [
            all_of(
                [
                    any_of(self.first_match(r) for r in rules if action in r.advice.actions),
                    negation(forbidden),
                ]
            )
            for action, forbidden in enumerate(self.forbidden)
        ]

    @cached_property
    def covered(self) -> Formula:
        return any_of(self.advised) if self.advised else negation(self.unmatched[-1])

    @cached_property
    def intervals(self) -> list[tuple[Term, Term]]:
        """What the range and the limits allow, for each component of a numeric action."""
        intervals = []
        for index, component in enumerate(self.program.schema.components):
            low, high = (rational(np.float32(end)) for end in component.range)
            for bound in self.program.bounds:
                if bound.component == index:
                    binds, value = self.holds(bound.condition), self._amount(bound.value)
                    if bound.is_upper:
                        high = z3.If(z3.And(binds, value < high), value, high)
                    else:
                        low = z3.If(z3.And(binds, value > low), value, low)
            intervals.append((-_floor(-low), _floor(high)) if component.whole else (low, high))
        return intervals

    def _amount(self, node: p.Number) -> Term:
        self.exact &= isinstance(node, p.Constant)
        return self.number(node)

    @cached_property
    def stuck(self) -> Formula:
        if self.forbidden:
            return all_of(self.forbidden)
        return any_of(low > high for low, high in self.intervals)

    @cached_property
    def settings(self) -> list[tuple[Formula, Term]]:
        """For each component: whether the advice sets it, and to what."""
        settings = []
        for index, component in enumerate(self.program.schema.components):
            given, value = [], rational(0)
            for rule in self.program.rules:
                if node := dict(rule.advice.settings).get(index):
                    given.append(self.first_match(rule))
                    value = z3.If(given[-1], self._amount(node), value)
            low, high = self.intervals[index]
            value = _nearest_even(value) if component.whole else value
            value = _OPERATIONS["min"](_OPERATIONS["max"](value, low), high)
            settings.append((any_of(given), value))
        return settings

    def gives(self, answer: p.Answer, exactly: bool) -> Formula:
        """Whether the rules give this answer. Unless `exactly`, part of its actions will do."""
        if isinstance(answer, bool):
            return self.covered if answer else negation(self.covered)
        parts = [self.covered]
        for action, advised in enumerate(self.advised):
            if action not in answer.actions:
                parts.append(negation(advised))
            elif exactly:
                parts.append(advised)
        for component, node in answer.settings:
            (given, value), wanted = self.settings[component], self._amount(node)
            room = rational(TOLERANCE) * _OPERATIONS["max"](rational(1), _OPERATIONS["abs"](wanted))
            parts += [given, value - wanted <= room, wanted - value <= room]
        return all_of(parts)


def _floor(term: Term) -> Term:
    return z3.ToReal(z3.ToInt(term))


def _nearest_even(term: Term) -> Term:
    shifted = term + rational(0.5)
    whole = z3.ToInt(shifted)
    return z3.ToReal(z3.If(z3.And(z3.IsInt(shifted), whole % 2 == 1), whole - 1, whole))
