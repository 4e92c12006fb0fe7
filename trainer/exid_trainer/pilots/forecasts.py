"""The additive part of a run's world, in a form that its manifest can keep.

`monitor` holds new rows against it, and `--explore` goes where its members disagree.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import expit

from exid_rules.core.arrays import Doubles
from exid_rules.core.privacy import are_shared
from exid_rules.semantics.program import Program
from exid_trainer.model.additive import Additive
from exid_trainer.model.basis import Cause, Inputs
from exid_trainer.model.blueprint import Blueprint
from exid_trainer.model.mechanisms import Base, Params, Spread
from exid_trainer.model.variables import Observed

# A miss under this share of a variable's own spread is rounding, however exact the fit.
_LEAST_NOISE = 0.05
# A standard deviation, in mean absolute misses.
_DEVIATION = 1.25
_MEMBERS = 12
_KNOTS_IN_A_DEVIATION = 4


@dataclass(frozen=True)
class Forecast:
    """One regression of one unknown: its amount, or the log-odds of its passing one value."""

    name: str
    mean: Additive
    spread: Spread
    floor: float
    base: str | None
    """What is taken off first: a state's name, or `~` for the rough formula."""
    shift: float | None
    options: list[float]
    """For a pick, the value that may be passed and those after it."""

    def doubt_and_noise(self, inputs: Inputs) -> tuple[Doubles, Doubles, Doubles]:
        """With the prediction itself first."""
        design = inputs.design(self.mean.terms)
        centre, members = self.mean.mean @ design, self.mean.members @ design
        if self.options:
            centre, members = expit(centre), expit(members)
        noise = np.maximum(self.floor, _DEVIATION * self.spread(inputs) * np.ones(inputs.count))
        return centre, members.std(axis=0), noise

    def misses(self, program: Program, inputs: Inputs, params: Params) -> Doubles:
        """In standard deviations. NaN where a row says nothing, or the fit is in doubt."""
        lines = [each for each in program.equations if each.target == self.name]
        rough = (each.value for each in reversed(lines))
        base = Base(next(rough) if self.base == "~" else self.base)
        with np.errstate(all="ignore"):
            values = inputs.columns[self.name].astype(float) - base(inputs, params)
            if self.shift is not None:
                values = np.log(np.maximum(values + self.shift, 1e-30))
            for line in (each for each in lines if each.is_partial):
                values[~np.isnan(Base(line.applied)(inputs, params))] = np.nan
        if self.options:
            is_past = np.isin(values, self.options[1:])
            values = np.where(is_past | (values == self.options[0]), is_past, np.nan)
        centre, doubt, noise = self.doubt_and_noise(inputs)
        return np.where(doubt <= noise, (values - centre) / np.hypot(doubt, noise), np.nan)


def forecasts_of(blueprint: Blueprint, rng: np.random.Generator) -> Iterator[Forecast]:
    """With causes that are fit to be stored."""
    blurred = cache(partial(_blurred, blueprint.observed))

    def stored(model: Additive) -> Additive:
        terms = tuple(tuple((blurred(cause), part) for cause, part in term) for term in model.terms)
        return Additive(terms, model.mean, model.members)

    for name in blueprint.unknowns:
        form, seen = blueprint.form(name), blueprint.observed[name].astype(float)
        # A new unit's traits, and what lay past a cap, are not known when a row comes in.
        if not blueprint.can_forecast(name):
            continue
        source = form.base.source
        base = source if source is None or isinstance(source, str) else "~"
        for at, head in enumerate(form.heads):
            options = [] if form.options is None else form.options[at:].tolist()
            if options:
                spread, floor = Spread(None, 0, 0), max(_LEAST_NOISE, float(head.own.std()))
            else:
                spread = head.spread_of(head.own - head.held_out)
                own = seen if form.shift is None else head.own
                floor = max(
                    _LEAST_NOISE * float(np.nanstd(own)), 1e-4 * float(np.nanmax(np.abs(own))), 1e-9
                )
            mean = head.whole.model(_MEMBERS, rng)
            spread = spread._replace(model=spread.model and stored(spread.model))
            floor = float(f"{floor:.2g}")
            yield Forecast(name, stored(mean), spread, floor, base, form.shift, options)


def _blurred(observed: Observed, cause: Cause) -> Cause:
    """Its knots and levels are people's own values. The same curve is given on a grid instead."""
    levels = cause.levels
    if len(levels) and not cause.named:
        values = observed[cause.name]
        places = np.where(np.isin(values, levels), levels.searchsorted(values), len(levels))
        is_shared = np.r_[are_shared(places, observed.dataset.log.owners), [False] * len(levels)]
        levels = np.where(is_shared[: len(levels)], levels, np.float32(np.nan))
    if cause.named or len(cause.knots) < 2 or (len(levels) and not np.isnan(levels).any()):
        return replace(cause, levels=levels)
    scaled = cause.knots if cause.shift is None else np.log(cause.knots + cause.shift)
    step = cause.spread / _KNOTS_IN_A_DEVIATION
    grid = np.rint((scaled - cause.centre) / step)
    knots = cause.centre + step * np.unique([*grid, *(grid[-1:] + (grid[0] == grid[-1]))])
    knots = knots if cause.shift is None else np.exp(knots) - cause.shift
    places = np.interp(knots, cause.knots, cause.places)
    places[[0, -1]] = 0, 1
    return replace(cause, levels=levels, knots=knots, places=places)


def _single(part: Any) -> Any:
    return part.astype(np.float32) if isinstance(part, np.ndarray) else part


def as_json(forecasts: list[Forecast]) -> dict[str, Any]:
    causes: dict[Cause, int] = {}

    def model(additive: Additive | None) -> Any:
        return additive and {
            "terms": [
                " ".join(f"{causes.setdefault(c, len(causes))}:{part}" for c, part in term)
                for term in additive.terms
            ],
            "mean": _single(additive.mean),
            "members": _single(additive.members),
        }

    laws = [
        vars(each)
        | {"mean": model(each.mean)}
        | {"spread": [model(each.spread.model), *map(float, each.spread[1:])]}
        for each in forecasts
    ]
    return {"laws": laws, "causes": [{k: _single(v) for k, v in vars(c).items()} for c in causes]}


def from_json(record: Mapping[str, Any]) -> list[Forecast]:
    causes = [Cause(**each) for each in record["causes"]]

    def model(given: Any) -> Any:
        if given is None:
            return None
        pairs = ([factor.split(":") for factor in term.split()] for term in given["terms"])
        terms = tuple(tuple((causes[int(at)], part) for at, part in term) for term in pairs)
        return Additive(terms, given["mean"], given["members"])

    return [
        Forecast(
            **law
            | {
                "mean": model(law["mean"]),
                "spread": Spread(model(law["spread"][0]), *law["spread"][1:]),
            }
        )
        for law in record["laws"]
    ]
