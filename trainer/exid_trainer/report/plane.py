"""The part of a plane through the states that a map shows, and the usual action in its cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from exid_rules.authoring.diagrams.plane import cell_edges, cell_numbers, held_state, plane_features
from exid_rules.core.arrays import Floats, Ints
from exid_rules.core.privacy import are_shared, blurred_range, round_step
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.actions import Actions
from exid_rules.semantics.schema import Feature

MAP_CELLS = 30
# A map takes the smallest of these blocks of cells at which it can show most of the rows.
_BLOCKS, _MOST = (1, 2, 3, 5, 6, 10, 15, 30), 0.8


@dataclass(frozen=True)
class Plane:
    rules: RuleSet
    features: list[Feature]
    """Each with the range that is shown."""
    held: Floats

    @classmethod
    def about(cls, rules: RuleSet, names: Sequence[str], *samples: Floats) -> "Plane | None":
        """It takes in nearly all of each sample. The other states are held as in the first."""
        held, features = held_state(rules, samples[0], {}), []
        for feature in (each for each in rules.schema.features if each.kind in {"real", "integer"}):
            # A median is somebody's value.
            if width := np.ptp(samples[0][:, feature.index].astype(float)):
                step = max(round_step(width), float(feature.kind == "integer"))
                rounded = np.rint(held[feature.index] / step) * step
                held[feature.index] = np.clip(rounded, *feature.extent)
        for feature in plane_features(rules, names):
            ends = np.array([np.quantile(each[:, feature.index], [0.01, 0.99]) for each in samples])
            low, high = np.clip(blurred_range(ends.min(), ends.max()), *feature.extent).tolist()
            is_narrowed = feature.kind in {"real", "integer"} and low < high
            features.append(replace(feature, range=(low, high)) if is_narrowed else feature)
        return cls(rules, features, held) if features else None

    def as_json(self) -> dict[str, Any]:
        return {
            "features": [feature.name for feature in self.features],
            "ranges": {f.name: f.range for f in self.features if f.range},
            "others_at": self.held.tolist(),
        }

    @classmethod
    def from_json(cls, rules: RuleSet, stored: Mapping[str, Any]) -> "Plane":
        """A state with no range here is shown whole."""
        ranges, features = stored.get("ranges", {}), plane_features(rules, stored["features"])
        features = [
            replace(f, range=tuple(ranges[f.name])) if f.name in ranges else f for f in features
        ]
        return cls(rules, features, np.array(stored["others_at"], np.float32))

    def usual(self, states: Floats, actions: Actions, owners: Ints) -> dict[str, Any]:
        """The commonest or mean action in each block of cells where enough owners have rows."""
        if not len(states):
            return {"cells": [], "actions": []}
        features, space = self.features, self.rules.space
        cells = cell_numbers(features, states, MAP_CELLS)
        across, down = (len(edges) - 1 for edges in cell_edges(features, MAP_CELLS))
        rows, columns = np.divmod(np.arange(across * down), across)
        for size in _BLOCKS:
            wide, high = (
                1 if each.categories else max(1, size * n // MAP_CELLS)
                for each, n in ((features[0], across), (features[-1], down))
            )
            blocks = rows // high * across + columns // wide
            if (is_shown := are_shared(own := blocks[cells], owners))[own].mean() >= _MOST:
                break
        if space.is_numeric:
            usual = (np.bincount(own, actions[:, 0]) / np.bincount(own).clip(1)).round(4)
        else:
            votes = np.zeros((len(is_shown), len(space.names)), int)
            np.add.at(votes, (own, actions.astype(int)), 1)
            usual = votes.argmax(axis=1)
        shown = np.flatnonzero(np.isin(blocks, np.flatnonzero(is_shown)))
        return {"cells": shown.tolist(), "actions": usual[blocks[shown]].tolist()}
