"""A Polars, pandas or Arrow table, or a mapping of columns. Rows count from 0."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from exid_rules.core.arrays import Ints
from exid_rules.core.errors import ExidError
from exid_rules.logs.formats.raw_table import Table
from exid_rules.logs.formats.source import Numbers, Source
from exid_rules.logs.log import Origin
from exid_rules.logs.zones import with_offsets
from exid_rules.semantics.states import MISSING_WORDS

_WITH_COMMA = re.compile(r"[-−+\d\s.']*,[\d.,]+")


def read_table(source: Source, wanted: Collection[str], numbers: Numbers) -> Table:
    frame = source.frame
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return table_of(source.name, frame.columns, [*map(with_offsets, frame)])
    if hasattr(frame, "column_names"):
        columns = [_column(column.to_pylist()) for column in frame.columns]
        return table_of(source.name, frame.column_names, columns)
    index = getattr(frame, "index", None)
    if any(name is not None for name in getattr(index, "names", ())):
        frame = frame.reset_index(allow_duplicates=True)
    elif hasattr(index, "tz"):
        # An index of times with no name is the column that pandas saves under an empty header.
        frame = frame.reset_index(names="", allow_duplicates=True)
    named = list(frame.items())
    return table_of(source.name, [str(n) for n, _ in named], [_column(c) for _, c in named])


def _column(cells: Any) -> pl.Series:
    if getattr(cells, "ndim", 0) == 1 and (values := np.asarray(cells)).dtype.kind in "biuf":
        return pl.Series(values)
    if hasattr(cells, "isna"):
        cells = [None if absent else cell for cell, absent in zip(cells, cells.isna(), strict=True)]
    return column_of(list(cells))


def column_of(cells: Sequence[Any]) -> pl.Series:
    """Python's values as one column: of numbers if all are, or else of text."""
    kinds = {type(cell) for cell in cells} - {type(None)}
    if {float, str} <= kinds:
        words = {cell.strip().lower() for cell in cells if isinstance(cell, str)}
        if words <= MISSING_WORDS - {"none"}:
            return column_of([None if isinstance(cell, str) else cell for cell in cells])
        if any(map(_WITH_COMMA.fullmatch, words)):
            cells = [without_mark(cell) if isinstance(cell, float) else cell for cell in cells]
    if kinds <= {int, float} and all(cell is None or abs(cell) < 2**53 for cell in cells):
        return pl.Series(values=cells, dtype=pl.Int64 if kinds == {int} else pl.Float64)
    return pl.Series(values=list(map(_text, cells)), dtype=pl.String)


def _text(cell: Any) -> str:
    """Without half characters, which JSON can spell and UTF-8 cannot."""
    return "" if cell is None else str(cell).encode(errors="replace").decode()


def without_mark(number: float) -> str:
    """A true number says nothing of what a comma means in the text beside it."""
    sign, digits, exponent = Decimal(str(number)).as_tuple()
    return f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}" if digits else ""


def table_of(
    name: str, header: Sequence[str], columns: Sequence[pl.Series], rows: Ints | None = None
) -> Table:
    if len({len(column) for column in columns}) != 1:
        raise ExidError(f"{name}: a log needs columns, all of one length")
    cells = pl.DataFrame({f"column_{place}": column for place, column in enumerate(columns)})
    rows = np.arange(len(cells)) if rows is None else rows
    return Table(Origin(name, rows), [_text(title).strip() for title in header], cells)
