"""What a policy would have done through the logged history, beside what was done."""

from typing import Any

import numpy as np

from exid_rules.backends.columns import evaluate
from exid_rules.core.arrays import Ints
from exid_trainer.evaluation.objective import Objective
from exid_trainer.evaluation.rollouts import Moment
from exid_trainer.model.variables import REWARD, visible
from exid_trainer.model.world import DRAWS, World

_MOST_POINTS = 60
# A point is the mean of at least this many rows, so that a run folder gives no row away.
_FEWEST_ROWS = 5


class History:
    """Watches a replay of the policy and then the incumbent, for means by the step in an episode.

    It has the reward, each measure, each named state, and each component or action's share. Past a
    gap the log shows nothing to set a policy beside, so those steps are left out.
    """

    def __init__(self, world: World, objective: Objective) -> None:
        self.world, observed = world, world.observed
        schema, series = observed.schema, observed.dataset.series
        firsts = np.flatnonzero(np.diff(series, prepend=-1))
        self.offsets = objective.starts - firsts[series[objective.starts]]
        self.longest = longest = int(np.diff(firsts, append=len(series)).max())
        self.width = max(-(-longest // _MOST_POINTS), -(-_FEWEST_ROWS * longest // len(series)))
        kinds = {"reward": "reward"} | {line.name: "measure" for line in observed.program.measures}
        kinds |= {label.name: "action" for label in schema.actions or schema.components}
        named = [f for f in visible(schema) if f in schema.features and not f.categories]
        self.kinds = kinds | {f.name: "state" for f in named if f.name not in kinds}
        self.sums = np.zeros((len(self.kinds) + 1, 2, -(-longest // self.width)))

    def __call__(self, time: int, stretches: Ints, moment: Moment) -> None:
        step, observed, places = moment.step, self.world.observed, self.offsets[stretches] + time
        # Where the logged episode ended, a policy's may go on.
        last = observed.dataset.terminated[moment.rows] & (places < self.longest)
        if not (is_shown := moment.is_logged | last).any():
            return
        columns, params = (
            step.columns | {REWARD: step.rewards},
            self.world.params(moment.going.size),
        )
        values = columns | {
            m.name: evaluate(m.value, columns, params) for m in observed.program.measures
        }
        values |= {each.name: columns["action"] == each.code for each in observed.schema.actions}
        stacked = [step.rewards, *(values[name] for name in list(self.kinds)[1:])]
        every = np.nan_to_num([*stacked, np.ones(len(step.rewards))]) * moment.going.ravel()
        means = every.reshape(len(every), 2, -1, *moment.going.shape[1:])[:, :, :DRAWS].mean((1, 2))
        np.add.at(self.sums.T, places[is_shown] // self.width, means.T[is_shown])

    def as_json(self) -> dict[str, Any]:
        totals, counts = self.sums[:-1], self.sums[-1]
        kept = counts.min(axis=0) >= _FEWEST_ROWS
        means, curves = totals.sum(axis=2) / counts.sum(axis=1), totals[..., kept] / counts[:, kept]
        series = {
            name: {"kind": kind, "policy": own, "incumbent": other, "means": both}
            for (name, kind), (own, other), both in zip(
                self.kinds.items(), curves.tolist(), means.tolist(), strict=True
            )
        }
        steps = np.flatnonzero(kept) * self.width
        return {"steps": steps.tolist(), "width": self.width, "series": series}
