"""A verdict, a replay and the checks of effects, as the rows that several commands print."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from exid_trainer.evaluation import wording

_BARS, _MOST_BARS = "▁▂▃▄▅▆▇█", 20


def verdict_lines(estimate: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Verdict", wording.headline(estimate).lower()
    yield "", estimate["reason"]
    yield "", wording.change_line(estimate)
    for at, assumed in enumerate(estimate["assumes"]):
        yield "" if at else "Assumes", assumed["sentence"]
    if estimate["sensitivity"]:
        yield "Sensitivity", wording.sensitivity_line(estimate["sensitivity"])
    each = "a case" if estimate["per"] == "case" else "a step"
    for at, (name, figures) in enumerate(estimate["measures"].items()):
        own, other = (wording.number(figures[side]) for side in ("policy", "incumbent"))
        change = wording.spanned(figures, "difference", "+")
        period = "an episode" if figures.get("per_episode") else each
        yield "Measures" if not at else "", f"{name}: {own} {period}, against {other}: {change}"
    for entry in (each for each in estimate.get("promises", ()) if each["price"] is not None):
        yield "Promise", f"{entry['text']}: {wording.price_line(entry, estimate['per'])}"


def effect_lines(found: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """`found` has `effects` and `params`."""
    words = {"holds": "borne out", "contradicted": "contradicted", "untested": "not tested"}
    if counts := Counter(each["status"] for each in found["effects"]):
        tally = ", ".join(f"{counts[key]} {word}" for key, word in words.items() if counts[key])
        yield "Effects", f"{tally} by the log"
    for at, (name, fitted) in enumerate(found["params"].items()):
        value, low, high = (wording.number(fitted[key]) for key in ("value", "low", "high"))
        yield "Fitted" if not at else "", f"{name} = {value} ({low} to {high})"
    for at, (name, told) in enumerate(wording.unrecorded_lines(found)):
        yield "" if at else "Unrecorded", f"{name}: {told}"


def replay_rows(replay: Mapping[str, Any], against: str) -> list[Sequence[str]]:
    over_time = ("policy, over time", against) if len(replay["steps"]) > 1 else ("", "")
    rows: list[Sequence[str]] = [("", "policy", against, *over_time)]
    for name, series in replay["series"].items():
        rows.append((name, *map(wording.number, series["means"]), *_sparklines(series)))
    return rows


def _sparklines(series: Mapping[str, Any]) -> list[str]:
    """Both on one scale."""
    both = np.array([series["policy"], series["incumbent"]])
    if both.shape[1] < 2:
        return ["", ""]
    parts = np.array_split(both, min(_MOST_BARS, both.shape[1]), axis=1)
    means = np.stack([part.mean(axis=1) for part in parts], axis=1)
    levels = np.rint((means - means.min()) / (np.ptp(means) or 1) * (len(_BARS) - 1))
    return ["".join(_BARS[int(level)] for level in row) for row in levels]
