"""Three maps over the same two features: the rules' advice, the log's actions, the policy's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from exid_rules.authoring.diagrams.plane import (
    HATCH,
    cell_edges,
    distinct_colours,
    hatch,
    label_axes,
    name_regions,
    states_across,
)
from exid_rules.exports.sentences import Sentences
from exid_rules.runtime.policy import Policy
from exid_trainer.report.plane import MAP_CELLS, Plane

_PIXELS, _LEVELS, _MOST_IN_KEY = 150, 8, 30
_SEVERAL = (0.7, 0.7, 0.7, 1.0)


def draw_maps(
    figure: Figure,
    policy: Policy,
    log: Mapping[str, Any],
    in_use: Mapping[str, Any] | None,
    words: Sentences,
) -> None:
    """A panel holds positions among the named actions, or the first component. NaN is blank.

    Without `in_use`, the policy is drawn on the same slice as the rules.
    """
    plane = Plane.from_json(policy.rules, log)
    features = [replace(each, name=words.heading(each.name)) for each in plane.features]
    space, fine, coarse = (
        policy.rules.space,
        cell_edges(features, _PIXELS),
        cell_edges(features, MAP_CELLS),
    )
    states = states_across(features, plane.held, _PIXELS)
    sound = policy.rules.evaluator.trace(states).sound
    explained = policy.explain(states[sound])
    advice, covered = explained.decision.actions, explained.decision.covered
    advised, chosen = np.full((2, len(states)), np.nan)
    if explained.probabilities is None:
        advised[sound], chosen[sound] = advice[:, 0], explained.actions[:, 0]
    else:
        one = np.where(advice.sum(axis=1) > 1, len(space.names), advice.argmax(axis=1))
        advised[sound] = np.where(covered, one, np.nan)
        chosen[sound] = explained.probabilities.argmax(axis=1)
    chosen[np.flatnonzero(sound)[explained.defers]] = np.nan
    done, reached = np.full((2, (len(coarse[0]) - 1) * (len(coarse[1]) - 1)), np.nan)
    done[log["cells"]] = log["actions"]
    if in_use:
        reached[in_use["cells"]], chosen = in_use["actions"], reached

    texts = [*words.action_names.values()]
    names = {} if space.is_numeric else dict(enumerate([*texts, "one of several"]))
    scale = _steps(advised, done, chosen) if space.is_numeric else _kinds(len(space.names))
    panels = {
        "Your rules advise": (advised, fine),
        "The log did": (done, coarse),
        "In use, the policy does" if in_use else "The policy does": (
            chosen,
            coarse if in_use else fine,
        ),
    }
    places = figure.subplots(1, 3, sharex=True, sharey=True)
    for axes, (title, (values, (x, y))) in zip(places, panels.items(), strict=True):
        image = scale.to_rgba(np.ma.masked_invalid(values.reshape(len(y) - 1, len(x) - 1)))
        extent = x[0], x[-1], y[0], y[-1]
        axes.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
        name_regions(axes, (x, y), values, names)
        axes.set_title(title)
        label_axes(axes, features)
        axes.tick_params("x", labelrotation=45 * bool(features[0].categories))
        axes.label_outer()
    unknown = sound.copy()
    unknown[sound] = (explained.support == "neither") & ~explained.defers & (not in_use)
    hatch(places[2], fine, unknown)
    places[2].set(xlim=fine[0][[0, -1]], ylim=fine[1][[0, -1]])

    if space.is_numeric:
        figure.colorbar(scale, ax=places, label=texts[0])
    shown = [at for at in names if any((values == at).any() for values, _ in panels.values())]
    key = [Patch(color=scale.cmap(at), label=names[at]) for at in shown[:_MOST_IN_KEY]]
    blank = (
        "no advice, few rows, or as usual" if explained.defers.any() else "no advice, or few rows"
    )
    key += [Patch(facecolor="white", edgecolor="#8a939c", label=blank)]
    if unknown.any():
        key.append(Patch(facecolor="white", hatch=HATCH, label="rests on nothing"))
    figure.legend(handles=key, loc="outside lower center", ncols=6, frameon=False)


def _kinds(count: int) -> ScalarMappable:
    colours = ListedColormap([*distinct_colours(count), _SEVERAL])
    return ScalarMappable(Normalize(-0.5, count + 0.5), colours)


def _steps(*panels: NDArray[Any]) -> ScalarMappable:
    """A few round steps, light to dark, over the values in use: the declared range may be vast."""
    shown = [each[np.isfinite(each)] for each in panels]
    ends = np.array([np.quantile(each, [0.02, 0.98]) for each in shown if len(each)])
    low, high = ends.min(), ends.max()
    levels = MaxNLocator(_LEVELS, steps=[1, 2, 5, 10]).tick_values(
        low, high if high > low else low + 1
    )
    every = np.concatenate(shown)
    beyond = int(every.min() < levels[0]) + 2 * int(every.max() > levels[-1])
    extend: Any = ("neither", "min", "max", "both")[beyond]
    return ScalarMappable(BoundaryNorm(levels, 256, extend=extend), colormaps["viridis_r"])
