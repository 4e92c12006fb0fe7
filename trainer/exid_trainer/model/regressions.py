"""From an unknown's best form to its regressions: one for the whole log, and one for each fold.

A fold's terms, `param`s and networks owe nothing to the rows that it holds out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from exid_rules.backends.beliefs import censored
from exid_rules.core.arrays import Doubles
from exid_trainer.data.splits import FOLDS
from exid_trainer.model.ensemble import train_ensemble
from exid_trainer.model.gaussian_process import Kernel, Process, Shared
from exid_trainer.model.mechanisms import Params, Regression, Spread, encoded
from exid_trainer.model.model_selection import FittedForm, Head
from exid_trainer.model.variables import REWARD, Observed, decided, level_of, next_of, visible

# Networks for the whole log. Each fold has one.
_NETS = 2
# With fewer causes, the additive model's products already reach whatever the log could show.
_FEWEST_CAUSES_FOR_NETS = 3
_SHARES = 0, 0.25, 0.5, 0.75, 1
# A network costs time at every simulated step, so it must cut the held-out loss by this share.
_LEAST_GAIN = 0.01
# The spread of a flag, in log-odds: that of the logistic distribution.
_SPREAD_OF_ODDS = float(np.pi / np.sqrt(3))
# A correction's prior size is this share of the unknown's spread or, if less, its held-out error.
_PRIOR = 0.5
# In the unknown's spread: a close fit is no proof of a law, so no error counts as less.
_LEAST_ERROR = 0.01
# How far a prediction may pass the furthest fitted value, in their variance over the noise's size.
_OVERSHOOT = 0.15


@dataclass(frozen=True)
class FittedHead:
    regressions: Sequence[Regression]
    """For each fold, then for the whole log."""
    noise: Spread
    spread: float
    error: float
    """On held-out rows. For a flag, it is the spread."""
    kernel: Kernel
    means: Doubles | None
    """(FOLDS, 2, columns): a fold's correction by its own rows, and by those that it holds out."""
    mean: Doubles | None
    errors: Doubles | None
    """(draws, columns), about `mean`, which is the whole log's correction."""


def _bounded(regression: Regression, predicted: Doubles, error: float, most: float) -> Regression:
    if not len(predicted):
        return regression
    room = _OVERSHOOT * float(predicted.var()) / error
    return replace(
        regression, ends=(float(predicted.min()) - room, min(most, float(predicted.max()) + room))
    )


class Fitter:
    """`whole` is the log of which `observed` may be a sample. `params` are as `regressions`."""

    def __init__(
        self, observed: Observed, whole: Observed, params: Sequence[Params], width: int, steps: int
    ) -> None:
        self.observed, self.whole, self.params = observed, whole, params
        self.rng, self.width, self.steps = observed.rng, width, steps
        self._kernels: dict[tuple[str, ...], Kernel] = {}

    def fit(self, forms: Sequence[FittedForm], form: FittedForm, draws: int) -> list[FittedHead]:
        """`forms` are every unknown's, since those with the same causes share a kernel."""
        names = self._doubted_over(form)
        if names not in self._kernels:
            alike = (each for each in forms if self._doubted_over(each) == names)
            relevant = {name for each in alike for head in each.heads for name in head.whole.reads}
            relevant |= {*self.observed.seen_by_practice}
            self._kernels[names] = Kernel.over(self.observed, names, relevant)
        by_fold = np.array([form.targets(self.observed, each) for each in self.params])
        every = form.targets(self.whole, self.params[-1])
        return [
            self._head(
                form, head, by_fold[:, at, head.rows], every[at], self._kernels[names], draws
            )
            for at, head in enumerate(form.heads)
        ]

    def _is_bookkeeping(self, form: FittedForm) -> bool:
        """A state whose next value the log gives exactly, as it does a counter's."""
        states = {next_of(feature.name) for feature in visible(self.observed.schema)}
        return form.unknown.name in states and all(head.whole.is_exact for head in form.heads)

    def _doubted_over(self, form: FittedForm) -> tuple[str, ...]:
        """What never varied, or only as a counter does, is in doubt only under a new action."""
        # The expert's word that units differ in level says that they respond alike.
        level = {level_of(form.unknown.name)} & form.unknown.stated
        causes = tuple(name for name in form.unknown.causes if name not in level)
        is_flat = form.options is None and not any(np.ptp(head.own) for head in form.heads)
        if is_flat or self._is_bookkeeping(form):
            return tuple(name for name in causes if name in decided(self.observed.schema))
        return causes

    def _regressions(self, form: FittedForm, head: Head, values: Doubles) -> list[Regression]:
        """Each is an additive model, stacked with networks if those help on held-out rows."""
        directions = {
            cause: (form.unknown.directions[cause.name], float(cause.name == form.base.source))
            for cause in head.causes
            if cause.name in form.unknown.directions
        }
        taught = [head.folds != fold for fold in range(FOLDS)]
        posteriors = [*map(head.selected, values, taught), head.whole]
        plain = [Regression(each.model(0, self.rng, directions)) for each in posteriors]
        causes = head.whole.candidates
        is_plain = head.whole.is_exact or not head.whole.reads or not all(map(np.any, taught))
        # A network cannot be held to a direction.
        if (
            directions
            or is_plain
            or head.sides is not None
            or len(causes) < _FEWEST_CAUSES_FOR_NETS
        ):
            return plain
        trained = train_ensemble(
            inputs := encoded(causes, head.inputs),
            values[[*range(FOLDS), *[FOLDS] * _NETS]],
            head.family == "bernoulli",
            np.array([*taught, *[np.ones_like(taught[0])] * _NETS]),
            width=self.width,
            steps=self.steps,
            rng=self.rng,
        )
        nets = [trained.nets(slice(at, at + 1 if at < FOLDS else None)) for at in range(FOLDS + 1)]
        first = head.crossed([each(head.inputs) for each in plain[:FOLDS]])
        second = head.crossed([each(inputs) for each in nets[:FOLDS]])
        losses = np.array([head.losses(first + s * (second - first)).mean() for s in _SHARES])
        if not losses.min() < losses[0] * (1 - _LEAST_GAIN):
            return plain
        share = _SHARES[losses.argmin()]
        return [Regression(p.additive, causes, n, share) for p, n in zip(plain, nets, strict=True)]

    def _head(
        self,
        form: FittedForm,
        head: Head,
        values: Doubles,
        every: Doubles,
        kernel: Kernel,
        draws: int,
    ) -> FittedHead:
        regressions, is_flag = self._regressions(form, head, values), head.family == "bernoulli"
        predicted = np.array([each(head.inputs) for each in regressions], float)
        held_out = head.crossed(values - predicted)
        noise = Spread(None, 1, 1) if is_flag else head.spread_of(held_out)
        spread = _SPREAD_OF_ODDS if is_flag else float(head.own.std())
        if self._is_bookkeeping(form):
            return FittedHead(regressions, noise, spread, 0, kernel, None, None, None)
        if not spread:
            size = abs(float(head.own.mean())) or 1
            return FittedHead(regressions, noise, size, 0, kernel, None, None, None)
        error = (
            spread if is_flag else max(float(np.sqrt(np.mean(held_out**2))), _LEAST_ERROR * spread)
        )
        if head.sides is not None:
            error, spread = noise.low, float(np.hypot(noise.low, predicted[-1].std()))
        variance, size = error**2, min(_PRIOR * spread, error)
        # With no formula, nothing says that a step can earn more than the best logged one.
        most = float(head.own.max()) if form.unknown.name == REWARD else np.inf
        for at, own in enumerate(predicted):
            regressions[at] = _bounded(regressions[at], own[head.folds != at], error, most)
            own.clip(*regressions[at].ends, out=own)

        def scored(own: Doubles, fitted: Doubles) -> tuple[Doubles, Doubles]:
            """The residuals times their precisions, and those precisions."""
            if head.sides is not None:
                misses, shares = censored((own - fitted) / error, head.sides)
                return misses / error, shares / variance
            if not is_flag:
                return (own - fitted) / variance, np.full(len(own), 1 / variance)
            # With the observed curvature mixed in, one step of Newton's method cannot overshoot.
            misses = own - (chances := expit(fitted))
            return misses, (chances * (1 - chances) + misses**2) / 2

        means, levels = [], form.unknown.levels
        units = Shared(self.observed.units[head.rows], levels.ratio) if levels else None
        for fold in range(FOLDS):
            scores, precisions = scored(values[fold], predicted[fold])
            for rows in head.folds != fold, head.folds == fold:
                # Each part counts as a whole log would, so that the prior shrinks both alike.
                weights = rows / (rows.mean() or 1)
                process = Process(kernel, head.inputs, precisions * weights, size, units)
                means.append(process.mean(scores * weights))
        is_sample, rows = self.whole is not self.observed, np.flatnonzero(np.isfinite(every))
        inputs = self.whole.inputs.take(rows) if is_sample else head.inputs
        scores, precisions = scored(every[rows], regressions[-1](inputs))
        process = Process(kernel, inputs, precisions, size, units)
        mean = process.mean(scores)
        if not is_sample:
            scores, _ = scored(head.crossed(values), head.crossed(predicted))
        # Rows may err together by unit or by time, and the larger error counts.
        clusters = (
            each for each in (self.whole.blocks, self.whole.dataset.stamps) if each is not None
        )
        tried = [process.errors(scores, each[rows], draws, self.rng) for each in clusters]
        errors = max(tried, key=process.size_of) if tried[1:] else tried[0]
        if is_flag:
            # Half an event is assumed, so that one that was never seen has a spread too.
            share = (head.own.sum() + 0.5) / (len(head.own) + 1)
            spread = error = float(np.sqrt(share * (1 - share)))
        by_fold = np.reshape(means, (FOLDS, 2, -1))
        return FittedHead(regressions, noise, spread, error, kernel, by_fold, mean, errors)
