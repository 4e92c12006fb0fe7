"""`ActionSpace`: all that differs between named and numeric actions.

A batch of named actions is (n,) positions among the declared ones, and a batch of numeric actions
is (n, components) values. So it is in a `Log`.
"""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.core.errors import listing
from exid_rules.semantics.listed import STEP_ROUNDING, Stairs
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.schema import Feature, Schema
from exid_rules.semantics.ties import Ties

Actions = NDArray[Any]
# Components by name, each with a value for every state.
Knots = Sequence[tuple[str, NDArray[Any]]]

# The advice that leaves a case to today's practice.
USUAL = "usual"

# With no step, advice of a single value is followed within this share of the range.
FOLLOWED_WITHIN = 0.01


@dataclass(frozen=True)
class Decision:
    """What the rules say about each of `n` states."""

    covered: Mask
    """(n,): whether a rule advises something that the limits allow."""
    actions: NDArray[Any]
    """(n, actions) bool: the advice. For numeric actions, (n, components) float, NaN if unset."""
    line: Ints
    """(n,): the deciding rule's line, or 0. One that says `usual` decides, and covers nothing."""
    rule: Ints
    """(n,): the deciding rule's place in reading order, from 1, or 0."""
    forbidden: Mask
    """(n, actions): what the limits forbid."""
    low: Floats
    """(n, components): the least that the range and the limits allow."""
    high: Floats
    """(n, components): the most that they allow."""
    least: Floats
    """(n, components): the low end of an advised band, within the limits; else the advice."""
    most: Floats
    """(n, components): its high end."""
    floor: Floats
    """(n, components): `low`, before it is raised to a step. A log's values need not be on one."""
    ceiling: Floats
    """(n, components): `high`, before it is lowered to a step."""
    room: Doubles
    """(n, ties): the most that each sum of components may come to, within `low` and `high`."""
    ties: Ties | None

    @property
    def usual(self) -> Mask:
        """(n,): where the deciding rule says `usual`."""
        return (self.rule != 0) & ~self.covered

    def excludes(self, actions: Actions) -> Mask:
        """Where the limits rule out these positions, or these (n, components) values."""
        if self.low.shape[1]:
            is_past = np.any((actions < self.floor) | (actions > self.ceiling), axis=1)
            return is_past | self.breaks_ties(actions)
        return self.forbidden[np.arange(len(actions)), actions.astype(int)]

    def breaks_ties(self, actions: Actions) -> Mask:
        if self.ties is None:
            return np.zeros(len(actions), bool)
        return np.any(self.ties.broken(actions, self.room), axis=1)

    @property
    def is_tied(self) -> Mask:
        """(n, ties): whether each applies."""
        return self.room < (self.ties.unbound if self.ties else 0)

    def take(self, rows: Ints) -> "Decision":
        *arrays, ties = vars(self).values()
        return Decision(*(array.take(rows, axis=0) for array in arrays), ties)  # type: ignore[call-arg]


class Move(NamedTuple):
    """One way in which one batch of actions differs from another."""

    text: str
    rows: Mask
    by: float | None = None
    """For a number, how far on average."""


class ActionSpace(ABC):
    is_numeric: bool
    names: list[str]
    """Of the actions, or of the components: the columns of `Decision.actions` and of `encode`."""
    variables: tuple[Feature, ...]
    """What an expression calls the action: `action`, or each component."""

    @staticmethod
    def of(schema: Schema) -> "ActionSpace":
        return NumericActions(schema) if schema.components else NamedActions(schema)

    def allows(self, decision: Decision, actions: Actions) -> Mask:
        return ~decision.excludes(actions)

    def of_codes(self, coded: NDArray[Any]) -> Actions:
        """The inverse of `coded`."""
        return self.of_columns([*coded.reshape(len(coded), len(self.variables)).T])

    def is_like(self, other: "ActionSpace") -> bool:
        """Whether the actions of the two can be matched by name."""
        ours, theirs = ({variable.name for variable in each.variables} for each in (self, other))
        return type(self) is type(other) and ours == theirs

    @abstractmethod
    def moves(self, actions: Actions, other: "ActionSpace", later: Actions) -> Iterator[Move]:
        """Each way in which `later`, which are those of a like space, do not agree with ours."""

    @abstractmethod
    def limited(self, advice: NDArray[Any], decision: Decision) -> NDArray[Any]:
        """What the limits leave of advice that is shaped as `Decision.actions`."""

    @abstractmethod
    def refused(self, advice: NDArray[Any], decision: Decision) -> NDArray[Any]:
        """What to name of such advice, where the limits change it."""

    @abstractmethod
    def show_action(self, action: Any) -> str:
        """One entry of a batch, as it would stand after `->`."""

    @abstractmethod
    def nearest(self, decision: Decision, actions: Actions) -> Actions:
        """The closest that the limits, the range and the step allow."""

    @abstractmethod
    def sample(self, decision: Decision, rng: np.random.Generator) -> Actions:
        """Uniformly among what is allowed. A draw that breaks a tie moves to the nearest point."""

    @abstractmethod
    def agree(self, first: Actions, second: Actions) -> Mask:
        """Whether the one would follow the other as advice."""

    @abstractmethod
    def follows(self, decision: Decision, actions: Actions) -> Mask:
        """Where there is advice, and these actions follow it."""

    @abstractmethod
    def encode(self, actions: Actions) -> Floats:
        """(n, names): one-hot, or with each range running from -1 to 1."""

    @abstractmethod
    def encode_advice(self, decision: Decision) -> Floats:
        """As `encode`, with 0 where nothing is advised."""

    @abstractmethod
    def decode(self, decision: Decision, scores: Floats) -> Actions:
        """The allowed action that is closest to these (n, names) scores."""

    @abstractmethod
    def candidates(self, most: int) -> Actions:
        """Every action, or if there are over `most`, a grid with at least each range's ends."""

    @abstractmethod
    def alternatives(
        self, decision: Decision, own: Actions, varied: Container[str], most: int, knots: Knots
    ) -> tuple[Actions, Mask]:
        """(n, options, ...) for each state, with its `own` among them, and which are allowed.

        Components keep their own values, unless they are `varied`: over a grid, and to each knot.
        """

    @abstractmethod
    def columns(self, actions: Actions) -> dict[str, NDArray[Any]]:
        """By variable, as expressions read them: a name's code, or each component's value."""

    @abstractmethod
    def coded(self, actions: Actions) -> NDArray[Any]:
        """As a policy returns them and an archive holds them: each name's code, or the values."""

    @abstractmethod
    def of_columns(self, columns: Sequence[NDArray[Any]]) -> Actions:
        """The inverse of `columns`, from each variable's values in turn."""

    @abstractmethod
    def cells(self, actions: Actions) -> dict[str, list[Any]]:
        """By variable, for people: names, or numbers in their shortest form."""

    @abstractmethod
    def blocks(self, decision: Decision) -> list[NDArray[Any]]:
        """(n, names) blocks that together are all that a decision says."""

    @abstractmethod
    def show_limits(self, decision: Decision, row: int) -> str:
        """What one row's limits leave, in words."""

    @abstractmethod
    def show(self, advice: NDArray[Any]) -> str:
        """One row of `Decision.actions`, as it would stand after `->`."""


class NamedActions(ActionSpace):
    is_numeric = False

    def __init__(self, schema: Schema) -> None:
        self.names = [label.name for label in schema.actions]
        self.codes = np.array([label.code for label in schema.actions], np.int64)
        self.variables = (Feature("action", "category", 0, "action", categories=schema.actions),)

    def moves(self, actions: Actions, other: ActionSpace, later: Actions) -> Iterator[Move]:
        for pair in np.unique(actions * len(other.names) + later).tolist():
            old, new = divmod(pair, len(other.names))
            if self.names[old] != other.names[new]:
                text = f"from {self.names[old]} to {other.names[new]}"
                yield Move(text, (actions == old) & (later == new))

    def limited(self, advice: NDArray[Any], decision: Decision) -> NDArray[Any]:
        return advice & ~decision.forbidden

    def refused(self, advice: NDArray[Any], decision: Decision) -> NDArray[Any]:
        return advice & decision.forbidden

    def show_action(self, action: Any) -> str:
        return self.names[int(action)]

    def nearest(self, decision: Decision, actions: Actions) -> Actions:
        gaps = np.abs(np.arange(len(self.names)) - actions[:, None])
        return self.decode(decision, -gaps.astype(np.float32))

    def sample(self, decision: Decision, rng: np.random.Generator) -> Actions:
        return self.decode(decision, rng.random(decision.forbidden.shape, np.float32))

    def agree(self, first: Actions, second: Actions) -> Mask:
        return np.equal(first, second)

    def follows(self, decision: Decision, actions: Actions) -> Mask:
        return decision.actions[np.arange(len(actions)), actions.astype(int)]

    def encode(self, actions: Actions) -> Floats:
        return np.eye(len(self.names), dtype=np.float32)[actions.astype(int)]

    def encode_advice(self, decision: Decision) -> Floats:
        return decision.actions.astype(np.float32)

    def decode(self, decision: Decision, scores: Floats) -> Actions:
        return np.where(decision.forbidden, -np.inf, scores).argmax(axis=1)

    def candidates(self, most: int) -> Actions:
        return np.arange(len(self.names))

    def alternatives(
        self, decision: Decision, own: Actions, varied: Container[str], most: int, knots: Knots
    ) -> tuple[Actions, Mask]:
        return np.broadcast_to(self.candidates(most), decision.forbidden.shape), ~decision.forbidden

    def columns(self, actions: Actions) -> dict[str, NDArray[Any]]:
        return {"action": self.codes[actions.astype(int)].astype(np.float32)}

    def coded(self, actions: Actions) -> NDArray[Any]:
        return self.codes.take(actions.astype(int, copy=False))

    def of_columns(self, columns: Sequence[NDArray[Any]]) -> Actions:
        positions = np.zeros(len(columns[0]), kind := np.min_scalar_type(len(self.codes)))
        for position, code in enumerate(self.codes[1:], 1):
            positions += kind.type(position) * (columns[0] == code)
        return positions.astype(np.int64)

    def cells(self, actions: Actions) -> dict[str, list[Any]]:
        return {"action": [self.names[at] for at in actions.tolist()]}

    def blocks(self, decision: Decision) -> list[NDArray[Any]]:
        return [decision.actions, decision.forbidden]

    def show_limits(self, decision: Decision, row: int) -> str:
        forbidden = [self.names[at] for at in np.flatnonzero(decision.forbidden[row])]
        return f"forbids {listing(forbidden) or 'nothing'}"

    def show(self, advice: NDArray[Any]) -> str:
        return " or ".join(self.names[at] for at in np.flatnonzero(advice)) or "uncovered"


class NumericActions(ActionSpace):
    is_numeric = True

    def __init__(self, schema: Schema) -> None:
        parts, self._schema = schema.components, schema
        self.names = [part.name for part in parts]
        self.variables = tuple(
            Feature(
                c.name,
                "integer" if c.whole else "real",
                at,
                c.column or c.name,
                c.range,
                values=c.values,
            )
            for at, c in enumerate(parts)
        )
        self.steps = np.array([part.stride for part in parts], float)
        """1 for a whole number with no `step`, and 0 for a list, or where any value will do."""
        self.lists = {at: part.values for at, part in enumerate(parts) if part.values}
        self.is_stepped = bool(self.steps.any() or self.lists)
        self.gaps = np.array([max(np.diff(c.values), default=c.stride) for c in parts], float)
        """The widest between two neighbouring values."""
        self._stairs = {
            way: [(at, Stairs.onto(values, way)) for at, values in self.lists.items()]
            for way in (-1, 0, 1)
        }
        self.rounding = np.array([STEP_ROUNDING if part.step else 0.0 for part in parts])
        low, high = np.array([part.range for part in parts], np.float32).T
        self.widths = np.where(high > low, high.astype(float) - low, 1)
        self.low, self.high = self.raised(low), self.lowered(high)
        """The ends of each range that are multiples of its step."""
        least = np.array([part.least_gap for part in parts])
        self._tolerance = np.where(least, least / 2, FOLLOWED_WITHIN * self.widths)
        self._room = np.maximum(np.abs(low), np.abs(high)) * STEP_ROUNDING

    def _on_steps(self, values: NDArray[Any], whole: np.ufunc, nudge: int = 0) -> Floats:
        if not self.is_stepped:
            return values.astype(np.float32, copy=False)
        counts = values / np.where(self.steps, self.steps, 1)
        if nudge and self.rounding.any():
            counts = counts * (1 + nudge * np.sign(counts) * self.rounding)
        moved = np.where(self.steps, whole(counts) * self.steps, values).astype(np.float32)
        for at, stairs in self._stairs[-nudge]:
            moved[..., at] = stairs(moved[..., at])
        return moved

    def rounded(self, values: NDArray[Any]) -> Floats:
        """To the nearest value. A half goes to the even multiple, or in a list, to the lower."""
        return self._on_steps(values, np.rint)

    def raised(self, values: NDArray[Any]) -> Floats:
        return self._on_steps(values, np.ceil, -1)

    def lowered(self, values: NDArray[Any]) -> Floats:
        return self._on_steps(values, np.floor, 1)

    def nearest(self, decision: Decision, actions: Actions) -> Actions:
        return self._untied(
            decision, self.rounded(actions).clip(decision.low, decision.high), actions
        )

    def _untied(
        self, decision: Decision, values: Floats, target: Actions, held: Mask | None = None
    ) -> Floats:
        """Where `values` break a tie, the allowed point nearest to `target`. If the others can make
        room, components that are `held` stay as they are."""
        if (ties := decision.ties) is None:
            return values
        low, high, values = decision.low, decision.high, values.copy()
        rows = np.flatnonzero(decision.breaks_ties(values))
        # The last is what the evaluator has found, in every state that it does not refuse.
        attempts = [(target, low, high), (low, low, high)]
        if held is not None and not held[:, ties.tied].all():
            attempts.insert(0, (target, np.where(held, values, low), np.where(held, values, high)))
        for start, least, most in attempts:
            if len(rows):
                found = ties.moved(start[rows], least[rows], most[rows], decision.room[rows])
                is_found = ~np.isnan(found[:, 0])
                values[rows[is_found, None], ties.tied], rows = found[is_found], rows[~is_found]
        return values

    def completed(self, decision: Decision, advice: NDArray[Any], rest: Floats) -> Floats:
        """Allowed values: the advice, which is on its steps, and `rest` where that is NaN."""
        target = np.where(unset := np.isnan(advice), rest, advice)
        return self._untied(decision, target.clip(decision.low, decision.high), target, ~unset)

    def between(self, decision: Decision, share: Floats | float) -> Floats:
        """The value that lies this share of the way through what is allowed, ties aside."""
        free = decision.low + share * (decision.high.astype(float) - decision.low + self.steps)
        values = self.lowered(free)
        for at, stairs in self._stairs[0]:
            values[:, at] = stairs(free[:, at])
        return values.clip(decision.low, decision.high)

    def sample(self, decision: Decision, rng: np.random.Generator) -> Actions:
        values = self.between(decision, rng.random(decision.low.shape, np.float32))
        return self._untied(decision, values, values)

    def _strays(self, first: Actions, second: Actions) -> Mask:
        return np.abs(first - second) > self._tolerance + self._room

    def agree(self, first: Actions, second: Actions) -> Mask:
        return ~np.any(self._strays(first, second), axis=1)

    def moves(self, actions: Actions, other: ActionSpace, later: Actions) -> Iterator[Move]:
        later = later[:, [other.names.index(name) for name in self.names]]
        strays, steps = self._strays(actions, later), later.astype(float) - actions
        for at, name in enumerate(self.names):
            for word, sign in ("higher", 1), ("lower", -1):
                if (rows := strays[:, at] & (sign * steps[:, at] > 0)).any():
                    yield Move(f"{name} {word}", rows, float(np.abs(steps[rows, at]).mean()))

    def limited(self, advice: NDArray[Any], decision: Decision) -> NDArray[Any]:
        if decision.ties is None:
            return advice.clip(decision.low, decision.high)
        values = self.completed(decision, advice, self.between(decision, 0.5))
        return np.where(np.isnan(advice), advice, values)

    def refused(self, advice: NDArray[Any], decision: Decision) -> NDArray[Any]:
        return advice

    def show_action(self, action: Any) -> str:
        return self.show(action)

    def follows(self, decision: Decision, actions: Actions) -> Mask:
        inside = (actions >= decision.least - self._room) & (actions <= decision.most + self._room)
        is_single = decision.least >= decision.most
        near = is_single & ~self._strays(actions, decision.actions)
        return decision.covered & (inside | near | np.isnan(decision.actions)).all(axis=1)

    def encode(self, actions: Actions) -> Floats:
        return self._schema.to_unit(actions).astype(np.float32, copy=False)

    def encode_advice(self, decision: Decision) -> Floats:
        return np.nan_to_num(self.encode(decision.actions))

    def decode(self, decision: Decision, scores: Floats) -> Actions:
        return self.nearest(decision, self._schema.from_unit(scores))

    def _grid(self, most: int, varied: Mask) -> Actions:
        each = max(2, int(most ** (1 / varied.sum()) + 1e-9))
        highs = np.where(varied, self.high, self.low)
        grid = self.rounded(np.linspace(self.low, highs, each, dtype=float))
        axes = [np.unique(column) for column in grid.T]
        for at, values in self.lists.items():
            axes[at] = np.array(values) if varied[at] and len(values) <= each else axes[at]
        return np.array([*product(*axes)], np.float32)

    def candidates(self, most: int) -> Actions:
        return self._grid(most, np.ones(len(self.names), bool))

    def alternatives(
        self, decision: Decision, own: Actions, varied: Container[str], most: int, knots: Knots
    ) -> tuple[Actions, Mask]:
        names, moves = np.array(self.names), np.array([name in varied for name in self.names])
        # Several components need more points in all, for a few along each.
        points = self._grid(most * 2 ** (moves.sum() - 1), moves)
        wanted = [np.where(moves, point, own) for point in (*points, 0)]
        wanted += [np.where((names == n) & (v == v)[:, None], v[:, None], own) for n, v in knots]
        options = np.stack([own, *(self.nearest(decision, each) for each in wanted)], axis=1)
        return options, np.ones(options.shape[:2], bool)

    def columns(self, actions: Actions) -> dict[str, NDArray[Any]]:
        return dict(zip(self.names, actions.T, strict=True))

    def coded(self, actions: Actions) -> NDArray[Any]:
        return actions

    def of_columns(self, columns: Sequence[NDArray[Any]]) -> Actions:
        return np.stack(columns, axis=1, dtype=np.float32)

    def cells(self, actions: Actions) -> dict[str, list[Any]]:
        return {
            part.name: [(int if part.whole else float)(float(shortest(value))) for value in values]
            for part, values in zip(self._schema.components, actions.T, strict=True)
        }

    def blocks(self, decision: Decision) -> list[NDArray[Any]]:
        return [decision.least, decision.most, decision.low, decision.high]

    def show_limits(self, decision: Decision, row: int) -> str:
        def shown(at: int, low: float, high: float) -> str:
            listed = [
                shortest(v)
                for v in np.array(self.lists.get(at, ()), np.float32)
                if low <= v <= high
            ]
            return f"{{{', '.join(listed)}}}" if listed else f"[{shortest(low)}, {shortest(high)}]"

        ends = enumerate(zip(decision.low[row], decision.high[row], strict=True))
        ranges = (f"{self.names[at]} in {shown(at, low, high)}" for at, (low, high) in ends)
        sums = [
            f"{decision.ties.shown(at)} <= {shortest(decision.room[row, at])}"
            for at in np.flatnonzero(decision.is_tied[row]).tolist()
            if decision.ties
        ]
        return f"allows {listing([*sorted(ranges), *sorted(sums)])}"

    def show(self, advice: NDArray[Any]) -> str:
        pairs = zip(self.names, advice, strict=True)
        text = ", ".join(f"{name} = {shortest(v)}" for name, v in pairs if not np.isnan(v))
        return text or "uncovered"
