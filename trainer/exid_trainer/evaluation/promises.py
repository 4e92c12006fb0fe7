"""What `keep` lines make of a verdict. A promise is kept if all of its interval is on its side."""

from collections.abc import Mapping, Sequence
from typing import Any

from exid_rules.semantics.program import Program, Promise
from exid_trainer.evaluation.gains import Interval

Entry = Mapping[str, Any]


def excess(promise: Promise, figure: Interval) -> float:
    """How far the interval passes the bound. It is at most 0 if the promise is kept."""
    return figure.high - promise.bound if promise.is_upper else promise.bound - figure.low


def promises_in(program: Program, measures: Mapping[str, Mapping[str, float]]) -> tuple[Entry, ...]:
    """The verdict's `promises`. Without its measure, one has no figures."""

    def entry(promise: Promise) -> Entry:
        figures, sign = measures.get(promise.measure.name), 1 if promise.is_upper else -1
        about = {
            "line": program.line(promise.span),
            "text": program.source.excerpt(promise.span).removeprefix("keep "),
            "measure": promise.measure.name,
            "bound": promise.bound,
            "is_upper": promise.is_upper,
        }
        if figures is None:
            return unknown(about)
        own, other = (
            Interval._make(figures[side + end] for end in ("", "_low", "_high"))
            for side in ("policy", "incumbent")
        )
        is_broken = min(sign * (end - promise.bound) for end in other) > 0
        return (
            unknown(about)
            | own._asdict()
            | {
                "kept": excess(promise, own) <= 0,
                "practice": other.value,
                "practice_keeps": False if is_broken else (excess(promise, other) <= 0 or None),
            }
        )

    return tuple(map(entry, program.promises))


def unknown(entry: Entry) -> dict[str, Any]:
    figures = "value", "low", "high", "kept", "practice", "practice_keeps", "price"
    return {**entry, **dict.fromkeys(figures)}


def _is_past(entry: Entry, key: str) -> float:
    return max(0.0, float((entry[key] - entry["bound"]) * (1 if entry["is_upper"] else -1)))


def is_in_doubt(entries: Sequence[Entry]) -> bool:
    """Whether the incumbent's own figure lies past a bound."""
    return any(each["practice"] is not None and _is_past(each, "practice") for each in entries)


def recommended(by_gain: str, entries: Sequence[Entry]) -> str:
    """Earning less is worth it only to mend a promise that is surely broken today."""
    if any(each["kept"] is None for each in entries):
        return "stay" if by_gain == "stay" else "pilot"
    if all(each["kept"] for each in entries):
        if any(each["practice_keeps"] is False for each in entries):
            return "switch"
        return "pilot" if by_gain == "stay" and is_in_doubt(entries) else by_gain
    own, other = ([_is_past(each, key) for each in entries] for key in ("value", "practice"))
    if any(first > second for first, second in zip(own, other, strict=True)):
        return "stay"
    return "pilot" if own != other or by_gain != "stay" else "stay"
