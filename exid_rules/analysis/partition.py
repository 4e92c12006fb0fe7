"""Cuts the ranges at the thresholds that a program tests. Within one cell, it answers alike."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats
from exid_rules.core.limits import LARGEST_WHOLE
from exid_rules.semantics import terms as t
from exid_rules.semantics.functions import NEGATE, Function
from exid_rules.semantics.numbers import LARGEST_REAL, above, below
from exid_rules.semantics.schema import Feature, Schema

Doubles = NDArray[np.float64]


def _threshold(test: t.Compare) -> tuple[Feature, list[np.float32]] | None:
    """A plain test's feature, and each `t` for which the answer depends on `feature >= t`."""
    subject = test.left.value if isinstance(test.left, t.Shared) else test.left
    if not isinstance(test.right, t.Constant):
        return None
    sides = [(test.operator, test.right.value), (t.MIRRORED[test.operator], -test.right.value)]
    match subject:
        case t.Input(feature=feature):
            sides = sides[:1]
        case t.Call(arguments=[t.Input(feature=feature)]) if subject.function is NEGATE:
            sides = sides[1:]
        case t.Call(function=Function(name="abs"), arguments=[t.Input(feature=feature)]):
            pass
        case _:
            return None
    at = [value for operator, value in sides if operator not in {">", "<="}]
    return feature, at + [above(value) for operator, value in sides if operator not in {"<", ">="}]


@dataclass(frozen=True)
class Cuts:
    """What some expressions ask of each feature."""

    thresholds: dict[str, set[float]]
    calculations: list[t.Compare]
    """The tests that are no plain threshold."""
    calculated: set[str]
    """The features that go into arithmetic."""
    written: dict[str, set[float]]
    """The plain thresholds with all of their digits."""

    @classmethod
    def of(cls, roots: Iterable[t.Node]) -> "Cuts":
        roots = list(roots)
        thresholds: dict[str, set[float]] = {}
        written: dict[str, set[float]] = {}
        calculations = []
        for node in t.nodes_in(*reversed(roots)):
            if isinstance(node, t.Compare) and not isinstance(node.left, t.Constant):
                if plain := _threshold(node):
                    thresholds.setdefault(plain[0].name, set()).update(map(float, plain[1]))
                    assert isinstance(node.right, t.Constant)
                    written.setdefault(plain[0].name, set()).add(float(node.right.exact))
                else:
                    calculations.append(node)
        amounts = [root for root in roots if not root.is_condition]
        inputs = (n for n in t.nodes_in(*calculations, *amounts) if isinstance(n, t.Input))
        return cls(thresholds, calculations, {node.feature.name for node in inputs}, written)

    @property
    def is_plain(self) -> bool:
        """Whether a proof over the real numbers holds for float32 too."""
        return not self.calculated

    def slivers(self, feature: Feature) -> list[float]:
        """Values on and between thresholds that lie too close for float32 to part them."""
        low, high = self.extent(feature)
        return [
            value
            for first, last in pairwise(sorted(self.written.get(feature.name, ())))
            if feature.kind == "real" and not feature.values and np.float32(last) <= above(first)
            for value in (first, float(f"{(first + last) / 2:.15g}"), last)
            if low <= value <= high
        ]

    def extent(self, feature: Feature) -> tuple[float, float]:
        """The feature's range or, where it has none, one that holds all of its thresholds."""
        if not feature.lacks_range:
            return feature.extent
        reach = math.ceil(2 * max(map(abs, self._finite(feature)), default=5)) + 1
        reach = min(reach, LARGEST_WHOLE if feature.kind == "integer" else int(LARGEST_REAL))
        return -float(np.float32(reach)), float(np.float32(reach))

    def _finite(self, feature: Feature) -> list[float]:
        return [cut for cut in self.thresholds.get(feature.name, ()) if math.isfinite(cut)]

    def starts(self, feature: Feature) -> Doubles:
        """The lowest value of each piece of the feature's range, in order."""
        (low, high), cuts = self.extent(feature), np.array([*self._finite(feature)])
        cuts = cuts if feature.kind == "real" else np.ceil(cuts)
        return np.unique([low, *cuts[(low < cuts) & (cuts <= high)]])

    def _pieces(self, feature: Feature, most: int) -> tuple[Doubles, Doubles] | None:
        """A value from each piece of the range, and each piece's size."""
        (low, high), name = self.extent(feature), feature.name
        if feature.choices:
            codes = np.array(feature.choices, float)
            codes = codes if name in self.thresholds or name in self.calculated else codes[:1]
            return codes, np.ones(len(codes))
        if name not in self.calculated:
            starts = self.starts(feature)
        elif feature.kind != "real" and feature.range and high - low < most:
            starts = np.arange(low, high + 1)
        else:
            return None
        if feature.kind != "real":
            sizes = np.diff(starts, append=high + 1)
            return starts + (sizes - 1) // 2, sizes
        lasts = np.array([*map(below, starts[1:]), high], float)
        return (starts + lasts) / 2, np.diff(starts, append=float(above(high)))

    def cells(self, schema: Schema, most: int) -> tuple[Floats, Doubles] | None:
        """A state from every cell and its share of the range, largest first, if there are few."""
        pieces: list[tuple[Doubles, Doubles]] = []
        for feature in schema.features:
            if (piece := self._pieces(feature, most)) is None:
                return None
            pieces.append(piece)
        counts: Sequence[int] = [len(values) for values, _ in pieces]
        if (total := math.prod(counts)) > most:
            return None
        states, shares = np.zeros((total, schema.size), np.float32), np.ones(total)
        rest = np.arange(total)
        for feature, (values, sizes) in zip(schema.features, pieces, strict=True):
            rest, place = np.divmod(rest, len(values))
            sizes = sizes.clip(max=LARGEST_REAL)
            states[:, feature.index] = values[place]
            shares *= sizes[place] / sizes.sum()
        order = np.argsort(-shares, kind="stable")
        return np.asfortranarray(states[order]), shares[order]
