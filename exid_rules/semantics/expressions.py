"""Gives expressions their meaning: resolves names, and checks kinds and when each part is known.

Every method returns None for an expression that holds a mistake, which is then already reported.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

from exid_rules.core.errors import closest, listing
from exid_rules.core.limits import MOST_NESTING
from exid_rules.semantics import arithmetic
from exid_rules.semantics import terms as t
from exid_rules.semantics.actions import ActionSpace
from exid_rules.semantics.arithmetic import can_rise, compare, constant
from exid_rules.semantics.calls import Calls
from exid_rules.semantics.definitions import Definitions, in_order
from exid_rules.semantics.functions import FUNCTIONS, NEGATE
from exid_rules.semantics.gathered import Gathering, is_window, raw_columns
from exid_rules.semantics.numbers import exact_number
from exid_rules.semantics.program import Test
from exid_rules.semantics.schema import Feature, Label, Schema
from exid_rules.semantics.scopes import (
    FORMULA,
    RULE,
    Category,
    Meaning,
    Scope,
    Value,
    typed,
)
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.text import Span

_MOST_SUGGESTIONS = 200


class Expressions:
    def __init__(self, file: s.File, schema: Schema, report: Report) -> None:
        self.schema, self.report, self.unread = schema, report, file.unread
        self.definitions = Definitions(file)
        self.order, self.circular = in_order(
            self.definitions.reads,
            {key: line.name.span for key, line in self.definitions.lines.items()},
            report,
            "circular-let",
            "Build it from states, numbers and names that do not lead back to it.",
        )
        self.features = {feature.name: feature for feature in schema.features}
        self.space = ActionSpace.of(schema)
        self.decided = {f.name: f for f in self.space.variables}
        self.outcomes = {feature.name: feature for feature in schema.outcomes}
        self.columns = raw_columns(file, schema)
        self.gathering = Gathering(file, self.definitions, schema.every)
        self.tests: list[Test] = []
        self.scope, self.latest = RULE, t.Known.IN_STATE
        self.calls = Calls(self)
        self._meanings: dict[Scope, dict[str, Meaning]] = defaultdict(dict)
        self._depth = self._deepest = 0

    @contextmanager
    def within(self, scope: Scope, latest: t.Known = t.Known.AFTERWARDS) -> Iterator[None]:
        """Read in this scope, where nothing may be known later than `latest`."""
        before, self.scope, self.latest = (self.scope, self.latest), scope, latest
        yield
        self.scope, self.latest = before

    def check_unused(self) -> None:
        """The definitions that no line has reached may hold mistakes too."""
        for key in self.order:
            line = self.definitions.lines[key]
            if isinstance(line, s.Table):
                self.calls.entries(line)
            elif not any(key in meanings for meanings in self._meanings.values()):
                is_later = self.definitions.reached(line) & {*self.decided, *self.outcomes}
                with self.within(FORMULA if is_later else RULE):
                    self._meaning(key)

    def quoted(self, node: s.Node) -> str:
        return f"`{self.report.source.excerpt(node.span, 40)}`"

    def unknown(self, name: s.Name, what: str, known: Iterable[str]) -> None:
        known = list(known)
        if name.text in self.unread or not known:
            return
        # Looking for a near name costs time in the number of names, so it stops in a ruined file.
        meant = closest(name.text, known) if len(self.report) < _MOST_SUGGESTIONS else None
        help = f"Did you mean `{meant}`?" if meant else f"The choices are {listing(known)}."
        self.report.add("unknown-name", name.span, f"there is no {what} `{name.text}`", help)

    def component(self, name: s.Name) -> int:
        names = self.space.names
        if not self.space.is_numeric and names:
            message = f"the actions have names here, so `{name.text}` takes no number"
            help = f"Name the action alone: {listing(names, 'or')}."
            self.report.add("bad-advice", name.span, message, help)
        elif name.text in names:
            return names.index(name.text)
        else:
            self.unknown(name, "action", names)
        return 0

    def condition(self, node: s.Expression) -> t.Condition | None:
        value = self.value(node)
        if value is None or value.is_condition:
            return cast(t.Condition | None, value)
        if not (self.scope.decides or isinstance(value, Category)):
            return compare("!=", cast(t.Number, value), t.ZERO)
        text = self.report.source.excerpt(node.span, 40)
        test = f"== {value.feature.categories[0].name}" if isinstance(value, Category) else "> 0"
        message = f"{self.quoted(node)} is not a yes-or-no condition"
        self.report.add("wrong-kind", node.span, message, f"Test it, as in `{text} {test}`.")
        return None

    def number(self, node: s.Expression) -> t.Number | None:
        """A condition counts as 0 or 1."""
        return self.as_number(node, self.value(node))

    def as_number(self, node: s.Expression, value: Value | None) -> t.Number | None:
        if isinstance(value, Category):
            message = f"{self.quoted(node)} is a category, not a number"
            self.report.add(
                "wrong-kind", node.span, message, "Test it with `==`, `!=` or `in {...}`."
            )
            return None
        if value and value.is_condition:
            return t.counted(cast(t.Condition, value))
        return cast(t.Number | None, value)

    def _compared(self, node: s.Expression) -> t.Number | None:
        """A side of a comparison. In a rule, `raining > 3` is a slip, not arithmetic."""
        if (value := self.value(node)) and value.is_condition and self.scope.decides:
            message = f"{self.quoted(node)} is yes or no, not a number"
            help = "Use it as it is, or with `not`, `and` and `or`."
            self.report.add("wrong-kind", node.span, message, help)
            return None
        return self.as_number(node, value)

    def label(self, node: s.Expression, feature: Feature) -> Label | None:
        names = {label.name: label for label in feature.categories}
        if isinstance(node, s.Name):
            if node.text not in names:
                self.unknown(node, f"kind of {feature.name} called", names)
            return names.get(node.text)
        message = f"`{feature.name}` is a category, so it is tested by name"
        self.report.add("wrong-kind", node.span, message, f"Write {listing(names, 'or')}.")
        return None

    def category(self, node: s.Expression, feature: Feature) -> t.Number | None:
        """A name of the feature's own, another of the same kind, or a choice among these."""
        if isinstance(node, s.Conditional):
            conditions = [self.condition(each) for each in node.conditions]
            if not (all(conditions) and self._fits(node.span, 1)):
                return None
            self._depth += 1
            *values, last = (self.category(each, feature) for each in node.values)
            self._depth -= 1
            cases = zip(filter(None, conditions), filter(None, values), strict=False)
            return t.Choose(tuple(cases), last) if last and all(values) else None
        codes = {label.name: constant(label.code) for label in feature.categories}
        if isinstance(node, s.Name) and node.text in codes:
            return codes[node.text]
        if self.is_undefined(node):
            self.label(node, feature)
            return None
        value = self.value(node)
        theirs = value.feature.categories if isinstance(value, Category) else ()
        if isinstance(value, Category) and all(label.name in codes for label in theirs):
            return arithmetic.look_up(
                value.code, [(constant(c.code), codes[c.name]) for c in theirs]
            )
        if value:
            message = f"this is not a value that `{feature.name}` can have"
            self.report.add("wrong-kind", node.span, message, f"Write {listing(codes, 'or')}.")
        return None

    def value(self, node: s.Expression) -> Value | None:
        self._depth += 1
        value = self._value(node) if self._fits(node.span, 0) else None
        self._depth -= 1
        if value is None or not self._is_in_time(node, value.known):
            return None
        is_test = isinstance(node, s.Comparison | s.Membership | s.Junction)
        if is_test and self.scope == RULE and value.known <= t.Known.IN_STATE:
            self.tests.append(Test(cast(t.Condition, value), node.span))
        return value

    def _is_in_time(self, node: s.Expression, known: t.Known) -> bool:
        """The one check that keeps outcomes, and all else that comes later, from a policy."""
        if known <= self.latest:
            return True
        text = self.quoted(node)
        if self.latest == t.Known.ALWAYS:
            code, message = "misplaced", f"{text} is not a fixed number"
            help = "A table or curve holds numbers and `param`s."
        elif known == t.Known.FROM_HISTORY:
            self.report_from_history(node.span, self.report.source.excerpt(node.span, 100))
            return False
        else:
            code, message = "leaking-column", f"{text} is known only after the decision"
            help = "Use it in `reward`, `ends if`, a `measure` or an effect."
            if is_window(node):
                help = "A window over the future gives an `action` or an `outcome`. Use `last`."
            elif self.latest == t.Known.FROM_HISTORY and not isinstance(node, s.Call):
                help = f"Use `previous({text[1:-1]})`."
        self.report.add(code, node.span, message, help)
        return False

    def report_from_history(self, span: Span, text: str) -> None:
        help = (
            f"Give it a `state` line with a range: `state x = {text} in [0, 24]`. "
            "Only a delay, such as `previous(order, 1 steps)`, needs none."
        )
        self.report.add("misplaced", span, f"`{text}` cannot stand in a rule", help)

    def _fits(self, span: Span, further: int) -> bool:
        self._deepest = max(self._deepest, self._depth + further)
        if self._depth + further > MOST_NESTING:
            message = f"this is nested more than {MOST_NESTING} deep"
            help = "Use fewer brackets, or fewer `let` names built one on another."
            self.report.add("too-large", span, message, help)
        return self._depth + further <= MOST_NESTING

    def _value(self, node: s.Expression) -> Value | None:
        match node:
            case s.Name():
                return self._name(node)
            case s.Number():
                return self._literal(node)
            case s.Truth():
                return t.AllOf(()) if node.value else t.AnyOf(())
            case s.Group():
                return self.value(node.inner)
            case s.Call():
                return self.calls.value(node)
            case s.Conditional():
                return self._conditional(node)
            case s.Prefix(operator="not"):
                inner = self.condition(node.operand)
                return inner and t.Not(inner)
            case s.Prefix():
                operand = self.number(node.operand)
                return operand and (
                    arithmetic.call(NEGATE, operand) if node.operator == "-" else operand
                )
            case s.Arithmetic():
                return self._arithmetic(node)
            case s.Comparison(operators=("==" | "!=",)):
                return self._equality(node)
            case s.Comparison():
                return self._chain(node)
            case s.Membership():
                test = self._membership(node)
                return t.Not(test) if test and node.negated else test
            case s.Missing():
                test = self._missing(node)
                return t.Not(test) if test and node.negated else test
            case s.Junction():
                return self._junction(node)
            case s.Delay():
                message = f"{self.quoted(node)} can stand only in `previous(x, 3 steps)`"
                self.report.add(
                    "syntax", node.span, message, "To multiply, write `*` between them."
                )
                return None
            case s.Filtered() | s.Reach():
                message = f"{self.quoted(node)} can stand only in a window"
                help = "Windows are `sum`, `mean`, `lowest`, `highest`, `latest` and `count`."
                self.report.add("bad-window", node.span, message, help)
                return None

    def _literal(self, node: s.Number) -> t.Constant:
        exact_number(node, self.report)
        return constant(node.value)

    def _missing(self, node: s.Missing) -> t.Condition | None:
        if (value := self.value(node.subject)) is None:
            return None
        if not self.scope.decides:
            subject = value.code if isinstance(value, Category) else self.as_number(node, value)
            return t.Missing(subject) if subject else None
        if flag := self.schema.absence_flags.get(self.report.source[node.subject.span]):
            return t.Compare("==", t.Input(flag), t.ONE)
        message = f"{self.quoted(node.subject)} is not a state that may be missing"
        self.report.add("wrong-kind", node.span, message, "Add `optional` to its `state` line.")
        return None

    @property
    def _names(self) -> list[str]:
        defined = (key for key in self.definitions.lines if not key.endswith("()"))
        later = (
            [*self.columns, *self.decided, *self.outcomes] if self.latest > t.Known.IN_STATE else []
        )
        return list(dict.fromkeys([*self.features, *defined, *later]))

    def is_undefined(self, node: s.Expression) -> bool:
        """Whether this can only be the name of a category, or a mistake."""
        homes = self.features, self.definitions.lines, self.outcomes, self.decided, self.columns
        return isinstance(node, s.Name) and not any(node.text in home for home in homes)

    def _name(self, node: s.Name) -> Value | None:
        if not self.is_undefined(node):
            value, depth = self._meaning(node.text)
            return value if value and self._fits(node.span, depth) else None
        if help := self._meant_by(node.text):
            message = f"`{node.text}` cannot stand here by itself"
            self.report.add("unknown-name", node.span, message, help)
        else:
            truth = [node.text.lower()] if node.text.lower() in {"true", "false"} else []
            self.unknown(node, "state or name", [*self._names, *truth])
        return None

    def _meaning(self, name: str) -> Meaning:
        meanings, line = self._meanings[self.scope], self.definitions.lines.get(name)
        if name in meanings:
            return meanings[name]
        if feature := self.features.get(name):
            meanings[name] = Meaning(typed((t.Next if self.scope.ahead else t.Input)(feature)))
        elif isinstance(line, s.Param):
            meanings[name] = Meaning(self._param(line))
        elif isinstance(line, s.Let):
            for each in self.definitions.lets_before(name, meanings):
                if each not in meanings:
                    meanings[each] = self._let(each)
        elif name in self.columns and not (self.scope.in_model and name in self.outcomes):
            meanings[name] = Meaning(typed(self.columns[name]))
        elif feature := self.outcomes.get(name):
            meanings[name] = Meaning(typed(t.Variable(feature, t.Known.AFTERWARDS)))
        elif feature := self.decided.get(name):
            meanings[name] = Meaning(typed(t.Variable(feature, t.Known.WITH_ACTION)))
        return meanings.get(name, Meaning(None))

    def _param(self, line: s.Param) -> t.Number:
        name, declared = line.name.text, self._literal(line.value)
        if not self.scope.keeps_params:
            return declared
        value = t.Param(name, line.value.value)
        if not (line.per and line.interval):
            return value
        own = t.Fold(value, (("+", t.Param(t.own(name), 0)),))
        ends = constant(line.interval.low.value), constant(line.interval.high.value)
        return t.Shared(t.Call(FUNCTIONS["clip"], (own, *ends)), name)

    def _let(self, name: str) -> Meaning:
        if name in self.circular:
            return Meaning(None)
        if self.scope.ahead:
            # One that reads the action or an outcome is about the decision's row.
            with self.within(self.scope._replace(ahead=False)):
                meaning = self._meaning(name)
            if meaning.value is None or meaning.value.known >= t.Known.WITH_ACTION:
                return meaning
        outer, self._depth, self._deepest = (self._depth, self._deepest), 0, 0
        with self.within(self.scope):
            value = self.value(cast(s.Let, self.definitions.lines[name]).value)
        depth, (self._depth, self._deepest) = max(0, self._deepest - 1), outer
        if value and not isinstance(value, Category | t.Shared) and value.children:
            value = cast(Value, t.Shared(value, name))
        return Meaning(value, depth)

    def _meant_by(self, word: str) -> str | None:
        """Help for a word that is no name, but no slip either."""
        for name, feature in (
            self.features | {n: c.feature for n, c in self.columns.items()}
        ).items():
            if word in (label.name for label in feature.categories):
                return f"Write `{name} == {word}`, or for several, `{name} in {{{word}, ...}}`."
        if word.lower() in {"yes", "no"} and word not in self.unread:
            return "A flag is tested by its name alone, as in `raining` or `not raining`."
        if f"{word}()" in self.definitions.lines:
            return f"Give it the value to look up, as in `{word}(x)`."
        return None

    def _conditional(self, node: s.Conditional) -> Value | None:
        conditions = [self.condition(each) for each in node.conditions]
        values = [self.value(each) for each in node.values]
        *numbers, last = map(self.as_number, node.values, values)
        if not (all(conditions) and all(numbers) and last):
            return None
        cases = zip(filter(None, conditions), filter(None, numbers), strict=True)
        choice = t.Choose(tuple(cases), last)
        is_condition = all(value and value.is_condition for value in values)
        return t.Compare("==", choice, t.ONE) if is_condition else choice

    def _arithmetic(self, node: s.Arithmetic) -> t.Number | None:
        operands = [self.number(operand) for operand in node.operands]
        for sign, operand, written in zip(
            node.operators, operands[1:], node.operands[1:], strict=True
        ):
            if sign == "/" and isinstance(operand, t.Constant) and operand.value == 0:
                help = "Divide by something that is not 0."
                self.report.add("zero-divisor", written.span, "this divides by zero", help)
                return None
        if not all(operands):
            return None
        first, *rest = cast(list[t.Number], operands)
        if node.operators == ("^",):
            return self.finite(node, arithmetic.power(first, rest[0]))
        return self.finite(node, arithmetic.fold(first, *zip(node.operators, rest, strict=True)))

    def finite(self, node: s.Node, value: t.Number) -> t.Number | None:
        first = value.first if isinstance(value, t.Fold) else value
        if first is t.NO_VALUE:
            message = "this has no value, or comes to a number too large to hold"
            help = "Check its numbers. They go up to about 3e38."
            self.report.add("bad-number", node.span, message, help)
            return None
        return value

    def _equality(self, node: s.Comparison) -> t.Condition | None:
        left, right = node.operands
        if self.is_undefined(left) and not self.is_undefined(right):
            left, right = right, left
        subject = self.value(left)
        if subject is None and self.is_undefined(right):
            return None
        test = self._equals(left, subject, right)
        return t.Not(test) if test and node.operators[0] == "!=" else test

    def _equals(
        self, node: s.Expression, subject: Value | None, other: s.Expression
    ) -> t.Condition | None:
        if isinstance(subject, Category):
            return self._same_category(node, subject, other)
        if subject and subject.is_condition and self.scope.decides:
            return self._agrees(cast(t.Condition, subject), other)
        if subject is None:
            self.value(other)
            return None
        left, right = self.as_number(node, subject), self._compared(other)
        return compare("==", left, right) if left and right else None

    def _same_category(
        self, node: s.Expression, subject: Category, other: s.Expression
    ) -> t.Condition | None:
        labels = subject.feature.categories
        is_label = isinstance(other, s.Name) and any(other.text == each.name for each in labels)
        if not (is_label or self.is_undefined(other)):
            if (peer := self.value(other)) is None:
                return None
            if isinstance(peer, Category):
                if peer.feature.categories == labels:
                    return t.Compare("==", subject.code, peer.code)
                message = f"{self.quoted(node)} and {self.quoted(other)} have different categories"
                self.report.add("wrong-kind", other.span, message, "Give both the same `type`.")
                return None
        label = self.label(other, subject.feature)
        return t.Compare("==", subject.code, constant(label.code)) if label else None

    def _agrees(self, left: t.Condition, other: s.Expression) -> t.Condition | None:
        if isinstance(other, s.Truth | s.Number) and other.value in {0, 1}:
            return left if other.value else t.Not(left)
        right = self.condition(other)
        if right is None:
            return None
        left, right = t.Shared(left), t.Shared(right)
        return t.AnyOf((t.AllOf((left, right)), t.AllOf((t.Not(left), t.Not(right)))))

    def _chain(self, node: s.Comparison) -> t.Condition | None:
        operands = [self._compared(operand) for operand in node.operands]
        is_mixed = {sign[0] for sign in node.operators} not in ({"<"}, {">"})
        if is_mixed:
            help = "A chain runs one way, as in `0 < x <= 5`. Join other tests with `and`."
            self.report.add("mixed-chain", node.span, "these comparisons do not form a range", help)
        if not all(operands):
            return None
        numbers = cast(list[t.Number], operands)
        if is_mixed:
            return t.AllOf(tuple(map(compare, node.operators, numbers, numbers[1:])))
        if len(numbers) == 2:
            return compare(node.operators[0], *numbers)
        help = "Put the ends in order. To wrap around, write `hour >= 22 or hour < 6`."
        message = f"no value makes {self.quoted(node)} true"
        return self._between(numbers, node.operators, (node.span, message, help))

    def _between(
        self, numbers: list[t.Number], signs: Sequence[str], if_empty: tuple[Span, str, str]
    ) -> t.Condition | None:
        """A chain of three or more. On a cyclic state, ends in the other order wrap around."""
        way, middle = 1 if signs[0][0] == "<" else -1, numbers[1]
        parts = tuple(map(compare, signs, numbers, numbers[1:]))
        if len(numbers) == 3 and isinstance(middle, t.Variable) and middle.feature.cyclic:
            low, _, high = numbers[::way]
            if isinstance(low, t.Constant) and isinstance(high, t.Constant):
                if low.value > high.value:
                    return t.AnyOf(parts)
            elif not self.scope.decides or max(low.known, high.known) == t.Known.ALWAYS:
                wrapped = t.AllOf((compare(">", low, high), t.AnyOf(parts)))
                return t.AnyOf((wrapped, t.AllOf(parts)))
        if not can_rise(numbers[::way], signs[::way]):
            self.report.add("empty-range", *if_empty)
        return t.AllOf(parts)

    def _membership(self, node: s.Membership) -> t.Condition | None:
        if isinstance(node.among, s.Members):
            subject = self.value(node.subject)
            if subject is None:
                return None
            tests = [self._equals(node.subject, subject, item) for item in node.among.items]
            return t.AnyOf(tuple(filter(None, tests))) if all(tests) else None
        low, middle, high = map(self._compared, (node.among.low, node.subject, node.among.high))
        if not (low and middle and high):
            return None
        help = "Put the lower end first. To wrap around, write `hour >= 22 or hour < 6`."
        if_empty = node.among.span, "no value lies in this range", help
        return self._between([low, middle, high], ["<=", "<="], if_empty)

    def _junction(self, node: s.Junction) -> t.Condition | None:
        parts = [self.condition(operand) for operand in node.operands]
        if inner := next((part for part in node.operands if isinstance(part, s.Junction)), None):
            help = f"Add brackets to say so: `({self.report.source.excerpt(inner.span)})`."
            self.report.add("and-or", inner.span, "this `and` is read before the `or`", help)
        if not all(parts):
            return None
        return (t.AllOf if node.operator == "and" else t.AnyOf)(tuple(filter(None, parts)))
