"""Finds a short condition, in round numbers, that picks out the states which matter most."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.semantics.numbers import rounded, shortest
from exid_rules.semantics.schema import Feature

_THRESHOLDS, _MOST_COLUMNS, MOST_TERMS = 24, 20, 4
# What each name in a condition costs, as a share of the states.
_COST_OF_TERM = 0.004


class Column(NamedTuple):
    """Something to test. Each state lies in a bin, and each test is a cut between two bins."""

    bins: Ints
    tests: list[tuple[str, str]]
    """For each cut: the condition below it, and the one above."""
    terms: int


class Condition(NamedTuple):
    gain: float
    text: str
    terms: int
    tests: tuple[tuple[Column, int, int], ...]
    """Each one's column, side and cut."""

    @property
    def holds(self) -> Mask:
        return np.all([(column.bins > cut) == side for column, side, cut in self.tests], axis=0)


def _rank(condition: Condition) -> tuple[float, str]:
    return condition.gain, condition.text


def number_column(text: str, values: Floats, terms: int, whole: bool = False) -> Column:
    step = max(float(values.std()) / 4, whole)
    quantiles = np.quantile(values, np.linspace(0, 1, _THRESHOLDS + 2)[1:-1])
    # At the values' own precision, as the rules would compare them.
    real = np.promote_types(values.dtype, np.float32)
    cuts = np.unique(np.array([rounded(float(q), step) for q in quantiles], real))
    tests = [(f"{text} < {shortest(cut)}", f"{text} >= {shortest(cut)}") for cut in cuts]
    return Column(cuts.searchsorted(values, "right"), tests, terms)


def plain_columns(feature: Feature, states: Floats) -> Iterator[Column]:
    name, values = feature.name, states[:, feature.index]
    if feature.kind == "flag":
        yield Column(values.astype(int), [(f"not {name}", name)], 1)
    elif feature.categories:
        for label in feature.categories:
            tests = [(f"{name} != {label.name}", f"{name} == {label.name}")]
            yield Column((values == label.code).astype(int), tests, 1)
    else:
        yield number_column(name, values, 1, feature.kind == "integer")


def best_condition(columns: list[Column], gains: Doubles) -> Condition:
    """The one or two tests whose states have the highest total of `gains`, less their cost."""
    best, cost = Condition(0.0, "", 0, ()), _COST_OF_TERM * len(gains)

    def sides(totals: Doubles) -> Doubles:
        """Along the first axis: the sums below each cut, then those above each."""
        below = totals.cumsum(axis=0)
        return np.concatenate([below[:-1], below[-1] - below[:-1]])

    def joined(total: float, *picks: tuple[Column, int]) -> Condition:
        tests = tuple((column, *divmod(at, len(column.tests))) for column, at in picks)
        terms = sum(column.terms for column, _ in picks)
        text = " and ".join(column.tests[cut][side] for column, side, cut in tests)
        return Condition(total - cost * terms, text, terms, tests)

    singles = [sides(np.bincount(c.bins, gains, len(c.tests) + 1).astype(float)) for c in columns]
    for column, totals in zip(columns, singles, strict=True):
        best = max(best, joined(totals.max(), (column, int(totals.argmax()))), key=_rank)
    promising = [columns[at] for at in np.argsort([-np.ptp(s) for s in singles])[:_MOST_COLUMNS]]
    for first, second in combinations_with_replacement(promising, 2):
        shape, terms = (len(first.tests) + 1, len(second.tests) + 1), first.terms + second.terms
        table = np.bincount(first.bins * shape[1] + second.bins, gains, shape[0] * shape[1])
        totals = sides(sides(table.reshape(shape).astype(float)).T).T
        one, other = map(int, np.unravel_index(totals.argmax(), totals.shape))
        if terms <= MOST_TERMS + 1:
            best = max(best, joined(totals.max(), (first, one), (second, other)), key=_rank)
    return best
