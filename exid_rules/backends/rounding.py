"""How far rounding may have moved a computed value: a running error bound.

It uses operators alone, so the same steps run on NumPy's arrays and on the values of a graph.
"""

from collections.abc import Callable
from functools import lru_cache, reduce
from operator import add
from typing import Any

from exid_rules.semantics import terms as t
from exid_rules.semantics.arithmetic import OPERATORS
from exid_rules.semantics.functions import ROUNDING, Function

# The most that a value's size can be, and its error.
_Bound = tuple[float, float]
# Twice the most that rounding to a double changes a number by, which leaves 15 digits.
FINE_ROUNDING = 2.0**-52


class Rounding:
    def __init__(
        self,
        number: Callable[[t.Number], Any],
        holds: Callable[[t.Condition], Any],
        where: Callable[[Any, Any, Any], Any],
        unit: Any = ROUNDING,
    ) -> None:
        self._unit = unit
        self._number, self._holds, self._where = number, holds, where
        self._known: dict[t.Number, Any] = {}

    def are_equal(self, node: t.Compare, left: Any, right: Any) -> Any:
        """Where the two sides differ by less than the rounding of their terms."""
        return abs(left - right) < self.error(node.left) + self.error(node.right)

    def error(self, node: t.Number) -> Any:
        if node not in self._known:
            self._known[node] = self._number(t.ZERO) if node.is_whole else self._error(node)
        return self._known[node]

    def _error(self, node: t.Number) -> Any:
        match node:
            case t.Shared():
                return self.error(node.value)
            case t.Fold():
                return self._of_fold(node)
            case t.Choose():
                error = self.error(node.otherwise)
                for condition, value in reversed(node.cases):
                    error = self._where(self._holds(condition), self.error(value), error)
                return error
            case t.Call():
                result, zero = self._number(node), self._number(t.ZERO)
                pairs = [(self._number(each), self.error(each)) for each in node.arguments]
                if node.function.error:
                    return node.function.error(result, self._unit, *pairs)
                gaps = ((abs(abs(value) - abs(result)), error) for value, error in pairs)
                return reduce(add, (self._where(gap <= zero, error, zero) for gap, error in gaps))
        return abs(self._number(node)) * self._unit

    def _of_fold(self, node: t.Fold) -> Any:
        total, error = self._number(node.first), self.error(node.first)
        for sign, step in node.steps:
            operand, own = self._number(step), self.error(step)
            before, total = total, OPERATORS[sign](total, operand)
            if sign == "*":
                error = error * abs(operand) + own * abs(before)
            elif sign == "/":
                error = (error + own * abs(total)) / abs(operand)
            else:
                error = error + own
            error = error + abs(total) * self._unit
        return error


@lru_cache(4096)
def linear_bound(node: t.Compare) -> tuple[float, list[t.Variable]] | None:
    """For linear sides: the most that both errors come to, if no variable is larger than 1.

    It grows no faster than the largest variable, so one number can clear a whole batch. It is for
    float32, and so holds for doubles too.
    """
    left, right = (t.fold_up(side, _bounded, {}) for side in node.children)
    if left is None or right is None:
        return None
    variables = {each.name: each for each in t.nodes_in(node) if isinstance(each, t.Variable)}
    # The spare half covers the rounding of the bound itself.
    return 1.5 * (left[1] + right[1]), list(variables.values())


def _bounded(node: t.Node, below: list[_Bound | None]) -> _Bound | None:
    parts, unit = list(filter(None, below)), float(ROUNDING)
    if len(parts) < len(below):
        return None
    match node:
        case t.Constant():
            return abs(float(node.value)), abs(float(node.value)) * unit
        case t.Variable():
            return 1, unit
        case t.Shared() | t.Call(function=Function(error=None, whole="if its arguments are")):
            return max(size for size, _ in parts), sum(error for _, error in parts)
        case t.Fold():
            (size, error), is_fixed = parts[0], node.first.known == t.Known.ALWAYS
            for (sign, step), (other, own) in zip(node.steps, parts[1:], strict=True):
                if sign in "+-":
                    size, error = size + other, error + own
                elif sign == "*" and (is_fixed or isinstance(step, t.Constant)):
                    size, error = size * other, error * other + own * size
                elif sign == "/" and isinstance(step, t.Constant) and other:
                    size, error = size / other, (error + own * size / other) / other
                else:
                    return None
                error, is_fixed = error + size * unit, is_fixed and step.known == t.Known.ALWAYS
            return size, error
    return None
