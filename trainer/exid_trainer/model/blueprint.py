"""The effects as a log leaves them: each line checked, and a form for all that is left unknown."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from exid_rules.backends.columns import evaluate, params_in, reads
from exid_rules.semantics.program import Equation
from exid_rules.semantics.terms import NO_VALUE, ZERO, Choose, Input, Missing, Number, own
from exid_rules.syntax.text import NOWHERE
from exid_trainer.data.assignment import Assignment, assignment_of, practised
from exid_trainer.data.dataset import Dataset
from exid_trainer.model.causes import (
    check_dependence,
    check_direction,
    check_practice,
    is_clearly_better,
    may_have_levels,
    with_causes_left_out,
    with_earlier_actions,
)
from exid_trainer.model.censoring import Bounds, unstated_caps
from exid_trainer.model.equations import check_equation, fit_params
from exid_trainer.model.levels import Levels, levels_of
from exid_trainer.model.line_checks import LineCheck
from exid_trainer.model.mechanisms import Base
from exid_trainer.model.model_selection import MOST_OPTIONS, FittedForm, Unknown, best_form
from exid_trainer.model.variables import (
    ENDING,
    REWARD,
    Observed,
    decided,
    level_of,
    moving,
    next_of,
    visible,
)

# Past these, fitting each unknown on its own takes too long. More rows would change no term.
MOST_UNKNOWNS, MOST_UNNAMED, MOST_ROWS = 100, 40, 20_000
FEWEST_ROWS = 20
# An ending's reward is its own kind if it lies this many times as far from the mean as the others.
_ENDING_APART = 3
# The share of the held-out loss that is left.
_MUCH_EXPLAINED = 0.75
_OR_FORESEEN = (
    ". Or else those who decided saw it coming, so the verdict takes the lower of the two readings"
)


@dataclass
class Blueprint:
    """Making one checks every line, and mends what the log contradicts."""

    dataset: Dataset
    rng: np.random.Generator
    checks_causes: bool = True

    def __post_init__(self) -> None:
        self.observed = observed = Observed(self.dataset, self.rng)
        self.program, self.schema = observed.program, observed.schema
        self.fitted = fit_params(observed)
        self.params = {name: each.value for name, each in self.fitted.items()}
        for name, each in self.fitted.items():
            if each.own is not None:
                observed.give_each_unit(own(name), each.own)
        equation_checks = [check_equation(observed, e, self.params) for e in self.program.equations]
        self._sort_equations([found.status != "contradicted" for found in equation_checks])
        self.caps = {cap.name: cap for cap in self.program.caps}
        outcomes = [o.name for o in self.schema.outcomes if o.name not in {*self.exact, *self.caps}]
        self.caps |= {cap.name: cap for cap in unstated_caps(observed, outcomes)}
        self.unknowns = {name: self._unknown(name) for name in self._unknown_names()}
        self._forms: dict[str, FittedForm] = {}
        self._as_written: dict[str, FittedForm] = {}
        for name in (name for name, equation in self.rough.items() if equation.exact):
            self._give_outcomes(name)
        self.assignment, self.checks = assignment_of(self.dataset), [*equation_checks]
        if self.checks_causes and len(self.dataset.log) >= FEWEST_ROWS:
            self.checks += [self._check_practice()] if self.program.practice else []
            self.checks += [*self._check_dependences(), *self._check_directions()]
        self.checks.sort(key=lambda each: each.line)

    def _sort_equations(self, hold: list[bool]) -> None:
        """A contradicted line with an `if` leaves its rows unknown."""
        self.exact: dict[str, Equation] = {}
        self.rough: dict[str, Equation] = {}
        self.settled: dict[str, Number] = {}
        pairs = list(zip(self.program.equations, hold, strict=True))
        for target in dict.fromkeys(each.target for each in self.program.equations):
            lines = [each for each, _ in pairs if each.target == target]
            held = [each for each, holds in pairs if each.target == target and each.exact and holds]
            cases = tuple((each.where, each.value) for each in held if each.where)
            if len(held) == len(lines) and not lines[-1].is_partial:
                value = Choose(cases[:-1], lines[-1].value) if cases else lines[-1].value
                self.exact[target] = lines[-1]._replace(value=value, where=None)
                continue
            if cases:
                self.settled[target] = Choose(cases, NO_VALUE)
            if not (lines[-1].is_partial or lines[-1] in held):
                self.rough[target] = lines[-1]

    def _unknown_names(self) -> Iterable[str]:
        observed, names = self.observed, [outcome.name for outcome in self.schema.outcomes]
        names += [next_of(feature.name) for feature in moving(self.schema)]
        for name in (name for name in names if name not in self.exact):
            if np.isfinite(self._plain(name).bounds(observed, self.params).values).any():
                yield name
            elif name in self.settled:
                # No row shows what happens elsewhere, so nothing is taken to.
                feature = observed.features[name]
                rest = ZERO if feature.name == name else Input(feature)
                value = Choose(((Missing(self.settled[name]), rest),), self.settled[name])
                self.exact[name] = Equation(name, True, value, NOWHERE)
        if self._has_undeclared_endings:
            yield ENDING
        if self.program.reward is None:
            yield REWARD

    @cached_property
    def _has_undeclared_endings(self) -> bool:
        """Where the log does not show that an `ends if` line was met, the ending is learned too."""
        columns, unexplained = dict(self.observed.inputs.columns), self.observed[ENDING] == 1
        for name in [*self.exact] * len(self.exact):
            worked_out = evaluate(self.exact[name].value, columns, self.params)
            columns[name] = np.where(np.isnan(columns[name]), worked_out, columns[name])
        for ending in self.program.endings:
            unexplained &= evaluate(ending.condition, columns) != 1
        return bool(unexplained.any())

    def _target(self, written: str) -> str:
        return written if written in self.observed.features else REWARD

    def _unknown(self, name: str) -> Unknown:
        observed, program = self.observed, self.program
        listed = [line for line in program.dependences if self._target(line.target) == name]
        causes = [c for line in listed for c in line.causes] if listed else observed.known_before
        directions = {
            cause: 1 if line.rises else -1
            for line in program.directions
            if self._target(line.target) == name
            for cause in line.causes
        }
        if name == REWARD and not listed and self._endings_pay_apart():
            causes = [*causes, ENDING]
        rough = Base(self.rough[name].value) if name in self.rough else None
        has_level = any(line.on_unit for line in listed)
        is_shared = observed.repeats(name).any()
        if is_shared and not listed:
            # What is the same for all units cannot follow from what sets them apart.
            causes = [cause for cause in causes if observed.repeats(cause).any()]
        habits = [] if has_level or is_shared else observed.habits
        every = tuple(dict.fromkeys([*causes, *directions, *habits]))
        stated = frozenset(every if listed else [*directions, *habits])
        directions = {} if rough else directions
        unknown = replace(
            self._plain(name), causes=every, rough=rough, directions=directions, stated=stated
        )
        if not has_level:
            return unknown
        unknown = replace(self._with_level(unknown), stated=stated | {level_of(name)})
        # The log-odds of a pick are on another scale, so there the level stays a cause.
        is_amount = len(np.unique(observed[name])) > MOST_OPTIONS or unknown.cap or rough
        return replace(unknown, causes=every) if is_amount else unknown

    def _plain(self, name: str) -> Unknown:
        settled = Base(self.settled[name]) if name in self.settled else None
        return Unknown(name, (), settled=settled, cap=self.caps.get(name))

    def levels(self, unknown: Unknown, is_straight: bool = False) -> Levels:
        observed, rough = self.observed, unknown.rough or Base()
        values, sides = unknown.bounds(observed, self.params)
        is_amount = not unknown.rough and len(np.unique(values[np.isfinite(values)])) > 2
        left = Bounds(values - rough(observed.inputs, self.params), sides)
        causes = [name for name in unknown.causes if name not in observed.habits]
        return levels_of(observed, causes, left, may_be_logged=is_amount, is_straight=is_straight)

    def _with_level(self, unknown: Unknown) -> Unknown:
        found = self.levels(unknown)
        self.observed.give_each_unit(name := level_of(unknown.name), found.values)
        return replace(unknown, causes=(*unknown.causes, name), levels=found)

    def _with_what_lasts(self, form: FittedForm) -> FittedForm:
        """A level for each unit, and earlier actions, where the log shows them."""
        observed, unknown = self.observed, form.unknown
        is_shared = observed.repeats(unknown.name).any()
        if len(self.dataset.log) < FEWEST_ROWS or unknown.name == ENDING or is_shared:
            return form
        if not unknown.levels and may_have_levels(observed, form):
            levelled = best_form(observed, self._with_level(unknown), self.params)
            form = levelled if is_clearly_better(observed, levelled, form) else form
        return with_earlier_actions(observed, form, self.params)

    def _endings_pay_apart(self) -> bool:
        rewards, ended = self.observed[REWARD].astype(float), self.observed[ENDING] == 1
        if ended.all() or not ended.any():
            return False
        distances = (rewards - rewards[~ended].mean()) ** 2
        return bool(distances[ended].mean() > _ENDING_APART**2 * distances[~ended].mean())

    def _needs(self, name: str, unknowns: Mapping[str, Unknown]) -> set[str]:
        """The variables that it is worked out from."""
        equation, unknown = self.exact.get(name) or self.rough.get(name), unknowns.get(name)
        needs = {*(reads(equation.value) if equation else ()), *(unknown.causes if unknown else ())}
        needs |= unknown.rough_reads if unknown else set()
        cap = self.caps.get(name)
        for node in filter(
            None, [self.settled.get(name), *((cap.floor, cap.ceiling) if cap else ())]
        ):
            needs |= reads(node)
        if name == ENDING:
            needs |= {each for line in self.program.endings for each in reads(line.condition)}
        for state in (each for each in self.program.computed if next_of(each.feature.name) == name):
            needs |= {next_of(each) for each in reads(state.value)} & self.observed.features.keys()
        return needs

    def _give_outcomes(self, name: str) -> None:
        """What a wrong equation left out is often an outcome."""

        def follows(other: str) -> bool:
            return other == name or any(map(follows, self._needs(other, self.unknowns)))

        unknown = self.unknowns[name]
        more = [
            o.name for o in self.schema.outcomes if o.name in self.unknowns and not follows(o.name)
        ]
        self.unknowns[name] = replace(
            unknown, causes=tuple(dict.fromkeys([*unknown.causes, *more]))
        )

    def form(self, name: str) -> FittedForm:
        if name not in self._forms:
            form = best_form(self.observed, self.unknowns[name], self.params)
            form = self._with_next_states(form) if name in (ENDING, REWARD) else form
            is_listed = any(self._target(each.target) == name for each in self.program.dependences)
            self._forms[name] = form if is_listed else self._with_what_lasts(form)
            self.unknowns[name] = self._forms[name].unknown
        return self._forms[name]

    @cached_property
    def _drawn_states(self) -> list[str]:
        """Those whose next value is an unknown, if every row shows it."""
        names = [each.name for each in moving(self.schema) if next_of(each.name) in self.unknowns]
        return names if self.dataset.log.has_next.all() else []

    def _with_next_states(self, plain: FittedForm) -> FittedForm:
        """An ending or a reward often follows from where the step led. If that explains much of
        it, a plan cannot earn the one without the other."""
        unknown, drawn = plain.unknown, [*map(next_of, self._drawn_states)]
        if unknown.stated or not (drawn and plain.heads):
            return plain
        if plain.heads[0].whole.is_exact:
            return plain
        fuller = replace(unknown, causes=(*unknown.causes, *drawn))
        form = best_form(self.observed, fuller, self.params)
        return form if form.losses.mean() < _MUCH_EXPLAINED * plain.losses.mean() else plain

    def _check_practice(self) -> LineCheck:
        observed = self.observed
        if (usual := practised(self.dataset)) is not self.dataset:
            # The line is about people. A pilot's policy may have looked at any state.
            observed.seen_by_practice += [
                f.name for f in visible(self.schema) if f.name not in observed.seen_by_practice
            ]
            observed = Observed(usual, self.rng)
        found = check_practice(observed, self.params)
        if self.assignment is Assignment.RANDOMISED and found.status == "contradicted":
            self.assignment = Assignment.STATED
        return found

    def _check_dependences(self) -> Iterator[LineCheck]:
        observed, acting = self.observed, {*decided(self.schema), *self.observed.lags}
        for line in self.program.dependences:
            if (name := self._target(line.target)) in self.unknowns:
                written = self.form(name)
                form = self._with_what_lasts(with_causes_left_out(observed, written, self.params))
                result = check_dependence(observed, line, written, form)
                self._forms[name], self.unknowns[name] = form, form.unknown
                is_foreseen = acting & ({*form.unknown.causes} - {*written.unknown.causes})
                if is_foreseen and self.assignment is Assignment.UNKNOWN:
                    self._as_written[name] = written
                    result = replace(result, detail=result.detail + _OR_FORESEEN)
                yield result

    def _check_directions(self) -> Iterator[LineCheck]:
        observed, acting = self.observed, {*decided(self.schema)}
        for way in self.program.directions:
            if (name := self._target(way.target)) in self.unknowns:
                is_randomised = self.assignment.has_known_chances
                result = check_direction(observed, way, form := self.form(name), is_randomised)
                if result.confounded and is_randomised:
                    kept = {c: s for c, s in form.unknown.directions.items() if c not in acting}
                    self.unknowns[name] = form.unknown = replace(form.unknown, directions=kept)
                    result = replace(result, confounded=False)
                yield result

    def fit_readings(self) -> list[dict[str, FittedForm]]:
        """Each unknown's form. There are two readings if decisions predict an unknown that the
        expert says they do not cause: that those who decided saw it coming, or that they do."""
        # It needs torch, which a pilot's use of a blueprint does not.
        from exid_trainer.model.potential import with_potential

        mended = {name: self.form(name) for name in self.unknowns}
        if (reward := mended.get(REWARD)) and self._drawn_states and not reward.unknown.stated:
            mended[REWARD] = with_potential(self.observed, reward, self._drawn_states, self.params)
        for form in [*mended.values(), *self._as_written.values()]:
            for head in form.heads:
                head.split_by_regime()
        return [mended | self._as_written, mended] if self._as_written else [mended]

    def order(self, forms: Mapping[str, FittedForm]) -> list[str]:
        """In which the variables of a step are drawn."""
        unknowns = {name: each.unknown for name, each in forms.items()}
        # The ending has a place in the order even where only `ends if` lines give it.
        drawn = [*unknowns, *self.exact, ENDING]
        computed = [next_of(state.feature.name) for state in self.program.computed]
        given = {*self.observed.known_before, *self.observed.hidden, *self.program.estimates}
        needs = {name: sorted(self._needs(name, unknowns) - given) for name in [*drawn, *computed]}
        order = TopologicalSorter(needs).static_order()
        # A computed state is worked out early only if an effect or an ending reads it.
        return [n for n in order if n not in computed or any(n in needs[m] for m in drawn)]

    def exogenous(self, forms: Mapping[str, FittedForm]) -> frozenset[str]:
        """The variables of a step that no decision can reach, however long ago it was made."""
        unknowns = {name: each.unknown for name, each in forms.items()}
        needs = {name: self._needs(name, unknowns) for name in [*unknowns, *self.exact]}
        drawn = needs.keys() - {ENDING}
        needs |= {each.name: {next_of(each.name)} for each in moving(self.schema)}
        # A log has only a bound of what was capped, so that must be drawn.
        found = {*needs, *self.observed.lasting} - self.caps.keys()
        while reached := {name for name in found if not needs.get(name, set()) <= found}:
            found -= reached
        return frozenset(found & drawn)

    def learns_from_decisions(self, forms: Mapping[str, FittedForm]) -> bool:
        """Whether an effect of the action that no equation gives can reach the return."""
        unknowns = {name: each.unknown for name, each in forms.items()}
        acting, reward = {*decided(self.schema), *self.observed.lags}, self.program.reward
        pending, seen = {ENDING, *(reads(reward.value) if reward else [REWARD])}, set[str]()
        if self.dataset.has_several_steps:
            pending |= {next_of(feature.name) for feature in visible(self.schema)}
        while pending:
            seen |= pending
            pending = {n for name in pending for n in self._needs(name, unknowns)} - seen
        for name in seen & unknowns.keys():
            is_fitted = (
                name in self.rough and params_in(self.rough[name].value) & self.params.keys()
            )
            causes = self._needs(name, unknowns) if is_fitted else {*unknowns[name].causes}
            if acting & causes:
                return True
        return False

    @property
    def has_unrecorded_parts(self) -> bool:
        return bool(self.caps) or len(self.observed.lasting) > len(self.observed.habits)

    def can_forecast(self, name: str) -> bool:
        rough, unknown = self.rough.get(name), self.unknowns[name]
        has_traits = rough and params_in(rough.value) & {*self.observed.lasting}
        return not (unknown.cap or unknown.levels or has_traits)

    @property
    def obstacle(self) -> str | None:
        """Why no world can be built."""
        if len(self.dataset.log) < FEWEST_ROWS:
            return "the log is too short to learn a model from"
        is_raw = len(self.schema.entries) - len(self.schema.features) > MOST_UNNAMED
        if len(self.unknowns) > (most := MOST_UNNAMED if is_raw else MOST_UNKNOWNS):
            return f"a model would have more than {most} unknowns"
        return None
