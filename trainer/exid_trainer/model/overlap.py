"""Overlap: how far the log has tried a decision, given some of the states."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, softmax
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.tree import DecisionTreeClassifier

from exid_rules.core.arrays import Doubles, Floats, Ints
from exid_trainer.model.basis import Cause, Inputs
from exid_trainer.model.variables import Observed

# An action that the log would take in about this many rows is half tried. In thrice as many, the
# regression's own error says enough, and a doubt that lingered would add up over an episode.
_FEW_ROWS = 4
# The weakest penalty lets a fixed threshold come out sharp.
_INVERSE_PENALTIES = 1, 100, 10_000
_MOST_FITTED_ROWS, _EDGE_ROWS = 4000, 0.03
_PSEUDO_COUNTS = np.geomspace(1e-3, 10, 25)

Untried = Callable[[Inputs, Floats], Floats]


@dataclass(frozen=True)
class Regions:
    """A classification tree of named actions, whose every split passes the BIC."""

    states: Sequence[Cause]
    tree: DecisionTreeClassifier
    chances: Floats
    """(actions, nodes)"""

    @classmethod
    def of(cls, observed: Observed, states: Sequence[Cause], rows: Ints) -> "Regions":
        least_gain = np.log2(len(rows)) / len(rows)
        tree = DecisionTreeClassifier(criterion="entropy", ccp_alpha=least_gain, random_state=0)
        nodes = tree.fit(observed.inputs.lines(states).T[rows], observed["action"][rows]).tree_
        counts = nodes.value[:, 0].T * nodes.n_node_samples
        counts += _pseudo_count(counts[:, nodes.children_left < 0])
        return cls(states, tree, (counts / counts.sum(axis=0)).astype(np.float32))

    def __call__(self, inputs: Inputs) -> Floats:
        return self.chances[:, self.tree.apply(inputs.lines(self.states).T, check_input=False)]


def _pseudo_count(counts: Doubles) -> float:
    """The likeliest Dirichlet prior of the (actions, leaves). A fixed rule's is near 0."""
    each = _PSEUDO_COUNTS[:, None]
    whole = len(counts) * each
    evidence = (gammaln(counts + each[..., None]) - gammaln(each[..., None])).sum(axis=1)
    evidence -= gammaln(counts.sum(axis=0) + whole) - gammaln(whole)
    return float(_PSEUDO_COUNTS[evidence.sum(axis=1).argmax()])


@dataclass(frozen=True)
class Propensity:
    """The lower of two chances of a named action. A multinomial logistic model gives the first.
    It blurs an edge that it cannot follow, and so would vouch for regions that have no such row."""

    codes: Floats
    weights: Floats
    """(actions, features). An action that was never logged is not among them."""
    rows: int
    regions: Regions | None

    def __call__(self, inputs: Inputs, features: Floats) -> Floats:
        chances = softmax(self.weights @ features, axis=0)
        if self.regions:
            chances = np.minimum(chances, self.regions(inputs))
        own = (chances * (inputs.columns["action"] == self.codes[:, None])).sum(axis=0)
        return np.exp2(-np.square(own * np.float32(self.rows / _FEW_ROWS)))


@dataclass(frozen=True)
class Band:
    """Where numeric actions lie: a regression on the states, and its residuals' extent."""

    names: Sequence[str]
    weights: Floats
    """(components, features)"""
    ends: Floats
    """(2, components, 1)"""
    spreads: Floats
    """(components, 1): this far outside the band, an action is wholly untried."""

    def residuals(self, inputs: Inputs, features: Floats) -> Floats:
        return [inputs.columns[name] for name in self.names] - self.weights @ features

    def __call__(self, inputs: Inputs, features: Floats) -> Floats:
        residuals = self.residuals(inputs, features)
        outside = np.maximum(self.ends[0] - residuals, residuals - self.ends[1])
        return (outside / self.spreads).max(axis=0).clip(0, 1)


def fit_overlap(
    observed: Observed,
    names: Sequence[str],
    seen: Sequence[Cause],
    features: Floats,
    scales: Doubles,
) -> Untried:
    """From 0 for an action that is logged in such states, to 1 for one that never is.

    `seen` are the states that the practice may read. `features` are the log's (features, rows), the
    first a constant. Each is multiplied by its scale before it is penalised; one of 0 is left out.
    """
    count, used = observed.inputs.count, scales > 0
    rows = observed.rng.permutation(count)[:_MOST_FITTED_ROWS]
    design, kept = features[used][:, rows].T * scales[used], np.r_[0, np.flatnonzero(used)]
    factors = np.r_[1, scales[used]]
    if observed.schema.actions:
        codes = np.unique(observed["action"][rows])
        weights = np.zeros((len(codes), len(used)), np.float32)
        weights[:, kept] = _log_odds(design, observed["action"][rows].astype(int)) * factors
        return Propensity(codes, weights, count, Regions.of(observed, seen, rows) if seen else None)
    actions = np.array([observed[name] for name in names], float)
    weights = np.zeros((len(names), len(used)), np.float32)
    weights[:, 0] = actions.mean(axis=1)
    if used.any():
        ridge = RidgeCV(np.geomspace(1e-4, 1e3, 8)).fit(design, actions[:, rows].T)
        weights[:, kept] = np.c_[ridge.intercept_, np.atleast_2d(ridge.coef_)] * factors
    share = min(_FEW_ROWS / count, 0.25)
    ends = np.quantile(actions - weights @ features, [share, 1 - share], axis=1)
    least = [np.ptp(part.range) / 100 for part in observed.schema.components if part.name in names]
    spreads = np.maximum(actions.std(axis=1), least).clip(1e-9)
    return Band(names, weights, *(each[..., None].astype(np.float32) for each in (ends, spreads)))


def _log_odds(design: Doubles, actions: np.ndarray) -> Doubles:
    """(actions, 1 + columns). A quarter of the rows choose the penalty."""
    seen, places, counts = np.unique(actions, return_inverse=True, return_counts=True)
    best = np.c_[np.log(counts), np.zeros((len(seen), design.shape[1]))]
    if len(seen) < 2 or not design.shape[1]:
        return best
    is_held = np.arange(len(actions)) % 4 == 0

    def loss(weights: Doubles) -> float:
        chances = softmax(weights[:, 0] + design[is_held] @ weights[:, 1:].T, axis=1)
        return float(-np.log(chances[np.arange(len(chances)), places[is_held]] + 1e-3).sum())

    model = LogisticRegression(warm_start=True, max_iter=150)
    for inverse_penalty in _INVERSE_PENALTIES:
        with warnings.catch_warnings(action="ignore"):
            model.set_params(C=inverse_penalty).fit(design, actions, ~is_held + 1e-9)
        weights = np.c_[model.intercept_, model.coef_]
        weights = np.vstack([0 * weights, weights]) if len(seen) == 2 else weights
        if loss(weights) < loss(best):
            best = weights
    chances = softmax(best[:, 0] + design @ best[:, 1:].T, axis=1)
    own = chances[np.arange(len(places)), places]
    # If only rows at its very edge defy the fit, the practice is a fixed rule, and that edge sharp.
    is_fixed = (own < chances.max(axis=1)).mean() < _EDGE_ROWS and (own < 0.05).sum() < _FEW_ROWS
    return best * 1e3 if is_fixed else best


def beyond_log(causes: Sequence[Cause], inputs: Inputs) -> Floats:
    """From 0 within the logged span of each cause, to 1 at half that span outside it.

    It grows as the square, as the error of a fitted trend does. Noise alone takes a run a little
    way out, and a doubt that began at once would carry it further with each step.
    """
    farthest = np.zeros(inputs.count, np.float32)
    for cause in causes:
        values, (low, high) = inputs.columns[cause.name], cause.knots[[0, -1]].tolist()
        outside = np.maximum(low - values, values - high)
        np.fmax(farthest, outside * np.float32(2 / (high - low or 1e-9)), out=farthest)
    return np.square(farthest.clip(max=1))
