"""`monitor`: a run and a later log go in; alarms, and any pilot's verdict, come out."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from exid_rules.core.errors import UnfilledError, counted
from exid_rules.logs.log import Log
from exid_rules.runtime.policy import Policy
from exid_trainer.evaluation.verdict import CANNOT_TELL, WORSE
from exid_trainer.evaluation.wording import number
from exid_trainer.pilots.alarms import Alarm, Watcher
from exid_trainer.pilots.interim import Standing
from exid_trainer.pilots.plan import Plan, Status
from exid_trainer.pilots.power import checked_number
from exid_trainer.pilots.trial import Trial
from exid_trainer.pilots.validity import checked

_FAULTS = {"shares", "both arms", "missing", "outlier"}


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
    unit, per, name = trial.design.unit, trial.design.per, Path(log.origin.name).name
    status = Status(unit=unit, per=per, log=name, transitions=len(log))
    if unfilled := log.left_out.get("with a missing value"):
        trial.warnings.append(f"{counted(unfilled, 'row')} with a missing value left out")
    if standing:
        standing, faults = checked(trial, standing)
        alarms = [*_harms(standing), *faults, *alarms]
        status = _with_standing(status, standing, trial.warnings)
    status = replace(
        status,
        alarms=[each._asdict() | {"rows": [*each.rows], "lines": [*each.lines]} for each in alarms],
        warnings=[*log.warnings, *trial.warnings, *watcher.warnings],
    )
    return replace(status, sentence=_sentence(status))


def too_early(name: str, error: UnfilledError, plan: Plan | None) -> Status:
    """For a record in which nothing is filled in yet."""
    status = Status(verdict=CANNOT_TELL, recommendation="pilot", log=name, warnings=[str(error)])
    if plan:
        status = replace(status, unit=plan.unit, per=plan.per, planned_units=plan.units)
    return replace(status, sentence=_sentence(status))


def _harms(standing: Standing) -> Iterator[Alarm]:
    if standing.recommendation != "stay":
        return
    if standing.verdict == WORSE:
        yield Alarm("worse", "the policy does clearly worse than the usual practice")
    if standing.is_too_dear:
        yield Alarm(
            "cost",
            f"the pilot has cost about {number(max(0, standing.cost.value))}, and could pass its "
            f"limit of {number(standing.worst_cost or 0)} with one more {standing.design.unit}",
        )


def _with_standing(status: Status, standing: Standing, warnings: list[str]) -> Status:
    design = standing.design
    if waiting := len(standing.values) - standing.units:
        until = "end" if design.has_endings else f"reach {counted(design.whole_steps, 'step')}"
        warnings.append(f"{counted(waiting, design.unit)} under way will count when they {until}")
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
        policy_units=standing.policy_units,
        differing_units=sum(arm.units for arm in standing.arms()),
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
    if status.recommendation == "switch":
        lead = "Stop, and switch"
    elif not status.stop and _FAULTS & {each["kind"] for each in status.alarms}:
        lead = "Go on, and do not trust the figures until the record is put right"
    elif {"worse", "cost"} & {each["kind"] for each in status.alarms}:
        lead = "Stop, and stay"
    else:
        lead = "Stop, and stay, since no gain was shown" if status.stop else "Go on"
    return f"{lead}: {so_far}, {found}. {alarms}"
