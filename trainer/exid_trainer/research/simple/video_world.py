"""`VideoWorld`: what follows a decision on a picture, for many rows at once."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from exid_rules.backends.history import advance
from exid_rules.core.arrays import Doubles, Floats, Ints, Mask
from exid_rules.semantics.states import readings, with_picture
from exid_trainer.config.round_settings import RoundSettings
from exid_trainer.model.variables import decision_columns, next_of
from exid_trainer.model.world import Step
from exid_trainer.nn.context import Context
from exid_trainer.nn.loop import diverged, without_subnormals
from exid_trainer.research.simple.footage import Footage
from exid_trainer.research.simple.predictor import Prediction, Predictor

# A cell that is 97% sure of its value teaches no more, so a ball is not lost in the background.
_CAP = 0.03
# A step's one reward stands against all the cells that move in it.
_OUTCOME_WEIGHT = 10
_SAMPLED_FRAMES, _WARM_UP, _RECORDS = 1000, 0.05, 10


class Scene(NamedTuple):
    """States whose frames stay on the device, as bytes."""

    stacks: Tensor
    named: Floats
    """The `unpictured` states."""
    carried: Doubles


def frame_loss(cells: Tensor, levels: Tensor) -> Tensor:
    """For each row, Σ max(cross-entropy, cap) − cap over its cells."""
    surprise = -cells.log_softmax(-1).gather(-1, levels[..., None])
    return (surprise - _CAP).relu().flatten(1).sum(1)


def _pace(step: int, steps: int) -> float:
    """The share of the highest rate: a short rise, and then a cosine."""
    return min(step / (_WARM_UP * steps), (1 + math.cos(math.pi * step / (steps + 1))) / 2)


class VideoWorld:
    changing = "parameters", "rewards"

    def __init__(self, footage: Footage, settings: RoundSettings, context: Context) -> None:
        schema, rng = footage.rules.schema, context.rng("video")
        assert schema.picture
        self.schema, self.named, self.settings = schema, footage.dataset.rules, settings
        self.context = context
        frames = footage.shown(rng.choice(footage.numbers[:, -1], _SAMPLED_FRAMES)).cpu().numpy()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(rng.integers(2**31)))
            self.predictor = Predictor(schema.picture, len(schema.actions), frames, settings)
        nn.utils.convert_conv2d_weight_memory_format(self.predictor, torch.channels_last)
        self.parameters = list(self.predictor.to(context.device).parameters())
        self.rewards = np.zeros(3, np.float32)
        """The mean of the real rewards below 0, at 0 and above 0."""

    def fit(self, footage: Footage, stage: str, steps: int, is_first: bool) -> float:
        """Returns the mean loss of its last steps.

        Most rows of a batch go on to the footage's next step, and there see the frame that the
        model has just predicted, as a rollout will. The others start again from real frames.
        """
        settings, predictor, tensor = self.settings, self.predictor, self.context.tensor
        rng, log = self.context.rng(stage), footage.log
        adam = torch.optim.Adam(self.parameters, fused=True)
        signs = np.sign(log.rewards).astype(np.int64) + 1
        counts = np.bincount(signs, minlength=3)
        self.rewards[:] = np.bincount(signs, log.rewards, 3) / counts.clip(1)
        facts, size = np.stack([log.actions, signs, log.terminated]), settings.video_batch
        rows, goes_on, losses = np.zeros(size, np.int64), np.zeros(size, bool), []
        stacks = predictor.levels_in(footage.stacks(rows))
        with without_subnormals():
            for step in range(1, steps + 1):
                rows = np.where(goes_on, rows + 1, rng.integers(len(footage), size=size))
                real = predictor.levels_in(footage.shown(footage.numbers[rows]))
                stacks = stacks.where(tensor(goes_on).view(-1, 1, 1, 1, 1), real[:, :-1])
                loss, predicted = self._learn(stacks, real[:, -1], tensor(facts[:, rows]), rng)
                adam.param_groups[0]["lr"] = settings.video_rate * _pace(step, steps)
                adam.step()
                stacks = torch.cat([stacks[:, 1:], predicted[:, None]], 1)
                # It is weaned from real frames only as its own become worth learning from.
                weaned = min(1, 2 * step / steps - 0.5) if is_first else 1
                goes_on = rng.random(size) < weaned * (1 - 1 / settings.video_clip)
                goes_on &= footage.steps_left[rows] > 1
                losses.append(loss)
                if step % max(1, steps // _RECORDS) == 0 or step == steps:
                    mean, losses = torch.stack(losses).mean().item(), []
                    if not math.isfinite(mean):
                        raise diverged(stage, step)
                    self.context.progress(stage, step, steps)
        return mean

    def _learn(
        self, stacks: Tensor, following: Tensor, facts: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """Sets the gradients. Returns the loss, and the levels that it predicted."""
        predictor, (actions, signs, ended) = self.predictor, facts
        luck = self.context.tensor(rng.random((len(stacks), predictor.latent.size), np.float32))
        found: Prediction = predictor(stacks, actions, luck, following)
        outcome = functional.cross_entropy(found.reward, signs)
        outcome += functional.binary_cross_entropy_with_logits(found.ending, ended.float())
        loss = (frame_loss(found.cells, following) + found.divergence).mean()
        loss += _OUTCOME_WEIGHT * outcome
        predictor.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters, 1, foreach=True)
        return loss.detach(), predictor.likeliest(found.cells.detach())

    def luck_of(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """(draws, rows): one for the ending, and one for each byte of the latent."""
        return rng.random((1 + self.predictor.latent.count, len(rows)), np.float32)

    @torch.no_grad()
    def move(self, scene: Scene, actions: Tensor, luck: Floats) -> tuple[Scene, Floats, Mask]:
        """The next scene, the expected rewards and the endings. Rules see the predicted frame."""
        predictor, tensor, program = self.predictor, self.context.tensor, self.named.program
        found: Prediction = predictor(
            predictor.levels_in(scene.stacks), actions, tensor(luck[1:].T)
        )
        frames = predictor.frames_of(predictor.likeliest(found.cells))
        stacks = torch.cat([scene.stacks[:, 1:], frames[:, None]], 1)
        chances = (
            torch.column_stack([found.reward.softmax(1), found.ending.sigmoid()]).cpu().numpy()
        )
        shown = {"obs_0": np.zeros(len(actions), np.float32)}
        shown |= readings(self.schema, frames.cpu().numpy()) if self.schema.features else {}
        columns = decision_columns(program, scene.named, actions.cpu().numpy())
        with np.errstate(all="ignore"):
            named, carried = advance(
                program, columns | {next_of(n): v for n, v in shown.items()}, scene.carried
            )
        named = np.nan_to_num(named, copy=False)
        ended = (luck[0] < chances[:, 3]) | self.named.evaluator.endings(named)[0]
        return Scene(stacks, named, carried), chances[:, :3] @ self.rewards, ended

    def step(self, states: Floats, carried: Doubles, actions: NDArray[Any], luck: Floats) -> Step:
        """As `World.step`, on whole states. `move` saves copying the frames to and fro."""
        picture = self.predictor.picture
        stacks = self.context.tensor(picture.frames_in(states[:, : picture.size]))
        scene = Scene(stacks, states[:, [0, *self.schema.named_entries]], carried)
        scene, rewards, ended = self.move(scene, self.context.tensor(actions), luck)
        following = with_picture(self.schema, scene.stacks.cpu().numpy(), scene.named)
        return Step(following, scene.carried, rewards, ended, {})
