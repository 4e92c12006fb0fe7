"""What each column of a log is for. The rule file says it, and a change of role edits that."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from exid_rules.authoring.init import columns
from exid_rules.authoring.init.outline import time_line_for
from exid_rules.authoring.init.starter import identifier
from exid_rules.authoring.rewrite.goal import weights_in, with_column_as_goal, with_weights
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError
from exid_rules.semantics.schema import fold
from exid_rules.syntax import nodes as s
from exid_trainer.workbench.log_files import Survey
from exid_trainer.workbench.reading import quoted
from exid_trainer.workbench.stand_ins import BLANK_IS_NO, is_ticked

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
    "column": "Read by the formulas",
}
DECISIONS, RESULTS = ("choice", "amount"), ("gain", "cost", "outcome")
# Names that the language has a use for.
TAKEN = {"action", "reward", "time", "episode", "group", "usual", "nothing"}
_PLACING = "episode", "step", "group", "propensity"
_RIVALS = {"choice": DECISIONS, "amount": ("choice",), **{r: (r,) for r in (*_PLACING, "time")}}
# As a spreadsheet counts days. Smaller numbers would pass for dates around 1900.
_EARLIEST_DAY = 10_000
_SIGNS = {"gain": 1, "cost": -1}


class Use(NamedTuple):
    column: str
    role: str
    statements: list[s.Node]
    """With none, the column has its role by its own name."""
    name: str | None = None
    """What other lines call it."""


def uses_in(lines: Lines) -> Iterator[Use]:
    """Where a column has several, the first is the one to show."""
    weights = weights_in(lines)
    for node in lines.file.statements:
        line = node.like if isinstance(node, s.Column) else node
        if isinstance(line, s.State | s.Outcome | s.Action) and not line.formula:
            weight = weights.get(name := line.name.text, 0)
            result = "gain" if weight > 0 else "cost" if weight < 0 else "outcome"
            kinds = {s.Column: "column", s.State: "state", s.Action: "amount", s.Outcome: result}
            column = line.column.value if line.column else name
            yield Use(column, kinds[type(node)], [node], name)
            if isinstance(node, s.State):
                yield from (Use(f"next_{each}", "next state", []) for each in (column, name))
    roles = {word: word for word in _PLACING}
    roles |= {"action": "choice"} if lines.of(s.Actions) and not lines.of(s.Taken) else {}
    roles |= {} if lines.of(s.Reward) else {"reward": "gain"}
    for word, role in roles.items():
        own: list[s.Node] = [*lines.of(s.Actions)] if word == "action" else []
        if said := lines.role(word):
            yield Use(said.names[0], role, [said, *own])
        elif word != "group":
            yield Use(word, role, own)
    if time := lines.role("time"):
        yield from (Use(text.value, "time", [time]) for each in time.columns for text in each.items)
    yield from (Use(word, word, []) for word in ("terminated", "truncated"))


def roles_in(lines: Lines, names: Iterable[str]) -> dict[str, str]:
    roles = {fold(use.column): use.role for use in reversed([*uses_in(lines)])}
    return {name: roles.get(fold(name), "ignored") for name in names}


def having(roles: Mapping[str, str], *wanted: str) -> list[str]:
    return [name for name, role in roles.items() if role in wanted]


def declaration(survey: Survey, column: str, role: str, name: str, taken: set[str]) -> list[str]:
    """The lines that give a column this role, but for the goal's."""
    held = survey.columns[column]
    try:
        if role in _SIGNS and columns.feature_of(held, 0).categories:
            raise columns.Unfit("it holds words. Make it another result, and give each a worth")
        if role == "state" and (fold(column).startswith("next_") or fold(column) == "reward"):
            raise columns.Unfit(
                "its name says that it is known only afterwards. Rename it in the log"
            )
        if role == "state" and is_ticked(survey, column):
            return [columns.state_line(replace(held, missing=0), name, taken) + BLANK_IS_NO]
        if role == "state":
            return [columns.state_line(held, name, taken)]
        if role in RESULTS:
            return [columns.outcome_line(held, name, taken)]
        if role == "amount":
            return [columns.amount_line(held, name)]
        if role == "choice":
            return [f"action from {quoted(column)}", columns.choice_line(held, taken)]
    except columns.Unfit as cause:
        raise ExidError(f"`{column}` cannot be “{ROLES[role]}”: {cause}") from None
    return [f"{role} from {quoted(column)}"] if role in _PLACING else []


def _time_line(survey: Survey, column: str, others: list[str]) -> str:
    """A date and a clock may be two columns."""
    numbers = survey.columns[column].numbers
    is_count = numbers is not None and numbers.max(initial=0) < _EARLIEST_DAY
    for names in () if is_count else ([*others, column], [column]):
        places = sorted(survey.places[name] for name in names)
        if line := time_line_for(survey.table, places, survey.options):
            return line
    raise ExidError(f"`{column}` does not hold dates. If it counts days, it is “{ROLES['step']}”")


def with_named_goal(lines: Lines, names: Iterable[str]) -> Lines:
    """A goal that is a bare column becomes a `reward` line, which more can be added to."""
    gains = [] if lines.of(s.Reward) else having(roles_in(lines, names), "gain")
    return with_column_as_goal(lines, gains[0]) if gains else lines


def assigned(survey: Survey, lines: Lines, column: str, role: str) -> Lines:
    """A role that only one column can have is taken from the column that had it. Advice and
    limits stay as they are, even if they then have a mistake."""
    before = roles_in(lines, survey.columns)
    if role in _SIGNS or before[column] in _SIGNS:
        lines = with_named_goal(lines, survey.columns)
    own = [use for use in uses_in(lines) if fold(use.column) == fold(column)]
    name = next((use.name for use in own if use.name), None)
    if not (role in RESULTS and before[column] in RESULTS):
        going = own + [use for use in uses_in(lines) if use.role in _RIVALS.get(role, ())]
        old = [*dict.fromkeys(node for use in going for node in use.statements)]
        taken = {*TAKEN, *map(fold, lines.without(*old).names | {name or ""})}
        name = name or identifier(column, taken, "value")
        new = declaration(survey, column, role, name, taken)
        new += [_time_line(survey, column, having(before, "time"))] if role == "time" else []
        lines = lines.put(new[0], old) if new else lines.without(*old)
        for line in new[1:]:
            lines = lines.put(line)
        lines = _without_claims_on(lines, {use.name for use in going if use.name})
    weights = weights_in(lines)
    if name and (role in _SIGNS or name in weights):
        lines = with_weights(
            lines, weights | {name: _SIGNS.get(role, 0) * abs(weights.get(name, 1))}
        )
    if roles_in(lines, [column])[column] != role:
        raise ExidError(
            f"`{column}` has its role by its name. To change that, rename it in the log"
        )
    return lines


def _without_claims_on(lines: Lines, names: set[str]) -> Lines:
    """What was said of a column's causes and effects was said of it in its old role."""
    kinds = s.Dependence | s.Direction | s.Equation
    claims = {node for name in names for node in lines.mentioning(name) if isinstance(node, kinds)}
    return lines.retired([*claims], "Its column has another role now")


def what_is_missing(lines: Lines) -> str | None:
    kinds = set(map(type, lines.file.statements))
    if not kinds & {s.Action, s.Actions, s.Environment}:
        return "Say which column holds the decision."
    if not kinds & {s.State, s.Observation, s.Environment}:
        return "Say which columns were known before deciding."
    return None
