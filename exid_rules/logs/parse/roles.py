"""Which columns a reading asks for. Each is described as a feature, so that one check serves."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from exid_rules.core.errors import ExidError
from exid_rules.logs.log import LogOptions
from exid_rules.semantics.actions import ActionSpace
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature, Kind, Schema, fold
from exid_rules.semantics.states import spellings_of
from exid_rules.semantics.terms import Input, Raw, Variable, nodes_in, raw_name

Role = Literal[
    "column",
    "state",
    "action",
    "outcome",
    "reward",
    "next state",
    "terminated",
    "truncated",
    "step",
    "propensity",
    "episode",
    "group",
]
# How much is read: each of these needs all that the one before does. A table needs no reward.
Purpose = Literal["states", "decisions", "table", "transitions"]
IDENTIFIERS: tuple[Role, ...] = ("episode", "group")
# The roles whose columns expressions read by name.
NAMED: tuple[Role, ...] = ("column", "state", "action", "outcome")
PLACING: tuple[Role, ...] = (*IDENTIFIERS, "step")
# Names that others use for the optional columns. To read them would be a guess, so we ask.
LOOKALIKES: dict[Role, tuple[str, ...]] = {
    "terminated": ("done", "dones", "terminal", "terminals", "is_terminal"),
    "truncated": ("timeout", "timeouts", "truncation", "truncations"),
    "step": ("timestep", "time_step", "step_index", "steps"),
    "episode": ("episode_id", "episodes", "trajectory"),
    "propensity": (
        *("propensity_score", "propensity_scores", "propensities", "pscore", "p_score"),
        *("action_prob", "action_probability", "logging_prob", "logging_probability"),
    ),
}
ACTION_REMEDY = 'Name the action\'s column with `action from "that name"`, or with `--action`.'
_STATE_REMEDY = 'If it has another name, add `from "that name"` to its line.'
_REWARD_REMEDY = (
    'Name it with `reward from "that name"` or `--reward`, or with `--cost` if less is better.'
)


@dataclass(frozen=True)
class Wanted:
    role: Role
    feature: Feature
    spellings: tuple[str, ...]
    """The names that the column may have, best first."""
    is_required: bool = True
    remedy: str = ""
    """What to do if it is absent."""


@dataclass(frozen=True)
class Request:
    program: Program
    options: LogOptions
    purpose: Purpose
    columns: tuple[Wanted, ...]
    is_ordered: bool
    """Whether it matters which row follows which."""
    is_placed: bool = False
    """Whether the text of the columns that place a row is wanted too."""
    sifting: tuple[Wanted, ...] = ()
    """The columns that tell which rows to skip."""
    is_dated: bool = False
    """Whether the times are wanted even if the order is not."""

    @property
    def schema(self) -> Schema:
        return self.program.schema

    @property
    def time(self) -> list[tuple[tuple[str, ...], str]]:
        """As `Table.require` takes them."""
        remedy = 'If it has another name here, add `or "that name"` after this one.'
        is_wanted = self.is_ordered or self.is_dated
        return [(names, remedy) for names in self.program.reading.times if is_wanted]


def lookalike_lines(role: Role, name: str) -> list[str]:
    """Those that give a column this role, if any can."""
    if role == "terminated":
        return [f"outcome {fold(name)}: flag", f"ends if {fold(name)}"]
    return [] if role == "truncated" else [f'{role} from "{name}"']


def action_features(schema: Schema, column: str | None) -> tuple[Feature, ...]:
    """`column` renames the action's column, where there is only one."""
    variables = ActionSpace.of(schema).variables
    return (replace(variables[0], column=column),) if column and not variables[1:] else variables


def _single(role: Role, given: str | None, kind: Kind = "real") -> Wanted:
    """Required only if it was named."""
    feature = Feature(role, kind, 0, role if given is None else given)
    extent = (0, 1) if role == "propensity" else None
    return Wanted(role, replace(feature, range=extent), (feature.column,), given is not None)


def request_for(
    program: Program, options: LogOptions, purpose: Purpose, is_placed: bool = False
) -> Request:
    schema = program.schema
    is_whole, formulas = purpose in {"table", "transitions"}, program.formula_of
    if program.reward and (options.reward or options.cost):
        raise ExidError(f"{program.source.name} has a `reward` line, so no column is needed")
    if options.action and all(f.name in formulas for f in program.space.variables):
        raise ExidError(f"{program.source.name} works the action out, so no column is needed")
    columns = [
        Wanted("state", f, (*spellings_of(f, schema), f.name), remedy=_STATE_REMEDY)
        for f in schema.recorded
    ]
    if is_whole and not program.needs_rows:
        columns += [
            Wanted("next state", each.feature, tuple(f"next_{s}" for s in each.spellings), False)
            for each in columns
        ]
    needed, spare = program.remembered, program.told_by if purpose == "states" else frozenset()
    if purpose != "states":
        results = [*program.space.variables, *(schema.outcomes if is_whole else ())]
        needed |= program.columns_behind(*map(Variable, results)) | {f.name for f in results}
    elif program.budgets:
        # The actions show what has been spent. A first call has none, and needs no column for them.
        needed |= program.columns_behind(
            *(formulas[f.name].value for f in program.space.variables if f.name in formulas)
        )
        spare |= {f.name for f in program.space.variables} - program.remembered
    columns += [
        Wanted("column", f, (f.column, f.name), raw_name(f) in needed, _STATE_REMEDY)
        for f in schema.columns
    ]
    if purpose != "states" or program.remembers_actions or program.budgets:
        columns += [
            Wanted(
                "action",
                f,
                (f.column, *([f.name] if not options.action else [])),
                f.name not in spare,
                ACTION_REMEDY,
            )
            for f in action_features(schema, options.action)
            if f.name not in formulas
        ]
    columns += [
        Wanted("outcome", f, (f.column, f.name), f.name not in spare, _STATE_REMEDY)
        for f in schema.outcomes
        if f.name in needed and not f.gathered
    ]
    if is_whole and not program.reward:
        named = options.cost or options.reward or ("reward" if purpose == "transitions" else None)
        columns.append(replace(_single("reward", named), remedy=_REWARD_REMEDY))
    if is_whole:
        columns.append(_single("propensity", schema.propensity))
    remembers = schema.has_events or any(f.has_formula or f.carry for f in schema.features)
    if is_ordered := purpose != "states" or is_placed or remembers:
        columns += [
            _single("episode", options.episode or schema.episode),
            *([_single("step", options.step)] if not schema.has_events else []),
            _single("terminated", None, "flag"),
            _single("truncated", None, "flag"),
        ]
        if schema.group is not None:
            columns.append(_single("group", schema.group))
    sifting = tuple(_sifting(program, options, columns))
    is_dated = any(budget.period.is_calendar for budget in program.budgets)
    return Request(
        program, options, purpose, tuple(columns), is_ordered, is_placed, sifting, is_dated
    )


def _sifting(program: Program, options: LogOptions, read: list[Wanted]) -> Iterator[Wanted]:
    """States to act on need not have the results that a `skip` line reads."""
    nodes = nodes_in(program.skip) if program.skip else ()
    known = {(each.role, each.feature.name): each for each in read}
    actions = {each.name: each for each in action_features(program.schema, options.action)}
    for node in {each.name: each for each in nodes if isinstance(each, Variable)}.values():
        feature = actions.get(node.name, node.feature)
        if isinstance(node, Raw):
            yield replace(known["column", feature.name], is_required=True)
        elif isinstance(node, Input):
            yield known["state", feature.name]
        else:
            yield Wanted("outcome", feature, (feature.column, feature.name), is_required=False)
