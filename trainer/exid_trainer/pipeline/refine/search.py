"""`refine`: rules and a log go in, and better rules come out, with the evidence for each change."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exid_rules.logs.log import Log
from exid_rules.logs.union import joined
from exid_rules.runtime.explanation import follows_advice
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.numbers import shortest
from exid_trainer.config.settings import resolve_settings
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.context import Progress, running
from exid_trainer.pipeline.auto import ModelBased
from exid_trainer.pipeline.lookup import learner_for
from exid_trainer.pipeline.refine.drafts import Draft, NewRule
from exid_trainer.pipeline.refine.explanations import growing_drafts
from exid_trainer.pipeline.refine.merits import Merits
from exid_trainer.pipeline.train import checked_logs
from exid_trainer.planning.param_search import tune

# A shorter draft wins if it has this share of the best one's gain.
_GOOD_ENOUGH = 0.9


@dataclass(frozen=True)
class Refinement:
    text: str
    diff: str
    measure: str
    before: float
    after: float
    changes: list[dict[str, Any]]
    notes: list[str]


def refine(
    rules: RuleSet,
    log: Log | Sequence[Log],
    *,
    most_rules: int = 5,
    seed: int = 0,
    progress: Progress | None = None,
    **settings: Any,
) -> Refinement:
    """It changes no limit, and no `param` that a limit or an ending depends on."""
    whole = joined(checked_logs(rules, log))
    with running(resolve_settings("default", rules.schema, settings), seed, progress) as context:
        problem = Problem(rules, whole, context)
        planner = ModelBased(problem)
        judge = planner.judge if planner.judge.simulation else None
        policy = (planner if judge else learner_for("exid", rules)(problem)).learn()
        merits = Merits(problem, policy, judge)
        context.progress("refining", 0, 1)
        original, tuned = Draft(problem.rules), tune(problem.rules, merits).program.tuned
        draft = replace(original, values={name: shortest(value) for name, value in tuned.items()})
        draft = draft if draft.compiles else original
        if rules.schema.actions:
            draft = _with_best_rules(draft, merits, most_rules)
        draft = _pruned(draft, merits)
        made = draft.changes
        after, ((before, is_better), *rest) = merits.confirmed(
            draft.rules, [original.rules, *(draft.without(change).rules for change in made)]
        )
        if not is_better:
            draft, after, made = original, before, []
        changes = [
            _evidence(problem, draft, c, merit) for c, (merit, _) in zip(made, rest, strict=False)
        ]
    text, notes = draft.with_examples_mended()
    if not judge:
        notes.append(
            "the log is too thin to judge changes by their return: they only describe ExID's policy"
        )
    if any(rule.overrules for rule in draft.added):
        notes.append("`exid-rules check` shows whether the new rules hide any of yours")
    if made and rules.program.properties:
        notes.append("`exid-rules test` shows whether the `prove` lines still hold")
    name, old = rules.program.source.name, rules.program.source.text
    lines = difflib.unified_diff(
        old.splitlines(), text.splitlines(), name, f"{name} (refined)", lineterm=""
    )
    return Refinement(text, "\n".join(lines), merits.measure, before, after, changes, notes)


def _with_best_rules(draft: Draft, merits: Merits, most: int) -> Draft:
    drafts = [draft]
    for with_sums in False, True:
        drafts += growing_drafts(draft, merits.states, merits.actions, most, with_sums)
    gains = merits([each.rules for each in drafts])
    gains -= gains[0]
    good = [
        each for each, gain in zip(drafts, gains, strict=True) if gain >= _GOOD_ENOUGH * gains.max()
    ]
    return min(good, key=lambda each: sum(rule.terms for rule in each.added))


def _pruned(draft: Draft, merits: Merits) -> Draft:
    """Takes back, one at a time, each change that adds next to nothing."""
    while smaller := [each for each in map(draft.without, draft.changes) if each.compiles]:
        start, own, *others = merits([draft.original, *(each.rules for each in [draft, *smaller])])
        if own - max(others) > 0.02 * abs(own - start):
            break
        draft = smaller[int(np.argmax(others))]
    return draft


def _evidence(
    problem: Problem, draft: Draft, change: str | NewRule, without: float
) -> dict[str, Any]:
    """On the logged rows whose advice it changes."""
    log, schema = problem.log, problem.rules.schema
    new, old = (
        each.rules.evaluator.trace(log.states).decision for each in (draft, draft.without(change))
    )
    rows = (np.nan_to_num(new.actions, nan=np.inf) != np.nan_to_num(old.actions, nan=np.inf)).any(
        axis=1
    )
    agrees = [
        float(follows_advice(schema, d, log.actions)[rows].mean()) if rows.any() else None
        for d in (old, new)
    ]
    return {
        "change": f"param {change} = {draft.values[change]}"
        if isinstance(change, str)
        else change.text,
        "kind": "param"
        if isinstance(change, str)
        else "overrules"
        if change.overrules
        else "extends",
        "rows": int(rows.sum()),
        "log_agreed_before": agrees[0],
        "log_agrees": agrees[1],
        "without_it": without,
    }
