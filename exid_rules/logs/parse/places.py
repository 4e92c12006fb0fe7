"""Where and when each row is, spelled one way whatever the file's own spelling."""

import numpy as np

from exid_rules.logs.log import LogOptions, Place
from exid_rules.logs.parse.roles import Role
from exid_rules.logs.parse.rows import Rows, Times


def places_of(rows: Rows, times: Times | None, options: LogOptions) -> list[Place]:
    stamps = _stamps(times, bool(options.timezone)) if times else [""] * len(rows)
    names = (names_in(rows, role) for role in ("group", "episode", "step"))
    return [*map(Place, *names, stamps)]


def names_in(rows: Rows, role: Role) -> list[str]:
    if not rows.columns.get(role):
        return [""] * len(rows)
    column = rows.columns[role][0]
    names = column.names()
    return ["" if v != v else names.get(v, f"{v + 0.0:.15g}") for v in column.values.tolist()]


def _stamps(times: Times, is_zoned: bool) -> list[str]:
    """ISO 8601, which reads back as the same instant and the same local clock."""
    known = ~np.isnan(times.minutes)
    wall = np.rint(np.where(known, times.wall, 0) * 60_000).astype("datetime64[ms]")
    texts = np.datetime_as_string(wall, "ms" if times.has_clock else "D").tolist()
    texts = [text.removesuffix(".000") for text in texts]
    offsets = np.rint(np.where(known, times.wall - times.minutes, 0)).astype(int)
    if times.has_clock and (is_zoned or times.is_in_utc or offsets.any()):
        texts = [
            f"{text}{'-' if east < 0 else '+'}{abs(east) // 60:02}:{abs(east) % 60:02}"
            for text, east in zip(texts, offsets.tolist(), strict=True)
        ]
    return [text if is_known else "" for text, is_known in zip(texts, known, strict=True)]
