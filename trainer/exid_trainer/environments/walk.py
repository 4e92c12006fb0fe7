"""Real states for a teacher that has no log: a random walk, whose rewards go unseen."""

import numpy as np

from exid_rules.core.arrays import Floats
from exid_rules.semantics.schema import Schema
from exid_trainer.data.seeds import policy_stream
from exid_trainer.environments.bridge import Bridge
from exid_trainer.environments.factory import Env

_STEPS = 5000


def random_walk(env: Env, schema: Schema, seed: int) -> Floats:
    bridge, rng = Bridge(env, schema), policy_stream(seed)
    env.action_space.seed(int(rng.integers(2**31)))
    states = [bridge.state(env.reset(seed=seed)[0])]
    while len(states) < _STEPS:
        codes = [label.code for label in schema.actions]
        action = int(rng.choice(codes)) if codes else env.action_space.sample()
        observation, _, terminated, truncated, _ = env.step(action)
        states.append(bridge.state(env.reset()[0] if terminated or truncated else observation))
    return np.vstack(states)
