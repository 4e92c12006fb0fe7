"""What the two models of a picture share: rewards, endings, the rules' states, and the descent."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from exid_rules.backends.history import advance
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.runtime.scaler import Scaling
from exid_trainer.config.round_settings import RoundSettings
from exid_trainer.model.variables import decision_columns, next_of
from exid_trainer.nn.context import Context
from exid_trainer.nn.loop import diverged, without_subnormals
from exid_trainer.research.simple.footage import OUTCOMES, SIGNS, Footage

# The steps ahead at which a model is tested, and the runs that it is tested on.
HORIZONS, _TEST_RUNS = (1, 10, 50), 64
# A step's one reward stands against all else that changes in it.
OUTCOME_WEIGHT = 10
_WARM_UP, _RECORDS = 0.05, 10


class Scene(NamedTuple):
    seen: Tensor
    """What the model goes on from. It stays on the device."""
    named: Floats
    """The `unpictured` states."""
    carried: Doubles


def unbroken_runs(
    footage: Footage, rng: np.random.Generator, longest: int = HORIZONS[-1], most: int = _TEST_RUNS
) -> tuple[Ints, int]:
    """The first rows of some unbroken runs, and their length."""
    length = min(longest, int(footage.steps_left.max()))
    return rng.permutation(np.flatnonzero(footage.steps_left >= length))[:most], length


def _pace(step: int, steps: int) -> float:
    """The share of the highest rate: a short rise, and then a cosine."""
    return min(step / (_WARM_UP * steps), (1 + math.cos(math.pi * step / (steps + 1))) / 2)


class LearnedWorld(ABC):
    """What follows a decision, for many rows at once."""

    changing = "parameters", "rewards", "fits"
    rollouts: int
    """How many PPO runs side by side in it, if they last the whole `ppo_horizon`."""
    divergence_weight: float
    """How firmly PPO is held to its start."""
    going_on = 0.0
    """The share of them that the next batch continues, where it would start from real steps."""
    entries: Ints
    """Those of a whole state that it predicts, in rising order."""
    _rate: float
    _decay = 0.0

    def __init__(self, footage: Footage, settings: RoundSettings, context: Context) -> None:
        self.schema, self.named = footage.rules.schema, footage.dataset.rules
        self.settings, self.context = settings, context
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int((rng := context.rng("model")).integers(2**31)))
            self.parameters = list(self._built(footage, rng).to(context.device).parameters())
        self.rewards = np.zeros(OUTCOMES, np.float32)
        """The mean real reward of each outcome."""
        self.fits = 0

    @abstractmethod
    def _built(self, footage: Footage, rng: np.random.Generator) -> nn.Module:
        """Its network, untrained."""

    @property
    @abstractmethod
    def _steps(self) -> int:
        """Of the next fit."""

    @abstractmethod
    def _losses(self, footage: Footage, rng: np.random.Generator) -> Iterator[Tensor]:
        """One for each step of a fit."""

    @abstractmethod
    def _seen(self, footage: Footage, rows: Ints) -> Tensor: ...

    @abstractmethod
    def _predicted(
        self, seen: Tensor, actions: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Mapping[str, Floats], Tensor]:
        """The next `seen`, what the rules read off its frame, and the outcome's logits."""

    @abstractmethod
    def scaling(self, footage: Footage) -> Scaling:
        """Of what it predicts, which is all that a policy learned in it can see."""

    @abstractmethod
    def states(self, seen: Tensor, named: Tensor) -> Tensor:
        """The `entries` of whole states."""

    @abstractmethod
    def tested(self, fresh: Footage, rng: np.random.Generator) -> dict[str, Any]:
        """A round's figures, on steps that it was not fitted to."""

    def horizon(self, footage: Footage, rng: np.random.Generator) -> int:
        """The steps for which its rollouts can be believed."""
        return self.settings.ppo_horizon

    def fit(self, footage: Footage, stage: str) -> float:
        """Returns the mean loss of its last steps."""
        outcomes, steps = footage.outcomes, self._steps
        counts = np.bincount(outcomes, minlength=OUTCOMES)
        self.rewards[:] = np.bincount(outcomes, footage.log.rewards, OUTCOMES) / counts.clip(1)
        adam, losses = torch.optim.AdamW(self.parameters, weight_decay=self._decay, fused=True), []
        with without_subnormals():
            for step, loss in enumerate(self._losses(footage, self.context.rng(stage)), 1):
                adam.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(self.parameters, 1, foreach=True)
                adam.param_groups[0]["lr"] = self._rate * _pace(step, steps)
                adam.step()
                losses.append(loss.detach())
                if step % max(1, steps // _RECORDS) == 0 or step == steps:
                    mean, losses = torch.stack(losses).mean().item(), []
                    if not math.isfinite(mean):
                        raise diverged(stage, step)
                    self.context.progress(stage, step, steps)
        self.fits += 1
        return mean

    def start(self, footage: Footage, rows: Ints) -> Scene:
        return Scene(self._seen(footage, rows), footage.log.states[rows], footage.log.carried[rows])

    @torch.no_grad()
    def move(
        self, scene: Scene, actions: Tensor, rng: np.random.Generator
    ) -> tuple[Scene, Floats, Mask]:
        """The next scene, the expected rewards and the endings."""
        seen, readings, outcomes = self._predicted(scene.seen, actions, rng)
        chances = outcomes.softmax(1).cpu().numpy()
        ended = rng.random(len(chances)) < chances[:, SIGNS:].sum(1)
        program, shown = self.named.program, {"obs_0": np.zeros(len(ended), np.float32), **readings}
        columns = decision_columns(program, scene.named, actions.cpu().numpy())
        with np.errstate(all="ignore"):
            named, carried = advance(
                program, columns | {next_of(n): v for n, v in shown.items()}, scene.carried
            )
        named = np.nan_to_num(named, copy=False)
        ended |= self.named.evaluator.endings(named)[0]
        return Scene(seen, named, carried), chances @ self.rewards, ended
