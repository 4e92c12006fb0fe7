"""Finds a formula that gives a state's next value exactly, in most rows of a log.

Least absolute deviations recovers a sum that most rows meet, whatever the others do. The sum is
then pruned and rounded, and what it misses may be put right by a floor, a cap, a cycle or a reset.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Mask
from exid_rules.semantics.numbers import shortest

# Of all rows, and of those in which the state moves: a state that seldom moves is no identity.
_LEAST_MET = 0.6
# Each part of a formula must account for this many rows, or it could be chance.
_FEWEST_ROWS = 5
_MOST_PARTS, _MOST_REPAIRS, _MOST_DIGITS, _REWEIGHTINGS = 7, 3, 4, 40
# Where the rounding of its terms is over this share of the usual step, any near miss would pass.
_COARSEST = 0.25


class Term(NamedTuple):
    text: str
    """As it can stand in a sum. Empty for the constant."""
    values: Doubles
    digit: Any
    """How far rounding may have moved the values."""
    is_condition: bool = False


class Formula(NamedTuple):
    text: str
    values: Doubles
    room: Any
    """How far the rounding of its terms may move it."""
    parts: int


Weights = dict[int, float]
Repair = Callable[[Formula], Formula]


def find_identity(now: Term, then: Term, terms: Sequence[Term]) -> tuple[str, Mask] | None:
    """A formula for `then`, which is `now` a step later, and the rows that meet it."""
    search = _Search(now, then, [*terms, Term("", np.ones(len(now.values)), 0)])
    return search.best() if search.moves.sum() >= 2 * _FEWEST_ROWS else None


@dataclass
class _Search:
    now: Term
    then: Term
    terms: Sequence[Term]

    @cached_property
    def moves(self) -> Mask:
        return self.then.values != self.now.values

    @cached_property
    def design(self) -> Doubles:
        return np.column_stack([term.values for term in self.terms])

    def met(self, formula: Formula) -> Mask:
        return np.abs(formula.values - self.then.values) <= formula.room + self.then.digit + 1e-9

    def hits(self, weights: Weights) -> int:
        return int(self.met(self.sum(weights)).sum())

    def best(self) -> tuple[str, Mask] | None:
        found = [self._repaired(weights) for weights in self._starts() if weights]
        formula = max(found, key=lambda each: self.met(each).sum() - _FEWEST_ROWS * each.parts)
        met, steps = self.met(formula), np.abs(self.then.values - self.now.values)[self.moves]
        usual = min(float(np.median(steps)), float(self.then.values.std()))
        is_telling = np.median(formula.room + self.then.digit) <= _COARSEST * usual
        is_met = min(met.mean(), met[self.moves].mean()) >= _LEAST_MET
        is_short = formula.parts <= _MOST_PARTS and np.ptp(formula.values) > 0
        return (formula.text, met) if is_telling and is_met and is_short else None

    def _starts(self) -> Iterator[Weights]:
        """A counter, and sums of all terms. Rows that hit a floor or a cap can pull the robust fit
        off a balance, so its weights are also tried as whole numbers."""
        own = [term.text for term in self.terms].index(self.now.text)
        step = _commonest((self.then.values - self.now.values)[self.moves])
        yield {own: 1, len(self.terms) - 1: step}
        robust = self._robust()
        for weights in robust, robust.round():
            misses = self.then.values - self.design @ weights
            misses = np.abs(misses - np.median(misses))
            yield self._tidied(misses <= max(np.median(misses), 1e-3 * self.then.values.std()))

    def sum(self, weights: Weights) -> Formula:
        def rank(at: int) -> tuple[bool, bool, bool]:
            return not self.terms[at].text, weights[at] < 0, self.terms[at].text != self.now.text

        text, values, room = "", np.zeros(len(self.moves)), 0.0
        for at in sorted(weights, key=rank):
            term, weight = self.terms[at], weights[at]
            factors = [shortest(abs(weight))] if abs(weight) != 1 or not term.text else []
            sign = (" - " if weight < 0 else " + ") if text else ("-" if weight < 0 else "")
            text += sign + " * ".join(filter(None, [*factors, term.text]))
            values, room = values + weight * term.values, room + abs(weight) * term.digit
        return Formula(text or "0", values, room, len(weights))

    def _robust(self) -> Doubles:
        """Each term's weight, by iteratively reweighted least squares."""
        sizes = np.abs(self.design).max(axis=0) + 1e-30
        design, wanted = self.design / sizes, self.then.values
        trust, least = np.ones(len(wanted)), 1e-7 * wanted.std()
        for _ in range(_REWEIGHTINGS):
            weighted = design.T * trust
            fitted = np.linalg.lstsq(weighted @ design, weighted @ wanted, rcond=1e-13)[0]
            trust = 1 / (np.abs(wanted - design @ fitted) + least)
        return fitted / sizes

    def _fitted(self, chosen: Sequence[int], rows: Mask, fixed: Weights) -> tuple[Weights, float]:
        """Least squares on these rows, and the sum of squares that is left."""
        design, wanted = self.design[rows][:, chosen], self.then.values - self.sum(fixed).values
        fitted = np.linalg.lstsq(design, wanted[rows], rcond=None)[0]
        left = float(((wanted[rows] - design @ fitted) ** 2).sum())
        return dict(zip(chosen, fitted.tolist(), strict=True)) | fixed, left

    def _tidied(self, rows: Mask) -> Weights:
        """As few terms, and as few digits, as meet about as many rows."""
        chosen: list[int] = []
        weights: Weights = {}
        while len(chosen) < min(_MOST_PARTS, len(self.terms)):
            others = (at for at in range(len(self.terms)) if at not in chosen)
            fits = {at: self._fitted([*chosen, at], rows, {}) for at in others}
            chosen.append(min(fits, key=lambda at: fits[at][1]))
            weights = fits[chosen[-1]][0]
            if self.met(self.sum(weights))[rows].all():
                break
        if (enough := self.hits(weights) - _FEWEST_ROWS) < _LEAST_MET * len(rows) / 2:
            return {}
        for at in reversed([*chosen]):
            rest = [each for each in chosen if each != at]
            if self.hits(fewer := self._fitted(rest, rows, {})[0]) > enough:
                chosen, weights = rest, fewer
        fixed: Weights = {}
        for done, at in enumerate(chosen, 1):
            for digits in range(1, _MOST_DIGITS + 1):
                fixed[at] = float(f"{weights[at]:.{digits}g}")
                if self.hits(rounded := self._fitted(chosen[done:], rows, fixed)[0]) > enough:
                    break
            weights = rounded
        return {at: weight for at, weight in weights.items() if weight}

    def _repaired(self, weights: Weights) -> Formula:
        repairs: list[Repair] = []

        def built(weights: Weights, *more: Repair) -> Formula:
            formula = self.sum(weights)
            for repair in *repairs, *more:
                formula = repair(formula)._replace(parts=formula.parts + 1)
            return formula

        for _ in range(_MOST_REPAIRS):
            options = [*self._repairs(formula := built(weights))]
            best = max(options, key=lambda each: self.met(built(weights, each)).sum())
            before, after = self.met(formula), self.met(built(weights, best))
            gained, lost = (after & ~before).sum(), (before & ~after).sum()
            if gained < _FEWEST_ROWS or _FEWEST_ROWS * lost > gained:
                break
            repairs.append(best)
        # A term may only stand in for a reset: one that was just made, or one too rare for that.
        for at in [*weights]:
            rest = {each: weights[each] for each in weights if each != at}
            if self.met(built(rest)).sum() >= (hits := self.met(built(weights)).sum()):
                weights = rest
            elif self.terms[at].is_condition:
                reset = self._reset(self.terms[at])
                if self.met(built(rest, reset)).sum() > hits:
                    weights = rest
                    repairs.append(reset)
        return max([built(weights), *self._inner_floors(weights)], key=lambda f: self.met(f).sum())

    def _inner_floors(self, weights: Weights) -> Iterator[Formula]:
        """A stock may run out before the day's delivery comes."""
        for at in (at for at in weights if weights[at] > 0 and len(weights) > 2):
            added = self.sum({at: weights[at]})
            rest = self.sum({each: weights[each] for each in weights if each != at})
            text, values = f"max(0, {rest.text}) + {added.text}", rest.values.clip(0) + added.values
            yield Formula(text, values, rest.room + added.room, len(weights) + 1)

    def _repairs(self, formula: Formula) -> Iterator[Repair]:
        wanted, missed = self.then.values, ~self.met(formula)
        low, high = float(wanted.min()), float(wanted.max())
        yield _around(f"max({shortest(low)}, {{}})", partial(np.maximum, low))
        yield _around(f"min({shortest(high)}, {{}})", partial(np.minimum, high))
        if missed.any() and (period := _commonest(np.abs(formula.values - wanted)[missed])) > 0:
            if 0 <= low <= high < period:
                yield _around(f"mod({{}}, {shortest(period)})", lambda values: values % period)
            elif (low, high) == (1, period):
                cycle = f"mod({{}} - 1, {shortest(period)}) + 1"
                yield _around(cycle, lambda values: (values - 1) % period + 1)
        yield from (self._reset(t) for t in self.terms if t.is_condition and t.values.any())

    def _reset(self, condition: Term) -> Repair:
        value = _commonest(self.then.values[where := condition.values == 1])
        template = f"(if {condition.text.strip('()')} then {shortest(value)} else {{}})"
        return _around(template, partial(np.where, where, value))


def _around(template: str, change: Callable[[Doubles], Any]) -> Repair:
    def repair(formula: Formula) -> Formula:
        text = template.format(formula.text).replace(" + 1 - 1,", ",")
        return formula._replace(text=text, values=change(formula.values))

    return repair


def _commonest(values: Doubles) -> float:
    distinct, counts = np.unique(values.round(4), return_counts=True)
    return float(distinct[counts.argmax()])
