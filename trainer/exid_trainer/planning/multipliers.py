"""Lagrange multipliers: a price on each promise's measure, just high enough for it to be kept."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_trainer.evaluation.gains import Interval

Prices = tuple[float, ...]


class Attempt(NamedTuple):
    prices: Prices
    gain: Interval
    figures: Sequence[Interval]
    """Of each promise's measure."""
    excesses: Doubles
    """How far each passes its bound, in that measure's spread."""
    is_likely: bool
    """Whether it probably keeps every promise, though that may not be sure."""

    @property
    def shortfall(self) -> float:
        return float(self.excesses.clip(0).sum())


def best_of(attempts: Sequence[Attempt]) -> Attempt:
    """The most gain that surely keeps every promise, or else the nearest to keeping them.

    No price narrows a doubt, and a high one drowns the reward. So where none is sure, and a pilot
    must settle it, the likely ones contend by their gains' lower bounds.
    """
    if all(each.shortfall for each in attempts) and (
        likely := [a for a in attempts if a.is_likely]
    ):
        return max(likely, key=lambda each: each.gain.low)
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
        found.append(attempt(tuple(prices.tolist())))
    return found
