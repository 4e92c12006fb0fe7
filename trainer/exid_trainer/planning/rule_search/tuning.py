"""Moves a list's thresholds and constants to round neighbours, and drops rules, by rollouts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.semantics.numbers import on_step
from exid_trainer.planning.rule_search.growth import Growth
from exid_trainer.planning.rule_search.rule_list import Rule, RuleList

_DROPPED = -1


class _Change(NamedTuple):
    rule: int
    slot: int
    """Among its tests, and then its formulas."""
    part: Any = None


def tuned(
    rules: RuleList, reach: int, growth: Growth, merits: Callable[[Sequence[RuleList]], Doubles]
) -> RuleList:
    """Tries each small change alone. Fresh luck then says how many of the best to make."""
    changes = [*_changes(rules, reach, growth)]
    if not changes:
        return rules
    totals = merits([rules, *(_changed(rules, [each]) for each in changes)])
    gains = totals[1:] - totals[0]
    lows = gains.mean(axis=1) - 0.5 * gains.std(axis=1) / np.sqrt(gains.shape[1])
    best: dict[tuple[int, int], _Change] = {}
    for at in np.argsort(-lows)[: np.count_nonzero(lows > 0)]:
        best.setdefault(changes[at][:2], changes[at])
    lists = [_changed(rules, [*best.values()][:count]) for count in range(len(best) + 1)]
    return lists[merits(lists).mean(axis=1).argmax()] if best else rules


def _changes(rules: RuleList, reach: int, growth: Growth) -> Iterator[_Change]:
    vocabulary = growth.vocabulary
    for at, rule in enumerate(rules):
        if rule.tests and not (rule.own and vocabulary.keeps_own):
            yield _Change(at, _DROPPED)
        for way in () if rule.own else (-1, 1):
            for slot, test in enumerate(rule.tests):
                column, step = vocabulary.columns[test.column], vocabulary.step(test.column)
                # For a count of few values, one is already a long way.
                steps = way if column.is_whole and step == 1 else way * reach
                if not column.opposite:
                    cut = on_step(test.cut + steps * step, step)
                    yield _Change(at, slot, test._replace(cut=cut))
            for slot, formulas in enumerate(growth.formulas if rule.advice else ()):
                moved = formulas.shifted(rule.advice[slot], way * reach)
                yield _Change(at, len(rule.tests) + slot, moved)


def _changed(rules: RuleList, changes: Sequence[_Change]) -> RuleList:
    new = {(at, slot): part for at, slot, part in changes}

    def changed(at: int, rule: Rule) -> Rule:
        parts = [new.get((at, slot), own) for slot, own in enumerate((*rule.tests, *rule.advice))]
        return Rule(tuple(parts[: len(rule.tests)]), tuple(parts[len(rule.tests) :]), rule.own)

    return tuple(changed(at, rule) for at, rule in enumerate(rules) if (at, _DROPPED) not in new)
