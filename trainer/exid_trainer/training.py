"""`train`: rules and a log go in, a run comes out."""

from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from exid_rules.errors import ExidError, listing
from exid_rules.logs.log import Log
from exid_rules.policy.folder import Run
from exid_rules.policy.policy import Policy
from exid_rules.ruleset import RuleSet
from exid_trainer.context import Progress, running
from exid_trainer.learners.base import Learner
from exid_trainer.methods import DEFAULT_METHOD, METHODS, method_named
from exid_trainer.problem import Problem
from exid_trainer.settings import resolve_settings
from exid_trainer.summary import summarise, where_data_was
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
        problem = Problem(rules, log, context, teacher.network if teacher else None)
        learner = learner_for(method)(problem)
        policy = learner.learn()
        if resolved.fallback and policy.network:
            from exid_trainer.gating import fit_gate

            policy = replace(policy, gate=fit_gate(problem))
        steps = learner.metrics[-1]["step"] if learner.metrics else 0
        summary: dict[str, Any] = (
            {"method": method, "fallback": bool(policy.gate), "steps": steps}
            | summarise(problem, policy)
            | learner.summary()
        )
        summary["warnings"] += learner.warnings
        if learner.first_teacher:
            surveyed = survey(problem.rules, learner.first_teacher, log.states, context)
            summary["teacher_agreement"] = surveyed["agreement"]
            summary["warnings"] += surveyed["warnings"]
    record = context.record(method, preset) | {
        "log": {"name": Path(log.origin.name).name, "sha256": log.sha256, **asdict(log.options)},
        "summary": summary,
        "data": where_data_was(problem),
    }
    return Run(**vars(policy), record=record, metrics=learner.metrics)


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
