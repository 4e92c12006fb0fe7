"""The syntax tree: what was written, before any name has a meaning."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from exid_rules.syntax.text import Span

T = TypeVar("T")


@dataclass(frozen=True)
class Node:
    span: Span


@dataclass(frozen=True)
class Name(Node):
    text: str


@dataclass(frozen=True)
class Text(Node):
    value: str


@dataclass(frozen=True)
class Number(Node):
    text: str

    @property
    def value(self) -> float:
        return float(self.text)


@dataclass(frozen=True)
class Truth(Node):
    value: bool


@dataclass(frozen=True)
class Group(Node):
    inner: Expression


@dataclass(frozen=True)
class Call(Node):
    function: Name
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Prefix(Node):
    """`-x`, `+x` or `not x`."""

    operator: str
    operand: Expression


@dataclass(frozen=True)
class Arithmetic(Node):
    """A run of operators of one strength, read from the left."""

    operands: tuple[Expression, ...]
    operators: tuple[str, ...]


@dataclass(frozen=True)
class Comparison(Node):
    operands: tuple[Expression, ...]
    operators: tuple[str, ...]


@dataclass(frozen=True)
class Range(Node):
    low: Expression
    high: Expression


@dataclass(frozen=True)
class Members(Node):
    items: tuple[Expression, ...]


@dataclass(frozen=True)
class Membership(Node):
    subject: Expression
    negated: bool
    among: Range | Members


@dataclass(frozen=True)
class Junction(Node):
    """Conditions joined by `and`, or by `or`."""

    operator: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Missing(Node):
    subject: Expression
    negated: bool


@dataclass(frozen=True)
class Conditional(Node):
    """`(if a then 1 else if b then 2 else 3)`: one value more than it has conditions."""

    conditions: tuple[Expression, ...]
    values: tuple[Expression, ...]


@dataclass(frozen=True)
class Filtered(Node):
    """`value where condition`, as a window's first argument."""

    value: Expression
    condition: Expression


@dataclass(frozen=True)
class Reach(Node):
    """`last 24 h` or `next 3 steps`, as a window's last argument."""

    way: str
    amount: Number
    unit: str


@dataclass(frozen=True)
class Delay(Node):
    """`3 steps`, as the second argument of `previous`."""

    amount: Number
    unit: str


Expression = (
    Name
    | Number
    | Truth
    | Group
    | Call
    | Prefix
    | Arithmetic
    | Comparison
    | Membership
    | Junction
    | Missing
    | Conditional
    | Filtered
    | Reach
    | Delay
)


@dataclass(frozen=True)
class Interval(Node):
    low: Number
    high: Number


@dataclass(frozen=True)
class Numbers(Interval):
    """`{2, 5, 8}`. As a range, it runs from the lowest to the highest."""

    items: tuple[Number, ...]


@dataclass(frozen=True)
class Label(Node):
    name: Name
    code: Number | None
    text: Text | None


@dataclass(frozen=True)
class Labels(Node):
    items: tuple[Label, ...]


@dataclass(frozen=True)
class Trait(Node):
    """`cyclic`, `optional`, `carry 6 h`, `else 0`, `every 1 h`, `zone "UTC"` and their like."""

    word: str
    parts: tuple[Node, ...]


@dataclass(frozen=True)
class Outcome(Node):
    name: Name
    kind: Name | None
    domain: Labels | None
    column: Text | None
    formula: Expression | None
    traits: tuple[Trait, ...] = ()
    is_unrecorded: bool = False


@dataclass(frozen=True)
class Column(Node):
    """A raw column. What follows its keyword reads as a state's line does."""

    like: State

    @property
    def name(self) -> Name:
        return self.like.name


@dataclass(frozen=True)
class Decision(Node):
    condition: Expression


@dataclass(frozen=True)
class Taken(Node):
    """`action = ...`, which says which of the named actions was taken."""

    name: Name
    formula: Expression


@dataclass(frozen=True)
class Reward(Node):
    value: Expression


@dataclass(frozen=True)
class Spellings(Node):
    """The names that one column may have."""

    items: tuple[Text, ...]


@dataclass(frozen=True)
class Role(Node):
    """`time from ...` and its like. Only the time has several columns."""

    word: str
    columns: tuple[Spellings, ...]
    traits: tuple[Trait, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.items[0].value for each in self.columns)


@dataclass(frozen=True)
class Spelling(Node):
    """`log sheet "Orders" encoding "cp1250" decimal ","`."""

    traits: tuple[Trait, ...]


@dataclass(frozen=True)
class Blanks(Node):
    """`missing "unavailable", "n/e"`."""

    words: tuple[Text, ...]


@dataclass(frozen=True)
class Skip(Node):
    condition: Expression


@dataclass(frozen=True)
class Extent(Node):
    """`3`, or `3 to 7`."""

    first: Number
    last: Number | None


@dataclass(frozen=True)
class Place(Node):
    """`rows 3 to 7`, `columns 5` or `layer 1`."""

    word: Name
    extent: Extent


@dataclass(frozen=True)
class Sighting(Node):
    """`row of 200 to 255 in columns 5 to 70`."""

    measure: Name
    values: Extent | Name
    places: tuple[Place, ...]


@dataclass(frozen=True)
class State(Node):
    name: Name
    kind: Name | None
    domain: Interval | Labels | None
    column: Text | None
    position: Number | None
    formula: Expression | None = None
    traits: tuple[Trait, ...] = ()
    sighting: Sighting | None = None

    def trait(self, word: str) -> Trait | None:
        return next((trait for trait in self.traits if trait.word == word), None)


@dataclass(frozen=True)
class Type(Node):
    name: Name
    labels: Labels


@dataclass(frozen=True)
class Observation(Node):
    size: Number
    kind: Name | None
    more_sides: tuple[Number, ...] = ()
    stack: Number | None = None


@dataclass(frozen=True)
class Actions(Node):
    labels: Labels


@dataclass(frozen=True)
class Action(Node):
    name: Name
    kind: Name | None
    formula: Expression | None
    interval: Interval
    step: Number | None
    column: Text | None
    traits: tuple[Trait, ...] = ()


@dataclass(frozen=True)
class Environment(Node):
    id: Text


@dataclass(frozen=True)
class Discount(Node):
    value: Number
    per: Trait | None


@dataclass(frozen=True)
class Let(Node):
    name: Name
    value: Expression


@dataclass(frozen=True)
class Param(Node):
    name: Name
    value: Number
    interval: Interval | None
    per: Name | None = None


@dataclass(frozen=True)
class Choice(Node):
    names: tuple[Name, ...]


@dataclass(frozen=True)
class Setting(Node):
    """In an `expect` line, a call such as `estimate(x)` stands for the name until it is lowered."""

    name: Name
    value: Expression | Range


@dataclass(frozen=True)
class Settings(Node):
    items: tuple[Setting, ...]
    is_open: bool = False
    """Whether they end in `...`."""


@dataclass(frozen=True)
class Coverage(Node):
    covered: bool


@dataclass(frozen=True)
class Block(Node):
    statements: tuple[Node, ...]


@dataclass(frozen=True)
class Arm(Node):
    """`if`, `else if`, or, with no condition, `else` and `otherwise`."""

    condition: Expression | None
    body: Choice | Settings | Block


@dataclass(frozen=True)
class Branch(Node):
    arms: tuple[Arm, ...]


@dataclass(frozen=True)
class Ban(Node):
    """`never` the actions, or with `must`, never the others."""

    must: bool
    actions: Choice
    condition: Expression | None


@dataclass(frozen=True)
class Bound(Node):
    subject: Expression
    operator: str
    value: Expression
    condition: Expression | None


@dataclass(frozen=True)
class Ends(Node):
    condition: Expression


@dataclass(frozen=True)
class Expect(Node):
    state: Settings
    answer: Choice | Settings | Coverage


@dataclass(frozen=True)
class Prove(Node):
    condition: Expression
    answer: Choice | Settings | Coverage


@dataclass(frozen=True)
class Entry(Node):
    key: Name | Number
    value: Expression


@dataclass(frozen=True)
class Table(Node):
    name: Name
    is_curve: bool
    entries: tuple[Entry, ...]


@dataclass(frozen=True)
class Equation(Node):
    target: Name | Call
    exact: bool
    value: Expression
    condition: Expression | None = None


@dataclass(frozen=True)
class Fitted(Node):
    """`fitted strength = 0.3 spread 0.1`: what training found, for the running estimates."""

    target: Name | Call
    value: Expression
    traits: tuple[Trait, ...]


@dataclass(frozen=True)
class Dependence(Node):
    target: Name | Call
    causes: tuple[Name | Call, ...]


@dataclass(frozen=True)
class Direction(Node):
    target: Name | Call
    rises: bool
    causes: tuple[Name | Call, ...]


@dataclass(frozen=True)
class Measure(Node):
    name: Name
    value: Expression
    per: Name | None = None


@dataclass(frozen=True)
class Promise(Node):
    subject: Expression
    operator: str
    bound: Expression


@dataclass(frozen=True)
class Budget(Node):
    cost: Expression
    operator: str
    most: Expression
    per: Trait


@dataclass(frozen=True)
class File:
    statements: tuple[Node, ...]
    # Words on declarations that could not be read: their uses are not reported a second time.
    unread: frozenset[str]

    def of_kind(self, kind: type[T]) -> list[T]:
        return [statement for statement in self.statements if isinstance(statement, kind)]


def walk(*roots: Node) -> Iterator[Node]:
    """The roots and every node below them, each before its own parts."""
    pending: list[object] = [roots]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            yield item
            pending += reversed(vars(item).values())
        elif type(item) is tuple:
            pending += reversed(item)


def names_in(*roots: Node) -> list[Name]:
    """Every name but those of functions."""
    nodes = list(walk(*roots))
    functions = {node.function for node in nodes if isinstance(node, Call)}
    return [node for node in nodes if isinstance(node, Name) and node not in functions]
