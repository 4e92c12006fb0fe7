"""Draws states: uniformly over the ranges, or aimed at each rule so that small ones get a share."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.intervals import draw_values, range_box, rule_boxes
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.semantics.program import Program
from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.text import NOWHERE

_REJECTION_ROUNDS = 4
_FEWEST_TRIES = 20_000
# The solver and the walk are slow, so they are spent on this many rules at the most.
_MOST_SOLVED_RULES = 50
_SWEEPS = 3
_MOST_SHRINKS = 60


def require_ranges(program: Program) -> None:
    report = Report(program.source)
    for feature in program.schema.features:
        if feature.lacks_range:
            kind = ": integer" if feature.kind == "integer" else ""
            line = f"`state {feature.name}{kind} in [LOWEST, HIGHEST]`"
            if feature.name.startswith("previous("):
                line = f"`state earlier{kind} = {feature.name} in [LOWEST, HIGHEST] else 0`"
            report.add(
                "missing-range",
                program.declared.get(feature.name, NOWHERE),
                f"`{feature.name}` has no range, and there is no log to take one from",
                f"Write {line}.",
            )
    report.raise_errors()


class Sampler:
    def __init__(
        self, evaluator: Evaluator, rng: np.random.Generator, background: Floats | None = None
    ) -> None:
        """Unnamed entries are copied from random rows of `background`, or else are 0."""
        require_ranges(evaluator.program)
        self.evaluator = evaluator
        self.schema = evaluator.program.schema
        self.rng = rng
        self.background = background

    def uniform(self, count: int) -> Floats:
        return self._within(range_box(self.schema)[None], np.zeros(count, int))

    def _within(self, boxes: NDArray[np.float64], which: Ints) -> Floats:
        """For each entry of `which`, a state in that one of the (2, entries) `boxes`."""
        states = np.zeros((len(which), self.schema.size), np.float32)
        if self.background is not None and self.schema.is_partly_named:
            states = self.background[self.rng.integers(len(self.background), size=len(which))]
        for feature in self.schema.features:
            low, high = boxes[which, :, feature.index].T
            states[:, feature.index] = draw_values(feature, low, high, self.rng)
        return states

    def _decided_by(self, states: Floats, rules: Ints | int) -> Mask:
        trace = self.evaluator.trace(states)
        return (trace.decision.rule == rules) & trace.sound

    def per_rule(self, count: int) -> tuple[Floats, Ints]:
        """`count` states that each rule decides, and the rules' numbers.

        A rule for which no state is found gets none. States are uniform within their rule, unless
        it fills too little of its own box: then a short random walk spreads the few that are found.
        """
        ends, holds_states = rule_boxes(self.evaluator.program)
        possible = np.flatnonzero(holds_states)
        states, rules = self._by_rejection(ends, possible, count)
        found = np.bincount(rules, minlength=len(ends))
        if len(scarce := possible[found[possible] < count][:_MOST_SOLVED_RULES]):
            starts = {int(n): states[rules == n] for n in scarce if found[n]}
            starts |= self._solved([int(n) for n in scarce if not found[n]])
            if starts:
                walkers = np.repeat(list(starts), count)
                picks = [rows[self.rng.integers(len(rows), size=count)] for rows in starts.values()]
                kept = ~np.isin(rules, scarce)
                states = np.concatenate([states[kept], self._walk(np.vstack(picks), walkers, ends)])
                rules = np.concatenate([rules[kept], walkers])
        order = self.rng.permutation(len(rules))
        return states[order], rules[order]

    def _by_rejection(
        self, ends: NDArray[np.float64], wanting: Ints, count: int
    ) -> tuple[Floats, Ints]:
        states, rules = np.zeros((0, self.schema.size), np.float32), np.zeros(0, int)
        tries = max(2 * count * len(wanting), _FEWEST_TRIES)
        for _ in range(_REJECTION_ROUNDS):
            if not len(wanting):
                break
            aims = np.resize(wanting, tries)
            drawn = self._within(ends, aims)
            hit = self._decided_by(drawn, aims)
            states, rules = np.vstack([states, drawn[hit]]), np.concatenate([rules, aims[hit]])
            order = rules.argsort(kind="stable")
            kept = order[np.arange(len(order)) - rules[order].searchsorted(rules[order]) < count]
            states, rules = states[kept], rules[kept]
            wanting = wanting[np.bincount(rules, minlength=len(ends))[wanting] < count]
        return states, rules

    def _solved(self, numbers: list[int]) -> dict[int, Floats]:
        if not numbers:
            return {}
        from exid_rules.analysis.prover import NoState, Prover
        from exid_rules.backends.z3_rules import Encoding

        program = self.evaluator.program
        encoding = Encoding(program)
        prover = Prover(self.schema, encoding.space)
        named = [feature.index for feature in self.schema.features]
        solved = {}
        for number in numbers:
            formula = encoding.decides(program.rules[number - 1])
            state = prover.find(formula, partial(self._decided_by, rules=number))
            if not isinstance(state, NoState):
                solved[number] = self.uniform(64)
                solved[number][:, named] = state[named]
        return solved

    def _walk(self, states: Floats, rules: Ints, ends: NDArray[np.float64]) -> Floats:
        """Slice sampling, a feature at a time: each miss shrinks the interval toward the state."""
        for feature in self.schema.features * _SWEEPS:
            index, moving = feature.index, np.arange(len(states))
            low, high = ends[rules, :, index].T
            for _ in range(_MOST_SHRINKS):
                moved = states[moving]
                moved[:, index] = draw_values(feature, low[moving], high[moving], self.rng)
                inside = self._decided_by(moved, rules[moving])
                states[moving[inside]] = moved[inside]
                moving, missed = moving[~inside], moved[~inside, index]
                if not len(moving):
                    break
                under = missed < states[moving, index]
                low[moving[under]], high[moving[~under]] = missed[under], missed[~under]
        return states
