"""A log's rows as typed columns, in the file's order: what every format is read into."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.windows import Events
from exid_rules.core.arrays import Doubles, Ints, Reals
from exid_rules.core.decimals import widened
from exid_rules.logs.log import Origin
from exid_rules.logs.parse.faults import Faults
from exid_rules.logs.parse.roles import Role
from exid_rules.semantics.schema import Feature


class Typed(NamedTuple):
    """One column. `feature.column` is the file's name for it."""

    feature: Feature
    values: Doubles
    """NaN where a cell is missing or bad."""
    unit: str = ""
    assumed: str = ""
    """What was taken for granted in reading it."""
    holds_codes: bool = False
    """Whether a table gives names by their numbers."""
    doubt: str = ""
    """A warning about it."""
    if_blank: str = ""
    """Why a formula may have given no value."""
    names: Callable[[], Mapping[int, str]] = dict
    """For identifiers: what each number stands for, unless that is itself."""


class Times(NamedTuple):
    column: str
    minutes: Doubles
    """Since 1970. NaN where a cell is missing or bad."""
    wall: Doubles
    """On the local clock."""
    assumed: str
    has_clock: bool = True
    is_in_utc: bool = False
    remedy: str = ""
    """How to give a clock to dates that have none."""
    order: str | None = None
    """The word of the `time` line that would give this reading, where there could be another."""


class Stamps(NamedTuple):
    """What may be times, though no line says so. Few of them are ever parsed."""

    line: str
    """The line that would declare them."""
    hashes: Callable[[], NDArray[np.uint64]]
    readings: Callable[[Ints], list[Doubles]]
    """Numbers that put these rows in order, for each way that they can be read, if any."""


class EventLog(NamedTuple):
    """The rows that decisions were picked from."""

    events: Events
    origin: Origin
    """Of the events, in their order."""
    series: Doubles
    """That of each decision."""
    columns: list[Typed]
    """In the files' order."""


@dataclass
class Rows:
    faults: Faults
    columns: dict[Role, list[Typed]] = field(default_factory=dict)
    times: Times | None = None
    stamps: list[Stamps] = field(default_factory=list)
    counters: list[Stamps] = field(default_factory=list)
    """Columns such as `day`, which may count the steps."""
    glanced: list[Typed] = field(default_factory=list)
    """Columns that are read only for what they can warn of."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The file's other rows, by class."""
    warnings: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    """What the file leaves open, each with the line that would settle it."""
    blocks: dict[Role, NDArray[Any]] = field(default_factory=dict)
    """A role's columns side by side, where the file holds them so. They share its memory."""
    places: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """See `Situations`."""
    notes: NDArray[np.str_] | None = None
    """See `Log`."""
    among: EventLog | None = None
    decimal: str = "."

    @property
    def origin(self) -> Origin:
        return self.faults.origin

    def __len__(self) -> int:
        return len(self.origin.rows)

    def single(self, role: Role) -> Doubles | None:
        return self.columns[role][0].values if self.columns.get(role) else None

    def name(self, role: Role) -> str:
        return self.columns[role][0].feature.column

    def block(self, role: Role) -> Reals:
        """(rows, columns), in doubles unless the file holds them all in float32."""
        if role in self.blocks:
            return self.blocks[role]
        columns = [each.values for each in self.columns.get(role, [])]
        if not columns:
            return np.zeros((len(self), 0))
        is_narrow = all(each.dtype == np.float32 for each in columns)
        return np.ascontiguousarray(
            np.array(columns if is_narrow else list(map(widened, columns))).T
        )


def series_of(rows: Rows) -> Doubles:
    """A number for each group and episode, or NaN."""
    episodes, groups = rows.single("episode"), rows.single("group")
    if episodes is None or groups is None:
        return next((ids for ids in (episodes, groups) if ids is not None), np.zeros(len(rows)))
    return groups * (np.fmax.reduce(episodes, initial=0) + 1) + episodes
