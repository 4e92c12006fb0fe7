"""`VideoWorld`: predicts the next frame, and the rules read their states off that."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from exid_rules.core.arrays import Floats, Ints
from exid_rules.runtime.inputs import network_scaling
from exid_rules.runtime.scaler import Scaling
from exid_rules.semantics.pictures import BRIGHTEST
from exid_rules.semantics.states import readings
from exid_trainer.research.simple.footage import OUTCOMES, Footage
from exid_trainer.research.simple.learned_world import (
    HORIZONS,
    OUTCOME_WEIGHT,
    LearnedWorld,
    unbroken_runs,
)
from exid_trainer.research.simple.predictor import Prediction, Predictor

# A cell that is 97% sure of its value teaches no more, so a ball is not lost in the background.
_CAP = 0.03
# The share of a batch that is drawn evenly from the outcomes. A reward that comes once in a hundred
# steps is otherwise met too seldom to be learned.
_EVEN_SHARE = 0.25
# The palette and the policy's inputs come from a sample of so many cells.
_SAMPLED_CELLS = 10**7
_FIRST_FIT = 3
# A count of cells may be off by this share, and by this many in each frame.
_MOST_DRIFT, _SLACK = 1 / 3, 0.05
_SHORTEST_HORIZON = 4
_SHOWN = (1, 2, 5, 10, 20, 50)


def frame_loss(cells: Tensor, levels: Tensor) -> Tensor:
    """For each row, Σ max(cross-entropy, cap) − cap over its cells."""
    surprise = -cells.log_softmax(-1).gather(-1, levels[..., None])
    return (surprise - _CAP).relu().flatten(1).sum(1)


def is_believable(predicted: Tensor, real: Tensor) -> bool:
    """Whether these frames show each value of each layer about as often as the real ones do.

    A frame need not match its own, since luck differs. But a model that cannot start a shot soon
    shows none, and a policy that lived there would never learn to dodge."""
    own, true = (
        torch.stack(
            [layer.flatten().bincount(minlength=BRIGHTEST + 1) for layer in each.unbind(-1)]
        )
        for each in (predicted, real)
    )
    fewer, more = torch.minimum(own, true), torch.maximum(own, true)
    return bool((more - fewer <= _MOST_DRIFT * more + _SLACK * len(real)).all())


class VideoWorld(LearnedWorld):
    # A network on whole frames settles on a habit long before it has seen what else would work.
    divergence_weight = 0.06

    def _built(self, footage: Footage, rng: np.random.Generator) -> nn.Module:
        settings, picture = self.settings, self.schema.picture
        assert picture
        self.picture, self.rollouts = picture, settings.ppo_rollouts
        self.entries = np.arange(self.schema.size)
        self._rate = settings.video_rate
        self._sample = rng.permutation(len(footage))[: max(1, _SAMPLED_CELLS // picture.size)]
        frames = footage.shown(footage.numbers[self._sample, -1]).cpu().numpy()
        self.predictor = Predictor(
            picture, len(self.schema.actions), frames, footage.highest, settings
        )
        return nn.utils.convert_conv2d_weight_memory_format(self.predictor, torch.channels_last)

    @property
    def _steps(self) -> int:
        return self.settings.video_steps * (1 if self.fits else _FIRST_FIT)

    def _losses(self, footage: Footage, rng: np.random.Generator) -> Iterator[Tensor]:
        """Most rows of a batch go on to the footage's next step, and there see the frame that the
        model has just predicted, as a rollout will. The others start again from real frames.

        Rare outcomes are oversampled. Weights undo that for the frames, and for the outcomes a
        shift of their logits does (Menon et al., 2021), which leaves the rare ones their pull."""
        predictor, tensor, size = self.predictor, self.context.tensor, self.settings.video_batch
        even, by_outcome = int(size * _EVEN_SHARE), footage.outcomes.argsort(kind="stable")
        weights = footage.rarity / footage.rarity.sum()
        shares, totals = (
            np.bincount(footage.outcomes, weights, OUTCOMES),
            weights[by_outcome].cumsum(),
        )
        shown, boosts, firsts = np.flatnonzero(shares), np.ones(OUTCOMES), shares.cumsum() - shares
        boosts[shown] += even / size * (1 / (len(shown) * shares[shown]) - 1)
        boost = tensor(boosts)
        rows, goes_on = np.zeros(size, np.int64), np.zeros(size, bool)
        stacks = predictor.levels_in(footage.stacks(rows))
        for step in range(1, self._steps + 1):
            rows = np.where(goes_on, rows + 1, footage.drawn(size, rng))
            wanted, goes_on[:even] = rng.choice(shown, even), False
            rows[:even] = by_outcome[
                totals[:-1].searchsorted(firsts[wanted] + rng.random(even) * shares[wanted])
            ]
            real = predictor.levels_in(footage.shown(footage.numbers[rows]))
            stacks = stacks.where(tensor(goes_on).view(-1, 1, 1, 1, 1), real[:, :-1])
            actions, outcomes = tensor(footage.actions[rows]), tensor(footage.outcomes[rows])
            luck = tensor(rng.random((size, predictor.latent.size), np.float32))
            found: Prediction = predictor(stacks, actions, luck, real[:, -1])
            frames = (frame_loss(found.cells, real[:, -1]) + found.divergence) / boost[outcomes]
            outcome = functional.cross_entropy(found.outcomes + boost.log(), outcomes)
            yield frames.mean() + OUTCOME_WEIGHT * outcome
            predicted = predictor.likeliest(found.cells.detach())
            stacks = torch.cat([stacks[:, 1:], predicted[:, None]], 1)
            # It is weaned from real frames only as its own become worth learning from.
            weaned = 1 if self.fits else min(1, 2 * step / self._steps - 0.5)
            goes_on = rng.random(size) < weaned * (1 - 1 / self.settings.video_clip)
            goes_on &= footage.steps_left[rows] > 1

    def _seen(self, footage: Footage, rows: Ints) -> Tensor:
        return footage.stacks(rows)

    def _predicted(
        self, seen: Tensor, actions: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Mapping[str, Floats], Tensor]:
        predictor = self.predictor
        luck = self.context.tensor(rng.random((len(seen), predictor.latent.count), np.float32))
        found: Prediction = predictor(predictor.levels_in(seen), actions, luck)
        frames = predictor.frames_of(predictor.likeliest(found.cells))
        shown = readings(self.schema, frames.cpu().numpy()) if self.schema.features else {}
        return torch.cat([seen[:, 1:], frames[:, None]], 1), shown, found.outcomes

    def horizon(self, footage: Footage, rng: np.random.Generator) -> int:
        predictor, most = self.predictor, self.settings.ppo_horizon
        rows, length = unbroken_runs(footage, rng, most, self.rollouts)
        scene, going = self.start(footage, rows), np.ones(len(rows), bool)
        for done in range(length):
            scene, _, ended = self.move(
                scene, self.context.tensor(footage.actions[rows + done]), rng
            )
            real = predictor.levels_in(footage.shown(footage.numbers[rows + done, -1]))
            going &= ~ended
            kept = self.context.tensor(np.flatnonzero(going))
            if not is_believable(scene.seen[kept, -1], predictor.frames_of(real)[kept]):
                return min(most, max(done, _SHORTEST_HORIZON))
        return most

    def scaling(self, footage: Footage) -> Scaling:
        return network_scaling(self.schema, footage.states(self._sample))

    def states(self, seen: Tensor, named: Tensor) -> Tensor:
        beside = self.schema.size - self.picture.size
        return torch.cat([seen.flatten(1), named[:, named.shape[1] - beside :]], 1)

    def tested(self, fresh: Footage, rng: np.random.Generator) -> dict[str, Any]:
        """The mean errors by steps ahead, given the real actions, and one run's frames.

        A cell has *moved* if its real value is not the one that it started with. Merely rubbing
        things out does well on those, so the usual frame is a second baseline, and all cells a
        second measure."""
        predictor, (rows, length) = self.predictor, unbroken_runs(fresh, rng)
        scene = self.start(fresh, rows)
        first = scene.seen[:, -1]
        usual = predictor.frames_of(predictor.level_of[predictor.usual.long()])
        errors, pairs = [], {}
        for ahead in range(1, length + 1):
            at = rows + ahead - 1
            scene, *_ = self.move(scene, self.context.tensor(fresh.actions[at]), rng)
            real, predicted = fresh.shown(fresh.numbers[at, -1]), scene.seen[:, -1]
            if ahead in _SHOWN:
                # As lists, which a checkpoint can hold.
                pairs[ahead] = [real[0].tolist(), predicted[0].tolist()]
            if ahead not in HORIZONS:
                continue
            found: dict[str, Any] = {"steps": ahead, "moved": {}, "all": {}}
            for name, guess in {"model": predicted, "last": first, "usual": usual}.items():
                misses = (guess.float() - real).abs()
                misses = misses if self.picture.kind == "pixels" else misses.clamp(max=1)
                moved = misses[real != first]
                found["moved"][name] = moved.sum().item() / max(1, len(moved))
                found["all"][name] = misses.mean().item()
            errors.append(found)
        return {"frame_errors": errors, "frames": {"steps": [*pairs], "cells": [*pairs.values()]}}
