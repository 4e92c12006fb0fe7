"""Approximate policy iteration in a `World`, held to an anchor: the rules or the logged practice.

Each round runs the policy for some steps, and at each tries every action in two members of the
world with the same luck. Those common random numbers give advantages with little noise. Their
disagreement is taken off the reward, so that the plan gains only what the members agree on. That
caution and the pull toward the anchor weaken in three stages, each of which gives a plan: the first
keeps to what is known, and the last takes the model at its word.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Floats
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.sampler import Sampler
from exid_trainer.evaluation.objective import Objective
from exid_trainer.evaluation.practice import drawn_from
from exid_trainer.evaluation.rollouts import fresh_places
from exid_trainer.learners.actors import Actors
from exid_trainer.learners.imitation import USUAL_MISS
from exid_trainer.model.world import DRAWS, Step, World
from exid_trainer.nn.loop import Adam, diverged, without_subnormals
from exid_trainer.nn.losses import FORBIDDEN_SCORE, cross_entropy, huber_loss

# The states of one round, and the most steps that one run adds to them.
_STATES, _MOST_STEPS = 2400, 8
_TRACE = 0.8
_BATCH = 384
_SWEEPS, _CRITIC_STEPS, _ACTOR_STEPS, _FIRST_STEPS = 2, 16, 20, 150
_CRITIC_RATE, _ACTOR_RATE = 5e-3, 3e-3
# The pull toward the anchor, in typical advantages, in the first round and in the last.
_PULLS = 0.3, 0.01
# How far numeric actions are varied, in strides, likewise.
_REACHES = 1.0, 0.25
# For each stage, what is taken off a value, in distances of a member from its pair's mean.
_CAUTIONS = 1.5, 0.5, 0.0
_EXPLORATION = 0.1
# States from all over the ranges keep the policy to the rules where no run goes.
_FAR_STATES, _FAR_BATCH, _FAR_WEIGHT = 2048, 32, 0.02
_CHUNK = 4096


def _anchor_outputs(policy: Policy, actors: Actors, states: Floats) -> NDArray[Any]:
    """Log-chances, or a network's outputs for numeric actions."""
    schema, decision = policy.rules.schema, policy.rules.evaluator.trace(states).decision
    if schema.components:
        base = actors.centre + policy.rules.space.encode_advice(decision) * actors.on_advice
        return (schema.to_unit(policy.values_given(states, decision, 0.5)) - base) / actors.stride
    chances = policy.chances_given(states, decision) + _EXPLORATION / len(schema.actions)
    return (np.log(chances) + decision.forbidden * FORBIDDEN_SCORE).astype(np.float32)


class _Tried(NamedTuple):
    """Each starts with (steps, runs). Then come the actions tried and, for some, two members."""

    states: Floats
    outputs: Floats
    offsets: Floats
    """For named actions, what takes out the forbidden. For numeric, each one's distance."""
    bounds: Floats
    chances: Floats
    taken: NDArray[Any]
    traces: Floats
    rewards: Floats
    lasting: Floats
    following: Floats


class Planner:
    def __init__(
        self,
        doubtful: World | None,
        plain: World,
        objective: Objective,
        actors: Actors,
        anchor: Policy,
    ) -> None:
        """With no `doubtful` world, every stage takes the model at its word."""
        world = doubtful or plain
        self.world, self.objective, self.actors, self.anchor = world, objective, actors, anchor
        self.plain, self.context, self.caution = plain, actors.problem.context, 0.0
        self.pessimism = self.context.settings.model.pessimism if doubtful else 0
        self.steps = int(min(_MOST_STEPS, objective.horizons.max()))
        # With no critic to fit, twice the states cost no more.
        self.runs = DRAWS * (_STATES * (1 + (self.steps == 1)) // (DRAWS * self.steps))
        self.rules, self.log = actors.problem.rules, world.observed.dataset.log
        self.schema, self.tensor = self.rules.schema, self.context.tensor
        self.rng = self.context.rng("planning")
        self.actor, self.critic = actors.new("plan"), actors.new("value", 1)
        self.descents = Adam([self.actor]), Adam([self.critic])
        # The values' mean and spread. The critic learns them standardised (Pop-Art).
        self.reward_size = float(np.abs(self.log.rewards).mean()) or 1.0
        self.units = np.array([0, self.reward_size])
        starts = self._starts()
        self.states, self.carried = self.log.states[starts], self.plain.carried[starts]
        self.places = self.rng.integers(len(world.own_rows), size=self.runs)
        self.metrics: list[dict[str, float]] = []
        far = Sampler(self.rules.evaluator, self.rng, self.log.states).uniform(_FAR_STATES)
        self.far = self._lesson(far)

    def _starts(self) -> NDArray[Any]:
        return self.objective.any_starts(self.world, self.runs, self.rng)

    def _lesson(self, states: Floats) -> tuple[Tensor, Tensor]:
        with np.errstate(all="ignore"):
            wishes = _anchor_outputs(self.anchor, self.actors, states)
        return self.tensor(self.actors.scaling(states)), self.tensor(np.nan_to_num(wishes))

    def _toward(self, outputs: Tensor, wishes: Tensor) -> Tensor:
        """The gradient that copies the anchor."""
        if self.schema.components:
            return huber_loss(outputs, wishes, 1, USUAL_MISS).gradient
        return cross_entropy(outputs + wishes * (wishes < -1e6), wishes.softmax(1)).gradient

    def _copy_anchor(self, steps: int) -> None:
        near = self._lesson(self.log.states[self.rng.choice(self.world.own_rows, 3 * _FAR_STATES)])
        inputs, wishes = map(torch.cat, zip(near, self.far, strict=True))
        descent = Adam([self.actor])
        for step, rows in enumerate(self.tensor(self.rng.integers(len(inputs), size=(steps, 256)))):
            self.actor.backward(self._toward(self.actor.track(inputs[rows]), wishes[rows]))
            descent.step(1e-2 * (1 - step / steps))

    def _options(self, outputs: Floats, decision: Decision, reach: float) -> tuple[Any, ...]:
        """(runs, options) actions, their offsets, the outputs' bounds, and the policy's chances."""
        if not self.schema.components:
            barred = decision.forbidden * np.float32(FORBIDDEN_SCORE)
            every = np.broadcast_to(np.arange(outputs.shape[1]), outputs.shape)
            return every, barred, barred[:, :0], softmax(outputs + barred, axis=1)
        actors, schema = self.actors, self.schema
        base = actors.centre + self.rules.space.encode_advice(decision) * actors.on_advice
        low, high = (
            (schema.to_unit(e) - base) / actors.stride for e in (decision.low, decision.high)
        )
        # Opposite pairs about the policy's own action.
        offsets = self.rng.standard_normal((self.runs, 2, outputs.shape[1]), np.float32)
        offsets = np.concatenate([offsets[:, :1] * 0, offsets, -offsets], axis=1)
        tried = base[..., None, :] + actors.stride * (
            outputs.clip(low, high)[:, None] + reach * offsets
        )
        actions = [self.rules.space.decode(decision, each) for each in tried.swapaxes(0, 1)]
        chances = np.tile(np.eye(1, 5, dtype=np.float32), (self.runs, 1))
        return np.nan_to_num(np.stack(actions, axis=1)), offsets, np.stack([low, high], 1), chances

    def _try(self, reach: float) -> _Tried:
        """One step of every run."""
        world, sides = (self.world, 2) if self.caution else (self.plain, 1)
        states, rng, runs = self.states.copy(), self.rng, np.arange(self.runs)
        decision = self.rules.evaluator.trace(states, not self.actors.on_advice).decision
        outputs = self.actor(self.tensor(self.actors.scaling(states))).cpu().numpy()
        actions, offsets, bounds, chances = self._options(outputs, decision, reach)
        count = chances.shape[1]
        # The members' second half is the opposite of their first, so each run meets a pair.
        rows = np.tile(runs.repeat(count), sides)
        flat = actions.reshape(self.runs * count, *actions.shape[2:])
        luck = self.plain.luck_of(world.own_rows[self.places], rng)
        step = world.step(
            states[rows], self.carried[rows], np.concatenate([flat] * sides), luck[:, rows]
        )
        parts: list[Any] = [
            each.reshape(sides, self.runs, count, *each.shape[1:]) for each in step[:4]
        ]
        following, carried, rewards, ended = (np.moveaxis(part, 0, 2) for part in parts)
        is_numeric = bool(self.schema.components)
        allowed = np.ones_like(chances) if is_numeric else (offsets == 0) + np.float32(1e-9)
        share = 3 * _EXPLORATION if is_numeric else _EXPLORATION
        trying = (1 - share) * chances + share * allowed / allowed.sum(axis=1, keepdims=True)
        taken, side = (
            drawn_from(trying, rng.random((self.runs, 1), np.float32)),
            rng.integers(sides, size=self.runs),
        )
        over = ended[runs, taken, side] | (
            rng.random(self.runs) * self.objective.horizons.mean() < 1
        )
        starts = self._starts()
        self.states[:] = np.where(
            over[:, None], self.log.states[starts], following[runs, taken, side]
        )
        self.carried[:] = np.where(
            over[:, None], self.plain.carried[starts], carried[runs, taken, side]
        )
        self.places[:] = fresh_places(self.places, len(world.own_rows), rng)
        # Retrace (Munos et al., 2016): what follows counts as far as the policy would go there.
        traces = _TRACE * ~over * (chances / trying.clip(1e-9))[runs, taken].clip(max=1)
        lasting = ~ended * np.float32(self.objective.gamma)
        return _Tried(
            states,
            outputs,
            offsets,
            bounds,
            chances,
            np.c_[taken, side],
            traces,
            rewards,
            lasting,
            following,
        )

    def _values(self, inputs: Tensor) -> Floats:
        values = torch.cat([self.critic(part) for part in inputs.split(_CHUNK)]).cpu().numpy()
        return (values[:, 0] * self.units[1] + self.units[0]).astype(np.float32)

    def _worth(self, tried: _Tried, values: Floats) -> Floats:
        """(steps, runs, options): Q, less the members' disagreement."""
        each = tried.rewards + tried.lasting * values
        return each.mean(axis=3) - self.caution * np.abs(each[..., 0] - each[..., -1]) / 2

    def worth(self, step: Step) -> Floats:
        """Q, under the latest plan."""
        if step.ended.all():
            return step.rewards
        values = self._values(self.tensor(self.actors.scaling(step.following)))
        return step.rewards + ~step.ended * np.float32(self.objective.gamma) * values

    def _fit_critic(self, tried: _Tried, inputs: Tensor, rate: float) -> Floats:
        """Gives Q under the critic as it ends up."""
        shape = tried.rewards.shape
        if not tried.lasting.any():
            return self._worth(tried, np.zeros(shape, np.float32))
        following = self.tensor(self.actors.scaling(tried.following.reshape(-1, self.schema.size)))
        steps, runs = np.indices(shape[:2])
        for _ in range(_SWEEPS):
            values = self._values(following).reshape(shape)
            targets = (self._worth(tried, values) * tried.chances).sum(axis=2)
            reached = values[steps, runs, tried.taken[..., 0], tried.taken[..., 1]]
            for at in reversed(range(len(targets) - 1)):
                targets[at] += (
                    self.objective.gamma * tried.traces[at] * (targets[at + 1] - reached[at])
                )
            self._restandardise(float(targets.mean()), float(targets.std()))
            wanted = self.tensor((targets.reshape(-1, 1) - self.units[0]) / self.units[1])
            for rows in self._batches(len(inputs), _CRITIC_STEPS):
                self.critic.backward((self.critic.track(inputs[rows]) - wanted[rows]) / _BATCH)
                self.descents[1].step(rate)
        return self._worth(tried, self._values(following).reshape(shape))

    def _restandardise(self, mean: float, spread: float) -> None:
        """The outputs keep their differences, and move as a whole to the targets' mean."""
        spread = max(spread, 1e-4 * max(abs(mean), self.reward_size))
        weight, bias = self.critic.layers[-1]
        weight.mul_(self.units[1] / spread)
        bias.mul_(self.units[1] / spread).add_((self.units[0] - mean) / spread)
        self.units[:] = mean, spread

    def _batches(self, among: int, count: int) -> Tensor:
        return self.tensor(self.rng.integers(among, size=(count, _BATCH)))

    def _improve(
        self,
        tried: _Tried,
        lesson: tuple[Tensor, Tensor],
        worth: Floats,
        pull: float,
        reach: float,
        rate: float,
    ) -> None:
        inputs, wishes = lesson
        advantages = worth - (worth * tried.chances).sum(axis=2, keepdims=True)
        is_numeric = bool(self.schema.components)
        if not is_numeric:
            advantages *= tried.offsets == 0
        advantages /= np.abs(advantages).mean() + 1e-6 * np.abs(worth).mean() + 1e-30
        gains, before, offsets, bounds = (
            self.tensor(part.reshape(len(inputs), *part.shape[2:]))
            for part in (advantages, tried.outputs, tried.offsets, tried.bounds)
        )
        far_rows = self.tensor(self.rng.integers(_FAR_STATES, size=(_ACTOR_STEPS, _FAR_BATCH)))
        for rows, far in zip(self._batches(len(inputs), _ACTOR_STEPS), far_rows, strict=True):
            outputs, beyond = self.actor.track(torch.cat([inputs[rows], self.far[0][far]])).split(
                _BATCH
            )
            if is_numeric:
                grad = _numeric_gradient(
                    outputs, before[rows], offsets[rows], bounds[rows], gains[rows], reach
                )
                grad += pull * self._toward(outputs, wishes[rows])
            else:
                grad = _named_gradient(outputs + offsets[rows], wishes[rows], gains[rows], pull)
            self.actor.backward(
                torch.cat([grad, _FAR_WEIGHT * self._toward(beyond, self.far[1][far])])
            )
            self.descents[0].step(rate)

    def plan(self, stage: str, count: int) -> list[Policy]:
        """From the most cautious to the boldest."""
        kept = [self.actor.copy() for _ in _CAUTIONS]
        parts = *self.descents, self.units, self.states, self.carried, self.places, self.rng
        self._copy_anchor(min(_FIRST_STEPS, 20 * count))
        for done in self.context.steps(stage, count, (*parts, self.metrics, *kept)):
            share = (done - 1) / max(1, count - 1)
            pull, reach = (first * (last / first) ** share for first, last in (_PULLS, _REACHES))
            phase = (done * len(kept) - 1) // count
            self.caution = _CAUTIONS[phase] * self.pessimism
            slowing = min(1, 2.1 - 2 * share)
            tried = _Tried(
                *map(np.stack, zip(*(self._try(reach) for _ in range(self.steps)), strict=True))
            )
            lesson = self._lesson(tried.states.reshape(-1, self.schema.size))
            with without_subnormals():
                worth = self._fit_critic(tried, lesson[0], _CRITIC_RATE * slowing)
                # The critic needs a start before its advantages mean anything.
                if done > count // 10:
                    self._improve(tried, lesson, worth, pull, reach, _ACTOR_RATE * slowing)
            if not all(descent.is_finite for descent in self.descents):
                raise diverged(stage, done)
            for snapshot in kept[phase:]:
                snapshot.parameters.copy_(self.actor.parameters)
            value = float((worth * tried.chances).sum(axis=2).mean())
            self.metrics.append({"step": done, "return_in_model": value})
            self.context.progress(stage, done, count)
        return [*map(self.actors.policy, kept)]


def _named_gradient(scores: Tensor, wishes: Tensor, gains: Tensor, pull: float) -> Tensor:
    """Of mean(−Σ π · A + pull · KL(π ‖ anchor))."""
    logs = scores.log_softmax(1)
    chances = logs.exp()
    costs = chances * (pull * (logs - wishes).clamp(-30, 30) - gains)
    return (costs - chances * costs.sum(1, keepdim=True)) / len(scores)


def _numeric_gradient(
    outputs: Tensor, before: Tensor, offsets: Tensor, bounds: Tensor, gains: Tensor, reach: float
) -> Tensor:
    """Of mean(−Σ w · A), where w weighs the tried actions as a Gaussian about the outputs would.

    An output beyond the limits is also drawn back to them.
    """
    low, high = bounds.unbind(1)
    moved = (outputs.clamp(low, high) - before.clamp(low, high)) / reach
    weights = (offsets * moved[:, None]).sum(2).softmax(1)
    pulls = weights * (gains - (weights * gains).sum(1, keepdim=True))
    grad = -(pulls[..., None] * offsets).sum(1)
    excess = outputs - outputs.clamp(low - reach, high + reach)
    return (grad * (excess * grad >= 0) + 0.1 * excess.clamp(-1, 1)) / len(outputs)
