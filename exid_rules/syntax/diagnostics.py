"""What we tell an author about their file, and how it is laid out."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from exid_rules.core.errors import ExidError, printable
from exid_rules.syntax.text import Source, Span

Severity = Literal["error", "warning", "info"]
# A state by its features' names, with categories by name too.
Example = Mapping[str, float | bool | str]

# Codes are public and never change their meaning. docs/diagnostics.md explains each.
SEVERITIES: dict[str, Severity] = {
    "syntax": "error",
    "spelling": "error",
    "decimal-comma": "error",
    "unmatched-bracket": "error",
    "too-large": "error",
    "bad-number": "error",
    "unknown-name": "error",
    "name-clash": "error",
    "leaking-column": "error",
    "bad-declaration": "error",
    "missing-declaration": "error",
    "missing-range": "error",
    "misplaced": "error",
    "wrong-kind": "error",
    "empty-range": "error",
    "mixed-chain": "error",
    "circular-let": "error",
    "zero-divisor": "error",
    "bad-advice": "error",
    "missing-key": "error",
    "bad-window": "error",
    "bad-picture": "error",
    "bad-effect": "error",
    "bad-promise": "error",
    "bad-budget": "error",
    "circular-effect": "error",
    "nothing-allowed": "error",
    "expect-failed": "error",
    "expect-incomplete": "error",
    "prove-failed": "error",
    "unreachable-rule": "warning",
    "always-true": "warning",
    "always-false": "warning",
    "forbidden-advice": "warning",
    "may-divide-by-zero": "warning",
    "unused-name": "warning",
    "needless-allow": "warning",
    "environment-mismatch": "warning",
    "undecided": "warning",
    "overlap": "info",
    "uncovered": "info",
    "never-advised": "info",
    "unused-state": "info",
    "and-or": "info",
}
_SHOWN_WIDTH = 110


class Related(NamedTuple):
    """The other party to a diagnostic."""

    span: Span
    label: str


@dataclass(frozen=True)
class Diagnostic:
    code: str
    message: str
    help: str
    span: Span
    source: Source = field(repr=False, compare=False)
    related: Related | None = None
    example: Example | None = field(default=None, compare=False)

    @property
    def severity(self) -> Severity:
        return SEVERITIES[self.code]

    @property
    def line(self) -> int:
        return self.source.line(self.span.start)

    @property
    def column(self) -> int:
        return self.source.column(self.span.start)

    def as_json(self) -> dict[str, object]:
        fields = ("code", "severity", "line", "column", "message", "help")
        record: dict[str, object] = {name: getattr(self, name) for name in fields}
        if self.example:
            record["example"] = self.example
        if self.related:
            start = self.related.span.start
            record["related"] = {
                "line": self.source.line(start),
                "column": self.source.column(start),
                "message": self.related.label,
            }
        return record

    def __str__(self) -> str:
        place = f"{self.source.name}:{self.line}:{self.column}"
        marks = [(self.span, "^", "")]
        if self.related:
            marks.append((self.related.span, "-", f" {self.related.label}"))
        lines = [f"{place}: {self.severity}[{self.code}]: {self.message}"]
        for span, mark, label in sorted(marks):
            lines += _marked_line(self.source, span, mark, label)
        return "\n".join(map(printable, [*lines, f"  help: {self.help}"]))


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(bool(unicodedata.combining(character)) for character in text)


def _marked_line(source: Source, span: Span, mark: str, label: str) -> list[str]:
    line = source.line(span.start)
    start, end = source.line_span(line)
    if span.start - start > _SHOWN_WIDTH - 20:
        start = span.start - _SHOWN_WIDTH // 2
    end = min(end, start + _SHOWN_WIDTH)
    indent = " " * _width(source.text[start : span.start])
    marks = mark * max(1, _width(source.text[span.start : min(span.end, end)]))
    return [f"{line:5} | {source.text[start:end]}", f"      | {indent}{marks}{label}"]


class RulesError(ExidError):
    """A rule file does not compile. `diagnostics` holds everything found, in reading order."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class Report:
    """Collects the diagnostics of one file, so that all of its mistakes come in one run."""

    def __init__(self, source: Source, found: Iterable[Diagnostic] = ()) -> None:
        self.source = source
        self._found = dict.fromkeys(found)

    def add(
        self,
        code: str,
        span: Span,
        message: str,
        help: str,
        related: Related | None = None,
        example: Example | None = None,
    ) -> None:
        found = Diagnostic(code, message, help, span, self.source, related, example)
        self._found[found] = None

    def __len__(self) -> int:
        return len(self._found)

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return tuple(sorted(self._found, key=lambda diagnostic: diagnostic.span.start))

    @property
    def failed(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self._found)

    def raise_errors(self) -> None:
        if self.failed:
            raise RulesError(self.diagnostics)
