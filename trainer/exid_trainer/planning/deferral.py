"""Where a plan's advantage over today's practice is unsure, it can leave the case to that."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from exid_rules.core.arrays import Floats
from exid_rules.runtime.network import Network
from exid_rules.runtime.policy import Policy, served
from exid_trainer.evaluation.practice import Practice
from exid_trainer.learners.actors import Actors
from exid_trainer.model.world import Step, World
from exid_trainer.nn.loop import Adam, at_full_speed

# How many of the members' standard deviations an advantage must pass.
MARGINS = 0.5, 1.5
_STATES, _USUAL_DRAWS = 900, 3
_STEPS, _BATCH, _RATE = 250, 256, 2e-2
# Where nothing is at stake, this pull leaves the case as it is.
_RELUCTANCE = 0.02


def _advantages(
    policy: Policy,
    world: World,
    practice: Practice,
    worth: Callable[[Step], Floats],
    rows: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """At these logged rows: the mean advantage, and the members' spread about it."""
    log, count = practice.dataset.log, len(rows)
    states = log.states[rows]
    lenders = rng.choice(world.own_rows, (_USUAL_DRAWS, count))
    usual = [practice.act(states, each, rng.random(count, np.float32)) for each in lenders]
    if policy.rules.schema.actions:
        # Another row's luck says little of a named action here, so the draws are spread evenly.
        chances = practice.imitation.chances_given(states, practice.dataset.decision.take(rows))
        edges = (np.arange(_USUAL_DRAWS)[:, None] + rng.random(count)) / _USUAL_DRAWS
        usual = [(chances.cumsum(axis=1)[:, :-1] < each[:, None]).sum(axis=1) for each in edges]
    actions = np.concatenate([served(policy, states)[0], *usual] * world.members)
    every, pairs = np.tile(rows, len(actions) // count), world.members // 2
    luck = world.luck_of(rng.choice(world.own_rows, pairs * count), rng)
    luck = np.tile(luck.reshape(-1, 1, pairs, 1, count), (1, 2, 1, 1 + _USUAL_DRAWS, 1))
    step = world.step(
        log.states[every], world.carried[every], actions, luck.reshape(-1, len(every))
    )
    values = worth(step).reshape(2, pairs, -1, count)
    first, second = values[:, :, 0] - values[:, :, 1:].mean(axis=2)
    return (first + second).mean(axis=0) / 2, np.sqrt(np.square(first - second).mean(axis=0)) / 2


def deferrals(
    policy: Policy,
    world: World,
    practice: Practice,
    worth: Callable[[Step], Floats],
    actors: Actors,
) -> Iterator[Network]:
    """For each margin, a classifier of the states, in which a mistake weighs what it would cost."""
    context = actors.problem.context
    rng = context.rng("deferring")
    rows = rng.choice(world.own_rows, _STATES)
    mean, spread = _advantages(policy, world, practice, worth, rows, rng)
    costs = spread[:, None] * MARGINS - mean[:, None]
    costs = costs / (np.abs(costs).mean(axis=0) + 1e-30) + _RELUCTANCE
    inputs = context.tensor(actors.scaling(practice.dataset.log.states[rows]))
    weights, labels = context.tensor(np.abs(costs)), context.tensor((costs > 0) * 1.0)
    network = actors.new("deferral", len(MARGINS))
    descent, steps = Adam([network]), min(_STEPS, context.settings.steps)
    with at_full_speed():
        for step, at in enumerate(context.tensor(rng.integers(_STATES, size=(steps, _BATCH)))):
            chances = torch.sigmoid(network.track(inputs[at]))
            network.backward(weights[at] * (chances - labels[at]) / _BATCH)
            descent.step(_RATE * (1 - step / steps))
    both = network.to_network(actors.scaling)
    weight, bias = both.layers[-1]
    for at in range(len(MARGINS)):
        yield replace(both, layers=(*both.layers[:-1], (weight[:, [at]], bias[[at]])))
