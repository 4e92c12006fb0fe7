"""`Record`: the ledger of what was assigned, and the CSV file in which people fill in the rest.

The ledger is written first. The CSV file then gains whatever it lacks, so it recovers from a kill,
or from a spreadsheet that saved an older copy over it.
"""

import codecs
import glob
import io
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from exid_rules.core.errors import ExidError, counted, listing
from exid_rules.core.files import (
    CODE_PAGES,
    PathLike,
    check_new_file,
    decoded,
    naming,
    read_bytes,
    replace_file,
)
from exid_rules.logs.formats.ledger import (
    Entered,
    Entry,
    Ledger,
    comparable,
    ledger_beside,
    read_ledger,
)
from exid_rules.logs.formats.sizes import MOST_BYTES
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import DECISION_ID, LogOptions, Situations
from exid_rules.logs.parse.roles import action_features, request_for
from exid_rules.logs.parse.sheet import Sheet, cells_of, is_history, names_one_decision
from exid_rules.logs.spreadsheets import write_rows
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import fold
from exid_trainer.pilots.design import Design

Columns = Mapping[str, list[Any]]
_WAIT_SECONDS, _SHOWN = 120, 5
_IF_NEW = ". A new case that only looks the same needs a `--keep` column that tells it apart"
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def opened(path: PathLike, program: Program, options: LogOptions) -> Iterator["Record"]:
    """For this writer alone. The system frees the lock of one that is killed."""
    from filelock import FileLock, Timeout

    check_new_file(path := Path(path), overwrite=True)
    if Source.of(path).format != "delimited" or path.suffix.lower() == ".gz":
        raise ExidError(f"{path}: a record is a CSV file, so that rows can be added to it")
    target = path.resolve()
    name = f".{ledger_beside(target).name}.lock"
    lock = FileLock(target.with_name(name), timeout=_WAIT_SECONDS, mode=0o666)
    with naming(path):
        if path.exists() and not path.stat().st_mode & _WRITABLE:
            raise ExidError(f"{path}: the record is read-only, so no decision can be added")
        try:
            lock.acquire()
        except Timeout:
            raise ExidError(f"{path}: another writer has held the record too long") from None
    try:
        for litter in target.parent.glob(f".{glob.escape(target.name)}.*.tmp"):
            with suppress(OSError):
                litter.unlink()
        yield Record(path, program, options.under(program))
    finally:
        lock.release()


@dataclass
class Record:
    path: Path
    program: Program
    options: LogOptions

    def __post_init__(self) -> None:
        self.warnings: list[str] = []
        beside = ledger_beside(self.path)
        self.ledger = read_ledger(beside) if beside.exists() else Ledger(beside)
        self._stored = len(self.ledger.calls)
        self._read()

    def _read(self) -> None:
        self._bytes, self._sheet = _contents(self.path), None
        if self._bytes.removeprefix(codecs.BOM_UTF8).strip():
            # Its spellings are its own, and not those of the states.
            options = replace(self.options, dates=None, decimal=None)
            request = request_for(self.program, options, "transitions")
            self._sheet = Sheet(Source.of(self.path), request)
            if not {"arm", DECISION_ID} & {*map(fold, self._sheet.table.header)}:
                raise ExidError(
                    f"{self.path}: the file is there, and has no `arm` column, so it is no record"
                )
        self._present = {*self._sheet.matched(self.ledger)} if self._sheet else set()

    def held(self, found: Situations, rows: Sequence[int], run: str) -> list[Entry | None]:
        """The ledger's entry for each of these rows, where `add` would take it for a retry."""
        count, names = len(found.states), (each.name for each in self.program.space.variables)
        own: Columns = {name: [None] * count for name in names} | {"run": [run] * count}
        trial = Ledger(self.ledger.path, [*self.ledger.calls])
        entered, _ = self._entered(trial, self._entries(found, rows, None, own))
        return [self.ledger.by_id.get(each.entry.id) for each in entered]

    def _entered(self, ledger: Ledger, fresh: Sequence[Entry]) -> tuple[list[Entered], bool]:
        is_unique = bool(fresh) and names_one_decision(self.program, fresh[0].place)
        return ledger.enter(fresh, is_unique, self.program.schema.has_events), is_unique

    def add(
        self, found: Situations, rows: Sequence[int], design: Design | None, own: Columns
    ) -> list[Entered]:
        """Of these rows. `own` has their actions, by name, and then the record's own columns."""
        fresh, before = self._entries(found, rows, design, own), len(self.ledger.by_id)
        are_back = [self.ledger.knows(entry.place) for entry in fresh]
        entered, is_unique = self._entered(self.ledger, fresh)

        def tell(chosen: Sequence[bool], what: str) -> None:
            if places := [found.origin.place(r) for r, x in zip(rows, chosen, strict=True) if x]:
                self.warnings.append(f"{listing(places, most=_SHOWN)}: {what}")

        pairs = [*zip(fresh, entered, strict=True)]
        clashes = [
            not is_new and entry.case[1:] != held.case[1:] for entry, (held, is_new) in pairs
        ]
        tell(
            clashes, "a clash with another decision at that step or time, which stays in the record"
        )
        is_idle = len(self.ledger.by_id) == before
        if not (is_history(self.program) or is_idle):
            tell(
                [not (each.is_new or clash) for each, clash in zip(entered, clashes, strict=True)],
                "in the record already, and not added again" + ("" if is_unique else _IF_NEW),
            )
        is_once = design.steps * design.episodes_per_unit == 1 if design else self.program.has_cases
        tell(
            [
                is_once and is_back and each.is_new and bool(each.entry.place.episode)
                for each, is_back in zip(entered, are_back, strict=True)
            ],
            "the record has that episode with other states, so this is added as a further decision "
            "for it, in the same arm. If it is another case, the names clash: give it its own",
        )
        if len(found.states) and is_idle:
            self.warnings.append(
                "every row already has its action, or is in the record, so none was added"
                + ("" if is_unique or not fresh else _IF_NEW)
            )
        self._write(before, found.decimal)
        return entered

    def _entries(
        self, found: Situations, rows: Sequence[int], design: Design | None, own: Columns
    ) -> list[Entry]:
        """With the columns that `read_log` will look for. What is not known yet is left empty."""
        program, options, count = self.program, self.options, len(found.states)
        schema, columns = program.schema, dict[str, list[Any]]()
        for role in "group", "episode", "step", "time":
            columns |= found.places.get(role, {})
        placing = set(map(fold, columns))
        states = {
            feature.column: cells_of(feature, found.readings[feature.name].tolist())
            for feature in schema.recorded
            if fold(feature.column) not in placing
        }
        columns |= states
        texts, notes = {label.name: label.text for label in schema.actions}, {**own}
        for feature in action_features(schema, options.action):
            columns[feature.column] = [texts.get(cell, cell) for cell in notes.pop(feature.name)]
        # Among events, the results are later events.
        if not schema.has_events:
            later = [outcome.column for outcome in schema.outcomes]
            later += [options.cost or options.reward or "reward"] if program.reward is None else []
            later += [schema.propensity] if schema.propensity else []
            columns |= {name: [None] * count for name in later if name not in columns}
            if design and design.has_endings and not program.endings:
                columns["terminated"] = [int(design.steps == 1)] * count
        stamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        notes |= {"recorded_at": [stamp] * count, DECISION_ID: [""] * count}
        if clashes := [f"`{name}`" for name in columns if fold(name) in notes]:
            raise ExidError(
                f"{self.path}: a record needs the name {listing(clashes)} for itself. Rename that "
                'column, with `from "another name"` in the rules'
            )
        taken = set(map(fold, [*columns, *notes]))
        kept = {name: cells for name, cells in found.kept.items() if fold(name) not in taken}
        columns |= kept | notes
        return [
            Entry(
                found.whereabouts[row],
                {name: cells[row] for name, cells in columns.items()},
                [*states],
                {fold(name): comparable(cells[row]) for name, cells in kept.items()},
            )
            for row in rows
        ]

    def _write(self, older: int, decimal: str) -> None:
        """`older` entries were there before this call."""
        ledger = self.ledger
        if not ledger.calls:
            return
        lacking, addition = self._addition(decimal)
        if len(ledger.calls) > self._stored:
            before = _contents(ledger.path) if self._stored else b""
            _extend(ledger.path, before, ledger.bytes_from(self._stored), like=self.path)
        # Somebody may have saved it meanwhile.
        while _contents(self.path) != self._bytes:
            self._read()
            lacking, addition = self._addition(decimal)
        try:
            if addition:
                _extend(self.path, self._bytes, addition, like=self.path)
        except ExidError as error:
            self.warnings.append(
                f"{error}. The ledger has the decisions, and the next call adds them"
            )
            return
        if restored := len({*lacking} & {*ledger.entries[:older]}):
            self.warnings.append(
                f"{counted(restored, 'row')} missing from {self.path}, and put back from "
                f"{ledger.path}, with nothing filled in"
            )

    def _addition(self, decimal: str) -> tuple[list[Entry], bytes]:
        """The entries that the file lacks, and their rows in its own layout and spellings."""
        sheet, text = self._sheet, io.StringIO()
        lacking = [entry for entry in self.ledger.entries if entry not in self._present]
        names = {fold(name): name for entry in lacking for name in entry.cells}
        if sheet:
            header, separator = [*sheet.table.header], sheet.table.separator
            decimal = sheet.decimal or (decimal if separator == ";" else ".")
            if absent := [n for n in names if sheet.table.find(n) is None and n != DECISION_ID]:
                shown = listing((f"`{names[name]}`" for name in absent), "or")
                self.warnings.append(
                    f"{self.path} has no column {shown}, so only the ledger has that"
                )
        else:
            separator = (
                "\t" if self.path.suffix.lower() == ".tsv" else ";" if decimal == "," else ","
            )
            write_rows(text, [header := [*names.values()]], separator)
        folded = {name: fold(name) for name in {*header, *(n for e in lacking for n in e.cells)}}
        for entry in lacking:
            cells = {
                folded[name]: str(cell).replace(".", decimal) if type(cell) is float else cell
                for name, cell in entry.cells.items()
            }
            write_rows(text, [[cells.get(folded[name]) for name in header]], separator)
        return lacking, self._encoded(text.getvalue()) if lacking else b""

    def _encoded(self, new: str) -> bytes:
        if not self._sheet:
            return new.encode("utf-8" if new.isascii() or self._bytes else "utf-8-sig")
        old, encoding = decoded(self.path, self._bytes, pages=CODE_PAGES)
        if encoding in {"utf-16", "utf-32"}:
            encoding += "-le" if self._bytes.startswith(codecs.BOM_UTF16_LE) else "-be"
        elif encoding in {"ascii", "utf-8-sig"}:
            encoding = "utf-8"
        new = new if old[-1] in "\r\n" else f"\n{new}"
        try:
            return (new.replace("\n", "\r\n") if "\r\n" in old else new).encode(encoding)
        except UnicodeEncodeError as error:
            letter = error.object[error.start]
            raise ExidError(
                f"{self.path}: its encoding has no {letter!r}. Save the record as UTF-8"
            ) from None


def _contents(path: Path) -> bytes:
    return read_bytes(path, MOST_BYTES) if path.exists() else b""


def _extend(path: Path, before: bytes, addition: bytes, like: Path) -> None:
    """The whole file is replaced at once, so that no reader or kill can find half a row."""
    status = like.stat() if like.exists() else None
    replace_file(path, before + addition)
    # Whoever could use the record still can, as far as the system lets this writer see to it.
    if status and hasattr(os, "chown"):
        with suppress(OSError):
            os.chmod(path, stat.S_IMODE(status.st_mode))
            os.chown(path, -1, status.st_gid)
            os.chown(path, status.st_uid, -1)
