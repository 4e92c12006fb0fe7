"""A reward that is the rise of some worth of the state, as a profit is the rise of a balance.

Fitted from the state and the next one apart, such a reward has small errors that a plan can collect
by going round in a circle. Fitted as one potential (Ng et al., 1999), a circle earns nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from exid_rules.core.arrays import Floats, Mask
from exid_trainer.model.basis import Cause, Inputs
from exid_trainer.model.mechanisms import Base, Params
from exid_trainer.model.model_selection import FittedForm, best_form
from exid_trainer.model.variables import ENDING, REWARD, Observed, decided, next_of
from exid_trainer.nn.loop import Adam, at_full_speed
from exid_trainer.nn.losses import huber_loss
from exid_trainer.nn.perceptron import Perceptron

_HIDDEN, _BATCH, _RATE = (64, 64), 128, 1e-2
_STEPS_TO_TRY, _STEPS = 2000, 6000
# In the usual reward's size. Past this a miss pulls no harder, so that a bonus bends nothing.
_HUBER = 0.1
# The share of the rewards' usual deviation that a potential may leave on held-out rows. The one
# that is kept is fitted to every fold, which is harmless only for a law that shows so plainly.
_MOST_LEFT = 0.2


@dataclass(frozen=True)
class Potential:
    states: Sequence[Cause]
    network: Perceptron
    size: float

    def __call__(self, inputs: Inputs) -> Floats:
        """Its rise over each step."""
        after, before = self.network(_ends(self.states, inputs).flatten(0, 1)).view(2, -1).numpy()
        return (after - before) * np.float32(self.size)


def _ends(states: Sequence[Cause], inputs: Inputs) -> Tensor:
    """(2, rows, columns): the next states, and those that they follow, on one scale."""
    after = [replace(each, name=next_of(each.name)).part("line", inputs) for each in states]
    return torch.from_numpy(np.stack([np.concatenate(after).T, inputs.lines(states).T]))


def _fitted(
    observed: Observed, states: Sequence[Cause], among: Mask, steps: int
) -> tuple[Potential, Floats]:
    """With each logged row's miss. The action may have a cost of its own, along a line."""
    (rng,), rewards = observed.rng.spawn(1), observed[REWARD]
    ends = _ends(states, observed.inputs)
    acts = torch.tensor(observed.inputs.lines([*map(observed.cause, decided(observed.schema))]).T)
    network = Perceptron.new((ends.shape[2], *_HIDDEN, 1), "selu", rng, ends.device)
    cost = Perceptron((acts.shape[1], 1), "selu", torch.zeros(acts.shape[1] + 1))
    usual = float(np.abs(rewards[among]).mean()) or 1
    # The network's slopes are near 1 if a usual change of state earns a usual reward.
    stretch = 1 / (float((ends[0] - ends[1]).norm(dim=1).mean()) or 1)
    wanted, descent = torch.tensor(rewards[:, None] / usual), Adam([network, cost])

    def predicted(rows: Tensor | slice) -> Tensor:
        after, before = network.track(ends[:, rows].flatten(0, 1)).chunk(2)
        return stretch * (after - before) + cost.track(acts[rows])

    with at_full_speed():
        for step, rows in enumerate(torch.tensor(rng.choice(among.nonzero()[0], (steps, _BATCH)))):
            pulls = huber_loss(predicted(rows), wanted[rows], _BATCH, _HUBER).gradient
            network.backward(torch.cat([pulls, -pulls]))
            cost.backward(pulls)
            descent.step(_RATE * (1 - step / steps))
        misses = (predicted(slice(None)) - wanted).numpy()[:, 0]
    return Potential(states, network, usual * stretch), usual * misses


def with_potential(
    observed: Observed, plain: FittedForm, names: Sequence[str], params: Params
) -> FittedForm:
    """The reward's form about a potential of these states, if held-out rows ask for one."""
    states, goes_on = [*map(observed.cause, names)], observed[ENDING] == 0
    taught, held = goes_on & (observed.folds != 0), goes_on & (observed.folds == 0)
    if plain.options is not None or not (taught.any() and held.any()):
        return plain
    (head,) = plain.heads
    # A reward that units share, or that a line partly settles, is no rise of one row's states.
    if head.whole.is_exact or len(head.rows) < len(held):
        return plain
    _, misses = _fitted(observed, states, taught, _STEPS_TO_TRY)
    rivals = head.own - head.held_out, _MOST_LEFT * (head.own - np.median(head.own))
    own, *others = (np.median(np.abs(each[held])) for each in (misses, *rivals))
    if not own < min(others):
        return plain
    potential, _ = _fitted(observed, states, goes_on, _STEPS)
    causes = (*decided(observed.schema), *([] if goes_on.all() else [ENDING]))
    reads = frozenset([*names, *map(next_of, names)])
    unknown = replace(plain.unknown, causes=causes, rough=Base(potential), rough_reads=reads)
    return best_form(observed, unknown, params)
