"""Names a syntax error in an expert's words, and patches it so that reading can go on."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from lark import Token

from exid_rules.core.errors import closest
from exid_rules.syntax.commas import report_decimal_comma
from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.text import Span
from exid_rules.syntax.tokens import (
    CLOSER_OF,
    OPERATORS,
    RESERVED,
    WORDS,
    plain,
    span_of,
    starts_effect,
    token_at,
)

_RESPELLINGS = {
    "then": "->",
    ":": "->",
    "=>": "->",
    "-->": "->",
    "when": "if",
    "elif": "else if",
    "elseif": "else if",
    "&&": "and",
    "&": "and",
    "||": "or",
    "|": "or",
    ",": "or",
    "!": "not",
    "=": "==",
    "===": "==",
    "is": "==",
    "==": "=",
    "=<": "<=",
    "<>": "!=",
    "—": "-",
    "**": "^",
}
_EXAMPLES = {
    "if": "if speed > 30 and not raining -> brake",
    "otherwise": "otherwise -> wait",
    "state": "state speed in [0, 120]`, `state raining: flag` or `state road in {dry, wet}",
    "type": "type surface = {dry, wet}",
    "observation": "observation 12",
    "actions": "actions brake, wait, accelerate",
    "action": 'action dose in [0, 20]` or `action from "Compressor"',
    "environment": 'environment "MountainCar-v0"',
    "discount": "discount 0.99",
    "let": "let fast = speed > 80",
    "param": "param limit = 80 in [60, 100]",
    "never": "never accelerate if speed > 100",
    "must": "must brake if speed > 120",
    "ends": "ends if speed == 0",
    "expect": "expect speed = 90, raining = true -> brake",
    "outcome": 'outcome kwh from "Energy (kWh)"',
    "reward": "reward = -kwh - max(0, 20 - next(zone))",
    "column": "column code: integer` or `column value optional",
    "decision": "decision when code == 58",
    "episode": 'episode from "Unit"',
    "group": 'group from "Patient"',
    "propensity": 'propensity from "Chance"',
    "time": 'time from "Timestamp" day-first zone "Europe/Berlin" every 15 min',
    "step": 'step from "Day"',
    "log": 'log sheet "Orders" encoding "cp1250" decimal ","',
    "missing": 'missing "unavailable", "n/e"',
    "skip": "skip rows where kind == setting",
    "table": "table tariff = {cheap: 0.12, peak: 0.3}",
    "curve": "curve top = {0: 975, 50: 400}",
    "measure": "measure shortage = max(0, demand - release)",
    "keep": "keep shortage <= 0.05",
    "budget": "budget (action == call) <= 200 per 1 weeks` or `budget dose <= 50 per 100 cases",
    "next": "next(stock) = stock - sold` or `next(price) depends on hour, price",
    "fitted": "fitted strength = 0.3 spread 0.1",
    "prove": "prove speed > 100 -> brake or wait",
}
_EFFECT_VERBS = frozenset({"depends", "depend", "rises", "falls", "increases", "decreases"})
_BOUNDARIES = frozenset({"_NL", "BLOCK_OPEN", "BLOCK_CLOSE", "ELSE", "$END"})
_DECLARING = frozenset(
    {"state", "type", "observation", "actions", "action", "environment", "let", "param", "outcome"}
    | {"table", "curve", "column"}
)


@dataclass
class Failure:
    """The parser could not take `tokens[index]`. The last token marks the end."""

    tokens: list[Token]
    index: int
    expected: frozenset[str]

    @property
    def token(self) -> Token:
        return self.tokens[self.index]

    @cached_property
    def clause(self) -> slice:
        """The declaration or rule around the failure, up to a newline, brace or `else`."""
        start = stop = self.index
        while start and not self._divides(start - 1):
            start -= 1
        while not self._divides(stop):
            stop += 1
        return slice(start, stop)

    def _divides(self, index: int) -> bool:
        return self.tokens[index].type in _BOUNDARIES and index not in self._inner_elses

    @cached_property
    def _inner_elses(self) -> set[int]:
        """Those of `(if ... then ... else ...)`, which belong to an expression."""
        inner, depth = set(), 0
        for index, token in enumerate(self.tokens):
            depth = max(0, depth + (token.type == "ROUND_OPEN") - (token.type == "ROUND_CLOSE"))
            if token.type in {"_NL", "_ARROW", "BLOCK_OPEN"}:
                depth = 0
            elif depth and token.type == "ELSE":
                inner.add(index)
        return inner

    @property
    def before(self) -> list[Token]:
        return self.tokens[self.clause.start : self.index]

    @property
    def starts_line(self) -> bool:
        return not self.before and "STATE" in self.expected

    def replaced(self, where: slice, new: list[Token]) -> list[Token]:
        return [*self.tokens[: where.start], *new, *self.tokens[where.stop : -1]]


class Recovery:
    def __init__(self, report: Report, tokenize: Callable[[str], list[Token]]) -> None:
        self.report = report
        self.tokenize = tokenize
        self.unread: set[str] = set()
        self._patched: set[int] = set()

    def mend(self, failure: Failure) -> list[Token]:
        """Report the failure, and return tokens that get further."""
        place = span_of(failure.token).start
        if place in self._patched:
            self.unread.update(plain(token) for token in failure.tokens[:2])
            return []
        for attempt in (self._decimal_comma, self._respelling):
            if (tokens := attempt(failure)) is not None:
                return tokens
        self._patched.add(place)
        self._explain(failure)
        return self._without_clause(failure)

    def _tokens_at(self, span: Span, text: str) -> list[Token]:
        return [token_at(span, token.type, token) for token in self.tokenize(text)]

    def _decimal_comma(self, failure: Failure) -> list[Token] | None:
        if failure.token.type not in {"_COMMA", "NUMBER"}:
            return None
        for comma in range(failure.index, failure.clause.start, -1):
            where = slice(comma - 1, comma + 2)
            near = failure.tokens[where]
            if [token.type for token in near] != ["NUMBER", "_COMMA", "NUMBER"]:
                continue
            span = span_of(near[0]).to(span_of(near[2]))
            text = self.report.source[span]
            if re.fullmatch("[0-9]+,[0-9]+", text):
                report_decimal_comma(self.report, span)
                return failure.replaced(where, self._tokens_at(span, text.replace(",", ".")))
        return None

    def _respelling(self, failure: Failure) -> list[Token] | None:
        index, token = failure.index, failure.token
        right: str | None
        # `NOT x` passes for a name, so the failure comes one token late.
        if failure.before and failure.before[-1].lower() == "not" != failure.before[-1]:
            index, token, right = index - 1, failure.before[-1], "not"
        elif (right := self._right_spelling(failure)) is None:
            return None
        span = span_of(token)
        if self.report.source[span] != token:
            return None
        if right:
            message, help = f"`{token}` is not how this is written", f"Write `{right}` instead."
        else:
            message, help = f"`{token}` is not needed here", "Remove it."
        self.report.add("spelling", span, message, help)
        return failure.replaced(slice(index, index + 1), self._tokens_at(span, right))

    def _right_spelling(self, failure: Failure) -> str | None:
        token, word = failure.token, failure.token.lower()
        if token.type in _BOUNDARIES:
            return None
        after = failure.tokens[failure.index + 1 : failure.clause.stop]
        arrow_follows = any(later.type == "_ARROW" for later in after)
        if word in {";", "."} and not after:
            return ""
        if word in {"then", ":"} and (not after or after[0].type == "_ARROW"):
            return ""
        if word in {"else", "elif", "elseif"}:
            return _RESPELLINGS.get(word, word)
        if word in {"if", "where"} and "_WHEN" in failure.expected:
            return "when"
        if word in {"if", "when"} and "_WHERE" in failure.expected and "(" in failure.before:
            return "where"
        if word == "=>" and arrow_follows:
            return ">="
        if word == "," and arrow_follows:
            return None
        if token.type == "TEXT" or (token.type == "FOREIGN" and word[0] in "'‘"):
            options = [f'"{token[1:-1]}"', token[1:-1].strip().replace(" ", "_")]
        elif token.type == "NAME" and "TEXT" in failure.expected and not after:
            options = [f'"{token}"']
        else:
            options = [_RESPELLINGS.get(word, word)]
        for option in options:
            kinds = [new.type for new in self.tokenize(option)]
            if option != token and len(kinds) == 1 and kinds[0] in failure.expected:
                return option
        return None

    def _explain(self, failure: Failure) -> None:
        token, before = failure.token, failure.before
        clause = failure.tokens[failure.clause]
        keyword = clause[0].lower() if clause else "if"
        keyword = "next" if starts_effect([*clause[:3], token]) else keyword
        example = f"Such a line reads like `{_EXAMPLES.get(keyword, _EXAMPLES['if'])}`."
        code, span, help = "syntax", span_of(token), example
        if token.type in {"STRAY", "FOREIGN"}:
            message, help = _stray(token)
        elif opener := _unclosed(clause):
            code, span = "unmatched-bracket", span_of(opener)
            message = f"this `{opener}` is never closed"
            help = f"Add the `{dict(zip('([{', ')]}', strict=True))[opener]}` that goes with it."
        elif token.type in RESERVED and "NAME" in failure.expected and keyword in _DECLARING:
            message = f"`{token}` is a word of the language, so it cannot stand here"
            help = 'Choose another name. `from "..."` can still give the spelling in the log.'
        elif token.type == "ELSE" and (not before or "_NL" in failure.expected):
            message = "this `else` has no `if` just before it"
            help = "Write `otherwise` for whatever the rules above leave open."
        elif failure.starts_line:
            message = f"a line cannot start with `{token}`"
            meant = closest(token, _EXAMPLES) or "if"
            help = f"Did you mean `{meant}`, as in `{_EXAMPLES[meant]}`?"
        elif token.type in _BOUNDARIES:
            last = failure.tokens[max(failure.index - 1, 0)]
            span, message = span_of(last), f"something is missing after `{last}`"
        else:
            message = f"`{token}` cannot follow `{failure.tokens[failure.index - 1]}`"
            if before and before[-1].type == "NUMBER" and token.type in WORDS:
                help = f"Numbers have no units, and tests are joined by `and` or `or`. {example}"
            elif before and before[-1].type in WORDS and token.type in WORDS:
                help = f"A name is one word, such as `{before[-1]}_{token}`. {example}"
        if code == "syntax":
            help = _idiom(failure) or help
        self.report.add(code, span, message, help)

    def _without_clause(self, failure: Failure) -> list[Token]:
        """Put a rule that says nothing in the clause's place, which keeps the blocks in shape."""
        where, span = failure.clause, span_of(failure.token)
        clause = failure.tokens[where]
        if clause and clause[0].type != "IF":
            keyword = closest(clause[0], _EXAMPLES)
            if keyword in _DECLARING or keyword is None:
                self.unread.update(plain(token) for token in clause if token.type in WORDS)
                self.unread.add(keyword or "let")
        if failure.token.type == "ELSE" and not clause:
            where = slice(where.start, where.stop + 1)
            if failure.tokens[where.stop].type == "IF":
                return failure.replaced(where, [token_at(span, "_NL")] if where.start else [])
        filler = self._tokens_at(span, "if true")
        if failure.tokens[where.stop].type not in {"BLOCK_OPEN", "_ARROW"}:
            filler += [token_at(span, "_ARROW"), token_at(span, "NAME")]
            self.unread.add("")
        if where.start and failure.tokens[where.start - 1].type == "BLOCK_CLOSE":
            filler.insert(0, token_at(span, "_NL"))
        return failure.replaced(where, filler)


def _idiom(failure: Failure) -> str | None:
    """Help for a way of speaking that is natural, but not ours."""
    token, before = failure.token, failure.before
    kinds, last = [each.type for each in before], before[-1] if before else ""
    if kinds[:1] == ["STATE"] and "of" in [*before[4:], token]:
        return (
            "What is seen takes a whole line, with no kind or range: "
            "`state ball = row of 200 to 255 in rows 14 to 76, columns 11 to 72`."
        )
    if kinds[:1] == ["OBSERVATION"]:
        return (
            "Write a length, `observation 12`, or a shape, `observation 84 by 84: pixels stack 4`."
        )
    if kinds[:1] == ["BUDGET"] and token.type in {"COMPARE", "_IN"}:
        return "A condition to count stands in brackets: `budget (action == call) <= 200 per 1 d`."
    if token.type == "ELLIPSIS" or kinds[-1:] == ["ELLIPSIS"]:
        return "`...` ends numeric advice, after a comma: `if low -> small = 2, ...`."
    if kinds[:1] == ["KEEP"] and token.type == "PER":
        return "Put `per episode` on the `measure` line. A hard limit for a period is a `budget`."
    if token.type == "IF" and kinds and kinds[-1] in OPERATORS:
        return "A choice between values stands in brackets: `(if x > 0 then 1 else 2)`."
    if token.type == "ROUND_CLOSE" and "_THEN" in kinds and "ELSE" in failure.expected:
        return "A choice needs both values: `(if x > 0 then 1 else 2)`."
    near = [each.lower() for each in [*before[-3:], token]]
    if "ROUND_OPEN" in kinds and ({"last", "where"} & {*near} or near[-2:-1] == ["next"]):
        return (
            "A window reads `sum(value where code == 33, last 24 h)` or `count(low, next 3 steps)`."
        )
    if failure.starts_line and failure.tokens[failure.index + 1].lower() in _EFFECT_VERBS:
        return f"An effect reads `{token} depends on x, y`, `rises with x` or `falls with x`."
    if token.lower() == "between":
        return f"A range reads `{last} in [20, 30]`, or `20 < {last} < 30` without its ends."
    if token.lower() in {"unless", "except"}:
        return "Put the exception in the condition, with `and not`."
    if token.type == "COMPARE" and kinds[-1:] in (["_AND"], ["_OR"]):
        return f"Name the state again in each test, as in `x < 30 {last} x {token} 20`."
    if token.type == "SQUARE_CLOSE" and "_COMMA" in failure.expected:
        return "A range has a comma between its ends, as in `[20, 30]`."
    if token.type == "_AND" and "_ARROW" in kinds:
        return "One action is taken at a time. Write `or` if either will do."
    if token.type in {"_NL", "$END"} and kinds[:1] == ["IF"] and "BLOCK_OPEN" in failure.expected:
        return "Add `->` and an action, or put the rules that belong under it between `{` and `}`."
    return None


def _unclosed(clause: list[Token]) -> Token | None:
    openers: list[Token] = []
    for token in clause:
        if token.type in CLOSER_OF:
            openers.append(token)
        elif openers and token.type == CLOSER_OF[openers[-1].type]:
            openers.pop()
    return openers[-1] if openers else None


def _stray(token: Token) -> tuple[str, str]:
    if token in '"“”„':
        return "this quotation is never closed", 'End it with `"` on the same line.'
    helps = {
        "//": "A comment starts with `#`.",
        "%": "Write a plain number: 50% is `0.5` or `50`, whichever the log uses.",
        ";": "Put each rule on a line of its own.",
    }
    shown = f"`{token}`" if token.isprintable() else f"the hidden character U+{ord(token[0]):04X}"
    return f"{shown} has no meaning here", helps.get(
        token, "Remove it, or put `#` before a comment."
    )
