"""Answers "is there a state in range such that ...?".

A pool of states is tried first. Where the thresholds cut the ranges into few enough cells, the pool
holds one state from each, and settles every question exactly. Otherwise it is a sample, and what it
leaves open goes to z3.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.analysis.partition import Cuts, Doubles
from exid_rules.analysis.prover import SECONDS_PER_QUESTION, NoState, Prover
from exid_rules.analysis.round_numbers import in_round_numbers
from exid_rules.backends.batch import Frame
from exid_rules.backends.evaluator import Evaluator, Trace
from exid_rules.backends.intervals import draw_values, range_box, rule_boxes
from exid_rules.backends.z3_terms import Formula, Space
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.core.decimals import widened
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t

MOST_CELLS = 100_000
UNIFORM_STATES = 20_000
_AIMED_STATES = 16_000
_MOST_PER_RULE = 500
_MOST_VALUES = 20_000_000


class States:
    """A batch of states, which keeps what has been worked out about it."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values = values
        self.frame = Frame(values)
        self._traces: dict[Evaluator, Trace] = {}

    def __len__(self) -> int:
        return len(self.values)

    def trace(self, evaluator: Evaluator) -> Trace:
        if evaluator not in self._traces:
            self._traces[evaluator] = evaluator.trace(self.values)
        return self._traces[evaluator]

    def comes_out(self, condition: t.Condition, wanted: bool = True) -> Mask:
        """Where the condition can be worked out, and has this value."""
        with np.errstate(all="ignore"):
            holds, faulty = self.frame.truth(condition)
        holds = holds if wanted else ~holds
        return holds if faulty is None else holds & ~faulty


Wanted = Callable[[States], Mask]
# The same, for several questions at once: each row comes with the key of its question.
WantedEach = Callable[[States, Ints], Mask]
Found = Floats | NoState


class Search:
    def __init__(
        self,
        programs: Sequence[p.Program],
        also: Iterable[t.Node] = (),
        seconds: float = SECONDS_PER_QUESTION,
        uniform: int | None = None,
    ) -> None:
        """For questions about how programs with the same features decide, and about `also`."""
        self.programs = programs
        self.schema = programs[0].schema
        self.seconds = seconds
        self.cuts = Cuts.of([*(n for program in programs for n in program.deciding_nodes), *also])
        self._affordable = max(16, _MOST_VALUES // self.schema.size)
        cells = self.cuts.cells(self.schema, min(MOST_CELLS, self._affordable))
        self.is_exhaustive = cells is not None
        values, self.shares = cells or self._sample(uniform or UNIFORM_STATES)
        self.pool = States(values)

    def _sample(self, uniform: int) -> tuple[Floats, Doubles]:
        """Uniform states, which alone count toward shares, then some in each rule's box."""
        uniform = min(uniform, self._affordable // 2)
        boxes, repeats = [range_box(self.schema)[None]], [uniform]
        for program in self.programs:
            ends, holds_states = rule_boxes(program)
            boxes.append(ends[holds_states])
            each = min(_AIMED_STATES, uniform) // len(ends)
            repeats += [max(1, min(_MOST_PER_RULE, each))] * len(boxes[-1])
        ends, which = np.vstack(boxes), np.arange(len(repeats)).repeat(repeats)
        values = np.zeros((len(which), self.schema.size), np.float32, order="F")
        rng = np.random.default_rng(0)
        for feature in self.schema.features:
            low, high = ends[which, :, feature.index].clip(*self.cuts.extent(feature)).T
            values[:, feature.index] = draw_values(feature, low, high, rng)
        return values, (which == 0) / uniform

    def share(self, where: Mask) -> float:
        """Of the range, for a mask over the pool."""
        return float(self.shares[where].sum() / self.shares.sum())

    @cached_property
    def space(self) -> Space:
        return Space(self.schema.features)

    def new_prover(self) -> Prover:
        return Prover(self.schema, self.space, seconds=self.seconds)

    @cached_property
    def prover(self) -> Prover:
        """One that assumes nothing but the ranges."""
        return self.new_prover()

    @cached_property
    def _slivers(self) -> States:
        """Doubles that no float32 stands for, each in some states of the pool."""
        places = [(f.index, value) for f in self.schema.features for value in self.cuts.slivers(f)]
        some = widened(self.pool.values[: MOST_CELLS // len(places) + 1 if places else 0])
        values = np.tile(some, (len(places), 1, 1))
        for states, (index, value) in zip(values, places, strict=True):
            states[:, index] = value
        return States(values.reshape(-1, self.schema.size))

    def is_exact(self, roots: Iterable[t.Node] | None = None) -> bool:
        """Whether finding no state is a proof, rather than one up to rounding."""
        if len(self._slivers):
            return False
        return self.is_exhaustive or (self.cuts if roots is None else Cuts.of(roots)).is_plain

    def find(self, wanted: Wanted, formula: Callable[[], Formula]) -> Found:
        """`wanted` and `formula` say the same, to the evaluator and to the solver."""
        for states in self.pool, self._slivers:
            if len(states) and (fits := wanted(states)).any():
                return states.values[fits.argmax()]
        if self.is_exhaustive:
            return NoState.IMPOSSIBLE
        return self.prover.find(formula(), lambda values: wanted(States(values)))

    def example(self, wanted: Wanted, formula: Callable[[], Formula]) -> Found:
        """`find`, in round numbers."""
        found = self.find(wanted, formula)
        return found if isinstance(found, NoState) else self.rounded(found, wanted)

    def rounded(self, state: Floats, wanted: Wanted) -> Floats:
        return in_round_numbers(self.schema.features, state, lambda v: wanted(States(v)))

    def solve_each(
        self, prover: Prover, questions: Iterable[tuple[int, Formula]], wanted: WantedEach
    ) -> dict[int, Found]:
        """Put questions that the pool left open to the solver, each as it is yielded."""

        def confirm_for(key: int) -> Callable[[Floats], Mask]:
            return lambda values: wanted(States(values), np.full(len(values), key))

        if not self.cuts.is_plain:
            return {key: prover.find(formula, confirm_for(key)) for key, formula in questions}
        # With plain thresholds no answer needs a second try, so all are confirmed in one pass.
        found = {key: prover.propose(formula) for key, formula in questions}
        if proposed := {k: state for k, state in found.items() if not isinstance(state, NoState)}:
            keys = np.array([*proposed])
            confirmed = wanted(States(np.array([*proposed.values()])), keys)
            found |= dict.fromkeys(keys[~confirmed].tolist(), NoState.UNDECIDED)
        return found
