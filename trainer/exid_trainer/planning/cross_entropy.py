"""Cross-entropy search for a linear correction to the rules, over whole episodes in a `World`.

It needs no value function, so it finds what policy iteration is slow to: a goal that is seldom
reached, or a drift that costs nothing for hundreds of steps. A policy is a vector: a linear map of
the state, its constant, then a weight on each rule's advice.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.runtime.network import Network
from exid_rules.runtime.policy import Policy
from exid_trainer.evaluation.objective import Objective
from exid_trainer.evaluation.rollouts import Players, walk
from exid_trainer.learners.actors import Actors
from exid_trainer.model.world import World

_POPULATION, _ELITE = 32, 6
# The steps that each policy takes in each member, and the most in one run.
_STEPS, _LONGEST = 100, 400
_FIRST_GENERATIONS = 2
_SPREAD = 0.5
# Among policies that the world cannot tell apart, those nearest to the rules win.
_SHRINKAGE = 0.02


class CorrectionSearch:
    def __init__(self, world: World, objective: Objective, actors: Actors) -> None:
        self.world, self.objective = world, objective
        self.problem, self.rules = actors.problem, actors.problem.rules
        self.schema, self.scaling = self.rules.schema, self.problem.gate.scaling
        self.rng, self.outputs = self.problem.context.rng("search"), len(self.rules.action_names)
        self.split = (self.scaling.width + 1) * self.outputs
        self.the_rules = np.r_[np.zeros(self.split), np.ones(len(self.rules.program.rules))]
        self.spread = np.full(len(self.the_rules), _SPREAD)
        if self.schema.components:
            self.spread *= np.r_[
                np.tile(actors.stride, self.scaling.width + 1),
                [actors.stride.min()] * len(self.rules.program.rules),
            ]

    def _values(self, tried: NDArray[Any]) -> Doubles:
        """Each policy's mean total, less the disagreement of opposite members."""
        world, space = self.world, self.rules.space
        horizon = int(min(_LONGEST, np.quantile(self.objective.horizons, 0.75)))
        starts = self.objective.any_starts(world, max(2, _STEPS // horizon), self.rng)
        maps = tried[:, : self.split].reshape(len(tried), -1, self.outputs).astype(np.float32)
        weights = np.c_[np.zeros(len(tried)), tried[:, self.split :]].astype(np.float32)

        def choose(states: Floats, _: Ints) -> tuple[NDArray[Any], Mask]:
            shape, flat = states.shape[:3], states.reshape(-1, states.shape[3])
            decision = self.rules.evaluator.trace(flat).decision
            scores = self.scaling(flat).reshape(*shape, -1) @ maps[:, :-1] + maps[:, -1:]
            own = weights[np.arange(len(tried))[:, None], decision.rule.reshape(shape)]
            scores = scores.reshape(len(flat), -1) + own.reshape(-1, 1) * space.encode_advice(
                decision
            )
            actions = np.nan_to_num(space.decode(decision, scores))
            return actions.reshape(*shape, *actions.shape[1:]), np.zeros(shape, bool)

        totals = np.zeros((world.members, len(tried)))
        players, horizons = Players(len(tried), choose), np.full(len(starts), horizon)
        for moment in walk(world, players, starts, horizons, False, self.rng):
            totals += (moment.step.rewards.reshape(moment.going.shape) * moment.going).sum(axis=2)
        first, second = np.split(totals, 2)
        pessimism = self.problem.context.settings.model.pessimism
        return ((first + second) - pessimism * np.abs(first - second)).mean(axis=0) / 2

    def _policy(self, vector: Doubles) -> Policy:
        found = vector.astype(np.float32)
        block = found[: self.split].reshape(-1, self.outputs)
        network = Network(self.scaling, ((block[:-1], block[-1]),), "relu")
        return Policy(self.rules, network, 0, advice_weights=found[self.split :])

    @property
    def start(self) -> Policy:
        return self._policy(self.the_rules)

    def search(
        self, stage: str, rounds: int, is_hopeless: Callable[[Policy], bool]
    ) -> Policy | None:
        """`is_hopeless` is asked once, after a few generations."""
        mean, spread, context = self.the_rules.copy(), self.spread.copy(), self.problem.context
        for generation in context.steps(stage, rounds, (mean, spread, self.rng)):
            if generation == _FIRST_GENERATIONS + 1 and is_hopeless(self._policy(mean)):
                return None
            tried = mean + spread * self.rng.normal(size=(_POPULATION, len(mean)))
            tried[0], tried[1] = self.the_rules, mean
            values = self._values(tried)
            straying = np.square((tried - self.the_rules) / self.spread).mean(axis=1)
            order = np.argsort(straying * _SHRINKAGE * (values.std() or 1) - values, kind="stable")
            elite = tried[order[:_ELITE]]
            mean[:], spread[:] = elite.mean(axis=0), np.sqrt((spread**2 + elite.var(axis=0)) / 2)
            context.progress(stage, generation, rounds)
        return self._policy(mean)
