"""The searches that make candidates in the model, from the whole log or from one fold's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from exid_rules.authoring.rewrite.draft import Draft
from exid_rules.core.arrays import Doubles
from exid_rules.runtime.network import Network
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.evaluation.rollouts import Players, reached
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.learners.actors import Actors
from exid_trainer.learners.imitation import imitate
from exid_trainer.learners.problem import Problem
from exid_trainer.model.world import DRAWS
from exid_trainer.planning.constant_search import best_constant
from exid_trainer.planning.cross_entropy import CorrectionSearch
from exid_trainer.planning.deferral import MARGINS, deferrals
from exid_trainer.planning.param_search import tune
from exid_trainer.planning.planner import Planner
from exid_trainer.planning.rule_search.advantages import Advantages, Guide, advantages
from exid_trainer.planning.rule_search.search import RuleSearch
from exid_trainer.planning.worth import fit_worth

BOLD_PLAN = "bold model"
_PLANS = "cautious model", "model", BOLD_PLAN
_SPENDING = "spent where likely", "spent by gain"
# The states and the steps from which `worth` is learned: to be shown, and to spend a budget by.
_TO_SHOW, _TO_SPEND = (100 * DRAWS, 250), (500 * DRAWS, 1000)
_DEFERRING = "model where likely", "model where sure"
_READABLE = "new rules where likely", "new rules"
_FOLD_EFFORT = 0.4


def rules_first(imitation: Policy) -> Policy:
    """With no gate, no state is near the log, so the rules act wherever they speak."""
    return replace(imitation, gate=None, fallback=True)


@dataclass
class Searches:
    """Each takes the fold whose rows are held out, or None, and gives policies by name."""

    problem: Problem
    simulation: Simulation
    label: str = ""
    """Tells its stages from those of searches at other prices."""
    metrics: list[dict[str, float]] = field(default_factory=list)
    best: dict[int | None, float] = field(default_factory=dict)
    """The highest value in the model so far. A search that is far behind it is given up."""
    _planned: dict[int | None, tuple[dict[str, Policy], Guide]] = field(default_factory=dict)
    _tuned: dict[int | None, RuleSet] = field(default_factory=dict)
    _written: dict[int | None, dict[str, Policy]] = field(default_factory=dict)

    def _stage(self, name: str, fold: int | None) -> str:
        return (name if fold is None else f"cross-fitting {fold + 1}: {name}") + self.label

    def _rounds(self, fold: int | None) -> int:
        rounds = self.problem.context.settings.model.plan_rounds
        return rounds if fold is None else -(-rounds // 2)

    def _imitation(self, fold: int | None) -> Policy:
        if fold is None:
            return self.simulation.practice.imitation
        observed, context = self.simulation.model.observed, self.problem.context
        log = observed.dataset.log.take(np.flatnonzero(observed.folds != fold), "held out")
        settings = replace(context.settings, steps=-(-context.settings.steps // 10))
        part = Problem(self.problem.rules, log, replace(context, settings=settings))
        return imitate(Actors(part), self._stage("imitating", fold))

    def plans(self, fold: int | None) -> dict[str, Policy]:
        if fold not in self._planned:
            self._planned[fold] = self._plans(fold)
        return self._planned[fold][0]

    def _plans(self, fold: int | None) -> tuple[dict[str, Policy], Guide]:
        problem, simulation, imitation = self.problem, self.simulation, self._imitation(fold)
        by_rules = rules_first(imitation)
        anchors = [problem.before or replace(imitation, fallback=True), by_rules]
        anchors += [imitation] if not problem.incumbent else []
        anchor = anchors[simulation.values(anchors, fold).argmax()]
        is_set = problem.decision.covered.all() and np.isfinite(problem.decision.actions).all()
        actors = Actors(
            problem, bool(anchor is by_rules and is_set and problem.rules.space.is_numeric)
        )
        worlds = simulation.model.doubtful(fold), simulation.model.plain(fold)
        planner = Planner(*worlds, simulation.objective, actors, anchor)
        found = planner.plan(self._stage("planning", fold), self._rounds(fold))
        # A search may lose its way, but it need not end behind its start. Only the cautious plan
        # may, since its start can be one that the log does not vouch for.
        start, *values = simulation.values([anchor, *found], fold)
        start_as_served = (
            Policy(problem.rules) if anchor is by_rules else replace(anchor, temperature=0)
        )
        for at, value in enumerate(values[1:], 1):
            found[at] = found[at] if value >= start else start_as_served
        self.best[fold] = max(start, *values)
        self.metrics = self.metrics or planner.metrics
        networks = deferrals(found[-1], worlds[0], simulation.practice, planner.worth, actors)
        guide = Guide(found[-1], planner.worth, *worlds)
        found += [replace(found[-1], deferral=each) for each in networks]
        return dict(zip((*_PLANS, *_DEFERRING), found, strict=True)), guide

    def tuned(self, fold: int | None) -> dict[str, Policy]:
        def merits(drafts: Sequence[RuleSet]) -> Doubles:
            return self.simulation.values([*map(Policy, drafts)], fold)

        self.problem.context.progress(self._stage("tuning", fold), 0, 1)
        rules = self._tuned[fold] = self._tuned.get(fold) or tune(self.problem.rules, merits)
        return {"tuned rules": Policy(rules)} if rules.program.tuned or fold is not None else {}

    def constant(self, fold: int | None) -> dict[str, Policy]:
        """Only if it beats every plan, which has then lost its way."""
        if not (self.problem.has_several_steps and self.problem.context.settings.model.most_rules):
            return {}
        rules = self.problem.rules

        def merits(files: Sequence[RuleSet]) -> Doubles:
            return self.simulation.values([Policy(rules, learned=each) for each in files], fold)

        file, merit = best_constant(rules, self.problem.log.actions, merits)
        is_wanted = fold is not None or merit > self.best[fold]
        return {"one action": Policy(rules, learned=file)} if is_wanted else {}

    def rule_search(
        self, fold: int | None, most: int, keeps_own: bool = False, copied: Policy | None = None
    ) -> RuleSearch:
        """It follows the boldest plan or `copied`, and may keep the expert's rules, as tuned."""
        self.plans(fold), self.tuned(fold)
        self.problem.context.progress(self._stage("writing rules", fold), 0, 1)
        draft = Draft.of(self.problem.rules, self._tuned[fold].program.tuned)
        guide, effort = self._planned[fold][1], 1 if fold is None else _FOLD_EFFORT
        guide = guide._replace(policy=copied, is_to_copy=True) if copied else guide
        return RuleSearch(self.problem, draft, self.simulation, guide, most, effort, keeps_own)

    def _advantages(self, guide: Guide, count: int) -> Advantages:
        simulation, rng = self.simulation, self.problem.context.rng("weighing")
        players = Players.of([guide.policy], simulation.practice)
        sample = reached(guide.plain, simulation.objective, players, count, rng)
        return advantages(self.problem, guide, simulation.practice, *sample, rng)

    def worth(self, policy: Policy) -> Network:
        """Of actions near this policy's, with it followed afterwards."""
        self.plans(None)
        guide = self._planned[None][1]._replace(policy=policy, is_literal=True)
        table, steps = (
            self._advantages(guide, _TO_SHOW[0]),
            min(_TO_SHOW[1], self.problem.context.settings.steps),
        )
        return fit_worth(table, policy, Actors(self.problem), self.simulation.practice, (), steps)

    def spending(self, fold: int | None) -> dict[str, Policy]:
        """The boldest plan, with a `worth` by which to spend the budgets."""
        problem, simulation = self.problem, self.simulation
        if not simulation.budgets:
            return {}
        plan, (count, steps) = self.plans(fold)[BOLD_PLAN], _TO_SPEND
        table, found = self._advantages(self._planned[fold][1], count), {}
        prices = [
            price for price, _ in simulation.model.charges[len(problem.rules.program.promises) :]
        ]
        margins = MARGINS[0] * problem.context.settings.model.pessimism, 0
        for name, margin in zip(_SPENDING, margins, strict=True):
            given = (
                plan,
                Actors(problem),
                simulation.practice,
                prices,
                min(steps, problem.context.settings.steps),
            )
            found[name] = replace(plan, worth=fit_worth(table.less_doubt(margin), *given))
        return found

    def readable(self, fold: int | None) -> dict[str, Policy]:
        if fold not in self._written:
            self._written[fold] = self._readable(fold)
        return self._written[fold]

    def _readable(self, fold: int | None) -> dict[str, Policy]:
        if not (most := self.problem.context.settings.model.most_rules):
            return {}
        search = self.rule_search(fold, most)
        drafts = dict(zip(_READABLE, search.drafts(), strict=True))
        policies = {d: Policy(self.problem.rules, learned=d.rules) for d in drafts.values()}
        # The expert's rules, as they are or as tuned, are a candidate already.
        return {n: policies[d] for n, d in drafts.items() if d != search.start or fold is not None}

    def corrected(self, fold: int | None) -> dict[str, Policy]:
        simulation, problem = self.simulation, self.problem
        if not problem.has_several_steps:
            return {}
        world = simulation.model.doubtful(fold, of_untried=False)
        search = CorrectionSearch(world, simulation.objective, Actors(problem))

        def is_hopeless(policy: Policy) -> bool:
            """Whether it has made up under half of what the rules lack of the best plan."""
            own, start = simulation.values([policy, search.start], fold)
            return fold is None and bool(own - start < (self.best[fold] - start) / 2)

        rounds = -(-problem.context.settings.model.plan_rounds // 3)
        found = search.search(self._stage("searching", fold), rounds, is_hopeless)
        return {"corrected rules": found} if found else {}
