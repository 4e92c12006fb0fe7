"""`train`: rules and a log go in, a run comes out."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.errors import ExidError, listing
from exid_rules.logs.log import Log
from exid_rules.policy.folder import Run
from exid_rules.policy.policy import Policy
from exid_rules.ruleset import RuleSet
from exid_trainer.context import Context, Progress, running
from exid_trainer.holdout import SEEN_WARNING, describe, held_out
from exid_trainer.learners.base import Learner
from exid_trainer.methods import DEFAULT_METHOD, METHODS, method_named
from exid_trainer.problem import Problem
from exid_trainer.record import Record
from exid_trainer.report.data import survey_data
from exid_trainer.settings import resolve_settings
from exid_trainer.summary import summarise
from exid_trainer.teacher import survey


def learner_for(method: str) -> type[Learner]:
    module, name, *_ = method_named(method)
    learner: type[Learner] = getattr(import_module(f"exid_trainer.learners.{module}"), name)
    return learner


def train(
    rules: RuleSet,
    log: Log,
    method: str = DEFAULT_METHOD,
    *,
    seed: int = 0,
    preset: str = "default",
    teacher: Policy | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Learn a policy, offline. docs/training.md lists the methods and the settings.

    `teacher` is what `compile_rules` made of the same rules; without it, one is distilled.
    """
    _check_arguments(rules, log, method, teacher)
    resolved = resolve_settings(preset, rules.schema.discount, settings, method)
    with running(resolved, seed, progress) as context:
        held = held_out(log, resolved.holdout, context.rng("holdout"))
        seen = log.take(np.flatnonzero(~held), "held out") if held.any() else log
        problem = Problem(rules, seen, context, teacher.network if teacher else None)
        learner = learner_for(method)(problem)
        policy = learner.learn()
        fallback = policy.fallback or (resolved.fallback and bool(policy.network))
        policy = replace(policy, gate=problem.gate, fallback=fallback)
        steps = learner.metrics[-1]["step"] if learner.metrics else 0
        summary: dict[str, Any] = (
            {"method": method, "fallback": fallback, "steps": steps}
            | summarise(problem, policy)
            | learner.summary()
        )
        summary["warnings"] += learner.warnings
        if learner.first_teacher:
            surveyed = survey(problem.rules, learner.first_teacher, seen.states, context)
            summary["teacher_agreement"] = surveyed["agreement"]
            summary["warnings"] += surveyed["warnings"]
        unseen = (
            Record(problem.rules, log.take(np.flatnonzero(held), "trained on"))
            if held.any()
            else None
        )
        data = survey_data(problem, policy, context.rng("data"), unseen)
        summary["estimate"] = None
        if resolved.estimate and rules.schema.actions:
            context.progress("estimating", 0, 1)
            summary["estimate"] = _estimate(
                policy, unseen or problem, method, bool(unseen), context
            )
    record = context.record(method, preset) | {
        "rules_name": Path(rules.program.source.name).name,
        "logs": [describe(log, held)],
        "summary": summary,
        "data": data,
    }
    return Run(**vars(policy), record=record, metrics=learner.metrics)


def _estimate(
    policy: Policy, record: Record, method: str, is_unseen: bool, context: Context
) -> dict[str, Any]:
    from exid_trainer.estimation.estimating import estimate_on

    warnings = [] if is_unseen or method == "rules" else [SEEN_WARNING]
    found = estimate_on(policy, record.log, context.settings.gamma, context.seed, warnings)
    return found.as_json()


def _check_arguments(rules: RuleSet, log: Log, method: str, teacher: Policy | None) -> None:
    if not isinstance(rules, RuleSet) or not isinstance(log, Log):
        raise TypeError("train takes what `exid_rules.load` and `exid_rules.read_log` return")
    name = rules.program.source.name
    if not learner_for(method).takes_numeric_actions and rules.schema.components:
        able = [f"`{other}`" for other in METHODS if learner_for(other).takes_numeric_actions]
        raise ExidError(
            f"{name} has numeric actions, which `{method}` cannot learn. Use the method "
            f"{listing(able, 'or')}, or group the amounts into named `actions`"
        )
    if teacher and teacher.rules.program.source.text != rules.program.source.text:
        raise ExidError(f"the teacher was compiled from other rules than {name}")
