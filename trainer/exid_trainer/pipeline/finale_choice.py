"""Where episodes have a finale, the model that stops short of it says which policy to pilot."""

from dataclasses import replace

from exid_rules.runtime.policy import Policy
from exid_trainer.evaluation.finale import Finale
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.evaluation.verdict import WORSE
from exid_trainer.learners.actors import Actors
from exid_trainer.pipeline.contest import Contest
from exid_trainer.pipeline.selection import Choice
from exid_trainer.planning.planner import Planner

PLAN = "plan to the finale"
# The whole way to an episode's end takes so many times an ordinary plan's rounds.
_EFFORT = 8
# It looks ahead for this share of an episode. Short-sighted, it would put the end off for good.
_SIGHT = 1 / 3


def _plan(contest: Contest, short: Simulation) -> Policy:
    """Past the threshold no run goes, so there it keeps to the rules."""
    objective, world = short.objective, short.model.plain(None)
    gamma = max(objective.gamma, 1 - 1 / (_SIGHT * float(objective.horizons.mean())))
    rules_first = replace(contest.imitation, gate=None, fallback=True)
    planner = Planner(
        None, world, replace(objective, gamma=gamma), Actors(contest.problem), rules_first
    )
    rounds = _EFFORT * contest.problem.context.settings.model.plan_rounds
    return planner.plan("planning to the finale", rounds)[-1]


def choice_for_pilot(contest: Contest, needs_gain: bool) -> Choice | None:
    """It rests on a guess about the finale, so it never earns a switch."""
    problem, program = contest.problem, contest.problem.rules.program
    if program.promises or program.budgets:
        return None
    if not ((finale := Finale.of(contest.judge)) and (short := finale.simulation)):
        return None
    where = f"a model that stops where `{finale.condition}`"
    contest.add(PLAN, _plan(contest, short))
    gains, _ = short.rank([*contest.candidates.values()], problem.incumbent)
    # What is untried is what the pilot will try.
    lows = dict(zip(contest.candidates, (g._replace(untried=0).interval.low for g in gains), strict=True))
    print(finale.condition, [(n,round(g.value),round(l)) for (n,l),g in zip(lows.items(),gains)])
    for name in sorted(lows, key=lambda name: -lows[name]):
        if needs_gain and lows[name] <= 0:
            break
        if (verdict := contest.verdict_on(name)).verdict == WORSE:
            continue
        if name == PLAN or (lows[name] > 0 and verdict.recommendation != "pilot"):
            contest.withhold(name, f"the policy was chosen on these same rows, in {where}")
        return Choice(name, f"no gain is sure, and its lower bound is the best in {where}")
    return None
