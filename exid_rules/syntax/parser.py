"""Text to syntax tree. A statement that cannot be read is reported, and reading goes on."""

from collections.abc import Container, Iterator
from functools import cache
from importlib.resources import files

from lark import Lark, Token, UnexpectedToken
from lark.lark import PostLex

from exid_rules.core.limits import MOST_BYTES, MOST_NESTING, MOST_SYNTAX_ERRORS
from exid_rules.syntax import nodes as syntax
from exid_rules.syntax.builder import Builder
from exid_rules.syntax.commas import report_commas_that_parse
from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.mistakes import Failure, Recovery
from exid_rules.syntax.statements import split_statements
from exid_rules.syntax.text import NOWHERE, Span
from exid_rules.syntax.tokens import CONTEXTUAL, span_of, starts_effect, token_at

_DEPTHS = dict.fromkeys("([{", 1) | dict.fromkeys(")]}", -1)


class _KeepEveryToken(PostLex):
    always_accept = ("COMMENT", "FOREIGN", "STRAY")

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def _lark() -> Lark:
    grammar = files("exid_rules.grammars").joinpath("rules.lark").read_text(encoding="utf-8")
    return Lark(
        grammar, parser="lalr", lexer="basic", postlex=_KeepEveryToken(), transformer=Builder()
    )


def tokenize(text: str) -> list[Token]:
    """Everything but spaces. No text fails here: unknown characters are tokens too."""
    return list(_lark().lex(text))


def parse_syntax(report: Report) -> syntax.File:
    """Read `report.source`. Raises only when the rest of the file is not worth reading."""
    if len(report.source.text) > MOST_BYTES:
        message = f"the rules are longer than the limit of {MOST_BYTES:,} characters"
        report.add("too-large", NOWHERE, message, "Check that this is a rule file.")
        report.raise_errors()
    recovery = Recovery(report, tokenize)
    statements: list[syntax.Node] = []
    for tokens in split_statements(list(_unless_too_deep(report)), report):
        while isinstance(outcome := _parse(tokens), Failure):
            _stop_if_hopeless(report, span_of(tokens[0]))
            tokens = recovery.mend(outcome)
        statements += outcome
    report_commas_that_parse(report, statements)
    return syntax.File(tuple(statements), frozenset(recovery.unread))


def _unless_too_deep(report: Report) -> Iterator[Token]:
    """The tokens. Brackets far past the limit are refused before the rest is read."""
    depth = 0
    for token in _lark().lex(report.source.text):
        depth = max(0, depth + _DEPTHS.get(token.value, 0))
        if depth > 10 * MOST_NESTING:
            message = f"this is nested more than {MOST_NESTING} deep"
            report.add("too-large", span_of(token), message, "Check that each bracket is closed.")
            report.raise_errors()
        yield token


def _stop_if_hopeless(report: Report, span: Span) -> None:
    if len(report) >= MOST_SYNTAX_ERRORS:
        message = f"reading stopped here, after {MOST_SYNTAX_ERRORS} mistakes"
        report.add("too-large", span, message, "Check that this is a rule file.")
        report.raise_errors()


def _parse(tokens: list[Token]) -> tuple[syntax.Node, ...] | Failure:
    if not tokens:
        return ()
    parser = _lark().parse_interactive("")
    end = span_of(tokens[-1]).end
    fed = [*tokens, token_at(Span(end, end), "$END")]
    for index, token in enumerate(fed):
        starts_line = not index or fed[index - 1].type in {"_NL", "BLOCK_OPEN"}
        if starts_line and starts_effect(fed[index : index + 3]):
            token = token_at(span_of(token), "SUBJECT", token)
        elif token.type in CONTEXTUAL and _is_name(fed[index : index + 2], parser.choices()):
            token = token_at(span_of(token), "NAME", token)
        try:
            statements: tuple[syntax.Node, ...] = parser.feed_token(token)
        except UnexpectedToken as error:
            return Failure(fed, index, frozenset(error.expected))
    return statements


def _is_name(tokens: list[Token], expected: Container[str]) -> bool:
    """Whether a contextual keyword is one here. An action may be called `from`."""
    if tokens[0].type == "_FROM" and "NAME" in expected:
        return tokens[1].type in {"_IN", "_COLON", "_EQUALS"} or "_FROM" not in expected
    return tokens[0].type not in expected
