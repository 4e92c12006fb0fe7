"""The rules and limits in a graph. Whatever is one value for each row has shape (rows, 1)."""

from functools import reduce
from operator import and_, or_
from typing import Any

import numpy as np

from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.onnx_graph import Value
from exid_rules.backends.rounding import Rounding
from exid_rules.core.arrays import Doubles
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.actions import NumericActions
from exid_rules.semantics.arithmetic import OPERATORS
from exid_rules.semantics.listed import Stairs
from exid_rules.semantics.ties import Region, Values

NAN, ZERO = np.float32(np.nan), np.float32(0)
_OPERATORS = {
    "==": "Equal",
    "!=": "Equal",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
}
Truth = tuple[Value, Value | None]


class _Expressions:
    def __init__(self, states: Value) -> None:
        self.states, self.graph = states, states.graph
        self._known: dict[object, Any] = {}
        self.rounding = Rounding(self.number, lambda node: self.truth(node)[0], Value.where)

    def _once(self, key: object, make: Any, *arguments: Any) -> Any:
        if key not in self._known:
            self._known[key] = make(*arguments)
        return self._known[key]

    def number(self, node: t.Number) -> Value:
        return self._once(node, self._number, node)

    def _number(self, node: t.Number) -> Value:
        match node:
            case t.Constant():
                return self.graph.constant(node.value)
            case t.Input():
                return self._once(node.feature.index, self.states.columns, [node.feature.index])
            case t.Call():
                return self._call(node)
            case t.Fold():
                return reduce(self._step, node.steps, self.number(node.first))
            case t.Choose():
                values = self.number(node.otherwise)
                for condition, value in reversed(node.cases):
                    holds, faulty = self.truth(condition)
                    values = holds.where(self.number(value), values)
                    values = values if faulty is None else faulty.where(NAN, values)
                return values
            case t.Shared():
                return self.number(node.value)
        raise TypeError(f"a policy cannot read {node}")

    def _call(self, node: t.Call) -> Value:
        assert node.function.onnx
        arguments = [self.number(argument) for argument in node.arguments]
        result: Value = node.function.onnx(*arguments)
        # Runtimes differ on which operators pass a NaN on.
        lost = reduce(or_, (argument.is_nan() for argument in arguments))
        return (lost | result.apply("IsInf") if node.function.undefined else lost).where(
            NAN, result
        )

    def _step(self, total: Value, step: tuple[str, t.Number]) -> Value:
        operator, operand = step[0], self.number(step[1])
        result: Value = OPERATORS[operator](total, operand)
        return operand.equals(ZERO).where(NAN, result) if operator == "/" else result

    def truth(self, node: t.Condition) -> Truth:
        return self._once(node, self._truth, node)

    def _truth(self, node: t.Condition) -> Truth:
        match node:
            case t.Compare():
                return self._compare(node)
            case t.Missing():
                return self.number(node.operand).is_nan(), None
            case t.Not():
                holds, faulty = self.truth(node.operand)
                return ~holds, faulty
            case t.AllOf() | t.AnyOf():
                return self._junction(node)
            case t.Shared():
                return self.truth(node.value)

    def _compare(self, node: t.Compare) -> Truth:
        left, right = self.number(node.left), self.number(node.right)
        holds = left.apply(_OPERATORS[node.operator], right)
        if node.tolerant:
            equal = self.rounding.are_equal(node, left, right)
            holds = holds & ~equal if node.operator in {"<", ">"} else holds | equal
        is_plain = all(isinstance(side, t.Constant | t.Input) for side in node.children)
        faulty = None if is_plain else left.is_nan() | right.is_nan()
        return ~holds if node.operator == "!=" else holds, faulty

    def _junction(self, node: t.AllOf | t.AnyOf) -> Truth:
        needs_all = isinstance(node, t.AllOf)
        holds, faulty = self.graph.constant(needs_all), None
        for part in node.parts:
            more, bad = self.truth(part)
            if bad is not None:
                bad &= holds if needs_all else ~holds
                faulty = bad if faulty is None else faulty | bad
            holds = holds & more if needs_all else holds | more
        return holds, faulty


class _InGraph:
    """The operations of `Ties.nearest`. Candidates lie along the second axis."""

    def candidates(self, table: Doubles) -> Values:
        return [row if row.any() else None for row in table]

    def clip(self, value: Value, low: Value, high: Value) -> Value:
        return value.clip(low, high)

    def floor(self, value: Value) -> Value:
        return value.apply("Floor")

    def stairs(self, value: Value, stairs: Stairs) -> Value:
        *steps, result = (value if np.isnan(each) else each for each in stairs.values)
        for edge, step in zip(stairs.edges[::-1], steps[::-1], strict=True):
            result = (value <= edge).where(step, result)
        return value.is_nan().where(value, result)

    def best(self, point: Values, distance: Value, is_allowed: Value) -> Values:
        picks = is_allowed.where(distance, np.inf).apply("ArgMin", axis=1)
        return [
            is_allowed.where(value, np.nan).apply("GatherElements", picks, axis=1)
            for value in point
        ]


class GraphTrace:
    """What a `Trace` holds. Every row is `invalid` that the evaluator would refuse."""

    def __init__(self, evaluator: Evaluator, states: Value, limits_only: bool) -> None:
        self.program, self.expressions = evaluator.program, _Expressions(states)
        graph, components = states.graph, self.program.schema.components
        self.invalid = nowhere = states.columns([0]).is_nan() & False
        self.everywhere = self.undecided = ~nowhere
        self.rule = nowhere.astype(np.int64)
        self._values = [nowhere.where(ZERO, NAN) for _ in components]
        if not limits_only:
            self._descend(self.program.tree, self.everywhere)
        if components:
            self.low, self.high = self._edges(is_upper=False), self._edges(is_upper=True)
            self.invalid |= (self.high < self.low).any()
            values = graph.side_by_side(self._values)
            self.unset = values.is_nan()
            self.room, self.advice = self._rooms(), self.rounded(values, "Round")
            if ties := self.program.tying:
                self.anchor = self._nearest(self.low, self.low, self.high)
                self.invalid |= (
                    ~self._keeps_ties(self.low) & self.anchor.columns(ties.tied).is_nan().any()
                )
            self.advice = self.completed(self.advice, self.middle)
        else:
            self.forbidden = nowhere & np.zeros(evaluator.advice.shape[1], bool)
            for ban in self.program.bans:
                named = np.isin(np.arange(evaluator.advice.shape[1]), ban.actions)
                self.forbidden |= self._where(ban.condition, self.everywhere) & named
            self.invalid |= ~(~self.forbidden).any()
            self.advice = self.for_rule(evaluator.advice) & ~self.forbidden

    def for_rule(self, table: Any) -> Value:
        """The row of `table` for each state's rule, where row 0 is for no rule."""
        return self.rule.graph.node("Gather", table, self.rule.columns(0))

    @property
    def middle(self) -> Value:
        """As `NumericActions.between` at a half."""
        space, low, high = self.program.space, self.low.astype(float), self.high.astype(float)
        assert isinstance(space, NumericActions)
        free = low + (high - low + space.steps) * 0.5
        is_listed = free.graph.constant(np.isin(range(len(space.names)), [*space.lists]))
        middle = is_listed.where(self.rounded(free, "Round"), self.rounded(free, "Floor"))
        return middle.clip(self.low, self.high)

    def nearest(self, values: Value) -> Value:
        """As `NumericActions.nearest`."""
        return self._untied(self.rounded(values, "Round").clip(self.low, self.high), values)

    def completed(self, advice: Value, rest: Value) -> Value:
        """As `NumericActions.completed`."""
        target = (unset := advice.is_nan()).where(rest, advice)
        return self._untied(target.clip(self.low, self.high), target, unset)

    def _untied(self, values: Value, target: Value, free: Value | None = None) -> Value:
        if not self.program.ties:
            return values
        moved, regions = self.anchor, [(self.low, self.high)]
        regions += [(free.where(self.low, values), free.where(self.high, values))] if free else []
        for low, high in regions:
            found = self._nearest(target, low, high)
            moved = found.is_nan().where(moved, found)
        moved = moved.is_nan().where(self.low, moved)
        assert self.program.tying
        is_tied = np.isin(range(len(self.program.space.names)), self.program.tying.tied)
        return (~self._keeps_ties(values) & is_tied).where(moved, values)

    def _tied(self, values: Value) -> list[Value]:
        assert self.program.tying
        return [values.columns([at]).astype(float) for at in self.program.tying.tied]

    def _keeps_ties(self, values: Value) -> Value:
        assert self.program.tying
        return reduce(and_, self.program.tying.keeps(self._tied(values), self.room))

    def _nearest(self, target: Value, low: Value, high: Value) -> Value:
        """The components that are not tied are only there to fill their places."""
        ties = self.program.tying
        assert ties
        region = Region(self._tied(low), self._tied(high), self.room)
        found = dict(
            zip(ties.tied, ties.nearest(_InGraph(), self._tied(target), region), strict=True)
        )
        parts = [found.get(at, found[ties.tied[0]]) for at in range(len(self.program.space.names))]
        return target.graph.side_by_side(parts).astype(np.float32)

    def _rooms(self) -> list[Value]:
        if (ties := self.program.tying) is None:
            return []
        rooms = [self.everywhere.where(most, most) for most in ties.unbound]
        for tie in self.program.ties:
            at, binds = ties.lines.index(tie.weights), self._where(tie.condition, self.everywhere)
            amount = self._amount(tie.value, binds)
            amount = amount + self._error(tie.value) if tie.value.is_rounded else amount
            rooms[at] = binds.where(rooms[at].apply("Min", amount.astype(float)), rooms[at])
        return rooms

    def _error(self, node: t.Number) -> Value:
        error: Value = self.expressions.rounding.error(node)
        return error.is_nan().where(ZERO, error)

    def rounded(self, values: Value, operator: str) -> Value:
        """To multiples of the steps, by `Round`, `Floor` or `Ceil`, as `NumericActions` does."""
        space = self.program.space
        assert isinstance(space, NumericActions)
        if not space.is_stepped:
            return values.astype(np.float32)
        if space.lists:
            way, exact = {"Floor": -1, "Ceil": 1}.get(operator, 0), values.astype(float)
            columns = [exact.columns([at]) for at in range(len(space.names))]
            for at, listed in space.lists.items():
                columns[at] = _InGraph().stairs(columns[at], Stairs.onto(listed, way))
            values = values.graph.side_by_side(columns)
        counts = values.astype(float) / np.where(space.steps, space.steps, 1)
        nudge = {"Floor": 1, "Ceil": -1}.get(operator, 0) * space.rounding
        counts = counts * (counts.apply("Sign") * nudge + 1.0)
        multiples = (counts.apply(operator) * space.steps).astype(np.float32)
        return values.graph.constant(space.steps > 0).where(multiples, values.astype(np.float32))

    def _where(self, condition: t.Condition, reached: Value) -> Value:
        holds, faulty = self.expressions.truth(condition)
        if faulty is not None:
            self.invalid |= faulty & reached
        return holds & reached

    def _amount(self, node: t.Number, reached: Value) -> Value:
        values = self.expressions.number(node)
        self.invalid |= values.is_nan() & reached
        return values

    def _edges(self, is_upper: bool) -> Value:
        ends = [np.float32(each.range[is_upper]) for each in self.program.schema.components]
        edges = [self.everywhere.where(end, end) for end in ends]
        for bound in self.program.bounds:
            if bound.is_upper == is_upper:
                binds, edge = self._where(bound.condition, self.everywhere), edges[bound.component]
                amount = self._amount(bound.value, binds)
                part = self.program.schema.components[bound.component]
                if (part.step or part.values) and bound.value.is_rounded:
                    error = self._error(bound.value)
                    amount = amount + error if is_upper else amount - error
                tighter = edge.apply("Min" if is_upper else "Max", amount)
                edges[bound.component] = binds.where(tighter, edge)
        return self.rounded(self.rule.graph.side_by_side(edges), "Floor" if is_upper else "Ceil")

    def _descend(self, tree: p.Tree, inside: Value) -> None:
        for branch in tree:
            reached = inside & self.undecided
            for arm in branch:
                taken = self._where(arm.condition, reached) if arm.condition else reached
                if isinstance(arm.body, p.Rule):
                    self._settle(arm.body, taken)
                else:
                    self._descend(arm.body, taken)
                reached = reached.apply("Xor", taken)

    def _settle(self, rule: p.Rule, taken: Value) -> None:
        self.rule = taken.where(np.int64(rule.number), self.rule)
        self.undecided = self.undecided.apply("Xor", taken)
        for component, node in rule.advice.settings:
            only_if = rule.advice.only_if.get(component)
            given = self._where(only_if, taken) if only_if else taken
            self._values[component] = given.where(
                self._amount(node, given), self._values[component]
            )
