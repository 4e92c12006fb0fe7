"""The errors that mean a user's input is at fault, and the wording that they share."""

import difflib
import re
from collections.abc import Iterable


class ExidError(ValueError):
    """Bad input. The message names the place and the cause, and can be shown as it is."""


class StateError(ExidError):
    """One state cannot be decided. `row` counts from 0; readers of files renumber it."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row = row
        self.cause = cause

    def __str__(self) -> str:
        return f"row {self.row}: {self.cause}"


class UnfilledError(ExidError):
    """A log gives no transition because of its blank cells, as a pilot's record does at first."""


def missing_extra(what: str, extra: str) -> ExidError:
    return ExidError(f"{what} needs an extra: pip install 'exid-rules[{extra}]'")


def first_line(error: BaseException) -> str:
    """Of what a library says."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a slip for."""
    by_folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def listing(words: Iterable[object], last: str = "and", most: int = 12) -> str:
    """`a, b and c`, cut short when there are many."""
    items = [str(word) for word in words]
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {last} {items[-1]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float | None, at_least: float = 0) -> str:
    """Never 0% or 100% for a share that is not."""
    if share is None:
        return "-"
    share = max(share, at_least)
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def printable(text: str) -> str:
    """Control characters from a file must not reach the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def quoted(cell: str) -> str:
    """What a log holds, for a warning. `unquoted` takes it out again."""
    return "'" + printable(cell[:60]).replace("'", "’") + "'"


def unquoted(warning: str) -> str:
    """A warning as it may be stored or shared: a log's cells are for the terminal alone."""
    return re.sub(r"(?<=[ (])'[^']*'", "'…'", warning)
