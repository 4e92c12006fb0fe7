"""`StateWorld`: predicts only what the rules see in a frame, at a small part of a frame's cost."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor, nn
from torch.nn import functional

from exid_rules.core.arrays import Floats, Ints
from exid_rules.runtime.inputs import named_scaling
from exid_rules.runtime.scaler import Scaling
from exid_trainer.research.simple.footage import RECALLED, Footage
from exid_trainer.research.simple.learned_world import (
    HORIZONS,
    OUTCOME_WEIGHT,
    LearnedWorld,
    unbroken_runs,
)
from exid_trainer.research.simple.state_predictor import WIDTH, StatePredictor

_BATCH, _SCALED_ROWS = 256, 500
# Without it the model learns a few episodes by heart, and is lost in any other.
_DROPOUT = 0.1
# Adding up the spreads for every batch would cost as much as learning from it.
_DRAWN_TOGETHER = 50


class StateWorld(LearnedWorld):
    # Its states stay believable for long, so the policy can meet what its own play leads to.
    going_on = 0.7
    divergence_weight = 0.005
    _rate, _decay = 6e-3, 0.1

    def _built(self, footage: Footage, rng: np.random.Generator) -> nn.Module:
        self.rollouts = self.settings.state_rollouts
        self._sample = rng.permutation(len(footage))[:_SCALED_ROWS]
        self.features, (before, after) = self.named.schema.moving[1:], footage.tracked
        self.count, self.entries = len(self.features), np.array(self.schema.named_entries)
        changes = (after - before)[:, : self.count]
        self.predictor = StatePredictor(self.features, len(self.schema.actions), changes)
        return self.predictor

    @property
    def _steps(self) -> int:
        return self.settings.state_steps

    def _seen(self, footage: Footage, rows: Ints) -> Tensor:
        """An episode's first step stands in for those before it."""
        back = np.minimum(np.arange(RECALLED)[::-1], footage.steps_before[rows, None])
        return self.context.tensor(footage.tracked[0][rows[:, None] - back])

    def _fitted(
        self, footage: Footage, rows: Ints, dropout: Tensor | float = 1
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean surprise at the readings and at the outcomes, and each row's spread."""
        tracks, tensor = self._seen(footage, rows), self.context.tensor
        values, missing = tensor(footage.tracked[1][rows, :-1]).chunk(2, 1)
        levels = self.predictor.levels_in(values - tracks[:, -1, : self.count], missing)
        logits, outcomes = self.predictor(tracks, tensor(footage.actions[rows]), levels, dropout)
        surprise = functional.cross_entropy(logits.flatten(0, 1), levels.flatten()) * self.count
        outcome = functional.cross_entropy(outcomes, tensor(footage.outcomes[rows]))
        return surprise, outcome, self.predictor.spread(logits.detach())

    def _losses(self, footage: Footage, rng: np.random.Generator) -> Iterator[Tensor]:
        """A bounce is one step in a hundred, and decides the game. So half of a batch is drawn by
        the spread that the model last gave each step. That hardly depends on what followed the
        step, so it needs no importance weights."""
        spreads = np.ones(len(footage))
        for step in range(self._steps):
            if step % _DRAWN_TOGETHER == 0:
                totals = (spreads + spreads.mean()).cumsum()
            rows = totals.searchsorted(rng.random(_BATCH) * totals[-1])
            kept = (rng.random((_BATCH, WIDTH), np.float32) >= _DROPOUT) / np.float32(1 - _DROPOUT)
            surprise, outcome, spread = self._fitted(footage, rows, self.context.tensor(kept))
            spreads[rows] = spread.cpu().numpy()
            yield surprise + OUTCOME_WEIGHT * outcome

    def _readings(self, steps: Floats) -> Floats:
        """(readings, n), from steps of tracks. NaN where one is missing."""
        values, missing = np.split(steps[:, :-1].T, 2)
        return np.where(missing, np.float32(np.nan), values)

    def _predicted(
        self, seen: Tensor, actions: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Mapping[str, Floats], Tensor]:
        luck = self.context.tensor(rng.random((self.count, len(seen)), np.float32))
        tracks, outcomes = self.predictor.draw(seen, actions, luck)
        values = self._readings(tracks[:, -1].cpu().numpy())
        return tracks, {f.name: v for f, v in zip(self.features, values, strict=True)}, outcomes

    def scaling(self, footage: Footage) -> Scaling:
        return named_scaling(self.schema, footage.states(self._sample))

    def states(self, seen: Tensor, named: Tensor) -> Tensor:
        return named[:, 1:]

    @torch.no_grad()
    def tested(self, fresh: Footage, rng: np.random.Generator) -> dict[str, Any]:
        """Each reading's mean error by steps ahead, given the real actions. One that is missing
        counts as where it was last seen. And the share of the entropy of rewards and endings that
        the model explains, which is McFadden's R²."""
        rows, length = unbroken_runs(fresh, rng)
        scene, (before, after), errors = self.start(fresh, rows), fresh.tracked, []
        for ahead in range(1, length + 1):
            at = rows + ahead - 1
            scene, *_ = self.move(scene, self.context.tensor(fresh.actions[at]), rng)
            if ahead in HORIZONS:
                guesses = {"model": scene.seen[:, -1].cpu().numpy(), "last": before[rows]}
                misses = {
                    name: np.abs(guess - after[at]).mean(0) for name, guess in guesses.items()
                }
                errors += [
                    {"steps": ahead, "state": feature.name}
                    | {name: float(miss[place]) for name, miss in misses.items()}
                    for place, feature in enumerate(self.features)
                ]
        entropy = entr(np.bincount(fresh.outcomes) / len(fresh)).sum()
        batches = np.array_split(np.arange(len(fresh)), -(-len(fresh) // _BATCH))
        surprise = np.mean([self._fitted(fresh, batch)[1].item() for batch in batches])
        explained = float(1 - surprise / entropy) if entropy else None
        return {"state_errors": errors, "explained": explained}
