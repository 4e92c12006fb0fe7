"""What a program decides, as z3 formulas."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import z3

from exid_rules.backends.answers import TOLERANCE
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
from exid_rules.semantics.listed import STEP_ROUNDING, Stairs
from exid_rules.semantics.schema import Component
from exid_rules.syntax.text import Span


class Setting(NamedTuple):
    """What a rule makes of one component, after the limits."""

    is_given: Formula
    value: Term
    least: Term
    most: Term


class Encoding(Terms):
    def __init__(
        self,
        program: p.Program,
        space: Space | None = None,
        given: Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(space or Space(program.schema.features), given)
        self.program = program
        self._advised: dict[p.Rule, dict[int, Setting]] = {}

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
        for bound in list[p.Bound | p.Tie]([*program.bounds, *program.ties]):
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
            elif component.values:
                low, high = _onto(component, low, 1), _onto(component, high, -1)
            intervals.append((low, high))
        return intervals

    def _step(self, component: int) -> Fraction:
        return Fraction(repr(self.program.schema.components[component].stride))

    def asked(self, component: int, node: t.Number) -> Term:
        """Numeric advice before the range and the limits clip it."""
        return self.on_step(component, self.number(node))

    def on_step(self, component: int, value: Term) -> Term:
        if (part := self.program.schema.components[component]).values:
            return _onto(part, value, 0)
        step = self._step(component)
        return apply("round", value / z3.RealVal(step)) * z3.RealVal(step) if step else value

    def clipped(self, component: int, value: Term) -> Term:
        return apply(
            "min", apply("max", value, self.intervals[component][0]), self.intervals[component][1]
        )

    @cached_property
    def rooms(self) -> dict[str, Term]:
        """Each tie's, by its sum."""
        if (ties := self.program.tying) is None:
            return {}
        rooms = list(map(rational, ties.unbound))
        for tie in self.program.ties:
            at, value = ties.lines.index(tie.weights), self._decimals.number(tie.value)
            rooms[at] = z3.If(
                z3.And(self.holds(tie.condition), value < rooms[at]), value, rooms[at]
            )
        return {ties.shown(at): room for at, room in enumerate(rooms)}

    def _keeps_ties(self, point: Sequence[Term]) -> Formula:
        lines = self.program.tying.lines if self.program.tying else []
        return all_of(
            z3.Sum([z3.RealVal(repr(w)) * x for w, x in zip(line, point, strict=True) if w]) <= room
            for line, room in zip(lines, self.rooms.values(), strict=True)
        )

    def _allows(self, point: Sequence[Term], intervals: Sequence[tuple[Term, Term]]) -> Formula:
        inside = (z3.And(a <= x, x <= b) for x, (a, b) in zip(point, intervals, strict=True))
        return all_of([*inside, self._keeps_ties(point)])

    def _leave_nothing(self, intervals: Sequence[tuple[Term, Term]]) -> Formula:
        """The ties. A corner usually shows otherwise, and spares the solver the quantifier."""
        assert self.program.tying
        tied, unknowns, point, listed = self.program.tying.tied, [], [], []
        for at, part in enumerate(self.program.schema.components):
            unknowns.append(z3.FreshInt() if part.stride else z3.FreshReal())
            point.append(
                z3.ToReal(unknowns[-1]) * z3.RealVal(self._step(at))
                if part.stride
                else unknowns[-1]
            )
            listed += (
                [any_of(point[-1] == rational(np.float32(v)) for v in part.values)]
                if part.values
                else []
            )
        corners = product(*(ends if at in tied else ends[:1] for at, ends in enumerate(intervals)))
        nowhere = z3.ForAll(unknowns, negation(all_of([*listed, self._allows(point, intervals)])))
        return all_of([*(negation(self._keeps_ties(corner)) for corner in corners), nowhere])

    @cached_property
    def stuck(self) -> Formula:
        if self.forbidden:
            return all_of(self.forbidden)
        by_ties = self._leave_nothing(self.intervals) if self.program.ties else FALSE
        return any_of([*(low > high for low, high in self.intervals), by_ties])

    def _asked_by(self, rule: p.Rule) -> dict[int, tuple[Formula, Term]]:
        """For each component that it may set: whether it does, and to what before the limits."""
        only_if = rule.advice.only_if
        return {
            at: (self.holds(only_if[at]) if at in only_if else TRUE, self.asked(at, node))
            for at, node in rule.advice.settings
        }

    def is_moved(self, rule: p.Rule) -> Formula:
        """A tie moves its advice."""
        if not (self.program.ties and rule.advice.settings):
            return FALSE
        intervals, asked = [*self.intervals], self._asked_by(rule)
        for at, (is_given, value) in asked.items():
            low, high = (z3.If(is_given, self.clipped(at, value), end) for end in intervals[at])
            intervals[at] = low, high
        if len(asked) == len(intervals) and not rule.advice.only_if:
            return negation(self._keeps_ties([low for low, _ in intervals]))
        return self._leave_nothing(intervals)

    def _moved(self, rule: p.Rule) -> list[Term]:
        """The solver knows only that this is allowed, and the same for the same question."""
        assert self.program.tying
        asked, parts = self._asked_by(rule), self.program.schema.components
        question = [*self.rooms.values(), *(end for ends in self.intervals for end in ends)]
        for is_given, value in (asked.get(at, (FALSE, rational(0))) for at in range(len(parts))):
            question += [z3.If(is_given, each, rational(0)) for each in (rational(1), value)]
        sorts = [z3.RealSort()] * (len(question) + 1)
        return [
            z3.Function(f"{at} of {parts} under {[*self.rooms]}", *sorts)(*question)
            if at in self.program.tying.tied
            else self.clipped(at, asked[at][1] if at in asked else rational(0))
            for at in range(len(parts))
        ]

    @cached_property
    def moves_are_allowed(self) -> Formula:
        rules = self.program.rules if self.program.ties else ()
        allowed = all_of(self._allows(self._moved(rule), self.intervals) for rule in rules)
        return any_of([allowed, self.stuck]) if rules else TRUE

    def advised_by(self, rule: p.Rule) -> dict[int, Setting]:
        if rule not in self._advised:
            own, is_moved = self._advised.setdefault(rule, {}), self.is_moved(rule)
            moved, nodes = (
                [] if is_moved is FALSE else self._moved(rule),
                dict(rule.advice.settings),
            )
            for at, (is_given, asked) in self._asked_by(rule).items():
                value = self.clipped(at, asked)
                least = most = value = z3.If(is_moved, moved[at], value) if moved else value
                if isinstance(nodes[at], t.Band):
                    ends = [self.clipped(at, self.number(end)) for end in t.ends_of(nodes[at])]
                    least, most = apply("min", value, *ends), apply("max", value, *ends)
                own[at] = Setting(is_given, value, least, most)
        return self._advised[rule]

    @cached_property
    def settings(self) -> list[tuple[Formula, Term, Term]]:
        """For each component: whether the advice sets it, and to what at the least and most."""
        settings = []
        for index in range(len(self.program.schema.components)):
            given, least, most = [], rational(0), rational(0)
            for rule in self.program.rules:
                if own := self.advised_by(rule).get(index):
                    given.append(all_of([self.first_match(rule), own.is_given]))
                    least = z3.If(given[-1], own.least, least)
                    most = z3.If(given[-1], own.most, most)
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
                map(self.number, t.ends_of(node)),
            )
            parts += [given, low - least <= _room(low), most - high <= _room(high)]
        return any_of([all_of(parts), negation(self.moves_are_allowed)])


def _room(wanted: Term) -> Term:
    return rational(TOLERANCE) * apply("max", rational(1), apply("abs", wanted))


def _onto(part: Component, number: Term, way: int) -> Term:
    edges, values = Stairs.onto(part.values, way)
    *steps, result = (number if np.isnan(v) else rational(np.float32(v)) for v in values)
    for edge, step in zip(edges[::-1], steps[::-1], strict=True):
        result = z3.If(number <= rational(edge), step, result)
    return result
