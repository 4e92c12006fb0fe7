"""Finds, for each rule, a state in which it is the first to match."""

from collections.abc import Callable, Iterator

import numpy as np

from exid_rules.analysis.prover import NoState
from exid_rules.analysis.search import Found, Search, States, Wanted
from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.z3_rules import Encoding
from exid_rules.backends.z3_terms import Formula, all_of, negation
from exid_rules.core.arrays import Ints, Mask
from exid_rules.semantics import program as p


def first_matches(
    search: Search,
    evaluator: Evaluator,
    encoding: Encoding,
    wanted: Wanted,
    formula: Callable[[p.Rule], Formula],
) -> dict[int, Found]:
    """By rule number: such a state that is also `wanted`, which `formula` says for each rule."""
    rules, trace = evaluator.program.rules, search.pool.trace(evaluator)
    rows = np.flatnonzero(wanted(search.pool) & trace.sound & (trace.matched > 0))
    numbers, firsts = np.unique(trace.matched[rows], return_index=True)
    seen = dict(zip(numbers.tolist(), search.pool.values[rows[firsts]], strict=True))
    found: dict[int, Found] = {r.number: seen.get(r.number, NoState.IMPOSSIBLE) for r in rules}
    if search.is_exhaustive or len(seen) == len(rules):
        return found
    prover = search.new_prover()
    prover.assume(encoding.sound)

    def questions() -> Iterator[tuple[int, Formula]]:
        for rule, path in zip(rules, encoding.paths, strict=True):
            if rule.number not in seen:
                yield rule.number, all_of([path, formula(rule)])
            prover.assume(negation(path))

    def confirm(states: States, numbers: Ints) -> Mask:
        trace = states.trace(evaluator)
        return wanted(states) & trace.sound & (trace.matched == numbers)

    return found | search.solve_each(prover, questions(), confirm)


def deciding_states(search: Search, evaluator: Evaluator, encoding: Encoding) -> dict[int, Found]:
    """By rule number: a state that the rule decides."""
    return first_matches(
        search,
        evaluator,
        encoding,
        lambda states: states.trace(evaluator).decision.rule != 0,
        encoding.keeps_advice,
    )
