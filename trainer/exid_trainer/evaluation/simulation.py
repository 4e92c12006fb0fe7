"""`Simulation`: what replay in one model says of policies, beside an incumbent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from exid_rules.core.arrays import Doubles, Ints
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.program import Measure, Promise
from exid_trainer.data.assignment import is_usual
from exid_trainer.data.splits import FEWEST_UNITS, FOLDS
from exid_trainer.evaluation.budgets import Budgets
from exid_trainer.evaluation.gains import Gain, Interval
from exid_trainer.evaluation.history import History
from exid_trainer.evaluation.objective import Objective
from exid_trainer.evaluation.practice import Practice
from exid_trainer.evaluation.rollouts import Players, Totals, play
from exid_trainer.evaluation.verdict import WORLD, Figures, Grounds

if TYPE_CHECKING:
    from exid_trainer.model.model import Model

# The most steps that each member takes of each policy: among many, for one, and in a fold's check.
_STEPS_TO_RANK, _STEPS_TO_JUDGE, _STEPS_TO_CHECK = 1500, 20_000, 6000


@dataclass(frozen=True)
class Simulation:
    """An incumbent of None is today's practice."""

    model: "Model"
    objective: Objective
    practice: Practice
    rng: Callable[[str], np.random.Generator]
    budgets: Budgets | None = None
    """Judging holds them. A search does not, and pays their prices instead."""

    @property
    def constraints(self) -> list[Promise]:
        promises = self.model.observed.program.promises
        return [*promises, *(self.budgets.as_promises if self.budgets else ())]

    def priced(self, prices: Sequence[float]) -> "Simulation":
        """With a price on each of `constraints`, for searches."""
        charges = [
            (price if each.is_upper else -price, each.measure.value)
            for price, each in zip(prices, self.constraints, strict=True)
        ]
        return replace(self, model=self.model.charged(charges))

    def _judged(self, policies: Sequence[Policy | None]) -> Players:
        return (self.budgets.players if self.budgets else Players.of)(policies, self.practice)

    def _stretches(self, steps: int) -> Ints:
        """As many as take about this many steps, or all of them."""
        count = max(FEWEST_UNITS, round(steps / self.objective.horizons.mean()))
        order = self.rng("stretches").permutation(len(self.objective.starts))
        # In a pilot's policy arm, only an imitation could say what the practice would have earned.
        usual = order[self.objective.share_in(is_usual(self.practice.dataset.log))[order] == 1]
        return np.sort((usual if len(usual) >= FEWEST_UNITS else order)[:count])

    def _gains(
        self, totals: Totals, stretches: Ints, incumbent: Policy | None
    ) -> tuple[list[Gain], float]:
        """Over an episode: each policy's gain, and the incumbent's value.

        Past a gap an imitation stands for the practice, and may do it an injustice. So the practice
        is credited with what it really earned at each step. What it may also lose by ending
        sooner than the logged episodes did counts as doubt.
        """
        objective, dataset = self.objective, self.practice.dataset
        scale, usual = objective.stretches_per_episode, float(totals.rewards[-1].mean())
        shortfall = doubt = 0.0
        if not incumbent and dataset.gaps.any():
            rate, hazard = (
                float(dataset.log.rewards.mean(dtype=float)),
                dataset.terminated.mean() + 1e-12,
            )
            lasting = -np.expm1(-hazard * objective.horizons[stretches]).mean() / hazard
            earned = usual + float(totals.charges[-1].mean())
            shortfall = max(0.0, rate * float(totals.steps[-1].mean()) - earned)
            doubt = max(0.0, rate * float(lasting) - earned - shortfall)
        share = len(stretches) / len(self._stretches(_STEPS_TO_JUDGE))
        gains = (totals.rewards[:-1] - totals.rewards[-1] - shortfall) * scale
        by_stamp, units = (
            (totals.by_stamp[:-1] - totals.by_stamp[-1]) * scale,
            objective.units[stretches],
        )
        found = (
            Gain.of(own, units, share, timed) for own, timed in zip(gains, by_stamp, strict=True)
        )
        widened = [each._replace(untried=max(each.untried, doubt * scale)) for each in found]
        return widened, (usual + shortfall) * scale

    def rank(
        self, policies: Sequence[Policy], incumbent: Policy | None
    ) -> tuple[list[Gain], float]:
        """Each one's gain, from as many stretches as tell them apart; and the incumbent's value."""
        stretches, players = self._stretches(_STEPS_TO_RANK), [*policies, incumbent]
        world, objective = self.model.world, self.objective
        totals = play(world, objective, self._judged(players), stretches, self.rng("luck"))
        return self._gains(totals, stretches, incumbent)

    def standing(
        self, policy: Policy, incumbent: Policy | None, is_budgeted: bool = False
    ) -> tuple[Interval, list[Gain]]:
        """Its gain and its figure for each of `constraints`, on the runs that a verdict has."""
        both, stretches = [policy, incumbent], self._stretches(_STEPS_TO_JUDGE)
        players = self._judged(both) if is_budgeted else Players.of(both, self.practice)
        measures = [each.measure for each in self.constraints]
        totals = play(
            self.model.world,
            self.objective,
            players,
            stretches,
            self.rng("luck"),
            measures=measures,
        )
        (gain,), units = (
            self._gains(totals, stretches, incumbent)[0],
            self.objective.units[stretches],
        )
        figures = (self._figures(totals, each)[0] for each in measures)
        return gain.interval, [Gain.of(each, units) for each in figures]

    def by_budget(
        self, policy: Policy, incumbent: Policy | None, scales: Sequence[float]
    ) -> list[Interval]:
        """Its gain with these multiples of the budgets, on an incumbent that has them as stated."""
        assert self.budgets
        players = self.budgets.players([*[policy] * len(scales), incumbent], self.practice, scales)
        stretches = self._stretches(_STEPS_TO_CHECK)
        totals = play(self.model.world, self.objective, players, stretches, self.rng("luck"))
        return [gain.interval for gain in self._gains(totals, stretches, incumbent)[0]]

    def _figures(self, totals: Totals, measure: Measure) -> Doubles:
        """(players, members, runs), whose means are the measure's."""
        sums = totals.measures[measure.name]
        if measure.per_episode:
            return sums * self.objective.stretches_per_episode
        return sums / totals.steps.mean(axis=(1, 2), keepdims=True)

    def values(self, policies: Sequence[Policy], fold: int | None, luck: str = "luck") -> Doubles:
        """For a search: each one's mean total, by the rows that this fold does not hold out."""
        return self.totals(Players.of(policies, self.practice), fold, luck).mean(axis=1)

    def totals(self, players: Players, fold: int | None, luck: str = "luck", **how: Any) -> Doubles:
        """(players, runs)"""
        world = self.model.plain(fold)
        stretches = self._stretches(_STEPS_TO_JUDGE)
        if (is_own := self.objective.share_in(world.rows)[stretches] >= 0.5).any():
            stretches = stretches[is_own]
        stretches = self._repeated(stretches, 2 * _STEPS_TO_RANK)
        totals = play(world, self.objective, players, stretches, self.rng(luck), **how)
        return totals.rewards.mean(axis=1)

    def _repeated(self, stretches: Ints, steps: int) -> Ints:
        return np.tile(stretches, max(1, steps // self.objective.horizons[stretches].sum()))

    def optimism(self, by_fold: Sequence[Sequence[Policy]], incumbent: Policy | None) -> Doubles:
        """How far the log flatters each way of making a policy, given what it made of each fold.

        That is a fold's policy's gain on the fold's own rows, in a world that those correct, less
        its gain on the held-out rows, in a world that these correct. It is never below 0.
        """
        objective, folds = self.objective, self.model.observed.folds
        stretches = self._repeated(self._stretches(_STEPS_TO_CHECK), _STEPS_TO_CHECK)
        homes = np.argmax([objective.share_in(folds == at) for at in range(FOLDS)], axis=0)
        found = np.zeros(len(by_fold[0]))
        for fold, policies in enumerate(by_fold):
            world, players = self.model.for_checking(fold), [*policies, incumbent]
            rewards = play(
                world, objective, self._judged(players), stretches, self.rng("check")
            ).rewards
            own, held = (rewards[:-1] - rewards[-1]).swapaxes(0, 1)
            found += np.where(homes[stretches] == fold, -held, own / (FOLDS - 1)).mean(axis=1)
        return found.clip(0) * objective.stretches_per_episode

    def grounds(self, policy: Policy, incumbent: Policy | None, optimism: float) -> Grounds:
        world, objective, stretches = (
            self.model.world,
            self.objective,
            self._stretches(_STEPS_TO_JUDGE),
        )
        players, history = self._judged([policy, incumbent]), History(world, objective)
        lines = world.observed.program.measures
        totals = play(world, objective, players, stretches, self.rng("luck"), True, history, lines)
        units = objective.units[stretches]

        def interval(figures: Any) -> Interval:
            return Gain.of(figures, units).interval

        (gain,), _ = self._gains(totals, stretches, incumbent)
        # A promise can settle the matter where the sign of the gain is open.
        lowered = gain.interval.lowered(optimism)
        if gain.lowered(optimism) is None and not world.observed.program.promises:
            reason = "the gain hangs on decisions that the log has not tried in such states"
            return Grounds(Figures(reason=reason), reason=reason)
        (own, other), count = totals.discounted, len(np.unique(units))
        figures = Figures(*interval(own), float(other.mean()), *interval(own - other), count)
        measures = {}
        for line in lines:
            means = self._figures(totals, line)
            parts = {"policy": means[0], "incumbent": means[1], "difference": means[0] - means[1]}
            least = 0 if means.min() >= 0 else -np.inf
            measures[line.name] = {
                side + end: value if side == "difference" else max(value, least)
                for side, part in parts.items()
                for end, value in zip(("", "_low", "_high"), interval(part), strict=True)
            } | ({"per_episode": True} if line.per_episode else {})
        what = "cases" if objective.per == "case" else "episodes or periods"
        reason = (
            f"it rests on a replay of {count:,} logged {what}, in a model that held-out rows "
            "have checked and corrected"
        )
        return Grounds(figures, lowered, (WORLD,), reason, measures, history.as_json())
