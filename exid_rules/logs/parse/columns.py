"""Reads the columns of a table that are asked for into typed rows."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.errors import ExidError, listing
from exid_rules.logs.formats.raw_table import Table
from exid_rules.logs.log import PILOT_COLUMNS, POLICY, USUAL, LogOptions
from exid_rules.logs.parse.cells import Cells, is_number
from exid_rules.logs.parse.faults import Faults
from exid_rules.logs.parse.numerals import is_missing
from exid_rules.logs.parse.roles import (
    IDENTIFIERS,
    LOOKALIKES,
    PLACING,
    Request,
    Role,
    Wanted,
    action_features,
    lookalike_lines,
)
from exid_rules.logs.parse.rows import Rows, Times, series_of
from exid_rules.logs.parse.stamps import (
    time_columns,
    time_line,
    undeclared_counters,
    undeclared_stamps,
)
from exid_rules.logs.parse.times import CLOCK, joined_stamps, read_times
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import fold

_LONGEST_NOTE = 24
_DECIDING: dict[Role, str] = {
    "state": "a state",
    "action": "the action",
    "outcome": "an outcome",
    "reward": "the reward",
}


def fill(rows: Rows, table: Table, request: Request) -> None:
    """Reads into `rows` the columns that are asked for."""
    options, placed = request.options, _placed(table, request, rows.warnings)
    numeric = [at for at, w in placed if w.role not in IDENTIFIERS and is_number(w.feature)]
    words = {at: request.program.reading.words_of(each.feature) for at, each in placed}
    is_default = options.decimal == request.program.reading.options.get("decimal")
    cells = Cells(table, numeric, options.decimal, rows.faults, words, is_default)
    rows.decimal = cells.decimal
    for place, wanted in placed:
        read = cells.identifiers if wanted.role in IDENTIFIERS else cells.typed
        rows.columns.setdefault(wanted.role, []).append(read(place, wanted.feature))
    rows.warnings += [c.doubt for typed in rows.columns.values() for c in typed if c.doubt]
    rows.questions += cells.questions
    taken = {place for place, _ in placed}
    if request.time:
        rows.times = _times(table, request, rows)
    elif request.is_ordered and not request.schema.has_events:
        rows.stamps = undeclared_stamps(table, taken, options)
        rows.counters = undeclared_counters(table, {at for at, w in placed if w.role != "state"})
    if request.is_placed:
        named = [(wanted.role, place) for place, wanted in placed if wanted.role in PLACING]
        clocks = table.require(request.time)
        for role, place in (*named, *(("time", clock) for clock in clocks)):
            column = table.column(place)
            rows.places.setdefault(role, {})[column.name] = column.to_list()
    if request.purpose in {"table", "transitions"}:
        rows.notes = _notes(table, taken)
        _of_lookalikes(rows, table, request.program, taken)
    if "action" not in rows.columns and request.schema.actions:
        _glance_at_actions(rows, table, request)


def _notes(table: Table, taken: Collection[int]) -> NDArray[np.str_] | None:
    free = {fold(n): at for at, n in enumerate(table.header) if at not in taken}
    free = {
        name: at for name, at in free.items() if table.is_plain(at) and at not in table.refusals
    }
    if PILOT_COLUMNS[0] not in free:
        return None
    blank = [""] * len(table.cells)
    columns = [
        table.column(free[name]).str.head(_LONGEST_NOTE).to_list() if name in free else blank
        for name in PILOT_COLUMNS
    ]
    columns[0] = [t.lower() if t.lower() in {POLICY, USUAL} else t for t in columns[0]]
    return np.array(columns, str).T


def _glance_at_actions(rows: Rows, table: Table, request: Request) -> None:
    """No state needs them, but how they are numbered is worth a warning."""
    (feature,) = action_features(request.schema, request.options.action)
    for place, name in enumerate(table.header):
        if (
            fold(name) == fold(feature.column)
            and table.is_plain(place)
            and place not in table.refusals
        ):
            rows.glanced.append(Cells(table, [], ".", Faults(table.origin)).typed(place, feature))


def _placed(table: Table, request: Request, warnings: list[str]) -> list[tuple[int, Wanted]]:
    required = [each for each in request.columns if each.is_required]
    places = table.require([*((each.spellings, each.remedy) for each in required), *request.time])
    placed, roles = list(zip(places, required, strict=False)), dict[int, Role]()
    for place, wanted in placed:
        if wanted.role in _DECIDING and roles.setdefault(place, wanted.role) != wanted.role:
            raise ExidError(
                f"{table.origin.name}: the column `{table.header[place]}` cannot be both "
                f"{_DECIDING[roles[place]]} and {_DECIDING[wanted.role]}"
            )
    optional = [(table.find(*w.spellings), w) for w in request.columns if not w.is_required]
    following = [(at, each) for at, each in optional if each.role == "next state"]
    absent = [f"`{each.spellings[0]}`" for at, each in following if at is None or at in roles]
    if absent and 2 * len(absent) <= len(following):
        warnings.append(
            f"the `next_` columns are not used, for want of {listing(absent)}: "
            "each next state is taken from the episode's next row"
        )
    unused = {"next state"} if absent else set()
    # A state called `step` may also count the steps, but one called `propensity` is only a state.
    unused |= {"propensity" for at, each in optional if each.role == "propensity" and at in roles}
    return placed + [(at, w) for at, w in optional if at is not None and w.role not in unused]


def _times(table: Table, request: Request, rows: Rows) -> Times:
    places = table.require(request.time)
    texts = joined_stamps([table.column(place) for place in places])
    if len(texts) and 2 * texts.head(100).str.contains(CLOCK).sum() > min(len(texts), 100):
        row = int(texts.str.contains(CLOCK).arg_true()[0])
        cause = f"`{texts.name}` is {texts[row]!r}, a time of day with no date. "
        raise rows.origin.error(row, cause + _split_stamp_remedy(table, places, request.options))
    times = read_times(texts, request.options, series_of(rows), rows.faults)
    rows.faults.add(
        is_missing(texts).to_numpy(), lambda _: f"`{texts.name}` is missing", blank=True
    )
    if not times.has_clock:
        return times._replace(remedy=_split_stamp_remedy(table, places, request.options))
    return times


def _split_stamp_remedy(table: Table, places: list[int], options: LogOptions) -> str:
    pairs = (pair for pair in time_columns(table, (), options) if {*places} < {*pair})
    names = [table.header[place] for place in next(pairs, [])]
    if names:
        return f"Write `{time_line(names)}`"
    return 'If the date and the time are in two columns, write `time from "Date", "Time"`'


def _of_lookalikes(rows: Rows, table: Table, program: Program, taken: Collection[int]) -> None:
    """To pass over a column that parts the episodes would chain them into one."""
    for role, lookalikes in LOOKALIKES.items():
        for place, name in enumerate(table.header if role not in rows.columns else ()):
            if fold(name) in lookalikes and place not in taken:
                lines = lookalike_lines(role, name)
                remedy = f"add {listing(f'`{each}`' for each in lines)}" if lines else "rename it"
                said = f"the column `{name}` is not read. If it means `{role}`, {remedy}"
                parts = role == "episode" or (role == "terminated" and not program.endings)
                if parts and not program.has_cases:
                    rows.questions.append(f'{said}. If not, add `column unused from "{name}"`')
                else:
                    rows.warnings.append(said)
