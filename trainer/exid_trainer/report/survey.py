"""Where a log had data and what a policy does there, as counts. It holds no row of the log."""

from typing import Any

import numpy as np

from exid_rules.authoring.diagrams.plane import cell_edges, cell_numbers, held_state, plane_features
from exid_rules.core.arrays import Floats
from exid_rules.core.privacy import are_shared, round_step
from exid_rules.runtime.explanation import Explanation
from exid_rules.runtime.policy import Policy
from exid_trainer.data.dataset import Dataset
from exid_trainer.report.changes import changes_from
from exid_trainer.report.tallies import limit_tallies, rule_tallies

MAP_CELLS = 30
# The map takes the smallest of these blocks of cells at which it can show most of the rows.
_BLOCKS, _MOST = (1, 2, 3, 5, 6, 10, 15, 30), 0.8
_MOST_STATES = 20_000
_MOST_VALUES = 1_000_000
_SUPPORTS = ("log", "rules", "neither")


def survey_data(
    dataset: Dataset, policy: Policy, rng: np.random.Generator, unseen: Dataset | None = None
) -> dict[str, Any]:
    """`unseen` are rows that the policy was not trained on."""
    rules, log, decision = dataset.rules, dataset.log, dataset.decision
    size, most = len(rules.program.rules) + 1, min(_MOST_STATES, _MOST_VALUES // rules.schema.size)

    def explained(states: Floats) -> Explanation:
        return policy.explain(states[:: -(-len(states) // most)])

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
    rows = np.sort(rng.permutation(len(log))[:most])
    episodes = int(log.episodes.max()) + 1
    return {
        "episode": {
            "steps": len(log) / episodes,
            "reward": float(log.rewards.sum(dtype=float)) / episodes,
        },
        "changes": changes_from(
            policy, log.exact_states[rows], log.actions[rows], log.owners[rows]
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
        "map": _map(dataset),
    }


def _supports(found: Explanation) -> dict[str, float]:
    """Far from the log, a decision that overrules its rule rests on nothing either."""
    rests_on = np.where((found.support == "rules") & found.overrules, "neither", found.support)
    return {kind: float((rests_on == kind).mean()) for kind in _SUPPORTS}


def _map(dataset: Dataset) -> dict[str, Any] | None:
    """The commonest or mean action in each block of cells where enough owners have rows."""
    log, schema, owners = dataset.log, dataset.rules.schema, dataset.log.owners
    if not (features := plane_features(dataset.rules, ())):
        return None
    cells = cell_numbers(features, log.states, MAP_CELLS)
    across, down = (len(edges) - 1 for edges in cell_edges(features, MAP_CELLS))
    rows, columns = np.divmod(np.arange(across * down), across)
    for size in _BLOCKS:
        wide, high = (
            1 if each.categories else max(1, size * n // MAP_CELLS)
            for each, n in ((features[0], across), (features[-1], down))
        )
        blocks = rows // high * across + columns // wide
        if (is_shown := are_shared(own := blocks[cells], owners))[own].mean() >= _MOST:
            break
    if schema.components:
        usual = (np.bincount(own, log.actions[:, 0]) / np.bincount(own).clip(1)).round(4)
    else:
        votes = np.zeros((len(is_shown), len(schema.actions)), int)
        np.add.at(votes, (own, log.actions.astype(int)), 1)
        usual = votes.argmax(axis=1)
    shown = np.flatnonzero(np.isin(blocks, np.flatnonzero(is_shown)))
    held = held_state(dataset.rules, log.states, {})
    for feature in (each for each in schema.features if each.kind in {"real", "integer"}):
        # A median is somebody's value.
        if width := np.ptp(log.states[:, feature.index].astype(float)):
            step = max(round_step(width), float(feature.kind == "integer"))
            held[feature.index] = np.clip(
                np.rint(held[feature.index] / step) * step, *feature.extent
            )
    return {
        "features": [feature.name for feature in features],
        "others_at": held.tolist(),
        "cells": shown.tolist(),
        "actions": usual[blocks[shown]].tolist(),
    }
