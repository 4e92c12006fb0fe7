"""The model's error on held-out episodes, against the length of the rollout."""

from typing import Any

import numpy as np

from exid_trainer.dynamics.world import Draws, World

_MOST_STEPS, _MOST_STARTS, _FEWEST_RUNS = 50, 200, 5


def validate(world: World) -> dict[str, Any]:
    """Replays the logged actions. An error is the median over the runs of the root mean square
    over the inputs, in the log's standard deviations. `unchanged` is that of no change."""
    problem, members, scaling = world.problem, world.judges, world.model.layout.scaling
    log, held, rng = problem.log, world.model.held_out, problem.context.rng("validation")
    curves: dict[str, list[float]] = {"error": [], "unchanged": []}
    rows = np.tile(rng.permutation(np.flatnonzero(held))[:_MOST_STARTS], len(members))
    states, going = log.states[rows], ~problem.terminated[rows]
    first, draws = scaling(states), Draws(rng, (len(members), 1, len(rows) // len(members)))
    while going.sum() >= _FEWEST_RUNS * len(members) and len(curves["error"]) < _MOST_STEPS:
        states = world.step(states, log.actions[rows], members, draws).following
        true = scaling(log.next_states[rows])
        for name, guess in ("error", scaling(states)), ("unchanged", first):
            squares = np.square(guess - true).sum(axis=1) / max(1, scaling.width)
            curves[name].append(float(np.median(np.sqrt(squares[going]))))
        going &= problem.continues[rows]
        rows = np.minimum(rows + 1, len(log) - 1)
        going &= held[rows] & ~problem.terminated[rows]
    return {"held_out": int(held.sum()), **curves}
