"""Cuts a log down, to make a small one with whole situations missing."""

import numpy as np

from exid_rules.backends.evaluator import Evaluator
from exid_rules.core.arrays import Ints, Mask, Reals
from exid_rules.core.errors import ExidError
from exid_rules.logs.log import Log
from exid_rules.semantics.checker import check_source
from exid_rules.semantics.schema import Schema
from exid_rules.syntax.diagnostics import RulesError
from exid_rules.syntax.text import Source


class Cut:
    """Keeps the rows whose state meets a condition, and then the first `fraction` of those."""

    def __init__(self, schema: Schema, keep: str | None = None, fraction: float = 1.0) -> None:
        self.keep = " ".join((keep or "true").split())
        self.fraction = fraction
        if keep and schema.reads_frames:
            raise ExidError("a condition cannot cut a log of pictures. `--fraction` can")
        if not 0 < fraction <= 1:
            raise ExidError(f"the fraction to keep must be above 0 and at most 1, not {fraction}")
        try:
            program = check_source(Source(f"ends if {self.keep}"), resolved=schema)
        except RulesError as error:
            first = next(each for each in error.diagnostics if each.severity == "error")
            raise ExidError(f"in `{self.keep}`: {first.message}. {first.help}") from None
        if not program.state_endings:
            raise ExidError(f"`{self.keep}` reads more than states, so it cannot choose rows")
        self._evaluator = Evaluator(program)

    def meets(self, states: Reals) -> Mask:
        holds, faulty = self._evaluator.endings(states)
        if faulty.any():
            raise ExidError(f"`{self.keep}` divides by zero in transition {faulty.argmax()}")
        return holds

    def rows(self, states: Reals) -> Ints:
        rows = np.flatnonzero(self.meets(states))
        if not (count := int(len(rows) * self.fraction + 1e-9)):
            raise ExidError(f"no row is left: {len(rows):,} of {len(states):,} meet `{self.keep}`")
        return rows[:count]

    def applied_to(self, log: Log) -> Log:
        return log.take(self.rows(log.exact_states), "outside the cut")
