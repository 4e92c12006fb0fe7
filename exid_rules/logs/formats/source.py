"""Where a log comes from: a file, a Minari dataset or a data frame. Also the table of formats."""

import gzip
import os
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from exid_rules.core.errors import ExidError
from exid_rules.core.files import CODE_PAGES, decoded, naming
from exid_rules.logs.formats.sizes import MOST_BYTES, check_size

if TYPE_CHECKING:
    from exid_rules.logs.formats.raw_table import Table

# By ending, a module of `formats/`, imported when used. Any other file is a delimited table.
TABLE_FORMATS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "workbook"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json_lines"),
}
ARRAY_FORMATS = {".npz": "npz", ".h5": "hdf5", ".hdf5": "hdf5"}
IN_MEMORY, LEDGER = "memory", ".ledger"
# By folded name, the columns whose text need not be kept if it is all `int` or all `float`.
Numbers = Mapping[str, type]
# An observation may be a mapping or a tuple of arrays, as in Gymnasium.
Arrays = Mapping[str, Any]
_GZIP_MARK, _PIECE = b"\x1f\x8b", 1 << 24


@dataclass(frozen=True)
class Source:
    name: str
    format: str
    path: Path = Path()
    frame: Any = None
    sheet: str | None = None
    encoding: str | None = None
    loaded: Arrays = field(default_factory=dict)
    """Arrays that are already in memory, and stand for the file's."""
    results: "tuple[Source, ...]" = ()
    """Further files that tell of the same pilot's decisions."""

    @classmethod
    def of(cls, given: Any, sheet: str | None = None, encoding: str | None = None) -> "Source":
        if isinstance(given, Source):
            return given
        if hasattr(type(given), "columns") or hasattr(given, "keys"):
            return cls("<frame>", "frame", frame=given)
        if not isinstance(given, str | os.PathLike):
            raise TypeError("a log is a path, a Minari id, or a pandas, Polars or Arrow table")
        path = Path(given)
        store = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari/datasets")
        with naming(path):
            if path.is_dir() or (not path.exists() and (store / path / "data").is_dir()):
                return cls(str(path), "minari", path if path.exists() else store / path)
        ending = Path(path.name.lower().removesuffix(".gz")).suffix
        format = (TABLE_FORMATS | ARRAY_FORMATS | {LEDGER: "ledger"}).get(ending, "delimited")
        return cls(str(path), format, path, sheet=sheet, encoding=encoding)

    @property
    def holds_arrays(self) -> bool:
        return self.format in {*ARRAY_FORMATS.values(), "minari", IN_MEMORY}

    def table(self, wanted: Collection[str], numbers: Numbers | None = None) -> "Table":
        """`wanted` names help to find the header."""
        if self.format == "joined":
            return self.frame
        table: Table = self._module().read_table(self, wanted, numbers or {})
        return table

    def arrays(self, wanted: Collection[str]) -> Arrays:
        """By D4RL's keys. One that is there but not wanted may be None."""
        if self.format == IN_MEMORY:
            return self.loaded
        unread = [key for key in wanted if key not in self.loaded]
        return {**self._module().read_arrays(self, unread), **self.loaded}

    def _module(self) -> Any:
        return import_module(f"exid_rules.logs.formats.{self.format}")

    def contents(self) -> bytes:
        """Unpacked, if it is gzipped."""
        with naming(self.name), open(self.path, "rb") as file:
            check_size(self.name, size := os.fstat(file.fileno()).st_size, MOST_BYTES, "bytes")
            if not file.peek(2).startswith(_GZIP_MARK):
                data = file.read(size or MOST_BYTES + 1)
                check_size(self.name, len(data), MOST_BYTES, "bytes")
                return data
            try:
                # Measured before any is kept, so that a refusal takes no memory.
                with gzip.open(file) as packed:
                    while packed.read(_PIECE):
                        check_size(self.name, packed.tell(), MOST_BYTES, "bytes")
                    packed.seek(0)
                    return packed.read()
            except (EOFError, zlib.error) as error:
                raise ExidError(f"{self.name}: not a whole gzip file: {error}") from error

    def text(self) -> tuple[str, str | None]:
        """With the code page, if one was guessed."""
        found = decoded(self.name, self.contents(), self.encoding, CODE_PAGES)
        if not (text := found.text.removeprefix("\ufeff")) or text.isspace():
            raise ExidError(f"{self.name}: the file is empty")
        return text, None if self.encoding else found.guess
