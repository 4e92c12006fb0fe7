"""How a log was understood: each column's role, type, unit and range."""

import numpy as np

from exid_rules.core.errors import listing
from exid_rules.logs.log import Understood
from exid_rules.logs.parse.roles import IDENTIFIERS
from exid_rules.logs.parse.rows import Rows, Times, Typed

TYPES = {"real": "number", "integer": "whole number", "flag": "flag", "category": "names"}


def understood(role: str, column: Typed) -> Understood:
    feature, values = column.feature, column.values[~np.isnan(column.values)]
    kind, extent = TYPES[feature.kind], ""
    if role in IDENTIFIERS:
        kind, extent = "identifier", f"{len(np.unique(values)):,} different"
    elif feature.categories:
        extent = listing((x.name for x in feature.categories if x.code in values), most=6)
    elif len(values):
        extent = f"{values.min():.6g} to {values.max():.6g}"
    missing = len(column.values) - len(values)
    return Understood(feature.column, role, kind, column.unit, extent, missing, column.assumed)


def understood_times(times: Times) -> Understood:
    wall = times.wall[~np.isnan(times.minutes)]
    ends = np.array([wall.min(), wall.max()] if len(wall) else []).astype("datetime64[m]")
    shown = np.datetime_as_string(ends, "m" if times.has_clock else "D")
    extent = " to ".join(shown).replace("T", " ")
    kind, missing = "date and time" if times.has_clock else "date", len(times.wall) - len(wall)
    return Understood(
        times.column, "time", kind, "UTC" if times.is_in_utc else "", extent, missing, times.assumed
    )


def account(rows: Rows) -> list[Understood]:
    read = rows.columns | ({"column": rows.among.columns} if rows.among else {})
    columns = [understood(role, each) for role, typed in read.items() for each in typed]
    return [understood_times(rows.times), *columns] if rows.times else columns


def headings(rows: Rows) -> dict[str, str]:
    """Those that say more than the declared name does."""
    # A next state shares its name with the state, on which a decision is made.
    others = *IDENTIFIERS, "next state"
    typed = [each for role, own in rows.columns.items() if role not in others for each in own]
    return {
        feature.name: feature.column + (f" ({unit})" if unit not in feature.column else "")
        for feature, unit in ((each.feature, each.unit) for each in typed)
        if (unit or feature.column != feature.name) and not feature.column.startswith("obs_")
    }


def as_table(columns: list[Understood], most: int = 40) -> list[tuple[str, ...]]:
    """With a heading, for people."""
    lines: list[tuple[str, ...]] = [
        (
            *(each.column or '""', each.role, each.type, each.unit, each.range),
            "; ".join(
                filter(None, [f"{each.missing:,} missing" if each.missing else "", each.assumed])
            ),
        )
        for each in columns
    ]
    # A wide observation must not push the action and the reward out of sight.
    if len(lines) > most:
        lines[most - 10 : -10] = [(f"and {len(lines) - most:,} more", *[""] * 5)]
    return [("column", "role", "type", "unit", "range", ""), *lines]
