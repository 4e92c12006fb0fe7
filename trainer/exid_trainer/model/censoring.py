"""Capped outcomes: on a sold-out day, the log shows only that at least so much was wanted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from exid_rules.core.arrays import Doubles, Floats
from exid_rules.logs.patterns import is_capped
from exid_rules.semantics import terms as t
from exid_rules.semantics.caps import tightest
from exid_rules.semantics.program import Cap
from exid_trainer.model.basis import Inputs
from exid_trainer.model.mechanisms import Amount, Base, Params, Values
from exid_trainer.model.variables import Observed

# In standard deviations. Further out, a quantile would round to 0 or 1.
_FARTHEST = 3.5
_EDGE = float(ndtr(-_FARTHEST))


class Bounds(NamedTuple):
    values: Doubles
    sides: Doubles
    """1 where the truth is at least the value, -1 where it is at most, and else 0."""

    @classmethod
    def of(cls, values: Values, cap: Cap | None, is_whole: bool, inputs: Inputs) -> "Bounds":
        """A whole number reaches its cap from half a step away."""
        sides = np.nan_to_num(Base(cap.side)(inputs, {})) if cap else np.zeros(inputs.count)
        return cls(values.astype(float) - 0.5 * is_whole * sides, sides.astype(float))


def unstated_caps(observed: Observed, names: list[str]) -> Iterator[Cap]:
    """Of these outcomes, those that often equal a number of the decision, and never pass it."""
    schema, space = observed.schema, observed.program.space
    ends = [t.Variable(each, t.Known.WITH_ACTION) for each in space.variables if space.is_numeric]
    ends += [t.Input(each) for each in schema.features if each.kind in {"real", "integer"}]
    for name in names:
        values, feature = observed[name], observed.features[name]
        if feature.kind not in {"real", "integer"}:
            continue
        floors, ceilings = (
            [end for end in ends if is_capped(values, sign * (observed[end.name] - values))]
            for sign in (-1, 1)
        )
        if floors or ceilings:
            floor, ceiling = tightest(tuple(floors), "max"), tightest(tuple(ceilings), "min")
            yield Cap(name, t.Variable(feature, t.Known.AFTERWARDS), floor, ceiling)


@dataclass(frozen=True)
class Censored:
    """An amount with normal noise, whose luck is a quantile: a capped row's lies beyond."""

    amount: Amount
    cap: Cap
    tilts: Floats
    """(members,): the share of the tail past a cap that each leaves out, from its near end if it
    is above 0, and else from its far end. No row shows that tail's shape."""

    def draw(self, inputs: Inputs, params: Params, luck: Values) -> Values:
        within = luck.clip(_EDGE, 1 - _EDGE)
        values = self.amount.draw(inputs, params, ndtri(within) + (luck - within) / _EDGE)
        if self.cap.shown.name != self.cap.name:
            return values
        for end, keep in (self.cap.floor, np.fmax), (self.cap.ceiling, np.fmin):
            values = keep(values, Base(end)(inputs, params)) if end else values
        return values

    def luck(self, inputs: Inputs, params: Params, values: Values) -> tuple[Values, Values]:
        values, sides = Bounds.of(values, self.cap, self.amount.whole, inputs)
        misses = self.amount.luck(inputs, params, values)[0]
        within = misses.clip(-_FARTHEST, _FARTHEST)
        near = ndtr(within) + (misses - within) * _EDGE
        room = np.where(sides == 0, 0, ((sides > 0) - near) * sides).clip(0) * sides
        tilts = self.tilts.repeat(inputs.count // len(self.tilts))
        return near + room * tilts.clip(0), near + room * (1 + tilts.clip(max=0))
