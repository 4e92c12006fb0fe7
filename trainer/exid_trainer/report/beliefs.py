"""What the model believes: each learned unknown against the action, as a partial dependence."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.privacy import are_shared, blurred_range
from exid_rules.semantics.numbers import on_step, plain_step
from exid_trainer.evaluation.gains import Gain
from exid_trainer.model.variables import ENDING

if TYPE_CHECKING:
    from exid_trainer.model.model import Model

# For each member of the model, the logged cases that stand for all of them.
_CASES = 40
_POINTS, _MOST_NAMES, _MOST_CURVES = 6, 12, 6
# In the logged actions' width: how far past them a curve goes on.
_BEYOND = 0.15


def beliefs_of(model: "Model", rng: np.random.Generator) -> list[dict[str, Any]]:
    """Those that the action moves, outcomes first. `rows` counts the logged ones at each point."""
    observed, world = model.observed, model.world
    log, space = observed.dataset.log, observed.program.space
    names = [n for n in model.forms if n not in world.exogenous and not observed.codes(n)]
    if not names or len(space.names) > _MOST_NAMES:
        return []
    drawn = rng.integers(len(log), size=(world.streams.max() + 1, _CASES))
    luck = world.luck_of(rng.permuted(drawn, axis=1).ravel(), rng).reshape(-1, *drawn.shape)
    rows, luck = drawn[world.streams].ravel(), luck[:, world.streams].reshape(len(luck), -1)
    found = []
    for at, (variable, points, nearest) in enumerate(_tried(model)):
        actions, steps = log.actions[rows].copy(), []
        for point in points:
            actions[(..., at) if space.is_numeric else ...] = point
            steps.append(world.step(log.states[rows], world.carried[rows], actions.copy(), luck))
        counts = np.bincount(nearest, minlength=len(points))
        counts[: nearest.max() + 1] *= are_shared(nearest, log.owners)
        for name in names:
            values = np.array([step.columns[name] for step in steps], float)
            if np.isfinite(values).all() and np.ptp(values, axis=0).any():
                means = values.reshape(len(points), world.members, -1).mean(axis=2, keepdims=True)
                bands = np.array([Gain.of(each, np.zeros(1, int)).interval for each in means])
                is_flag = (
                    getattr(observed.features.get(name), "kind", "") == "flag" or name == ENDING
                )
                bands = bands.clip(0 if values.min() >= 0 else None, 1 if is_flag else np.inf)
                figures = dict(zip(("mean", "low", "high"), bands.T.tolist(), strict=True))
                about = {"unknown": name, "action": variable, "points": points.tolist()}
                found.append(about | figures | {"rows": counts.tolist()})
    return sorted(found, key=lambda each: each["unknown"].startswith("next("))[:_MOST_CURVES]


def _tried(model: "Model") -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    """For the action or each component: the points, and the nearest to each logged row."""
    actions, schema = model.observed.dataset.log.actions, model.observed.schema
    if schema.actions:
        yield "action", np.arange(len(schema.actions)), actions.astype(int)
    for part, values in zip(schema.components, actions.T, strict=False):
        low, high = blurred_range(*np.quantile(values, [0.01, 0.99]).tolist())
        room = _BEYOND * (high - low or np.ptp(part.range))
        low, high = np.clip([low - room, high + room], *part.range)
        step = max(plain_step((high - low) / _POINTS * 1.5), part.step or part.whole)
        every = [on_step(each, step) for each in np.arange(low, high + step / 2, step)]
        points = np.unique(np.clip(every, *part.range))
        yield part.name, points, np.abs(values[:, None] - points).argmin(axis=1)
