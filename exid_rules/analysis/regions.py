"""Describes where the rules are silent, as conditions that a rule could be written with.

A region starts as the cell around one uncovered state. Each of its sides then moves out in turn,
from threshold to threshold, for as long as no covered state can come in.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exid_rules.analysis.partition import Cuts
from exid_rules.analysis.prover import NoState, Prover
from exid_rules.analysis.search import Found, Search, States
from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.z3_rules import Encoding
from exid_rules.backends.z3_terms import all_of, any_of, negation
from exid_rules.core.arrays import Floats, Mask
from exid_rules.semantics import terms as t
from exid_rules.semantics.numbers import below, shortest
from exid_rules.semantics.printer import show_conjunction
from exid_rules.semantics.schema import Feature


@dataclass(frozen=True)
class Region:
    condition: t.AllOf
    example: Floats
    share: float

    @property
    def text(self) -> str:
        return show_conjunction([x for x in self.condition.parts if isinstance(x, t.Compare)])


@dataclass(frozen=True)
class _Side:
    """Ever weaker tests of one feature. One step past the last is no test at all."""

    feature: Feature
    is_upper: bool
    cuts: Sequence[float]

    def __len__(self) -> int:
        return len(self.cuts)

    def __getitem__(self, step: int) -> t.Compare:
        cut = np.float32(self.cuts[step])
        if self.feature.kind != "real":
            operator, cut = ("<=", cut - 1) if self.is_upper else (">=", cut)
        elif len(shortest(below(cut))) < len(shortest(cut)) or below(cut) == 0:
            operator, cut = "<=" if self.is_upper else ">", below(cut)
        else:
            operator = "<" if self.is_upper else ">="
        return t.Compare(operator, t.Input(self.feature), t.Constant(cut))


class Gaps:
    def __init__(
        self, search: Search, evaluator: Evaluator, encoding: Encoding, lines: Sequence[t.Node] = ()
    ) -> None:
        """`lines` are more thresholds that a side may stop at. `search` must know them too."""
        self.search = search
        self.evaluator = evaluator
        self.encoding = encoding
        self.cuts = Cuts.of([*evaluator.program.deciding_nodes, *lines])

    def is_uncovered(self, states: States) -> Mask:
        """A rule that says `usual` leaves no gap: its author has thought of those states."""
        trace = states.trace(self.evaluator)
        return (trace.decision.rule == 0) & trace.sound

    def outside(self, regions: Sequence[Region]) -> Found:
        """An uncovered state in none of the regions."""
        known, encoding = t.AnyOf(tuple(region.condition for region in regions)), self.encoding
        return self.search.find(
            lambda states: self.is_uncovered(states) & ~states.comes_out(known),
            lambda: all_of(
                [encoding.sound, negation(any_of([encoding.decided, encoding.holds(known)]))]
            ),
        )

    def regions(self, most: int) -> tuple[list[Region], Found]:
        """Up to `most` regions, the largest first, and an uncovered state that they leave out."""
        regions: list[Region] = []
        while not isinstance(seed := self.outside(regions), NoState) and len(regions) < most:
            if (region := self.grown(seed)) is None:
                break
            regions.append(region)
        return sorted(regions, key=lambda region: -region.share), seed

    @cached_property
    def _answered(self) -> States:
        return States(self.search.pool.values[~self.is_uncovered(self.search.pool)])

    @cached_property
    def _prover(self) -> Prover:
        prover = self.search.new_prover()
        prover.assume(any_of([self.encoding.decided, negation(self.encoding.sound)]))
        return prover

    def grown(self, seed: Floats, avoided: States | None = None) -> Region | None:
        """A region around `seed` that holds no `avoided` state, if there is one."""
        sides = list(self._sides(seed))
        tests: list[t.Compare | None] = [side[0] for side in sides]

        def is_free(tests: Sequence[t.Compare | None]) -> bool:
            region = t.AllOf(tuple(filter(None, tests)))
            if any(s.comes_out(region).any() for s in (avoided, self._answered) if s):
                return False
            return self.search.is_exhaustive or self._prover.rules_out(self.encoding.holds(region))

        if not is_free(tests):
            return None
        # Each side's place, and its stride, which doubles until a move fails and then halves.
        moving = dict.fromkeys(reversed(range(len(sides))), (0, 1, True))
        while moving:
            for at, (place, stride, rising) in list(moving.items()):
                end = len(sides[at])
                step = min(place + stride, end)
                moved = [*tests[:at], sides[at][step] if step < end else None, *tests[at + 1 :]]
                if fits := is_free(moved):
                    tests, place = moved, step
                rising = rising and fits
                moving[at] = place, 2 * stride if rising else stride // 2, rising
                if place == end or not moving[at][1]:
                    del moving[at]
        condition = t.AllOf(tuple(filter(None, tests)))
        example = self.search.rounded(seed, lambda states: states.comes_out(condition))
        example = example if self.is_uncovered(States(example[None]))[0] else seed
        return Region(condition, example, self.search.share(self.search.pool.comes_out(condition)))

    def _sides(self, seed: Floats) -> Iterator[_Side | list[t.Compare]]:
        """Arithmetic comes last: it is dropped first, and may need the others to guard it."""
        for feature in self.search.schema.features:
            value = seed[feature.index]
            for code in (label.code for label in feature.categories if label.code != value):
                yield [t.Compare("!=", t.Input(feature), t.Constant(np.float32(code)))]
            cuts = [] if feature.categories else self.cuts.starts(feature)[1:].tolist()
            lower = _Side(feature, False, [cut for cut in reversed(cuts) if cut <= value])
            yield from filter(len, [lower, _Side(feature, True, cuts[len(lower) :])])
        state = States(seed[None])
        for test in self.cuts.calculations:
            opposite = t.Compare(t.OPPOSITE[test.operator], test.left, test.right)
            yield from ([each] for each in (test, opposite) if state.comes_out(each)[0])
