"""Draws the decision regions over two features, with the log on top."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from exid_rules.authoring.diagrams.plane import (
    HATCH,
    cell_edges,
    cell_numbers,
    distinct_colours,
    hatch,
    held_state,
    label_axes,
    name_regions,
    places,
    plane_features,
    states_across,
)
from exid_rules.backends.answers import show_advice
from exid_rules.core.arrays import Floats, Mask
from exid_rules.core.errors import ExidError
from exid_rules.core.files import replace_file
from exid_rules.logs.log import Decisions
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import show_state

_MOST_POINTS, _MOST_IN_KEY = 2000, 24
_SILENT = (1.0, 1.0, 1.0, 1.0)
_PALE = 0.3
_MARKERS = "o^sDvPX"
# A gap is a cell of a grid this fine that holds no logged row, where the rules are silent.
_GAP_CELLS = 12


def plot_regions(
    path: Path,
    rules: RuleSet,
    log: Decisions | None,
    names: Sequence[str],
    fixed: Mapping[str, str],
) -> None:
    with matplotlib.rc_context({"text.parse_math": False, "hatch.color": "#9aa3ad"}):
        figure = Figure(figsize=(9, 6), layout="constrained")
        others = draw_regions(figure, rules, log, names, fixed)
        title = Path(rules.program.source.name).name + (f", at {others}" if others else "")
        figure.suptitle(textwrap.fill(title, 80), fontsize=10)
        figure.savefig(image := io.BytesIO(), format=path.suffix[1:].lower(), dpi=120)
    replace_file(path, image.getvalue())


def draw_regions(
    figure: Figure,
    rules: RuleSet,
    log: Decisions | None,
    names: Sequence[str],
    fixed: Mapping[str, str],
) -> str:
    """Returns the values at which the other states that the rules read are held."""
    if not (features := plane_features(rules, names)):
        raise ExidError(f"{rules.program.source.name}: there is no named state to plot")
    held = held_state(rules, log.states if log else None, fixed)
    states, axes = states_across(features, held), figure.subplots()
    handles, silent = _paint(axes, rules, features, states)
    gaps = silent & ~np.isin(_cells(features, states), _cells(features, log.states) if log else [])
    hatch(axes, cell_edges(features), gaps)
    label = "gap: no rule, no data" if log else "gap: no rule"
    if gaps.any():
        handles.append(Patch(facecolor="white", hatch=HATCH, label=label))
    # Logged rows outside the declared ranges widen the plot.
    if log:
        handles += _scatter(axes, rules, features, log)
    label_axes(axes, features)
    columns = int(figure.get_figwidth() / 2)
    figure.legend(
        handles=handles, loc="outside lower center", ncols=columns, frameon=False, markerscale=2
    )
    return show_state([f for f in rules.program.deciding_features if f not in features], held)


def _cells(features: Sequence[Feature], states: Floats) -> Any:
    return cell_numbers(features, states, _GAP_CELLS)


def _paint(
    axes: Axes, rules: RuleSet, features: Sequence[Feature], states: Floats
) -> tuple[list[Any], Mask]:
    """One colour for each kind of advice. For numeric actions, one for each rule."""
    trace, schema = rules.evaluator.trace(states), rules.schema
    numbers, firsts, kinds = np.unique(
        trace.decision.rule * trace.sound, return_index=True, return_inverse=True
    )
    if rules.space.is_numeric:
        labels = [f"line {line}" for line in trace.decision.line[firsts]]
    else:
        # A limit may take one action out of a rule's advice, so rules do not tell the kinds apart.
        said = np.column_stack([trace.decision.actions, trace.decision.usual])
        advice = np.packbits(said & trace.sound[:, None], axis=1)
        keys = np.ascontiguousarray(advice).view(f"V{advice.shape[1]}").ravel()
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        numbers = (trace.decision.rule * trace.sound)[firsts]
        labels = [show_advice(rules.program, trace.decision, row) for row in firsts]
    names = {kind: label for kind, label in enumerate(labels) if numbers[kind]}
    order = list(dict.fromkeys([*(action.name for action in schema.actions), *names.values()]))
    pale = dict(zip(order, 1 - _PALE * (1 - distinct_colours(len(order))), strict=True))
    colours = [pale[names[kind]] if kind in names else _SILENT for kind in range(len(labels))]
    edges = cell_edges(features)
    axes.pcolormesh(
        *edges,
        kinds.reshape(len(edges[1]) - 1, -1),
        cmap=ListedColormap(colours),
        vmin=-0.5,
        vmax=len(colours) - 0.5,
        rasterized=True,
    )
    name_regions(axes, edges, kinds, names)
    keyed = [name for name in order if name in names.values()][:_MOST_IN_KEY]
    return [Patch(color=pale[name], label=f"rules: {name}") for name in keyed], numbers[kinds] == 0


def _scatter(axes: Axes, rules: RuleSet, features: Sequence[Feature], log: Decisions) -> list[Any]:
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(log.states))[:_MOST_POINTS]
    # Whole numbers and categories are jittered, or all of a cell's rows would be one dot.
    x, y, *_ = [
        places(f, log.states[rows, f.index])
        + (f.kind != "real") * rng.uniform(-0.3, 0.3, len(rows))
        for f in features
    ] + [rng.uniform(0.1, 0.9, len(rows))]
    style: dict[str, Any] = {"s": 9, "linewidths": 0, "rasterized": True}
    if rules.space.is_numeric:
        amounts = log.actions[rows, 0]
        scale = Normalize(*np.quantile(amounts, [0.01, 0.99]))
        dots = axes.scatter(x, y, c=amounts, norm=scale, cmap="viridis_r", **style)
        axes.figure.colorbar(dots, ax=axes, label=f"log: {rules.space.names[0]}")
        return []
    taken, colours = log.actions[rows].astype(int), distinct_colours(len(rules.space.names))
    return [
        axes.scatter(
            x[taken == at],
            y[taken == at],
            color=colours[at],
            marker=_MARKERS[at % len(_MARKERS)],
            label=f"log: {rules.space.names[at]}",
            **style,
        )
        for at in np.unique(taken)
    ][:_MOST_IN_KEY]
