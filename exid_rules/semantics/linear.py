"""Reads an expression as a straight line in the action's components."""

from fractions import Fraction
from typing import NamedTuple

from exid_rules.semantics import terms as t
from exid_rules.semantics.arithmetic import call, decimal, fold, shared
from exid_rules.semantics.functions import NEGATE


class Line(NamedTuple):
    weights: dict[str, Fraction]
    rest: t.Number
    """What is added to the weighted components. It reads none of them."""


def line_of(root: t.Number) -> Line | None:
    """None unless components are only added, and multiplied or divided by constants."""
    return t.fold_up(root, _combined, {})


def _combined(node: t.Node, below: list[Line | None]) -> Line | None:
    if node.known <= t.Known.IN_STATE:
        return None if node.is_condition else Line({}, node)  # type: ignore[arg-type]
    match node, below:
        case t.Variable(when=t.Known.WITH_ACTION), _:
            return Line({node.name: Fraction(1)}, t.ZERO)
        case t.Shared(), [Line() as inner]:
            return inner._replace(rest=shared(inner.rest))
        case t.Call(), [Line() as inner] if node.function is NEGATE:
            return Line({name: -w for name, w in inner.weights.items()}, call(NEGATE, inner.rest))
        case t.Fold(steps=steps), [total, *operands]:
            for (sign, _), operand in zip(steps, operands, strict=True):
                total = total and operand and _applied(total, sign, operand)
            return total
    return None


def _applied(left: Line, sign: str, right: Line) -> Line | None:
    rest = fold(left.rest, (sign, right.rest))
    if sign in "+-":
        way, names = 1 if sign == "+" else -1, left.weights | right.weights
        weights = {
            n: left.weights.get(n, Fraction()) + way * right.weights.get(n, 0) for n in names
        }
        is_plain = right.rest is t.ZERO or (left.rest is t.ZERO and sign == "+")
        return Line(
            weights, (left.rest if right.rest is t.ZERO else right.rest) if is_plain else rest
        )
    if not (left.weights or right.weights):
        return Line({}, rest)
    line, factor = (right, left) if sign == "*" and right.weights else (left, right)
    if factor.weights or not isinstance(factor.rest, t.Constant) or rest is t.NO_VALUE:
        return None
    by = decimal(factor.rest) if sign == "*" else 1 / decimal(factor.rest)
    return Line({name: w * by for name, w in line.weights.items()}, rest)
