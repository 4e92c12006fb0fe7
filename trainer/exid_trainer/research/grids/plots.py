"""A grid's plots: one panel for each log."""

import io
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from exid_trainer.research.grids.cell import Result
from exid_trainer.research.grids.grid import Grid

_MOST_COLUMNS = 4
_LABELS = {
    "returns": "mean return",
    "q_gap": "Q(logged action) − Q(own), on removed states",
    "rule_share": "the rule loss's share of the loss",
}


def plotted(
    kind: str, grid: Grid, results: Mapping[str, Result], summary: Mapping[str, Any]
) -> bytes:
    """A PNG of one of the grid's `plots`."""
    field = "return" if kind == "returns" else kind
    panels: dict[str, dict[str, list[Any]]] = {}
    for method, log, cell in grid.entries:
        values = panels.setdefault(log, {}).setdefault(method, [])
        if (value := results[cell.key].get(field)) not in (None, []):
            values.append(value)
    overall = [row["normalised"] for row in summary["methods"]]
    has_overall = kind == "returns" and len(panels) > 1 and any(overall)
    count = len(panels) + has_overall
    columns = min(count, _MOST_COLUMNS)
    rows, height = -(-count // columns), 3 if kind == "rule_share" else 1.1 + 0.24 * len(overall)
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(
            figsize=(2.5 + 2.6 * columns, min(200, rows * height)), layout="constrained"
        )
        places = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
        if has_overall:
            _intervals(places.pop(0), overall)
        for log, by_method in panels.items():
            (axes := places.pop(0)).set_title(log)
            (_curves if kind == "rule_share" else _dots)(axes, by_method)
        for spare in places:
            spare.remove()
        figure.suptitle(f"{grid.title}: {_LABELS[kind]}")
        figure.savefig(image := io.BytesIO(), format="png", dpi=90)
    return image.getvalue()


def _dots(axes: Axes, by_method: Mapping[str, list[float]]) -> None:
    """A dot for each seed, and a bar at their mean."""
    for row, values in enumerate(by_method.values()):
        if values:
            axes.plot(values, [row] * len(values), "o", color="C0", alpha=0.5, markersize=4)
            axes.plot(np.mean(values), row, "|", color="black", markersize=11)
    axes.set_yticks(range(len(by_method)), list(by_method))
    axes.set_ylim(len(by_method) - 0.5, -0.5)
    axes.grid(alpha=0.2)


def _intervals(axes: Axes, overall: list[Mapping[str, Any] | None]) -> None:
    axes.set_title("normalised mean")
    for row, figures in enumerate(overall):
        if figures:
            axes.plot(np.array([figures["low"], figures["high"]], float), [row, row], color="C1")
            axes.plot(figures["mean"], row, "o", color="C1", markersize=4)
    axes.grid(alpha=0.2)


def _curves(axes: Axes, by_method: Mapping[str, list[Any]]) -> None:
    for method, curves in by_method.items():
        if curves:
            axes.plot(*np.mean(curves, axis=0).T, label=method, linewidth=1)
    axes.set_xlabel("step")
    if axes.lines:
        axes.legend()
