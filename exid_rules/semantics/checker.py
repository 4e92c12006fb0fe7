"""Turns a syntax tree into a `Program`, reporting every mistake on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count

from exid_rules.core.limits import MOST_NESTING
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.absence import Absence
from exid_rules.semantics.actions import USUAL
from exid_rules.semantics.arithmetic import can_rise, constant, fold, shared
from exid_rules.semantics.caps import caps_in, formulas_of
from exid_rules.semantics.commitments import Commitments
from exid_rules.semantics.declarations import action_names, read_range, read_schema, value_names
from exid_rules.semantics.definitions import WINDOW
from exid_rules.semantics.effects import Effects
from exid_rules.semantics.expressions import Expressions
from exid_rules.semantics.formulas import Formulas
from exid_rules.semantics.implied_states import with_implied_states
from exid_rules.semantics.limits import Limits, limiting
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.open_rules import with_later_advice
from exid_rules.semantics.reading_lines import read_reading
from exid_rules.semantics.schema import Feature, Schema
from exid_rules.semantics.scopes import EFFECT, ENDING, FORMULA, RULE
from exid_rules.semantics.traits import Traits, check_readers
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Related, Report, RulesError
from exid_rules.syntax.parser import parse_syntax
from exid_rules.syntax.text import Source

# Stands in for a condition with a mistake. A program that holds one is never returned.
_UNREAD = t.AllOf(())


def check_source(
    source: Source, environment: str | None = None, resolved: Schema | None = None
) -> p.Program:
    """Raises `RulesError`. A `resolved` schema replaces the declarations."""
    report = Report(source)
    file = parse_syntax(report)
    lowered = with_implied_states(file, report)
    schema = resolved or read_schema(lowered, report, environment)
    program = _Checker(lowered, schema, report).program()
    report.raise_errors()
    return replace(program, syntax=file)


def recheck(source: Source, schema: Schema) -> p.Program:
    """Rules that have compiled before, as a run's have. Only what decides is judged again."""
    report = Report(source)
    file = parse_syntax(report)
    program = _Checker(with_implied_states(file, report), schema, report).program()
    deciding = s.Branch | s.Ban | s.Bound | s.Budget
    spans = [line.span for line in file.statements if isinstance(line, deciding)]
    errors = [each for each in program.diagnostics if each.severity == "error"]
    if any(start <= each.span.start < end for each in errors for start, end in spans):
        raise RulesError(program.diagnostics)
    return replace(
        program,
        syntax=file,
        reading=replace(program.reading, is_stored=True),
        diagnostics=tuple(each for each in program.diagnostics if each not in errors),
    )


@lru_cache(16)
def unpictured(program: p.Program) -> p.Program:
    """The same rules, on states that leave the picture out. Rules read none of it but by name."""
    return recheck(program.source, program.schema.unpictured)


def with_tuned_advice(program: p.Program, values: Mapping[str, float]) -> p.Program:
    """Advice reads these values for `param`s, and all else the declared. Raises `RulesError`."""
    statements = tuple(
        replace(line, value=replace(line.value, text=shortest(values[line.name.text])))
        if isinstance(line, s.Param) and line.name.text in values
        else line
        for line in program.syntax.statements
    )
    report = Report(program.source)
    file = with_implied_states(replace(program.syntax, statements=statements), report)
    checker = _Checker(file, program.schema, report)
    tree = with_later_advice(checker.tree(file.of_kind(s.Branch), 1))
    report.raise_errors()
    return replace(program, tree=tree, rules=p.rules_in(tree), tuned=values)


def _names_in(root: s.Node) -> list[str]:
    return [name.text for name in s.names_in(root)]


class _Checker:
    def __init__(self, file: s.File, schema: Schema, report: Report) -> None:
        self.file = file
        self.schema = schema
        self.report = report
        self.expressions = Expressions(file, schema, report)
        self.actions = {label.name: index for index, label in enumerate(schema.actions)}
        self.components = {part.name: index for index, part in enumerate(schema.components)}
        self.numbers = count(1)
        self.absence = Absence(schema)

    def program(self) -> p.Program:
        file, reader = self.file, Formulas(self.file, self.expressions)
        with self.expressions.within(FORMULA):
            formulas = tuple(reader.in_order())
        effects = Effects(file, self.expressions, [f for f in formulas if f.feature.computed])
        params, caps = tuple(map(self.param, file.of_kind(s.Param))), (*caps_in(file, effects),)
        estimates = Traits(file, effects, params, caps).estimates()
        formulas = tuple(f._replace(value=estimates.get(f.feature.name, f.value)) for f in formulas)
        tree = with_later_advice(self.tree(file.of_kind(s.Branch), 1))
        limits = Limits(file, self.expressions, self.absence)
        commitments = Commitments(file, self.expressions)
        program = p.Program(
            source=self.report.source,
            syntax=file,
            schema=self.schema,
            tree=tree,
            rules=p.rules_in(tree),
            bans=tuple(map(self.ban, file.of_kind(s.Ban))),
            bounds=limits.bounds,
            ties=limits.ties,
            endings=tuple(map(self.ending, file.of_kind(s.Ends))),
            formulas=(*formulas, *formulas_of(caps, effects)),
            decision=reader.decision(),
            skip=reader.skip(),
            reading=read_reading(file, self.report),
            reward=next(
                (p.Reward(self.result(n.value), n.span) for n in file.of_kind(s.Reward)), None
            ),
            measures=commitments.measures,
            promises=commitments.promises,
            budgets=commitments.budgets,
            params=params,
            equations=effects.equations,
            dependences=effects.dependences,
            practice=effects.practice,
            directions=effects.directions,
            caps=caps,
            expectations=tuple(map(self.expectation, file.of_kind(s.Expect))),
            properties=tuple(
                p.Property(self.condition(node.condition), self.answer(node.answer), node.span)
                for node in file.of_kind(s.Prove)
            ),
            tests=(),
            declared={name.text: name.span for name in value_names(file) + action_names(file)},
            diagnostics=(),
        )
        check_readers(program, self.report)
        with self.expressions.within(RULE):
            self.expressions.check_unused()
        return replace(
            program, tests=tuple(self.expressions.tests), diagnostics=self.report.diagnostics
        )

    def result(self, node: s.Expression) -> t.Number:
        with self.expressions.within(EFFECT):
            return self.expressions.number(node) or t.NO_VALUE

    def ending(self, node: s.Ends) -> p.Ending:
        with self.expressions.within(ENDING):
            condition = self.expressions.condition(node.condition)
        later = {*self.expressions.decided, *self.expressions.outcomes, "next()", WINDOW}
        later = (
            later | self.expressions.columns.keys()
        ) - self.expressions.definitions.named_values
        is_plain = condition and not self.expressions.definitions.reached(node) & later
        return p.Ending(
            condition or _UNREAD, node.span, self.condition(node.condition) if is_plain else None
        )

    def condition(self, node: s.Expression) -> t.Condition:
        return self.absence.surely(self.written(node))

    def written(self, node: s.Expression) -> t.Condition:
        return self.expressions.condition(node) or _UNREAD

    def param(self, node: s.Param) -> p.Parameter:
        value = node.value.value
        extent = read_range(node.interval, self.report) if node.interval else None
        if extent and not extent[0] <= value <= extent[1]:
            message = f"the value of `{node.name.text}` lies outside its own range"
            help = "Change the value, or widen the range."
            self.report.add("bad-declaration", node.value.span, message, help)
        return p.Parameter(node.name.text, value, extent, node.span, bool(node.per))

    def tree(self, statements: Sequence[s.Node], depth: int) -> p.Tree:
        branches: list[p.Branch] = []
        catch_all = None
        for node in statements:
            if not isinstance(node, s.Branch):
                self.misplaced(node)
                continue
            if catch_all:
                self.report.add(
                    "unreachable-rule",
                    node.arms[0].span,
                    "this rule can never decide",
                    "The first rule that matches decides. Move `otherwise` to the end.",
                    Related(catch_all.span, "this takes every state that is left"),
                )
            elif node.arms[0].condition is None and not getattr(
                node.arms[0].body, "is_open", False
            ):
                catch_all = node
            branches.append(self.branch(node, depth))
        return tuple(branches)

    def branch(self, node: s.Branch, depth: int) -> p.Branch:
        """Advice matches only where all that it reads is known, and `else` only where the arms
        before it are known to be false."""
        arms, guards = [], list[t.Condition]()
        for arm in (self.arm(each, depth) for each in node.arms):
            settings = arm.body.advice.settings if isinstance(arm.body, p.Rule) else ()
            unknowns = self.absence.unknowns(*(value for _, value in settings))
            own = [self.absence.surely(arm.condition)] if arm.condition else []
            parts = (*guards, *own, *map(t.Not, unknowns))
            arms.append(
                replace(arm, condition=t.AllOf(parts) if parts[1:] else next(iter(parts), None))
            )
            if arm.condition and (unknowns or own[0] is not arm.condition):
                guards.append(t.Shared(t.Not(self.absence.possibly(arm.condition))))
        return tuple(arms)

    def misplaced(self, node: s.Node) -> None:
        self.expressions.unread |= frozenset(_names_in(node))
        # After a brace has gone missing, everything below seems to be inside the block.
        if not any(found.code == "unmatched-bracket" for found in self.report.diagnostics):
            keyword = self.report.source[node.span].split()[0]
            help = "Move it outside the braces, adding the block's condition to it if it has one."
            self.report.add(
                "misplaced", node.span, f"`{keyword}` cannot stand inside a block", help
            )

    def arm(self, node: s.Arm, depth: int) -> p.Arm:
        condition = self.written(node.condition) if node.condition else None
        if not isinstance(node.body, s.Block):
            rule = p.Rule(next(self.numbers), self.advice(node.body), node.span)
            return p.Arm(condition, rule, node.span)
        if depth > MOST_NESTING:
            message = f"blocks are nested more than {MOST_NESTING} deep"
            self.report.add(
                "too-large", node.span, message, "Use `else if`, or join tests by `and`."
            )
            return p.Arm(condition, (), node.span)
        return p.Arm(condition, self.tree(node.body.statements, depth + 1), node.span)

    def choice(self, node: s.Choice) -> tuple[int, ...]:
        for name in node.names:
            if name.text in self.actions or name.text in self.expressions.unread:
                continue
            if name.text == USUAL and USUAL not in self.components:
                self.misplaced_usual(name)
            elif self.components:
                first = self.schema.components[0].name
                message = f"the actions are numbers here, so `{name.text}` alone is not one"
                help = f"Advice reads `-> {first} = 1`, and a limit `never {first} > 1 if ...`."
                self.report.add("bad-advice", name.span, message, help)
            else:
                self.expressions.unknown(name, "action", self.actions)
        return tuple(sorted({self.actions.get(name.text, 0) for name in node.names}))

    def is_usual(self, node: s.Node) -> bool:
        names = [name.text for name in node.names] if isinstance(node, s.Choice) else []
        return names == [USUAL] and not any(
            USUAL in each for each in (self.actions, self.components, self.expressions.features)
        )

    def misplaced_usual(self, name: s.Name) -> None:
        if USUAL in self.expressions.features:
            message = "`usual` is a state here, so it cannot be advice"
            help = "Rename the state, if you mean to leave the case to the usual practice."
        else:
            message = "`usual` is not an action: it leaves the whole case to the usual practice"
            help = "Write it alone, as in `-> usual`. A limit names actions."
        self.report.add("bad-advice", name.span, message, help)

    def advice(self, node: s.Choice | s.Settings) -> p.Advice:
        if self.is_usual(node):
            return p.Advice()
        if isinstance(node, s.Choice):
            return p.Advice(actions=self.choice(node))
        settings = []
        for item in self.set_once(node):
            component = self.expressions.component(item.name)
            if self.components and (value := self.amount(item.value)):
                settings.append((component, value))
        others = (at for at in self.components.values() if at not in dict(settings))
        return p.Advice(settings=tuple(settings), passed=tuple(others) if node.is_open else ())

    def closed(self, node: s.Node) -> None:
        if isinstance(node, s.Settings) and node.is_open:
            help = "Remove it. A claim speaks only of what it names."
            self.report.add("bad-advice", node.span, "only a rule can end in `...`", help)

    def amount(self, node: s.Expression | s.Range) -> t.Number | None:
        if not isinstance(node, s.Range):
            return self.expressions.number(node)
        low, high = (self.expressions.number(end) for end in (node.low, node.high))
        if not (low and high):
            return None
        if not can_rise([low, high], ["<="]):
            self.report.add(
                "empty-range", node.span, "this band runs backwards", "Put the lower end first."
            )
        low, high = shared(low), shared(high)
        return t.Band(fold(low, ("+", high), ("/", constant(2))), low=low, high=high)

    def set_once(self, node: s.Settings) -> list[s.Setting]:
        first: dict[str, s.Setting] = {}
        for item in node.items:
            if not isinstance(item.name, s.Name):
                message = f"{self.expressions.quoted(item.name)} cannot be given a value"
                self.report.add("bad-advice", item.span, message, "Name an action, or a state.")
            elif (other := first.setdefault(item.name.text, item)) is not item:
                message = f"`{item.name.text}` is given twice"
                related = Related(other.span, "first here")
                self.report.add("bad-advice", item.span, message, "Keep one of them.", related)
        return list(first.values())

    def ban(self, node: s.Ban) -> p.Ban:
        named = self.choice(node.actions)
        others = tuple(index for index in self.actions.values() if index not in named)
        return p.Ban(
            others if node.must else named,
            limiting(self.expressions, self.absence, node.condition),
            node.span,
        )

    def answer(self, node: s.Choice | s.Settings | s.Coverage) -> p.Answer:
        if isinstance(node, s.Coverage):
            return node.covered
        self.closed(node)
        # A gap leaves the case to the usual practice too, so the two are one answer.
        return False if self.is_usual(node) else self.advice(node)

    def expectation(self, node: s.Expect) -> p.Expectation:
        features = {feature.name: feature for feature in self.schema.features}
        state = {}
        self.closed(node.state)
        for item in self.set_once(node.state):
            if isinstance(item.value, s.Range):
                message, help = "an example gives each state one value", "Use `prove` for a range."
                self.report.add("wrong-kind", item.span, message, help)
            elif feature := features.get(item.name.text):
                flag = self.schema.absence_flags.get(feature.name)
                is_absent = bool(flag) and getattr(item.value, "text", None) == "missing"
                state[feature] = (
                    feature.extent[0] if is_absent else self.example_value(feature, item.value)
                )
                state |= {flag: float(is_absent)} if flag else {}
            else:
                self.expressions.unknown(item.name, "state", features)
        return p.Expectation(state, self.answer(node.answer), node.span)

    def example_value(self, feature: Feature, node: s.Expression) -> float:
        if feature.kind == "category":
            label = self.expressions.label(node, feature) if feature.categories else None
            return label.code if label else 0
        if feature.kind == "flag":
            if isinstance(node, s.Truth | s.Number) and node.value in {0, 1}:
                return float(node.value)
            wanted = "`true` or `false`"
        else:
            value = self.expressions.number(node) or constant(0)
            if isinstance(value, t.Constant) and (feature.kind == "real" or value.value % 1 == 0):
                return float(value.exact)
            wanted = "a plain number" if feature.kind == "real" else "a whole number"
        message = f"this is not a value that `{feature.name}` can have"
        self.report.add("wrong-kind", node.span, message, f"Write {wanted}.")
        return 0
