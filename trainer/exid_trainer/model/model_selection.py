"""Fits one unknown in each of the forms that could suit it, and keeps the best on held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.semantics.program import Cap
from exid_trainer.data.splits import FOLDS
from exid_trainer.model.additive import Additive, Family, Posterior, Target, select_terms, surprises
from exid_trainer.model.basis import Cause, Inputs, log_shift, main_terms, products
from exid_trainer.model.censoring import Bounds
from exid_trainer.model.levels import Levels
from exid_trainer.model.mechanisms import Base, Level, Params, Spread
from exid_trainer.model.regimes import best_split
from exid_trainer.model.variables import REWARD, Observed, decided, level_of

# A whole number with no more values, or no more changes, than this is a pick among them.
MOST_OPTIONS = 5
# Each value of a pick is a regression of its own, so a category with more gets none.
_MOST_CATEGORIES = 16
# No row counts for more than this many others, or the rare and large would go unheard.
_MOST_WEIGHT_RATIO = 25
_LEAST_SPREAD = 0.02
_FEWEST_ROWS_FOR_SPREAD = 60
# A split must cut the held-out loss by this share, and by this many standard errors.
_MOST_SPLITS, _LEAST_GAIN_OF_SPLIT, _SPLIT_ERRORS = 3, 0.03, 2
_QUANTILES = (np.arange(15) + 0.5) / 15


@dataclass(frozen=True)
class Unknown:
    """What the rule file says of a variable that no equation gives exactly."""

    name: str
    causes: tuple[str, ...]
    rough: Base | None = None
    directions: dict[str, int] = field(default_factory=dict)
    stated: frozenset[str] = frozenset()
    """The causes that a line names."""
    settled: Base | None = None
    """What the equations with an `if` give. Only where that has no value is it unknown."""
    cap: Cap | None = None
    levels: Levels | None = None
    """If each unit has one. It is among the causes, unless it is simply added."""
    rough_reads: frozenset[str] = frozenset()
    """What `rough` reads, if no line gives it."""

    def bounds(self, observed: Observed, params: Params) -> Bounds:
        values, inputs = observed[self.name], observed.inputs
        if (repeats := observed.repeats(self.name)).any():
            values = np.where(repeats, np.nan, values)
        if self.settled:
            values = np.where(np.isnan(self.settled(inputs, params)), values, np.nan)
        return Bounds.of(values, self.cap, observed.is_whole(self.name), inputs)


@dataclass
class Head:
    """One regression: the location of an amount, or one log-odds of a pick."""

    observed: Observed
    unknown: Unknown
    causes: Sequence[Cause]
    values: Doubles
    """For every logged row, NaN where the row says nothing of it."""
    family: Family
    sides: Doubles | None = None
    """For every logged row, if the unknown is capped."""

    def __post_init__(self) -> None:
        self.rows: Ints = np.flatnonzero(np.isfinite(self.values))
        is_all = len(self.rows) == len(self.values)
        self.inputs = self.observed.inputs if is_all else self.observed.inputs.take(self.rows)
        self.own: Doubles = self.values[self.rows]
        self.folds = self.observed.folds[self.rows]
        self.sides = None if self.sides is None else self.sides[self.rows]
        self._select(np.ones(len(self.rows)))
        if self.family == "gaussian" and not self.whole.is_exact:
            sizes = self.spread_of(self.own - self.whole.predicted * self.whole.unit)(self.inputs)
            if np.ndim(sizes) and np.divide(*np.quantile(sizes, [0.95, 0.05])) > 1.5:
                floor = np.quantile(sizes, 0.99) ** 2 / _MOST_WEIGHT_RATIO
                precisions = 1 / np.maximum(sizes.astype(float) ** 2, floor)
                self._select(precisions / precisions.mean())
        self.splits = 0

    def _select(self, weights: Doubles) -> None:
        self.target = Target(
            self.inputs, self.own, weights, self.family, self.unknown.stated, self.sides
        )
        self.whole = select_terms(self.target, self.causes, decided(self.observed.schema))

    def split_by_regime(self) -> None:
        """For as long as held-out rows then fit clearly better."""
        while self.splits < _MOST_SPLITS:
            if self.whole.is_exact or not (
                terms := best_split(self.whole, self.observed.known_before)
            ):
                return
            split = self.whole.extended(terms)
            before = self.losses(self.held_out)
            gains = before - self.losses(held_out := self._held_out_of(split))
            noise = _SPLIT_ERRORS * gains.std() / np.sqrt(len(gains))
            if not gains.mean() > max(_LEAST_GAIN_OF_SPLIT * before.mean(), noise):
                return
            self.whole, self.held_out, self.splits = split, held_out, self.splits + 1

    def selected(self, values: Doubles, rows: Mask) -> Posterior:
        """Chosen afresh on these rows. A fold that has none borrows the whole's."""
        if not rows.any() or self.whole.is_exact:
            return self.whole
        target = self.target._replace(values=values).take(rows)
        found = select_terms(target, self.causes, decided(self.observed.schema))
        for _ in range(self.splits):
            found = found.extended(best_split(found, self.observed.known_before))
        return found

    def crossed(self, by_fold: Any) -> Doubles:
        """For each row, the figure of the fold that holds it out."""
        return np.asarray(by_fold)[self.folds, np.arange(len(self.folds))]

    @cached_property
    def held_out(self) -> Doubles:
        """With the whole's terms, which is enough to compare two forms."""
        return self._held_out_of(self.whole)

    def _held_out_of(self, posterior: Posterior) -> Doubles:
        return self.crossed([posterior.predicted_from(self.folds != at) for at in range(FOLDS)])

    def losses(self, predicted: Doubles) -> Doubles:
        if self.sides is not None:
            return surprises(self.own - predicted, self.spread_of(predicted).low, self.sides)
        if self.family == "gaussian":
            return self.target.weights * (self.own - predicted) ** 2
        return -np.log(expit(np.where(self.own, predicted, -predicted)).clip(1e-4))

    def spread_of(self, residuals: Doubles) -> Spread:
        """A gamma regression of the residuals' sizes."""
        if self.sides is not None:
            size = float(np.sqrt(self.whole.noise) * self.whole.unit)
            return Spread(None, size, size)
        sizes = np.abs(residuals)
        usual = max(float(sizes.mean()), 1e-7 * float(np.abs(self.own).max()), 1e-12)
        if len(sizes) < _FEWEST_ROWS_FOR_SPREAD or not self.causes or self.whole.is_exact:
            return Spread(None, usual, usual)
        least = _LEAST_SPREAD * usual
        target = Target(self.inputs, (sizes + least) / usual, np.ones(len(sizes)), "gamma")
        causes = [cause for cause in self.whole.candidates if cause.is_narrow]
        terms = [t for cause in causes for t in main_terms(cause) if t[0][1] != "wiggle"]
        posterior = Posterior(target, terms)
        plain = (t for t in products(causes) if len(t) == 2 and t[1][0].is_discrete)
        posterior.grow(term for term in plain if term[0][1] == "line")
        mean = posterior.weights.copy()
        mean[0] += np.log(usual)
        low, high = usual * np.exp(np.quantile(posterior.predicted, [0.002, 0.998]))
        model = Additive(tuple(posterior.variances), mean, mean[None].astype(np.float32))
        return Spread(model, max(low, least), max(high, least))


@dataclass
class FittedForm:
    """One form of an unknown, fitted."""

    unknown: Unknown
    base: Base
    heads: list[Head]
    shift: float | None = None
    options: Floats | None = None
    level: Level = Level()  # noqa: RUF009

    def targets(self, observed: Observed, params: Params) -> list[Doubles]:
        """What each head is fitted to, for these rows."""
        values = self.unknown.bounds(observed, params).values - self.base(observed.inputs, params)
        if self.options is not None:
            return _passings(values, self.options)
        scaled = values if self.shift is None else np.log((values + self.shift).clip(1e-30))
        return [scaled - self.level(observed.inputs)]

    @cached_property
    def losses(self) -> Doubles:
        """For each logged row, while it is held out. A pick's or a capped amount's is the log
        loss, and another's the continuous ranked probability score, in its own units."""
        losses = np.zeros(self.heads[0].observed.inputs.count if self.heads else 1)
        for head in self.heads:
            if self.options is not None:
                losses[head.rows] += head.losses(head.held_out)
                continue
            residuals = head.own - head.held_out
            sizes = head.spread_of(residuals)(head.inputs)
            if head.sides is not None:
                stretch = 0 if self.shift is None else head.own * (head.sides == 0)
                losses[head.rows] = surprises(residuals, sizes, head.sides) + stretch
                continue
            guesses = head.held_out + np.quantile(residuals / sizes, _QUANTILES)[:, None] * sizes
            truth = head.own
            if self.shift is not None:
                guesses, truth = np.exp(guesses.clip(max=truth.max() + 1)), np.exp(truth)
            misses = truth - guesses
            losses[head.rows] = 2 * (misses * (_QUANTILES[:, None] - (misses < 0))).mean(axis=0)
        return losses


def best_form(observed: Observed, unknown: Unknown, params: Params) -> FittedForm:
    forms = list(_forms(observed, unknown, params))
    return forms[0] if len(forms) == 1 else min(forms, key=lambda form: form.losses.mean())


def _forms(observed: Observed, unknown: Unknown, params: Params) -> Iterator[FittedForm]:
    name, inputs = unknown.name, observed.inputs
    values, causes = unknown.bounds(observed, params).values, [*map(observed.cause, unknown.causes)]
    if unknown.levels and level_of(name) not in unknown.causes:
        level = Level(level_of(name), unknown.levels.spread)
        yield _amount(observed, unknown, params, unknown.levels.shift, level)
        return
    if unknown.cap:
        yield from (_amount(observed, unknown, params, each) for each in _scales(unknown, values))
        return
    if codes := observed.codes(name):
        seen = [code for code in codes if (values == code).any()]
        if len(seen) <= _MOST_CATEGORIES:
            yield _pick(observed, unknown, Base(), values, np.array(seen))
        else:
            own = observed.features[name].name if name in observed.features else name
            yield FittedForm(unknown, Base(None if own == name else own), [])
        return
    base = unknown.rough or _own_value(observed, unknown, inputs)
    left = values - base(inputs, params)
    is_counted = observed.is_whole(name) and not unknown.rough
    if is_counted and len(options := _distinct(values)) <= 2:
        # An outcome that the log never shows may still happen.
        feature = observed.features.get(name)
        is_event = feature is not None and (feature.kind, feature.name) == ("flag", name)
        yield _pick(
            observed, unknown, Base(), values, np.array([0.0, 1.0]) if is_event else options
        )
        return
    plain = Head(observed, unknown, causes, left, "gaussian")
    for start, rest in ((Base(), values), (base, left)) if is_counted else ():
        if not plain.whole.is_exact and len(options := _distinct(rest)) <= MOST_OPTIONS:
            yield _pick(observed, unknown, start, rest, options)
            return
    yield FittedForm(unknown, base, [plain])
    # Only the reward's mean matters, and a logarithm would bias it.
    if name == REWARD or unknown.rough or plain.whole.is_exact or not plain.whole.reads:
        return
    if (shift := log_shift(values[plain.rows])) is not None:
        yield _amount(observed, unknown, params, shift)


def _amount(
    observed: Observed,
    unknown: Unknown,
    params: Params,
    shift: float | None,
    level: Level = Level(),  # noqa: B008
) -> FittedForm:
    form = FittedForm(unknown, unknown.rough or Base(), [], shift, level=level)
    causes = [observed.cause(each, logged=shift is not None) for each in unknown.causes]
    sides = unknown.bounds(observed, params).sides if unknown.cap else None
    form.heads.append(
        Head(observed, unknown, causes, form.targets(observed, params)[0], "gaussian", sides)
    )
    return form


def _scales(unknown: Unknown, values: Doubles) -> list[float | None]:
    """A capped amount's noise has one size, so its scale must account for how that grows: not at
    all, with the amount, or about with its root."""
    known = values[np.isfinite(values)]
    if unknown.rough or known.min() < -0.5 or np.median(known) <= 0:
        return [None]
    return [None, float(known.min() <= 0), float(np.median(known))]


def _distinct(values: Doubles) -> Doubles:
    return np.unique(values[np.isfinite(values)])


def _own_value(observed: Observed, unknown: Unknown, inputs: Inputs) -> Base:
    """A state that moves slowly is fitted by its change."""
    feature = observed.features.get(unknown.name)
    if feature is None or feature.name == unknown.name or feature.name not in unknown.causes:
        return Base()
    now, then = inputs.columns[feature.name], inputs.columns[unknown.name]
    is_slow = not feature.optional and np.nanvar(then - now) <= np.nanvar(then)
    return Base(feature.name if is_slow else None)


def _pick(
    observed: Observed, unknown: Unknown, base: Base, values: Doubles, options: Doubles
) -> FittedForm:
    causes = [*map(observed.cause, unknown.causes)]
    heads = [
        Head(observed, unknown, causes, each, "bernoulli") for each in _passings(values, options)
    ]
    return FittedForm(unknown, base, heads, options=options.astype(np.float32))


def _passings(values: Doubles, options: Any) -> list[Doubles]:
    """For each option but the last: whether a value that reaches it also passes it."""
    places = (values == options[:, None]).argmax(axis=0) + 0 * values
    return [np.where(places >= at, places > at, np.nan) for at in range(len(options) - 1)]
