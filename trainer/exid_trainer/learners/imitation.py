"""Behaviour cloning of the logged practice, with early stopping on held-out units."""

import numpy as np
from torch import Tensor

from exid_rules.runtime.policy import Policy
from exid_trainer.config.settings import Settings
from exid_trainer.data.assignment import is_usual
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.splits import blocks_of, shuffled
from exid_trainer.learners.actors import Actors
from exid_trainer.learners.problem import Problem
from exid_trainer.nn.context import running
from exid_trainer.nn.loop import Adam, at_full_speed
from exid_trainer.nn.losses import FORBIDDEN_SCORE, Loss, cross_entropy, huber_loss

_BATCH, _RATE, _STRETCH, _PATIENCE = 128, 5e-3, 100, 3
_LEAST_PROGRESS = 1e-3
_HELD_OUT, _MOST_CHECKED_ROWS = 0.15, 4000
# The weights that are kept are a running mean over about this many steps.
_AVERAGED = 50
# In strides. Past this a miss pulls no harder, so that the imitation takes the usual action and
# not the mean of two different ones.
USUAL_MISS = 0.2


def practice_in(dataset: Dataset, settings: Settings, seed: int) -> Policy:
    with running(settings, seed, None) as context:
        return imitate(Actors(Problem(dataset.rules, dataset.log, context)))


def imitate(actors: Actors, stage: str = "imitating") -> Policy:
    """A row that broke a limit teaches nothing, nor does one that a pilot gave to its policy."""
    problem, context = actors.problem, actors.problem.context
    steps = -(-context.settings.steps // 2)
    log, schema, rng = problem.log, problem.rules.schema, context.rng("imitating")
    kept = (~problem.breaks_limit & is_usual(log))[:, None] * 1.0
    if schema.components:
        arrays = (schema.to_unit(log.actions) - actors.centre) / actors.stride, kept
    else:
        taken = log.actions[:, None] == np.arange(len(schema.actions))
        arrays = taken * kept, problem.decision.forbidden * FORBIDDEN_SCORE
    inputs, wanted, extra = map(context.tensor, (actors.scaling(log.states), *arrays))

    def loss(outputs: Tensor, rows: Tensor) -> Loss:
        if schema.components:
            return huber_loss(outputs, wanted[rows], extra[rows], USUAL_MISS)
        return cross_entropy(outputs + extra[rows], wanted[rows])

    blocks = blocks_of(log)
    is_held = shuffled(blocks, rng) < round(_HELD_OUT * (blocks.max() + 1))
    taught = np.flatnonzero(~is_held)
    checked = rng.permutation(np.flatnonzero(is_held) if is_held.any() else taught)
    held = context.tensor(checked[:_MOST_CHECKED_ROWS])
    network = actors.new("imitation")
    mean, best, descent = network.copy(), network.copy(), Adam([network])
    # The lowest held-out loss, and the stretches since.
    score, stretch = np.array([np.inf, 0]), min(steps, _STRETCH)
    with at_full_speed():
        parts = descent, mean, best, score, rng
        for done in context.steps(stage, steps // stretch, parts):
            if score[1] >= _PATIENCE:
                continue
            for rows in context.tensor(rng.choice(taught, (stretch, _BATCH))):
                network.backward(loss(network.track(inputs[rows]), rows).gradient)
                descent.step(_RATE)
                mean.parameters.lerp_(network.parameters, 1 / min(stretch, _AVERAGED))
            found = loss(mean(inputs[held]), held).value().item()
            score[1] = 0 if found < score[0] - _LEAST_PROGRESS else score[1] + 1
            if found < score[0]:
                score[0] = found
                best.parameters.copy_(mean.parameters)
            context.progress(stage, done, steps // stretch)
    return actors.policy(best, temperature=1)
