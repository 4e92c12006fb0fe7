"""Predicts the next frame, the reward and the ending, as in SimPLe (Kaiser et al., 2020).

An encoder halves the stacked frames several times. A decoder doubles them back, with skip
connections, and the action and the latent scale and shift its channels at each size.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import silu

from exid_rules.core.arrays import Ints
from exid_rules.semantics.pictures import BRIGHTEST, Bytes, Picture
from exid_trainer.config.round_settings import RoundSettings
from exid_trainer.research.simple.footage import OUTCOMES
from exid_trainer.research.simple.latent import Latent
from exid_trainer.research.simple.palette import palette_of

# A frame is cut into patches only so far as leaves this many along its longer side.
_FEWEST_PATCHES = 16
_CONTRAST = 64
# Added to each level's share of a cell's past, so that none starts out as impossible.
_LEAST_SHARE = 1e-3


class Prediction(NamedTuple):
    cells: Tensor
    """Logits: (n, down, across, cells in a patch, levels)."""
    outcomes: Tensor
    """Logits."""
    divergence: Tensor
    """Of the latent, if it was read off the real frame."""


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.second(silu(self.first(silu(maps))))


class Predictor(nn.Module):
    """Frames go in and come out as *levels*: places in the palette, cut into patches."""

    palette: Tensor
    level_of: Tensor
    usual: Tensor
    """Each cell's commonest value."""

    def __init__(
        self, picture: Picture, actions: int, frames: Bytes, highest: int, settings: RoundSettings
    ) -> None:
        """`frames` are real ones, from which come the palette and each cell's first guess."""
        super().__init__()
        values, is_ordered = np.arange(max(highest, 1) + 1), picture.kind == "pixels"
        tally = np.bincount(frames.ravel(), minlength=len(values))[values]
        palette = palette_of(values, tally, settings.video_levels, is_ordered)
        self.picture, self.levels = picture, len(palette)
        self.patch = min(settings.video_patch, max(1, max(picture.frame[:2]) // _FEWEST_PATCHES))
        self.register_buffer("palette", torch.from_numpy(palette))
        nearest: Ints = np.abs(np.arange(BRIGHTEST + 1)[:, None] - palette).argmin(axis=1)
        self.register_buffer("level_of", torch.from_numpy(nearest))
        seen = self.levels_in(torch.from_numpy(frames)).movedim(0, -1)
        counts = torch.zeros(*seen.shape[:-1], self.levels).scatter_add_(
            -1, seen, torch.ones(seen.shape)
        )
        self.register_buffer("usual", self.palette[counts.argmax(-1)].float())
        # On a board, things move by one law everywhere. With weights for each place the model would
        # learn the logged paths by heart, and lose a ball that takes a new one.
        self.is_board = not is_ordered
        counts = counts.mean((0, 1), keepdim=True) if self.is_board else counts
        self.habit = nn.Parameter((counts / len(frames) + _LEAST_SHARE).log())

        *sides, cells = self.usual.shape
        channels = cells * (1 if picture.kind == "pixels" else self.levels)
        depth = min(settings.video_depth, (max(sides) - 1).bit_length() - 1)
        widths = [
            settings.video_width * 2 ** min((at + 1) // 2, 2) for at in range(max(depth, 0) + 1)
        ]
        top, context = widths[0], 4 * widths[0]
        smallest = widths[-1] * np.prod([-(-side // 2 ** (len(widths) - 1)) for side in sides])
        self.stem = nn.Conv2d(picture.stack * channels, top, 3, padding=1)
        self.place = nn.Parameter(torch.zeros(*counts.shape[:2], top))
        self.before, self.after = (nn.ModuleList(map(_Residual, widths)) for _ in range(2))
        self.down = nn.ModuleList(nn.Conv2d(a, b, 3, 2, 1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 4, 2, 1) for a, b in pairwise(widths))
        self.summary = nn.Linear(widths[-1] if self.is_board else smallest, context)
        self.action = nn.Embedding(actions, context)
        self.latent = Latent(context, settings.video_bytes)
        self.notice = nn.Conv2d(channels + top, top, 1)
        self.reader = nn.Linear(top * int(np.prod(sides)), self.latent.size)
        self.luck = nn.Linear(self.latent.size, context)
        self.spread = nn.Linear(context, smallest)
        self.steer = nn.ModuleList(nn.Linear(context, 2 * width) for width in widths)
        self.paint = nn.Linear(top, cells * (self.levels + 1))
        self.outcome = nn.Sequential(
            nn.Linear(context + top, context), nn.SiLU(), nn.Linear(context, OUTCOMES)
        )

    def levels_in(self, frames: Tensor) -> Tensor:
        """From (..., rows, columns, layers) bytes to (..., down, across, cells in a patch)."""
        rows, columns, _ = self.picture.frame
        padded = functional.pad(frames, (0, 0, 0, -columns % self.patch, 0, -rows % self.patch))
        cut = padded.unflatten(-2, (-1, self.patch)).unflatten(-4, (-1, self.patch))
        return self.level_of[cut.transpose(-4, -3).flatten(-3).long()]

    def frames_of(self, levels: Tensor) -> Tensor:
        cut = self.palette[levels].to(torch.uint8).unflatten(-1, (self.patch, self.patch, -1))
        whole = cut.transpose(-4, -3).flatten(-5, -4).flatten(-3, -2)
        return whole[..., : self.picture.rows, : self.picture.columns, :]

    def likeliest(self, cells: Tensor) -> Tensor:
        """Of a brightness the median, since near levels share out the chance of one thing."""
        if self.picture.kind == "category":
            return cells.argmax(-1)
        # As a product, which is many times faster than `cumsum` over so short an axis.
        adding = torch.ones(self.levels, self.levels - 1, device=cells.device).triu()
        return (cells.softmax(-1) @ adding).lt_(0.5).sum(-1).long()

    def _maps(self, levels: Tensor) -> Tensor:
        """From (n, frames, down, across, cells), with the channels last in memory."""
        if self.picture.kind == "pixels":
            values = (self.palette[levels] - self.usual) / _CONTRAST
        else:
            values = functional.one_hot(levels, self.levels).flatten(-2).float()
        return values.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)

    def forward(
        self, stacks: Tensor, actions: Tensor, luck: Tensor, following: Tensor | None = None
    ) -> Prediction:
        """`luck` has a column for each of the latent's bytes, or with `following`, its bits."""
        with torch.autocast(stacks.device.type, torch.bfloat16, enabled=stacks.is_cuda):
            maps = self.stem(self._maps(stacks))
            skips = [self.before[0](maps + self.place.permute(2, 0, 1).to(maps.dtype))]
            for halve, refine in zip(self.down, self.before[1:], strict=True):
                skips.append(refine(halve(silu(skips[-1]))))
            overall = skips[-1].amax((2, 3)) if self.is_board else skips[-1].flatten(1)
            context = silu(self.summary(overall) + self.action(actions))
            if following is None:
                bits, divergence = self.latent.draw(context, luck), luck.new_zeros(len(luck))
            else:
                both = torch.cat(
                    [self._maps(following[:, None]).to(maps.dtype), skips[0].detach()], 1
                )
                logits = self.reader(silu(self.notice(both)).flatten(1))
                bits, divergence = self.latent.read(logits, context, luck)
            context = silu(context + self.luck(bits))
            maps = self.spread(context).view(skips[-1].shape)
            for at, skip in reversed(list(enumerate(skips))):
                scale, shift = self.steer[at](context)[..., None, None].chunk(2, 1)
                maps = skip + maps[:, :, : skip.shape[2], : skip.shape[3]]
                maps = silu(self.after[at](torch.addcmul(shift, maps, 1 + scale)))
                maps = self.up[at - 1](maps) if at else maps
            painted = self.paint(maps.permute(0, 2, 3, 1))
            outcome = self.outcome(torch.cat([context, maps.amax((2, 3))], 1)).float()
        # One more output for each cell says how likely it is to stay as it was.
        own, stays = painted.split([self.habit[0, 0].numel(), self.habit.shape[2]], -1)
        cells = own.unflatten(-1, (-1, self.levels)) + self.habit
        cells.scatter_add_(-1, stacks[:, -1, ..., None], stays[..., None].float())
        return Prediction(cells, outcome, divergence)
