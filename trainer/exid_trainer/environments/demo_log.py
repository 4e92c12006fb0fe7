"""The demo's simulated log: a driver in MountainCar whose recorder misses the left slope."""

import csv
from pathlib import Path

import numpy as np

from exid_trainer.environments.making import make_environment

ENVIRONMENT = "MountainCar-v0"
LEFT_EDGE = -0.5
_ROWS = 3000
_SLIPS = 0.1
_ACTIONS = ("left", "coast", "right")
_HEADER = "episode step position velocity action reward next_position next_velocity terminated"


def write_demo_log(path: Path, seed: int) -> None:
    """The driver pushes the way that the car is moving, and one time in ten does anything."""
    rng, rows, episode = np.random.default_rng(seed), list[list[object]](), 0
    with make_environment(ENVIRONMENT) as env:
        while len(rows) < _ROWS:
            state, step, done = env.reset(seed=int(rng.integers(2**31)))[0], 0, False
            while not done:
                action = int(rng.integers(3)) if rng.random() < _SLIPS else 2 * int(state[1] > 0)
                after, reward, terminated, truncated, _ = env.step(action)
                if state[0] > LEFT_EDGE:
                    rows.append(
                        [episode, step, *state, _ACTIONS[action], reward, *after, int(terminated)]
                    )
                state, step, done = after, step + 1, terminated or truncated
            episode += 1
    with open(path, "x", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([_HEADER.split(), *rows])
