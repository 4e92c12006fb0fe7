"""`World`: what follows a decision, for many rows at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.history import advance, recalled
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_trainer.model.basis import Columns, Inputs
from exid_trainer.model.mechanisms import Base, Exact, Law, Params, Partly, Source
from exid_trainer.model.variables import (
    ENDING,
    REWARD,
    Observed,
    decision_columns,
    moving,
    next_of,
    state_columns,
)

# In the world that judges: pairs of opposite members, which differ by what the log leaves in doubt.
# The further pairs are twins of the first, but for what they make of untried decisions.
DRAWS, TWINS = 12, 4
_CHUNK = 512
CHARGE = "the charge"
# Each is a price, and what it is paid on.
Charges = Sequence[tuple[float, Source]]


class Step(NamedTuple):
    following: Floats
    carried: Doubles
    rewards: Floats
    ended: Mask
    columns: Columns
    """Every variable of the step, for measures."""


@dataclass(frozen=True, eq=False)
class World:
    """Rows are shared among its members, in equal runs. It says what happens, and is no more
    cautious than hopeful."""

    observed: Observed
    order: Sequence[str]
    laws: Mapping[str, Law]
    exogenous: frozenset[str]
    fitted: Mapping[str, Floats]
    """Each fitted `param`, by member."""
    rows: Mask
    """The logged rows that it was fitted to."""
    streams: Ints
    """For each member, the stream of luck that it meets. Opposite members share one."""
    originals: Ints
    """For each member, the one that it is a twin of, or itself. Their rows must correspond."""

    hidden: Sequence[str] = ()
    """The causes that only the model knows, in the order in which a run carries them."""
    charges: Charges = ()
    """Prices, each on what a step's reward is lowered by, as in a search under promises."""

    @cached_property
    def carried(self) -> Doubles:
        """For each logged row: the log's own memory, and then `hidden`."""
        observed = self.observed
        return np.column_stack([observed.dataset.log.carried, *(observed[n] for n in self.hidden)])

    @property
    def members(self) -> int:
        return len(self.streams)

    def params(self, count: int) -> Params:
        return {name: values.repeat(count // self.members) for name, values in self.fitted.items()}

    def step(
        self,
        states: Floats,
        carried: Doubles,
        actions: NDArray[Any],
        luck: Floats,
        replayed: Ints | None = None,
    ) -> Step:
        """`carried` is as `World.carried`, and `luck` is (laws, rows).

        `replayed` is the logged row that each stands for, or -1. There what is exogenous is as
        logged. Its luck would give the same, but for rounding that can grow from step to step.
        """
        schema, program, count = self.observed.schema, self.observed.program, len(states)
        columns, params = decision_columns(program, states, actions), self.params(count)
        carried, hidden = np.split(carried, [carried.shape[1] - len(self.hidden)], axis=1)
        columns |= dict(zip(self.hidden, hidden.T.astype(np.float32), strict=True))
        inputs, lucks = Inputs(columns, count), dict(zip(self.laws, luck, strict=True))
        # A state that no logged row shows moving on stays as it is.
        columns |= {next_of(feature.name): columns[feature.name] for feature in moving(schema)}
        columns |= {outcome.name: np.full(count, np.nan, np.float32) for outcome in schema.outcomes}
        columns[ENDING] = np.zeros(count, np.float32)
        with np.errstate(all="ignore"):
            columns |= recalled(program, columns, carried) if program.recalled else {}
            for name in self.order:
                if law := self.laws.get(name):
                    values = self._as_logged(name, replayed)
                    if values is None or np.isnan(values).any():
                        drawn = law.draw(inputs, params, lucks[name])
                        values = (
                            drawn if values is None else np.where(np.isnan(values), drawn, values)
                        )
                    columns[name] = values.astype(np.float32)
                elif name not in columns:
                    self._advance(columns, carried)
                for line in program.endings if name == ENDING else ():
                    columns[name][Base(line.condition)(inputs, params) == 1] = 1
            following, carried = self._advance(columns, carried)
            reward = program.reward
            rewards = Base(reward.value)(inputs, params) if reward else columns[REWARD]
        if not np.isfinite(rewards).all():
            # No plan should seek a step whose reward is unknown.
            rewards = np.where(np.isfinite(rewards), rewards, self.observed[REWARD].min())
        owed = (price * np.nan_to_num(Base(node)(inputs, params)) for price, node in self.charges)
        columns[CHARGE] = sum(owed, np.zeros(count, np.float32))
        rewards = (rewards - columns[CHARGE]).astype(np.float32)
        if self.hidden:
            onward = (columns[self.observed.lags.get(name, name)] for name in self.hidden)
            carried = np.column_stack([carried, *onward])
        return Step(following, carried, rewards, columns[ENDING] == 1, columns)

    def _as_logged(self, name: str, rows: Ints | None) -> Floats | None:
        if rows is None or name not in self.exogenous:
            return None
        return np.where(rows < 0, np.nan, self.observed[name][rows])

    def _advance(self, columns: Columns, carried: Doubles) -> tuple[Floats, Doubles]:
        """The next states, whose computed ones join `columns`. One with no answer stays put."""
        program, schema = self.observed.program, self.observed.schema
        for feature in moving(schema):
            values = columns[name := next_of(feature.name)]
            if not feature.optional and not np.isfinite(values).all():
                columns[name] = np.where(np.isfinite(values), values, columns[feature.name])
        following, onward = advance(program, columns, carried)
        if program.recalled:
            columns |= recalled(program, columns, carried)
        if program.computed or schema.absence_flags:
            columns |= {next_of(n): v for n, v in state_columns(schema, following).items()}
        return np.nan_to_num(following, copy=False), onward

    @cached_property
    def logged_luck(self) -> Floats:
        """(2, laws, members, rows): the ends of the luck that gives each logged row its values.

        A row that shows none, such as a terminal one with no next state, borrows another's.
        """
        observed, count = self.observed, self.observed.inputs.count
        luck = np.zeros((2, len(self.laws), self.members, count), np.float32)
        for start in range(0, count, _CHUNK):
            rows = np.arange(start, min(count, start + _CHUNK))
            inputs = observed.inputs.take(np.tile(rows, self.members))
            for at, (name, law) in enumerate(self.laws.items()):
                with np.errstate(all="ignore"):
                    ends = law.luck(inputs, self.params(inputs.count), inputs.columns[name])
                luck[:, at, :, start : start + _CHUNK] = np.reshape(ends, (2, self.members, -1))
        for own, name in zip(luck.swapaxes(0, 1), self.laws, strict=True):
            feature, is_blank = observed.features.get(name), ~np.isfinite(own).all(axis=(0, 1))
            lacking = is_blank.copy()
            if feature and feature.optional and not isinstance(self.laws[name], Partly):
                lacking &= ~observed.dataset.log.has_next
            if lacking.any() and not is_blank.all():
                donors = observed.rng.choice(np.flatnonzero(~is_blank), lacking.sum())
                own[..., lacking] = own[..., donors]
        return luck

    @cached_property
    def _pool(self) -> Floats:
        """(2, laws, rows): the luck that fresh rows draw from, with no slips in exact equations."""
        is_chance = [not isinstance(law, Exact) for law in self.laws.values()]
        return np.where(np.array(is_chance)[:, None], self.logged_luck.mean(axis=2), 0)

    @cached_property
    def own_rows(self) -> Ints:
        return np.flatnonzero(self.rows)

    def luck_of(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """(laws, rows). Each takes all its luck from one logged row, which keeps shared noise."""
        low, high = self._pool.take(rows, axis=2)
        return low + (high - low) * rng.random(low.shape, np.float32)
