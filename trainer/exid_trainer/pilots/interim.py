"""Where a pilot stands: its gain, its cost, and whether to stop."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from exid_rules.core.arrays import Doubles, Mask
from exid_trainer.evaluation.verdict import BETTER, CANNOT_TELL, WORSE, verdict_on
from exid_trainer.pilots.design import Design
from exid_trainer.pilots.sequential import COST_MARGIN, Arm, Cost, reach, variance

_MOST_POINTS = 50


@dataclass(frozen=True)
class Standing:
    """The arrays are a `Tally`'s, with one entry for each unit that has an arm."""

    yardstick: Design
    values: Doubles
    excess: Doubles
    exposure: Doubles
    is_policy: Mask
    sought: float
    """The gain for which the interval is tuned."""
    worst_cost: float | None
    planned_units: int | None

    @cached_property
    def _scored(self) -> tuple[Doubles, Mask]:
        is_over = np.isfinite(self.values)
        return self.values[is_over], self.is_policy[is_over]

    @property
    def units(self) -> int:
        return len(self._scored[0])

    def arms(self, units: int | None = None) -> tuple[Arm, Arm]:
        values, is_policy = self._scored[0][:units], self._scored[1][:units]
        return Arm.of(values[is_policy]), Arm.of(values[~is_policy])

    def gain(self, units: int | None = None) -> dict[str, float | None]:
        """After the first `units`. There is none until the interval has ends."""
        policy, usual = self.arms(units)
        spread = self.yardstick.spread
        half = float(reach(policy, usual, spread, self.sought / spread if spread else 1))
        gain = float(policy.mean - usual.mean)
        figures = (gain, gain - half, gain + half) if np.isfinite(half) else (None,) * 3
        return dict(zip(("gain", "gain_low", "gain_high"), figures, strict=True))

    @cached_property
    def verdict(self) -> str:
        _, low, high = self.gain().values()
        return CANNOT_TELL if low is None or high is None else verdict_on(low, high)

    @cached_property
    def cost(self) -> Cost:
        def arm(chosen: Mask) -> Arm:
            units = self.exposure[chosen].sum()
            return Arm(units, self.excess[chosen].sum() / (units or 1), 0)

        squares = sum(each.squares for each in self.arms())
        spread = np.sqrt(variance(squares, self.units - 2, self.yardstick.spread))
        cost = Cost.of(arm(self.is_policy), arm(~self.is_policy), spread)
        return Cost(*(float(each) * self.yardstick.episodes_per_unit for each in cost))

    @property
    def is_complete(self) -> bool:
        """An arm with nothing to compare settles nothing, however long the other is."""
        return self.units >= (self.planned_units or np.inf) and self.gain()["gain"] is not None

    @property
    def is_too_dear(self) -> bool:
        """Past its planned size, a trial's noise alone would reach any limit in the end."""
        if self.worst_cost is None or self.verdict == BETTER or self.cost.bound < self.worst_cost:
            return False
        return not self.is_complete or self.cost.value > COST_MARGIN * self.cost.error

    @property
    def recommendation(self) -> str:
        if self.verdict == BETTER:
            return "switch"
        return "stay" if self.verdict == WORSE or self.is_too_dear or self.is_complete else "pilot"

    def history(self) -> list[dict[str, Any]]:
        counts = np.unique(np.linspace(1, self.units, _MOST_POINTS).round().astype(int)).tolist()
        return [{"units": count, **self.gain(count)} for count in counts if self.units]
