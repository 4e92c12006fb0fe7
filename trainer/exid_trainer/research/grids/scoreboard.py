"""A grid's results: by method and log, and as one normalised mean for each method."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from exid_trainer.research.grids.cell import Result
from exid_trainer.research.grids.grid import Grid

_RESAMPLES = 10_000
_LEVEL = 0.95


def normalised_mean(scores: list[list[float]]) -> dict[str, float | None]:
    """The mean over logs of the mean over seeds. The interval resamples each log's seeds."""
    rng, low, high = np.random.default_rng(0), None, None
    if all(len(seeds) > 1 for seeds in scores):
        means = np.mean([rng.choice(s, (_RESAMPLES, len(s))).mean(axis=1) for s in scores], axis=0)
        low, high = np.quantile(means, [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2]).tolist()
    return {"mean": float(np.mean([np.mean(seeds) for seeds in scores])), "low": low, "high": high}


def summarise(grid: Grid, results: Mapping[str, Result]) -> dict[str, Any]:
    """A method with a failed cell gets no normalised mean, which would hide it."""
    rows: dict[str, dict[str, dict[int, Result]]] = {}
    for method, log, cell in grid.entries:
        rows.setdefault(method, {}).setdefault(log, {})[cell.seed] = results[cell.key]
    methods = []
    for method, by_log in rows.items():
        logs = {log: _figures(by_seed) for log, by_seed in by_log.items()}
        overall = None
        if (
            not any(figures["errors"] for figures in logs.values())
            and logs.keys() <= grid.scales.keys()
        ):
            scales = (grid.scales[log] for log in logs)
            overall = normalised_mean(
                [
                    [(value - zero) / (one - zero) for value in figures["returns"].values()]
                    for figures, (zero, one) in zip(logs.values(), scales, strict=True)
                ]
            )
        methods.append({"method": method, "normalised": overall, "logs": logs})
    return {"grid": grid.name, "title": grid.title, "methods": methods}


def _figures(by_seed: Mapping[int, Result]) -> dict[str, Any]:
    returns = {seed: result["return"] for seed, result in by_seed.items() if "return" in result}
    values = list(returns.values())
    return {
        "mean": float(np.mean(values)) if values else None,
        "spread": float(np.std(values, ddof=1)) if len(values) > 1 else None,
        "returns": returns,
        "errors": {seed: result["error"] for seed, result in by_seed.items() if "error" in result},
    }


def as_markdown(summary: Mapping[str, Any]) -> str:
    """The means with their standard deviations, then every seed."""
    methods = summary["methods"]
    logs = list(methods[0]["logs"])
    largest = {log: max(abs(row["logs"][log]["mean"] or 0) for row in methods) for log in logs}
    digits = {log: 0 if size >= 50 else 1 if size >= 5 else 2 for log, size in largest.items()}

    def mean(log: str, figures: Mapping[str, Any]) -> str:
        numbers = (figures[key] for key in ("mean", "spread") if figures[key] is not None)
        failed = [f"({len(figures['errors'])} failed)"] if figures["errors"] else []
        return " ".join([" ± ".join(f"{n:z.{digits[log]}f}" for n in numbers), *failed]).strip()

    def seeds(log: str, figures: Mapping[str, Any]) -> str:
        shown = {seed: f"{value:z.{digits[log]}f}" for seed, value in figures["returns"].items()}
        return ", ".join(
            text for _, text in sorted((shown | dict.fromkeys(figures["errors"], "failed")).items())
        )

    def overall(figures: Mapping[str, Any] | None) -> str:
        if not figures:
            return "-"
        interval = (
            f" [{figures['low']:z.2f}, {figures['high']:z.2f}]"
            if figures["low"] is not None
            else ""
        )
        return f"{figures['mean']:z.2f}{interval}"

    means = [
        [row["method"], overall(row["normalised"]), *(mean(*item) for item in row["logs"].items())]
        for row in methods
    ]
    each = [[row["method"], *(seeds(*item) for item in row["logs"].items())] for row in methods]
    return "\n\n".join(
        [
            f"# {_as_text(summary['title'])}",
            "Mean return ± standard deviation, and a 95% bootstrap interval, all over seeds.",
            _table([["method", "normalised mean", *logs], *means]),
            "## Every seed",
            _table([["method", *logs], *each]) + "\n",
        ]
    )


def _as_text(text: str) -> str:
    return re.sub(r"[\\`*|<&]|\](?=[(\[:])", r"\\\g<0>", " ".join(text.split()))


def _table(rows: list[list[str]]) -> str:
    cells = [list(map(_as_text, row)) for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
