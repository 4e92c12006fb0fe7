"""The model's luck: a few bits that say which of the possible next frames came.

In fitting they are read off the real next frame. In a rollout, a recurrent network draws them, a
byte at a time.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_BITS, _HIDDEN = 8, 128
# The share of the KL divergence's pull that the reading side feels. With all of it, the bits fall
# out of use before the decoder has learned to read them.
_READERS_SHARE = 0.1


class Latent(nn.Module):
    signs: Tensor
    """(256, 8): each byte's bits, as -1 and 1."""

    def __init__(self, context: int, count: int) -> None:
        super().__init__()
        self.count, self.size = count, count * _BITS
        self.start = nn.Linear(context, _HIDDEN)
        self.onward = nn.GRUCell(_BITS, _HIDDEN)
        self.choose = nn.Linear(_HIDDEN, 2**_BITS)
        bits = torch.arange(2**_BITS)[:, None] >> torch.arange(_BITS) & 1
        self.register_buffer("signs", 2.0 * bits - 1)

    def _first(self, context: Tensor) -> tuple[Tensor, Tensor]:
        return self.start(context).tanh().float(), context.new_zeros(len(context), _BITS).float()

    def read(self, logits: Tensor, context: Tensor, luck: Tensor) -> tuple[Tensor, Tensor]:
        """Bits drawn by `logits`, with straight-through gradients, and each row's KL divergence
        from what `draw` would have given."""
        chances = (logits := logits.float()).sigmoid()
        bits = 2 * ((luck < chances).float() + chances - chances.detach()) - 1
        (memory, byte), guesses = self._first(context), []
        for drawn in bits.detach().split(_BITS, 1):
            memory, byte = self.onward(byte, memory).float(), drawn
            guesses.append(self.choose(memory).float().log_softmax(1))
        logits = _READERS_SHARE * logits + (1 - _READERS_SHARE) * logits.detach()
        own = functional.logsigmoid(logits.view(len(logits), -1, 1, _BITS) * self.signs).sum(3)
        return bits, (own.exp() * (own - torch.stack(guesses, 1))).sum((1, 2))

    def draw(self, context: Tensor, luck: Tensor) -> Tensor:
        """`luck` is (rows, bytes), from 0 to 1."""
        (memory, byte), drawn = self._first(context), []
        for share in luck.split(1, 1):
            memory = self.onward(byte, memory).float()
            totals = self.choose(memory).float().softmax(1).cumsum(1)
            drawn.append(byte := self.signs[(totals[:, :-1] < share).sum(1)])
        return torch.cat(drawn, 1)
