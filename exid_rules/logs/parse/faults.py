"""The bad rows of a log. Every stage adds to one list, which is then refused or written out."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from exid_rules.core.arrays import Ints, Mask
from exid_rules.core.errors import ExidError, counted
from exid_rules.core.files import check_new_file, read_text, replace_file
from exid_rules.logs.formats.sizes import MOST_BYTES
from exid_rules.logs.log import LogOptions, Origin
from exid_rules.logs.spreadsheets import write_rows

# Slips are rare. More than this share points to a wrong declaration or layout, and what remained
# after leaving the rows out would be a wrong log, so that is never advised.
_MOST_SLIPS = 0.1
_HEADER = ["log", "row", "cause"]
WRONG_DECLARATION = "Correct the column, or the line that declares it"


@dataclass(frozen=True)
class _Fault:
    rows: Ints
    cause: Callable[[int], str]
    is_blank: bool
    remedy: str


def _first(origin: Origin, faults: list[_Fault]) -> str:
    fault = min(faults, key=lambda fault: (fault.rows[0], fault.is_blank))
    return str(origin.error(row := int(fault.rows[0]), fault.cause(row)))


@dataclass
class Faults:
    origin: Origin
    _found: list[_Fault] = field(default_factory=list)
    _whole: "tuple[Faults, Ints] | None" = None

    def report_to(self, whole: "Faults", places: Ints) -> "Faults":
        """These rows stand at those rising places of a larger log, which settles their faults."""
        self._whole = whole, places
        for fault in self._found:
            self._pass_on(fault)
        return self

    def _pass_on(self, fault: _Fault) -> None:
        if self._whole:
            whole, places = self._whole
            whole.add(
                places[fault.rows],
                lambda row: fault.cause(int(places.searchsorted(row))),
                fault.is_blank,
                fault.remedy,
            )

    def add(
        self, rows: Ints | Mask, cause: Callable[[int], str], blank: bool = False, remedy: str = ""
    ) -> None:
        """`cause` takes a row's position. `remedy` is for when too many rows share the fault."""
        found: Ints = np.flatnonzero(rows) if rows.dtype == bool else np.sort(rows).astype(np.int64)
        if len(found):
            self._found.append(fault := _Fault(found, cause, blank, remedy))
            self._pass_on(fault)

    def rows(self, blank: bool) -> Mask:
        """The rows that lack a value, or else those with a wrong one."""
        marked = np.zeros(len(self.origin.rows), bool)
        for fault in self._found:
            marked[fault.rows] |= fault.is_blank == blank
        return marked

    def counts(self, repeats: Ints) -> dict[str, int]:
        """By reason. The rows in `repeats` are counted elsewhere."""
        wrong, blank = self.rows(blank=False), self.rows(blank=True)
        wrong[repeats] = blank[repeats] = False
        counts = int(np.count_nonzero(wrong)), int(np.count_nonzero(blank & ~wrong))
        return dict(zip(("with a bad value", "with a missing value"), counts, strict=True))

    def causes(self) -> dict[int, str]:
        """One for each bad row, by its position."""
        causes: dict[int, str] = {}
        for fault in sorted(self._found, key=lambda fault: fault.is_blank):
            causes |= {row: fault.cause(row) for row in fault.rows.tolist() if row not in causes}
        return causes

    def first(self) -> str | None:
        """The earliest fault, with its file and row."""
        return _first(self.origin, self._found) if self._found else None

    def are_slips(self) -> bool:
        """Whether the wrong values are so rare that their column is otherwise sound."""
        return bool(self.rows(blank=False).mean() <= _MOST_SLIPS)

    def settle(self, options: LogOptions, can_drop_missing: bool = True) -> list[str]:
        """Raises, unless the options let every bad row be left out. Returns warnings."""
        if self._whole:
            return self._whole[0].settle(options, can_drop_missing)
        if options.bad_rows:
            count = self._write(Path(options.bad_rows))
            warning = f"{counted(count, 'bad row')} left out, and listed in {options.bad_rows}"
            caveat = (
                ". That is so many that the rest may mislead" if not self._are_few(count) else ""
            )
            return [warning + caveat] if count else []
        if standing := [f for f in self._found if not (f.is_blank and options.drop_missing)]:
            raise self._refusal(standing, can_drop_missing)
        return []

    def _are_few(self, count: int) -> bool:
        total = len(self.origin.rows)
        return count <= max(1 + (total > 4), _MOST_SLIPS * total)

    def _refusal(self, faults: list[_Fault], can_drop_missing: bool) -> ExidError:
        count = len(np.unique(np.concatenate([fault.rows for fault in faults])))
        tally = f"{count:,} of {counted(len(self.origin.rows), 'row')} cannot be used"
        if not self._are_few(count):
            remedy = max(faults, key=lambda fault: len(fault.rows)).remedy
            advice = f"{tally}, which is too many to leave out. {remedy}".strip()
        else:
            advice = (
                f"{tally}. `--bad-rows FILE` leaves such rows out and lists each with its cause"
            )
            if can_drop_missing and all(fault.is_blank for fault in faults):
                advice += ", and `--drop-missing` only leaves them out"
        first = _first(self.origin, faults)
        return ExidError(f"{first}{'' if first[-1] in '.?' else '.'} {advice}")

    def _write(self, path: Path) -> int:
        """Replaces this log's lines in an earlier list, so that several logs can share one."""
        causes = self.causes()
        check_new_file(path, overwrite=True)
        text = read_text(path, MOST_BYTES) if path.exists() else ""
        if text and text.splitlines()[0] != ",".join(_HEADER):
            raise ExidError(
                f"{path}: the file is there, and is no list of bad rows. Choose another"
            )
        origin, file = self.origin, io.StringIO()
        names = {quote + name for name in origin.names or [origin.name] for quote in ("", "'")}
        others = [
            line for line in [*csv.reader(io.StringIO(text))][1:] if line and line[0] not in names
        ]
        ours = ([origin.file(row), origin.rows[row], causes[row]] for row in sorted(causes))
        write_rows(file, [_HEADER, *others, *ours])
        replace_file(path, file.getvalue().encode("utf-8-sig", errors="replace"))
        return len(causes)
