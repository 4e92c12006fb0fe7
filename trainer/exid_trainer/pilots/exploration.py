"""Small variations on a policy's actions, inside the limits, and likelier where less is known."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Floats, Mask
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.actions import NumericActions
from exid_trainer.model.basis import Inputs
from exid_trainer.model.variables import decided, decision_columns
from exid_trainer.pilots.forecasts import Forecast

# A number moves by this share of its range, or by one step if that is more.
_MOVE = 0.075
# Doubt makes a decision up to this many times as likely to be varied, or as unlikely.
_MOST_LEAN = 2


class Varied(NamedTuple):
    actions: NDArray[Any]
    explored: Mask
    chances: Doubles
    """Of the action that was given."""


def _neighbours(rules: RuleSet, states: Floats, actions: NDArray[Any]) -> NDArray[Any]:
    """(options, rows, ...): one move down and up, or the action itself where the limits bar it."""
    decision, space = rules.decide_checked(states, limits_only=True), rules.space
    if isinstance(space, NumericActions):
        moves = np.diag(np.maximum(_MOVE * space.widths, space.steps))
        return np.array([space.nearest(decision, actions + move) for move in (*-moves, *moves)])
    options = [(actions + move).clip(0, len(space.names) - 1) for move in (-1, 1)]
    return np.array([np.where(space.allows(decision, each), each, actions) for each in options])


def doubts(
    rules: RuleSet, forecasts: Sequence[Forecast], states: Floats, actions: NDArray[Any]
) -> tuple[NDArray[Any], Doubles]:
    """The neighbours, and (options, rows) how much each would teach: the doubt over the noise."""
    options, acting = _neighbours(rules, states, actions), set(decided(rules.schema))
    forecasts = [f for f in forecasts if any(c.name in acting for t in f.mean.terms for c, _ in t)]
    found = np.full((len(options), len(states)), 1e-6)
    for row, option in zip(found, options, strict=True):
        # A cause that is known only afterwards counts as its usual value.
        columns = defaultdict(
            lambda: np.full(len(states), np.nan, np.float32),
            decision_columns(rules.program, states, option),
        )
        inputs = Inputs(columns, len(states))
        for forecast in forecasts:
            _, doubt, noise = forecast.doubt_and_noise(inputs)
            row += (doubt / noise) ** 2
    is_other = (options != actions).reshape(*found.shape, -1).any(axis=2)
    return options, np.sqrt(found) * is_other


def vary(
    options: NDArray[Any],
    weights: Doubles,
    actions: NDArray[Any],
    rate: float,
    usual_doubt: float | None,
    uniform: Doubles,
) -> Varied:
    """About `rate` of the actions change. `usual_doubt` is the median over the training log."""
    most = weights.max(axis=0)
    lean = (most / usual_doubt).clip(1 / _MOST_LEAN, _MOST_LEAN) if usual_doubt else 1
    moving = np.minimum(1, rate * lean) * weights / weights.sum(axis=0).clip(1e-30)
    chances = np.vstack([moving, 1 - moving.sum(axis=0)])
    picks, rows = (moving.cumsum(axis=0) <= uniform).sum(axis=0), np.arange(len(actions))
    every = np.concatenate([options, actions[None]])
    return Varied(every[picks, rows], picks < len(options), chances[picks, rows])
