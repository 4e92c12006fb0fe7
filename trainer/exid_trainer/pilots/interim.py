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

    design: Design
    values: Doubles
    excess: Doubles
    exposure: Doubles
    is_policy: Mask
    sought: float
    """The gain for which the interval is tuned."""
    worst_cost: float | None
    planned_units: int | None
    differs: Mask | bool = True
    """Where the arms can differ. Only those units are compared."""
    pays: Mask | bool = True
    """Where the pilot can cost anything."""
    overruled: str | None = None
    """The recommendation, where the figures cannot be taken at their word."""

    @cached_property
    def _scored(self) -> tuple[Doubles, Mask, Mask]:
        is_over = np.isfinite(self.values)
        return self.values[is_over], self.is_policy[is_over], (is_over & self.differs)[is_over]

    @property
    def units(self) -> int:
        return len(self._scored[0])

    @property
    def policy_units(self) -> int:
        return int(self._scored[1].sum())

    def arms(self, units: int | None = None) -> tuple[Arm, Arm]:
        values, is_policy, differs = self._scored
        own, usual = ((side & differs)[:units] for side in (is_policy, ~is_policy))
        return Arm.of(values[:units][own]), Arm.of(values[:units][usual])

    def gain(self, units: int | None = None) -> dict[str, float | None]:
        """After the first `units`. There is none until the interval has ends."""
        policy, usual = self.arms(units)
        count, spread = units or self.units, self.design.spread
        share = (policy.units + usual.units) / count if policy.units else 1
        half = float(reach(policy, usual, spread, self.sought / share / spread if spread else 1))
        gain = share * float(policy.mean - usual.mean)
        # The share is itself a sample's. That stretches each end, and never changes its sign.
        ends = np.array([gain - share * half, gain + share * half])
        ends *= np.exp(
            np.sign(ends) * [-1, 1] * COST_MARGIN * np.sqrt((1 / share - 1) / (count or 1))
        )
        figures = (gain, *ends.tolist()) if np.isfinite(half) else (None,) * 3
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
        freedom = sum(each.units for each in self.arms()) - 2
        spread = np.sqrt(variance(squares, freedom, self.design.spread))
        cost = Cost.of(arm(self.is_policy & self.pays), arm(~self.is_policy & self.pays), spread)
        return Cost(*(float(each) * self.design.episodes_per_unit for each in cost))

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
    def is_harmful(self) -> bool:
        """Beyond what a fault in the record would explain: by both arms, and not by noise alone."""
        has_both = min(arm.units for arm in self.arms()) > 1 or not self.units
        is_clear = has_both and self.cost.value > COST_MARGIN * self.cost.error
        return self.verdict == WORSE or (self.is_too_dear and (is_clear or self._has_lost_all))

    @property
    def _has_lost_all(self) -> bool:
        return self.cost.value >= (self.worst_cost or np.inf)

    @property
    def recommendation(self) -> str:
        if self.overruled:
            return self.overruled
        if self.verdict == BETTER:
            return "switch"
        return "stay" if self.verdict == WORSE or self.is_too_dear or self.is_complete else "pilot"

    def history(self) -> list[dict[str, Any]]:
        counts = np.unique(np.linspace(1, self.units, _MOST_POINTS).round().astype(int)).tolist()
        return [{"units": count, **self.gain(count)} for count in counts if self.units]
