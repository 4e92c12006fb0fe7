"""Finds the `min`, `max` or `clip` through which a log shows each `unrecorded` outcome."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from exid_rules.semantics import arithmetic
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.effects import Effects
from exid_rules.semantics.functions import FUNCTIONS
from exid_rules.syntax import nodes as s


class _Ends(NamedTuple):
    floors: tuple[t.Number, ...] = ()
    ceilings: tuple[t.Number, ...] = ()


def _ends_around(node: t.Node, name: str) -> _Ends | None:
    """If the node is that variable, held between some ends."""
    if isinstance(node, t.Shared):
        return _ends_around(node.value, name)
    if isinstance(node, t.Variable) and node.name == name:
        return _Ends()
    if not isinstance(node, t.Call) or node.function.name not in {"min", "max", "clip"}:
        return None
    inner = [each for each in node.arguments if name in t.reads(each)]
    if len(inner) != 1 or (ends := _ends_around(inner[0], name)) is None:
        return None
    others = tuple(each for each in node.arguments if each is not inner[0])
    if node.function.name == "clip":
        is_first = node.arguments[0] is inner[0]
        return _Ends((*ends.floors, others[0]), (*ends.ceilings, others[1])) if is_first else None
    if node.function.name == "min":
        return ends._replace(ceilings=ends.ceilings + others)
    return ends._replace(floors=ends.floors + others)


def tightest(ends: tuple[t.Number, ...], function: str) -> t.Number | None:
    return arithmetic.call(FUNCTIONS[function], *ends) if ends[1:] else next(iter(ends), None)


def caps_in(file: s.File, effects: Effects) -> Iterator[p.Cap]:
    lines = [each for each in file.of_kind(s.Outcome) if each.is_unrecorded]
    hidden, report = {line.name.text for line in lines}, effects.report
    for line in lines:
        name = line.name.text
        if line.column or line.formula or effects.targets[name].kind not in {"real", "integer"}:
            help = f"Write `outcome {name} unrecorded`, or `outcome {name}: integer unrecorded`."
            message = "an unrecorded outcome is a number, with no column and no formula"
            report.add("bad-declaration", line.span, message, help)
        elif name in effects.exact:
            message = f"`{name}` has an exact equation, so there is nothing to learn of it"
            report.add("bad-effect", line.span, message, f"Write `let {name} = ...` instead.")
        elif cap := next(_showing(name, effects, hidden), None):
            yield cap
        elif name not in file.unread:
            help = f"Add the line that shows it, such as `sold = min({name}, stock)`."
            report.add("bad-effect", line.span, f"nothing that is recorded shows `{name}`", help)


def _showing(name: str, effects: Effects, hidden: set[str]) -> Iterator[p.Cap]:
    for equation in effects.exact.values():
        ends = _ends_around(equation.value, name)
        others = {equation.target, *t.reads(equation.value)} - {name}
        if ends and any(ends) and not others & hidden:
            limits = tightest(ends.floors, "max"), tightest(ends.ceilings, "min")
            yield p.Cap(name, effects.variable(equation.target), *limits)


def formulas_of(caps: Iterable[p.Cap], effects: Effects) -> Iterator[p.Formula]:
    """In a log, each has the value that shows it, which at a cap is only a bound."""
    for cap in caps:
        span = effects.exact[cap.shown.name].span
        yield p.Formula(effects.targets[cap.name], cap.shown, None, span)
