"""The terms of an additive model: a line, a curve or levels for each cause, and their products."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats

Columns = dict[str, NDArray[Any]]
Part = Literal["line", "bend", "curve", "wiggle", "smooth", "levels", "regime"]

# Whole numbers with no more values than a month has days may each have a level of their own.
_MOST_LEVELS = 32
# The half-waves of a cosine series that each part holds.
_WAVES = {"bend": np.arange(2, 4), "curve": np.arange(1, 7), "wiggle": np.arange(7, 25)}
_WAVE_SIZES = {
    part: (max(2, counts[0]) / counts.clip(2)).astype(np.float32)[:, None]
    for part, counts in _WAVES.items()
}
_KNOTS = 33
# The spectrum of a Gaussian process that changes over half the logged span, in radians per span.
_SLOW_WAVES = 0.75 * np.arange(1, 9)[:, None]
_SLOW_SIZES = np.exp(-(_SLOW_WAVES**2) / 16)
# In standard deviations. Past this a line stays flat, so that no product overflows.
_FARTHEST = 30


@dataclass(frozen=True, eq=False)
class Cause:
    """A variable as a model sees it. A missing value counts as the usual one."""

    name: str
    named: bool
    """Whether its values are codes, which have no order or distance."""
    levels: Floats
    shift: float | None
    """If set, the line is in log(value + shift)."""
    centre: float
    spread: float
    knots: NDArray[Any]
    places: NDArray[Any]
    """Where the knots lie from 0 to 1: halfway between their rank and their value."""
    trends: Floats | None = None
    """(waves, 2): each wave's constant and slope, which are taken out of it. The line then has
    the whole trend, and carries it beyond the log."""
    regime: tuple[float, float] | None = None
    """For a split: the values between which the part `regime` is 1."""

    @classmethod
    def of(
        cls, name: str, values: NDArray[Any], codes: Sequence[int] = (), logged: bool = False
    ) -> "Cause":
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        distinct = np.unique(values)
        is_whole = len(distinct) <= _MOST_LEVELS and not (distinct % 1).any()
        levels = np.array(codes if codes else distinct if is_whole else [], np.float32)
        shift = log_shift(values) if logged and not codes and len(distinct) > 2 else None
        line = values if shift is None else np.log(values + shift)
        knots, ranks = np.unique(np.quantile(values, np.linspace(0, 1, _KNOTS)), return_index=True)
        places = (ranks / max(1, ranks[-1]) + (knots - knots[0]) / (np.ptp(knots) or 1)) / 2
        spread = float(line.std()) or 1
        plain = cls(name, bool(codes), levels, shift, float(line.mean()), spread, knots, places)
        waves = _waves(np.arange(1, _WAVES["wiggle"][-1] + 1), plain._places(values))
        trends = np.c_[waves.mean(axis=1), (waves * plain._line(values)).mean(axis=1)]
        return replace(plain, trends=trends.astype(np.float32))

    @property
    def is_narrow(self) -> bool:
        """Whether it has few enough columns to be part of a product."""
        return len(self.levels) <= _MOST_LEVELS

    @property
    def is_discrete(self) -> bool:
        return self.named or 0 < len(self.levels) <= 2

    def part(self, part: Part, inputs: "Inputs") -> Floats:
        """(columns, rows)"""
        values = inputs.columns[self.name]
        if part == "regime" and self.regime:
            return ((values > self.regime[0]) & (values <= self.regime[1]))[None].astype(np.float32)
        if part == "levels" or self.named:
            return (values == self.levels[:, None]) - np.float32(1 / len(self.levels))
        if part == "line" or self.trends is None:
            return self._line(values)
        if part == "smooth":
            return self._slow_waves(values)
        if self not in inputs.known:
            within = values.clip(self.knots[0], self.knots[-1])
            inputs.known[self] = self._places(values), self._line(within)
        counts, (places, line) = _WAVES[part], inputs.known[self]
        constant, slope = self.trends[counts - 1].T[..., None]
        waves = _waves(counts, places)
        waves -= constant
        waves -= slope * line
        waves *= _WAVE_SIZES[part]
        return waves

    def _line(self, values: NDArray[Any]) -> Floats:
        if self.shift is not None:
            values = np.log(np.maximum(values, self.knots[0] / 2) + self.shift)
        line = ((values - self.centre) / self.spread).astype(np.float32)
        line[np.isnan(line)] = 0
        return line.clip(-_FARTHEST, _FARTHEST)[None]

    def _slow_waves(self, values: NDArray[Any]) -> Floats:
        """Unlike a curve, they bend on past the log's ends, for two more spans."""
        places = (values.astype(float) - self.knots[0]) / (np.ptp(self.knots) or 1) - 0.5
        angles = _SLOW_WAVES * np.nan_to_num(places).clip(-2.5, 2.5)
        waves = np.array([np.sin(angles), np.cos(angles)], np.float32)
        return (waves * _SLOW_SIZES.astype(np.float32)).reshape(-1, len(values))

    def _places(self, values: NDArray[Any]) -> Floats:
        places = np.interp(values, self.knots, self.places).astype(np.float32)
        places[np.isnan(places)] = 0.5
        return places


def _waves(counts: NDArray[Any], places: Floats) -> Floats:
    angles = (np.pi * counts).astype(np.float32)[:, None] * places
    return np.cos(angles, out=angles)


def log_shift(values: NDArray[Any]) -> float | None:
    """What to add before a logarithm: nothing to an amount, and 1 to a count. None if neither."""
    if values.min() > 0:
        return 0.0
    return 1.0 if values.min() == 0 and not (values % 1).any() else None


Term = tuple[tuple[Cause, Part], ...]


class Inputs:
    """Some rows' variables, with whatever the models have already worked out from them."""

    def __init__(self, columns: Columns, count: int) -> None:
        self.columns, self.count = columns, count
        self.known: dict[object, Any] = {}

    def take(self, rows: NDArray[Any] | slice) -> "Inputs":
        kept = np.arange(self.count)[rows]
        return Inputs({name: values[kept] for name, values in self.columns.items()}, len(kept))

    def changed(self, columns: Mapping[str, NDArray[Any]]) -> "Inputs":
        return Inputs({**self.columns, **columns}, self.count)

    def part(self, cause: Cause, part: Part) -> Floats:
        if (cause, part) not in self.known:
            self.known[cause, part] = cause.part(part, self)
        return self.known[cause, part]

    def term(self, term: Term) -> Floats:
        """(columns, rows). The empty term is the constant."""
        product = self.part(*term[0]) if term else np.ones((1, self.count), np.float32)
        for factor in term[1:]:
            product = (product[:, None] * self.part(*factor)).reshape(-1, self.count)
        return product

    def design(self, terms: Sequence[Term]) -> Floats:
        return np.concatenate([self.term(term) for term in terms])

    def lines(self, causes: Sequence[Cause]) -> Floats:
        """(columns, rows): each cause standardised, or as indicators."""
        return self.design([((cause, "line"),) for cause in causes])


def main_terms(cause: Cause) -> Iterator[Term]:
    yield ((cause, "line"),)
    if not cause.is_discrete:
        yield ((cause, "curve"),)
        yield ((cause, "levels" if len(cause.levels) else "wiggle"),)


def smoothed(terms: Iterable[Term]) -> list[Term]:
    """With one smooth term for each cause that has a curve."""
    changed: Iterator[Term] = (
        ((term[0][0], "smooth"),) if len(term) == 1 and term[0][1] in _WAVES else term
        for term in terms
    )
    return list(dict.fromkeys(changed))


def products(causes: Sequence[Cause]) -> Iterator[Term]:
    """Those worth trying. With many causes there are too many for all but the plainest."""
    causes = [cause for cause in causes if cause.is_narrow]
    for pair in combinations(causes, 2):
        yield tuple((cause, "line") for cause in pair)
    few = len(causes) <= 10
    for first, second in permutations(causes, 2):
        if not first.is_discrete and (few or second.is_discrete):
            yield (first, "curve" if second.is_discrete else "bend"), (second, "line")
            if len(first.levels) > len(_WAVES["curve"]) and few:
                yield (first, "levels"), (second, "line")
    for three in combinations(causes if few else (), 3):
        if len(causes) <= 6 or any(cause.is_discrete for cause in three):
            yield tuple((cause, "line") for cause in three)
