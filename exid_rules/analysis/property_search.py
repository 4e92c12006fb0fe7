"""Hypothesis strategies over a region of states, and a search for counterexamples built on them.

Nothing is filtered, so a tiny region costs no more than a large one. An example starts from a state
known to be inside, and each feature in turn moves toward a drawn value as far as the region allows.
"""

from collections.abc import Sequence

import hypothesis
import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from exid_rules.analysis.claims import Claim
from exid_rules.analysis.partition import Cuts
from exid_rules.analysis.prover import NoState
from exid_rules.analysis.search import Found, Search, States, Wanted
from exid_rules.core.arrays import Floats
from exid_rules.semantics.numbers import below
from exid_rules.semantics.schema import Feature

_MOST_ANCHORS = 200
# The shares of the way to a drawn value that are tried: all of it first, and none last.
_WAYS = np.array([*0.5 ** np.arange(40), 0])


def _values(feature: Feature, cuts: Cuts) -> st.SearchStrategy[float]:
    if feature.choices:
        return st.sampled_from(feature.choices)
    (low, high), starts = cuts.extent(feature), cuts.starts(feature).tolist()
    if feature.kind == "real":
        edges = st.sampled_from(sorted({*starts, *(float(below(s)) for s in starts[1:]), high}))
        return st.floats(low, high, width=32, allow_subnormal=None) | edges
    edges = st.sampled_from(sorted({*starts, *(start - 1 for start in starts[1:]), high}))
    return st.integers(int(low), int(high)) | edges


def anchors_in(search: Search, inside: Wanted, found: Sequence[Found] = ()) -> list[Floats]:
    """The states that were `found`, and a spread of the pool's that are `inside`."""
    rows = np.flatnonzero(inside(search.pool))
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ANCHORS]
    return [
        *(state for state in found if not isinstance(state, NoState)),
        *search.pool.values[rows],
    ]


def states_inside(
    search: Search, inside: Wanted, anchors: Sequence[Floats]
) -> st.SearchStrategy[Floats]:
    features = search.schema.features

    def moved(anchor: int, goals: tuple[float, ...]) -> Floats:
        state = anchors[anchor].copy()
        state[[feature.index for feature in features]] = goals
        if inside(States(state[None]))[0]:
            return state
        state = anchors[anchor]
        for feature, goal in zip(features, goals, strict=True):
            start = float(state[feature.index])
            ways = np.array([1, 0]) if feature.choices else _WAYS
            values = goal * ways + start * (1 - ways)
            candidates = np.tile(state, (len(ways), 1))
            candidates[:, feature.index] = values if feature.kind == "real" else values.round()
            state = candidates[inside(States(candidates)).argmax()]
        return state.copy()

    goals = st.tuples(*(_values(feature, search.cuts) for feature in features))
    return st.builds(moved, st.integers(0, len(anchors) - 1), goals)


def falsify(search: Search, claim: Claim, instance: Found, examples: int) -> Floats | None:
    """A shrunk counterexample, if Hypothesis finds one. The search is the same every time."""
    strategy = states_inside(search, lambda s: np.ones(len(s), bool), [search.pool.values[0]])
    if anchors := anchors_in(search, claim.applies, [instance]):
        strategy = states_inside(search, claim.applies, anchors)
    settings = hypothesis.settings(
        max_examples=examples, derandomize=True, database=None, deadline=None
    )
    try:
        return hypothesis.find(
            strategy, lambda state: bool(claim.fails(States(state[None]))[0]), settings=settings
        )
    except NoSuchExample:
        return None
