"""Expressions in SQL, over a table with the log's own columns. What has no value is NULL."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError
from exid_rules.semantics import terms as t
from exid_rules.semantics.arithmetic import OPERATORS
from exid_rules.semantics.listed import Stairs
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature, Label
from exid_rules.semantics.states import TRUTH_WORDS, has_numbers_as_labels

# SQL cannot name a part of an expression, so a `let` is written out at each use.
MOST_CHARACTERS = 1_000_000
_ROUNDING = 1e-15
_SIGNS = {"==": "=", "!=": "<>"}
_BLANKS = "", "nan", "na", "n/a", "null"


def _binary(form: str) -> Callable[["Sql", Any], "Sql"]:
    return lambda own, other: Sql(form.format(own, sql(other)))


@dataclass(frozen=True)
class Sql:
    text: str

    def __post_init__(self) -> None:
        if len(self.text) > MOST_CHARACTERS:
            raise ExidError(
                "these rules nest too many formulas to be written as one SQL expression"
            )

    def __str__(self) -> str:
        return self.text

    def __abs__(self) -> "Sql":
        return Sql(f"ABS({self})")

    __add__, __sub__, __mul__ = (_binary(f"({{}} {sign} {{}})") for sign in "+-*")
    __truediv__ = _binary("({} / NULLIF({}, 0))")
    __lt__, __le__ = _binary("{} < {}"), _binary("{} <= {}")
    __and__ = _binary("({} AND {})")


def sql(value: Any) -> Sql:
    """With an exponent, a number is a double in every database, and never an exact decimal."""
    if isinstance(value, Sql):
        return value
    text = repr(float(value)).removesuffix(".0")
    text = "NULL" if np.isnan(value) else text if "e" in text else f"{text}e0"
    return Sql(f"({text})" if text.startswith("-") else text)


def case(pairs: Iterable[tuple[Any, Any]], otherwise: Any = None) -> Sql:
    whens = "".join(f" WHEN {condition} THEN {value}" for condition, value in pairs)
    rest = "" if otherwise is None else f" ELSE {otherwise}"
    return Sql(f"CASE{whens}{rest} END" if whens else str(otherwise or "NULL"))


def joined(word: str, parts: Iterable[Any]) -> Sql:
    texts = [*dict.fromkeys(map(str, parts))] or ["TRUE" if word == "AND" else "FALSE"]
    return Sql(f"({f' {word} '.join(texts)})" if texts[1:] else texts[0])


def extreme(sign: str, *values: Sql, is_total: bool = True) -> Sql:
    """SQLite has no LEAST, and DuckDB's passes over a NULL."""
    *others, last = values
    pairs = [
        (joined("AND", (f"{value} {sign} {later}" for later in values[at + 1 :])), value)
        for at, value in enumerate(others)
    ]
    lacking = [] if is_total else [(f"{reduce(add, values)} IS NULL", "NULL")]
    return case([*lacking, *pairs], last)


def nearest_whole(value: Sql, slack: Sql) -> Sql:
    """Within `slack` of a half, the even one."""
    is_half = f"ABS({value} - FLOOR({value}) - 0.5e0) <= {slack}"
    return case([(is_half, f"2 * FLOOR({value} / 2 + 0.5e0)")], f"FLOOR({value} + 0.5e0)")


def stairs_of(number: Sql, stairs: Stairs) -> Sql:
    *steps, last = (number if np.isnan(each) else sql(each) for each in stairs.values)
    pairs = [(number <= edge, step) for edge, step in zip(stairs.edges, steps, strict=True)]
    return case([(f"{number} IS NULL", "NULL"), *pairs], last)


def literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''").replace("\0", ""))


def identifier(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""').replace("\0", ""))


class SqlTerms:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.read: dict[str, Feature] = {}
        """The features whose columns have been read so far."""
        self._known: dict[t.Node, Sql] = {}

    def _is_among(self, feature: Feature, words: Iterable[str]) -> Sql:
        """As text, whatever its type, its case, or the spaces around it."""
        self.read[feature.name] = feature
        # Not every database lowers every letter, so the same function lowers both sides.
        texts = (literal(w.lower()) if w.isascii() else f"LOWER({literal(w)})" for w in words)
        text = f"COALESCE(LOWER(TRIM(CAST({identifier(feature.column)} AS VARCHAR))), '')"
        return Sql(f"{text} IN ({', '.join(dict.fromkeys(texts))})")

    def _words(self, feature: Feature, is_blank: bool) -> dict[str, float]:
        words = self.program.reading.words_of(feature).items()
        kept = {word: value for word, value in words if bool(np.isnan(value)) == is_blank}
        return kept | {word.replace("_", " "): value for word, value in kept.items()}

    def _spellings(self, feature: Feature, code: int) -> list[str]:
        if feature.kind == "flag":
            return [str(code), f"{code}.0", *(w for w in TRUTH_WORDS if TRUTH_WORDS[w] == code)]
        label: Label = next(each for each in feature.categories if each.code == code)
        codes = [] if has_numbers_as_labels(feature) else [str(code), f"{code}.0"]
        return [label.text, label.name, *codes]

    def _codes(self, feature: Feature) -> list[int]:
        return [0, 1] if feature.kind == "flag" else [label.code for label in feature.categories]

    def is_blank(self, feature: Feature) -> Sql:
        # SQLite takes the name of a column that is not there for text, and that for the number 0.
        blanks = *_BLANKS, feature.column, *self._words(feature, True)
        own = {text.lower() for label in feature.categories for text in (label.name, label.text)}
        return self._is_among(feature, (word for word in blanks if word.lower() not in own))

    def is_refused(self, feature: Feature) -> Sql | None:
        """Where `act` would stop with an error."""
        may_lack, codes = feature.optional or feature.forgets, self._codes(feature)
        if not codes:
            return None if may_lack else self.is_blank(feature)
        known = [self._is_among(feature, (w for c in codes for w in self._spellings(feature, c)))]
        return Sql(f"NOT {joined('OR', [*known, self.is_blank(feature)] if may_lack else known)}")

    def _column(self, feature: Feature) -> Sql:
        if feature.absence_of:
            (state,) = (f for f in self.program.schema.features if f.name == feature.absence_of)
            return case([(self.is_blank(state), sql(1))], sql(0))
        if formula := self._plain_formula(feature):
            return self.number(formula)
        if codes := self._codes(feature):
            return case(
                (self._is_among(feature, self._spellings(feature, c)), sql(c)) for c in codes
            )
        self.read[feature.name] = feature
        words = [
            (self._is_among(feature, [w]), sql(v)) for w, v in self._words(feature, False).items()
        ]
        blank = [(self.is_blank(feature), "NULL")] if self._words(feature, True) else []
        return case([*blank, *words], f"CAST({identifier(feature.column)} AS DOUBLE PRECISION)")

    def _plain_formula(self, feature: Feature) -> t.Number | None:
        """That of a state which its own row gives. Any other needs a column of its name."""
        if not (feature.computed and (line := self.program.formula_of.get(feature.name))):
            return None
        read = [n for n in t.nodes_in(line.value) if isinstance(n, t.Variable | t.Recalled)]
        is_plain = all(isinstance(n, t.Input) and not n.feature.optional for n in read)
        return line.value if is_plain and not (line.otherwise or feature.optional) else None

    def number(self, node: t.Number) -> Sql:
        if node not in self._known:
            self._known[node] = self._number(node)
        return self._known[node]

    def _number(self, node: t.Number) -> Sql:
        match node:
            case t.Constant():
                return sql(node.exact)
            case t.Param():
                return sql(node.value)
            case t.Shared():
                return self.number(node.value)
            case t.Fold():
                steps = ((OPERATORS[sign], self.number(each)) for sign, each in node.steps)
                return reduce(lambda a, step: step[0](a, step[1]), steps, self.number(node.first))
            case t.Choose():
                cases = (pair for c, v in node.cases for pair in self.when(c, self.number(v)))
                return case(cases, self.number(node.otherwise))
            case t.Call():
                return self._call(node)
        assert isinstance(node, t.Variable)
        return self._column(node.feature)

    def _call(self, node: t.Call) -> Sql:
        name, values = node.function.name, [*map(self.number, node.arguments)]
        is_total = t.is_total(node)
        if name in {"min", "max"}:
            return extreme("<=" if name == "min" else ">=", *values, is_total=is_total)
        if name == "clip":
            raised = extreme(">=", *values[:2], is_total=is_total)
            return extreme("<=", raised, values[2], is_total=is_total)
        if name in {"round", "floor"}:
            slack = self.slack(*node.arguments) if node.arguments[0].is_rounded else sql(0)
            if name == "round":
                return nearest_whole(values[0], slack)
            return Sql(f"FLOOR({values[0] + slack})")
        assert node.function.sql
        return Sql(node.function.sql.format(*values))

    def when(self, condition: t.Condition, value: Any) -> list[tuple[Any, Any]]:
        """A test that has no value leaves the whole with none."""
        test = self.truth(condition)
        return (
            [(test, value)]
            if t.is_total(condition)
            else [(f"({test}) IS NULL", "NULL"), (test, value)]
        )

    def truth(self, node: t.Condition) -> Sql:
        match node:
            case t.Shared():
                if node not in self._known:
                    self._known[node] = self.truth(node.value)
                return self._known[node]
            case t.Not():
                return Sql(f"NOT ({self.truth(node.operand)})")
            case t.Missing(operand=t.Input(feature=feature)):
                return self.is_blank(feature)
            case t.Missing():
                return Sql(f"{self.number(node.operand)} IS NULL")
            case t.Compare():
                return self._compare(node)
        needs_all = isinstance(node, t.AllOf)
        if all(map(t.is_total, node.parts[:-1])):
            return joined("AND" if needs_all else "OR", map(self.truth, node.parts))
        # Reading stops at the first part that settles it, or that has no value.
        stops = (t.Not(part) if needs_all else part for part in node.parts[:-1])
        cases = (
            pair for stop in stops for pair in self.when(stop, "FALSE" if needs_all else "TRUE")
        )
        return case(cases, self.truth(node.parts[-1]))

    def _compare(self, node: t.Compare) -> Sql:
        sign = _SIGNS.get(node.operator, node.operator)
        if isinstance(node.left, t.Input) and isinstance(node.right, t.Constant) and sign == "=":
            feature, code = node.left.feature, float(node.right.value)
            if feature.absence_of and code == 1:
                (state,) = (f for f in self.program.schema.features if f.name == feature.absence_of)
                return self.is_blank(state)
            if code in self._codes(feature) and not (feature.absence_of or feature.computed):
                return self._is_among(feature, self._spellings(feature, int(code)))
        left, right = self.number(node.left), self.number(node.right)
        if not node.tolerant:
            return Sql(f"{left} {sign} {right}")
        slack = self.slack(node.left, node.right)
        if sign in {"=", "<>"}:
            return Sql(f"{abs(left - right)} {'<=' if sign == '=' else '>'} {slack}")
        return Sql(f"{left} {sign} {right + slack if sign in {'<=', '>'} else right - slack}")

    def slack(self, *nodes: t.Number) -> Sql:
        """How far rounding may have moved these, so that 0.1 + 0.2 is 0.3 here too."""
        return reduce(add, map(self._size, nodes)) * _ROUNDING

    def _size(self, node: t.Number) -> Sql:
        """What it would come to if nothing in it cancelled."""
        match node:
            case t.Constant():
                return sql(abs(node.exact))
            case t.Shared():
                return self._size(node.value)
            case t.Fold():
                size = self._size(node.first)
                for sign, each in node.steps:
                    own = abs(self.number(each)) if sign == "/" else self._size(each)
                    size = OPERATORS[sign.replace("-", "+")](size, own)
                return size
            case t.Call() if node.function.is_exact and all(map(t.is_total, node.arguments)):
                return reduce(add, map(self._size, node.arguments))
        return abs(self.number(node))
