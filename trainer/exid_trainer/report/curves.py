"""Line charts: the replay over time, a pilot's interval, the model's error, and the losses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from exid_trainer.report.images import POLICY_COLOUR, TODAY_COLOUR

REPLAY_COLUMNS = 3
_NOT_CURVES = {"step", "teacher_updates", "trust_beyond_log"}
_TITLES = {"cql_loss": "CQL loss"}


def draw_replay(
    figure: Figure,
    replay: Mapping[str, Any],
    names: Mapping[str, str],
    incumbent: str,
    is_numeric: bool,
) -> None:
    """One small chart for each of these series, under its title."""
    rows = -(-len(names) // REPLAY_COLUMNS)
    steps = np.array(replay["steps"]) + (replay["width"] + 1) / 2
    for at, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, min(len(names), REPLAY_COLUMNS), at)
        series = replay["series"][name]
        axes.plot(steps, series["incumbent"], "--", color=TODAY_COLOUR, lw=1.2, label=incumbent)
        axes.plot(steps, series["policy"], color=POLICY_COLOUR, lw=1.8, label="the policy")
        is_share = series["kind"] == "action" and not is_numeric
        axes.set_title(f"how often: {names[name]}" if is_share else names[name], loc="left")
        if is_share:
            axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
            axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_xlabel("step" if at > len(names) - REPLAY_COLUMNS else "")
        axes.spines[["top", "right"]].set_visible(False)
    handles = figure.axes[0].lines[::-1]
    figure.legend(handles=handles, loc="outside upper right", ncols=2, frameon=False)


def draw_belief(
    figure: Figure, belief: Mapping[str, Any], label: str, names: Sequence[str]
) -> None:
    """`names` are those of the points, if they have any. Below them stand the logged rows."""
    axes, below = figure.subplots(2, 1, sharex=True, height_ratios=[4, 1])
    points, mean, low, high = (np.array(belief[key]) for key in ("points", "mean", "low", "high"))
    if names:
        axes.errorbar(points, mean, [mean - low, high - mean], fmt="o", color=POLICY_COLOUR, lw=2)
        below.set_xticks(points, names, rotation=45 * (sum(map(len, names)) > 36))
    else:
        axes.plot(points, mean, color=POLICY_COLOUR, lw=1.8)
        axes.fill_between(points, low, high, color=POLICY_COLOUR, alpha=0.2, lw=0)
    # The band of an untried action would flatten the curve, so it may run off the chart.
    room = 1.1 * max(np.ptp(mean), np.median(high - low) / 2) or 1
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(bottom, mean.min() - room), min(top, mean.max() + room))
    below.bar(points, belief["rows"], 0.7 * np.median(np.diff(points)), color=TODAY_COLOUR)
    below.set(xlabel=label, ylabel="rows", yticks=[max(belief["rows"])])
    for each in axes, below:
        each.spines[["top", "right"]].set_visible(False)


def draw_tradeoff(figure: Figure, curve: Mapping[str, Any], per: str) -> None:
    axes, keys = figure.subplots(), ("bound", "gain", "gain_low", "gain_high")
    bounds, gain, low, high = ([point[key] for point in curve["points"]] for key in keys)
    axes.plot(bounds, gain, ".-", color=POLICY_COLOUR, lw=1.8)
    axes.fill_between(bounds, low, high, color=POLICY_COLOUR, alpha=0.2, lw=0)
    axes.axhline(0, color="black", lw=1)
    axes.axvline(curve["bound"], color=TODAY_COLOUR, ls="--", lw=1.2, label="yours")
    axes.set(xlabel="the bound", ylabel=f"gain per {per.partition(' of ')[0]}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def draw_traits(figure: Figure, traits: Sequence[Mapping[str, Any]]) -> None:
    """The fitted spread of each, and no unit's own value. The middle nine tenths are shaded."""
    deviations = np.linspace(-3, 3, 121)
    for at, trait in enumerate(traits, 1):
        axes, away = figure.add_subplot(1, max(2, len(traits)), at), trait["spread"] * deviations
        values = np.exp(away) if trait["kind"] == "ratio" else trait["mean"] + away
        heights = np.exp(-(deviations**2) / 2) / (values if trait["kind"] == "ratio" else 1)
        is_usual = (trait["low"] <= values) & (values <= trait["high"])
        axes.plot(values, heights, color=POLICY_COLOUR, lw=1.8)
        axes.fill_between(values, heights, where=is_usual, color=POLICY_COLOUR, alpha=0.2, lw=0)
        scale = {"param": "", "ratio": ", times the usual", "difference": ", beside the usual"}
        axes.set(xlabel=trait["name"] + scale[trait["kind"]], yticks=[], ylim=(0, None))
        axes.spines[["top", "right", "left"]].set_visible(False)


def draw_narrowing(
    figure: Figure, history: Sequence[Mapping[str, float]], unit: str, per: str, planned: int | None
) -> None:
    axes = figure.subplots()
    units, gain, low, high = (
        np.array([each[key] for each in history])
        for key in ("units", "gain", "gain_low", "gain_high")
    )
    axes.plot(units, gain, color=POLICY_COLOUR, lw=1.8, label="the gain so far")
    axes.fill_between(units, low, high, color=POLICY_COLOUR, alpha=0.2, lw=0, label="90% interval")
    axes.axhline(0, color="black", lw=1, label="no change")
    if planned:
        axes.axvline(planned, color=TODAY_COLOUR, ls="--", lw=1.2, label="the planned size")
    # The first intervals are so wide that they would flatten the rest.
    bottom, top = min(0, low[len(low) // 3 :].min()), max(0, high[len(high) // 3 :].max())
    room = (top - bottom) / 5 or 1
    axes.set(xlabel=f"{unit}s", xlim=(0, None), ylim=(bottom - room, top + room))
    axes.set_title(f"gain per {per}", loc="left")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=4, frameon=False)


def draw_model_error(figure: Figure, model: Mapping[str, Sequence[float]]) -> None:
    axes = figure.subplots()
    for name, label, colour in (
        ("error", "the model", POLICY_COLOUR),
        ("unchanged", "predicting no change", TODAY_COLOUR),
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
        axes.plot(steps, [row[name] for row in metrics], color=POLICY_COLOUR, linewidth=1.2)
        for step in steps[updates > 0]:
            axes.axvline(step, color="#d55e00", linewidth=0.8, alpha=0.6, zorder=0)
        axes.set(title=_TITLES.get(name, name.replace("_", " ").capitalize()), xlabel="step")
        axes.spines[["top", "right"]].set_visible(False)
