"""Asks z3 for a state, and believes it only when the real evaluator agrees."""

from collections.abc import Callable, Iterable
from enum import Enum
from fractions import Fraction

import numpy as np
import z3

from exid_rules.analysis.encoding import Formula, Space, rational
from exid_rules.evaluator import Floats, Mask
from exid_rules.language.numbers import below
from exid_rules.language.schema import Feature, Schema

Confirm = Callable[[Floats], Mask]

SECONDS_PER_QUESTION = 2.0
_ATTEMPTS = 4
_NEIGHBOURS = 256
_LARGEST = Fraction(float(np.finfo(np.float32).max))


class NoState(Enum):
    IMPOSSIBLE = "there is no such state"
    UNDECIDED = "the solver could not decide"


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
        self.solver = z3.SimpleSolver()
        self.solver.set(timeout=max(1, round(seconds * 1000)))
        self.solver.add([space.in_range(feature) for feature in self.ranged])

    def find(self, formula: Formula, confirm: Confirm) -> Floats | NoState:
        """A state in which `formula` holds and that `confirm` accepts."""
        assumed = [formula]
        for attempt in range(_ATTEMPTS):
            verdict = self.solver.check(*assumed)
            if verdict != z3.sat:
                proved = verdict == z3.unsat and not attempt
                return NoState.IMPOSSIBLE if proved else NoState.UNDECIDED
            candidates = self._around(self._rounded(self.solver.model()), attempt)
            if (accepted := confirm(candidates)).any():
                state: Floats = candidates[accepted.argmax()]
                return state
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
            if feature.kind == "real" and feature.range:
                low, high = feature.extent
                moves = (high - low) * reach * rng.integers(-1, 2, _NEIGHBOURS)
                candidates[:, feature.index] = np.clip(state[feature.index] + moves, low, high)
        return candidates

    def _away_from(self, state: Floats) -> Formula:
        moved = []
        for feature in self.ranged:
            variable, value = self.space.variables[feature.name], float(state[feature.index])
            room = 1e-3 * (feature.range[1] - feature.range[0]) if feature.range else 0
            moved += [variable < rational(value - room), variable > rational(value + room)]
        return z3.Or(moved)

    def simplified(self, state: Floats, confirm: Confirm) -> Floats:
        """The same example in rounder numbers, as far as `confirm` still accepts it."""
        for feature in self.ranged:
            if feature.kind not in {"real", "integer"} or feature.range is None:
                continue
            values = _round_numbers(feature, float(state[feature.index]))
            candidates = np.tile(state, (len(values), 1))
            candidates[:, feature.index] = values
            state = candidates[confirm(candidates).argmax()]
        return state


def _round_numbers(feature: Feature, value: float) -> list[float]:
    """Numbers in range near `value`, the roundest first and `value` itself last."""
    low, high = feature.extent
    coarsest = -int(np.log10(max(abs(low), abs(high), 1e-30))) - 1
    finest = 0 if feature.kind == "integer" else coarsest + 8
    near = [
        round(value + shift * 10.0**-digits, digits)
        for digits in range(coarsest, finest + 1)
        for shift in (0, 1, -1)
    ]
    return [*(number for number in near if low <= np.float32(number) <= high), value]
