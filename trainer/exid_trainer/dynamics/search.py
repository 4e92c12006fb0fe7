"""Cross-entropy search for a linear correction to the rules, inside the model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.evaluator import Decision, Floats
from exid_rules.policy.choosing import advice_table
from exid_rules.policy.network import Network
from exid_rules.policy.policy import Policy
from exid_trainer.dynamics.acting import chosen
from exid_trainer.dynamics.world import World

_POPULATION, _ELITE, _STARTS = 48, 8, 6
_FIRST_SPREAD = 0.5
_TEMPERATURE = 0.05
_SHRINKAGE = 0.02


def search(world: World) -> tuple[Policy, list[dict[str, float]]]:
    """The scores are a weight for each rule on its advice, plus a linear map of the state."""
    problem, settings, schema = world.problem, world.settings, world.rules.schema
    rng, scaling, members = problem.context.rng("search"), problem.scaling, world.searchers
    outputs, rules = len(schema.actions or schema.components), len(world.rules.program.rules)
    split = (scaling.width + 1) * outputs
    home = np.r_[np.zeros(split), np.ones(rules)]
    mean, spread, metrics = home, np.full(len(home), _FIRST_SPREAD), []
    if (
        (earlier := problem.earlier)
        and earlier.network
        and earlier.advice_weights is not None
        and len(earlier.network.layers) == 1
    ):
        mean = np.r_[np.vstack(earlier.network.layers[0]).ravel(), earlier.advice_weights]

    owners = np.tile(np.arange(_POPULATION).repeat(_STARTS), len(members))
    for generation in range(1, (rounds := settings.search_rounds or 1) + 1):
        tried = (mean + spread * rng.normal(size=(_POPULATION, len(mean)))).astype(np.float32)
        tried[0], tried[1] = home, mean
        maps = tried[:, :split].reshape(_POPULATION, -1, outputs)
        weights = np.c_[np.zeros(_POPULATION, np.float32), tried[:, split:]]

        def choose(
            states: Floats,
            decision: Decision,
            uniform: Floats,
            maps: Floats = maps,
            weights: Floats = weights,
        ) -> NDArray[Any]:
            inputs = scaling(states).reshape(len(members), _POPULATION, _STARTS, -1)
            scores = (inputs @ maps[:, :-1] + maps[:, -1:]).reshape(-1, outputs)
            scores += weights[owners, decision.rule, None] * advice_table(schema, decision)
            return chosen(schema, scores, _TEMPERATURE, decision, uniform)

        starts = world.starts(_STARTS * len(members), rng)
        found = world.returns(choose, _POPULATION, starts, members, steps=world.horizon, rng=rng)
        values = found.cautious.mean(axis=(0, 2))
        # Among policies that the model cannot tell apart, those nearest to the rules win.
        straying = np.square(tried - home).mean(axis=1) * _SHRINKAGE * (values.std() or 1)
        elite = tried[np.argsort(straying - values, kind="stable")[:_ELITE]]
        mean = elite.mean(axis=0)
        spread = np.sqrt(0.5 * spread**2 + 0.5 * elite.var(axis=0))
        metrics.append({"step": generation, "return_in_model": float(values[1])})
        problem.context.progress("searching", generation, rounds)
    block = mean[:split].reshape(-1, outputs)
    network = Network(scaling, ((block[:-1], block[-1]),), "relu")
    return Policy(world.rules, network, _TEMPERATURE, advice_weights=mean[split:]), metrics
