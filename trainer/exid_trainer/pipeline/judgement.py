"""What a run says of its effects, and its verdict, which is out of sample."""

from collections.abc import Callable
from typing import Any, NamedTuple

from exid_rules.core.arrays import Floats
from exid_rules.core.errors import percent
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.holdout import SEEN_WARNING
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.verdict import Estimate
from exid_trainer.learners.base import Learner
from exid_trainer.model.findings import findings
from exid_trainer.pilots.expectations import visited_by, watch_for
from exid_trainer.pipeline.auto import Auto
from exid_trainer.pipeline.cross_fit import crossed_optimism
from exid_trainer.pipeline.piloted import Piloted
from exid_trainer.pipeline.rule_file import Readable, rule_file
from exid_trainer.report.use import use_data

# These learn nothing from what followed the log's decisions, so the log cannot flatter them.
_UNFLATTERED = {"rules", "teacher"}
_MOST_GUESSED = 0.1


class Judgement(NamedTuple):
    summary: dict[str, Any]
    """Its `effects`, `params`, `estimate`, `readable` and their warnings."""
    watch: dict[str, Any]
    readable: RuleSet | None
    use: dict[str, Any]


def judgement(learner: Learner, method: str, policy: Policy, unseen: Dataset | None) -> Judgement:
    problem, settings = learner.problem, learner.settings
    seed = problem.context.seed
    judge = (
        learner.judge
        if isinstance(learner, Auto)
        else judge_of(problem, settings.gamma, seed, settings)
    )
    outside = judge_of(unseen, settings.gamma, seed, settings) if unseen else None

    def verdict_on(each: Policy, inside: Callable[[], Estimate | None]) -> Estimate | None:
        if not settings.estimate:
            return None
        found = outside.compare(each, problem.incumbent) if outside else inside()
        return found.revised(against="the earlier run") if found and problem.incumbent else found

    found = verdict_on(policy, lambda: _cross_fitted(judge, learner, method, policy))
    estimate = found.as_json() if found else None
    visited = visited_by(policy, judge) if found and judge.trusted else problem.log.states[:0]
    judged: dict[str, Any] = findings(judge.blueprint) | {"estimate": estimate}
    judged["warnings"] += _guesswork(policy, visited)
    readable = judged["readable"] = None
    if isinstance(learner, Auto) and learner.readable:
        best, inside, is_policy = learner.readable
        own = found if is_policy else verdict_on(best, lambda: inside)
        readable, judged["readable"] = rule_file(Readable(best, own, is_policy), learner.piloted)
    use = use_data(policy, judge) if found else {}
    return Judgement(judged, watch_for(policy, problem, judge, estimate, visited), readable, use)


def _guesswork(policy: Policy, visited: Floats) -> list[str]:
    decision = policy.rules.evaluator.trace(visited).decision
    is_answered = decision.covered | policy.defers_given(visited, decision)
    guesses = visited[~is_answered & ~policy.is_near_log(visited)]
    if len(guesses) <= _MOST_GUESSED * len(visited):
        return []
    return [
        f"in the model, {percent(len(guesses) / len(visited))} of the policy's decisions are "
        "guesses: the state is unlike the log's, and no rule gives advice that the limits allow. "
        "`coverage RULES LOG` shows where to add one"
    ]


def _cross_fitted(judge: Judge, learner: Learner, method: str, policy: Policy) -> Estimate:
    problem, is_fitted = learner.problem, method not in _UNFLATTERED
    if isinstance(learner, Auto):
        return learner.verdict or judge.compare(policy, problem.incumbent)
    optimism = crossed_optimism(judge, problem, method) if is_fitted and judge.simulation else 0
    problem.context.progress("judging", 0, 1)
    found = Piloted(problem, judge).weighed(
        policy, judge.compare(policy, problem.incumbent, optimism)
    )
    if is_fitted and not judge.simulation:
        return found.revised(warnings=(SEEN_WARNING, *found.warnings))
    return found
