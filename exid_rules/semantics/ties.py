"""Limits that tie components together, and the nearest point that they allow.

With no steps, that point is the projection onto some face of the region. The lines' slopes are
constants, so each face's projection is a constant matrix, and the best face wins. With steps, the
stepped components then try their values around that point, and the rest are projected again. The
search is written once, over the few operations that NumPy, ONNX and SQL each supply.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import combinations, product
from math import comb
from operator import add, and_
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles, Mask
from exid_rules.semantics.listed import STEP_ROUNDING, Stairs
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.schema import Component

MOST_FACES = 3000
# How many values each stepped component tries, by how many such components there are.
_WINDOWS = 0, 16, 8, 4
# Of the smallest step squared. It settles a draw the same way whatever the rounding.
_BIAS = 4e-3
# Candidates times rows, for NumPy to take at a time.
_CHUNK = 100_000
# Each holds a back end's value for each tied component, or for each tie.
Values = Sequence[Any]


class Operations(Protocol):
    """On values with an entry for each row, or for each row and candidate. They are doubles, and
    have `+`, `-`, `*`, `abs`, `<=` and `&`."""

    def candidates(self, table: Doubles) -> Values:
        """The rows of this table, whose columns are the candidates."""

    def clip(self, value: Any, low: Any, high: Any) -> Any: ...

    def floor(self, value: Any) -> Any: ...

    def stairs(self, value: Any, stairs: Stairs) -> Any: ...

    def best(self, point: Values, distance: Any, is_allowed: Any) -> Values:
        """For each row, the nearest candidate that is allowed, or else no value."""


class Region(NamedTuple):
    low: Values
    high: Values
    room: Values
    """The most that each tie's sum may come to."""


def face_count(components: int, ties: int) -> int:
    return sum(
        comb(ties, lines) * comb(components, ends) * 2**ends
        for lines in range(1, components + 1)
        for ends in range(components - lines + 1)
    )


class Ties:
    """Each says that a weighted sum of components is at most its room."""

    def __init__(self, components: Sequence[Component], lines: Sequence[tuple[float, ...]]) -> None:
        self.lines = list(dict.fromkeys(lines))
        """Weights by component. Limits with the same weights are one tie, with the least room."""
        self.tied = np.flatnonzero(np.any(self.lines, axis=0)).tolist()
        self.parts = [components[at] for at in self.tied]
        self.weights = np.array(self.lines)[:, self.tied]
        ends = np.array([part.range for part in self.parts], float)
        self.widths = np.where(ends[:, 1] > ends[:, 0], ends[:, 1] - ends[:, 0], 1)
        sizes = np.abs(self.weights) @ np.abs(ends).max(axis=1)
        self.unbound: Doubles = 2 * sizes + 1
        """A room that stands for no limit."""
        is_whole = ((self.weights == 0) | [part.whole for part in self.parts]).all(axis=1)
        least = np.abs(self.weights).min(axis=1, where=self.weights != 0, initial=np.inf)
        # Whole numbers are exact, so rounding must not excuse a large sum that is one too many.
        exact = np.where(is_whole, 0.01 * least / np.maximum(sizes, 1), np.inf)
        self._rounding, self._noise = np.minimum(2 * STEP_ROUNDING, exact), 1e-12 * sizes

    def shown(self, tie: int) -> str:
        """Its sum, in an order that does not depend on the declarations'."""
        pairs = sorted(
            zip((p.name for p in self.parts), self.weights[tie], strict=True),
            key=lambda pair: (pair[1] < 0, pair[0]),
        )
        terms = (
            f"{'-' if w < 0 else '+'} {'' if abs(w) == 1 else f'{shortest(abs(w))} * '}{name}"
            for name, w in pairs
            if w
        )
        return " ".join(terms).removeprefix("+ ")

    def keeps(self, point: Values, room: Values, lenience: float = 2) -> list[Any]:
        """For each tie, whether it holds, up to float32's rounding. The search is less lenient,
        so that what it finds still holds once it is rounded."""
        kept = []
        for weights, most, rounding, noise in zip(
            self.weights, room, self._rounding, self._noise, strict=True
        ):
            terms = [value * w for value, w in zip(point, weights, strict=True) if w]
            slack = reduce(add, map(abs, terms)) * (rounding * lenience) + noise
            kept.append(reduce(add, terms) - slack <= most)
        return kept

    def nearest(self, do: Operations, target: Values, region: Region) -> Values:
        """In units of each range. It has no value where nothing that is allowed was found."""
        point = self._projected(do, do.candidates(self._all_faces), target, region)
        smooth = self._best(do, point, target, region, 0.0)
        if not (stepped := self._stepped):
            return smooth
        rows = do.candidates(self._cells)
        offsets, bias, maps = rows[: len(stepped)], rows[len(stepped)], rows[len(stepped) + 1 :]
        start = list(target)

        def moved(at: int, value: Any) -> Any:
            value = _along(do, self.parts[at], value, offsets[stepped.index(at)])
            return do.clip(value, region.low[at], region.high[at])

        for at in self._pinned:
            start[at] = moved(at, smooth[at])
        point = self._projected(do, maps, start, region)
        if stepped != self._pinned:
            point[stepped[-1]] = moved(stepped[-1], point[stepped[-1]])
        return self._best(do, point, target, region, bias)

    @cached_property
    def _steps(self) -> Doubles:
        return np.array([part.least_gap for part in self.parts]) / self.widths

    @cached_property
    def _stepped(self) -> list[int]:
        """The coarsest first."""
        return [at for at in np.argsort(-self._steps, kind="stable").tolist() if self._steps[at]]

    @cached_property
    def _pinned(self) -> list[int]:
        """If all have steps, the finest is projected too, and then rounded both ways."""
        return self._stepped[: len(self.parts) - 1]

    @cached_property
    def _cells(self) -> Doubles:
        """For each candidate: how many steps each stepped component moves, its bias, its face."""
        pinned = self._pinned
        reach = _WINDOWS[len(pinned)] // 2 if len(pinned) < len(_WINDOWS) else 1
        moves = [range(1 - reach, reach + 1) if at in pinned else range(2) for at in self._stepped]
        faces = self._faces_of([at for at in range(len(self.parts)) if at not in pinned])
        cells = np.array([*product(*moves, range(faces.shape[1]))]).T
        bias = np.linspace(0, _BIAS * self._steps[self._stepped[-1]] ** 2, cells.shape[1])
        return np.vstack([cells[:-1], bias, faces[:, cells[-1]]])

    @cached_property
    def _all_faces(self) -> Doubles:
        return self._faces_of(range(len(self.parts)))

    def _faces_of(self, free: Sequence[int]) -> Doubles:
        """A column for each face: its matrix from the start, the ends and the rooms to a point."""
        count, scales = (
            len(self.parts),
            np.diag(np.isin(range(len(self.parts)), free) * self.widths**2),
        )
        normals, own = (
            np.vstack([np.eye(count), np.eye(count), self.weights]),
            np.eye(3 * count + len(self.lines)),
        )
        maps = [own[:count]]
        for face in self._active_sets(free):
            lines = normals[face]
            if np.linalg.matrix_rank(lines[:, free]) == len(face):
                pull = scales @ lines.T @ np.linalg.inv(lines @ scales @ lines.T)
                maps.append(own[:count] + pull @ (own[count:][face] - lines @ own[:count]))
        return np.array(maps).reshape(len(maps), -1).T

    def _active_sets(self, free: Sequence[int]) -> Iterator[list[int]]:
        """Each has a tie. Clipping reaches the faces that have none."""
        count = len(self.parts)
        for size in range(1, len(free) + 1):
            for ties in combinations(range(2 * count, 2 * count + len(self.lines)), size):
                for held in (c for n in range(len(free) - size + 1) for c in combinations(free, n)):
                    yield from (
                        [*ties, *ends] for ends in product(*((at, at + count) for at in held))
                    )

    def _projected(self, do: Operations, maps: Values, start: Values, region: Region) -> list[Any]:
        given, point = [*start, *region.low, *region.high, *region.room], []
        for at, (low, high) in enumerate(zip(region.low, region.high, strict=True)):
            own = zip(given, maps[at * len(given) :], strict=False)
            terms = [value * factor for value, factor in own if factor is not None]
            point.append(do.clip(reduce(add, terms), low, high))
        return point

    def _best(
        self, do: Operations, point: Values, target: Values, region: Region, bias: Any
    ) -> Values:
        gaps = ((a - b) * (1 / w) for a, b, w in zip(point, target, self.widths, strict=True))
        distance = reduce(add, (gap * gap for gap in gaps)) + bias
        return do.best(point, distance, reduce(and_, self.keeps(point, region.room, 1)))

    def broken(self, actions: NDArray[Any], room: Doubles) -> Mask:
        """(n, ties). A component with no value breaks none."""
        point = actions[:, self.tied].astype(float)
        return ~np.array(self.keeps([*point.T], [*room.T])).T & ~(
            np.isnan(point) @ (self.weights.T != 0)
        )

    def are_tight(self, actions: NDArray[Any], room: Doubles) -> Mask:
        """Where some tie leaves no room for one more step."""
        steps = np.maximum(self._steps * 0.999, 1e-5) * self.widths * np.abs(self.weights)
        left = room - actions[:, self.tied] @ self.weights.T
        return np.any(left < steps.min(axis=1, where=steps > 0, initial=np.inf), axis=1)

    def moved(
        self, target: NDArray[Any], low: NDArray[Any], high: NDArray[Any], room: Doubles
    ) -> Doubles:
        """`nearest` on (n, components) arrays. It is NaN where nothing was found."""
        given = np.hstack([*(each[:, self.tied] for each in (target, low, high)), room])
        # Limits that read no state give every row the same question.
        given = given[:1] if (given == given[:1]).all() else given
        most = max(self._all_faces.shape[1], self._cells.shape[1] if self._stepped else 0)
        found, count = [], len(self.parts)
        for chunk in np.array_split(given, 1 + len(given) * most // _CHUNK):
            own, *ends = ([*each] for each in np.split(chunk.T[..., None], np.arange(1, 4) * count))
            found.append(np.hstack(self.nearest(_InNumPy(), own, Region(*ends))))
        return np.broadcast_to(np.vstack(found), (len(target), count))


def _along(do: Operations, part: Component, value: Any, offset: Any) -> Any:
    """This many steps on from the highest of the component's values that is not above `value`."""
    if part.values:
        places = np.arange(len(part.values), dtype=float)
        place = do.stairs(value, Stairs(Stairs.onto(part.values, -1).edges[1:], places))
        return do.stairs(place + offset, Stairs(places[1:] - 0.5, np.array(part.values, float)))
    return (do.floor(value * (1 / part.least_gap) + 0.01) + offset) * part.least_gap


class _InNumPy:
    def candidates(self, table: Doubles) -> Values:
        return [row if row.any() else None for row in table]

    def clip(self, value: Any, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(value, low), high)

    def floor(self, value: Any) -> Any:
        return np.floor(value)

    def stairs(self, value: Any, stairs: Stairs) -> Any:
        return stairs(value)

    def best(self, point: Values, distance: Any, is_allowed: Any) -> Values:
        picks = np.where(is_allowed, distance, np.inf).argmin(axis=1)[:, None]
        found, *point = (np.take_along_axis(each, picks, 1) for each in (is_allowed, *point))
        return [np.where(found, value, np.nan) for value in point]
