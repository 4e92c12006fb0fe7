"""`# allow: CODE` comments, which silence the warnings and hints of one line."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exid_rules.core.errors import closest
from exid_rules.syntax.diagnostics import SEVERITIES, Diagnostic, Report
from exid_rules.syntax.parser import tokenize
from exid_rules.syntax.text import Source, Span
from exid_rules.syntax.tokens import span_of

_ALLOW = re.compile(r"#\s*allow\s*:\s*([\w-]+(?:\s*,\s*[\w-]+)*)", re.IGNORECASE)


class _Allowance(NamedTuple):
    code: str
    line: int
    span: Span

    def covers(self, found: Diagnostic) -> bool:
        last = found.source.line(found.span.end)
        is_here = self.code == found.code and found.line <= self.line <= last
        return is_here and found.severity != "error"


def _allowances(source: Source) -> Iterator[_Allowance]:
    """A comment after code is about its own line, and one alone is about the next line of code."""
    code_line = 0
    for token in reversed(tokenize(source.text) if _ALLOW.search(source.text) else []):
        span = span_of(token)
        line = source.line(span.start)
        if token.type not in {"COMMENT", "_NL"}:
            code_line = line
        elif match := _ALLOW.search(token):
            is_alone = not source.text[source.line_span(line).start : span.start].strip()
            for code in match[1].split(","):
                yield _Allowance(code.strip().lower(), code_line if is_alone else line, span)


def unsilenced(source: Source, found: Sequence[Diagnostic]) -> tuple[Diagnostic, ...]:
    allowances = list(_allowances(source)) if found else []
    return tuple(each for each in found if not any(a.covers(each) for a in allowances))


def report_needless_allowances(report: Report) -> None:
    """Only for a report that holds every finding."""
    found = report.diagnostics
    for allowance in _allowances(report.source):
        code = allowance.code
        if code not in SEVERITIES:
            meant = closest(code, SEVERITIES)
            message = f"there is no finding called `{code}`"
            help = f"Did you mean `{meant}`?" if meant else "Copy the code from the finding."
        elif SEVERITIES[code] == "error":
            message, help = f"`{code}` is an error, so it cannot be allowed", "Correct it instead."
        # Whether the solver runs out of time depends on the machine.
        elif code != "undecided" and not any(map(allowance.covers, found)):
            message = f"there is no `{code}` finding here to allow"
            help = "Remove the comment, or put it on the finding's line or just above."
        else:
            continue
        report.add("needless-allow", allowance.span, message, help)
