"""Spends budgets where they gain most for their cost: a multiple-choice knapsack, greedily.

Each case climbs the upper convex hull of its options' (cost, gain), and the steepest steps of all
cases go first (Sverdrup et al., "Qini curves for multi-armed treatment rules"). Under one budget,
that falls short of the best by less than one step in each period.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.core.decimals import widened

# The share of a room that adding decimals in doubles may pass it by, as 0.1 + 0.2 passes 0.3.
_NOISE = 1e-10
# How often each of several budgets is priced in turn, given the prices of the others.
_SWEEPS = 4
# A budget with no price still counts for this much, so that what is free goes first.
_LEAST_WEIGHT = 1e-6


class Purse(NamedTuple):
    """What one budget has left."""

    periods: Ints
    """(cases,): each one's place in `room`."""
    room: Doubles
    """(periods,). One that is overspent has nothing left, and owes nothing."""

    def left(self, costs: NDArray[Any]) -> Doubles:
        """After these (cases,) costs. It is under 0 where they pass the room."""
        spent = np.bincount(self.periods, costs, len(self.room))
        return np.maximum(self.room, 0) * (1 + _NOISE) - spent


def allocate(
    gains: NDArray[Any],
    costs: Sequence[NDArray[Any]],
    purses: Sequence[Purse],
    ranks: Ints | None = None,
) -> Ints:
    """Each case's option, as a column of `gains`.

    `gains` is (cases, options), and -inf where an option is not open. `costs` has such an array for
    each purse. With `ranks`, the lower go first, whatever they gain for their cost. Ties go to the
    earlier case. Cases whose cheapest options pass a room get those, which `Purse.left` then shows.
    """
    is_open = gains > -np.inf
    costs = [np.where(is_open, widened(each), 0) for each in costs]
    problem = _Knapsack(gains.astype(float, copy=False), costs, purses, ranks)
    return problem.under_one()[0] if len(costs) == 1 else problem.under_several()


class _Knapsack(NamedTuple):
    gains: Doubles
    costs: Sequence[Doubles]
    purses: Sequence[Purse]
    ranks: Ints | None

    def under_one(self) -> tuple[Ints, Doubles]:
        """Also each period's price: the slope of the first step that it had to refuse."""
        return self._filled(self._cheapest(self.costs[0]), self.costs[0])

    def under_several(self) -> Ints:
        """Coordinate descent finds each budget's price, which weighs the costs into one."""
        prices, start = np.zeros((len(self.costs), len(self.gains), 1)), None
        priced = self._replace(gains=self._in_order_of_rank(), ranks=None)
        for at in [*range(len(self.costs))] * _SWEEPS:
            prices[at] = 0
            net, purse = priced.gains - (prices * self.costs).sum(axis=0), self.purses[at]
            picks, price = _Knapsack(net, [self.costs[at]], [purse], None).under_one()
            prices[at, :, 0] = price[purse.periods]
            if all((left >= 0).all() for left in self._left(picks)):
                start = picks
        weights = prices + _LEAST_WEIGHT * (prices.max(axis=0) + (prices.max(axis=0) == 0))
        cost = (weights * self.costs).sum(axis=0)
        fills = [
            self._filled(each, cost)[0]
            for each in (self._cheapest(cost), start)
            if each is not None
        ]
        return max(fills, key=priced._merit)

    def _in_order_of_rank(self) -> Doubles:
        """Gains that fall with the rank, so that no two cases tie."""
        if self.ranks is None:
            return self.gains
        places = self.ranks.argsort(kind="stable").argsort()
        return self.gains * (2 - places / max(1, len(places)))[:, None]

    def _merit(self, picks: Ints) -> tuple[bool, float]:
        return all((left >= 0).all() for left in self._left(picks)), _at(self.gains, picks).sum()

    def _cheapest(self, cost: Doubles) -> Ints:
        cost = np.where(self.gains > -np.inf, cost, np.inf)
        return np.where(
            cost == _at(cost, cost.argmin(axis=1))[:, None], self.gains, -np.inf
        ).argmax(axis=1)

    def _left(self, picks: Ints) -> list[Doubles]:
        return [p.left(_at(cost, picks)) for p, cost in zip(self.purses, self.costs, strict=True)]

    def _filled(self, picks: Ints, cost: Doubles) -> tuple[Ints, Doubles]:
        """A pass stops at the first step that does not fit, and the next offers what still does."""
        picks, prices = picks.copy(), np.zeros(len(self.purses[0].room))
        while True:
            left, is_open = self._left(picks), self.gains > _at(self.gains, picks)[:, None]
            for purse, own, rest in zip(self.purses, self.costs, left, strict=True):
                is_open &= own <= (_at(own, picks) + rest.clip(0)[purse.periods])[:, None]
            steps: Sequence[NDArray[Any]] = _hull_steps(self.gains, cost, picks, is_open)
            cases, _, _, slopes = steps
            order = np.lexsort([cases, -slopes if self.ranks is None else self.ranks[cases]])
            cases, before, after, slopes = (each[order] for each in steps)
            fits = np.ones(len(cases), bool)
            for purse, own, rest in zip(self.purses, self.costs, left, strict=True):
                periods, extra = purse.periods[cases], own[cases, after] - own[cases, before]
                fits &= _running_totals(extra.clip(0), periods) <= rest.clip(0)[periods]
            np.maximum.at(prices, self.purses[0].periods[cases[~fits]], slopes[~fits])
            if not fits.any():
                return picks, prices
            moved, last = np.unique(cases[fits][::-1], return_index=True)
            picks[moved] = after[fits][::-1][last]


def _at(table: Doubles, picks: Ints) -> Doubles:
    return table[np.arange(len(picks)), picks]


def _hull_steps(
    gains: Doubles, costs: Doubles, picks: Ints, is_open: Mask
) -> tuple[Ints, Ints, Ints, Doubles]:
    """Each step's case, the options that it leads from and to, and its gain for its cost."""
    cases, slopes = np.arange(len(picks)), np.full(len(picks), np.inf)
    steps: list[tuple[NDArray[Any], ...]] = [(cases[:0], cases[:0], cases[:0], slopes[:0])]
    rises = np.where(is_open, gains - _at(gains, picks)[:, None], 0)
    runs = costs - _at(costs, picks)[:, None]
    while (going := _at(rises, rises.argmax(axis=1)) > 0).any():
        if not going.all():
            cases, picks, slopes = cases[going], picks[going], slopes[going]
            rises, runs = rises[going], runs[going]
        every = rises / np.maximum(runs, 1e-100)
        best = every.argmax(axis=1)
        # Rounding must not put a case's later step before its earlier one.
        slopes = np.minimum(slopes, _at(every, best))
        steps.append((cases, picks, best, slopes))
        picks, rises, runs = (
            best,
            rises - _at(rises, best)[:, None],
            runs - _at(runs, best)[:, None],
        )
    cases, before, after, slopes = map(np.concatenate, zip(*steps, strict=True))
    return cases, before, after, slopes


def _running_totals(amounts: Doubles, periods: Ints) -> Doubles:
    """Within each period."""
    order, totals = periods.argsort(kind="stable"), np.empty(len(amounts))
    # In the widest floats, so that one period's total does not blur the next one's.
    running = np.r_[0, amounts[order].cumsum(dtype=np.longdouble)]
    sizes = np.bincount(periods)
    totals[order] = running[1:] - running[sizes.cumsum() - sizes].repeat(sizes)
    return totals
