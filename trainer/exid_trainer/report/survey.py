"""Where a log had data and what a policy does there, as counts. It holds no row of the log."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from exid_rules.core.arrays import Floats
from exid_rules.runtime.explanation import Explanation
from exid_rules.runtime.policy import Policy
from exid_trainer.data.assignment import practised
from exid_trainer.data.dataset import Dataset
from exid_trainer.report.changes import changes_from
from exid_trainer.report.plane import Plane
from exid_trainer.report.tallies import limit_tallies, rule_tallies

_MOST_STATES = 20_000
_MOST_VALUES = 1_000_000
_SUPPORTS = ("log", "rules", "neither")


def survey_data(
    dataset: Dataset,
    policy: Policy,
    rng: np.random.Generator,
    unseen: Dataset | None,
    use: Mapping[str, Any],
) -> dict[str, Any]:
    """`unseen` are rows that the policy was not trained on. `use` may say where the map lies."""
    rules, log, decision = dataset.rules, dataset.log, dataset.decision
    size, most = len(rules.program.rules) + 1, min(_MOST_STATES, _MOST_VALUES // rules.schema.size)

    def explained(states: Floats) -> Explanation:
        return policy.unbudgeted.explain(states[:: -(-len(states) // most)])

    def overruled(found: Explanation) -> list[float | None]:
        counts = np.bincount(found.decision.rule, minlength=size)
        against = np.bincount(found.decision.rule, found.overrules, size)
        return [
            a / n if n else None for a, n in zip(against.tolist(), counts.tolist(), strict=True)
        ]

    drawn = rules.sample(most, int(rng.integers(2**31)), background=log.states)
    drawn = drawn[rules.evaluator.trace(drawn).sound]
    over_range = explained(drawn if len(drawn) else log.states)
    by_rule, agreed = rule_tallies(rules, decision, log.actions)
    shares = np.bincount(over_range.decision.rule, minlength=size) / len(over_range.follows)
    today = practised(dataset).log
    rows = np.sort(rng.permutation(len(today))[:most])
    stored = use.get("plane")
    plane = Plane.from_json(rules, stored) if stored else Plane.about(rules, (), log.states)
    episodes = int(today.episodes.max()) + 1
    return {
        "episode": {
            "steps": len(today) / episodes,
            "reward": float(today.rewards.sum(dtype=float)) / episodes,
        },
        "changes": changes_from(
            policy, today.exact_states[rows], today.actions[rows], today.owners[rows]
        ),
        "limits": list(limit_tallies(rules, log.exact_states, decision, log.actions).values()),
        "uncovered": by_rule[0],
        "by_rule": by_rule[1:],
        "log_agrees": agreed[1:],
        "overruled_in_log": overruled(explained(log.states))[1:],
        "overruled_in_range": overruled(over_range)[1:],
        "share_of_range": shares[1:].tolist(),
        "support_in_range": _supports(over_range),
        "support_when_unseen": unseen and _supports(explained(unseen.log.states)),
        "map": plane and plane.as_json() | plane.usual(log.states, log.actions, log.owners),
    }


def _supports(found: Explanation) -> dict[str, float]:
    """Far from the log, a decision that overrules its rule rests on nothing either."""
    rests_on = np.where((found.support == "rules") & found.overrules, "neither", found.support)
    return {kind: float((rests_on == kind).mean()) for kind in _SUPPORTS}
