"""Reads and checks the lines that say how a log is written."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

import numpy as np

from exid_rules.core.errors import listing
from exid_rules.semantics.numbers import real_number
from exid_rules.semantics.schema import Feature, fold
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report

DATES = ("day-first", "month-first", "year-first", "unix")
# Among a column's words, this one says what all of its percentages come to.
WHOLE = "100%"
# Some systems list their own clock's files among the zones.
_NO_ZONES = {"localtime", "posixrules", "Factory"}


@dataclass(frozen=True)
class Reading:
    options: Mapping[str, str] = field(default_factory=dict)
    """What a flag could say instead, by the name of `read_log`'s argument."""
    times: tuple[tuple[str, ...], ...] = ()
    """For each column of the time, the names that it may have."""
    missing: frozenset[str] = frozenset()
    words: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By declared name. All words are folded."""
    carried: Mapping[str, str] = field(default_factory=dict)
    """By the name of a `column`: the other column, within whose value its blanks are filled."""
    leaves: bool | None = None
    """Whether a group's record ends at its last row, if a line says."""
    drops_repeats: bool = False
    step_falls: bool = False
    is_stored: bool = False
    """Whether these are a run's rules, which its own log has been read by."""
    is_lenient: bool = False
    """For a run of format 1 or 2, which can gain no line: an open question is only a warning."""

    def words_of(self, feature: Feature) -> dict[str, float]:
        """NaN is for no value. A declared name is never that."""
        names = {fold(name) for each in feature.categories for name in (each.name, each.text)}
        return dict.fromkeys(self.missing - names, np.nan) | {**self.words.get(feature.name, {})}


def objection(option: str, value: str) -> str | None:
    """Why a flag, or the line that stands for it, cannot have this value."""
    if option == "dates" and value not in DATES:
        return f"dates are {listing(DATES, 'or')}, not {value!r}"
    if option == "decimal" and value not in {".", ","}:
        return f"the decimal mark is `.` or `,`, not {value!r}"
    if option == "timezone":
        with suppress(ValueError, LookupError, OSError):
            if value not in _NO_ZONES and ZoneInfo(value):
                return None
        return f"there is no time zone {value!r}. One is `Europe/London`"
    if option == "encoding":
        try:
            b"text".decode(value, "replace")
        except (ValueError, LookupError):
            return f"there is no encoding {value!r}. Two are `utf-8` and `cp1250`"
    return None


def read_reading(file: s.File, report: Report) -> Reading:
    roles = {role.word: role for role in file.of_kind(s.Role)}
    traits = {trait.word: trait for role in roles.values() for trait in role.traits}
    for first, second in ("leaves", "stays"), ("repeats", "without repeats"):
        if first in traits and second in traits:
            message = "this says the opposite of another word"
            report.add("bad-declaration", traits[second].span, message, "Keep one of them.")
    _check_roles(file, roles, report)
    options: dict[str, str] = {
        w: roles[w].names[0] for w in ("action", "reward", "step") if w in roles
    }
    for option, value, trait in _options(file):
        if option in options:
            report.add("bad-declaration", trait.span, "this is said twice", "Keep one of them.")
        elif cause := objection(option, value):
            message, _, help = cause.partition(". ")
            report.add("bad-declaration", trait.span, message, f"{help or 'Write one of those'}.")
        options[option] = value
    lines: list[s.State | s.Outcome | s.Action] = [each.like for each in file.of_kind(s.Column)]
    lines += [node for node in file.statements if isinstance(node, s.State | s.Outcome | s.Action)]
    keys = ((line.name.text, line.like.trait("carry per")) for line in file.of_kind(s.Column))
    times = roles["time"].columns if "time" in roles else ()
    return Reading(
        options,
        times=tuple(tuple(text.value for text in each.items) for each in times),
        missing=frozenset(fold(w.value) for line in file.of_kind(s.Blanks) for w in line.words),
        words={line.name.text: words for line in lines if (words := _words(line, report))},
        carried={name: _text(trait) for name, trait in keys if trait},
        leaves="leaves" in traits if traits.keys() & {"leaves", "stays"} else None,
        drops_repeats="without repeats" in traits,
        step_falls="falling" in traits,
    )


def named_columns(file: s.File) -> dict[str, str]:
    """The folded names of the action's column and the reward's."""
    named = {role.word: fold(role.names[0]) for role in file.of_kind(s.Role)}
    return {word: named.get(word, word) for word in ("action", "reward")}


def _text(trait: s.Trait) -> str:
    assert isinstance(trait.parts[0], s.Text)
    return trait.parts[0].value


def _options(file: s.File) -> Iterator[tuple[str, str, s.Trait]]:
    for line in (node for node in file.statements if isinstance(node, s.Role | s.Spelling)):
        for trait in line.traits:
            if trait.word == "unix" or trait.word.endswith("-first"):
                yield "dates", trait.word, trait
            elif trait.word == "zone" or isinstance(line, s.Spelling):
                yield trait.word.replace("zone", "timezone"), _text(trait), trait


def _check_roles(file: s.File, roles: Mapping[str, s.Role], report: Report) -> None:
    rivals: list[tuple[str, type, str]] = [
        ("action", s.Action, "a numeric action names its column on its own line"),
        ("action", s.Taken, "the action has a formula, so it is read from no column"),
        ("reward", s.Reward, "the reward has a formula, so it is read from no column"),
        ("step", s.Decision, "a log of events is in order of time, and has no steps"),
    ]
    for word, kind, message in rivals:
        if word in roles and file.of_kind(kind):
            help = (
                'Write `action dose in [0, 9] from "Dose"`.' if kind is s.Action else "Remove it."
            )
            report.add("bad-declaration", roles[word].span, message, help)


def _words(line: s.State | s.Outcome | s.Action, report: Report) -> dict[str, float]:
    words: dict[str, float] = {}
    for trait in (each for each in line.traits if each.word == "with"):
        if line.formula or isinstance(getattr(line, "domain", None), s.Labels):
            message = f"`{line.name.text}` is no column of numbers, so no word stands for one"
            help = 'Put `with` on a `column` line, or spell a name as in `{low from "Lo"}`.'
            report.add("bad-declaration", trait.span, message, help)
        for text, number in zip(trait.parts[::2], trait.parts[1::2], strict=True):
            assert isinstance(text, s.Text)
            assert isinstance(number, s.Number)
            if fold(text.value) in words:
                report.add("bad-declaration", text.span, "this word is given twice", "Keep one.")
            words[fold(text.value)] = real_number(number, report) or 0.0
    return words
