"""`auto` makes several candidates, cross-fits those that lead, and chooses by one rule."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from exid_rules.authoring.rewrite.draft import Draft, deferring
from exid_rules.runtime.network import Network
from exid_rules.runtime.policy import Policy
from exid_trainer.data.splits import FOLDS
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.evaluation.gains import Gain, Interval
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.evaluation.verdict import Estimate
from exid_trainer.learners.actors import Actors
from exid_trainer.learners.base import Learner
from exid_trainer.learners.cycles import circling_states, loosened
from exid_trainer.learners.imitation import imitate
from exid_trainer.learners.problem import Problem
from exid_trainer.pipeline.cross_fit import trained_without
from exid_trainer.pipeline.lookup import learner_for
from exid_trainer.pipeline.piloted import EARLIER, Piloted
from exid_trainer.pipeline.rule_file import Readable
from exid_trainer.pipeline.selection import Choice, prefers_rules, select, winners_curse
from exid_trainer.planning.candidates import Searches
from exid_trainer.planning.rule_search.search import imitating

Search = Callable[[int | None], dict[str, Policy]]
_TEACHER_KEYS = "teacher_agreement", "teacher_checks", "teacher_updates", "trust_beyond_log"


class Auto(Learner):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        context = problem.context
        judge = replace(
            judge_of(problem, self.settings.gamma, context.seed, self.settings),
            imitation=lambda: self.imitation,
            progress=context.progress,
        )
        self.piloted = Piloted(problem, judge)
        self.judge: Judge = self.piloted.judge
        self.candidates: dict[str, Policy] = {}
        self.optimism: dict[str, float] = {}
        self.curse = 0.0
        self.values: dict[str, float] = {}
        self.found: dict[str, Any] = dict.fromkeys(_TEACHER_KEYS)
        self.verdict: Estimate | None = None
        self.readable: Readable | None = None
        self._verdicts: dict[str, Estimate] = {}
        self._searched_by: Searches | None = None
        self._best_of: Callable[[Collection[str]], Choice]
        # A candidate that is not cross-fitted has a judge of its own, of rows that it never saw.
        self._judges: dict[str, Judge] = {}

    @cached_property
    def imitation(self) -> Policy:
        return imitate(Actors(self.problem))

    def summary(self) -> dict[str, Any]:
        return self.found | {"model": self.judge.backtest.curves}

    def learn(self, stage: str = "training") -> Policy:
        experts, simulation = self._add_given(), self.judge.simulation
        name, why = (
            self._in_the_model(simulation, experts) if simulation else self._without(experts)
        )
        self.problem.context.progress("judging", 0, 1)
        best = self._best_rules(name)
        if name and best and best != name:
            winner, lead = partial(self._verdict_on, name), partial(self._lead, name, best)
            if prefers_rules(self._verdict_on(best), winner, lead):
                name, why = best, f"people can read it, and `{name}` is not surely a tenth ahead"
        verdict = self._verdict_on(name) if name else None
        # The full replay has the last word, since it is what the user is told.
        if verdict and verdict.recommendation == "stay":
            name, why = None, f"`{name}` led, but shows no gain on the whole log"
        if self.piloted.policy and self.piloted.outranks(verdict):
            name, why, verdict = EARLIER, "its pilot speaks for it", self.piloted.verdict
            self.candidates[name] = self.piloted.policy
        if name is None:
            name, self.curse = "earlier run" if self.problem.incumbent else "usual", 0
            self._add(name, self.problem.incumbent or self._deferring_always())
            verdict = self._verdict_on(name) if self.settings.estimate else None
        self.verdict, policy = verdict, self.candidates[name]
        self.readable = self._readable(name, best)
        values = {each: self.values.get(each) for each in self.candidates}
        tuned = dict(policy.rules.program.tuned)
        self.found["choice"] = {"kept": name, "why": why, "in_model": values, "tuned": tuned}
        if simulation and self._imitation_undoes(policy, simulation):
            return replace(policy, imitation=None)
        return policy

    def _best_rules(self, winner: str | None) -> str | None:
        """Of the candidates that are short rule files, the one that selection would take."""
        if not (most := self.settings.model.most_rules):
            return None

        def is_file(name: str) -> bool:
            policy = self.candidates[name]
            return policy.is_rules and len(policy.acting.rules.program.rules) <= most

        best, curse = winner, self.curse
        if winner and not is_file(winner):
            self._add_copy(winner, most)
        if not (winner and is_file(winner)):
            best = self._best_of([*filter(is_file, self.candidates)]).name
            # It was picked from the whole field, and not only from the files.
            self.curse = max(curse, self.curse)
        return best if best and self._verdict_on(best).recommendation != "stay" else None

    def _add_copy(self, name: str, most: int) -> None:
        """It learns from that candidate alone, so the log flatters it no more than that one."""
        policy, rules, copy = self.candidates[name], self.problem.rules, f"{name}, as rules"
        if self._searched_by:
            draft = self._searched_by.rule_search(None, most, copied=policy).copy()
        else:
            draft = imitating(self.problem, policy, Draft.of(rules), most, False)
        self._add(copy, Policy(rules, learned=draft.rules))
        self.optimism[copy] = self.optimism.get(name, 0)
        self._judges[copy] = self._judges.get(name, self.judge)

    def _readable(self, kept: str, best: str | None) -> Readable | None:
        if self.candidates[kept].learned or kept == best:
            return Readable(self.candidates[kept], self.verdict, True)
        if best:
            return Readable(self.candidates[best], self._verdict_on(best), False)
        if not self.settings.model.most_rules:
            return None
        nothing = Policy(self.problem.rules, learned=deferring(self.problem.rules).rules)
        if kept == "usual" or not self.settings.estimate:
            return Readable(nothing, self.verdict, kept == "usual")
        return Readable(nothing, self.judge.compare(nothing, self.problem.incumbent), False)

    def _lead(self, name: str, other: str) -> Interval | None:
        first, second = self.candidates[name], self.candidates[other]
        if not (simulation := self.judge.simulation):
            return self._judges.get(name, self.judge).compare(first, second).hoped_for
        optimism = self.optimism.get(name, 0) - self.optimism.get(other, 0)
        return simulation.rank([first], second)[0][0].interval.lowered(optimism)

    def _verdict_on(self, name: str) -> Estimate:
        if name not in self._verdicts:
            policy, judge = self.candidates[name], self._judges.get(name, self.judge)
            optimism = self.optimism.get(name, 0) + self.curse
            found = judge.compare(policy, self.problem.incumbent, optimism)
            self._verdicts[name] = self.piloted.weighed(policy, found)
        return self._verdicts[name]

    def _add(self, name: str, policy: Policy) -> None:
        """In the form in which it would be handed over."""
        if policy.deferral or not policy.network:
            policy = replace(policy, imitation=self.imitation.network)
        self.candidates[name] = self.problem.finished(policy)

    def _deferring_always(self) -> Policy:
        scaling = self.problem.gate.scaling
        layer = np.zeros((scaling.width, 1), np.float32), np.ones(1, np.float32)
        return Policy(self.problem.rules, deferral=Network(scaling, (layer,), "relu"))

    def _add_given(self) -> str | None:
        """Those that owe nothing to the logged results. Gives the name of the expert's own."""
        problem = self.problem
        self._add("bc", replace(self.imitation, temperature=0))
        if not problem.rules.program.rules:
            return None
        self._add("bc, then rules", replace(self.imitation, temperature=0, fallback=True))
        self._add("rules", Policy(problem.rules))
        return "rules"

    def _searches(self, searches: Searches) -> list[Search]:
        return [searches.plans, searches.tuned, searches.corrected, searches.readable]

    def _searched(self, simulation: Simulation) -> dict[str, Search]:
        """Adds what each search finds in the whole log. Gives the search behind each name."""
        searches = self._searched_by = Searches(self.problem, simulation)
        makers: dict[str, Search] = {}
        for search in self._searches(searches):
            found = search(None)
            # Several plans may have fallen back to one start.
            for name in {id(policy): name for name, policy in found.items()}.values():
                self._add(name, found[name])
                makers[name] = search
        self.metrics = searches.metrics
        return makers

    def _in_the_model(self, simulation: Simulation, experts: str | None) -> Choice:
        makers, incumbent = self._searched(simulation), self.problem.incumbent
        self.problem.context.progress("judging", 0, 1)
        ranked, usual = simulation.rank([*self.candidates.values()], incumbent)
        gains = dict(zip(self.candidates, ranked, strict=True))
        self.values = {name: usual + gain.value for name, gain in gains.items()}
        self.values |= {"earlier run" if incumbent else "usual": usual}
        if incumbent:
            self._add("earlier run", incumbent)

        def best_of(names: Collection[str], experts: str | None = None) -> Choice:
            for name in (each for each in names if each not in self.values):
                (gains[name],), _ = simulation.rank([self.candidates[name]], incumbent)
                self.values[name] = usual + gains[name].value
            among = {name: gains[name] for name in names if name in gains}
            while among:
                choice = self._select(among, experts)
                # Cross-fitting is dear and only ever lowers a gain, so only a leader needs it.
                if choice.name not in makers or choice.name in self.optimism:
                    return choice
                by_fold = [makers[choice.name](fold) for fold in range(FOLDS)]
                made = [[self.problem.finished(each) for each in own.values()] for own in by_fold]
                optimism = simulation.optimism(made, incumbent).tolist()
                self.optimism |= zip(by_fold[0], optimism, strict=True)
            return select({}, None)

        self._best_of = best_of
        return best_of(gains, experts)

    def _select(self, gains: dict[str, Gain], experts: str | None) -> Choice:
        roughness = self.judge.models[0].roughness
        optimism = {name: self.optimism.get(name, 0) for name in gains}
        lows = [gain.interval.low - optimism[name] for name, gain in gains.items()]
        self.curse = winners_curse([*gains.values()], lows, self.judge.rng("picking"))
        lowered = {n: g.lowered(optimism[n] + self.curse, roughness) for n, g in gains.items()}
        return select(lowered, experts)

    def _without(self, experts: str | None) -> Choice:
        """With no model, ExID learns from two folds, and the third judges it."""
        problem, judge = self.problem, self.judge
        gains = {name: self._verdict_on(name).hoped_for for name in self.candidates}
        is_open = experts and not gains[experts] and self.settings.model.second_choice
        if is_open and circling_states(problem):
            # Their likeliest action is still the advice, so the verdict on them is the same.
            self._add(experts := "loosened rules", loosened(problem, self.imitation))
        folds = judge.blueprint.observed.folds
        if not judge.obstacle and folds.max() == FOLDS - 1:
            exid = learner_for("exid", problem.rules)(trained_without(problem, judge, 0))
            self._add("exid", exid.learn("training exid"))
            self.metrics, self.found = exid.metrics, self.found | exid.summary()
            self._judges["exid"] = judge.on(np.flatnonzero(folds == 0), "trained on")
            gains["exid"] = self._verdict_on("exid").hoped_for
        self._best_of = lambda names: select(
            {name: self._verdict_on(name).hoped_for for name in names},
            "rules" if "rules" in names else None,
        )
        return select(gains, experts)

    def _imitation_undoes(self, policy: Policy, simulation: Simulation) -> bool:
        """Whether a sure gain would be lost, were the imitation to decide the deferred cases."""
        if not (policy.imitation and self.verdict and self.verdict.recommendation == "switch"):
            return False
        habitual = replace(simulation.practice, strays=False)
        return replace(simulation, practice=habitual).rank([policy], None)[0][0].value <= 0


class ModelBased(Auto):
    """The best of the searches, whether or not it beats the incumbent."""

    def learn(self, stage: str = "training") -> Policy:
        if not (simulation := self.judge.simulation):
            why = self.judge.obstacle or self.judge.backtest.failure or "the log is too short"
            self.warnings += [f"{why}, so the policy is the rules"]
            return Policy(self.problem.rules)
        name = self._in_the_model(simulation, None).name
        assert name
        self.verdict = self._verdict_on(name) if self.settings.estimate else None
        return self.candidates[name]

    def _searches(self, searches: Searches) -> list[Search]:
        return [searches.plans, searches.tuned, searches.corrected]

    def _select(self, gains: dict[str, Gain], experts: str | None) -> Choice:
        lows = {
            name: gain.interval.low - self.optimism.get(name, 0) for name, gain in gains.items()
        }
        return Choice(max(lows, key=lambda name: lows[name]), "its lower bound is the best")
