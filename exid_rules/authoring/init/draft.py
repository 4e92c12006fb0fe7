"""Proposes declarations from what a log holds."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from exid_rules.authoring.init.case_logs import holds_cases
from exid_rules.authoring.init.columns import (
    FEWEST_NAMES,
    RESULT,
    Unfit,
    choices_in,
    ending_of,
    feature_of,
    is_identifier,
    understood_as,
)
from exid_rules.authoring.init.effects import predictors, suggest_effects
from exid_rules.authoring.init.long_tables import draft_from_events
from exid_rules.authoring.init.outline import Column, Outline, read_outline
from exid_rules.authoring.init.starter import (
    MOST_NAMED_ENTRIES,
    Draft,
    identifier,
    starter_text,
)
from exid_rules.authoring.init.unrecorded import suggest_unrecorded
from exid_rules.core.errors import ExidError, counted, listing
from exid_rules.logs.log import LogOptions
from exid_rules.runtime.ruleset import parse
from exid_rules.semantics.actions import ActionSpace
from exid_rules.semantics.schema import Component, Feature, Schema, fold

CASES = "ends if true  # each row is a case of its own"
_REWARD = "reward = -0.2 * some_outcome - max(0, next(some_state) - 25)"
_CASE_REWARD = "reward = some_outcome - 0.2 * another_outcome"
_SPARSE = 0.05
_PERSON = re.compile(
    r"(patient|subject|person|participant|customer|client|user|member|student|employee|applicant)"
    r"(_?(id|no|nr|number|name))?|((full|last|sur)_?)?name|mrn|ssn|e_?mail"
)
_IF_CASES = "The rows are taken to follow one another. If each is a case, add `ends if true`."


def draft_from_log(path: Path, options: LogOptions) -> Draft:
    draft = _declarations(path, options)
    return draft if draft.declarations else _with_findings(draft, path, options)


def _declarations(path: Path, options: LogOptions) -> Draft:
    outline = read_outline(path, options)
    if outline.long:
        draft = draft_from_events(path, outline, outline.long, options.action)
        return replace(draft, is_of_log=True)
    features, notes, case = list[Feature](), list(outline.notes), case_identifier(outline)
    for column in (each for each in outline.candidates if each.name != case):
        try:
            if not outline.is_vector and is_identifier(column, outline):
                raise Unfit("it looks like an identifier")
            if column.missing == outline.rows:
                raise Unfit("it is empty")
            if column.numbers is None and 2 * column.missing > outline.rows:
                raise Unfit(f"it is text, and empty in {column.missing:,} of {outline.rows:,} rows")
            features.append(feature_of(column, len(features)))
        except Unfit as reason:
            if outline.is_vector:
                raise ExidError(f"{path}: `{column.name}` cannot be declared: {reason}") from None
            notes.append(f"`{column.name}` is left out: {reason}.")
            continue
        if column.complaint and column.numbers is not None:
            notes.append(f"{column.complaint}. Correct such rows, or train with `--bad-rows FILE`.")
        elif not outline.is_vector and (
            column.missing >= max(2, _SPARSE * outline.rows)
            or np.isnan([*column.odd.values()]).any()
        ):
            features[-1] = replace(features[-1], optional=True)
        elif column.missing:
            cells = counted(column.missing, "row")
            notes.append(f"`{column.name}` is missing in {cells}: train with `--drop-missing`.")
    if not features:
        raise ExidError("\n".join([f"{path}: no column can be a state", *notes]))
    late = _late(features, outline.candidates)
    features = [f for f in features if f.name not in late] + [
        replace(f, range=None, optional=False) for f in features if f.name in late
    ]
    schema = Schema(tuple(replace(f, index=at) for at, f in enumerate(features)), len(features))
    if late:
        notes.append(
            f"{listing(f'`{name}`' for name in late)}: by name or place, known only after the "
            "decision. Make one that was known before it a `state`."
        )
    if outline.is_vector and len(features) > MOST_NAMED_ENTRIES:
        schema = replace(schema, features=())
        notes.append("Name the entries that your rules need, as in `state speed in [0, 9] at 3`.")
    try:
        schema = _with_actions(schema, outline.actions)
    except Unfit as reason:
        names = listing(f"`{column.name}`" for column in outline.actions)
        raise ExidError(f"{path}: {names} cannot be the action: {reason}") from None
    heading = [
        f"Proposed from {path.name}. The ranges are the log's: widen them to all that can happen.",
        "Delete each state that is known only after the decision, or it will leak into the policy.",
    ]
    if not outline.has_reward:
        notes.append("The log has no reward. Make each result of a decision an `outcome`, then:")
        notes.append(_REWARD)
    states = {feature.name: feature for feature in features}
    roles = dict.fromkeys(states, "state") | dict.fromkeys(late, "outcome")
    roles |= {case: "episode"} if case else {}
    account = [
        *outline.account,
        *(
            understood_as(c, roles.get(c.name, "left out"), states.get(c.name))
            for c in outline.candidates
        ),
        *(
            understood_as(c, "action", Feature("", "category" if schema.actions else "real", 0, ""))
            for c in outline.actions
        ),
    ]
    return Draft(
        schema,
        heading,
        notes,
        [*outline.lines, *case_lines(outline, case)],
        account,
        outline.rows,
        outline.left_out,
        reading=[*outline.reading, *_action_line(schema, options)],
        endings={column.name: ending_of(column) for column in outline.candidates},
        results=len(late),
        goal=_cost_lines(schema, options),
        is_of_log=True,
    )


def _differs_on_every_row(column: Column, outline: Outline) -> bool:
    values = column.words if column.numbers is None else column.numbers
    return len({*values}) == outline.rows >= FEWEST_NAMES


def case_identifier(outline: Outline) -> str | None:
    """The column that alone parts the rows of one time."""
    if not outline.has_tied_times:
        return None
    unique = (each for each in outline.candidates if _differs_on_every_row(each, outline))
    return next((c.name for c in unique if is_identifier(c, outline) and '"' not in c.name), None)


def case_lines(outline: Outline, case: str | None) -> list[str]:
    if case:
        return [f'episode from "{" ".join(case.split())}"', CASES]
    people = (column for column in outline.candidates if _PERSON.fullmatch(fold(column.name)))
    return [CASES] if any(_differs_on_every_row(column, outline) for column in people) else []


def _late(features: list[Feature], columns: list[Column]) -> list[str]:
    """Those that seem known only after the decision. A table mostly runs in order of time."""
    names = [feature.name for feature in features]
    by_name = [name for name in names if RESULT.fullmatch(fold(name))]
    placed = {column.name for column in columns if column.is_late}
    by_place = [name for name in names if name in placed or name in by_name]
    return next((late for late in (by_place, by_name) if len(late) < len(names)), [])


def _action_line(schema: Schema, options: LogOptions) -> list[str]:
    name = " ".join((options.action or "").split())
    return [f'action from "{name}"'] if name and schema.actions and '"' not in name else []


def _cost_lines(schema: Schema, options: LogOptions) -> list[str]:
    if not options.cost or '"' in options.cost:
        return []
    names = [*ActionSpace.of(schema).names, *(feature.name for feature in schema.features)]
    names += [label.name for feature in schema.features for label in feature.categories]
    name = identifier(options.cost, {identifier(each, set(), "value") for each in names}, "cost")
    origin = "" if name == fold(options.cost) else f' from "{" ".join(options.cost.split())}"'
    return [f"outcome {name}{origin}", f"reward = -{name}"]


def _with_findings(draft: Draft, path: Path, options: LogOptions) -> Draft:
    """What the rows show: separate cases or else effects, and what predicts the action."""
    program = parse(starter_text(replace(draft, results=0)), name="the proposed file").program
    named = [feature for feature in program.schema.features if not feature.absence_of]
    seen = named[: len(named) - draft.results]
    try:
        hidden = suggest_unrecorded(path, program, options, seen)
        draft = replace(draft, predictors=predictors(path, program, options, seen), effects=hidden)
        if CASES in draft.roles or holds_cases(path, program, options, draft.rows):
            notes = [_CASE_REWARD if note == _REWARD else note for note in draft.notes]
            return replace(draft, roles=[*dict.fromkeys([*draft.roles, CASES])], notes=notes)
        # A result may be part of a state's formula, but has no next value of its own.
        names, effects = {f.name for f in seen}, suggest_effects(path, program, options)
        effects = [each for each in effects if each.state in names]
        is_placed = any(each.role in {"time", "episode", "group", "step"} for each in draft.account)
        doubt = [] if effects or is_placed else [_IF_CASES]
        return replace(draft, effects=[*effects, *hidden], notes=[*draft.notes, *doubt])
    except ExidError as error:
        note = (
            f"No effects are proposed, since the steps cannot be read: {str(error).splitlines()[0]}"
        )
        return replace(draft, notes=[*draft.notes, note])


def _with_actions(schema: Schema, columns: list[Column]) -> Schema:
    if columns[0].numbers is None:
        return replace(schema, actions=choices_in(columns[0]))
    features = [feature_of(column, 0) for column in columns]
    if len(columns) == 1:
        with suppress(Unfit):
            return replace(schema, actions=choices_in(columns[0]))
    taken = {fold(feature.name) for feature in schema.features}
    parts = []
    for feature in features:
        name = identifier(feature.name, taken, "amount")
        column = None if name == fold(feature.name) else feature.column
        parts.append(
            Component(name, feature.kind != "real", feature.range or (0, 0), column=column)
        )
    return replace(schema, components=tuple(parts))
