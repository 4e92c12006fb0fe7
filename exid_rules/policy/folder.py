"""Run folders: written whole or not at all, and read back. docs/runs.md has the format."""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.numpy

from exid_rules.errors import ExidError, listing
from exid_rules.files import PathLike, naming, scratch_beside, write_durably
from exid_rules.language.checker import check_source
from exid_rules.language.schema import Schema
from exid_rules.language.source import Source
from exid_rules.policy.policy import Policy
from exid_rules.policy.weights import arrays_of, head_of, policy_from
from exid_rules.ruleset import RuleSet, load

FORMAT, FORMAT_VERSION = "exid-rules", 1
MANIFEST, RULES, WEIGHTS, METRICS = (
    "manifest.json",
    "rules.rules",
    "weights.safetensors",
    "metrics.jsonl",
)
REPORT = "report.html"
# A file manager leaves these in any folder that it has shown.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True, repr=False, eq=False)
class Run(Policy):
    """A policy with the record of how it was made."""

    record: Mapping[str, Any] = field(default_factory=dict)
    metrics: Sequence[Mapping[str, float]] = ()

    @property
    def summary(self) -> Mapping[str, Any]:
        """What the command that made this run prints with `--json`."""
        summary: Mapping[str, Any] = self.record["summary"]
        return summary

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a self-contained folder. One that already holds a run needs `overwrite`."""
        check_destination(path, overwrite)
        files = {
            RULES: self.rules.program.source.text.encode(),
            METRICS: "".join(json.dumps(row) + "\n" for row in self.metrics).encode(),
        }
        if arrays := arrays_of(self):
            files[WEIGHTS] = safetensors.numpy.save(arrays)
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            **self.record,
            "declarations": asdict(self.rules.schema),
            "policy": head_of(self),
            "sha256": {name: _digest(name, data) for name, data in files.items()},
        }
        files[MANIFEST] = json.dumps(manifest, indent=1, allow_nan=False).encode() + b"\n"
        with naming(path):
            _write_folder(Path(path).resolve(), files)


def _digest(name: str, data: bytes) -> str:
    # Version control may change a text file's line ends, which changes nothing that we read.
    return hashlib.sha256(data if name == WEIGHTS else data.replace(b"\r\n", b"\n")).hexdigest()


def check_destination(path: PathLike, overwrite: bool) -> None:
    """Refuse a destination early, before any time is spent on what would go there."""
    folder = Path(path)
    with naming(path):
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        if not nearest.is_dir():
            raise ExidError(f"{nearest}: this is a file, and a run needs a folder")
        if folder.resolve() == Path.cwd():
            raise ExidError(f"{path}: a run needs a folder of its own, such as `run`")
        held = {child.name for child in folder.iterdir()} - _LITTER if nearest == folder else set()
    ours = {MANIFEST, RULES, WEIGHTS, METRICS, REPORT} if {MANIFEST, RULES} <= held else set()
    if foreign := sorted(held - ours):
        raise ExidError(
            f"{path}: the folder holds {listing(foreign, most=3)}, which no run wrote. "
            "Choose a new or empty folder"
        )
    if held and not overwrite:
        raise ExidError(f"{path}: a run is already there. Choose another folder, or `--overwrite`")


def _write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    fresh, old = scratch_beside(folder), scratch_beside(folder)
    fresh.mkdir(parents=True)
    try:
        for name, data in files.items():
            write_durably(fresh / name, data)
        if folder.exists():
            folder.rename(old)
        fresh.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        for scratch in fresh, old:
            shutil.rmtree(scratch, ignore_errors=True)


def load_policy(path: PathLike, *, env: str | None = None) -> Policy:
    """Open a run folder, a compiled folder or a rule file. `env` applies to a rule file."""
    return load_run(path) if Path(path).is_dir() else Policy(load(path, env=env))


def load_run(path: PathLike) -> Run:
    folder = Path(path)
    if not (folder / MANIFEST).exists():
        raise ExidError(f"{path}: this is not a run folder: it has no {MANIFEST}")
    try:
        return _read_run(folder)
    except ExidError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ExidError(f"{folder / MANIFEST}: the file is damaged ({error!r})") from error


def _read_run(folder: Path) -> Run:
    def read(name: str) -> bytes:
        with naming(folder / name):
            return (folder / name).read_bytes()

    def read_checked(name: str) -> bytes:
        if _digest(name, data := read(name)) != digests[name]:
            raise ExidError(
                f"{folder / name}: the file has changed since the run was saved. "
                "Restore it; to change the rules, edit your own file and train again"
            )
        return data

    record = json.loads(read(MANIFEST))
    if record.pop("format") != FORMAT or (version := record.pop("format_version")) < 1:
        raise ValueError("not one of ours")
    if version > FORMAT_VERSION:
        raise ExidError(
            f"{folder}: the run has format {version}, and this exid-rules reads up to "
            f"{FORMAT_VERSION}. Upgrade exid-rules"
        )
    digests, head = record.pop("sha256"), record.pop("policy")
    schema = Schema.from_json(record.pop("declarations"))
    source = Source(read_checked(RULES).decode(), str(folder / RULES))
    rules = RuleSet(check_source(source, resolved=schema), verified=True)
    arrays = safetensors.numpy.load(read_checked(WEIGHTS)) if WEIGHTS in digests else {}
    metrics = [json.loads(line) for line in read_checked(METRICS).splitlines()]
    return Run(**vars(policy_from(rules, head, arrays)), record=record, metrics=metrics)
