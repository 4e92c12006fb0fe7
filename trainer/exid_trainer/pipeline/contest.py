"""The candidates of one run, and what its judge says of each: in the model, or with none."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from exid_rules.authoring.rewrite.draft import Draft
from exid_rules.runtime.policy import Policy, served
from exid_trainer.data.holdout import SEEN_WARNING
from exid_trainer.data.splits import FOLDS
from exid_trainer.evaluation.gains import Gain, Interval
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.evaluation.verdict import Estimate
from exid_trainer.learners.cycles import circling_states, loosened
from exid_trainer.pipeline.cross_fit import trained_without
from exid_trainer.pipeline.lookup import learner_for
from exid_trainer.pipeline.piloted import EARLIER, Piloted
from exid_trainer.pipeline.selection import Choice, select, winners_curse
from exid_trainer.planning.candidates import Searches
from exid_trainer.planning.rule_search.search import imitating

USUAL = "usual"
Search = Callable[[int | None], dict[str, Policy]]


class Contest(ABC):
    """It starts with the candidates that owe nothing to the logged results."""

    def __init__(self, piloted: Piloted, imitation: Policy) -> None:
        self.piloted, self.imitation = piloted, imitation
        self.problem, self.judge = piloted.problem, piloted.judge
        self.candidates: dict[str, Policy] = {}
        self.optimism: dict[str, float] = {}
        self.curse = 0.0
        self.values: dict[str, float] = {}
        self.metrics: list[dict[str, float]] = []
        self.summary: dict[str, Any] = {}
        # A candidate that is not cross-fitted has a judge of its own, of rows that it never saw.
        self._judges: dict[str, Judge] = {}
        self._verdicts: dict[str, Estimate] = {}
        self.experts = "rules" if self.problem.rules.program.rules else None
        self.add("bc", replace(imitation, temperature=0))
        if self.experts:
            self.add("bc, then rules", replace(imitation, temperature=0, fallback=True))
            self.add(self.experts, Policy(self.problem.rules))

    def add(self, name: str, policy: Policy) -> None:
        self.candidates[name] = self._handed_over(policy)

    def _handed_over(self, policy: Policy) -> Policy:
        if policy.deferral or not policy.network:
            policy = replace(policy, imitation=self.imitation.network)
        return self.problem.finished(policy)

    def add_as_rules(self, name: str, most: int) -> None:
        """A copy learns from that candidate alone, so the log flatters it no more than that one."""
        draft, copy = self._copy(self.candidates[name], most), f"{name}, as rules"
        self.add(copy, Policy(self.problem.rules, learned=draft.rules))
        self.optimism[copy] = self.optimism.get(name, 0)
        self._judges[copy] = self._judges.get(name, self.judge)

    def verdict_on(self, name: str) -> Estimate:
        if name not in self._verdicts:
            policy, judge = self.candidates[name], self._judges.get(name, self.judge)
            optimism = self.optimism.get(name, 0) + self.curse
            found = judge.compare(policy, self.problem.incumbent, optimism)
            self._verdicts[name] = self.piloted.weighed(policy, found)
        return self._verdicts[name]

    def note_values(self, gains: Mapping[str, Gain], usual: float) -> None:
        """For the summary. `usual` is the incumbent's."""
        usual = self.values.setdefault(EARLIER if self.problem.incumbent else USUAL, usual)
        self.values |= {name: usual + gain.value for name, gain in gains.items()}

    def withhold(self, name: str, reason: str) -> None:
        """For a candidate that the log flatters by an unknown amount."""
        warnings = (*(found := self.verdict_on(name)).warnings, SEEN_WARNING)
        self._verdicts[name] = found.withheld(reason, if_stated=None, warnings=warnings)

    @property
    def contenders(self) -> list[str]:
        """For the run's policy. Under a budget, a plan contends only with a `worth` to spend by."""
        spenders = [name for name, each in self.candidates.items() if each.spends_by_worth]
        return [*spenders, *filter(None, [self.experts])] if spenders else [*self.candidates]

    def tradeoffs(self, policy: Policy) -> Iterator[dict[str, Any]]:
        """What this policy's promises and budgets cost."""
        yield from ()

    def with_worth(self, policy: Policy, verdict: Estimate) -> Policy:
        """So that `act` can give each decision's gain."""
        return policy

    @abstractmethod
    def search(self) -> None:
        """Adds the candidates that are learned from the logged results."""

    @abstractmethod
    def best_of(self, names: Collection[str]) -> Choice: ...

    @abstractmethod
    def lead(self, name: str, other: str) -> Interval | None: ...

    @abstractmethod
    def _copy(self, policy: Policy, most: int) -> Draft: ...


class InModel(Contest):
    def __init__(self, piloted: Piloted, imitation: Policy, simulation: Simulation) -> None:
        super().__init__(piloted, imitation)
        self.simulation, self.searches = simulation, Searches(self.problem, simulation)
        self.unpriced = self.searches
        self._makers: dict[str, Search] = {}
        self._gains: dict[str, Gain] = {}

    def _searches(self) -> list[Search]:
        searches = self.searches
        return [
            searches.plans,
            searches.tuned,
            searches.corrected,
            searches.readable,
            searches.constant,
        ]

    def search(self) -> None:
        for search in self._searches():
            found = search(None)
            # Several plans may have fallen back to one start.
            for name in {id(policy): name for name, policy in found.items()}.values():
                self.add(name, found[name])
                self._makers[name] = search
        self.metrics = self.searches.metrics
        self.problem.context.progress("judging", 0, 1)

    def best_of(self, names: Collection[str]) -> Choice:
        incumbent, simulation = self.problem.incumbent, self.simulation
        if new := [name for name in names if name not in self._gains]:
            ranked, usual = simulation.rank([self.candidates[name] for name in new], incumbent)
            self._gains |= zip(new, ranked, strict=True)
            self.note_values(self._gains, usual)
        while names:
            choice = self._select({name: self._gains[name] for name in names})
            # Cross-fitting is dear and only ever lowers a gain, so only a leader needs it.
            if choice.name not in self._makers or choice.name in self.optimism:
                return choice
            by_fold = [self._makers[choice.name](fold) for fold in range(FOLDS)]
            made = [[self.problem.finished(each) for each in own.values()] for own in by_fold]
            optimism = simulation.optimism(made, incumbent).tolist()
            self.optimism |= zip(by_fold[0], optimism, strict=True)
        return select({}, None)

    def with_worth(self, policy: Policy, verdict: Estimate) -> Policy:
        # Under a budget, it would change what the policy does.
        if self.simulation.budgets:
            return policy
        valued, states = replace(policy, worth=self.unpriced.worth(policy)), self.problem.log.states
        actions, defers = served(policy, states)
        # Over the practice's own states, the decisions' gains add up to the policy's (Kakade and
        # Langford, 2002). Figures that do not even have its sign would only mislead.
        total = valued.gains(states, actions)[~defers].sum()
        return valued if self.problem.incumbent or total * (verdict.gain or 0) > 0 else policy

    def _lows(self, gains: dict[str, Gain]) -> dict[str, float]:
        return {n: gain.interval.low - self.optimism.get(n, 0) for n, gain in gains.items()}

    def _select(self, gains: dict[str, Gain]) -> Choice:
        lows, roughness = [*self._lows(gains).values()], self.simulation.model.roughness
        self.curse = winners_curse([*gains.values()], lows, self.judge.rng("picking"))
        lowered = {
            name: gain.lowered(self.optimism.get(name, 0) + self.curse, roughness)
            for name, gain in gains.items()
        }

        def outdoes(name: str, other: str) -> bool:
            # As for a gain, a law that shows with little noise is a fair guess where it is untried.
            return self.lead(name, other, roughness).low > 0

        return select(lowered, self.experts, outdoes)

    def lead(self, name: str, other: str, of_untried: float = 1) -> Interval:
        (gain,), _ = self.simulation.rank([self.candidates[name]], self.candidates[other])
        gain = gain._replace(untried=of_untried * gain.untried)
        return gain.interval.lowered(self.optimism.get(name, 0) - self.optimism.get(other, 0))

    def _copy(self, policy: Policy, most: int) -> Draft:
        return self.searches.rule_search(None, most, copied=policy).copy()


class PlansAlone(InModel):
    """The best lower bound wins, whether or not it beats the incumbent."""

    def _searches(self) -> list[Search]:
        return [self.searches.plans, self.searches.tuned, self.searches.corrected]

    def _select(self, gains: dict[str, Gain]) -> Choice:
        lows = self._lows(gains)
        return Choice(max(lows, key=lambda name: lows[name]), "its lower bound is the best")


class ModelFree(Contest):
    def search(self) -> None:
        """ExID learns from two folds, and the third judges it."""
        problem, judge = self.problem, self.judge
        is_open = self.experts and not self.verdict_on(self.experts).hoped_for
        if is_open and problem.context.settings.model.second_choice and circling_states(problem):
            self.experts = "loosened rules"
            self.add(self.experts, loosened(problem, self.imitation))
        folds = judge.blueprint.observed.folds
        if not judge.obstacle and folds.max() == FOLDS - 1:
            exid = learner_for("exid", problem.rules)(trained_without(problem, judge, 0))
            self.add("exid", exid.learn("training exid"))
            self.metrics, self.summary = exid.metrics, exid.summary()
            self._judges["exid"] = judge.on(np.flatnonzero(folds == 0), "trained on")
            # A third of the rows may be too few to show why the model failed.
            self._judges["exid"].backtest = judge.backtest

    def best_of(self, names: Collection[str]) -> Choice:
        return select({name: self.verdict_on(name).hoped_for for name in names}, self.experts)

    def lead(self, name: str, other: str) -> Interval | None:
        judge = self._judges.get(name, self.judge)
        return judge.compare(self.candidates[name], self.candidates[other]).hoped_for

    def _copy(self, policy: Policy, most: int) -> Draft:
        return imitating(self.problem, policy, Draft.of(self.problem.rules), most, False)
