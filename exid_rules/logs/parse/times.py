"""The one reader of timestamps: from a table's text to minutes since 1970, as float64.

A stamp is split into its date, its clock and its zone, and Polars parses the first two.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.core.errors import ExidError
from exid_rules.logs.log import NAME_THE_ZONE, LogOptions
from exid_rules.logs.parse.faults import Faults
from exid_rules.logs.parse.numerals import is_missing
from exid_rules.logs.parse.rows import Times
from exid_rules.logs.zones import DAY, from_the_wall, on_the_wall

CLOCK = r"(?i)^([^\W\d]{2} ?)?\d{1,2}(:\d\d){1,2}([.,]\d+)?\s*([ap]\.?m\.?)?(\s*[-–].*)?$"
_MORNING, _AFTERNOON = "am|오전|上午|午前", "pm|오후|下午|午後"
# Every part of a stamp is in a group, or only says again what the offset has said.
_STAMP = (
    r"(?i)^(?P<date>.*?\d.*?)"
    rf"(?:(?:[T\s,_:]|\sat\s|\s-\s)+(?:(?P<before>{_MORNING}|{_AFTERNOON})\s*)?"
    r"(?P<clock>\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"\s*(?:(?P<half>[ap])\.?\s?m?\b\.?|(?:uhr|hrs|h)\b)?\s*[(\[]?(?P<zone>[a-z][a-z_/]*)?\s*"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?(?:\s*(?:\[.*\]|\(.*\)|[a-z]{3,5}))?)?"
    r"[)\]]?)?$"
)
_ZONE_NAME = r"^([A-Z]{1,3}T|[A-Z]{3}[SD]T|MSK|MES?Z|WIB|WITA)(/[A-Z]{2,5})?$"
_TIME, _DATE = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?", r"\d+[-/.]\d\d?[-/.]\d+"
_UNTIL = r"(?:\s+-\s+|\s*[–—~/]\s*|\s+to\s+)"
_LATER_DATE = rf"(?:{_UNTIL}|-){_DATE}"
_LAST_ZONE = r"\s*\(?[A-Z/]{3,}\)?|Z"
# A span is read as its start. A zone at its very end holds for both of its ends.
_SPANS = {
    rf"^({_DATE}){_LATER_DATE}$": "${1}",
    rf"^(.*{_TIME})(?:{_LATER_DATE}[ T]|{_UNTIL}){_TIME}({_LAST_ZONE}|)$": "${1}${2}",
    rf"^(.*{_TIME}\s*[A-Za-z(+-][^\s]*?)(?:{_LATER_DATE}[ T]|{_UNTIL}){_TIME}\s*\S+$": "${1}",
    rf"(?i)^(.*{_TIME}\s*[ap]m)-{_TIME}\s*[ap]m$": "${1}",
    rf"^(.*{_TIME})-\d\d?:\d\d:\d\d$": "${1}",
}
_SPAN_OR_OFFSET = (
    r"^(?P<date>.*[^T\d:])(?P<start>\d\d?:\d\d)-(?P<end>\d\d?:\d\d)(?P<zone>| \(?[A-Z/]{3,}\)?)$"
)
_WESTERN_OFFSET = r"^((0[1-9]|1[0-2]):00|0[2349]:30)$"
# Clocks written with no colon, as they are put for `_STAMP`.
_OTHER_CLOCKS = {
    r"^(\d{8}|\d{4}-\d\d-\d\d)[T _-](\d\d)(\d\d)(\d\d)?($|[Z+ ])": "${1} ${2}:${3}:${4}${5}",
    r"^(\S+ \d\d?)[.h](\d\d)(?:\.(\d\d))?$": "${1}:${2}:${3}",
    r"(?i)([ ,]\d\d?)\s*([ap]m)$": "${1}:00 ${2}",
    r"(:\d\d):($|[Z+ ])": "${1}${2}",
    r"^(\d{4}-\d\d-\d\d)[T _](\d\d)-(\d\d)-(\d\d)$": "${1} ${2}:${3}:${4}",
}
# C's `ctime` and the `date` command put the year after the clock.
_YEAR_LAST = r"^(.*[A-Za-z] +\d\d?) (\d\d?:[\d:]+(?: [A-Z]{2,5})?) (\d{4})$"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# These bring every spelling of a date to its parts with dashes between.
_TIDYING = {
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bof\b": "",
    r"(\d)(st|nd|rd|th)\b": "${1}",
    rf"({_MONTH})[a-z]*": "-${1}-",
    r"[(（]?(星期|周)?[月火水木金土日一二三四五六월화수목금토일](曜日|요일)?[)）]": "",
    r"[\s\p{P}年月日년월일]+|г\.": "-",
    r"-+": "-",
    r"^-|-$": "",
}
_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%b": "[a-z]{3}"}
_PLAIN_DATES = ("%Y-%m-%d", "%Y-%b-%d", "%d-%b-%Y", "%d-%b-%y", "%b-%d-%Y", "%b-%d-%y")
_ORDERS = {
    "day-first": ("%d-%m-%Y", "%d-%m-%y"),
    "month-first": ("%m-%d-%Y", "%m-%d-%y"),
    "year-first": ("%y-%m-%d",),
}
_MONTHS = ("%Y-%m", "%m-%Y", "%b-%Y", "%Y-%b")
_UTC = ["Z", "UTC", "GMT", "UT"]
# By the count of digits in a number of seconds, or of their thousandths and so on, since 1970.
_IN_A_MINUTE = {digits + more: 60 * 10**more for more in (0, 3, 6, 9) for digits in (9, 10)}
# 1980 to 2033. Digits that spell a date, and as seconds fall outside this, are a date.
_LIKELY_MINUTES = (3.2e8 / 60, 2e9 / 60)
# Excel counts days, and 1970 began on this one. The range is 1954 to 2064.
_SERIAL_1970, _LIKELY_SERIALS = 25_569, (20_000, 60_000)
_MOST = 0.9


def joined_stamps(columns: Sequence[pl.Series]) -> pl.Series:
    """One text for a date and a clock, or for a year, a month, a day and then a clock."""
    name, parts = ", ".join(each.name for each in columns), [*columns]
    parts = [part.str.replace(r"^(\d+)\.0$", "${1}").alias("part") for part in parts]
    if len(parts) > 1 and parts[0].str.contains(CLOCK).any():
        parts = [*parts[1:], parts[0]]
    if len(parts) > 2 and not any(part.str.contains(r"\d[-/.:]\d").any() for part in parts[:3]):
        parts = [parts[0] + "-" + parts[1] + "-" + parts[2], *parts[3:]]
    date, *clock = parts
    if not clock:
        return date.alias(name)
    if len(clock) > 1 and clock[1].str.contains(r"^\d\d?$").any():
        clock = [clock[0] + ":" + clock[1].str.zfill(2), *clock[2:]]
    elif not (digits := clock[0].filter(clock[0] != "")).str.contains(r"\D").any():
        # An hour, or hours and minutes whose leading zeros a spreadsheet has dropped.
        longest = digits.str.len_chars().to_numpy().max(initial=0)
        is_hour = int(longest) <= 2 and (digits.cast(pl.Float64, strict=False) <= 24).all()
        padded = (clock[0] + ("00" if is_hour else "")).str.zfill(6 if longest > 4 else 4)
        padded = padded.str.replace_all(r"(\d\d)", "${1}:").str.strip_suffix(":")
        clock[0] = padded.zip_with(clock[0] != "", clock[0])
    whole = date.str.replace(r"[ T]0?0:00(:00(\.0+)?)?$", "")
    for part in clock:
        whole = whole + " " + part.str.replace(r"^(1899-12-3[01]|1900-01-01)[ T]", "")
    # A date whose clock is blank is not midnight.
    return whole.str.strip_chars().zip_with(clock[0] != "", clock[0]).alias(name)


def read_times(texts: pl.Series, options: LogOptions, series: Doubles, faults: Faults) -> Times:
    """`series` tells apart the rows that may share a time."""
    return _Reader(texts, options, series, faults).times()


def _say(first: str, second: str) -> str:
    return (
        f"Add `{first}` or `{second}` to the `time` line, or give `--dates {first}` or "
        f"`--dates {second}`"
    )


def _is_serial(numbers: Doubles) -> Mask:
    return (numbers >= _LIKELY_SERIALS[0]) & (numbers <= _LIKELY_SERIALS[1])


def _minutes(stamps: pl.Series) -> Doubles:
    return stamps.dt.epoch("us").cast(pl.Float64).to_numpy() / 60e6


def _as_datetimes(minutes: Doubles) -> pl.Series:
    return (
        pl.Series(np.rint(minutes * 60_000), nan_to_null=True)
        .cast(pl.Int64)
        .cast(pl.Datetime("ms"))
    )


def _parsed(dates: pl.Series, layouts: Sequence[str]) -> Doubles:
    """By the layout whose shape each has. NaN where none fits."""
    minutes = np.full(len(dates), np.nan)
    for layout in layouts:
        shape = "-".join(_FIELDS[part] for part in layout.split("-"))
        if not (fits := dates.str.contains(f"^{shape}$")).any():
            continue
        texts, whole = dates.filter(fits), layout
        if "%d" not in layout:
            texts, whole = texts + "-1", f"{layout}-%d"
        days = texts.str.to_date(whole, strict=False)
        # Years of two digits turn over at 1969 or so, which must not cut a long record in two.
        years = days.dt.year().drop_nulls().to_numpy()
        if "%y" in layout and len(years) and np.ptp(years) > 80:
            days = days.zip_with(days.dt.year() <= datetime.now().year, days.dt.offset_by("-100y"))
        minutes[fits.to_numpy()] = _minutes(days)
    return minutes


def _compact(digits: pl.Series, century: str = "") -> Doubles:
    """Digits that spell a year, a month, and then any of the day, hour, minute and second."""
    whole = (century + digits).str.replace(r"^(\d{6})$", "${1}01")
    fits = whole.str.contains(r"^(19|20)\d{6}(\d\d){0,3}$").to_numpy()
    # Hours may be counted 1 to 24.
    is_midnight = whole.str.contains(r"^\d{8}240*$")
    whole = whole.str.slice(0, 8).zip_with(is_midnight, whole).str.pad_end(14, "0")
    minutes = _minutes(whole.str.to_datetime("%Y%m%d%H%M%S", strict=False))
    return np.where(fits, minutes + DAY * is_midnight.to_numpy(), np.nan)


def _starts(texts: pl.Series) -> pl.Series:
    """Of the stamps that are spans, such as `10:00-10:30`. Others stay as they are."""
    if not texts.str.contains(rf":\d\d\S*( \S+)?({_UNTIL}|-\d+[:./-])|^{_DATE}{_LATER_DATE}").any():
        return texts
    for pattern, replacement in _SPANS.items():
        texts = texts.str.replace(pattern, replacement)
    parts = texts.str.extract_groups(_SPAN_OR_OFFSET).struct.unnest().drop_nulls()
    # `06:15-06:30` could be a clock and its offset, but no offset always lies after the clock.
    runs_on = parts["end"].str.zfill(5) > parts["start"].str.zfill(5)
    if runs_on.all() or not parts["end"].str.contains(_WESTERN_OFFSET).all():
        return texts.str.replace(_SPAN_OR_OFFSET, "${date}${start}${zone}")
    return texts


def _distinct(texts: pl.Series) -> tuple[pl.Series, Ints]:
    """The different texts, and each one's place among them."""
    written = texts.unique(maintain_order=True)
    return written, texts.cast(pl.Enum(written)).to_physical().to_numpy()


def _span(minutes: Doubles) -> float:
    return float(np.ptp(minutes)) if len(minutes) else 0


class _Reader:
    def __init__(
        self, texts: pl.Series, options: LogOptions, series: Doubles, faults: Faults
    ) -> None:
        self.texts, self.options, self.series, self.faults = texts, options, series, faults
        self.present: Mask = ~is_missing(texts).to_numpy()
        self.explained = np.zeros(len(texts), bool)

    def _said(self, row: int, cause: str) -> str:
        return f"`{self.texts.name}` is {self.texts[row][:40]!r}, {cause}"

    def _refusal(self, where: Mask, cause: str) -> ExidError:
        return self.faults.origin.error(row := int(where.argmax()), self._said(row, cause))

    def _fault(self, where: Mask, cause: str) -> None:
        self.faults.add(where & ~self.explained, lambda row: self._said(row, cause))
        self.explained |= where

    def _is_most(self, where: Mask) -> bool:
        return bool(where.any() and where.sum() >= _MOST * self.present.sum())

    def times(self) -> Times:
        is_number = self.texts.str.contains(r"^\d+([.,]\d+)?$").to_numpy()
        times = self._from_numbers() if self._is_most(is_number) else self._from_text()
        self._fault(np.isnan(times.minutes) & self.present, "which is not a date and time")
        return times._replace(minutes=np.where(self.explained, np.nan, times.minutes))

    def _from_numbers(self) -> Times:
        given, digits = self.options.dates, self.texts.str.replace(r"[.,]0+$", "")
        numbers = self.texts.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        lengths = digits.str.replace(r"[.,].*", "").str.len_chars()
        usual = int(lengths.filter(self.present).mode().sort()[0])
        scales = lengths.replace_strict(
            _IN_A_MINUTE, default=None, return_dtype=pl.Int64
        ).to_numpy()
        since_1970 = np.where(scales == _IN_A_MINUTE.get(usual), numbers / scales, np.nan)
        if given != "unix":
            spelled = _compact(digits)
            is_likely = self._is_most(
                (since_1970 >= _LIKELY_MINUTES[0]) & (since_1970 < _LIKELY_MINUTES[1])
            )
            is_date, is_doubtful = self._is_most(~np.isnan(spelled)), is_likely
            if not is_date and usual in {6, 8, 10, 12}:
                spelled, is_doubtful = _compact(digits, "20"), True
                # One count of seconds in thirty spells such a date by chance, but not several.
                is_chance = is_likely and not given and digits.n_unique() < 3
                is_date = not is_chance and not np.isnan(spelled[self.present]).any()
                usual += 2 * is_date
            if is_date and is_doubtful and given != "year-first":
                raise self._refusal(
                    self.present,
                    "which could be a date's digits or a count since 1970. "
                    + _say("year-first", "unix"),
                )
            if is_date:
                return self._local(spelled, "digits of the year, month and day", usual > 8)
        if usual in _IN_A_MINUTE:
            return self._universal(since_1970, None, "a count since 1970")
        is_serial = _is_serial(numbers)
        if not self._is_most(is_serial):
            raise self._refusal(
                self.present & ~is_serial,
                "which is not a date. If it counts steps, write `step from` for `time from`",
            )
        # A serial with few decimals misses its minute by a second or so.
        wall = np.where(is_serial, numbers - _SERIAL_1970, np.nan) * DAY
        is_whole = np.abs(wall - wall.round())[is_serial].max() < 0.075
        wall = wall.round() if is_whole else (wall * 60).round() / 60
        return self._local(wall, "Excel's count of days", bool((wall[is_serial] % DAY).any()))

    def _from_text(self) -> Times:
        texts = _starts(self.texts)
        if texts.head(100).str.contains(_YEAR_LAST).any():
            texts = texts.str.replace(_YEAR_LAST, "${1} ${3} ${2}")
        if not texts.str.contains(":", literal=True).filter(self.present).all():
            for pattern, replacement in _OTHER_CLOCKS.items():
                texts = texts.str.replace(pattern, replacement)
        parts = texts.str.extract_groups(_STAMP).struct.unnest().fill_null("")
        days, assumed = self._days(parts["date"])
        halves = parts["half"].str.to_lowercase()
        if (before := parts["before"]).ne("").any():
            marks = before.str.replace(f"(?i){_MORNING}", "a").str.replace(f"(?i){_AFTERNOON}", "p")
            halves = marks + halves
        wall = days + _clock(parts["clock"], halves)
        offsets, is_read = self._offsets(parts, wall), ~np.isnan(wall)
        has_offset = ~np.isnan(offsets) & is_read
        if 2 * has_offset.sum() < is_read.sum() or not has_offset.any():
            self._fault(has_offset, "with an offset from UTC that other rows lack")
            return self._local(wall, assumed, bool((parts["clock"] != "").any()))
        self._fault(is_read & ~has_offset, "with no offset from UTC, which other rows have")
        return self._universal(wall - offsets, wall if offsets[has_offset].any() else None, assumed)

    def _days(self, column: pl.Series) -> tuple[Doubles, str]:
        """Each date's midnight. Few dates differ, so each is parsed once."""
        written, at = _distinct(column)
        dates = written.str.to_lowercase().str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
        for pattern, replacement in _TIDYING.items():
            dates = dates.str.replace_all(pattern, replacement)
        days = _parsed(dates, _PLAIN_DATES)
        # Excel's count of days, beside a column of clocks.
        counts = dates.cast(pl.Float64, strict=False).to_numpy()
        if (is_serial := _is_serial(counts))[at].mean() > 0.5:
            return np.where(is_serial, (counts - _SERIAL_1970) * DAY, np.nan)[
                at
            ], "Excel's count of days"
        readings = {order: _parsed(dates, layouts) for order, layouts in _ORDERS.items()}
        is_open: Mask = np.count_nonzero(~np.isnan([*readings.values()]), axis=0) > 0
        if not is_open.any():
            if np.isnan(days).all():
                return _parsed(dates, _MONTHS)[at], "months"
            return days[at], ""
        if (order := self.options.dates) not in readings:
            is_dotted = written.filter(is_open).str.contains(".", literal=True).all()
            order = self._order(readings, is_open, is_dotted, lambda where: where[at])
        self._fault(
            (is_open & np.isnan(readings[order]))[at],
            f"but the {order.removesuffix('-first')} comes first in this log",
        )
        return np.where(is_open, readings[order], days)[at], order.replace("-", " ")

    def _order(
        self,
        readings: dict[str, Doubles],
        is_open: Mask,
        is_dotted: bool,
        rows: Callable[[Mask], Mask],
    ) -> str:
        """Of the day, month and year, where the column itself shows it."""
        day, month, year = readings.values()
        by_day, by_month = (int((~np.isnan(each)).sum()) for each in (day, month))
        if by_day == by_month and not is_dotted and (doubtful := np.abs(day - month) > 0).any():
            raise self._refusal(
                rows(doubtful),
                "where the day or the month could come first. " + _say("day-first", "month-first"),
            )
        order = "day-first" if by_day >= by_month else "month-first"
        # Days that are read as years spread a short log over decades.
        chosen = readings[order][is_open]
        if not np.isnan(year[is_open]).any() and (
            np.isnan(chosen).any() or _span(chosen) > 10 * _span(year[is_open]) > 0
        ):
            raise self._refusal(
                rows(is_open),
                "where the year could come first. " + _say("year-first", order),
            )
        return order

    def _offsets(self, parts: pl.DataFrame, wall: Doubles) -> Doubles:
        """In minutes east of UTC, or NaN where a stamp does not say."""
        hours, minutes = (
            pl.col(name).cast(pl.Float64, strict=False) for name in ("hours", "minutes")
        )
        size = 60 * hours + minutes.fill_null(0)
        signed = parts.select(pl.when(pl.col("sign") == "-").then(-size).otherwise(size))
        offsets, names = signed.to_series().to_numpy(), parts["zone"].str.to_uppercase()
        is_named = (names != "").to_numpy() & np.isnan(offsets) & ~np.isnan(wall)
        if not is_named.any():
            return offsets
        known, zone = dict.fromkeys(_UTC, 0.0), self.options.timezone
        for year in _as_datetimes(wall).dt.year().drop_nulls().unique() if zone else ():
            for month in 1, 7:
                local = datetime(min(max(year, 2), 9998), month, 1, tzinfo=ZoneInfo(str(zone)))
                known[str(local.tzname())] = local.utcoffset().total_seconds() / 60  # type: ignore[union-attr]
        found = names.replace_strict(known, default=None, return_dtype=pl.Float64).to_numpy()
        # `CET/CEST`, or the zone's own name, says that the stamp is on the local clock.
        is_local = names.is_in([str(zone).upper(), *(f"{a}/{b}" for a in known for b in known)])
        unknown = is_named & np.isnan(found) & ~is_local.to_numpy()
        if (is_place := unknown & names.str.contains(r"^[A-Z]{4,}/").to_numpy()).any():
            place = parts["zone"][int(is_place.argmax())]
            raise self._refusal(is_place, f'so add `zone "{place}"` to the `time` line')
        is_word = unknown & ~names.str.contains(_ZONE_NAME).to_numpy()
        self._fault(is_word, "and the word after its clock is neither AM, PM nor a zone")
        if (unknown := unknown & ~is_word).any():
            if zone:
                raise self._refusal(unknown, f"but the clocks in {zone} are never called that")
            # Under one name the clock never changes, so its offset does not matter.
            if names.filter(is_named & ~is_word).n_unique() > 1:
                raise self._refusal(unknown, f"and other rows name another zone. {NAME_THE_ZONE}")
        return np.where(is_named, found, offsets)

    def _universal(self, minutes: Doubles, wall: Doubles | None, assumed: str) -> Times:
        """`wall` is the stamps' own clock, unless that is UTC."""
        if zone := self.options.timezone:
            wall = on_the_wall(minutes, ZoneInfo(zone))
        clock = minutes if wall is None else wall
        return Times(self.texts.name, minutes, clock, assumed, is_in_utc=wall is None)

    def _local(self, wall: Doubles, assumed: str, has_clock: bool) -> Times:
        """In the hour that comes twice, the file's order says where the clock went back."""
        if not (has_clock and (zone := self.options.timezone)):
            return Times(self.texts.name, wall, wall, assumed, has_clock)
        early, late = (from_the_wall(wall, ZoneInfo(zone), fold) for fold in (0, 1))
        self._fault(early > late, f"a time that the clocks in {zone} skip")
        twice, steps = np.flatnonzero(early < late), np.diff(wall)
        twice = twice if (steps > 0).sum() >= (steps < 0).sum() else twice[::-1]
        seen: dict[tuple[float, float], tuple[float, bool]] = {}
        for row in twice:
            last, is_late = seen.get(key := (self.series[row], wall[row] // DAY), (-np.inf, False))
            seen[key] = wall[row], (is_late := is_late or wall[row] <= last)
            early[row] = late[row] if is_late else early[row]
        return Times(self.texts.name, early, wall, assumed)


def _clock(clocks: pl.Series, halves: pl.Series) -> Doubles:
    """Minutes since midnight: 0 where there is no clock, and NaN where it is wrong."""
    written, at = _distinct(clocks)
    full = written.replace("", "0:00").str.replace(r"^(\d+:\d+)$", "${1}:00").str.replace(",", ".")
    times = full.str.to_time("%H:%M:%S%.f", strict=False)
    minutes = times.to_physical().cast(pl.Float64).to_numpy() / 60e9
    minutes[full.str.contains(r"^24:00:00(\.0+)?$").to_numpy()] = DAY
    minutes, noon = minutes[at], DAY / 2
    if (halves == "").all():
        return minutes
    is_sound = (minutes < noon + 60) & halves.is_in(["a", "p"]).to_numpy()
    halved = np.where(is_sound, minutes % noon + noon * (halves == "p").to_numpy(), np.nan)
    return np.where((halves == "").to_numpy(), minutes, halved)
