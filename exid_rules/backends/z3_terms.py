"""Expressions as z3 formulas over the declared ranges.

Every test of a feature against a constant is written as `x >= t` or its negation, with `t` a
float32. Rounding a solution down to float32 then changes no test, so the real numbers give the
same answers as the evaluator. Arithmetic is encoded without its rounding.
"""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from operator import eq, ge, gt, le, lt, ne
from typing import Any, TypeAlias

import numpy as np
import z3

from exid_rules.backends.columns import evaluate
from exid_rules.core.limits import LARGEST_WHOLE
from exid_rules.semantics import terms as t
from exid_rules.semantics.arithmetic import OPERATORS, decimal
from exid_rules.semantics.functions import FUNCTIONS, NEGATE, OPERATIONS, Function
from exid_rules.semantics.numbers import LARGEST_REAL, above
from exid_rules.semantics.schema import Feature

Formula: TypeAlias = z3.BoolRef
Term: TypeAlias = z3.ArithRef

TRUE, FALSE = z3.BoolVal(True), z3.BoolVal(False)
_COMPARISONS: dict[str, Any] = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
# z3 can outrun its time limit while it multiplies out a high power, so one stands as an unknown.
_HIGHEST_DEGREE = 12


def _joined(make: Any, neutral: Formula, formulas: Iterable[Formula]) -> Formula:
    # z3's own And and Or check the sort of every argument, which takes most of the time.
    parts = [formula for formula in formulas if formula is not neutral]
    if any(part is TRUE or part is FALSE for part in parts):
        return negation(neutral)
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


def apply(name: str, *arguments: Term) -> Term:
    """A built-in function that z3 can express."""
    form = FUNCTIONS[name].z3
    assert form
    return form(z3, *arguments)


def _degree(node: t.Node, below: list[int]) -> int:
    if not isinstance(node, t.Fold):
        return max(below, default=int(isinstance(node, t.Input)))
    degree = below[0]
    for (sign, _), own in zip(node.steps, below[1:], strict=True):
        degree = degree + own if sign in "*/" else max(degree, own)
    return degree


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
        if feature.values:
            return any_of(self.variables[name] == rational(value) for value in feature.choices)
        if feature.categories:
            return any_of(self.test(name, "==", label.code) for label in feature.categories)
        largest = LARGEST_WHOLE if feature.kind == "integer" else LARGEST_REAL
        low, high = feature.range or (-largest, largest)
        return all_of([self.test(name, ">=", low), self.test(name, "<=", high)])


class Terms:
    """Numbers and conditions as z3 terms, each node once."""

    def __init__(self, space: Space, given: Mapping[str, float] | None = None) -> None:
        """A test that reads only `given` states is left to NumPy, which knows of rounding."""
        self.space, self.given = space, given or {}
        self._in_decimals = False
        self._known: dict[object, Any] = {}
        self._degrees: dict[t.Node, int] = {}
        self._faults: dict[t.Node, Formula] = {}

    @cached_property
    def _decimals(self) -> "Terms":
        """With constants as they were written, for arithmetic on whole states: 0.1 * 3 is 0.3."""
        terms = Terms(self.space)
        terms._in_decimals = True
        return terms

    def number(self, node: t.Number) -> Term:
        if node not in self._known:
            self._known[node] = self._number(node)
        return self._known[node]

    def _number(self, node: t.Number) -> Term:
        match node:
            case t.Constant() if node is not t.NO_VALUE:
                return z3.RealVal(decimal(node)) if self._in_decimals else rational(node.value)
            case t.Input():
                return self.space.variables[node.feature.name]
            case t.Call(function=function):
                arguments = [self.number(argument) for argument in node.arguments]
                if function.z3:
                    return function.z3(z3, *arguments)
                return z3.Function(function.name, *[z3.RealSort()] * (len(arguments) + 1))(
                    *arguments
                )
            case t.Fold() if t.fold_up(node, _degree, self._degrees) <= _HIGHEST_DEGREE:
                total = self.number(node.first)
                for operator, operand in node.steps:
                    total = OPERATORS[operator](total, self.number(operand))
                return total
            case t.Choose():
                total = self.number(node.otherwise)
                for condition, value in reversed(node.cases):
                    total = z3.If(self.holds(condition), self.number(value), total)
                return total
            case t.Shared():
                return self.number(node.value)
        return z3.FreshReal()

    def holds(self, node: t.Condition) -> Formula:
        if node not in self._known:
            self._known[node] = self._holds(node)
        return self._known[node]

    def _holds(self, node: t.Condition) -> Formula:
        match node:
            case t.Compare(tolerant=True):
                return self._computed(node)
            case t.Compare(right=t.Constant(value=value)):
                return self._threshold(node.left, node.operator, value)
            case t.Compare():
                return _COMPARISONS[node.operator](self.number(node.left), self.number(node.right))
            case t.Missing():
                return FALSE
            case t.Not():
                return negation(self.holds(node.operand))
            case t.AllOf():
                return all_of([self.holds(part) for part in node.parts])
            case t.AnyOf():
                return any_of([self.holds(part) for part in node.parts])
            case t.Shared():
                return self.holds(node.value)

    def _computed(self, node: t.Compare) -> Formula:
        inputs = [each for each in t.nodes_in(node) if isinstance(each, t.Input)]
        if inputs and all(each.name in self.given for each in inputs):
            columns = {name: np.array([value], np.float32) for name, value in self.given.items()}
            return TRUE if evaluate(node, columns)[0] == 1 else FALSE
        is_whole = not self._in_decimals and all(each.is_whole for each in inputs)
        terms = self._decimals if is_whole else self
        return _COMPARISONS[node.operator](terms.number(node.left), terms.number(node.right))

    def _threshold(self, node: t.Number, operator: str, value: np.float32) -> Formula:
        match node:
            case t.Constant():
                return TRUE if OPERATIONS[operator](node.value, value) else FALSE
            case t.Input():
                return self.space.test(node.feature.name, operator, value)
            case t.Call(arguments=[t.Input() as operand]) if node.function is NEGATE:
                return self._threshold(operand, t.MIRRORED[operator], -value)
            case t.Call(function=Function(name="abs"), arguments=[t.Input(feature=feature)]):
                plus = self.space.at_least(feature.name, 0)
                right = self.space.test(feature.name, operator, value)
                left = self.space.test(feature.name, t.MIRRORED[operator], -value)
                return any_of([all_of([plus, right]), all_of([negation(plus), left])])
            case t.Shared():
                return self._threshold(node.value, operator, value)
        return _COMPARISONS[operator](self.number(node), rational(value))

    def has_no_value(self, node: t.Node) -> Formula:
        """Reading it divides by zero, or takes a function or table where it has no value."""
        return t.fold_up(node, lambda each, below: any_of(self._faulty(each, below)), self._faults)

    def _faulty(self, node: t.Node, below: list[Formula]) -> Iterable[Formula]:
        match node:
            case t.AllOf() | t.AnyOf():
                for place, fault in enumerate(below):
                    if fault is not FALSE:
                        before = map(self.holds, node.parts[:place])
                        goes_on = before if isinstance(node, t.AllOf) else map(negation, before)
                        yield all_of([*goes_on, fault])
                return
            case t.Choose():
                fault = below[-1]
                for place in reversed(range(len(node.cases))):
                    holds, (own, chosen) = self.holds(node.cases[place][0]), below[2 * place :][:2]
                    fault = any_of([own, all_of([holds, chosen]), all_of([negation(holds), fault])])
                yield fault
                return
            case t.Fold():
                divisors = (operand for sign, operand in node.steps if sign == "/")
                yield from (self._threshold(each, "==", np.float32(0)) for each in divisors)
            case t.Call(function=Function(undefined=undefined)) if undefined:
                yield undefined(z3, *map(self.number, node.arguments))
            case t.Constant() if node is t.NO_VALUE:
                yield TRUE
        yield from below

    def comes_out(self, node: t.Condition, wanted: bool) -> Formula:
        """The condition can be worked out, and has this value."""
        value = self.holds(node) if wanted else negation(self.holds(node))
        return all_of([value, negation(self.has_no_value(node))])
