"""Writes checked conditions and declarations back as rule text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from exid_rules.semantics import terms as t
from exid_rules.semantics.functions import NEGATE, POWER
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.schema import Component, Feature, Label

_STRENGTH = {"+": 1, "-": 1, "*": 2, "/": 2}
_TIGHTEST = 3


def show_number(node: t.Number, needed: int = 0) -> str:
    """In brackets if it binds less tightly than `needed`."""
    match node:
        case t.Constant():
            return shortest(node.value)
        case t.Variable() | t.Recalled() | t.Param():
            return node.name
        case t.Shared():
            return node.name or show_number(node.value, needed)
        case t.Call() if node.function is NEGATE:
            return f"-{show_number(node.arguments[0], _TIGHTEST)}"
        case t.Call() if node.function is POWER:
            return f"({' ^ '.join(f'({show_number(each)})' for each in node.arguments)})"
        case t.Call():
            return f"{node.function.name}({', '.join(map(show_number, node.arguments))})"
        case t.Choose(cases=[(condition, t.ONE)], otherwise=t.ZERO):
            return f"({_show_condition(condition)})"
        case t.Choose():
            cases = (f"if {_show_condition(c)} then {show_number(v)} else " for c, v in node.cases)
            return f"({''.join(cases)}{show_number(node.otherwise)})"
    text, held = show_number(node.first, _STRENGTH[node.steps[0][0]]), _TIGHTEST
    for sign, operand in node.steps:
        text, held = f"({text})" if held < _STRENGTH[sign] else text, _STRENGTH[sign]
        text += f" {sign} {show_number(operand, held + 1)}"
    return f"({text})" if held < needed else text


def _show_condition(node: t.Condition) -> str:
    match node:
        case t.Shared():
            return node.name or _show_condition(node.value)
        case t.Not():
            return f"not ({_show_condition(node.operand)})"
        case t.Missing():
            return f"{show_number(node.operand)} is missing"
        case t.AllOf() | t.AnyOf():
            word, empty = (" and ", "true") if isinstance(node, t.AllOf) else (" or ", "false")
            return word.join(f"({_show_condition(part)})" for part in node.parts) or empty
    left, right = show_number(node.left), show_number(node.right)
    if isinstance(node.left, t.Variable) and isinstance(node.right, t.Constant):
        names = {str(label.code): label.name for label in node.left.feature.categories}
        if node.left.feature.kind == "flag" and node.right is t.ONE:
            return left
        right = names.get(right, right)
    return f"{left} {node.operator} {right}"


def show_conjunction(tests: Sequence[t.Compare]) -> str:
    """Neighbouring tests of one feature are merged: a lower then an upper bound, or `!=` codes."""

    def feature_of(test: t.Compare) -> Feature | None:
        plain = isinstance(test.right, t.Constant)
        return test.left.feature if plain and isinstance(test.left, t.Input) else None

    parts = [text for key, run in groupby(tests, feature_of) for text in _merged(key, list(run))]
    return " and ".join(dict.fromkeys(parts)) or "true"


def _merged(feature: Feature | None, tests: list[t.Compare]) -> Iterator[str]:
    values = [show_number(test.right) for test in tests]
    if feature and feature.categories:
        barred = [label.name for label in feature.categories if str(label.code) in values]
        left = [label.name for label in feature.categories if label.name not in barred]
        names, one, many = (
            (left, "==", "in") if len(left) <= len(barred) else (barred, "!=", "not in")
        )
        among = f"{one} {names[0]}" if len(names) == 1 else f"{many} {{{', '.join(names)}}}"
        yield f"{feature.name} {among}"
    elif feature and feature.kind == "flag":
        yield feature.name if tests[0].operator == ">=" else f"not {feature.name}"
    elif feature and len(tests) == 2:
        lower, upper = t.MIRRORED[tests[0].operator], tests[1].operator
        chain = f"{values[0]} {lower} {feature.name} {upper} {values[1]}"
        yield f"{feature.name} == {values[0]}" if values[0] == values[1] else chain
    else:
        for test, value in zip(tests, values, strict=True):
            yield f"{show_number(test.left)} {test.operator} {value}"


def show_labels(labels: Sequence[Label]) -> str:
    coded = [label.code for label in labels] != list(range(len(labels)))
    return ", ".join(
        label.name + (f" = {label.code}" if coded else "") + _origin(label.name, label.text)
        for label in labels
    )


def _origin(name: str, text: str) -> str:
    return f' from "{text}"' if text != name else ""


def show_range(ends: Iterable[float]) -> str:
    return f" in [{', '.join(map(shortest, ends))}]"


def _domain(of: Feature | Component) -> str:
    if of.values:
        return f" in {{{', '.join(map(shortest, of.values))}}}"
    return show_range(of.range) if of.range else ""


def show_feature(feature: Feature, placed: bool = False) -> str:
    if feature.sighting:
        return f"state {feature.name} = {feature.sighting}"
    traits = (" cyclic" if feature.cyclic else "") + (" optional" if feature.optional else "")
    carry = f" carry {feature.carry:g} min" if feature.carry else ""
    return _plain_feature(feature, placed) + traits + carry


def _plain_feature(feature: Feature, placed: bool) -> str:
    """Its `state` line, with `at` if it is `placed`."""
    if feature.categories:
        values = f" in {{{show_labels(feature.categories)}}}"
    elif feature.kind == "flag":
        values = ": flag"
    else:
        values = ": integer" if feature.kind == "integer" else ""
        values += _domain(feature)
    origin = _origin(feature.name, feature.column) + (f" at {feature.index}" if placed else "")
    return f"state {feature.name}{values}{origin}"


def show_component(component: Component) -> str:
    kind = ": integer" if component.whole else ""
    text = f"action {component.name}{kind}{_domain(component)}"
    text += f" step {shortest(component.step)}" if component.step else ""
    return text + ("" if component.column is None else _origin(component.name, component.column))
