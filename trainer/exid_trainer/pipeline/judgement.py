"""What a run says of its effects, and its verdict, which is out of sample."""

from typing import Any

from exid_rules.core.arrays import Floats
from exid_rules.core.errors import percent
from exid_rules.runtime.policy import Policy
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.holdout import SEEN_WARNING
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.verdict import Estimate
from exid_trainer.learners.base import Learner
from exid_trainer.pilots.expectations import visited_by, watch_for
from exid_trainer.pipeline.auto import Auto
from exid_trainer.pipeline.cross_fit import crossed_optimism
from exid_trainer.pipeline.piloted import Piloted

# These learn nothing from what followed the log's decisions, so the log cannot flatter them.
_UNFLATTERED = {"rules", "teacher"}
_MOST_GUESSED = 0.1


def judgement(
    learner: Learner, method: str, policy: Policy, unseen: Dataset | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The summary's `effects`, `params`, `estimate` and their warnings; and `monitor`'s part."""
    problem, settings = learner.problem, learner.settings
    seed = problem.context.seed
    judge = (
        learner.judge
        if isinstance(learner, Auto)
        else judge_of(problem, settings.gamma, seed, settings)
    )
    found = None
    if settings.estimate and unseen:
        found = judge_of(unseen, settings.gamma, seed, settings).compare(policy, problem.incumbent)
    elif settings.estimate:
        found = _cross_fitted(judge, learner, method, policy)
    if found and problem.incumbent:
        found = found.revised(against="the earlier run")
    estimate = found.as_json() if found else None
    visited = visited_by(policy, judge) if found and judge.simulation else problem.log.states[:0]
    judged: dict[str, Any] = judge.blueprint.as_json() | {"estimate": estimate}
    judged["warnings"] += _guesswork(policy, visited)
    return judged, watch_for(policy, problem, judge, estimate, visited)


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
