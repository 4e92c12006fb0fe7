"""`read_log`, and the readers of a log's states or decisions alone.

Every log takes one path: typed rows, their order, what the rules derive, and then transitions.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask, Reals
from exid_rules.core.decimals import widened
from exid_rules.core.errors import ExidError, StateError, UnfilledError, counted, listing
from exid_rules.core.files import PathLike
from exid_rules.core.series import cut
from exid_rules.logs.assemble import ambiguities
from exid_rules.logs.assemble.account import account, headings
from exid_rules.logs.assemble.derived import Derived, derive, is_whole, picked
from exid_rules.logs.assemble.film import Film, moved_on
from exid_rules.logs.assemble.order import REPEATED, RowOrder, check_direction, sequence, unordered
from exid_rules.logs.assemble.overlaps import Tally, tallies
from exid_rules.logs.assemble.transitions import (
    HIDDEN,
    UNDECIDED,
    Links,
    link,
    require,
    require_states,
    undecided_rows,
)
from exid_rules.logs.digest import FileDigest
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import Decisions, Log, LogOptions, Origin, Situations, Unfilled
from exid_rules.logs.parse.checks import strike_impossible
from exid_rules.logs.parse.places import names_in, places_of
from exid_rules.logs.parse.roles import Purpose, Request, Role, request_for
from exid_rules.logs.parse.rows import Rows, series_of
from exid_rules.logs.parse.sheet import is_history
from exid_rules.logs.union import joined
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.actions import ActionSpace
from exid_rules.semantics.checker import unpictured
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Schema, fold
from exid_rules.semantics.states import exact_states

_RESULTS: tuple[Role, ...] = ("action", "outcome")
ReadT = TypeVar("ReadT", Log, Decisions, Situations)
_FEW_EPISODES, _BLOCKS, _SHORTEST_BLOCK = 20, 50, 20


@dataclass(frozen=True)
class Read:
    rows: Rows
    sequence: RowOrder
    derived: Derived
    kept: dict[str, list[str]]

    def tallies(self, program: Program) -> Iterator[Tally]:
        """For the windows of the states, and of what else has been worked out."""
        rows, series = self.rows, self.derived.series
        names = [feature.name for feature in program.schema.features]
        names += [c.feature.name for role in _RESULTS for c in rows.columns.get(role, ())]
        decisions, events = rows.origin.take(self.sequence.order), rows.among and rows.among.origin
        yield from tallies(series, names, decisions, events) if series else ()


def sources_of(given: Any, options: LogOptions) -> list[Source]:
    sources = [
        Source.of(each, options.sheet, options.encoding)
        for each in (given if isinstance(given, list | tuple) else [given])
    ]
    if not sources:
        raise ExidError("the list of a log's files is empty")
    return sources


def _typed_rows(
    given: Any, program: Program, request: Request, keep: Sequence[str]
) -> tuple[Rows, dict[str, list[str]]]:
    """Each reader imports what only its own formats need."""
    sources = sources_of(given, request.options)
    if program.schema.has_events:
        from exid_rules.logs.assemble.events import read_events
        from exid_rules.logs.parse.join import notes_for, parted

        ledgers, sources = parted(sources, request)
        rows, kept = read_events(sources, program, request, keep)
        if ledgers:
            rows.notes = notes_for(places_of(rows, rows.times, request.options), ledgers, rows)
        return rows, kept
    if sources[1:]:
        raise ExidError(
            f"{program.source.name} has no `decision when` line, so each file is a log of its "
            "own. Give one at a time"
        )
    kind = "arrays" if sources[0].holds_arrays else "table"
    rows, kept = import_module(f"exid_rules.logs.parse.from_{kind}").read_rows(
        sources[0], request, keep
    )
    return rows, kept


def read_all(
    given: Any,
    program: Program,
    options: LogOptions,
    purpose: Purpose,
    keep: Sequence[str] = (),
    is_placed: bool = False,
) -> Read:
    options = options.under(program)
    request, schema = request_for(program, options, purpose, is_placed), program.schema
    rows, kept = _typed_rows(given, program, request, keep)
    if not len(rows) and purpose != "states":
        raise ExidError(f"{rows.origin.name}: the log has no rows")
    rows.warnings += ambiguities.of_numbering(program, rows)
    strike_impossible(rows, program)
    rows.warnings += ambiguities.of_ranges(rows)
    if "step" in rows.columns:
        (steps,), said = rows.columns["step"], program.reading
        way = -1.0 if said.step_falls and options.step == said.options["step"] else 1.0
        rows.columns["step"] = [steps._replace(values=steps.values.astype(float) * way)]
    calendar = program.calendar
    if rows.times and len(rows) and not rows.times.has_clock and calendar & {"hour", "hours"}:
        rows.faults.settle(options)
        what = "`hour(time)`" if "hour" in calendar else "the budget's hour"
        raise ExidError(
            f"{rows.origin.name}: `{rows.times.column}` holds dates alone, so {what} would "
            f"always be 0. {rows.times.remedy}"
        )
    may_tie = program.has_cases and not (schema.every or is_history(program))
    ordered = sequence(rows, schema, may_tie) if request.is_ordered else unordered(len(rows))
    rows.warnings += ambiguities.of_time(rows, ordered, bool(calendar))
    if len(ordered.repeats) and purpose != "states":
        rows.skipped[REPEATED] = len(ordered.repeats)
        if program.has_cases and not rows.columns.keys() & {"episode", "step"}:
            ambiguities.of_repeats(rows, program, ordered.repeats)
    ambiguities.settle(rows, program)
    read = Read(rows, ordered, derive(program, rows, ordered, purpose), kept)
    if program.windows:
        decisions = rows.origin.take(ordered.order)
        for tally in read.tallies(program):
            rows.warnings += tally.warnings(decisions)
            rows.questions += tally.questions(decisions)
            if (unfinished := read.derived.unfinished) and not program.reading.is_lenient:
                unfinished.passes_log[tally.is_gone] = True
        ambiguities.settle(rows, program)
    rows.warnings = list(dict.fromkeys(rows.warnings))
    return read


def read_film(
    given: Any, program: Program, options: LogOptions, read: Callable[[Source, Program], ReadT]
) -> tuple[Film, Ints, ReadT]:
    """The frames, each row's stack of them, and what `read` makes of the log without them."""
    film, named = Film(sources_of(given, options)[0], program.schema), unpictured(program)
    found = read(film.source, named)
    ordered = read_all(film.source, named, options, "states", is_placed=True).sequence
    return film, film.stacks(ordered, found.origin), found


def _sound_rows(read: Read, program: Program, options: LogOptions, purpose: Purpose) -> Mask:
    """Which of the rows in order have no fault, for a reading that makes no transitions."""
    rows, ordered = read.rows, read.sequence
    if not ordered.is_sorted and program.schema.has_formula_states:
        rows.warnings += check_direction(rows, ordered.order, ~ordered.is_last)
    ambiguities.settle(rows, program)
    require_states(program, rows, ordered.order, read.derived, purpose == "states")
    rows.warnings += rows.faults.settle(options, can_drop_missing=purpose != "states")
    return ~(rows.faults.rows(blank=True) | rows.faults.rows(blank=False))[ordered.order]


def read_states(
    path: Any,
    program: Program,
    options: LogOptions,
    keep: Sequence[str] = (),
    warn: Callable[[Sequence[str]], None] | None = None,
) -> tuple[Origin, Reals, dict[str, list[str]]]:
    """A file's states in its own order, with the text of the columns to `keep`."""
    found = read_situations(path, program, options, keep, warn, is_placed=False)
    return found.origin, found.states, found.kept


def read_situations(
    path: Any,
    program: Program,
    options: LogOptions,
    keep: Sequence[str] = (),
    warn: Callable[[Sequence[str]], None] | None = None,
    is_placed: bool = True,
) -> Situations:
    if program.schema.reads_frames:
        film, stacks, found = read_film(
            path,
            program,
            options,
            lambda source, named: read_situations(source, named, options, keep, warn, is_placed),
        )
        return replace(found, states=film.states(stacks, found.states))
    read = read_all(path, program, options, "states", keep, is_placed)
    rows, ordered = read.rows, read.sequence
    sound = np.flatnonzero(_sound_rows(read, program, options, "states"))
    places = np.full(len(rows), -1)
    places[ordered.order[sound]] = sound
    # A repeated row is no step in the history, but it still gets its answer.
    places[ordered.repeats] = places[ordered.originals]
    answered = np.flatnonzero(places >= 0)
    origin = rows.origin.take(answered)
    try:
        states = exact_states(program.schema, picked(read.derived.states, places[answered]))
    except StateError as error:
        raise origin.located(error) from None
    if warn:
        warn(rows.warnings)

    def chosen(columns: Mapping[str, list[str]]) -> dict[str, list[str]]:
        return {name: [texts[at] for at in answered] for name, texts in columns.items()}

    steps, recorded = rows.single("step"), rows.columns.get("state", []) if is_placed else []
    whereabouts = places_of(rows, rows.times, options.under(program)) if is_placed else []
    done = {each.name: np.full(len(answered), np.nan) for each in program.space.variables}
    done |= {c.feature.name: widened(c.values[answered]) for c in rows.columns.get("action", ())}
    if program.budgets and read.derived.unfinished:
        is_open = read.derived.unfinished.passes_log[places[answered]]
        done = {name: np.where(is_open, np.nan, values) for name, values in done.items()}
    return Situations(
        origin,
        states,
        chosen(read.kept),
        {role: chosen(columns) for role, columns in rows.places.items()},
        [whereabouts[at] for at in answered] if is_placed else [],
        {each.feature.name: widened(each.values[answered]) for each in recorded},
        rows.times.minutes[answered] if rows.times else None,
        None if steps is None else steps[answered],
        np.asarray(~np.isnan([*done.values()]).all(axis=0)),
        rows.decimal,
        rows.times.wall[answered] if rows.times else None,
        done,
    )


def read_decisions(path: Any, program: Program, options: LogOptions) -> Decisions:
    if program.schema.reads_frames:
        film, stacks, found = read_film(
            path, program, options, lambda source, named: read_decisions(source, named, options)
        )
        return replace(found, states=film.states(stacks, found.states))
    read = read_all(path, program, options, "decisions")
    rows, order = read.rows, read.sequence.order
    undecided = undecided_rows(rows, read.sequence)
    if read.derived.unfinished:
        undecided |= read.derived.unfinished.passes_log
    require(rows, "action", order[~undecided])
    sound = _sound_rows(read, program, options, "decisions")
    is_hidden = sound & ~undecided & read.derived.is_hidden
    if not len(places := np.flatnonzero(sound & ~undecided & ~is_hidden)):
        raise ExidError(f"{rows.origin.name}: the log has no whole rows")
    places = places[order[places].argsort()]
    left_out = rows.faults.counts(read.sequence.repeats) | {
        UNDECIDED: int((sound & undecided).sum()),
        HIDDEN: int(is_hidden.sum()),
    }
    return Decisions(
        rows.origin.take(order[places]),
        _checked(program.schema, rows, order[places], picked(read.derived.states, places)),
        _actions(program.schema, rows, order[places]),
        added_up(rows.skipped, left_out),
        tuple(rows.warnings),
        account(rows),
    )


def with_results(read: Decisions, path: Any, program: Program, options: LogOptions) -> Decisions:
    """Its account then has all that training reads, such as outcomes, if the log has that."""
    if program.schema.reads_frames:
        return read
    try:
        return replace(read, account=account(read_all(path, program, options, "transitions").rows))
    except ExidError:
        return read


def added_up(*counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()))


def _checked(schema: Schema, rows: Rows, chosen: Ints, states: Reals) -> Reals:
    """A computed state may come out as what its declaration rules out."""
    try:
        return exact_states(schema, states) if schema.has_formula_states else states
    except StateError as error:
        raise rows.origin.error(chosen[error.row], error.cause) from None


def _actions(schema: Schema, rows: Rows, chosen: Ints) -> NDArray[np.int64] | Floats:
    columns = [picked(each.values, chosen) for each in rows.columns["action"]]
    return ActionSpace.of(schema).of_columns(columns)


def read_log(
    path: Any,
    rules: RuleSet,
    *,
    action: str | None = None,
    reward: str | None = None,
    cost: str | None = None,
    episode: str | None = None,
    step: str | None = None,
    last_row: Literal["cut-off", "terminal"] = "cut-off",
    drop_missing: bool = False,
    decimal: str | None = None,
    dates: str | None = None,
    timezone: str | None = None,
    sheet: str | None = None,
    bad_rows: PathLike | None = None,
    encoding: str | None = None,
) -> Log:
    """Read a file, a Minari dataset or a frame by the declarations of `rules`. See docs/logs.md.

    A list of them makes one log: joined by group and time if they hold events, and else end to end.
    """
    options = LogOptions(
        *(action, reward, cost, episode, last_row, drop_missing, decimal, step, dates, timezone),
        sheet=sheet,
        encoding=encoding,
        bad_rows=None if bad_rows is None else os.fspath(bad_rows),
    )
    if not isinstance(rules, RuleSet):
        raise TypeError("`rules` is what `exid_rules.load` returns")
    logs = _logs_in(path, rules.program, options)
    return joined([_read_log(each, rules.program, options) for each in logs])


def read_logs(paths: Sequence[Any], rules: RuleSet, **options: Any) -> list[Log]:
    """One for each file, unless they hold events, or the results of one pilot."""
    logs = _logs_in([*paths], rules.program, LogOptions(**options))
    return [read_log(each, rules, **options) for each in logs]


def _logs_in(given: Any, program: Program, options: LogOptions) -> Sequence[Any]:
    if not (isinstance(given, list | tuple) and given) or program.schema.has_events:
        return [given]
    if len(given) == 1 or program.schema.reads_frames:
        return given
    from exid_rules.logs.parse.join import gathered

    options = options.under(program)
    return gathered(sources_of(given, options), request_for(program, options, "transitions"))


def read_steps(given: Any, program: Program, options: LogOptions) -> Log:
    """For the study of effects. Unless one speaks of the reward, the log need not have any."""
    is_rewarded = any(effect.target == "reward" for effect in program.effects)
    return _read_log(given, program, options, "transitions" if is_rewarded else "table")


def read_filmed_log(given: Any, program: Program) -> tuple[Film, Ints, Log]:
    return read_film(given, program, LogOptions(), partial(_read_log, options=LogOptions()))


def _read_log(
    given: Any, program: Program, options: LogOptions, purpose: Purpose = "transitions"
) -> Log:
    if program.schema.reads_frames:
        film, stacks, log = read_film(
            given, program, options, partial(_read_log, options=options, purpose=purpose)
        )
        following = np.where(log.has_next[:, None], moved_on(stacks, log.next_states), stacks)
        return replace(
            log,
            schema=program.schema,
            states=(states := film.states(stacks, log.states)),
            exact_states=states,
            next_states=film.states(following, log.next_states),
        )
    options = options.under(program)
    file = FileDigest(*(s.path for own in sources_of(given, options) for s in (own, *own.results)))
    read = read_all(given, program, options, purpose)
    links = link(program, read.rows, read.sequence, read.derived, options)
    read.rows.warnings += read.rows.faults.settle(options)
    return _log(program.schema, read, links, options, file)


def _log(schema: Schema, read: Read, links: Links, options: LogOptions, file: FileDigest) -> Log:
    rows, derived, left_out = read.rows, read.derived, added_up(read.rows.skipped, links.left_out)
    if not len(links.places):
        reasons = listing(f"{counted(count, 'row')} {why}" for why, count in left_out.items())
        if rows.notes is not None and not left_out.get("with a bad value"):
            raise UnfilledError(
                f"{rows.origin.name}: it is too early, since no decision and its result are filled "
                f"in yet: {reasons}"
            )
        if left_out.get("with a missing value"):
            raise ExidError(
                f"{rows.origin.name}: no decision and its result are filled in yet: {reasons}"
            )
        raise ExidError(
            f"{rows.origin.name}: no row makes a transition: {reasons}. Steps count up by 1 within "
            "an episode; if each row is a whole episode, add `ends if true` to the rules"
        )
    order = read.sequence.order
    chosen = links.places if is_whole(order, len(rows)) else order[links.places]
    actions, groups = _actions(schema, rows, chosen), rows.single("group")
    propensities = _propensities(schema, rows, chosen, actions)
    rewards = np.zeros(len(order)) if derived.rewards is None else derived.rewards
    is_series = rows.times and not links.any_end and links.episodes[-1] < _FEW_EPISODES
    if rows.times and derived.next_states is None:
        steps = links.places[links.has_next]
        rows.warnings += ambiguities.of_silences(schema, rows, read.sequence.order, steps)
    states, names = _checked(schema, rows, chosen, links.states), rows.single("episode")
    is_named = names is not None and fold(rows.name("episode")) != "episode"
    notes, unfilled = _pilots_notes(rows, read.sequence)
    return Log(
        schema=schema,
        origin=rows.origin.take(chosen),
        states=states.astype(np.float32, copy=False),
        exact_states=states,
        actions=actions,
        rewards=rewards.astype(np.float32)[links.places] * (-1 if options.cost else 1),
        next_states=links.next_states,
        terminated=links.terminated,
        episodes=_in_blocks(links.episodes) if is_series else links.episodes,
        series=links.episodes if is_series else None,
        propensities=propensities,
        trusts_row_order=not read.sequence.is_sorted and derived.next_states is None,
        rows_read=len(chosen) + sum(left_out.values()),
        left_out=left_out,
        warnings=(*rows.warnings, *_warnings(schema, rows, links, actions)),
        options=options,
        file=file,
        outcomes=widened(rows.block("outcome").take(chosen, axis=0)),
        has_next=links.has_next,
        carried=derived.carried.take(links.places, axis=0),
        groups=None if groups is None else groups[chosen].astype(int),
        group_names={} if groups is None else rows.columns["group"][0].names(),
        identifiers=None if names is None else names[chosen].astype(int),
        identifier_names=rows.columns["episode"][0].names() if is_named else None,
        minutes=rows.times.minutes[chosen] if rows.times else None,
        wall=rows.times.wall[chosen] if rows.times else None,
        sources=1 + int(np.count_nonzero(np.diff(picked(series_of(rows), order)))),
        notes=None if notes is None else notes[chosen],
        unfilled=unfilled,
        blanks=_blanks(rows) if options.drop_missing else {},
        lengths=_step_minutes(schema, read, links) / per if (per := schema.discount_per) else None,
        headings=headings(rows),
        timelines=derived.history[:1] if derived.history else (),
        moments=derived.history[1][links.places] if derived.history else None,
    )


def _pilots_notes(rows: Rows, order: RowOrder) -> tuple[NDArray[np.str_] | None, list[Unfilled]]:
    if rows.notes is None:
        return None, []
    notes = np.c_[rows.notes, names_in(rows, "group" if "group" in rows.columns else "episode")]
    is_lost = (rows.faults.rows(blank=True) | rows.faults.rows(blank=False)) & (notes[:, 0] != "")
    is_lost[order.repeats] = False
    lost = np.flatnonzero(is_lost)
    lacks_action = np.asarray(np.isnan(rows.block("action")[lost]).any(axis=1))
    return notes, [Unfilled(rows.origin.take(lost), notes[lost], lacks_action)]


def _step_minutes(schema: Schema, read: Read, links: Links) -> Doubles:
    """How long each transition took. One that leads to no later row is as long as is usual."""
    assert read.rows.times
    gaps = np.diff(read.rows.times.minutes[read.sequence.order], append=np.nan)
    gaps = np.where(np.append(read.sequence.begins[1:], True), np.nan, gaps)[links.places]
    usual = schema.every or (schema.discount_per if np.isnan(gaps).all() else np.nanmedian(gaps))
    return np.where(np.isnan(gaps), usual or 0.0, gaps)


def _blanks(rows: Rows) -> dict[str, int]:
    needed = (each for each in rows.columns.get("state", ()) if not each.feature.optional)
    return added_up({each.feature.name: int(np.isnan(each.values).sum()) for each in needed})


def _in_blocks(episodes: Ints) -> Ints:
    """A series that never ends has too few episodes to split or resample, so blocks stand in."""
    lengths = np.bincount(episodes)
    return cut(lengths, -(-lengths // max(_SHORTEST_BLOCK, len(episodes) // _BLOCKS)))


def _propensities(schema: Schema, rows: Rows, chosen: Ints, actions: NDArray[Any]) -> Floats | None:
    if (chances := rows.single("propensity")) is None:
        return None
    name = rows.name("propensity")
    if schema.actions and (warning := ambiguities.misfit(name, chances[chosen], actions, schema)):
        rows.warnings.append(warning)
        return None
    return chances[chosen].astype(np.float32)


def _warnings(schema: Schema, rows: Rows, links: Links, actions: NDArray[Any]) -> list[str]:
    warnings = []
    splitting = {"episode", "group", "terminated", "truncated"} & rows.columns.keys()
    if not (splitting or rows.times or (links.any_end and links.episodes[-1])):
        reading = (
            "an episode ends wherever `step` falls" if links.episodes[-1] else "it is one episode"
        )
        warnings.append(
            f"the log has no `episode`, `terminated` or `truncated` column, so {reading}. "
            "`--episode` names a column that tells episodes apart"
        )
    if unseen := [f"`{x.name}`" for at, x in enumerate(schema.actions) if at not in actions]:
        warnings.append(
            f"the log never shows {listing(unseen, 'or')}, so only the rules speak for it"
        )
    return warnings
