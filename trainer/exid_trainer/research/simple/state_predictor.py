"""Predicts how the things that the rules see in a frame move, and the reward and the ending.

A bounce is one of a few sharp outcomes, and their mean never happens. So each reading's change is a
choice among levels, or it goes missing. The readings are drawn in turn, each given those before it,
as in NADE (Larochelle and Murray, 2011): a ball's row and column then vanish together.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, relu

from exid_rules.core.arrays import Floats
from exid_rules.semantics.schema import Feature
from exid_trainer.research.simple.footage import OUTCOMES, RECALLED
from exid_trainer.research.simple.palette import palette_of

_LEVELS, WIDTH, _HEAD = 63, 192, 96
# A range is cut into so many ramps, so that a wall or an edge can matter at one place only.
_RAMPS = 16
# In usual changes: the largest change heeded, and the distance within which two things may touch.
_FASTEST, _NEAR = 4, 3


def _ramps(shares: Tensor) -> Tensor:
    steps = torch.arange(_RAMPS, device=shares.device)
    return (shares[..., None] * _RAMPS - steps).clamp(0, 1) - 0.5


class StatePredictor(nn.Module):
    """A *track* is (n, `RECALLED`, 2 readings + 1). For each step, oldest first, it has the last
    value that each reading showed, whether each is missing, and the action that led there."""

    palettes: Tensor
    """(readings, levels). One more level stands for going missing."""
    usual: Tensor
    """The size of each reading's usual change."""
    ends: Tensor
    pairs: Tensor
    """Of readings along the same axis."""

    def __init__(self, features: Sequence[Feature], actions: int, changes: Floats) -> None:
        """`changes` are real ones: (steps, readings)."""
        super().__init__()
        self.count, self.actions = len(features), actions
        palettes = (palette_of(*np.unique(c, return_counts=True), _LEVELS) for c in changes.T)
        padded = [np.pad(each, (0, _LEVELS - len(each)), "edge") for each in palettes]
        usual = [np.median(np.abs(each[each != 0])) if each.any() else 1 for each in changes.T]
        axes = [each.sighting.measure if each.sighting else each.name for each in features]
        pairs = [(a, b) for a, b in combinations(range(self.count), 2) if axes[a] == axes[b]]
        ends = np.array([each.extent for each in features], np.float32).T
        self.register_buffer("palettes", torch.tensor(np.array(padded)))
        self.register_buffer("usual", torch.tensor(np.array(usual, np.float32)))
        self.register_buffer("ends", torch.tensor(ends))
        self.register_buffer("pairs", torch.tensor(pairs, dtype=torch.long).view(-1, 2).T)

        blank = torch.zeros(1, RECALLED, 2 * self.count + 1)
        width = self._inputs(blank, torch.zeros(1, dtype=torch.long)).shape[1]
        self.stem = nn.Sequential(nn.Linear(width, WIDTH), nn.SiLU())
        self.body = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, _HEAD))
        self.drawn = nn.Parameter(torch.zeros(self.count, _LEVELS + 1, _HEAD))
        self.heads = nn.ModuleList(nn.Linear(_HEAD, _LEVELS + 1) for _ in features)
        self.outcome = nn.Linear(_HEAD, OUTCOMES)

    def _inputs(self, tracks: Tensor, actions: Tensor) -> Tensor:
        (values, missing), earlier = tracks[..., :-1].chunk(2, 2), tracks[..., -1].long()
        now, (low, high), (one, other) = values[:, -1], self.ends, self.pairs
        changes = (values.diff(dim=1) / self.usual).clamp(-_FASTEST, _FASTEST)
        apart = (now[:, one] - now[:, other]) / torch.minimum(self.usual[one], self.usual[other])
        parts = [
            _ramps((now - low) / (high - low).clamp(min=1)),
            _ramps((apart / _NEAR + 1) / 2),
            changes,
            # A speed outlasts a bounce.
            changes.abs(),
            missing,
            one_hot(torch.column_stack([earlier, actions]), self.actions),
        ]
        return torch.cat([part.flatten(1) for part in parts], 1)

    def levels_in(self, changes: Tensor, missing: Tensor) -> Tensor:
        nearest = (changes[..., None] - self.palettes).abs().argmin(-1)
        return nearest.masked_fill(missing > 0, _LEVELS)

    def forward(
        self, tracks: Tensor, actions: Tensor, levels: Tensor, dropout: Tensor | float = 1
    ) -> tuple[Tensor, Tensor]:
        """Given the levels that came: each one's logits, and those of the outcome.

        `dropout` multiplies the first hidden layer."""
        hidden, logits = self.body(self.stem(self._inputs(tracks, actions)) * dropout), []
        for head, drawn, level in zip(self.heads, self.drawn, levels.T, strict=True):
            logits.append(head(relu(hidden)))
            hidden = hidden + drawn.index_select(0, level)
        return torch.stack(logits, 1), self.outcome(relu(hidden))

    def spread(self, logits: Tensor) -> Tensor:
        """For each row, the variance of its changes, in usual ones, and of what goes missing."""
        chances, missing = logits.softmax(2).split(_LEVELS, 2)
        sizes = (self.palettes / self.usual[:, None]).clamp(-_FASTEST, _FASTEST)
        variances = (chances * sizes.square()).sum(2) - (chances * sizes).sum(2).square()
        return (variances + (missing * (1 - missing))[..., 0]).sum(1).clamp(0, 1)

    def draw(self, tracks: Tensor, actions: Tensor, luck: Tensor) -> tuple[Tensor, Tensor]:
        """The next tracks, and the logits of the outcome. `luck` is (readings, n)."""
        hidden, picks = self.body(self.stem(self._inputs(tracks, actions))), []
        for head, drawn, share in zip(self.heads, self.drawn, luck, strict=True):
            totals = head(relu(hidden)).softmax(1).cumsum(1)
            picks.append(torch.searchsorted(totals, share[:, None])[:, 0].clamp(max=_LEVELS))
            hidden = hidden + drawn.index_select(0, picks[-1])
        levels = torch.stack(picks)
        missing = levels == _LEVELS
        changes = self.palettes.gather(1, levels.clamp(max=_LEVELS - 1)) * ~missing
        values = (tracks[:, -1, : self.count] + changes.T).clamp(*self.ends)
        is_lost = missing.T & tracks[:, 1:, self.count : -1].all(1)
        step = torch.column_stack([values.where(~is_lost, self.ends.mean(0)), missing.T, actions])
        return torch.cat([tracks[:, 1:], step[:, None]], 1), self.outcome(relu(hidden))
