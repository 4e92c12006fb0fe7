"""Finished cells on disk, one file each, so that an interrupted grid resumes."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from exid_rules.core.errors import ExidError
from exid_rules.core.files import naming, replace_file
from exid_trainer.research.grids.cell import Cell, Result


class Store:
    def __init__(self, folder: Path) -> None:
        self.cells = folder / "cells"
        with naming(folder):
            if folder.exists() and any(folder.iterdir()) and not self.cells.is_dir():
                raise ExidError(f"{folder}: it holds files that no grid wrote. Choose a new folder")
            self.cells.mkdir(parents=True, exist_ok=True)

    def get(self, cell: Cell) -> Result | None:
        """A file that is damaged counts as absent, so its cell is run again."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            result: Result = json.loads((self.cells / f"{cell.key}.json").read_bytes())["result"]
            return result if isinstance(result["return"], float) else None
        return None

    def put(self, cell: Cell, result: Result) -> None:
        record = {"cell": asdict(cell), "result": result}
        replace_file(self.cells / f"{cell.key}.json", json.dumps(record).encode())
