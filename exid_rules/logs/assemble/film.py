"""A log's pictures, kept apart from its other columns: each distinct frame once, as bytes.

The reader sees only the named states, and in the picture's place, the number of its frame.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from exid_rules.core.arrays import Floats, Ints, Reals
from exid_rules.core.errors import ExidError, StateError, listing
from exid_rules.logs.assemble.order import RowOrder
from exid_rules.logs.formats.sizes import MOST_VALUES, check_size
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import Origin
from exid_rules.logs.observations import picture_in
from exid_rules.semantics.pictures import Bytes
from exid_rules.semantics.schema import Schema
from exid_rules.semantics.states import readings, with_picture

_KEYS = ("observations", "next_observations")


class Film:
    def __init__(self, source: Source, schema: Schema) -> None:
        assert schema.picture
        if not source.holds_arrays or schema.has_events:
            raise ExidError(
                f"{source.name}: pictures are read from .npz, HDF5 or Minari, one for each decision"
            )
        self.name, self.schema, self.picture = source.name, schema, schema.picture
        arrays, distinct = source.arrays(_KEYS), dict[bytes, int]()
        if arrays.get(_KEYS[0]) is None:
            raise ExidError(
                f"{self.name}: there is no `{_KEYS[0]}`. Its keys are {listing(arrays)}"
            )
        self._numbers: dict[str, Ints] = {}
        for key in (each for each in _KEYS if arrays.get(each) is not None):
            given = self._checked(key, arrays[key])
            frames = given.reshape(-1, *self.picture.frame)
            numbers = [distinct.setdefault(frame.tobytes(), len(distinct)) for frame in frames]
            self._numbers[key] = np.array(numbers, np.int64).reshape(given.shape[:2])
        self.frames: Bytes = np.frombuffer(b"".join(distinct), np.uint8).reshape(
            -1, *self.picture.frame
        )
        shown = {"obs_0": np.arange(len(distinct))} | readings(schema, self.frames)
        table = np.stack([shown[each.name] for each in schema.unpictured.recorded], axis=1)
        named = {key: table[numbers[:, -1]] for key, numbers in self._numbers.items()}
        self.source = replace(source, loaded={**source.loaded, **named})
        """To be read by the `unpictured` rules."""

    def _checked(self, key: str, given: Any) -> Bytes:
        try:
            return self.picture.frames_in(picture_in(given))
        except StateError as error:
            raise ExidError(f"{self.name}, row {error.row}: in `{key}`, {error.cause}") from None
        except (ExidError, ValueError) as error:
            raise ExidError(f"{self.name}: in `{key}`, {error}") from None

    def stacks(self, sequence: RowOrder, origin: Origin) -> Ints:
        """For each of those rows, its frames' numbers. Where the file gives single frames, the
        first of an unbroken stretch stands in for those before it."""
        own = self._numbers[_KEYS[0]]
        if own.shape[1] == self.picture.stack:
            return own[origin.rows]
        numbers, begins = own[sequence.order, 0], sequence.begins
        if (following := self._numbers.get(_KEYS[1])) is not None:
            begins[1:] |= following[sequence.order[:-1], -1] != numbers[1:]
        places = np.arange(len(numbers))
        began = np.maximum.accumulate(np.where(begins, places, 0))
        stacks = own.repeat(self.picture.stack, axis=1)
        earlier = places[:, None] - np.arange(self.picture.stack)[::-1]
        stacks[sequence.order] = numbers[np.maximum(earlier, began[:, None])]
        stacks[sequence.repeats] = stacks[sequence.originals]
        return stacks[origin.rows]

    def states(self, stacks: Ints, unpictured: Reals) -> Floats:
        check_size(self.name, len(stacks) * self.schema.size, MOST_VALUES, "values in its states")
        return with_picture(self.schema, self.frames[stacks], unpictured)


def moved_on(stacks: Ints, following: Floats) -> Ints:
    """The stacks of the next states, which are `unpictured` ones."""
    return np.column_stack([stacks[:, 1:], following[:, 0].astype(np.int64)])
