"""For each rule, a box of feature ranges outside which it cannot match.

Only tests of one feature against a constant narrow a box, so it may be far wider than the rule.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Mask
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.functions import Function
from exid_rules.semantics.numbers import above, below
from exid_rules.semantics.schema import Feature, Schema

# The least and greatest value, by the feature's index. A feature that is left out is free.
Box = dict[int, tuple[float, float]]

_FREE = (-np.inf, np.inf)


def range_box(schema: Schema) -> NDArray[np.float64]:
    """(2, entries): each named feature's lowest and highest value."""
    ends = np.zeros((2, schema.size))
    for feature in schema.features:
        ends[:, feature.index] = _FREE if feature.lacks_range else feature.extent
    return ends


def rule_boxes(program: p.Program) -> tuple[NDArray[np.float64], Mask]:
    """(rules + 1, 2, entries) ends by rule number, and which of these boxes hold any state.

    Number 0 is no rule: it has the whole range, and counts as empty.
    """
    whole = range_box(program.schema)
    ranges = {f.index: (whole[0, f.index], whole[1, f.index]) for f in program.schema.features}
    boxes = [None, *_Narrowing().leaves(program.tree, ranges)]
    ends = np.tile(whole, (len(boxes), 1, 1))
    for number, box in enumerate(boxes):
        for index, extent in (box or {}).items():
            ends[number, :, index] = extent
    return ends, np.array([box is not None for box in boxes])


def draw_values(
    feature: Feature, low: NDArray[np.float64], high: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """One value between each pair of ends, both included."""
    if not len(codes := np.sort(feature.choices).astype(float)):
        if feature.kind == "real":
            return rng.uniform(low, high)
        return rng.integers(low.astype(int), high.astype(int), endpoint=True).astype(float)
    first, last = codes.searchsorted(low), codes.searchsorted(high, "right") - 1
    return codes[rng.integers(np.minimum(first, last), last, endpoint=True)]


def _meet(first: Box | None, second: Box | None) -> Box | None:
    if first is None or second is None:
        return None
    box = dict(first)
    for index, (low, high) in second.items():
        other = box.get(index, _FREE)
        low, high = box[index] = max(low, other[0]), min(high, other[1])
        if low > high:
            return None
    return box


def _hull(first: Box | None, second: Box | None) -> Box | None:
    if first is None or second is None:
        return second if first is None else first
    return {
        index: (min(first[index][0], second[index][0]), max(first[index][1], second[index][1]))
        for index in first.keys() & second.keys()
    }


def _threshold(node: t.Number, operator: str, value: np.float32) -> Box | None:
    match node:
        case t.Shared():
            return _threshold(node.value, operator, value)
        case t.Call(function=Function(name="abs"), arguments=[t.Input() as x]) if "<" in operator:
            return _meet(
                _threshold(x, operator, value), _threshold(x, t.MIRRORED[operator], -value)
            )
        case t.Input(feature=feature) if operator != "!=":
            low = {">": above(value), ">=": value, "==": value}.get(operator, -np.inf)
            high = {"<": below(value), "<=": value, "==": value}.get(operator, np.inf)
            if feature.kind != "real":
                low, high = np.ceil(low), np.floor(high)
            return _meet({}, {feature.index: (float(low), float(high))})
    return {}


class _Narrowing:
    def __init__(self) -> None:
        self._known: dict[tuple[t.Condition, bool], Box | None] = {}

    def leaves(self, tree: p.Tree, inside: Box | None) -> Iterator[Box | None]:
        for branch in tree:
            reached = inside
            for arm in branch:
                taken = reached
                if arm.condition:
                    taken = _meet(reached, self.box(arm.condition, True))
                    reached = _meet(reached, self.box(arm.condition, False))
                yield from [taken] if isinstance(arm.body, p.Rule) else self.leaves(arm.body, taken)

    def box(self, node: t.Condition, wanted: bool) -> Box | None:
        match node:
            case t.Compare(right=t.Constant(value=value)):
                operator = node.operator if wanted else t.OPPOSITE[node.operator]
                return _threshold(node.left, operator, value)
            case t.Not():
                return self.box(node.operand, not wanted)
            case t.AllOf() | t.AnyOf():
                boxes = [self.box(part, wanted) for part in node.parts]
                if isinstance(node, t.AllOf) == wanted:
                    return reduce(_meet, [Box(), *boxes])
                return reduce(_hull, boxes, None)
            case t.Shared():
                if (node, wanted) not in self._known:
                    self._known[node, wanted] = self.box(node.value, wanted)
                return self._known[node, wanted]
        return {}
