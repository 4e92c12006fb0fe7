"""The logging policy, as far as the log shows it."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression

from exid_rules.core.arrays import Doubles, Mask
from exid_trainer.evaluation.model_free.evidence import Evidence
from exid_trainer.evaluation.model_free.neighbours import nearest

# An action is supported at a state if one of the most similar rows took it.
_FEWEST_SIMILAR, _SIMILAR_PER_ACTION, _MOST_SIMILAR = 30, 10, 250
_LEAST_PROPENSITY = 0.005
_INVERSE_PENALTIES = 0.01, 0.1, 1, 10


def local_shares(evidence: Evidence) -> Doubles:
    """(points, actions): each action's share of the most similar rows."""
    counts = evidence.counts
    wanted = min(max(_FEWEST_SIMILAR, _SIMILAR_PER_ACTION * counts.shape[1]), _MOST_SIMILAR)
    return nearest(evidence.inputs, counts.sum(axis=1), wanted) @ counts


def logged_chances(evidence: Evidence, shares: Doubles) -> Doubles:
    """What the log did at each point. Where it stops before acting, what it did nearby."""
    totals = evidence.counts.sum(axis=1, keepdims=True)
    return np.where(totals > 0, evidence.counts / totals.clip(1), shares)


def modelled_propensities(evidence: Evidence, features: Doubles, fold: Mask) -> Doubles:
    """Each logged action's chance, by a logistic model that was fitted on the other fold.

    The penalty is eased while that makes the actions likelier. An overfitted model would give
    some of them almost no chance, and so a huge weight.
    """
    best = _cross_fitted(evidence, features, fold, _INVERSE_PENALTIES[0])
    for inverse_penalty in _INVERSE_PENALTIES[1:]:
        found = _cross_fitted(evidence, features, fold, inverse_penalty)
        if np.log(found).sum() <= np.log(best).sum():
            break
        best = found
    return best


def _cross_fitted(
    evidence: Evidence, features: Doubles, fold: Mask, inverse_penalty: float
) -> Doubles:
    propensities, model = np.empty(len(fold)), LogisticRegression(C=inverse_penalty)
    for own in fold, ~fold:
        chances = np.zeros_like(evidence.counts)
        if len(seen := np.unique(evidence.actions[~own])) > 1:
            pairs = np.c_[evidence.here, evidence.actions][~own]
            pairs, counts = np.unique(pairs, axis=0, return_counts=True)
            with warnings.catch_warnings(action="ignore"):
                model.fit(features[pairs[:, 0]], pairs[:, 1], counts)
            chances[:, seen] = model.predict_proba(features)
        else:
            chances[:, seen] = 1
        propensities[own] = chances[evidence.here[own], evidence.actions[own]]
    return propensities.clip(_LEAST_PROPENSITY)
