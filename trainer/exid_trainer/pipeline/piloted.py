"""What a pilot's arms tell the run that is trained on its record."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from exid_rules.logs.log import POLICY
from exid_rules.runtime.policy import Policy, served
from exid_trainer.data.assignment import Assignment, is_usual
from exid_trainer.evaluation.gains import Interval
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.verdict import WORSE, Estimate, Grounds, conclude
from exid_trainer.learners.problem import Problem
from exid_trainer.model.blueprint import FEWEST_ROWS
from exid_trainer.pilots.trial import Trial
from exid_trainer.pilots.validity import checked

EARLIER, ARMS = "earlier run", "pilot"
# Policies that differ in fewer of the logged states than this share one's harm.
_ALIKE = 0.05
_ONLY_ARMS = (
    "people may have seen more than was recorded, so only a pilot's arms can show a gain, and they "
    "have not tried this policy"
)


@dataclass
class Piloted:
    """`whole` judges by every row. Where the log has no pilot, nothing here changes anything."""

    problem: Problem
    whole: Judge

    @cached_property
    def is_confounded(self) -> bool:
        """Whether the rows that people decided may mislead, and a policy's own can stand in."""
        blueprint = self.whole.blueprint
        if is_usual(self.whole.dataset.log).all() or len(self._given) < FEWEST_ROWS:
            return False
        return blueprint.assignment is Assignment.UNKNOWN or bool(blueprint.observed.habits)

    @cached_property
    def _given(self) -> np.ndarray:
        """The rows whose action a policy gave, which saw the states and nothing else."""
        log = self.whole.dataset.log
        has_chance = log.note("action_chance") != ""
        return np.flatnonzero((log.note("arm") == POLICY) & (has_chance | ~has_chance.any()))

    @cached_property
    def judge(self) -> Judge:
        """The one to search with."""
        return self.whole.on(self._given, "decided by people") if self.is_confounded else self.whole

    @cached_property
    def policy(self) -> Policy | None:
        """The one that was tried, if under these rules it still does what it did."""
        given, own = self.problem.given_earlier, self.problem.before
        if given and own and not self.problem.incumbent:
            for each in self.problem.finished(own), replace(own, gate=given.gate):
                if not self._differences(each, given):
                    return each
        return None

    def _differences(self, first: Policy, second: Policy) -> float:
        states = self.whole.dataset.log.states
        (own, defers), (other, also) = served(first, states), served(second, states)
        differs = (defers != also) | (~defers & ~first.rules.space.agree(own, other))
        return float(differs.sum() / max(1, (~defers | ~also).sum()))

    @cached_property
    def verdict(self) -> Estimate | None:
        """On `policy`, from the arms alone. There is none while a check of them fails."""
        if not (self.policy and self.problem.given_earlier):
            return None
        trial = Trial(self.problem.given_earlier, self.problem.log, None)
        if (standing := trial.standing()) is None or trial.includes_variations:
            return None
        if checked(trial, standing)[1] or None in (ends := [*standing.gain().values()]):
            return None
        reason = f"it rests on the pilot's own arms, with {standing.units:,} {trial.design.unit}s"
        log, objective = self.problem.log, self.whole.objective
        return conclude(
            Grounds(gain=Interval._make(ends), rests_on=(ARMS,), reason=reason),
            len(log) / objective.episodes,
            per=objective.per,
            changed=self.whole.changed(self.policy, None),
            assumes=({"kind": "future", "sentence": "the future is like the pilot"},),
            gamma=self.whole.gamma,
            episodes=standing.units,
            transitions=int(trial.is_compared.sum()),
        )

    def weighed(self, policy: Policy, found: Estimate) -> Estimate:
        """The arms outrank any model, on the policy that they tried, where they are sure."""
        arms = self.verdict
        if (
            arms
            and self.policy
            and (differences := self._differences(policy, self.policy)) < _ALIKE
        ):
            is_sure = arms.recommendation == "switch" and found.recommendation != "switch"
            if not differences and (self.is_confounded or is_sure or not found.supported):
                return arms
            if arms.verdict == WORSE:
                return arms
        if not self.is_confounded or not found.changed:
            return found
        # Its figures are against the policy's arm, which is not today's practice.
        hoped, changed = found.hoped_for, self.whole.changed(policy, None)
        found = found.withheld(_ONLY_ARMS, if_stated=None, changed=changed, estimators={})
        is_hopeless = hoped and arms and hoped.value + (arms.gain or 0) <= 0
        return found.revised(recommendation="stay") if is_hopeless else found

    def outranks(self, found: Estimate | None) -> bool:
        """Whether the policy that was tried is a better choice than the one with this verdict."""
        if not (arms := self.verdict) or arms.recommendation == "stay":
            return False
        if found and found.recommendation == "switch":
            return (arms.gain_low or 0) > (found.gain_low or 0)
        return arms.recommendation == "switch" or not found or found.recommendation == "stay"
