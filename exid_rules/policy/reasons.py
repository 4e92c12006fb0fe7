"""A policy's likeliest actions by name, each beside what the rules said."""

from typing import Any

import numpy as np

from exid_rules.answers import binding_limits, show_actions, show_lines
from exid_rules.evaluator import Floats
from exid_rules.language.numbers import shortest
from exid_rules.policy.policy import Policy
from exid_rules.states import outside_range


def actions_with_reasons(policy: Policy, states: Floats) -> dict[str, list[Any]]:
    """Columns: the action or its components, then `probability`, `rule_line` and `why`."""
    schema, decision = policy.rules.schema, policy.rules.decide_checked(states)
    columns: dict[str, list[Any]]
    if schema.components:
        columns = {
            part.name: [(int if part.whole else float)(float(shortest(value))) for value in values]
            for part, values in zip(schema.components, policy.act(states).T, strict=True)
        }
        follows = decision.covered
        ranges = np.array([part.range for part in schema.components], np.float32)
        limited = ((decision.low != ranges[:, 0]) | (decision.high != ranges[:, 1])).any(axis=1)
    else:
        chances = policy.probabilities(states)
        best = chances.argmax(axis=1)
        columns = {
            "action": [schema.actions[action].name for action in best],
            "probability": chances.max(axis=1).round(3).tolist(),
        }
        follows, limited = (
            decision.actions[np.arange(len(best)), best],
            decision.forbidden.any(axis=1),
        )

    falls_back = policy.falls_back(states, decision)

    program, outside = policy.rules.program, {f: outside_range(f, states) for f in schema.features}
    matched = policy.rules.evaluator.trace(states).matched

    def why(row: int) -> str:
        line = decision.line[row]
        if follows[row]:
            notes = [
                f"follows line {line}",
                *["the log has nothing like it"] * bool(falls_back[row]),
            ]
        elif line:
            advice = show_actions(schema, decision.actions[row])
            notes = [f"overrules line {line}, which advises {advice}"]
        elif matched[row]:
            notes = [
                f"the advice of line {policy.rules.evaluator.lines[matched[row]]} is forbidden"
            ]
        else:
            notes = ["no advice applies" if limited[row] else "no rule applies"]
        if limited[row]:
            notes.append(f"limited by {show_lines(program, binding_limits(program, states[row]))}")
        notes += [f"{f.name} is outside its range" for f, where in outside.items() if where[row]]
        return "; ".join(notes)

    lines = [int(line) or None for line in decision.line]
    return columns | {"rule_line": lines, "why": [why(row) for row in range(len(states))]}
