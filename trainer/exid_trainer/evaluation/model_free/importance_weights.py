"""Estimators that weigh each episode by how much likelier the policy makes it than the log did."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import percent
from exid_trainer.evaluation.model_free.evidence import Evidence, Pair, Unusable, Valuation

# The share of the discounted future that may lie past cut-offs and gaps.
MOST_UNSEEN_FUTURE = 0.02
_LARGEST_LOG_WEIGHT = 200
_WEIGHT_TOLERANCE = 0.05


class Weighting:
    def __init__(self, evidence: Evidence, propensities: Doubles) -> None:
        self.evidence = evidence
        self.ratios = evidence.chances[evidence.here, evidence.actions] / propensities
        self.ratios[evidence.defers[evidence.here]] = 1
        self.discounting = evidence.discounting * evidence.unbroken

    def _running_total(self, values: Doubles) -> Doubles:
        totals, evidence = np.cumsum(values), self.evidence
        return totals - (totals - values)[evidence.starts][evidence.episodes]

    @cached_property
    def weights(self) -> Doubles:
        """The product of the ratios in each episode, up to and with each row."""
        impossible = self.ratios == 0
        logs = self._running_total(np.log(np.where(impossible, 1, self.ratios)))
        return np.exp(logs.clip(max=_LARGEST_LOG_WEIGHT)) * (self._running_total(impossible) == 0)

    @cached_property
    def final_weights(self) -> Doubles:
        return self.weights[self.evidence.stops]

    @cached_property
    def effective_size(self) -> float:
        weights = self.final_weights
        return self.evidence.effective_size(weights / (weights.max() or 1), self.evidence.starts)

    @cached_property
    def weights_add_up(self) -> bool:
        """Their mean is 1, unless the propensities are wrong or the policy does what the logging
        policy never would."""
        mean = self.evidence.ratio(self.final_weights.clip(max=len(self.final_weights)))
        return bool(abs(mean.value - 1) <= max(_WEIGHT_TOLERANCE, 3 * mean.resampled.std()))

    def _discounted_sums(self, values: Doubles) -> Doubles:
        return np.bincount(self.evidence.episodes, self.discounting * values).astype(float)

    def _against_logged_returns(self, valued: Callable[[Doubles], Valuation]) -> Pair:
        if (unseen := self.evidence.unseen_future) > MOST_UNSEEN_FUTURE:
            raise Unusable(
                f"it needs whole episodes, and {percent(unseen)} of the discounted future lies "
                "past cut-offs and gaps"
            )
        if not self.final_weights.any():
            raise Unusable("the policy would not have acted as in any logged episode")
        returns = self._discounted_sums(self.evidence.rewards)
        return Pair(valued(returns), self.evidence.ratio(returns), self.effective_size)

    def ordinary(self) -> Pair:
        return self._against_logged_returns(
            lambda returns: self.evidence.ratio(self.final_weights * returns)
        )

    def weighted(self) -> Pair:
        return self._against_logged_returns(
            lambda returns: self.evidence.ratio(self.final_weights * returns, self.final_weights)
        )

    def per_decision(self) -> Pair:
        sums = self._discounted_sums(self.weights * self.evidence.rewards)
        return self._against_logged_returns(lambda _: self.evidence.ratio(sums))

    def doubly_robust(
        self, q: Doubles, values: Doubles, onward: Doubles, logging: bool
    ) -> Valuation:
        """V(s₀) + Σ γᵗ · wₜ · (rₜ + γ V(sₜ₊₁) − Q(sₜ, aₜ)). The arrays have one entry for each row.

        Past a cut-off or a gap, V stands in for the rest of the episode.
        """
        evidence = self.evidence
        errors = evidence.rewards + evidence.discounts * onward - q
        corrections = self._discounted_sums(errors if logging else self.weights * errors)
        return evidence.ratio(values[evidence.starts] + corrections)
