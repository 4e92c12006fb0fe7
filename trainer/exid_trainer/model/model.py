"""`Model`: every unknown, fitted. It gives a `World` for each use, whose members differ."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import cycle

import numpy as np
from scipy.linalg import hadamard

from exid_rules.core.arrays import Doubles, Ints
from exid_trainer.data.splits import FOLDS
from exid_trainer.model.blueprint import Blueprint
from exid_trainer.model.censoring import Censored
from exid_trainer.model.equations import fit_params
from exid_trainer.model.gaussian_process import Correction
from exid_trainer.model.mechanisms import Amount, Base, Exact, Law, Partly, Pick, Resampled
from exid_trainer.model.model_selection import FittedForm
from exid_trainer.model.regressions import FittedHead, Fitter
from exid_trainer.model.variables import REWARD, Observed
from exid_trainer.model.world import DRAWS, TWINS, Charges, World

# In the unknown's own spread: how far off a regression may be, where it is wholly untried.
_UNTRIED = 1.5
# The share of the tail past a cap that may be wrong.
_TILT = 0.2
# Errors of every kind average out over a policy's decisions, so a planner sees this much of them.
_PLANNED_DOUBT = 0.5

# From a head, and signs that are its own, to each member's weights and shift.
Members = Callable[[FittedHead, Doubles], tuple[Doubles | None, Doubles]]


class Model:
    def __init__(
        self,
        blueprint: Blueprint,
        forms: Mapping[str, FittedForm],
        whole: Observed,
        width: int,
        steps: int,
        progress: Callable[[int, int], None],
    ) -> None:
        self.blueprint, self.observed, self.forms = blueprint, blueprint.observed, forms
        self.charges: Charges = ()
        """Those of the worlds that searches use."""
        folds = self.observed.folds
        self._params = [
            [
                {name: each.value for name, each in fit_params(self.observed, rows).items()}
                for rows in (folds != fold, folds == fold)
            ]
            for fold in range(FOLDS)
        ]
        self._values_of_params = [*(own for own, _ in self._params), blueprint.params]
        fitter = Fitter(self.observed, whole, self._values_of_params, width, steps)
        self._heads: dict[str, list[FittedHead]] = {}
        for done, (name, form) in enumerate(forms.items(), 1):
            self._heads[name] = fitter.fit([*forms.values()], form, DRAWS)
            progress(done, len(forms))

    def charged(self, in_searches: Charges, in_judging: Charges = ()) -> "Model":
        other = copy(self)
        other.charges, other.world = in_searches, replace(self.world, charges=in_judging)
        return other

    @cached_property
    def roughness(self) -> float:
        """The largest held-out error, as a share of its unknown's spread."""
        heads = (head for heads in self._heads.values() for head in heads if head.spread)
        return min(1.0, max((head.error / head.spread for head in heads), default=1.0))

    @cached_property
    def world(self) -> World:
        """For judging: corrected by every row, with `DRAWS` pairs of members, and their twins."""
        twinned = np.r_[:DRAWS, :TWINS]

        def members(head: FittedHead, signs: Doubles) -> tuple[Doubles | None, Doubles]:
            shifts = _opposed(np.r_[np.zeros(DRAWS), signs[:TWINS]])
            if head.mean is None or head.errors is None:
                return None, shifts
            return head.mean + _opposed(head.errors[twinned]), shifts

        params = self._drawn_params(FOLDS, twinned)
        originals = np.r_[twinned, twinned + len(twinned)]
        return self._world(FOLDS, members, params, np.tile(twinned, 2), originals)

    def plain(self, fold: int | None, members: int = 1) -> World:
        """Of the rows that this fold does not hold out, or of all. It has no correction, whose
        noise would only mislead a search, and its members differ only in their luck."""
        at = FOLDS if fold is None else fold
        params = {name: np.full(members, v) for name, v in self._values_of_params[at].items()}
        world = self._world(at, lambda *_: (None, np.zeros(members)), params, np.arange(members))
        return replace(world, charges=self.charges)

    def doubtful(self, fold: int | None, of_untried: bool = True) -> World:
        """As `plain`, with `DRAWS` pairs of opposite members."""

        def members(head: FittedHead, signs: Doubles) -> tuple[Doubles | None, Doubles]:
            errors = None if head.errors is None else _opposed(_PLANNED_DOUBT * head.errors)
            return errors, _opposed(signs[:DRAWS] * of_untried)

        at, pairs = FOLDS if fold is None else fold, np.arange(DRAWS)
        world = self._world(at, members, self._drawn_params(at, pairs), np.tile(pairs, 2))
        return replace(world, charges=self.charges)

    def for_checking(self, fold: int) -> World:
        """Two members: one corrected by the fold's own rows, and one by those that it holds out."""

        def members(head: FittedHead, _: Doubles) -> tuple[Doubles | None, Doubles]:
            return None if head.means is None else head.means[fold], np.zeros(2)

        own, held = self._params[fold]
        params = {name: np.array([own[name], held[name]]) for name in own}
        return self._world(fold, members, params, np.zeros(2, int))

    def _drawn_params(self, at: int, pairs: np.ndarray) -> dict[str, Doubles]:
        centres = self._values_of_params[at]
        return {
            name: (centres[name] + _opposed(each.errors[pairs])).clip(*each.range)
            for name, each in self.blueprint.fitted.items()
        }

    def _world(
        self,
        at: int,
        members: Members,
        params: Mapping[str, Doubles],
        streams: Ints,
        originals: Ints | None = None,
    ) -> World:
        originals = np.arange(len(streams)) if originals is None else originals
        # Orthogonal signs, so that few members still try the unknowns' errors against each other.
        signs = cycle(hadamard(16))
        laws: dict[str, Law] = {}
        for name, form in self.forms.items():
            means = []
            for head in self._heads[name]:
                weights, shifts = members(head, next(signs) * _UNTRIED * head.spread)
                single = None if weights is None else weights.astype(np.float32)
                correction = Correction(head.kernel, single, shifts.astype(np.float32), originals)
                means.append(replace(head.regressions[at], correction=correction))
            ends, whole = self._ends(name), self.observed.is_whole(name)
            if form.options is not None:
                laws[name] = Pick(form.base, form.options, means, ends)
            elif means:
                head, usual = self._heads[name][0], float(form.heads[0].own.mean())
                mean = replace(means[0], usual=(usual, head.spread or 1))
                laws[name] = amount = Amount(
                    form.base, mean, head.noise, form.shift, ends, whole, form.level
                )
                if cap := form.unknown.cap:
                    tilts = members(head, next(signs) * _TILT)[1]
                    laws[name] = Censored(amount, cap, tilts.astype(np.float32))
            else:
                laws[name] = Resampled(form.base)
            if settled := form.unknown.settled:
                laws[name] = Partly(settled, laws[name])
        laws |= {name: Exact(Base(each.value)) for name, each in self.blueprint.exact.items()}
        by_member = {name: values.astype(np.float32) for name, values in params.items()}
        order, exogenous = self.blueprint.order(self.forms), self.blueprint.exogenous(self.forms)
        rows = self.observed.folds != at
        causes = {cause for form in self.forms.values() for cause in form.unknown.causes}
        hidden = self.observed.hidden if causes & {*self.observed.lags} else self.observed.lasting
        parts = order, laws, exogenous, by_member, rows, streams, originals
        return World(self.observed, *parts, tuple(hidden))

    def _ends(self, name: str) -> tuple[float, float]:
        """A state's range, or as far as the log goes past it. An outcome keeps its sign."""
        feature, values = self.observed.features.get(name), self.observed[name]
        least, most = float(np.nanmin(values)), float(np.nanmax(values))
        if feature and feature.range:
            return min(least, feature.extent[0]), max(most, feature.extent[1])
        if name == REWARD:
            # With no formula, nothing says that a step can earn more than the best logged one.
            return -np.inf, most
        return (0 if least >= 0 else -np.inf), np.inf


def _opposed(halves: Doubles) -> Doubles:
    return np.concatenate([halves, -halves])
