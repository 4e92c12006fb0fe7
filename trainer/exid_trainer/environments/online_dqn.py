"""A double DQN that learns in a simulator, to make logs. No offline learner uses it."""

from collections import deque

import numpy as np
import torch

from exid_rules.core.arrays import Floats, Mask
from exid_rules.core.errors import ExidError, StateError
from exid_rules.runtime.inputs import fit_scaling
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.environments.factory import Env
from exid_trainer.environments.recorder import Recorder
from exid_trainer.environments.returns import evaluate
from exid_trainer.environments.walk import random_walk
from exid_trainer.nn.context import Context
from exid_trainer.nn.loop import Adam, at_full_speed, diverged
from exid_trainer.nn.losses import FORBIDDEN_SCORE
from exid_trainer.nn.perceptron import Perceptron

_HIDDEN = (128, 128)
_BATCH = 128
_RATE = 5e-4
_TAU = 0.01
_LOOKAHEAD = 3
_WARM_UP = 500
_MOST_REMEMBERED = 100_000
# ε falls from 1 to this over the first fifth of the run.
_LAST_EPSILON = 0.05
# In every other episode, exploring repeats the last action this often. Independent draws cancel
# out, and never reach a goal that needs a run-up.
_PERSISTENCE = 0.95
_CHECKPOINTS, _CHECKPOINT_EPISODES = 20, 10


class OnlineDQN:
    def __init__(self, env: Env, rules: RuleSet, context: Context, steps: int) -> None:
        schema = rules.schema
        if not schema.actions:
            raise ExidError("a DQN needs named actions. For numeric ones, give a POLICY to follow")
        self.context, self.steps, self.rng = context, steps, context.rng("replay")
        seen = random_walk(env, schema, context.seed)
        self.rules = rules.with_ranges_from(seen)
        # A walk sees little of the range, so the scale comes from the range too.
        spread = self.rules.sample(len(seen), background=seen)
        self.scaling = fit_scaling(self.rules.schema, np.vstack([seen, spread]))
        self.recorder = Recorder(env, self.rules, context.seed)
        width, count = self.scaling.width, len(schema.actions)
        self.critic = Perceptron.new((width, *_HIDDEN, count), "relu", self.rng, context.device)
        self.target, self.descent = self.critic.copy(), Adam([self.critic])
        # Each row: inputs, the action's one-hot, the return, the discount, next inputs, next bars.
        self.widths = [width, count, 1, 1, width, count]
        self.memory = np.zeros((min(steps, _MOST_REMEMBERED), sum(self.widths)), np.float32)
        self.remembered = 0
        self.recent: deque[tuple[Floats, int, float]] = deque()

    def _forbidden(self, state: Floats) -> Mask:
        if not self.rules.program.bans:
            return np.zeros(self.widths[1], bool)
        try:
            return self.rules.decide_checked(state, limits_only=True).forbidden[0]
        except StateError as error:
            raise ExidError(f"{self.recorder.bridge.name}: {error.cause}") from None

    def _act(self, epsilon: float) -> None:
        state, gamma = self.recorder.state, self.context.settings.gamma
        inputs, forbidden = self.scaling(state), self._forbidden(state)
        q = np.where(forbidden, -np.inf, self.critic(self.context.tensor(inputs))[0].cpu().numpy())
        one_hots = np.eye(len(q))
        chances = one_hots[q.argmax()]
        if self.recent and len(self.recorder.returns) % 2 and not forbidden[self.recent[-1][1]]:
            repeating = epsilon * _PERSISTENCE
            epsilon -= repeating
            chances = chances + (one_hots[self.recent[-1][1]] - chances) * repeating / (1 - epsilon)
        action = self.recorder.explore(chances, ~forbidden, epsilon)
        last = self.recorder.steps[-1]
        self.recent.append((inputs[0], action, float(last.rewards)))
        following = last.next_observations[None]
        while len(self.recent) >= (1 if last.terminals or last.timeouts else _LOOKAHEAD):
            total = sum(gamma**age * reward for age, (_, _, reward) in enumerate(self.recent))
            discount = gamma ** len(self.recent) * (not last.terminals)
            barred = self._forbidden(following if discount else state) * FORBIDDEN_SCORE
            first, taken, _ = self.recent.popleft()
            parts = first, one_hots[taken], (total, discount), self.scaling(following)[0], barred
            self.memory[self.remembered % len(self.memory)] = np.concatenate(parts)
            self.remembered += 1

    def _learn(self) -> None:
        rows = self.rng.integers(min(self.remembered, len(self.memory)), size=_BATCH)
        batch = torch.split(self.context.tensor(self.memory[rows]), self.widths, 1)
        inputs, taken, returns, discounts, following, barred = batch
        with at_full_speed():
            best = (self.critic(following) + barred).argmax(1, keepdim=True)
            targets = returns + discounts * self.target(following).gather(1, best)
            # The gradient of a Huber loss, so that rewards of any size take steps of one size.
            self.critic.backward(
                (self.critic.track(inputs) - targets).clamp_(-1, 1) * taken / _BATCH
            )
            self.descent.step(_RATE)
            self.target.parameters.lerp_(self.critic.parameters, _TAU)

    def train(self, trial_env: Env) -> Policy:
        """Learn for all the steps. Returns the checkpoint that does best in `trial_env`."""
        scored: list[tuple[float, Policy]] = []
        for step in range(1, self.steps + 1):
            self._act(max(_LAST_EPSILON, 1 - 5 * step / self.steps))
            if self.remembered >= min(_WARM_UP, self.steps // 10 + 1):
                self._learn()
            if step % max(1000, self.steps // _CHECKPOINTS) == 0 or step == self.steps:
                if not self.descent.is_finite:
                    raise diverged("the DQN", step)
                policy = Policy(self.rules, self.critic.to_network(self.scaling), temperature=0)
                score = evaluate(
                    policy, trial_env, _CHECKPOINT_EPISODES, seed=self.context.seed + step
                )
                scored.insert(0, (score.mean_return, policy))
            if step % 500 == 0 or step == self.steps:
                self.context.progress("learning online", step, self.steps)
        return max(scored, key=lambda pair: pair[0])[1]
