"""A Gaussian process over what a regression may have missed.

Its prior is fixed, so no fit can prune it away. Fitted to a regression's residuals, it corrects
that regression where the log has rows, as the weights of a doubly robust estimator would
(Bruns-Smith et al., "Augmented balancing weights as linear regression"). Its posterior is the
model's epistemic variance.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from exid_rules.core.arrays import Doubles, Floats, Ints
from exid_trainer.data.clusters import clusters_of, members_of
from exid_trainer.model.basis import Cause, Inputs
from exid_trainer.model.overlap import Band, Untried, beyond_log, fit_overlap
from exid_trainer.model.variables import Observed, decided

_WAVES_FOR_EACH_STATE, _MOST_WAVES = 16, 48
# In radians for each standard deviation. A wave's variance falls as its frequency rises.
_FREQUENCIES = 0.4, 5.0
# How often a wave runs along a state that neither the fit nor the practice reads.
_IDLE = 0.15
_KNOTS, _PEAK, _TREND = 5, 3, 3
_CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Kernel:
    """Random Fourier features of one or two states each, times a basis of the action."""

    states: Sequence[Cause]
    actions: Sequence[Cause]
    directions: Floats
    phases: Floats
    sizes: Floats
    overlap: Untried | None = None

    @classmethod
    def over(cls, observed: Observed, names: Sequence[str], relevant: Collection[str]) -> "Kernel":
        rng, acting = observed.rng, [name for name in names if name in decided(observed.schema)]
        states = [observed.cause(name) for name in names if name not in acting]
        owners = np.repeat(
            np.arange(len(states)), [len(c.levels) if c.named else 1 for c in states]
        )
        count = min(_MOST_WAVES, _WAVES_FOR_EACH_STATE * len(states))
        odds = np.array([1 if cause.name in relevant else _IDLE for cause in states])
        reads = np.zeros((count, len(states)), bool)
        if count:
            # The first is dealt in turn, so that no state is left out by chance.
            firsts = np.searchsorted(odds.cumsum() / odds.sum(), rng.permutation(count) / count)
            reads[np.arange(count), firsts] = True
            pairs = np.arange(count)[1::2]
            reads[pairs, rng.choice(len(states), len(pairs), p=odds / odds.sum())] = True
        frequencies = np.geomspace(*_FREQUENCIES, count)[:, None]
        directions = rng.standard_normal((count, len(states))) * reads
        directions *= frequencies / np.linalg.norm(directions, axis=1, keepdims=True)
        directions = directions[:, owners]
        for at in (at for at, cause in enumerate(states) if cause.named):
            directions[:, owners == at] *= rng.standard_normal((count, (owners == at).sum()))
        sizes = np.sqrt(2 / frequencies / (1 / frequencies).sum())
        phases = rng.uniform(0, 2 * np.pi, (count, 1)).astype("f4")
        actions = [*map(observed.cause, acting)]
        kernel = cls(states, actions, directions.astype("f4"), phases, sizes.astype("f4"))
        if not acting:
            return kernel
        seen = observed.seen_by_practice
        is_seen = np.array([cause.name in seen for cause in states], bool)
        if not {*seen} <= {*names}:
            is_seen = np.array([cause.name in observed.known_before for cause in states], bool)
        # A trend in a chance is hardly penalised, so that a rare action's dies out where it should.
        trends = is_seen[[not cause.named for cause in states]] * _TREND / kernel._slope
        scales = np.r_[0, ~reads[:, ~is_seen].any(axis=1), trends]
        read = [*compress(states, is_seen)]
        overlap = fit_overlap(observed, acting, read, kernel.waves(observed.inputs), scales)
        return replace(kernel, overlap=overlap)

    @cached_property
    def _ordered(self) -> list[Cause]:
        return [cause for cause in self.states if not cause.named]

    @cached_property
    def _slope(self) -> float:
        return 0.5 / max(1, len(self._ordered)) ** 0.5

    def waves(self, inputs: Inputs) -> Floats:
        """(features, rows): a constant, the waves, and a line for each state that has an order."""
        if self not in inputs.known:
            lines = 1 + len(self.sizes)
            waves = np.ones((lines + len(self._ordered), inputs.count), np.float32)
            inputs.known[self] = waves
            if self._ordered:
                np.multiply(inputs.lines(self._ordered), self._slope, out=waves[lines:])
            if self.states:
                angles = np.matmul(self.directions, inputs.lines(self.states), out=waves[1:lines])
                angles += self.phases
                np.cos(angles, out=angles)
                angles *= self.sizes
        return inputs.known[self]

    @cached_property
    def _knots(self) -> int:
        return _KNOTS if len(self.actions) == 1 else 2

    def basis(self, inputs: Inputs) -> Floats:
        """(columns, rows): indicators of named actions, or ramps along each numeric component."""
        if (key := (self, "basis")) not in inputs.known:
            parts = [np.ones((1, inputs.count), np.float32)]
            for cause in self.actions:
                values = inputs.columns[cause.name]
                if cause.named:
                    parts = [(values == cause.levels[:, None]).astype(np.float32)]
                    continue
                # As in Brownian motion, each stretch of the logged span adds a step of its own.
                low, high = cause.knots[[0, -1]].tolist()
                places = (values - low) * np.float32(self._knots / (high - low or 1))
                ramps = (places - np.arange(self._knots, dtype=np.float32)[:, None]).clip(0, 1)
                parts.append(
                    (ramps - 0.5) * np.float32(2 / np.sqrt(self._knots * len(self.actions)))
                )
            if isinstance(self.overlap, Band):
                # Most amounts have a best value, which moves with the states as the practice does.
                halves = np.array([[np.ptp(c.knots) / 2 or 1] for c in self.actions], np.float32)
                strays = self.overlap.residuals(inputs, self.waves(inputs)) / halves
                parts.append(np.square(strays).clip(max=1) * np.float32(_PEAK / len(halves) ** 0.5))
            inputs.known[key] = np.concatenate(parts)
        return inputs.known[key]

    def constant(self, inputs: Inputs) -> Doubles:
        """The weights that give 1 everywhere."""
        weights = np.zeros((len(self.basis(inputs)), len(self.waves(inputs))))
        weights[: None if any(cause.named for cause in self.actions) else 1, 0] = 1
        return weights.ravel()

    def untried(self, inputs: Inputs) -> Floats:
        """From 0 to 1: how far the log has never shown these causes together."""
        if (key := (self, "untried")) not in inputs.known:
            found = beyond_log(self._ordered, inputs)
            if self.overlap:
                found = np.maximum(found, self.overlap(inputs, self.waves(inputs)))
            inputs.known[key] = found
        return inputs.known[key]

    def designs(self, inputs: Inputs) -> Iterator[tuple[slice, Floats]]:
        """(columns, rows), some rows at a time."""
        for start in range(0, inputs.count, _CHUNK):
            part = slice(start, start + _CHUNK)
            own = inputs if inputs.count <= _CHUNK else inputs.take(part)
            yield part, (self.basis(own)[:, None] * self.waves(own)).reshape(-1, own.count)


@dataclass(frozen=True)
class Correction:
    """What each member adds to a regression. Rows are shared among the members, in equal runs."""

    kernel: Kernel
    weights: Floats | None
    """(members, columns)"""
    shifts: Floats
    """(members,): what is added in full where the log has never tried the causes."""
    originals: Ints
    """(members,): whose causes count for that. A twin's own would let doubt feed on itself."""

    def smooth(self, inputs: Inputs) -> Any:
        if self.weights is None:
            return 0
        members, basis, waves = (
            len(self.weights),
            self.kernel.basis(inputs),
            self.kernel.waves(inputs),
        )
        runs = waves.reshape(len(waves), members, -1).swapaxes(0, 1)
        each = self.weights.reshape(members, len(basis), -1) @ runs
        return (each.swapaxes(0, 1).reshape(basis.shape) * basis).sum(axis=0)

    def shift(self, inputs: Inputs) -> Any:
        untried = self.kernel.untried(inputs).reshape(len(self.shifts), -1)[self.originals]
        return (untried * self.shifts[:, None]).ravel()


class Shared(NamedTuple):
    """A level that the rows of each unit share, with its variance over the noise's."""

    units: Ints
    ratio: float


class Process:
    """The posterior, given rows of these precisions. `size` is the prior's standard deviation."""

    def __init__(
        self,
        kernel: Kernel,
        inputs: Inputs,
        precisions: Doubles,
        size: float,
        shared: Shared | None = None,
    ) -> None:
        self.kernel, self.inputs, self.size, self.precisions = kernel, inputs, size, precisions
        self._members = members_of(shared.units) if shared else None
        roots = np.sqrt(precisions) * size
        scaled = (design * roots[part] for part, design in kernel.designs(inputs))
        gram: Any = sum(each @ each.T for each in scaled)
        if shared and (members := self._members) is not None:
            # What a unit's own level could explain says nothing of the causes (Woodbury).
            sums: Any = sum(d * precisions[at] @ members[at] for at, d in kernel.designs(inputs))
            self._shares = 1 / (precisions @ members + precisions.max() * (1 / shared.ratio + 1e-6))
            gram -= size**2 * (sums * self._shares) @ sums.T
        self._factor = cho_factor(gram + np.eye(len(gram)))

    def _within(self, scores: Doubles) -> Doubles:
        if self._members is None:
            return scores
        levels = scores @ self._members * self._shares
        return scores - self.precisions * (self._members @ levels.T).T

    def _centred(self, weights: Doubles) -> Doubles:
        """Where units have levels, those already hold the log's mean, so nothing may move it."""
        if self._members is None:
            return weights
        sums = sum(design.sum(axis=1) for _, design in self.kernel.designs(self.inputs))
        constant = self.kernel.constant(self.inputs.take(slice(1)))
        return weights - np.multiply.outer(weights @ sums / self.inputs.count, constant)

    def mean(self, scores: Doubles) -> Doubles:
        """`scores` are the residuals times their precisions."""
        scores = self._within(scores)
        pull = sum(design @ scores[part] for part, design in self.kernel.designs(self.inputs))
        return self._centred(cho_solve(self._factor, pull) * self.size**2)

    def size_of(self, errors: Doubles) -> float:
        """How far these draws move the fit, over its own rows."""
        return float(
            sum(np.square(errors @ each).sum() for _, each in self.kernel.designs(self.inputs))
        )

    def errors(self, scores: Doubles, units: Ints, count: int, rng: np.random.Generator) -> Doubles:
        """(count, columns): draws of the mean's error. They are what the prior leaves open, plus
        a wild cluster bootstrap of the residuals, since the rows of a unit may err together."""
        clusters, scores = clusters_of(units), self._within(scores)
        signs = clusters @ rng.choice([-1.0, 1.0], (clusters.shape[1], count))
        # Clusters of time cut across units, so the flipped residuals gain levels of their own.
        flipped = self._within(scores * signs.T).T
        noise = sum(design @ flipped[part] for part, design in self.kernel.designs(self.inputs))
        prior = rng.standard_normal(np.shape(noise))
        return self._centred(cho_solve(self._factor, prior + noise * self.size).T * self.size)
