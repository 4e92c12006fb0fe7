"""A problem with few states, whose logs can be simulated and whose policies have exact values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]


@dataclass(frozen=True)
class Tabular:
    features: Table
    """(states, features)"""
    moves: Table
    """(states, actions, states): the chance of each next state."""
    rewards: Table
    """(states, actions, states)"""
    first: Table
    ends: NDArray[np.bool_]

    def value(self, chances: Table, gamma: float) -> float:
        """Of the policy with these (states, actions) chances, by one linear solve."""
        chances = chances * ~self.ends[:, None]
        step = np.einsum("sa,sat->st", chances, self.moves)
        pay = np.einsum("sa,sat,sat->s", chances, self.moves, self.rewards)
        return float(self.first @ np.linalg.solve(np.eye(len(pay)) - gamma * step, pay))

    def simulate(
        self, chances: Table, episodes: int, seed: int, most_steps: int = 500
    ) -> dict[str, Any]:
        """The arrays of an `.npz` log."""
        rng, steps = np.random.default_rng(seed), []

        def draw(rows: Table) -> NDArray[np.int64]:
            totals = rows.cumsum(axis=1)
            return (totals > rng.random((len(rows), 1)) * totals[:, -1:]).argmax(axis=1)

        going, state = np.arange(episodes), draw(np.tile(self.first, (episodes, 1)))
        for step in range(most_steps):
            action = draw(chances[state])
            following = draw(self.moves[state, action])
            steps.append(np.stack([going, np.full(len(going), step), state, action, following]))
            going, state = going[~self.ends[following]], following[~self.ends[following]]
            if not len(going):
                break
        rows = np.hstack(steps)
        episode, time, state, action, following = rows[:, np.lexsort(rows[1::-1])]
        return {
            "episode": episode,
            "step": time,
            "observations": self.features[state],
            "actions": action,
            "rewards": self.rewards[state, action, following],
            "next_observations": self.features[following],
            "terminals": self.ends[following],
            "propensities": chances[state, action],
        }


WALK_RULES = """state x: integer in [0, 5]
actions left, right
discount 0.9
"""


def slippery_walk() -> Tabular:
    """Six places in a row. A step costs 1 and slips one time in five; the left end costs 10 more,
    and the right end pays 5. Returns are mostly negative, and episodes of any length."""
    moves, rewards = np.zeros((6, 2, 6)), np.full((6, 2, 6), -1.0)
    for x in range(1, 5):
        moves[x, :, x - 1], moves[x, :, x + 1] = (0.8, 0.2), (0.2, 0.8)
    rewards[:, :, 0], rewards[:, :, 5] = -11, 4
    first = np.array([0, 0.3, 0.5, 0.2, 0, 0])
    return Tabular(np.arange(6.0)[:, None], moves, rewards, first, np.arange(6) % 5 == 0)
