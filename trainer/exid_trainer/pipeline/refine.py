"""`refine`: the rule search, held to few edits of the expert's advice, each with its evidence."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exid_rules.authoring.rewrite.draft import Change, Draft
from exid_rules.authoring.rewrite.tidy import with_examples_mended
from exid_rules.core.arrays import Doubles
from exid_rules.logs.log import Log
from exid_rules.logs.union import joined
from exid_rules.runtime.explanation import follows_advice
from exid_rules.runtime.policy import Policy, served
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.numbers import shortest
from exid_trainer.config.settings import resolve_settings
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.context import Progress, running
from exid_trainer.pipeline.auto import Auto
from exid_trainer.pipeline.lookup import learner_for
from exid_trainer.pipeline.train import checked_logs
from exid_trainer.planning.candidates import Searches
from exid_trainer.planning.param_search import tune
from exid_trainer.planning.rule_search.search import imitating

# A change is taken back if it adds less than this share of what they all gain.
_NEXT_TO_NOTHING = 0.02
_LEAST_AGREEMENT_GAIN = 0.01

Merits = Callable[[Sequence[RuleSet]], Doubles]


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
    resolved = resolve_settings("default", rules.schema, settings | {"most_rules": most_rules})
    with running(resolved, seed, progress) as context:
        problem = Problem(rules, whole, context)
        simulation, most = Auto(problem).judge.trusted, resolved.model.most_rules
        draft, merits = (
            _by_return(problem, simulation, most) if simulation else _by_agreement(problem, most)
        )
    after, before, *rest = merits([draft.rules, problem.rules, *_each_undone(draft)]).tolist()
    changes = [
        _evidence(problem, draft, change) | {"without_it": merit}
        for change, merit in zip(draft.changes, rest, strict=True)
    ]
    text, notes = with_examples_mended(draft.rules)
    if not simulation:
        notes.append(
            "no model can judge these changes by their return: they only describe ExID's policy"
        )
    if any(change["kind"] == "overrules" for change in changes):
        notes.append("`exid-rules check` shows whether the new rules hide any of yours")
    if changes and rules.program.properties:
        notes.append("`exid-rules test` shows whether the `prove` lines still hold")
    name, old = rules.program.source.name, rules.program.source.text
    lines = difflib.unified_diff(
        old.splitlines(), text.splitlines(), name, f"{name} (refined)", lineterm=""
    )
    measure = "return in the model" if simulation else "agreement with the policy"
    return Refinement(text, "\n".join(lines), measure, before, after, changes, notes)


def _by_return(problem: Problem, simulation: Simulation, most: int) -> tuple[Draft, Merits]:
    """The draft with the best lower bound over the rules as they are, if that is above 0."""

    def merits(drafts: Sequence[RuleSet]) -> Doubles:
        return simulation.values([*map(Policy, drafts)], None)

    search = Searches(problem, simulation).rule_search(None, most, keeps_own=True)
    drafts = [_pruned(each, merits) for each in dict.fromkeys([search.start, *search.drafts()])]
    gains, _ = simulation.rank([Policy(each.rules) for each in drafts], Policy(problem.rules))
    lows = np.array([gain.interval.low for gain in gains])
    return drafts[lows.argmax()] if lows.max() > 0 else Draft.of(problem.rules), merits


def _by_agreement(problem: Problem, most: int) -> tuple[Draft, Merits]:
    policy, states = learner_for("exid", problem.rules)(problem).learn(), problem.log.states
    actions = served(policy, states)[0]

    def merits(drafts: Sequence[RuleSet]) -> Doubles:
        """The share of states where each advises as the policy acts, less where it differs."""
        decisions = (each.evaluator.trace(states).decision for each in drafts)
        follows = problem.rules.space.follows
        return np.array([2 * follows(d, actions).mean() - d.covered.mean() for d in decisions])

    start = Draft.of(problem.rules, tune(problem.rules, merits).program.tuned)
    draft = _pruned(imitating(problem, policy, start, most, keeps_own=True), merits)
    before, after = merits([problem.rules, draft.rules])
    return draft if after - before >= _LEAST_AGREEMENT_GAIN else Draft.of(problem.rules), merits


def _each_undone(draft: Draft) -> list[RuleSet]:
    return [draft.without(change).rules for change in draft.changes]


def _pruned(draft: Draft, merits: Merits) -> Draft:
    while draft.changes:
        start, own, *others = merits([draft.original, draft.rules, *_each_undone(draft)])
        if own - max(others) > _NEXT_TO_NOTHING * abs(own - start):
            break
        draft = draft.without(draft.changes[int(np.argmax(others))])
    return draft


def _evidence(problem: Problem, draft: Draft, change: Change) -> dict[str, Any]:
    """On the logged rows whose advice it changes."""
    log, schema = problem.log, problem.rules.schema
    new, old = (
        d.rules.evaluator.trace(log.states).decision for d in (draft, draft.without(change))
    )
    first, second = (np.nan_to_num(each.actions, nan=np.inf) for each in (new, old))
    rows = (first != second).any(axis=1)
    before, after = (
        float(follows_advice(schema, each, log.actions)[rows].mean()) if rows.any() else None
        for each in (old, new)
    )
    if isinstance(change, str):
        position = sum(isinstance(each, int) for each in draft.advice[: draft.advice.index(change)])
        kind = "overrules" if position < len(problem.rules.program.tree) else "extends"
        found = {"change": change, "kind": kind, "position": position}
    else:
        text = f"param {change[0]} = {shortest(change[1])}"
        found = {"change": text, "kind": "param", "position": None}
    return found | {"rows": int(rows.sum()), "log_agreed_before": before, "log_agrees": after}
