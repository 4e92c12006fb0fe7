"""A sparse Bayesian additive model: each term has one shrinkage weight, set by the evidence.

This is automatic relevance determination by groups, with MacKay's updates. Products of causes join
by forward selection on their Bayes factors. A flag is fitted by the Laplace approximation.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize_scalar, nnls
from scipy.special import expit, log_ndtr, logit

from exid_rules.backends.beliefs import censored
from exid_rules.core.arrays import Doubles, Floats, Ints
from exid_trainer.model.basis import Cause, Inputs, Term, main_terms, products, smoothed

Family = Literal["gaussian", "bernoulli", "gamma"]

_SETTLING, _UPDATES = 4, 7
_PASSES, _JOINING, _MOST_COLUMNS = 3, 5, 260
# In the target's variance. Noise below this is rounding.
_LEAST_NOISE = 1e-10
# Prior variances, in the target's own or in log-odds. The cap keeps a separable flag finite.
_FIRST_VARIANCE, _MOST_VARIANCE = 1.0, 100.0
# The least that a stated cause has: in log-odds, and as a share of the noise.
_STATED_ODDS, _STATED_EFFECT = 1.0, 0.1
# The log of the Bayes factor that keeps a term. A plan would make much of a chance pattern.
_LEAST_EVIDENCE = 1.0
_DIRECTION_ROWS = 200
# Of more causes than this, only those that show some effect get curves and products.
_MOST_CAUSES = 10
# In the target's variance. Only with less noise than this can a curve's own misfit show.
_LITTLE_NOISE = 0.01


class Target(NamedTuple):
    inputs: Inputs
    values: Doubles
    weights: Doubles
    """The rows' relative precisions."""
    family: Family = "gaussian"
    stated: frozenset[str] = frozenset()
    """The causes that the expert named. Their lines stay, however little the log shows of them."""
    sides: Doubles | None = None
    """Where some Gaussian values are only bounds: 1 for "at least", -1 for "at most", or 0."""

    def take(self, rows: np.ndarray) -> "Target":
        return self._replace(
            inputs=self.inputs.take(rows),
            values=self.values[rows],
            weights=self.weights[rows],
            sides=None if self.sides is None else self.sides[rows],
        )


@dataclass(frozen=True)
class Additive:
    terms: tuple[Term, ...]
    mean: Doubles
    members: Floats
    """(members, columns): draws from the posterior."""

    def __call__(self, inputs: Inputs) -> Floats:
        weights, values, at = self.mean.astype(np.float32), np.zeros(inputs.count, np.float32), 0
        for term in self.terms:
            block = inputs.term(term)
            values += weights[at : at + len(block)] @ block
            at += len(block)
        return values


class Posterior:
    def __init__(self, target: Target, terms: Sequence[Term]) -> None:
        self.target, values = target, target.values
        self.candidates: Sequence[Cause] = ()
        is_plain = target.family == "gaussian"
        self.unit = float(values.std() or 1) if is_plain else 1.0
        self.noise = 1.0
        share = (values.sum() + 0.5) / (len(values) + 1)
        start = logit(share) if target.family == "bernoulli" else 0
        if target.sides is not None:
            start = values.mean() / self.unit
        self.predicted: Doubles = np.full(len(values), start, float)
        self.variances: dict[Term, float] = {(): _FIRST_VARIANCE}
        self.weights: Doubles = np.array([start], float)
        self._places: Mapping[Term, Ints] = {(): np.zeros(1, int)}
        self.extend(terms)

    def extend(self, terms: Iterable[Term]) -> None:
        self.variances |= dict.fromkeys(terms, _FIRST_VARIANCE)
        self._lay_out()
        self._settle()
        for _ in range(_UPDATES):
            self._update()
        self._prune()

    @property
    def reads(self) -> set[str]:
        return {cause.name for term in self.variances for cause, _ in term}

    @property
    def residuals(self) -> tuple[Doubles, Doubles]:
        """With their precisions, on the scale of a step of Newton's method."""
        response, weights = self._working()
        return response - self.predicted, weights / self.noise

    def extended(self, terms: Iterable[Term]) -> "Posterior":
        other = copy(self)
        other.variances = dict(self.variances)
        other.extend(terms)
        return other

    def predicted_from(self, rows: np.ndarray) -> Doubles:
        """For every row, with the same terms and shrinkage, but the weights of these rows alone."""
        part = copy(self)
        part.target, part._gram = self.target._replace(weights=self.target.weights * rows), None
        part._update(learns=False)
        part._settle()
        return part.predicted * self.unit

    @property
    def _is_curved(self) -> bool:
        """Whether the log-likelihood is no parabola."""
        return self.target.family == "bernoulli" or self.target.sides is not None

    def _settle(self) -> None:
        """Newton's method must settle first, or a rare event's terms shrink before they show."""
        for _ in range(_SETTLING * self._is_curved):
            self._update(learns=False)

    def _is_stated(self, term: Term) -> bool:
        return len(term) == 1 and term[0][1] == "line" and term[0][0].name in self.target.stated

    def _is_needed(self, term: Term) -> bool:
        """A product stands on its causes' own lines."""
        within = (cause for other in self.variances if len(other) > 1 for cause, _ in other)
        return self._is_stated(term) or any(term == ((cause, "line"),) for cause in within)

    def _prune(self) -> None:
        """Drops the weakest term while its Bayes factor, by the Savage-Dickey ratio, is slight."""
        weights, covariance, places = self.weights, self.covariance, self._places

        def evidence(term: Term) -> float:
            own = places[term]
            block = covariance[own[:, None], own] + 1e-9 * self._prior[own[0]] * np.eye(len(own))
            fit = weights[own] @ np.linalg.solve(block, weights[own])
            return float(fit + np.linalg.slogdet(block / self._prior[own[0]])[1]) / 2

        for term in sorted(list(self.variances)[1:], key=lambda each: (-len(each), evidence(each))):
            if evidence(term) < _LEAST_EVIDENCE and not self._is_needed(term):
                own = places[term]
                pull = covariance[:, own] @ np.linalg.pinv(
                    covariance[own[:, None], own], hermitian=True
                )
                weights, covariance = (
                    weights - pull @ weights[own],
                    covariance - pull @ covariance[own],
                )
                del self.variances[term]
        self._lay_out()
        self._settle()
        self._update()
        self._update()

    def _lay_out(self) -> None:
        blocks = [self.target.inputs.term(term) for term in self.variances]
        self.design: Doubles = np.concatenate(blocks).astype(float)
        self._owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        self._gram: Doubles | None = None
        places = {t: np.flatnonzero(self._owners == at) for at, t in enumerate(self.variances)}
        weights = np.zeros(len(self.design))
        for term in places.keys() & self._places.keys():
            weights[places[term]] = self.weights[self._places[term]]
        self.weights, self._places = weights, places
        if self.target.family == "bernoulli":
            self.predicted = weights @ self.design

    def _working(self) -> tuple[Doubles, Doubles]:
        """The response and the weights of one step of iteratively reweighted least squares."""
        values, weights, family = self.target.values, self.target.weights, self.target.family
        if self.target.sides is not None:
            size = np.sqrt(self.noise)
            scores, shares = censored(
                (values / self.unit - self.predicted) / size, self.target.sides
            )
            return self.predicted + size * scores / shares, weights * shares
        if family == "gaussian":
            return values / self.unit, weights
        if family == "gamma":
            return self.predicted + (values * np.exp(-self.predicted) - 1).clip(max=10), weights
        chances = expit(self.predicted)
        slopes = (chances * (1 - chances)).clip(1e-5)
        return self.predicted + (values - chances) / slopes, weights * slopes

    def _toward(self, aim: Doubles) -> Doubles:
        """A whole step of Newton's method can diverge where an event is rare or certain."""
        signs, step = 1 - 2 * self.target.values, aim - self.weights
        start, moves = self.weights @ self.design, step @ self.design

        def cost(share: float) -> float:
            surprises = np.logaddexp(0, signs * (start + share * moves))
            penalty = (self.weights + share * step) ** 2 @ (0.5 / self._prior)
            return float(self.target.weights @ surprises + penalty)

        if np.abs(moves).max() < 1 or cost(1) <= cost(0):
            return aim
        return self.weights + step * minimize_scalar(cost, bounds=(0, 1), options={"xatol": 0.02}).x

    def _update(self, learns: bool = True) -> None:
        response, weights = self._working()
        is_flag = self.target.family == "bernoulli"
        if self._gram is None or self._is_curved:
            scaled = self.design * np.sqrt(weights)
            self._gram = scaled @ scaled.T
        prior = np.array(list(self.variances.values()))[self._owners]
        prior[0] = _MOST_VARIANCE if is_flag else 1e4 * (1 + response.mean() ** 2)
        self._prior = prior
        # Scaled to a unit diagonal, the system stays well conditioned when the noise is tiny.
        precision = self._gram / self.noise + np.diag(1 / prior)
        scale = 1 / np.sqrt(np.diag(precision))
        lower = np.linalg.cholesky(precision * np.outer(scale, scale) + 1e-12 * np.eye(len(scale)))
        # A plain inverse's rounding would show as doubt, even among the logged rows.
        root = solve_triangular(lower, np.diag(scale), lower=True, check_finite=False)
        self.covariance = root.T @ root
        aim = self.covariance @ (self.design @ (weights * response)) / self.noise
        self.weights = self._toward(aim) if is_flag else aim
        self.predicted = self.weights @ self.design
        freedom = np.bincount(self._owners, (1 - np.diag(self.covariance) / prior).clip(1e-9))
        variances = np.bincount(self._owners, self.weights**2) / freedom
        least = _STATED_ODDS if is_flag else _STATED_EFFECT * self.noise
        floors = [least if self._is_stated(term) else 1e-14 for term in self.variances]
        if learns:
            kept = variances.clip(floors, _MOST_VARIANCE).tolist()
            self.variances = dict(zip(self.variances, kept, strict=True))
        if self.target.sides is not None:
            self.noise = self._censored_noise(float(freedom.sum()))
        elif not is_flag:
            misses = weights @ (response - self.predicted) ** 2
            self.noise = max(misses / max(1, len(response) - freedom.sum()), _LEAST_NOISE)

    def _censored_noise(self, freedom: float) -> float:
        values, sides, weights = self.target.values, self.target.sides, self.target.weights
        misses = values / self.unit - self.predicted

        def cost(log_size: float) -> float:
            spare = min(freedom, float(weights @ (sides == 0)) / 2)
            return float(weights @ surprises(misses, np.exp(log_size), sides) - spare * log_size)

        return float(np.exp(2 * minimize_scalar(cost, bounds=(-7, 3), options={"xatol": 0.002}).x))

    @property
    def is_exact(self) -> bool:
        return self.target.family == "gaussian" and self.noise <= 10 * _LEAST_NOISE

    def bayes_factors(self, terms: Sequence[Term]) -> Doubles:
        """The log of each term's, were it to join alone with the best of a few prior variances."""
        response, weights = self._working()
        weights = (weights / self.noise).astype(np.float32)
        misses = (weights * (response - self.predicted)).astype(np.float32)
        weighted, factors = (self.design * weights).astype(np.float32), np.zeros(len(terms))
        tried = np.geomspace(1e-4, 10, 8)[:, None] * min(1, 100 * self.noise)
        for at, term in enumerate(terms):
            block = self.target.inputs.term(term)
            overlap = block @ weighted.T
            own = (block * weights) @ block.T
            sizes, axes = np.linalg.eigh(own - overlap @ self.covariance @ overlap.T)
            # What single precision cannot tell from the terms in use is no new direction.
            is_new = sizes > 1e-4 * np.trace(own) / len(own)
            sizes, pulls = sizes[is_new], (axes.T @ (block @ misses))[is_new]
            gains = tried * pulls**2 / (1 + tried * sizes) - np.log1p(tried * sizes)
            factors[at] = gains.sum(axis=1).max() / 2
        return factors

    def grow(self, candidates: Iterable[Term]) -> None:
        left = [term for term in candidates if term not in self.variances]
        # The best of many useless terms reaches about this by chance.
        bar = max(1.5, np.log(len(left) + 1) - 1)
        for _ in range(_PASSES):
            room = min(_MOST_COLUMNS, len(self.predicted) // 3) - len(self.design)
            if self.is_exact or room <= 0:
                return
            factors = self.bayes_factors(left)
            best = [left[at] for at in np.argsort(-factors)[:_JOINING] if factors[at] > bar]
            if not best:
                return
            self.extend(best)
            left = [term for term in left if term not in best]

    def steps(self, cause: Cause, rng: np.random.Generator, mixed: bool) -> tuple[Doubles, Doubles]:
        """(rows, columns): how the design moves as a cause takes a step up, and the steps' sizes.

        With `mixed`, the cause's values are dealt afresh, so that rows lie beyond the log too.
        """
        inputs = self.target.inputs.take(rng.integers(len(self.predicted), size=_DIRECTION_ROWS))
        rungs = cause.levels if len(cause.levels) else cause.knots
        if len(rungs) < 2:
            return np.zeros((0, len(self.design))), np.zeros(0)
        own = np.abs(np.nan_to_num(inputs.columns[cause.name])[:, None] - rungs[:-1]).argmin(axis=1)
        at = rng.integers(len(rungs) - 1, size=inputs.count) if mixed else own
        low, high = (
            inputs.changed({cause.name: rungs[at + up]}).design(list(self.variances))
            for up in (0, 1)
        )
        return (high - low).T.astype(float), (rungs[at + 1] - rungs[at]).astype(float)

    def model(
        self,
        members: int,
        rng: np.random.Generator,
        directions: Mapping[Cause, tuple[int, float]] = {},
    ) -> Additive:
        """`directions` gives a cause's sign, and the slope that the target has had taken out."""
        sizes, axes = np.linalg.eigh(self.covariance)
        root = axes * np.sqrt(sizes.clip(0)) * self.unit
        mean, draws = self.weights * self.unit, opposite_draws(members, len(root), rng)
        every = np.vstack([mean, mean + draws @ root.T])
        if self.target.family == "bernoulli" and not np.ptp(values := self.target.values):
            # What never happened may yet: half an event is assumed (Jeffreys).
            every[:] = 0
            every[:, 0] = logit((values.sum() + 0.5) / (len(values) + 1))
        if directions:
            rows, bounds = [], []
            for cause, (sign, slope) in directions.items():
                for mixed in False, True:
                    moves, lengths = self.steps(cause, rng, mixed)
                    rows.append(sign * moves)
                    bounds.append(-sign * slope * lengths)
            moves, least = np.vstack(rows), np.concatenate(bounds)
            every += [root @ _shortest(moves @ root, least - moves @ each) for each in every]
        return Additive(tuple(self.variances), every[0], every[1:].astype(np.float32))


def surprises(misses: Doubles, size: float, sides: Any) -> Doubles:
    """Each row's negative log-likelihood under normal noise, where some are only bounds."""
    exact = (misses / size) ** 2 / 2 + np.log(size * np.sqrt(2 * np.pi))
    return np.where(sides == 0, exact, -log_ndtr(-sides * misses / size))


def opposite_draws(members: int, width: int, rng: np.random.Generator) -> Doubles:
    """Standard normal draws whose second half is the first's opposite, so that their mean is 0."""
    half = rng.standard_normal((members // 2, width))
    return np.vstack([half, -half])


def _shortest(rows: Doubles, bounds: Doubles) -> Doubles:
    """The shortest z with rows · z ≥ bounds (least distance programming: Lawson and Hanson)."""
    lengths = np.linalg.norm(rows, axis=1)
    kept = lengths > 1e-9 * lengths.max(initial=0)
    if not (bounds[kept] > 0).any():
        return np.zeros(rows.shape[1])
    system = (np.c_[rows, bounds][kept] / lengths[kept, None]).T
    wanted = np.r_[np.zeros(rows.shape[1]), 1]
    left = system @ nnls(system, wanted, maxiter=50 * system.shape[1])[0] - wanted
    return -left[:-1] / left[-1] if left[-1] < -1e-12 else np.zeros(rows.shape[1])


def select_terms(target: Target, causes: Sequence[Cause], decided: Sequence[str]) -> Posterior:
    """What a decision does in each situation matters most, so those products need no invitation."""
    if len(causes) > _MOST_CAUSES or not all(cause.is_narrow for cause in causes):
        causes = _screened(target, causes, decided)
    posterior = _selected(target, causes, decided)
    posterior.candidates = causes
    return posterior


def _screened(target: Target, causes: Sequence[Cause], decided: Sequence[str]) -> list[Cause]:
    """The causes whose line, curve or product with the action shows, beside the others' lines."""
    lines = Posterior(target, [((cause, "line"),) for cause in causes if cause.is_narrow])
    acting, read = [cause for cause in causes if cause.name in decided], lines.reads
    scores = {}
    for cause in causes:
        terms: list[Term] = [((cause, "line" if cause.is_discrete else "curve"),)]
        if len(acting) == 1 and cause.is_narrow and cause not in acting:
            terms.append(((cause, "line"), (acting[0], "line")))
        is_kept = cause.name in {*read, *target.stated} or (cause in acting and len(acting) == 1)
        scores[cause] = np.inf if is_kept else lines.bayes_factors(terms).max()
    return [cause for cause in causes if scores[cause] > np.log(len(causes))]


def _selected(target: Target, causes: Sequence[Cause], decided: Sequence[str]) -> Posterior:
    lines: list[Term] = [((cause, "line"),) for cause in causes]
    cycles: list[list[Term]] = [
        [((c, "levels"),)] for c in causes if len(c.levels) > 2 and not c.named
    ]
    # A plain law must be found first: with no noise, nothing would prune a needless product.
    for few in [lines, *cycles] if target.family == "gaussian" else ():
        if (plain := Posterior(target, few)).is_exact:
            return plain
    terms = [term for cause in causes for term in main_terms(cause)]
    others = list(products(causes))
    terms += [
        term
        for term in others
        if [part for _, part in term] == ["line"] * 2 and any(c.name in decided for c, _ in term)
    ]
    posterior = Posterior(target, terms)
    posterior.grow(others)
    return _smoother(posterior)


def _smoother(curved: Posterior) -> Posterior:
    """A smooth law that halves the curves' error also knows better what lies beyond the log."""
    terms = list(curved.variances)[1:]
    is_precise = curved.target.family == "gaussian" and curved.noise < _LITTLE_NOISE
    if not is_precise or smoothed(terms) == terms:
        return curved
    smooth = Posterior(curved.target, smoothed(terms))
    return smooth if smooth.noise < curved.noise / 4 else curved
