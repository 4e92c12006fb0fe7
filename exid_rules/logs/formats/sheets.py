"""The sheets of each kind of workbook, with the merges and formats that change what a cell means.

No one library gives those for all three kinds.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from datetime import datetime, time, timedelta
from functools import partial
from typing import Any, NamedTuple
from xml.etree import ElementTree

from exid_rules.logs.formats.sizes import MOST_WORKBOOK_BYTES, check_size

_MOST_COLUMNS = 2**14
_ODF = "{urn:oasis:names:tc:opendocument:xmlns:%s:1.0}"
_TABLE, _OFFICE, _TEXT, _STYLE = (_ODF % name for name in ("table", "office", "text", "style"))
_DAY_ZERO = datetime(1899, 12, 30)


class Percent(float):
    """A number that is shown a hundred times as large, with `%`."""


class Formula(str):
    """One whose value was never worked out."""


class Merge(NamedTuple):
    rows: range
    columns: range


class Sheet(NamedTuple):
    title: str
    is_hidden: bool
    rows: Callable[[], Iterator[list[Any]]]
    merges: Callable[[], list[Merge]]


def _formatted(value: Any, layout: str | None) -> Any:
    # A `%` in quotes or after a backslash is only text.
    if type(value) in (int, float) and layout and "%" in layout:
        return Percent(value) if "%" in re.sub(r'"[^"]*"|[\\_].', "", layout) else value
    return value


def _archive(name: str, data: bytes) -> zipfile.ZipFile:
    parts = zipfile.ZipFile(io.BytesIO(data))
    check_size(name, sum(part.file_size for part in parts.infolist()), MOST_WORKBOOK_BYTES, "bytes")
    return parts


def sheets_of(name: str, data: bytes) -> list[Sheet]:
    """By what the file is, since exports often have another kind's ending."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        return _xls(data)
    parts = _archive(name, data)
    return _ods(parts) if "content.xml" in parts.namelist() else _xlsx(parts, data)


def _xlsx(parts: zipfile.ZipFile, data: bytes) -> list[Sheet]:
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.utils import range_boundaries

    def opened(data_only: bool) -> Any:
        reader = ExcelReader(
            io.BytesIO(data), read_only=True, data_only=data_only, keep_links=False
        )
        reader.read()
        return reader

    def cells(book: Any, title: str) -> Any:
        book[title].reset_dimensions()
        return book[title].iter_rows()

    reader = opened(data_only=True)
    paths = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    # A program that saves a formula's value as 0 sets this. Others save it with none.
    workbook = parts.read(reader.parser.workbook_part_name)
    is_stale = re.search(rb"fullCalcOnLoad=.(1|true)", workbook)

    def value(cell: Any, written: Any) -> Any:
        has_none = cell.value is None and cell.data_type != "str"
        if written.data_type == "f" and (is_stale or has_none):
            return Formula(getattr(written.value, "text", written.value))
        return None if cell.value is None else _formatted(cell.value, cell.number_format)

    def rows(title: str) -> Iterator[list[Any]]:
        saved = cells(reader.wb, title)
        if not re.search(rb"[<:]f[ >/]", parts.read(paths[title])):
            return (list(map(value, row, row)) for row in saved)
        both = zip(saved, cells(opened(data_only=False).wb, title), strict=True)
        return (list(map(value, *pair)) for pair in both)

    def merges(title: str) -> list[Merge]:
        """openpyxl gives these only for a sheet that it holds whole, at 400 bytes a cell."""
        ranges = re.findall(rb"mergeCell ref=.([A-Z]+\d+:[A-Z]+\d+)", parts.read(paths[title]))
        corners = (range_boundaries(each.decode()) for each in ranges)
        return [
            Merge(range(top - 1, end), range(left - 1, right)) for left, top, right, end in corners
        ]

    return [
        Sheet(s.title, s.sheet_state != "visible", partial(rows, s.title), partial(merges, s.title))
        for s in reader.wb.worksheets
    ]


def _xls(data: bytes) -> list[Sheet]:
    import xlrd

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, logfile=io.StringIO())

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            stamp = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return stamp.time() if cell.value < 1 else stamp
        if cell.ctype == xlrd.XL_CELL_NUMBER:
            layout = book.format_map.get(book.xf_list[cell.xf_index].format_key)
            return _formatted(_whole(cell.value), layout and layout.format_str)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value or None

    def rows(sheet: Any) -> Iterator[list[Any]]:
        return (list(map(value, row)) for row in sheet.get_rows())

    def merges(sheet: Any) -> list[Merge]:
        return [Merge(range(*ends[:2]), range(*ends[2:])) for ends in sheet.merged_cells]

    return [
        Sheet(s.name, bool(s.visibility), partial(rows, s), partial(merges, s))
        for s in book.sheets()
    ]


def _whole(number: float) -> float:
    return int(number) if number.is_integer() else number


def _ods(parts: zipfile.ZipFile) -> list[Sheet]:
    content = ElementTree.fromstring(parts.read("content.xml"))
    hidden = {
        style.get(f"{_STYLE}name")
        for style in content.iter(f"{_STYLE}style")
        if any(each.get(f"{_TABLE}display") == "false" for each in style)
    }

    def sheet(table: ElementTree.Element) -> Sheet:
        found: list[Merge] = []

        def rows() -> Iterator[list[Any]]:
            found.clear()
            count = empty = 0
            for row in table.iter(f"{_TABLE}table-row"):
                cells, repeats = _ods_row(row, count, found), _count(row, "rows-repeated")
                count += repeats
                # A sheet is padded to its full size with one repeated empty row.
                if cells:
                    yield from ([] for _ in range(empty))
                    yield from (list(cells) for _ in range(repeats))
                empty = 0 if cells else empty + repeats

        is_hidden = table.get(f"{_TABLE}style-name", "") in hidden
        return Sheet(table.get(f"{_TABLE}name", ""), is_hidden, rows, lambda: found)

    return list(map(sheet, content.iter(f"{_TABLE}table")))


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _ods_row(row: ElementTree.Element, number: int, merges: list[Merge]) -> list[Any]:
    cells: list[Any] = []
    at = 0
    for cell in row:
        height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if height > 1 or width > 1:
            merges.append(Merge(range(number, number + height), range(at, at + width)))
        end = min(at + _count(cell, "columns-repeated"), _MOST_COLUMNS)
        if (value := _ods_value(cell)) is not None:
            cells += [None] * (at - len(cells)) + [value] * (end - at)
        at = end
    return cells


def _ods_value(cell: ElementTree.Element) -> Any:
    given = cell.attrib
    match given.get(f"{_OFFICE}value-type"):
        case "percentage":
            return Percent(given[f"{_OFFICE}value"])
        case "float" | "currency":
            return _whole(float(given[f"{_OFFICE}value"]))
        case "boolean":
            return given[f"{_OFFICE}boolean-value"].lower() == "true"
        case "date":
            return datetime.fromisoformat(given[f"{_OFFICE}date-value"])
        case "time":
            return _ods_time(given[f"{_OFFICE}time-value"])
        case None if f"{_TABLE}formula" in given and not len(cell):
            return Formula(given[f"{_TABLE}formula"].removeprefix("of:"))
    return "\n".join("".join(line.itertext()) for line in cell.findall(f"{_TEXT}p")) or None


def _ods_time(text: str) -> datetime | time | str:
    """A stamp that is shown as a clock is saved as the hours since the first day."""
    if not (parts := re.fullmatch(r"PT(\d+)H0?(-?\d+)M([\d.]+)S", text)):
        return text
    hours, minutes, seconds = map(float, parts.groups())
    length = timedelta(hours=hours, minutes=minutes, seconds=round(seconds, 3))
    if not length.days:
        return (_DAY_ZERO + length).time()
    return _DAY_ZERO + length if length.days > 365 else str(length)
