"""A rule file with other advice, and other values for some `param`s."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.actions import USUAL
from exid_rules.semantics.checker import recheck
from exid_rules.semantics.definitions import Definitions, key_of
from exid_rules.semantics.numbers import shortest
from exid_rules.syntax import nodes as syntax
from exid_rules.syntax.text import Source, Span

Edit = tuple[Span, str]
# A new statement, or a `param` with its value.
Change = str | tuple[str, float]


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Insertions at one place keep their order."""
    for span, new in reversed(sorted(edits, key=lambda edit: edit[0])):  # noqa: C413
        text = text[: span.start] + new + text[span.end :]
    return text


def whole_lines(source: Source, span: Span) -> Span:
    first, last = (source.line_span(source.line(at)) for at in (span.start, span.end - 1))
    return first.to(last)


def as_comment(source: Source, span: Span, why: str) -> Edit:
    lines = whole_lines(source, span)
    return lines, f"# {why}: " + source[lines].replace("\n", "\n# ")


@dataclass(frozen=True)
class Draft:
    original: RuleSet
    advice: tuple[int | str, ...]
    """New statements, among the positions of the original's that stay, which keep their order."""
    values: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, rules: RuleSet, values: Mapping[str, float] | None = None) -> "Draft":
        return cls(rules, tuple(range(len(rules.program.tree))), tuple((values or {}).items()))

    @property
    def changes(self) -> list[Change]:
        return [*self.values, *(each for each in self.advice if isinstance(each, str))]

    def without(self, change: Change) -> "Draft":
        advice = tuple(each for each in self.advice if each != change)
        return replace(self, advice=advice, values=tuple(v for v in self.values if v != change))

    @cached_property
    def text(self) -> str:
        source, file = self.original.program.source, self.original.program.syntax
        branches, values, waiting = file.of_kind(syntax.Branch), dict(self.values), list[str]()
        edits = [
            (param.value.span, shortest(values[param.name.text]))
            for param in file.of_kind(syntax.Param)
            if param.name.text in values
        ]
        edits += [
            as_comment(source, branch.span, "Replaced")
            for at, branch in enumerate(branches)
            if at not in self.advice
        ]
        for each in self.advice:
            if isinstance(each, str):
                waiting.append(each)
            elif waiting:
                start = _above_comments(source, branches[each].span)
                edits.append((Span(start, start), "\n".join(waiting) + "\n"))
                waiting = []
        if waiting:
            end = whole_lines(source, branches[-1].span).end if branches else len(source.text)
            gap = "\n" if len(branches) - 1 in self.advice else "\n\n"
            edits.append((Span(end, end), gap + "\n".join(waiting) + ("" if branches else "\n")))
        return edited(source.text, edits)

    @cached_property
    def rules(self) -> RuleSet:
        return recompiled(self.original, self.text)


def has_usual(rules: RuleSet) -> bool:
    """A declared name wins over the keyword."""
    return USUAL not in {*rules.action_names, *rules.feature_names}


def deferring(rules: RuleSet) -> Draft:
    """It leaves every case to the practice."""
    return Draft(rules, (f"otherwise -> {USUAL}",) if has_usual(rules) else ())


def recompiled(original: RuleSet, text: str) -> RuleSet:
    """Of a text with the same declarations. Its `expect` lines are not checked."""
    source = Source(text, original.program.source.name)
    return RuleSet(recheck(source, original.schema), verified=True)


def _above_comments(source: Source, span: Span) -> int:
    """The comments just above a rule belong to it."""
    line = source.line(span.start)
    while line > 1 and re.match(r"\s*#", source[source.line_span(line - 1)]):
        line -= 1
    return source.line_span(line).start


def with_advice_of(rules: RuleSet, other: RuleSet) -> RuleSet:
    """The other file's advice under these limits. A name that only it defines comes along."""
    source, file = other.program.source, other.program.syntax
    branches, own = file.of_kind(syntax.Branch), Definitions(rules.program.syntax).lines
    lacking = Definitions(file).reached(*branches) - own.keys()
    names = (n for n in file.statements if isinstance(n, syntax.Let | syntax.Param | syntax.Table))
    lines = [*(node for node in names if key_of(node) in lacking), *branches]
    return Draft(rules, tuple(source[line.span] for line in lines)).rules
