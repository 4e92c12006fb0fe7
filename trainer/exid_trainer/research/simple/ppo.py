"""PPO (Schulman et al., 2017) inside a learned world, in short rollouts from real steps.

The policy's scores are a weight on the advice plus a network, so it starts as the rules. Its KL
divergence from that start takes the place of the usual entropy bonus, which it is without rules.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from exid_rules.core.arrays import Mask
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.scaler import LARGEST_INPUT
from exid_trainer.nn.convolutions import Encoder
from exid_trainer.nn.loop import Adam, diverged, without_subnormals
from exid_trainer.nn.losses import FORBIDDEN_SCORE
from exid_trainer.nn.perceptron import Perceptron
from exid_trainer.research.simple.footage import Footage
from exid_trainer.research.simple.learned_world import LearnedWorld, Scene

_HIDDEN = 128, 128
_EPOCHS, _BATCH, _FEWEST_PARTS = 2, 1024, 24
_CLIP, _GAE, _CRITIC_WEIGHT = 0.2, 0.8, 3
# In usual rewards. Where the model sees nothing to gain, its noise is not blown up into a lesson.
_LEAST_SPREAD = 0.02


class Steps(NamedTuple):
    seen: Tensor
    named: Tensor
    prior: Tensor
    """The scores that the advice and the limits give."""
    actions: Tensor
    log_chances: Tensor
    advantages: Tensor
    returns: Tensor
    spreads: Tensor
    """What the advantages were divided by."""


def ppo_loss(outputs: Tensor, steps: Steps, divergence_weight: float) -> Tensor:
    """`outputs` are a score for each action, and then the state's value."""
    logs = (outputs[:, :-1] + steps.prior).log_softmax(1)
    ratios = (logs.gather(1, steps.actions[:, None])[:, 0] - steps.log_chances).exp()
    gains = torch.minimum(
        *(r * steps.advantages for r in (ratios, ratios.clamp(1 - _CLIP, 1 + _CLIP)))
    )
    divergence = (logs.exp() * (logs - steps.prior.log_softmax(1))).sum(1)
    # Over the same spread, or where rewards are rare the policy's noise would drown the critic.
    errors = _CRITIC_WEIGHT * (outputs[:, -1] - steps.returns).square() / steps.spreads
    return (errors - gains + divergence_weight * divergence).mean()


class Improver:
    changing = "world", "descent", "kept"

    def __init__(self, world: LearnedWorld, footage: Footage) -> None:
        self.world, self.rules = world, footage.rules
        self.settings, self.context = world.settings, (context := world.context)
        self.scaling, entries = world.scaling(footage), world.entries
        own = replace(
            self.scaling,
            scaled=entries.searchsorted(self.scaling.scaled),
            indicated=entries.searchsorted(self.scaling.indicated),
        )
        self._scaling = {name: context.tensor(part) for name, part in vars(own).items()}
        sizes = self.scaling.width, *_HIDDEN, len(self.rules.schema.actions) + 1
        encoder = Encoder.of(self.scaling.picture)
        self.network = Perceptron.new(sizes, "relu", context.rng("policy"), context.device, encoder)
        for part in self.network.layers[-1]:
            part.zero_()
        self.descent = Adam([self.network])
        self.kept = self.network.copy()
        """As it was when it last won a race."""

    def policy(self, network: Perceptron) -> Policy:
        own = network.to_network(self.scaling)
        *body, (weight, bias) = own.layers
        own = replace(own, layers=(*body, (weight[:, :-1], bias[:-1])))
        weights = np.full(len(self.rules.program.rules), self.settings.advice_weight, np.float32)
        return Policy(self.rules, own, self.settings.temperature, advice_weights=weights)

    def inputs(self, seen: Tensor, named: Tensor) -> Tensor:
        """`Scaling`, on the device."""
        states, scaling = self.world.states(seen, named), self._scaling
        numbers = (
            states.index_select(1, scaling["scaled"]).sub_(scaling["shift"]).div_(scaling["scale"])
        )
        indicators = states.index_select(1, scaling["indicated"]) == scaling["codes"]
        return torch.cat(
            [numbers.clamp_(-float(LARGEST_INPUT), float(LARGEST_INPUT)), indicators], 1
        )

    def improve(self, footage: Footage, stage: str) -> dict[str, float]:
        """Returns how long its rollouts were, and the reward per step in the last of them."""
        world, rng, count = self.world, self.context.rng(stage), self.settings.ppo_steps
        horizon = world.horizon(footage, rng)
        rollouts = world.rollouts * self.settings.ppo_horizon // horizon
        scene = world.start(footage, footage.drawn(rollouts, rng))
        for done in range(1, count + 1):
            steps, scene, earned = self._rollouts(footage, scene, horizon, rng)
            self._restart(footage, scene, rng.random(rollouts) >= world.going_on, rng)
            # The policy that is measured should be at rest, and not one noisy step from it.
            size, rate = len(steps.actions), self.settings.ppo_rate * min(1, 2.1 - 2 * done / count)
            parts = max(_FEWEST_PARTS, size // _BATCH)
            with without_subnormals():
                for _ in range(_EPOCHS):
                    for rows in self.context.tensor(rng.permutation(size)).chunk(parts):
                        self._learn(Steps(*(field.index_select(0, rows) for field in steps)), rate)
            if not self.descent.is_finite:
                raise diverged(stage, done)
            self.context.progress(stage, done, count)
        return {"horizon": horizon, "model_reward": earned}

    def _learn(self, steps: Steps, rate: float) -> None:
        outputs = self.network.track(self.inputs(steps.seen, steps.named)).requires_grad_()
        loss = ppo_loss(outputs, steps, self.world.divergence_weight)
        self.network.backward(*torch.autograd.grad(loss, outputs))
        self.network.gradient.div_(self.network.gradient.norm().clamp_(min=1))
        self.descent.step(rate)

    def _restart(
        self, footage: Footage, scene: Scene, over: Mask, rng: np.random.Generator
    ) -> None:
        """In place, from other real steps."""
        if len(rows := np.flatnonzero(over)):
            fresh = self.world.start(footage, footage.drawn(len(rows), rng))
            scene.seen[self.context.tensor(rows)], scene.named[rows], scene.carried[rows] = fresh

    def _rollouts(
        self, footage: Footage, scene: Scene, horizon: int, rng: np.random.Generator
    ) -> tuple[Steps, Scene, float]:
        """With the scene that they reach, and their reward per step."""
        world, settings, tensor = self.world, self.settings, self.context.tensor
        taken, values, rewards, endings = [], [], [], []
        for _ in range(horizon):
            trace, named = world.named.evaluator.trace(scene.named), tensor(scene.named)
            barred = trace.decision.forbidden & trace.sound[:, None]
            prior = tensor(
                settings.advice_weight * trace.decision.actions + FORBIDDEN_SCORE * barred
            )
            outputs = self.network(self.inputs(scene.seen, named))
            logs = (outputs[:, :-1] + prior).log_softmax(1)
            actions = (logs + tensor(rng.gumbel(size=logs.shape))).argmax(1)
            taken.append(
                (scene.seen, named, prior, actions, logs.gather(1, actions[:, None])[:, 0])
            )
            values.append(outputs[:, -1])
            scene, reward, ended = world.move(scene, actions, rng)
            rewards.append(reward)
            endings.append(ended)
            self._restart(footage, scene, ended, rng)
        # The critic stands for all that would follow a rollout's last step.
        values.append(self.network(self.inputs(scene.seen, tensor(scene.named)))[:, -1])
        guesses, lasting = torch.stack(values).cpu().numpy(), settings.gamma * ~np.array(endings)
        scaled = np.array(rewards) / (np.abs(world.rewards).max() or 1)
        advantages = scaled + lasting * guesses[1:] - guesses[:-1]
        for at in reversed(range(len(advantages) - 1)):
            advantages[at] += _GAE * lasting[at] * advantages[at + 1]
        returns, advantages = (advantages + guesses[:-1]).ravel(), advantages.ravel()
        spreads = np.full(len(returns), max(advantages.std(), _LEAST_SPREAD))
        targets = (advantages - advantages.mean()) / spreads, returns, spreads
        fields = map(torch.cat, zip(*taken, strict=True))
        return Steps._make([*fields, *map(tensor, targets)]), scene, float(np.mean(rewards))
