"""The names that a file declares, and which of them a place refers to. It copes with mistakes."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from exid_rules.semantics.actions import USUAL
from exid_rules.semantics.declarations import read_schema
from exid_rules.semantics.functions import FUNCTIONS
from exid_rules.semantics.implied_states import UNITS
from exid_rules.semantics.printer import show_component, show_feature, show_labels
from exid_rules.semantics.schema import Schema
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report, RulesError
from exid_rules.syntax.parser import parse_syntax
from exid_rules.syntax.text import Source, Span
from exid_rules.syntax.tokens import MARKS

Kind = Literal[
    "state", "let", "param", "type", "category", "action", "function", "keyword", "measure"
]

_WORD = re.compile(rf"[\w{MARKS}]+")
_EXPECTS_ACTION = re.compile(r"(->|→|^\s*never|^\s*must)\s+(\w+\s+or\s+)*\w*$|->\w*$")
_EXPECTS_ADVICE = re.compile(r"(->|→)\s*\w*$")
_EXPECTS_SEEN = re.compile(r"\s*action\s+depends\s+on\b")
_EXPECTS_MEASURE = re.compile(r"\s*keep\s+\w*$")
_EXPECTS_PERIOD = re.compile(r"\s*budget\b.*\sper\s+([\d.]+\s*)?\w*$")
_EXPECTS_UNIT = re.compile(r"\s*(param|measure)\b.*=.*[\w)\]]\s+per\s+\w*$")
_READS_ACTION = re.compile(
    r"\s*(next|reward|measure|budget|never(?!.*\bif\b)|fitted|let|ends|outcome|action|\w+\s+(depends|rises|falls))\b"
)
_EXPECTS_VALUE_OF = re.compile(r"(\w+)\s*([=!]?=|(not\s+)?in\s*\{[^}]*?)\s*\w*$")


@dataclass(frozen=True)
class Symbol:
    name: str
    kind: Kind
    description: str
    span: Span | None
    """None if it is built in, or an environment declares it."""
    owner: str | None = None
    """A category's state."""


_USUAL = Symbol(USUAL, "keyword", "Leaves the case to the people who decide today.", None)
_UNRECORDED = [
    Symbol(word, "keyword", f"Past decisions {text}.", None)
    for word, text in {
        "episode": "also went by lasting, unrecorded traits of the episode",
        "group": "also went by lasting, unrecorded traits of the group",
        "nothing": "were drawn at random, as in a trial",
    }.items()
]
_UNITS = [Symbol(word, "keyword", f"Each {word} has a value of its own.", None) for word in UNITS]
_PERIODS = [
    Symbol(word, "keyword", text, None)
    for word, text in {
        "cases": "The budget is in proportion to the cases of one call, with its history.",
        "h": "Hours of the local clock, from midnight.",
        "d": "Days of the local clock.",
        "weeks": "Weeks from Monday, on the local clock.",
        "months": "Months of the calendar, from January.",
    }.items()
]
KEYWORD_HELP = {
    "keep": "keep short <= 0.05\nA promise about a measure, which training plans to keep.",
    "budget": "budget (action == call) <= 200 per 1 weeks\nA hard limit across cases.",
    "measure": "measure short = demand > stock\nA mean over steps, or `per episode`, a total.",
    "unrecorded": "outcome wanted unrecorded\nNo column has it. A `min`, `max` or `clip` shows it.",
    "fitted": "fitted strength = 0.3 spread 0.1\nWhat training found, which `estimate(...)` needs.",
}


class Symbols:
    def __init__(self, source: Source, env: str | None) -> None:
        self.source = source
        self.all: list[Symbol] = []
        with suppress(RulesError):
            report = Report(source)
            file = parse_syntax(report)
            self._collect(file, read_schema(file, report, env))
        self.all += [
            Symbol(name, "function", f"{f.usage}\n{f.help}", None) for name, f in FUNCTIONS.items()
        ]

    def _collect(self, file: s.File, schema: Schema) -> None:
        states = {node.name.text: node for node in file.of_kind(s.State)}
        types = {node.name.text: node.labels for node in file.of_kind(s.Type)}
        for feature in (each for each in schema.features if not each.absence_of):
            node, text = states.get(feature.name), show_feature(feature, schema.is_partly_named)
            text = self.source.excerpt(node.span, 300) if node and node.formula else text
            self.all.append(Symbol(feature.name, "state", text, node.name.span if node else None))
            spans = _spans(node and (node.domain or types.get(node.kind.text if node.kind else "")))
            for label in feature.categories:
                span = spans.get(label.name)
                self.all.append(Symbol(label.name, "category", text, span, feature.name))
        for line, column in zip(file.of_kind(s.Column), schema.columns, strict=True):
            text, spans = self.source.excerpt(line.span, 300), _spans(line.like.domain)
            self.all += [
                Symbol(label.name, "category", text, spans.get(label.name), column.name)
                for label in column.categories
            ]
        spans = _spans(next((node.labels for node in file.of_kind(s.Actions)), None))
        spans |= {node.name.text: node.name.span for node in file.of_kind(s.Action)}
        actions = {a.name: f"actions {show_labels(schema.actions)}" for a in schema.actions}
        actions |= {part.name: show_component(part) for part in schema.components}
        worked_out = (node for node in file.of_kind(s.Action) if node.formula)
        actions |= {node.name.text: self.source.excerpt(node.span, 300) for node in worked_out}
        self.all += [
            Symbol(name, "action", text, spans.get(name)) for name, text in actions.items()
        ]
        kinds: dict[type, Kind] = {
            s.Let: "let",
            s.Param: "param",
            s.Type: "type",
            s.Outcome: "state",
            s.Column: "state",
            s.Table: "function",
            s.Measure: "measure",
        }
        for each in file.statements:
            if isinstance(
                each, s.Let | s.Param | s.Type | s.Outcome | s.Column | s.Table | s.Measure
            ):
                text = self.source.excerpt(each.span, 300)
                self.all.append(Symbol(each.name.text, kinds[type(each)], text, each.name.span))

    def _before(self, offset: int) -> str:
        start = self.source.line_span(self.source.line(offset)).start
        return self.source.text[max(start, offset - 500) : offset]

    def _of_kind(self, kind: Kind, keywords: list[Symbol]) -> list[Symbol]:
        """A declared name wins over a keyword."""
        declared = {
            symbol.name for symbol in self.all if symbol.kind not in {"category", "measure"}
        }
        own = [symbol for symbol in self.all if symbol.kind == kind]
        return own + [keyword for keyword in keywords if keyword.name not in declared]

    def fitting(self, offset: int) -> list[Symbol]:
        """The names that may stand at this place, going by what precedes it on its line."""
        before = self._before(offset)
        if "#" in before:
            return []
        if _EXPECTS_ACTION.search(before):
            return self._of_kind("action", [_USUAL] if _EXPECTS_ADVICE.search(before) else [])
        if _EXPECTS_MEASURE.match(before):
            return self._of_kind("measure", [])
        if _EXPECTS_PERIOD.match(before):
            return _PERIODS
        if line := _EXPECTS_UNIT.match(before):
            return _UNITS if line[1] == "param" else _UNITS[:1]
        if _EXPECTS_SEEN.match(before):
            return self._of_kind("state", _UNRECORDED)
        subject = _EXPECTS_VALUE_OF.search(before)
        categories = [symbol for symbol in self.all if subject and symbol.owner == subject[1]]
        if subject and subject[1] == "action":
            categories = [symbol for symbol in self.all if symbol.kind == "action"]
        hidden = {"category"} if _READS_ACTION.match(before) else {"action", "category"}
        return categories or [each for each in self.all if each.kind not in {*hidden, "measure"}]

    def at(self, offset: int) -> tuple[Symbol, Span] | None:
        """The name under the cursor."""
        words = _WORD.finditer(self.source.text, *self.source.line_span(self.source.line(offset)))
        word = next((word for word in words if word.start() <= offset <= word.end()), None)
        if word is None or "#" in self._before(offset):
            return None
        span = Span(*word.span())
        declared = [symbol for symbol in self.all if symbol.span == span]
        if self.source.text[span.end : span.end + 20].lstrip(" ").startswith("("):
            declared += [symbol for symbol in self.all if symbol.kind == "function"]
        found = [
            each
            for each in [*declared, *self.fitting(span.start), *self.all]
            if each.name == word[0]
        ]
        if not found and (text := KEYWORD_HELP.get(word[0])):
            found = [Symbol(word[0], "keyword", text, None)]
        return (found[0], span) if found else None


def takes_keywords(fitting: list[Symbol]) -> bool:
    """Whether any keyword may stand where these do. A place with its own few takes no others."""
    kinds = {symbol.kind for symbol in fitting}
    return "state" in kinds and "keyword" not in kinds


def _spans(labels: object) -> dict[str, Span]:
    items = labels.items if isinstance(labels, s.Labels) else ()
    return {item.name.text: item.name.span for item in items}
