"""The workbench's folder. Its plain files are the only state, and every path is made here."""

import filecmp
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from exid_rules.core.errors import ExidError
from exid_rules.core.files import naming, read_bytes, replace_file
from exid_rules.logs.digest import FileDigest
from exid_rules.logs.formats.source import ARRAY_FORMATS, TABLE_FORMATS
from exid_rules.runtime.destination import MANIFEST
from exid_rules.runtime.folder import Run, load_run
from exid_rules.syntax.diagnostics import RulesError

FORMAT_VERSION = 2
CHOICES, RUNS, PILOTS, BAD_ROWS = "workbench.json", "runs", "pilots", "rows-left-out.csv"
HISTORY, PROPOSALS, DECISIONS, REMOVED = "history", "proposals", "decisions", "removed"
SUGGESTIONS, FAILURE = f"{RUNS}/suggestions.json", f"{RUNS}/last-failure.txt"
RULES_ENDING = ".rules"
LOG_ENDINGS = (".csv", ".tsv", ".txt", *TABLE_FORMATS, *ARRAY_FORMATS)
_BORROWED = ".borrowed-"
_MOST_RECORD_BYTES = 200_000_000
# No separators, nothing that Windows refuses, and nothing hidden, such as Excel's lock files.
_PLAIN_NAME = re.compile(r'(?![.~])[^\x00-\x1f/\\:*?"<>|]{1,150}')

ModelT = TypeVar("ModelT", bound=BaseModel)
# Held from reading a file to writing it back, since each tab's work may be on its own thread.
WRITING = threading.RLock()


class Choices(BaseModel):
    """Which files are open, and what was last looked at. How a log is read is the rules' to say."""

    format_version: int = FORMAT_VERSION
    log: str | None = None
    rules: str | None = None
    map: list[str] = []
    case: dict[str, str] = {}
    port: int = Field(default=0, ge=0, le=65_535)
    """The last one. A browser keeps unsent typing by address, so the next start takes it again."""


def _ending(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def _is_log(name: str) -> bool:
    return _ending(name) in LOG_ENDINGS and name not in {CHOICES, BAD_ROWS}


def is_rules(name: str) -> bool:
    return name.lower().endswith(RULES_ENDING)


def check_name(name: str) -> None:
    """Of a file that comes from the browser."""
    if not _PLAIN_NAME.fullmatch(name):
        raise ExidError(f"{name}: rename the file, with no slashes, and no dot at the start")
    if not (_is_log(name) or is_rules(name)):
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
        root, slash = re.escape(str(self.root)), re.escape(os.sep)
        inside = re.sub(rf"{root}{slash}({re.escape(_BORROWED)}\w+{slash})?", "", str(message))
        return inside.replace(str(self.root), self.root.name)

    def _files(self) -> list[str]:
        with naming(self.root):
            paths = [path for path in self.root.iterdir() if self._holds(path) and path.is_file()]
        return sorted(path.name for path in paths if not path.name.startswith((".", "~$")))

    def logs(self) -> list[str]:
        """Those that may well be notes or settings come last."""
        names = filter(_is_log, self._files())
        return sorted(names, key=lambda name: _ending(name) in {".txt", ".json"})

    def rule_files(self) -> list[str]:
        return list(filter(is_rules, self._files()))

    @property
    def log(self) -> str | None:
        return name if (name := self.choices.log) in self.logs() else None

    @property
    def rules(self) -> str | None:
        return name if (name := self.choices.rules) in self.rule_files() else None

    def chosen_log(self) -> str:
        if (name := self.log) is None:
            raise ExidError("there is no log yet. Add one on the Data screen")
        return name

    def stamps_of(self, *names: str) -> tuple[object, ...]:
        """What changes when one of these files does."""
        found = list[object]()
        for name in names:
            with suppress(ExidError):
                found.append((name, stamp(self.path(name))))
        return tuple(found)

    def stamps(self, *names: str) -> tuple[object, ...]:
        """The same, and also when the log or the rule file does, or another is chosen."""
        chosen = self.choices
        return self.stamps_of(*filter(None, (chosen.log, chosen.rules, *names)))

    def digest(self, *names: str) -> str:
        """As a run records it of its log."""
        paths = tuple(map(self.path, names))
        return _digest(paths, tuple(map(stamp, paths)))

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
            (path := self.path(name)).parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, text.encode())

    @property
    def choices(self) -> Choices:
        return self.record(CHOICES, Choices) or Choices()

    def choose(self, **changes: Any) -> None:
        with WRITING:
            self.keep(CHOICES, self.choices.model_copy(update=changes))

    def keep(self, name: str, record: BaseModel) -> None:
        self.write(name, record.model_dump_json(indent=1) + "\n")

    def _names_like(self, name: str) -> Iterator[str]:
        at = name.lower().rindex(_ending(name))
        return chain([name], (f"{name[:at]}-{number}{name[at:]}" for number in count(2)))

    def take(self, file: Path, folder: str = "") -> str:
        """Moves it in, under a name that replaces nothing, and returns that name."""
        with naming(file.name), WRITING:
            self.path(folder).mkdir(exist_ok=True)
            for free in self._names_like(file.name):
                if not os.path.lexists(path := self.root / folder / free):
                    file.rename(path)
                    break
                if self._holds(path) and filecmp.cmp(file, path, shallow=False):
                    file.unlink()
                    break
        return free

    def remove(self, name: str) -> None:
        """It is only put aside."""
        if name not in (*self.logs(), *self.rule_files()):
            raise ExidError(f"{name} is not in the folder")
        self.take(self.root / name, REMOVED)
        self.choose(**{key: None for key, own in self.choices if own == name})

    @contextmanager
    def borrowing(self, name: str) -> Iterator[Path]:
        """A scratch file to fill and to read, with the name that tells its format."""
        check_name(name)
        with naming(name), TemporaryDirectory(prefix=_BORROWED, dir=self.root) as folder:
            yield Path(folder, name)

    def add(self, name: str, text: str) -> None:
        """It becomes the chosen log or rule file."""
        with self.borrowing(name) as scratch:
            scratch.write_bytes(text.encode())
            self.choose(**{"rules" if is_rules(name) else "log": self.take(scratch)})

    def runs(self) -> list[str]:
        """The newest first, by number: copying changes files' times. Then those of the `train`
        command, which may have left some beside the log."""
        found = [*self.root.glob(f"[!.]*/{MANIFEST}"), *self.root.glob(f"{RUNS}/[!.]*/{MANIFEST}")]
        names = [f.parent.relative_to(self.root).as_posix() for f in found if self._holds(f)]
        return sorted(names, key=lambda name: (-_number_of(name), name))

    def new_run(self) -> str:
        taken = (_number_of(f"{RUNS}/{path.name}") for path in self.path(RUNS).glob("run-*"))
        return f"{RUNS}/run-{1 + max(taken, default=0)}"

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


@dataclass(frozen=True)
class StoredRun:
    workspace: Workspace
    name: str

    @cached_property
    def run(self) -> Run:
        return self.workspace.run(self.name)


def _number_of(run: str) -> int:
    return int(found[1]) if (found := re.fullmatch(rf"{RUNS}/run-([0-9]+)", run)) else 0


def run_label(run: str) -> str:
    return f"Run {number}" if (number := _number_of(run)) else run


def run_stem(run: str) -> str:
    """For the names of the files that belong to it."""
    return run.removeprefix(f"{RUNS}/")


def stamp(path: Path) -> tuple[int, int, int]:
    """What changes when a file does."""
    with naming(path):
        status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@lru_cache(32)
def _loaded(folder: Path, _stamps: object) -> Run:
    return load_run(folder)


@lru_cache(32)
def _digest(paths: tuple[Path, ...], _stamps: object) -> str:
    return FileDigest(*paths).sha256
