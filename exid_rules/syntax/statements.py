"""Where statements end: which newlines count, and which braces make a block."""

from collections.abc import Iterator, Sequence

from lark import Token

from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.tokens import (
    CLOSER_OF,
    DEFINING_KEYWORDS,
    OPERATORS,
    STATEMENT_KEYWORDS,
    WORDS,
    span_of,
    token_at,
)

_CONTINUING = frozenset({"_AND", "_OR", "ELSE", "_ARROW", "SET_OPEN"})
_MISSPELT_CONTINUING = frozenset({"and", "or", "else", "elif", "elseif", "then", "&&", "||"})
_BEFORE_A_SET = frozenset({"_IN", "_EQUALS", "COMPARE"})


def split_statements(tokens: Sequence[Token], report: Report) -> Iterator[list[Token]]:
    """The tokens of each top-level statement, with its blocks' braces balanced."""
    tokens = [token for token in tokens if token.type != "COMMENT"]
    statement: list[Token] = []
    brackets: list[str] = []
    blocks: list[Token] = []
    for index, token in enumerate(tokens):
        if token.type == "_NL":
            if not statement or _continues(statement[-1], tokens[index + 1 : index + 4], brackets):
                continue
            brackets.clear()
            if not blocks:
                yield statement
                statement = []
                continue
        elif token.type == "SET_OPEN" and not (statement and statement[-1].type in _BEFORE_A_SET):
            token = token_at(span_of(token), "BLOCK_OPEN", token)
            brackets.clear()
            blocks.append(token)
        elif token.type in CLOSER_OF:
            brackets.append(CLOSER_OF[token.type])
        elif brackets and token.type in CLOSER_OF.values():
            brackets.pop()
        elif token.type == "SET_CLOSE":
            if not blocks:
                message = "this `}` closes nothing"
                report.add(
                    "unmatched-bracket", span_of(token), message, "Remove it, or add its `{`."
                )
                continue
            token = token_at(span_of(token), "BLOCK_CLOSE", token)
            blocks.pop()
        elif token.type == "_ARROW":
            brackets.clear()
        statement.append(token)
    for opener in blocks:
        help = "Add a `}` after the last rule that belongs inside."
        report.add("unmatched-bracket", span_of(opener), "this `{` is never closed", help)
        statement.append(token_at(span_of(statement[-1]), "BLOCK_CLOSE", "}"))
    if statement:
        yield statement


def _continues(before: Token, after: Sequence[Token], brackets: Sequence[str]) -> bool:
    if not after or after[0].type == "_NL" or after[0].type in _CONTINUING:
        return True
    if after[0].lower() in _MISSPELT_CONTINUING:
        return True
    if before.type in {"_THEN", "ELSE", "ROUND_OPEN"} and brackets and after[0].type == "IF":
        return True
    # An unfinished line must not swallow the statements after it, and their mistakes.
    return (bool(brackets) or before.type in OPERATORS) and not _starts_statement(after)


def _starts_statement(tokens: Sequence[Token]) -> bool:
    first, second = tokens[0].type, tokens[:2][-1].type
    if first in DEFINING_KEYWORDS:
        return second in WORDS and tokens[-1].type == "_EQUALS"
    if first in STATEMENT_KEYWORDS:
        return second in {*WORDS, "NUMBER", "TEXT"} - {"_IS"} or (first, second) == ("ENDS", "IF")
    return first in {"IF", "OTHERWISE"} or (first in {"KEEP", "BUDGET"} and second == "NAME")
