"""A *finale* is the last stretch of an episode, past a threshold where the states' laws break off.

A touchdown is one. A few of its jolts spoil the fit of all that comes before, and a plan would stay
clear of it or seek out its errors. So a second model is fitted short of it, and ends there.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from exid_rules.authoring.rewrite.draft import recompiled
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.numbers import shortest
from exid_trainer.data.dataset import Dataset
from exid_trainer.model.additive import Additive, Posterior, Target
from exid_trainer.model.basis import Cause, Inputs, Term
from exid_trainer.model.mechanisms import Amount, Base
from exid_trainer.model.model import Model
from exid_trainer.model.variables import ENDING, REWARD, Observed, moving, next_of

# A jolt is a miss of so many times the one that nine steps in ten stay under.
_JOLT, _USUAL, _PASSES = 6, 0.9, 3
# In the unknown's spread, the least miss that is a jolt. Only plain ones show that there is a
# finale, or a nearly exact model would find one in its rounding. Faint ones then mark its start.
_PLAIN, _FAINT = 0.06, 6e-4
_FEWEST_EPISODES = 10
# Of the rows before any jolt, the share that may lie past the threshold. A real edge leaves up to
# about 3% there, and a risk that only rises smoothly leaves more than this.
_MOST_PAST = 0.05
# In the spread of the logged arrivals: how far outside them one may lie at no cost. Each further
# spread costs a usual finale's size, up to so many.
_LEEWAY, _MOST_DOUBTED, _LEAST_SPREAD = 1, 5, 1e-4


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


def _misses(model: Model) -> Doubles:
    """(unknowns, rows): how far each logged amount is from its prediction, in its own spread."""
    observed, world = model.observed, model.plain(None)
    found = np.zeros((len(model.forms), len(world.rows)))
    for at, name in enumerate(model.forms):
        if isinstance(law := world.laws.get(name), Amount):
            with np.errstate(all="ignore"):
                luck, _ = law.luck(observed.inputs, world.params(len(world.rows)), observed[name])
            found[at] = np.abs(luck * law.spread(observed.inputs)) / law.mean.usual[1]
    return np.nan_to_num(found)


def _from_first_jolt(misses: Doubles, series: Ints, least: float) -> Mask:
    """A long rest after it would make any motion look wild, so the rows before it set the bar."""
    after = np.zeros(len(series), bool)
    for _ in range(_PASSES):
        if not after.all():
            usual = np.quantile(misses[:, ~after], _USUAL, axis=1, keepdims=True)
            after = _from_first(np.any(misses > (_JOLT * usual).clip(least), axis=0), series)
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
    observed: Observed
    threshold: _Threshold
    rows: Mask
    """Those that are in a finale."""

    @classmethod
    def of(cls, model: Model) -> "Finale | None":
        observed, series = model.observed, model.observed.dataset.series
        if not observed.dataset.has_several_steps:
            return None
        misses = _misses(model)
        of_states = np.isin([*model.forms], [*map(next_of, _amounts(observed))])
        after = _from_first_jolt(misses[of_states], series, _PLAIN)
        count, endings = len(_firsts(after, series)), observed[ENDING][after].sum()
        if count < _FEWEST_EPISODES or 2 * endings < count:
            return None
        # What an impact costs may come a step before the states show it.
        after = _from_first_jolt(misses, series, _FAINT)
        if not (threshold := _threshold(observed, _firsts(after, series), ~after)):
            return None
        past = _from_first(threshold.beyond(observed) >= 0, series)
        return cls(observed, threshold, after | past)

    def __str__(self) -> str:
        return f"a model that stops where `{self.threshold}`"

    @property
    def before(self) -> Dataset:
        """The other rows, with rules that end an episode at the threshold."""
        log = self.observed.dataset.log
        return Dataset(self._ended, log.take(np.flatnonzero(~self.rows), "in a finale"))

    def added_to(self, model: Model, is_strict: bool) -> Model:
        """To a model of `before`. A strict one has no limit to what an unlike arrival is charged.

        Judging counts what a finale earns. A search sees its mean lifted to 0, since it would
        else put off for good an end that the log's practice only came to badly.
        """
        payoff = replace(self._payoff, most_doubted=np.inf) if is_strict else self._payoff
        lifted = replace(payoff, lift=max(0, -float(payoff.logged.mean())))
        return model.charged([(-1, lifted)], in_judging=[(-1, payoff)])

    @cached_property
    def _ended(self) -> RuleSet:
        rules = self.observed.dataset.rules
        return recompiled(rules, f"{rules.program.source.text}\nends if {self.threshold}\n")

    @cached_property
    def _payoff(self) -> _Payoff:
        observed, series = self.observed, self.observed.dataset.series
        firsts = _firsts(self.rows, series)
        # A stray jolt far from the threshold is no arrival.
        apart = np.abs(self.threshold.beyond(observed))[firsts]
        firsts = firsts[apart <= _JOLT * np.quantile(apart, 0.75)]
        earned = np.bincount(series, observed[REWARD] * self.rows)[series[firsts]].astype(float)
        states = {n: observed[n][firsts] for n in _amounts(observed) if n != self.threshold.name}
        lines: list[Term] = [((Cause.of(name, own), "line"),) for name, own in states.items()]
        target = Target(Inputs(states, len(firsts)), earned, np.ones(len(firsts)))
        box = {
            name: (own.min(), own.max(), own.std() + _LEAST_SPREAD * observed.cause(name).spread)
            for name, own in states.items()
        }
        (posterior := Posterior(target, [])).grow(lines)
        reached = Base(self._ended.program.endings[-1].condition)
        return _Payoff(reached, posterior.model(0, observed.rng), earned, box)
