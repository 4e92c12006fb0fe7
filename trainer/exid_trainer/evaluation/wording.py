"""An estimate in words, for the terminal and the report. It takes `Estimate.as_json()`."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from exid_rules.core.errors import listing, percent

_HEADLINES = {
    "better": "Better than {}",
    "worse": "Worse than {}",
    "no clear difference": "No clear difference from {}",
    "this log cannot tell": "This log cannot tell",
}
TITLES = {
    "importance_sampling": "importance sampling",
    "weighted_importance_sampling": "weighted importance sampling",
    "per_decision_importance_sampling": "per-decision importance sampling",
    "doubly_robust": "doubly robust",
    "fitted_q": "fitted Q",
    "least_squares_q": "least-squares Q",
    "world": "replay in the model",
}


def headline(estimate: Mapping[str, Any]) -> str:
    return _HEADLINES[estimate["verdict"]].format(estimate.get("against", "the logged practice"))


def sentence(estimate: Mapping[str, Any]) -> str:
    """The whole answer, for someone who reads no further."""
    return " ".join([_on_the_gain(estimate), *map(_on_a_promise, estimate.get("promises", ()))])


def _on_a_promise(entry: Mapping[str, Any]) -> str:
    if entry["kept"] is None:
        return f"The log cannot tell whether it keeps {entry['text']}."
    ends = number(entry["low"]), number(entry["high"])
    own = f"{number(entry['value'])} ({ends[0]} to {ends[1]})"
    today = f"today is {number(entry['practice'])}"
    if entry["kept"]:
        broken = ", which breaks it" if entry["practice_keeps"] is False else ""
        return f"It keeps {entry['text']}, at {own}; {today}{broken}."
    return (
        f"It is not sure to keep {entry['text']}, at {own}; {today}. The nearest bound that it "
        f"keeps is {ends[entry['is_upper']]}."
    )


def _on_the_gain(estimate: Mapping[str, Any]) -> str:
    against = estimate["against"]
    if hoped := estimate["if_stated"]:
        return (
            "Pilot first: this log cannot tell. If past decisions rested only on what was "
            f"recorded, the policy would earn {_amount(hoped, estimate)}. Did those who made them "
            "know anything else that bore on the results?"
        )
    if estimate["gain"] is None:
        return f"Pilot first: this log cannot tell whether the policy beats {against}."
    if estimate["gain_low"] == estimate["gain_high"] == 0:
        return f"Stay: on this log, the policy earns just what {against} does."
    lead = {
        "switch": "Switch: the policy should earn",
        "pilot": "Pilot first: the policy may earn",
        "stay": "Stay: the policy would probably earn",
    }[estimate["recommendation"]]
    if estimate["recommendation"] == "switch" and estimate["gain_low"] <= 0:
        lead = "Switch, to keep your promise: the policy should earn"
    return f"{lead} {_amount(estimate, estimate)}."


def _amount(figures: Mapping[str, Any], estimate: Mapping[str, Any]) -> str:
    gain, (low, high) = (
        figures["gain"],
        (number(figures[f"gain_{e}"], "+") for e in ("low", "high")),
    )
    return (
        f"about {number(abs(gain))} {'less' if gain < 0 else 'more'} per {estimate['per']} than "
        f"{estimate['against']} (90% interval {low} to {high})"
    )


def price_line(entry: Mapping[str, Any], per: str) -> str:
    if not entry["price"]:
        return "it costs nothing"
    room = 10 ** math.floor(math.log10(abs(entry["bound"]) or 0.01))
    return f"{room:g} more room would gain about {number(room * entry['price'])} per {per}"


def change_line(estimate: Mapping[str, Any]) -> str:
    each = estimate["gain_per_change"]
    worth = "" if each is None else f", for {number(each, '+')} per changed decision"
    return f"it changes {percent(estimate['changed'])} of the logged decisions{worth}"


def sensitivity_line(shares: Mapping[str, float]) -> str:
    return (
        f"an unrecorded cause would erase the gain if it explained {percent(shares['erased_at'])} "
        "of what is left unexplained in both decisions and results. The strongest recorded state "
        f"explains {percent(shares['strongest_state'])}"
    )


def unrecorded_lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What the model makes of traits, caps and delays, by what each is about."""
    for trait in summary.get("traits") or ():
        low, high = number(trait["low"]), number(trait["high"])
        extent = {
            "param": f"a value from {low} to {high}",
            "ratio": f"a level from {low} to {high} times the usual",
            "difference": f"a level from {low} to {number(trait['high'], '+')} beside the usual",
        }[trait["kind"]]
        found = "" if trait["stated"] else ". No line says so, but the log shows it"
        yield trait["name"], f"nine in ten of the episodes or groups have {extent}{found}"
    for cap in summary.get("caps") or ():
        ends = listing(f"`{cap[side]}`" for side in ("floor", "ceiling") if cap[side])
        yield cap["name"], f"it is capped by {ends} in {percent(cap['share'])} of the rows"
    for name, causes in (summary.get("delays") or {}).items():
        earlier = listing(f"`{cause}`" for cause in causes)
        yield (
            name,
            f"it also follows {earlier}. Name that in a line, and the policy will see it too",
        )


def spanned(figures: Mapping[str, Any], key: str, sign: str = "") -> str:
    """A figure with the interval that `key_low` and `key_high` give."""
    value, low, high = (number(figures[key + end], sign) for end in ("", "_low", "_high"))
    return f"{value} ({low} to {high})"


def number(value: float, sign: str = "") -> str:
    return f"{value:{sign}z,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:{sign}z.3g}"


def columns(figures: Mapping[str, Any]) -> tuple[str, str, str]:
    """The policy's value, the logging policy's, and the difference."""
    own, low, high = (number(figures[key]) for key in ("estimate", "low", "high"))
    return (
        f"{own} ({low} to {high})",
        number(figures["baseline"]),
        spanned(figures, "difference", "+"),
    )


def method_line(estimate: Mapping[str, Any]) -> str:
    source = {"log": "come from the log", "model": "come from a cross-fitted model"}
    count, propensities = (
        estimate["episodes"],
        source.get(estimate["propensities"], "were not used"),
    )
    if estimate.get("per") == "case":
        return f"Means over {count:,} cases, with 90% intervals. Propensities {propensities}."
    return (
        f"Returns from the first states of {count:,} episodes, discounted at "
        f"{estimate['gamma']:g}, with 90% intervals. A verdict's gain is not discounted, so its "
        f"size may differ. Propensities {propensities}."
    )
