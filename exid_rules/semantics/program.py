"""A checked program: each line of a file, with its expressions as typed trees."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from exid_rules.semantics.actions import ActionSpace
from exid_rules.semantics.durations import Period
from exid_rules.semantics.reading_lines import Reading
from exid_rules.semantics.schema import Feature, Schema
from exid_rules.semantics.terms import (
    NO_VALUE,
    ONE,
    ZERO,
    AllOf,
    Band,
    Belief,
    Call,
    Choose,
    Compare,
    Condition,
    Constant,
    Input,
    Known,
    Next,
    Node,
    Not,
    Number,
    Recalled,
    Variable,
    Window,
    nodes_in,
)
from exid_rules.semantics.ties import Ties
from exid_rules.syntax.diagnostics import Diagnostic
from exid_rules.syntax.nodes import File
from exid_rules.syntax.text import Source, Span


@dataclass(frozen=True, eq=False)
class Advice:
    """Positions among the declared actions, or values by the position of their component."""

    actions: tuple[int, ...] = ()
    settings: tuple[tuple[int, Number], ...] = ()
    passed: tuple[int, ...] = ()
    """The components that `...` leaves to the later rules. Their settings come from those."""
    only_if: Mapping[int, Condition] = field(default_factory=dict)
    """For each such setting, where a later rule gives it."""

    @property
    def is_usual(self) -> bool:
        """`-> usual` names nothing: it leaves the case to today's practice."""
        return not (self.actions or self.settings)


@dataclass(frozen=True, eq=False)
class Rule:
    """A leaf of the tree. `number` counts from 1 in reading order."""

    number: int
    advice: Advice
    span: Span


@dataclass(frozen=True, eq=False)
class Arm:
    condition: Condition | None
    body: Rule | Tree
    span: Span


# A branch is the arms of one `if ... else if ... else`, and a tree is branches in reading order.
Branch = tuple[Arm, ...]
Tree = tuple[Branch, ...]


def arms_in(tree: Tree) -> Iterator[Arm]:
    for branch in tree:
        for arm in branch:
            yield arm
            if not isinstance(arm.body, Rule):
                yield from arms_in(arm.body)


def leaves_in(tree: Tree, around: tuple[Condition, ...] = ()) -> Iterator[tuple[Condition, Rule]]:
    """Each rule with all that must hold for reading to reach it, given that no earlier one did."""
    for branch in tree:
        outside = around
        for arm in branch:
            inside = (*outside, arm.condition) if arm.condition else outside
            if isinstance(arm.body, Rule):
                yield AllOf(inside), arm.body
            else:
                yield from leaves_in(arm.body, inside)
                outside = (*outside, Not(arm.condition)) if arm.condition else outside


def rules_in(tree: Tree) -> tuple[Rule, ...]:
    return tuple(arm.body for arm in arms_in(tree) if isinstance(arm.body, Rule))


@dataclass(frozen=True, eq=False)
class Ban:
    actions: tuple[int, ...]
    condition: Condition
    span: Span


@dataclass(frozen=True, eq=False)
class Bound:
    component: int
    is_upper: bool
    value: Number
    condition: Condition
    span: Span


@dataclass(frozen=True, eq=False)
class Tie:
    """The components, each times its weight, add up to at most `value`."""

    weights: tuple[float, ...]
    value: Number
    condition: Condition
    span: Span
    is_upper = True


Limit = Ban | Bound | Tie


class Ending(NamedTuple):
    condition: Condition
    """On columns, where its states are `next(x)`."""
    span: Span
    of_states: Condition | None
    """The same on an array of next states, if it reads nothing else."""


class Formula(NamedTuple):
    """How a state, an outcome or the action is worked out from a log's rows."""

    feature: Feature
    value: Number
    otherwise: Constant | None
    span: Span


class Reward(NamedTuple):
    value: Number
    span: Span


class Measure(NamedTuple):
    name: str
    value: Number
    span: Span
    per_episode: bool = False
    """Whether it is a total over an episode, and not a mean over steps."""


class Promise(NamedTuple):
    measure: Measure
    is_upper: bool
    bound: float
    span: Span


class Budget(NamedTuple):
    cost: Number
    """On columns. It reads states and the action."""
    most: float
    period: Period
    span: Span


class Parameter(NamedTuple):
    name: str
    value: float
    range: tuple[float, float] | None
    span: Span
    per_unit: bool = False
    """Whether each episode or group has a value of its own."""


class Cap(NamedTuple):
    """An unknown that the log shows only between two ends."""

    name: str
    shown: Variable
    floor: Number | None
    ceiling: Number | None

    @property
    def side(self) -> Number:
        """1 on a row where it was at least what is shown, -1 where it was at most, and else 0."""
        ends = (">=", self.ceiling, ONE), ("<=", self.floor, Constant(-ONE.value))
        return Choose(tuple((Compare(op, self.shown, e), n) for op, e, n in ends if e), ZERO)


# An effect names its variables as `terms.reads` does. Its target may also be `reward`.
class Equation(NamedTuple):
    target: str
    exact: bool
    value: Number
    span: Span
    where: Condition | None = None
    """The rows that it decides, if its target has lines with an `if`."""
    is_partial: bool = False
    """Whether it is one of those."""

    @property
    def applied(self) -> Number:
        """With no value on the other rows."""
        return Choose(((self.where, self.value),), NO_VALUE) if self.where else self.value


class Dependence(NamedTuple):
    target: str
    causes: tuple[str, ...]
    span: Span
    on_unit: bool = False
    """Whether it also depends on lasting, unrecorded traits of the episode or group."""


# The target of the line that says how past decisions were made.
PRACTICE = "action"


class Direction(NamedTuple):
    target: str
    causes: tuple[str, ...]
    rises: bool
    span: Span


# What an `expect` or `prove` line claims: some advice, or whether the state is covered.
Answer = Advice | bool


@dataclass(frozen=True, eq=False)
class Expectation:
    state: Mapping[Feature, float]
    answer: Answer
    span: Span


@dataclass(frozen=True, eq=False)
class Property:
    condition: Condition
    answer: Answer
    span: Span

    @property
    def nodes(self) -> list[Node]:
        settings = () if isinstance(self.answer, bool) else self.answer.settings
        return [self.condition, *(node for _, node in settings)]


@dataclass(frozen=True, eq=False)
class Test:
    """A comparison as it was written, or a run of `and` or `or`."""

    condition: Condition
    span: Span


@dataclass(frozen=True, eq=False)
class Program:
    source: Source
    syntax: File
    schema: Schema
    tree: Tree
    rules: tuple[Rule, ...]
    bans: tuple[Ban, ...]
    bounds: tuple[Bound, ...]
    ties: tuple[Tie, ...]
    endings: tuple[Ending, ...]
    # Each comes after those that it reads.
    formulas: tuple[Formula, ...]
    # Which rows of a log of events are decisions.
    decision: Condition | None
    # Which rows of a log are no data.
    skip: Condition | None
    reading: Reading
    reward: Reward | None
    measures: tuple[Measure, ...]
    promises: tuple[Promise, ...]
    budgets: tuple[Budget, ...]
    params: tuple[Parameter, ...]
    # Each comes after those that it reads.
    equations: tuple[Equation, ...]
    dependences: tuple[Dependence, ...]
    practice: Dependence | None
    directions: tuple[Direction, ...]
    # One for each `unrecorded` outcome.
    caps: tuple[Cap, ...]
    expectations: tuple[Expectation, ...]
    properties: tuple[Property, ...]
    # Each comes after those inside it.
    tests: tuple[Test, ...]
    # Where each feature, action, `let` and `param` is declared, if the file declares it.
    declared: Mapping[str, Span]
    diagnostics: tuple[Diagnostic, ...]
    # The `param`s whose values in the advice are not the declared ones.
    tuned: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def space(self) -> ActionSpace:
        return ActionSpace.of(self.schema)

    @cached_property
    def tying(self) -> Ties | None:
        return Ties(self.schema.components, [t.weights for t in self.ties]) if self.ties else None

    @property
    def limits(self) -> list[Limit]:
        return [*self.bans, *self.bounds, *self.ties]

    @cached_property
    def computed(self) -> tuple[Formula, ...]:
        """The states whose next values follow from their definitions."""
        return tuple(each for each in self.formulas if each.feature.computed)

    @cached_property
    def formula_of(self) -> dict[str, Formula]:
        return {each.feature.name: each for each in self.formulas}

    def read_by(self, *roots: Node) -> frozenset[str]:
        """The variables that these read, through memory and through other formulas."""
        pending, seen = list(roots), set[str]()
        while pending:
            nodes = (n for n in nodes_in(*pending, through_memory=True) if isinstance(n, Variable))
            names = {n.feature.name if isinstance(n, Next) else n.name for n in nodes} - seen
            pending = [self.formula_of[name].value for name in names & self.formula_of.keys()]
            seen |= names
        return frozenset(seen)

    def columns_behind(self, *roots: Node) -> frozenset[str]:
        """Those of them that are recorded."""
        return self.read_by(*roots).difference(self.formula_of)

    @cached_property
    def windows(self) -> dict[str, list[Window]]:
        """Those that each formula has in its own line, or in its `let`s."""
        found = {name: nodes_in(each.value) for name, each in self.formula_of.items()}
        return {
            name: own
            for name, nodes in found.items()
            if (own := list({n.name: n for n in nodes if isinstance(n, Window)}.values()))
        }

    @cached_property
    def needs_rows(self) -> bool:
        """Whether a log's rows give what no step from one row to the next can give exactly."""
        has_windows = any(isinstance(node, Window) for node in self.recalled)
        return has_windows or bool(self.decision) or len(self.computed) < len(self.formulas)

    @cached_property
    def recalled(self) -> list[Recalled]:
        """Each call of the clock or of memory that a model must follow."""
        lines: list[Formula | Equation | Measure | Reward] = [*self.computed, *self.equations]
        lines += [*self.measures, *filter(None, [self.reward])]
        roots: list[Node] = [*(line.value for line in lines), *(e.condition for e in self.endings)]
        roots += [each.where for each in self.equations if each.where]
        nodes = nodes_in(*roots, through_memory=True)
        named = {node.name: node for node in nodes if isinstance(node, Recalled)}
        return [named[name] for name in sorted(named)]

    @cached_property
    def calendar(self) -> frozenset[str]:
        """The functions of the time that are called, such as `hour`, and the budgets' units."""
        roots = [*(each.value for each in self.formulas), *filter(None, [self.decision, self.skip])]
        nodes = [*self.recalled, *nodes_in(*roots, through_memory=True)]
        units = frozenset(each.period.unit for each in self.budgets if each.period.is_calendar)
        return units | {n.function.name for n in nodes if isinstance(n, Recalled) and not n.operand}

    @cached_property
    def remembered(self) -> frozenset[str]:
        """The recorded variables that the decisions and their states are worked out from."""
        states = (Input(feature) for feature in self.schema.features if feature.has_formula)
        return self.columns_behind(*states, *filter(None, [self.decision]))

    @cached_property
    def estimates(self) -> dict[str, Belief]:
        """The states that are a trait's running estimate."""
        return {f.feature.name: f.value for f in self.formulas if isinstance(f.value, Belief)}

    @cached_property
    def told_by(self) -> frozenset[str]:
        """Those of `remembered` that only the estimates read. A first decision needs none."""
        nodes: list[Node] = [*filter(None, [self.decision])]
        states = {each.name for each in self.schema.features}
        pending = [f for f in self.formulas if f.feature.name in states - self.estimates.keys()]
        plain = replace(
            self, formulas=tuple(f for f in self.formulas if not isinstance(f.value, Belief))
        )
        return self.remembered - plain.columns_behind(*nodes, *(f.value for f in pending)) - states

    @cached_property
    def remembers_actions(self) -> bool:
        """Whether the states cannot be computed without the earlier rows' actions."""
        return any(variable.name in self.remembered for variable in self.space.variables)

    @property
    def effects(self) -> list[Equation | Dependence | Direction]:
        """The claims about how things work, which a log can test."""
        stated = [self.practice] if self.practice else []
        return [*self.equations, *self.dependences, *stated, *self.directions]

    @cached_property
    def usual_rules(self) -> list[Rule]:
        return [rule for rule in self.rules if rule.advice.is_usual]

    @cached_property
    def has_cases(self) -> bool:
        """Whether an ending holds whatever the row, so that no row leads to another."""
        return any(each.condition.known == Known.ALWAYS for each in self.endings)

    @cached_property
    def has_bands(self) -> bool:
        return any(isinstance(n, Band) for rule in self.rules for _, n in rule.advice.settings)

    @property
    def state_endings(self) -> list[tuple[Condition, Span]]:
        return [(ending.of_states, ending.span) for ending in self.endings if ending.of_states]

    @cached_property
    def fault(self) -> str:
        """What a line of this program does where it has no value, in words."""
        nodes = nodes_in(*self.deciding_nodes, *(node for node, _ in self.state_endings))
        if any(n is NO_VALUE or (isinstance(n, Call) and n.function.undefined) for n in nodes):
            return "takes a function or table where it has no value, or divides by zero"
        return "divides by zero"

    def line(self, span: Span) -> int:
        return self.source.line(span.start)

    def features_in(self, *roots: Node) -> list[Feature]:
        names = {node.feature.name for node in nodes_in(*roots) if isinstance(node, Input)}
        return [feature for feature in self.schema.features if feature.name in names]

    @property
    def limit_nodes(self) -> list[Node]:
        return [
            node
            for each in self.limits
            for node in (
                [each.condition] if isinstance(each, Ban) else [each.condition, each.value]
            )
        ]

    @property
    def deciding_nodes(self) -> list[Node]:
        """Everything that the advice or the limits read."""
        return [
            *(arm.condition for arm in arms_in(self.tree) if arm.condition),
            *(node for rule in self.rules for _, node in rule.advice.settings),
            *self.limit_nodes,
        ]

    @cached_property
    def limit_features(self) -> list[Feature]:
        return self.features_in(*self.limit_nodes)

    @cached_property
    def deciding_features(self) -> list[Feature]:
        return self.features_in(*self.deciding_nodes)
