"""Evaluates advice and limits on many states at once, in NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from exid_rules.backends.batch import Frame
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask, Reals
from exid_rules.core.decimals import widened
from exid_rules.semantics import program as p
from exid_rules.semantics import terms as t
from exid_rules.semantics.actions import Decision, NumericActions
from exid_rules.syntax.text import Span

__all__ = ["Decision", "Evaluator", "Trace"]

# Rows taken at a time: few enough for their columns and masks to stay in the processor's cache.
_CHUNK = 32_768
# The share of a bound that working it out in doubles may have added.
_NOISE = 1e-14


@dataclass(frozen=True)
class Trace:
    """A decision that may hold rows with no answer, for callers that must not stop at one."""

    decision: Decision
    matched: Ints
    """The first rule that matches, even if the limits then remove its advice."""
    fault_line: Ints
    """The line that had no value, as by dividing by zero, or 0."""
    stuck: Mask
    """Where the limits leave no action."""

    @property
    def sound(self) -> Mask:
        return (self.fault_line == 0) & ~self.stuck


def _padded(actions: int) -> int:
    """NumPy copies rows several times faster when their length is a power of two."""
    return 1 << (actions - 1).bit_length() if 0 < actions <= 32 else actions


def _narrowed(edge: Any, is_upper: bool) -> Any:
    """An action is a float32, and the nearest to a bound may be a number past it."""
    near, way = np.array(edge, np.float32, ndmin=1), -1 if is_upper else 1
    is_past = (edge - widened(near)) * way > np.abs(edge) * _NOISE
    # The neighbour, by its bits, which is several times faster than `nextafter`.
    near.view(np.int32)[:] += is_past * np.where(np.signbit(near), np.int32(-way), np.int32(way))
    return near


class Evaluator:
    def __init__(self, program: p.Program) -> None:
        self.program = program
        self.lines = np.array([0, *(program.line(rule.span) for rule in program.rules)], np.int32)
        count = len(program.schema.actions)
        self._padded_advice = np.zeros((len(self.lines), _padded(count)), bool)
        self.advice = self._padded_advice[:, :count]
        for rule in program.rules:
            self.advice[rule.number, list(rule.advice.actions)] = True
        self._usual = [rule.number for rule in program.usual_rules]

    def trace(self, states: Reals, limits_only: bool = False) -> Trace:
        """`states` must have been through `as_states`."""
        rows = _Rows.blank(self.program, len(states))
        with np.errstate(all="ignore"):
            for start in range(0, len(states), _CHUNK):
                part = slice(start, start + _CHUNK)
                chunk = rows if len(states) <= _CHUNK else rows[part]
                reading = _Walk(self.program, Frame(states[part]), chunk)
                reading.apply_limits()
                if not limits_only:
                    reading.descend(self.program.tree, reading.undecided)
                self._conclude(chunk)
        covered = rows.rule != 0
        if self._usual:
            covered &= ~np.isin(rows.rule, self._usual)
        return Trace(self._decision(rows, covered), rows.matched, rows.fault_line, rows.stuck)

    def _decision(self, rows: "_Rows", covered: Mask) -> Decision:
        return Decision(
            covered,
            rows.values if self.program.schema.components else rows.advised,
            rows.line,
            rows.rule,
            rows.forbidden,
            rows.low,
            rows.high,
            rows.least,
            rows.most,
            rows.floor,
            rows.ceiling,
            rows.room,
            self.program.tying,
        )

    def _conclude(self, rows: "_Rows") -> None:
        """Put the matched rules' advice through the limits."""
        rows.rule[:] = rows.matched
        numbers = rows.matched.astype(np.intp)
        # Any mode but the default lets `take` write straight into its output.
        self.lines.take(numbers, out=rows.line, mode="clip")
        self._padded_advice.take(numbers, axis=0, out=rows.padded_advice, mode="clip")
        if self.program.bans:
            rows.advised[rows.forbidden] = False
            removed = ~rows.advised.any(axis=1)
            if self._usual:
                removed &= ~np.isin(numbers, self._usual)
            rows.rule[removed] = rows.line[removed] = 0
            rows.forbidden.all(axis=1, out=rows.stuck)
        if isinstance(space := self.program.space, NumericActions):
            if space.is_stepped:
                low, high = space.raised(rows.low), space.lowered(rows.high)
                np.minimum(rows.low, low, out=rows.floor)
                np.maximum(rows.high, high, out=rows.ceiling)
                rows.low[:], rows.high[:] = low, high
                rows.values[:] = space.rounded(rows.values)
            (rows.low > rows.high).any(axis=1, out=rows.stuck)
            if self.program.ties:
                self._untie(rows)
            rows.values.clip(rows.low, rows.high, out=rows.values)
            if self.program.has_bands:
                np.fmin(rows.least.clip(rows.low, rows.high), rows.values, out=rows.least)
                np.fmax(rows.most.clip(rows.low, rows.high), rows.values, out=rows.most)

    def _untie(self, rows: "_Rows") -> None:
        decision = self._decision(rows, rows.rule != 0)
        assert decision.ties
        if len(own := np.flatnonzero(decision.breaks_ties(rows.low))):
            found = decision.ties.moved(
                rows.low[own], rows.low[own], rows.high[own], rows.room[own]
            )
            rows.stuck[own] |= np.isnan(found[:, 0])
        if decision.covered.any():
            own = np.flatnonzero(decision.covered)
            rows.values[own] = self.program.space.limited(rows.values[own], decision.take(own))

    def endings(self, states: Reals) -> tuple[Mask, Ints]:
        """Where an `ends if` line on states alone holds, and the line that had no value, or 0."""
        rows = _Rows.blank(self.program, len(states))
        reading = _Walk(self.program, Frame(states), rows)
        going = reading.undecided
        with np.errstate(all="ignore"):
            for condition, span in self.program.state_endings:
                going = going & ~reading.where(condition, going, span)
        return ~going, rows.fault_line


@dataclass(frozen=True)
class _Rows:
    """The results, which each chunk fills in through a view."""

    matched: Ints
    rule: Ints
    line: Ints
    fault_line: Ints
    stuck: Mask
    padded_advice: Mask
    forbidden: Mask
    values: Floats
    low: Floats
    high: Floats
    least: Floats
    most: Floats
    floor: Floats
    ceiling: Floats
    room: Doubles

    @classmethod
    def blank(cls, program: p.Program, count: int) -> "_Rows":
        values, low, high = np.empty((3, count, len(program.schema.components)), np.float32)
        for at, component in enumerate(program.schema.components):
            values[:, at], (low[:, at], high[:, at]) = np.nan, component.range
        least, most = (values.copy(), values.copy()) if program.has_bands else (values, values)
        has_steps = any(part.least_gap for part in program.schema.components)
        floor, ceiling = (low.copy(), high.copy()) if has_steps else (low, high)
        # The narrowest signed type is the fastest to add to.
        number_type = np.min_scalar_type(-len(program.rules) - 2)
        return cls(
            np.zeros(count, number_type),
            np.empty(count, number_type),
            np.empty(count, np.int32),
            np.zeros(count, np.int32),
            np.zeros(count, bool),
            np.empty((count, _padded(len(program.schema.actions))), bool),
            np.zeros((count, len(program.schema.actions)), bool),
            values,
            low,
            high,
            least,
            most,
            floor,
            ceiling,
            np.tile(program.tying.unbound, (count, 1)) if program.tying else np.empty((count, 0)),
        )

    @property
    def advised(self) -> Mask:
        return self.padded_advice[:, : self.forbidden.shape[1]]

    def __getitem__(self, part: slice) -> "_Rows":
        return _Rows(*(array[part] for array in vars(self).values()))


class _Walk:
    """One pass through the program for one chunk of states."""

    def __init__(self, program: p.Program, frame: Frame, rows: _Rows) -> None:
        self.program = program
        self.frame = frame
        self.rows = rows
        self.undecided: Mask = np.ones(len(frame.states), bool)

    def blame(self, faulty: Mask, span: Span) -> None:
        self.rows.fault_line[faulty & (self.rows.fault_line == 0)] = self.program.line(span)

    def where(self, condition: t.Condition, reached: Mask, span: Span) -> Mask:
        holds, faulty = self.frame.truth(condition)
        if faulty is not None:
            self.blame(faulty & reached, span)
        return holds & reached

    def amount(self, node: t.Number, reached: Mask, span: Span) -> Any:
        values = self.frame.number(node)
        self.blame(np.isnan(values) & reached, span)
        return values

    def apply_limits(self) -> None:
        for ban in self.program.bans:
            binds = self.where(ban.condition, self.undecided, ban.span)
            for action in ban.actions:
                self.rows.forbidden[:, action] |= binds
        for bound in self.program.bounds:
            binds = self.where(bound.condition, self.undecided, bound.span)
            edge = (self.rows.high if bound.is_upper else self.rows.low)[:, bound.component]
            tighten = np.minimum if bound.is_upper else np.maximum
            amount = self.amount(bound.value, binds, bound.span)
            part = self.program.schema.components[bound.component]
            if (part.step or part.values) and bound.value.is_rounded:
                # A bound that only rounding puts short of a step must not cost the whole step.
                error = np.fmax(self.frame.rounding().error(bound.value), 0)
                amount = amount + error if bound.is_upper else amount - error
            elif self.frame.is_fine:
                amount = _narrowed(amount, bound.is_upper)
            tighten(edge, amount, out=edge, where=binds)
        for tie in self.program.ties:
            assert self.program.tying
            binds = self.where(tie.condition, self.undecided, tie.span)
            room = self.rows.room[:, self.program.tying.lines.index(tie.weights)]
            amount = self.amount(tie.value, binds, tie.span)
            if tie.value.is_rounded:
                amount = amount + np.fmax(self.frame.rounding().error(tie.value), 0)
            np.fmin(room, amount, out=room, where=binds)

    def descend(self, tree: p.Tree, inside: Mask) -> None:
        for branch in tree:
            reached = inside & self.undecided
            if not np.count_nonzero(reached):
                return
            for arm in branch:
                taken = self.where(arm.condition, reached, arm.span) if arm.condition else reached
                if isinstance(arm.body, p.Rule):
                    self.settle(arm.body, taken)
                else:
                    self.descend(arm.body, taken)
                if arm is not branch[-1]:
                    reached = reached ^ taken

    def settle(self, rule: p.Rule, taken: Mask) -> None:
        matched = self.rows.matched
        # Adding is many times faster than assigning through a mask, and each row is taken once.
        matched += taken.view(np.int8) * matched.dtype.type(rule.number)
        self.undecided = self.undecided ^ taken
        for component, node in rule.advice.settings:
            only_if = rule.advice.only_if.get(component)
            given = self.where(only_if, taken, rule.span) if only_if else taken
            values = self.amount(node, given, rule.span)
            np.copyto(self.rows.values[:, component], values, where=given)
            if isinstance(node, t.Band):
                ends = self.frame.number(node.low), self.frame.number(node.high)
                np.copyto(self.rows.least[:, component], np.minimum(*ends), where=given)
                np.copyto(self.rows.most[:, component], np.maximum(*ends), where=given)
