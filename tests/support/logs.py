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
