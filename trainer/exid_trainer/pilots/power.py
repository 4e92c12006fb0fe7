"""`plan_pilot`: how long a trial must be, and what it may cost. It simulates `monitor`'s rules."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import stats

from exid_rules.core.errors import ExidError, counted
from exid_rules.logs.log import Log
from exid_rules.runtime.folder import Run
from exid_rules.runtime.policy import Policy
from exid_trainer.data.assignment import practised
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.holdout import is_trained_on
from exid_trainer.data.splits import FEWEST_UNITS
from exid_trainer.evaluation.estimate import estimate
from exid_trainer.evaluation.wording import number
from exid_trainer.pilots.arms import run_name
from exid_trainer.pilots.design import Design
from exid_trainer.pilots.drift import followed
from exid_trainer.pilots.plan import DEFAULT_SHARE, Plan
from exid_trainer.pilots.sequential import Arm, Cost, reach
from exid_trainer.pilots.triggering import triggers

POWER = 0.8
# With no verdict, a gain of this many of an episode's standard deviations is sought.
DEFAULT_EFFECT = 0.5
# A trial this many times as long as the log took would outlast the question.
_LONGEST = 20
# How often a policy with the planned gain may be stopped for its cost: by default, and at most.
_RASH_STOPS, _MOST_RASH_STOPS = 0.03, 0.1
_TRIALS, _LOOKS = 1000, 300
_LEAST_EFFECT = 1e-5


def checked_number(name: str, value: Any, low: float, high: float = np.inf) -> float:
    if not isinstance(value, Real) or not low < float(value) < high:
        limit = f" and below {high:g}" if np.isfinite(high) else ""
        raise ExidError(f"`{name}` must be a number above {low:g}{limit}, not {value!r}")
    return float(value)


def plan_pilot(
    policy: Policy,
    log: Log,
    *,
    share: float = DEFAULT_SHARE,
    gain: float | None = None,
    max_cost: float | None = None,
) -> Plan:
    """A trial that gives the policy `share` of the units, and would find `gain` in an episode.

    `log` is of the usual practice, and shows its noise and its pace.
    """
    if not (isinstance(policy, Policy) and isinstance(log, Log)):
        raise TypeError("plan_pilot takes what `exid_rules.load_policy` and `read_log` return")
    share = checked_number("share", share, 0, 1)
    gain = None if gain is None else checked_number("gain", gain, 0)
    max_cost = None if max_cost is None else checked_number("max_cost", max_cost, 0)
    record = practised(Dataset(policy.rules, log))
    if followed(policy, record).all():
        raise ExidError(
            "there is nothing to try, and so nothing to pilot: in every logged case, the policy "
            "does what was done or leaves it to the usual practice. `act --pilot --explore` tries "
            "what the log has not"
        )
    design = Design.of(record)
    if design.units < 2:
        raise ExidError(f"{log.origin.name}: one {design.unit} cannot show how much they vary")
    verdict = {} if gain and max_cost else _verdict(policy, log)
    sought, source = (gain, "given") if gain else default_gain(verdict, design)
    if not sought:
        raise ExidError(
            f"{log.origin.name}: every {design.unit} is worth the same, so nothing shows what "
            "gain to look for. Give `--gain`"
        )
    # As much as an episode loses if all its steps are like the worse half of the log's.
    rewards = record.log.rewards
    poor = float(np.abs(rewards - np.median(rewards)).mean()) * design.steps
    compared = _compared(policy, record, design)
    plan = _sized(design, compared, share, sought, max_cost, verdict.get("gain_low") or 0, poor)
    warnings = [*_warnings(design, verdict)]
    plan = replace(plan, run=run_name(policy), gain_from=source, warnings=warnings)
    return replace(plan, sentence=_sentence(plan))


def _compared(policy: Policy, record: Dataset, design: Design) -> tuple[float, float]:
    """The share of the units in which the arms can differ, and the spread among those."""
    if design.unit == "block":
        return 1, design.spread
    tally = design.tally(record)
    differs = (
        np.bincount(tally.owners, triggers(policy, record, np.ones(len(record.log), bool))) > 0
    )
    values = tally.values[differs & np.isfinite(tally.values)]
    is_shown = len(values) >= FEWEST_UNITS and not differs.all()
    return float(differs.mean()), float(values.std(ddof=1)) if is_shown else design.spread


def _verdict(policy: Policy, log: Log) -> Mapping[str, Any]:
    """A run has the verdict of its own log, unless it was judged against an earlier run."""
    if isinstance(policy, Run) and is_trained_on(policy, log):
        known = policy.record.get("summary", {}).get("estimate") or {}
        if "watch" in policy.record and known.get("against") == "the logged practice":
            return dict(known)
    return estimate(policy, log).as_json()


def default_gain(verdict: Mapping[str, Any], design: Design) -> tuple[float, str]:
    """The estimated gain, or if the interval reaches further than that, its reach."""
    verdict = verdict.get("if_stated") or verdict
    if verdict.get("gain") is not None and verdict["gain_high"] > verdict["gain_low"]:
        sought = max(abs(verdict["gain"]), (verdict["gain_high"] - verdict["gain_low"]) / 2)
        return sought, "the verdict's interval"
    return DEFAULT_EFFECT * design.spread, "the spread of the log's returns"


@dataclass(frozen=True)
class _Trials:
    """Simulated pilots of a policy with the planned gain, in units of the spread."""

    units: int
    wins: Any
    peaks: Any
    """The highest that each one's bound on the cost came."""

    @classmethod
    def of(cls, effect: float, share: float, known: float) -> "_Trials":
        """`known` is the log's spread, which `monitor` will lean on, as a share of the true one."""
        rng = np.random.default_rng(0)
        most = 100 * (1 / max(effect, _LEAST_EFFECT) ** 2 + 1) / (share * (1 - share))
        looks = np.unique(np.geomspace(1, min(most, 1e15), _LOOKS).round().astype(np.int64))
        more = np.diff(looks, prepend=0)[:, None].repeat(_TRIALS, axis=1)
        treated = rng.binomial(more, share)

        def arm(added: Any, mean: float) -> Arm:
            counts = added.cumsum(axis=0).astype(float)
            sums = (np.sqrt(added) * rng.standard_normal(added.shape)).cumsum(axis=0)
            freedoms = np.diff((counts - 1).clip(0), axis=0, prepend=0)
            squares = rng.gamma(freedoms / 2, 2).cumsum(axis=0)
            return Arm(counts, mean + sums / counts.clip(1), squares)

        policy, usual = arm(treated, effect), arm(more - treated, 0)
        wins = policy.mean - usual.mean > reach(policy, usual, known, effect / known)
        is_enough = wins.mean(axis=1) >= POWER
        last = int(is_enough.argmax()) if is_enough.any() else len(looks) - 1
        peaks = Cost.of(policy, usual, 1.0).bound[: last + 1].max(axis=0)
        return cls(int(looks[last]), wins[last], peaks)


def _sized(
    design: Design,
    compared: tuple[float, float],
    share: float,
    gain: float,
    max_cost: float | None,
    gain_low: float,
    poor: float,
) -> Plan:
    # A few units may understate the noise, so the plan is for its 80th percentile.
    freedom = design.units - 1
    known = float(np.sqrt(stats.chi2.ppf(1 - POWER, freedom) / freedom))
    differing, size = compared[0], design.episodes_per_unit
    spread = max(compared[1] / known, gain / differing / 100)
    trials = _Trials.of(gain / differing / spread, share, known)
    units = int(np.ceil(trials.units / differing))
    peaks, treated = trials.peaks * spread * size, share * units * size
    cost, source = max(
        (treated * gain, "the gain sought"),
        (treated * -gain_low, "the verdict's interval"),
        (float(np.quantile(peaks, 1 - _RASH_STOPS)), "the spread of the log's returns"),
    )
    # No look can undo the unit that shows a policy to be bad, so there is room for a poor one.
    cost, source = (max_cost, "given") if max_cost else (cost + poor * size, source)
    least = float(np.quantile(peaks, 1 - _MOST_RASH_STOPS))
    obstacle = None
    if (times := units / design.length) > _LONGEST:
        obstacle = f"that is {times:,.0f} times what the log holds"
    elif cost < least:
        obstacle = (
            f"a limit of {number(cost)} on its cost would often stop it first, even if the policy "
            f"is good. It needs a limit of about {number(least)}"
        )
    return Plan(
        affordable=obstacle is None,
        obstacle=obstacle,
        unit=design.unit,
        per=design.per,
        units=units,
        differing=differing,
        episodes=max(1, round(units * size)),
        weeks=design.weeks_for(units),
        share=share,
        gain=gain,
        worst_cost=cost,
        cost_from=source,
        power=float((trials.wins & (peaks < cost)).mean()),
        yardstick=asdict(design),
    )


def _warnings(design: Design, verdict: Mapping[str, Any]) -> list[str]:
    warnings = []
    if verdict.get("verdict") == "worse":
        warnings.append("the log already shows that the policy is worse than the practice")
    if design.units < 8:
        units = counted(design.units, design.unit)
        warnings.append(f"the noise is judged from only {units}, so the size is rough")
    return warnings


def _sentence(plan: Plan) -> str:
    size = counted(plan.units, plan.unit)
    if plan.unit == "block":
        size += f" of {counted(plan.yardstick['block_steps'], 'step')}"
    if plan.weeks is not None:
        size += f" (about {counted(max(1, round(plan.weeks)), 'week')} at the log's pace)"
    sought = f"a gain of {number(plan.gain)} per {plan.per}"
    if not plan.affordable:
        why = f"{sought} takes {size} to find, and {plan.obstacle}"
        return f"No affordable trial would settle it: {why}."
    return (
        f"Run {size}, with the policy deciding {plan.share:.0%} of them. That finds {sought} "
        f"{plan.power:.0%} of the time, and is stopped before it costs {number(plan.worst_cost)}."
    )
