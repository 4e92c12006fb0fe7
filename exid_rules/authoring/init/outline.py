"""What a log holds, before anything is declared: the material of `init`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from exid_rules.authoring.init.odd_words import missing_line, odd_words, without_marks
from exid_rules.core.arrays import Doubles, Ints
from exid_rules.core.decimals import widened
from exid_rules.core.errors import ExidError
from exid_rules.core.files import PathLike
from exid_rules.logs.assemble.account import understood, understood_times
from exid_rules.logs.assemble.ambiguities import duration
from exid_rules.logs.formats.raw_table import Table
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import LogOptions, Understood
from exid_rules.logs.observations import arranged, grid_size
from exid_rules.logs.parse.cells import Cells
from exid_rules.logs.parse.faults import Faults
from exid_rules.logs.parse.from_arrays import Archive
from exid_rules.logs.parse.from_table import opened
from exid_rules.logs.parse.numerals import is_missing, looks_like_number
from exid_rules.logs.parse.roles import (
    ACTION_REMEDY,
    IDENTIFIERS,
    LOOKALIKES,
    Role,
    lookalike_lines,
)
from exid_rules.logs.parse.rows import Rows, Times, series_of
from exid_rules.logs.parse.stamps import readings, time_columns, time_line
from exid_rules.semantics.schema import Feature, fold
from exid_rules.semantics.states import TRUTH_WORDS

_EVENT_KINDS = (
    *("code", "event", "event_type", "event_name", "kind", "type", "variable", "parameter"),
    *("measurement", "metric", "item", "itemid", "tag", "entity_id", "name"),
)
_EVENT_VALUES = ("value", "valuenum", "amount", "quantity", "reading", "result", "state")
_OWNER = re.compile(r"(patient|subject|person|customer|user|unit|device|machine|site)(_?id)?")
# Among names, these are more likely two of them than empty cells.
_NAMES_TOO = ["na", "none"]
# A column that places rows can lack no more than this share of them.
_MOST_BLANK = 0.05
# The share of steps that must be the shortest for `every` to be proposed.
_STEADY = 0.8
# Where a column says whose row it is: the share of distinct times, and each owner's rows.
_MOST_DISTINCT, _FEWEST_OWN_ROWS = 2 / 3, 4
_MOST_SETTINGS = 20
_GUESSED = "which is a guess"
_Test = Callable[[Doubles, Ints], bool]


@dataclass(frozen=True)
class Column:
    """What a column holds, before anything is declared."""

    name: str
    numbers: Doubles | None
    """Its values without the missing ones, or None if it holds text."""
    words: list[str] = field(default_factory=list)
    missing: int = 0
    complaint: str | None = None
    """Why a column that is mostly numbers is not all numbers."""
    unit: str = ""
    assumed: str = ""
    odd: Mapping[str, float] = field(default_factory=dict)
    """What the words among its numbers are taken for. NaN is no value."""
    is_late: bool = False
    """Whether it stands to the right of the action."""


@dataclass(frozen=True)
class LongTable:
    """A table with one row for each event, and one or more columns for its value."""

    kind: str | None
    """The column that says what each row is. With none, each column of values is a kind."""
    columns: Mapping[str, Mapping[str, float]]
    """By the name of each column of values, what the words in it are taken for."""
    kinds: list[str]
    places: Ints
    """Each row's kind, among `kinds`. The rows are in order of series and time."""
    values: Doubles
    """(rows, columns)"""
    gaps: Doubles
    """The minutes since the row before, or infinity at the start of a series."""


@dataclass(frozen=True)
class Outline:
    candidates: list[Column]
    """The columns with no other role, which could be states."""
    actions: list[Column]
    rows: int
    is_vector: bool
    """Whether the candidates are the entries of one array, so that none can be left out."""
    notes: tuple[str, ...] = ()
    has_reward: bool = True
    lines: tuple[str, ...] = ()
    """Those that give other columns their roles, such as `time from`."""
    account: tuple[Understood, ...] = ()
    """Of the columns that have a role other than the action."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    long: LongTable | None = None
    reading: tuple[str, ...] = ()
    """The lines that say how the file is written."""
    has_tied_times: bool = False
    """Whether many rows share a time, and no column parts them into series."""


def read_outline(path: PathLike, options: LogOptions) -> Outline:
    source = Source.of(path, options.sheet, options.encoding)
    return (_of_arrays if source.holds_arrays else _of_table)(source, options)


def _of_arrays(source: Source, options: LogOptions) -> Outline:
    archive = Archive(source, ["observations", actions := options.action or "actions"])
    size = grid_size(archive.array("observations"))

    def columns(named: Mapping[str, Doubles]) -> list[Column]:
        return [
            Column(n, v[~np.isnan(v)], missing=int(np.isnan(v).sum())) for n, v in named.items()
        ]

    def numbered(key: str, stem: str) -> dict[str, Doubles]:
        return {f"{stem}_{at}": v for at, v in enumerate(archive.numbers(key, None, size).T)}

    entries, taken = arranged(archive.array("observations"), size), numbered(actions, "action")
    if is_vector := not isinstance(entries, Mapping):
        entries = numbered("observations", "obs")
    numbers = {n: v.astype(float) for n, v in entries.items() if v.dtype.kind in "biuf"}
    return Outline(columns(numbers), columns(taken), archive.count, is_vector)


def _named_columns(options: LogOptions) -> dict[Role, str | None]:
    return {
        "action": options.action or "action",
        "reward": options.cost or options.reward,
        "episode": options.episode,
        "step": options.step,
        **dict.fromkeys(("terminated", "truncated", "propensity")),
    }


def _of_table(source: Source, options: LogOptions) -> Outline:
    named = _named_columns(options)
    wanted = [name or role for role, name in named.items()]
    # `--action` may name a kind of event, and a row of that kind is no header.
    of_events = [*_EVENT_KINDS, *_EVENT_VALUES] if options.action else []
    table, rows = opened(source.table(wanted + of_events))
    if table.find(str(named["action"])) is None:
        kind = table.find(*_EVENT_KINDS)
        if kind is not None and len(rows) and (held := _value_columns(table, kind)):
            return _long(table, rows, options, kind, held)
        if of_events:
            # A title's `name` or `type` may have passed for the header.
            table, rows = opened(source.table(wanted))
    table.require(
        [([n], ACTION_REMEDY if role == "action" else "") for role, n in named.items() if n]
    )
    return outline_of_decisions(table, rows, options)


def outline_of_decisions(table: Table, rows: Rows, options: LogOptions) -> Outline:
    """Of a table with one row for each decision. It need not be known which column holds that."""
    if not len(rows):
        raise ExidError(f"{table.origin.name}: the log has no rows")
    found = {role: table.find(name or role) for role, name in _named_columns(options).items()}
    roles = {role: at for role, at in found.items() if at is not None}
    found_times = _first_times(table, [*roles.values()], options)
    lines, account, timed = _time(table, found_times, options)
    lines += [_role_line(table, "episode", roles["episode"])] if options.episode else []
    notes = [note for note in rows.warnings if "log encoding" not in note]
    for role, lookalikes in LOOKALIKES.items():
        if role not in {*roles, "propensity"} and (at := table.find(*lookalikes)) is not None:
            if role in {"episode", "terminated"}:
                roles[role] = at
                lines += lookalike_lines(role, table.header[at])
            else:
                notes.append(f"`{table.header[at]}` is not read. If it means `{role}`, rename it.")
    lines += _more_roles(table, roles, timed, found_times and found_times[1], _is_panel)
    is_tied = False
    if found_times and not roles.keys() & {"episode", "group"}:
        is_tied = _is_panel(minutes := found_times[1].minutes, np.arange(len(minutes)))
    taken = {*roles.values(), *timed}
    unread = {"", "action", *(name for names in LOOKALIKES.values() for name in names)}
    names = [
        name
        for at, name in enumerate(table.header)
        if at not in taken and fold(name) not in unread and not fold(name).startswith("next_")
    ]
    places = table.require([([name], "") for name in names])
    numeric = [at for at in (*places, *roles.values()) if _is_mostly_numbers(table, at)]
    counted = [at for at in numeric if at not in map(roles.get, IDENTIFIERS)]
    odd = {at: odd_words(table.raw(at)) for at in counted if at in places}
    cells = Cells(table, counted, options.decimal, rows.faults, _folded(odd))
    for role, at in roles.items():
        feature = Feature(role, "flag" if role in {"terminated", "truncated"} else "real", 0, "")
        if role in IDENTIFIERS:
            account.append(understood(role, cells.identifiers(at, feature)))
        elif role != "action" and (at in counted or feature.kind == "flag"):
            account.append(understood(role, cells.typed(at, feature)))
    decided = [roles["action"]] if "action" in roles else []
    candidates = [
        replace(_described(table, cells, at, odd.get(at)), is_late=any(at > d for d in decided))
        for at in places
    ]
    reading = [*_log_line(table, options), *missing_line(each.odd for each in candidates)]
    reading += [_role_line(table, r, roles[r]) for r in ("step", "reward") if getattr(options, r)]
    return Outline(
        candidates,
        [_described(table, cells, at, {} if at in counted else None) for at in decided],
        len(rows),
        is_vector=False,
        notes=tuple(notes),
        has_reward="reward" in roles,
        lines=tuple(lines),
        account=tuple(account),
        left_out=dict(rows.skipped),
        reading=tuple(reading),
        has_tied_times=is_tied,
    )


def columns_of(table: Table, places: Sequence[int], options: LogOptions) -> list[Column]:
    """Whatever role each may have."""
    odd = {at: odd_words(table.raw(at)) for at in places if _is_mostly_numbers(table, at)}
    cells = Cells(table, [*odd], options.decimal, Faults(table.origin), _folded(odd))
    return [_described(table, cells, at, odd.get(at)) for at in places]


def _folded(odd: Mapping[int, Mapping[str, float]]) -> dict[int, dict[str, float]]:
    return {at: {fold(word): value for word, value in own.items()} for at, own in odd.items()}


def _log_line(table: Table, options: LogOptions) -> list[str]:
    """A file that shows its own sheet or decimal mark needs no word on that."""
    said = {
        "sheet": options.sheet,
        "encoding": options.encoding or table.encoding,
        "decimal": options.decimal,
    }
    words = " ".join(f'{word} "{value}"' for word, value in said.items() if value)
    guess = "  # a guess: check that the names below read right" if table.encoding else ""
    return [f"log {words}{guess}"] if words else []


def likely_kinds(table: Table, free: Sequence[int]) -> tuple[bool, int | None]:
    """Whether these columns, which have no other role, seem to hold events, and which of them may
    say what each row is."""
    words = [at for at in free if not _is_mostly_numbers(table, at)]
    if (named := table.find(*_EVENT_KINDS)) is not None:
        return bool(_value_columns(table, named)) or len(free) == 2, named
    kind = min(words, key=lambda at: table.raw(at).n_unique(), default=None)
    if _value_columns(table, kind) and not words:
        return True, None
    return len(free) == 2 and len(words) == 1, kind


def outline_of_events(table: Table, rows: Rows, options: LogOptions, kind: int | None) -> Outline:
    """Of any table. With no column of kinds, each column of numbers is one."""
    times = _first_times(table, [], options)
    taken = {kind, *(times[0] if times else ())}
    free = [at for at, name in enumerate(table.header) if name and at not in taken]
    free = [at for at in free if not _OWNER.fullmatch(fold(table.header[at]))]
    held = _value_columns(table, kind) or [at for at in free if _is_mostly_numbers(table, at)]
    if not (times and held):
        lacking = "numbers" if times else "dates"
        raise ExidError(f"{table.origin.name}: a log of events needs a column of {lacking}")
    return _long(table, rows, options, kind, held)


def _long(
    table: Table, rows: Rows, options: LogOptions, kind: int | None, held: list[int]
) -> Outline:
    """For a table of events, which has no column for the action."""
    own = held if kind is None else [kind, *held]
    if not (found := _first_times(table, own, options)):
        raise ExidError(
            f"{table.origin.name}: this looks like a log of events, but no column has dates. "
            "If it has one row for each decision, name the action's column with `--action`"
        )
    (timed, times), roles = found, dict[Role, int]()
    if (episode := table.find(options.episode or "episode")) is not None:
        roles["episode"] = episode
    lines = [_time_line(table, timed, times, options)]
    lines += [_role_line(table, *each) for each in roles.items()]
    lines += _more_roles(table, roles, [*timed, *own], times, _is_stacked)
    # A row with no time holds a setting, which says nothing of the readings' scale.
    odd = {at: odd_words(table.raw(at), ~np.isnan(times.minutes)) for at in held}
    account = [understood_times(times)]
    cells = Cells(table, held, options.decimal, rows.faults, _folded(odd))
    for role, at in ((role, roles[role]) for role in IDENTIFIERS if role in roles):
        rows.columns[role] = [cells.identifiers(at, Feature(role, "real", 0, ""))]
        account.append(understood(role, rows.columns[role][0]))
    typed = [cells.typed(at, Feature("value", "real", 0, "")) for at in held]
    values = np.column_stack([widened(each.values) for each in typed])
    for at, column in zip(held, values.T, strict=True):
        odd[at] |= (marks := without_marks(column)[1])
        column[np.isin(column, [*map(float, marks)])] = np.nan
    if kind is None:
        sources, filled = np.nonzero(~np.isnan(values))
        texts = pl.Series([table.header[at] for at in held]).gather(filled)
        values = np.where(np.arange(len(held)) == filled[:, None], values[sources], np.nan)
    else:
        sources, texts = np.arange(len(values)), table.column(kind)
    series, minutes = series_of(rows)[sources], times.minutes[sources]
    order = np.flatnonzero(~np.isnan(minutes + series) & ~is_missing(texts).to_numpy())
    order = order[np.lexsort([minutes[order], series[order]])]
    gaps = np.diff(minutes[order], prepend=0)
    gaps[np.diff(series[order], prepend=-1) != 0] = np.inf
    words = texts.gather(order).str.replace(r"^(-?)0*(\d+?)(\.0+)?$", "${1}${2}")
    spellings = {fold(word): word for word in words.unique().sort(descending=True)}
    numbers = {key: at for at, key in enumerate(sorted(spellings))}
    places = words.replace_strict({word: numbers[fold(word)] for word in words.unique()})
    notes = [note for note in rows.warnings if "log encoding" not in note]
    notes += [
        f"`{name}` is not read."
        + (f' If it says whose row it is, add `group from "{name}"`.' if not roles else "")
        for at, name in enumerate(table.header)
        if name and at not in {*timed, *own, *roles.values()}
    ]
    if bad := rows.faults.first() or len(order) < len(sources) - np.isnan(minutes).argmin():
        example = f"{bad}. " if isinstance(bad, str) else "Some rows have no time, or no kind. "
        notes.append(f"{example}Correct such rows, or add `--bad-rows FILE` to each command.")
    names = None if kind is None else table.header[kind], {table.header[at]: odd[at] for at in held}
    kinds = [spellings[key] for key in numbers]
    return Outline(
        *([], [], len(rows), False, tuple(notes), False, tuple(lines)),
        account=(*account, *(understood("column", each) for each in typed)),
        left_out=dict(rows.skipped),
        long=LongTable(*names, kinds, places.to_numpy(), values[order], gaps),
        reading=(*_log_line(table, options), *missing_line(odd.values())),
    )


def _value_columns(table: Table, kind: int | None) -> list[int]:
    """The one that is called so. Or else several of numbers, of which a row fills at most one."""
    if kind is not None and (named := table.find(*_EVENT_VALUES)) is not None:
        return [named]
    places = (at for at in range(len(table.header)) if at != kind and table.is_plain(at))
    filled = {at: ~is_missing(table.column(at)).to_numpy() for at in places}
    sparse = [
        at
        for at, cells in filled.items()
        if cells.any() and not cells.all() and _is_mostly_numbers(table, at)
    ]
    take_turns = (np.sum([filled[at] for at in sparse], axis=0) > 1).mean() <= _MOST_BLANK
    return sparse if len(sparse) > 1 and take_turns else []


def _can_place_rows(table: Table, place: int) -> bool:
    # Settings may stand above the first row that has one.
    is_blank = is_missing(table.column(place)).to_numpy()
    blank = int(is_blank[min(int(is_blank.argmin()), _MOST_SETTINGS) :].sum())
    return '"' not in table.header[place] and blank <= _MOST_BLANK * len(table.cells)


def _first_times(
    table: Table, taken: Sequence[int], options: LogOptions
) -> tuple[list[int], Times] | None:
    """The places of the first column of timestamps, and how it reads."""
    for places in time_columns(table, taken, options):
        if times := _times_in(table, places, options):
            return places, times
    return None


def _times_in(table: Table, places: list[int], options: LogOptions) -> Times | None:
    found = readings(table, places, np.arange(len(table.cells)), options)
    if not (found and all(_can_place_rows(table, place) for place in places)):
        return None
    # Days that are read as months are as steady, but further apart.
    times = min(found, key=lambda each: _usual_step(each) or np.inf)
    return times._replace(assumed=f"{times.assumed}, {_GUESSED}") if found[1:] else times


def _time(
    table: Table, found: tuple[list[int], Times] | None, options: LogOptions
) -> tuple[list[str], list[Understood], list[int]]:
    """The `time` line, its account, and its places."""
    if not found:
        return [], [], []
    places, times = found
    pace = f" every {duration(step, exact=True)}" if (step := _usual_step(times)) else ""
    return [_time_line(table, places, times, options, pace)], [understood_times(times)], places


def time_line_for(table: Table, places: list[int], options: LogOptions) -> str | None:
    """If these columns hold stamps."""
    found = _times_in(table, places, options)
    return _time(table, (places, found), options)[0][0] if found else None


def _time_line(
    table: Table, places: list[int], times: Times, options: LogOptions, pace: str = ""
) -> str:
    line = time_line([table.header[place] for place in places])
    line += f" {times.order}" if times.order else ""
    line += f' zone "{options.timezone}"' if options.timezone else ""
    if times.assumed.endswith(_GUESSED):
        return f"{line}{pace}  # the order of the date is a guess: check it"
    hint = '  # in UTC. For `hour(time)`, add a zone such as: zone "Europe/Berlin"'
    return line + pace + (hint if times.is_in_utc else "")


def _usual_step(times: Times) -> float:
    gaps = np.diff(np.unique(times.minutes[~np.isnan(times.minutes)])).round(3)
    return float(gaps.min()) if len(gaps) and (gaps == gaps.min()).mean() > _STEADY else 0


def _role_line(table: Table, role: Role, place: int) -> str:
    return f'{role} from "{" ".join(table.header[place].split())}"'


def _is_panel(minutes: Doubles, owners: Ints) -> bool:
    """Whether many decisions share a time, but no two of one owner's."""
    pairs = pl.DataFrame({"time": minutes, "owner": owners})
    return pairs["time"].n_unique() <= _MOST_DISTINCT * len(pairs) and pairs.n_unique() == len(
        pairs
    )


def _is_stacked(minutes: Doubles, owners: Ints) -> bool:
    """Whether each owner's events stand together, and time mostly starts again with the next."""
    steps, changes = np.sign(np.diff(minutes)), np.diff(owners) != 0
    is_back = steps[changes] * steps[~changes].sum() < 0
    return len(is_back) == len(np.unique(owners)) - 1 and 2 * is_back.sum() > len(is_back)


def _more_roles(
    table: Table,
    roles: dict[Role, int],
    taken: Sequence[int],
    times: Times | None,
    fits: _Test,
) -> list[str]:
    """Adds to `roles` the columns that need a line, and returns the lines."""
    free = [at for at in range(len(table.header)) if at not in {*roles.values(), *taken}]
    chances = [at for at in free if fold(table.header[at]) in LOOKALIKES["propensity"]]
    free = [at for at in free if _can_place_rows(table, at)]
    owners = [at for at in free if _OWNER.fullmatch(fold(table.header[at]))]
    if times and not owners and "episode" not in roles:
        owners = _untangling(table, free, times.minutes, fits)
    found: dict[Role, list[int]] = {"group": owners, "propensity": chances}
    added = {role: places[0] for role, places in found.items() if places and role not in roles}
    roles |= added
    return [_role_line(table, *each) for each in added.items()]


def _untangling(table: Table, places: Sequence[int], minutes: Doubles, fits: _Test) -> list[int]:
    """The columns that part a jumble of times into orderly series, the coarsest first."""
    is_timed, counts = ~np.isnan(minutes), dict[int, int]()
    for at in places:
        count = table.raw(at).n_unique()
        if 1 < count <= len(minutes) / _FEWEST_OWN_ROWS:
            owners = table.column(at).rank("dense").to_numpy().astype(np.int64)
            counts |= {at: count} if fits(minutes[is_timed], owners[is_timed]) else {}
    return sorted(counts, key=counts.__getitem__)


def _is_mostly_numbers(table: Table, place: int) -> bool:
    if table.raw(place).dtype.is_numeric():
        return True
    present = (texts := table.column(place)).filter(~is_missing(texts))
    # Sizes and grades, such as `2XL` and `1A`, differ in what would be their unit.
    endings = present.str.extract(r"\d\s*(\p{L}+)$").drop_nulls()
    if 2 * len(endings) > len(present) and endings.n_unique() > 2:
        return False
    return 2 * int(looks_like_number(present).sum()) >= len(present)


def _described(table: Table, cells: Cells, place: int, odd: Mapping[str, float] | None) -> Column:
    """`odd` is None unless it is mostly numbers."""
    name, complaint = table.header[place], None
    if odd is not None:
        cells.faults = Faults(table.origin)
        typed = cells.typed(place, Feature(name, "real", 0, name))
        numbers, marks = without_marks(widened(typed.values))
        complaint = cells.faults.first()
        column = Column(name, numbers, [], len(table.cells) - len(numbers), complaint, typed.unit)
        if not complaint or cells.faults.are_slips():
            return replace(column, assumed=typed.assumed, odd={**odd, **marks})
    texts = table.column(place)
    lower = texts.str.to_lowercase()
    is_there = ~is_missing(texts)
    if not lower.filter(is_there).is_in([*TRUTH_WORDS, "0", "1"]).all():
        is_there |= lower.is_in(_NAMES_TOO)
    present: pl.Series = texts.filter(is_there)
    words = {fold(word): word for word in present.unique().sort(descending=True)}
    return Column(
        name, None, [words[k] for k in sorted(words)], len(texts) - len(present), complaint
    )
