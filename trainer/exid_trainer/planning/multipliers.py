"""Lagrange multipliers: a price on each promise's measure, just high enough for it to be kept."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_trainer.evaluation.gains import Interval

Prices = tuple[float, ...]
# A higher price that leaves this share of a shortfall has not helped.
_STALLED = 0.75


class Attempt(NamedTuple):
    prices: Prices
    gain: Interval
    figures: Sequence[Interval]
    """Of each promise's measure."""
    excesses: Doubles
    """How far each passes its bound, in that measure's spread."""
    is_only_in_doubt: bool
    """Whether the figures themselves keep every promise."""

    @property
    def shortfall(self) -> float:
        return float(self.excesses.clip(0).sum())


def best_of(attempts: Sequence[Attempt]) -> Attempt:
    """The most gain that keeps every promise, or else the nearest to keeping them."""
    return min(attempts, key=lambda each: (each.shortfall, -each.gain.value))


def searched(
    attempt: Callable[[Prices], Attempt], start: Prices, firsts: Doubles, factor: float, tries: int
) -> list[Attempt]:
    """Each price is multiplied or divided by a factor, which is rooted from its first turn on. With
    one promise, that is bisection. A price of 0 moves to `firsts` once its promise is broken."""
    found, prices = [attempt(start)], np.array(start)
    steps, ways, has_turned = (
        np.full(len(start), np.log(factor)),
        np.zeros(len(start)),
        np.zeros(len(start), bool),
    )
    for _ in range(tries - 1):
        is_broken, is_free = found[-1].excesses > 0, prices == 0
        if not (is_broken | ~is_free).any():
            break
        onward = np.where(is_free, 0, np.where(is_broken, 1, -1))
        has_turned |= onward * ways < 0
        steps, ways = steps / (1 + has_turned), onward
        prices = np.where(is_free, firsts * is_broken, prices * np.exp(ways * steps))
        last, new = found[-1], attempt(tuple(prices.tolist()))
        # No price narrows a doubt, and one that goes on rising only drowns the reward.
        has_helped = 0 < last.shortfall < _STALLED * found[0].shortfall and not has_turned.any()
        if has_helped and last.is_only_in_doubt and new.shortfall > _STALLED * last.shortfall:
            break
        found.append(new)
    return found
