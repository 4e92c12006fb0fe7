"""`coverage`: what each rule decides, over the range and in a log."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from exid_rules.analysis.prover import NoState
from exid_rules.analysis.reach import deciding_states
from exid_rules.analysis.search import Search
from exid_rules.authoring.coverage.blind_spots import blind_spots
from exid_rules.backends.answers import limits_broken
from exid_rules.backends.evaluator import Decision
from exid_rules.backends.z3_rules import Encoding
from exid_rules.core.arrays import Mask
from exid_rules.core.errors import StateError
from exid_rules.logs.log import Decisions
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.runtime.sampler import require_ranges
from exid_rules.semantics.states import outside_range

_UNIFORM_STATES = 200_000
# What a rule is said to cover when it decides some state, but none that was drawn.
_SLIVER = 1e-9


@dataclass(frozen=True)
class _Logged:
    """What the rules make of each logged row."""

    decision: Decision
    agrees: Mask
    out_of_range: Mask

    def figures(self, rows: Mask) -> dict[str, Any]:
        covered = rows & self.decision.covered
        return {
            "rows": int(rows.sum()),
            "agreement": float(self.agrees[covered].mean()) if covered.any() else None,
            "out_of_range": int(self.out_of_range[rows].sum()),
        }


def measure_coverage(rules: RuleSet, log: Decisions | None) -> dict[str, Any]:
    """`rules` must have all of its ranges."""
    program = rules.program
    require_ranges(program)
    search = Search([program], uniform=_UNIFORM_STATES)
    trace = search.pool.trace(rules.evaluator)
    shares = np.bincount(trace.decision.rule * trace.sound, search.shares, len(program.rules) + 1)
    deciding = deciding_states(search, rules.evaluator, Encoding(program, search.space))
    logged = log and _logged(rules, log)

    def figures(number: int) -> dict[str, Any]:
        least = _SLIVER * (not isinstance(deciding.get(number, NoState.IMPOSSIBLE), NoState))
        share = {"share": min(1.0, max(float(shares[number] / shares.sum()), least))}
        return share | (logged.figures(logged.decision.rule == number) if logged else {})

    report: dict[str, Any] = {
        "coverage": 1 - figures(0)["share"],
        "exact": search.is_exhaustive,
        "rules": [
            {"line": program.line(rule.span), "text": program.source.excerpt(rule.span)}
            | figures(rule.number)
            for rule in program.rules
        ],
        "uncovered": figures(0),
    }
    if log and logged:
        report["log"] = logged.figures(np.ones(len(log.states), bool)) | {
            "left_out": log.left_out,
            "columns": list(map(asdict, log.account)),
            "warnings": log.warnings,
        }
        report |= blind_spots(rules, log.states)
        report["broken_limits"] = _broken_limits(rules, log, logged.decision)
    return report


def _logged(rules: RuleSet, log: Decisions) -> _Logged:
    try:
        decision = rules.decide_checked(log.states)
    except StateError as error:
        raise log.origin.located(error) from None
    agrees = rules.space.follows(decision, log.actions)
    outside = np.zeros(len(log.states), bool)
    for feature in rules.schema.features:
        outside |= outside_range(feature, log.states)
    return _Logged(decision, agrees, outside)


def _broken_limits(rules: RuleSet, log: Decisions, decision: Decision) -> list[dict[str, Any]]:
    program, space, broken = rules.program, rules.space, []
    for row in np.flatnonzero(decision.excludes(log.actions)):
        action = log.actions[row]
        if limits := limits_broken(program, log.states[row], action):
            broken.append(
                {
                    "row": int(log.origin.rows[row]),
                    "action": space.show_action(action),
                    "lines": [program.line(limit.span) for limit in limits],
                }
            )
    return broken
