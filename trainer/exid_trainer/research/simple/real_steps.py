"""Each round's steps in the simulator: first they measure policies, and the rest explore."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import ExidError, StateError
from exid_rules.logs.writer import Transitions
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.pictures import BRIGHTEST
from exid_trainer.config.round_settings import RoundSettings
from exid_trainer.environments.factory import Env
from exid_trainer.environments.recorder import Recorder
from exid_trainer.nn.context import Context
from exid_trainer.research.simple.footage import Footage
from exid_trainer.research.simple.race import Race

# In exploring, a random action is held for a heavy-tailed time (Dabney et al., 2021), since
# dithering never gets far.
_HOLDING_CHANCE, _LONGEST_HOLD = 0.1, 100
_MANY_EPISODES = 20


class RealSteps:
    def __init__(self, rules: RuleSet, env: Env, settings: RoundSettings, context: Context) -> None:
        self.rules, self.env, self.settings, self.context = rules, env, settings, context
        space = env.observation_space
        highest = space.high.max() if isinstance(space, spaces.Box) else BRIGHTEST
        self._highest = int(min(highest, BRIGHTEST))
        self.race, self.parts, self._rewards = Race(), list[Footage](), list[float]()

    def take(self, policies: Mapping[int, Policy]) -> Footage:
        """The next round's steps. `policies` are its own and the leader's, by their rounds."""
        number, checkpoints, race = len(self.parts), self.context.checkpoints, self.race
        if (stored := checkpoints.stored(key := f"real steps {number}")) is not None:
            steps = dict(np.load(io.BytesIO(stored)))
            for runner, total in steps["scores"].tolist():
                race.returns[int(runner)].append(total)
        else:
            steps = self._collected(number, policies)
            np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **steps)
            checkpoints.store(key, packed.getvalue())
        del steps["scores"]
        own = steps.pop("own rewards")
        # It is read only if the round finished no episode, and then these steps are all of one.
        race.unfinished[number] = float(own.sum())
        race.finish(number)
        self._rewards.append(float(own.mean()))
        self.parts.append(Footage.of(self.rules, steps, self.context.device, self._highest))
        return self.parts[-1]

    def read_back(self, rounds: int) -> None:
        """After a resume, the earlier rounds' steps come from the checkpoint."""
        while len(self.parts) < rounds:
            self.take({})

    def figures(self, number: int) -> dict[str, Any]:
        head = {"round": number, "real_steps": sum(map(len, self.parts[: number + 1]))}
        return head | self.race.figures(number) | {"real_reward": self._rewards[number]}

    def _collected(self, number: int, policies: Mapping[int, Policy]) -> Transitions:
        """A round has an even share of the steps that are left, and may overrun it to finish an
        episode. To drop that one would waste it, and would favour short episodes."""
        race, stage = self.race, f"round {number}, collecting"
        later, left = (
            self.settings.rounds - number,
            self.settings.budget - sum(map(len, self.parts)),
        )
        share = left // (later + 1)
        most = min(2 * share, left - later * (self.settings.steps_per_round // 2))
        player = _Player(self.rules, self.env, self.context, stage, share)
        scores, runners = list[tuple[int, float]](), list[int]()
        while len(player) < share:
            # What the last round explored, no model would learn from.
            is_told = later and (not number or race.is_settled(number, race.leader))
            if len(player) >= share // 2 and is_told:
                break
            runner = number if len(player) < share // 2 else race.next_runner(number)
            if (total := player.episode(policies[runner], most)) is not None:
                scores.append((runner, total))
                race.returns[runner].append(total)
            runners += [runner] * (len(player) - len(runners))
        # Rules may never vary, so the first model needs its share of exploring in any case.
        until = share if number else min(most, len(player) + share - share // 2)
        player.explore(policies[number], until, is_first=not number)
        self.context.progress(stage, share, share)
        steps = player.recorder.transitions(len(player))
        del steps["propensities"]
        own = steps["rewards"][: len(runners)][np.equal(runners, number)]
        return steps | {"own rewards": own, "scores": np.array(scores)}


class _Player:
    """Its length is the steps that it has taken. It expects to take `share` of them."""

    def __init__(self, rules: RuleSet, env: Env, context: Context, stage: str, share: int) -> None:
        self.rules, self.progress, self.stage, self.share = rules, context.progress, stage, share
        self.rng = context.rng(stage)
        self.recorder = Recorder(env, rules, int(self.rng.integers(2**31)))
        self.lengths: list[int] = []
        """Of the whole episodes that measured a policy."""

    def __len__(self) -> int:
        return len(self.recorder.steps)

    def episode(self, policy: Policy, until: int) -> float | None:
        """Its return, if it ends in time."""
        recorder, ended, start = self.recorder, len(self.recorder.returns), len(self)
        while len(self) < until and len(recorder.returns) == ended:
            decision = self._decision()
            self._take(policy.chances_given(recorder.state, decision)[0], decision)
        if len(recorder.returns) == ended:
            return None
        self.lengths.append(len(self) - start)
        return recorder.returns[-1]

    def _calm_steps(self) -> int:
        """Where episodes are short, a hold soon ends one. So each first plays as far as a measured
        one came, or most of that way, and the model sees what else could be done there."""
        if len(self.lengths) < _MANY_EPISODES:
            return 0
        return int(self.rng.choice(self.lengths) * np.sqrt(self.rng.random()))

    def explore(self, policy: Policy, until: int, is_first: bool) -> None:
        held, left, rng, calm_until, ended = 0, 0, self.rng, 0, -1
        while len(self) < until:
            if ended < len(self.recorder.returns):
                ended, calm_until = len(self.recorder.returns), len(self) + self._calm_steps()
            decision = self._decision()
            allowed, is_aimless = ~decision.forbidden[0], is_first and not decision.covered[0]
            is_free = not left and (is_first or len(self) >= calm_until)
            if is_free and (is_aimless or rng.random() < _HOLDING_CHANCE):
                held, left = rng.choice(np.flatnonzero(allowed)), min(rng.zipf(2), _LONGEST_HOLD)
            if left and allowed[held]:
                chances, left = np.eye(len(allowed))[held], left - 1
            else:
                chances, left = policy.chances_given(self.recorder.state, decision)[0], 0
            self._take(chances, decision)

    def _decision(self) -> Decision:
        try:
            return self.rules.decide_checked(self.recorder.state)
        except StateError as error:
            raise self._error(error.cause) from None

    def _take(self, chances: Doubles, decision: Decision) -> None:
        self.recorder.explore(chances, ~decision.forbidden[0], 0)
        if not np.isfinite(self.recorder.steps[-1].rewards):
            raise self._error("a reward is not a finite number")
        if len(self) % 500 == 0 and len(self) < self.share:
            self.progress(self.stage, len(self), self.share)

    def _error(self, cause: str) -> ExidError:
        return ExidError(f"{self.recorder.bridge.name}, {self.stage}: {cause}")
