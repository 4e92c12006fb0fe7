"""The `reward` line as a weighted sum, so that a form can show it and change it."""

from collections.abc import Mapping

from exid_rules.authoring.init.starter import identifier
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.schema import fold
from exid_rules.syntax import nodes as s
from exid_rules.syntax.text import Span


def weights_in(lines: Lines) -> dict[str, float]:
    """By the text of each term. Any expression is a sum of at least one."""
    weights: dict[str, float] = {}
    for line in lines.of(s.Reward)[:1]:
        terms, signs = [line.value], ["+"]
        if isinstance(line.value, s.Arithmetic) and line.value.operators[0] in "+-":
            terms, signs = [*line.value.operands], ["+", *line.value.operators]
        for sign, term in zip(signs, terms, strict=True):
            text, weight = _weighed(lines, term)
            weights[text] = weights.get(text, 0) + (weight if sign == "+" else -weight)
    return weights


def _weighed(lines: Lines, term: s.Expression) -> tuple[str, float]:
    match term:
        case s.Prefix(operator="-"):
            text, weight = _weighed(lines, term.operand)
            return text, -weight
        case s.Arithmetic(operands=[first, second, *_], operators=["*", *_]):
            is_negative = isinstance(first, s.Prefix) and first.operator == "-"
            if isinstance(
                size := first.operand if isinstance(first, s.Prefix) else first, s.Number
            ):
                rest = s.Node(Span(second.span.start, term.span.end))
                return lines.said(rest), -size.value if is_negative else size.value
    is_tight = isinstance(term, s.Name | s.Number | s.Call | s.Group | s.Conditional | s.Arithmetic)
    return lines.said(term) if is_tight else f"({lines.said(term)})", 1


def with_weights(lines: Lines, weights: Mapping[str, float]) -> Lines:
    """They take the place of any goal that the file had."""
    terms = " ".join(
        ("- " if weight < 0 else "+ ")
        + (f"{shortest(abs(weight))} * " if abs(weight) != 1 else "")
        + text
        for text, weight in weights.items()
        if weight
    )
    old = [*lines.of(s.Reward), *filter(None, [lines.role("reward")])]
    if not terms:
        return lines.without(*old)
    return lines.put(f"reward = {terms[2:] if terms[0] == '+' else '-' + terms[2:]}", old)


def with_column_as_goal(lines: Lines, column: str, weight: float = 1) -> Lines:
    """As a named outcome, which other lines can read."""
    outcomes = {fold(o.column.value if o.column else o.name.text): o for o in lines.of(s.Outcome)}
    if known := outcomes.get(fold(column)):
        return with_weights(lines, {known.name.text: weight})
    name = identifier(column, {"reward", "action", *map(fold, lines.names)}, "result")
    origin = "" if name == fold(column) else f' from "{" ".join(column.split())}"'
    return with_weights(lines.put(f"outcome {name}{origin}"), {name: weight})
