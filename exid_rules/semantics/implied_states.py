"""The states that a file has without declaring them: what is under way, and each trait's estimate.

Each is named as its call is written, and takes that call's place in the syntax tree. So all later
passes see ordinary computed states, and a printed name is again a valid expression.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from exid_rules.core.limits import MOST_NESTING
from exid_rules.semantics.definitions import Definitions, Variable
from exid_rules.semantics.durations import steps_of
from exid_rules.semantics.record_lines import after_decision
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.text import Span

UNITS = "episode", "group"
# A level's estimate is in standard deviations of the units' levels.
LEVEL_REACH = 4
# A range that lies deeper in an expression is taken from the log.
_PLAIN_DEPTH = 4
_TESTS = s.Comparison | s.Membership | s.Junction | s.Missing | s.Truth


def estimate_of(trait: str) -> str:
    return f"estimate({trait})"


def delayed(operand: str, steps: int) -> str:
    return f"previous({operand}, {steps} steps)"


def variable_named(node: s.Node) -> str | None:
    """`units` or `next(level)`, as effects know them."""
    match node:
        case s.Name():
            return node.text
        case s.Call(function=s.Name(text="next"), arguments=[s.Name(text=state)]):
            return f"next({state})"
    return None


def with_implied_states(file: s.File, report: Report) -> s.File:
    return _Lowering(file, report).file()


def _interval(span: Span, low: float, high: float) -> s.Interval:
    return s.Interval(span, s.Number(span, repr(low)), s.Number(span, repr(high)))


class _Lowering:
    def __init__(self, file: s.File, report: Report) -> None:
        self.given, self.report = file, report
        kinds = s.State | s.Outcome | s.Action | s.Let | s.Param | s.Column
        self.lines = {n.name.text: n for n in file.statements if isinstance(n, kinds)}
        self.states = {each.name.text: each for each in self._estimates()}

    def file(self) -> s.File:
        text = self.report.source.text
        if not (self.states or "previous" in text or "estimate" in text):
            return self.given
        lowered = [self._lowered(n, 0, isinstance(n, Variable)) for n in self.given.statements]
        return replace(self.given, statements=(*lowered, *self.states.values()))

    def _estimates(self) -> Iterator[s.State]:
        """The checker gives each its true formula, once it has read the effects."""
        units = {*UNITS} - self.lines.keys()
        traits = [(n.name.text, n.span, n.interval) for n in self.given.of_kind(s.Param) if n.per]
        for line in self.given.of_kind(s.Dependence):
            name, is_lasting = (
                variable_named(line.target),
                units & {*map(variable_named, line.causes)},
            )
            if name and is_lasting and (name in self.lines or name.startswith("next(")):
                traits.append((name, line.span, _interval(line.span, -LEVEL_REACH, LEVEL_REACH)))
        for name, span, interval in traits:
            named = s.Name(span, estimate_of(name))
            yield s.State(span, named, None, interval, None, None, s.Number(span, "0"))

    def _lowered(self, node: Any, depth: int, keeps_delays: bool) -> Any:
        """A formula keeps its delays, so that its own `else` says how it starts."""
        if type(node) is tuple:
            return (*[self._lowered(each, depth, keeps_delays) for each in node],)
        if not isinstance(node, s.Node) or depth > 2 * MOST_NESTING:
            return node
        if named := self._estimate(node) or (not keeps_delays and self._delay(node)):
            return named
        keeps_delays = keeps_delays or self._delay_in(node) is not None
        parts = {k: self._lowered(v, depth + 1, keeps_delays) for k, v in vars(node).items()}
        return type(node)(**parts)

    def _estimate(self, node: s.Node) -> s.Name | None:
        match node:
            case s.Call(function=s.Name(text="estimate"), arguments=[trait]):
                name = estimate_of(variable_named(trait) or "")
                return s.Name(node.span, name) if name in self.states else None
        return None

    def _delay_in(self, node: s.Node) -> tuple[s.Expression, s.Delay] | None:
        match node:
            case s.Call(function=s.Name(text="previous"), arguments=[operand, s.Delay() as delay]):
                return operand, delay
        return None

    def _delay(self, node: s.Node) -> s.Expression | None:
        """A category is no computed state, so a test of a delayed one is the delayed test."""
        match node:
            case s.Comparison(operands=[first, other], operators=["==" | "!=" as sign]):
                test: s.Expression = s.Comparison(node.span, (first, other), ("==",))
                subject, is_negated, rest = first, sign == "!=", f"== {self._text(other)}"
            case s.Membership(among=s.Members() as among):
                test, rest = replace(node, negated=False), f"in {self._text(among)}"
                subject, is_negated = node.subject, node.negated
            case _:
                found = self._delay_in(node)
                return found and self._chain(node.span, *found, self._text(found[0]))
        if not (found := self._delay_in(subject)) or not self._is_category(found[0]):
            return None
        if isinstance(test, s.Comparison):
            test = replace(test, operands=(found[0], test.operands[1]))
        elif isinstance(test, s.Membership):
            test = replace(test, subject=found[0])
        name = self._chain(node.span, test, found[1], f"{self._text(found[0])} {rest}")
        return s.Prefix(node.span, "not", name) if name and is_negated else name

    def _text(self, node: s.Node) -> str:
        return self.report.source.excerpt(node.span, node.span.end)

    def _line_of(self, node: s.Node) -> s.Node | None:
        return self.lines.get(node.text) if isinstance(node, s.Name) else None

    def _is_category(self, node: s.Expression) -> bool:
        if isinstance(line := self._line_of(node), s.State | s.Outcome):
            types = {each.name.text for each in self.given.of_kind(s.Type)}
            return isinstance(line.domain, s.Labels) or getattr(line.kind, "text", "") in types
        return line is None and variable_named(node) == "action"

    def _is_flag(self, node: s.Node | None) -> bool:
        for _ in range(MOST_NESTING):
            line = self._line_of(node) if node else None
            if isinstance(line, s.State | s.Outcome):
                return getattr(line.kind, "text", "") == "flag"
            if not isinstance(line, s.Let) and not isinstance(node, s.Group):
                break
            node = line.value if isinstance(line, s.Let) else getattr(node, "inner", None)
        return isinstance(node, _TESTS) or getattr(node, "operator", "") == "not"

    def _extent(self, node: s.Node, depth: int = 0) -> tuple[float, float] | None:
        """Of a declared variable, or of the least or the most of some."""
        match self._line_of(node) or node if depth < _PLAIN_DEPTH else None:
            case s.State(domain=s.Interval() as ends) | s.Action(interval=ends):
                return ends.low.value, ends.high.value
            case s.Let(value=inner) | s.Group(inner=inner):
                return self._extent(inner, depth + 1)
            case s.Call(function=s.Name(text="min" | "max" as name), arguments=arguments):
                parts, pick = (
                    [self._extent(a, depth + 1) for a in arguments],
                    min if name == "min" else max,
                )
                if all(parts):
                    lows, highs = zip(*filter(None, parts), strict=True)
                    return pick(lows), pick(highs)
        return None

    def _chain(self, span: Span, operand: s.Expression, delay: s.Delay, text: str) -> s.Name | None:
        """One state for each step of the way."""
        if not (steps := steps_of(delay)):
            return None
        is_flag, extent = self._is_flag(operand), self._extent(operand)
        if Definitions(self.given).reached(operand) & after_decision(self.given):
            # Before an episode's first decision, nothing is under way.
            start = s.Trait(span, "else", (s.Number(span, "0"),))
            extent = extent and (min(0, extent[0]), max(0, extent[1]))
        else:
            start = s.Trait(span, "optional", ())
        domain = _interval(span, *extent) if extent else None
        is_unranged = start.word == "optional" and not (domain or is_flag)
        if is_unranged or self._is_category(operand):
            help = "Give it a `state` line with a range, and delay that. Test a category by `==`."
            self.report.add("bad-window", span, f"`{text}` has no range to be delayed in", help)
            return None
        kind, operand = s.Name(span, "flag") if is_flag else None, self._lowered(operand, 0, True)
        for step in range(1, steps + 1):
            own = replace(delay, amount=s.Number(delay.span, str(step)))
            formula = s.Call(span, s.Name(span, "previous"), (operand, own))
            name = s.Name(span, delayed(text, step))
            state = s.State(span, name, kind, domain, None, None, formula, (start,))
            self.states.setdefault(name.text, state)
        return s.Name(span, delayed(text, steps))
