"""Checks traits and `fitted` lines, and gives each trait's running estimate its formula."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.arithmetic import call, constant, fold
from exid_rules.semantics.effects import Effects
from exid_rules.semantics.functions import FUNCTIONS
from exid_rules.semantics.implied_states import (
    LEVEL_REACH,
    UNITS,
    estimate_of,
    variable_named,
)
from exid_rules.semantics.scopes import EFFECT
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report

# With no `fitted` line, a range is taken to span this many standard deviations.
_SPREADS_IN_RANGE = 4


class Traits:
    def __init__(
        self, file: s.File, effects: Effects, params: Sequence[p.Parameter], caps: Sequence[p.Cap]
    ) -> None:
        self.effects, self.report, self.reader = effects, effects.report, effects.expressions
        self.params, self.caps = {each.name: each for each in params}, {c.name: c for c in caps}
        for line in (each for each in file.of_kind(s.Param) if each.per):
            self._check_param(line)
        self.fitted: dict[str, s.Fitted] = {}
        for each in file.of_kind(s.Fitted):
            if name := self._subject(each):
                self.fitted[name] = each
        self.levels = [
            line.target for line in effects.dependences if line.on_unit and line.target != "reward"
        ]

    def _refuse(self, node: s.Node, message: str, help: str) -> None:
        self.report.add("bad-declaration", node.span, message, help)

    def _check_param(self, line: s.Param) -> None:
        assert line.per
        name, unit, effects = line.name.text, line.per.text, self.effects
        readers = [each for each in effects.equations if name in t.params_in(each.value)]
        if unit not in UNITS:
            self._refuse(line.per, f"`{unit}` has no traits", "Write `per episode` or `per group`.")
        elif unit == "group" and not self.reader.schema.group:
            help = 'Name its column, as in `group from "site"`, or write `per episode`.'
            self._refuse(line.per, "the file has no `group` line", help)
        elif not line.interval or line.interval.low.value >= line.interval.high.value:
            help = f"Write `param {name} = {line.value.text} in [LOW, HIGH] per {unit}`."
            self._refuse(line, f"`{name}` differs between {unit}s, so it needs a range", help)
        elif not readers and len(effects.equations) == len(effects.file.of_kind(s.Equation)):
            help = f"Add the equation that it stands in, such as `next(x) ~ {name} * dose`."
            self._refuse(line, f"no equation reads `{name}`, so no log can show it", help)

    def _subject(self, line: s.Fitted) -> str | None:
        """The `param` or the unknown that it is about."""
        names = [variable_named(node) for node in s.walk(line.target)]
        known = [name for name in names if name in self.params or name in self.effects.targets]
        sizes = [part.value for trait in line.traits for part in trait.parts]  # type: ignore[attr-defined]
        if not known or (
            known[0] in self.params and not isinstance(line.value, s.Number | s.Prefix)
        ):
            help = "`train` writes these lines. Remove this one, and train again."
            self._refuse(
                line, "this is no number for a `param`, nor a formula for an unknown", help
            )
        elif known[0] in self.fitted:
            self._refuse(line, f"`{known[0]}` is fitted twice", "Keep one of the lines.")
        elif not all(0 < size < 1e30 for size in sizes):
            self._refuse(line, "a spread or a noise is above 0", "Give a larger one.")
        else:
            return known[0]
        return None

    def _number(self, node: s.Expression) -> t.Number:
        with self.reader.within(EFFECT):
            return self.reader.number(node) or t.NO_VALUE

    def _size(self, name: str, word: str) -> float | None:
        traits = self.fitted[name].traits if name in self.fitted else ()
        return next((each.parts[0].value for each in traits if each.word == word), None)  # type: ignore[attr-defined]

    def _value(self, param: p.Parameter) -> float:
        given = self._number(self.fitted[param.name].value) if param.name in self.fitted else None
        return float(given.exact) if isinstance(given, t.Constant) else param.value

    def _priors(self) -> Iterator[t.Prior]:
        for param in (each for each in self.params.values() if each.per_unit and each.range):
            low, high = param.range or (0, 0)
            spread = self._size(param.name, "spread") or (high - low) / _SPREADS_IN_RANGE
            yield t.Prior(param.name, self._value(param), spread, low, high)
        yield from (t.Prior(name, 0, 1, -LEVEL_REACH, LEVEL_REACH) for name in self.levels)

    def _measurements(self) -> Iterator[t.Measurement]:
        """One for each line that tells of a trait. A level shows only beside a fitted formula."""
        own = {t.own(name) for name, param in self.params.items() if param.per_unit}
        equations = [e for e in self.effects.equations if t.params_in(e.value) & own]
        told = {each.target for each in equations}
        formulas: list[tuple[str, t.Number]] = [(e.target, e.applied) for e in equations]
        for name in (each for each in self.levels if each in self.fitted and each not in told):
            rough = (e.applied for e in self.effects.equations if e.target == name and not e.exact)
            formulas.append((name, next(rough, t.ZERO)))
        for name, formula in formulas:
            miss = fold(self.effects.variable(name), ("-", formula))
            if line := self.fitted.get(name):
                rest = ("-", formula), ("-", self._number(line.value))
                miss = fold(self._number(line.target), *rest)
            if name in self.levels and (spread := self._size(name, "spread")):
                miss = fold(miss, ("-", fold(t.Param(t.own(name), 0), ("*", constant(spread)))))
            side = self.caps[name].side if name in self.caps else t.ZERO
            yield t.Measurement(miss, side, self._size(name, "noise"))

    def estimates(self) -> dict[str, t.Number]:
        """By the name of its state."""
        priors, measurements = tuple(self._priors()), tuple(self._measurements())
        nodes = t.nodes_in(*(node for each in measurements for node in each[:2]))
        read = {n.name: n for n in nodes if isinstance(n, t.Variable | t.Recalled)}
        sources = {name: self._a_row_later(node) for name, node in sorted(read.items())}
        values = {name: self._value(param) for name, param in self.params.items()}
        evidence = t.Evidence(priors, measurements, sources, values)
        operand = call(FUNCTIONS["max"], t.ZERO, t.ZERO, *sources.values())
        return {
            estimate_of(prior.name): t.Belief(
                f"the belief in {prior.name}",
                FUNCTIONS["estimate"],
                operand,
                evidence=evidence,
                at=at,
            )
            for at, prior in enumerate(priors)
        }

    def _a_row_later(self, node: t.Variable | t.Recalled) -> t.Number:
        """As the next row knows it."""
        if isinstance(node, t.Next):
            return t.Input(node.feature)
        if isinstance(node, t.Recalled) and node.ahead:
            return replace(node, name=node.name.removeprefix("next(")[:-1], ahead=False)
        if node.name in self.caps:
            return self._a_row_later(self.caps[node.name].shown)
        return t.Recalled(f"{node.name}, 1 back", FUNCTIONS["previous"], node)


def check_readers(program: p.Program, report: Report) -> None:
    """What is only believed has no effect, and what is unrecorded cannot be remembered."""
    results: list[p.Equation | p.Reward] = [*program.equations, *filter(None, [program.reward])]
    for line in results if program.estimates else ():
        if believed := program.estimates.keys() & program.read_by(line.value):
            message = f"`{min(believed)}` is what a policy believes, which changes no result"
            report.add("bad-effect", line.span, message, "Name the trait itself.")
    for cap, formula in product(program.caps, program.formulas):
        nodes = t.nodes_in(formula.value, through_memory=True)
        if any(isinstance(node, t.Variable) and node.name == cap.name for node in nodes):
            message = f"`{cap.name}` is unrecorded, so no formula can read it"
            help = f"Read `{cap.shown.name}`, which shows it."
            report.add("leaking-column", formula.span, message, help)
