"""A *finale* is the last stretch of an episode, past a threshold where the states' laws break off.

A touchdown is one. A few of its jolts spoil the fit of all that comes before, and a plan would stay
clear of it or seek out its errors. So a second model is fitted short of the threshold, and ends there.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exid_rules.authoring.rewrite.draft import recompiled
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.program import Ending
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
_JOLT, _USUAL, _FLOOR = 6, 0.9, 1e-4
_FEWEST_EPISODES = 10
# Of the rows before any jolt, the share that may lie past the threshold.
_MOST_PAST = 0.03
# In the spread of the logged arrivals: how far outside them one may lie at no cost. Each further
# spread costs a usual finale's size, up to so many.
_LEEWAY, _MOST_DOUBTED = 1, 5


class _Threshold(NamedTuple):
    stray: float
    """The share of the rows before any jolt that lie past it."""
    condition: str
    is_past: Mask


def _amounts(observed: Observed) -> list[str]:
    return [f.name for f in moving(observed.schema) if f.kind == "real" and not f.optional]


def _jolts(model: Model, names: Iterable[str]) -> Mask:
    observed, world = model.observed, model.plain(None)
    inputs, found = observed.inputs, np.zeros(observed.inputs.count, bool)
    for name in names:
        if isinstance(law := world.laws.get(name), Amount):
            with np.errstate(all="ignore"):
                luck, _ = law.luck(inputs, world.params(inputs.count), observed[name])
            misses = np.abs(luck * law.spread(inputs))
            usual = max(np.nanquantile(misses, _USUAL), _FLOOR * law.mean.usual[1])
            found |= misses > _JOLT * usual
    return found


def _from_first(marked: Mask, series: Ints) -> Mask:
    """Each series' rows from its first marked one on."""
    return np.maximum.accumulate(np.where(marked, series, -1)) == series


def _firsts(marked: Mask, series: Ints) -> Ints:
    return np.flatnonzero(marked)[np.unique(series[marked], return_index=True)[1]]


def _thresholds(model: Model, firsts: Ints, before: Mask) -> Iterator[_Threshold]:
    """Half of the first jolts lie past each."""
    for name in _amounts(model.observed):
        cut = float(f"{np.median((values := model.observed[name])[firsts]):.3g}")
        for sign, is_past in ("<=", values <= cut), (">=", values >= cut):
            if is_past[firsts].any():
                stray = float(is_past[before].mean())
                yield _Threshold(stray, f"{name} {sign} {shortest(cut)}", is_past)


@dataclass(frozen=True)
class _Payoff:
    """What a finale earns in all, by the state in which a step reaches it."""

    reached: Base
    mean: Additive
    logged: Doubles
    box: Mapping[str, tuple[float, float, float]]
    """For each state: the least and the most at the logged arrivals, and their spread."""
    lift: float = 0

    def __call__(self, inputs: Inputs) -> Floats:
        states = {name: inputs.columns[next_of(name)] for name in self.box}
        earned = self.mean(Inputs(states, inputs.count)).clip(self.logged.min(), self.logged.max())
        # Nothing vouches for an arrival unlike all the logged ones, such as a far faster one.
        for name, (least, most, spread) in self.box.items():
            beyond = np.maximum(least - states[name], states[name] - most) / spread - _LEEWAY
            earned = earned - np.abs(self.logged).mean() * beyond.clip(0, _MOST_DOUBTED)
        return np.where(self.reached(inputs, {}) == 1, earned + self.lift, 0).astype(np.float32)


@dataclass(frozen=True)
class Finale:
    whole: Judge
    condition: str
    """As in a rule file."""
    rows: Mask
    """Of `whole.dataset`: those in a finale."""

    @classmethod
    def of(cls, judge: Judge) -> "Finale | None":
        if judge.obstacle or not judge.models or not judge.dataset.has_several_steps:
            return None
        model, series = judge.models[0], judge.dataset.series
        after = _from_first(_jolts(model, map(next_of, _amounts(model.observed))), series)
        count, endings = len(_firsts(after, series)), model.observed[ENDING][after].sum()
        if count < _FEWEST_EPISODES or 2 * endings < count:
            return None
        # What an impact costs may come a step before the states show it.
        after = _from_first(after | _jolts(model, model.forms), series)
        found = _thresholds(model, _firsts(after, series), ~after) if not after.all() else ()
        best = min(found, key=lambda each: each.stray, default=None)
        if best is None or best.stray > _MOST_PAST:
            return None
        return cls(judge, best.condition, after | _from_first(best.is_past, series))

    @cached_property
    def simulation(self) -> Simulation | None:
        """Up to the finale, if the rows before it bear a model out.

        Judging counts what a finale earns. A search sees its mean lifted to 0, since it would
        else put off for good an end that the log's practice only came to badly.
        """
        whole, (rules, log) = self.whole, (self.whole.dataset.rules, self.whole.dataset.log)
        ended = recompiled(rules, f"{rules.program.source.text}\nends if {self.condition}\n")
        before = log.take(np.flatnonzero(~self.rows), "in a finale")
        judge = replace(whole, given=Dataset(ended, before))
        # An episode that a jolt cut short says nothing of how long one may last.
        judge.objective.horizons[:] = whole.objective.horizons.max()
        if not judge.simulation:
            return None
        model, payoff = judge.simulation.model, self._payoff(ended.program.endings[-1])
        model.world = replace(model.world, charges=[(-1, payoff)])
        model.charges = [(-1, replace(payoff, lift=max(0, -float(payoff.logged.mean()))))]
        return judge.simulation

    def _payoff(self, ending: Ending) -> _Payoff:
        observed, series = self.whole.blueprint.observed, self.whole.dataset.series
        firsts = _firsts(self.rows, series)
        earned = np.bincount(series, observed[REWARD] * self.rows)[series[firsts]].astype(float)
        states = {name: observed[name][firsts] for name in _amounts(observed)}
        lines: list[Term] = [((Cause.of(name, own), "line"),) for name, own in states.items()]
        target = Target(Inputs(states, len(firsts)), earned, np.ones(len(firsts)))
        box = {
            name: (own.min(), own.max(), own.std() + _FLOOR * observed.cause(name).spread)
            for name, own in states.items()
        }
        mean = Posterior(target, lines).model(0, observed.rng)
        return _Payoff(Base(ending.condition), mean, earned, box)
