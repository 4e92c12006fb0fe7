"""Fits the `param`s that equations read, and tests each equation on the log."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from exid_rules.backends.columns import evaluate, params_in, reads
from exid_rules.core.arrays import Doubles, Mask
from exid_rules.core.errors import counted, percent
from exid_rules.logs.precision import ROUNDING, last_digit
from exid_rules.semantics.program import Equation
from exid_trainer.data.clusters import clusters_of
from exid_trainer.model.line_checks import LineCheck, checked
from exid_trainer.model.mechanisms import Params
from exid_trainer.model.traits import UnitValues
from exid_trainer.model.variables import Observed

# Real records have slips. More than this share of them is a fault in the equation.
_MOST_SLIPS = 0.03
# So is a miss in most of the rows that have one action, flag or category, given this many.
_FEWEST_ALIKE = 5
# A miss under this share of the usual step changes no plan.
_NEGLIGIBLE = 0.005
_Z90, _DRAWS = 1.645, 16
# Twice the mean size of a standard normal draw, which is the scale of every residual here.
_TWO_MEAN_SIZES = 1.6


class Fitted(NamedTuple):
    value: float
    low: float
    high: float
    errors: Doubles
    """Draws of the value's error."""
    range: tuple[float, float]
    spread: float | None = None
    """Of a trait's values over the units, of which `value` is the mean."""
    own: Doubles | None = None
    """Each unit's distance from that."""


def misses_of(observed: Observed, equation: Equation, params: Params) -> Doubles:
    columns = observed.inputs.columns
    return columns[equation.target].astype(float) - evaluate(equation.applied, columns, params)


def _usual_step(observed: Observed, target: str) -> float:
    """What is left to explain with no equation: the spread of the value, or of its change."""
    values, feature = observed[target].astype(float), observed.features[target]
    options = [values] if feature.name == target else [values, values - observed[feature.name]]
    return min(float(np.nanstd(each)) if np.isfinite(each).any() else 0 for each in options)


def fit_params(observed: Observed, rows: Mask | slice = slice(None)) -> dict[str, Fitted]:
    """Robust least squares within the ranges. The interval comes from a sandwich over blocks."""
    equations = [each for each in observed.program.equations if params_in(each.value)]
    read = {name for each in equations for name in params_in(each.value)}
    free = [p for p in observed.program.params if p.name in read and p.range and np.ptp(p.range)]
    if not free:
        return {}
    low, high = np.array([param.range for param in free], float).T
    names, scales = [param.name for param in free], [1.0] * len(equations)

    traits = [param for param in free if param.per_unit]
    mixed = UnitValues(observed, traits, rows) if traits else None

    def params_at(shares: Doubles) -> dict[str, Any]:
        return dict(zip(names, (low + (shares - 1) * (high - low)).tolist(), strict=True))

    def misses(shares: Doubles) -> tuple[list[Doubles], Doubles]:
        """Each equation's, and the units' distances from their population."""
        params, strays = params_at(shares), np.zeros(0)
        if mixed:
            modes = mixed.modes(params)
            params, strays = params | mixed.columns_at(modes, observed.units), mixed.strays(modes)
        found = [misses_of(observed, each, params)[rows] for each in equations]
        for each, miss in zip(equations, found, strict=True):
            # What a rough equation is always off by belongs to its remainder, or to its traits.
            if not (each.exact or np.isnan(miss).all() or (mixed and each in mixed.equations)):
                miss -= np.nanmean(miss)
        return [*map(np.nan_to_num, found)], strays

    def scaled(shares: Doubles) -> Doubles:
        found, strays = misses(shares)
        own = (miss / scale for miss, scale in zip(found, scales, strict=True))
        return np.concatenate([*own, strays / _TWO_MEAN_SIZES])

    # Shares run from 1 to 2, because the solver's step for a derivative is relative.
    shares = 1 + (np.array([param.value for param in free]) - low) / (high - low)
    for _ in range(3):
        if mixed:
            mixed.refit(params_at(shares))
        scales = [max(2 * np.abs(miss).mean(), 1e-9) for miss in misses(shares)[0]]
        for each, noise in zip(mixed.equations, mixed.noises, strict=True) if mixed else ():
            scales[equations.index(each)] = _TWO_MEAN_SIZES * noise
        tolerance = 1e-4 if mixed else 1e-8
        result = least_squares(
            scaled, shares, bounds=(1, 2), loss="soft_l1", diff_step=1e-3, ftol=tolerance
        )
        shares = result.x
    of_units = observed.blocks[np.unique(observed.units, return_index=True)[1]]
    blocks = np.r_[np.tile(observed.blocks[rows], len(equations)), of_units.repeat(len(traits))]
    slopes = result.jac
    pulls = slopes.T * result.fun.clip(-2, 2) @ clusters_of(blocks)
    # A param that the log cannot pin down keeps the spread of its range, whose variance is 1/12.
    inverse = np.linalg.inv(slopes.T @ slopes + 12 * np.eye(len(free)))
    sizes, axes = np.linalg.eigh(inverse @ (pulls @ pulls.T + 12 * np.eye(len(free))) @ inverse)
    root = axes * np.sqrt(sizes.clip(0))
    reach = _Z90 * np.linalg.norm(root, axis=1)
    errors = observed.rng.standard_normal((_DRAWS, len(free))) @ root.T * (high - low)
    every = (low + (np.vstack([shares, shares - reach, shares + reach]) - 1) * (high - low)).clip(
        low, high
    )
    fitted = {
        name: Fitted._make([*every[:, at].tolist(), errors[:, at], (low[at], high[at]), None, None])
        for at, name in enumerate(names)
    }
    if mixed:
        mixed.refit(params_at(shares))
        spreads = np.hypot(mixed.spreads, mixed.centres.std(axis=0)).tolist()
        for trait, spread, own in zip(traits, spreads, mixed.drawn(observed.rng).T, strict=True):
            fitted[trait.name] = fitted[trait.name]._replace(spread=spread, own=own)
    return fitted


def _last_digit(observed: Observed, name: str) -> Any:
    """How far rounding may have moved a logged value."""
    return 0 if observed.is_whole(name) else last_digit(observed[name])


def _tolerance(observed: Observed, equation: Equation, params: Params) -> Doubles:
    columns, target = observed.inputs.columns, equation.target
    value = evaluate(equation.applied, columns, params)
    room = _last_digit(observed, target) + ROUNDING * np.abs(value)
    for name in reads(equation.applied):
        digit = _last_digit(observed, name)
        up, down = (
            np.abs(evaluate(equation.applied, columns | {name: moved}, params) - value)
            for moved in (columns[name] + digit, columns[name] - digit)
        )
        # The lesser of the two, since one may cross a threshold.
        room = room + np.nan_to_num(np.fmin(up, down))
    return room + _NEGLIGIBLE * _usual_step(observed, target)


def _pattern(observed: Observed, missed: Mask, tested: Mask) -> bool:
    names = [*observed.known_before, *(outcome.name for outcome in observed.schema.outcomes)]
    for cause in map(observed.cause, names):
        for level in cause.levels if cause.is_discrete else ():
            alike = tested & (observed[cause.name] == level)
            if alike.sum() >= _FEWEST_ALIKE and missed[alike].mean() > 0.5:
                return True
    return False


def check_equation(observed: Observed, equation: Equation, params: Params) -> LineCheck:
    misses = misses_of(observed, equation, params)
    if not (tested := np.isfinite(misses)).any():
        return checked(observed, equation.span, "untested", "no row has all that it reads")
    count, sizes = counted(int(tested.sum()), "row"), np.nan_to_num(np.abs(misses))
    if not equation.exact:
        error, usual = float(np.nanstd(misses)), _usual_step(observed, equation.target)
        values = observed[equation.target][tested].astype(float)
        # The remainder takes up a steady miss, but one that is wider than the values is a slip.
        if (bias := abs(misses[tested].mean())) > np.ptp(values):
            detail = f"in {count} it is off by {bias:.3g} on average, more than the values span"
            return checked(observed, equation.span, "contradicted", detail, sizes, error=error)
        detail = f"in {count} it is off by about {error:.3g}, against {usual:.3g} with no formula"
        # Some room, since a formula that adds little is still no worse than none.
        if error <= 1.1 * usual:
            return checked(observed, equation.span, "holds", detail, error=error)
        return checked(observed, equation.span, "contradicted", detail, sizes, error=error)
    missed = tested & (sizes > _tolerance(observed, equation, params))
    share, error = float(missed[tested].mean()), float(np.sqrt(np.nanmean(misses**2)))
    detail = f"it is met in {percent(1 - share)} of {count}"
    if missed.any():
        detail += f", and is off by about {np.median(sizes[missed]):.3g} in the others"
    holds = share <= _MOST_SLIPS and not _pattern(observed, missed, tested)
    detail += "" if holds else ". It is taken as rough, and the log supplies the rest"
    status = "holds" if holds else "contradicted"
    return checked(observed, equation.span, status, detail, sizes * missed, 1 - share, error)
