"""Finds the columns of a table that hold times, when no line says."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Ints
from exid_rules.core.errors import ExidError
from exid_rules.logs.formats.raw_table import Table, as_text
from exid_rules.logs.log import LogOptions, Origin
from exid_rules.logs.parse.faults import Faults
from exid_rules.logs.parse.numerals import is_missing
from exid_rules.logs.parse.rows import Stamps, Times
from exid_rules.logs.parse.times import CLOCK, joined_stamps, read_times
from exid_rules.semantics.schema import fold

_SAMPLE = 50
_MOST_TRIED = 8
# Numbers are taken for times only under such a name.
_TIME_NAME = re.compile(r"(.*_)?(time|timestamp|stamp|date|datetime|datum|ts|epoch)(_.*)?")
_COUNTER_NAME = re.compile(r"t|period|round|visit|(hour|day|week|month|year)(_?(no|number|index))?")
_DATE_SHAPE = r"\d[-/.年]\d+[-/.月]\d|\d{4}-\d\d$|\d.?[A-Za-z]{3}|[A-Za-z]{3}.{1,2}\d|\d{8}[T _]\d"
_SORTABLE = r"^\d{4}-\d\d-\d\d([ T]\d\d:[\d:.]+Z?)?$"


def time_line(names: Sequence[str]) -> str:
    return "time from " + ", ".join(f'"{" ".join(name.split())}"' for name in names)


def readings(table: Table, places: Sequence[int], rows: Ints, options: LogOptions) -> list[Times]:
    """Each way in which nearly all of these rows' stamps can be read. One, unless in doubt."""
    texts = joined_stamps([as_text(table.raw(at).gather(rows)) for at in places])
    present, found = int((~is_missing(texts)).sum()), []
    for order in options.dates, "day-first", "month-first", "year-first":
        with suppress(ExidError):
            faults = Faults(Origin("", rows))
            times = read_times(texts, replace(options, dates=order), np.zeros(len(rows)), faults)
            if np.count_nonzero(~np.isnan(times.minutes)) >= max(1, 0.9 * present):
                shown = (
                    times.assumed.replace(" ", "-") if times.assumed.endswith(" first") else None
                )
                found.append(times._replace(order=order or shown))
            if order == options.dates:
                break
    return found


def _candidates(table: Table, taken: Collection[int]) -> tuple[list[int], list[int]]:
    """The columns that look like dates or stamps, and those that look like clocks."""
    dates, clocks = [], []
    for at, name in enumerate(table.header):
        if at in taken or at in table.refusals or not table.is_plain(at):
            continue
        is_named, cells = _TIME_NAME.fullmatch(fold(name)), table.raw(at)
        if is_named or not cells.dtype.is_numeric():
            texts = [str(cell).strip() for cell in cells.head(_SAMPLE).cast(pl.String)]
            if 2 * sum(bool(re.match(CLOCK, text)) for text in texts) > len(texts):
                clocks.append(at)
            elif is_named or 2 * sum(bool(re.search(_DATE_SHAPE, t)) for t in texts) > len(texts):
                dates.append(at)
    return dates[:_MOST_TRIED], clocks


def _with_clock(table: Table, date: int, clocks: list[int], options: LogOptions) -> list[int]:
    if (
        clocks
        and (found := readings(table, [date], _top(table), options))
        and not found[0].has_clock
    ):
        return [date, min(clocks, key=lambda clock: abs(clock - date))]
    return [date]


def _top(table: Table) -> Ints:
    return np.arange(min(len(table.cells), _SAMPLE))


def time_columns(table: Table, taken: Collection[int], options: LogOptions) -> Iterator[list[int]]:
    """Each column of stamps, or column of dates with the column of clocks that goes with it."""
    dates, clocks = _candidates(table, taken)
    for at in dates:
        if readings(table, [at], _top(table), options):
            yield _with_clock(table, at, clocks, options)


def undeclared_stamps(table: Table, taken: Collection[int], options: LogOptions) -> list[Stamps]:
    def stamps(places: list[int]) -> Stamps:
        def orders(rows: Ints) -> list[Doubles]:
            texts = table.raw(places[0]).gather(rows).cast(pl.String).fill_null("")
            # These sort as text, which is far quicker than to parse them.
            if len(places) == 1 and texts.str.contains(_SORTABLE).all():
                return [texts.rank("dense").to_numpy().astype(float)]
            return [times.minutes for times in readings(table, places, rows, options)]

        return Stamps(
            time_line([table.header[at] for at in places]), _hashing(table, places), orders
        )

    dates, clocks = _candidates(table, taken)
    return [stamps(_with_clock(table, at, clocks, options)) for at in dates]


def _hashing(table: Table, places: list[int]) -> Callable[[], NDArray[np.uint64]]:
    return lambda: pl.DataFrame(list(map(table.cells.to_series, places))).hash_rows().to_numpy()


def undeclared_counters(table: Table, taken: Collection[int]) -> list[Stamps]:
    def counter(at: int) -> Stamps:
        def orders(rows: Ints) -> list[Doubles]:
            counts = as_text(table.raw(at).gather(rows)).cast(pl.Float64, strict=False).to_numpy()
            return [] if np.nan_to_num(counts % 1).any() else [counts]

        return Stamps(f'step from "{table.header[at]}"', _hashing(table, [at]), orders)

    named = (at for at, name in enumerate(table.header) if _COUNTER_NAME.fullmatch(fold(name)))
    return [
        counter(at) for at in named if at not in {*taken, *table.refusals} and table.is_plain(at)
    ]
