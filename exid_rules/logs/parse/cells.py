"""Reads each column once, as a whole, by its declaration. A cell that cannot be read is a fault."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Mask
from exid_rules.core.decimals import tidied
from exid_rules.core.errors import quoted
from exid_rules.logs.formats.raw_table import Table, as_text
from exid_rules.logs.parse.faults import WRONG_DECLARATION, Faults
from exid_rules.logs.parse.numerals import Numerals, decimal_mark, is_currency, is_missing
from exid_rules.logs.parse.rows import Typed
from exid_rules.semantics.reading_lines import WHOLE
from exid_rules.semantics.schema import Feature, fold
from exid_rules.semantics.states import (
    TRUTH_WORDS,
    as_float,
    complaint,
    has_numbers_as_labels,
    read_word,
)

_SAMPLE, _FEW_WORDS, _LONGEST_WORD = 1000, 16, 40
_NO_IDENTIFIER = ["", "n/a", "#n/a", "nan", "null", "<na>"]
# A range that ends below this may be of fractions that can pass 1, such as a load of 120%.
LARGEST_FRACTION = 10


def is_number(feature: Feature) -> bool:
    return feature.kind != "flag" and not feature.categories


class Cells:
    """A table's columns. The numbers among them share one decimal mark."""

    def __init__(
        self,
        table: Table,
        numeric: Sequence[int],
        decimal: str | None,
        faults: Faults,
        words: Mapping[int, Mapping[str, float]] | None = None,
        is_default: bool = False,
    ) -> None:
        """`words` are, by column, those that the rules give a value. A `decimal` mark that
        `is_default` gives way to the one that the file shows."""
        self.faults, self.questions, self._words_of = faults, list[str](), words or {}
        self._said: dict[int, Doubles] = {}
        for place, own in self._words_of.items():
            table = self._without_words(table, place, own)
        self.table = table
        # What the file holds as numbers stays so, and has no decimal mark to doubt.
        self._numerals = {
            at: Numerals(cells) for at in numeric if not (cells := table.raw(at)).dtype.is_numeric()
        }
        numerals = [*self._numerals.values()]
        self.decimal, self._example = (
            (decimal, f"`--decimal {decimal}` was given")
            if decimal and not is_default
            else decimal_mark(table.origin, table.separator, numerals, decimal)
        )

    def _without_words(self, table: Table, place: int, words: Mapping[str, float]) -> Table:
        """Those that are numbers themselves are found among the values, in any format."""
        words = {w: value for w, value in words.items() if w != WHOLE and as_float(w) is None}
        if not words or (cells := table.raw(place)).dtype.is_numeric():
            return table
        texts = as_text(cells)
        kinds = texts.filter(texts.cast(pl.Float64, strict=False).is_null()).unique()
        meanings = {kind: words[fold(kind)] for kind in kinds if fold(kind) in words}
        said = texts.replace_strict(meanings, default=None, return_dtype=pl.Float64)
        self._said[place] = said.to_numpy()
        rest = pl.when(said.is_null()).then(texts).alias(table.cells.columns[place])
        return replace(table, cells=table.cells.with_columns(rest))

    def typed(self, place: int, feature: Feature) -> Typed:
        feature = replace(feature, column=self.table.header[place])
        if not is_number(feature):
            column = self._words(self.table.raw(place), feature)
        elif place in self._numerals:
            column = self._numbers(self._numerals[place], feature)
        else:
            cells = self.table.raw(place)
            values = (cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)).to_numpy()
            column = Typed(feature, values, "%" if place in self.table.percentages else "")
        if column.unit == "%" and (whole := self._whole(place, feature, column.values)) != 100:
            values = tidied(scaled := column.values * whole / 100, np.abs(scaled) * 2**-51)
            column = column._replace(values=values, assumed=f"100% is {whole:g}")
        if (said := self._said.get(place)) is not None:
            column = column._replace(values=np.where(np.isnan(said), column.values, said))
        return column._replace(unit=column.unit or self.table.units.get(place, ""))

    def _whole(self, place: int, feature: Feature, shown: Doubles) -> float:
        """What 100% comes to, by the column's own line."""
        if whole := self._words_of.get(place, {}).get(WHOLE):
            return whole
        reach = max(map(abs, feature.range)) if feature.range and feature.kind == "real" else np.inf
        if not 1 < reach < LARGEST_FRACTION:
            return 1 if reach <= 1 else 100
        self.questions.append(
            f"`{feature.column}` holds percentages, and its range does not show whether 5% is 5 or "
            f'0.05. Add `with "{WHOLE}" = 100` or `with "{WHOLE}" = 1` to its line'
        )
        return 1 if (np.abs(shown) > reach).sum() > (np.abs(shown) <= reach).sum() else 100

    def _complaint(self, feature: Feature, text: str) -> str:
        cause = complaint(feature, text)
        if not text.isascii() and self.table.guessed:
            return f"{cause}.{self.table.guessed}"
        return cause

    def _numbers(self, numerals: Numerals, feature: Feature) -> Typed:
        texts, name = numerals.texts, f"`{feature.column}`"
        if self.decimal == "." and numerals.plain is not None:
            return Typed(feature, numerals.plain.to_numpy())
        values = numerals.numbers(self.decimal)
        unread = np.isnan(values) & ~is_missing(texts).to_numpy()
        if unread.any() and np.isin(values[~np.isnan(values)], (0, 1)).all():
            words = texts.str.to_lowercase()
            truths = words.replace_strict(TRUTH_WORDS, default=None).to_numpy()
            if not np.isnan(truths[unread]).any():
                return Typed(feature, np.where(unread, truths, values), assumed="true is 1")
        if unread.any() and self._example:
            clashes, doubtful = numerals.showing(".,".replace(self.decimal, ""))
            clashes = (clashes & unread) | (doubtful & clashes.any())
            self.faults.add(
                clashes,
                lambda row: (
                    f"{name} is {texts[row]}, but {self._example}. "
                    "Use one decimal mark throughout the file"
                ),
            )
            values[clashes], unread = np.nan, unread & ~clashes
        self.faults.add(
            unread,
            lambda row: self._complaint(feature, texts[row]) + _word_lines(texts[row]),
            remedy=WRONG_DECLARATION,
        )
        unit, strays = _shared_unit(numerals.units, values, feature)
        self.faults.add(
            strays,
            lambda row: (
                f"{name} is {texts[row][:40]!r}, but other rows "
                f"{f'are in {unit}' if unit else 'have no unit'}. Use one unit in the whole column"
            ),
        )
        values[strays] = np.nan
        return Typed(feature, values, unit, "decimal commas" if self.decimal == "," else "")

    def _words(self, cells: pl.Series, feature: Feature) -> Typed:
        if cells.dtype.is_numeric() and not has_numbers_as_labels(feature):
            return Typed(feature, cells.cast(pl.Float64).to_numpy(), holds_codes=True)
        if cells.dtype.is_float():
            cells = cells.cast(pl.String).str.strip_suffix(".0")
        cells = cells.cast(pl.String)
        cells = cells.fill_null("") if cells.has_nulls() else cells
        kinds, at = _kinds(cells)
        words = as_text(kinds)
        spelled = words.str.replace(r"^(-?\d+),(\d+)$", "$1.$2") if self.decimal == "," else words
        meanings = [
            read_word(feature, other) if (value := read_word(feature, word)) is None else value
            for word, other in zip(words, spelled, strict=True)
        ]
        if None in meanings:
            self.faults.add(
                np.array([meaning is None for meaning in meanings])[at],
                lambda row: self._complaint(feature, words[int(at[row])]),
                remedy=WRONG_DECLARATION,
            )
        are_codes = spelled.cast(pl.Float64, strict=False).is_not_null() | is_missing(words)
        holds_codes = are_codes.all() and not has_numbers_as_labels(feature)
        return Typed(feature, np.array(meanings, float)[at], holds_codes=holds_codes)

    def identifiers(self, place: int, feature: Feature) -> Typed:
        """Numbers that rank the column's values, whatever the order of the rows."""
        cells = self.table.raw(place)
        feature = replace(feature, column=cells.name)
        if cells.dtype.is_integer() and not cells.has_nulls():
            numbers = cells.to_numpy()
            if 0 <= numbers.min(initial=0) <= numbers.max(initial=0) <= len(numbers):
                return Typed(feature, numbers.astype(float))
        runs = cells.rle().struct.unnest()
        texts, lengths = as_text(runs["value"]), runs["len"].to_numpy()
        # An accent is one letter on most systems, and two on some.
        texts = texts.str.normalize("NFC")
        lower = texts.str.to_lowercase()
        missing = lower.is_in(_NO_IDENTIFIER)
        # Among names, `NA` is one. Among numbers it is how R writes none.
        if (is_digits := texts.str.contains(r"^[-0-9.,]+$")).any() and (
            is_digits | missing | (lower == "na")
        ).all():
            missing |= lower == "na"
        if (garbled := texts.str.contains("\ufffd", literal=True)).any():
            self.faults.add(
                garbled.to_numpy().repeat(lengths),
                lambda row: f"`{cells.name}` is {cells[row]!r}, which has lost a letter",
                remedy="Name the file's own `encoding` on the `log` line",
            )
        if (rounded := texts.str.contains(r"^\d[.,]\d{1,5}E\+\d\d$")).any():
            self.faults.add(
                rounded.to_numpy().repeat(lengths),
                lambda row: (
                    f"`{cells.name}` is {cells[row]}: a spreadsheet has rounded a long number, so "
                    "different ones may look alike. Export the column as text"
                ),
            )
        # `7`, `007` and `7.0` are one, as a spreadsheet would have it. `7.000` may be thousands.
        texts = texts.str.replace(r"^\+?0*([0-9]+)(?:[.,](?:00?|0{4,}))?$", "${1}")
        rank = pl.struct(length=pl.first().str.len_chars(), text=pl.first()).rank("dense")
        ranks = (
            texts.to_frame("text")
            .select(pl.when(~(missing | rounded | garbled)).then(rank))
            .to_series()
        )
        return Typed(
            feature,
            ranks.cast(pl.Float64).to_numpy().repeat(lengths),
            doubt=_twins(texts, cells.name),
            names=lambda: dict(
                pl.DataFrame([ranks.alias("rank"), texts]).unique().drop_nulls().rows()
            ),
        )


def _word_lines(text: str) -> str:
    if len(text) > _LONGEST_WORD or not text.isprintable() or '"' in text or text.startswith("="):
        return ""
    return (
        f'. If it means no value, add the line `missing "{text}"`. If it stands for a number, add '
        f'`with "{text}" = NUMBER` to the column\'s line'
    )


def _twins(texts: pl.Series, name: str) -> str:
    """A warning of identifiers that differ only as one that is typed twice may: in letter case or
    width, or a full stop. Drawn ones may well do so."""
    kinds = texts.unique(maintain_order=True)
    lower = kinds.str.normalize("NFKC").str.to_lowercase().str.replace(r"\b\.$", "")
    if not (is_twin := lower.is_duplicated()).any():
        return ""
    first, second = map(quoted, kinds.filter(lower == lower.filter(is_twin)[0])[:2])
    return (
        f"`{name}` has both {first} and {second}, which count as different. "
        "If they are one, spell them alike"
    )


def _kinds(cells: pl.Series) -> tuple[pl.Series, NDArray[Any]]:
    """The different cells, and each cell's place among them."""
    # The first rows usually show every word, and a few are quicker to compare with than to hash.
    if len(kinds := cells.head(_SAMPLE).unique(maintain_order=True)) <= _FEW_WORDS:
        places = np.zeros(len(cells), np.int8)
        for place, kind in enumerate(kinds, 1):
            places += np.int8(place) * (cells == kind).to_numpy()
        if places.all():
            return kinds, places - 1
    kinds = cells.unique(maintain_order=True)
    return kinds, cells.cast(pl.Enum(kinds)).to_physical().to_numpy()


def _shared_unit(units: pl.Series, values: Doubles, feature: Feature) -> tuple[str, Mask]:
    """The unit of most cells, and the cells that are in another."""
    is_read, is_bare = ~np.isnan(values), (units == "").to_numpy()
    if not (marked := is_read & ~is_bare).any():
        return "", marked
    unit = str(units.filter(marked).mode().sort()[0])
    differs = marked & (units != unit).to_numpy()
    # A bare number could be in any unit, unless it is 0, or money, or the header says.
    if is_currency(unit) or (unit != "%" and f"({fold(unit)})" in fold(feature.column)):
        return unit, differs
    bare = is_read & is_bare & (values != 0)
    return ("", marked) if bare.sum() >= marked.sum() else (unit, differs | bare)
