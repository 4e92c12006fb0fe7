"""A rule file as sentences, in the log's own headings and units."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from exid_rules.core.errors import listing
from exid_rules.semantics.definitions import Definitions
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import as_float
from exid_rules.semantics.terms import MIRRORED, OPPOSITE, is_count
from exid_rules.syntax import nodes as s

AS_USUAL = "decide as usual"
_COMPARISONS = {
    "<": "is under {}",
    "<=": "is {} or less",
    ">": "is over {}",
    ">=": "is {} or more",
    "==": "is {}",
    "!=": "is not {}",
}
_SIGNS = {"-": "−", "*": "×", "/": "÷"}
# Functions by their arguments' words. Any other is written as it is called.
_CALLS = {
    "abs": "the size of ({0})",
    "min": "the lowest of ({all})",
    "max": "the highest of ({all})",
    "clip": "({0}, kept between {1} and {2})",
    "round": "({0}, to the nearest whole number)",
    "floor": "({0}, rounded down)",
    "mod": "the remainder of ({0}) ÷ {1}",
    "hour": "the hour of the day",
    "weekday": "the day of the week (Monday is 0)",
    "month": "the month (January is 1)",
    "dayofyear": "the day of the year",
    "previous": "the previous {0}",
    "estimate": "the estimate of {0} so far",
    "steps_since": "the steps since the last one on which {0} (1 for the step just before)",
    "minutes_since": "the minutes since the last row on which {0}",
    "sum": "the total of {0}, {1}",
    "mean": "the average of {0}, {1}",
    "lowest": "the lowest {0}, {1}",
    "highest": "the highest {0}, {1}",
    "latest": "the latest {0}, {1}",
    "count": "the number of rows on which {0}, {1}",
}


class Sentence(NamedTuple):
    when: list[str]
    """All of these must hold. With none, it always applies."""
    then: str


class Sentences:
    def __init__(self, program: Program, headings: Mapping[str, str] | None = None) -> None:
        """`headings` are as a log showed them, by declared name."""
        self.program, schema, file = program, program.schema, program.syntax
        features = *schema.columns, *schema.outcomes, *program.space.variables, *schema.features
        self._features = {each.name: each for each in features}
        self._headings = dict(headings or {})
        self._params = {each.name: each.value for each in program.params} | dict(program.tuned)
        self._definitions = Definitions(file)
        self._limits = [node for node in file.statements if isinstance(node, s.Ban | s.Bound)]
        self.action_names = {label.name: label.text for label in schema.actions} or {
            name: self.heading(name) for name in program.space.names
        }

    def heading(self, name: str) -> str:
        feature = self._features.get(name)
        own = feature.column if feature and feature.column != name else name.replace("_", " ")
        return self._headings.get(name, own)

    @property
    def rules(self) -> list[Sentence]:
        """In reading order. One inside a block repeats the block's tests."""
        return [*self._rules(self.program.syntax.of_kind(s.Branch), [])]

    def _rules(self, branches: Sequence[s.Node], around: list[str]) -> Iterator[Sentence]:
        may_lack = any(each.optional or each.forgets for each in self.program.schema.features)
        for branch in (each for each in branches if isinstance(each, s.Branch)):
            outside = around
            for arm in branch.arms:
                when = [*outside, *self._tests(arm.condition)]
                if isinstance(arm.body, s.Block):
                    yield from self._rules(arm.body.statements, when)
                else:
                    yield Sentence(when, self._advice(arm.body))
                # A case can pass this arm by and still not be one for its `else`.
                if arm.condition and (may_lack or isinstance(arm.body, s.Block)):
                    outside = [*outside, self._condition(arm.condition, False)]

    @property
    def limits(self) -> list[Sentence]:
        return [Sentence(self._tests(each.condition), self._limit(each)) for each in self._limits]

    def _limit(self, node: s.Ban | s.Bound) -> str:
        if isinstance(node, s.Ban):
            return (
                f"{'only' if node.must else 'never'} {listing(self._named(node.actions), 'or', 99)}"
            )
        side = "over" if node.operator == ">" else "under"
        return f"{self._number(node.subject)} never {side} {self._number(node.value)}"

    @property
    def budgets(self) -> list[str]:
        lines = zip(self.program.syntax.of_kind(s.Budget), self.program.budgets, strict=True)
        said = []
        for node, (cost, most, period, _) in lines:
            what = f"the total of {self._number(node.cost)}"
            if is_count(cost):
                what = f"the number of cases in which {' and '.join(self._tests(node.cost))}"
            when = "in each calendar" if period.is_calendar else "for every"
            said.append(f"{when} {period}, {what} is at most {most:,.15g}")
        return said

    @property
    def promises(self) -> list[str]:
        said = []
        for measure, is_upper, bound, _ in self.program.promises:
            over = "in total over an episode" if measure.per_episode else "for each decision"
            side = "at most" if is_upper else "at least"
            name = self.heading(measure.name)
            said.append(f"{name} is {side} {bound:,.15g} {over}, on average")
        return said

    @property
    def terms(self) -> dict[str, str]:
        """What each name means that the rules or limits read, and that is no column of the log."""
        file = self.program.syntax
        lines = *file.of_kind(s.Branch), *self._limits, *file.of_kind(s.Budget)
        reached = self._definitions.reached(*lines, through_variables=True)
        meanings = {}
        for key, line in self._definitions.lines.items():
            if key in reached and (meaning := self._meaning(line)):
                meanings[self.heading(line.name.text)] = meaning
        promised = {each.measure.name for each in self.program.promises}
        for node in (each for each in file.of_kind(s.Measure) if each.name.text in promised):
            meanings.setdefault(
                self.heading(node.name.text),
                self._counted(
                    s.Group(node.span, node.value)
                    if isinstance(node.value, s.Comparison | s.Junction)
                    else node.value
                ),
            )
        if "estimate()" in reached:
            meanings["an estimate"] = "`exid-rules act` works it out from the earlier rows"
        return meanings

    @property
    def formulas(self) -> dict[str, str]:
        """What each state, amount and outcome means that is worked out from others."""
        return {
            self.heading(line.name.text): self._number(line.formula)
            for line in self.program.syntax.statements
            if isinstance(line, s.State | s.Action | s.Outcome) and line.formula
        }

    def _meaning(self, line: s.Node) -> str | None:
        match line:
            case s.Let():
                return self._number(line.value)
            case s.Table():
                entries = (f"{self._number(e.key)}: {self._number(e.value)}" for e in line.entries)
                return "; ".join(entries) + (", in straight lines between" if line.is_curve else "")
            case s.State() if line.formula:
                otherwise = line.trait("else")
                start = f". With none, {self._number(otherwise.parts[0])}" if otherwise else ""
                return self._number(line.formula) + start
            case s.State() if carry := line.trait("carry"):
                reach = " ".join(map(self._number, carry.parts))
                return f"if it is blank, its last value within {reach}"
        return None

    def _named(self, choice: s.Choice) -> list[str]:
        names = {name.text for name in choice.names}
        return [text for name, text in self.action_names.items() if name in names]

    def _advice(self, node: s.Choice | s.Settings) -> str:
        if isinstance(node, s.Choice):
            first, *others = self._named(node) or [AS_USUAL]
            return first + (f" (or else {listing(others, 'or', 99)})" if others else "")
        amounts = {item.name.text: self._amount(item.value) for item in node.items}
        rest = (
            "as the next rule that applies says"
            if node.is_open
            else "the middle of what is allowed"
        )
        return "; ".join(
            f"{heading} = {amounts.get(name, rest)}" for name, heading in self.action_names.items()
        )

    def _amount(self, node: s.Expression | s.Range) -> str:
        if isinstance(node, s.Range):
            return f"midway between {self._number(node.low)} and {self._number(node.high)}"
        return self._number(node)

    def _tests(self, node: s.Expression | None) -> list[str]:
        while isinstance(node, s.Group):
            node = node.inner
        if isinstance(node, s.Junction) and node.operator == "and":
            return [test for each in node.operands for test in self._tests(each)]
        return [self._condition(node)] if node else []

    def _condition(self, node: s.Node, holds: bool = True) -> str:
        """A `not` is carried down to the tests."""
        match node:
            case s.Group():
                return self._condition(node.inner, holds)
            case s.Prefix(operator="not"):
                return self._condition(node.operand, not holds)
            case s.Junction():
                parts = [self._condition(each, holds) for each in node.operands]
                if (node.operator == "and") == holds:
                    return f"({' and '.join(parts)})"
                return f"({', or '.join(parts)})"
            case s.Comparison():
                return self._comparison(node, holds)
            case s.Missing():
                verb = "is not" if node.negated == holds else "is"
                return f"{self._number(node.subject)} {verb} blank"
            case s.Membership():
                verb = "is not" if node.negated == holds else "is"
                start = f"{self._number(node.subject)} {verb} "
                if isinstance(among := node.among, s.Range):
                    return f"{start}from {self._number(among.low)} to {self._number(among.high)}"
                return start + listing(
                    [self._value(node.subject, i) for i in among.items], "or", 99
                )
            case s.Truth():
                return "always" if node.value == holds else "never"
        return f"{self._number(node)} is {'yes' if holds else 'no'}"

    def _comparison(self, node: s.Comparison, holds: bool) -> str:
        operands, signs = node.operands, node.operators
        if len(signs) == 2 and {*signs} <= {"<", "<="}:
            low, subject, high = map(self._number, operands)
            ends = _test(MIRRORED[signs[0]], low), _test(signs[1], high)
            # A cyclic state's range may run through its end, as a night does.
            first, last = as_float(low), as_float(high)
            is_round = first is not None and last is not None and first > last
            if holds:
                return f"{subject} {ends[0]}{', or' if is_round else ', and'}{ends[1][2:]}"
            ends = _test(OPPOSITE[MIRRORED[signs[0]]], low), _test(OPPOSITE[signs[1]], high)
            return f"{subject} {ends[0]}{', and' if is_round else ', or'}{ends[1][2:]}"
        tests = []
        for left, sign, right in zip(operands, signs, operands[1:], strict=False):
            if isinstance(left, s.Number):
                left, sign, right = right, MIRRORED[sign], left
            sign = sign if holds else OPPOSITE[sign]
            tests.append(f"{self._number(left)} {_test(sign, self._value(left, right))}")
        return (" and " if holds else ", or ").join(tests)

    def _value(self, subject: s.Node, node: s.Node) -> str:
        """A category is spelled as the log spells it."""
        feature: Feature | None = self._features.get(getattr(subject, "text", ""))
        texts = {label.name: label.text for label in feature.categories} if feature else {}
        return texts.get(getattr(node, "text", "")) or self._number(node)

    def _number(self, node: s.Node) -> str:
        match node:
            case s.Name():
                value = self._params.get(node.text)
                return self.heading(node.text) if value is None else shortest(value)
            case s.Number():
                return node.text.replace("-", "−")
            case s.Text():
                return node.value
            case s.Truth():
                return "yes" if node.value else "no"
            case s.Group():
                return f"({self._number(node.inner)})"
            case s.Prefix() if node.operator != "not":
                return _SIGNS.get(node.operator, "") + self._number(node.operand)
            case s.Arithmetic():
                first, *rest = map(self._counted, node.operands)
                signs = (_SIGNS.get(sign, sign) for sign in node.operators)
                return first + "".join(f" {a} {b}" for a, b in zip(signs, rest, strict=True))
            case s.Conditional():
                cases = zip(node.conditions, node.values, strict=False)
                said = [f"{self._number(v)} if {self._condition(c)}" for c, v in cases]
                return f"({'; '.join(said)}; otherwise {self._number(node.values[-1])})"
            case s.Filtered():
                return f"{self._number(node.value)} where {self._condition(node.condition)}"
            case s.Reach():
                return f"over the {node.way} {node.amount.text} {node.unit}"
            case s.Call(arguments=[operand, s.Delay(amount=steps)]):
                return _delayed(self._number(operand), steps.text)
            case s.Call():
                name, words = node.function.text, [*map(self._number, node.arguments)]
                if name in _CALLS and f"{name}()" not in self._definitions.lines:
                    return _CALLS[name].format(*words, all="; ".join(words))
                return f"{self.heading(name)}({', '.join(words)})"
        return self._condition(node)

    def _counted(self, node: s.Node) -> str:
        """In a sum, yes counts as 1."""
        is_test = isinstance(node, s.Group) and isinstance(node.inner, s.Comparison | s.Junction)
        feature = self._features.get(node.text) if isinstance(node, s.Name) else None
        if is_test or (feature and feature.kind == "flag"):
            return f"(1 if {self._condition(node)}, else 0)"
        return self._number(node)


def _delayed(what: str, steps: str) -> str:
    return f"{what} {steps} step{'' if steps == '1' else 's'} before"


def _test(sign: str, value: str) -> str:
    return _COMPARISONS[sign].format(value)
