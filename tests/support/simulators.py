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


class Showing(gymnasium.Env):
    """Shows one observation three times, and pays the action's code."""

    def __init__(self, space, observation):
        self.observation_space, self.observation = space, observation
        self.action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        self.left = 3
        return self.observation, {}

    def step(self, action):
        self.left -= 1
        return self.observation, float(action), not self.left, False, {}


_PAIR, _LEVEL = spaces.Box(0, 9, (2,)), spaces.Discrete(3, start=5)
# A space, an observation in it, declarations that fit it, and the state that they must give.
SPACES = {
    "discrete": (_LEVEL, 6, "state a: integer in [5, 7]", [6]),
    "tuple": (
        spaces.Tuple([_LEVEL, _PAIR]),
        (6, np.float32([1, 2])),
        "state a: integer in [5, 7]\nstate b in [0, 9]\nstate c in [0, 9]",
        [6, 1, 2],
    ),
    "nested": (
        spaces.Dict(arm=spaces.Dict(level=_LEVEL), goal=_PAIR),
        {"arm": {"level": 6}, "goal": np.float32([1, 2])},
        "state goal_1 in [0, 9]\nstate arm_level: integer in [5, 7]",
        [2, 6],
    ),
}
