"""From a table to typed rows: the data is told from the other rows, and then read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from exid_rules.backends.windows import Events
from exid_rules.core.arrays import Mask
from exid_rules.core.errors import counted
from exid_rules.logs.formats.raw_table import Table, as_text
from exid_rules.logs.formats.source import Source
from exid_rules.logs.parse.columns import fill
from exid_rules.logs.parse.faults import Faults
from exid_rules.logs.parse.join import joined, may_have_ledger
from exid_rules.logs.parse.numerals import is_missing
from exid_rules.logs.parse.roles import IDENTIFIERS, PLACING, Request, Wanted
from exid_rules.logs.parse.row_kinds import data_rows
from exid_rules.logs.parse.rows import Rows
from exid_rules.semantics.schema import fold
from exid_rules.semantics.terms import Recalled, nodes_in, raw_name

_MOST_SETTINGS = 50


def read_rows(
    source: Source, request: Request, keep: Sequence[str] = ()
) -> tuple[Rows, dict[str, list[str]]]:
    """With the text of the columns to `keep`."""
    table, rows = table_for(source, request, keep)
    is_pilots = source.results or may_have_ledger(table.header)
    if request.purpose != "states" and is_pilots and (found := joined(source, request)):
        table, rows = table_for(found.source, request := found.request, keep)
        rows.warnings += found.warnings
    fill(rows, table, request)
    return rows, kept_text(table, keep)


def kept_text(table: Table, keep: Sequence[str]) -> dict[str, list[str]]:
    kept = map(table.column, table.require([([name], "") for name in keep]))
    return {column.name: column.to_list() for column in kept}


def table_for(source: Source, request: Request, keep: Sequence[str]) -> tuple[Table, Rows]:
    """A table's data, and its rows with no column read yet. The wanted columns find its header."""
    columns = request.columns
    names = [name for each in columns if each.is_required for name in each.spellings]
    times = [name for spellings, _ in request.time for name in spellings]
    texts = {*map(fold, [*keep, *times])}
    if request.is_placed:
        texts |= {fold(each.feature.column) for each in columns if each.role in PLACING}
    # An identifier must not be rounded, and `1.234` is no fraction where commas are decimal.
    numbers = {
        name: int if each.role in IDENTIFIERS or request.options.decimal == "," else float
        for each in columns
        for name in {*map(fold, each.spellings)} - texts
    }
    table = source.table([*names, *times], numbers)
    labels = {
        fold(spelling): {
            fold(n) for label in each.feature.categories for n in (label.name, label.text)
        }
        for each in columns
        for spelling in each.spellings
    }
    is_clean = source.format == "joined"
    table, skipped, notes = (table, Counter[str](), []) if is_clean else data_rows(table, labels)
    table = _carried(table, request)
    if (is_skipped := _skipped(table, request)).any():
        table, skipped["skipped by the rules"] = table.without(is_skipped), int(is_skipped.sum())
    if count := _settings(table, request):
        table, skipped["of settings"] = table.without(np.arange(len(table.cells)) < count), count
        notes.append(
            f"{counted(count, 'row')} of settings left out: under the header, with no time"
        )
    return _with_rows(table, skipped, notes)


def _carried(table: Table, request: Request) -> Table:
    """An order's later lines may leave blank what its first one says."""
    keys, cells = request.program.reading.carried, table.cells
    for each in (w for w in request.columns if w.role == "column" and w.feature.name in keys):
        if (place := table.find(*each.spellings)) is not None:
            key = table.column(*table.require([([keys[each.feature.name]], "")]))
            own, name = table.raw(place), cells.columns[place]
            pairs = pl.DataFrame({"own": own, "key": key, "is_blank": as_text(own) == ""})
            filled = pl.when(~pl.col("is_blank")).then("own").forward_fill().over("key")
            kept = pl.when(pl.col("key") != "").then(filled).otherwise("own").alias(name)
            cells = cells.with_columns(pairs.select(kept).to_series())
    return replace(table, cells=cells)


def _glanced(table: Table, request: Request, columns: Sequence[Wanted], is_timed: bool) -> Rows:
    """These columns alone, with faults that refuse nothing."""
    rows = Rows(Faults(table.origin))
    asked = replace(request, columns=tuple(columns), purpose="states", is_placed=False)
    fill(rows, table, replace(asked, is_ordered=is_timed, is_dated=False))
    return rows


def _as_events(rows: Rows, columns: Sequence[Wanted], unread: float = np.nan) -> Events:
    """`unread` stands in for a bad cell, and for a column that is not there."""
    found = {(role, c.feature.name): c.values for role, own in rows.columns.items() for c in own}
    is_bad, named = rows.faults.rows(blank=False), {}
    for each in columns:
        values = found.get((each.role, each.feature.name), np.full(len(rows), unread))
        name = raw_name(each.feature) if each.role == "column" else each.feature.name
        named[name] = np.where(is_bad & np.isnan(values), unread, values)
    zeros = np.zeros(len(rows))
    return Events(named, zeros, zeros, rows.times.wall if rows.times else zeros)


def _skipped(table: Table, request: Request) -> Mask:
    """A cell that cannot be read does not pass for a missing one."""
    if (condition := request.program.skip) is None or not len(table.cells):
        return np.zeros(len(table.cells), bool)
    is_timed = any(isinstance(node, Recalled) for node in nodes_in(condition))
    rows = _glanced(table, request, request.sifting, is_timed)
    first, second = (_as_events(rows, request.sifting, v).evaluate(condition) for v in (np.nan, 0))
    has_time = ~np.isnan(rows.times.wall) if rows.times else True
    return (first == 1) & (second == 1) & has_time


def _settings(table: Table, request: Request) -> int:
    """How many rows under the header have no time, nor anything else that the rules read."""
    if not request.time or None in (places := [table.find(*names) for names, _ in request.time]):
        return 0
    tops = (as_text(table.raw(at).head(_MOST_SETTINGS)) for at in places if at is not None)
    has_time = ~np.all([is_missing(top).to_numpy() for top in tops], axis=0)
    if not (count := int(has_time.argmax()) if has_time.any() else 0):
        return 0
    program = request.program
    roles = {"column"} if program.decision else {"state", "action", "column"}
    columns = [replace(each, is_required=False) for each in request.columns if each.role in roles]
    top = table.without(np.arange(len(table.cells)) >= count)
    events = _as_events(_glanced(top, request, columns, is_timed=False), columns)
    if program.decision:
        windows = (w for own in program.windows.values() for w in own if w.reads_events)
        is_read = [events.evaluate(program.decision) == 1, *map(events.counts, windows)]
    else:
        is_read = [
            2 * np.sum([~np.isnan(v) for v in events.given.values()], axis=0) >= len(columns)
        ]
    return 0 if np.any(is_read) else count


def opened(table: Table) -> tuple[Table, Rows]:
    """A table's data, and its rows with no column read yet, where no rules say how to read it."""
    return _with_rows(*data_rows(table, {}))


def _with_rows(table: Table, skipped: Counter[str], notes: list[str]) -> tuple[Table, Rows]:
    rows = Rows(Faults(table.origin), skipped=skipped, warnings=notes)
    if table.encoding:
        rows.warnings.append(
            f"the file is not UTF-8, and is read as {table.encoding}, which is a guess. To confirm "
            f'it or give another, add the line `log encoding "{table.encoding}"`'
        )
    if len(table.overlong):
        is_long = np.isin(table.origin.rows, list(table.overlong))
        cause = (
            f"there are more cells than the header's {len(table.header)}. "
            f"A value that holds a {table.separator!r} must be in quotes"
        )
        rows.faults.add(is_long, lambda _: cause)
        # No cell of such a row is known to be in its own column.
        table = replace(
            table, cells=table.cells.select(pl.when(pl.Series(~is_long)).then(pl.all()))
        )
    return table, rows
