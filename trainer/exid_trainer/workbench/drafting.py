"""The rule file that a log suggests, with one row for each decision or for each event."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from exid_rules.authoring.init.case_logs import holds_cases
from exid_rules.authoring.init.columns import RESULT, is_identifier
from exid_rules.authoring.init.draft import CASES, case_identifier, case_lines, draft_from_log
from exid_rules.authoring.init.long_tables import draft_from_events
from exid_rules.authoring.init.outline import (
    Column,
    Outline,
    likely_kinds,
    outline_of_decisions,
    outline_of_events,
)
from exid_rules.authoring.init.starter import identifier, starter_text
from exid_rules.authoring.rewrite.goal import with_weights
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError
from exid_rules.logs.log import LogOptions
from exid_rules.semantics.schema import fold
from exid_rules.syntax import nodes as s
from exid_trainer.workbench.column_roles import (
    DECISIONS,
    TAKEN,
    declaration,
    having,
    roles_in,
)
from exid_trainer.workbench.log_files import Survey
from exid_trainer.workbench.rule_file import compiled
from exid_trainer.workbench.workspace import RULES_ENDING

_HEADING = "# Drafted from {}. The ranges are the log's: widen them to all that can happen."
_GUIDE = "# Your own rules go below. The first that matches decides, and none is needed."
# Words in a column's name that suggest its role, the likeliest first.
_WORDS = {
    "choice": "action decision treatment choice order ordered dose restock contact discount price",
    "gain": "reward profit gain takings revenue",
    "cost": "cost loss",
}
_CODED, _MOST_CODES = {"action", "decision", "treatment", "choice"}, 10
_GLANCE = 1000
# What `draft_from_events` calls the states and outcomes that it works out.
_DRAFTED = re.compile(r"reading|given_lately|(last|then)_.*")


class Events(NamedTuple):
    """How a log of events is read. None is for what is still to be guessed, or cannot be told."""

    column: str | None
    """The one that says what each row is. With none, each column of numbers is a kind."""
    action: str | None = None
    prompt: str | None = None


def rule_file_for(log: str) -> str:
    return Path(log.removesuffix(".gz")).stem + RULES_ENDING


def proposed(path: Path, survey: Survey | None, known: Mapping[str, str] | None = None) -> Lines:
    """`known` are the roles that need no guess."""
    if survey is None:
        return Lines(starter_text(replace(draft_from_log(path, LogOptions()), account=[])))
    blank = Lines(f"{_HEADING.format(' '.join(path.name.split()))}\n")
    is_likely, events = guessed_events(survey)
    if is_likely and not known and "action" not in map(fold, survey.columns):
        with suppress(ExidError):
            return Lines(f"{as_events(survey, blank, events).text}\n{_GUIDE}\n")
    return Lines(f"{as_decisions(survey, blank, known).text}\n{_GUIDE}\n")


def _outline(survey: Survey) -> Outline:
    return outline_of_decisions(*survey.opened(), survey.options)


def as_decisions(survey: Survey, lines: Lines, known: Mapping[str, str] | None = None) -> Lines:
    outline = _outline(survey)
    top = [*outline.reading, *outline.lines, *case_lines(outline, case_identifier(outline))]
    placed = roles_in(Lines("\n".join(top)), survey.columns)
    roles = _guessed_roles(survey, outline, placed, known or {})
    taken = {*TAKEN, *map(fold, _without_declarations(lines).names)}
    names = {column: identifier(column, taken, "value") for column in roles}
    weights, new = dict[str, float](), top
    for column, role in roles.items():
        with suppress(ExidError):
            new += declaration(survey, column, role, names[column], taken)
            weights |= (
                {names[column]: 1 if role == "gain" else -1} if role in {"gain", "cost"} else {}
            )
    lines = _redeclared(lines, new)
    lines = lines if lines.of(s.Reward) else with_weights(lines, weights)
    with suppress(ExidError):
        program = compiled(lines.text, "").program
        if CASES not in new and holds_cases(survey.path, program, LogOptions(), outline.rows):
            return lines.put(CASES)
    return lines


def _guessed_roles(
    survey: Survey, outline: Outline, placed: Mapping[str, str], known: Mapping[str, str]
) -> dict[str, str]:
    """Of the columns that no line places. A table mostly runs in order of time."""
    free = [n for n in having(placed, "ignored", "gain") if not fold(n).startswith("next_")]
    roles = {name: role for name, role in known.items() if name in free}
    if not having({**placed, **roles}, "time", "group", "episode", "step"):
        roles |= _counters(survey, [name for name in free if name not in roles])

    def named(role: str) -> list[str]:
        words = {name: re.findall(r"[^\W_]+", name.lower()) for name in free if name not in roles}
        return [name for word in _WORDS[role].split() for name in words if word in words[name]][:1]

    if not having(roles, *DECISIONS):
        roles |= {name: _kind_of_decision(survey.columns[name]) for name in named("choice")}
    if not having(roles, "gain", "cost"):
        roles |= dict.fromkeys(named("gain"), "gain") or dict.fromkeys(named("cost"), "cost")
    decided = min(map(free.index, having(roles, *DECISIONS)), default=0) or len(free)
    for at, name in enumerate(free):
        if name not in roles and not is_identifier(survey.columns[name], outline):
            roles[name] = "outcome" if at > decided or RESULT.fullmatch(fold(name)) else "state"
    return {name: roles[name] for name in free if name in roles}


def _kind_of_decision(column: Column) -> str:
    """Numbers are amounts, unless they are two, or a few codes under a name such as `action`."""
    values = np.unique(column.numbers) if column.numbers is not None else np.zeros(0)
    are_codes = (
        len(values) <= _MOST_CODES and not (values % 1).any() and fold(column.name) in _CODED
    )
    return "choice" if len(values) <= 2 or are_codes else "amount"


def _counters(survey: Survey, names: list[str]) -> dict[str, str]:
    """A column with a new value just where another, which counts up by 1, starts again."""
    restarts, stretches = {}, {}
    for name in names:
        cells = survey.table.column(survey.places[name]).head(_GLANCE)
        counts = cells.cast(pl.Float64, strict=False).to_numpy()
        with np.errstate(invalid="ignore"):
            restarts[tuple(np.flatnonzero(np.diff(counts) != 1))] = name
        changes = tuple(np.flatnonzero(np.diff(cells.rle_id().to_numpy())))
        if 1 < cells.n_unique() == len(changes) + 1 <= len(cells) / 2:
            stretches[name] = changes
    pairs = ({n: "episode", restarts[at]: "step"} for n, at in stretches.items() if at in restarts)
    return next(pairs, {})


def guessed_events(survey: Survey) -> tuple[bool, Events]:
    """Also whether the table looks like a log of events at all."""
    outline = _outline(survey)
    free = [survey.places[each.name] for each in outline.candidates if each.name in survey.places]
    is_likely, kind = likely_kinds(survey.table, free)
    return is_likely, Events(None if kind is None else survey.table.header[kind])


def _events_outline(survey: Survey, column: str | None) -> Outline:
    kind = None if column is None else survey.places[column]
    return outline_of_events(*survey.opened(), survey.options, kind)


def kinds_in(survey: Survey, column: str | None) -> list[str]:
    return long.kinds if (long := _events_outline(survey, column).long) else []


def as_events(survey: Survey, lines: Lines, events: Events) -> Lines:
    outline = _events_outline(survey, events.column)
    assert outline.long
    if events.action and events.action == events.prompt:
        raise ExidError("one kind of row cannot be both the decision and what calls for it")
    draft = draft_from_events(survey.path, outline, outline.long, events.action, events.prompt)
    return _redeclared(lines, [*draft.reading, *draft.roles, *draft.declarations, *draft.offered])


def events_in(survey: Survey, lines: Lines) -> Events | None:
    """None if each row is a decision."""
    if not (decisions := lines.of(s.Decision)):
        return None
    headings, raw = {fold(name): name for name in survey.columns}, lines.of(s.Column)
    columns = {
        each.name.text: headings.get(
            fold(each.like.column.value if each.like.column else each.name.text)
        )
        for each in raw
    }
    labels = {
        each.name.text: each.text.value if each.text else each.name.text
        for each in s.walk(*raw)
        if isinstance(each, s.Label)
    }

    def tested(*roots: s.Node) -> tuple[str | None, str | None]:
        """The column of kinds, and the one kind that these ask for."""
        for node in s.walk(*roots):
            match node:
                case s.Comparison(operands=[s.Name(text=name), s.Name() | s.Number() as kind]):
                    return columns.get(name), labels.get(kind.text, kind.text)
                case s.Membership(subject=s.Name(text=name)):
                    return columns.get(name), None
                case s.Missing(subject=s.Name(text=name)):
                    return None, columns.get(name)
        return None, None

    column, prompt = tested(*decisions)
    return Events(column, tested(*lines.of(s.Action), *lines.of(s.Taken))[1], prompt)


def _without_declarations(lines: Lines) -> Lines:
    """The author's own formulas stay."""

    def is_drafted(node: s.Node) -> bool:
        if isinstance(node, s.State | s.Outcome):
            return not node.formula or bool(_DRAFTED.fullmatch(node.name.text))
        if isinstance(node, s.Ends):
            return isinstance(node.condition, s.Truth)
        kinds = s.Role | s.Spelling | s.Column | s.Decision | s.Actions | s.Action | s.Taken
        return isinstance(node, kinds)

    return lines.without(*filter(is_drafted, lines.file.statements))


def _redeclared(lines: Lines, new: list[str]) -> Lines:
    """What was said of a name that has gone, other than advice and limits, becomes a comment."""
    kept = _without_declarations(lines)
    written = {kept.said(node) for node in kept.file.statements}
    fresh = kept.with_all([line for line in new if line and line.split("  #")[0] not in written])
    claims = {
        node
        for name in lines.names - fresh.names
        for node in fresh.mentioning(name)
        if isinstance(node, s.Dependence | s.Direction | s.Equation | s.Reward)
    }
    return fresh.retired([*claims], "The log is read another way now")
