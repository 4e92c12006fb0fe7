"""Tells a table's header from the titles above it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, zip_longest
from typing import NamedTuple

from exid_rules.semantics.schema import fold

MOST_TITLE_ROWS = 50


class Header(NamedTuple):
    names: list[str]
    found: int
    """How many of the wanted names it has."""
    width: int
    """How many different names it has."""
    words: int = 0
    """How many of them do not start as a number or a date does."""

    def beats(self, earlier: "Header") -> bool:
        """Where no name is found, the row with the most words is the likeliest."""
        # One name among numbers, under a row that is as wide, is a value in the data.
        if self.found == 1 and self.words < self.width <= earlier.width:
            return False
        if self.found or earlier.found:
            return self.found > earlier.found
        return (self.words, self.width) > (earlier.words, earlier.width)


NO_HEADER = Header([""], 0, 0)


def header_from(row: Sequence[str], above: Sequence[str], wanted: Collection[str]) -> Header:
    """The row's names, completed from the row above where a header is stacked over two.

    `wanted` names are folded.
    """

    def scored(names: list[str]) -> Header:
        # NumPy writes its header as a comment.
        if names and fold(bare := names[0].lstrip("# ")) in wanted and fold(names[0]) not in wanted:
            names = [bare, *names[1:]]
        folded = set(map(fold, names)) - {""}
        words = sum(name[0].isalpha() for name in folded)
        return Header(names, len(folded.intersection(wanted)), len(folded - {"#"}), words)

    plain, counts = scored(list(row)), Counter(row)
    if len(set(above) - {""}) < 2 or not plain.width:
        return plain
    pairs = list(zip_longest(above, row, fillvalue=""))
    # A heading that spans several columns is saved in the first of them.
    spans: Iterable[str] = accumulate(
        [upper for upper, _ in pairs], lambda left, upper: upper or left
    )
    stacked = scored(
        [
            f"{span} {name}".strip() if name and counts[name] > 1 else name or upper
            for (upper, name), span in zip(pairs, spans, strict=True)
        ]
    )
    tells_apart = any(name and count > 1 for name, count in counts.items())
    return stacked if stacked.found + (tells_apart and plain.found > 0) > plain.found else plain
