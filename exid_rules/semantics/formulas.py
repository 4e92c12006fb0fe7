"""Checks the lines that say how states, the action, outcomes and decisions come from a log."""

from collections.abc import Iterator

from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.arithmetic import constant
from exid_rules.semantics.definitions import Variable
from exid_rules.semantics.expressions import Expressions
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.scopes import ACTION, FORMULA
from exid_rules.syntax import nodes as s


class Formulas:
    def __init__(self, file: s.File, expressions: Expressions) -> None:
        self.file, self.expressions, self.report = file, expressions, expressions.report

    def in_order(self) -> Iterator[p.Formula]:
        """Each after those that it reads."""
        reader = self.expressions
        for name in reader.order:
            if not (isinstance(line := reader.definitions.lines[name], Variable) and line.formula):
                continue
            if isinstance(line, s.State):
                if name in reader.features:
                    yield self._state(reader.features[name], line, line.formula)
            elif isinstance(line, s.Outcome):
                yield self._outcome(reader.outcomes[name], line, line.formula)
            elif name in reader.decided:
                yield self._action(reader.decided[name], line, line.formula)
        for name, node in reader.gathering.implied(self.report.source).items():
            if name in reader.outcomes:
                yield self._outcome(reader.outcomes[name], node, node)

    def _value(self, feature: Feature, node: s.Expression) -> t.Number:
        reader = self.expressions
        if feature.categories:
            return reader.category(node, feature) or t.NO_VALUE
        if feature.kind == "flag" and not isinstance(node, s.Name):
            condition = reader.condition(node)
            return t.counted(condition) if condition else t.NO_VALUE
        return reader.number(node) or t.NO_VALUE

    def _state(self, feature: Feature, line: s.State, formula: s.Expression) -> p.Formula:
        with self.expressions.within(FORMULA, t.Known.FROM_HISTORY):
            value = self.expressions.number(formula) or t.NO_VALUE
        start = line.trait("else")
        given = start and start.parts[0]
        otherwise = constant(given.value) if isinstance(given, s.Number | s.Truth) else None
        if not (otherwise or feature.optional) and _may_be_unknown(value):
            where = "at an episode's start, or where a state is missing"
            if any(isinstance(node, t.Window) for node in t.nodes_in(value)):
                where = "where its window holds nothing"
            help = "Give its value there, as in `else 0`, or write `optional`."
            message = f"`{feature.name}` is unknown {where}"
            self.report.add("bad-declaration", line.name.span, message, help)
        return p.Formula(feature, value, otherwise, line.span)

    def _outcome(self, feature: Feature, line: s.Node, formula: s.Expression) -> p.Formula:
        with self.expressions.within(FORMULA):
            return p.Formula(feature, self._value(feature, formula), None, line.span)

    def _action(self, feature: Feature, line: s.Node, formula: s.Expression) -> p.Formula:
        with self.expressions.within(ACTION):
            value = self._value(feature, formula)
        for node in (n for n in t.nodes_in(value) if isinstance(n, t.Variable | t.Recalled)):
            is_own = isinstance(node, t.Raw) or (isinstance(node, t.Window) and node.is_exclusive)
            if not is_own and node.known == t.Known.AFTERWARDS:
                message = f"the action cannot be worked out from `{node.name}`, which follows it"
                help = "Use columns, states and windows."
                self.report.add("leaking-column", formula.span, message, help)
        return p.Formula(feature, value, None, line.span)

    def decision(self) -> t.Condition | None:
        if not (lines := self.file.of_kind(s.Decision)):
            return None
        with self.expressions.within(FORMULA):
            condition = self.expressions.condition(node := lines[0].condition)
        for part in t.nodes_in(condition) if condition else ():
            if isinstance(part, t.Variable | t.Recalled) and not t.is_on_every_row(part):
                message = f"`{part.name}` cannot help to pick out the decisions"
                help = "Test the row's own columns and its time."
                self.report.add("misplaced", node.span, message, help)
        return condition

    def skip(self) -> t.Condition | None:
        conditions = []
        for line in self.file.of_kind(s.Skip):
            with self.expressions.within(FORMULA):
                conditions.append(condition := self.expressions.condition(line.condition))
            for part in t.nodes_in(condition) if condition else ():
                if isinstance(part, t.Variable | t.Recalled) and not self._is_a_cell(part):
                    message = f"`{part.name}` cannot help to tell which rows are data"
                    help = "Test what the row's own cells hold, and its time."
                    self.report.add("misplaced", line.condition.span, message, help)
        return t.AnyOf(tuple(filter(None, conditions))) if conditions else None

    def _is_a_cell(self, node: t.Variable | t.Recalled) -> bool:
        if isinstance(node, t.Recalled | t.Raw | t.Next):
            return t.is_on_every_row(node)
        return not getattr(self.expressions.definitions.lines.get(node.name), "formula", None)


def _may_be_unknown(value: t.Number) -> bool:
    nodes = list(t.nodes_in(value))
    if any(isinstance(node, t.Missing) for node in nodes):
        return False
    return any(
        (isinstance(n, t.Recalled) and bool(n.operand) and n.function.may_be_missing)
        or (isinstance(n, t.Input) and n.feature.optional)
        for n in nodes
    )
