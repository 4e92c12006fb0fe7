"""A tiny picture task: a ball falls, and a paddle on the bottom row must be under it."""

import gymnasium
import numpy as np

ENV = "tests.support.catch:Catch-v0"
SIDE, BALL, PADDLE = 5, 255, 128
DECLARED = """observation 5 by 5: pixels stack 2
actions left, stay, right
state ball = column of 255
state paddle = column of 100 to 150 in rows 4
"""
HEIGHT = "state height = row of 255\n"
RULES = DECLARED + "if ball < paddle -> left\nif ball > paddle -> right\notherwise -> stay\n"


class Catch(gymnasium.Env):
    """An episode has five balls. A catch earns 1 and a miss -1, so chance earns -3."""

    observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def _frame(self):
        frame = np.zeros((SIDE, SIDE), np.uint8)
        frame[-1, self.paddle], frame[self.steps % (SIDE - 1), self.ball] = PADDLE, BALL
        return frame

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.paddle, self.ball = 0, SIDE // 2, self.np_random.integers(SIDE)
        return self._frame(), {}

    def step(self, action):
        self.steps, reward = self.steps + 1, 0
        self.paddle = min(max(self.paddle + action - 1, 0), SIDE - 1)
        if self.steps % (SIDE - 1) == 0:
            reward = 1 if self.paddle == self.ball else -1
            self.ball = self.np_random.integers(SIDE)
        return self._frame(), reward, False, self.steps == 5 * (SIDE - 1), {}


gymnasium.register("Catch-v0", Catch)
