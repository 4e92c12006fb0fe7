"""A rule file with some changes made: other values for `param`s, and new rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from exid_rules.analysis.partial_examples import Completer
from exid_rules.analysis.prover import NoState
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.checker import check_source
from exid_rules.semantics.states import show_state
from exid_rules.syntax import nodes as syntax
from exid_rules.syntax.diagnostics import RulesError
from exid_rules.syntax.text import Source, Span


class NewRule(NamedTuple):
    text: str
    overrules: bool
    """Whether it goes before the expert's rules, rather than after them."""
    terms: int


def _edited(text: str, edits: list[tuple[Span, str]]) -> str:
    for span, new in sorted(edits, key=lambda edit: edit[0], reverse=True):
        text = text[: span.start] + new + text[span.end :]
    return text


@dataclass(frozen=True)
class Draft:
    original: RuleSet
    values: Mapping[str, str] = field(default_factory=dict)
    added: tuple[NewRule, ...] = ()

    def with_rule(self, rule: NewRule) -> "Draft":
        """An overruling one comes first of all, and any other last."""
        return replace(self, added=(rule, *self.added) if rule.overrules else (*self.added, rule))

    @property
    def changes(self) -> list[str | NewRule]:
        return [*self.values, *self.added]

    def without(self, change: str | NewRule) -> "Draft":
        values = {name: value for name, value in self.values.items() if name != change}
        return replace(self, values=values, added=tuple(r for r in self.added if r != change))

    @cached_property
    def text(self) -> str:
        source, file = self.original.program.source, self.original.program.syntax
        edits = [
            (param.value.span, self.values[param.name.text])
            for param in file.of_kind(syntax.Param)
            if param.name.text in self.values
        ]
        first = "".join(f"{rule.text}\n" for rule in self.added if rule.overrules)
        last = "".join(f"\n{rule.text}" for rule in self.added if not rule.overrules)
        if not (branches := file.of_kind(syntax.Branch)):
            return (
                _edited(source.text, edits).rstrip("\n")
                + f"\n{first}{last.lstrip()}".rstrip("\n")
                + "\n"
            )
        line = source.line(branches[0].span.start)
        # The comments just above the first rule belong to it.
        while line > 1 and source[source.line_span(line - 1)].lstrip().startswith("#"):
            line -= 1
        start = source.line_span(line).start
        end = source.line_span(source.line(branches[-1].span.end - 1)).end
        return _edited(source.text, [*edits, (Span(start, start), first), (Span(end, end), last)])

    @cached_property
    def rules(self) -> RuleSet:
        """Its `expect` lines are not checked."""
        source = Source(self.text, self.original.program.source.name)
        return RuleSet(check_source(source, resolved=self.original.schema), verified=True)

    @property
    def compiles(self) -> bool:
        """Another value may, for one, turn a range around."""
        try:
            return bool(self.rules)
        except RulesError:
            return False

    def with_examples_mended(self) -> tuple[str, list[str]]:
        """The text, in which every `expect` line holds, and a note on each that had to change."""
        program, completer = self.rules.program, Completer(self.rules.evaluator)
        edits, notes = [], []
        written = {node.span: node for node in program.syntax.of_kind(syntax.Expect)}
        for example in program.expectations:
            if isinstance(completer.complete(example, agreeing=False), NoState):
                continue
            shown, good = program.source.excerpt(example.span), completer.complete(example, True)
            if isinstance(good, NoState):
                lines = program.source[example.span].replace("\n", "\n# ")
                edits.append((example.span, f"# No longer holds: {lines}"))
                notes.append(f"`{shown}` no longer holds, and is now a comment")
            else:
                more = show_state(
                    [f for f in program.deciding_features if f not in example.state], good
                )
                end = written[example.span].state.span.end
                edits.append((Span(end, end), f", {more}"))
                notes.append(f"`{shown}` now holds only in part, so it also gives {more}")
        return _edited(self.text, edits), notes
