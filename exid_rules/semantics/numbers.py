"""Numbers as a rule file writes them, and their neighbours in float32."""

import math

import numpy as np

from exid_rules.core.limits import LARGEST_WHOLE
from exid_rules.syntax import nodes as syntax
from exid_rules.syntax.diagnostics import Report

LARGEST_REAL = float(np.finfo(np.float32).max)


def above(value: float | np.float32) -> np.float32:
    with np.errstate(over="ignore"):
        return np.nextafter(np.float32(value), np.float32(np.inf))


def below(value: float | np.float32) -> np.float32:
    return -above(-value)


def shortest(value: float | np.floating) -> str:
    """The shortest spelling that reads back as the same float32."""
    number = np.float32(value) + np.float32(0)
    if number and not 1e-5 <= abs(number) <= LARGEST_WHOLE:
        return np.format_float_scientific(number, trim="-").replace("+", "")
    return np.format_float_positional(number, trim="-")


def rounded(value: float, step: float) -> float:
    """To the decimal place of `step`."""
    return round(value, -int(np.floor(np.log10(step)))) if step > 0 else value


def real_number(node: syntax.Number, report: Report) -> float | None:
    if abs(node.value) > LARGEST_REAL:
        message = "this number is too large to hold"
        report.add("bad-number", node.span, message, "Numbers go up to about 3e38.")
        return None
    return node.value


def exact_number(node: syntax.Number, report: Report) -> float | None:
    """A number in a test. One written as a whole number must not quietly become another."""
    value = real_number(node, report)
    if value is not None and node.text.lstrip("+-").isdigit() and abs(value) >= 2**53:
        message = "whole numbers of more than 15 digits cannot be held exactly"
        help = f"Use a larger unit, or write `{shortest(value)}` if a rounded number will do."
        report.add("bad-number", node.span, message, help)
        return None
    return value


def whole_number(node: syntax.Number, report: Report) -> int | None:
    if abs(node.value) > LARGEST_WHOLE:
        message = f"whole numbers past {LARGEST_WHOLE:,} cannot be held exactly"
        report.add("bad-number", node.span, message, "Use a larger unit, or smaller codes.")
        return None
    if node.value != math.floor(node.value):
        help = f"Write `{math.floor(node.value)}` or `{math.ceil(node.value)}`."
        report.add("bad-number", node.span, "this must be a whole number", help)
        return None
    return int(node.value)


def plain_step(least: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is no more than this."""
    power = 10.0 ** np.floor(np.log10(max(least, 1e-30)))
    return float(max((k for k in (2, 5) if k * power <= least), default=1) * power)


def on_step(value: float, step: float) -> float:
    return float(f"{round(value / step) * step:.7g}") + 0.0
