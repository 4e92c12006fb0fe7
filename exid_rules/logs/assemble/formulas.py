"""Works out what the rules compute from a log's rows: states, the reward and endings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exid_rules.backends.gaps import known_states
from exid_rules.backends.history import Series
from exid_rules.backends.windows import Events
from exid_rules.core.arrays import Doubles, Mask
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.terms import Variable


@dataclass(frozen=True)
class Timeline:
    """Rows in order of time. The state after a row is the next row's, unless that one `begins`."""

    columns: Mapping[str, Doubles]
    """By declared name: recorded states, outcomes, and `action` or each component."""
    begins: Mask
    """Where an unbroken stretch starts, and no row is the previous one."""
    minutes: Doubles
    """Since 1970, or zeros if the rules have no `time` line."""
    wall: Doubles
    """The same on the local clock."""
    series: Doubles
    """A rising number for each run of rows that memory may span."""
    missing: Doubles
    """How many rows its series lacks just before this one."""
    events: Events | None = None


class Unfinished(NamedTuple):
    """The rows with a window ahead that the log does not show to its end."""

    passes_log: Mask
    passes_series: Mask
    """That is no loss if the series ended, rather than stopped."""


class Computed:
    """Each result has one entry for each row of the timeline, and NaN for what is unknown."""

    def __init__(self, program: Program, timeline: Timeline) -> None:
        self._program, self._timeline = program, timeline

    @cached_property
    def series(self) -> Series:
        line = self._timeline
        return Series(
            self._program,
            line.columns,
            line.begins,
            line.minutes,
            line.wall,
            line.series,
            line.missing,
            line.events,
        )

    def states(self) -> tuple[Doubles, Mask]:
        """(rows, schema.size) with the flags of optional states, and where a gap hides another."""
        return known_states(self.series)

    def result(self, feature: Feature) -> Doubles:
        """Of the action's or an outcome's formula."""
        return self.series.evaluate(Variable(feature)).astype(float)

    def unfinished(self, features: Iterable[Feature]) -> Unfinished:
        masks = np.zeros((2, len(self._timeline.begins)), bool)
        spans, windows = self.series.spans, self._program.windows
        for window in (w for f in features for w in windows.get(f.name, ()) if w.reach.is_forward):
            masks |= [spans.passes_log(window), spans.passes_series(window)]
        return Unfinished(*masks)

    def rewards(self) -> Doubles:
        """For rules with a `reward` line."""
        assert self._program.reward
        return self.series.evaluate(self._program.reward.value).astype(float)

    def ends(self) -> Mask:
        """Where an `ends if` line that reads more than states holds."""
        ends = np.zeros(len(self._timeline.begins), bool)
        for ending in self._program.endings:
            if ending.of_states is None:
                ends |= self.series.evaluate(ending.condition) == 1
        return ends

    def carried(self) -> Doubles:
        """(rows, m): what is remembered on reaching each row, from which a simulation can go on."""
        return self.series.carried()
