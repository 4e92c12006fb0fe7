"""Splits the range by who knows of it, the rules or the log, and describes where neither does."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from exid_rules.analysis.regions import Gaps, Region
from exid_rules.analysis.search import Search, States
from exid_rules.backends.z3_rules import Encoding
from exid_rules.core.arrays import Floats
from exid_rules.runtime.gate_fit import fit_gate
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics import terms as t
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import as_example

MOST_REGIONS = 3
_STATES = 40_000
_SAMPLE = 2000
_SEEDS = 8
_MOST_LINES = 25
# A region is bounded on at most this many states that the rules do not read. More would make a
# condition too long to write a rule with, and each slows the search.
_MOST_FEATURES = 6


def _round_lines(feature: Feature) -> Iterator[t.Compare]:
    """Tests at round numbers across a feature's range, for a region's sides to stop at."""
    low, high = feature.extent
    if low < high:
        power = 10 ** np.floor(np.log10((high - low) / _MOST_LINES))
        step = next(power * m for m in (1, 2, 5, 10) if (high - low) / (power * m) <= _MOST_LINES)
        for count in np.arange(np.ceil(low / step), np.floor(high / step) + 1):
            yield t.Compare(">=", t.Input(feature), t.Constant(np.float32(count * step)))


def _least_explored(features: Sequence[Feature], logged: Floats, drawn: Floats) -> list[Feature]:
    """Those whose logged values are least like their range's, by Kolmogorov-Smirnov distance."""

    def distance(feature: Feature) -> float:
        ours, theirs = (np.sort(each[:, feature.index]) for each in (logged, drawn[:_SAMPLE]))
        shares = [each.searchsorted(theirs, "right") / len(each) for each in (ours, theirs)]
        return float(np.abs(shares[0] - shares[1]).max())

    return sorted(features, key=distance, reverse=True)[:_MOST_FEATURES]


def blind_spots(rules: RuleSet, logged: Floats) -> dict[str, Any]:
    schema, program = rules.schema, rules.program
    states = States(rules.sample(min(_STATES, 20_000_000 // schema.size)))
    bounded = _least_explored(schema.features, logged, states.values)
    lines = [line for feature in bounded for line in _round_lines(feature)]
    search = Search([program], lines)
    gaps = Gaps(search, rules.evaluator, Encoding(program, search.space), lines)
    # What a policy trained on this log would call near it.
    near = fit_gate(schema, logged, np.random.default_rng(0)).is_familiar(states.values)
    silent = gaps.is_uncovered(states)
    avoided, left = States(np.vstack([logged, states.values[silent & near]])), silent & ~near

    def gain(region: Region) -> int:
        return int((states.comes_out(region.condition) & left).sum())

    regions = []
    for _ in range(MOST_REGIONS):
        grown = [gaps.grown(seed, avoided) for seed in states.values[left][:_SEEDS]]
        if best := max(filter(None, grown), key=gain, default=None):
            inside = states.comes_out(best.condition)
            example = as_example(schema.features, best.example)
            regions.append({"condition": best.text, "share": inside.mean(), "example": example})
            left = left & ~inside
    split = {
        "rules_and_log": ~silent & near,
        "rules_only": ~silent & ~near,
        "log_only": silent & near,
        "neither": silent & ~near,
    }
    return {
        "split": {name: float(where.mean()) for name, where in split.items()},
        "neither": sorted(regions, key=lambda region: -region["share"]),
    }
