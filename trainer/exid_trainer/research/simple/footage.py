"""The real steps so far, with each frame held once, as bytes, on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from exid_rules.core.arrays import Floats, Ints
from exid_rules.logs.formats.source import IN_MEMORY, Source
from exid_rules.logs.log import Log
from exid_rules.logs.reader import read_filmed_log
from exid_rules.logs.union import joined
from exid_rules.logs.writer import Transitions
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.checker import unpictured
from exid_rules.semantics.states import with_picture
from exid_trainer.data.dataset import Dataset
from exid_trainer.nn.context import on_device


@dataclass(frozen=True)
class Footage:
    rules: RuleSet
    frames: Tensor
    """(frames, rows, columns, layers)"""
    numbers: Ints
    """(steps, stack + 1): the frames that each decision saw, and then the one that followed."""
    log: Log
    """Of the `unpictured` states."""

    @classmethod
    def of(cls, rules: RuleSet, transitions: Transitions, device: torch.device) -> "Footage":
        source = Source("the simulator's steps", IN_MEMORY, loaded=transitions)
        film, stacks, log = read_filmed_log(source, rules.program)
        numbers = np.column_stack([stacks, log.next_states[:, 0].astype(np.int64)])
        return cls(rules, torch.tensor(film.frames, device=device), numbers, log)

    @classmethod
    def together(cls, parts: Sequence["Footage"]) -> "Footage":
        firsts = np.cumsum([0, *(len(part.frames) for part in parts)])
        return cls(
            parts[0].rules,
            torch.cat([part.frames for part in parts]),
            np.vstack([part.numbers + first for part, first in zip(parts, firsts, strict=False)]),
            joined([part.log for part in parts]),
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

    def shown(self, numbers: Ints) -> Tensor:
        return self.frames[on_device(numbers, self.frames.device)]

    def stacks(self, rows: Ints) -> Tensor:
        return self.shown(self.numbers[rows, :-1])

    def states(self, rows: Ints) -> Floats:
        return with_picture(
            self.rules.schema, self.stacks(rows).cpu().numpy(), self.log.states[rows]
        )
