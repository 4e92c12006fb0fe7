"""The rules and the log, joined: everything about each transition that is worked out once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from exid_rules.policy.gate import Gate
from exid_rules.policy.network import Network
from exid_rules.policy.scaling import Scaling
from exid_trainer.context import Context
from exid_trainer.gating import fit_gate
from exid_trainer.inputs import fit_scaling, identity_scaling
from exid_trainer.loop import drawn_rows
from exid_trainer.losses import FORBIDDEN_SCORE
from exid_trainer.perceptron import Perceptron
from exid_trainer.record import Record
from exid_trainer.teacher import distil

# Scaling leaves a rare large reward at most this many times the usual size.
_MOST_REWARD_RATIO = 50


class Batch(NamedTuple):
    """Transitions. Whatever is one number for each has shape (n, 1)."""

    rows: Tensor
    inputs: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    """γ, or 0 where the episode ended."""
    next_inputs: Tensor
    barred: Tensor
    """(n, actions): added to scores, it takes out the actions that the limits forbid."""
    next_barred: Tensor
    taken: Tensor
    """(n, actions): the logged action, as a one-hot."""
    imitated: Tensor
    """The same, but all 0 where it broke a limit."""


@dataclass
class Problem(Record):
    context: Context
    given_teacher: Network | None = None

    @cached_property
    def teacher(self) -> Network:
        return self.given_teacher or distil(self.rules, self.log.states, self.context)

    @cached_property
    def gate(self) -> Gate:
        return fit_gate(self.rules.schema, self.log.states, self.context.rng("gate"))

    @cached_property
    def scaling(self) -> Scaling:
        if not self.context.settings.standardise:
            return identity_scaling(self.rules.schema)
        return fit_scaling(self.rules.schema, self.log.states)

    @cached_property
    def reward_scale(self) -> float:
        sizes, wanted = np.abs(self.log.rewards.astype(float)), self.context.settings.reward_size
        usual = max(sizes.mean(), sizes.max() / _MOST_REWARD_RATIO)
        return float(wanted / usual) if wanted and usual else 1.0

    @cached_property
    def transitions(self) -> Batch:
        log = self.log
        taken = log.actions[:, None] == np.arange(len(self.rules.schema.actions))
        arrays = (
            np.arange(len(log)),
            self.scaling(log.states),
            log.actions[:, None],
            log.rewards[:, None].astype(float) * self.reward_scale,
            ~self.terminated[:, None] * self.context.settings.gamma,
            self.scaling(log.next_states),
            self.decision.forbidden * FORBIDDEN_SCORE,
            self.next_forbidden * FORBIDDEN_SCORE,
            taken * 1.0,
            (taken & ~self.decision.forbidden) * 1.0,
        )
        return Batch(*map(self.context.tensor, arrays))

    def batches(self) -> Iterator[Batch]:
        rng, size = self.context.rng("batches"), self.context.settings.batch_size
        for rows in map(
            self.context.tensor, drawn_rows(rng, len(self.log), size, self.scaling.width)
        ):
            gathered = [field.index_select(0, rows).split(size) for field in self.transitions]
            yield from map(Batch._make, zip(*gathered, strict=True))

    def new_network(self, purpose: str, heads: int = 1) -> Perceptron:
        """A network from scaled states to `heads` scores for each action."""
        context = self.context
        sizes = self.scaling.width, *context.settings.hidden, heads * len(self.rules.schema.actions)
        return Perceptron.new(
            sizes, context.settings.activation, context.rng(purpose), context.device
        )
