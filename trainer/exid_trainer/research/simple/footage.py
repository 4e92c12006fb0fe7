"""The real steps so far, with each frame held once, as bytes, on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
import torch
from torch import Tensor

from exid_rules.core.arrays import Doubles, Floats, Ints
from exid_rules.logs.formats.source import IN_MEMORY, Source
from exid_rules.logs.log import Log
from exid_rules.logs.reader import read_filmed_log
from exid_rules.logs.union import joined
from exid_rules.logs.writer import Transitions
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.checker import unpictured
from exid_rules.semantics.pictures import BRIGHTEST
from exid_rules.semantics.states import with_picture
from exid_trainer.data.dataset import Dataset
from exid_trainer.model.variables import state_columns
from exid_trainer.nn.context import on_device

# A step's *outcome* is a reward below, at or above 0, and then the same again with an ending.
SIGNS, OUTCOMES = 3, 6
# The steps that a track looks back over. They show speeds, and what is under way out of sight.
RECALLED = 8


@dataclass(frozen=True)
class Footage:
    rules: RuleSet
    frames: Tensor
    """(frames, rows, columns, layers)"""
    numbers: Ints
    """(steps, stack + 1): the frames that each decision saw, and then the one that followed."""
    log: Log
    """Of the `unpictured` states."""
    highest: int
    """No cell can be above it."""

    @classmethod
    def of(
        cls,
        rules: RuleSet,
        transitions: Transitions,
        device: torch.device,
        highest: int = BRIGHTEST,
    ) -> "Footage":
        source = Source("the simulator's steps", IN_MEMORY, loaded=transitions)
        film, stacks, log = read_filmed_log(source, rules.program)
        numbers = np.column_stack([stacks, log.next_states[:, 0].astype(np.int64)])
        return cls(rules, torch.tensor(film.frames, device=device), numbers, log, highest)

    @classmethod
    def together(cls, parts: Sequence["Footage"]) -> "Footage":
        firsts = np.cumsum([0, *(len(part.frames) for part in parts)])
        return cls(
            parts[0].rules,
            torch.cat([part.frames for part in parts]),
            np.vstack([part.numbers + first for part, first in zip(parts, firsts, strict=False)]),
            joined([part.log for part in parts]),
            parts[0].highest,
        )

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(RuleSet(unpictured(self.rules.program), verified=True), self.log)

    @cached_property
    def steps_left(self) -> Ints:
        """For each step, how many run on from it unbroken, itself included."""
        ends = np.flatnonzero(~self.dataset.continues)
        return ends[ends.searchsorted(steps := np.arange(len(self)))] - steps + 1

    @cached_property
    def steps_before(self) -> Ints:
        """For each step, how many lead up to it unbroken."""
        starts = np.flatnonzero(np.r_[True, ~self.dataset.continues[:-1]])
        return (steps := np.arange(len(self))) - starts[starts.searchsorted(steps, "right") - 1]

    @cached_property
    def actions(self) -> Ints:
        return self.log.actions.astype(np.int64)

    @cached_property
    def outcomes(self) -> Ints:
        return np.sign(self.log.rewards).astype(np.int64) + 1 + SIGNS * self.log.terminated

    @cached_property
    def tracked(self) -> tuple[Floats, Floats]:
        """At each step and after it: the last value that each reading showed, whether each is
        missing, and the action that led there.

        One that no `RECALLED` step showed is at the middle of its range, so that a thing which
        always comes back at one place does so by one change."""
        schema, log, steps = self.log.schema, self.log, np.arange(len(self))[:, None]
        features = schema.moving[1:]
        now, following = (
            np.column_stack([columns[feature.name] for feature in features])
            for columns in (state_columns(schema, each) for each in (log.states, log.next_states))
        )
        is_first = self.steps_before[:, None] == 0
        shown_at = np.maximum.accumulate(np.where(np.isnan(now) & ~is_first, 0, steps))
        held = np.take_along_axis(now, shown_at, 0)
        is_lost = np.isnan(held) | (steps - shown_at >= RECALLED)
        held = np.where(is_lost, [np.mean(feature.extent) for feature in features], held)
        onward = np.where(np.isnan(following), held, following)
        before = np.c_[held, np.isnan(now), np.roll(log.actions, 1) * ~is_first[:, 0]]
        after = np.c_[onward, np.isnan(following), log.actions]
        return before.astype(np.float32), after.astype(np.float32)

    @cached_property
    def rarity(self) -> Doubles:
        """For each step, 1 over the number of steps that saw the same frames."""
        known: dict[bytes, int] = {}
        digests = (blake2b(frame, digest_size=16).digest() for frame in self.frames.cpu().numpy())
        kinds = np.array([known.setdefault(digest, len(known)) for digest in digests])
        _, places, counts = np.unique(
            kinds[self.numbers[:, :-1]], return_inverse=True, return_counts=True, axis=0
        )
        return 1 / counts[places]

    @cached_property
    def _rarity_so_far(self) -> Doubles:
        return self.rarity.cumsum()

    def drawn(self, count: int, rng: np.random.Generator) -> Ints:
        """Steps, evenly among the distinct sights. Most steps repeat a game's opening, and all
        that is left to learn comes after it."""
        return self._rarity_so_far.searchsorted(rng.random(count) * self._rarity_so_far[-1])

    def shown(self, numbers: Ints) -> Tensor:
        return self.frames[on_device(numbers, self.frames.device)]

    def stacks(self, rows: Ints) -> Tensor:
        return self.shown(self.numbers[rows, :-1])

    def states(self, rows: Ints) -> Floats:
        return with_picture(
            self.rules.schema, self.stacks(rows).cpu().numpy(), self.log.states[rows]
        )
