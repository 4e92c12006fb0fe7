"""Local clocks. `zoneinfo` is the one source of their rules, here as in `Memory`."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from exid_rules.core.arrays import Doubles

DAY = 1440
_EPOCH = datetime(1970, 1, 1)
# What a `datetime` can hold, with room for any offset.
_FIRST, _LAST = -719_000 * DAY, 2_932_000 * DAY


def _offsets(minutes: Doubles, offset_at: Callable[[datetime], timedelta | None]) -> Doubles:
    """Asked once for each day, and for each row only on a day when the clocks change."""

    def asked(times: Doubles) -> Doubles:
        stamps = (_EPOCH + timedelta(minutes=each) for each in times.clip(_FIRST, _LAST).tolist())
        return np.array([(offset_at(each) or timedelta()).total_seconds() / 60 for each in stamps])

    days, places = np.unique(np.nan_to_num(minutes) // DAY * DAY, return_inverse=True)
    offsets = (at_start := asked(days))[places]
    changing = (at_start != asked(days + DAY))[places] & ~np.isnan(minutes)
    offsets[changing] = asked(minutes[changing])
    return offsets


def on_the_wall(minutes: Doubles, zone: tzinfo) -> Doubles:
    """From minutes since 1970 to the same on the local clock."""
    return minutes + _offsets(minutes, lambda t: t.replace(tzinfo=UTC).astimezone(zone).utcoffset())


def from_the_wall(wall: Doubles, zone: tzinfo, fold: int) -> Doubles:
    """In the hour that comes twice, `fold` 0 is the earlier. In one that is skipped, the later."""
    return wall - _offsets(wall, lambda time: time.replace(tzinfo=zone, fold=fold).utcoffset())


def with_offsets(column: pl.Series) -> pl.Series:
    """Stamps in a zone become text, as a file would hold them."""
    kind = column.dtype
    if not (isinstance(kind, pl.Datetime) and kind.time_zone):
        return column
    zone: tzinfo
    if fixed := re.fullmatch(r"([-+])(\d\d):?(\d\d)", kind.time_zone):
        zone = timezone(int(f"{fixed[1]}1") * timedelta(hours=int(fixed[2]), minutes=int(fixed[3])))
    else:
        zone = ZoneInfo(kind.time_zone)
    utc = column.to_physical().cast(pl.Datetime(kind.time_unit))
    minutes = np.nan_to_num(utc.dt.epoch("s").to_numpy() // 60).astype(float)
    offsets = pl.Series(np.rint(on_the_wall(minutes, zone) - minutes).astype(int))
    texts = {
        m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in offsets.unique()
    }
    local = utc + (offsets * 60_000).cast(pl.Duration("ms"))
    return local.cast(pl.String) + offsets.replace_strict(texts, return_dtype=pl.String)
