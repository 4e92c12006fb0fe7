"""What each column of a log is for, and the rule file that follows from that."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from exid_rules.authoring.init.draft import (
    CASES,
    declarations_from_log,
    draft_from_log,
    with_findings,
)
from exid_rules.authoring.init.outline import read_outline
from exid_rules.authoring.init.starter import Draft, identifier, round_range, starter_text
from exid_rules.core.errors import ExidError, listing
from exid_rules.logs.assemble.account import TYPES
from exid_rules.logs.formats.raw_table import Table, as_text
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import LogOptions, Understood
from exid_rules.logs.parse.from_table import opened
from exid_rules.logs.parse.roles import Role
from exid_rules.logs.parse.stamps import time_line
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Component, Schema, fold
from exid_trainer.workbench.rule_file import compiled
from exid_trainer.workbench.workspace import ReadOptions

ROLES = {
    "state": "Known before deciding",
    "choice": "The decision: a choice",
    "amount": "The decision: an amount",
    "gain": "Result: more is better",
    "cost": "Result: less is better",
    "outcome": "Another result",
    "time": "Date or time",
    "episode": "Which case or episode",
    "step": "Step within the case",
    "group": "Which person or site",
    "propensity": "Chance of the decision",
    "ignored": "Not used",
}
# These follow from a column's name, or from a line of the rules, and cannot be chosen.
FIXED_ROLES = {
    "next state": "Value after the decision",
    "terminated": "The case ended here",
    "truncated": "The record stopped here",
    "column": "Read by your formulas",
}
MOST_COLUMNS = 200
_DECISIONS, _RESULTS = ("choice", "amount"), ("gain", "cost", "outcome")
_SINGLE = ("choice", "episode", "step", "group", "propensity")
# Only proposed, where there is no rule file to go by.
_LIKELY = {
    "choice": ("action", "decision", "treatment", "choice"),
    "gain": ("reward", "profit", "gain"),
    "cost": ("cost", "loss"),
}
_FROM_ACCOUNT = {"reward": "gain", "left out": "ignored", "action": "state"}
_GLANCE = 1000
_HEADING = "Drafted from {}. The ranges are the log's: widen them to all that can happen."
_GUESS = "Which rows are decisions, and which the action, is a guess from the order of the rows."


@dataclass(frozen=True)
class ColumnView:
    name: str
    examples: list[str]
    understood: Understood | None
    role: str


@dataclass(frozen=True)
class Overview:
    rows: int
    columns: list[ColumnView]
    """Empty for a file of arrays, whose keys say what they are."""
    notes: list[str]
    seems_events: bool = False

    @property
    def roles(self) -> dict[str, str]:
        return {column.name: column.role for column in self.columns}


def overview(
    path: Path, options: LogOptions, program: Program | None, chosen: Mapping[str, str]
) -> Overview:
    """A column's role is the `chosen` one, or else what the rules make of it, or else a guess."""
    options = options.under(program) if program else options
    plain = replace(options, action=None, reward=None, cost=None, episode=None, step=None)
    if (source := Source.of(path, options.sheet, options.encoding)).holds_arrays:
        return Overview(declarations_from_log(path, plain).rows, [], [])
    likely = [word for words in _LIKELY.values() for word in words]
    declared = [feature.column for feature in program.schema.recorded] if program else []
    table, rows = opened(source.table([*chosen, *declared, *likely]))
    if not len(rows):
        raise ExidError(f"{path}: the log has no rows")
    cells, notes = _glance(table), list(rows.warnings)
    kept = {name: role for name, role in chosen.items() if name in cells and role in ROLES}
    known = _declared(program, list(cells)) if program else _likely(list(cells), kept)
    if not program and not having(kept, "episode"):
        known |= dict.fromkeys(_episode_columns(table)[:1], "episode")
    # A draft needs some action. Any column with few values will do until one is chosen.
    free = [name for name in cells if fold(name) not in get_args(Role)] or list(cells)
    stand_in = min(free, key=lambda name: len(cells[name]) if len(cells[name]) > 1 else _GLANCE)
    action, account, is_amount = next(iter(having(known | kept, *_DECISIONS)), stand_in), {}, False
    try:
        draft = declarations_from_log(path, replace(plain, action=action))
        account = {fold(each.column): each for each in draft.account}
        is_amount = bool(draft.schema.components)
        if draft.schema.actions and all(cell.isdecimal() for cell in cells[action]):
            account[fold(action)] = replace(account[fold(action)], type=TYPES["integer"])
    except ExidError as error:
        # The columns must still show, since another role for one may be the cure.
        notes.append(str(error))

    def role(name: str) -> str:
        found = account[fold(name)].role if fold(name) in account else "ignored"
        if fold(name).startswith("next_") and fold(name).removeprefix("next_") in account:
            return "next state"
        if found in FIXED_ROLES:
            return found
        if name in kept:
            return kept[name]
        if program:
            return known.get(name, "ignored")
        if known.get(name) == "choice" and is_amount:
            return "amount"
        if found == "outcome" and not having(known | kept, *_DECISIONS):
            # What follows the decision cannot be told until that is known.
            return known.get(name) or "state"
        return known.get(name) or _FROM_ACCOUNT.get(found, found)

    columns = [ColumnView(n, cells[n][:3], account.get(fold(n)), role(n)) for n in cells]
    seems_events = False
    if not (program or having(known | kept, *_DECISIONS)):
        with suppress(ExidError):
            seems_events = read_outline(path, plain).long is not None
    return Overview(len(rows), columns, notes, seems_events)


def _episode_columns(table: Table) -> list[str]:
    """Those with a new value just where another column, which counts up by 1, starts again."""
    restarts, stretches = set(), {}
    for at, name in enumerate(table.header):
        if name.strip() and table.is_plain(at) and at not in table.refusals:
            cells = as_text(table.raw(at).head(_GLANCE)).fill_null("")
            counts = cells.cast(pl.Float64, strict=False).to_numpy()
            with np.errstate(invalid="ignore"):
                restarts.add(tuple(np.flatnonzero(np.diff(counts) != 1)))
            changes = tuple(np.flatnonzero(np.diff(cells.rle_id().to_numpy())))
            if 1 < cells.n_unique() == len(changes) + 1 <= len(cells) / 2:
                stretches[name] = changes
    return [name for name, changes in stretches.items() if changes in restarts]


def _glance(table: Table) -> dict[str, list[str]]:
    """The different values among each named column's first cells."""
    places = [at for at, name in enumerate(table.header) if name.strip()]
    if not 0 < len(places) <= MOST_COLUMNS:
        raise ExidError(
            f"{table.origin.name}: the workbench shows logs with 1 to {MOST_COLUMNS} named "
            f"columns, and this has {len(places):,}"
        )
    cells: dict[str, list[str]] = {table.header[at]: [] for at in places}
    for at in (at for at in places if table.is_plain(at) and at not in table.refusals):
        texts = as_text(table.raw(at).head(_GLANCE)).drop_nulls().unique(maintain_order=True)
        cells[table.header[at]] = list(filter(None, texts))
    return cells


def _likely(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    guesses = {}
    for role, spellings in _LIKELY.items():
        rivals = _DECISIONS if role in _DECISIONS else ()
        fitting = [name for word in spellings for name in names if fold(name) == word]
        if fitting and not having(chosen, *rivals):
            guesses[fitting[0]] = role
    return guesses


def _declared(program: Program, names: Sequence[str]) -> dict[str, str]:
    schema, named = program.schema, program.reading.options
    by_role: dict[str, Sequence[str | None]] = {
        "column": [feature.column for feature in schema.columns],
        "gain": [] if program.reward else [named.get("reward", "reward")],
        "step": [named.get("step", "step")],
        "episode": [schema.episode or "episode"],
        "group": [schema.group],
        "propensity": [schema.propensity or "propensity"],
        "time": [name for names in program.reading.times for name in names],
        "choice": [named.get("action", "action")] if schema.actions else [],
        "amount": [part.column or part.name for part in schema.components],
        "outcome": [feature.column for feature in schema.outcomes],
        "state": [feature.column for feature in schema.recorded],
    }
    roles = {fold(name): role for role, listed in by_role.items() for name in listed if name}
    return {name: roles[fold(name)] for name in names if fold(name) in roles}


def having(roles: Mapping[str, str], *wanted: str) -> list[str]:
    return [name for name, role in roles.items() if role in wanted]


def assigned(roles: Mapping[str, str], column: str, role: str) -> dict[str, str]:
    """A role that only one column can have is taken from the column that had it."""
    rivals = {"choice": _DECISIONS, "amount": ("choice",)}.get(
        role, (role,) if role in _SINGLE else ()
    )
    return {**roles, **dict.fromkeys(having(roles, *rivals), "ignored"), column: role}


def reading_for(roles: Mapping[str, str], reading: ReadOptions) -> ReadOptions:
    """The roles that a command would be told by its flags. Several results need a `reward` line."""
    flags = {"action": _DECISIONS, "episode": ("episode",), "step": ("step",)}
    flags |= {"reward": ("gain",), "cost": ("cost",)}
    columns = {flag: next(iter(having(roles, *kinds)), None) for flag, kinds in flags.items()}
    if len(having(roles, "gain", "cost")) > 1:
        columns |= {"reward": None, "cost": None}
    return reading.model_copy(update=columns)


def what_is_missing(roles: Mapping[str, str]) -> str | None:
    if not having(roles, *_DECISIONS):
        return "Say which column holds the decision."
    if not having(roles, "state"):
        return "Say which columns were known before deciding."
    if not having(roles, *_RESULTS):
        return "Say which column tells how well a decision turned out."
    return None


def drafted(
    path: Path, options: LogOptions, roles: Mapping[str, str], rows_are_apart: bool = False
) -> str:
    """What `init` prints, with each column in its role. `options` come from `reading_for`."""
    draft = (declarations_from_log if roles else draft_from_log)(path, options)
    heading = [_HEADING.format(path.name), *([_GUESS] if draft.declarations else [])]
    draft = replace(draft, heading=heading, account=[])
    if not roles:
        return starter_text(draft)
    results = [n for n in having(roles, *_RESULTS) if n not in {options.reward, options.cost}]
    offered = {feature.name: feature for feature in draft.schema.features}
    wanted = [*having(roles, "state"), *results]
    if unfit := [name for name in wanted if name not in offered]:
        why = [note for note in draft.notes if note.startswith(f"`{unfit[0]}` is left out")]
        cause = why[0] if why else f"`{unfit[0]}` cannot have that role, going by its name or kind."
        raise ExidError(f"{cause} Choose another role for it, or rename it in the log")
    offered |= {name: replace(offered[name], range=None, optional=False) for name in results}
    features = tuple(replace(offered[name], index=at) for at, name in enumerate(wanted))
    schema = _with_decision(
        replace(draft.schema, features=features, size=len(features)), path, options, roles
    )
    is_goal_open = not having(roles, "gain", "cost")
    notes = [note for note in draft.notes if any(f"`{name}`" in note for name in wanted)]
    if is_goal_open:
        notes.append("Say what a good result is, in a line such as: reward = -2 * waste")
    # An amount names its column on its own line.
    draft.reading = [x for x in draft.reading if schema.actions or not x.startswith("action from")]
    lines = _lines(draft, roles) + ([CASES] if rows_are_apart else [])
    draft = replace(draft, schema=schema, notes=notes, roles=lines, results=len(results))
    draft = with_findings(draft, path, options)
    return starter_text(
        replace(draft, goal=draft.goal or _goal(draft, [roles[n] for n in results]))
    )


def _with_decision(
    schema: Schema, path: Path, options: LogOptions, roles: Mapping[str, str]
) -> Schema:
    if not (amounts := having(roles, "amount")):
        if schema.components:
            raise ExidError(f"`{options.action}` has too many values for a choice: it is an amount")
        return schema
    outline = read_outline(path, options)
    columns = {column.name: column for column in (*outline.candidates, *outline.actions)}
    taken, parts = {fold(feature.name) for feature in schema.features}, []
    for name in amounts:
        values = columns[name].numbers if name in columns else None
        if values is None or not len(values):
            raise ExidError(f"`{name}` does not hold numbers, so it cannot be an amount")
        ends, is_whole = (float(values.min()), float(values.max())), not (values % 1).any()
        own = identifier(name, taken, "amount")
        column = None if own == fold(name) else name
        parts.append(
            Component(own, is_whole, ends if is_whole else round_range(*ends), None, column)
        )
    return replace(schema, actions=(), components=tuple(parts))


def _lines(draft: Draft, roles: Mapping[str, str]) -> list[str]:
    """Those that name the columns that place a row. The draft's own may add a steady step."""
    placing = having(roles, "time", "episode", "group", "propensity")
    if quoted := [f"`{name}`" for name in placing if '"' in name]:
        raise ExidError(f"{listing(quoted)} has a quotation mark in its name. Rename it in the log")
    lines = [f'{roles[n]} from "{" ".join(n.split())}"' for n in placing if roles[n] != "time"]
    lines += [line for line in draft.roles if line.startswith(("outcome ", "ends if"))]
    if times := having(roles, "time"):
        bare = time_line(times)
        lines.insert(0, next((line for line in draft.roles if line.startswith(bare)), bare))
    return lines


def _goal(draft: Draft, roles: Sequence[str]) -> list[str]:
    """Adds up the gains and costs among the outcomes, which have these roles."""
    outcomes = compiled(starter_text(draft), "the draft").program.schema.outcomes
    signs = {"gain": "+", "cost": "-"}
    pairs = zip(outcomes[len(outcomes) - len(roles) :], roles, strict=True)
    terms = [f"{signs[role]} {feature.name}" for feature, role in pairs if role in signs]
    return [f"reward = {' '.join(terms).removeprefix('+ ')}"] if terms else []
