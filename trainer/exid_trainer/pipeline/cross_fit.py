"""Cross-fits a learner: trains it on each fold's rows, to see how far the whole log flatters it."""

from dataclasses import replace

import numpy as np

from exid_trainer.data.splits import FOLDS
from exid_trainer.evaluation.judge import Judge
from exid_trainer.learners.problem import Problem
from exid_trainer.pipeline.lookup import learner_for


def trained_without(problem: Problem, judge: Judge, fold: int) -> Problem:
    """The teacher knows only the rules, so all folds may share it."""
    rows = np.flatnonzero(judge.blueprint.observed.folds != fold)
    log, teacher = judge.dataset.log.take(rows, "held out"), vars(problem).get("teacher")
    given = teacher or problem.given_teacher, problem.given_earlier
    return Problem(problem.rules, log, problem.context, *given)


def crossed_optimism(judge: Judge, problem: Problem, method: str) -> float:
    """It needs the judge's simulation. Together, the folds take as many steps as the whole did."""
    assert judge.simulation
    settings = problem.context.settings
    context = replace(
        problem.context, settings=replace(settings, steps=-(-settings.steps // FOLDS))
    )
    by_fold = []
    for fold in range(FOLDS):
        part = replace(trained_without(problem, judge, fold), context=context)
        learned = learner_for(method, problem.rules)(part).learn(f"cross-fitting {fold + 1}")
        by_fold.append([part.finished(learned)])
    return float(judge.simulation.optimism(by_fold, problem.incumbent)[0])
