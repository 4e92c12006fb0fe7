"""Guesses what the words in a column of numbers stand for, and writes the lines that say so."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from exid_rules.core.arrays import Doubles, Mask
from exid_rules.logs.assemble.ambiguities import SENTINELS
from exid_rules.logs.formats.raw_table import as_text
from exid_rules.logs.parse.numerals import is_missing, looks_like_number, loose_numbers
from exid_rules.semantics.schema import fold
from exid_rules.semantics.states import TRUTH_WORDS

# With more, they are free text rather than a device's own words.
_MOST_WORDS = 12
_BEYOND = re.compile(r"([<>≤≥]=?)\s*(-?\d+(?:[.,]\d+)?)")
_LOW, _HIGH = ("low", "lo", "under"), ("high", "hi", "over")
_TRUTHS = TRUTH_WORDS | {"open": 1.0, "closed": 0.0}


def odd_words(cells: pl.Series, is_reading: Mask | None = None) -> dict[str, float]:
    """NaN is no value. One that may be a mistyped number is left for its writer to correct."""
    if cells.dtype.is_numeric():
        return {}
    texts = as_text(cells).unique().sort()
    words = texts.filter(~is_missing(texts) & ~looks_like_number(texts))
    readings = texts if is_reading is None else as_text(cells.filter(is_reading)).unique()
    numbers = without_marks(loose_numbers(readings))[0]
    if len(words) > _MOST_WORDS or not len(numbers):
        return {}
    meanings: dict[str, float] = {}
    for word in {fold(word): word for word in words}.values():
        if beyond := _BEYOND.fullmatch(word):
            meanings[word] = float(beyond[2].replace(",", "."))
        elif fold(word) in (*_LOW, *_HIGH):
            meanings[word] = numbers.min() - 1 if fold(word) in _LOW else numbers.max() + 1
        elif word.isprintable() and not re.search(r'[\d"]|^=', word):
            meanings[word] = _TRUTHS.get(fold(word), np.nan)
    return meanings


def without_marks(values: Doubles) -> tuple[Doubles, dict[str, float]]:
    """The readings, and the numbers such as -9999 that lie too far from them to be readings."""
    is_mark = np.isin(values, SENTINELS)
    if len(others := values[~is_mark & np.isfinite(values)]):
        leaps = np.maximum(others.min() - values, values - others.max())
        is_mark &= leaps > np.abs(values) / 2
    else:
        is_mark[:] = False
    marks = {f"{mark:.15g}": np.nan for mark in np.unique(values[is_mark])}
    return values[~is_mark & ~np.isnan(values)], marks


def missing_line(columns: Iterable[Mapping[str, float]]) -> list[str]:
    words = {fold(word): word for odd in columns for word, value in odd.items() if np.isnan(value)}
    listed = ", ".join(f'"{word}"' for word in words.values())
    return [f"missing {listed}  # a guess: check that each means no value"] if words else []


def with_words(odd: Mapping[str, float]) -> str:
    """For the end of the column's line."""
    pairs = ", ".join(f'"{word}" = {value:.12g}' for word, value in odd.items() if value == value)
    return f" with {pairs}  # a guess: check what each stands for" if pairs else ""
