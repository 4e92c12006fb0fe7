"""Expressions in NumPy.

What has no value, such as a division by zero, is NaN, and a comparison with NaN marks its row as
*faulty*. The mark counts only if reading really reaches that comparison, so `y != 0 and x / y > 1`
is safe. NumPy's warnings are the caller's to silence.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.rounding import FINE_ROUNDING, Rounding, linear_bound
from exid_rules.core.arrays import Mask, Reals
from exid_rules.core.decimals import tidied
from exid_rules.semantics import terms as t
from exid_rules.semantics.functions import OPERATIONS, ROUNDING

# Where a condition holds, and where it is faulty. The second is None if it is nowhere.
Truth: TypeAlias = tuple[Mask, Mask | None]
Params: TypeAlias = Mapping[str, float | NDArray[Any]]

NAN = np.float32(np.nan)


def either(first: Mask | None, second: Mask | None) -> Mask | None:
    return second if first is None else first if second is None else first | second


class Batch:
    """Evaluates expressions on `count` rows, each column and each `let` once."""

    _never_nan: tuple[type, ...] = ()

    def __init__(self, count: int, params: Params | None = None, real: Any = np.float32) -> None:
        """`real` is the type that the file's own numbers take, and so the precision of all."""
        self.count, self.real, self.is_fine = count, real, real is np.float64
        self.params = {} if params is None else params
        self._known: dict[object, Any] = {}
        self._sizes: dict[t.Variable, float] = {}

    def column(self, node: t.Variable | t.Recalled) -> Any:
        raise NotImplementedError

    def rounding(self) -> Rounding:
        unit = FINE_ROUNDING if self.is_fine else ROUNDING
        return Rounding(self.number, lambda node: self.truth(node)[0], np.where, unit)

    def tidy(self, node: t.Number) -> Any:
        """In doubles, without what rounding has added: `20.3 - 20.1` is 0.2."""
        values = self.number(node)
        if not (self.is_fine and node.is_rounded):
            return values
        return tidied(values, self.rounding().error(node))

    def number(self, node: t.Number) -> Any:
        """An array, or a scalar where all rows agree."""
        match node:
            case t.Constant():
                return node.exact if self.is_fine else node.value
            case t.Variable() | t.Recalled():
                return self.column(node)
            case t.Fold():
                return self._fold(node)
            case t.Param():
                value = self.params.get(node.name, node.value)
                return value if np.ndim(value) or node.name in self.params else self.real(value)
        if node not in self._known:
            self._known[node] = self._worked_out(node)
        return self._known[node]

    def _worked_out(self, node: t.Shared[t.Number] | t.Call | t.Choose) -> Any:
        if isinstance(node, t.Shared):
            return self.number(node.value)
        if isinstance(node, t.Choose):
            return self._choose(node)
        assert node.function.numpy
        read = self.tidy if node.function.whole == "always" else self.number
        arguments = list(map(read, node.arguments))
        values = node.function.numpy(*arguments)
        if node.function.undefined:
            is_lost = np.isinf(values) | np.isnan(arguments[0]) | np.isnan(arguments[-1])
            return np.where(is_lost, NAN, values)
        return values

    def _fold(self, node: t.Fold) -> Any:
        total = self.number(node.first)
        for operator, step in node.steps:
            operand = self.number(step)
            total = OPERATIONS[operator](total, operand)
            if operator == "/" and not np.all(operand):
                total = np.where(operand == 0, NAN, total)
        return total

    def _choose(self, node: t.Choose) -> Any:
        values = self.number(node.otherwise)
        for condition, value in reversed(node.cases):
            holds, faulty = self.truth(condition)
            if value is t.ONE and values is self.number(t.ZERO):
                values = holds.astype(self.real)
            else:
                values = np.where(holds, self.number(value), values)
            if faulty is not None:
                values = np.where(faulty, NAN, values)
        return values

    def truth(self, node: t.Condition) -> Truth:
        match node:
            case t.Compare():
                return self._compare(node)
            case t.Not():
                holds, faulty = self.truth(node.operand)
                return ~holds, faulty
            case t.AllOf() | t.AnyOf():
                if not node.parts:
                    return np.full(self.count, isinstance(node, t.AllOf)), None
                return self._junction(node.parts, isinstance(node, t.AllOf))
            case t.Shared():
                if node not in self._known:
                    self._known[node] = self.truth(node.value)
                known: Truth = self._known[node]
                return known
            case t.Missing():
                return self._rows(np.isnan(self.number(node.operand))), None

    def _rows(self, mask: Any) -> Mask:
        return mask if mask.ndim else np.full(self.count, mask)

    def _compare(self, node: t.Compare) -> Truth:
        left, right = self.number(node.left), self.number(node.right)
        holds, faulty = OPERATIONS[node.operator](left, right), None
        if isinstance(node.left, self._never_nan) and node.is_threshold:
            return holds, None
        if node.tolerant:
            if self._are_apart(node, left, right):
                return self._rows(holds), None
            equal = self.rounding().are_equal(node, left, right)
            holds = holds | equal if node.operator in {"<=", ">=", "=="} else holds & ~equal
        for side, values in (node.left, left), (node.right, right):
            is_number = isinstance(side, t.Constant) and side is not t.NO_VALUE
            may_be_nan = not (is_number or isinstance(side, self._never_nan))
            if may_be_nan and np.count_nonzero(bad := np.isnan(values)):
                faulty = either(faulty, self._rows(bad))
        return self._rows(holds), faulty

    def _are_apart(self, node: t.Compare, left: Any, right: Any) -> bool:
        """Whether every row has two values that are too far apart for rounding to matter."""
        if (bound := linear_bound(node)) is None or not self.count:
            return False
        largest = max([1, *map(self._largest, bound[1])])
        # On a few hundred rows, `argmin` takes a quarter of the time of `min`.
        gaps = np.abs(left - right)
        return bool(gaps.item(gaps.argmin()) > bound[0] * largest)

    def _largest(self, node: t.Variable) -> Any:
        if (size := self._sizes.get(node)) is None:
            values = self.column(node)
            size = self._sizes[node] = max(
                values.item(values.argmax()), -values.item(values.argmin())
            )
        return size

    def _junction(self, parts: tuple[t.Condition, ...], needs_all: bool) -> Truth:
        holds, faulty = self.truth(parts[0])
        for part in parts[1:]:
            more, bad = self.truth(part)
            if bad is not None:
                faulty = either(faulty, bad & (holds if needs_all else ~holds))
            holds = holds & more if needs_all else holds | more
        return holds, faulty


class Frame(Batch):
    """On an array of states, as advice and limits read them."""

    _never_nan = (t.Input,)

    def __init__(self, states: Reals) -> None:
        super().__init__(len(states), real=states.dtype.type)
        self.states = states

    def column(self, node: t.Variable | t.Recalled) -> Any:
        assert isinstance(node, t.Input)
        if (index := node.feature.index) not in self._known:
            self._known[index] = np.ascontiguousarray(self.states[:, index])
        return self._known[index]
