"""Tests each fold's world on the rows that it holds out: the logged actions, with fresh luck."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.runtime.inputs import fit_scaling
from exid_trainer.data.splits import FOLDS
from exid_trainer.evaluation.rollouts import Players, walk
from exid_trainer.model.variables import ENDING, Observed, visible

if TYPE_CHECKING:
    from exid_trainer.model.model import Model

_MOST_STEPS, _STARTS, _FEWEST_RUNS, _COPIES = 30, 400, 5, 8
# With no feedback, any model of an unstable system drifts later.
_CHECKED_STEPS = 10
# How many times a naive forecast's error the model may have. Nothing beats one on pure noise.
_MOST_ERROR = 1.5
# In a regime that bar is for the typical run. Where half of them stay put it is met by chance, so
# the mean run must be over this one too.
_MOST_MEAN_ERROR = 1.2
# In a state's spread: one that hardly moves is missed by this much at no cost.
_SLACK = 0.01
# A number's regimes are this share of its values at each end. So many steps count as rest.
_END_SHARE, _RESTING_SHARE, _FEWEST_IN_REGIME = 0.1, 0.05, 20


class Backtest(NamedTuple):
    curves: dict[str, Any]
    """For the summary: the states' error by steps ahead, beside that of predicting no change."""
    failure: str | None


class _Misses(NamedTuple):
    """Of the runs at one step. Each has a column for the model, and one for a naive guess."""

    starts: Ints
    states: Doubles
    """NaN where the log has no next state."""
    reward: Doubles
    endings: Doubles


def _misses(model: "Model", rng: np.random.Generator) -> list[_Misses]:
    """By steps ahead. The model's guess of a state is the median of its draws, which no guess of
    "no change" beats if the model is right, however rare and large the changes are."""
    observed = model.observed
    log, ended = observed.dataset.log, observed[ENDING]
    scaling = fit_scaling(observed.schema, log.states)

    def as_logged(states: Floats, rows: Ints) -> tuple[Any, Mask]:
        actions = np.tile(log.actions[rows], (*states.shape[:2], *[1] * log.actions.ndim))
        return actions, np.zeros(states.shape[:3], bool)

    def apart(drawn: np.ndarray, logged: np.ndarray, rows: Ints) -> Doubles:
        # Squared, one wild row would decide the test.
        mean = drawn.reshape(_COPIES, -1).mean(axis=0)
        return np.abs(np.c_[mean - logged[rows], logged.mean() - logged[rows]])

    found: list[list[list[np.ndarray]]] = [[] for _ in range(_MOST_STEPS)]
    for world in (model.plain(fold, _COPIES) for fold in range(FOLDS)):
        starts = rng.permutation(np.flatnonzero(~world.rows))[:_STARTS]
        horizons, first = np.full(len(starts), _MOST_STEPS), scaling(log.states[starts])
        moments = walk(world, Players(1, as_logged), starts, horizons, False, rng)
        for own, (runs, rows, is_logged, _, _, step) in zip(found, moments, strict=False):
            if not (kept := is_logged & ~world.rows[rows]).any():
                break
            true = scaling(log.next_states[rows])
            guess = np.median(scaling(step.following).reshape(_COPIES, *true.shape), axis=0)
            squares = np.square([guess - true, first[runs] - true]).sum(axis=2).T
            states = np.sqrt(squares / max(1, scaling.width), dtype=float)
            states[~log.has_next[rows]] = np.nan
            others = apart(step.rewards, log.rewards, rows), apart(step.ended, ended, rows)
            own.append([each[kept] for each in (starts[runs], states, *others)])
    steps = (_Misses(*map(np.concatenate, zip(*own, strict=True))) for own in found if own)
    return [each for each in steps if len(each.starts) >= _FEWEST_RUNS]


def _regimes(observed: Observed, rows: Ints) -> Iterator[tuple[str, Mask]]:
    """Each in words, with those of these rows that are in it."""
    dataset, log = observed.dataset, observed.dataset.log
    scaling = fit_scaling(observed.schema, log.states)
    # It goes by the step before. Runs picked by their own course would favour the naive guess.
    moves = np.abs(scaling(log.states[rows]) - scaling(log.states[rows - 1])).sum(axis=1)
    if (goes_on := (rows > 0) & dataset.continues[rows - 1]).any():
        is_least = moves <= np.quantile(moves[goes_on], _RESTING_SHARE)
        yield "they have all but come to rest", goes_on & is_least
    for feature in visible(observed.schema):
        name, values = feature.name, observed[feature.name][rows]
        if feature.kind in ("flag", "category"):
            labels = {each.code: each.name for each in feature.categories}
            labels |= {0: "false", 1: "true"} if feature.kind == "flag" else {}
            for code in np.unique(values[np.isfinite(values)]).astype(int):
                yield f"`{name}` is {labels.get(code, code)}", values == code
        elif np.isfinite(values).any():
            low, high = np.nanquantile(values, [_END_SHARE, 1 - _END_SHARE])
            yield f"`{name}` is at most {low:.3g}", values <= low
            yield f"`{name}` is at least {high:.3g}", values >= high


def _unfollowed(observed: Observed, steps: list[_Misses]) -> str | None:
    """The regime that the model follows worst, if it fails there.

    A good fit elsewhere hides such a regime from the whole log's test, yet a plan will go there.
    """
    sums = np.zeros((len(observed.dataset.log), 3))
    for starts, states, *_ in steps[:_CHECKED_STEPS]:
        shown = np.isfinite(states[:, 0])
        sums[starts[shown]] += np.c_[states[shown], np.ones(shown.sum())]
    rows, failed = np.flatnonzero(sums[:, 2]), {}
    by_run = sums[rows, :2] / sums[rows, 2:]
    for words, within in _regimes(observed, rows):
        if within.sum() >= _FEWEST_IN_REGIME:
            averages = np.median(by_run[within], axis=0), by_run[within].mean(axis=0)
            typical, mean = (own / (naive + _SLACK) for own, naive in averages)
            if typical > _MOST_ERROR and mean > _MOST_MEAN_ERROR:
                failed[words] = within.sum() * (mean - 1)
    return max(failed, key=lambda words: failed[words], default=None)


def backtest(model: "Model", rng: np.random.Generator) -> Backtest:
    observed, steps = model.observed, _misses(model, rng)
    log = observed.dataset.log
    shown = [each.states[np.isfinite(each.states[:, 0])] for each in steps]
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
    tests = {"states": (*states, _SLACK * _CHECKED_STEPS)}
    if steps and observed.dataset.knows_rewards:
        slack = 1e-4 * np.abs(log.rewards).max() + 0.1 * log.rewards.std()
        tests["reward"] = (*steps[0].reward.mean(axis=0), slack)
    if steps:
        tests["endings"] = (*steps[0].endings.mean(axis=0), 0.1)
    said = "on held-out rows, the model predicts the {} worse than a naive guess does"
    for name, (own_error, naive, slack) in tests.items():
        if not own_error <= _MOST_ERROR * naive + slack:
            return Backtest(curves, said.format(name))
    if regime := _unfollowed(observed, steps):
        return Backtest(curves, f"{said.format('states')} where {regime}")
    return Backtest(curves, None)
