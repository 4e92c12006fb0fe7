"""Commas inside numbers, which a list of numbers would otherwise take for separators."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.text import Source, Span


def report_decimal_comma(report: Report, span: Span) -> None:
    whole, fraction = report.source[span].split(",")
    help = f"Write `{whole}.{fraction}`, with a point."
    if len(fraction) == 3 and whole.strip("0"):
        help = f"Write `{whole}{fraction}` if you mean thousands, or `{whole}.{fraction}` if not."
    message = f"`{whole},{fraction}` has a comma inside the number"
    report.add("decimal-comma", span, message, help)


def tight_commas(source: Source, items: Sequence[s.Node]) -> Iterator[Span]:
    """Where neighbouring items meet as digits, a comma and digits."""
    for left, right in pairwise(items):
        whole = re.search(r"(?<![\w.])[0-9]+$", source[left.span])
        fraction = re.match(r"[0-9]+(?![\w.])", source[right.span])
        if whole and fraction and right.span.start == left.span.end + 1:
            yield Span(left.span.start + whole.start(), right.span.start + fraction.end())


def report_commas_that_parse(report: Report, statements: Sequence[s.Node]) -> None:
    """`{1,2}` is two numbers. But nobody writes two as `1,000`, nor four as `{0,5, 1,5}`."""
    if not re.search("[0-9],[0-9]", report.source.text):
        return
    for node in s.walk(*statements):
        match node:
            case s.Members(items=items) | s.Numbers(items=items) | s.Call(arguments=items):
                tight = list(tight_commas(report.source, items))
                is_mixed = not isinstance(node, s.Call) and re.search(
                    r",\s", report.source[node.span]
                )
            case s.Range() | s.Interval():
                tight, is_mixed = list(tight_commas(report.source, [node.low, node.high])), False
            case _:
                continue
        for span in tight:
            if is_mixed or re.search(",0[0-9]", report.source[span]):
                report_decimal_comma(report, span)
