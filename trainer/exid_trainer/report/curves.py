"""The learning curves, with the teacher's updates marked."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

_NOT_CURVES = {"step", "teacher_updates", "trust_beyond_log"}
_TITLES = {"cql_loss": "CQL loss"}


def draw_model_error(figure: Figure, model: Mapping[str, Sequence[float]]) -> None:
    axes = figure.subplots()
    for name, label, colour in (
        ("error", "the model", "#0072b2"),
        ("unchanged", "predicting no change", "#8a939c"),
    ):
        axes.plot(range(1, len(model[name]) + 1), model[name], ".-", color=colour, label=label)
    axes.set(xlabel="steps ahead", ylabel="error (standard deviations)", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def draw_curves(figure: Figure, metrics: Sequence[Mapping[str, float]]) -> None:
    names = [name for name in metrics[0] if name not in _NOT_CURVES][:4]
    steps = np.array([row["step"] for row in metrics])
    updates = np.diff([row.get("teacher_updates", 0) for row in metrics], prepend=0)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        axes.plot(steps, [row[name] for row in metrics], color="#0072b2", linewidth=1.2)
        for step in steps[updates > 0]:
            axes.axvline(step, color="#d55e00", linewidth=0.8, alpha=0.6, zorder=0)
        axes.set(title=_TITLES.get(name, name.replace("_", " ").capitalize()), xlabel="step")
        axes.spines[["top", "right"]].set_visible(False)
