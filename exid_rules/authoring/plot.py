"""Draws the decision regions over two features, with the log on top."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from exid_rules.answers import show_actions
from exid_rules.errors import ExidError, closest, listing
from exid_rules.evaluator import Floats
from exid_rules.files import replace_file
from exid_rules.language.schema import Feature
from exid_rules.logs.log import Decisions
from exid_rules.ruleset import RuleSet
from exid_rules.states import check_values, complaint, read_word, show_state, show_value

_PIXELS = 400
_MOST_POINTS = 5000
_SILENT = (0.93, 0.93, 0.93, 1.0)
_PALE = 0.3


def _feature(rules: RuleSet, name: str) -> Feature:
    features = {feature.name: feature for feature in rules.schema.features}
    if name not in features:
        meant = closest(name, features)
        hint = f"Did you mean `{meant}`?" if meant else f"The choices are {listing(features)}"
        raise ExidError(f"{rules.program.source.name}: there is no state `{name}`. {hint}")
    return features[name]


def _axes(rules: RuleSet, names: Sequence[str]) -> list[Feature]:
    """Those that are named, then those that the rules read."""
    chosen = [_feature(rules, name) for name in names]
    return list(dict.fromkeys([*chosen, *rules.program.deciding_features, *rules.schema.features]))[
        :2
    ]


def _slice(rules: RuleSet, log: Decisions | None, fixed: Mapping[str, str]) -> Floats:
    """The state that the other features are held at: the log's median, or the range's middle."""
    state = np.zeros(rules.schema.size, np.float32)
    for feature in rules.schema.features:
        values = log.states[:, feature.index] if log else _steps(feature)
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


def _steps(feature: Feature) -> NDArray[np.float64]:
    if feature.categories:
        return np.sort([float(label.code) for label in feature.categories])
    steps = np.linspace(*feature.extent, _PIXELS + 1)
    return steps if feature.kind == "real" else np.unique(steps.round())


def _places(feature: Feature, values: NDArray[Any]) -> NDArray[Any]:
    """Categories stand side by side, whatever their codes."""
    return _steps(feature).searchsorted(values) if feature.categories else values


def plot_regions(
    path: Path,
    rules: RuleSet,
    log: Decisions | None,
    names: Sequence[str],
    fixed: Mapping[str, str],
) -> None:
    features, schema = _axes(rules, names), rules.schema
    if not features:
        raise ExidError(f"{rules.program.source.name}: there is no named state to plot")
    held = _slice(rules, log, fixed)
    grid = np.meshgrid(*map(_steps, features))
    states = np.tile(held, (grid[0].size, 1))
    for feature, values in zip(features, grid, strict=True):
        states[:, feature.index] = values.ravel()
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    handles = _paint(axes, rules, features, states)
    if log:
        handles += _scatter(axes, rules, features, log)
    for feature, axis in zip(features, (axes.xaxis, axes.yaxis), strict=False):
        axis.set_label_text(feature.name)
        if feature.kind in {"category", "flag"}:
            steps = _steps(feature)
            axis.set_ticks(_places(feature, steps), [show_value(feature, v) for v in steps])
    if len(features) == 1:
        axes.set_yticks([])
    others = [f for f in rules.program.deciding_features if f not in features]
    title = Path(rules.program.source.name).name + f", at {show_state(others, held)}" * bool(others)
    axes.set_title(textwrap.fill(title, 80), parse_math=False, fontsize=10)
    figure.legend(handles=handles[: 24 + len(schema.actions)], loc="outside right upper")
    figure.savefig(image := io.BytesIO(), format=path.suffix[1:].lower(), dpi=120)
    replace_file(path, image.getvalue())


def _paint(axes: Axes, rules: RuleSet, features: Sequence[Feature], states: Floats) -> list[Any]:
    """One colour for each kind of advice. For numeric actions, one for each rule."""
    trace, schema = rules.evaluator.trace(states), rules.schema
    if schema.components:
        lines, kinds = np.unique(trace.decision.line * trace.sound, return_inverse=True)
        labels = [f"line {line}" if line else "uncovered" for line in lines]
    else:
        advice = trace.decision.actions & trace.sound[:, None]
        rows, kinds = np.unique(advice, axis=0, return_inverse=True)
        labels = [show_actions(schema, row) for row in rows]
    order = list(dict.fromkeys([*(action.name for action in schema.actions), *labels]))
    colours = [
        _SILENT if label == "uncovered" else colormaps["tab10"](order.index(label) % 10, _PALE)
        for label in labels
    ]
    edges = [_edges(_places(feature, _steps(feature))) for feature in features] + [np.array([0, 1])]
    axes.pcolormesh(
        *edges[:2],
        kinds.reshape(len(edges[1]) - 1, -1),
        cmap=ListedColormap(colours),
        vmin=-0.5,
        vmax=len(colours) - 0.5,
        rasterized=True,
    )
    return [
        Patch(color=c, label=f"rules: {label}") for c, label in zip(colours, labels, strict=True)
    ]


def _edges(centres: NDArray[Any]) -> NDArray[np.float64]:
    half = (centres[-1] - centres[0]) / (2 * len(centres) - 2) if centres[-1] > centres[0] else 0.5
    return np.linspace(centres[0] - half, centres[-1] + half, len(centres) + 1)


def _scatter(axes: Axes, rules: RuleSet, features: Sequence[Feature], log: Decisions) -> list[Any]:
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(log.states))[:_MOST_POINTS]
    # Whole numbers and categories are jittered, or all of a cell's rows would be one dot.
    x, y, *_ = [
        _places(f, log.states[rows, f.index])
        + (f.kind != "real") * rng.uniform(-0.3, 0.3, len(rows))
        for f in features
    ] + [rng.uniform(0.1, 0.9, len(rows))]
    if rules.schema.components:
        return [axes.scatter(x, y, 5, "black", linewidths=0, label="log")]
    taken = log.actions[rows].astype(int)
    axes.scatter(x, y, 5, colormaps["tab10"](taken % 10), linewidths=0)
    return [
        axes.scatter([], [], 20, color=colormaps["tab10"](at % 10), label=f"log: {label.name}")
        for at, label in enumerate(rules.schema.actions)
        if at in taken
    ]
