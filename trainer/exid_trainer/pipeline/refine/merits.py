"""Scores drafts: by their return in the world or, where it cannot judge, by a policy's actions."""

from collections.abc import Sequence

import numpy as np

from exid_rules.core.arrays import Doubles, Floats
from exid_rules.runtime.explanation import follows_advice
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.rollouts import served
from exid_trainer.learners.problem import Problem
from exid_trainer.pilots.expectations import visited_by

_MOST_STATES = 6000
_LEAST_AGREEMENT_GAIN = 0.01


class Merits:
    def __init__(self, problem: Problem, policy: Policy, judge: Judge | None) -> None:
        self.simulation = judge.simulation if judge else None
        self.rng = problem.context.rng("refining")
        states = self.rng.permutation(problem.log.states)[:_MOST_STATES]
        if judge:
            visited = self.rng.permutation(visited_by(policy, judge))
            states = np.vstack([states, visited[:_MOST_STATES]])
        self.states: Floats = states[problem.rules.evaluator.trace(states).sound]
        self.actions, defers = served(policy, self.states)
        self.states, self.actions = self.states[~defers], self.actions[~defers]

    @property
    def measure(self) -> str:
        return "return in the model" if self.simulation else "agreement with the policy"

    def _agreement(self, draft: RuleSet) -> float:
        """The share of states where it advises as the policy acts, less where it differs."""
        decision = draft.evaluator.trace(self.states).decision
        follows = follows_advice(draft.schema, decision, self.actions)
        return float(2 * (follows & decision.covered).mean() - decision.covered.mean())

    def __call__(self, drafts: Sequence[RuleSet]) -> Doubles:
        """For choosing among drafts: a standard error under each one's gain on the first."""
        if not self.simulation:
            return np.array([*map(self._agreement, drafts)])
        first, *others = map(Policy, drafts)
        gains, start = self.simulation.rank(others, first)
        return start + np.array([0, *(g.value - np.hypot(g.error, g.untried) for g in gains)])

    def confirmed(
        self, draft: RuleSet, others: Sequence[RuleSet]
    ) -> tuple[float, list[tuple[float, bool]]]:
        """The draft's merit, then each other's, with whether the draft clearly beats it."""
        if not self.simulation:
            own, *rest = self([draft, *others]).tolist()
            return own, [(merit, own - merit >= _LEAST_AGREEMENT_GAIN) for merit in rest]
        losses, own = self.simulation.rank([*map(Policy, others)], Policy(draft))
        return own, [(own + each.value, each.interval.high < 0) for each in losses]
