"""A workbook. The log is on the sheet whose header names the most wanted columns."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, time
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError, first_line, listing, missing_extra
from exid_rules.logs.formats.frame import column_of, table_of
from exid_rules.logs.formats.headers import MOST_TITLE_ROWS, NO_HEADER, Header, header_from
from exid_rules.logs.formats.raw_table import Table
from exid_rules.logs.formats.sheets import Formula, Merge, Percent, Sheet, sheets_of
from exid_rules.logs.formats.sizes import MOST_WORKBOOK_CELLS, check_size
from exid_rules.logs.formats.source import Numbers, Source
from exid_rules.semantics.schema import fold

_MOST_ROWS = 2**20
Grid = list[list[Any]]


def read_table(source: Source, wanted: Collection[str], numbers: Numbers) -> Table:
    data, folded = source.contents(), set(map(fold, wanted))
    try:
        with warnings.catch_warnings(action="ignore"):
            sheet = _chosen(source, sheets_of(source.name, data), folded)
            grid = list(_rows(source, sheet))
            _spread(source, grid, merges := sheet.merges())
    except ExidError:
        raise
    except ImportError as error:
        raise missing_extra(f"{source.name}: a workbook", "excel") from error
    # The libraries let through whatever their zip and XML readers raise.
    except Exception as error:
        raise ExidError(f"{source.name}: not a whole workbook: {first_line(error)}") from error
    header, at = _header(grid, folded)
    # A name that is merged down over the next row shows that the header goes on there.
    if (last := max((m.rows[-1] for m in merges if at in m.rows), default=at)) in range(
        at + 1, len(grid)
    ):
        header, at = header_from(_names(grid[last]), _names(grid[last - 1]), folded), last
    columns = list(zip_longest(header.names, *grid[at + 1 :]))
    return _table(source.name, _names([c[0] for c in columns]), [c[1:] for c in columns], at + 2)


def _table(name: str, header: list[str], columns: Sequence[Sequence[Any]], first: int) -> Table:
    series, percentages, refusals = [], set(), {}
    for place, cells in enumerate(columns):
        kinds = set(map(type, cells)) - {type(None)}
        if Formula in kinds:
            row, text = next((r, c) for r, c in enumerate(cells, first) if isinstance(c, Formula))
            refusals[place] = (
                f"{name}, row {row}: `{header[place]}` is the formula {text[:40]!r}, which was "
                "never worked out. Open the file in a spreadsheet and save it first"
            )
        if kinds == {Percent}:
            percentages.add(place)
            cells = [None if cell is None else round(cell * 100, 10) for cell in cells]
        elif Percent in kinds:
            cells = [f"{c * 100:.12g}%" if isinstance(c, Percent) else c for c in cells]
        # A workbook holds a date as its midnight.
        if datetime in kinds and all(c.time() == time() for c in cells if isinstance(c, datetime)):
            cells = [cell.date() if isinstance(cell, datetime) else cell for cell in cells]
        series.append(column_of(cells))
    table = table_of(name, header, series, np.arange(len(columns[0])) + first)
    return replace(table, percentages=percentages, refusals=refusals)


def _names(row: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]


def _rows(source: Source, sheet: Sheet) -> Iterator[list[Any]]:
    """Without their empty ends, since formatting alone can stretch a sheet."""
    width = 0
    for count, row in enumerate(sheet.rows(), 1):
        while row and row[-1] is None:
            row.pop()
        width = max(width, len(row))
        check_size(source.name, count, _MOST_ROWS, "rows")
        check_size(source.name, count * width, MOST_WORKBOOK_CELLS, "cells")
        yield row


def _spread(source: Source, grid: Grid, merges: list[Merge]) -> None:
    """Gives a merged cell's value to every row that it covers.

    Across a row it stays in its first column, where it is a title, a label or a heading.
    """
    covered = 0
    for rows, columns in merges:
        first, at = rows[0], columns[0]
        if first < len(grid) and at < len(grid[first]):
            below = grid[first + 1 : rows.stop]
            check_size(source.name, covered := covered + len(below), MOST_WORKBOOK_CELLS, "cells")
            for row in below:
                row += [None] * (at + 1 - len(row))
                row[at] = grid[first][at]


def _header(grid: Grid, wanted: set[str]) -> tuple[Header, int]:
    best, found, above = NO_HEADER, 0, list[str]()
    for at, row in enumerate(map(_names, grid[:MOST_TITLE_ROWS])):
        if (header := header_from(row, above, wanted)).beats(best):
            best, found = header, at
        above = row
    return best, found


def _chosen(source: Source, sheets: list[Sheet], wanted: set[str]) -> Sheet:
    titles = listing(f"`{sheet.title}`" for sheet in sheets)
    if source.sheet and not (sheets := [s for s in sheets if fold(s.title) == fold(source.sheet)]):
        raise ExidError(f"{source.name}: there is no sheet `{source.sheet}`. It has {titles}")
    tops = ((list(islice(_rows(source, sheet), MOST_TITLE_ROWS)), sheet) for sheet in sheets)
    headers = ((_header(top, wanted)[0], sheet) for top, sheet in tops)
    found = [((header.found, not s.is_hidden), s) for header, s in headers if header.width]
    if not found:
        raise ExidError(f"{source.name}: the workbook is empty")
    best = max(score for score, _ in found)
    if len(likely := [sheet for score, sheet in found if score == best]) > 1:
        names = listing((f"`{sheet.title}`" for sheet in likely), "or")
        raise ExidError(
            f"{source.name}: the log could be on {names}. Say which with a line such as "
            f'`log sheet "{likely[0].title}"`, or with `--sheet`'
        )
    return likely[0]
