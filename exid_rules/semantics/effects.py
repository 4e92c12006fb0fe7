"""Checks the lines that say how things work: equations, causes and directions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.definitions import in_order
from exid_rules.semantics.expressions import Expressions
from exid_rules.semantics.implied_states import UNITS
from exid_rules.semantics.scopes import EFFECT
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Related
from exid_rules.syntax.text import Span


class Effects:
    """`equations` come in an order in which each can be worked out."""

    def __init__(
        self, file: s.File, expressions: Expressions, computed: Iterable[p.Formula]
    ) -> None:
        self.file, self.expressions, self.report = file, expressions, expressions.report
        self.states = {n: f for n, f in expressions.features.items() if not f.absence_of}
        self.targets = {
            f"next({name})": f for name, f in self.states.items()
        } | expressions.outcomes
        equations = [*self._in_turn(file.of_kind(s.Equation))]
        self.exact = {e.target: e for e in equations if e.exact and not e.is_partial}
        lines, what = file.of_kind(s.Dependence), "a `depends on` line"
        self.dependences = self._once(
            (self._dependence(line) for line in lines if not self._is_practice(line.target)), what
        )
        stated = (self._practice(line) for line in lines if self._is_practice(line.target))
        self.practice = next(iter(self._once(stated, what)), None)
        self.directions = tuple(filter(None, map(self._direction, file.of_kind(s.Direction))))
        self._check_agreement(equations)
        order = self._order(equations, computed)
        self.equations = tuple(sorted(equations, key=lambda each: order.get(each.target, 0)))

    def _refuse(self, span: Span, message: str, help: str, other: Span | None = None) -> Any:
        """Gives None, for the caller to return."""
        self.report.add("bad-effect", span, message, help, other and Related(other, "see here"))

    def variable(self, target: str) -> t.Variable:
        feature = self.targets[target]
        return (
            t.Variable(feature, t.Known.AFTERWARDS) if feature.name == target else t.Next(feature)
        )

    def _in_turn(self, nodes: Iterable[s.Equation]) -> Iterator[p.Equation]:
        """The first line that matches decides."""
        earlier: dict[str, list[p.Equation]] = defaultdict(list)
        for line in filter(None, map(self._equation, nodes)):
            before = earlier[line.target]
            if before and not before[-1].is_partial:
                message = f"`{line.target}` already has an equation"
                help = "Keep one, or put this one first and give it an `if`."
                self._refuse(line.span, message, help, before[-1].span)
                continue
            tests = [*(t.Not(e.where) for e in before if e.where), *filter(None, [line.where])]
            before.append(line)
            yield line._replace(where=t.Shared(t.AllOf(tuple(tests))) if tests else None)

    def _once(self, lines: Iterable[p.Dependence | None], what: str) -> tuple[p.Dependence, ...]:
        first: dict[str, p.Dependence] = {}
        for line in filter(None, lines):
            if (other := first.setdefault(line.target, line)) is not line:
                message = f"`{line.target}` already has {what}"
                self._refuse(line.span, message, "Join the two, or keep one.", other.span)
        return tuple(first.values())

    def _next(self, node: s.Call) -> str | None:
        argument, *others = node.arguments
        if node.function.text != "next" or others or not isinstance(argument, s.Name):
            message = f"{self.expressions.quoted(node)} is not the next value of a state"
            self._refuse(node.span, message, "Write `next(STATE)`, with one state's name.")
        elif argument.text in self.expressions.outcomes:
            message = f"`{argument.text}` is an outcome, which belongs to the decision's own row"
            self._refuse(node.span, message, f"Write `{argument.text}` without `next`.")
        elif argument.text not in self.states:
            self.expressions.unknown(argument, "state", self.states)
        else:
            return f"next({argument.text})"
        return None

    def _target(self, node: s.Name | s.Call) -> str | None:
        if isinstance(node, s.Call):
            if (name := self._next(node)) and self.targets[name].computed:
                message = f"`{self.targets[name].name}` is computed, which gives its next value"
                self._refuse(node.span, message, "Describe the states that it is computed from.")
                return None
            return name
        name = node.text
        if name in self.targets:
            return name
        if name in self.states:
            message = f"`{name}` is a state, which is settled before the decision"
            self._refuse(node.span, message, f"Write `next({name})`.")
        elif name == "reward":
            if not (lines := self.file.of_kind(s.Reward)):
                return name
            message = "the `reward` line already says all about the reward"
            self._refuse(node.span, message, "Describe the outcomes that it reads.", lines[0].span)
        elif name in self.expressions.decided or name == p.PRACTICE:
            message = f"`{name}` is decided, and an effect is about what follows the decision"
            help = "To say how past decisions were made, write `action depends on` and the states."
            self._refuse(node.span, message, help)
        elif name in self.expressions.definitions.lines:
            message = f"`{name}` is not an outcome or a next state"
            self._refuse(node.span, message, "An effect is about what follows the decision.")
        elif name not in self.file.unread:
            help = f"Write `outcome {name}` for a column, or `let {name} = ...` for a formula."
            self.report.add("unknown-name", node.span, f"there is no outcome `{name}`", help)
        return None

    def _causes(self, nodes: Iterable[s.Name | s.Call], target: str) -> tuple[str, ...] | None:
        found = [self._cause(node, target) for node in nodes]
        return tuple(dict.fromkeys(n for names in found for n in names)) if all(found) else None

    def _cause(self, node: s.Name | s.Call, target: str) -> list[str]:
        decided = self.expressions.decided
        name = self._next(node) if isinstance(node, s.Call) else node.text
        if name == target:
            self._refuse(node.span, f"`{name}` cannot be a cause of itself", "Leave it out.")
        elif name and (name in self.states or name in self.targets or name in decided):
            return [name]
        elif name == "action":
            return list(decided)
        elif name in self.expressions.definitions.lines or name in self.expressions.columns:
            message = f"`{name}` is not a state, an outcome or the action"
            self._refuse(node.span, message, "List the ones that it is worked out from.")
        elif isinstance(node, s.Name):
            choices = [*self.states, *self.expressions.outcomes, *decided]
            self.expressions.unknown(node, "state, outcome or action", choices)
        return []

    def _equation(self, node: s.Equation) -> p.Equation | None:
        if (target := self._target(node.target)) is None:
            return None
        if target == "reward":
            self._refuse(node.span, "a reward is exact", "Write `reward = ...`.")
            return None
        feature = self.targets[target]
        if feature.kind == "category" and not node.exact:
            message = f"`{feature.name}` is a category, so it has no rough value"
            self._refuse(node.span, message, "Use `=`, or `depends on`.")
            return None
        if node.condition and not node.exact:
            help = "Write `=`, or choose inside the formula: `~ (if A then B else C)`."
            self._refuse(node.span, "only an exact equation takes an `if`", help)
            return None
        with self.expressions.within(EFFECT):
            where = self.expressions.condition(node.condition) if node.condition else None
            if feature.kind == "category":
                value = self.expressions.category(node.value, feature)
            else:
                value = self.expressions.number(node.value)
        if not value or (node.condition and not where):
            return None
        return p.Equation(target, node.exact, value, node.span, where, bool(where))

    def _unknown_target(self, node: s.Dependence | s.Direction) -> str | None:
        if (target := self._target(node.target)) in self.exact:
            message = f"`{target}` has an exact equation, which says all about it"
            help = "Remove this line, or write `~` in the equation if it is only rough."
            return self._refuse(node.span, message, help, self.exact[target or ""].span)
        return target

    def _is_keyword(self, node: s.Name | s.Call, *words: str) -> bool:
        """A declared name wins over a contextual keyword."""
        word, known = getattr(node, "text", ""), self.expressions
        declared = self.states, self.targets, known.definitions.lines, known.columns
        return word in words and not any(word in each for each in declared)

    def _is_practice(self, target: s.Name | s.Call) -> bool:
        name = getattr(target, "text", "")
        return name == p.PRACTICE and name not in self.states | self.targets

    def _has_no_cause(self, node: s.Dependence) -> bool:
        return len(node.causes) == 1 and self._is_keyword(node.causes[0], "nothing")

    def _dependence(self, node: s.Dependence) -> p.Dependence | None:
        if (target := self._unknown_target(node)) is None:
            return None
        if self._has_no_cause(node):
            return p.Dependence(target, (), node.span)
        named = [cause for cause in node.causes if not self._is_unit(cause)]
        causes, on_unit = self._causes(named, target), len(named) < len(node.causes)
        if on_unit and target in self.targets and self.targets[target].categories:
            message = f"`{target}` is a category, so it has no level"
            self._refuse(node.span, message, "Describe a flag or a number instead.")
            return None
        return None if causes is None else p.Dependence(target, causes, node.span, on_unit)

    def _is_unit(self, cause: s.Name | s.Call) -> bool:
        if self._is_keyword(cause, "group") and not self.expressions.schema.group:
            help = 'Name its column, as in `group from "site"`, or write `episode`.'
            self._refuse(cause.span, "the file has no `group` line", help)
        return self._is_keyword(cause, *UNITS)

    def _practice(self, node: s.Dependence) -> p.Dependence:
        causes, on_unit = [], False
        for cause in () if self._has_no_cause(node) else node.causes:
            if self._is_unit(cause):
                on_unit = True
            elif isinstance(cause, s.Name) and cause.text in self.states:
                causes.append(cause.text)
            else:
                self._refuse_as_seen(cause)
        return p.Dependence(p.PRACTICE, tuple(dict.fromkeys(causes)), node.span, on_unit)

    def _refuse_as_seen(self, node: s.Name | s.Call) -> None:
        """Says why the people deciding cannot have gone by this."""
        known, text = self.expressions, self.expressions.quoted(node)
        if isinstance(node, s.Call) and node.function.text != "next":
            self._refuse(node.span, f"{text} is not a state", "Make it a computed state.")
        elif isinstance(node, s.Call) or node.text in known.outcomes:
            help = "List the states that the people deciding could see."
            self._refuse(node.span, f"{text} is known only after the decision", help)
        elif node.text in known.decided or node.text == p.PRACTICE:
            help = "Leave it out. For the decision before, declare a state with `previous`."
            self._refuse(node.span, "the action cannot be a cause of itself", help)
        elif self._is_keyword(node, "nothing"):
            self._refuse(node.span, "`nothing` stands alone", "Remove it, or the other causes.")
        elif node.text in known.definitions.lines or node.text in known.columns:
            help = "List the states that it is worked out from."
            self._refuse(node.span, f"{text} is not a state", help)
        else:
            known.unknown(node, "state", [*self.states, "episode", "nothing"])

    def _direction(self, node: s.Direction) -> p.Direction | None:
        target = self._unknown_target(node)
        if not (target and (causes := self._causes(node.causes, target))):
            return None
        for name in target, *causes:
            if (feature := self.targets.get(name) or self.states.get(name)) and feature.categories:
                message = f"`{name}` is a category, so it neither rises nor falls"
                return self._refuse(node.span, message, "Use `depends on`.")
        return p.Direction(target, causes, node.rises, node.span)

    def _check_agreement(self, equations: Iterable[p.Equation]) -> None:
        listed = {each.target: each for each in self.dependences}
        said: dict[tuple[str, str], p.Direction] = {}
        for line in self.directions:
            rough = {n for e in equations if e.target == line.target for n in t.reads(e.value)}
            for cause in line.causes:
                other = said.setdefault((line.target, cause), line)
                causes = listed.get(line.target)
                if other.rises != line.rises:
                    message = f"`{line.target}` cannot both rise and fall with `{cause}`"
                    self._refuse(line.span, message, "Keep one of them.", other.span)
                elif causes and cause not in {*causes.causes, *rough}:
                    message = f"`{cause}` is not among the causes of `{line.target}`"
                    self._refuse(line.span, message, "Add it to `depends on`.", causes.span)

    def _order(
        self, equations: Iterable[p.Equation], computed: Iterable[p.Formula]
    ) -> dict[str, int]:
        needs: dict[str, list[str]] = {}
        spans: dict[str, Span] = {}
        links = [(e.target, sorted(t.reads(e.applied)), e.span) for e in equations]
        links += [(d.target, [*d.causes], d.span) for d in self.dependences]
        links += [(d.target, [*d.causes], d.span) for d in self.directions]
        for state in computed if links else ():
            names = [f"next({name})" for name in sorted(t.reads(state.value))]
            links.append((f"next({state.feature.name})", names, state.span))
        for target, names, span in links:
            needs.setdefault(target, []).extend(names)
            spans.setdefault(target, span)
        help = "One of them must come first. Did you mean a state's value before the decision?"
        order, _ = in_order(needs, spans, self.report, "circular-effect", help)
        return {name: at for at, name in enumerate(order)}
