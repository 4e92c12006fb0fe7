"""`diff`: whether two rule files decide alike. Declarations are matched by name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.analysis.advice import unlike
from exid_rules.analysis.prover import NoState
from exid_rules.analysis.search import Search, States
from exid_rules.authoring.diff.declarations import on_common_ground
from exid_rules.backends.answers import show_advice
from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.z3_rules import Encoding
from exid_rules.backends.z3_terms import Formula, all_of, any_of, negation
from exid_rules.core.arrays import Floats, Mask
from exid_rules.semantics.program import Program
from exid_rules.semantics.states import as_example, show_state
from exid_rules.semantics.terms import AnyOf
from exid_rules.syntax.diagnostics import Example

SECONDS = 20.0
MOST_EXAMPLES = 5
_UNIFORM_STATES = 100_000


@dataclass(frozen=True)
class Difference:
    where: str
    state: Example
    old: str
    new: str


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    share: float | None
    """Of the range, if there is one."""
    is_undecided: bool
    is_exact: bool


def _ending(program: Program) -> AnyOf:
    return AnyOf(tuple(condition for condition, _ in program.state_endings))


def _sums(program: Program) -> list[str]:
    return [*map(ties.shown, range(len(ties.lines)))] if (ties := program.tying) else []


def _behaviour(
    evaluator: Evaluator, states: States, names: Sequence[str], sums: Sequence[str]
) -> NDArray[Any]:
    """One row for each state, of all that a file says about it, with actions in this order."""
    trace, space = states.trace(evaluator), evaluator.program.space
    own = space.names
    padded = (np.pad(block, [(0, 0), (0, 1)]) for block in space.blocks(trace.decision))
    columns = [own.index(name) if name in own else -1 for name in names]
    rooms = np.full((len(states), len(sums)), np.inf)
    for at, tied in enumerate(_sums(evaluator.program)):
        rooms[:, sums.index(tied)] = np.where(trace.decision.is_tied, trace.decision.room, np.inf)[
            :, at
        ]
    said = np.hstack([*(block[:, columns] for block in padded), rooms]).astype(np.float32)
    said[~trace.sound] = np.nan
    return np.column_stack([said, states.comes_out(_ending(evaluator.program))])


def changed_rows(evaluators: Sequence[Evaluator], states: Sequence[States]) -> Mask:
    """Where two files differ, each on the same rows as it reads them."""
    names = sorted({name for each in evaluators for name in each.program.space.names})
    sums = sorted({tied for each in evaluators for tied in _sums(each.program)})
    return unlike(*map(partial(_behaviour, names=names, sums=sums), evaluators, states))


def _differs(old: Encoding, new: Encoding) -> Formula:
    def pairs() -> Iterator[Formula]:
        for first, second in zip(
            [*old.advised, *old.forbidden], [*new.advised, *new.forbidden], strict=True
        ):
            yield first != second
        for name in old.rooms | new.rooms:
            if name in old.rooms and name in new.rooms:
                yield old.rooms[name] != new.rooms[name]
            else:
                own = old if name in old.rooms else new
                assert own.program.tying
                yield own.rooms[name] < own.program.tying.unbound[[*own.rooms].index(name)]
        names = [component.name for component in new.program.schema.components]
        for at, component in enumerate(old.program.schema.components):
            other = names.index(component.name)
            (given, *ends), (also_given, *also) = old.settings[at], new.settings[other]
            yield given != also_given
            yield from (all_of([given, a != b]) for a, b in zip(ends, also, strict=True))
            yield from (
                a != b for a, b in zip(old.intervals[at], new.intervals[other], strict=True)
            )

    ends = [encoding.comes_out(_ending(encoding.program), True) for encoding in (old, new)]
    answered = all_of([old.sound, any_of(pairs())])
    return any_of([answered, negation(old.sound == new.sound), ends[0] != ends[1]])


def compare(old: Program, new: Program, seconds: float = SECONDS) -> Comparison:
    """Over the union of the two files' ranges."""
    programs = on_common_ground(old, new)
    evaluators, endings = list(map(Evaluator, programs)), list(map(_ending, programs))
    search = Search(programs, endings, seconds, _UNIFORM_STATES)
    features = programs[0].features_in(*endings, *(n for p in programs for n in p.deciding_nodes))

    def changed(states: States) -> Mask:
        return changed_rows(evaluators, [states, states])

    def kinds(states: States) -> NDArray[np.int64]:
        """Which rule matches in each file. It tells one difference from another."""
        first, second = (states.trace(e).matched.astype(np.int64) for e in evaluators)
        return first * (len(new.rules) + 1) + second

    def described(state: Floats) -> Difference:
        kind = kinds(States(state[None]))
        state = search.rounded(state, lambda states: changed(states) & (kinds(states) == kind))
        said = [_said(evaluator, state) for evaluator in evaluators]
        kept = [at for at, (a, b) in enumerate(zip(*said, strict=True)) if not at or a != b]
        before, after = ("; ".join(parts[at] for at in kept) for parts in said)
        return Difference(show_state(features, state), as_example(features, state), before, after)

    found = search.find(changed, lambda: _differs(*(Encoding(p, search.space) for p in programs)))
    rows = np.flatnonzero(mask := changed(search.pool))
    _, firsts, groups = np.unique(kinds(search.pool)[rows], return_index=True, return_inverse=True)
    largest = np.argsort(-np.bincount(groups, search.shares[rows]), kind="stable")[:MOST_EXAMPLES]
    states = list(search.pool.values[rows[firsts[largest]]])
    states = states or ([] if isinstance(found, NoState) else [found])
    has_ranges = not any(feature.lacks_range for feature in features)
    return Comparison(
        list(map(described, states)),
        search.share(mask) if has_ranges else None,
        found is NoState.UNDECIDED,
        search.is_exact(),
    )


def _said(evaluator: Evaluator, state: Floats) -> tuple[str, str, str]:
    """The advice, the limits and the ending, in words."""
    program, states = evaluator.program, States(state[None])
    trace = states.trace(evaluator)
    decision = trace.decision
    advice = show_advice(program, decision, 0)
    advice += f" (line {decision.line[0]})" if decision.line[0] else ""
    if not trace.sound[0]:
        line = trace.fault_line[0]
        advice = f"line {line} {program.fault}" if line else "the limits leave no action"
    limits = program.space.show_limits(decision, 0)
    return advice, limits, "ends" if states.comes_out(_ending(program))[0] else "does not end"
