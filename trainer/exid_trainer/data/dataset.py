"""A log as the rules read it: their decisions, their limits and their endings."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.core.errors import ExidError, StateError
from exid_rules.logs.estimates import reestimated
from exid_rules.logs.log import Log
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.schema import Schema
from exid_rules.semantics.terms import reads
from exid_trainer.data.splits import FEWEST_UNITS

_FEWEST_ALIKE = 10
_MOSTLY_SHARED = 0.75


def layout_of(schema: Schema) -> tuple[object, ...]:
    """What a log must share with the rules: all but the ranges."""
    return (
        [replace(feature, range=None, forgets=False) for feature in schema.entries],
        schema.actions,
        schema.components,
        schema.formulas,
        schema.discount_per,
    )


@dataclass
class Dataset:
    rules: RuleSet
    log: Log

    def __post_init__(self) -> None:
        log = self.log
        if layout_of(log.schema) != layout_of(self.rules.schema):
            raise ExidError(
                f"{log.origin.name} was read with other declarations than those of "
                f"{self.rules.program.source.name}. Read it again with these rules"
            )
        self.log = log = reestimated(log, self.rules.program)
        self.rules = self.rules.with_ranges_from(np.vstack([log.states, log.next_states]))
        with self._naming_rows():
            self.decision: Decision = self.rules.decide_checked(log.exact_states)
        with self._naming_rows("in its next state, "):
            self.ended_by_rules = self._endings()
            self.terminated: Mask = log.terminated | self.ended_by_rules
            # Nothing is chosen after an ending, so the limits need not make sense there.
            self.following: Floats = np.where(self.terminated[:, None], log.states, log.next_states)
            self.next_limits = self.rules.decide_checked(self.following, limits_only=True)
            self.next_forbidden = self.next_limits.forbidden

    @contextmanager
    def _naming_rows(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except StateError as error:
            raise self.log.origin.error(error.row, where + error.cause) from None

    def _endings(self) -> Mask:
        ended, fault_line = self.rules.evaluator.endings(self.log.next_states)
        if (faulty := (fault_line > 0) & ~self.log.terminated).any():
            raise self.rules.division_error(int(faulty.argmax()), int(fault_line[faulty][0]))
        return ended & ~self.log.terminated

    @cached_property
    def ends_by_the_clock(self) -> bool:
        """Whether all episodes terminate after as many steps, as under a time limit."""
        lengths = np.bincount(self.log.episodes)[self.log.episodes[self.log.terminated]]
        is_alike = len(lengths) >= _FEWEST_ALIKE and lengths.min() == lengths.max() > 1
        return bool(is_alike and not self.rules.program.endings)

    @cached_property
    def lengths(self) -> Doubles:
        """Of each step, in the time that the discount is for: 1, unless the rules say `per`."""
        return np.ones(len(self.log)) if self.log.lengths is None else self.log.lengths

    @cached_property
    def usual_length(self) -> float:
        """A discount to this power is that of an average step."""
        return float(self.lengths.mean()) or 1.0

    @cached_property
    def knows_rewards(self) -> bool:
        """False if they read an unrecorded outcome, for which the log has only bounds."""
        program = self.rules.program
        read = reads(program.reward.value) if program.reward else frozenset()
        return not any(cap.name in read for cap in program.caps)

    @cached_property
    def breaks_limit(self) -> Mask:
        return self.decision.excludes(self.log.actions)

    @cached_property
    def has_several_steps(self) -> bool:
        """False where each case has one decision."""
        return not (self.terminated.all() and self.log.episodes.max() + 1 == len(self.log))

    @cached_property
    def series(self) -> Ints:
        """Each row's episode, with the blocks of a long series joined again."""
        log = self.log
        return log.episodes if log.series is None else np.unique(log.series, return_inverse=True)[1]

    @cached_property
    def stamps(self) -> Ints | None:
        """A number for each time, if rows of different units share enough of them."""
        if self.log.minutes is None:
            return None
        times, places = np.unique(self.log.minutes, return_inverse=True)
        return places if FEWEST_UNITS <= len(times) <= _MOSTLY_SHARED * len(places) else None

    @cached_property
    def flows(self) -> Mask:
        """Where the next transition takes up where this one leaves off."""
        log = self.log
        joins = (log.next_states[:-1] == log.states[1:]).all(axis=1) & (np.diff(self.series) == 0)
        return np.append(joins, False) & ~self.terminated

    @cached_property
    def gaps(self) -> Mask:
        """Between each transition and the next: whether rows of their series are missing."""
        return ~self.flows[:-1] & (np.diff(self.series) == 0)

    @cached_property
    def continues(self) -> Mask:
        """As `flows`, but within a block."""
        return self.flows & (np.diff(self.log.episodes, append=-1) == 0)
