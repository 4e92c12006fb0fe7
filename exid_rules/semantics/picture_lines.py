"""Reads and checks the lines on a picture: its shape, and the states that are seen in it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from exid_rules.core.errors import closest, listing
from exid_rules.core.limits import MOST_ENTRIES
from exid_rules.semantics.numbers import whole_number
from exid_rules.semantics.pictures import BRIGHTEST, Ends, Picture, Sighting
from exid_rules.semantics.schema import Feature, Schema
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report

_KINDS = ("pixels", "category")
_MEASURES = ("row", "column", "count")
_EXAMPLE = "`observation 84 by 84: pixels stack 4`, or `observation 7 by 7 by 2: category`"


def _word(name: s.Name, what: str, choices: Sequence[str], report: Report) -> Any:
    if name.text in choices:
        return name.text
    meant = closest(name.text, choices)
    help = f"Did you mean `{meant}`?" if meant else f"Write {listing(choices, 'or')}."
    report.add("unknown-name", name.span, f"there is no {what} `{name.text}`", help)
    return None


def is_shaped(node: s.Observation) -> bool:
    return bool(node.more_sides or node.stack or (node.kind and node.kind.text == "pixels"))


def declared_picture(node: s.Observation, report: Report) -> Picture:
    """After a mistake, one that lets the rest of the file be checked."""

    def refuse(message: str, help: str = f"Write it like {_EXAMPLE}.") -> Picture:
        report.add("bad-picture", node.span, message, help)
        return Picture(MOST_ENTRIES, MOST_ENTRIES, MOST_ENTRIES, "pixels")

    numbers = [whole_number(n, report) for n in (node.size, *node.more_sides, node.stack) if n]
    sizes = [1 if number is None else number for number in numbers]
    stack = sizes.pop() if node.stack else 1
    if len(sizes) not in {2, 3}:
        return refuse("a picture has rows and columns, and may have layers")
    if node.kind is None:
        return refuse("a picture holds `pixels`, or a `category` in each cell")
    if min(*sizes, stack) < 1:
        return refuse("each side of a picture, and its stack, is at least 1")
    kind: Any = _word(node.kind, "kind of picture", _KINDS, report) or "pixels"
    picture = Picture(sizes[0], sizes[1], sizes[2] if sizes[2:] else 1, kind, stack)
    if picture.size > MOST_ENTRIES:
        message = (
            f"this is {picture.size:,} entries, and an observation has at most {MOST_ENTRIES:,}"
        )
        return refuse(message, "Shrink the picture, make it grey, or stack fewer frames.")
    return picture


def inherited_picture(file: s.File, known: Schema | None) -> Picture | None:
    """A known environment's, unless the file describes another observation."""
    lines, states = file.of_kind(s.Observation), file.of_kind(s.State)
    if not (known and known.picture) or (lines and lines[0].size.value != known.size):
        return None
    names, sees = {f.name for f in known.features}, any(node.sighting for node in states)
    are_cells = (
        not n.formula and not n.traits and (n.position or n.name.text in names) for n in states
    )
    return known.picture if sees or all(are_cells) else None


def is_beside_picture(node: s.State) -> bool:
    return bool(node.sighting or node.formula)


def check_cell(node: s.State, picture: Picture, is_known: bool, report: Report) -> None:
    """A state that is neither seen nor computed can only be one cell."""
    example = f"`state {node.name.text} = count of 255 in rows 3, columns 5`"
    if not (node.position or is_known):
        message = f"beside a picture, `{node.name.text}` must be seen in it, or computed"
        report.add("bad-picture", node.span, message, f"Write it like {example}.")
    elif picture.stack > 1 or node.trait("optional") or node.trait("carry"):
        message = "`at` names a cell of a single frame, which is never missing"
        report.add("bad-picture", node.span, message, f"Write it like {example}.")


def _ends(node: s.Extent, what: str, most: int, report: Report) -> Ends:
    first, last = (whole_number(end, report) or 0 for end in (node.first, node.last or node.first))
    if first > last:
        help = f"Put the lower end first: `{last} to {first}`."
        report.add("empty-range", node.span, "this range runs backwards", help)
    elif first < 0 or last > most:
        message = f"the picture's {what} run from 0 to {most}"
        report.add("bad-picture", node.span, message, "They count from 0, and both ends count.")
    return (first, last) if 0 <= first <= last <= most else (0, most)


def seen(
    feature: Feature,
    node: s.Sighting,
    picture: Picture | None,
    codes: Mapping[str, set[int]],
    report: Report,
) -> Feature:
    """`codes` are those of the categories, by name."""
    if picture is None:
        help = f"Declare one, as in {_EXAMPLE}."
        report.add("missing-declaration", node.span, "there is no picture to look at", help)
        return replace(feature, range=(0, 1), optional=True)
    values = 0, 0
    if isinstance(node.values, s.Extent):
        values = _ends(node.values, "values", BRIGHTEST, report)
    elif not codes:
        help = "Give its number, or declare it, as in `type cell = {goal = 8}`."
        report.add("unknown-name", node.values.span, "no category has this name", help)
    elif name := _word(node.values, "category", [*codes], report):
        values = min(codes[name]), max(codes[name])
        if values[0] < values[1] or not 0 <= values[0] <= BRIGHTEST:
            message = f"`{name}` does not have one code from 0 to {BRIGHTEST}"
            report.add("bad-picture", node.values.span, message, "Give its number.")
    sides = dict(zip(("rows", "columns", "layer"), picture.frame, strict=True))
    window: dict[str, Ends] = {}
    for place in node.places:
        text = {"row": "rows", "column": "columns"}.get(place.word.text, place.word.text)
        if not (word := _word(replace(place.word, text=text), "part", [*sides], report)):
            continue
        if word in window or (word == "layer" and place.extent.last):
            message = "a window has one run of rows, one of columns, and one layer"
            report.add("bad-picture", place.span, message, "Use a state for each window.")
        window[word] = _ends(place.extent, word.rstrip("s") + "s", sides[word] - 1, report)
    measure: Any = _word(node.measure, "measure", _MEASURES, report) or "row"
    rows, columns = (window.get(word, (0, sides[word] - 1)) for word in ("rows", "columns"))
    sighting = Sighting(measure, values, rows, columns, window.get("layer", (0, 0))[0])
    return replace(
        feature,
        kind="integer" if measure == "count" else "real",
        range=sighting.range,
        optional=measure != "count",
        sighting=sighting,
    )
