"""Numbers as people write them: decimal and thousands marks, signs, symbols and units."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from exid_rules.core.arrays import Doubles, Mask
from exid_rules.logs.formats.raw_table import as_text
from exid_rules.logs.log import Origin
from exid_rules.semantics.states import MISSING_WORDS

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f\u2009'’"
_PLAIN_SIGNS = dict(zip("−–－．，％０１２３４５６７８９", "---.,%0123456789", strict=True))
_CURRENCY = (
    r"[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|AUD|CAD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
    r"|SGD|HKD|Rs\.?|Rp|kr\.?|zł|Kč"
)
_NUMERAL = (
    rf"^'?(?P<lead>[-+(])?\s*(?P<before>{_CURRENCY}|%)?\s*(?P<sign>[-+(])?\s*"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,{_SPACERS}]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?)"
    r"\s*(?P<close>[-)])?\s*"
    r"(?P<after>[\p{L}\p{Sc}%‰°℃℉/][\p{L}\p{Sc}%°²³/·]{0,11}(?:[23](?:/\p{L}+)?)?\.?)?"
    r"\s*(?P<trail>[-)])?$"
)
# These change a number's size, sign or meaning, so they are no units.
_NO_UNIT = r"^(k|(?i:bn|mn|mio\.?|cr|dr|am|pm|st|nd|rd|th|e))$"
_DOLLARS_AND_POUNDS = ("$", "US$", "£")


def _grouped(thousands: str, decimal: str) -> str:
    """In threes or, as in India, in twos above the last three."""
    mark = f"[{thousands}]"
    groups = rf"([0-9]{{0,2}}({mark}[0-9]{{3}})+|[0-9]?({mark}[0-9]{{2}})+{mark}[0-9]{{3}})"
    return rf"^[1-9]{groups}([{decimal}][0-9]*)?$"


def is_missing(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().is_in(list(MISSING_WORDS))


def looks_like_number(texts: pl.Series) -> pl.Series:
    return texts.str.replace_many(_PLAIN_SIGNS).str.contains(_NUMERAL)


class Numerals:
    """A column of text, split once into each cell's sign, digits and unit."""

    def __init__(self, cells: pl.Series) -> None:
        self.texts = as_text(cells)

    @cached_property
    def plain(self) -> pl.Series | None:
        """The numbers, if every cell is one as a program writes it, or is missing."""
        numbers = self.texts.cast(pl.Float64, strict=False)
        return numbers if is_missing(self.texts.filter(numbers.is_null())).all() else None

    @cached_property
    def _parts(self) -> pl.DataFrame:
        """`digits` is null where a cell is no number."""
        texts = self.texts.str.replace_many(_PLAIN_SIGNS)
        # Splitting is slow, and most columns that come here have only a decimal comma to excuse.
        if (texts.str.contains(r"^-?[0-9][0-9.,]*$") | (texts == "")).all():
            digits, minus = texts.str.strip_prefix("-"), texts.str.starts_with("-")
            frame = pl.DataFrame({"digits": digits.replace("", None), "minus": minus})
            return frame.with_columns(unit=pl.lit(""))
        # Accountants write a dash for nothing.
        texts = texts.str.replace(rf"^({_CURRENCY})\s*-$|^-\s*({_CURRENCY})$", "0")
        parts = texts.str.extract_groups(_NUMERAL).struct.unnest().fill_null("")
        signs = pl.concat_str("lead", "sign", "close", "trail")
        before, after = pl.col("before"), pl.col("after")
        is_sound = (
            signs.is_in(["", "+", "-", "()"])
            & (pl.col("digits") != "")
            & ~after.str.contains(_NO_UNIT)
            & ((before == "") | after.str.contains(rf"^(/.*|{_CURRENCY}|)$"))
        )
        return parts.select(
            digits=pl.when(is_sound).then("digits"),
            minus=signs.is_in(["-", "()"]),
            unit=pl.when(is_sound)
            .then((before + after).str.replace(r"^(\p{L}{3,})s$", "${1}"))
            .otherwise(pl.lit("")),
        )

    @property
    def units(self) -> pl.Series:
        return self._parts["unit"]

    def numbers(self, decimal: str) -> Doubles:
        """NaN where a cell is no number."""
        digits, other = pl.col("digits"), _OTHER_MARK[decimal]
        ungrouped = (
            pl.when(digits.str.contains(_grouped(other + _SPACERS, decimal)))
            .then(digits.str.replace_all(f"[{other}{_SPACERS}]", ""))
            .when(~digits.str.contains(other, literal=True))
            .then(digits)
        )
        size = ungrouped.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        signed = self._parts.select(pl.when("minus").then(-size).otherwise(size))
        return signed.to_series().to_numpy(writable=True)

    def showing(self, mark: str) -> tuple[Mask, Mask]:
        """The cells which show that `mark` is decimal, and those where it may be for thousands."""
        digits, other = self._parts["digits"].fill_null(""), _OTHER_MARK[mark]
        plain = digits.str.contains(rf"^[0-9{_SPACERS}]*[{mark}][0-9]+([eE][-+]?[0-9]+)?$")
        either = plain & digits.str.contains(_grouped(mark, other))
        grouped = digits.str.contains(_grouped(other, mark))
        certain = (plain & ~either) | (grouped & (digits.str.count_matches("[.,]") > 1))
        is_english = self.units.is_in(_DOLLARS_AND_POUNDS)
        return certain.to_numpy(), (either & ~is_english).to_numpy()


def is_currency(unit: str) -> bool:
    return bool(pl.Series([unit]).str.contains(rf"^({_CURRENCY})+$")[0])


def decimal_mark(
    origin: Origin, separator: str, columns: Sequence[Numerals], default: str | None
) -> tuple[str, str]:
    """The mark that most of the file's numbers show, and a cell that shows it.

    `1,234` alone shows nothing, and is read by the `default`.
    """
    has_commas = any(c.texts.str.contains(",", literal=True).any() for c in columns)
    if separator != ";" and not has_commas and default != ",":
        return ".", ""
    counts, examples, doubtful = dict.fromkeys(_OTHER_MARK, 0), dict.fromkeys(_OTHER_MARK, ""), None
    for column in columns:
        for mark in _OTHER_MARK:
            certain, either = column.showing(mark)
            if certain.any() and not counts[mark]:
                name, row = column.texts.name, int(certain.argmax())
                examples[mark] = f"`{name}` is {column.texts[row]} on row {origin.rows[row]}"
            counts[mark] += int(certain.sum())
            if either.any() and (mark == "," or separator == ";"):
                doubtful = doubtful or (int(either.argmax()), column.texts)
    if default and not any(counts.values()):
        return default, f"the decimal mark is said to be `{default}`"
    if doubtful and not any(counts.values()):
        row, texts = doubtful
        raise origin.error(
            row,
            f"`{texts.name}` is {texts[row]}, whose mark could be decimal or for thousands. "
            'Say which mark is decimal with the line `log decimal "."` or `log decimal ","`, or '
            "with `--decimal .` or `--decimal ,`",
        )
    mark = max(counts, key=counts.__getitem__)
    return mark, examples[mark]


def loose_numbers(cells: pl.Series) -> Doubles:
    """By whichever mark fits best. This tells a row of totals, and never gives a value."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).to_numpy()
    numerals = Numerals(cells)
    if numerals.plain is not None:
        return numerals.plain.to_numpy()
    if not looks_like_number(numerals.texts).any():
        return np.full(len(cells), np.nan)
    return numerals.numbers(max(_OTHER_MARK, key=lambda mark: numerals.showing(mark)[0].sum()))
