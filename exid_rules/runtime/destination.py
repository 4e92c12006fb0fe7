"""The files of a run folder, who may write there, and how one is put in place whole."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from exid_rules.core.errors import ExidError, listing
from exid_rules.core.files import PathLike, naming, write_durably

MANIFEST, RULES, WEIGHTS = "manifest.json", "rules.rules", "weights.safetensors"
METRICS, REPORT, CHECKPOINT = "metrics.jsonl", "report.html", "checkpoint.safetensors"
READABLE, PLAN, PROGRESS = "policy.rules", "pilot.json", "monitor.json"
BEGUN = "pilot.begun"
# What a file manager leaves in any folder that it has shown, and what a killed write leaves.
_LITTER = (
    ".DS_Store",
    "Thumbs.db",
    "desktop.ini",
    *(f".{name}.*.tmp" for name in (CHECKPOINT, REPORT, PLAN, PROGRESS)),
)


def check_destination(path: PathLike, overwrite: bool) -> None:
    """Refuse a destination early, before any time is spent on what would go there."""
    folder = Path(path)
    with naming(path):
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not nearest.is_dir():
            raise ExidError(f"{nearest}: this is a file, and a run needs a folder")
        if folder.resolve() == Path.cwd():
            raise ExidError(f"{path}: a run needs a folder of its own, such as `run`")
        names = [child.name for child in folder.iterdir()] if nearest == folder else []
    held = {name for name in names if not any(fnmatch(name, litter) for litter in _LITTER)}
    whole = {MANIFEST, RULES, READABLE, WEIGHTS, METRICS, REPORT, PLAN, PROGRESS, BEGUN}
    ours = whole if {MANIFEST, RULES} <= held else set()
    if foreign := sorted(held - ours - {CHECKPOINT}):
        raise ExidError(
            f"{path}: the folder holds {listing(foreign, most=3)}, which no whole run explains. "
            "Choose a new or empty folder"
        )
    if CHECKPOINT in held and not overwrite:
        raise ExidError(
            f"{path}: an unfinished run is there. Go on with `train --resume`, or start again "
            "with `--overwrite`"
        )
    if held and not overwrite:
        raise ExidError(f"{path}: a run is already there. Choose another folder, or `--overwrite`")


def _beside(folder: Path, purpose: str) -> Path:
    return folder.with_name(f".{folder.name}.exid-{purpose}")


@contextmanager
def reserved(path: PathLike) -> Iterator[Path]:
    """The folder, for this process alone. The system frees the lock of one that is killed."""
    from filelock import FileLock, Timeout

    with naming(path):
        lock = FileLock(_beside(folder := Path(path).resolve(), "lock"), timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise ExidError(f"{path}: another run is writing to this folder") from None
    try:
        with naming(path):
            _tidy_up(folder)
        yield folder
    finally:
        # Safe while it is held: filelock does not take a lock on a file that has been removed.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """`folder` must be `reserved`."""
    fresh = _beside(folder, "new")
    try:
        fresh.mkdir()
        for name, data in files.items():
            write_durably(fresh / name, data)
        if folder.exists():
            folder.rename(_beside(folder, "old"))
        fresh.rename(folder)
    finally:
        _tidy_up(folder)


def _tidy_up(folder: Path) -> None:
    """Undoes a swap that was stopped half way."""
    if (old := _beside(folder, "old")).exists() and not folder.exists():
        old.rename(folder)
    for scratch in old, _beside(folder, "new"):
        shutil.rmtree(scratch, ignore_errors=True)
