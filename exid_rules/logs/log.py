"""How a log is to be read, and what comes of reading it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask, Reals
from exid_rules.core.errors import ExidError, StateError, listing
from exid_rules.core.privacy import FEWEST_OWNERS
from exid_rules.logs.digest import FileDigest
from exid_rules.semantics.functions import NEGATE
from exid_rules.semantics.program import Program
from exid_rules.semantics.reading_lines import objection
from exid_rules.semantics.schema import Schema, fold
from exid_rules.semantics.terms import Call, Variable

# What `act --record` notes of each decision, and `monitor` reads back.
PILOT_COLUMNS = ("arm", "chance", "block", "explored", "action_chance", "run", "recorded_at")
DECISION_ID = "decision_id"
POLICY, USUAL = "policy", "usual"
NAME_THE_ZONE = (
    'Name the local zone on the `time` line, as in `zone "Europe/London"`, or with `--timezone`'
)
# Fewer leave too little to split or resample.
_FEWEST_NAMES = 8


@dataclass(frozen=True)
class LogOptions:
    """How to read a log. A run remembers them."""

    action: str | None = None
    reward: str | None = None
    cost: str | None = None
    episode: str | None = None
    last_row: Literal["cut-off", "terminal"] = "cut-off"
    drop_missing: bool = False
    decimal: str | None = None
    step: str | None = None
    dates: str | None = None
    timezone: str | None = None
    sheet: str | None = None
    bad_rows: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.reward and self.cost:
            raise ExidError("give a reward column or a cost column, not both")
        if self.last_row not in {"cut-off", "terminal"}:
            raise ExidError(f"the last row is `cut-off` or `terminal`, not {self.last_row!r}")
        for option, value in vars(self).items():
            if value and (cause := objection(option, value)):
                raise ExidError(cause)

    def under(self, program: Program) -> "LogOptions":
        """With what the rule file's lines say, wherever these say nothing."""
        given = {name for name, value in vars(self).items() if value is not None}
        given |= {"reward"} if self.cost else set()
        said: dict[str, Any] = {n: v for n, v in program.reading.options.items() if n not in given}
        # `init` writes a cost as a `reward` line, and the same flag may be given again.
        value = program.reward and program.reward.value
        if self.cost and isinstance(value, Call) and value.function is NEGATE:
            (cost,) = value.arguments
            if isinstance(cost, Variable) and fold(cost.feature.column) == fold(self.cost):
                said["cost"] = None
        return replace(self, **said)


@dataclass(frozen=True)
class Origin:
    """Where rows came from: a table's count from 1 as in a spreadsheet, an archive's from 0."""

    name: str
    rows: Ints
    names: tuple[str, ...] = ()
    files: Ints | None = None
    """Where several files make one log: each row's place among their `names`."""

    @classmethod
    def of_several(cls, parts: Sequence["Origin"]) -> "Origin":
        if len(parts) == 1:
            return parts[0]
        names: tuple[str, ...] = ()
        places = []
        for part in parts:
            places.append(len(names) + (0 * part.rows if part.files is None else part.files))
            names += part.names or (part.name,)
        files = np.concatenate(places)
        return cls(listing(names), np.concatenate([part.rows for part in parts]), names, files)

    def take(self, indices: Ints) -> "Origin":
        files = None if self.files is None else self.files[indices]
        return replace(self, rows=self.rows[indices], files=files)

    def file(self, index: int) -> str:
        return self.name if self.files is None else self.names[self.files[index]]

    def place(self, index: int) -> str:
        """The row, and its file if there are several."""
        return f"row {self.rows[index]}" + (
            f" of {self.file(index)}" if self.files is not None else ""
        )

    def error(self, index: int, cause: str) -> ExidError:
        return ExidError(f"{self.file(index)}, row {self.rows[index]}: {cause}")

    def located(self, error: StateError) -> ExidError:
        return self.error(error.row, error.cause)


@dataclass(frozen=True)
class Understood:
    """How one column was read, in words."""

    column: str
    role: str
    type: str
    unit: str
    range: str
    missing: int
    assumed: str


@dataclass(frozen=True)
class Decisions:
    """Every row's state and action, in the file's order. Actions are as in a `Log`."""

    origin: Origin
    states: Reals
    actions: NDArray[np.int64] | Floats
    left_out: Mapping[str, int]
    warnings: tuple[str, ...] = ()
    account: Sequence[Understood] = ()


class Place(NamedTuple):
    """Where and when a decision was made, in one spelling. A part that the file lacks is empty."""

    group: str
    episode: str
    step: str
    time: str


class Unfilled(NamedTuple):
    """The rows that have an arm, and were left out for a blank or bad cell."""

    origin: Origin
    notes: NDArray[np.str_]
    lacks_action: Mask


@dataclass(frozen=True)
class Situations:
    """States to act on, in the file's order, with all that makes each a row of a later log."""

    origin: Origin
    states: Reals
    kept: dict[str, list[str]]
    places: dict[str, dict[str, list[str]]]
    """The text of the group, episode, step and time that the file has: by role, then by column."""
    whereabouts: Sequence[Place]
    """The same for each row, if those were asked for."""
    readings: dict[str, Doubles]
    """Each recorded state, by name, before any value is carried."""
    minutes: Doubles | None
    steps: Doubles | None
    is_past: Mask
    """Where a history already has the action."""
    decimal: str
    """The file's decimal mark."""
    wall: Doubles | None
    """`minutes`, on the local clock."""
    done: dict[str, Doubles]
    """What the history shows of the action, by variable, as expressions read it. NaN is unknown."""


@dataclass(frozen=True, repr=False)
class Log:
    """Transitions, in order of episode and step."""

    schema: Schema
    origin: Origin
    states: Floats
    exact_states: Reals
    """The same with all of the file's digits, for the rules to decide on."""
    actions: NDArray[np.int64] | Floats
    """Positions among the declared actions; for numeric actions, (n, components) values."""
    rewards: Floats
    next_states: Floats
    """A copy of the state where the transition is terminal and the file gives none."""
    terminated: Mask
    episodes: Ints
    propensities: Floats | None
    trusts_row_order: bool
    """Whether only the file's order says which row follows which."""
    rows_read: int
    left_out: Mapping[str, int]
    """How many rows made no transition, by reason. With the transitions, they make `rows_read`."""
    warnings: tuple[str, ...]
    options: LogOptions
    file: FileDigest
    outcomes: Doubles
    """(n, outcomes), in the schema's order. NaN is missing."""
    has_next: Mask
    """False where the transition is terminal and the file gives no next state."""
    carried: Doubles
    """(n, m): what computed states remember on reaching each row. Only they can read it."""
    groups: Ints | None = None
    group_names: Mapping[int, str] = field(default_factory=dict)
    """By which a group is known in another log. They are never stored."""
    minutes: Doubles | None = None
    """Each row's time since 1970, if the rules have a `time` line."""
    wall: Doubles | None = None
    """The same on the local clock."""
    series: Ints | None = None
    """If `episodes` are blocks of long series, the series that each transition is in."""
    sources: int = 1
    """How many groups or episodes the file names, whatever gaps or blocks cut them up."""
    notes: NDArray[np.str_] | None = None
    """Text, if the table has an `arm` column: `PILOT_COLUMNS`, which are empty where it lacks them,
    and then the name of the row's group or else its episode."""
    unfilled: Sequence[Unfilled] = ()
    blanks: Mapping[str, int] = field(default_factory=dict)
    """By state, the rows that `drop_missing` left out for want of it."""
    lengths: Doubles | None = None
    """Under `discount ... per`: how many of that time each step took."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """By declared name: the column's heading in the file, with its unit if the cells have one."""
    identifiers: Ints | None = None
    """A number for each value of the `episode` column, however gaps or endings cut its rows up."""
    identifier_names: Mapping[int, str] | None = None
    """As `group_names`. None for a plain `episode` column, which each log may count afresh."""
    timelines: Sequence[Any] = ()
    """For rules with traits: each file's `Timeline`, from which to work out other estimates."""
    moments: Ints | None = None
    """Each transition's place on those, end to end."""

    @property
    def owners(self) -> Ints:
        """Whose each row is, from 0. With too few owners to hide among, each row stands for one."""
        for names in self.groups, self.identifiers, self.episodes:
            if names is not None and len(found := np.unique(names)) >= FEWEST_OWNERS:
                return found.searchsorted(names)
        return np.arange(len(self))

    @property
    def units(self) -> Ints:
        """What stays together in a split or a resample: a group, or else all the rows under one
        name in the `episode` column. Where those are a few long series, their parts stand in."""
        if self.groups is not None:
            return np.unique(self.groups, return_inverse=True)[1]
        if self.identifiers is not None and self.series is None:
            names, units = np.unique(self.identifiers, return_inverse=True)
            if len(names) >= _FEWEST_NAMES:
                return units
        return self.episodes

    def note(self, name: str) -> NDArray[np.str_]:
        """One of `PILOT_COLUMNS`."""
        if self.notes is None:
            return np.full(len(self), "")
        return self.notes[:, PILOT_COLUMNS.index(name)]

    def __len__(self) -> int:
        return len(self.rewards)

    def take(self, rows: Ints, reason: str) -> "Log":
        """These transitions, in rising order. `reason` accounts for the others."""
        arrays: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        arrays["episodes"] = np.unique(arrays["episodes"], return_inverse=True)[1]
        dropped = {reason: len(self) - len(rows)} if len(rows) < len(self) else {}
        origin = self.origin.take(rows)
        return replace(self, origin=origin, left_out={**self.left_out, **dropped}, **arrays)

    def __repr__(self) -> str:
        return f"<Log {self.origin.name}: {len(self)} transitions from {self.rows_read} rows>"
