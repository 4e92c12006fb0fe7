"""Variations on a policy's actions, inside the limits, and likelier where less is known."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Mask, Reals
from exid_rules.runtime.allocation import Purse
from exid_rules.runtime.budgets import costs_of_each
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.actions import NumericActions
from exid_rules.semantics.program import Program
from exid_trainer.model.basis import Inputs
from exid_trainer.model.variables import decided, decision_columns
from exid_trainer.pilots.forecasts import Forecast

# A number moves by this share of its range, or by one step if that is more.
_MOVE = 0.075
# Doubt makes a decision up to this many times as likely to be varied, or as unlikely.
_MOST_LEAN = 2
# But the policy itself is still tried everywhere, so that the pilot can judge it.
_MOST_VARIED = 0.75


class Variations(NamedTuple):
    """Arrays of options are (options, rows, ...)."""

    actions: NDArray[Any]
    """The policy's, or where it defers, its imitation's."""
    defers: Mask
    options: NDArray[Any]
    doubts: Doubles
    """How much each option would teach: the doubt over the noise. 0 where it is not open."""
    is_untried: Mask


class Varied(NamedTuple):
    actions: NDArray[Any]
    explored: Mask
    chances: Doubles
    """Of the action that was given."""


def others(rules: RuleSet, states: Reals, actions: NDArray[Any]) -> tuple[NDArray[Any], Mask]:
    """Every other name, or one and two moves each way; and which options are a single move.

    Where the limits bar one, the action itself stands in.
    """
    decision, space = rules.decide_checked(states, limits_only=True), rules.space
    if isinstance(space, NumericActions):
        unit = np.diag(np.maximum(_MOVE * space.widths, space.gaps))
        moves = [*-unit, *unit, *-2 * unit, *2 * unit]
        options = [space.nearest(decision, actions + move) for move in moves]
        return np.array(options), np.arange(len(moves)) < 2 * len(unit)
    last = len(space.names) - 1
    steps = np.array([-1, 1, *(sign * size for size in range(2, last + 1) for sign in (-1, 1))])
    moved = [np.where((a := actions + step) == a.clip(0, last), a, actions) for step in steps]
    options = [np.where(space.allows(decision, each), each, actions) for each in moved]
    return np.array(options), np.abs(steps) == 1


def are_tried(policy: Policy, states: Reals, options: NDArray[Any]) -> Mask:
    """(options, rows): by the training log, in such states. With no gate, all count as tried."""
    if (gate := policy.gate) is None:
        return np.ones(options.shape[:2], bool)
    return np.array([gate.has_tried(states, policy.rules.space.encode(each)) for each in options])


def variations(
    policy: Policy,
    forecasts: Sequence[Forecast],
    states: Reals,
    allotted: NDArray[Any] | None = None,
) -> Variations:
    """The policy's own action moves once. A case that a run leaves to the practice, for want of
    evidence, may get any option. One that the expert leaves to it gets none.

    Under a budget, the policy's actions are those that were `allotted`.
    """
    rules, actions = policy.rules, policy.choices(states) if allotted is None else allotted
    decision, acting = rules.decide_checked(states), set(decided(rules.schema))
    defers, (options, is_near) = (
        policy.defers_given(states, decision) & (not rules.program.budgets),
        others(rules, states, actions),
    )
    forecasts = [f for f in forecasts if any(c.name in acting for t in f.mean.terms for c, _ in t)]
    found = np.full((len(options), len(states)), 1e-6)
    for row, option in zip(found, options, strict=True):
        # A cause that is known only afterwards counts as its usual value.
        columns = defaultdict(
            lambda: np.full(len(states), np.nan, np.float32),
            decision_columns(rules.program, states.astype(np.float32), option),
        )
        inputs = Inputs(columns, len(states))
        for forecast in forecasts:
            _, doubt, noise = forecast.doubt_and_noise(inputs)
            row += (doubt / noise) ** 2
    is_open = (options != actions).reshape(*found.shape, -1).any(axis=2)
    is_open &= np.where(defers, ~decision.usual & bool(policy.imitation), is_near[:, None])
    is_untried = is_open & ~are_tried(policy, states, options)
    return Variations(actions, defers, options, np.sqrt(found) * is_open, is_untried)


def vary(given: Variations, rates: Doubles, usual_doubt: float | None, uniform: Doubles) -> Varied:
    """About `rates` of the actions change. `usual_doubt` is the median over the training log."""
    actions, _, options, doubts, is_untried = given
    most = doubts.max(axis=0)
    lean = (most / usual_doubt).clip(1 / _MOST_LEAN, _MOST_LEAN) if usual_doubt else 1
    # However smooth the fit, the log knows nothing of what it never tried.
    weights = np.where(is_untried, _MOST_LEAN * most, doubts)
    lean = np.where(is_untried.any(axis=0), _MOST_LEAN, lean)
    moving = (
        np.minimum(np.maximum(rates, _MOST_VARIED), rates * lean)
        * weights
        / weights.sum(axis=0).clip(1e-30)
    )
    chances = np.vstack([moving, 1 - moving.sum(axis=0)])
    picks, rows = (moving.cumsum(axis=0) <= uniform).sum(axis=0), np.arange(len(actions))
    every = np.concatenate([options, actions[None]])
    return Varied(every[picks, rows], picks < len(options), chances[picks, rows])


def vary_within(
    program: Program,
    states: Reals,
    purses: Sequence[Purse],
    given: Variations,
    rates: Doubles,
    usual_doubt: float | None,
    uniform: Doubles,
) -> Varied:
    """Case by case, among the options that still fit, so that each chance is exact given the
    cases before. What a cheaper variation saves can pay for a dearer one."""
    own = costs_of_each(program, states, given.actions[:, None])
    extra = costs_of_each(program, states, given.options.swapaxes(0, 1)) - own
    left = [purse.left(costs[:, 0]) for purse, costs in zip(purses, own, strict=True)]
    found = []
    for row in range(len(states)):
        one, places = slice(row, row + 1), [purse.periods[row] for purse in purses]
        room = np.array([[rest[at]] for rest, at in zip(left, places, strict=True)])
        fits = np.asarray((extra[:, row] <= room).all(axis=0))[:, None]
        case = Variations(
            given.actions[one],
            given.defers[one],
            given.options[:, one],
            given.doubts[:, one] * fits,
            given.is_untried[:, one] & fits,
        )
        found.append(varied := vary(case, rates[one], usual_doubt, uniform[one]))
        more = costs_of_each(program, states[one], varied.actions[:, None]) - own[:, one]
        for rest, at, amount in zip(left, places, more.ravel(), strict=True):
            rest[at] -= amount
    return Varied(*map(np.concatenate, zip(*found, strict=True)))
