"""An observation that has a shape, and what a rule file sees in it."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats
from exid_rules.core.errors import ExidError, StateError

Bytes = NDArray[np.uint8]
Ends = tuple[int, int]
BRIGHTEST = 255


@dataclass(frozen=True)
class Picture:
    """It fills the first entries of a state: the oldest frame first, and each frame row by row."""

    rows: int
    columns: int
    layers: int
    kind: Literal["pixels", "category"]
    stack: int = 1

    @property
    def frame(self) -> tuple[int, int, int]:
        return self.rows, self.columns, self.layers

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.stack, *self.frame

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        sides = " by ".join(map(str, self.frame[: 2 + (self.layers > 1)]))
        return f"{sides}: {self.kind}" + (f" stack {self.stack}" if self.stack > 1 else "")

    def newest(self, states: NDArray[Any]) -> NDArray[Any]:
        """(n, rows, columns, layers): each state's own frame."""
        return states[:, self.size - math.prod(self.frame) : self.size].reshape(-1, *self.frame)

    def frames_in(self, given: Any) -> Bytes:
        """(n, 1 or `stack`, rows, columns, layers), from n frames or stacks, shaped or flat."""
        array = np.asarray(given)
        if array.dtype.kind not in "biuf" or not array.ndim:
            raise ExidError("a picture is an array of numbers")
        if array.shape[1:] == (self.rows, self.columns, 3) and self.is_minigrid:
            array = array[..., :2]
        for count in self.stack, 1:
            shape = count, *self.frame
            if _sides(array.shape[1:]) in (_sides(shape), _sides((math.prod(shape),))):
                check_bytes(array.reshape(len(array), math.prod(shape)))
                return array.reshape(len(array), *shape).astype(np.uint8, copy=False)
        stacks = f", or a stack of them, {_sides(self.shape)}" if self.stack > 1 else ""
        raise ExidError(
            f"each picture has shape {array.shape[1:]}, but `observation {self}` needs "
            f"{_sides(self.frame)}{stacks}"
        )

    @property
    def is_minigrid(self) -> bool:
        """MiniGrid gives each cell an object, a colour and a state, and we keep the first two."""
        return self.kind == "category" and self.layers == 2


def _sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(side for side in shape if side != 1)


def check_bytes(cells: NDArray[Any], skipped: list[int] | None = None) -> None:
    """Cells from 0 to 1 would otherwise pass for a black picture."""
    if cells.dtype == np.uint8:
        return
    with np.errstate(invalid="ignore"):
        bad = cells != cells.astype(np.uint8)
    bad[:, skipped or []] = False
    if bad.any():
        row, cell = np.unravel_index(bad.argmax(), bad.shape)
        value = cells[row, cell]
        found = "missing" if value != value else f"{value:g}"
        raise StateError(
            int(row),
            f"`obs_{cell}` is {found}, but a picture holds whole numbers from 0 to {BRIGHTEST}",
        )


@dataclass(frozen=True)
class Sighting:
    """Of the newest frame's cells that hold one of `values` inside a window. All ends count."""

    measure: Literal["row", "column", "count"]
    values: Ends
    rows: Ends
    columns: Ends
    layer: int

    @property
    def range(self) -> Ends:
        cells = math.prod(last - first + 1 for first, last in (self.rows, self.columns))
        return {"row": self.rows, "column": self.columns, "count": (0, cells)}[self.measure]

    @property
    def places(self) -> Floats:
        """The number of each row, or column, of the window."""
        return np.arange(self.range[0], self.range[1] + 1, dtype=np.float32)

    def of(self, frames: NDArray[Any]) -> Floats:
        """Their count, or their mean row or column, which is NaN where there are none."""
        (top, bottom), (left, right), (low, high) = self.rows, self.columns, self.values
        window = frames[:, top : bottom + 1, left : right + 1, self.layer]
        counts = ((window >= low) & (window <= high)).sum(axis=2 if self.measure == "row" else 1)
        total = counts.sum(axis=1)
        if self.measure == "count":
            return total.astype(np.float32)
        with np.errstate(invalid="ignore"):
            return (counts @ self.places.astype(float) / total).astype(np.float32)

    def __str__(self) -> str:
        rows, columns, values = (
            f"{first} to {last}" if first < last else str(first)
            for first, last in (self.rows, self.columns, self.values)
        )
        layer = f", layer {self.layer}" if self.layer else ""
        return f"{self.measure} of {values} in rows {rows}, columns {columns}{layer}"
