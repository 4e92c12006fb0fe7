"""The typed expression tree, which every line of a file shares.

A node is a number or a condition, and knows when its value is known. Nodes compare by identity. A
`let` is one `Shared` node however often it is used, and every pass visits it once, so names that
double in size cost nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from fractions import Fraction
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from exid_rules.semantics.functions import Function
from exid_rules.semantics.schema import Feature

T = TypeVar("T")
T_co = TypeVar("T_co", bound="Node", covariant=True)

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class Known(IntEnum):
    """When a value is known. An expression is known when the last of its parts is."""

    ALWAYS = 0
    IN_STATE = 1
    FROM_HISTORY = 2
    """Before the decision, but only to what sees the clock and the earlier rows."""
    WITH_ACTION = 3
    AFTERWARDS = 4


class _Term:
    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    @cached_property
    def known(self) -> Known:
        return max([child.known for child in self.children], default=Known.ALWAYS)

    @property
    def is_condition(self) -> bool:
        return isinstance(self, Compare | Missing | Not | AllOf | AnyOf)

    @cached_property
    def is_whole(self) -> bool:
        """Whether this is a whole number by its type, so that float32 holds it exactly."""
        return False

    @cached_property
    def is_rounded(self) -> bool:
        """Whether working this out adds rounding to that of its inputs."""
        return any(child.is_rounded for child in self.children if not child.is_condition)


@dataclass(frozen=True, eq=False)
class Shared(_Term, Generic[T_co]):
    value: T_co
    name: str | None = None

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.value,)

    @property
    def is_condition(self) -> bool:
        return self.value.is_condition

    @cached_property
    def is_whole(self) -> bool:
        return self.value.is_whole


@dataclass(frozen=True, eq=False, kw_only=True)
class Band(Shared["Number"]):
    """Advice that any value between two ends follows. As a number, it is their middle."""

    low: Number
    high: Number


@dataclass(frozen=True, eq=False)
class Constant(_Term):
    """NaN stands for no value, as for a key that a table lacks."""

    value: np.float32
    written: Fraction | None = None
    """Before rounding, so that constants fold as decimals do."""

    @cached_property
    def exact(self) -> np.float64:
        return np.float64(self.value if self.written is None else self.written)

    @cached_property
    def is_whole(self) -> bool:
        return not self.value % 1 > 0 and self.written in {None, float(self.value)}


@dataclass(frozen=True, eq=False)
class Param(_Term):
    """A `param` that may be given another value. Elsewhere it is folded into a `Constant`."""

    name: str
    value: float


@dataclass(frozen=True, eq=False)
class Variable(_Term):
    """A column: a state, `next(STATE)`, an outcome, `action` or a component of the action."""

    feature: Feature
    when: Known = Known.IN_STATE

    @property
    def name(self) -> str:
        return self.feature.name

    @cached_property
    def known(self) -> Known:
        return self.when

    @cached_property
    def is_whole(self) -> bool:
        return self.feature.kind != "real"


@dataclass(frozen=True, eq=False)
class Input(Variable):
    """A state of the row that is being decided."""


@dataclass(frozen=True, eq=False)
class Next(Variable):
    when: Known = Known.AFTERWARDS

    @property
    def name(self) -> str:
        return f"next({self.feature.name})"


@dataclass(frozen=True, eq=False)
class Raw(Variable):
    """A `column` of the log."""

    when: Known = Known.FROM_HISTORY

    @property
    def name(self) -> str:
        return raw_name(self.feature)


def raw_name(column: Feature) -> str:
    """Apart from its own name, under which a reward reads it as an outcome."""
    return f"column {column.name}"


@dataclass(frozen=True, eq=False)
class Recalled(_Term):
    """A function of the clock or of earlier rows. To the row that reads it, it is a column."""

    name: str
    function: Function
    operand: Node | None
    ahead: bool = False
    """Whether it is read on the next row."""

    @cached_property
    def known(self) -> Known:
        return Known.AFTERWARDS if self.ahead else Known.FROM_HISTORY

    @cached_property
    def is_whole(self) -> bool:
        return self.function.is_whole([self.operand is not None and self.operand.is_whole])


class Reach(NamedTuple):
    """How far a window runs from its decision."""

    length: float
    """In minutes, or in steps."""
    in_steps: bool
    is_forward: bool


@dataclass(frozen=True, eq=False)
class Window(Recalled):
    """A function of the rows within reach. Its operand has no value on those that do not count."""

    operand: Number
    _: KW_ONLY
    value: Number
    where: Condition
    reach: Reach
    is_exclusive: bool = False
    """Whether it stops at the next decision, so that a row counts toward one action only."""

    @cached_property
    def known(self) -> Known:
        return Known.AFTERWARDS if self.ahead or self.reach.is_forward else Known.FROM_HISTORY

    @cached_property
    def reads_events(self) -> bool:
        """Whether it runs over every row of a log of events, and not over its decisions."""
        return all(map(is_on_every_row, nodes_in(self.operand)))


def own(trait: str) -> str:
    """The `Param` that says how far one unit's trait lies from its population's mean."""
    return f"own {trait}"


class Prior(NamedTuple):
    """How a trait is spread over the units."""

    name: str
    mean: float
    spread: float
    low: float
    high: float


class Measurement(NamedTuple):
    """What a step tells of the traits: `miss` is only noise where they have their true values."""

    miss: Number
    side: Number
    """1 where the true miss is at least that, -1 where it is at most, and else 0."""
    noise: float | None


@dataclass(frozen=True, eq=False)
class Evidence:
    priors: tuple[Prior, ...]
    measurements: tuple[Measurement, ...]
    sources: Mapping[str, Number]
    """Each column that the measurements read, as the row after that step knows it."""
    params: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Belief(Recalled):
    """The running estimate of one of the traits. Its operand only lists what it remembers."""

    _: KW_ONLY
    evidence: Evidence
    at: int


def is_on_every_row(node: Node) -> bool:
    """Whether the node itself makes sense on a row that is no decision."""
    if isinstance(node, Recalled):
        return node.operand is None
    return isinstance(node, Raw) or not isinstance(node, Variable)


def is_of_later_rows(node: Node) -> bool:
    return isinstance(node, Next) or (isinstance(node, Recalled) and node.known == Known.AFTERWARDS)


@dataclass(frozen=True, eq=False)
class Call(_Term):
    function: Function
    arguments: tuple[Number, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments

    @cached_property
    def is_whole(self) -> bool:
        return self.function.is_whole([argument.is_whole for argument in self.arguments])

    @cached_property
    def is_rounded(self) -> bool:
        inherited = any(argument.is_rounded for argument in self.arguments)
        return not self.is_whole and (inherited or not self.function.is_exact)


@dataclass(frozen=True, eq=False)
class Fold(_Term):
    """`first`, then each step's `+`, `-`, `*` or `/` and operand in turn."""

    first: Number
    steps: tuple[tuple[str, Number], ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.first, *(operand for _, operand in self.steps))

    @cached_property
    def is_whole(self) -> bool:
        return self.first.is_whole and all(op != "/" and n.is_whole for op, n in self.steps)

    @cached_property
    def is_rounded(self) -> bool:
        return not self.is_whole


@dataclass(frozen=True, eq=False)
class Choose(_Term):
    """The value of the first case that holds. Tables, curves and 0-or-1 conditions are this too."""

    cases: tuple[tuple[Condition, Number], ...]
    otherwise: Number

    @property
    def children(self) -> tuple[Node, ...]:
        return (*(node for case in self.cases for node in case), self.otherwise)

    @cached_property
    def is_whole(self) -> bool:
        return self.otherwise.is_whole and all(value.is_whole for _, value in self.cases)


Number = Constant | Param | Variable | Recalled | Call | Fold | Choose | Shared["Number"]


@dataclass(frozen=True, eq=False)
class Compare(_Term):
    """A lone constant stands on the right."""

    operator: str
    left: Number
    right: Number
    tolerant: bool = field(init=False)
    """Whether sides that differ by no more than their rounding are equal."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "tolerant", self.left.is_rounded or self.right.is_rounded)

    @property
    def children(self) -> tuple[Node, ...]:
        return self.left, self.right

    @cached_property
    def is_threshold(self) -> bool:
        """Whether the right side is a plain number."""
        return isinstance(self.right, Constant) and self.right is not NO_VALUE


@dataclass(frozen=True, eq=False)
class Missing(_Term):
    """Whether the operand has no value. This is never unknown itself."""

    operand: Number

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False)
class Not(_Term):
    operand: Condition

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.operand,)


@dataclass(frozen=True, eq=False)
class AllOf(_Term):
    """Read from the left until a part is false. True when empty."""

    parts: tuple[Condition, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.parts


@dataclass(frozen=True, eq=False)
class AnyOf(_Term):
    """Read from the left until a part is true. False when empty."""

    parts: tuple[Condition, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.parts


Condition = Compare | Missing | Not | AllOf | AnyOf | Shared["Condition"]
Node = Number | Condition

ZERO, ONE, NO_VALUE = (Constant(np.float32(value)) for value in (0, 1, np.nan))


def counted(condition: Condition) -> Number:
    """1 where it holds, and else 0."""
    return Choose(((condition, ONE),), ZERO)


def ends_of(node: Number) -> tuple[Number, Number]:
    return (node.low, node.high) if isinstance(node, Band) else (node, node)


def is_count(node: Node) -> bool:
    """Whether it is what `counted` gives."""
    return (
        isinstance(node, Choose) and node.otherwise is ZERO and [n for _, n in node.cases] == [ONE]
    )


def nodes_in(*roots: Node, through_memory: bool = False) -> Iterator[Node]:
    """The roots and every node below them, once each."""
    pending, seen = list(roots), set()
    while pending:
        if (node := pending.pop()) in seen:
            continue
        seen.add(node)
        yield node
        pending += node.children
        if through_memory and isinstance(node, Recalled) and node.operand:
            pending.append(node.operand)


def fold_up(node: Node, combine: Callable[[Node, list[T]], T], done: dict[Node, T]) -> T:
    """`combine` of each node and its children's results, from the leaves up. `done` keeps them."""
    if node not in done:
        done[node] = combine(node, [fold_up(child, combine, done) for child in node.children])
    return done[node]


def reads(node: Node) -> frozenset[str]:
    """The columns that it takes."""
    return frozenset(n.name for n in nodes_in(node) if isinstance(n, Variable | Recalled))


def params_in(node: Node) -> frozenset[str]:
    return frozenset(n.name for n in nodes_in(node) if isinstance(n, Param))


def is_total(root: Node) -> bool:
    """Whether it has a value in every state, as a division by one may not."""
    return not any(
        node is NO_VALUE
        or (isinstance(node, Call) and node.function.undefined)
        or (isinstance(node, Fold) and any(s == "/" and by.known for s, by in node.steps))
        for node in nodes_in(root)
    )
