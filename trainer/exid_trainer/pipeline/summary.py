"""What a run says of itself: what was read, what the rules cover, and what the policy does."""

from typing import Any

import numpy as np

from exid_rules.core.arrays import Mask
from exid_rules.runtime.explanation import follows_advice
from exid_rules.runtime.policy import Policy
from exid_trainer.learners.problem import Problem


def _share(among: Mask) -> float | None:
    return float(among.mean()) if len(among) else None


def summarise(problem: Problem, policy: Policy) -> dict[str, Any]:
    log, decision = problem.log, problem.decision
    rows = np.flatnonzero(decision.covered)
    log_follows = _share(follows_advice(problem.rules.schema, decision, log.actions)[rows])
    policy_follows = _share(policy.unbudgeted.explain(log.states[rows]).follows)
    gamma = problem.context.settings.gamma
    return {
        "rows": log.rows_read,
        "transitions": len(log),
        "left_out": dict(log.left_out),
        "trusts_row_order": log.trusts_row_order,
        "episodes": int(log.episodes.max()) + 1,
        "terminated": int(problem.terminated.sum()),
        "ended_by_rules": int(problem.ended_by_rules.sum()),
        "broke_limits": int(problem.breaks_limit.sum()),
        "covered": len(rows),
        "log_follows_rules": log_follows,
        "policy_follows_rules": policy_follows,
        "gamma": gamma,
        "horizon": round(1 / (1 - gamma**problem.usual_length)) if problem.has_several_steps else 1,
        "warnings": [*log.warnings, *_warnings(problem)],
    }


def _warnings(problem: Problem) -> list[str]:
    warnings = []
    if problem.ends_by_the_clock:
        warnings.append(
            "every episode terminates after the same number of steps. If that is a time limit "
            "which no state shows, call the column `truncated`"
        )
    if problem.rules.program.rules and not problem.decision.covered.any():
        warnings.append(
            "no rule covers any row of the log, so the rules speak only beyond it. "
            "Check that the rules and the log use the same units"
        )
    return warnings
