"""A policy's likeliest actions by name, each with its reasons in words."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from exid_rules.backends.answers import binding_limits, show_advice, show_lines
from exid_rules.core.arrays import Floats, Reals
from exid_rules.core.errors import ExidError, listing
from exid_rules.runtime.allocation import Purse
from exid_rules.runtime.destination import READABLE
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.states import outside_range

_UNLIKE = {
    "rules": "the log has nothing like it",
    "neither": "neither the log nor the rules know this state",
}
_UNTRIED = "the log has not tried this in states like it"


def gain_cells(policy: Policy, gains: Floats) -> dict[str, list[Any]]:
    """The column `gain`, for a policy that has `worth`. A component of that name keeps it."""
    name = (
        "expected_gain"
        if "gain" in policy.rules.action_names and policy.rules.space.is_numeric
        else "gain"
    )
    return {name: [float(f"{v:z.4g}") if v == v else None for v in gains]} if policy.worth else {}


def actions_with_reasons(
    policy: Policy, states: Reals, defer: bool = False, purses: Sequence[Purse] | None = None
) -> dict[str, list[Any]]:
    """Columns: the action or its components, then `probability`, `gain`, and the reasons."""
    if defer and policy.rules.program.budgets:
        raise ExidError("a policy under a budget never defers, since nobody else would hold it")
    schema, explained = policy.rules.schema, policy.explain(states, purses)
    decision = explained.decision
    chances = explained.probabilities
    columns = (space := policy.rules.space).cells(space.of_codes(explained.actions))
    if chances is not None:
        columns["probability"] = chances.max(axis=1).round(3).tolist()
    columns |= gain_cells(policy, explained.gains)
    deferred = explained.defers | (defer & (explained.support == "neither"))
    for cells in columns.values():
        for row in deferred.nonzero()[0]:
            cells[row] = None

    program, outside = policy.rules.program, {f: outside_range(f, states) for f in schema.features}
    matched = policy.rules.evaluator.trace(states).matched
    by_file = None if policy.spends_by_worth else policy.learned
    advised = by_file.evaluator.trace(states).decision if by_file else decision
    learned = advised.line if by_file else None
    is_held = np.asarray(explained.held_back.any(axis=1))
    is_spare = (
        ~decision.covered
        & bool(program.budgets and policy.is_rules)
        & (not (by_file or policy.imitation))
    )

    def by_rules(row: int) -> str:
        if explained.follows[row]:
            return f"follows line {decision.line[row]}"
        if line := decision.line[row]:
            advice = show_advice(program, decision, row)
            if explained.defers[row] or is_held[row] or is_spare[row]:
                return f"line {line} advises {advice}"
            return f"overrules line {line}, which advises {advice}"
        if matched[row]:
            return f"the advice of line {policy.rules.evaluator.lines[matched[row]]} is forbidden"
        return "no advice applies" if explained.limited[row] else "no rule applies"

    def by_limits(row: int) -> str:
        lines = show_lines(program, binding_limits(program, states[row]))
        if deferred[row]:
            # Whoever decides instead must still keep to them.
            return f"the file {space.show_limits(decision, row)} ({lines})"
        return f"{'held back' if explained.bound[row] else 'limited'} by {lines}"

    def by_budgets(row: int) -> str:
        wanted = space.show_action(space.of_codes(explained.wanted[row, None])[0])
        lines = show_lines(program, [*compress(program.budgets, explained.held_back[row])])
        return f"{wanted} is held back by the budget on {lines}"

    def why(row: int) -> str:
        notes = ["left to the usual practice"] if explained.defers[row] else []
        notes.append(by_rules(row))
        if is_held[row]:
            notes.append(by_budgets(row))
        elif is_spare[row]:
            notes.append("under a budget, such a case gets the cheapest action")
        elif learned is not None and learned[row]:
            notes.append(f"decided by line {learned[row]} of {READABLE}")
        if space.is_numeric and policy.is_rules and advised.covered[row] and not is_held[row]:
            unset = [f"`{name}`" for name in compress(space.names, np.isnan(advised.actions[row]))]
            notes += [f"no rule sets {listing(unset)}, so the middle is given"] if unset else []
        if explained.limited[row]:
            notes.append(by_limits(row))
        if policy.gate and explained.support[row] != "log":
            notes.append(_UNTRIED if explained.near_log[row] else _UNLIKE[explained.support[row]])
        notes += [f"{f.name} is outside its range" for f, where in outside.items() if where[row]]
        if deferred[row] and not explained.defers[row]:
            notes.append("deferred")
        return "; ".join(notes)

    for feature in (each for each in schema.features if each.name in program.estimates):
        columns[feature.name] = [float(f"{value:.4g}") for value in states[:, feature.index]]
    return columns | {
        "rule_line": [int(line) or None for line in decision.line],
        "support": explained.support.tolist(),
        "why": [why(row) for row in range(len(states))],
    }
