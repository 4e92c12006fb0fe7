"""A log with the running estimates that other `fitted` lines give. No file is read again."""

from dataclasses import replace

import numpy as np

from exid_rules.logs.assemble.formulas import Computed
from exid_rules.logs.log import Log
from exid_rules.semantics.program import Program
from exid_rules.semantics.terms import Input


def reestimated(log: Log, program: Program) -> Log:
    if log.moments is None:
        return log
    parts = [Computed(program, timeline) for timeline in log.timelines]
    every = np.concatenate([each.states()[0] for each in parts])
    formulas = (each for each in program.schema.features if each.has_formula)
    own = [f.index for f in formulas if program.estimates.keys() & program.read_by(Input(f))]
    exact, following = log.exact_states.copy(), log.next_states.copy()
    exact[:, own] = every[log.moments][:, own]
    following[:, own] = every[log.moments + log.has_next][:, own]
    carried = np.concatenate([each.carried() for each in parts])[log.moments]
    states = exact.astype(np.float32)
    return replace(log, states=states, exact_states=exact, next_states=following, carried=carried)
