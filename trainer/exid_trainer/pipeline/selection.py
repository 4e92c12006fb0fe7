"""The one rule by which a candidate is chosen. It knows only their gains."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from exid_trainer.evaluation.gains import Gain, Interval
from exid_trainer.evaluation.verdict import Estimate

_DRAWS = 4000
# The share of a gain that is worth giving up for a policy that people can read.
_PRICE_OF_READING = 0.1


class Choice(NamedTuple):
    name: str | None
    """None keeps the incumbent."""
    why: str


def select(
    gains: Mapping[str, Interval | None],
    experts: str | None,
    outdoes: Callable[[str, str], bool] = lambda *_: False,
) -> Choice:
    """A gain of None is one that the log cannot estimate. `experts` names the expert's rules.

    The log may say little of the practice, and yet show that one candidate `outdoes` another.
    """
    known = {name: gain for name, gain in gains.items() if gain}
    if sure := [name for name, gain in known.items() if gain.low > 0]:
        best = max(sure, key=lambda name: known[name].low)
        return Choice(best, "of the gains that are sure, its lower bound is the best")
    hopeful = [name for name, gain in known.items() if gain.value > 0]
    highest = max(hopeful, key=lambda name: known[name].value, default=None)
    is_open = experts in gains and experts not in known
    if experts and is_open and not (highest and outdoes(highest, experts)):
        return Choice(experts, "no gain is sure, and the log cannot estimate that of your rules")
    if highest:
        return Choice(highest, "no gain is sure, and its estimate is the highest")
    return Choice(None, "no candidate shows a gain")


def winners_curse(gains: Sequence[Gain], lows: Sequence[float], rng: np.random.Generator) -> float:
    """How far the best of these lower bounds is flattered by being picked: the mean error of the
    winner, when the gains' errors are drawn again together (a parametric bootstrap)."""
    influences = np.array([gain.influences for gain in gains])
    half = rng.multivariate_normal(
        np.zeros(len(gains)), influences @ influences.T, _DRAWS, "ignore"
    )
    errors = np.vstack([half, -half])
    return float(errors[np.arange(len(errors)), (errors + lows).argmax(axis=1)].mean())


def prefers_rules(
    rules: Estimate, winner: Callable[[], Estimate], lead: Callable[[], Interval | None]
) -> bool:
    """Whether a rule file takes the winner's place, given its verdict and the winner's lead."""
    if rules.recommendation != "switch" and _strength(rules) < _strength(winner()):
        return False
    if (ahead := lead()) is None:
        return False
    gain = ahead.value + (rules.hoped_for.value if rules.hoped_for else 0)
    return ahead.low <= 0 or ahead.value <= _PRICE_OF_READING * gain


def is_sure(verdict: Estimate) -> bool:
    """Whether it says switch, or one line about past decisions would make it."""
    return any(_strength(verdict))


def _strength(verdict: Estimate) -> tuple[bool, bool]:
    """A pilot is the stronger if one line about past decisions would make it a switch."""
    return verdict.recommendation == "switch", bool(verdict.hoped_for and verdict.hoped_for.low > 0)
