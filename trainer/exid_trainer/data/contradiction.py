"""How much weight each rule keeps, given how the log treats its advice."""

import numpy as np

from exid_rules.core.arrays import Doubles, Mask
from exid_rules.core.errors import counted, percent
from exid_rules.runtime.explanation import follows_advice
from exid_trainer.data.dataset import Dataset

# So many rows' worth of doubt: a handful of rows contradicts nothing.
_PRIOR_ROWS = 20
CONTRADICTED = 0.5


def shows_outcomes(dataset: Dataset) -> bool:
    """A log in which nothing ever goes well or badly has no standing against a rule."""
    rewards = dataset.log.rewards
    return bool(np.ptp(rewards) or (rewards[0] and dataset.terminated.any()))


def _followed(dataset: Dataset) -> Mask:
    return follows_advice(dataset.rules.schema, dataset.decision, dataset.log.actions)


def rule_weights(dataset: Dataset, threshold: float) -> Doubles:
    """By rule number, from 0. A weight is 1 until the log follows the advice less than `threshold`
    times as often as chance would, and then falls in proportion. Numeric advice always keeps 1."""
    decision, size = dataset.decision, len(dataset.rules.program.rules) + 1
    if not threshold or dataset.rules.schema.components or not shows_outcomes(dataset):
        return np.ones(size)
    followed = _followed(dataset)
    chance = decision.actions.sum(axis=1) / (~decision.forbidden).sum(axis=1)
    seen, expected = (np.bincount(decision.rule, each, size) for each in (followed, chance))
    doubt = _PRIOR_ROWS / len(dataset.rules.schema.actions)
    return ((seen + doubt) / (expected + doubt) / threshold).clip(max=1)


def contradictions(dataset: Dataset, weights: Doubles) -> list[str]:
    followed = _followed(dataset)
    found = []
    for number in np.flatnonzero(weights < CONTRADICTED):
        rows = dataset.decision.rule == number
        found.append(
            f"the log contradicts the rule on line {dataset.rules.evaluator.lines[number]}: it "
            f"follows it in {percent(followed[rows].mean())} of {counted(int(rows.sum()), 'row')}"
        )
    return found
