"""A policy's return in a Gymnasium environment."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError, StateError
from exid_rules.runtime.budgets import refuse_budgets
from exid_rules.runtime.policy import Policy
from exid_trainer.data.seeds import policy_stream
from exid_trainer.environments.bridge import Bridge
from exid_trainer.environments.factory import Env
from exid_trainer.environments.observer import Senses, needs_memory

_MOST_STEPS = 10_000


@dataclass(frozen=True)
class Evaluation:
    returns: tuple[float, ...]
    """Each episode's undiscounted return."""
    stopped_early: int
    """How many episodes reached `max_steps` before the environment ended them."""

    @property
    def mean_return(self) -> float:
        return statistics.fmean(self.returns)

    @property
    def standard_error(self) -> float | None:
        """Of the mean. One episode gives none."""
        count = len(self.returns)
        return statistics.stdev(self.returns) / math.sqrt(count) if count > 1 else None


def evaluate(
    policy: Policy,
    env: Env,
    episodes: int = 100,
    *,
    seed: int = 0,
    max_steps: int = _MOST_STEPS,
    progress: Callable[[str, int, int], None] | None = None,
) -> Evaluation:
    """Run `policy` in `env`, drawing its actions. Episode `i` starts at `reset(seed=seed + i)`."""
    if isinstance(env, str):
        raise TypeError(f"`env` is an environment, such as gymnasium.make({env!r})")
    if episodes < 1 or max_steps < 1 or seed < 0:
        raise ExidError("`episodes` and `max_steps` must be at least 1, and `seed` at least 0")
    bridge, rng = Bridge(env, policy.rules.schema), policy_stream(seed)
    returns, stopped_early = [], 0
    for episode in range(episodes):
        [total], unfinished = _play(policy, bridge, {episode: env}, rng, seed, max_steps)
        returns.append(total)
        stopped_early += unfinished
        if progress:
            progress("evaluating", episode + 1, episodes)
    return Evaluation(tuple(returns), stopped_early)


def returns_in_lockstep(
    policy: Policy, envs: Sequence[Env], episodes: int, seed: int, max_steps: int = _MOST_STEPS
) -> list[float]:
    """As `evaluate`, but several times faster: one call of the policy serves every environment."""
    bridge, rng = Bridge(envs[0], policy.rules.schema), policy_stream(seed)
    returns = []
    for first in range(0, episodes, len(envs)):
        batch = dict(zip(range(first, episodes), envs, strict=False))
        returns += _play(policy, bridge, batch, rng, seed, max_steps)[0]
    return returns


def _play(
    policy: Policy,
    bridge: Bridge,
    envs: Mapping[int, Env],
    rng: np.random.Generator,
    seed: int,
    max_steps: int,
) -> tuple[list[float], int]:
    """One episode in each environment, by its number. Their returns, and how many did not end."""
    refuse_budgets(policy.rules.program, "a simulator")
    rules, totals = policy.rules, dict.fromkeys(envs, 0.0)
    # For each episode that goes on: the observation, its `info`, and the action that led to it.
    going: dict[int, tuple[Any, Any, Any]] = {
        episode: (*env.reset(seed=seed + episode), None) for episode, env in envs.items()
    }
    remembers = needs_memory(rules.schema, going[min(going)][0])
    senses = {episode: Senses(rules, bridge.name) for episode in envs if remembers}
    for step in range(max_steps):
        if senses:
            states = np.vstack([senses[episode].state(*seen) for episode, seen in going.items()])
        else:
            states = bridge.states([observation for observation, _, _ in going.values()])
        try:
            actions = policy.act(states, rng=rng)
        except StateError as error:
            place = f"{bridge.name}, episode {list(going)[error.row]}, step {step}"
            raise ExidError(f"{place}: {error.cause}") from None
        for episode, action in zip(list(going), actions, strict=True):
            observation, reward, ended, cut_off, info = envs[episode].step(bridge.action(action))
            totals[episode] += float(reward)
            going[episode] = observation, info, action
            if ended or cut_off:
                del going[episode]
        if not going:
            break
    for episode, total in totals.items():
        if not math.isfinite(total):
            raise ExidError(f"{bridge.name}, episode {episode}: the rewards add up to {total}")
    return list(totals.values()), len(going)
