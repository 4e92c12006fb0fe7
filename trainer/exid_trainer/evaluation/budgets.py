"""Budgets in a replay: policies spend them as `act` does, and the practice is thinned to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.runtime.allocation import Purse, allocate
from exid_rules.runtime.budgets import alternatives, costs_of_each, purses_for
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.program import Measure, Promise
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.practice import Practice
from exid_trainer.evaluation.rollouts import Players


@dataclass(frozen=True)
class Budgets:
    dataset: Dataset
    draws: Floats
    """One uniform draw for each logged row."""

    @cached_property
    def _purses(self) -> list[Purse]:
        """For all the logged rows. Those that were left out have their share of each period."""
        log = self.dataset.log
        purses = purses_for(self.dataset.rules.program, len(log), log.wall)
        return [
            each._replace(
                room=each.room * (len(log) / log.rows_read if budget.period.is_calendar else 1)
            )
            for each, budget in zip(purses, self.dataset.rules.program.budgets, strict=True)
        ]

    @cached_property
    def _allowances(self) -> Doubles:
        """(budgets, rows): each row's even share of its period's room."""
        return np.array([(p.room / np.bincount(p.periods))[p.periods] for p in self._purses])

    @cached_property
    def as_promises(self) -> list[Promise]:
        """On the mean cost, for a search that decides each case by itself."""
        budgets = self.dataset.rules.program.budgets
        return [
            Promise(
                Measure(f"budget {at}", each.cost, each.span), True, float(room.mean()), each.span
            )
            for at, (each, room) in enumerate(zip(budgets, self._allowances, strict=True))
        ]

    @cached_property
    def is_thinned(self) -> Mask:
        """The logged rows that lose what was spent on them, for the practice to keep in budget."""
        log, program, shares = self.dataset.log, self.dataset.rules.program, []
        spent = costs_of_each(program, log.states, log.actions[:, None])[..., 0]
        least = alternatives(program, log.states, self.dataset.decision, log.actions)
        floors = np.where(least[2], least[1], np.inf).min(axis=2)
        for purse, own, floor in zip(self._purses, np.nan_to_num(spent), floors, strict=True):
            extra, forced = (np.bincount(purse.periods, each) for each in (own - floor, floor))
            shares.append(((purse.room - forced) / extra.clip(1e-30))[purse.periods])
        return np.asarray(self.draws >= np.min(shares, axis=0))

    def _thinned(self, practice: Practice, states: Floats, rows: Ints) -> NDArray[Any]:
        """What the practice would do, or if that is not the cheapest, the nearest that is."""
        rules, usual = self.dataset.rules, practice.act(states, rows, self.draws[::-1][rows])
        decision = rules.evaluator.trace(states, True).decision
        actions, costs, is_open = alternatives(rules.program, states, decision, usual)
        if rules.space.is_numeric:
            likes = -np.abs(rules.space.encode(actions) - rules.space.encode(usual)[:, None]).sum(2)
        else:
            likes = practice.imitation.chances_given(states, decision) + (actions == usual[:, None])
        total = np.where(is_open, costs.sum(axis=0), np.inf)
        picks = np.where(total == total.min(axis=1, keepdims=True), likes, -np.inf).argmax(axis=1)
        return np.asarray(actions[np.arange(len(picks)), picks])

    def spent_on_log(self, policy: Policy, scale: float = 1) -> NDArray[Any]:
        """Its actions, were each period's logged cases given to it at once."""
        purses = [each._replace(room=each.room * scale) for each in self._purses]
        return _spent(policy, self.dataset.log.states, purses)[0]

    def players(
        self, policies: Sequence[Policy | None], practice: Practice, scales: Sequence[float] = ()
    ) -> Players:
        """None is the practice. Each policy may have its budgets scaled.

        Where a decision leads to others, the runs of each step share their rows' allowances, and
        what is too little to spend is left for the next step.
        """
        log, scales = self.dataset.log, [*scales, *[1] * len(policies)]
        is_once, spare = not self.dataset.has_several_steps, dict[int, Doubles]()
        fixed = [
            each and is_once and self.spent_on_log(each, scale)
            for each, scale in zip(policies, scales, strict=False)
        ]

        def choose(states: Floats, rows: Ints) -> tuple[NDArray[Any], Mask]:
            members, _, count, _ = states.shape
            actions = np.zeros((*states.shape[:3], *log.actions.shape[1:]), log.actions.dtype)
            defers, periods = np.zeros(states.shape[:3], bool), np.arange(members).repeat(count)
            for at, policy in enumerate(policies):
                if policy is None:
                    defers[:, at] = ~(cut := self.is_thinned[rows])
                    if cut.any():
                        seen = states[:, at, cut].reshape(-1, states.shape[3])
                        own = self._thinned(practice, seen, np.tile(rows[cut], members))
                        actions[:, at, cut] = own.reshape(members, -1, *own.shape[1:])
                elif is_once:
                    actions[:, at] = fixed[at][rows]  # type: ignore[index]
                else:
                    rooms = scales[at] * self._allowances[:, rows].sum(axis=1)[:, None]
                    rooms = rooms + spare.get(at, np.zeros(members))
                    purses = [Purse(periods, room) for room in rooms]
                    own, costs, most = _spent(
                        policy, states[:, at].reshape(len(periods), -1), purses
                    )
                    left = rooms - costs.reshape(len(rooms), members, count).sum(axis=2)
                    spare[at] = left.clip(0, most[:, None])
                    actions[:, at] = own.reshape(members, count, *own.shape[1:])
            return actions, defers

        return Players(len(policies), choose, practice)


def _spent(
    policy: Policy, states: Floats, purses: Sequence[Purse]
) -> tuple[NDArray[Any], Doubles, Doubles]:
    """The actions, their (budgets, cases) costs, and the most that one could cost."""
    with np.errstate(all="ignore"):
        options = policy.options(states, policy.rules.evaluator.trace(states).decision)
    rows, picks = (
        np.arange(len(states)),
        allocate(options.gains, [*options.costs], purses, options.ranks),
    )
    most = np.nanmax(options.costs, axis=(1, 2))
    return options.actions[rows, picks], options.costs[:, rows, picks], most
