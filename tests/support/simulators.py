import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Guess(gymnasium.Env):
    """Pays the action's code times `pay`, for `length` steps. Its keys are out of order."""

    def __init__(self, pay=1, length=3):
        self.pay, self.length = pay, length
        self.action_space = spaces.Discrete(4, start=-1)
        self.observation_space = spaces.Dict(
            {"clock": spaces.Discrete(1000), "level": spaces.Box(0, 1, (1,))}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self._observation(), {}

    def step(self, action):
        self.clock += 1
        return self._observation(), action * self.pay, self.clock == self.length, False, {}

    def _observation(self):
        return {"clock": self.clock, "level": np.float32([0.5])}


GUESS_RULES = """state level in [0, 1]
state clock: integer in [0, 9]
actions down = -1, up = 2
if clock == 0 and level == 0.5 -> down
otherwise -> up
"""
gymnasium.register("Guess-v0", Guess)


class Crash(Guess):
    """Takes its process down, as a fault in a simulator's C code would."""

    def step(self, action):
        os._exit(9)


class Held(Guess):
    """Where the variable HOLD names a file, it writes that file and then waits to be killed."""

    def step(self, action):
        if path := os.environ.get("HOLD"):
            Path(path).touch()
            time.sleep(600)
        return super().step(action)


gymnasium.register("Crash-v0", Crash)
gymnasium.register("Held-v0", Held)
