"""For each rule, a box of feature ranges outside which it cannot match.

Only tests of one feature against a constant narrow a box, so it may be far wider than the rule.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from exid_rules.language import program as p
from exid_rules.language.numbers import above, below

# The least and greatest value, by the feature's index. A feature that is left out is free.
Box = dict[int, tuple[float, float]]

_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_FREE = (-np.inf, np.inf)


def rule_boxes(program: p.Program) -> list[Box | None]:
    """One box for each rule, within the declared ranges, or None where that leaves nothing."""
    ranges = {feature.index: feature.extent for feature in program.schema.features}
    return list(_Narrowing().leaves(program.tree, ranges))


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


def _threshold(node: p.Number, operator: str, value: np.float32) -> Box | None:
    match node:
        case p.Shared():
            return _threshold(node.value, operator, value)
        case p.Unary(operator="abs", operand=p.Input()) if operator in {"<", "<="}:
            under = _threshold(node.operand, operator, value)
            return _meet(under, _threshold(node.operand, p.MIRRORED[operator], -value))
        case p.Input(feature=feature) if operator != "!=":
            low = {">": above(value), ">=": value, "==": value}.get(operator, -np.inf)
            high = {"<": below(value), "<=": value, "==": value}.get(operator, np.inf)
            if feature.kind != "real":
                low, high = np.ceil(low), np.floor(high)
            return _meet({}, {feature.index: (float(low), float(high))})
    return {}


class _Narrowing:
    def __init__(self) -> None:
        self._known: dict[tuple[p.Condition, bool], Box | None] = {}

    def leaves(self, tree: p.Tree, inside: Box | None) -> Iterator[Box | None]:
        for branch in tree:
            reached = inside
            for arm in branch:
                taken = reached
                if arm.condition:
                    taken = _meet(reached, self.box(arm.condition, True))
                    reached = _meet(reached, self.box(arm.condition, False))
                yield from [taken] if isinstance(arm.body, p.Rule) else self.leaves(arm.body, taken)

    def box(self, node: p.Condition, wanted: bool) -> Box | None:
        match node:
            case p.Compare(right=p.Constant(value=value)):
                operator = node.operator if wanted else _OPPOSITE[node.operator]
                return _threshold(node.left, operator, value)
            case p.Not():
                return self.box(node.operand, not wanted)
            case p.AllOf() | p.AnyOf():
                boxes = [self.box(part, wanted) for part in node.parts]
                if isinstance(node, p.AllOf) == wanted:
                    return reduce(_meet, [Box(), *boxes])
                return reduce(_hull, boxes, None)
            case p.Shared():
                if (node, wanted) not in self._known:
                    self._known[node, wanted] = self.box(node.value, wanted)
                return self._known[node, wanted]
        return {}
