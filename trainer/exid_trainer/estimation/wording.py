"""An estimate in words, for the terminal and the report. It takes `Estimate.as_json()`."""

from collections.abc import Mapping
from typing import Any

_HEADLINES = {
    "better": "Better than the logged behaviour",
    "worse": "Worse than the logged behaviour",
    "no clear difference": "No clear difference from the logged behaviour",
    "this log cannot tell": "This log cannot tell",
}
TITLES = {
    "importance_sampling": "importance sampling",
    "weighted_importance_sampling": "weighted importance sampling",
    "per_decision_importance_sampling": "per-decision importance sampling",
    "doubly_robust": "doubly robust",
    "fitted_q": "fitted Q",
    "least_squares_q": "least-squares Q",
}


def headline(estimate: Mapping[str, Any]) -> str:
    return _HEADLINES[estimate["verdict"]]


def _number(value: float, sign: str = "") -> str:
    return f"{value:{sign}z,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:{sign}z.3g}"


def columns(figures: Mapping[str, Any]) -> tuple[str, str, str]:
    """The policy's value, the logging policy's, and the difference."""
    own, low, high = (_number(figures[key]) for key in ("estimate", "low", "high"))
    gap, least, most = (_number(figures[f"difference{end}"], "+") for end in ("", "_low", "_high"))
    return f"{own} ({low} to {high})", _number(figures["baseline"]), f"{gap} ({least} to {most})"


def method_line(estimate: Mapping[str, Any]) -> str:
    source = {"log": "come from the log", "model": "come from a cross-fitted model"}
    return (
        f"Returns from the first states of {estimate['episodes']:,} episodes, discounted at "
        f"{estimate['gamma']:g}, with 90% intervals. Propensities "
        f"{source.get(estimate['propensities'], 'were not used')}."
    )
