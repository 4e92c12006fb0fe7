"""From a gain and its interval to a verdict, a recommendation and one plain sentence."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from exid_trainer.evaluation import wording
from exid_trainer.evaluation.gains import Interval
from exid_trainer.evaluation.promises import recommended, unknown

BETTER, WORSE = "better", "worse"
NO_CLEAR_DIFFERENCE, CANNOT_TELL = "no clear difference", "this log cannot tell"
WORLD = "world"


@dataclass(frozen=True)
class Figures:
    """One estimator's discounted returns. Each interval is a 90% one."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    baseline: float | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    effective_sample_size: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Grounds:
    """What one kind of evidence says. With no gain, the reason says why."""

    figures: Figures = Figures()
    gain: Interval | None = None
    rests_on: tuple[str, ...] = ()
    reason: str | None = None
    measures: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    replay: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """What a log says of a policy, beside the incumbent. docs/trust.md describes each field."""

    sentence: str = ""
    recommendation: str = "pilot"
    verdict: str = CANNOT_TELL
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    supported: bool = False
    reason: str | None = None
    finale: str | None = None
    against: str = "the logged practice"
    per: str = "episode"
    optimism: float = 0
    changed: float
    gain_per_change: float | None = None
    if_stated: Mapping[str, float] | None = None
    assumes: tuple[Mapping[str, str], ...] = ()
    sensitivity: Mapping[str, float] | None = None
    measures: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    promises: tuple[Mapping[str, Any], ...] = ()
    replay: Mapping[str, Any] | None = None
    rests_on: tuple[str, ...] = ()
    support: float | None = None
    effective_sample_size: float | None = None
    gamma: float
    episodes: int
    transitions: int
    propensities: str | None = None
    warnings: tuple[str, ...] = ()
    estimators: Mapping[str, Figures] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    def revised(self, **fields: Any) -> "Estimate":
        """With the sentence to match."""
        other = replace(self, **fields)
        return replace(other, sentence=wording.sentence(vars(other)))

    def withheld(self, reason: str, **fields: Any) -> "Estimate":
        """The log cannot tell after all, so no figure is given."""
        figures = "gain", "gain_low", "gain_high", "gain_per_change", "sensitivity", "replay"
        undecided = {"verdict": CANNOT_TELL, "recommendation": "pilot", "supported": False}
        empty: dict[str, Any] = dict.fromkeys(figures) | {"measures": {}, "rests_on": ()}
        empty["promises"] = tuple(map(unknown, self.promises))
        return self.revised(**empty | undecided | fields, reason=reason)

    @property
    def hoped_for(self) -> Interval | None:
        """The gain, or the one that would hold if it were known how past decisions were made."""
        if self.if_stated:
            return Interval(*self.if_stated.values())
        ends = self.gain, self.gain_low, self.gain_high
        return Interval._make(ends) if self.supported else None


def verdict_on(low: float, high: float) -> str:
    return BETTER if low > 0 else WORSE if high < 0 else NO_CLEAR_DIFFERENCE


def conclude(grounds: Grounds, decisions: float, **rest: Any) -> Estimate:
    """`decisions` is how many a gain is counted over."""
    found = Estimate(reason=grounds.reason, **rest)
    if grounds.gain is None:
        return found.revised()
    gain, low, high = grounds.gain
    by_gain = "switch" if low > 0 else "pilot" if gain > 0 else "stay"
    return found.revised(
        verdict=verdict_on(low, high),
        supported=True,
        recommendation=recommended(by_gain, found.promises) if found.changed else by_gain,
        gain=gain,
        gain_low=low,
        gain_high=high,
        gain_per_change=gain / (found.changed * decisions) if found.changed else None,
        rests_on=grounds.rests_on,
        measures=grounds.measures,
        replay=grounds.replay,
        effective_sample_size=grounds.figures.effective_sample_size,
    )
