"""Merges two edits of one text, line by line.

Unlike diff3, it takes edits to neighbouring lines, and two additions at one place: in a rule file
each line stands alone.
"""

from difflib import SequenceMatcher
from typing import Literal, NamedTuple

Side = Literal["mine", "theirs"]


class Hunk(NamedTuple):
    """These lines take the place of those from `start` up to `end`."""

    start: int
    end: int
    lines: list[str]


class Conflict(NamedTuple):
    mine: str
    theirs: str


class Merged(NamedTuple):
    text: str
    conflicts: list[Conflict]


def hunks(old: str, new: str) -> list[Hunk]:
    before, after, found = old.split("\n"), new.split("\n"), list[Hunk]()
    for kind, start, end, first, last in SequenceMatcher(None, before, after).get_opcodes():
        if kind == "replace" and end - start == last - first:
            found += [
                Hunk(start + n, start + n + 1, [after[first + n]]) for n in range(end - start)
            ]
        elif kind != "equal":
            found.append(Hunk(start, end, after[first:last]))
    return [each for each in found if before[each.start : each.end] != each.lines]


def _applied(lines: list[str], start: int, end: int, changes: list[Hunk]) -> list[str]:
    result = []
    for each in changes:
        result += lines[start : each.start] + each.lines
        start = each.end
    return result + lines[start:end]


def merged(base: str, mine: str, theirs: str, winner: Side = "mine") -> Merged:
    """Where both changed the same lines, the text has the winner's."""
    if base in (mine, theirs) or mine == theirs:
        return Merged(theirs if mine == base else mine, [])
    lines, settled, conflicts = base.split("\n"), list[Hunk](), list[Conflict]()
    waiting = sorted(
        [(each, side) for side, text in enumerate((mine, theirs)) for each in hunks(base, text)]
    )
    while waiting:
        start, end, _ = waiting[0][0]
        sides: tuple[list[Hunk], list[Hunk]] = [], []
        while waiting and (waiting[0][0].start < end or waiting[0][0][:2] == (start, end)):
            each, side = waiting.pop(0)
            sides[side].append(each)
            end = max(end, each.end)
        own, other = (_applied(lines, start, end, side) for side in sides)
        if not all(sides) or own == other:
            kept = own if sides[0] else other
        elif not "".join(lines[start:end]).strip():
            kept = other + [line for line in own if line not in other]
        else:
            conflicts.append(Conflict("\n".join(own), "\n".join(other)))
            kept = own if winner == "mine" else other
        settled.append(Hunk(start, end, kept))
    return Merged("\n".join(_applied(lines, 0, len(lines), settled)), conflicts)
