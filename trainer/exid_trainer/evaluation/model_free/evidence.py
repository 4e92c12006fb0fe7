"""A log, laid out for the estimators: distinct states, episodes, and what each policy does."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.runtime.gate_fit import box_around
from exid_rules.runtime.inputs import fit_scaling
from exid_rules.runtime.policy import Policy, served
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.splits import shuffled
from exid_trainer.evaluation.model_free.action_cells import in_cells


class Unusable(Exception):
    """An estimator cannot handle this log. The message says why."""


class Valuation(NamedTuple):
    value: float
    resampled: Doubles
    """The value on each resample of the episodes. All estimators share the resamples."""


class Pair(NamedTuple):
    """One estimator's result."""

    policy: Valuation
    baseline: Valuation
    effective_size: float
    """How many equally weighted episodes would carry as much information."""


class Support(NamedTuple):
    share: float
    """Of the policy's decisions, those that the log shows in a similar state."""
    allowance: float
    """What the others add up to, if each is worth a standard deviation of the states' values."""


_RESAMPLES = 1000
_MOST_UNITS = 10_000
# A state recurs if so many decisions were logged in it.
_RECURRING = 5


@dataclass
class Evidence:
    dataset: Dataset
    policy: Policy
    gamma: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        log, dataset = self.dataset.log, self.dataset
        # A stream of its own, so that any two policies meet the same resamples.
        (self._resampler,) = self.rng.spawn(1)
        self.rewards: Doubles = log.rewards.astype(float)
        self.discounts: Doubles = np.where(dataset.terminated, 0.0, self.gamma**dataset.lengths)
        self.episodes: Ints = log.episodes
        self.starts: Ints = np.flatnonzero(np.diff(log.episodes, prepend=-1))
        both = np.vstack([log.states, dataset.following])
        self.policy.rules.decide_checked(both, limits_only=not self.policy.heeds_advice)
        self.points: Floats
        self.points, places = np.unique(both, axis=0, return_inverse=True)
        # Each transition's state and next state, among the points.
        self.here, self.next = np.split(places, 2)
        # The logged actions' positions, and the policy's (points, actions) chances. Where it
        # defers, `Estimators` fills in those of the practice.
        own, self.defers = served(self.policy, self.points)
        self.chances: Doubles
        self.actions, self.chances = (
            in_cells(dataset.rules.schema, log.actions.astype(np.float32), own, self.rng)
            if dataset.rules.schema.components
            else (log.actions.astype(np.int64), np.eye(len(dataset.rules.schema.actions))[own])
        )
        self.inputs: Floats = fit_scaling(dataset.rules.schema, log.states)(self.points)
        if not self.inputs.shape[1]:
            self.inputs = np.zeros((len(self.points), 1), np.float32)
        # What is resampled: groups or episodes, pooled at random where there are very many.
        self.units: Ints = shuffled(log.units, self._resampler) % _MOST_UNITS
        self.unit_count = int(self.units.max()) + 1

    @cached_property
    def counts(self) -> Doubles:
        """(points, actions): how often the log took each action."""
        counts = np.zeros_like(self.chances)
        np.add.at(counts, (self.here, self.actions), 1)
        return counts

    @property
    def chains_guesses(self) -> bool:
        """Whether fitted values would hop from each step's end to some other row's state.

        Their errors then add up along an episode, and no resample shows that.
        """
        onward = self.next[self.discounts > 0]
        return bool(len(onward) and np.median(self.counts.sum(axis=1)[onward]) < _RECURRING)

    @cached_property
    def is_beyond_log(self) -> Mask:
        """The points that steps lead to, but in whose like no decision was logged.

        Where an episode's rows break off, a first step past the logged range may be one of many.
        """
        decided, at_gap = self.inputs[self.counts.any(axis=1)], self.next[:-1][self.dataset.gaps]
        low, high = box_around(decided)
        found = np.any((self.inputs < low) | (self.inputs > high), axis=1)
        last = self.inputs[at_gap]
        found[at_gap] = np.any((last < decided.min(axis=0)) | (last > decided.max(axis=0)), axis=1)
        return found

    @cached_property
    def times(self) -> Ints:
        return np.arange(len(self.rewards)) - self.starts[self.episodes]

    @cached_property
    def discounting(self) -> Doubles:
        """What each row's reward is worth at its episode's start."""
        before = self.dataset.lengths.cumsum() - self.dataset.lengths
        return self.gamma ** (before - before[self.starts][self.episodes]).clip(0)

    @cached_property
    def unbroken(self) -> Mask:
        """The rows that an episode's first leads to, with no gap or ending on the way."""
        breaks: Ints = np.cumsum(~self.dataset.continues) - ~self.dataset.continues
        return breaks == breaks[self.starts][self.episodes]

    @cached_property
    def stops(self) -> Ints:
        """Each episode's last unbroken row."""
        return np.flatnonzero(self.unbroken & ~self.dataset.continues)

    @cached_property
    def unseen_future(self) -> float:
        """The share of the discounted future that lies past cut-offs and gaps."""
        return float((self.discounts * self.discounting)[self.stops].mean())

    @cached_property
    def possible_returns(self) -> tuple[float, float]:
        usual = self.gamma**self.dataset.usual_length
        horizon = 1 / (1 - usual) if usual < 1 else self.times.max() + 1
        ends = self.dataset.terminated
        going, last = (np.append(self.rewards[rows], 0) for rows in (~ends, ends))
        return going.min() * horizon + last.min(), going.max() * horizon + last.max()

    @cached_property
    def _draws(self) -> Doubles:
        count = self.unit_count
        return self._resampler.multinomial(count, np.full(count, 1 / count), _RESAMPLES).astype(
            float
        )

    def by_unit(self, values: Doubles, rows: Ints | slice = slice(None)) -> Doubles:
        return np.bincount(self.units[rows], values, self.unit_count).astype(float)

    def ratio(self, numerators: Doubles, denominators: Doubles | None = None) -> Valuation:
        """Σ numerators / Σ denominators, with one of each for each episode."""
        below = np.ones(len(self.starts)) if denominators is None else denominators
        above, below = (self.by_unit(part, self.starts) for part in (numerators, below))
        with np.errstate(all="ignore"):
            return Valuation(
                float(above.sum() / below.sum()), (self._draws @ above) / (self._draws @ below)
            )

    def linearised(self, values: Doubles, influences: Doubles) -> Valuation:
        """The mean of `values` at the first states. Rather than fit again for each resample, each
        row moves the result by its influence: the derivative with respect to that row's weight."""
        mean = self.ratio(values[self.here[self.starts]])
        return Valuation(mean.value, mean.resampled + (self._draws - 1) @ self.by_unit(influences))

    def effective_size(self, weights: Doubles, rows: Ints | slice = slice(None)) -> float:
        totals = self.by_unit(np.abs(weights), rows)
        return float(totals.sum() ** 2 / np.square(totals).sum()) if totals.any() else 0.0
