"""`Design`: what a pilot draws an arm for, and how it scores each such unit."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.core.privacy import are_shared
from exid_rules.logs.log import Log
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.splits import FEWEST_UNITS
from exid_trainer.evaluation.objective import episode_in_words
from exid_trainer.pilots.carry_over import block_steps, washout_of

Unit = Literal["episode", "group", "block"]

# An episode or block this much shorter than the log's is whole, give or take a lost row.
_WHOLE = 0.9
_KNOTS, _WEEK = 30, 7 * 1440
# The first state is allowed for only if it takes this share off the held-out variance.
_FEWEST_TO_ADJUST, _LEAST_EXPLAINED, _MOST_STATES = 30, 0.1, 200


class Tally(NamedTuple):
    """One entry for each unit, in the order in which they began."""

    firsts: Ints
    """Its first row."""
    values: Doubles
    """Its reward in an episode, above the training log's. NaN until it is over."""
    excess: Doubles
    """The same so far, finished or not, in units."""
    exposure: Doubles
    """How much of a unit it has been so far."""
    owners: Ints
    """For each row, its unit."""


def recency(log: Log) -> Doubles:
    """A number for each row that rises with time, as far as the log shows."""
    if log.minutes is not None:
        return log.minutes
    stamps, order = log.note("recorded_at"), log.origin.rows
    if (stamps != "").all():
        return stamps.argsort(kind="stable").argsort().astype(float)
    # A file that was sorted by one of its values says nothing of time.
    values = np.c_[log.rewards, log.actions, log.states[:, :_MOST_STATES]][order.argsort()]
    rises, falls = ((sign * np.diff(values, axis=0) > 0).any(axis=0) for sign in (1, -1))
    is_sorted = (rises != falls).any() and log.identifiers is not None
    if is_sorted and log.episodes[-1] + 1 == len(log):
        return np.arange(len(log), dtype=float)
    return order + (0.0 if log.origin.files is None else log.origin.files * (order.max() + 1.0))


def _step_minutes(log: Log) -> float | None:
    if log.minutes is None:
        return None
    gaps = np.diff(log.minutes)[np.diff(log.episodes) == 0]
    return log.schema.every or (float(gaps.mean()) if gaps.any() else None)


def _firsts(owners: Ints) -> Ints:
    return np.flatnonzero(np.diff(owners, prepend=-1))


def _places(owners: Ints) -> Ints:
    return np.arange(len(owners)) - _firsts(owners)[owners]


@dataclass(frozen=True)
class Design:
    unit: Unit
    steps: float
    """In an episode like the log's."""
    has_endings: bool
    whole_steps: int
    """After this many, an episode that has not ended, or a block, is scored."""
    washout: int
    """The steps at the start of a block that are not scored."""
    block_steps: int
    step_minutes: float | None
    profile: list[list[float]]
    """Some counts of steps, and what an episode has usually earned by each."""
    per: str
    """An episode in words, as the verdict has it."""
    slopes: list[float]
    """How an episode's reward goes with its first state, which no arm can affect (CUPED)."""
    level: float = 0
    spread: float = 0
    units: int = 1
    """Those that the spread was measured on."""
    length: float = 1
    """Of the log, in units."""
    episodes_per_unit: float = 1
    units_per_week: float | None = None

    @classmethod
    def of(cls, record: Dataset) -> "Design":
        log, chains = record.log, record.series
        lengths, ended = np.bincount(chains), np.bincount(chains, record.terminated) > 0
        has_endings = bool(ended.any()) and not record.ends_by_the_clock
        is_few = len(lengths) == 1 or (log.minutes is not None and log.sources < FEWEST_UNITS)
        unit: Unit = "episode" if log.groups is None else "group"
        washout = block = 0
        whole = _WHOLE * float(np.quantile(lengths, 0.1))
        if is_few and not has_endings:
            unit, washout = "block", washout_of(record)
            whole = _WHOLE * (block := block_steps(washout, _step_minutes(log)))
        elif has_endings:
            whole = lengths.max() * (2 if ended.all() else _WHOLE)
        places = _places(chains)
        rates = np.bincount(places, log.rewards) / np.bincount(places)
        # The steps that few episodes reach would give their own rewards away.
        is_shared = are_shared(places, log.owners)
        rates[~is_shared] = rates[is_shared][-1] if is_shared.any() else log.rewards.mean()
        earned = np.r_[0, np.cumsum(rates)]
        knots = np.unique(np.linspace(0, lengths.max(), _KNOTS).round().astype(int))
        steps = len(log) / (int(log.episodes.max()) + 1)
        bare = cls(
            *(unit, steps, has_endings, max(1, int(whole)), washout, block, _step_minutes(log)),
            profile=[knots.tolist(), earned[knots].tolist()],
            per=episode_in_words(log),
            slopes=[],
        )
        return bare._calibrated(record)

    def _calibrated(self, record: Dataset) -> "Design":
        log, scoring = record.log, self
        if self.unit == "block" and len(log) < FEWEST_UNITS * self.block_steps:
            # Shorter blocks are noisier, so the plan errs on the side of a longer trial.
            shorter = max(1, len(log) // FEWEST_UNITS)
            scoring = replace(self, block_steps=shorter, whole_steps=1, washout=0)
        tally = scoring.tally(record)
        if (scored := np.isfinite(tally.values)).sum() < 2:
            tally = replace(scoring, whole_steps=1, washout=0).tally(record, is_strict=False)
            scored = np.isfinite(tally.values)
        values, slopes = tally.values[scored], np.zeros(0)
        misses = (values - values.mean()) * np.sqrt(len(values) / max(1, len(values) - 1))
        if self.unit == "episode":
            starts = log.states[tally.firsts[scored]].astype(float)
            slopes, misses = _regressed(starts, values, misses)
            values = values - starts[:, : len(slopes)] @ slopes
        rows = self.block_steps or len(log) / len(tally.firsts)
        span = 0 if log.minutes is None else np.ptp(log.minutes) + (self.step_minutes or 0)
        return replace(
            self,
            slopes=slopes.tolist(),
            level=float(values.mean()),
            spread=float(np.sqrt(np.mean(misses**2))),
            units=len(values),
            length=len(log) / rows,
            episodes_per_unit=rows / self.steps,
            units_per_week=float(len(log) / rows * _WEEK / span) if span else None,
        )

    def weeks_for(self, units: int) -> float | None:
        """At the log's pace. However many run side by side, each takes its time."""
        if not self.units_per_week:
            return None
        one = (self.block_steps or self.steps) * (self.step_minutes or 0) / _WEEK
        return max(units / self.units_per_week, one)

    def tally(
        self, record: Dataset, marks: Any = None, is_strict: bool = True, names: Ints | None = None
    ) -> Tally:
        """`marks` change from one row to the next where a block does, if the log shows that.

        All that comes under one name has one arm, so it counts once, by the mean of its episodes.
        """
        log = record.log
        parts = self._blocks(record, marks) if self.unit == "block" else record.series
        firsts, lengths = _firsts(parts), np.bincount(parts)
        totals = np.bincount(parts, log.rewards).astype(float)
        if names is None:
            names = log.identifiers if log.groups is None else log.groups
        names = np.arange(len(firsts)) if names is None or self.unit == "block" else names[firsts]
        by_start = np.argsort(recency(log)[firsts], kind="stable")
        leaders = by_start[np.sort(np.unique(names[by_start], return_index=True)[1])]
        ranks = np.zeros(names.max() + 1, int)
        ranks[names[leaders]] = np.arange(len(leaders))
        owners = ranks[names]

        starts = log.states[firsts[leaders], : len(self.slopes)]
        expected = self.level + (starts @ np.array(self.slopes))[owners]
        if self.unit == "block":
            is_over, worth = self._of_blocks(record, parts)
            running = totals - expected * lengths / self.steps
        else:
            is_over = self._are_over(record, parts, is_strict)
            worth = totals * np.where(self.has_endings, 1, self.steps / lengths)
            (knots, earned), along = self.profile, np.minimum(1, lengths / self.steps)
            running = totals - np.interp(lengths, knots, earned)
            if self.slopes:
                running -= along * (expected - np.interp(self.steps, knots, earned))
        shares = lengths / self.steps
        if self.has_endings:
            shares = np.where(is_over, 1, shares.clip(max=1))
        if self.unit != "block":
            running = np.where(is_over, (worth - expected) * shares, running)

        over, sums = (np.bincount(owners, w) for w in (is_over, is_over * (worth - expected)))
        return Tally(
            firsts[leaders],
            np.where(over > 0, sums / over.clip(1), np.nan),
            np.bincount(owners, running) / self.episodes_per_unit,
            np.bincount(owners, shares) / self.episodes_per_unit,
            owners[parts],
        )

    def _blocks(self, record: Dataset, marks: Any) -> Ints:
        breaks = np.diff(record.series) != 0
        if marks is not None:
            breaks |= marks[1:] != marks[:-1]
        stretches = np.r_[0, breaks.cumsum()]
        # A stretch of several blocks is cut up, but not one that is a few rows too long.
        counts = np.maximum(1, (np.bincount(stretches) / self.block_steps).round())
        pieces = np.minimum(_places(stretches) // self.block_steps, counts[stretches] - 1)
        return np.r_[0, (breaks | (np.diff(pieces) != 0)).cumsum()]

    def _of_blocks(self, record: Dataset, blocks: Ints) -> tuple[Mask, Doubles]:
        lengths, counts = np.bincount(blocks), _places(blocks) >= self.washout
        is_followed = np.r_[np.diff(record.series[_firsts(blocks)]) == 0, False]
        is_over = (lengths >= self.whole_steps) | (is_followed & (lengths > 2 * self.washout))
        rates = np.bincount(blocks, record.log.rewards * counts) / np.bincount(blocks, counts).clip(
            1
        )
        return is_over, rates * self.steps

    def _are_over(self, record: Dataset, episodes: Ints, is_strict: bool) -> Mask:
        firsts, lengths = _firsts(episodes), np.bincount(episodes)
        lasts = firsts + lengths - 1
        is_over = record.terminated[lasts] | (lengths >= self.whole_steps)
        if not (self.has_endings and is_strict and is_over.any()):
            return is_over
        # Short episodes end first. To score them while older ones go on would favour an arm.
        began, seen = recency(record.log)[firsts], recency(record.log)[lasts]
        is_live = ~is_over & (seen >= began[is_over].max())
        is_unbroken = np.bincount(episodes, record.flows) >= lengths - 1
        return is_over & is_unbroken & (began < began[is_live].min(initial=np.inf))


def _regressed(starts: Doubles, values: Doubles, misses: Doubles) -> tuple[Doubles, Doubles]:
    """Ridge slopes with their leave-one-out misses, or none and `misses` if they do not help."""
    if len(values) < _FEWEST_TO_ADJUST or starts.shape[1] > _MOST_STATES:
        return np.zeros(0), misses
    scale = np.where(starts.std(axis=0), starts.std(axis=0), 1)
    inputs, centred = (starts - starts.mean(axis=0)) / scale, values - values.mean()
    solver = np.linalg.solve(inputs.T @ inputs + np.eye(len(scale)), inputs.T)
    leverage = (inputs * solver.T).sum(axis=1) + 1 / len(values)
    held_out = (centred - inputs @ (weights := solver @ centred)) / (1 - leverage).clip(1e-6)
    if np.mean(held_out**2) < (1 - _LEAST_EXPLAINED) * np.mean(misses**2):
        return weights / scale, held_out
    return np.zeros(0), misses
