"""`auto` holds a contest of candidates, and hands over its winner and its best rule file."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from exid_rules.authoring.rewrite.draft import deferring
from exid_rules.runtime.network import Network
from exid_rules.runtime.policy import Policy
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.evaluation.judge import Judge
from exid_trainer.evaluation.verdict import Estimate
from exid_trainer.learners.actors import Actors
from exid_trainer.learners.base import Learner
from exid_trainer.learners.imitation import imitate
from exid_trainer.learners.problem import Problem
from exid_trainer.pipeline.constrained import Constrained
from exid_trainer.pipeline.contest import USUAL, Contest, InModel, ModelFree, PlansAlone
from exid_trainer.pipeline.finale_choice import choice_at_finale
from exid_trainer.pipeline.piloted import EARLIER, Piloted
from exid_trainer.pipeline.rule_file import Readable
from exid_trainer.pipeline.selection import prefers_rules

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
        self.found: dict[str, Any] = dict.fromkeys(_TEACHER_KEYS)
        self.verdict: Estimate | None = None
        self.readable: Readable | None = None

    @cached_property
    def imitation(self) -> Policy:
        return imitate(Actors(self.problem))

    def summary(self) -> dict[str, Any]:
        return self.found | {"model": self.judge.backtest.curves}

    def learn(self, stage: str = "training") -> Policy:
        given, simulation = (self.piloted, self.imitation), self.judge.simulation
        kind = Constrained if simulation and simulation.constraints else InModel
        contest = kind(*given, simulation) if simulation else ModelFree(*given)
        contest.search()
        name, why = contest.best_of(contest.contenders)
        self.problem.context.progress("judging", 0, 1)
        best = self._best_rules(contest, name)
        # A list of rules cannot tell which of its cases gain most, as a budget asks.
        if name and best and best != name and not contest.candidates[name].spends_by_worth:
            winner, lead = partial(contest.verdict_on, name), partial(contest.lead, name, best)
            if prefers_rules(contest.verdict_on(best), winner, lead):
                name, why = best, f"people can read it, and `{name}` is not surely a tenth ahead"
        name, why = choice_at_finale(contest, name) or (name, why)
        verdict = contest.verdict_on(name) if name else None
        # The full replay has the last word, since it is what the user is told.
        if verdict and verdict.recommendation == "stay":
            name, why = None, f"`{name}` led, but shows no gain on the whole log"
        if self.piloted.policy and self.piloted.outranks(verdict):
            name, why, verdict = EARLIER, "its pilot speaks for it", self.piloted.verdict
            contest.candidates[name] = self.piloted.policy
        elif self.problem.incumbent:
            contest.add(EARLIER, self.problem.incumbent)
        if name is None:
            name, contest.curse = EARLIER if self.problem.incumbent else USUAL, 0
            contest.add(name, self.problem.incumbent or self._deferring_always())
            verdict = contest.verdict_on(name) if self.settings.estimate else None
        if verdict and verdict.if_stated:
            why = f"{why}, if nothing unrecorded swayed the past decisions"
        self.verdict, self.metrics, policy = verdict, contest.metrics, contest.candidates[name]
        self.readable = self._readable(contest, name, best)
        values = {each: contest.values.get(each) for each in contest.candidates}
        tuned = dict(policy.rules.program.tuned)
        choice = {"kept": name, "why": why, "in_model": values, "tuned": tuned}
        self.found |= contest.summary | {
            "choice": choice,
            "tradeoffs": [*contest.tradeoffs(policy)],
        }
        if verdict and verdict.supported and verdict.changed:
            policy = contest.with_worth(policy, verdict)
        return replace(policy, imitation=None) if self._imitation_undoes(policy) else policy

    def _is_file(self, contest: Contest, name: str) -> bool:
        policy, most = contest.candidates[name], self.settings.model.most_rules
        return bool(most) and policy.is_rules and len(policy.acting.rules.program.rules) <= most

    def _best_rules(self, contest: Contest, winner: str | None) -> str | None:
        """Of the candidates that are short rule files, the one that selection would take."""
        if not (most := self.settings.model.most_rules):
            return None
        is_file = partial(self._is_file, contest)
        best, curse = winner, contest.curse
        if not (winner and is_file(winner)):
            if winner:
                contest.add_as_rules(winner, most)
            best = contest.best_of([*filter(is_file, contest.candidates)]).name
            # It was picked from the whole field, and not only from the files.
            contest.curse = max(curse, contest.curse)
        return best if best and contest.verdict_on(best).recommendation != "stay" else None

    def _readable(self, contest: Contest, kept: str, best: str | None) -> Readable | None:
        if contest.candidates[kept].learned or self._is_file(contest, kept):
            return Readable(contest.candidates[kept], self.verdict, True)
        if best:
            return Readable(contest.candidates[best], contest.verdict_on(best), False)
        if not self.settings.model.most_rules:
            return None
        nothing = Policy(self.problem.rules, learned=deferring(self.problem.rules).rules)
        if kept == USUAL or not self.settings.estimate:
            return Readable(nothing, self.verdict, kept == USUAL)
        return Readable(nothing, self.judge.compare(nothing, self.problem.incumbent), False)

    def _deferring_always(self) -> Policy:
        scaling = self.problem.gate.scaling
        layer = np.zeros((scaling.width, 1), np.float32), np.ones(1, np.float32)
        return Policy(self.problem.rules, deferral=Network(scaling, (layer,), "relu"))

    def _imitation_undoes(self, policy: Policy) -> bool:
        """Whether a sure gain would be lost, were the imitation to decide the deferred cases."""
        is_sure = self.verdict and self.verdict.recommendation == "switch"
        if not (policy.imitation and is_sure and (simulation := self.judge.simulation)):
            return False
        habitual = replace(simulation.practice, strays=False)
        return replace(simulation, practice=habitual).rank([policy], None)[0][0].value <= 0


class ModelBased(Auto):
    def learn(self, stage: str = "training") -> Policy:
        if not (simulation := self.judge.simulation):
            why = self.judge.obstacle or self.judge.backtest.failure or "the log is too short"
            self.warnings += [f"{why}, so the policy is the rules"]
            return Policy(self.problem.rules)
        contest = PlansAlone(self.piloted, self.imitation, simulation)
        contest.search()
        name, self.metrics = contest.best_of([*contest.candidates]).name, contest.metrics
        assert name
        self.verdict = contest.verdict_on(name) if self.settings.estimate else None
        return contest.candidates[name]
