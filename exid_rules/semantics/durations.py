"""Lengths of time, the reach of a window, and the period of a budget."""

from typing import NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Ints
from exid_rules.core.errors import listing
from exid_rules.semantics.terms import Reach
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report

_MINUTES = (
    dict.fromkeys(["s", "sec", "second", "seconds"], 1 / 60)
    | dict.fromkeys(["min", "minute", "minutes"], 1.0)
    | dict.fromkeys(["h", "hour", "hours"], 60.0)
    | dict.fromkeys(["d", "day", "days"], 1440.0)
    | dict.fromkeys(["week", "weeks"], 10080.0)
)
_UNITS = ["s", "min", "h", "d", "weeks"]
_LONGEST = 1e9
# Only these lengths have a beginning that everyone agrees on.
_CALENDAR = {
    "hours": (1, 2, 3, 4, 6, 8, 12, 24),
    "days": (1,),
    "weeks": (1,),
    "months": (1, 2, 3, 4, 6, 12),
}
# The most rows of a window that a model carries with each state. A longer one is learned instead.
MOST_CARRIED = 64


def minutes_of(trait: s.Trait, report: Report) -> float:
    amount, unit = trait.parts
    assert isinstance(amount, s.Number)
    assert isinstance(unit, s.Name)
    if unit.text.lower() not in _MINUTES or not 0 < amount.value < _LONGEST:
        help = f"Write a number above 0, then {listing(_UNITS, 'or')}."
        report.add("bad-declaration", amount.span.to(unit.span), "this is no length of time", help)
    return amount.value * _MINUTES.get(unit.text.lower(), 1)


class Period(NamedTuple):
    length: int
    unit: str
    """`cases`, or on the local calendar: `hours`, `days`, `weeks` from Monday, or `months`."""

    @property
    def is_calendar(self) -> bool:
        return self.unit != "cases"

    def numbers(self, wall: Doubles) -> Ints:
        """Of the calendar's periods that hold these minutes since 1970, on the local clock."""
        minutes = np.floor(wall + 1e-6).astype(np.int64)
        if self.unit == "months":
            return (
                minutes.astype("datetime64[m]").astype("datetime64[M]").astype(int) // self.length
            )
        # 1970 began on a Thursday.
        return (minutes + 3 * 1440) // int(self.length * _MINUTES[self.unit])

    def __str__(self) -> str:
        return self.unit[:-1] if self.length == 1 else f"{self.length:,} {self.unit}"


def period_of(trait: s.Trait, report: Report) -> Period | None:
    amount, word = trait.parts
    assert isinstance(amount, s.Number)
    assert isinstance(word, s.Name)
    length, unit = amount.value, word.text.lower()
    unit = {"h": "hours", "d": "days"}.get(unit, unit.removesuffix("s") + "s")
    if unit == "cases":
        if 1 <= length < _LONGEST and not length % 1:
            return Period(int(length), unit)
        message, help = "cases are counted in whole numbers, from 1", "Write `per 100 cases`."
    elif length in _CALENDAR.get(unit, ()):
        return Period(int(length), unit)
    else:
        message = "this is no period of the calendar"
        help = (
            "Write `1 d`, `1 weeks`, hours that divide a day, months that divide a year, "
            "or a number of `cases`."
        )
    report.add("bad-budget", amount.span.to(word.span), message, help)
    return None


def reach_of(node: s.Reach, report: Report | None = None) -> Reach | None:
    amount, unit = node.amount.value, node.unit.lower()
    in_steps = unit in {"step", "steps"}
    if node.way not in {"last", "next"}:
        message = f"a window starts with `last` or `next`, not `{node.way}`"
        help = f"Write `last {node.amount.text} {node.unit}` for the past, or `next ...`."
    elif not (in_steps or unit in _MINUTES) or not 0 < amount < _LONGEST:
        message = "this is no length of a window"
        help = f"Write a number above 0, then {listing([*_UNITS, 'steps'], 'or')}."
    elif in_steps and amount % 1:
        message, help = "steps are counted in whole numbers", "Round it, or give a time."
    else:
        return Reach(amount * _MINUTES.get(unit, 1), in_steps, node.way == "next")
    if report is not None:
        report.add("bad-window", node.span, message, help)
    return None


def steps_of(node: s.Delay, report: Report | None = None) -> int | None:
    amount = node.amount.value
    if node.unit.lower() in {"step", "steps"} and amount in range(1, MOST_CARRIED + 1):
        return int(amount)
    if report is not None:
        message = f"a delay is a whole number of steps, from 1 to {MOST_CARRIED}"
        report.add("bad-window", node.span, message, "Write it like `previous(order, 3 steps)`.")
    return None


def carried_rows(reach: Reach, every: float | None) -> int:
    """How many rows a model must carry to move a window on by a step, or 0 if it cannot."""
    rows = int(reach.length if reach.in_steps else reach.length / every + 1e-9 if every else 0)
    return rows if rows <= MOST_CARRIED and not reach.is_forward else 0
