"""Where episodes have a finale and no gain is sure, its model says which policy to pilot."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from exid_rules.runtime.policy import Policy
from exid_trainer.evaluation.gains import Gain
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.evaluation.verdict import WORSE
from exid_trainer.learners.actors import Actors
from exid_trainer.pipeline.contest import Contest
from exid_trainer.pipeline.selection import Choice, is_sure
from exid_trainer.planning.candidates import rules_first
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
    anchor, actors = rules_first(contest.imitation), Actors(contest.problem)
    planner = Planner(None, world, replace(objective, gamma=gamma), actors, anchor)
    rounds = _EFFORT * contest.problem.context.settings.model.plan_rounds
    return planner.plan("planning to the finale", rounds)[-1]


def _low(gain: Gain) -> float:
    """It leaves out what is untried, since that is what a pilot will try."""
    return gain._replace(untried=0).interval.low


def contenders(
    short: Simulation, policies: Mapping[str, Policy], gains: Iterable[Gain]
) -> dict[str, float]:
    """With their lower bounds. The plan was made to suit this very model, so it must be surely
    ahead there: of the incumbent or, since the log may say little of that, of its best rival."""
    lows = dict(zip(policies, map(_low, gains), strict=True))
    rivals = {name: low for name, low in lows.items() if name != PLAN}
    best = policies[max(rivals, key=lambda name: rivals[name])]
    is_ahead = lows[PLAN] > 0 or _low(short.rank([policies[PLAN]], best)[0][0]) > 0
    return lows if is_ahead else rivals


def choice_at_finale(contest: Contest, leader: str | None) -> Choice | None:
    """None leaves the leader be. A choice rests on a guess about the finale, so it is no switch."""
    judge, program = contest.judge, contest.problem.rules.program
    verdict = contest.verdict_on(leader) if leader else None
    if (verdict and is_sure(verdict)) or program.promises or program.budgets:
        return None
    if not (short := judge.up_to_finale()):
        return None
    contest.add(PLAN, _plan(contest, short))
    policies = contest.candidates
    gains, usual = short.rank([*policies.values()], contest.problem.incumbent)
    lows = contenders(short, policies, gains)
    for name in sorted(lows, key=lambda name: -lows[name]):
        if lows[name] <= 0 and (verdict is None or verdict.recommendation == "stay"):
            break
        if (own := contest.verdict_on(name)).verdict == WORSE:
            continue
        is_overruled = lows[name] > 0 and own.recommendation == "stay"
        if (name == PLAN and own.hoped_for) or is_sure(own) or is_overruled:
            contest.withhold(name, f"the policy was chosen on these same rows, in {judge.finale}")
        contest.values.clear()
        contest.note_values(dict(zip(policies, gains, strict=True)), usual)
        return Choice(name, f"no gain is sure, and its lower bound is the best in {judge.finale}")
    return None
