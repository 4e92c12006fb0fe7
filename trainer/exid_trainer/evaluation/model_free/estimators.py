"""The six estimators. Each values the policy and the logging policy in the same way."""

from collections.abc import Callable, Collection
from functools import cached_property

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import percent
from exid_rules.runtime.inputs import fit_scaling
from exid_trainer.evaluation.model_free.behaviour import (
    local_shares,
    logged_chances,
    modelled_propensities,
)
from exid_trainer.evaluation.model_free.evidence import Evidence, Pair, Support, Unusable, Valuation
from exid_trainer.evaluation.model_free.features import basis
from exid_trainer.evaluation.model_free.fitted_q import Fit, FittedQ
from exid_trainer.evaluation.model_free.importance_weights import MOST_UNSEEN_FUTURE, Weighting
from exid_trainer.evaluation.model_free.linear_q import LinearQ, logged_values

_MOST_FEATURES, _MOST_UNKNOWNS = 256, 1024
# Σ|weight| / Σ weight over the rows. At 1 an estimate is an average of rows; past this, it is
# mostly the difference of large terms.
_MOST_EXTRAPOLATION = 2.5


class Estimators:
    def __init__(self, evidence: Evidence, seen: Collection[str] | None = None) -> None:
        self.evidence, self.seen = evidence, seen
        self.shares = local_shares(evidence)
        self.logged_chances = logged_chances(evidence, self.shares)
        evidence.chances[evidence.defers] = self.logged_chances[evidence.defers]
        self.fold = evidence.units % 2 == 0
        most = max(2, min(_MOST_FEATURES, _MOST_UNKNOWNS // self.shares.shape[1]))
        self.features = basis(evidence.inputs, evidence.counts.sum(axis=1), most, evidence.rng)

    def all(self) -> dict[str, Callable[[], Pair]]:
        return {
            "importance_sampling": lambda: self.weighting.ordinary(),
            "weighted_importance_sampling": lambda: self.weighting.weighted(),
            "per_decision_importance_sampling": lambda: self.weighting.per_decision(),
            "doubly_robust": self.doubly_robust,
            "fitted_q": self.fitted_q,
            "least_squares_q": self.least_squares_q,
        }

    @cached_property
    def has_logged_propensities(self) -> bool:
        logged = self.evidence.dataset.log.propensities
        return logged is not None and not np.isnan(logged).any()

    @cached_property
    def weighting(self) -> Weighting:
        if self.evidence.dataset.rules.schema.components:
            raise Unusable("a numeric action has no chance of matching the logged one to weigh by")
        if self.has_logged_propensities:
            return Weighting(self.evidence, np.array(self.evidence.dataset.log.propensities, float))
        return Weighting(
            self.evidence, modelled_propensities(self.evidence, self._seen_features, self.fold)
        )

    @property
    def _seen_features(self) -> Doubles:
        """Of the states that the practice is said to depend on."""
        evidence, schema = self.evidence, self.evidence.dataset.rules.schema
        if self.seen is None or not evidence.dataset.rules.program.practice:
            return self.features
        points = evidence.points * [(f.absence_of or f.name) in self.seen for f in schema.entries]
        inputs = fit_scaling(schema, points)(points.astype(np.float32))
        if not np.ptp(inputs, axis=0).any():
            return self.features[:, :1]
        return basis(inputs, evidence.counts.sum(axis=1), self.features.shape[1], evidence.rng)

    @cached_property
    def _linear(self) -> list[LinearQ]:
        """The policy's Q, then the logging policy's."""
        both = self.evidence.chances, self.logged_chances
        return [LinearQ(self.evidence, self.features, chances, self.fold) for chances in both]

    @cached_property
    def _fits(self) -> tuple[Fit, Fit]:
        self._needs_an_end()
        fitted = FittedQ(self.evidence, self._logged_values)
        return fitted.fit(self.evidence.chances), fitted.fit(self.logged_chances, True)

    @cached_property
    def _logged_values(self) -> Doubles:
        return logged_values(self.evidence, self.features)

    @cached_property
    def support(self) -> Support:
        """Over the states that fitted Q evaluation expects the policy to visit."""
        try:
            visits, spread = self._fits[0].visits, self._logged_values[self.evidence.here].std()
        except (Unusable, np.linalg.LinAlgError):
            visits, spread = self.evidence.counts.sum(axis=1), 0
        # Past the log's edge, even the nearest rows are of another kind of state.
        is_known = self.evidence.defers | ~self.evidence.is_beyond_log
        shown = (self.evidence.chances * (self.shares > 0)).sum(axis=1) * is_known
        share = min(1.0, float(np.average(shown, weights=visits)))
        return Support(share, float((1 - share) * visits.sum() * spread))

    def _needs_an_end(self) -> None:
        if self.evidence.gamma == 1 and self.evidence.unseen_future > MOST_UNSEEN_FUTURE:
            cut = percent(self.evidence.unseen_future)
            raise Unusable(f"{cut} of the episodes never end, so it needs a `--gamma` under 1")

    def doubly_robust(self) -> Pair:
        self._needs_an_end()
        if self.evidence.unit_count < 2:
            raise Unusable("cross-fitting needs at least two episodes")
        if not self.weighting.weights.any():
            raise Unusable("the policy would not have begun any logged episode as the log did")
        own, logging = map(self._doubly_robust, self._linear, (False, True))
        return Pair(own, logging, self.weighting.effective_size)

    def _doubly_robust(self, linear: LinearQ, is_logging_policy: bool) -> Valuation:
        evidence, other_fold = self.evidence, self.fold.astype(int)
        q = np.stack([linear.q_from(0), linear.q_from(1)]).clip(*evidence.possible_returns)
        values = (q * linear.chances).sum(axis=2)
        here = values[other_fold, evidence.here]
        # The logging policy's chances were read off these very actions, so Q adds nothing to V.
        is_usual = evidence.defers[evidence.here] | is_logging_policy
        return self.weighting.doubly_robust(
            np.where(is_usual, here, q[other_fold, evidence.here, evidence.actions]),
            here,
            values[other_fold, evidence.next],
            is_logging_policy,
        )

    def _needs_logged_actions(self) -> None:
        self._needs_an_end()
        if not self.evidence.chances[self.evidence.here, self.evidence.actions].any():
            raise Unusable("the policy never takes the logged action")

    def fitted_q(self) -> Pair:
        self._needs_logged_actions()
        own, logging = self._fits
        return Pair(own.valuation, logging.valuation, self.evidence.effective_size(own.weights))

    def least_squares_q(self) -> Pair:
        self._needs_logged_actions()
        own, weights = self._linear[0].fit()
        if np.abs(weights).sum() > _MOST_EXTRAPOLATION * weights.sum():
            raise Unusable("the policy leads so far from the log that a fit could only extrapolate")
        return Pair(own, self._linear[1].fit(True)[0], self.evidence.effective_size(weights))
