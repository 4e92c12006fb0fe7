"""Finds short rules that explain where a policy overrules or extends the expert's."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression

from exid_rules.analysis.conditions import (
    MOST_TERMS,
    Column,
    best_condition,
    number_column,
    plain_columns,
)
from exid_rules.core.arrays import Doubles, Floats, Ints
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.schema import Schema
from exid_trainer.pipeline.refine.drafts import Draft, NewRule

# The share of the states that a rule must put right.
_LEAST_GAIN = 0.01


def _weighted_sums(schema: Schema, states: Floats, actions: Ints) -> Iterator[Column]:
    """Sums of a few numbers that tell one action from the others."""
    numbers = [
        f for f in schema.features if f.kind in {"real", "integer"} and states[:, f.index].std()
    ]
    values = states[:, [feature.index for feature in numbers]].astype(float)
    spreads = values.std(axis=0)
    scaled = (values - values.mean(axis=0)) / spreads
    seen = np.unique(actions)
    for action in seen[: len(seen) - (len(seen) <= 2)] if len(numbers) > 1 else ():
        fitted = LogisticRegression(max_iter=500).fit(scaled, actions == action).coef_[0]
        order = np.argsort(-np.abs(fitted))
        for terms in range(2, min(MOST_TERMS, len(numbers)) + 1):
            kept = order[:terms]
            weights = (
                LogisticRegression(max_iter=500).fit(scaled[:, kept], actions == action).coef_[0]
            )
            weights = weights / spreads[kept]
            weights = np.array([float(f"{weight / (weights[0] or 1):.2g}") for weight in weights])
            text = numbers[kept[0]].name + "".join(
                f" {'-' if weight < 0 else '+'} {shortest(abs(weight))} * {numbers[at].name}"
                for weight, at in zip(weights[1:], kept[1:], strict=True)
            )
            yield number_column(text, (values[:, kept] @ weights).astype(np.float32), terms)


def agreement(rules: RuleSet, states: Floats, actions: Ints) -> Doubles:
    """1 where the rules advise the action, -1 where they advise others, 0 where they are silent."""
    decision = rules.evaluator.trace(states).decision
    return decision.covered * (2.0 * decision.actions[np.arange(len(states)), actions] - 1)


def growing_drafts(
    draft: Draft, states: Floats, actions: Ints, most: int, with_sums: bool
) -> Iterator[Draft]:
    """One more rule at a time: each is the one that brings the file closest to these actions."""
    schema = draft.original.schema
    columns = [column for f in schema.features for column in plain_columns(f, states)]
    columns += _weighted_sums(schema, states, actions) if with_sums else ()
    for _ in range(most if columns else 0):
        now, options = agreement(draft.rules, states, actions), []
        trace = draft.rules.evaluator.trace(states)
        for action, overrules in product(np.unique(actions), (False, True)):
            advised = ~trace.decision.forbidden[:, action] * (2.0 * (actions == action) - 1)
            gains = (advised - now) * (overrules | (trace.matched == 0))
            gain, condition, terms, _ = best_condition(columns, gains)
            rule = NewRule(f"if {condition} -> {schema.actions[action].name}", overrules, terms)
            options.append((gain, rule))
        gain, rule = max(options, key=lambda option: option[0])
        if gain < _LEAST_GAIN * len(states):
            return
        yield (draft := draft.with_rule(rule))
