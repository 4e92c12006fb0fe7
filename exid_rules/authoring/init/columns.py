"""What one column can be declared as, and the line that declares it."""

import re
from dataclasses import replace

import numpy as np

from exid_rules.authoring.init.odd_words import with_words
from exid_rules.authoring.init.outline import Column, Outline
from exid_rules.authoring.init.starter import named_feature, named_labels, round_range
from exid_rules.core.errors import ExidError, listing
from exid_rules.core.limits import LARGEST_WHOLE
from exid_rules.logs.assemble.account import TYPES
from exid_rules.logs.log import Understood
from exid_rules.logs.parse.cells import LARGEST_FRACTION
from exid_rules.semantics.numbers import LARGEST_REAL
from exid_rules.semantics.printer import show_component, show_feature, show_labels
from exid_rules.semantics.reading_lines import WHOLE
from exid_rules.semantics.schema import Component, Feature, Label, fold
from exid_rules.semantics.states import TRUTH_WORDS

MOST_CATEGORIES = 20
_IDENTIFIER = re.compile(r"(.*_)?(id|index|uuid|guid|mrn|ssn|nr|no)|unnamed:_\d+")
_NUMBERED = re.compile(r".*(id|number|ref|code|key)|#|case|record|serial|ticket|account|invoice")
# With fewer rows, readings may all differ, or even count up, by chance.
FEWEST_NAMES, _FEWEST_NUMBERS = 5, 20
RESULT = re.compile(
    r"(?!(last|prev|prior|past|expected|forecast|planned))(.*_)?(outcome|result|profit|revenue|sold"
    r"|died|death|survived|churn(ed)?|converted|purchased|recovered|readmitted|defaulted|after"
    r"|post|final|follow_?up|discharge|length_of_stay|mortality|cured|relapsed|responded|clicked"
    r"|refunded)(_(?!last|yesterday|prev|before).*)?"
)


class Unfit(ExidError):
    """Why a column cannot be declared."""


def is_identifier(column: Column, outline: Outline) -> bool:
    """By its name, or since no two rows share a value that is no reading."""
    name, numbers = fold(re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", column.name)), column.numbers
    if _IDENTIFIER.fullmatch(name):
        return True
    if numbers is None:
        return len(column.words) == outline.rows >= FEWEST_NAMES and not column.complaint
    if (numbers % 1).any() or not len(np.unique(numbers)) == outline.rows >= _FEWEST_NUMBERS:
        return False
    counts_up = np.ptp(numbers) == outline.rows - 1 and len(outline.candidates) > 1
    return bool(counts_up or _NUMBERED.fullmatch(name))


def ending_of(column: Column) -> str:
    numbers = column.numbers if column.numbers is not None else np.zeros(0)
    is_unclear = column.unit == "%" and np.abs(numbers).max(initial=0) < LARGEST_FRACTION
    return with_words({**column.odd, **({WHOLE: 100} if is_unclear else {})})


def understood_as(column: Column, role: str, feature: Feature | None) -> Understood:
    numbers, kind = column.numbers, TYPES[feature.kind] if feature else ""
    extent = listing(column.words, most=6)
    if numbers is not None and len(numbers):
        extent = f"{numbers.min():.6g} to {numbers.max():.6g}"
    return Understood(column.name, role, kind, column.unit, extent, column.missing, column.assumed)


def _labels(words: list[str]) -> tuple[Label, ...]:
    if len(words) > MOST_CATEGORIES:
        raise Unfit(f"it holds text, of {len(words):,} kinds")
    if any(sign in word for word in words for sign in '"\n'):
        raise Unfit("a value has a quotation mark or a line break")
    return tuple(Label(word, code, word) for code, word in enumerate(words))


def feature_of(column: Column, index: int) -> Feature:
    if '"' in column.name:
        raise Unfit("its name has a quotation mark")
    feature = Feature(column.name, "real", index, " ".join(column.name.split()))
    values = column.numbers
    if values is None:
        if {fold(word) for word in column.words} <= {*TRUTH_WORDS, "0", "1"}:
            return replace(feature, kind="flag", range=(0, 1))
        if column.complaint:
            raise Unfit(column.complaint)
        return replace(feature, kind="category", categories=_labels(column.words))
    if not len(values):
        raise Unfit("it is empty")
    low, high = float(values.min()), float(values.max())
    if max(-low, high) > LARGEST_REAL / 2:
        raise Unfit("a value is infinite or too large")
    if (values % 1).any() or max(-low, high) > LARGEST_WHOLE or column.unit:
        return replace(feature, range=round_range(low, high))
    return replace(feature, kind="flag" if (low, high) == (0, 1) else "integer", range=(low, high))


def choices_in(column: Column) -> tuple[Label, ...]:
    if column.numbers is None:
        if column.complaint and len(column.words) > MOST_CATEGORIES:
            raise Unfit(column.complaint)
        return _labels(column.words)
    if (
        feature_of(column, 0).kind == "real"
        or len(codes := np.unique(column.numbers)) > MOST_CATEGORIES
    ):
        raise Unfit("its numbers are amounts, and no short list of codes")
    return tuple(Label(str(code), code, str(code)) for code in map(int, codes))


def state_line(column: Column, name: str, taken: set[str]) -> str:
    """It is optional if it has blanks, so that no row is lost."""
    feature = replace(
        named_feature(feature_of(column, 0), name, taken), optional=bool(column.missing)
    )
    return show_feature(feature) + ending_of(column)


def outcome_line(column: Column, name: str, taken: set[str]) -> str:
    feature = replace(named_feature(feature_of(column, 0), name, taken), range=None)
    return "outcome" + show_feature(feature).removeprefix("state") + ending_of(column)


def choice_line(column: Column, taken: set[str]) -> str:
    return f"actions {show_labels(named_labels(choices_in(column), 'action', taken))}"


def amount_line(column: Column, name: str) -> str:
    """What was only ever decided in fives, say, has that step."""
    feature = feature_of(column, 0)
    if column.numbers is None or feature.range is None:
        raise Unfit("it does not hold numbers")
    is_whole, values = feature.kind != "real", np.unique(column.numbers)
    step = int(np.gcd.reduce(values.astype(int))) if is_whole and len(values) > 2 else 1
    origin = None if name == fold(column.name) else feature.column
    part = Component(name, is_whole, feature.range, step if step > 1 else None, origin)
    return show_component(part) + ending_of(column)
