"""A file's digest, worked out only when asked for: it can cost as much as parsing the file."""

import hashlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path


class FileDigest:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._first_stamp = self._stamp()

    def _stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            if self._path.is_file():
                return (status := self._path.stat()).st_size, status.st_mtime_ns
        return None

    @cached_property
    def sha256(self) -> str:
        """Empty for what is not one plain file, or is no longer the file that was read."""
        with suppress(OSError):
            if self._first_stamp and self._stamp() == self._first_stamp:
                with open(self._path, "rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest()
        return ""
