"""A table's cells, whatever file they came in."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from exid_rules.core.arrays import Mask
from exid_rules.core.errors import ExidError, closest, listing
from exid_rules.logs.log import Origin
from exid_rules.semantics.schema import fold

# What pandas makes of an index with no name, as it is saved and read back.
_UNNAMED = ("", "unnamed:_0", "_index_level_0_")
_DAY = re.compile(
    r"(?i)\d[-/.]\d\d?[-/.]\d|^\d{4}(-\d\d)?$|^\d\d?[/.]\d\d?\.?$|^(day|week|month|w|d)[ _]?\d+$"
    r"|^(\d\d?\W)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(\W+\d+)*$"
)


@dataclass(frozen=True)
class Table:
    origin: Origin
    header: Sequence[str]
    cells: pl.DataFrame
    """In the header's order. A column holds text, or values of a type that the file gives it."""
    separator: str = ","
    overlong: Collection[int] = ()
    """The numbers of the rows that have more cells than the header."""
    percentages: Collection[int] = ()
    """The columns of numbers that a workbook shows with `%`. They hold what is shown."""
    units: Mapping[int, str] = field(default_factory=dict)
    """What a row under the header gives for each column."""
    refusals: Mapping[int, str] = field(default_factory=dict)
    """The columns that cannot be read at all, and why."""
    encoding: str | None = None
    """The code page that its text was guessed to be in."""

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.header):
            places.setdefault(fold(name), []).append(place)
        return places

    def find(self, *spellings: str) -> int | None:
        """The position of the first of these columns that the table has."""
        for spelling in map(fold, spellings):
            if not spelling:
                places = [at for name in _UNNAMED for at in self._places.get(name, [])][:1]
            elif len(places := self._places.get(spelling, [])) > 1:
                numbers = listing(place + 1 for place in places)
                raise ExidError(
                    f"{self.origin.name}: columns {numbers} are all called "
                    f"`{self.header[places[0]]}`. Rename or remove all but one"
                )
            if places:
                return places[0]
        return None

    def require(self, wanted: Sequence[tuple[Sequence[str], str]]) -> list[int]:
        """The position of each column, given its spellings and what to do if it is absent."""
        places = [self.find(*spellings) for spellings, _ in wanted]
        if None not in places:
            return [place for place in places if place is not None]
        taken = set(places)
        spare = [name for place, name in enumerate(self.header) if name and place not in taken]
        lines = []
        for spellings, remedy in [w for w, at in zip(wanted, places, strict=True) if at is None][
            :10
        ]:
            guess = f" Is it `{meant}`?" if (meant := closest(spellings[0], spare)) else ""
            complaint = f"there is no column `{spellings[0]}`.{guess} {remedy}".strip()
            lines.append(f"{self.origin.name}: {complaint}")
        found = listing((f"`{name[:40]}`" for name in self.header if name), most=30)
        if len(days := [n for n in self.header if _DAY.search(n)]) > max(2, len(self.header) / 2):
            lines = [
                f"{self.origin.name}: the table has one column for each date, such as `{days[0]}`, "
                "and a log needs one row for each decision. Unpivot it, so that the dates run "
                "down one column"
            ]
        raise ExidError("\n".join([*lines, f"Its columns are {found}.{self.guessed}"]))

    @property
    def guessed(self) -> str:
        """For the end of an error that a wrong guess at the encoding may explain."""
        line = 'a line such as `log encoding "cp1250"` names another'
        return f" The text was taken to be {self.encoding}, and {line}." if self.encoding else ""

    def is_plain(self, place: int) -> bool:
        """Whether each cell is one number or one word."""
        kind = self.cells.to_series(place).dtype
        return not (kind.is_nested() or kind in (pl.Binary, pl.Object, pl.Duration))

    def raw(self, place: int) -> pl.Series:
        cells = self.cells.to_series(place).alias(self.header[place])
        if place in self.refusals:
            raise ExidError(self.refusals[place])
        if not self.is_plain(place):
            raise ExidError(
                f"{self.origin.name}: the column `{cells.name}` holds {cells.dtype}. "
                "Each cell must be one number or one word"
            )
        return cells

    def column(self, place: int) -> pl.Series:
        return as_text(self.raw(place))

    def without(self, rows: Mask) -> "Table":
        if not rows.any():
            return self
        origin = self.origin.take((~rows).nonzero()[0])
        return replace(self, origin=origin, cells=self.cells.filter(~rows))


def as_text(cells: pl.Series) -> pl.Series:
    """Stripped. An empty cell is an empty string."""
    bare = cells.cast(pl.String).fill_null("").str.strip_chars()
    if bare.str.starts_with("'").any():
        # `write_rows` put it there, to keep a spreadsheet from running the cell.
        bare = bare.str.replace(r"^'([-+=@])", "${1}")
    # A quote after a space is none to the parser, and `="007"` keeps Excel from reading a number.
    if bare.str.ends_with('"').any():
        return bare.str.replace(r'(?s)^=?"(.*)"$', "${1}")
    return bare
