"""`train`: rules and a log go in, a run comes out."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError
from exid_rules.logs.log import Log
from exid_rules.logs.union import joined
from exid_rules.runtime.folder import Run, record_of
from exid_rules.runtime.manifest import LogEntry, Manifest
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.runtime.weights import arrays_of
from exid_trainer.config.methods import default_method
from exid_trainer.config.settings import Settings, resolve_settings
from exid_trainer.data.dataset import Dataset, layout_of
from exid_trainer.data.holdout import describe, held_out
from exid_trainer.learners.base import Learner
from exid_trainer.learners.problem import Problem
from exid_trainer.learners.teacher import survey
from exid_trainer.model.fitted_lines import with_fitted_lines
from exid_trainer.nn.checkpoints import Checkpoints
from exid_trainer.nn.context import Progress, how_made, running
from exid_trainer.nn.loop import diverged
from exid_trainer.pipeline.judgement import judgement
from exid_trainer.pipeline.lookup import learner_for
from exid_trainer.pipeline.summary import summarise
from exid_trainer.report.survey import survey_data


def train(
    rules: RuleSet,
    log: Log | Sequence[Log],
    method: str | None = None,
    *,
    seed: int = 0,
    preset: str = "default",
    teacher: Policy | None = None,
    earlier: Policy | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Learn a policy, offline. docs/training.md lists the methods and the settings.

    `teacher` is what `compile_rules` made of the same rules; without it, one is distilled.
    `earlier` is a run to go on from.
    """
    training = Training.of(rules, log, method, seed, preset, teacher, earlier, settings)
    return training.run(progress, Checkpoints())


@dataclass(frozen=True)
class Training:
    """All that decides a run."""

    rules: RuleSet
    logs: list[Log]
    method: str
    seed: int
    preset: str
    teacher: Policy | None
    earlier: Policy | None
    settings: Settings

    @classmethod
    def of(
        cls,
        rules: RuleSet,
        log: Log | Sequence[Log],
        method: str | None,
        seed: int,
        preset: str,
        teacher: Policy | None,
        earlier: Policy | None,
        given: Mapping[str, Any],
    ) -> "Training":
        logs, method = checked_logs(rules, log), method or default_method(preset)
        _check_arguments(rules, method, teacher, earlier)
        settings = resolve_settings(preset, rules.schema, given, method)
        return cls(rules, logs, method, seed, preset, teacher, earlier, settings)

    @cached_property
    def head(self) -> Manifest:
        """The part of the manifest that is known at the start, and that `--resume` compares."""
        inputs: dict[str, Iterable[Any]] = {
            "rules": [self.rules.program.source.text, self.rules.schema],
            "logs": (
                v for log in self.logs for v in vars(log).values() if isinstance(v, np.ndarray)
            ),
            "teacher": _contents(self.teacher),
            "earlier": [*_contents(self.earlier), *_learned_text(self.earlier)],
        }
        digests = {name: _digest(parts) for name, parts in inputs.items()}
        return how_made(self.method, self.preset, self.seed, self.settings) | {
            "inputs_sha256": digests
        }

    def run(self, progress: Progress | None, checkpoints: Checkpoints) -> Run:
        rules, logs, method, resolved = self.rules, self.logs, self.method, self.settings
        teacher, earlier = self.teacher, self.earlier
        with running(resolved, self.seed, progress) as context:
            context = replace(context, checkpoints=checkpoints)
            whole = joined(logs)
            held = held_out(whole, resolved.holdout, context.rng("holdout"))
            seen = whole.take(np.flatnonzero(~held), "held out")
            if held.any():
                rules = Dataset(rules, whole).rules
            if rules.program.estimates:
                rules = with_fitted_lines(rules, Dataset(rules, seen), context.rng("traits"))
            problem = Problem(rules, seen, context, teacher.network if teacher else None, earlier)
            learner = learner_for(method, rules)(problem)
            policy = learner.learn()
            if not all(np.isfinite(array).all() for array in _contents(policy)):
                raise diverged("training", resolved.steps)
            policy = problem.finished(policy)
            unseen = (
                Dataset(rules, whole.take(np.flatnonzero(held), "seen")) if held.any() else None
            )
            summary = _summary(method, learner, policy)
            judged, watch, readable, use = judgement(learner, method, policy, unseen)
            policy = replace(policy, learned=policy.learned and readable)
            summary |= judged | {"warnings": [*summary["warnings"], *judged["warnings"]]}
            data = survey_data(problem, policy, context.rng("data"), unseen, use)
        parts = np.split(held, np.cumsum([len(each) for each in logs])[:-1])
        record = self.head | {
            "rules_name": Path(rules.program.source.name).name,
            "logs": list(map(describe, logs, parts)),
            "earlier_logs": _logs_behind(earlier),
            "summary": summary,
            "date": date.today().isoformat(),
            "headings": dict(whole.headings),
            "data": data,
            "use": use,
            "watch": watch,
        }
        return Run(**vars(policy), record=record, metrics=learner.metrics, readable=readable)


def _contents(policy: Policy | None) -> list[Any]:
    return [array for _, array in sorted(arrays_of(policy).items())] if policy else []


def _learned_text(policy: Policy | None) -> list[str]:
    return [policy.learned.program.source.text] if policy and policy.learned else []


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()


def _logs_behind(earlier: Policy | None) -> list[LogEntry]:
    record = record_of(earlier)
    return [*record.get("logs", ()), *record.get("earlier_logs", ())]


def _summary(method: str, learner: Learner, policy: Policy) -> dict[str, Any]:
    problem, steps = learner.problem, learner.metrics[-1]["step"] if learner.metrics else 0
    summary: dict[str, Any] = (
        {"method": method, "fallback": policy.fallback, "steps": steps}
        | summarise(problem, policy)
        | learner.summary()
    )
    summary["warnings"] += learner.warnings
    if learner.first_teacher:
        surveyed = survey(problem.rules, learner.first_teacher, problem.log.states, problem.context)
        summary["teacher_agreement"] = surveyed["agreement"]
        summary["warnings"] += surveyed["warnings"]
    return summary


def _check_arguments(
    rules: RuleSet, method: str, teacher: Policy | None, earlier: Policy | None
) -> None:
    name, schema = rules.program.source.name, rules.schema
    learner_for(method, rules)
    if teacher and teacher.rules.program.source.text != rules.program.source.text:
        raise ExidError(f"the teacher was compiled from other rules than {name}")
    if earlier and layout_of(earlier.rules.schema) != layout_of(schema):
        raise ExidError(f"the earlier run declares other states or actions than {name}")


def checked_logs(rules: RuleSet, log: Any) -> list[Log]:
    logs = list(log) if isinstance(log, list | tuple) else [log]
    if not (isinstance(rules, RuleSet) and logs and all(isinstance(log, Log) for log in logs)):
        raise TypeError("it takes what `exid_rules.load` and `exid_rules.read_log` return")
    # Each alone, so that a fault is reported with its own file's name.
    for log in logs if len(logs) > 1 else ():
        Dataset(rules, log)
    return logs
