"""Hypothesis strategies for users' own tests. Each example is one state: a (features,) array.

They favour thresholds and their float32 neighbours. Entries that no state names are 0.
"""

import numpy as np
from hypothesis.strategies import SearchStrategy

from exid_rules.analysis.property_search import anchors_in, states_inside
from exid_rules.analysis.prover import NoState
from exid_rules.analysis.reach import deciding_states
from exid_rules.analysis.regions import Gaps
from exid_rules.analysis.search import Found, Search, States
from exid_rules.backends.z3_rules import Encoding
from exid_rules.core.arrays import Floats, Mask
from exid_rules.core.errors import ExidError
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.runtime.sampler import require_ranges

__all__ = ["covered_states", "states", "uncovered_states"]
_MOST_REGIONS = 20


def states(rules: RuleSet) -> SearchStrategy[Floats]:
    """Any state in range."""
    search = _search(rules)
    return states_inside(search, lambda batch: np.ones(len(batch), bool), [search.pool.values[0]])


def covered_states(rules: RuleSet) -> SearchStrategy[Floats]:
    """States that a rule advises on, however small the rule. Raises `ExidError` if none is."""
    search = _search(rules)
    found = deciding_states(search, rules.evaluator, Encoding(rules.program, search.space))
    advised = [found[rule.number] for rule in rules.program.rules if not rule.advice.is_usual]
    return _inside(rules, search, advised, covered=True)


def uncovered_states(rules: RuleSet) -> SearchStrategy[Floats]:
    """States in a gap, however small, or left to `usual`. Raises `ExidError` if there is none."""
    search = _search(rules)
    encoding = Encoding(rules.program, search.space)
    regions, rest = Gaps(search, rules.evaluator, encoding).regions(_MOST_REGIONS)
    found = [*(region.example for region in regions), rest]
    if usual := rules.program.usual_rules:
        deciding = deciding_states(search, rules.evaluator, encoding)
        found += [deciding[rule.number] for rule in usual]
    return _inside(rules, search, found, covered=False)


def _search(rules: RuleSet) -> Search:
    if not isinstance(rules, RuleSet):
        raise TypeError("a strategy takes what `exid_rules.load` returns")
    require_ranges(rules.program)
    return Search([rules.program])


def _inside(
    rules: RuleSet, search: Search, found: list[Found], covered: bool
) -> SearchStrategy[Floats]:
    def inside(batch: States) -> Mask:
        trace = batch.trace(rules.evaluator)
        return (trace.decision.covered if covered else ~trace.decision.covered) & trace.sound

    kind = "covered" if covered else "uncovered"
    # The states found for each rule or gap get a strategy of their own, or small ones would drown.
    aimed = [state for state in found if not isinstance(state, NoState)]
    if not aimed:
        is_sure = all(state is NoState.IMPOSSIBLE for state in found)
        cause = f"no state in range is {kind}" if is_sure else f"no {kind} state could be found"
        raise ExidError(f"{rules.program.source.name}: {cause}")
    spread = anchors_in(search, inside) or aimed
    return states_inside(search, inside, aimed) | states_inside(search, inside, spread)
