"""`Policy.worth`: a network that learns what the model says each action earns over the usual."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from exid_rules.core.arrays import Floats
from exid_rules.runtime.budgets import costs_of_each
from exid_rules.runtime.network import Network
from exid_rules.runtime.policy import Policy, served
from exid_trainer.evaluation.practice import Practice
from exid_trainer.learners.actors import Actors
from exid_trainer.nn.loop import Adam, at_full_speed
from exid_trainer.planning.rule_search.advantages import Advantages

_BATCH, _RATE = 256, 1e-2
_USUAL_DRAWS = 4


def _options(table: Advantages, own: Floats) -> tuple[Floats, Floats]:
    """(states, options, components) actions, each with one component varied, and their gains."""
    count, parts, _ = table.tried.shape
    is_varied = np.eye(parts, dtype=bool)[:, None]
    actions = np.where(is_varied, table.tried[..., None], own[:, None, None]).reshape(
        count, -1, parts
    )
    return actions, table.of(actions.swapaxes(0, 1)).T


def fit_worth(
    table: Advantages,
    policy: Policy,
    actors: Actors,
    practice: Practice,
    budget_prices: Sequence[float],
    steps: int,
) -> Network:
    """The table's gains are less `budget_prices` for what is spent, which is put back here."""
    rules, context, states = table.rules, actors.problem.context, table.states
    rng, own = context.rng("worth"), served(policy, states)[0].reshape(len(states), -1)
    actions, gains = _options(table, own.astype(np.float32))
    options = actions if rules.space.is_numeric else actions[..., 0].astype(int)
    if any(budget_prices):
        lenders = rng.integers(len(practice.dataset.log), size=(_USUAL_DRAWS, len(states)))
        usual = [practice.act(states, rows, rng.random(len(rows), np.float32)) for rows in lenders]
        costs = costs_of_each(rules.program, states, options)
        costs -= costs_of_each(rules.program, states, np.stack(usual, axis=1)).mean(
            2, keepdims=True
        )
        gains = gains + np.tensordot(budget_prices, np.nan_to_num(costs), 1)
    if rules.space.is_numeric:
        strides = (rules.schema.to_unit(actions) - actors.centre) / actors.stride
        terms = np.concatenate([np.ones_like(strides[..., :1]), strides, strides**2], axis=2)
        # A parabola holds only nearby, and matters most at the policy's own action.
        away = (rules.schema.to_unit(actions) - rules.schema.to_unit(own)[:, None]) / actors.stride
        weights = 1 / (1 + np.square(away).sum(axis=2)) ** 2
    else:
        terms = np.broadcast_to(np.eye(options.shape[1]), (*options.shape, options.shape[1]))
        weights = 1.0 * ~rules.evaluator.trace(states, True).decision.forbidden
    size = float(np.sqrt(np.average(gains**2, weights=weights + 1e-9))) or 1.0
    examples = [*map(context.tensor, (actors.scaling(states), terms, gains / size, weights))]
    network = actors.new("worth", terms.shape[2])
    descent = Adam([network])
    with at_full_speed():
        for step, rows in enumerate(
            context.tensor(rng.integers(len(states), size=(steps, _BATCH)))
        ):
            inputs, own_terms, wanted, weight = (each[rows] for each in examples)
            misses = (own_terms @ network.track(inputs)[..., None])[..., 0] - wanted
            network.backward(
                ((weight * misses.clamp(-3, 3))[..., None] * own_terms).sum(1) / _BATCH
            )
            descent.step(_RATE * (1 - step / steps))
    found = network.to_network(actors.scaling)
    outward = size * (_unscaling(actors) if rules.space.is_numeric else np.eye(terms.shape[2]))
    last = tuple((part @ outward).astype(np.float32) for part in found.layers[-1])
    return replace(found, layers=(*found.layers[:-1], (last[0], last[1])))


def _unscaling(actors: Actors) -> Floats:
    """From a parabola's coefficients in strides about the centre, to those on the unit scale."""
    centre, stride, count = actors.centre, actors.stride, len(actors.stride)
    return np.block(
        [
            [np.ones((1, 1)), np.zeros((1, 2 * count))],
            [np.c_[-centre / stride], np.diag(1 / stride), np.zeros((count, count))],
            [np.c_[(centre / stride) ** 2], np.diag(-2 * centre / stride**2), np.diag(stride**-2)],
        ]
    ).astype(np.float32)
