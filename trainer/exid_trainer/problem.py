"""The rules and the log, joined: everything about each transition that is worked out once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from exid_rules.errors import ExidError, StateError
from exid_rules.evaluator import Decision, Mask
from exid_rules.language.schema import Schema
from exid_rules.logs.log import Log
from exid_rules.policy.network import Network
from exid_rules.policy.scaling import Scaling
from exid_rules.ruleset import RuleSet
from exid_trainer.context import Context
from exid_trainer.inputs import fit_scaling, identity_scaling
from exid_trainer.loop import drawn_rows
from exid_trainer.losses import FORBIDDEN_SCORE
from exid_trainer.perceptron import Perceptron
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


def _layout(schema: Schema) -> object:
    """What a log must share with the rules: all but the ranges."""
    return [replace(feature, range=None) for feature in schema.entries], schema.actions


@dataclass
class Problem:
    rules: RuleSet
    log: Log
    context: Context
    given_teacher: Network | None = None

    def __post_init__(self) -> None:
        log = self.log
        if _layout(log.schema) != _layout(self.rules.schema):
            raise ExidError(
                f"{log.origin.name} was read with other declarations than those of "
                f"{self.rules.program.source.name}. Read it again with these rules"
            )
        self.rules = self.rules.with_ranges_from(np.vstack([log.states, log.next_states]))
        with self._naming_rows():
            self.decision: Decision = self.rules.decide_checked(log.states)
        with self._naming_rows("in its next state, "):
            self.ended_by_rules = self._endings()
            self.terminated: Mask = log.terminated | self.ended_by_rules
            # Nothing is chosen after an ending, so the limits need not make sense there.
            following = np.where(self.terminated[:, None], log.states, log.next_states)
            self.next_forbidden = self.rules.decide_checked(following, limits_only=True).forbidden

    @contextmanager
    def _naming_rows(self, where: str = "") -> Iterator[None]:
        try:
            yield
        except StateError as error:
            raise self.log.origin.error(error.row, where + error.cause) from None

    def _endings(self) -> Mask:
        ended, fault_line = self.rules.evaluator.endings(self.log.next_states)
        if (faulty := (fault_line > 0) & ~self.log.terminated).any():
            raise self.rules.division_error(int(faulty.argmax()), int(fault_line[faulty][0]))
        return ended & ~self.log.terminated

    @cached_property
    def breaks_limit(self) -> Mask:
        return self.decision.excludes(self.log.actions)

    @cached_property
    def continues(self) -> Mask:
        """Where the next transition takes up where this one leaves off."""
        log = self.log
        joins = (log.next_states[:-1] == log.states[1:]).all(axis=1) & (np.diff(log.episodes) == 0)
        return np.append(joins, False) & ~self.terminated

    @cached_property
    def teacher(self) -> Network:
        return self.given_teacher or distil(self.rules, self.log.states, self.context)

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
