"""What a program decides, as z3 formulas."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import cached_property

import numpy as np
import z3

from exid_rules.backends.answers import TOLERANCE, ends_of
from exid_rules.backends.z3_terms import (
    FALSE,
    TRUE,
    Formula,
    Space,
    Term,
    Terms,
    all_of,
    any_of,
    apply,
    negation,
    rational,
)
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.actions import STEP_ROUNDING
from exid_rules.syntax.text import Span


class Encoding(Terms):
    def __init__(
        self,
        program: p.Program,
        space: Space | None = None,
        given: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(space or Space(program.schema.features), given)
        self.program = program

    @cached_property
    def paths(self) -> list[Formula]:
        """For each rule, the conditions on the way to it, earlier rules aside."""
        return [taken for arm, _, taken in self._arms if isinstance(arm.body, p.Rule)]

    @cached_property
    def _arms(self) -> list[tuple[p.Arm, Formula, Formula]]:
        """Each arm, where it is read, and where it is taken, earlier rules aside."""

        def descend(tree: p.Tree, inside: Formula) -> Iterable[tuple[p.Arm, Formula, Formula]]:
            for branch in tree:
                reached = inside
                for arm in branch:
                    condition = self.holds(arm.condition) if arm.condition else TRUE
                    yield arm, reached, (taken := all_of([reached, condition]))
                    if not isinstance(arm.body, p.Rule):
                        yield from descend(arm.body, taken)
                    if arm is not branch[-1]:
                        reached = all_of([reached, negation(condition)])

        return list(descend(self.program.tree, TRUE))

    @cached_property
    def faults(self) -> list[tuple[Span, Formula]]:
        """Each limit or arm that may have no value, and where it has none."""
        program, before = self.program, 0
        faults = [(ban.span, self.has_no_value(ban.condition)) for ban in program.bans]
        for bound in program.bounds:
            amount = all_of([self.holds(bound.condition), self.has_no_value(bound.value)])
            faults.append((bound.span, any_of([self.has_no_value(bound.condition), amount])))
        for arm, reached, taken in self._arms:
            ways = [all_of([reached, self.has_no_value(arm.condition)])] if arm.condition else []
            if isinstance(arm.body, p.Rule):
                amounts = (self.has_no_value(node) for _, node in arm.body.advice.settings)
                ways.append(all_of([taken, any_of(amounts)]))
            if (fault := any_of(ways)) is not FALSE:
                faults.append((arm.span, all_of([self.unmatched[before], fault])))
            before += isinstance(arm.body, p.Rule)
        return [(span, fault) for span, fault in faults if fault is not FALSE]

    @cached_property
    def sound(self) -> Formula:
        """Every line that is read has a value, and the limits leave some action."""
        return negation(any_of([self.stuck, *(fault for _, fault in self.faults)]))

    @cached_property
    def unmatched(self) -> list[Formula]:
        """Entry `k`: none of the first `k` rules matches."""
        chain = [TRUE]
        for path in self.paths:
            chain.append(all_of([chain[-1], negation(path)]))
        return chain

    def first_match(self, rule: p.Rule) -> Formula:
        return all_of([self.paths[rule.number - 1], self.unmatched[rule.number - 1]])

    @cached_property
    def forbidden(self) -> list[Formula]:
        return [
            any_of(self.holds(ban.condition) for ban in self.program.bans if action in ban.actions)
            for action in range(len(self.program.schema.actions))
        ]

    def keeps_advice(self, rule: p.Rule) -> Formula:
        """The limits leave some of the rule's advice."""
        removed = all_of(self.forbidden[action] for action in rule.advice.actions)
        return negation(removed) if rule.advice.actions else TRUE

    def decides(self, rule: p.Rule) -> Formula:
        return all_of([self.first_match(rule), self.keeps_advice(rule), self.sound])

    @cached_property
    def advised(self) -> list[Formula]:
        rules = self.program.rules
        return [
            all_of(
                [
                    any_of(self.first_match(r) for r in rules if action in r.advice.actions),
                    negation(forbidden),
                ]
            )
            for action, forbidden in enumerate(self.forbidden)
        ]

    @cached_property
    def covered(self) -> Formula:
        if self.program.bans:
            return any_of(self.advised)
        if not self.program.usual_rules:
            return any_of(self.paths)
        return any_of(self.first_match(r) for r in self.program.rules if not r.advice.is_usual)

    @cached_property
    def decided(self) -> Formula:
        """Covered, or left to the usual practice by a rule that says so."""
        return any_of([self.covered, *map(self.first_match, self.program.usual_rules)])

    @cached_property
    def intervals(self) -> list[tuple[Term, Term]]:
        """What the range and the limits allow, for each component of a numeric action."""
        intervals = []
        for index, component in enumerate(self.program.schema.components):
            low, high = (rational(np.float32(end)) for end in component.range)
            for bound in self.program.bounds:
                if bound.component == index:
                    binds, value = self.holds(bound.condition), self.number(bound.value)
                    if bound.is_upper:
                        high = z3.If(z3.And(binds, value < high), value, high)
                    else:
                        low = z3.If(z3.And(binds, value > low), value, low)
            if step := self._step(index):
                nudge = rational(STEP_ROUNDING if component.step else 0)
                low, high = (
                    apply("floor", (x + apply("abs", x) * nudge) / z3.RealVal(step))
                    * z3.RealVal(step)
                    for x in (-low, high)
                )
                low = -low
            intervals.append((low, high))
        return intervals

    def _step(self, component: int) -> Fraction:
        part = self.program.schema.components[component]
        return Fraction(repr(float(part.step or part.whole)))

    def asked(self, component: int, node: t.Number) -> Term:
        """Numeric advice before the range and the limits clip it."""
        return self.on_step(component, self.number(node))

    def on_step(self, component: int, value: Term) -> Term:
        step = self._step(component)
        return apply("round", value / z3.RealVal(step)) * z3.RealVal(step) if step else value

    def clipped(self, component: int, value: Term) -> Term:
        return apply(
            "min", apply("max", value, self.intervals[component][0]), self.intervals[component][1]
        )

    def advised_ends(self, component: int, node: t.Number) -> tuple[Term, Term]:
        """As `Decision.least` and `Decision.most`."""
        value = self.clipped(component, self.asked(component, node))
        if not isinstance(node, t.Band):
            return value, value
        ends = [self.clipped(component, self.number(end)) for end in ends_of(node)]
        return apply("min", value, *ends), apply("max", value, *ends)

    @cached_property
    def stuck(self) -> Formula:
        if self.forbidden:
            return all_of(self.forbidden)
        return any_of(low > high for low, high in self.intervals)

    @cached_property
    def settings(self) -> list[tuple[Formula, Term, Term]]:
        """For each component: whether the advice sets it, and to what at the least and most."""
        settings = []
        for index in range(len(self.program.schema.components)):
            given, least, most = [], rational(0), rational(0)
            for rule in self.program.rules:
                if node := dict(rule.advice.settings).get(index):
                    given.append(self.first_match(rule))
                    low, high = self.advised_ends(index, node)
                    least, most = z3.If(given[-1], low, least), z3.If(given[-1], high, most)
            settings.append((any_of(given), least, most))
        return settings

    def gives(self, answer: p.Answer, exactly: bool) -> Formula:
        """Whether the rules give this answer. Unless `exactly`, part of its actions will do."""
        if isinstance(answer, bool):
            return self.covered if answer else negation(self.covered)
        parts = [self.covered]
        for action, advised in enumerate(self.advised):
            if action not in answer.actions:
                parts.append(negation(advised))
            elif exactly:
                parts.append(advised)
        for component, node in answer.settings:
            (given, least, most), (low, high) = (
                self.settings[component],
                map(self.number, ends_of(node)),
            )
            parts += [given, low - least <= _room(low), most - high <= _room(high)]
        return all_of(parts)


def _room(wanted: Term) -> Term:
    return rational(TOLERANCE) * apply("max", rational(1), apply("abs", wanted))
