"""How long a decision goes on affecting the states, and so how long a block of time must be."""

import numpy as np

from exid_trainer.data.dataset import Dataset

# An action reaches a state if its effect is this many standard errors.
_LEAST_ERRORS = 4
# An effect has worn off at this share of its peak.
_WORN_OFF = 0.2
_MOST_STATES, _LONGEST = 200, 5000
# The washout takes up at most a quarter of a block.
_WASHOUTS_IN_A_BLOCK, _SHORTEST_BLOCK = 4, 8
_DAY = 1440


def washout_of(record: Dataset) -> int:
    """The steps until an action's effect has worn off, by a linear model's impulse response."""
    log, space = record.log, record.rules.space
    if log.states.shape[1] > _MOST_STATES or not log.has_next.any():
        return 0
    centre, scale = log.states.mean(axis=0), log.states.std(axis=0, dtype=float)
    now, then = (
        ((states - centre) / np.where(scale, scale, 1))[log.has_next]
        for states in (log.states, log.next_states)
    )
    actions = space.encode(log.actions)[log.has_next].astype(float)
    actions -= actions.mean(axis=0)
    # Under the practice, which corrects for what it finds.
    dynamics = np.linalg.lstsq(now, then)[0]
    whims = actions - now @ np.linalg.lstsq(now, actions)[0]
    surprises = then - now @ dynamics
    sizes = np.sqrt(np.square(whims).sum(axis=0))[:, None] + 1e-9
    effects = whims.T @ surprises / sizes
    impulse = effects * (np.abs(effects) > _LEAST_ERRORS * surprises.std(axis=0) + 1e-6)
    peak, longest = 0.0, min(_LONGEST, len(log))
    for steps in range(longest):
        peak = max(peak, size := float(np.linalg.norm(impulse)))
        if size <= _WORN_OFF * peak:
            return steps
        if size > 1e9:
            break
        impulse = impulse @ dynamics
    return longest


def block_steps(washout: int, step_minutes: float | None) -> int:
    """Whole days where steps are shorter, so that every block has the same hours."""
    steps = max(_SHORTEST_BLOCK, _WASHOUTS_IN_A_BLOCK * washout)
    in_a_day = round(_DAY / step_minutes) if step_minutes and step_minutes < _DAY else 1
    return -(-steps // in_a_day) * in_a_day
