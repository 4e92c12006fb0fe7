"""Capped outcomes: on a sold-out day, the log shows only that at least so much was wanted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from exid_rules.core.arrays import Doubles, Floats
from exid_rules.semantics import terms as t
from exid_rules.semantics.arithmetic import call
from exid_rules.semantics.functions import FUNCTIONS
from exid_rules.semantics.program import Cap
from exid_trainer.model.basis import Inputs
from exid_trainer.model.mechanisms import Amount, Base, Params, Values
from exid_trainer.model.variables import Observed

# A cap shows as a pile of rows: this many, this share, and this many times those just short of it.
_FEWEST_AT_CAP, _LEAST_SHARE, _PILE = 10, 0.03, 2
# Real records have slips. A value that is nearly always at its cap simply equals it.
_MOST_PAST, _MOST_SHARE = 0.005, 0.97
# A whole number with no more values is a pick, which needs no cap to pile up anywhere.
_FEWEST_VALUES = 6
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
        if feature.kind not in {"real", "integer"} or len(np.unique(values)) < _FEWEST_VALUES:
            continue
        floors, ceilings = (
            [end for end in ends if _piles_up(sign * (observed[end.name] - values), values)]
            for sign in (-1, 1)
        )
        if floors or ceilings:
            floor, ceiling = (
                call(FUNCTIONS[how], *own) if own[1:] else next(iter(own), None)
                for how, own in (("max", floors), ("min", ceilings))
            )
            yield Cap(name, t.Variable(feature, t.Known.AFTERWARDS), floor, ceiling)


def _piles_up(room: Floats, values: Floats) -> bool:
    """Two zeros are equal for many reasons, so they are no evidence."""
    known = np.isfinite(room)
    at_cap, short = int(((room == 0) & (values != 0)).sum()), room[known & (room > 0)]
    if not max(_FEWEST_AT_CAP, _LEAST_SHARE * known.sum()) <= at_cap <= _MOST_SHARE * known.sum():
        return False
    just_short = np.isclose(short, short.min(initial=np.inf)).sum()
    return bool((room < 0).sum() <= _MOST_PAST * known.sum() and at_cap > _PILE * just_short)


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
