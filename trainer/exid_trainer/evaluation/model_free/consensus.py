"""What the model-free estimators say together. docs/trust.md has the reasoning."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import ExidError, StateError, counted, percent
from exid_rules.runtime.policy import Policy
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.gains import LEVEL, Interval
from exid_trainer.evaluation.model_free.estimators import Estimators
from exid_trainer.evaluation.model_free.evidence import Evidence, Pair, Support, Unusable
from exid_trainer.evaluation.verdict import Figures
from exid_trainer.evaluation.wording import TITLES

# A verdict rests on two estimators. The first gives the figure, and both give the interval.
BY_WEIGHTS = ("doubly_robust", "weighted_importance_sampling")
BY_VALUES = ("least_squares_q", "fitted_q")

_FEWEST_EPISODES = 10
_LEAST_SIZE = 5
# A product of weights has a long tail, which few episodes do not show. One weight has none.
_LEAST_SIZE_FOR_WEIGHTS, _LEAST_SIZE_FOR_ONE_WEIGHT = 100, 30
_LEAST_SUPPORT = 0.95


class Consensus(NamedTuple):
    figures: Figures
    rests_on: tuple[str, ...]
    """Empty if they cannot tell, and then the figures give the reason."""
    support: float
    propensities: str | None
    estimators: Mapping[str, Figures]

    @property
    def by_weights(self) -> bool:
        return self.rests_on == BY_WEIGHTS

    @property
    def difference(self) -> Interval | None:
        figures = self.figures
        ends = figures.difference, figures.difference_low, figures.difference_high
        return Interval(*np.array(ends, float).tolist()) if self.rests_on else None


def _span(value: float, resampled: Doubles, size: float) -> Interval:
    """Percentiles, moved out as far as Student's t is wider than the normal at this size."""
    size = max(size, 2)
    tail = ndtr(math.sqrt(size / (size - 1)) * stdtrit(size - 1, (1 - LEVEL) / 2))
    low, high = np.quantile(resampled[np.isfinite(resampled)], [tail, 1 - tail]).tolist()
    return Interval(value, min(low, value), max(high, value))


def _spans(pair: Pair) -> tuple[Interval, Interval]:
    own, logging, size = pair
    gap = own.value - logging.value, own.resampled - logging.resampled
    return _span(*own, size), _span(*gap, size)


def _too_few(pair: Pair) -> str | None:
    if pair.effective_size < _LEAST_SIZE:
        return f"its effective sample size is only {pair.effective_size:.1f} episodes"
    return None


def figures_of(result: Pair | str) -> Figures:
    if isinstance(result, str):
        return Figures(reason=result)
    own, gap = _spans(result)
    return Figures(*own, result.baseline.value, *gap, result.effective_size, _too_few(result))


def _hull(first: Interval, second: Interval, allowance: float) -> Interval:
    value, low, high = first.spanning(second)
    return Interval(value, low - allowance, high + allowance)


def _weights_hold(results: Mapping[str, Pair | str], least: int) -> bool:
    pairs = [results[name] for name in BY_WEIGHTS]
    return all(isinstance(pair, Pair) and pair.effective_size >= least for pair in pairs)


def _doubt(results: Mapping[str, Pair | str], support: float, episodes: int) -> str | None:
    """Why the fitted values cannot carry a verdict."""
    if episodes < _FEWEST_EPISODES:
        return f"it has {counted(episodes, 'episode')} to resample, and needs {_FEWEST_EPISODES}"
    if support < _LEAST_SUPPORT:
        return (
            f"only {percent(support)} of the policy's actions were logged in a similar state, "
            f"and {_LEAST_SUPPORT:.0%} are needed"
        )
    for name in BY_VALUES:
        result = results[name]
        if why := result if isinstance(result, str) else _too_few(result):
            return f"{TITLES[name]} cannot be used, since {why}"
    return None


def combine(
    results: Mapping[str, Pair | str],
    support: Support,
    by_weights: bool,
    episodes: int,
    possible: tuple[float, float],
) -> tuple[Figures, tuple[str, ...]]:
    """The figures, and the estimators that they rest on."""
    names = BY_WEIGHTS if by_weights else BY_VALUES
    pairs = [pair for name in names if isinstance(pair := results[name], Pair)]
    baseline = pairs[0].baseline.value if pairs else None
    size = min((pair.effective_size for pair in pairs), default=None)

    def cannot_tell(reason: str) -> tuple[Figures, tuple[str, ...]]:
        return Figures(baseline=baseline, effective_sample_size=size, reason=reason), ()

    if not by_weights and (doubt := _doubt(results, support.share, episodes)):
        return cannot_tell(doubt)
    (own, gap), (other, other_gap) = map(_spans, pairs)
    allowance = 0 if by_weights else support.allowance
    both, gaps = _hull(own, other, allowance), _hull(gap, other_gap, allowance)
    first, second = (TITLES[name] for name in names)
    is_open = gaps.low <= 0 <= gaps.high
    if is_open and (gap.low > other_gap.high or gap.high < other_gap.low):
        return cannot_tell(
            f"the estimators disagree: {first} puts the difference at {gap.value:+.3g}, and "
            f"{second} at {other_gap.value:+.3g}"
        )
    if is_open and gaps.high - gaps.low >= possible[1] - possible[0]:
        return cannot_tell("the interval spans the whole range of returns that the log shows")
    reason = (
        f"it rests on {first} and {second}. The effective sample size is {size:,.0f} of "
        f"{episodes:,}, and {percent(support.share)} of the policy's actions were logged in a "
        "similar state"
    )
    value = Interval._make(np.clip(both, *possible).tolist())
    return Figures(*value, baseline, *gaps, size, reason), names


def read_off(
    dataset: Dataset,
    challenger: Policy,
    incumbent: Policy | None,
    gamma: float,
    seed: int,
    seen: Collection[str] | None = None,
) -> Consensus:
    """Two policies are valued on the same resamples, so that their difference is paired. `seen`
    are the states that the practice may depend on, if not all."""
    sides = [
        _valued(dataset, policy, gamma, seed, seen) for policy in (challenger, incumbent) if policy
    ]
    estimators, results = sides[0]
    if incumbent:
        results = {name: _paired(own, sides[1][1][name]) for name, own in results.items()}
    supports = [each.support for each, _ in sides]
    support = Support(min(s.share for s in supports), sum(s.allowance for s in supports))
    evidence, is_named = estimators.evidence, bool(dataset.rules.schema.actions)
    least = _LEAST_SIZE_FOR_WEIGHTS if evidence.times.any() else _LEAST_SIZE_FOR_ONE_WEIGHT
    by_weights = _weights_hold(results, least) and all(e.weighting.weights_add_up for e, _ in sides)
    units = int(dataset.log.units.max()) + 1
    source = "log" if estimators.has_logged_propensities else "model"
    figures, rests_on = combine(results, support, by_weights, units, evidence.possible_returns)
    if rests_on == BY_VALUES and evidence.chains_guesses:
        reason = "its states seldom recur, so the errors of fitted values would add up unseen"
        figures, rests_on = Figures(reason=reason), ()
    return Consensus(
        figures,
        rests_on,
        support.share,
        source if is_named else None,
        {name: figures_of(result) for name, result in results.items()},
    )


def _valued(
    dataset: Dataset, policy: Policy, gamma: float, seed: int, seen: Collection[str] | None
) -> tuple[Estimators, dict[str, Pair | str]]:
    try:
        estimators = Estimators(Evidence(dataset, policy, gamma, np.random.default_rng(seed)), seen)
    except StateError as error:
        raise ExidError(f"{dataset.log.origin.name}: {error.cause}") from None
    return estimators, {name: _tried(each) for name, each in estimators.all().items()}


def _tried(estimator: Callable[[], Pair]) -> Pair | str:
    try:
        pair = estimator()
    except Unusable as why:
        return str(why)
    except np.linalg.LinAlgError:
        return "its equations have no solution"
    finite = all(np.isfinite(side.value) for side in (pair.policy, pair.baseline))
    return pair if finite else "its sums overflow"


def _paired(own: Pair | str, other: Pair | str) -> Pair | str:
    if isinstance(own, str) or isinstance(other, str):
        return own if isinstance(own, str) else other
    return Pair(own.policy, other.policy, min(own.effective_size, other.effective_size))
