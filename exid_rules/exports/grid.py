"""Bands for the few states that matter most to a policy, chosen by how little they change it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np

from exid_rules.core.arrays import Doubles, Floats, Ints
from exid_rules.runtime.policy import Policy, served
from exid_rules.semantics import terms as t
from exid_rules.semantics.numbers import above, on_step, plain_step, shortest
from exid_rules.semantics.schema import Feature, Schema

_MOST_CELLS, _MOST_AXES, _MOST_STATES = 400, 6, 1000
# About how many bands a number may be cut into.
_FINENESS = 32, 16, 8, 4, 2
# A coarser table is taken whenever it moves the decisions by less than this.
_FREE = 0.002
# A band starts at a value, or with True, just above it.
Cut = tuple[float, bool]


@dataclass(frozen=True)
class Axis:
    """With one value, the state is held at it."""

    feature: Feature
    cuts: tuple[Cut, ...]
    values: tuple[float, ...]
    """What stands for each band. One more, which is NaN, stands for a blank."""

    def bands(self, column: Floats) -> Ints:
        starts = np.array([above(at) if is_above else at for at, is_above in self.cuts], np.float32)
        bands = starts.searchsorted(column, "right")
        return np.where(np.isnan(column), len(self.values) - 1, bands)

    @property
    def labels(self) -> list[str]:
        ends = pairwise([None, *self.cuts, None])
        labels = [
            self._label(low, high, v) for (low, high), v in zip(ends, self.values, strict=False)
        ]
        return labels + ["blank"] * (len(self.values) - len(labels))

    def _label(self, low: Cut | None, high: Cut | None, value: float) -> str:
        feature = self.feature
        if not self.cuts:
            return "any"
        if feature.kind == "flag":
            return "yes" if value else "no"
        if feature.categories:
            return next(label.text for label in feature.categories if label.code == value)
        if feature.values:
            return shortest(value)
        if feature.kind != "real":
            first, last = low and shortest(low[0]), high and shortest(high[0] - 1)
            ends = feature.range or ()
            if not (first and last) and value in ends and shortest(value) == (first or last):
                return shortest(value)
            if first and last:
                return first if first == last else f"{first} to {last}"
            return f"{first} or more" if first else f"{last} or less"
        start = low and f"{'over' if low[1] else 'from'} {shortest(low[0])}"
        end = high and f"{'up to' if high[1] else 'under'} {shortest(high[0])}"
        return ", ".join(filter(None, (start, end)))


def _thresholds(feature: Feature, roots: Sequence[t.Node]) -> tuple[set[Cut], bool]:
    """Where these test the state against a number, and whether that is all they do with it."""
    cuts, is_all = set[Cut](), not any(_is(root, feature) for root in roots)
    for node in t.nodes_in(*roots):
        if isinstance(node, t.Compare) and node.is_threshold and _is(node.left, feature):
            assert isinstance(node.right, t.Constant)
            at, sign = float(node.right.exact), node.operator
            sides = [False, True] if sign in {"==", "!="} else [sign in {">", "<="}]
            if feature.kind == "real":
                cuts |= {(at, side) for side in sides}
            else:
                cuts |= {
                    (float(np.floor(at) + 1 if side else np.ceil(at)), False) for side in sides
                }
        elif not isinstance(node, t.Missing) and any(_is(each, feature) for each in node.children):
            is_all = False
    return cuts, is_all


def _is(node: t.Node, feature: Feature) -> bool:
    return isinstance(node, t.Input) and node.name == feature.name


def _ladder(policy: Policy, feature: Feature, column: Floats) -> Iterator[Axis]:
    """From the finest axis to the one that holds the state still. Every number in them is round."""
    known = column[np.isfinite(column)].astype(float)
    low, middle, high = np.quantile(known if len(known) else feature.extent, [0.01, 0.5, 0.99])
    blank, is_whole = (
        (np.nan,) if feature.optional or feature.forgets else (),
        feature.kind != "real",
    )
    if codes := sorted(feature.choices) or [0, 1][: 2 * (feature.kind == "flag")]:
        yield Axis(feature, tuple((code, False) for code in codes[1:]), (*codes, *blank))
        yield Axis(feature, (), (max(codes, key=lambda code: (known == code).sum()),))
        return
    program = policy.rules.program
    own, is_all = _thresholds(
        feature, program.deciding_nodes if policy.is_rules else program.limit_nodes
    )
    width = high - low or np.ptp(feature.extent) or 1
    for count in _FINENESS[: 1 if is_all and policy.is_rules else None]:
        step = max(plain_step(2 * width / count), is_whole)
        first, last = (on_step(end, step) for end in (low - step / 2, high + step / 2))
        evenly = {
            (on_step(at, step), False)
            for at in np.arange(first + step, last + is_whole / 2 - step / 2 * (not is_whole), step)
        }
        cuts = sorted(own if is_all and policy.is_rules else own | evenly)
        if cuts:
            edges = [
                min(first, cuts[0][0] - step),
                *(at for at, _ in cuts),
                max(last, cuts[-1][0] + step),
            ]
            middles = ((a + b - is_whole) / 2 for a, b in pairwise(edges))
            values = (
                float(np.rint(each)) if is_whole else float(f"{each:.7g}") for each in middles
            )
            yield Axis(feature, tuple(cuts), (*values, *blank))
    held = on_step(middle, max(plain_step(width / 4), is_whole))
    if blank:
        yield Axis(feature, (), (held, *blank))
    yield Axis(feature, (), (held,))


@dataclass(frozen=True)
class Grid:
    schema: Schema
    every: tuple[Axis, ...]
    """For each named state, in order of how much it matters."""

    @staticmethod
    def suits(policy: Policy) -> bool:
        schema = policy.rules.schema
        is_named = policy.is_rules or not schema.is_partly_named
        return is_named and not (schema.picture or policy.rules.program.budgets)

    @classmethod
    def fitted(cls, policy: Policy, states: Floats) -> "Grid":
        """Starts fine, and coarsens whichever state costs least, until it is short enough."""
        policy, schema = policy.acting, policy.rules.schema
        states = states[:: -(-len(states) // _MOST_STATES)]
        wanted, read = _answers(policy, states), policy.rules.program.deciding_features
        named = [each for each in schema.features if not each.absence_of]
        ladders = [[*_ladder(policy, f, _column(schema, f, states))] for f in named]

        def cost(*axes: Axis) -> float:
            return _distance(wanted, _answers(policy, cls(schema, axes).rounded(states)))

        def matters(ladder: list[Axis]) -> float:
            is_unread = (
                policy.is_rules and ladder[0].feature not in read and not ladder[0].feature.optional
            )
            return 0 if is_unread else cost(ladder[-1])

        ladders.sort(key=matters, reverse=True)
        ladders = [*ladders[:_MOST_AXES], *(each[-1:] for each in ladders[_MOST_AXES:])]
        while movable := [each for each in ladders if each[1:]]:
            axes = [each[0] for each in ladders]
            now, size = cost(*axes), prod(len(axis.values) for axis in axes)
            costs = [cost(*(each[each is moved] for each in ladders)) - now for moved in movable]
            if size <= _MOST_CELLS and min(costs) > _FREE:
                break
            del movable[int(np.argmin(costs))][0]
        return cls(schema, tuple(each[0] for each in ladders))

    @property
    def axes(self) -> list[Axis]:
        return [axis for axis in self.every if axis.values[1:]]

    @property
    def cells(self) -> Floats:
        """A state for each row of the table."""
        values = np.array([*product(*(axis.values for axis in self.every))], np.float32)
        return self._with(np.zeros((len(values), self.schema.size), np.float32), values.T)

    def rounded(self, states: Floats) -> Floats:
        """Each state as the table sees it."""
        bands = (axis.bands(_column(self.schema, axis.feature, states)) for axis in self.every)
        values = [np.take(axis.values, own) for axis, own in zip(self.every, bands, strict=True)]
        return self._with(states.copy(), values)

    def _with(self, states: Floats, columns: Any) -> Floats:
        for axis, values in zip(self.every, columns, strict=True):
            if flag := self.schema.absence_flags.get(axis.feature.name):
                states[:, flag.index] = np.isnan(values)
                values = np.nan_to_num(values, nan=axis.feature.extent[0])
            states[:, axis.feature.index] = values
        return states

    def distance(self, policy: Policy, states: Floats) -> float:
        return _distance(*(_answers(policy.acting, s) for s in (states, self.rounded(states))))

    def resolves(self, roots: Sequence[t.Node]) -> bool:
        """Whether these come out the same all through each cell."""
        read = {node.name for node in t.nodes_in(*roots) if isinstance(node, t.Input)}

        def is_resolved(axis: Axis) -> bool:
            feature, (cuts, is_all) = axis.feature, _thresholds(axis.feature, roots)
            if (feature.optional or feature.forgets) and not np.isnan(axis.values[-1]):
                return False
            has_names = feature.choices or feature.kind == "flag"
            return bool(axis.cuts) if has_names else is_all and cuts <= {*axis.cuts}

        return all(is_resolved(axis) for axis in self.every if axis.feature.name in read)

    def as_json(self) -> dict[str, Any]:
        return {
            axis.feature.name: [axis.cuts, [None if v != v else v for v in axis.values]]
            for axis in self.every
        }

    @classmethod
    def from_json(cls, schema: Schema, stored: Mapping[str, Any]) -> "Grid":
        features = {feature.name: feature for feature in schema.features}
        axes = (
            Axis(features[name], tuple(map(tuple, cuts)), tuple(np.array(values, float).tolist()))
            for name, (cuts, values) in stored.items()
        )
        return cls(schema, tuple(axes))


def _column(schema: Schema, feature: Feature, states: Floats) -> Floats:
    flag, values = schema.absence_flags.get(feature.name), states[:, feature.index]
    return np.where(states[:, flag.index] == 1, np.nan, values) if flag else values


def _answers(policy: Policy, states: Floats) -> Doubles:
    """(n, actions or components), and NaN where it defers."""
    actions, defers = served(policy, states)
    values = actions if policy.rules.space.is_numeric else policy.rules.space.encode(actions)
    return np.where(defers[:, None], np.nan, values.astype(float))


def _distance(wanted: Doubles, given: Doubles) -> float:
    """From 0 to 1: the mean gap, in each number's own width. Another name counts as 1."""
    known = np.nan_to_num(wanted[np.isfinite(wanted[:, 0])])
    widths = np.ptp(known, axis=0) if len(known) else np.ones(1)
    gaps = (np.abs(wanted - given) / np.where(widths, widths, 1)).max(axis=1).clip(max=1)
    return float(
        np.where(np.isnan(gaps), np.isnan(wanted[:, 0]) != np.isnan(given[:, 0]), gaps).mean()
    )
