"""Grows a decision list greedily on a table of advantages, so each state weighs what it costs."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from exid_rules.authoring.rewrite.draft import has_usual
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.semantics.numbers import on_step
from exid_trainer.planning.rule_search.advantages import Advantages
from exid_trainer.planning.rule_search.formulas import Formulas
from exid_trainer.planning.rule_search.rule_list import (
    LEFT_TO_USUAL,
    Advice,
    Rule,
    RuleList,
    Test,
    burden,
    own_rules,
    size_of,
)
from exid_trainer.planning.rule_search.vocabulary import ONE, Vocabulary

# The share of the gain that a plain rule must add to be worth reading.
RULE_COST = 0.006
_MOST_TESTS, _MOST_COLUMNS, _MOST_PAIRS = 4, 12, 3
_LEVELS = np.r_[0.01, 0.03, np.linspace(0.07, 0.93, 16), 0.97, 0.99]
# Only states whose spreads are within this ratio may well be in the same units, and so be added.
_ALIKE = 3
# Each test in turn is made the best given the others. At first losses count for less, since later
# tests will cut them out: a small corner is never found by its best single test.
_FINDING = (0, 0.15), (1, 0.4), (2, 1), (3, 1), (0, 1), (1, 1)
_MENDING = (0, 1), (1, 1), (2, 1), (3, 1)
_BEAM = 16
# A list that has been tuned by rollouts is edited for caution only where that adds much more.
_HEDGING = 3
# The rules that are added to the expert's, where a list from nothing is tried too.
_FEW_EDITS = 3


class Growth:
    def __init__(
        self, vocabulary: Vocabulary, table: Advantages, most: int, margin: float = 0
    ) -> None:
        """`margin` times its doubt is taken off each advantage."""
        self.cost = RULE_COST * float(table.gains.max(axis=2).sum(axis=1).clip(0).sum()) + 1e-30
        self.cost *= _HEDGING if margin else 1
        self.vocabulary, self.most, self.count = vocabulary, most, len(table.states)
        self.table = table = table.less_doubt(margin)
        self._values: dict[int, Floats] = {}
        self._gains: dict[Advice, Floats] = {(): np.zeros(self.count, np.float32)}
        self._fitted: dict[bytes, Advice] = {}
        space = vocabulary.rules.space
        parts = range(len(vocabulary.rules.schema.components))
        self.formulas = [Formulas(vocabulary, table, at) for at in parts]
        self.options: dict[Advice, None] = {(): None} if has_usual(vocabulary.rules) else {}
        if space.is_numeric:
            constants = [each.constants() for each in self.formulas]
            for at in range(max(map(len, constants))):
                self.options[tuple(each[min(at, len(each) - 1)] for each in constants)] = None
            self._fit(np.ones(self.count, bool))
        else:
            self.options |= {(((ONE, float(at)),),): None for at in range(len(space.names))}
        self.tests = [Test(ONE, True, 0), *self._useful_tests()]
        self._holds = np.array([*map(self._mask, self.tests)], np.float32)
        self._costs = np.array([0, *(self._burden(Rule((t,), ())) for t in self.tests[1:])])
        self._costs[1:] -= self._costs[1:].min(initial=np.inf) - 0.3 * self.cost

    def _burden(self, rule: Rule) -> float:
        return self.cost * burden([rule], self.vocabulary)

    def _column(self, at: int) -> Floats:
        if at not in self._values:
            self._values[at] = self.vocabulary.values(self.table.states, [at])[0]
        return self._values[at]

    def _mask(self, *tests: Test) -> Mask:
        holds = np.ones(self.count, bool)
        for column, is_above, cut in tests:
            holds &= (np.greater_equal if is_above else np.less)(self._column(column), cut)
        return holds

    def _gain(self, advice: Advice) -> Floats:
        if advice not in self._gains:
            sums = [sum(w * self._column(at) for at, w in formula) for formula in advice]
            self._gains[advice] = self.table.of(np.stack(sums, axis=1))
        return self._gains[advice]

    def _tests_of(self, at: int) -> list[Test]:
        values, step = self._column(at), self.vocabulary.step(at)
        if not len(values := values[np.isfinite(values)]):
            return []
        low, high = values.min(), values.max()
        places = np.r_[np.quantile(values, _LEVELS), np.arange(low, high, step)[1:25] + step]
        places = places if high - low <= 24 * step else places[: len(_LEVELS)]
        cuts = (
            {0.5}
            if self.vocabulary.columns[at].opposite
            else {on_step(p, step) for p in [*places, low + step]}
        )
        return [
            Test(at, side, c) for c in sorted(cuts) if low < c <= high for side in (True, False)
        ]

    def _useful_tests(self) -> Iterator[Test]:
        """Those of the columns whose best cut gains most, and of a few sums and differences."""
        gains = np.array([*map(self._gain, self.options)]).T

        def best_of(columns: Sequence[int], most: int) -> list[int]:
            merits = {}
            for at in columns:
                if tests := self._tests_of(at):
                    inside = np.array([*map(self._mask, tests)], np.float32) @ gains
                    merits[at] = (
                        inside.max(axis=1) + (gains.sum(axis=0) - inside).max(axis=1)
                    ).max()
            return sorted(merits, key=lambda at: -merits[at])[:most]

        vocabulary = self.vocabulary
        plain = best_of(vocabulary.tested, _MOST_COLUMNS)
        states = [at for at in plain if vocabulary.columns[at].is_state][:5]
        spreads = {at: np.nanstd(self._column(at)) for at in states}
        pairs = [
            vocabulary.joined(first, sign, second)
            for first, second in combinations(sorted(states), 2)
            if 1 / _ALIKE < spreads[first] / spreads[second] < _ALIKE
            for sign in "+-"
        ]
        for at in *sorted(plain), *best_of(pairs, _MOST_PAIRS):
            yield from self._tests_of(at)

    def _fit(self, rows: Mask) -> Advice:
        """Formulas for these states. They and their neighbours become options everywhere."""
        if (key := rows.tobytes()) not in self._fitted:
            advice = tuple(f.fitted(np.flatnonzero(rows), 0.3 * self.cost) for f in self.formulas)
            self._fitted[key], self.options[advice] = advice, None
            for at, each in enumerate(self.formulas) if len(self._fitted) < 6 else ():
                for steps in -8, -3, 3, 8:
                    moved = each.shifted(advice[at], steps)
                    self.options[(*advice[:at], moved, *advice[at + 1 :])] = None
        return self._fitted[key]

    def _outcome(self, rules: Sequence[Rule]) -> tuple[Ints, Floats]:
        """In each state: the position of the rule that decides, and its gain."""
        first = np.array([self._mask(*rule.tests) for rule in rules]).argmax(axis=0)
        return first, np.array([self._gain(r.advice) for r in rules])[first, np.arange(self.count)]

    def merit(self, rules: RuleList) -> float:
        return float(self._outcome(rules)[1].sum()) - self.cost * burden(rules, self.vocabulary)

    def _conditions(
        self, gains: Floats, starts: Sequence[Sequence[Test]], turns: Sequence[tuple[int, float]]
    ) -> list[tuple[Test, ...]]:
        """For each row of `gains`, the tests whose states have the highest total."""
        tests = [[*[self.tests[0]] * (_MOST_TESTS - len(each)), *each] for each in starts]
        masks = np.array([[self._mask(test) for test in each] for each in tests])
        for slot, leniency in turns:
            masks[:, slot] = True
            weights = np.maximum(gains, leniency * gains) * masks.all(axis=1)
            best = (weights @ self._holds.T - self._costs).argmax(axis=1)
            masks[:, slot] = self._holds[best]
            for each, at in zip(tests, best, strict=True):
                each[slot] = self.tests[at]
        return [tuple(sorted({test for test in each if test.column != ONE})) for each in tests]

    def _extended(self, rules: RuleList) -> RuleList:
        """With the best of: a part of some rule's states split off, or a new rule above all."""
        first, now = self._outcome(rules)
        options = [*self.options]
        changes = np.array([*map(self._gain, options)]) - now
        hopes = changes.clip(0) @ np.c_[first[:, None] == np.arange(len(rules)), first >= 0]
        # Each place gets its best option before any gets its second.
        ranks = np.argsort(np.argsort(-hopes, axis=0), axis=0)
        beam = np.lexsort([-hopes.ravel(), ranks.ravel()])[:_BEAM]
        picks, places = np.unravel_index(beam, hopes.shape)
        starts = [() if at == len(rules) or rules[at].own else rules[at].tests for at in places]
        gains = changes[picks] * (first >= places[:, None] % len(rules))
        found = []
        for pick, tests in zip(picks, self._conditions(gains, starts, _FINDING), strict=True):
            totals = np.bincount(first, changes[pick] * self._mask(*tests), len(rules))[
                ::-1
            ].cumsum()
            rule, at = Rule(tests, options[pick]), len(rules) - 1 - int(totals.argmax())
            if tests:
                found.append((totals.max() - self._burden(rule), (*rules[:at], rule, *rules[at:])))
        return max(found, key=lambda each: each[0], default=(0, rules))[1]

    def _mended(self, rules: RuleList) -> RuleList:
        """Each rule in turn gets the best advice and tests given the others, or is dropped."""
        merit = self.merit(rules)

        def consider(at: int, *others: Rule) -> None:
            nonlocal rules, merit
            other = (*rules[:at], *others, *rules[at + 1 :])
            if (
                other != rules
                and size_of(other) <= self.most
                and (own := self.merit(other)) > merit
            ):
                rules, merit = other, own

        first, _ = self._outcome(rules)
        for at, rule in enumerate(rules):
            if not rule.own and (rows := first == at).any():
                fitted = [self._fit(rows)] if self.formulas else []
                totals = {a: self._gain(a) @ rows for a in [*self.options]}
                for advice in *fitted, max(totals, key=lambda a: totals[a]):
                    consider(at, rule._replace(advice=advice))
        if free := [at for at, rule in enumerate(rules[:-1]) if not rule.own]:
            gains = [
                (self._gain(rules[at].advice) - self._outcome(rules[at + 1 :])[1]) * (first >= at)
                for at in free
            ]
            found = self._conditions(np.array(gains), [rules[at].tests for at in free], _MENDING)
            for at, tests in zip(free, found, strict=True):
                consider(at, rules[at]._replace(tests=tests or rules[at].tests))
        for at in reversed(range(len(rules) - 1)):
            if not (self.vocabulary.keeps_own and rules[at].own):
                consider(at)
        return rules

    def grown(self, rules: RuleList, additions: int | None = None) -> list[RuleList]:
        """Ever better lists, from this one on."""
        found = [self._mended(rules)]
        for _ in range(additions or self.most + 2):
            if size_of(longer := self._extended(found[-1])) > self.most:
                break
            if self.merit(longer := self._mended(longer)) <= self.merit(found[-1]):
                break
            found.append(longer)
        return found

    def from_each_start(self) -> list[RuleList]:
        """The lists that grow from the expert's rules, and from nothing."""
        own = own_rules(self.vocabulary)
        if self.vocabulary.keeps_own:
            return self.grown(own)
        edited = self.grown(own, _FEW_EDITS) if 0 < size_of(own) <= self.most else []
        return [*edited, *self.grown((LEFT_TO_USUAL,))]
