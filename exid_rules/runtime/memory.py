"""`Memory`: states from one observation at a time, by the mechanism that reads a log."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, cast
from zoneinfo import ZoneInfo

import numpy as np

from exid_rules.backends.gaps import limited_memories
from exid_rules.backends.history import Clock, Column, RowBatch, is_outage, rows_missing
from exid_rules.backends.windows import Events
from exid_rules.core.arrays import Doubles, Reals
from exid_rules.core.errors import ExidError, StateError, closest
from exid_rules.runtime.recent_rows import BEGINS, MINUTES, MISSING, WALL, Recollection
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.checker import unpictured
from exid_rules.semantics.pictures import Bytes
from exid_rules.semantics.schema import Feature, fold
from exid_rules.semantics.states import (
    as_float,
    check_values,
    exact_states,
    read_word,
    readings,
    with_picture,
)
from exid_rules.semantics.terms import raw_name, reads

_EPOCH = datetime(1970, 1, 1)


def _as_columns(row: Mapping[str, float]) -> dict[str, Column]:
    return {name: np.array([value], float) for name, value in row.items()}


class Memory:
    """Turns one observation or event at a time into the state that a policy takes.

    Use one for each episode or, for a log of events, for each group.
    """

    def __init__(self, rules: RuleSet) -> None:
        self._whole = rules.schema
        self._program = unpictured(rules.program) if rules.schema.reads_frames else rules.program
        declared = *rules.schema.features, *rules.schema.outcomes, *rules.schema.columns
        self._known = {fold(name) for each in declared for name in (each.name, each.column)}
        self._raw = {fold(name) for c in rules.schema.columns for name in (c.name, c.column)}
        self.reset()

    def reset(self) -> None:
        """Forget everything, as at the start of an episode."""
        self._last: tuple[dict[str, Column], Doubles] | None = None
        program = self._program
        # What missing rows could have held is worked out from the rows around them.
        needs_rows = program.needs_rows or (program.schema.every and limited_memories(program))
        self._rows = Recollection(program) if needs_rows else None
        self._decided_at: Clock | None = None
        self._stack: Bytes | None = None
        self._results: dict[str, float] = {}
        self._now, self._seen_now = -np.inf, set[str]()

    def observe(
        self,
        observation: Any,
        *,
        time: datetime | None = None,
        last_action: Any = None,
        last_outcomes: Mapping[str, Any] | None = None,
    ) -> Reals:
        """A (1, states) array, with NaN for what is missing. An event that is no decision gives
        one with no rows.

        `last_action` is what was really done at the last decision, and `last_outcomes` what came of
        it. They are needed where a state remembers them, and no formula gives them. `observation`
        maps names to values, or is a picture.
        """
        picture = self._whole.picture
        if picture and not self._whole.reads_frames and not hasattr(observation, "keys"):
            return exact_states(self._whole, np.asarray(observation)[None])
        if not (picture and self._whole.reads_frames):
            return self._observe(observation, time, last_action, last_outcomes)
        try:
            [frames] = picture.frames_in(np.asarray(observation)[None])
        except StateError as error:
            raise ExidError(error.cause) from None
        shown = {name: v[0] for name, v in readings(self._whole, frames[-1:]).items()}
        before = self._decided_at
        named = self._observe({"obs_0": 0} | shown, time, last_action, last_outcomes)
        assert self._decided_at
        # An episode's first frame stands in for those before it.
        earlier = frames[:1].repeat(picture.stack, axis=0)
        if before and not is_outage(self._whole, self._decided_at.minutes - before.minutes):
            earlier = cast(Bytes, self._stack)
        self._stack = np.concatenate([earlier, frames])[-picture.stack :]
        return with_picture(self._whole, self._stack[None], named)

    def _observe(
        self,
        observation: Mapping[str, Any],
        time: datetime | None,
        last_action: Any,
        last_outcomes: Mapping[str, Any] | None,
    ) -> Reals:
        schema, clock = self._program.schema, self._clock(time)
        now = float(clock.minutes[0])
        if schema.time is not None and (now < self._now if schema.has_events else now <= self._now):
            raise ExidError(
                f"the time {time} is not after the last one. If the clocks changed, give its zone"
            )
        row = self._columns(observation) | {MINUTES: now, WALL: float(clock.wall[0])}
        results = self._results | self._decided(last_action) | self._outcomes(last_outcomes)
        others = sorted(
            (fold(k), str(v)) for k, v in observation.items() if fold(k) not in self._raw
        )
        seen, cells = self._seen_now if now == self._now else set(), repr((row, others))
        state: Reals = np.zeros((0, schema.given_size))
        is_repeat = schema.has_events and not schema.keeps_repeats and cells in seen
        is_skipped = self._is_skipped(observation, row)
        if self._rows and not is_skipped:
            self._rows.check(row, is_repeat)
        if not (is_repeat or is_skipped):
            if self._rows and not self._rows.is_decision(row):
                self._rows.add(row, is_decision=False)
            else:
                row |= self._read(observation, schema.recorded)
                state, results = self._state(row, clock, results), {}
        seen.add(cells)
        self._now, self._seen_now, self._results = now, seen, results
        return state

    def _is_skipped(self, observation: Mapping[str, Any], row: Mapping[str, float]) -> bool:
        """What is not known yet, such as the action, skips nothing."""
        if (condition := self._program.skip) is None:
            return False
        read = reads(condition)
        cells = {
            **row,
            **self._read(observation, [f for f in self._whole.recorded if f.name in read]),
        }
        rows = {name: np.array([cells.get(name, np.nan), cells.get(name, 0)]) for name in read}
        clock = np.full(2, row[WALL])
        return bool((Events(rows, clock, clock, clock).evaluate(condition) == 1).all())

    def _state(self, row: dict[str, float], clock: Clock, results: dict[str, float]) -> Reals:
        program, schema, before = self._program, self._program.schema, self._decided_at
        gap = clock.minutes - (before or clock).minutes
        begins, missing = before is None or is_outage(schema, gap)[0], rows_missing(schema, gap)[0]
        if before is not None:
            self._require(results)
        if self._rows:
            self._rows.note(results)
            self._rows.add(row | {BEGINS: begins, MISSING: missing}, is_decision=True)
            state = self._checked(self._rows.state(), self._rows.take_back)
        else:
            step = RowBatch.first(program, _as_columns(row), clock)
            if before is not None and self._last:
                blanks = (f.name for f in (*program.space.variables, *schema.outcomes))
                columns = self._last[0] | _as_columns(dict.fromkeys(blanks, np.nan) | results)
                clock = clock._replace(steps=before.steps + 1 + missing // 1)
                earlier = RowBatch(program, columns, self._last[1], settled=True, real=np.float64)
                step = earlier.then(_as_columns(row), clock, begins)
            state = self._checked(step.states())
            self._last = {f.name: state[:, f.index].copy() for f in schema.entries}, step.carried()
        self._decided_at = clock
        for feature in schema.features:
            if (flag := schema.absence_flags.get(feature.name)) and state[0, flag.index]:
                state[0, feature.index] = np.nan
        return state[:, : schema.given_size]

    def _checked(self, states: Doubles, undo: Callable[[], None] = lambda: None) -> Reals:
        try:
            return exact_states(self._program.schema, states)
        except StateError as error:
            undo()
            raise ExidError(error.cause) from None

    def _require(self, results: Mapping[str, float]) -> None:
        lacking = self._program.remembered - results.keys()
        if any(variable.name in lacking for variable in self._program.space.variables):
            raise ExidError("a state remembers the action, so `observe` needs `last_action`")
        for outcome in (each for each in self._program.schema.outcomes if each.name in lacking):
            raise ExidError(
                f"a state remembers `{outcome.name}`, so `observe` needs it in `last_outcomes`"
            )

    def _columns(self, observation: Mapping[str, Any]) -> dict[str, float]:
        """One that an event does not name has no value, as in a file that lacks it."""
        columns, given = self._program.schema.columns, set(map(fold, observation))
        values = self._read(observation, columns)
        for column in columns if self._program.schema.has_events else ():
            is_named = given & {fold(column.name), fold(column.column)}
            if is_named and np.isnan(values[column.name]) and not column.optional:
                raise ExidError(f"`{column.column}` is missing")
        return {raw_name(column): values[column.name] for column in columns}

    def _outcomes(self, given: Mapping[str, Any] | None) -> dict[str, float]:
        names = set(map(fold, given or ()))
        recorded = (each for each in self._program.schema.outcomes if not each.gathered)
        named = [each for each in recorded if names & {fold(each.name), fold(each.column)}]
        return self._read(given or {}, named)

    def _read(
        self, observation: Mapping[str, Any], features: Sequence[Feature]
    ) -> dict[str, float]:
        given, row = {fold(key): value for key, value in observation.items()}, {}
        for feature in features:
            if not (spellings := {fold(feature.column), fold(feature.name)}) & given.keys():
                for stranger in given.keys() - self._known:
                    if closest(stranger, spellings):
                        raise ExidError(
                            f"there is no `{feature.name}`. Is it `{stranger}`? If not, give None"
                        )
            cell = given.get(fold(feature.column), given.get(fold(feature.name)))
            text, words = "" if cell is None else str(cell), self._program.reading.words_of(feature)
            value = words.get(fold(text), read_word(feature, text))
            numbers = {as_float(word): meaning for word, meaning in words.items()}
            if value is None:
                raise ExidError(f"`{feature.column}` cannot be {cell!r}")
            row[feature.name] = numbers.get(value, value)
        if row:
            numbered = (replace(each, index=at) for at, each in enumerate(features))
            check_values(numbered, np.array([[*row.values()]], float), allow_missing=True)
        return row

    def _clock(self, time: datetime | None) -> Clock:
        if self._program.schema.time is None:
            return Clock(*np.zeros((4, 1)))
        if not isinstance(time, datetime):
            raise ExidError("the rules have a `time` line, so `observe` needs `time`, a datetime")
        if zone := self._program.reading.options.get("timezone"):
            local = ZoneInfo(zone)
            time = time.astimezone(local) if time.tzinfo else time.replace(tzinfo=local)
        elif (
            time.tzname() == "UTC"
            and self._program.calendar
            and not self._program.reading.is_lenient
        ):
            raise ExidError(
                "the time is in UTC, and the rules read the local clock. Give a local time, or "
                'name the zone on the `time` line, as in `zone "Europe/London"`'
            )
        wall, offset = time.replace(tzinfo=None) - _EPOCH, time.utcoffset()
        minutes = (wall - offset if offset else wall).total_seconds() / 60
        return Clock(*np.array([[0], [minutes], [wall.total_seconds() / 60], [0]]))

    def _decided(self, action: Any) -> dict[str, float]:
        schema = self._program.schema
        names = [variable.name for variable in self._program.space.variables]
        if action is None:
            return {}
        codes = {label.name: label.code for label in schema.actions}
        values = [codes.get(value, value) for value in np.ravel(action).tolist()]
        if len(values) != len(names) or not all(
            v in codes.values() if codes else not isinstance(v, str) for v in values
        ):
            raise ExidError(f"{action!r} is not an action of these rules")
        return dict(zip(names, values, strict=True))
