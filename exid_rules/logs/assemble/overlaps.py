"""Accounts for the rows that windows count twice, pass over, or cannot read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exid_rules.backends.history import Extent, Series
from exid_rules.backends.windows import Events, undecided, within
from exid_rules.core.arrays import Ints, Mask
from exid_rules.core.errors import counted
from exid_rules.logs.log import Origin
from exid_rules.semantics.terms import Window

# A series with this many decisions has a rhythm, and a silence so many times its longest breaks it.
_FEWEST_DECISIONS, _LONG_SILENCE = 3, 3
# Its longest is taken to be no shorter than this share of the whole log's silences.
_USUAL_SILENCES = 0.99
# So few decisions change little either way, and are left out with no question.
_FEW_GONE = 0.02


@dataclass(frozen=True)
class Tally:
    """One window of the formula for `owner`."""

    owner: str
    window: Window
    extent: Extent
    origin: Origin
    """Of the rows that it runs over."""
    series: Series

    def holders(self, starts: Ints, ends: Ints) -> Ints:
        """For each row, how many of these runs hold it."""
        size = len(self.extent.values) + 1
        changes = np.bincount(starts, minlength=size) - np.bincount(ends, minlength=size)
        return changes.cumsum()[:-1]

    @cached_property
    def counts(self) -> Mask:
        return np.isfinite(self.extent.values)

    @cached_property
    def _meets(self) -> tuple[Mask, Mask]:
        """The bad rows that might have counted, and the sound ones that lack only a value."""
        rows = self.extent.rows
        meets = rows.evaluate(self.window.where)
        is_bad = rows.is_bad if isinstance(rows, Events) else np.zeros(rows.count, bool)
        # With no condition to meet, a row with no value is just another kind of row.
        is_asked = (meets == 1) & (len(np.unique(meets)) > 1 or not isinstance(rows, Events))
        return is_bad & (meets != 0), is_asked & ~is_bad & np.isnan(self.extent.values)

    @cached_property
    def spoilt(self) -> Mask:
        """The decisions whose window lacks a bad row that might have counted."""
        return within(self._meets[0], *self.extent[2:]) > 0

    def questions(self, decisions: Origin) -> Iterator[str]:
        rows, window = self.extent.rows, self.window
        is_open, question = undecided(rows, window)
        if question and (is_open := is_open & (self.holders(*self.extent[2:]) > 0)).any():
            yield f"in {_some(is_open, self.origin, 'row')}, {question}"
        if self.is_gone.sum() > _FEW_GONE * len(self.is_gone):
            yield (
                f"the window of `{self.owner}` runs on after its group's last row in "
                f"{_some(self.is_gone, decisions, 'decision')}. End the `group` or `episode` line "
                "with `leaves` if such a group has left the log, so that what followed is "
                "unknown, or with `stays` if silence means that nothing happened"
            )

    @cached_property
    def is_gone(self) -> Mask:
        """With no line to say: where it runs into a silence unlike any that the series ended."""
        events, reach = self.extent.rows, self.window.reach
        is_outcome = reach.is_forward and not (self.window.is_exclusive or reach.in_steps)
        is_unsaid = self.series.program.reading.leaves is None
        if not (is_outcome and is_unsaid and isinstance(events, Events)):
            return np.zeros(self.series.count, bool)
        spans = self.series.spans
        gaps = np.where(np.diff(events.series) == 0, np.diff(events.minutes), 0)
        gaps[events.minutes[1:] > events.end] = 0
        if not gaps.any():
            return np.zeros(len(spans.rows), bool)
        names, starts = np.unique(events.series, return_index=True)
        longest = np.maximum.reduceat(np.append(gaps, 0), starts)[names.searchsorted(spans.series)]
        longest = np.maximum(longest, np.quantile(gaps[gaps > 0], _USUAL_SILENCES))
        last = events.last_of(spans.series)
        return (
            (spans.lasts - spans.firsts + 1 >= _FEWEST_DECISIONS)
            & (events.end - last > _LONG_SILENCE * longest)
            & (spans.minutes + self.window.reach.length > last + longest)
            & ~spans.passes_log(self.window)
        )

    def warnings(self, decisions: Origin) -> Iterator[str]:
        return (f"`{self.owner}`: {text}" for text in self._findings(decisions))

    def _findings(self, decisions: Origin) -> Iterator[str]:
        window, holders = self.window, self.holders(*self.extent[2:])
        of_all = f" of the {int(self.counts.sum()):,} that it counts"
        if window.is_exclusive and (missed := self.counts & (holders == 0)).any():
            yield f"no decision's window holds {_some(missed, self.origin, 'row', of_all)}"
        if window.reach.is_forward:
            shared = self.counts & (self.holders(*self.series.spans.of(window, shared=True)) > 1)
            whose = "the latest decision" if window.is_exclusive else "every decision that holds it"
            if shared.any():
                some = _some(shared, self.origin, "row", of_all)
                yield f"windows overlap on {some}. Each counts toward {whose}"
        if (blank := self._meets[1] & (holders > 0)).any():
            yield f"its window passes over {_some(blank, self.origin, 'row', ' with no value')}"
        if self.spoilt.any():
            some = _some(self.spoilt, decisions, "decision")
            yield f"it may be wrong in {some}, where a bad row is left out of its window"


def _some(marked: Mask, origin: Origin, noun: str, which: str = "") -> str:
    return (
        f"{counted(int(marked.sum()), noun)}{which}, such as {origin.place(int(marked.argmax()))}"
    )


def tallies(
    series: Series, names: Iterable[str], decisions: Origin, events: Origin | None
) -> Iterator[Tally]:
    """For the windows of these formulas. Both origins are in the order of the series."""
    for name in names:
        for window in series.program.windows.get(name, ()):
            extent = series.extent(window)
            origin = events if events and isinstance(extent.rows, Events) else decisions
            yield Tally(name, window, extent, origin, series)
