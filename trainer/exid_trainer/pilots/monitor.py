"""`monitor`: a run and a later log go in; alarms, and any pilot's verdict, come out."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from exid_rules.core.arrays import Mask
from exid_rules.core.errors import counted, percent
from exid_rules.logs.log import PILOT_COLUMNS, Log
from exid_rules.runtime.policy import Policy
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.verdict import BETTER, WORSE
from exid_trainer.evaluation.wording import number
from exid_trainer.pilots.alarms import Alarm, Watcher
from exid_trainer.pilots.arms import POLICY, USUAL, run_name, watch_of, yardstick_for
from exid_trainer.pilots.design import Design, Tally, recency
from exid_trainer.pilots.drift import followed
from exid_trainer.pilots.interim import Standing
from exid_trainer.pilots.plan import Plan, Status
from exid_trainer.pilots.power import DEFAULT_EFFECT, checked_number, default_gain
from exid_trainer.pilots.sequential import Arm, multiplier, variance

# With no `arm` column, a log is the policy's if it follows it this often, or clearly more or less
# often than the practice did.
_IN_USE, _UNLIKE = 0.9, 0.1
# How often chance alone may put the rewards below the forecast, over all looks.
_RARELY = 0.02
# At one look, how often chance alone may make the arms seem the wrong sizes.
_LOPSIDED = 0.0005


class Trial:
    """A log's rows, sorted into the arms of one run's pilot."""

    def __init__(self, policy: Policy, log: Log, plan: Plan | None) -> None:
        self.policy, self.plan, self.watch = policy, plan, watch_of(policy)
        self.warnings: list[str] = []
        self.record = record = Dataset(policy.rules, log)
        if (yardstick := yardstick_for(policy, plan)) is None:
            self.warnings.append(
                "the policy holds no forecasts, so changes in rewards and effects may go unseen. "
                "A run trained by this version has them"
            )
        self.has_level, self.yardstick = bool(yardstick), yardstick or Design.of(record)
        blank = np.full((len(log), len(PILOT_COLUMNS)), "")
        self.notes = dict(
            zip(PILOT_COLUMNS, (blank if log.notes is None else log.notes).T, strict=True)
        )
        self.explored = np.isin(np.char.lower(self.notes["explored"]), ["1", "1.0", "true"])
        self.is_ours = np.isin(self.notes["run"], ["", run_name(policy)])
        if others := int((~self.is_ours).sum()):
            self.warnings.append(f"{counted(others, 'row')} of another run's pilot count in no arm")
        self.in_use = self._guessed() if log.notes is None else self._arms() & self.is_ours
        marks = np.char.add(
            np.char.add(self.notes["block"], self.notes["run"]), self.in_use.astype(str)
        )
        self.tally: Tally = self.yardstick.tally(record, marks)

    def _arms(self) -> Mask:
        arms = np.char.lower(self.notes["arm"])
        if not (is_known := np.isin(arms, [POLICY, USUAL])).all():
            row = int(is_known.argmin())
            cause = f"`arm` is {str(self.notes['arm'][row])!r}. It must be `{POLICY}` or `{USUAL}`"
            raise self.record.log.origin.error(row, cause)
        return arms == POLICY

    def _guessed(self) -> Mask:
        # Deferred cases are followed by anybody, so only the others tell who decided.
        log = self.record.log
        decides = ~self.policy.defers_given(log.states, self.record.decision)
        if not decides.any():
            return decides
        share = float(followed(self.policy, self.record)[decides].mean())
        before = 0.4
        if "followed" in self.watch:
            before = max(0, 1 - (1 - self.watch["followed"]) / decides.mean())
        room = _UNLIKE + 0.25 / np.sqrt(max(log.episodes.max() + 1, len(log) / 100))
        is_in_use = share >= _IN_USE or share > before + room or 0.5 < before > share + room
        if not is_in_use:
            self.warnings.append(
                f"the log follows the policy in {percent(share)} of its rows, so it is taken for "
                "the usual practice. An `arm` column says for certain"
            )
        return np.full(len(log), is_in_use)

    def units_of(self, rows: Mask) -> Mask:
        """The units that lie wholly in these rows."""
        return np.bincount(self.tally.owners, ~rows) == 0

    def standing(self, max_cost: float | None = None) -> Standing | None:
        """None unless the policy was tried against the practice."""
        tally, plan, chances = self.tally, self.plan, self._shares()
        if self.record.log.notes is None or (chances[self.is_ours] == 1).all():
            return None
        latest = chances[np.where(self.is_ours, recency(self.record.log), -np.inf).argmax()]
        is_current = self.is_ours & np.isclose(chances, latest, equal_nan=True)
        if (self.is_ours & ~is_current).any():
            self.warnings.append(
                "the share has changed, so only the rows at the latest are compared"
            )
        is_policy, is_usual = (
            self.units_of(is_current & (self.in_use == x)) for x in (True, False)
        )
        if mixed := int((self.units_of(is_current) & ~is_policy & ~is_usual).sum()):
            units = counted(mixed, self.yardstick.unit)
            self.warnings.append(f"the arm changes within {units}, which cannot be compared")
        self.warnings += _lopsided(int(is_policy.sum()), int(is_usual.sum()), float(latest))
        summary = getattr(self.policy, "record", {}).get("summary", {})
        sought = (
            plan.gain if plan else default_gain(summary.get("estimate") or {}, self.yardstick)[0]
        )
        kept = is_policy | is_usual
        return Standing(
            self.yardstick,
            tally.values[kept],
            tally.excess[kept],
            tally.exposure[kept],
            is_policy[kept],
            sought,
            max_cost or (plan.worst_cost if plan else None),
            plan.units if plan else None,
        )

    def _shares(self) -> Any:
        """The policy's share when each row's arm was drawn, or NaN."""
        texts, places = np.unique(self.notes["chance"], return_inverse=True)
        chances = np.array([*map(_number, texts.tolist())])[places]
        return np.where(self.in_use, chances, 1 - chances)

    def shortfalls(self) -> Iterator[Alarm]:
        """Rewards below the forecast, allowing for the error in the training log's own level."""
        yardstick = self.yardstick
        if not self.has_level or yardstick.units < 2:
            return
        slack = (
            stats.t.ppf(1 - _RARELY / 2, yardstick.units - 1)
            * yardstick.spread
            / np.sqrt(yardstick.units)
        )
        for name, rows, forecast in (
            ("the policy", self.in_use, self.watch.get("least_gain", 0)),
            ("the usual practice", self.is_ours & ~self.in_use, 0),
        ):
            values = self.tally.values[self.units_of(rows) & np.isfinite(self.tally.values)]
            while len(values) > 2:
                units, mean, squares = Arm.of(values)
                error = np.sqrt(variance(squares, units - 1, yardstick.spread) / units)
                errors = float(multiplier(units, units - 1, 2 * DEFAULT_EFFECT, _RARELY))
                if np.isfinite(errors) and mean + errors * error < forecast - slack:
                    message = (
                        f"in its latest {counted(units, yardstick.unit)}, {name} earned "
                        f"{number(forecast - mean)} less per {yardstick.per} than forecast"
                    )
                    yield Alarm("rewards", message)
                    break
                values = values[len(values) // 2 :]


def _lopsided(policy: int, usual: int, share: float) -> list[str]:
    """A sample ratio mismatch: rows that go missing more in one arm undo the randomisation."""
    if not (policy + usual and 0 < share < 1):
        return []
    return [
        f"the policy has {percent(policy / (policy + usual))} of what is filled in, and was to "
        f"have {percent(share)}. If one arm's rows are left blank more often, the gain is biased. "
        f"A `{USUAL}` row needs its action filled in too"
    ] * bool(stats.binomtest(policy, policy + usual, share).pvalue < _LOPSIDED)


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def monitor(
    policy: Policy, log: Log, *, plan: Plan | None = None, max_cost: float | None = None
) -> Status:
    """It may be called on a growing log as often as one likes. `max_cost` replaces the plan's."""
    if not (isinstance(policy, Policy) and isinstance(log, Log) and isinstance(plan, Plan | None)):
        raise TypeError("monitor takes what `load_policy`, `read_log` and `plan_pilot` return")
    max_cost = None if max_cost is None else checked_number("max_cost", max_cost, 0)
    with threadpool_limits(1):
        trial = Trial(policy, log, plan)
        watcher = Watcher(policy, trial.record, trial.watch, trial.in_use, trial.explored)
        alarms, standing = [*watcher.alarms(), *trial.shortfalls()], trial.standing(max_cost)
    unit, per, name = trial.yardstick.unit, trial.yardstick.per, Path(log.origin.name).name
    status = Status(unit=unit, per=per, log=name, transitions=len(log))
    if unfilled := log.left_out.get("with a missing value"):
        trial.warnings.append(f"{counted(unfilled, 'row')} with a missing value left out")
    if standing:
        alarms = [*_harms(standing), *alarms]
        status = _with_standing(status, standing, trial.warnings)
    status = replace(
        status,
        alarms=[each._asdict() | {"rows": [*each.rows], "lines": [*each.lines]} for each in alarms],
        warnings=[*log.warnings, *trial.warnings, *watcher.warnings],
    )
    return replace(status, sentence=_sentence(status))


def _harms(standing: Standing) -> Iterator[Alarm]:
    if standing.verdict == WORSE:
        yield Alarm("worse", "the policy does clearly worse than the usual practice")
    if standing.is_too_dear:
        yield Alarm(
            "cost",
            f"the pilot has cost about {number(max(0, standing.cost.value))}, and could pass its "
            f"limit of {number(standing.worst_cost or 0)} with one more {standing.yardstick.unit}",
        )


def _with_standing(status: Status, standing: Standing, warnings: list[str]) -> Status:
    yardstick = standing.yardstick
    if waiting := len(standing.values) - standing.units:
        until = (
            "end" if yardstick.has_endings else f"reach {counted(yardstick.whole_steps, 'step')}"
        )
        warnings.append(
            f"{counted(waiting, yardstick.unit)} under way will count when they {until}"
        )
    if standing.worst_cost is None:
        warnings.append("no cost will stop this pilot. Plan it with `pilot`, or give `--max-cost`")
    figures: dict[str, Any] = standing.gain()
    return replace(
        status,
        **figures,
        verdict=standing.verdict,
        recommendation=standing.recommendation,
        stop=standing.recommendation != "pilot",
        units=standing.units,
        policy_units=standing.arms()[0].units,
        planned_units=standing.planned_units,
        cost=standing.cost.value,
        worst_cost=standing.worst_cost,
        history=standing.history(),
    )


def _sentence(status: Status) -> str:
    alarms = f"{counted(len(status.alarms), 'alarm')}." if status.alarms else "No alarms."
    if status.verdict is None:
        return f"{alarms[:-1]} in {counted(status.transitions, 'transition')}."
    planned = f" ({status.planned_units:,} planned)" if status.planned_units else ""
    so_far = f"after {counted(status.units, status.unit)}{planned}"
    found = "it is too early to tell"
    if status.gain is not None:
        low, high = (number(end or 0, "+") for end in (status.gain_low, status.gain_high))
        amount = f"{number(abs(status.gain))} {'less' if status.gain < 0 else 'more'}"
        found = f"the policy earns about {amount} per {status.per} (90% interval {low} to {high})"
    if status.verdict == BETTER:
        lead = "Stop, and switch"
    elif {"worse", "cost"} & {each["kind"] for each in status.alarms}:
        lead = "Stop, and stay"
    else:
        lead = "Stop, and stay, since no gain was shown" if status.stop else "Go on"
    return f"{lead}: {so_far}, {found}. {alarms}"
