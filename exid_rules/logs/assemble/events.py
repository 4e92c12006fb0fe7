"""From tables of events to the rows of their decisions, which then take the path of any log."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from exid_rules.backends.windows import Events
from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.core.decimals import widened
from exid_rules.core.errors import ExidError, counted, listing
from exid_rules.logs.assemble import ambiguities
from exid_rules.logs.assemble.order import REPEATED, placeless_rows
from exid_rules.logs.formats.raw_table import Table, as_text
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import NAME_THE_ZONE, Origin
from exid_rules.logs.parse.cells import Cells
from exid_rules.logs.parse.checks import strike_impossible
from exid_rules.logs.parse.columns import fill
from exid_rules.logs.parse.faults import Faults
from exid_rules.logs.parse.from_table import kept_text, table_for
from exid_rules.logs.parse.roles import IDENTIFIERS, Request, Role, Wanted
from exid_rules.logs.parse.rows import EventLog, Rows, Times, Typed, series_of
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import fold
from exid_rules.semantics.terms import raw_name

NO_DECISION = "with no decision, which only feed windows"
_ON_EVERY_ROW: tuple[Role, ...] = ("column", *IDENTIFIERS)
_OFTEN_BLANK = "If some kinds of row have no such value, write `optional` at the end of its line"
# Files of one log cover one time. Past this share of decisions outside a file's, it is doubted.
_MOST_OUTSIDE = 0.1


@dataclass(frozen=True)
class _File:
    table: Table
    rows: Rows
    places: Ints
    """Of its rows, among those of all the files."""


def read_events(
    sources: Sequence[Source], program: Program, request: Request, keep: Sequence[str]
) -> tuple[Rows, dict[str, list[str]]]:
    """The decisions in the files' order, with the text of the columns to `keep`."""
    files, whole = _read_files(sources, program, request, keep)
    assert whole.times
    series, is_placed = series_of(whole), ~placeless_rows(whole)
    wrong, blank = whole.faults.rows(blank=False), whole.faults.rows(blank=True)
    is_bad, repeated = wrong | blank, np.zeros(len(whole), bool)
    if not program.schema.keeps_repeats:
        repeated, in_one_file = (each & ~is_bad for each in _repeats(files, whole, request))
        whole.warnings += _of_repeats(whole.origin, repeated)
    order = np.flatnonzero(is_placed & ~repeated)
    order = order[np.lexsort([whole.times.minutes[order], series[order]])]
    events = _events(whole, series, order, is_bad, bool(program.reading.leaves))
    if len(strays := order[(events.minutes > events.end) & ~events.is_bad]):
        whole.warnings.append(
            f"{counted(len(strays), 'row')} long after all the rest, such as "
            f"{whole.origin.place(int(strays[0]))}: the log is taken to end before that"
        )
    assert program.decision
    chosen = np.sort(order[(events.evaluate(program.decision) == 1) & ~events.is_bad])
    if not len(chosen) and request.purpose != "states":
        whole.faults.settle(request.options)
        raise ExidError(f"{whole.origin.name}: no row meets `decision when`, of {len(whole):,}")
    if repeated.any():
        _ask_of_repeats(whole, series, np.flatnonzero(in_one_file), chosen, request)
    whole.skipped += Counter(
        {
            "with a bad value": int(wrong.sum()),
            "with a missing value": int((blank & ~wrong).sum()),
            REPEATED: int(repeated.sum()),
            NO_DECISION: int((~is_bad & ~repeated).sum()) - len(chosen),
        }
    )
    whole.warnings += _of_periods(files, whole.times.minutes[chosen])
    whole.warnings += _of_strangers(files, series, chosen)
    rows, kept = _decisions(files, whole, chosen, request, keep)
    columns = whole.columns.get("column", [])
    rows.among = EventLog(events, whole.origin.take(order), series[chosen], columns)
    return rows, kept


def _events(whole: Rows, series: Doubles, rows: Ints, is_bad: Mask, leaves: bool = False) -> Events:
    assert whole.times
    columns = {raw_name(c.feature): c.values[rows] for c in whole.columns.get("column", ())}
    clocks = whole.times.minutes[rows], whole.times.wall[rows]
    return Events(columns, series[rows], *clocks, is_bad[rows], leaves)


def _ask_of_repeats(
    whole: Rows, series: Doubles, repeated: Ints, chosen: Ints, request: Request
) -> None:
    """Files may overlap, but equal rows in one file could be two sales in one minute."""
    assert whole.times
    program, minutes = request.program, whole.times.minutes
    assert program.decision
    again = _events(whole, series, repeated, np.zeros(len(whole), bool))
    newest = np.full(int(np.nanmax(series)) + 1, -np.inf)
    np.maximum.at(newest, series[chosen].astype(int), minutes[chosen])
    age = newest[again.series.astype(int)] - again.minutes
    matter, is_vital = (again.evaluate(program.decision) == 1) & program.has_cases, False
    for window in (w for own in program.windows.values() for w in own if w.reads_events):
        matter |= (adds := again.adds(window))
        if request.purpose == "states" and not window.reach.is_forward:
            # The decision that is to be made now rests on it.
            reach = np.inf if window.reach.in_steps else window.reach.length
            is_vital |= bool((adds & (age > 0) & (age <= reach)).any())
    ambiguities.of_repeats(whole, program, repeated[matter], is_vital)


def _read_files(
    sources: Sequence[Source], program: Program, request: Request, keep: Sequence[str]
) -> tuple[list[_File], Rows]:
    """Each file is read by its own spellings, and need not have every column."""
    wanted = [each for each in request.columns if each.role in _ON_EVERY_ROW]
    files: list[_File] = []
    for source in sources:
        if source.holds_arrays:
            raise ExidError(f"{source.name}: a log of events is a table, and this holds arrays")
        sifting = tuple(replace(each, is_required=False) for each in request.sifting)
        asked = replace(request, sifting=sifting) if sources[1:] else request
        table, rows = table_for(source, asked, keep)
        own = [
            replace(each, is_required=False) if sources[1:] and each.role == "column" else each
            for each in wanted
        ]
        fill(rows, table, replace(request, columns=tuple(own), purpose="states", is_placed=False))
        rows.warnings += ambiguities.of_numbering(program, rows)
        strike_impossible(rows, program)
        rows.warnings += ambiguities.of_ranges(rows)
        ambiguities.settle(rows, program)
        for feature, values, *_ in rows.columns.get("column", ()):
            blanks = np.isnan(values) & ~rows.faults.rows(blank=False) & (not feature.optional)
            cause = f"`{feature.column}` is missing"
            rows.faults.add(blanks, lambda _, cause=cause: cause, True, _OFTEN_BLANK)  # type: ignore[misc]
        start = sum(len(file.rows) for file in files)
        files.append(_File(table, rows, np.arange(start, start + len(rows))))
    return files, files[0].rows if len(files) == 1 else _as_one(files, wanted)


def _as_one(files: Sequence[_File], wanted: Sequence[Wanted]) -> Rows:
    whole = Rows(Faults(Origin.of_several([file.rows.origin for file in files])))
    for file in files:
        file.rows.faults.report_to(whole.faults, file.places)
        whole.skipped += file.rows.skipped
        whole.warnings += [f"{file.rows.origin.name}: {text}" for text in file.rows.warnings]
        if "column" not in file.rows.columns:
            raise ExidError(f"{file.rows.origin.name}: it has none of the rules' `column`s")
    for each in wanted:
        column = _identifiers(files, each) if each.role in IDENTIFIERS else _column(files, each)
        if column:
            whole.columns.setdefault(each.role, []).append(column)
            if column.doubt and not any(column.doubt in text for text in whole.warnings):
                whole.warnings.append(column.doubt)
    times = [file.rows.times for file in files if file.rows.times]
    if len({each.is_in_utc for each in times}) > 1:
        raise ExidError(
            f"{whole.origin.name}: some of these give their times in UTC, and some do not. "
            + NAME_THE_ZONE
        )
    minutes, wall = (np.concatenate([each[at] for each in times]) for at in (1, 2))
    whole.times = times[0]._replace(minutes=minutes, wall=wall)
    return whole


def _typed(rows: Rows, wanted: Wanted) -> Typed | None:
    own = rows.columns.get(wanted.role, ())
    return next((each for each in own if each.feature.name == wanted.feature.name), None)


def _column(files: Sequence[_File], wanted: Wanted) -> Typed | None:
    """It has no value on the rows of a file that lacks it."""
    parts = [_typed(file.rows, wanted) for file in files]
    names = listing(file.rows.origin.name for file in files)
    if not (found := [part for part in parts if part]):
        if wanted.is_required:
            raise ExidError(f"{names}: none has a column `{wanted.spellings[0]}`. {wanted.remedy}")
        return None
    if len(units := {part.unit for part in found} - {""}) > 1:
        raise ExidError(f"{names}: `{found[0].feature.column}` is in {listing(sorted(units))}")
    values = [
        part.values if part else np.full(len(file.rows), np.nan)
        for part, file in zip(parts, files, strict=True)
    ]
    return found[0]._replace(values=np.concatenate(list(map(widened, values))))


def _identifiers(files: Sequence[_File], wanted: Wanted) -> Typed | None:
    """Ranked over all the files, so that one name is one group."""
    if not any(_typed(file.rows, wanted) for file in files):
        return None
    texts = [file.table.column(*file.table.require([(wanted.spellings, "")])) for file in files]
    cells = pl.concat([each.alias(texts[0].name) for each in texts]).to_frame()
    table = Table(origin := Origin("", np.arange(len(cells))), cells.columns, cells)
    return Cells(table, [], ".", Faults(origin)).identifiers(0, wanted.feature)


def _repeats(files: Sequence[_File], whole: Rows, request: Request) -> tuple[Mask, Mask]:
    """The rows that equal an earlier one in every cell: of any file, and of their own."""
    assert whole.times
    typed = [each for columns in whole.columns.values() for each in columns]
    read = {
        *(fold(each.feature.column) for each in typed),
        *(fold(name) for names, _ in request.time for name in names),
    }
    numbers = [whole.times.minutes, *(each.values for each in typed)]
    frame = pl.DataFrame({str(at): values for at, values in enumerate(numbers)})
    texts = [
        pl.DataFrame(
            {
                f"cell {fold(name)}": as_text(cells)
                for at, (name, cells) in enumerate(zip(f.table.header, f.table.cells, strict=True))
                if fold(name) not in read and f.table.is_plain(at)
            }
            | {"file": np.full(len(f.rows), number)}
        )
        for number, f in enumerate(files)
    ]
    frame = frame.hstack(pl.concat(texts, how="diagonal"))

    def repeating(cells: pl.Expr) -> Mask:
        return ~frame.select(pl.struct(cells).is_first_distinct()).to_series().to_numpy()

    repeated = repeating(pl.exclude("file"))
    return repeated, repeating(pl.all()) if files[1:] and repeated.any() else repeated


def _of_repeats(origin: Origin, repeated: Mask) -> list[str]:
    return [
        f"{counted(int(repeated.sum()), 'row')} left out for repeating an earlier one in every "
        f"cell, such as {origin.place(int(repeated.argmax()))}. If each is an event of its own, "
        "add `with repeats` to the `time` line"
        for _ in range(bool(repeated.any()))
    ]


def _of_strangers(files: Sequence[_File], series: Doubles, chosen: Ints) -> list[str]:
    """A file that names its groups otherwise than the rest looks as if nothing happened in them."""
    warnings = []
    for file in files if files[1:] and len(chosen) else ():
        count = np.count_nonzero(~np.isin(series[file.places], series[chosen]))
        if 2 * count > len(file.rows):
            warnings.append(
                f"{file.rows.origin.name}: {count:,} of its {len(file.rows):,} rows are of groups "
                "with no decision, so no window sees them. Check that the files name groups alike"
            )
    return warnings


def _of_periods(files: Sequence[_File], decided: Doubles) -> list[str]:
    """A file that starts late or stops early looks like a time in which nothing happened."""
    periods: dict[str, list[Doubles]] = {}
    for file in files if files[1:] else ():
        for column in file.rows.columns["column"] if file.rows.times else ():
            assert file.rows.times
            periods.setdefault(column.feature.column, []).append(file.rows.times.minutes)
    warnings = []
    for name, parts in periods.items():
        first, last = (
            end.reduce(np.concatenate(parts), initial=np.nan) for end in (np.fmin, np.fmax)
        )
        outside = int(np.count_nonzero(~((decided >= first) & (decided <= last))))
        if outside > max(2, _MOST_OUTSIDE * len(decided)):
            warnings.append(
                f"{outside:,} of {len(decided):,} decisions come before the first row with "
                f"`{name}` or after the last. Check that the files cover the same time"
            )
    return warnings


def _decisions(
    files: Sequence[_File], whole: Rows, chosen: Ints, request: Request, keep: Sequence[str]
) -> tuple[Rows, dict[str, list[str]]]:
    """Whatever else is read from columns is read on these rows alone."""
    faults = Faults(whole.origin.take(chosen)).report_to(whole.faults, chosen)
    rows = Rows(faults, skipped=whole.skipped, warnings=whole.warnings, questions=whole.questions)
    is_chosen = np.zeros(len(whole), bool)
    is_chosen[chosen] = True
    wanted = tuple(each for each in request.columns if each.role not in _ON_EVERY_ROW)
    own = replace(request, columns=wanted, is_ordered=False, is_placed=False, is_dated=False)
    parts, kept = list[_File](), list[dict[str, list[str]]]()
    for file in [file for file in files if is_chosen[file.places].any()] or files[:1]:
        table = file.table.without(~is_chosen[file.places])
        places = chosen.searchsorted(file.places[is_chosen[file.places]])
        parts.append(_File(table, Rows(Faults(table.origin).report_to(faults, places)), places))
        fill(parts[-1].rows, table, own)
        rows.questions += parts[-1].rows.questions
        kept.append(kept_text(table, keep))
    for role, columns in whole.columns.items():
        rows.columns[role] = [each._replace(values=each.values[chosen]) for each in columns]
    for each in wanted:
        if column := _column(parts, each):
            rows.columns.setdefault(each.role, []).append(column)
    rows.times = _at(whole.times, chosen)
    if all(part.rows.notes is not None for part in parts):
        rows.notes = np.concatenate([part.rows.notes for part in parts])
    if request.is_placed:
        named: dict[str, Sequence[tuple[Sequence[str], str]]] = {
            str(r): [([rows.name(r)], "")] for r in IDENTIFIERS if r in rows.columns
        }
        for kind, asked in {**named, "time": request.time}.items():
            tables = (part.table for part in parts)
            texts = [kept_text(t, [t.header[at] for at in t.require(asked)]) for t in tables]
            rows.places[kind] = _chained(texts)
    return rows, _chained(kept)


def _at(times: Times | None, rows: Ints) -> Times | None:
    return times and times._replace(minutes=times.minutes[rows], wall=times.wall[rows])


def _chained(parts: Sequence[dict[str, list[str]]]) -> dict[str, list[str]]:
    """Under the first file's spellings."""
    columns = zip(parts[0], *(part.values() for part in parts), strict=True)
    return {name: [text for cells in each for text in cells] for name, *each in columns}
