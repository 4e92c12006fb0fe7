"""A log's rows as typed columns, in the file's order: what every format is read into."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.windows import Events
from exid_rules.core.arrays import Doubles, Ints
from exid_rules.logs.faults import Faults
from exid_rules.logs.log import Origin
from exid_rules.logs.roles import Role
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


class Stamps(NamedTuple):
    """What may be times, though no line says so. Few of them are ever parsed."""

    line: str
    """The line that would declare them."""
    hashes: NDArray[np.uint64]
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
    glanced: list[Typed] = field(default_factory=list)
    """Columns that are read only for what they can warn of."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The file's other rows, by class."""
    warnings: list[str] = field(default_factory=list)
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

    def block(self, role: Role, kind: Any = np.float64) -> NDArray[Any]:
        """(rows, columns)"""
        if role in self.blocks:
            return self.blocks[role].astype(kind)
        columns = self.columns.get(role, [])
        block = np.empty((len(columns), len(self)), kind)
        for place, column in zip(block, columns, strict=True):
            place[:] = column.values
        return np.ascontiguousarray(block.T)
