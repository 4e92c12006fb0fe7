"""Tests each fold's world on the rows that it holds out: the logged actions, with fresh luck."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.runtime.inputs import fit_scaling
from exid_trainer.data.splits import FOLDS
from exid_trainer.evaluation.rollouts import Players, walk
from exid_trainer.model.variables import ENDING

if TYPE_CHECKING:
    from exid_trainer.model.model import Model

_MOST_STEPS, _STARTS, _FEWEST_RUNS, _COPIES = 30, 100, 5, 8
# With no feedback, any model of an unstable system drifts later.
_CHECKED_STEPS = 10
# How many times a naive forecast's error the model may have. Nothing beats one on pure noise.
_MOST_ERROR = 1.5


class Backtest(NamedTuple):
    curves: dict[str, Any]
    """For the summary: the states' error by steps ahead, beside that of predicting no change."""
    failure: str | None


def backtest(model: "Model", rng: np.random.Generator) -> Backtest:
    observed = model.observed
    log, ended = observed.dataset.log, observed[ENDING]
    scaling = fit_scaling(observed.schema, log.states)

    def as_logged(states: Floats, rows: Ints) -> tuple[Any, Mask]:
        actions = np.tile(log.actions[rows], (*states.shape[:2], *[1] * log.actions.ndim))
        return actions, np.zeros(states.shape[:3], bool)

    # By step: the model's and the naive misses of the states, the reward and the ending.
    misses: list[list[np.ndarray]] = [[] for _ in range(_MOST_STEPS)]
    for world in (model.plain(fold, _COPIES) for fold in range(FOLDS)):
        starts = rng.permutation(np.flatnonzero(~world.rows))[:_STARTS]
        horizons, first = np.full(len(starts), _MOST_STEPS), scaling(log.states[starts])
        moments = walk(world, Players(1, as_logged), starts, horizons, False, rng)
        for own, (runs, rows, is_logged, _, _, step) in zip(misses, moments, strict=False):
            if not (kept := is_logged & ~world.rows[rows]).any():
                break
            true = scaling(log.next_states[rows])
            guess = scaling(step.following).reshape(world.members, *true.shape).mean(axis=0)
            columns = [
                np.sqrt(np.square(each - true).sum(axis=1) / max(1, scaling.width))
                for each in (guess, first[runs])
            ]
            columns = [np.where(log.has_next[rows], each, np.nan) for each in columns]
            for drawn, logged in (step.rewards, log.rewards), (step.ended, ended):
                mean = drawn.reshape(world.members, -1).mean(axis=0)
                # Squared, one wild row would decide the test.
                columns += [np.abs(each - logged[rows]) for each in (mean, logged.mean())]
            own.append(np.stack(columns, axis=1)[kept])
    steps = [np.vstack(own) for own in misses if sum(map(len, own)) >= _FEWEST_RUNS]
    shown = [each[np.isfinite(each[:, 0]), :2] for each in steps]
    errors, means = (
        np.array([usual(each, axis=0) for each in shown if len(each)]).reshape(-1, 2)
        for usual in (np.median, np.mean)
    )
    # A few wild runs spoil the mean, and a flag that seldom changes flatters the naive median.
    states = min(
        (each[:_CHECKED_STEPS].sum(axis=0) for each in (errors, means)),
        key=lambda pair: pair[0] - _MOST_ERROR * pair[1],
    )
    curves = {
        "held_out": len(log),
        "error": errors[:, 0].tolist(),
        "unchanged": errors[:, 1].tolist(),
    }
    others = steps[0][:, 2:].mean(axis=0) if steps else np.zeros(4)
    spreads = log.rewards.std(), ended.std()
    tests = {
        # A state that hardly moves is missed by a hundredth of its spread at no cost.
        "states": (*states, 0.01 * _CHECKED_STEPS),
        "reward": (*others[:2], 1e-4 * np.abs(log.rewards).max() + 0.1 * spreads[0]),
        "endings": (*others[2:], 0.1),
    }
    if not observed.dataset.knows_rewards:
        del tests["reward"]
    for name, (own_error, naive, slack) in tests.items():
        if not own_error <= _MOST_ERROR * naive + slack:
            return Backtest(
                curves,
                f"on held-out rows, the model predicts the {name} worse than a naive guess does",
            )
    return Backtest(curves, None)
