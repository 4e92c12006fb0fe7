"""How each variable follows from its causes and from luck.

Luck is one number for each row. A law turns it into a value, and a logged value back into the
interval of luck that gives it. A law has several members, among which rows are shared in equal
runs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from exid_rules.backends.columns import Columns
from exid_rules.core.arrays import Floats
from exid_rules.semantics.terms import Node
from exid_trainer.model.additive import Additive
from exid_trainer.model.basis import Cause, Inputs, Term

if TYPE_CHECKING:
    from exid_trainer.model.ensemble import Ensemble
    from exid_trainer.model.gaussian_process import Correction

Params = Mapping[str, Any]
Values = NDArray[Any]
# A formula, a column's name, or something fitted.
Source = Node | str | Callable[[Inputs], Floats]
# The luck of a value that stayed as it was. No code is this low.
_STAYS = -(2.0**25)


def encoded(causes: Sequence[Cause], inputs: Inputs) -> Floats:
    """(rows, columns), for networks. Few whole values, such as hours, are also indicators."""
    if (key := tuple(causes)) not in inputs.known:
        terms: list[Term] = [((cause, "line"),) for cause in causes]
        terms += [((c, "levels"),) for c in causes if not c.is_discrete and len(c.levels)]
        inputs.known[key] = np.ascontiguousarray(inputs.design(terms).T)
    return inputs.known[key]


@dataclass(frozen=True)
class Regression:
    """A weighted mean of the additive model and the networks, plus each member's correction."""

    additive: Additive
    causes: Sequence[Cause] = ()
    nets: "Ensemble | None" = None
    share: float = 0
    """The networks'."""
    ends: tuple[float, float] = -np.inf, np.inf
    """A trend may turn, so it is followed only about as far as the log's own rows take it."""
    correction: "Correction | None" = None
    usual: tuple[float, float] = 0, np.inf
    """The logged values' mean and spread."""

    def __call__(self, inputs: Inputs) -> Values:
        values = self.additive(inputs) * (1 - self.share) if self.share < 1 else np.float32(0)
        if self.nets:
            values = values + self.share * self.nets(encoded(self.causes, inputs))
        values = values.clip(*self.ends)
        return np.asarray(values + self.correction.smooth(inputs) if self.correction else values)

    def shifted(self, inputs: Inputs, values: Values) -> Values:
        """An amount or a chance, moved where the log has not tried its causes. A prediction far
        from the usual moves further, so that no extrapolation is ever sure of itself."""
        if not (self.correction and self.correction.shifts.any()):
            return values
        mean, spread = self.usual
        return values + self.correction.shift(inputs) * (np.abs(values - mean) / spread).clip(1)


class Spread(NamedTuple):
    """The noise's size, which may vary with the causes."""

    model: Additive | None
    low: float
    high: float

    def __call__(self, inputs: Inputs) -> Any:
        if self.model is None:
            return self.low
        logs = self.model(inputs).clip(np.log(self.low), np.log(self.high))
        return np.exp(logs.astype(np.float32))


class Base(NamedTuple):
    """What is known of a value before any fitting: a rough formula, the state's own value, or the
    rise of a potential."""

    source: Source | None = None

    def __call__(self, inputs: Inputs, params: Params) -> Any:
        if self.source is None:
            return 0
        if isinstance(self.source, str):
            return inputs.columns[self.source]
        if callable(self.source):
            return self.source(inputs)
        if Columns not in inputs.known:
            inputs.known[Columns] = Columns(inputs.columns, params)
        return inputs.known[Columns].evaluate(self.source)


class Level(NamedTuple):
    """What each unit adds to an amount, on that amount's scale."""

    name: str | None = None
    size: float = 0

    def __call__(self, inputs: Inputs) -> Any:
        return self.size * inputs.columns[self.name] if self.name else 0


class Law(Protocol):
    def draw(self, inputs: Inputs, params: Params, luck: Values) -> Values: ...

    def luck(self, inputs: Inputs, params: Params, values: Values) -> tuple[Values, Values]: ...


@dataclass(frozen=True)
class Exact:
    """An equation that the log bears out. Its luck is a record's slip, which only replay has."""

    base: Base

    def draw(self, inputs: Inputs, params: Params, luck: Values) -> Values:
        return self.base(inputs, params) + luck

    def luck(self, inputs: Inputs, params: Params, values: Values) -> tuple[Values, Values]:
        slips = np.nan_to_num(values - self.base(inputs, params))
        return slips, slips


@dataclass(frozen=True)
class Partly:
    """Exact where `settled` has a value, and else by another law."""

    settled: Base
    rest: Law

    def draw(self, inputs: Inputs, params: Params, luck: Values) -> Values:
        values = self.settled(inputs, params)
        return np.where(np.isnan(values), self.rest.draw(inputs, params, luck), values)

    def luck(self, inputs: Inputs, params: Params, values: Values) -> tuple[Values, Values]:
        is_open = np.isnan(self.settled(inputs, params))
        return self.rest.luck(inputs, params, np.where(is_open, values, np.nan))


@dataclass(frozen=True)
class Resampled:
    """What no cause explains: it takes a logged row's value, or stays where that row's stayed."""

    base: Base = Base()  # noqa: RUF009

    def draw(self, inputs: Inputs, params: Params, luck: Values) -> Values:
        return np.where(luck == _STAYS, self.base(inputs, params), luck)

    def luck(self, inputs: Inputs, params: Params, values: Values) -> tuple[Values, Values]:
        luck = np.where(values == self.base(inputs, params), _STAYS, values)
        return luck, luck


@dataclass(frozen=True)
class Amount:
    """A number or a count: a location and a scale, with the log's own residuals as the noise."""

    base: Base
    mean: Regression
    spread: Spread
    shift: float | None
    """If set, the location and the scale are those of log(value + shift)."""
    ends: tuple[float, float]
    whole: bool
    level: Level = Level()  # noqa: RUF009

    def draw(self, inputs: Inputs, params: Params, luck: Values) -> Values:
        values = self.mean.shifted(inputs, self.mean(inputs)) + self.spread(inputs) * luck
        values = values + self.level(inputs)
        if self.shift is not None:
            values = np.exp(values.clip(max=40)) - self.shift
        values = (values + self.base(inputs, params)).clip(*self.ends)
        return np.rint(values) if self.whole else values

    def luck(self, inputs: Inputs, params: Params, values: Values) -> tuple[Values, Values]:
        values = values - self.base(inputs, params)
        if self.shift is not None:
            values = np.log(values + self.shift)
        values = values - self.level(inputs)
        residuals = (values - self.mean.shifted(inputs, self.mean(inputs))) / self.spread(inputs)
        return residuals, residuals


@dataclass(frozen=True)
class Pick:
    """One of a few values, by a continuation-ratio model: each log-odds is of passing one value."""

    base: Base
    options: Floats
    odds: Sequence[Regression]
    ends: tuple[float, float]

    def _edges(self, inputs: Inputs) -> Values:
        """(options - 1, rows): the chance of each value or an earlier one."""
        passing = np.array([each.shifted(inputs, expit(each(inputs))) for each in self.odds])
        return 1 - passing.reshape(-1, inputs.count).clip(0, 1).cumprod(axis=0)

    def draw(self, inputs: Inputs, params: Params, luck: Values) -> Values:
        values = self.options[(self._edges(inputs) < luck).sum(axis=0)] + self.base(inputs, params)
        return np.where(np.isnan(luck), np.nan, values.clip(*self.ends))

    def luck(self, inputs: Inputs, params: Params, values: Values) -> tuple[Values, Values]:
        values = values - self.base(inputs, params)
        edges = np.pad(self._edges(inputs), ((1, 1), (0, 0)), constant_values=(0, 1))
        at = np.abs(np.nan_to_num(values) - self.options[:, None]).argmin(axis=0)
        low, high = (edges[at + up, np.arange(inputs.count)] for up in (0, 1))
        return low + 0 * values, high + 0 * values
