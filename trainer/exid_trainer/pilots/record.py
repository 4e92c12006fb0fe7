"""A pilot's record: a CSV log that grows by whole calls, however many write or are killed."""

import csv
import glob
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError, listing
from exid_rules.core.files import (
    CODE_PAGES,
    PathLike,
    check_new_file,
    decoded,
    naming,
    read_bytes,
    replace_file,
)
from exid_rules.logs.formats.sizes import MOST_BYTES
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import LogOptions, Situations
from exid_rules.logs.parse.roles import action_features
from exid_rules.logs.spreadsheets import write_rows
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature, fold
from exid_trainer.pilots.design import Design

Columns = Mapping[str, list[Any]]
_WAIT_SECONDS = 120
_DECIMAL_MARK = re.compile(r"(?:^|;)-?\d+([.,])\d+(?:;|\r?$)", re.MULTILINE)


def append_decisions(
    path: PathLike,
    program: Program,
    options: LogOptions,
    yardstick: Design | None,
    found: Situations,
    answers: Columns,
    notes: Columns,
    skips_known: bool,
) -> list[str]:
    """Returns warnings. `skips_known` leaves out rows that the record has, where that shows."""
    check_new_file(path := Path(path), overwrite=True)
    if Source.of(path).format != "delimited" or path.suffix.lower() == ".gz":
        raise ExidError(f"{path}: a record is a CSV file, so that rows can be added to it")
    count = len(found.states)
    stamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    logged = _log_columns(program, options, yardstick, found, answers)
    notes = {**notes, "recorded_at": [stamp] * count}
    if clashes := [f"`{name}`" for name in logged if fold(name) in notes]:
        raise ExidError(
            f"{path}: a record needs the name {listing(clashes)} for itself. Rename that column, "
            'with `from "another name"` in the rules'
        )
    taken = set(map(fold, [*logged, *notes]))
    columns = logged | {n: c for n, c in found.kept.items() if fold(n) not in taken} | notes
    # A history is given again at every call, and only its new rows are decisions.
    remembers = any(f.computed or f.carry for f in program.schema.features)
    is_timed = bool(found.places.keys() & {"step", "time"})
    is_named = is_timed or bool("episode" in found.places and yardstick and yardstick.steps == 1)
    is_keyed = (remembers and is_timed) or (skips_known and is_named)
    keys = [name for named in found.places.values() for name in named] * is_keyed
    with _locked(path):
        added = _append(path, columns, np.flatnonzero(~found.is_past).tolist(), keys, found.decimal)
    unchanged = "every row already has its action, or is in the record, so none was added"
    return [unchanged] * bool(count and not added)


def _cells(feature: Feature, values: Any) -> list[Any]:
    labels = {label.code: label.text for label in feature.categories}
    return [None if v != v else labels.get(v, int(v) if v % 1 == 0 else v) for v in values.tolist()]


def _log_columns(
    program: Program,
    options: LogOptions,
    yardstick: Design | None,
    found: Situations,
    answers: Columns,
) -> dict[str, list[Any]]:
    """Those that `read_log` will look for. What is not known yet is left empty."""
    schema, count, options = program.schema, len(found.states), options.under(program)
    columns: dict[str, list[Any]] = {}
    for role in "group", "episode", "step", "time":
        columns |= found.places.get(role, {})
    placing = set(map(fold, columns))
    for feature in (f for f in schema.recorded if fold(f.column) not in placing):
        columns[feature.column] = _cells(feature, found.readings[feature.name])
    texts = {label.name: label.text for label in schema.actions}
    for feature in action_features(schema, options.action):
        columns[feature.column] = [texts.get(cell, cell) for cell in answers[feature.name]]
    later = [outcome.column for outcome in schema.outcomes]
    later += [options.cost or options.reward or "reward"] * (program.reward is None)
    later += [schema.propensity] if schema.propensity else []
    columns |= {name: [None] * count for name in later if name not in columns}
    if yardstick and yardstick.has_endings and not program.endings:
        columns["terminated"] = [int(yardstick.steps == 1)] * count
    return columns


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system frees the lock of a writer that is killed."""
    from filelock import FileLock, Timeout

    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name}.exid-lock"), timeout=_WAIT_SECONDS)
    with naming(path):
        try:
            lock.acquire()
        except Timeout:
            raise ExidError(f"{path}: another writer has held the record too long") from None
    try:
        for litter in target.parent.glob(f".{glob.escape(target.name)}.*.tmp"):
            with suppress(OSError):
                litter.unlink()
        yield
    finally:
        lock.release()


def _append(path: Path, columns: Columns, rows: list[int], keys: list[str], decimal: str) -> int:
    """Under the file's own header, which people may have added to, or saved from a spreadsheet."""
    data = read_bytes(path, MOST_BYTES) if path.exists() else b""
    found = decoded(path, data, pages=CODE_PAGES)
    old, new = found.text.removeprefix("\ufeff"), io.StringIO()
    header = [*columns]
    separator = "\t" if path.suffix.lower() == ".tsv" else ";" if decimal == "," else ","
    if old.strip():
        header, separator = _header(path, old, columns)
        new.write("\n" * (old[-1] not in "\r\n"))
    else:
        old = ""
        write_rows(new, [header], separator)
    by_name = {fold(name): cells for name, cells in columns.items()}
    cells = [by_name.get(fold(name)) for name in header]
    lines = [[each and each[row] for each in cells] for row in rows]
    # One number with a comma decides: a name such as `1.2` may have a point.
    marks = set(_DECIMAL_MARK.findall(old)) or {decimal}
    if separator == ";" and "," in marks:
        lines = [[str(c).replace(".", ",") if type(c) is float else c for c in x] for x in lines]
    if keys:
        places = [[*map(fold, header)].index(fold(key)) for key in keys]

        def key_of(line: list[Any]) -> tuple[str, ...]:
            return tuple(str(line[at]).removeprefix("'") for at in places if at < len(line))

        known = set(map(key_of, _lines(path, old, separator)))
        lines = [line for line in lines if key_of(line) not in known]
    write_rows(new, lines, separator)
    text = old + new.getvalue()
    # The whole file is replaced at once, so that no reader or kill can find half a row.
    if found.guess is None:
        replace_file(path, text.encode("utf-8" if text.isascii() else "utf-8-sig"))
        return len(lines)
    # The code page is a guess, so no byte that is there changes.
    try:
        replace_file(path, data + new.getvalue().encode(found.guess))
    except UnicodeEncodeError as error:
        letter = error.object[error.start]
        raise ExidError(
            f"{path}: its encoding has no {letter!r}. Save the record as UTF-8"
        ) from None
    return len(lines)


def _lines(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    except csv.Error as error:
        raise ExidError(f"{path}: this cannot be read as a record: {error}") from None


def _header(path: Path, text: str, columns: Columns) -> tuple[list[str], str]:
    top = text[: 1 << 17]
    for separator in ",;\t|":
        header = next(_lines(path, top, separator))
        if "arm" not in (names := set(map(fold, header))):
            continue
        if lacking := [f"`{name}`" for name in columns if fold(name) not in names]:
            raise ExidError(
                f"{path}: the record has no column {listing(lacking, 'or')}. Add it, or start "
                "another record"
            )
        return header, separator
    raise ExidError(f"{path}: the file is there, and has no `arm` column, so it is no record")
