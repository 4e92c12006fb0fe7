"""A delimited text file as cells of text. Its header is the row that names the wanted columns."""

import csv
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from exid_rules.errors import ExidError, closest, listing
from exid_rules.files import read_text
from exid_rules.language.schema import fold
from exid_rules.logs.log import Origin

_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50
_MOST_HEADER_CHARACTERS = 4_000_000
# Columns past the header's end are read too, so that a row that spills into them is noticed.
_SPARE_COLUMNS = 3


@dataclass(frozen=True)
class Table:
    origin: Origin
    header: Sequence[str]
    cells: pl.DataFrame
    """Stripped text, in the header's order. An empty cell is an empty string."""
    separator: str
    skipped: dict[str, int]

    def find(self, *spellings: str) -> int | None:
        """The position of the first of these columns that the table has."""
        for spelling in map(fold, spellings):
            places = [place for place, name in enumerate(self.header) if fold(name) == spelling]
            if len(places) > 1:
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
        spare = [name for place, name in enumerate(self.header) if name and place not in places]
        complaints = []
        for (spellings, remedy), place in zip(wanted, places, strict=True):
            if place is None:
                meant = closest(spellings[0], spare)
                guess = f" Is it `{meant}`?" if meant else ""
                complaints.append(f"there is no column `{spellings[0]}`.{guess} {remedy}".strip())
        if complaints:
            lines = [f"{self.origin.name}: {complaint}" for complaint in complaints[:10]]
            found = listing((f"`{name[:40]}`" for name in self.header if name), most=30)
            raise ExidError("\n".join([*lines, f"Its columns are {found}."]))
        return [place for place in places if place is not None]

    def column(self, place: int) -> pl.Series:
        return self.cells.to_series(place).alias(self.header[place])


def read_table(path: Path, wanted: Collection[str]) -> Table:
    text = read_text(path)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    top = text[:_MOST_HEADER_CHARACTERS].split("\n", _MOST_TITLE_ROWS)[:_MOST_TITLE_ROWS]
    if not text.strip():
        raise ExidError(f"{path}: the file is empty")
    above, separator, header = _find_header(top, set(map(fold, wanted)))
    body = text[sum(len(line) + 1 for line in top[:above]) :]
    names = [f"column_{place}" for place in range(len(header) + _SPARE_COLUMNS)]
    try:
        cells = pl.read_csv(
            body.encode(),
            has_header=False,
            separator=separator,
            schema=dict.fromkeys(names, pl.String),
            truncate_ragged_lines=True,
            missing_columns="insert",
        )
    except pl.exceptions.PolarsError as error:
        raise _unreadable(path, body, above, error) from error
    cells = cells.select(_stripped(pl.all().fill_null("")))
    return _tidied(str(path), cells, header, above, separator)


def _stripped(cells: pl.Expr) -> pl.Expr:
    # A quote after a space is not a quote to the parser, and `a, "b"` is common in typed files.
    bare = cells.str.strip_chars()
    quoted = bare.str.starts_with('"') & bare.str.ends_with('"')
    return pl.when(quoted).then(bare.str.strip_chars('"')).otherwise(bare)


def _find_header(lines: Sequence[str], wanted: set[str]) -> tuple[int, str, list[str]]:
    """The rows above the header, its separator and its names."""
    best: tuple[tuple[int, int], int, str, list[str]] = ((-1, 0), 0, ",", [])
    for above, line in enumerate(lines):
        for separator in _SEPARATORS if line.strip() else "":
            try:
                (names,) = islice(csv.reader([line], delimiter=separator, skipinitialspace=True), 1)
            except csv.Error:
                continue
            score = len(wanted.intersection(map(fold, names))), sum(map(bool, names))
            if score[0] > best[0][0] or (score > best[0] and (above == best[1] or not score[0])):
                best = score, above, separator, [name.strip() for name in names]
    return best[1:]


def _unreadable(path: Path, body: str, above: int, error: Exception) -> ExidError:
    for row, line in enumerate(body.split("\n"), above + 1):
        if line.count('"') % 2:
            return ExidError(
                f'{path}, row {row}: a `"` is not closed. A cell that holds one must itself be '
                'in quotes, with the inner one doubled: "5"" pipe"'
            )
    return ExidError(f"{path}: this cannot be read as a table: {str(error).splitlines()[0]}")


def _tidied(name: str, cells: pl.DataFrame, header: list[str], above: int, separator: str) -> Table:
    """Without the header, its repeats and the empty rows."""
    cells = cells.with_row_index("row", offset=above + 1).slice(1)
    named = [pl.col(f"column_{place}") for place in range(len(header))]
    spare = pl.exclude("row", *(column.meta.output_name() for column in named))
    kinds = cells.select(
        empty=pl.all_horizontal(pl.exclude("row") == ""),
        repeat=pl.all_horizontal(cell == title for cell, title in zip(named, header, strict=True)),
        long=pl.any_horizontal(spare != ""),
    )
    if kinds["long"].any():
        raise ExidError(
            f"{name}, row {cells['row'].filter(kinds['long'])[0]}: there are more cells than the "
            f"header's {len(header)}. A value that holds a {separator!r} must be in quotes"
        )
    cells = cells.filter(~kinds["empty"] & ~kinds["repeat"])
    skipped = {
        "empty": int(kinds["empty"].sum()),
        "repeating the header": int(kinds["repeat"].sum()),
    }
    return Table(
        Origin(name, cells["row"].to_numpy()), header, cells.select(named), separator, skipped
    )
