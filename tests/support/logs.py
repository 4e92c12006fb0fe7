"""Small problems whose right answers are known."""

import numpy as np

import exid_rules
import exid_trainer

CORRIDOR = """state x in [0, 1]
actions left, right
"""
QUICK = {"steps": 300, "teacher_steps": 200, "estimate": False}


def one_step_log(path, rules, states, actions, rewards):
    """Every row is an episode of its own."""
    states = np.reshape(states, (len(actions), -1))
    ended = np.ones(len(actions), bool)
    np.savez(path, observations=states, actions=actions, rewards=rewards, terminals=ended)
    return exid_rules.read_log(path, rules)


def random_log(path, rules, count=400, seed=0):
    """Uniform states, actions and rewards, in episodes of 20."""
    rng = np.random.default_rng(seed)
    np.savez(
        path,
        observations=rules.sample(count, seed),
        actions=rng.choice([label.code for label in rules.schema.actions], count),
        rewards=rng.normal(size=count),
        terminals=np.arange(count) % 20 == 19,
    )
    return exid_rules.read_log(path, rules)


def quickly(rules, log, method="exid", **settings):
    return exid_trainer.train(rules, log, method, **QUICK | settings)


def weights(policy):
    return np.concatenate([array.ravel() for layer in policy.network.layers for array in layer])


DRIFT = """state x in [-10, 10]
actions left, right
discount 0.9
"""


def drift_log(path, rules, toward_home=0.5, seed=0):
    """A step moves x by 0.2, and costs the distance from 1. Episodes of 20 start near 0."""
    rng = np.random.default_rng(seed)
    x, steps = rng.uniform(-1, 1, 100), []
    for _ in range(20):
        right = (x < 1) == (rng.random(100) < toward_home)
        steps.append((x, right, x := x + np.where(right, 0.2, -0.2)))
    before, actions, after = (np.array(part).T.ravel() for part in zip(*steps, strict=True))
    arrays = {"observations": before, "actions": actions, "next_observations": after}
    ends = {"terminals": np.zeros(2000), "timeouts": np.arange(2000) % 20 == 19}
    np.savez(path, rewards=-np.abs(after - 1), **arrays, **ends)
    return exid_rules.read_log(path, rules)
