"""Synthetic covered states where the log has no data, and how far the rules are trusted there."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Floats, Mask
from exid_rules.runtime.sampler import Sampler
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.loop import drawn_rows
from exid_trainer.nn.perceptron import Perceptron

_STATES = 10_000
_MOST_VALUES = 2_000_000
_MOST_LOGGED_ROWS = 10_000
_MOST_REVIEWED = 1000
_CHUNK = 1000


def _nearest(points: Floats, others: Floats) -> NDArray[np.float32]:
    """Each point's distance to the nearest of `others`."""
    parts = torch.from_numpy(points).split(_CHUNK)
    return torch.cat(
        [torch.cdist(part, torch.from_numpy(others)).amin(1) for part in parts]
    ).numpy()


def adherence(best: NDArray[np.int64], decision: Decision) -> float:
    """How often these actions follow the advice: 0 is as often as chance would, 1 is always."""
    advice, allowed = decision.actions[decision.covered], ~decision.forbidden[decision.covered]
    followed = advice[np.arange(len(advice)), best[decision.covered]].sum()
    by_chance = (advice.sum(axis=1) / allowed.sum(axis=1)).sum()
    return (
        float((followed - by_chance) / (len(advice) - by_chance)) if by_chance < len(advice) else 0
    )


def far_covered_states(problem: Problem, rng: np.random.Generator) -> tuple[Floats, Mask]:
    """Also which of them are novel."""
    rules, log = problem.rules, problem.log
    count = min(_STATES, _MOST_VALUES // rules.schema.size)
    sampler = Sampler(rules.evaluator, rng, log.states)
    aimed, _ = sampler.per_rule(max(1, count // 4 // len(rules.program.rules)))
    states = np.vstack([sampler.uniform(count), aimed])
    trace = rules.evaluator.trace(states)
    states = states[trace.decision.covered & trace.sound]
    novel = np.zeros(len(states), bool)
    for feature in rules.schema.features:
        if feature.kind in {"category", "flag"}:
            novel |= ~np.isin(states[:, feature.index], log.states[:, feature.index])
    logged = problem.scaling(log.states[:: -(-len(log) // _MOST_LOGGED_ROWS)])
    # Neighbouring rows are nearly copies, so spacing is measured between the log's halves.
    first, second = np.array_split(logged, 2)
    spacing = np.quantile(_nearest(second, first), 0.9) if len(second) else 0
    reach = problem.context.settings.synthetic.synthetic_distance * spacing
    kept = novel | (_nearest(problem.scaling(states), logged) > reach)
    return states[kept], novel[kept]


class BeyondLog:
    """A state with a category that the log never shows is *novel*: only the rules know of it, so
    they always count. One that is merely far is where the critic extrapolates, often well, so the
    rules count only as far as the critic has come to follow them on the log.
    """

    changing = "trust", "counts", "drawn"

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.rng = problem.context.rng("synthetic states")
        log = problem.log
        reviewed = self.rng.permutation(np.flatnonzero(problem.decision.covered))[:_MOST_REVIEWED]
        self.logged_decision = problem.decision.take(reviewed)
        self.logged_inputs = problem.context.tensor(problem.scaling(log.states[reviewed]))

        self.states, novel = far_covered_states(problem, self.rng)
        self.novel = problem.context.tensor(novel[:, None] * 1.0)
        self._draws = self._drawn()
        self.trust, self.counts, self.drawn = 0.0, False, 0

    def review(self, critic: Perceptron) -> Tensor:
        """Set the trust from the critic's scores on the log. Returns each state's weight."""
        settings, q = (
            self.problem.context.settings.synthetic,
            critic(self.logged_inputs).cpu().numpy(),
        )
        best = np.where(self.logged_decision.forbidden, -np.inf, q).argmax(axis=1)
        surplus = adherence(best, self.logged_decision) - settings.synthetic_threshold
        self.trust = max(0.0, surplus / (1 - settings.synthetic_threshold))
        weights = self.novel.clamp(min=self.trust)
        self.counts = bool(weights.any())
        return weights * (settings.synthetic_weight / settings.synthetic_batch_size)

    def draw(self) -> Tensor:
        """Rows, numbered on from the log's."""
        self.drawn += 1
        return next(self._draws)

    def restored(self) -> None:
        self._draws = islice(self._draws, self.drawn, None)

    def _drawn(self) -> Iterator[Tensor]:
        size = self.problem.context.settings.synthetic.synthetic_batch_size
        for rows in drawn_rows(self.rng, len(self.states), size, 1):
            yield from self.problem.context.tensor(rows + len(self.problem.log)).split(size)
