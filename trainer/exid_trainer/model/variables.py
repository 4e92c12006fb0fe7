"""States, actions and outcomes as the named columns that effects read."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.columns import Columns as Evaluated
from exid_rules.backends.history import recalled
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.semantics.implied_states import delayed
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature, Schema
from exid_rules.semantics.terms import Input
from exid_trainer.data.assignment import Assignment, assignment_of
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.splits import blocks_of, folds_of
from exid_trainer.model.basis import Cause, Columns, Inputs

# No declared name has a space in it.
REWARD, ENDING = "the reward", "the ending"
# How many of the last actions may be a cause that no line names.
_LAGS = 3


def next_of(name: str) -> str:
    return f"next({name})"


def level_of(name: str) -> str:
    return f"the level of {name}"


def decided(schema: Schema) -> list[str]:
    return [part.name for part in schema.components] or ["action"]


def visible(schema: Schema) -> list[Feature]:
    """The states, less the flags that say which are missing."""
    return [feature for feature in schema.entries if not feature.absence_of]


def moving(schema: Schema) -> list[Feature]:
    """The states whose next value does not follow from a definition."""
    return [feature for feature in visible(schema) if not feature.computed]


def state_columns(schema: Schema, states: Floats) -> Columns:
    """NaN where a state is missing."""
    rows, columns = np.ascontiguousarray(states.T), {}
    for feature in visible(schema):
        values, flag = rows[feature.index], schema.absence_flags.get(feature.name)
        columns[feature.name] = np.where(rows[flag.index], np.nan, values) if flag else values
    return columns


def decision_columns(program: Program, states: Floats, actions: NDArray[Any]) -> Columns:
    """`actions` are positions among the named ones, or (n, components) values."""
    return state_columns(program.schema, states) | program.space.columns(actions)


@dataclass
class Observed:
    """What a log shows of each variable."""

    dataset: Dataset
    rng: np.random.Generator

    def __post_init__(self) -> None:
        dataset, log = self.dataset, self.dataset.log
        self.schema = schema = dataset.rules.schema
        self.program = dataset.rules.program
        columns = decision_columns(self.program, log.states, log.actions)
        self.features: dict[str, Feature] = {f.name: f for f in visible(schema)}
        for name, values in state_columns(schema, log.next_states).items():
            columns[next_of(name)] = np.where(log.has_next, values, np.nan)
            self.features[next_of(name)] = self.features[name]
        for feature, values in zip(schema.outcomes, log.outcomes.T, strict=True):
            columns[feature.name], self.features[feature.name] = values.astype(np.float32), feature
        columns |= recalled(self.program, columns, log.carried) if self.program.recalled else {}
        columns[REWARD] = log.rewards
        columns[ENDING] = (dataset.terminated & ~dataset.ends_by_the_clock).astype(np.float32)
        self.inputs, self.blocks = Inputs(columns, len(log)), blocks_of(log)
        self.units = log.units if log.groups is not None or log.series is None else dataset.series
        self.lasting: list[str] = []
        """What a simulated unit keeps for life: its habits, levels and own values of `param`s."""
        practice = self.program.practice
        self.habits = [*self.habits_of_units] if practice and practice.on_unit else []
        for name in self.habits:
            self.give_each_unit(name, self.habits_of_units[name])
        self.lags = self._lags()
        believed = self.program.estimates.keys()
        self.real_states = [
            f.name
            for f in visible(schema)
            if not (believed and believed & self.program.read_by(Input(f)))
        ]
        self.known_before = [*self.real_states, *self.habits, *decided(schema)]
        self._causes: dict[tuple[str, bool], Cause] = {}
        self._repeats: dict[str, Mask] = {}

    def give_each_unit(self, name: str, values: NDArray[Any]) -> None:
        self.inputs.columns[name] = values.astype(np.float32)[self.units]
        self.inputs.known.pop(Evaluated, None)
        self.lasting += [] if name in self.lasting else [name]

    @cached_property
    def habits_of_units(self) -> dict[str, Doubles]:
        """A unit's mean action stands for whatever lasting trait the decisions went by."""
        space, counts = self.dataset.rules.space, np.bincount(self.units)
        taken = space.encode(self.dataset.log.actions).T
        return {
            f"the habit of {name}": np.bincount(self.units, own) / counts
            for name, own in list(zip(space.names, taken, strict=True))[not space.is_numeric :]
        }

    @cached_property
    def is_linked(self) -> bool:
        """Whether a unit's traits may have swayed how it was treated."""
        return bool(self.habits) or assignment_of(self.dataset) is Assignment.UNKNOWN

    def _lags(self) -> dict[str, str]:
        """Adds the last few actions, where no state has them. Each is named with its source."""
        lags, columns = dict[str, str](), self.inputs.columns
        is_first = np.diff(self.dataset.series, prepend=-1) != 0
        for name in decided(self.schema) if self.dataset.flows.any() else ():
            for earlier, later in pairwise([name, *(delayed(name, n + 1) for n in range(_LAGS))]):
                if later not in columns:
                    columns[later], lags[later] = self.before(columns[earlier]), earlier
                    # As in the language, no amount is under way at an episode's start.
                    columns[later][is_first] = 0 if self.schema.components else np.nan
        return lags

    def before(self, values: NDArray[Any]) -> Floats:
        """On the row before, or NaN."""
        return np.roll(np.where(self.dataset.flows, values, np.nan), 1).astype(np.float32)

    @property
    def hidden(self) -> list[str]:
        """The causes that only the model knows."""
        return [*self.lasting, *self.lags]

    @cached_property
    def seen_by_practice(self) -> list[str]:
        """The states that past decisions may have depended on."""
        if line := self.program.practice:
            return [*line.causes, *self.habits]
        return [feature.name for feature in visible(self.schema)]

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.inputs.columns[name]

    def codes(self, name: str) -> list[int]:
        """In declared order. None for a number or a flag."""
        if self.schema.actions and (name == "action" or name in self.lags):
            return [label.code for label in self.schema.actions]
        if (feature := self.features.get(name)) is None or feature.kind != "category":
            return []
        seen = np.unique(self[name][np.isfinite(self[name])]).astype(int).tolist()
        return [label.code for label in feature.categories] or seen

    def is_whole(self, name: str) -> bool:
        parts = {part.name: part.whole for part in self.schema.components}
        feature = self.features.get(name)
        return feature.kind != "real" if feature else parts.get(name, name != REWARD)

    def cause(self, name: str, logged: bool = False) -> Cause:
        if (name, logged) not in self._causes:
            self._causes[name, logged] = Cause.of(name, self[name], self.codes(name), logged)
        return self._causes[name, logged]

    def repeats(self, name: str) -> Mask:
        """Of a variable that all units share, such as the weather: all rows but one of each stamp.
        They are no further evidence, and would let a fold see what it holds out."""
        if name not in self._repeats:
            self._repeats[name] = self._repeats_among(self[name])
        return self._repeats[name]

    def _repeats_among(self, values: NDArray[Any]) -> Mask:
        stamps = self.dataset.stamps
        if stamps is None or len(rows := np.flatnonzero(np.isfinite(values))) < 2:
            return np.zeros(len(values), bool)
        # A generator of its own, so that every fit keeps the same rows.
        rows = np.random.default_rng(0).permutation(rows)
        _, firsts, places = np.unique(stamps[rows], return_index=True, return_inverse=True)
        kept = rows[firsts]
        is_shared = np.ptp(values[kept]) > 0 and (values[rows] == values[kept][places]).all()
        return np.isin(np.arange(len(values)), kept, invert=True) & is_shared

    @cached_property
    def folds(self) -> Ints:
        return folds_of(self.dataset.log, self.rng)
