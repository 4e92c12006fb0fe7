"""CSV, TSV and their like. The header is the row that names the wanted columns."""

import csv
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from exid_rules.core.errors import ExidError, first_line
from exid_rules.logs.formats.headers import MOST_TITLE_ROWS, NO_HEADER, Header, header_from
from exid_rules.logs.formats.raw_table import Table, as_text
from exid_rules.logs.formats.sizes import MOST_COLUMNS, MOST_VALUES, check_size
from exid_rules.logs.formats.source import Numbers, Source
from exid_rules.logs.log import Origin
from exid_rules.semantics.schema import fold

_SEPARATORS = ",;\t|"
_MOST_HEADER_BYTES = 4_000_000
# Columns past the header's end are read too, so that a row that spills into them is noticed.
_SPARE_COLUMNS = 3
_PIECE = 1 << 18
_TYPES: dict[type, Any] = {float: pl.Float64, int: pl.Int64, str: pl.String}
_SHAPES: dict[type, str] = {float: r"-?[0-9.]+([eE][-+]?[0-9]+)?", int: r"0|[1-9][0-9]{0,17}"}
_QUOTED_COMMA = re.compile(rb'[0-9],[0-9][0-9.,]*[^",\n]{0,6}"')


class _Layout(NamedTuple):
    header: Header
    separator: str
    above: int
    """The lines above the header."""
    below: int
    """The first line under it."""


def read_table(source: Source, wanted: Collection[str], numbers: Numbers) -> Table:
    text, guess = source.text()
    data = text.encode()
    del text
    if re.search(rb"\r[^\n]", data[:_PIECE]):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = data[:_MOST_HEADER_BYTES].split(b"\n", MOST_TITLE_ROWS + 1)[: MOST_TITLE_ROWS + 1]
    top = [line.decode(errors="ignore").rstrip("\r") for line in lines]
    (header, *_), separator, above, below = _layout(top[:MOST_TITLE_ROWS], set(map(fold, wanted)))
    check_size(source.name, len(header), MOST_COLUMNS, "columns")
    # Each short line stands for a whole row of cells.
    if len(data) * len(header) > MOST_VALUES:
        check_size(source.name, _line_count(data) * len(header), MOST_VALUES, "values")

    # Polars would take a file that starts as `x^2` does for a compressed one.
    padding = b"\n" if data.startswith(b"x") else b""

    def parsed(types: Sequence[Any]) -> pl.DataFrame:
        schema = {f"column_{place}": kind for place, kind in enumerate(types)}
        return pl.read_csv(
            padding + data,
            has_header=False,
            skip_lines=below + len(padding),
            separator=separator,
            quote_char='"' if b'"' in data else None,
            schema=schema,
            truncate_ragged_lines=len(types) > len(header),
            missing_columns="insert",
            raise_if_empty=False,
        )

    cells = None
    # Numbers parse several times faster as such. Any surprise, and all is read as text.
    if separator == "," and len(top) > below and not _QUOTED_COMMA.search(data, 0, _PIECE // 4):
        first = dict(zip(header, top[below].split(","), strict=False))
        kinds = [numbers.get(fold(name), str) for name in header]
        kinds = [
            kind if kind in _SHAPES and re.fullmatch(_SHAPES[kind], first.get(name, "")) else str
            for name, kind in zip(header, kinds, strict=True)
        ]
        if set(kinds) != {str} and '"' not in top[below]:
            with suppress(pl.exceptions.PolarsError):
                cells = parsed([_TYPES[kind] for kind in kinds])
    try:
        cells = parsed([pl.String] * (len(header) + _SPARE_COLUMNS)) if cells is None else cells
    except pl.exceptions.PolarsError as error:
        _check_quotes(source.name, data, below, separator, len(header))
        cause = first_line(error)
        raise ExidError(f"{source.name}: this cannot be read as a table: {cause}") from error
    if b'"' in data and below + len(cells) != _line_count(data) + (not data.endswith(b"\n")):
        _check_quotes(source.name, data, below, separator, len(header))
    rows, is_long = np.arange(above + 2, above + 2 + len(cells)), np.zeros(len(cells), bool)
    for spare in cells[:, len(header) :]:
        if spare.count():
            is_long |= (as_text(spare) != "").to_numpy()
    origin = Origin(source.name, rows)
    cells, overlong = cells[:, : len(header)], rows[is_long].tolist()
    return Table(origin, header, cells, separator, overlong, encoding=guess)


def _line_count(data: bytes) -> int:
    """Several times faster than `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    pieces = (codes[at : at + _PIECE] for at in range(0, len(codes), _PIECE))
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)


def _layout(lines: Sequence[str], wanted: set[str]) -> _Layout:
    best, previous = _Layout(NO_HEADER, ",", 0, 1), dict[str, list[str]]()
    for above, line in enumerate(lines):
        if best.header.found and 2 * len(re.findall(r"\d", line)) > len(line):
            continue  # Data, most likely, and no better header.
        rows, here = {}, best._replace(header=NO_HEADER)
        for separator in _SEPARATORS if line.strip() else "":
            rest = (f"{each}\n" for each in lines[above:])
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
            with suppress(csv.Error):
                rows[separator] = names = [name.strip() for name in next(reader)]
                header = header_from(names, previous.get(separator, []), wanted)
                if header[1:] > here.header[1:]:
                    here = _Layout(header, separator, above, above + reader.line_num)
        best, previous = here if here.header.beats(best.header) else best, rows
    return best


def _check_quotes(name: str, data: bytes, below: int, separator: str, width: int) -> None:
    """A quote that its line leaves open joins lines into one row. None may be a row by itself."""
    codes = np.frombuffer(data, np.uint8)
    ends = np.append(np.flatnonzero(codes == ord("\n")), len(data))
    if below >= len(ends):
        return
    is_odd = np.logical_xor.reduceat(np.append(codes == ord('"'), False), np.r_[0, ends[:-1] + 1])
    odd = (np.flatnonzero(is_odd[below:]) + below).tolist()

    def is_row(line: int) -> bool:
        text = data[ends[line - 1] + 1 : ends[line]].decode()
        # In a sentence, a space follows the comma.
        return text.count(separator) - (text.count(", ") if is_tight else 0) >= width - 1

    is_tight, joined = (
        separator == "," and b", " not in data[: ends[below - 1]].rpartition(b"\n")[2],
        0,
    )
    for first, last in zip_longest(odd[::2], odd[1::2]):
        if last is None or (width > 1 and is_row(first) and is_row(last)):
            raise ExidError(
                f'{name}, row {first + 1 - joined}: a `"` is not closed, so the rows below would '
                "be lost in its cell. A cell that holds one must itself be in quotes, with the "
                'inner one doubled: "5"" pipe"'
            )
        joined += last - first
