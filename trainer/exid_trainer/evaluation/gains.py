"""A figure from rollouts, with an interval that covers chance and the model's doubt."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from exid_rules.core.arrays import Doubles, Ints
from exid_trainer.data.clusters import clusters_of
from exid_trainer.model.world import DRAWS

LEVEL = 0.9
_ERRORS = float(ndtri((1 + LEVEL) / 2))
# The members show only the errors that the model can express. The true ones are this much larger.
_MISSPECIFIED = 1.25
_NO_STAMPS = np.zeros(0)


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def lowered(self, optimism: float) -> "Interval":
        """The correction is itself unsure, so the upper end stays."""
        return Interval(self.value - optimism, self.low - optimism, self.high)

    def spanning(self, other: "Interval") -> "Interval":
        return Interval(self.value, min(self.low, other.low), max(self.high, other.high))


class Gain(NamedTuple):
    value: float
    error: float
    """From chance, and from what the log shows only roughly."""
    freedom: float
    untried: float
    """The error that comes from what the log has not tried at all."""
    influences: Doubles
    """The independent parts of `error`. Gains from the same runs have theirs in the same order."""

    @classmethod
    def of(
        cls, figures: Doubles, units: Ints, share: float = 1, by_stamp: Doubles = _NO_STAMPS
    ) -> "Gain":
        """The mean of (members, runs) figures from `Model.world`, as if `share` were all the runs.

        Opposite members share their luck, so half their difference is the model's doubt alone.
        Chance is clustered by unit or, if that shows more of it, by stamp. The degrees of freedom
        are Satterthwaite's.
        """
        sides = figures.reshape(2, -1, figures.shape[1])
        drawn, twins = sides[:, :DRAWS].mean(axis=2), sides[:, DRAWS:].mean(axis=2)
        by_run, (first, second) = sides[:, :DRAWS].mean(axis=(0, 1)), drawn
        totals = (by_run - by_run.mean()) / len(units) @ clusters_of(units)
        timed, spare = by_stamp / len(units), max(1, len(totals) - 1)
        is_timed = timed @ timed > share * totals @ totals
        spare = max(1, int(np.count_nonzero(timed)) - 1) if is_timed else spare
        sums = first + second
        influences = (
            (first - second) / 2 / np.sqrt(DRAWS) * _MISSPECIFIED,
            (sums - sums.mean()) / 2 / np.sqrt(DRAWS * (DRAWS - 1)),
            np.r_[np.sqrt(share) * totals * (not is_timed), timed * is_timed],
        )
        parts = np.array([each @ each for each in influences])
        shares = parts / (parts.sum() or 1)
        freedom = 1 / ((shares**2 / [DRAWS, DRAWS - 1, spare]).sum() or 1)
        untried = np.sqrt(np.mean((twins - drawn[:, : twins.shape[1]]) ** 2))
        value, error = float(drawn.mean()), float(np.sqrt(parts.sum()))
        return cls(value, error, float(freedom), float(untried), np.concatenate(influences))

    @property
    def interval(self) -> Interval:
        errors = stdtrit(self.freedom, (1 + LEVEL) / 2)
        reach = float(np.hypot(errors * self.error, _ERRORS * self.untried))
        return Interval(self.value, self.value - reach, self.value + reach)

    def lowered(self, optimism: float, roughness: float = 1) -> Interval | None:
        """None if the log cannot tell: the sign is open, and mostly for want of trying.

        A law that shows with little noise is a fair guess where it is untried, though no proof.
        Given the model's `roughness`, such a guess has its interval too, which is no narrower.
        """
        interval = self.interval.lowered(optimism)
        is_guess = abs(interval.value) > _ERRORS * roughness * self.untried and roughness < 1
        is_open = interval.low <= 0 <= interval.high and not is_guess
        return None if is_open and self.untried > self.error else interval
