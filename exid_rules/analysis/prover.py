"""Asks z3 for a state, and believes it only when the real evaluator agrees."""

from collections.abc import Callable, Iterable
from enum import Enum
from fractions import Fraction

import numpy as np
import z3

from exid_rules.backends.z3_terms import FALSE, Formula, Space, rational
from exid_rules.core.arrays import Floats, Mask
from exid_rules.semantics.numbers import LARGEST_REAL, below
from exid_rules.semantics.schema import Feature, Schema

Confirm = Callable[[Floats], Mask]

SECONDS_PER_QUESTION = 2.0
_LEAST_SECONDS = 0.1
# The later attempts leave part of the range out, so they can find a state but prove nothing.
_ATTEMPTS, _EXACT_ATTEMPTS = 7, 3
_NEIGHBOURS = 256
_LARGEST = Fraction(LARGEST_REAL)


class NoState(Enum):
    IMPOSSIBLE = "there is no such state"
    UNDECIDED = "the solver could not decide"


def _limit(solver: z3.Solver, seconds: float) -> None:
    # z3 takes 32 bits of milliseconds, and by default turns Ctrl-C into an answer of "unknown".
    solver.set(timeout=round(min(max(1, seconds * 1000), 2**31)), ctrl_c=False)


class Prover:
    def __init__(
        self,
        schema: Schema,
        space: Space,
        ranged: Iterable[Feature] | None = None,
        seconds: float = SECONDS_PER_QUESTION,
    ) -> None:
        """Questions are about states in range: for all features, or for the `ranged` ones."""
        self.schema = schema
        self.space = space
        self.ranged = list(schema.features if ranged is None else ranged)
        self.solver = self._answering = z3.SimpleSolver()
        self._limit_to(seconds)
        self.solver.add([space.in_range(feature) for feature in self.ranged])

    def _limit_to(self, seconds: float) -> None:
        self.seconds = seconds
        _limit(self.solver, seconds)

    def assume(self, formula: Formula) -> None:
        """For every later question."""
        self.solver.add(formula)

    def _check(self, *formulas: Formula) -> NoState | None:
        if any(formula is FALSE for formula in formulas):
            return NoState.IMPOSSIBLE
        self._answering = self.solver
        verdict = self.solver.check(*formulas)
        if verdict == z3.unknown and "incomplete" in self.solver.reason_unknown():
            # A solver with no history may use z3's complete method for products and quotients.
            self._answering = z3.Solver()
            _limit(self._answering, self.seconds)
            self._answering.add(self.solver.assertions(), *formulas)
            verdict = self._answering.check()
        if verdict == z3.unknown:
            # One hard condition makes many hard questions, which must not all get the full time.
            self._limit_to(max(self.seconds / 2, min(self.seconds, _LEAST_SECONDS)))
            return NoState.UNDECIDED
        return NoState.IMPOSSIBLE if verdict == z3.unsat else None

    def rules_out(self, formula: Formula) -> bool:
        return self._check(formula) is NoState.IMPOSSIBLE

    def propose(self, formula: Formula) -> Floats | NoState:
        """A state that is the caller's to confirm."""
        return self._check(formula) or self._rounded(self._answering.model())

    def find(self, formula: Formula, confirm: Confirm) -> Floats | NoState:
        """A state in which `formula` holds and that `confirm` accepts."""
        assumed = [formula]
        for attempt in range(_ATTEMPTS):
            if failure := self._check(*assumed):
                return NoState.UNDECIDED if len(assumed) > 1 else failure
            candidates = self._around(self._rounded(self._answering.model()), attempt)
            if (accepted := confirm(candidates)).any():
                state: Floats = candidates[accepted.argmax()]
                return state
            self._close_gaps_above(candidates[0])
            if attempt >= _EXACT_ATTEMPTS:
                assumed.append(self._away_from(candidates[0]))
        return NoState.UNDECIDED

    def _rounded(self, model: z3.ModelRef) -> Floats:
        state = np.zeros(self.schema.size, np.float32)
        for feature in self.schema.features:
            value = model.eval(self.space.variables[feature.name], model_completion=True)
            exact = (value.approx(30) if z3.is_algebraic_value(value) else value).as_fraction()
            nearest = np.float32(float(max(-_LARGEST, min(exact, _LARGEST))))
            state[feature.index] = below(nearest) if Fraction(float(nearest)) > exact else nearest
        return state

    def _around(self, state: Floats, seed: int) -> Floats:
        """The state, then neighbours: a solution on the edge of a sum may round to outside it."""
        rng = np.random.default_rng(seed)
        candidates = np.tile(state, (_NEIGHBOURS, 1))
        reach = np.concatenate([[0], np.geomspace(1e-8, 0.3, _NEIGHBOURS - 1)])
        for feature in self.ranged:
            if feature.kind == "real" and not feature.values:
                value = float(state[feature.index])
                low, high = feature.extent if feature.range else (-LARGEST_REAL, LARGEST_REAL)
                width = high - low if feature.range else abs(value) + 1
                moves = width * reach * rng.integers(-1, 2, _NEIGHBOURS)
                candidates[:, feature.index] = np.clip(value + moves, low, high)
        return candidates

    def _close_gaps_above(self, state: Floats) -> None:
        """The solver may have used a real number between two float32s, which no state can hold."""
        for feature in self.schema.features:
            if feature.kind == "real":
                value, variable = state[feature.index], self.space.variables[feature.name]
                self.assume(
                    z3.Or(variable <= rational(value), self.space.test(feature.name, ">", value))
                )

    def _away_from(self, state: Floats) -> Formula:
        moved = []
        for feature in self.ranged:
            variable, value = self.space.variables[feature.name], float(state[feature.index])
            room = 1e-3 * (feature.range[1] - feature.range[0]) if feature.range else 0
            moved += [variable < rational(value - room), variable > rational(value + room)]
        return z3.Or(moved)
