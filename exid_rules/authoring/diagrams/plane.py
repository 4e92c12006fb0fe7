"""A plane through the states: two features vary, and the others are held."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats
from exid_rules.core.errors import ExidError, closest, listing
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import check_values, complaint, read_word, show_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PIXELS = 400
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"
HATCH = "///"
# A region with less of the plane than this has no room for its name.
_LEAST_NAMED = 0.02


def _feature(rules: RuleSet, name: str) -> Feature:
    features = {feature.name: feature for feature in rules.schema.features}
    if name not in features:
        meant = closest(name, features)
        hint = f"Did you mean `{meant}`?" if meant else f"The choices are {listing(features)}"
        raise ExidError(f"{rules.program.source.name}: there is no state `{name}`. {hint}")
    return features[name]


def plane_features(rules: RuleSet, names: Sequence[str]) -> list[Feature]:
    """Those that are named, then those that the rules read."""
    chosen = [_feature(rules, name) for name in names]
    return list(dict.fromkeys([*chosen, *rules.program.deciding_features, *rules.schema.features]))[
        :2
    ]


def held_state(rules: RuleSet, logged: Floats | None, fixed: Mapping[str, str]) -> Floats:
    """The state that the other features are held at: the log's median, or the range's middle."""
    state = np.zeros(rules.schema.size, np.float32)
    if logged is not None:
        state[:] = np.quantile(logged, 0.5, axis=0, method="lower")
    for feature in rules.schema.features:
        values = _steps(feature) if logged is None else logged[:, feature.index]
        state[feature.index] = np.quantile(values, 0.5, method="lower")
        if feature.kind == "real":
            state[feature.index] = float(f"{np.median(values):.3g}")
    for name, text in fixed.items():
        feature = _feature(rules, name)
        if (value := read_word(feature, text)) is None:
            raise ExidError(f"--at: {complaint(feature, text)}")
        state[feature.index] = value
    check_values(rules.schema.features, state[None])
    return state


def _steps(feature: Feature, count: int = _PIXELS) -> NDArray[np.float64]:
    if feature.categories:
        return np.sort([float(label.code) for label in feature.categories])
    steps = np.linspace(*feature.extent, count + 1)
    return steps if feature.kind == "real" else np.unique(steps.round())


def places(feature: Feature, values: NDArray[Any]) -> NDArray[Any]:
    """Categories stand side by side, whatever their codes."""
    return _steps(feature).searchsorted(values) if feature.categories else values


def _edges(centres: NDArray[Any]) -> NDArray[np.float64]:
    half = (centres[-1] - centres[0]) / (2 * len(centres) - 2) if centres[-1] > centres[0] else 0.5
    return np.linspace(centres[0] - half, centres[-1] + half, len(centres) + 1)


def states_across(features: Sequence[Feature], held: Floats, count: int = _PIXELS) -> Floats:
    """Row by row, with the first feature changing fastest."""
    grid = np.meshgrid(*(_steps(feature, count) for feature in features))
    states = np.tile(held, (grid[0].size, 1))
    for feature, values in zip(features, grid, strict=True):
        states[:, feature.index] = values.ravel()
    return states


def cell_edges(features: Sequence[Feature], count: int = _PIXELS) -> list[NDArray[np.float64]]:
    """Along both axes. With one feature, the plane is a strip."""
    edges = [_edges(places(feature, _steps(feature, count))) for feature in features]
    return [*edges, np.array([0.0, 1.0])][:2]


def cell_numbers(features: Sequence[Feature], states: Floats, count: int) -> NDArray[np.int64]:
    """Which of the cells of `cell_edges` each state lies in, or is nearest to."""
    edges, cells = cell_edges(features, count), np.zeros(len(states), np.int64)
    for feature, ends, stride in zip(features, edges, (1, len(edges[0]) - 1), strict=False):
        cells += stride * ends[1:-1].searchsorted(places(feature, states[:, feature.index]))
    return cells


def distinct_colours(count: int) -> NDArray[np.float64]:
    """(count, 4), as RGBA."""
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba_array

    if count > len(_COLOURS):
        return colormaps["turbo"]((np.arange(count) + 0.5) / count)
    return to_rgba_array(_COLOURS)[:count]


def name_regions(
    axes: "Axes", edges: Sequence[NDArray[Any]], kinds: NDArray[Any], names: Mapping[int, str]
) -> None:
    """Writes each name where its cells are thickest, so that colour is not the only signal."""
    from scipy.ndimage import distance_transform_edt

    x, y = ((each[1:] + each[:-1]) / 2 for each in edges)
    for kind, name in names.items():
        if (inside := kinds.reshape(len(y), len(x)) == kind).mean() < _LEAST_NAMED:
            continue
        # Text is wider than it is tall, so room to the sides counts for less.
        room = distance_transform_edt(np.pad(inside, 1), (3 / len(y), 1 / len(x)))[1:-1, 1:-1]
        rows, columns = np.nonzero(room == room.max())
        place = x[columns[len(rows) // 2]], y[rows[len(rows) // 2]]
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "alpha": 0.9, "linewidth": 0}
        axes.text(*place, name, ha="center", va="center", bbox=box, clip_on=True, zorder=5)


def hatch(axes: "Axes", edges: Sequence[NDArray[Any]], cells: NDArray[np.bool_]) -> None:
    x, y = edges
    if cells.any():
        # Contours join points, so each cell is given two along each axis.
        doubled = cells.reshape(len(y) - 1, -1).repeat(2, 0).repeat(2, 1).astype(float)
        x, y = (each.repeat(2)[1:-1] for each in (x, y))
        axes.contourf(x, y, doubled, [0.5, 1.5], colors="none", hatches=[HATCH])


def label_axes(axes: "Axes", features: Sequence[Feature]) -> None:
    for feature, axis in zip(features, (axes.xaxis, axes.yaxis), strict=False):
        axis.set_label_text(feature.name)
        if feature.kind in {"category", "flag"}:
            steps = _steps(feature)
            axis.set_ticks(places(feature, steps), [show_value(feature, v) for v in steps])
    if len(features) == 1:
        axes.set_yticks([])
