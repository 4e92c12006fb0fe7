"""The workbench's folder. Its plain files are the only state, and every path is made here."""

import filecmp
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from exid_rules.core.errors import ExidError
from exid_rules.core.files import naming, read_bytes, replace_file, scratch_beside
from exid_rules.logs.formats.source import ARRAY_FORMATS, TABLE_FORMATS
from exid_rules.logs.log import LogOptions
from exid_rules.runtime.destination import MANIFEST
from exid_rules.runtime.folder import Run, load_run
from exid_rules.semantics.program import Program
from exid_rules.syntax.diagnostics import RulesError

CHOICES, RUNS, PILOTS, BAD_ROWS = "workbench.json", "runs", "pilots", "rows-left-out.csv"
SUGGESTIONS, FAILURE = f"{RUNS}/suggestions.json", f"{RUNS}/last-failure.txt"
RULES_ENDING = ".rules"
LOG_ENDINGS = (".csv", ".tsv", ".txt", *TABLE_FORMATS, *ARRAY_FORMATS)
_COLUMN_KEYS = "action", "reward", "cost", "episode", "step"
_BORROWED = ".borrowed-"
_MOST_RECORD_BYTES = 20_000_000
# No separators, nothing that Windows refuses, and nothing hidden, such as Excel's lock files.
_PLAIN_NAME = re.compile(r'(?![.~])[^\x00-\x1f/\\:*?"<>|]{1,150}')

ModelT = TypeVar("ModelT", bound=BaseModel)


class ReadOptions(BaseModel):
    """`LogOptions`, but with no path in them, which could lead out of the folder."""

    action: str | None = None
    reward: str | None = None
    cost: str | None = None
    episode: str | None = None
    step: str | None = None
    last_row: str = "cut-off"
    drop_missing: bool = False
    decimal: str | None = None
    dates: str | None = None
    timezone: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    skip_bad_rows: bool = False

    @classmethod
    def of(cls, seen: Mapping[str, Any]) -> "ReadOptions":
        """As a log that a run lists was read."""
        return cls(**seen["options"], skip_bad_rows=bool(seen["options"].get("bad_rows")))


class Choices(BaseModel):
    """What was picked or typed on the screens."""

    log: str | None = None
    rules: str | None = None
    roles: dict[str, str] = {}
    reading: ReadOptions = ReadOptions()
    rows_are_apart: bool = False
    map: list[str] = []
    case: dict[str, str] = {}


def _ending(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def _is_log(name: str) -> bool:
    return _ending(name) in LOG_ENDINGS and name not in {CHOICES, BAD_ROWS}


def _is_rules(name: str) -> bool:
    return name.lower().endswith(RULES_ENDING)


def _check_name(name: str) -> None:
    """Of a file that comes from the browser."""
    if not _PLAIN_NAME.fullmatch(name):
        raise ExidError(f"{name}: rename the file, with no slashes, and no dot at the start")
    if not (_is_log(name) or _is_rules(name)):
        raise ExidError(f"{name}: this is neither a log nor a rule file. Save it as .csv or .xlsx")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, folder: Path) -> "Workspace":
        with naming(folder):
            if folder.is_file():
                raise ExidError(f"{folder}: this is a file. Give the folder that holds it")
            folder.mkdir(parents=True, exist_ok=True)
        return cls(folder.resolve())

    def _holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.root)

    def path(self, name: str) -> Path:
        if not self._holds(path := self.root / name):
            raise ExidError(f"{name}: this leads outside the workbench's folder")
        return path

    def shortened(self, message: object) -> str:
        """With paths as the user knows them. Of a rule file's mistakes, only the first."""
        if isinstance(message, RulesError):
            first = next(each for each in message.diagnostics if each.severity == "error")
            message = f"Line {first.line} of {first.source.name} has a mistake: {first.message}"
        root, slash = re.escape(f"{self.root}{os.sep}"), re.escape(os.sep)
        return re.sub(rf"{root}({re.escape(_BORROWED)}\w+{slash})?", "", str(message))

    def _files(self) -> list[str]:
        with naming(self.root):
            paths = [path for path in self.root.iterdir() if self._holds(path) and path.is_file()]
        return sorted(path.name for path in paths if not path.name.startswith((".", "~$")))

    def logs(self) -> list[str]:
        """Those that may well be notes or settings come last."""
        names = filter(_is_log, self._files())
        return sorted(names, key=lambda name: _ending(name) in {".txt", ".json"})

    def rule_files(self) -> list[str]:
        return list(filter(_is_rules, self._files()))

    @property
    def log(self) -> str | None:
        return _chosen(self.choices.log, self.logs())

    @property
    def rules(self) -> str | None:
        return _chosen(self.choices.rules, self.rule_files())

    def record(self, name: str, kind: type[ModelT]) -> ModelT | None:
        if not (path := self.path(name)).exists():
            return None
        try:
            return kind.model_validate_json(read_bytes(path, _MOST_RECORD_BYTES))
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
            raise ExidError(f"{name}: the file is damaged ({cause}). Mend or delete it") from None

    def write(self, name: str, text: str) -> None:
        with naming(name):
            (path := self.path(name)).parent.mkdir(exist_ok=True)
        replace_file(path, text.encode())

    @property
    def choices(self) -> Choices:
        return self.record(CHOICES, Choices) or Choices()

    def choose(self, **changes: Any) -> None:
        chosen = self.choices.model_copy(update=changes)
        self.write(CHOICES, chosen.model_dump_json(indent=1, exclude_defaults=True) + "\n")

    def choose_log(self, name: str) -> None:
        """Another log may well have the same columns, but hardly the same sheets."""
        self.choose(log=name, reading=self.choices.reading.model_copy(update={"sheet": None}))

    def forget_columns_not_in(self, columns: Collection[str]) -> None:
        """What was chosen for an earlier log must not stop this one from being read."""
        chosen = self.choices
        gone = {
            key: None
            for key in _COLUMN_KEYS
            if getattr(chosen.reading, key) not in {None, *columns}
        }
        if gone:
            self.choose(reading=chosen.reading.model_copy(update=gone))

    def options(
        self, program: Program | None = None, reading: ReadOptions | None = None
    ) -> LogOptions:
        """A `reward` line in the rules takes the place of a column."""
        given = (reading or self.choices.reading).model_dump()
        given["bad_rows"] = str(self.path(BAD_ROWS)) if given.pop("skip_bad_rows") else None
        if program and program.reward:
            given |= {"reward": None, "cost": None}
        return LogOptions(**given)

    def _names_like(self, name: str) -> Iterator[str]:
        at = name.lower().rindex(_ending(name))
        return chain([name], (f"{name[:at]}-{number}{name[at:]}" for number in count(2)))

    @contextmanager
    def adding(self, name: str) -> Iterator[Path]:
        """A scratch file to fill. It becomes the chosen log or rule file, and replaces nothing."""
        _check_name(name)
        scratch = scratch_beside(self.root / name)
        try:
            with naming(name):
                yield scratch
                for free in self._names_like(name):
                    if not os.path.lexists(path := self.root / free):
                        scratch.rename(path)
                        break
                    if self._holds(path) and filecmp.cmp(scratch, path, shallow=False):
                        break
            self.choose(rules=free) if _is_rules(name) else self.choose_log(free)
        finally:
            scratch.unlink(missing_ok=True)

    @contextmanager
    def borrowing(self, name: str) -> Iterator[Path]:
        """A scratch file to fill and to read, with the name that tells its format."""
        _check_name(name)
        with naming(name), TemporaryDirectory(prefix=_BORROWED, dir=self.root) as folder:
            yield Path(folder, name)

    def add(self, name: str, text: str) -> None:
        with self.adding(name) as scratch:
            scratch.write_bytes(text.encode())

    def _folders_with(self, name: str) -> list[str]:
        """The newest first. The `train` command may have left some beside the log."""
        found = [*self.root.glob(f"[!.]*/{name}"), *self.root.glob(f"{RUNS}/[!.]*/{name}")]
        dated = []
        for file in filter(self._holds, found):
            # A run that is being written may move meanwhile.
            with suppress(OSError):
                dated.append((file.stat().st_mtime, file.parent.relative_to(self.root).as_posix()))
        return [folder for _, folder in sorted(dated, reverse=True)]

    def runs(self) -> list[str]:
        return self._folders_with(MANIFEST)

    def new_run(self) -> str:
        taken = [path.name.removeprefix("run-") for path in self.path(RUNS).glob("run-*")]
        return f"{RUNS}/run-{1 + max(map(int, filter(str.isdecimal, taken)), default=0)}"

    def run(self, name: str) -> Run:
        if name not in self.runs():
            raise ExidError(f"there is no run `{name}` in this folder")
        files = [self.path(f"{name}/{file.name}") for file in self.path(name).glob("[!.]*")]
        return _loaded(self.path(name), tuple(map(stamp, files)))

    def log_of(self, file: str) -> str:
        """Where a file that a run lists is now."""
        for name in file, f"{PILOTS}/{file}":
            if self.path(name).is_file():
                return name
        raise ExidError(f"{file}, which this run was trained on, is not in the folder")


def run_label(name: str) -> str:
    return re.sub(rf"^{RUNS}/run-(?=\d+$)", "Run ", name)


def stamp(path: Path) -> tuple[int, int, int]:
    """What changes when a file does."""
    with naming(path):
        status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@lru_cache(32)
def _loaded(folder: Path, _stamps: object) -> Run:
    return load_run(folder)


def _chosen(name: str | None, among: list[str]) -> str | None:
    return name if name in among else next(iter(among), None)
