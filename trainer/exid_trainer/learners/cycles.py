"""For rules that the log shows going round in a circle, and earning nothing.

Rules give the same advice every time, so they never leave such a circle. Loosened, each is passed
over now and then for a later one that matches too: a second choice, but still the expert's own.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from exid_rules.backends.evaluator import Evaluator
from exid_rules.core.arrays import Floats
from exid_rules.runtime.inputs import named_scaling
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.runtime.sampler import Sampler
from exid_trainer.data.dataset import Dataset
from exid_trainer.learners.problem import Problem
from exid_trainer.learners.teacher import affordable, labels_of
from exid_trainer.nn.loop import Figures, drawn_rows, fit
from exid_trainer.nn.losses import cross_entropy
from exid_trainer.nn.perceptron import Perceptron

_STATES = 20_000


def circling_states(dataset: Dataset) -> int:
    """The size of the largest set of logged states that the advice leads round and round, or 0.

    Where chance moves things on, states recur under any policy, so most of the set's states must
    always have led to the same one. To stay in one state is no circle: that may be what is wanted.
    So may a circle, unless its steps earn nothing, and no logged step earned less.
    """
    log, advice = dataset.log, dataset.decision.actions
    if dataset.rules.schema.components or (least := log.rewards.min()) > 0:
        return 0
    follows = advice[np.arange(len(log)), log.actions.astype(int)] & (advice.sum(axis=1) == 1)
    follows &= ~dataset.terminated & (log.rewards == least)
    numbers: dict[bytes, int] = {}
    ends = [
        np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in each[follows]], int)
        for each in (log.states, log.next_states)
    ]
    steps = csr_array((np.ones(follows.sum()), ends), shape=(len(numbers) + 1,) * 2)
    is_sure = (np.diff(steps.indptr) == 1) & (steps.sum(axis=1) > 1)
    _, circles = connected_components(steps, connection="strong")
    sizes = np.bincount(circles)
    return int(sizes[(sizes > 1) & (2 * np.bincount(circles, is_sure) > sizes)].max(initial=0))


def loosened_chances(rules: RuleSet, states: Floats, share: float) -> Floats:
    """Each top-level rule that matches hands on `share` of what reaches it. `otherwise` is no
    second choice, and neither is an `else`: the expert meant them for other states."""
    chances, left = np.zeros((len(states), len(rules.action_names))), np.ones((len(states), 1))
    for branch in rules.program.tree:
        alone = Evaluator(replace(rules.program, tree=(branch,))).trace(states)
        matches = (alone.decision.covered & alone.sound)[:, None]
        matches &= (left == 1) | (branch[0].condition is not None)
        chances += left * matches * labels_of(alone.decision)
        left *= np.where(matches, share, 1)
    return (chances / chances.sum(axis=1, keepdims=True).clip(1e-9)).astype(np.float32)


def loosened(problem: Problem, practice: Policy) -> Policy:
    """As a network on the named states. Where the rules are silent, it learns the `practice`."""
    rules, context, logged = problem.rules, problem.context, problem.log.states
    settings, rng = context.settings.teacher, context.rng("loosening")
    sampler, count = Sampler(rules.evaluator, rng, logged), affordable(_STATES, rules)
    states = np.vstack([sampler.uniform(count), logged[rng.integers(len(logged), size=count)]])
    trace = rules.evaluator.trace(states)
    states, silent = states[trace.sound], ~trace.decision.covered[trace.sound]
    chances = loosened_chances(rules, states, context.settings.model.second_choice)
    chances[silent] = practice.unbudgeted.probabilities(states[silent])
    scaling = named_scaling(rules.schema, states)
    inputs, labels = context.tensor(scaling(states)), context.tensor(chances)
    sizes = scaling.width, *settings.teacher_hidden, len(rules.action_names)
    network = Perceptron.new(sizes, "relu", rng, context.device)

    def batches() -> Iterator[Tensor]:
        for rows in drawn_rows(rng, len(states), settings.teacher_batch_size, 1):
            yield from context.tensor(rows).split(settings.teacher_batch_size)

    def step(rows: Tensor, _: int) -> Figures:
        loss = cross_entropy(network.track(inputs[rows]), labels[rows])
        network.backward(loss.gradient)
        return {"loss": loss}

    steps, rate = settings.teacher_steps, settings.teacher_learning_rate
    fit("loosening", [network], step, batches(), context, steps=steps, rate=rate, decay=True)
    return Policy(rules, network.to_network(scaling))
