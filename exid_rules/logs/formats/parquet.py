"""A Parquet file. Rows count from 0."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl

from exid_rules.core.errors import ExidError, first_line
from exid_rules.logs.formats.frame import table_of
from exid_rules.logs.formats.raw_table import Table
from exid_rules.logs.formats.sizes import MOST_VALUES, check_size
from exid_rules.logs.formats.source import Numbers, Source
from exid_rules.logs.zones import with_offsets

_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"


@contextmanager
def _any_zone() -> Iterator[None]:
    """Polars refuses a file whose zone is an offset such as +05:30, and has only this switch."""
    was_set = _ANY_ZONE in os.environ
    os.environ.setdefault(_ANY_ZONE, "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ[_ANY_ZONE]


def read_frame(source: Source) -> pl.DataFrame:
    """Arrow's own format too, which Minari can write."""
    scan = pl.scan_ipc if source.path.suffix == ".arrow" else pl.scan_parquet
    try:
        with _any_zone():
            frame = scan(source.contents())
            claimed = frame.select(pl.len()).collect().item() * len(frame.collect_schema())
            check_size(source.name, claimed, MOST_VALUES, "values")
            return pl.DataFrame(list(map(with_offsets, frame.collect())))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, KeyError) as error:
        raise ExidError(f"{source.name}: not a whole Parquet file: {first_line(error)}") from error


def read_table(source: Source, wanted: Collection[str], numbers: Numbers) -> Table:
    frame = read_frame(source)
    return table_of(source.name, frame.columns, frame.get_columns())
