"""Checks the limits on numeric actions: bounds on one component, and ties between several."""

from dataclasses import replace

import numpy as np

from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.absence import Absence
from exid_rules.semantics.arithmetic import call, constant, fold
from exid_rules.semantics.expressions import Expressions
from exid_rules.semantics.functions import NEGATE
from exid_rules.semantics.linear import line_of
from exid_rules.semantics.scopes import RULE
from exid_rules.semantics.ties import MOST_FACES, face_count
from exid_rules.syntax import nodes as s


def limiting(expressions: Expressions, absence: Absence, node: s.Expression | None) -> t.Condition:
    """A limit binds where its condition is unknown."""
    condition = node and expressions.condition(node)
    return absence.possibly(condition) if condition else t.AllOf(())


class Limits:
    def __init__(self, file: s.File, expressions: Expressions, absence: Absence) -> None:
        self.expressions, self.absence, self.report = expressions, absence, expressions.report
        schema, self.parts = expressions.schema, expressions.schema.components
        declared = tuple(feature for feature in schema.features if not feature.forgets)
        self.declared_absence = Absence(replace(schema, features=declared))
        limits = [*map(self._limit, file.of_kind(s.Bound))]
        self.bounds = tuple(each for each in limits if isinstance(each, p.Bound))
        self.ties = tuple(each for each in limits if isinstance(each, p.Tie))
        lines = {tie.weights for tie in self.ties}
        if lines and face_count(int(np.any([*lines], axis=0).sum()), len(lines)) > MOST_FACES:
            message = "too many components are tied together, in too many ways"
            help = "Tie at most six, and fewer where there are over three such sums."
            self.report.add("too-large", self.ties[-1].span, message, help)

    def _limit(self, node: s.Bound) -> p.Bound | p.Tie | None:
        known = self.expressions
        if node.operator not in {"<", ">"}:
            message = f"a limit on a number uses `<` or `>`, not `{node.operator}`"
            subject = self.report.source.excerpt(node.subject.span)
            help = f"`never {subject} > 5` allows 5 and everything under it."
            self.report.add("bad-advice", node.span, message, help)
        condition, is_upper = limiting(known, self.absence, node.condition), node.operator == ">"
        left, right = (
            known.definitions.reached(n) & {c.name for c in self.parts}
            for n in (node.subject, node.value)
        )
        if isinstance(node.subject, s.Name) and not right and left <= {node.subject.text}:
            value, at = known.number(node.value) or constant(0), known.component(node.subject)
            return self._bound(node, at, is_upper, value, condition)
        return self._straight(node, is_upper, condition)

    def _straight(
        self, node: s.Bound, is_upper: bool, condition: t.Condition
    ) -> p.Bound | p.Tie | None:
        with self.expressions.within(RULE, t.Known.WITH_ACTION):
            left, right = map(self.expressions.number, (node.subject, node.value))
        if not (left and right):
            return None
        for each in t.nodes_in(left, right):
            if isinstance(each, t.Recalled):
                self.expressions.report_from_history(node.span, each.name)
                return None
        line = line_of(t.Fold(right, (("-", left),)))
        if line is None:
            help = (
                "Add components, or multiply them by plain numbers: `never 2 * a + b > stock`. "
                "The rest may read any state."
            )
            self.report.add("bad-advice", node.span, "this limit is not a straight line", help)
            return None
        weights = [-line.weights.get(part.name, 0) for part in self.parts]
        if len(named := [at for at, weight in enumerate(weights) if weight]) == 1:
            weight = weights[named[0]]
            value = line.rest if weight == 1 else fold(line.rest, ("/", constant(weight)))
            return self._bound(node, named[0], is_upper == (weight > 0), value, condition)
        if not named:
            help = "Name the action first, and the states after `if`."
            self.report.add("bad-advice", node.span, "this limit holds no action back", help)
            return None
        own = tuple(float(weight if is_upper else -weight) for weight in weights)
        least = sum(w * part.range[w < 0] for w, part in zip(own, self.parts, strict=True))
        value = line.rest if is_upper else call(NEGATE, line.rest)
        return p.Tie(own, self._known(node, value, least), condition, node.span)

    def _bound(
        self, node: s.Bound, at: int, is_upper: bool, value: t.Number, condition: t.Condition
    ) -> p.Bound:
        strictest = self.parts[at].range[not is_upper] if self.parts else 0
        return p.Bound(at, is_upper, self._known(node, value, strictest), condition, node.span)

    def _known(self, node: s.Bound, value: t.Number, strictest: float) -> t.Number:
        if self.declared_absence.unknowns(value):
            message = "this bound reads a state that may be missing, and then there would be none"
            help = "Use a number, or a computed state with an `else`."
            self.report.add("bad-advice", node.value.span, message, help)
        elif forgotten := self.absence.unknowns(value):
            # After a blank action cell the bound could be anything, so it is the strictest.
            return t.Choose(((t.AnyOf(forgotten), constant(strictest)),), value)
        return value
