"""Puts statements into a rule file and takes them out, and leaves all else as it was written.

It needs only the syntax, so it also works on a file that does not compile yet.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from exid_rules.authoring.rewrite.draft import Edit, as_comment, edited, whole_lines
from exid_rules.core.errors import ExidError
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.parser import parse_syntax
from exid_rules.syntax.text import Source, Span

NodeT = TypeVar("NodeT")

# Where a new statement goes, in paragraphs. Any other kind goes at the end.
_PARAGRAPHS = (
    (s.Environment, s.Spelling, s.Role, s.Blanks, s.Skip),
    (s.Type, s.Column, s.Decision),
    (s.Observation, s.State, s.Actions, s.Action, s.Taken, s.Outcome, s.Ends),
    (s.Reward,),
)
_PLACES: dict[type, tuple[int, int]] = {
    kind: (number, at) for number, kinds in enumerate(_PARAGRAPHS) for at, kind in enumerate(kinds)
}
# What `init` says of a line is of no use once that line has been replaced.
_OUR_COMMENT = re.compile(r"\s*#.*(a guess|each row is a case|in UTC).*")


class Lines:
    def __init__(self, text: str, parsed: s.File | None = None) -> None:
        self._parsed = parsed
        self.source = Source(text)
        self.text = self.source.text

    @cached_property
    def file(self) -> s.File:
        return self._parsed or parse_syntax(Report(self.source))

    def of(self, kind: type[NodeT]) -> list[NodeT]:
        return self.file.of_kind(kind)

    def role(self, word: str) -> s.Role | None:
        return next((each for each in self.of(s.Role) if each.word == word), None)

    def said(self, node: s.Node) -> str:
        """On one line, without comments."""
        return self.source.excerpt(node.span, len(self.text))

    @property
    def names(self) -> set[str]:
        """All that its declarations give, to values, categories and actions alike."""
        kinds = s.State, s.Outcome, s.Action, s.Label, s.Let, s.Param, s.Table, s.Type, s.Measure
        return {each.name.text for each in s.walk(*self.file.statements) if isinstance(each, kinds)}

    def mentioning(self, name: str) -> list[s.Node]:
        return [each for each in self.file.statements if name in {n.text for n in s.names_in(each)}]

    def edited(self, *edits: Edit) -> "Lines":
        return Lines(edited(self.text, edits))

    def without(self, *nodes: s.Node) -> "Lines":
        """The author's comment at the end of such a line stays."""
        return self.edited(*(self._replacement(node, "") for node in nodes))

    def retired(self, nodes: Sequence[s.Node], why: str) -> "Lines":
        return self.edited(*(as_comment(self.source, node.span, why) for node in nodes))

    def put(self, line: str, replacing: Sequence[s.Node] = ()) -> "Lines":
        """In the place of the first of these that is of its kind, or else among its like."""
        kind = _kind_of(line)
        if same := next((node for node in replacing if type(node) is kind), None):
            others = (self._replacement(node, "") for node in replacing if node is not same)
            return self.edited(self._replacement(same, line), *others)
        return self.without(*replacing).put(line) if replacing else self._added(line, kind)

    def with_all(self, new: Sequence[str]) -> "Lines":
        """The same as to `put` each, but quicker, since all of one kind go in together."""
        lines, kinds = self, {line: _kind_of(line) for line in new}
        for kind in dict.fromkeys(kinds.values()):
            lines = lines._added("\n".join(line for line in kinds if kinds[line] is kind), kind)
        return lines

    def _replacement(self, node: s.Node, line: str) -> Edit:
        whole = whole_lines(self.source, node.span)
        rest = self.source[Span(node.span.end, whole.end)]
        rest = "" if _OUR_COMMENT.fullmatch(rest) else rest
        if new := (line + rest).strip():
            return Span(node.span.start, whole.end), new
        return Span(whole.start, whole.end + 1), ""

    def _added(self, line: str, kind: type) -> "Lines":
        statements = self.file.statements
        if (place := _PLACES.get(kind)) is None or not statements:
            gap = "\n" if statements and type(statements[-1]) not in _PLACES else "\n\n"
            return Lines(f"{self.text.rstrip()}{gap}{line}\n".lstrip("\n"))
        placed = ((_PLACES.get(type(node)), node.span) for node in statements)
        if earlier := [(own, span) for own, span in placed if own and own <= place]:
            (paragraph, _), span = max(earlier)
            end = whole_lines(self.source, span).end
            return self.edited((Span(end, end), ("\n" if paragraph == place[0] else "\n\n") + line))
        start = whole_lines(self.source, statements[0].span).start
        is_alike = _PLACES.get(type(statements[0]), (None,))[0] == place[0]
        return self.edited((Span(start, start), line + ("\n" if is_alike else "\n\n")))


def _kind_of(line: str) -> type:
    if not (statements := Lines(line).file.statements):
        raise ExidError(f"`{line}` cannot be written in a rule file")
    return type(statements[0])
