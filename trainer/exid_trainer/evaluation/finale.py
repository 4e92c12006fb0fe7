"""A *finale* is the last stretch of an episode, past a threshold where the states' laws break off.

A touchdown is one. A few of its jolts spoil the fit of all that comes before, and a plan would stay
clear of it or seek out its errors. So a second model is fitted short of it, and ends there.
"""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exid_rules.authoring.rewrite.draft import recompiled
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.numbers import shortest
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.model.additive import Additive, Posterior, Target
from exid_trainer.model.basis import Cause, Inputs, Term
from exid_trainer.model.mechanisms import Amount, Base
from exid_trainer.model.model import Model
from exid_trainer.model.variables import ENDING, REWARD, Observed, moving, next_of

# A jolt is a miss of so many times the one that nine steps in ten stay under. In the state's
# spread, no miss counts as less than the floor.
_JOLT, _USUAL, _FLOOR, _PASSES = 6, 0.9, 1e-4, 3
_FEWEST_EPISODES = 10
# Of the rows before any jolt, the share that may lie past the threshold.
_MOST_PAST = 0.03
# In the spread of the logged arrivals: how far outside them one may lie at no cost. Each further
# spread costs a usual finale's size, up to so many.
_LEEWAY, _MOST_DOUBTED = 1, 5


class _Threshold(NamedTuple):
    name: str
    sign: str
    cut: float

    def __str__(self) -> str:
        return f"{self.name} {self.sign} {shortest(self.cut)}"

    def beyond(self, observed: Observed) -> Doubles:
        """How far past it each logged state lies. One that is short of it has less than 0."""
        return (observed[self.name] - np.float32(self.cut)) * (1 if self.sign == ">=" else -1.0)


def _amounts(observed: Observed) -> list[str]:
    return [f.name for f in moving(observed.schema) if f.kind == "real" and not f.optional]


def _misses(model: Model, names: Iterable[str]) -> Doubles:
    """(amounts, rows): how far each logged value is from its prediction, in its own spread."""
    observed, world, found = model.observed, model.plain(None), []
    for name in names:
        if isinstance(law := world.laws.get(name), Amount):
            with np.errstate(all="ignore"):
                luck, _ = law.luck(observed.inputs, world.params(len(world.rows)), observed[name])
            found.append(np.abs(luck * law.spread(observed.inputs)) / law.mean.usual[1])
    return np.nan_to_num(found).reshape(-1, len(world.rows))


def _from_first_jolt(misses: Doubles, series: Ints) -> Mask:
    """A long rest after it would make any motion look wild, so the rows before it set the bar."""
    after = np.zeros(len(series), bool)
    for _ in range(_PASSES):
        if not after.all():
            usual = np.quantile(misses[:, ~after], _USUAL, axis=1, keepdims=True).clip(_FLOOR)
            after = _from_first((misses > _JOLT * usual).any(axis=0), series)
    return after


def _from_first(marked: Mask, series: Ints) -> Mask:
    """Each series' rows from its first marked one on."""
    return np.maximum.accumulate(np.where(marked, series, -1)) == series


def _firsts(marked: Mask, series: Ints) -> Ints:
    return np.flatnonzero(marked)[np.unique(series[marked], return_index=True)[1]]


def _threshold(observed: Observed, firsts: Ints, before: Mask) -> _Threshold | None:
    """Half of the first jolts lie past it, and the fewest of the rows before them."""
    cuts = {name: float(f"{np.median(observed[name][firsts]):.3g}") for name in _amounts(observed)}
    tried = [_Threshold(name, sign, cut) for name, cut in cuts.items() for sign in ("<=", ">=")]
    strays = {each: (each.beyond(observed)[before] >= 0).sum() for each in tried}
    best = min(tried, key=lambda each: strays[each])
    return best if strays[best] < _MOST_PAST * before.sum() else None


@dataclass(frozen=True)
class _Payoff:
    """What a finale earns in all, by the state in which a step reaches it."""

    reached: Base
    mean: Additive
    logged: Doubles
    box: Mapping[str, tuple[float, float, float]]
    """For each state: the least and the most at the logged arrivals, and their spread."""
    lift: float = 0
    most_doubted: float = _MOST_DOUBTED

    def __call__(self, inputs: Inputs) -> Floats:
        states = {name: inputs.columns[next_of(name)] for name in self.box}
        earned = self.mean(Inputs(states, inputs.count)).clip(self.logged.min(), self.logged.max())
        # Nothing vouches for an arrival unlike all the logged ones, such as a far faster one.
        for name, (least, most, spread) in self.box.items():
            beyond = np.maximum(least - states[name], states[name] - most) / spread - _LEEWAY
            earned = earned - np.abs(self.logged).mean() * beyond.clip(0, self.most_doubted)
        return np.where(self.reached(inputs, {}) == 1, earned + self.lift, 0).astype(np.float32)


@dataclass(frozen=True)
class Finale:
    whole: Judge
    threshold: _Threshold
    rows: Mask
    """Of `whole.dataset`: those in a finale."""

    @classmethod
    def of(cls, judge: Judge) -> "Finale | None":
        if judge.obstacle or not judge.models or not judge.dataset.has_several_steps:
            return None
        model, series = judge.models[0], judge.dataset.series
        after = _from_first_jolt(_misses(model, map(next_of, _amounts(model.observed))), series)
        count, endings = len(_firsts(after, series)), model.observed[ENDING][after].sum()
        if count < _FEWEST_EPISODES or 2 * endings < count:
            return None
        # What an impact costs may come a step before the states show it.
        after = _from_first_jolt(_misses(model, model.forms), series)
        if not (threshold := _threshold(model.observed, _firsts(after, series), ~after)):
            return None
        past = _from_first(threshold.beyond(model.observed) >= 0, series)
        return cls(judge, threshold, after | past)

    @cached_property
    def simulation(self) -> Simulation | None:
        """Up to the finale, if the rows before it bear a model out.

        Judging counts what a finale earns. A search sees its mean lifted to 0, since it would
        else put off for good an end that the log's practice only came to badly.
        """
        whole = self.whole
        before = whole.dataset.log.take(np.flatnonzero(~self.rows), "in a finale")
        judge = replace(whole, given=Dataset(self._ended, before))
        # An episode that a jolt cut short says nothing of how long one may last.
        judge.objective.horizons[:] = whole.objective.horizons.max()
        if not judge.simulation:
            return None
        model, payoff = judge.simulation.model, self._payoff
        model.world = replace(model.world, charges=[(-1, payoff)])
        model.charges = [(-1, replace(payoff, lift=max(0, -float(payoff.logged.mean()))))]
        return judge.simulation

    def bears_out(self, policy: Policy, incumbent: Policy | None) -> bool:
        """Whether its gain is sure, with no limit to what an unlike arrival is charged."""
        assert self.simulation
        model = copy(self.simulation.model)
        strict = replace(self._payoff, most_doubted=np.inf)
        model.world = replace(model.world, charges=[(-1, strict)])
        (gain,), _ = replace(self.simulation, model=model).rank([policy], incumbent)
        return gain.interval.low > 0

    @cached_property
    def _ended(self) -> RuleSet:
        rules = self.whole.dataset.rules
        return recompiled(rules, f"{rules.program.source.text}\nends if {self.threshold}\n")

    @cached_property
    def _payoff(self) -> _Payoff:
        observed, series = self.whole.blueprint.observed, self.whole.dataset.series
        firsts = _firsts(self.rows, series)
        # A stray jolt far from the threshold is no arrival.
        apart = np.abs(self.threshold.beyond(observed))[firsts]
        firsts = firsts[apart <= _JOLT * np.quantile(apart, 0.75)]
        earned = np.bincount(series, observed[REWARD] * self.rows)[series[firsts]].astype(float)
        states = {n: observed[n][firsts] for n in _amounts(observed) if n != self.threshold.name}
        lines: list[Term] = [((Cause.of(name, own), "line"),) for name, own in states.items()]
        target = Target(Inputs(states, len(firsts)), earned, np.ones(len(firsts)))
        box = {
            name: (own.min(), own.max(), own.std() + _FLOOR * observed.cause(name).spread)
            for name, own in states.items()
        }
        (posterior := Posterior(target, [])).grow(lines)
        reached = Base(self._ended.program.endings[-1].condition)
        return _Payoff(reached, posterior.model(0, observed.rng), earned, box)
