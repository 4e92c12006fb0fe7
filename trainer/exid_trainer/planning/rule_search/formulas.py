"""Short formulas in round numbers for a numeric action, fit to the best values in some states."""

from collections.abc import Iterator

import numpy as np

from exid_rules.core.arrays import Doubles, Ints
from exid_rules.semantics.numbers import on_step, plain_step
from exid_trainer.planning.rule_search.advantages import Advantages
from exid_trainer.planning.rule_search.rule_list import Formula
from exid_trainer.planning.rule_search.vocabulary import ONE, Vocabulary, step_for

_MOST_TERMS, _ROWS_FOR_A_TERM, _MOST_ROWS = 4, 12, 400
# In steps: where the constant is tried, about the one that fits best.
_SHIFTS = np.array([0, -1, 1, -2, 2, -4, 4, -8, 8])


class Formulas:
    def __init__(self, vocabulary: Vocabulary, table: Advantages, component: int) -> None:
        part = vocabulary.rules.schema.components[component]
        own = slice(component, component + 1)
        self.table = Advantages(
            table.rules, table.states, table.tried[:, own], table.gains[:, own], table.doubts
        )
        tried, gains = table.tried[:, component], table.gains[:, component]
        self.best = np.take_along_axis(tried, gains.argmax(axis=1)[:, None], 1)[:, 0]
        # A value at a limit says only that the formula lies beyond it.
        self.is_inside = (tried[:, 0] < self.best) & (self.best < tried[:, -1])
        self.step = max(step_for(self.best) / (1 if part.whole else 2), part.step or part.whole)
        self.step = plain_step(self.step) if not part.step else part.step * (self.step // part.step)
        self.range = part.range
        columns = vocabulary.columns
        self.read = [
            c for c in vocabulary.tested if not (columns[c].opposite or columns[c].may_lack)
        ]
        self.values = vocabulary.values(table.states, self.read).astype(float)

    def constants(self) -> list[Formula]:
        values = {on_step(each, self.step) for each in np.quantile(self.best, np.linspace(0, 1, 7))}
        return [((ONE, float(np.clip(value, *self.range))),) for value in sorted(values)]

    def shifted(self, formula: Formula, steps: float) -> Formula:
        (_, constant), *terms = formula
        return (ONE, on_step(constant + steps * self.step, self.step)), *terms

    def fitted(self, rows: Ints, cost: float) -> Formula:
        """The one that gains most in these states, less `cost` for each name."""
        some = rows[:: -(-len(rows) // _MOST_ROWS)]
        found = []
        for chosen, weights in self._regressions(some[self.is_inside[some]]):
            sums = weights @ self.values[chosen][:, some]
            lacking = (self.best[some] - sums)[self.is_inside[some] | (not chosen)]
            constants = on_step(float(np.median(lacking)), self.step) + self.step * _SHIFTS
            constants = constants if chosen else constants.clip(*self.range)
            actions = (constants[:, None] + sums)[..., None].astype(np.float32)
            gains = self.table.of(actions, some).mean(axis=1) * len(rows) - cost * len(chosen)
            terms = zip((self.read[at] for at in chosen), weights.tolist(), strict=True)
            constant = float(f"{constants[gains.argmax()]:.7g}")
            found.append((float(gains.max()), ((ONE, constant), *terms)))
        return max(found, key=lambda each: each[0])[1]

    def _regressions(self, rows: Ints) -> Iterator[tuple[list[int], Doubles]]:
        """Forward selection by least squares: the columns, and their rounded weights."""
        yield [], np.zeros(0)
        if len(rows) < _ROWS_FOR_A_TERM:
            return
        values, wanted = self.values[:, rows], self.best[rows] - self.best[rows].mean()
        values = values - values.mean(axis=1, keepdims=True)
        left, sizes, chosen = values.copy(), np.square(values).sum(axis=1), list[int]()
        for _ in range(min(_MOST_TERMS, len(values), len(rows) // _ROWS_FOR_A_TERM)):
            # A column that the chosen ones nearly explain would only get a wild weight.
            own = np.square(left).sum(axis=1)
            merits = np.where(own > 0.02 * sizes, np.square(left @ wanted) / (own + 1e-30), 0)
            if not merits.any():
                return
            chosen = [*chosen, at := int(merits.argmax())]
            left -= np.outer(left @ left[at] / own[at], left[at])
            weights = np.linalg.lstsq(values[chosen].T, wanted)[0]
            yield chosen, np.array([*map(_round_weight, weights)])


def _round_weight(weight: float) -> float:
    """One digit, unless that is over a tenth off. A weight near 1 need not be written at all."""
    if abs(abs(weight) - 1) < 0.15:
        return float(np.sign(weight))
    short = float(f"{weight:.1g}")
    return short if abs(short - weight) <= 0.1 * abs(weight) else float(f"{weight:.2g}")
