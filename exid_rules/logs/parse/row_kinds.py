"""Sets aside the rows of a table that are not data: empty, header, units, totals and notes.

Duplicates can be told only from typed columns, so `repeats` finds those.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from exid_rules.core.arrays import Doubles, Ints
from exid_rules.core.errors import counted, listing, quoted
from exid_rules.logs.formats.raw_table import Table, as_text
from exid_rules.logs.parse.numerals import is_missing, looks_like_number, loose_numbers
from exid_rules.semantics.schema import fold

# By column, the names that the rules declare for its cells. All are folded.
Labels = Mapping[str, Collection[str]]

_MOST_UNIT_ROWS = 5
# Totals and notes are sought among this many rows at a table's end.
_FOOT = 12
_SAMPLE = 60
# A longer table is a machine's, and is searched for subtotals only if it ends in a total.
_MOST_SEARCHED = 100_000
_TOTAL = (
    r"(grand |sub[- ]?)?totals?|sum|summe|gesamt(summe)?|totale|totaal|somme|suma|合計|合计|总计"
)
_STATISTIC = r"average|avg|mean|median|min(imum)?|max(imum)?|count|mittelwert|moyenne"
_SUMMARY = rf"(?i)^\W*({_TOTAL}|{_STATISTIC})\b|\b({_TOTAL})\W*$"
_ONLY_TOTAL = re.compile(rf"(?i)\W*({_TOTAL})\W*")
_STAMP = r"\d[-/.:]\d+[-/.:]\d|\d:\d\d|\d[- ][A-Za-z]{3}|[A-Za-z]{3}\.? \d"
_UNIT = re.compile(
    r"(?i)[\[(].*[\])]|.*[%°/²³$€£].*|[kmµμcdg]?(g|m|l|s|w|wh|v|a|pa|hz|bar|j)|h|min|deg ?[cf]|"
    r"[cfk]|ppm|rpm|psi|cfs|ft|lbs?|units?|usd|eur|gbp|float\d*|int(eger)?\d*|double|numeric|number"
)
_NOTE = re.compile(r"(?i)[#(*]|.*:\s|\S+\s+\S+\s+\S|end of|eof$|[`=~_]{3}")
_COUNT = r"\S\s*\((\d+)\)$"
# What may set the rows that head a group apart from those in it.
_MARKS = (_COUNT, _SUMMARY, r"^$", r"\d")
_FEWEST_SIGNS = 3
# Totals are often rounded for show.
_ROUNDING = 5e-3


def data_rows(table: Table, labels: Labels) -> tuple[Table, Counter[str], list[str]]:
    """The data, a count of the other rows by class, and what was assumed of them."""
    skipped, notes = Counter[str](), []
    for name, kind, rows_of in (
        ("empty", "", _Classes.empty),
        ("repeating the header", "", _Classes.headers),
        ("of units or types", "units or types", _Classes.units),
        ("of notes", "notes", _Classes.notes),
        ("of totals", "totals", _Classes.totals),
        ("of totals", "totals", _Classes.headings),
    ):
        classes = _Classes(table, labels)
        if not (len(table.cells) and classes.places and len(rows := rows_of(classes))):
            continue
        skipped[name] += len(rows)
        if kind:
            numbers = listing(table.origin.rows[rows], most=5)
            shown = ", ".join(filter(None, classes.texts(rows[:1]).row(0)))
            count = counted(len(rows), "row")
            notes.append(f"{count} of {kind} left out: row {numbers} ({quoted(shown)})")
        if rows_of is _Classes.units:
            given = zip(classes.places, classes.texts(rows).iter_columns(), strict=True)
            units = {at: next(filter(_UNIT.fullmatch, texts), "") for at, texts in given}
            table = replace(table, units=units)
        marked = np.zeros(len(table.cells), bool)
        marked[rows] = True
        table = table.without(marked)
    return table, skipped, notes


def _where(mask: pl.Series) -> Ints:
    return mask.arg_true().to_numpy().astype(np.int64)


class _Classes:
    """Each method gives the positions of one class of rows, and looks at as few cells as it can."""

    def __init__(self, table: Table, labels: Labels) -> None:
        self.table, self.labels, self.count = table, labels, len(table.cells)
        self.places = list(filter(table.is_plain, range(len(table.header))))
        self.columns = [table.cells.to_series(place) for place in self.places]
        self.none: Ints = np.zeros(0, np.int64)

    def is_declared(self, at: int, text: str) -> bool:
        return fold(text) in self.labels.get(fold(self.table.header[self.places[at]]), ())

    def is_logged(self, row: int) -> bool:
        """Whether the row holds a declared name, as no row of units or averages does."""
        return any(
            self.is_declared(*cell) for cell in enumerate(self.texts(np.array([row])).row(0))
        )

    def texts(self, rows: Ints) -> pl.DataFrame:
        # Gathering from a whole column would first copy it into one piece.
        first, last = (rows.min(), rows.max()) if len(rows) else (0, 0)
        parts = (column[int(first) : int(last) + 1] for column in self.columns)
        return pl.DataFrame([as_text(part.gather(rows - first)) for part in parts])

    @cached_property
    def foot(self) -> Ints:
        return np.arange(max(0, self.count - _FOOT), self.count)

    def _has_blanks(self) -> bool:
        """A quick look, which spares most clean tables a slower one."""
        return any(column.has_nulls() or not str(column[-1]).strip() for column in self.columns)

    def _holding(self, words: list[str]) -> Ints:
        """The rows that hold just these. Columns of numbers are the quickest to rule a row out."""
        rows: Ints | None = None
        pairs = sorted(zip(self.columns, words, strict=True), key=lambda p: p[0].dtype == pl.String)
        for column, word in pairs:
            if column.dtype.is_numeric() and not column.has_nulls():
                return self.none
            cells = column if rows is None else column.gather(rows)
            found = _where(cells.is_null() if cells.dtype.is_numeric() else as_text(cells) == word)
            if not len(rows := found if rows is None else rows[found]):
                break
        return self.none if rows is None else rows

    def empty(self) -> Ints:
        return self._holding([""] * len(self.places))

    def headers(self) -> Ints:
        return self._holding([self.table.header[place] for place in self.places])

    def units(self) -> Ints:
        """The rows above the first number or stamp, if they have words where numbers belong."""
        if any(column.dtype.is_numeric() and column[0] is not None for column in self.columns):
            return self.none
        top = self.texts(np.arange(min(self.count, _SAMPLE))).get_columns()
        is_data = np.array([looks_like_number(c) | c.str.contains(_STAMP) for c in top])
        first = int(is_data.any(axis=0).argmax())
        if not 0 < first <= _MOST_UNIT_ROWS:
            return self.none
        has_numbers = is_data[:, first:].mean(axis=1) > 0.5
        for row in range(first):
            said = [
                (column[row], numbers, column[first:])
                for column, numbers in zip(top, has_numbers, strict=True)
                if not is_missing(column)[row]
            ]
            words = [word for word, numbers, _ in said if numbers]
            looks_logged = self.is_logged(row) or any(not n and w in below for w, n, below in said)
            # Dashes alone say that no column has a unit, or rule off the header.
            is_dashes = not said and len(top) > 1 and any("-" in column[row] for column in top)
            if looks_logged or not (
                is_dashes or len(words) > 1 or any(map(_UNIT.fullmatch, words))
            ):
                return np.arange(row)
        return np.arange(first)

    def notes(self) -> Ints:
        """Sentences alone on a row: comments anywhere, and any under the table."""
        first = self.columns[0]
        if len(self.columns) < 2 or first.dtype != pl.String or not self._has_blanks():
            return self.none
        rows = np.union1d(_where(first.str.starts_with("#")), self.foot)
        is_under, found = True, []
        for row, (text, *rest) in zip(rows[::-1], self.texts(rows[::-1]).iter_rows(), strict=True):
            is_alone = not any(rest) and not re.match(r"\d", text) and bool(_NOTE.match(text))
            is_under = is_under and is_alone and row >= self.foot[0]
            if is_under or (is_alone and text.startswith("#")):
                found.append(row)
        return np.array(found[::-1], np.int64) if len(found) < self.count else self.none

    def totals(self) -> Ints:
        """A label alone could be a category, and a sum alone chance, so each needs support."""
        edges = [0, *self.foot.tolist()]
        found: set[int] = set()
        for at, column in enumerate(self.columns):
            if column.dtype != pl.String:
                continue
            is_at_edge = any(re.search(_SUMMARY, column[row] or "") for row in edges)
            if is_at_edge or (self.count <= _MOST_SEARCHED and column.str.contains(_SUMMARY).any()):
                found.update(self._labelled_totals(at))
        return np.array(sorted(found) or self._bare_total(), np.int64)

    @cached_property
    def numbers(self) -> Doubles:
        """(rows, columns), whatever their marks and symbols."""
        return np.array([loose_numbers(column) for column in self.columns]).T

    def _labelled_totals(self, at: int) -> list[int]:
        texts = as_text(self.columns[at])
        is_labelled = texts.str.contains(_SUMMARY)
        words = texts.filter(is_labelled).unique()
        is_labelled &= texts.is_in([word for word in words if not self.is_declared(at, word)])
        rows, others = _where(is_labelled), texts.filter(~is_labelled & ~is_missing(texts))
        if not len(rows) or not len(others):
            return []
        others = others.head(_SAMPLE)
        is_alien = (looks_like_number(others) | others.str.contains(_STAMP)).sum() > 0.9 * len(
            others
        )
        data, found = np.flatnonzero(~is_labelled.to_numpy()), []
        totals = [row for row in rows.tolist() if re.search(_TOTAL, texts[row].lower())]
        for row in rows[(rows < data[0]) | (rows > data[-1])][:_FOOT].tolist():
            if (texts == texts[row]).sum() > 1 or (row not in totals and self.is_logged(row)):
                continue
            if (
                is_alien
                or _ONLY_TOTAL.fullmatch(texts[row])
                or _agrees(self.numbers[row], _statistics(self.numbers[data]))
            ):
                found.append(row)
        if is_alien:
            return found + totals
        starts = np.r_[0, rows + 1][rows.searchsorted(totals)]
        for row, start in zip(totals, starts, strict=True):
            sums = np.nansum(self.numbers[start:row], axis=0, keepdims=True)
            if row - start > 1 and _agrees(self.numbers[row], sums):
                found.append(row)
        # Where most such rows add up, the rest are the totals of groups of one.
        return found + totals if 2 * len({*found} & {*totals}) > len(totals) else found

    def headings(self) -> Ints:
        """Rows that sum up those under them. The first row is then one, and the last is not."""
        for column in self.columns if self.count > 2 else ():
            first, last = (
                str(cell).strip() if cell is not None else "" for cell in (column[0], column[-1])
            )
            for mark in _MARKS:
                if (is_marked := bool(re.search(mark, first))) != bool(re.search(mark, last)):
                    texts = as_text(column)
                    heads = _where(texts.str.contains(mark) == is_marked)
                    if self._sum_up(heads, texts):
                        return heads
        return self.none

    def _sum_up(self, heads: Ints, labels: pl.Series) -> bool:
        """One that another follows at once heads larger groups, and is not checked."""
        spans = zip(heads.tolist(), [*heads[1:].tolist(), self.count], strict=True)
        groups, signs = [(head, end) for head, end in spans if end > head + 1], 0
        for head, end in groups[:_FOOT]:
            if end - head > _MOST_SEARCHED:
                return False
            numbers = np.array([loose_numbers(each[head:end]) for each in self.columns]).T
            sums = _statistics(numbers[1:])[:2]
            if np.nan_to_num(numbers[0]).any() and not _agrees(numbers[0], sums):
                return False
            is_sum = np.isclose(numbers[0], sums[0], rtol=_ROUNDING, atol=0) & (numbers[0] != 0)
            signs += int(is_sum.sum()) if end > head + 2 else 0
            signs += labels[head].endswith(f"({end - head - 1})")
            signs += bool(re.search(_SUMMARY, labels[head]))
        # By chance, a reading is often the sum of a few small ones.
        return signs >= _FEWEST_SIGNS and 2 * len(groups) >= len(heads) - 1

    def _bare_total(self) -> list[int]:
        """A last row of sums under a label that we do not know, or none."""
        last, fewest = self.count - 1, 3
        if last < fewest or self.is_logged(last):
            return []
        foot = self.texts(self.foot).get_columns()
        filled = [at for at, column in enumerate(foot) if looks_like_number(column)[-1]]
        labels = [column for at, column in enumerate(foot) if column[-1] and at not in filled]
        has_blank = any(column[-1] == "" and (column[:-1] != "").all() for column in foot)
        # The newest row of a log has its stamp or its names.
        if not (filled and (labels or has_blank)) or any(
            column[-1] in column[:-1] or re.search(_STAMP, column[-1]) for column in labels
        ):
            return []
        numbers = np.array([loose_numbers(self.columns[at]) for at in filled]).T
        # By chance, a reading is often the sum of a few small ones, but is then hardly larger.
        is_large = np.abs(numbers[last]) > 1.5 * np.abs(np.nan_to_num(numbers[:last])).max(axis=0)
        sums = np.nansum(numbers[:last], axis=0, keepdims=True)
        is_sum = np.isclose(numbers[last], sums[0], rtol=_ROUNDING)
        # A label could be a case's name, so one sum is then too little.
        is_shown = (is_sum & is_large).sum() > bool(labels)
        return [last] if is_shown and _agrees(numbers[last], sums) else []


def _statistics(numbers: Doubles) -> Doubles:
    """The sum, mean, median, least, greatest and count of each column."""
    columns = pl.DataFrame(numbers, nan_to_null=True, orient="row")
    parts = columns.sum(), columns.mean(), columns.median(), columns.min(), columns.max()
    return np.vstack([part.to_numpy() for part in (*parts, columns.count())]).astype(float)


def _agrees(row: Doubles, statistics: Doubles) -> bool:
    """Whether at least half of a row's numbers, other than 0, are one of these statistics."""
    telling = np.nan_to_num(row) != 0
    matches = np.isclose(row, statistics, rtol=_ROUNDING, atol=0)[:, telling].sum(axis=1)
    return bool(telling.any() and 2 * matches.max() >= telling.sum())
