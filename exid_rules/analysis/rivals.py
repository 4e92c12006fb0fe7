"""Finds the earlier rules that take states which a later rule matches too."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from exid_rules.analysis.advice import advise_unlike, asked, unlike
from exid_rules.analysis.prover import NoState
from exid_rules.analysis.round_numbers import all_in_round_numbers
from exid_rules.analysis.search import Search, States
from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.intervals import rule_boxes
from exid_rules.backends.z3_rules import Encoding
from exid_rules.backends.z3_terms import FALSE, Formula, all_of, any_of, negation
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t

MOST_RIVALS = 3


@dataclass
class Rivals:
    states: dict[int, Floats] = field(default_factory=dict)
    """By the number of the rule that takes it: one state, for up to `MOST_RIVALS` rules."""
    has_more: bool = False
    is_undecided: bool = False

    def add(self, number: int, state: Floats) -> None:
        self.has_more = len(self.states) == MOST_RIVALS
        if not self.has_more:
            self.states[number] = state


class Place(NamedTuple):
    """Where a rule stands in the tree."""

    written: t.Condition
    """Its own condition and those of the blocks around it, without what `else` adds."""
    competitors: tuple[range, ...]
    """The earlier rules that it is no `else` or `otherwise` to."""


def places_in(program: p.Program) -> dict[int, Place]:
    places: dict[int, Place] = {}

    def descend(tree: p.Tree, around: tuple[t.Condition, ...], outer: tuple[range, ...]) -> None:
        first = len(places) + 1
        for branch in tree:
            earlier = (*outer, range(first, len(places) + 1)) if branch[0].condition else outer
            for arm in branch:
                conditions = (*around, arm.condition) if arm.condition else around
                if isinstance(arm.body, p.Rule):
                    places[arm.body.number] = Place(t.AllOf(conditions), earlier)
                else:
                    descend(arm.body, conditions, earlier)

    descend(program.tree, (), ())
    return places


def _paths(tree: p.Tree, states: States, inside: Mask) -> Iterator[Mask]:
    """For each rule, where it would match if there were no earlier rules."""
    for branch in tree:
        reached = inside
        for arm in branch:
            taken = reached & states.comes_out(arm.condition) if arm.condition else reached
            yield from [taken] if isinstance(arm.body, p.Rule) else _paths(arm.body, states, taken)
            if arm is not branch[-1]:
                reached = reached ^ taken


class Contest:
    def __init__(self, search: Search, evaluator: Evaluator, encoding: Encoding) -> None:
        self.search = search
        self.evaluator = evaluator
        self.encoding = encoding
        self.program = evaluator.program
        self.places = places_in(self.program)

    def hiders(self, numbers: Sequence[int]) -> dict[int, Rivals]:
        """For rules that never decide: what matches first where their written conditions hold.

        A rule is among its own rivals if it matches first, and the limits remove its advice.
        """

        def taken(states: States, wanted: Sequence[int]) -> Iterator[tuple[int, Mask]]:
            trace = states.trace(self.evaluator)
            matches = trace.sound & (trace.matched > 0)
            for n in wanted:
                yield n, states.comes_out(self.places[n].written) & matches & (trace.matched <= n)

        def another(number: int, known: Rivals) -> Formula:
            paths = self.encoding.paths
            rest = [
                self.encoding.comes_out(self.places[number].written, True),
                *(negation(paths[n - 1]) for n in known.states),
            ]
            # The short question is far cheaper, and usually settles it.
            if self.search.prover.rules_out(all_of(rest)):
                return FALSE
            return all_of([*rest, any_of(paths[:number]), self.encoding.sound])

        return self._gather(numbers, taken, another)

    def overlaps(self, numbers: Sequence[int], matching: Sequence[int]) -> dict[int, Rivals]:
        """The competitors that take a rule's states with other advice.

        `matching` has every rule that can be the first to match.
        """
        rules, (ends, _) = self.program.rules, rule_boxes(self.program)
        passing = [rule for rule in rules if rule.advice.passed]
        can_match = np.isin(np.arange(len(ends)), matching)

        def competitors(number: int) -> Mask:
            mask = np.zeros(len(ends), bool)
            for numbers in self.places[number].competitors:
                mask[numbers.start : numbers.stop] = True
            # One that passes on all that this rule sets takes nothing from it.
            advice = rules[number - 1].advice
            own = {at for at, _ in advice.settings if at not in advice.passed}
            mask[[each.number for each in passing if own <= {*each.advice.passed}]] = False
            return mask

        def taken(states: States, wanted: Sequence[int]) -> Iterator[tuple[int, Mask]]:
            trace, chosen = states.trace(self.evaluator), set(wanted)
            takers = trace.matched.astype(np.intp)
            for number, path in enumerate(_paths(self.program.tree, states, trace.sound), 1):
                if number in chosen:
                    yield number, path & competitors(number)[takers]

        def disagrees(states: States, rows: Ints, owners: Ints) -> Mask:
            decision = states.trace(self.evaluator).decision.take(rows)
            own = asked(self.evaluator, states.values[rows], owners)
            return unlike(self.evaluator.program.space.limited(own, decision), decision.actions)

        def another(number: int, known: Rivals) -> Formula:
            low, high = ends[number]
            meets = ((ends[:, 0] <= high) & (ends[:, 1] >= low)).all(axis=1)
            rule, formula = rules[number - 1], FALSE
            # No other rule can match first on this one's path.
            for other in np.flatnonzero(meets & can_match & competitors(number))[::-1].tolist():
                path = self.encoding.paths[other - 1]
                is_new = other not in known.states
                counts = advise_unlike(self.encoding, rule, rules[other - 1]) if is_new else FALSE
                if formula is not FALSE or counts is not FALSE:
                    formula = any_of([all_of([path, counts]), all_of([negation(path), formula])])
            return all_of([self.encoding.paths[number - 1], formula, self.encoding.sound])

        return self._gather(numbers, taken, another, disagrees)

    def _gather(
        self,
        numbers: Sequence[int],
        taken: Callable[[States, Sequence[int]], Iterator[tuple[int, Mask]]],
        another: Callable[[int, Rivals], Formula],
        counts: Callable[[States, Ints, Ints], Mask] | None = None,
    ) -> dict[int, Rivals]:
        """`taken` says where each rule has a rival, `counts` which of those rows count, and
        `another` asks the solver for a rival that is not yet known."""
        search, rivals = self.search, {number: Rivals() for number in numbers}

        def takers(states: States) -> Ints:
            return states.trace(self.evaluator).matched

        def confirm(states: States, owners: Ints) -> Mask:
            fits = np.zeros(len(states), bool)
            for number, mask in taken(states, np.unique(owners).tolist()):
                fits |= mask & (owners == number)
            return fits & counts(states, np.arange(len(states)), owners) if counts else fits

        for number, mask in taken(search.pool, numbers):
            rows = np.flatnonzero(mask)
            rows = rows[counts(search.pool, rows, np.full(len(rows), number))] if counts else rows
            seen = takers(search.pool)[rows]
            for taker in np.flatnonzero(np.bincount(seen))[: MOST_RIVALS + 1].tolist():
                rivals[number].add(taker, search.pool.values[rows[(seen == taker).argmax()]])

        unsettled = [] if search.is_exhaustive else numbers
        while unsettled := [n for n in unsettled if not rivals[n].has_more]:
            questions = ((number, another(number, rivals[number])) for number in unsettled)
            answers, unsettled = search.solve_each(search.prover, questions, confirm), []
            found = {n: state for n, state in answers.items() if not isinstance(state, NoState)}
            for number, answer in answers.items():
                rivals[number].is_undecided = answer is NoState.UNDECIDED
            first = takers(States(np.array([*found.values()]))).tolist() if found else []
            for (number, state), taker in zip(found.items(), first, strict=True):
                # Rounding can move a state to a rule that is already known.
                rivals[number].is_undecided = taker in rivals[number].states
                if not rivals[number].is_undecided:
                    rivals[number].add(taker, state)
                    unsettled.append(number)

        if pairs := [(number, taker) for number in numbers for taker in rivals[number].states]:
            owners, wanted = np.array(pairs).T

            def accepts(values: Floats, rows: Ints) -> Mask:
                states = States(values)
                return confirm(states, owners[rows]) & (takers(states) == wanted[rows])

            states = np.array([rivals[number].states[taker] for number, taker in pairs])
            rounded = all_in_round_numbers(self.program.deciding_features, states, accepts)
            for (number, taker), state in zip(pairs, rounded, strict=True):
                rivals[number].states[taker] = state
        return rivals
