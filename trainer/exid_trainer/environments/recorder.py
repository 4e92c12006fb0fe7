"""Steps an environment and writes down what happens."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats
from exid_rules.core.errors import ExidError, StateError
from exid_rules.logs.writer import Transitions
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.runtime.scores import advised_values
from exid_rules.semantics.states import as_states
from exid_trainer.data.seeds import policy_stream
from exid_trainer.environments.bridge import Bridge
from exid_trainer.environments.factory import Env
from exid_trainer.environments.observer import Senses

# Where an environment has no time limit of its own, an episode is cut off here.
MOST_EPISODE_STEPS = 10_000


class Transition(NamedTuple):
    """Its fields are the keys of an archive."""

    episode: int
    step: int
    observations: NDArray[Any]
    actions: Any
    rewards: np.float32
    next_observations: NDArray[Any]
    terminals: bool
    timeouts: bool
    propensities: np.float32


class Recorder:
    def __init__(self, env: Env, rules: RuleSet, seed: int) -> None:
        self.env = env
        self.rules = rules
        self.bridge = Bridge(env, rules.schema)
        self.rng = policy_stream(seed)
        self.steps: list[Transition] = []
        self.returns: list[float] = []
        self._begin(seed)

    def _begin(self, seed: int | None = None) -> None:
        self._step, self._total = 0, 0.0
        reads_frames = self.rules.schema.reads_frames
        self._senses = Senses(self.rules, self.bridge.name) if reads_frames else None
        self._see(*self.env.reset(seed=seed), None)

    def _see(self, observation: Any, info: dict[str, Any], action: Any) -> None:
        """Of a picture, only the latest frame is written down, as bytes."""
        if self._senses and (picture := self.rules.schema.picture):
            seen = self._senses.state(observation, info, action)
            self.state: Floats = as_states(self.rules.schema, seen)
            self._written: NDArray[Any] = picture.newest(self.state)[0].astype(np.uint8)
        else:
            self.state = self.bridge.state(observation)
            self._written = self.state[0]

    def explore(
        self, chances: NDArray[np.float64], allowed: NDArray[np.bool_], epsilon: float
    ) -> int:
        """Draw from `chances` or, with the chance ε, from what is allowed. Returns a position."""
        mixed = (1 - epsilon) * chances + epsilon * allowed / allowed.sum()
        totals = mixed.cumsum()
        action = int(totals.searchsorted(self.rng.random() * totals[-1], "right"))
        self.take(np.array(self.rules.schema.actions[action].code), min(1.0, mixed[action]))
        return action

    def take(self, action: NDArray[Any], propensity: float = np.nan) -> None:
        observation, reward, terminated, truncated, info = self.env.step(self.bridge.action(action))
        before, self._total = self._written, self._total + float(reward)
        self._see(observation, info, action)
        truncated = not terminated and (truncated or self._step + 1 >= MOST_EPISODE_STEPS)
        self.steps.append(
            Transition(
                *(len(self.returns), self._step, before, action, np.float32(float(reward))),
                *(self._written, bool(terminated), bool(truncated), np.float32(propensity)),
            )
        )
        self._step += 1
        if terminated or truncated:
            self.returns.append(self._total)
            self._begin()

    def transitions(self, count: int) -> Transitions:
        """The first `count`. Numeric actions have no propensities."""
        columns = zip(*self.steps[:count], strict=True)
        arrays = dict(zip(Transition._fields, map(np.array, columns), strict=True))
        arrays["timeouts"][-1] |= ~arrays["terminals"][-1]
        if self.rules.schema.components:
            del arrays["propensities"]
        return arrays


def record(
    policy: Policy,
    env: Env,
    steps: int,
    epsilon: float,
    seed: int,
    progress: Callable[[str, int, int], None],
) -> Recorder:
    """Follow `policy`, but with the chance ε take any action that its limits allow."""
    rules, recorder = policy.rules, Recorder(env, policy.rules, seed)
    for step in range(1, steps + 1):
        try:
            limits = rules.decide_checked(recorder.state, limits_only=True)
            if rules.schema.actions:
                recorder.explore(
                    policy.probabilities(recorder.state)[0], ~limits.forbidden[0], epsilon
                )
            elif recorder.rng.random() < epsilon:
                shares = recorder.rng.random(limits.low.shape, np.float32)
                recorder.take(advised_values(rules.schema, limits, shares)[0])
            else:
                recorder.take(policy.act(recorder.state, recorder.rng)[0])
        except StateError as error:
            raise ExidError(f"{recorder.bridge.name}, step {step}: {error.cause}") from None
        if step % 500 == 0 or step == steps:
            progress("collecting", step, steps)
    return recorder
