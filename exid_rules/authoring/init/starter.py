"""`init`: a starter rule file, ready to compile."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count

import numpy as np

from exid_rules.authoring.init.effects import Suggestion
from exid_rules.core.errors import counted, printable
from exid_rules.logs.assemble.account import as_table
from exid_rules.logs.log import Understood
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.printer import show_component, show_feature, show_labels
from exid_rules.semantics.schema import Feature, Label, Schema, fold
from exid_rules.syntax.tokens import MARKS, RESERVED

# A longer vector is declared by its length, and the author names the entries that matter.
MOST_NAMED_ENTRIES = 32
_RESERVED_WORDS = {kind.strip("_").lower() for kind in RESERVED}


@dataclass
class Draft:
    """Declarations whose names are still as the log or the environment spells them."""

    schema: Schema
    heading: list[str]
    notes: list[str] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    account: list[Understood] = field(default_factory=list)
    rows: int = 0
    left_out: Mapping[str, int] = field(default_factory=dict)
    declarations: list[str] = field(default_factory=list)
    """Where the schema cannot say them, as with formulas."""
    offered: list[str] = field(default_factory=list)
    """Among events, an `outcome` line for each other kind of row that may follow a decision."""
    effects: list[Suggestion] = field(default_factory=list)
    reading: list[str] = field(default_factory=list)
    """The lines that say how the log is written, and what its flags said."""
    endings: Mapping[str, str] = field(default_factory=dict)
    """By a column's name, what ends its line."""
    results: int = 0
    """So many of the last states are outcomes."""
    goal: list[str] = field(default_factory=list)
    is_of_log: bool = False
    predictors: list[str] | None = None
    """The states that predict the logged action, if the log can show which do."""


def round_range(low: float, high: float) -> tuple[float, float]:
    """Widened to two significant digits of its width."""
    digits = 1 - int(np.floor(np.log10((high - low) or abs(high) or 1)))
    ends = []
    for value, way in (low, -1), (high, 1):
        near = round(value, digits)
        is_inside = way * (np.float32(near) - np.float32(value)) < 0
        ends.append(round(near + way * 10.0**-digits, digits) if is_inside else near)
    return ends[0], ends[1]


def identifier(text: str, taken: set[str], stem: str) -> str:
    """A new name like `text`. `stem` goes before one that could not stand alone."""
    text = re.sub(r"^-(?=\d)", "minus_", unicodedata.normalize("NFKC", text).strip())
    # A vowel sign is part of its word, though it is no letter.
    kept = (c if c.isalnum() or unicodedata.category(c)[0] == "M" else " " for c in text.lower())
    name = "_".join(re.sub(rf"[^\w {MARKS}]", "", "".join(kept)).split())
    if not name[:1].isalpha() or name in _RESERVED_WORDS:
        name = f"{stem}_{name}".rstrip("_")
    choices = chain([name], (f"{name}_{number}" for number in count(2)))
    name = next(choice for choice in choices if fold(choice) not in taken)
    taken.add(fold(name))
    return name


def named_labels(written: Sequence[Label], stem: str, taken: set[str]) -> tuple[Label, ...]:
    names: list[str] = []
    for label in written:
        others = [*names, *(other.text for other in written if other is not label)]
        names.append(identifier(label.name, taken | set(map(fold, others)), stem))
    # A log's bare code is matched as a code, and its other spellings whatever their case.
    return tuple(
        Label(name, old.code, name if old.text.lower() in {name, str(old.code)} else old.text)
        for name, old in zip(names, written, strict=True)
    )


def named_feature(feature: Feature, name: str, taken: set[str]) -> Feature:
    column = name if feature.column.lower() == name else feature.column
    categories = named_labels(feature.categories, name, taken)
    return replace(feature, name=name, column=column, categories=categories)


def _named(schema: Schema) -> Schema:
    taken = {fold(part.name) for part in schema.components}
    names = [identifier(feature.name, taken, "value") for feature in schema.features]
    features = (named_feature(*pair, taken) for pair in zip(schema.features, names, strict=True))
    actions = named_labels(schema.actions, "action", taken)
    return replace(schema, features=tuple(features), actions=actions)


def _first_test(feature: Feature) -> str:
    if feature.categories:
        return f"{feature.name} == {feature.categories[0].name}"
    middle = sum(feature.range or (0, 0)) / 2
    return feature.name + (
        f" < {shortest(float(f'{middle:.2g}'))}" if feature.kind != "flag" else ""
    )


def starter_text(draft: Draft) -> str:
    schema = _named(draft.schema)
    placed = any(feature.index != at for at, feature in enumerate(schema.features))
    top = ([f'environment "{schema.environment}"'] if schema.environment else []) + draft.roles
    top += draft.reading
    if schema.is_partly_named:
        top.append(
            f"observation {schema.size}"
            + (f": {schema.unnamed_kind}" if schema.unnamed_kind else "")
        )
    lines = [
        show_feature(own, placed) + draft.endings.get(given.name, "")
        for own, given in zip(schema.features, draft.schema.features, strict=True)
    ]
    declarations, results = lines[: len(lines) - draft.results], lines[len(lines) - draft.results :]
    if schema.actions:
        declarations.append(f"actions {show_labels(schema.actions)}")
    declarations += map(show_component, schema.components)
    declarations += [f"outcome{line.removeprefix('state')}" for line in results] + draft.goal
    test = _first_test(schema.features[0]) if schema.features else "true"
    if schema.actions:
        advice, forbidden = schema.actions[0].name, schema.actions[-1].name
    else:
        part = schema.components[0]
        advice, forbidden = (f"{part.name} {sign} {shortest(part.range[0])}" for sign in "=>")
    guide = [
        "Write your rules below. The first that matches decides. They need not cover everything.",
        "Advice, which the log may overrule, and a hard limit, which nothing does, look like this:",
        f"if {test} -> {advice}",
        f"never {forbidden} if {test}",
    ]
    parts = [_comments(draft.heading) + top, draft.declarations or declarations]
    parts += map(
        _comments, [draft.notes, _account(draft), _effects(draft), _practice(draft), guide]
    )
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def _account(draft: Draft) -> list[str]:
    if not draft.account:
        return []
    left_out = "".join(f", and {count:,} left out: {why}" for why, count in draft.left_out.items())
    table = as_table(draft.account)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(["", *map(str.ljust, row, widths)]) for row in table)
    return [f"How the log was understood. {counted(draft.rows, 'row')} of data{left_out}.", *lines]


def _effects(draft: Draft) -> list[str]:
    heading = [
        "The log suggests these effects. Keep only those that you know to be true of the world.",
        "A state that is known only after the decision is an `outcome`, and has no `next`.",
    ]
    lines = [f"{each.text}  # {each.evidence}" for each in draft.effects]
    return [*heading, *lines] if lines else []


def _practice(draft: Draft) -> list[str]:
    """Only ever a question, since no log can show that the people deciding saw nothing else."""
    if not draft.is_of_log:
        return []
    question = "Did the people deciding see anything that bears on the results, and is not logged?"
    if draft.predictors is None:
        remedy, line = "list the states that they went by, and remove the `#`", "..."
    elif draft.predictors:
        remedy = "remove the `#`, and add any other state that they went by"
        line = f"{', '.join(draft.predictors)}  # these predict the action"
    else:
        remedy = "remove the `#` if they drew lots, or list the states that they went by"
        line = "nothing  # no state predicts the action"
    return [question, f"If not, {remedy}.", f"action depends on {line}"]


def _comments(lines: Sequence[str]) -> list[str]:
    return [f"# {printable(line)}".rstrip() for line in lines]
