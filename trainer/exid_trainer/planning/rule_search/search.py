"""The rule search: grow lists on the plan's advantages, then choose and tune them by rollouts.

By the performance difference lemma, what a list loses is the plan's advantage over it in the states
that the list itself reaches. So those states join the sample, as in DAgger (Ross et al., 2011).
"""

from collections.abc import Sequence

import numpy as np

from exid_rules.authoring.rewrite.draft import Draft
from exid_rules.core.arrays import Doubles
from exid_rules.runtime.policy import Policy
from exid_trainer.evaluation.rollouts import Players, play, reached
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.learners.problem import Problem
from exid_trainer.model.world import DRAWS
from exid_trainer.planning.deferral import MARGINS
from exid_trainer.planning.rule_search.advantages import Advantages, Guide, advantages, agreement
from exid_trainer.planning.rule_search.growth import RULE_COST, Growth
from exid_trainer.planning.rule_search.rule_list import (
    LEFT_TO_USUAL,
    RuleList,
    burden,
    draft_of,
    own_rules,
    players_of,
    size_of,
)
from exid_trainer.planning.rule_search.tuning import tuned
from exid_trainer.planning.rule_search.vocabulary import Vocabulary

# At full effort: the states of one sample, and the steps of one list in one comparison.
_STATES, _STEPS = 1200, 3000
_FEWEST_RUNS = 8
# In a column's steps: how far each round of tuning moves a number.
_REACHES = 3, 1


class RuleSearch:
    def __init__(
        self,
        problem: Problem,
        start: Draft,
        simulation: Simulation,
        guide: Guide,
        most: int,
        effort: float,
        keeps_own: bool,
    ) -> None:
        """With `keeps_own`, all the expert's rules stay, and `most` counts those that are added."""
        self.problem, self.start, self.simulation, self.guide = problem, start, simulation, guide
        self.effort, self.rng = effort, problem.context.rng("writing rules")
        self.vocabulary = Vocabulary(start.rules, problem.log.states, keeps_own)
        self.most = most + (size_of(own_rules(self.vocabulary)) if keeps_own else 0)
        self.has_later_steps = simulation.objective.horizons.max() > 1
        self.table = self._sample(Players.of([guide.policy], simulation.practice))

    def drafts(self) -> list[Draft]:
        """One that leaves the doubtful cases to the practice, and one that trusts the model."""
        bold, margin = self._bold(), MARGINS[0] * self.problem.context.settings.model.pessimism
        careful = self._growth(margin).grown(bold)[-1]
        return [draft_of(each, self.vocabulary, self.start) for each in (careful, bold)]

    def _sample(self, players: Players) -> Advantages:
        """In states that these players reach."""
        # With one decision there is no second sample.
        count = DRAWS * round(_STATES * self.effort / DRAWS) * (1 if self.has_later_steps else 2)
        sample = reached(self.guide.plain, self.simulation.objective, players, count, self.rng)
        return advantages(self.problem, self.guide, self.simulation.practice, *sample, self.rng)

    def _growth(self, margin: float = 0) -> Growth:
        return Growth(self.vocabulary, self.table, self.most, margin)

    def _players(self, lists: Sequence[RuleList]) -> Players:
        return players_of(lists, self.vocabulary, self.simulation.practice)

    def copy(self) -> Draft:
        """Of the plan's policy, where a mistake weighs what the model says is at stake."""
        growth = self._growth()
        best = max(growth.from_each_start(), key=growth.merit)
        if self.has_later_steps:
            self.table += self._sample(self._players([best]))
            best = self._growth().grown(best)[-1]
        return draft_of(best, self.vocabulary, self.start)

    def _bold(self) -> RuleList:
        growth, own = self._growth(), own_rules(self.vocabulary)
        found = growth.from_each_start()
        best = max(found, key=growth.merit)
        if not self.has_later_steps:
            return best
        self.table += self._sample(self._players([best]))
        found += self._growth().grown(best)
        found = [*dict.fromkeys([*found, own] if size_of(own) <= self.most else found)]
        best = found[self._merits(found).mean(axis=1).argmax()]
        for reach in _REACHES[: round(len(_REACHES) * self.effort)]:
            best = tuned(best, reach, growth, self._merits)
        return best

    def _merits(self, lists: Sequence[RuleList]) -> Doubles:
        """(lists, runs): totals with common random numbers, less the cost of reading each."""
        world, objective = self.guide.plain, self.simulation.objective
        is_own = objective.share_in(world.rows) >= 0.5
        stretches = self.rng.permutation(np.flatnonzero(is_own | ~is_own.any()))
        count = max(_FEWEST_RUNS, round(_STEPS * self.effort / objective.horizons.mean()))
        players, replay = self._players([*lists, (LEFT_TO_USUAL,)]), count <= len(stretches)
        totals = play(world, objective, players, np.resize(stretches, count), self.rng, replay)
        gains = totals.rewards[:-1, 0] - totals.rewards[-1]
        costs = RULE_COST * np.array([burden(each, self.vocabulary) for each in lists])
        return gains - abs(gains.mean(axis=1).max()) * costs[:, None]


def imitating(problem: Problem, policy: Policy, start: Draft, most: int, keeps_own: bool) -> Draft:
    """With no model to say what rules earn, those that agree most with a policy."""
    states = problem.context.rng("writing rules").permutation(len(problem.log))[: 2 * _STATES]
    vocabulary = Vocabulary(start.rules, problem.log.states, keeps_own)
    most += size_of(own_rules(vocabulary)) if keeps_own else 0
    growth = Growth(vocabulary, agreement(problem, policy, problem.log.states[states]), most)
    best = max(growth.from_each_start(), key=growth.merit)
    return draft_of(best, vocabulary, start)
