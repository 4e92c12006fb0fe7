"""The rules and the log, joined: everything about each transition that is worked out once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from exid_rules.authoring.rewrite.draft import with_advice_of
from exid_rules.core.arrays import Doubles
from exid_rules.runtime.gate import Gate
from exid_rules.runtime.gate_fit import fit_gate
from exid_rules.runtime.inputs import identity_scaling, network_scaling
from exid_rules.runtime.network import Network
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.scaler import Scaling
from exid_trainer.data.assignment import is_usual
from exid_trainer.data.contradiction import rule_weights
from exid_trainer.data.dataset import Dataset
from exid_trainer.learners.teacher import distil
from exid_trainer.nn.context import Context
from exid_trainer.nn.convolutions import Encoder
from exid_trainer.nn.loop import drawn_rows
from exid_trainer.nn.losses import FORBIDDEN_SCORE
from exid_trainer.nn.perceptron import Perceptron

# Scaling leaves a rare large reward at most this many times the usual size.
_MOST_REWARD_RATIO = 50


BatchT = TypeVar("BatchT", bound=NamedTuple)


class Batch(NamedTuple):
    """Transitions. Whatever is one number for each has shape (n, 1)."""

    rows: Tensor
    inputs: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    """γ to the power of the step's length, or 0 where the episode ended."""
    next_inputs: Tensor
    barred: Tensor
    """(n, actions): added to scores, it takes out the actions that the limits forbid."""
    next_barred: Tensor
    taken: Tensor
    """(n, actions): the logged action, as a one-hot."""
    imitated: Tensor
    """The same, but all 0 where it broke a limit."""


@dataclass
class Problem(Dataset):
    context: Context
    given_teacher: Network | None = None
    given_earlier: Policy | None = None

    @cached_property
    def earlier(self) -> Policy | None:
        """The policy to go on from, under these rules' limits."""
        if (given := self.given_earlier) is None or given.network is None:
            return None
        weights = given.advice_weights
        if (
            weights is not None
            and given.rules.program.source.text != self.rules.program.source.text
        ):
            weights = np.full(
                len(self.rules.program.rules), weights.mean() if len(weights) else 1, np.float32
            )
        return Policy(
            self.rules,
            given.network,
            given.temperature,
            shortlist=given.shortlist,
            advice_weights=weights,
            gate=self.gate,
            fallback=given.fallback,
        )

    @cached_property
    def incumbent(self) -> Policy | None:
        """None is the logged practice, which a run that was only piloted has not replaced."""
        return self.before if is_usual(self.log).all() else None

    @cached_property
    def before(self) -> Policy | None:
        """What an earlier run does under these rules."""
        if not (given := self.given_earlier):
            return None
        deferring: dict[str, Any] = {
            n: vars(given)[n] for n in ("may_defer", "deferral", "imitation")
        }
        if self.earlier:
            return replace(self.earlier, **deferring)
        if given.learned:
            return Policy(
                self.rules, learned=with_advice_of(self.rules, given.learned), **deferring
            )
        # A value that the expert has changed since is theirs again.
        before = {(each.name, each.value, each.range) for each in given.rules.program.params}
        same = {p.name for p in self.rules.program.params if (p.name, p.value, p.range) in before}
        values = {name: value for name, value in given.rules.program.tuned.items() if name in same}
        return Policy(self.rules.tuned(values), **deferring)

    def finished(self, policy: Policy) -> Policy:
        """In the form in which a run holds it."""
        fallback = policy.fallback or (self.context.settings.fallback and bool(policy.network))
        return replace(policy, gate=self.gate, fallback=fallback)

    @cached_property
    def rule_weights(self) -> Doubles:
        return rule_weights(self, self.context.settings.exid.contradiction)

    @cached_property
    def teacher(self) -> Network:
        return self.given_teacher or distil(self.rules, self.log.states, self.context)

    @cached_property
    def gate(self) -> Gate:
        return fit_gate(
            self.rules.schema,
            self.log.states,
            self.context.rng("gate"),
            self.log.actions,
            self.log.owners,
        )

    @cached_property
    def scaling(self) -> Scaling:
        if self.earlier and self.earlier.network:
            return self.earlier.network.scaling
        if not self.context.settings.standardise:
            return identity_scaling(self.rules.schema)
        return network_scaling(self.rules.schema, self.log.states)

    @cached_property
    def encoder(self) -> Encoder | None:
        return Encoder.of(self.scaling.picture)

    @cached_property
    def reward_scale(self) -> float:
        sizes, wanted = (
            np.abs(self.log.rewards.astype(float)),
            self.context.settings.critic.reward_size,
        )
        usual = max(sizes.mean(), sizes.max() / _MOST_REWARD_RATIO)
        return float(wanted / usual) if wanted and usual else 1.0

    @cached_property
    def scaled_rewards(self) -> Doubles:
        return self.log.rewards[:, None].astype(float) * self.reward_scale

    @cached_property
    def discounts(self) -> Doubles:
        return np.where(self.terminated, 0.0, self.context.settings.gamma**self.lengths)[:, None]

    @cached_property
    def transitions(self) -> Batch:
        log = self.log
        taken = log.actions[:, None] == np.arange(len(self.rules.schema.actions))
        arrays = (
            np.arange(len(log)),
            self.scaling(log.states),
            log.actions[:, None],
            self.scaled_rewards,
            self.discounts,
            self.scaling(log.next_states),
            self.decision.forbidden * FORBIDDEN_SCORE,
            self.next_forbidden * FORBIDDEN_SCORE,
            taken * 1.0,
            (taken & ~self.decision.forbidden) * 1.0,
        )
        return Batch(*map(self.context.tensor, arrays))

    def batches(self, examples: BatchT) -> Iterator[BatchT]:
        """`examples` is a named tuple of tensors, with a row for each transition."""
        rng, size = self.context.rng("batches"), self.context.settings.batch_size
        for rows in map(
            self.context.tensor, drawn_rows(rng, len(self.log), size, self.scaling.width)
        ):
            gathered = [field.index_select(0, rows).split(size) for field in examples]
            yield from map(type(examples)._make, zip(*gathered, strict=True))

    def new_network(self, purpose: str, heads: int = 1) -> Perceptron:
        """A network from scaled states to `heads` scores for each action."""
        context = self.context
        sizes = self.scaling.width, *context.settings.hidden, heads * len(self.rules.action_names)
        earlier = self.earlier
        if earlier and earlier.network and earlier.advice_weights is None:
            inherited = Perceptron.from_network(earlier.network, context.device)
            if (inherited.sizes, inherited.activation) == (sizes, context.settings.activation):
                return inherited
        return Perceptron.new(
            sizes, context.settings.activation, context.rng(purpose), context.device, self.encoder
        )
