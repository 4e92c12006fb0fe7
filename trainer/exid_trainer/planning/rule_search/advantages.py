"""What each action earns over today's practice, in a sample of states."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Floats
from exid_rules.runtime.policy import Policy, served
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.evaluation.practice import Practice, drawn_from
from exid_trainer.learners.actors import Actors
from exid_trainer.learners.problem import Problem
from exid_trainer.model.world import Step, World

# In strides from the plan's own value: where a number is tried, beside the ends of its range.
_OFFSETS = np.array([-2.5, -1.2, -0.55, -0.2, 0, 0.2, 0.55, 1.2, 2.5], np.float32)
# The actions tried in each state, each with its draws of luck, come to about this many.
_TRIES, _USUAL_DRAWS = 48, 8
_STEPS_AHEAD = 4
# In typical advantages: where little is at stake, this keeps the rules near the plan.
_PULL = 0.05
# The standard deviation of a normal variable, in its mean absolute values.
_SPREAD = 1.25


class Guide(NamedTuple):
    """What the planner leaves: its boldest policy, and that policy's Q."""

    policy: Policy
    worth: Callable[[Step], Floats]
    doubtful: World
    plain: World
    is_to_copy: bool = False
    """Whether the policy is a cautious one, which has turned down what the model says is better."""
    is_literal: bool = False
    """Whether the figures are taken at their word, even where they rank the policy's action low.
    The policy itself is then followed for some steps, before the critic stands for the rest."""


@dataclass(frozen=True)
class Advantages:
    """Arrays are (states, components, actions tried). The components' effects are taken to add."""

    rules: RuleSet
    states: Floats
    tried: Floats
    gains: Floats
    doubts: Floats

    def __add__(self, other: "Advantages") -> "Advantages":
        names = "states", "tried", "gains", "doubts"
        both: Any = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in names}
        return replace(self, **both)

    def less_doubt(self, margin: float) -> "Advantages":
        return replace(self, gains=self.gains - np.float32(margin) * self.doubts)

    def of(self, actions: Floats, rows: Any = slice(None)) -> Floats:
        """Of (..., states, components) actions. NaN is `usual`, which gains 0."""
        return np.nan_to_num(_between(self.tried[rows], self.gains[rows], actions).sum(axis=-1))


def _between(tried: Floats, figures: Floats, actions: Floats) -> Floats:
    """Linear interpolation. The first and the last that were tried are the limits."""
    count, actions = tried.shape[2], actions.clip(tried[..., 0], tried[..., -1])
    at = np.broadcast_to(np.arange(0, tried.size, count).reshape(tried.shape[:2]), actions.shape)
    at = at + sum((actions >= tried[..., each] for each in range(1, count - 1)), np.int8(0))
    after = at + (count > 1)
    low, first = tried.take(at), figures.take(at)
    share = (actions - low) / (tried.take(after) - low).clip(1e-20)
    return first + share * (figures.take(after) - first)


def _tried(problem: Problem, policy: Policy, states: Floats) -> tuple[Floats, Floats, Floats]:
    """The policy's own actions, those to try in their place, and how far apart the two are."""
    space, decision = policy.rules.space, policy.rules.evaluator.trace(states, True).decision
    own = served(policy, states)[0].reshape(len(states), -1).astype(np.float32)
    if not space.is_numeric:
        every = np.tile(np.arange(len(space.names), dtype=np.float32), (len(states), 1, 1))
        return own, every, (every != own[..., None]).astype(np.float32)
    strides = Actors(problem).stride * problem.rules.schema.middles_and_reaches[1]
    near = (space.nearest(decision, own + offset * strides) for offset in _OFFSETS)
    tried = np.nan_to_num(np.stack([decision.low, *near, decision.high], axis=2))
    return own, tried, np.abs(tried - own[..., None]) / strides[:, None]


def agreement(problem: Problem, policy: Policy, states: Floats) -> Advantages:
    """With no model to say what an action earns, this stands in: 1 for the policy's own."""
    _, tried, distances = _tried(problem, policy, states)
    gains = np.where(served(policy, states)[1][:, None, None], -1, 1 - 2 * distances.clip(max=2))
    return Advantages(policy.rules, states, tried, gains / tried.shape[1], 0 * gains)


def advantages(
    problem: Problem,
    guide: Guide,
    practice: Practice,
    states: Floats,
    carried: Doubles,
    rng: np.random.Generator,
) -> Advantages:
    """The number of states is a multiple of the doubtful world's pairs of members."""
    rules, count = guide.policy.rules, len(states)
    own, tried, distances = _tried(problem, guide.policy, states)
    _, parts, options = tried.shape
    # Each component is varied in turn, and the others stay as the plan has them.
    is_varied = np.eye(parts, dtype=bool)[:, None]
    actions: NDArray[Any] = np.where(is_varied, tried[..., None], own[:, None, None])
    actions = actions.reshape(-1, parts) if rules.space.is_numeric else tried.ravel().astype(int)
    rows = np.arange(count).repeat(parts * options)

    def worth(world: World, luck: Floats, sides: int = 1) -> Floats:
        every, taken = np.tile(rows, sides), np.concatenate([actions] * sides)
        step = world.step(states[every], carried[every], taken, luck[:, every])
        earned, lasting = np.zeros(len(every), np.float32), np.ones(len(every), np.float32)
        for _ in range(_STEPS_AHEAD * (guide.is_literal and problem.has_several_steps)):
            earned += lasting * step.rewards
            lasting *= ~step.ended * np.float32(problem.context.settings.gamma)
            # A state's options all meet the same luck.
            lenders, uniform = rng.choice(world.own_rows, count), rng.random(count, np.float32)
            taken, defers = served(guide.policy, step.following)
            if len(left := every[defers]):
                taken[defers] = practice.act(step.following[defers], lenders[left], uniform[left])
            luck = guide.plain.luck_of(lenders, rng)
            step = world.step(step.following, step.carried, taken, luck[:, every])
        return (earned + lasting * guide.worth(step)).reshape(sides, *tried.shape)

    lucks = _stratified(guide.plain, max(2, _TRIES // (parts * options)), count, rng)
    gains = np.mean([worth(guide.plain, luck)[0] for luck in lucks], axis=0)
    defers = served(guide.policy, states)[1]
    if (problem.has_several_steps and not guide.is_literal) or guide.is_to_copy:
        losses = _between(tried, gains, own)[..., None] - gains
        losses = np.abs(losses) if guide.is_to_copy else losses
        gains[~defers] = -_losses(losses, distances, rules.space.is_numeric)[~defers]
    usual = _usual(practice, guide.plain, states, rng)

    def over_usual(figures: Floats) -> Floats:
        return figures - _between(tried, figures, usual).mean(axis=0)[..., None]

    # Literal figures are shown without their doubt.
    first = second = gains
    if not guide.is_literal:
        first, second = worth(guide.doubtful, _stratified(guide.plain, 1, count, rng)[0], 2)
    gains, doubts = over_usual(gains), _SPREAD * np.abs(over_usual((first - second) / 2))
    if guide.is_to_copy:
        gains[defers] = -np.abs(gains[defers])
    if not rules.space.is_numeric:
        # Advice that the limits forbid leaves the case to the practice.
        forbidden = rules.evaluator.trace(states, True).decision.forbidden[:, None]
        gains[forbidden] = doubts[forbidden] = 0
    return Advantages(rules, states, tried, np.nan_to_num(gains), np.nan_to_num(doubts))


def _losses(losses: Floats, distances: Floats, is_numeric: bool) -> Floats:
    """A critic errs most for actions that its plan seldom takes, and a search would seek those
    errors out. So the plan says which action is best, and the critic only what the others cost."""
    typical = np.median(np.abs(losses[distances > 0])) if distances.any() else 0
    losses = np.maximum(losses, _PULL * typical * distances)
    if is_numeric:
        own = losses.shape[2] // 2
        for side in losses[..., own:], losses[..., own::-1]:
            np.maximum.accumulate(side, axis=2, out=side)
    return losses


def _stratified(world: World, draws: int, count: int, rng: np.random.Generator) -> Floats:
    """(draws, laws, count). In each state, each law's luck is spread evenly: a Latin hypercube."""
    pool = np.sort(world.luck_of(rng.choice(world.own_rows, draws * count), rng), axis=1)
    strata = rng.permuted(pool.reshape(len(pool), draws, count), axis=2)
    return rng.permuted(strata, axis=1).swapaxes(0, 1)


def _usual(practice: Practice, world: World, states: Floats, rng: np.random.Generator) -> Floats:
    """(draws, states, components): what the practice might do."""
    imitation, count = practice.imitation, len(states)
    if imitation.rules.space.is_numeric:
        lenders = rng.choice(world.own_rows, _USUAL_DRAWS * count)
        drawn = practice.act(np.tile(states, (_USUAL_DRAWS, 1)), lenders, states[:0, 0])
    else:
        chances = imitation.chances_given(states, imitation.rules.evaluator.trace(states).decision)
        edges = (np.arange(4 * _USUAL_DRAWS)[:, None] + rng.random(count)) / (4 * _USUAL_DRAWS)
        drawn = drawn_from(np.nan_to_num(chances), edges[..., None].astype(np.float32))
    return drawn.reshape(-1, count, len(imitation.rules.space.variables)).astype(np.float32)
