"""PPO (Schulman et al., 2017) inside a video model, in short rollouts from real frames.

The policy's scores are a weight on the advice plus a network, so it starts as the rules. Its KL
divergence from that start takes the place of the usual entropy bonus, which it is without rules.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from exid_rules.runtime.inputs import network_scaling
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.scaler import LARGEST_INPUT
from exid_trainer.config.round_settings import RoundSettings
from exid_trainer.nn.context import Context
from exid_trainer.nn.convolutions import Encoder
from exid_trainer.nn.loop import Adam, diverged, without_subnormals
from exid_trainer.nn.losses import FORBIDDEN_SCORE
from exid_trainer.nn.perceptron import Perceptron
from exid_trainer.research.simple.footage import Footage
from exid_trainer.research.simple.video_world import Scene, VideoWorld

_HIDDEN, _SCALED_ROWS = 256, 500
_EPOCHS, _PARTS = 3, 8
_CLIP, _GAE, _DIVERGENCE_WEIGHT = 0.2, 0.95, 0.02
# In usual rewards. Where the model sees nothing to gain, its noise is not blown up into a lesson.
_LEAST_SPREAD = 0.02


class Steps(NamedTuple):
    stacks: Tensor
    named: Tensor
    prior: Tensor
    """The scores that the advice and the limits give."""
    actions: Tensor
    log_chances: Tensor
    advantages: Tensor
    returns: Tensor


def ppo_loss(outputs: Tensor, steps: Steps) -> Tensor:
    """`outputs` are a score for each action, and then the state's value."""
    logs = (outputs[:, :-1] + steps.prior).log_softmax(1)
    ratios = (logs.gather(1, steps.actions[:, None])[:, 0] - steps.log_chances).exp()
    gains = torch.minimum(
        *(r * steps.advantages for r in (ratios, ratios.clamp(1 - _CLIP, 1 + _CLIP)))
    )
    divergence = (logs.exp() * (logs - steps.prior.log_softmax(1))).sum(1)
    errors = (outputs[:, -1] - steps.returns).square()
    return (errors - gains + _DIVERGENCE_WEIGHT * divergence).mean()


class Improver:
    changing = ("descent",)

    def __init__(self, footage: Footage, settings: RoundSettings, context: Context) -> None:
        self.rules, self.settings, self.context = footage.rules, settings, context
        rng, schema = context.rng("policy"), footage.rules.schema
        sample = footage.states(rng.integers(len(footage), size=_SCALED_ROWS))
        self.scaling = network_scaling(schema, sample)
        self._scaling = {name: context.tensor(part) for name, part in vars(self.scaling).items()}
        sizes, encoder = (
            (self.scaling.width, _HIDDEN, len(schema.actions) + 1),
            Encoder.of(self.scaling.picture),
        )
        self.network = Perceptron.new(sizes, "relu", rng, context.device, encoder)
        for part in self.network.layers[-1]:
            part.zero_()
        self.descent = Adam([self.network])

    def policy(self, network: Perceptron) -> Policy:
        own = network.to_network(self.scaling)
        *body, (weight, bias) = own.layers
        own = replace(own, layers=(*body, (weight[:, :-1], bias[:-1])))
        weights = np.full(len(self.rules.program.rules), self.settings.advice_weight, np.float32)
        return Policy(self.rules, own, self.settings.temperature, advice_weights=weights)

    def inputs(self, stacks: Tensor, named: Tensor) -> Tensor:
        """`Scaling`, on the device."""
        cells, scaling = stacks.flatten(1), self._scaling
        beside = self.rules.schema.size - cells.shape[1]
        states = torch.cat([cells, named[:, named.shape[1] - beside :]], 1)
        numbers = (
            states.index_select(1, scaling["scaled"]).sub_(scaling["shift"]).div_(scaling["scale"])
        )
        indicators = states.index_select(1, scaling["indicated"]) == scaling["codes"]
        return torch.cat(
            [numbers.clamp_(-float(LARGEST_INPUT), float(LARGEST_INPUT)), indicators], 1
        )

    def improve(self, world: VideoWorld, footage: Footage, stage: str) -> float:
        """Returns the reward per step in its last rollouts."""
        rng, count = self.context.rng(stage), self.settings.ppo_steps
        for done in range(1, count + 1):
            steps, earned = self._rollouts(world, footage, rng)
            size = len(steps.actions)
            with without_subnormals():
                for _ in range(_EPOCHS):
                    for rows in self.context.tensor(rng.permutation(size)).chunk(_PARTS):
                        self._learn(Steps(*(field[rows] for field in steps)))
            if not self.descent.is_finite:
                raise diverged(stage, done)
            self.context.progress(stage, done, count)
        return earned

    def _learn(self, steps: Steps) -> None:
        outputs = self.network.track(self.inputs(steps.stacks, steps.named)).requires_grad_()
        self.network.backward(*torch.autograd.grad(ppo_loss(outputs, steps), outputs))
        self.network.gradient.div_(self.network.gradient.norm().clamp_(min=1))
        self.descent.step(self.settings.ppo_rate)

    def _rollouts(
        self, world: VideoWorld, footage: Footage, rng: np.random.Generator
    ) -> tuple[Steps, float]:
        settings, tensor, log = self.settings, self.context.tensor, footage.log
        rows = rng.integers(len(footage), size=settings.ppo_rollouts)
        scene = Scene(footage.stacks(rows), log.states[rows], log.carried[rows])
        taken, values, rewards, alive = [], [], [], [np.ones(len(rows), bool)]
        for _ in range(settings.ppo_horizon):
            trace, named = world.named.evaluator.trace(scene.named), tensor(scene.named)
            barred = trace.decision.forbidden & trace.sound[:, None]
            prior = tensor(
                settings.advice_weight * trace.decision.actions + FORBIDDEN_SCORE * barred
            )
            outputs = self.network(self.inputs(scene.stacks, named))
            logs = (outputs[:, :-1] + prior).log_softmax(1)
            actions = (logs + tensor(rng.gumbel(size=logs.shape))).argmax(1)
            taken.append(
                (scene.stacks, named, prior, actions, logs.gather(1, actions[:, None])[:, 0])
            )
            values.append(outputs[:, -1])
            scene, reward, ended = world.move(scene, actions, world.luck_of(rows, rng))
            rewards.append(reward)
            alive.append(alive[-1] & ~ended)
        # The critic stands for all that would follow a rollout's last step.
        values.append(self.network(self.inputs(scene.stacks, tensor(scene.named)))[:, -1])
        guesses, going = torch.stack(values).cpu().numpy(), np.array(alive)
        scaled = np.array(rewards) / (np.abs(world.rewards).max() or 1)
        advantages = scaled + settings.gamma * guesses[1:] * going[1:] - guesses[:-1]
        for at in reversed(range(len(advantages) - 1)):
            advantages[at] += settings.gamma * _GAE * going[at + 1] * advantages[at + 1]
        kept = going[:-1]
        returns, advantages = (advantages + guesses[:-1])[kept], advantages[kept]
        advantages = (advantages - advantages.mean()) / max(advantages.std(), _LEAST_SPREAD)
        places = tensor(np.flatnonzero(kept))
        fields = (torch.cat(field)[places] for field in zip(*taken, strict=True))
        return Steps._make([*fields, tensor(advantages), tensor(returns)]), float(
            np.array(rewards)[kept].mean()
        )
