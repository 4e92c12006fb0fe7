"""Moves a point inside the ties in SQL: a subquery, whose steps are named in a `WITH` clause."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from exid_rules.backends.sql_terms import Sql, case, joined, sql, stairs_of
from exid_rules.core.arrays import Doubles
from exid_rules.semantics.listed import Stairs
from exid_rules.semantics.ties import Region, Ties, Values


def untied(ties: Ties, values: Values, advice: Values, region: Region, at: int) -> Sql:
    """As `NumericActions.completed`, for the tied component at this place.

    `values` are within the bounds. `advice` is not, and is NULL where it sets nothing.
    """
    query, count = _Query(), len(values)
    given = query.given([*values, *region.low, *region.high, *advice, *region.room])
    values, low, high, advice = (given[n * count : (n + 1) * count] for n in range(4))
    room = given[4 * count :]
    target = [Sql(f"COALESCE({a}, {v})") for a, v in zip(advice, values, strict=True)]

    def held(ends: Values) -> Values:
        return [
            case([(f"{a} IS NULL", e)], v) for a, e, v in zip(advice, ends, values, strict=True)
        ]

    found = []
    for start, *ends in (target, held(low), held(high)), (target, low, high), (low, low, high):
        point = ties.nearest(query.afresh(), start, Region(*ends, room))  # type: ignore[call-arg]
        found.append(f"(SELECT {point[at]} FROM {query.last})")
    result = case(
        [(f"{values[0]} IS NULL", "NULL"), (joined("AND", ties.keeps(values, room)), values[at])],
        f"COALESCE({', '.join(found)})",
    )
    steps = ",\n    ".join(query.steps)
    return Sql(f"(WITH {steps}\n    SELECT {result} FROM s0)")


class _Query:
    """The operations of `Ties.nearest`. Each step has a row for each candidate."""

    def __init__(self) -> None:
        self.steps: list[str] = []
        self.last, self._names, self._tables = "s0", 0, dict[bytes, tuple[str, Values]]()

    def _named(self, values: Values) -> tuple[str, list[Sql]]:
        names = [Sql(f"v{self._names + at}") for at in range(len(values))]
        self._names += len(values)
        return ", ".join(f"{v} AS {name}" for v, name in zip(values, names, strict=True)), names

    def _step(self, select: str) -> None:
        self.last = f"s{len(self.steps)}"
        self.steps.append(f"{self.last} AS (SELECT {select})")

    def given(self, values: Values) -> Values:
        columns, self._given = self._named(values)
        self._step(columns)
        return self._given

    def afresh(self) -> "_Query":
        self.last = "s0"
        return self

    def _kept(self, value: Any) -> Sql:
        """Under a name, so that it is written once."""
        column, (name,) = self._named([value])
        self._step(f"*, {column} FROM {self.last}")
        return name

    def candidates(self, table: Doubles) -> Values:
        if (key := table.tobytes()) not in self._tables:
            varies, name = np.ptp(table, axis=1) > 0, f"t{len(self._tables)}"
            names = [f"{name}c{at}" for at in np.flatnonzero(varies)]
            rows = (f"({', '.join(str(sql(v)) for v in row)})" for row in table[varies].T)
            self.steps.append(f"{name}({', '.join(names)}) AS (VALUES {', '.join(rows)})")
            self._tables[key] = (
                name,
                [
                    Sql(f"{name}c{at}") if varies[at] else row[0] or None
                    for at, row in enumerate(table)
                ],
            )
        name, columns = self._tables[key]
        self._step(f"* FROM {self.last}, {name}")
        return columns

    def clip(self, value: Sql, low: Sql, high: Sql) -> Sql:
        value = self._kept(value)
        return self._kept(case([(value < low, low), (high < value, high)], value))

    def floor(self, value: Sql) -> Sql:
        return Sql(f"FLOOR({value})")

    def stairs(self, value: Sql, stairs: Stairs) -> Sql:
        return stairs_of(self._kept(value), stairs)

    def best(self, point: Sequence[Sql], distance: Sql, is_allowed: Sql) -> Values:
        columns, names = self._named(point)
        kept = ", ".join(map(str, self._given))
        self._step(
            f"{kept}, {columns} FROM {self.last} WHERE {is_allowed} ORDER BY {distance} LIMIT 1"
        )
        return names
