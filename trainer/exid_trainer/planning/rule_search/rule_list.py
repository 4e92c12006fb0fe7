"""A decision list over a `Vocabulary`: its text, and its decisions for many lists at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.authoring.rewrite.draft import Draft
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.semantics.actions import USUAL
from exid_rules.semantics.numbers import shortest
from exid_trainer.evaluation.practice import Practice
from exid_trainer.evaluation.rollouts import Players
from exid_trainer.planning.rule_search.vocabulary import ONE, Column, OwnRules, Vocabulary

# Each column with its weight, the constant first. A named action is its position, as a constant.
Formula = tuple[tuple[int, float], ...]
# One for each component of the action, or none for `usual`.
Advice = tuple[Formula, ...]
# What a rule asks of its reader beyond its first name, in rules: for each further name.
_NAME = 0.3
# The expert already knows their own rules.
_OWN = 0.5


class Test(NamedTuple):
    column: int
    is_above: bool
    """`column >= cut`, or else `column < cut`."""
    cut: float


class Rule(NamedTuple):
    tests: tuple[Test, ...]
    advice: Advice
    own: OwnRules | None = None
    """The expert's statement, which is kept or dropped whole."""

    @property
    def size(self) -> int:
        """A last `usual` need not be written."""
        return self.own.size if self.own else int(bool(self.tests or self.advice))


# The last rule has no tests.
RuleList = tuple[Rule, ...]
LEFT_TO_USUAL = Rule((), ())


def own_rules(vocabulary: Vocabulary) -> RuleList:
    def rule(own: OwnRules) -> Rule:
        return Rule((Test(own.matches, True, 0.5),), tuple(((at, 1.0),) for at in own.advises), own)

    return *map(rule, vocabulary.own), LEFT_TO_USUAL


def size_of(rules: RuleList) -> int:
    return sum(rule.size for rule in rules)


def burden(rules: Sequence[Rule], vocabulary: Vocabulary) -> float:
    """How much there is to read, in plain rules."""
    total = 0.0
    for rule in rules:
        names = sum(vocabulary.columns[test.column].names for test in rule.tests)
        names += sum(len(formula) - 1 for formula in rule.advice)
        total += _OWN * rule.size if rule.own else rule.size + _NAME * (names - bool(rule.tests))
    return total


def draft_of(rules: RuleList, vocabulary: Vocabulary, start: Draft) -> Draft:
    def line(rule: Rule) -> int | str:
        if rule.own:
            return rule.own.position
        runs = groupby(sorted(rule.tests), lambda test: test.column)
        tests = [_test(vocabulary.columns[column], [*own]) for column, own in runs]
        start = f"if {' and '.join(tests)}" if tests else "otherwise"
        return f"{start} -> {_advice(rule.advice, vocabulary)}"

    return replace(start, advice=tuple(line(rule) for rule in rules if rule.size))


def _test(column: Column, tests: list[Test]) -> str:
    if column.opposite:
        return column.text if tests[0].is_above else column.opposite
    low = max((test.cut for test in tests if test.is_above), default=None)
    high = min((test.cut for test in tests if not test.is_above), default=None)
    if high is None:
        return f"{column.text} >= {shortest(low or 0)}"
    if column.is_whole and low == high - 1:
        return f"{column.text} == {shortest(high - 1)}"
    return ("" if low is None else f"{shortest(low)} <= ") + f"{column.text} < {shortest(high)}"


def _advice(advice: Advice, vocabulary: Vocabulary) -> str:
    space = vocabulary.rules.space
    if not advice:
        return USUAL
    if not space.is_numeric:
        return space.names[int(advice[0][0][1])]
    sums = ("".join(_terms(formula, vocabulary)).removeprefix(" + ") or "0" for formula in advice)
    values = (f"-{text[3:]}" if text.startswith(" - ") else text for text in sums)
    return ", ".join(f"{name} = {text}" for name, text in zip(space.names, values, strict=True))


def _terms(formula: Formula, vocabulary: Vocabulary) -> Iterator[str]:
    for at, weight in sorted(formula, key=lambda term: term[1] < 0):
        size, name = shortest(abs(weight)), vocabulary.columns[at].text
        text = size if at == ONE else name if size == "1" else f"{size} * {name}"
        yield f" {'-' if weight < 0 else '+'} {text}" if weight else ""


def players_of(lists: Sequence[RuleList], vocabulary: Vocabulary, practice: Practice) -> Players:
    """The lists as padded arrays, so that a step costs little more for fifty than for one."""
    rule_set, space = vocabulary.rules, vocabulary.rules.space
    rules = [rule for each in lists for rule in each]
    formulas = [formula for rule in rules for formula in rule.advice]
    read = {test.column for r in rules for test in r.tests} | {c for f in formulas for c, _ in f}
    places = {column: place for place, column in enumerate(sorted(read | {ONE}))}
    shape = len(lists), max(map(len, lists))
    tested = np.zeros((*shape, max(1, *(len(rule.tests) for rule in rules))), int)
    low, high = (np.full((*tested.shape, 1), end, np.float32) for end in (-np.inf, np.inf))
    summed = np.zeros((*shape, len(space.variables), max(map(len, formulas), default=1)), int)
    weights = np.zeros(summed.shape, np.float32)
    for player, each in enumerate(lists):
        for at, rule in enumerate(each):
            for slot, test in enumerate(rule.tests):
                tested[player, at, slot] = places[test.column]
                (low if test.is_above else high)[player, at, slot] = test.cut
            weights[player, at] = 0 if rule.advice else np.nan
            for part, formula in enumerate(rule.advice):
                for slot, (column, weight) in enumerate(formula):
                    summed[player, at, part, slot] = places[column]
                    weights[player, at, part, slot] = weight
    players = np.arange(len(lists))[:, None]

    def choose(states: Floats, _: Ints) -> tuple[NDArray[Any], Mask]:
        members, count, runs, size = states.shape
        flat = states.swapaxes(0, 1).reshape(-1, size)
        values = vocabulary.values(flat, places).reshape(len(places), count, -1)
        seen = values[tested, players[..., None]]
        first = ((seen >= low) & (seen < high)).all(axis=2).argmax(axis=1)
        rows = np.arange(members * runs)[:, None, None]
        terms = values[summed[players, first], players[..., None, None], rows]
        advice = (terms * weights[players, first]).sum(axis=3).reshape(len(flat), -1)
        decision = rule_set.evaluator.trace(flat, True).decision
        defers, advice = np.isnan(advice).any(axis=1), np.nan_to_num(advice)
        if space.is_numeric:
            actions = np.nan_to_num(space.nearest(decision, advice))
        else:
            defers |= decision.excludes(actions := advice[:, 0].astype(np.int64))
        return (
            actions.reshape(count, members, runs, *actions.shape[1:]).swapaxes(0, 1).copy(),
            defers.reshape(count, members, runs).swapaxes(0, 1),
        )

    return Players(len(lists), choose, practice)
