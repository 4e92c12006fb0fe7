"""All that a rule may read, as numbered columns: states, `let`s, and the expert's own rules."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from exid_rules.backends.batch import Frame
from exid_rules.core.arrays import Floats
from exid_rules.runtime.policy import Policy, served
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics import terms as t
from exid_rules.semantics.absence import Absence
from exid_rules.semantics.expressions import Expressions
from exid_rules.semantics.implied_states import with_implied_states
from exid_rules.semantics.numbers import plain_step
from exid_rules.semantics.program import Rule, arms_in
from exid_rules.semantics.schema import Feature
from exid_rules.syntax import nodes as syntax
from exid_rules.syntax.diagnostics import Report

# The first column is the constant 1.
ONE = 0
# A threshold is a multiple of a step, and a column's spread is at least this many steps.
_STEPS_IN_SPREAD = 6
# A sum that the expert never wrote may well mix units. It is as hard to read as this many names.
_STRANGE_SUM = 8


@dataclass(frozen=True, eq=False)
class Column:
    text: str
    read: Callable[[Frame], Any]
    """NaN where it is missing."""
    opposite: str | None = None
    """For one that is yes or no: how to say no."""
    is_whole: bool = False
    names: int = 1
    """How many a reader must look up."""
    is_state: bool = False
    may_lack: bool = False


class OwnRules(NamedTuple):
    """One top-level statement of the expert's advice."""

    position: int
    size: int
    matches: int
    advises: tuple[int, ...]
    """The columns that say where it matches, and what it advises: NaN for `usual`."""


class Vocabulary:
    def __init__(self, rules: RuleSet, logged: Floats, keeps_own: bool) -> None:
        """`keeps_own` says that no rule of the expert's may be dropped."""
        self.keeps_own = keeps_own
        self.rules, self._logged, self._absence = rules, logged, Absence(rules.schema)
        self.columns = [Column("1", lambda _: 1)]
        self._steps: dict[int, float] = {}
        states = (c for feature in rules.schema.features for c in self._of_state(feature))
        self.tested = [*map(self._added, (*self._of_lets(), *states))]
        # One rule may guard the division in another, and a new list might not.
        is_offered = keeps_own or all(map(t.is_total, rules.program.deciding_nodes))
        self.own = [*map(self._own, range(len(rules.program.tree)))] if is_offered else []

    def _added(self, column: Column) -> int:
        self.columns.append(column)
        return len(self.columns) - 1

    def values(self, states: Floats, wanted: Iterable[int]) -> Floats:
        """(wanted, states)"""
        frame, columns = Frame(states), [self.columns[at] for at in wanted]
        values = np.empty((len(columns), len(states)), np.float32)
        with np.errstate(all="ignore"):
            for row, column in zip(values, columns, strict=True):
                row[:] = column.read(frame)
        return values

    def step(self, at: int) -> float:
        """What this column's thresholds are multiples of."""
        if at not in self._steps:
            values = self.values(self._logged, [at])[0]
            self._steps[at] = max(step_for(values), self.columns[at].is_whole)
        return self._steps[at]

    def joined(self, first: int, sign: str, second: int) -> int:
        """The sum or the difference of two columns."""
        a, b = self.columns[first], self.columns[second]
        text, join = f"{a.text} {sign} {b.text}", np.add if sign == "+" else np.subtract
        if known := [at for at, column in enumerate(self.columns) if column.text == text]:
            return known[0]
        is_whole, may_lack = a.is_whole and b.is_whole, a.may_lack or b.may_lack
        names = 2 if any({a.text, b.text} <= each for each in self._sums) else _STRANGE_SUM

        def read(frame: Frame) -> Any:
            return join(a.read(frame), b.read(frame))

        return self._added(Column(text, read, None, is_whole, names, False, may_lack))

    @cached_property
    def _sums(self) -> list[set[str]]:
        """The names that the expert adds up somewhere, which shows that they share a unit."""
        return [
            {each.text for each in node.operands if isinstance(each, syntax.Name)}
            for node in syntax.walk(*self.rules.program.syntax.statements)
            if isinstance(node, syntax.Arithmetic) and node.operators[0] in "+-"
        ]

    def _column(self, text: str, node: Any, opposite: str | None = None) -> Column:
        number, unknowns = t.counted(node) if opposite else node, self._absence.unknowns(node)

        def read(frame: Frame) -> Any:
            values = frame.number(number)
            return (
                np.where(frame.truth(t.AnyOf(unknowns))[0], np.nan, values) if unknowns else values
            )

        is_state = isinstance(node, t.Input)
        return Column(text, read, opposite, number.is_whole, 1, is_state, bool(unknowns))

    def _of_state(self, feature: Feature) -> Iterator[Column]:
        name, node = feature.name, t.Input(feature)
        for label in feature.categories:
            test = t.Compare("==", node, t.Constant(np.float32(label.code)))
            yield self._column(f"{name} == {label.name}", test, f"{name} != {label.name}")
        if feature.kind == "flag":
            no = f"{feature.absence_of} is not missing" if feature.absence_of else f"not {name}"
            yield self._column(name, t.Compare("==", node, t.ONE), no)
        elif feature.kind != "category":
            yield self._column(name, node)

    def _of_lets(self) -> Iterator[Column]:
        """Those that are known at the decision, and have a value in every state."""
        program = self.rules.program
        file = with_implied_states(program.syntax, Report(program.source))
        for let in file.of_kind(syntax.Let):
            report, name = Report(program.source), let.name.text
            node = Expressions(file, program.schema, report).value(let.name)
            if isinstance(node, t.Shared) and node.known == t.Known.IN_STATE and t.is_total(node):
                yield self._column(name, node, f"not {name}" if node.is_condition else None)

    def _own(self, position: int) -> OwnRules:
        branch, text = self.rules.program.tree[position], f"statement {position}"
        policy = Policy(RuleSet(replace(self.rules.program, tree=(branch,)), verified=True))

        def matches(frame: Frame) -> Any:
            return policy.rules.evaluator.trace(frame.states).matched != 0

        def advises(component: int, frame: Frame) -> Any:
            actions, defers = served(policy, frame.states)
            return np.where(defers, np.nan, actions.reshape(len(defers), -1)[:, component])

        size = sum(isinstance(arm.body, Rule) for arm in arms_in((branch,)))
        parts = range(len(self.rules.space.variables))
        advice = tuple(self._added(Column(text, partial(advises, at))) for at in parts)
        return OwnRules(position, size, self._added(Column(text, matches)), advice)


def step_for(values: Floats) -> float:
    """A round step, fine enough for the bulk of these values however long their tails."""
    if not len(known := values[np.isfinite(values)].astype(float)) or not np.ptp(known):
        return 1.0
    spread, bulk = known.std(), np.ptp(np.quantile(known, [0.15, 0.85]))
    return plain_step(min(spread, bulk or spread) / _STEPS_IN_SPREAD)
