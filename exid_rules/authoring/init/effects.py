"""The effects that a log suggests, for `init` to offer as comments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from exid_rules.authoring.init.identities import Term, find_identity
from exid_rules.authoring.init.influence import Influences, curves_of
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.core.errors import counted, percent
from exid_rules.logs.log import Log, LogOptions
from exid_rules.logs.precision import ROUNDING, last_digit
from exid_rules.logs.reader import read_decisions, read_steps
from exid_rules.semantics.implied_states import delayed
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import show_value

FEWEST_ROWS, _MOST_ROWS, MOST_STATES = 30, 5000, 32
# Real records have slips. A formula that misses more rows than this is offered as rough.
_MOST_SLIPS = 0.01
# The longest delay that is looked for, in steps.
_LONGEST_DELAY = 12


@dataclass(frozen=True)
class Suggestion:
    kind: Literal["constant", "identity", "unmoved", "conditional", "capped", "level"]
    state: str
    text: str
    evidence: str


def suggest_effects(path: Path, program: Program, options: LogOptions) -> list[Suggestion]:
    if not 0 < len(program.schema.features) <= MOST_STATES:
        return []
    log = read_steps(path, program, replace(options, drop_missing=True))
    if len(steps := np.flatnonzero(log.has_next)) < FEWEST_ROWS:
        return []
    return list(_suggestions(program, log.take(steps, "with no next state")))


def predictors(
    path: Path, program: Program, options: LogOptions, seen: Sequence[Feature]
) -> list[str] | None:
    """Those of the states `seen` that predict the action, or None if the log cannot show."""
    if not 0 < len(seen) <= MOST_STATES:
        return None
    log = read_decisions(path, program, replace(options, drop_missing=True))
    rows = np.random.default_rng(0).permutation(len(log.actions))[:_MOST_ROWS]
    actions = program.space.encode(log.actions[rows]).astype(float)
    # The last name's column follows from the others, and would count their evidence twice.
    varying = np.flatnonzero(actions.std(axis=0))
    actions = actions[:, varying if program.space.is_numeric else varying[:-1]]
    curves = {feature.name: curves_of(feature, log.states[rows, feature.index]) for feature in seen}
    influences = Influences(curves, actions)
    return influences.causes(actions) if influences.can_tell and len(rows) >= FEWEST_ROWS else None


def _suggestions(program: Program, whole: Log) -> Iterator[Suggestion]:
    drawn = np.sort(np.random.default_rng(0).permutation(len(whole))[:_MOST_ROWS])
    log, rows = whole.take(drawn, "not drawn"), counted(len(drawn), "step")
    states = {
        feature: log.states[:, feature.index]
        for feature in program.schema.features
        if not (feature.optional or feature.absence_of)
    }
    actions = program.space.columns(log.actions)
    decided = [t for f in program.space.variables for t in _terms(f, actions[f.name])]
    terms = [*(t for f, values in states.items() for t in _terms(f, values)), *decided]
    delays = [*_delays(program, whole, drawn)]
    curves = {feature.name: curves_of(feature, values) for feature, values in states.items()}
    influences = Influences(curves, np.column_stack([term.values for term in decided]))
    for feature, values in states.items():
        name, after = feature.name, _terms(feature, log.next_states[:, feature.index])
        if (whole.states[:, feature.index] == whole.next_states[:, feature.index]).all():
            evidence = f"it never changes, in {counted(len(whole), 'step')}"
            yield Suggestion("constant", name, f"next({name}) = {name}", evidence)
        elif not feature.categories and (
            found := _best_identity(_terms(feature, values)[0], after[0], terms, delays)
        ):
            formula, met = found
            sign = "=" if met.mean() >= 1 - _MOST_SLIPS else "~"
            evidence = f"exact in {'all' if met.all() else percent(met.mean()) + ' of'} {rows}"
            yield Suggestion("identity", name, f"next({name}) {sign} {formula}", evidence)
        elif (causes := influences.causes_alone([term.values for term in after])) is not None:
            text = f"next({name}) depends on {', '.join(causes) or 'nothing'}"
            yield Suggestion("unmoved", name, text, "the action does not seem to move it")
        elif feature.kind != "real":
            yield from _resets(feature, values, log.next_states[:, feature.index], decided)


def _delays(program: Program, log: Log, rows: Ints) -> Iterator[Term]:
    """Of each numeric action. Before an episode's first row, nothing is under way."""
    if not program.space.is_numeric:
        return
    episodes = log.episodes if log.series is None else log.series
    for part, values in zip(program.space.variables, log.actions.T, strict=True):
        for steps in range(1, _LONGEST_DELAY + 1):
            earlier = np.roll(values, steps) * (np.roll(episodes, steps) == episodes)
            earlier[:steps] = 0
            yield _terms(part, earlier[rows])[0]._replace(text=delayed(part.name, steps))


def _best_identity(
    now: Term, then: Term, terms: Sequence[Term], delays: Sequence[Term]
) -> tuple[str, Mask] | None:
    """A delay is tried only where the row's own numbers are not enough."""
    found = find_identity(now, then, terms)
    if not delays or (found and found[1].mean() >= 1 - _MOST_SLIPS):
        return found
    options = filter(None, [found, find_identity(now, then, [*terms, *delays])])
    return max(options, key=lambda each: each[1].mean(), default=None)


def _resets(
    feature: Feature, now: Floats, then: Floats, decided: Sequence[Term]
) -> Iterator[Suggestion]:
    """An action after which a state always has one value, whatever it had before."""
    for term in (each for each in decided if each.is_condition):
        rows = term.values == 1
        value, moves = then[rows.argmax()], int((now != then)[rows].sum())
        if moves >= FEWEST_ROWS // 3 and (then[rows] == value).all() and (then != value).any():
            text = f"next({feature.name}) = {show_value(feature, value)} if {term.text[1:-1]}"
            evidence = f"exact in all {counted(int(rows.sum()), 'step')} of that kind"
            yield Suggestion("conditional", feature.name, text, evidence)


def _terms(feature: Feature, values: Floats) -> list[Term]:
    """A number as it is, and a category as one condition for each of its names."""
    if feature.categories:
        return [
            Term(f"({feature.name} == {label.name})", 1.0 * (values == label.code), 0, True)
            for label in feature.categories
        ]
    digit = last_digit(values) + ROUNDING * np.abs(values) if feature.kind == "real" else 0
    return [Term(feature.name, values.astype(float), digit, feature.kind == "flag")]
