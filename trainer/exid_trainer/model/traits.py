"""Each unit's own values of the `param`s that are `per episode`: a nonlinear mixed model.

Given the other `param`s, a unit's values are their posterior mode, and EM finds their spread and
each equation's noise. `fit_params` alternates that with penalised least squares, as Lindstrom and
Bates (1990) do.
"""

from collections.abc import Sequence

import numpy as np

from exid_rules.backends.columns import evaluate
from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.semantics.program import Equation, Parameter
from exid_rules.semantics.terms import own, params_in
from exid_trainer.data.clusters import members_of
from exid_trainer.model.mechanisms import Params
from exid_trainer.model.variables import Observed

_NEWTON_STEPS, _EM_STEPS = 2, 8
# In a trait's range: the step of a difference quotient, and the least and the first spread.
_STEP, _LEAST_SPREAD, _FIRST_SPREAD = 1e-3, 1e-3, 0.25


class UnitValues:
    """Arrays are (units, traits), as distances from the population's mean."""

    def __init__(self, observed: Observed, traits: Sequence[Parameter], rows: Mask | slice) -> None:
        names = {each.name for each in traits}
        self.traits, self.units = traits, observed.units[rows]
        self.equations = [e for e in observed.program.equations if params_in(e.value) & names]
        self.columns = {name: values[rows] for name, values in observed.inputs.columns.items()}
        count = int(observed.units.max()) + 1
        self._members = members_of(self.units, count)
        self.is_seen = np.bincount(self.units, minlength=count) > 0
        self.ends = np.array([each.range for each in traits], float).T
        self.spreads: Doubles = _FIRST_SPREAD * np.ptp(self.ends, axis=0)
        self.values: Doubles = np.zeros((count, len(traits)))
        self.centres: Doubles = np.zeros_like(self.values)
        """What a unit's treatment alone leads one to expect of it."""
        habits = [*observed.habits_of_units.values()] if observed.is_linked else []
        self._habits = np.reshape(habits, (-1, count)).T
        self.noises = [float(np.nanstd(self.columns[e.target])) or 1.0 for e in self.equations]
        self._least_noises = [1e-5 * each for each in self.noises]

    def _misses(self, equation: Equation, params: Params, values: Doubles) -> Doubles:
        columns = self.columns | self.columns_at(values, self.units)
        return columns[equation.target].astype(float) - evaluate(equation.applied, columns, params)

    def _linearised(self, params: Params, values: Doubles) -> list[tuple[Doubles, Doubles]]:
        """Each equation's misses, and their (traits, rows) slopes. NaN is for a row with none."""
        steps, found = np.where(values > 0, -_STEP, _STEP) * np.ptp(self.ends, axis=0), []
        for equation in self.equations:
            misses = self._misses(equation, params, values)
            moved = [
                self._misses(equation, params, values + steps * e) for e in np.eye(len(steps.T))
            ]
            found.append((misses, np.nan_to_num((misses - moved) / steps[self.units].T)))
        return found

    def _stepped(self, params: Params, values: Doubles) -> tuple[Doubles, Doubles]:
        """One step of Gauss and Newton's method, with the posterior's covariances."""
        count = len(self.traits)
        pulls = (self.centres - values) / self.spreads**2
        precisions = np.tile(np.diag(self.spreads**-2), (len(values), 1, 1))
        for (misses, slopes), noise in zip(
            self._linearised(params, values), self.noises, strict=True
        ):
            pulls += (slopes * np.nan_to_num(misses) @ self._members).T / noise**2
            outer = (slopes[:, None] * slopes).reshape(count**2, -1) @ self._members
            precisions += outer.T.reshape(-1, count, count) / noise**2
        covariances = np.linalg.inv(precisions).astype(float)
        low, high = self.ends - [params[each.name] for each in self.traits]
        return (values + (covariances @ pulls[..., None])[..., 0]).clip(low, high), covariances

    def modes(self, params: Params) -> Doubles:
        values = self.values
        for _ in range(_NEWTON_STEPS):
            values = self._stepped(params, values)[0]
        return values

    def columns_at(self, values: Doubles, units: Ints) -> dict[str, Doubles]:
        return {own(trait.name): values[units, at] for at, trait in enumerate(self.traits)}

    def strays(self, values: Doubles) -> Doubles:
        """The residuals of the prior, flat."""
        return ((values - self.centres) / self.spreads).ravel()

    def refit(self, params: Params) -> None:
        """The spreads and the noises."""
        seen, least = self.is_seen, _LEAST_SPREAD * np.ptp(self.ends, axis=0)
        habits = self._habits - self._habits[seen].mean(axis=0)
        for _ in range(_EM_STEPS):
            self.values, self.covariances = self._stepped(params, self.values)
            self.centres = habits @ np.linalg.lstsq(habits[seen], self.values[seen])[0]
            doubts = np.diagonal(self.covariances, axis1=1, axis2=2)
            squares = (self.values - self.centres) ** 2 + doubts
            self.spreads = np.sqrt(squares[seen].mean(axis=0)).clip(least)
            for at, (misses, slopes) in enumerate(self._linearised(params, self.values)):
                doubts = np.einsum("ir,rij,jr->r", slopes, self.covariances[self.units], slopes)
                if np.isfinite(misses).any():
                    noise = float(np.sqrt(np.nanmean(misses**2 + doubts)))
                    self.noises[at] = max(noise, self._least_noises[at])

    def drawn(self, rng: np.random.Generator) -> Doubles:
        """From each unit's posterior. Unlike the modes, draws have the true spread."""
        sizes, axes = np.linalg.eigh(self.covariances)
        luck = np.sqrt(sizes.clip(0)) * rng.standard_normal(sizes.shape)
        return self.values + (axes @ luck[..., None])[..., 0]
