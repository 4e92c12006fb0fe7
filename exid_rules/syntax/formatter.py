"""Lays a rule file out: spaces, indentation, blank lines and plain signs.

The author's line breaks stay, so a comment never leaves the code that it is about.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise

from lark import Token

from exid_rules.core.limits import MOST_NESTING
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.parser import parse_syntax, tokenize
from exid_rules.syntax.text import Source
from exid_rules.syntax.tokens import plain, span_of

_INDENT = "    "
_OPENERS = {"ROUND_OPEN", "SQUARE_OPEN", "SET_OPEN"}
_CLOSERS = {"ROUND_CLOSE", "SQUARE_CLOSE", "SET_CLOSE"}


def formatted(source: Source) -> str:
    """Raises `RulesError` if the text cannot be parsed. Its names need not make sense."""
    file = _parsed(source)
    text = "".join(f"{line}\n" for line in _Layout(file).lines(source))
    result = Source(text)
    if _meaning(source, file) != _meaning(result, _parsed(result)):
        raise RuntimeError(f"formatting would change {source.name}; please report this")
    return text


def _parsed(source: Source) -> s.File:
    report = Report(source)
    file = parse_syntax(report)
    report.raise_errors()
    return file


def _meaning(source: Source, file: s.File) -> list[object]:
    """The tree without its places, and the comments."""

    def shape(value: object) -> object:
        if type(value) is tuple:
            return [shape(item) for item in value]
        return type(value) if isinstance(value, s.Node | tuple) else value

    nodes = [[type(node), *map(shape, vars(node).values())] for node in s.walk(*file.statements)]
    return [nodes, [token.rstrip() for token in tokenize(source.text) if token.type == "COMMENT"]]


def _spelling(token: Token) -> str:
    if token.type == "TEXT":
        return f'"{token[1:-1]}"'
    return token.rstrip() if token.type == "COMMENT" else plain(token)


class _Layout:
    """What the tokens alone do not show is read from the tree, by offset."""

    def __init__(self, file: s.File) -> None:
        nodes = list(s.walk(*file.statements))
        blocks = [node for node in nodes if isinstance(node, s.Block)]
        self.block_opens = {block.span.start for block in blocks}
        self.block_closes = {block.span.end - 1 for block in blocks}
        statements = [*file.statements, *(inner for block in blocks for inner in block.statements)]
        arms = [node for node in nodes if isinstance(node, s.Arm)]
        self.starts = {node.span.start for node in [*statements, *arms]} | self.block_opens
        signed = (n for n in nodes if isinstance(n, s.Number | s.Prefix))
        self.signs = {node.span.start for node in signed}
        orders = (n for n in nodes if isinstance(n, s.Trait) and n.word.endswith("-first"))
        self.orders = {at for node in orders for at in range(node.span.start + 1, node.span.end)}
        self.functions = {node.function.span.start for node in nodes if isinstance(node, s.Call)}

    def lines(self, source: Source) -> Iterator[str]:
        depth, last_line, comments = 0, 0, list[tuple[bool, str]]()
        tokens = (token for token in tokenize(source.text) if token.type != "_NL")
        for number, run in groupby(tokens, lambda token: source.line(span_of(token).start)):
            line = list(run)
            after_gap, last_line = 0 < last_line < number - 1, number
            if line[0].type == "COMMENT":
                comments.append((after_gap, _spelling(line[0])))
                continue
            offsets = [span_of(token).start for token in line]
            closes = offsets[0] in self.block_closes
            level = depth + (offsets[0] not in self.starts and not closes)
            # Comments stand with the code below them, or inside the block that they end.
            for gap, comment in comments:
                yield from _placed(gap, level, comment)
            level -= closes or line[0].type in _CLOSERS
            yield from _placed(after_gap and not closes, level, self._joined(line))
            depth += sum((at in self.block_opens) - (at in self.block_closes) for at in offsets)
            comments = []
        for gap, comment in comments:
            yield from _placed(gap, 0, comment)

    def _joined(self, line: list[Token]) -> str:
        return _spelling(line[0]) + "".join(
            self._gap(a, b) + _spelling(b) for a, b in pairwise(line)
        )

    def _gap(self, before: Token, after: Token) -> str:
        if after.type == "COMMENT":
            return "  "
        first, second = span_of(before).start, span_of(after).start
        is_tight = (
            (before.type in _OPENERS and first not in self.block_opens)
            or (after.type in _CLOSERS and second not in self.block_closes)
            or (before.type in {"PLUS", "MINUS"} and first in self.signs)
            or after.type in {"_COMMA", "_COLON"}
            or first in self.functions
            or second in self.orders
        )
        return "" if is_tight else " "


def _placed(after_gap: bool, level: int, text: str) -> list[str]:
    return ([""] if after_gap else []) + [_INDENT * min(level, MOST_NESTING) + text]
