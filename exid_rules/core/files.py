"""Reading users' text files, and writing ours so that a failure loses nothing."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from exid_rules.core.errors import ExidError

PathLike = str | os.PathLike[str]
_PIECE = 1 << 20
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Those in which Windows saves tables. With more to choose from, short files are guessed wrongly.
CODE_PAGES = (
    *(f"cp{number}" for number in (*range(1250, 1257), 874, 932, 949)),
    "gb18030",
)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Turn the system's refusals into errors that name `path`."""
    try:
        yield
    except OSError as error:
        raise ExidError(f"{path}: {error.strerror or error}") from error


class Decoded(NamedTuple):
    text: str
    encoding: str

    @property
    def guess(self) -> str | None:
        """The encoding, if it is a code page. Unicode shows itself, and a code page does not."""
        return None if self.encoding in _UNICODE else self.encoding


def read_text(path: PathLike, most_bytes: int) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file."""
    return decoded(path, read_bytes(path, most_bytes)).text


def read_bytes(path: PathLike, most: int) -> bytes:
    with naming(path), open(path, "rb") as file:
        data = b"".join(islice(iter(lambda: file.read(_PIECE), b""), most // _PIECE + 1))
    if len(data) > most:
        raise ExidError(f"{path}: the file is larger than the limit of {most:,} bytes")
    return data


def decoded(
    path: PathLike, data: bytes, encoding: str | None = None, pages: Sequence[str] = ("cp1252",)
) -> Decoded:
    """Unicode where the bytes show that, and else `encoding`, or the likeliest of the `pages`."""
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=[*_UNICODE, *pages], compat_names=False
    )["encoding"]
    encoding = found if encoding is None or found in _UNICODE else encoding
    if encoding is None or "\0" in (text := data.decode(encoding, "replace")):
        raise ExidError(f"{path}: this is not a text file. Save it as plain text, in UTF-8")
    return Decoded(text, encoding)


def check_new_file(path: Path, overwrite: bool) -> None:
    """Refuse a destination early, before any time is spent on what would go there."""
    with naming(path):
        if path.is_dir() or not path.absolute().parent.is_dir():
            raise ExidError(f"{path}: this must name a file, in a folder that exists")
        if path.exists() and not overwrite:
            raise ExidError(f"{path}: the file is already there. Choose another, or `--overwrite`")


def scratch_beside(path: Path) -> Path:
    """An unused name on the same file system, from which a rename is atomic."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")


def write_durably(path: Path, data: bytes) -> None:
    with open(path, "xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace_file(path: PathLike, data: bytes) -> None:
    """Write a file whole or not at all. A link stays a link, and permissions are kept."""
    with naming(path):
        scratch = scratch_beside(target := Path(path).resolve())
        try:
            write_durably(scratch, data)
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
