"""The limits that the rule file has now, held against a policy that may never have seen them."""

from dataclasses import dataclass

import numpy as np

from exid_rules.backends.answers import binding_limits
from exid_rules.core.arrays import Mask, Reals
from exid_rules.core.errors import ExidError
from exid_rules.exports.sentences import Sentences
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.actions import Actions
from exid_rules.syntax import nodes as s
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.workspace import Workspace


@dataclass(frozen=True)
class LaterLimits:
    policy: Policy
    rules: RuleSet | None

    @classmethod
    def of(cls, workspace: Workspace, policy: Policy) -> "LaterLimits":
        try:
            return cls(policy, RuleFile.chosen_in(workspace).compiled())
        except ExidError:
            return cls(policy, None)

    @property
    def can_tell(self) -> bool:
        """Whether the file compiles, and reads only states and actions that the policy has."""
        if (now := self.rules) is None:
            return False
        own = {(f.name, f.categories) for f in self.policy.rules.schema.features}
        needed = {(f.name, f.categories) for f in now.schema.features}
        is_named = not (now.schema.is_partly_named or self.policy.rules.schema.is_partly_named)
        return is_named and needed <= own and now.space.names == self.policy.rules.space.names

    def objections(self, states: Reals, actions: Actions, is_decided: Mask) -> dict[int, str]:
        """By row, the limits that apply where the policy's action is now forbidden."""
        if not ((now := self.rules) and self.can_tell and len(states)):
            return {}
        places = {f.name: f.index for f in self.policy.rules.schema.features}
        states = states[:, [places[f.name] for f in now.schema.entries]]
        is_barred = now.evaluator.trace(states).decision.excludes(actions) & is_decided
        words = limits_in_words(Sentences(now.program))
        return {
            int(row): "; ".join(words[each] for each in binding_limits(now.program, states[row]))
            for row in np.flatnonzero(is_barred)
        }


def limits_in_words(words: Sentences) -> dict[object, str]:
    """By each of the program's limits."""
    written = [n.span for n in words.program.syntax.statements if isinstance(n, s.Ban | s.Bound)]
    said = {
        span.start: each.then + (f" if {' and '.join(each.when)}" if each.when else "")
        for span, each in zip(written, words.limits, strict=False)
    }
    program = words.program
    return {
        limit: said.get(limit.span.start, program.source.excerpt(limit.span))
        for limit in program.limits
    }
