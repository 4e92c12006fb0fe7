"""How many logged rows each rule and limit speaks of, and what the log did in them."""

import numpy as np

from exid_rules.backends.batch import Frame
from exid_rules.core.arrays import Reals
from exid_rules.runtime.explanation import follows_advice
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.actions import Actions, Decision
from exid_rules.semantics.program import Ban, Bound, Limit, Program


def rule_tallies(
    rules: RuleSet, decision: Decision, actions: Actions
) -> tuple[list[int], list[int]]:
    """The rows that each rule decides, and those that follow it. Entry 0 is for no rule."""
    size, follows = len(rules.program.rules) + 1, follows_advice(rules.schema, decision, actions)
    rows, agreed = (np.bincount(n, minlength=size) for n in (decision.rule, decision.rule[follows]))
    return rows.tolist(), agreed.tolist()


def in_reading_order(program: Program) -> list[Limit]:
    return sorted(program.limits, key=lambda limit: limit.span)


def limit_tallies(
    rules: RuleSet, states: Reals, decision: Decision, actions: Actions
) -> dict[Limit, dict[str, int]]:
    """In reading order: the rows that each limit applies to, and those that broke it."""
    frame, excluded, tallies = Frame(states), decision.excludes(actions), {}
    for limit in in_reading_order(rules.program):
        with np.errstate(all="ignore"):
            applies = np.broadcast_to(frame.truth(limit.condition)[0], len(states))
            if isinstance(limit, Ban):
                past = np.isin(actions, limit.actions)
            else:
                edge = frame.number(limit.value)
                values = (
                    actions[:, limit.component]
                    if isinstance(limit, Bound)
                    else actions @ limit.weights
                )
                past = values > edge if limit.is_upper else values < edge
        tallies[limit] = {
            "applies": int(applies.sum()),
            "broken": int((applies & past & excluded).sum()),
        }
    return tallies
