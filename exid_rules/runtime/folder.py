"""Run folders: written whole or not at all, and read back. docs/runs.md has the format."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError

from exid_rules.core.errors import ExidError, first_line
from exid_rules.core.files import PathLike, naming, read_bytes
from exid_rules.core.limits import MOST_BYTES, MOST_ENTRIES
from exid_rules.core.privacy import without_cells
from exid_rules.runtime.destination import (
    CHECKPOINT,
    MANIFEST,
    METRICS,
    READABLE,
    RULES,
    WEIGHTS,
    check_destination,
    reserved,
    write_folder,
)
from exid_rules.runtime.manifest import Manifest, with_arrays, without_arrays
from exid_rules.runtime.migration import FORMAT_VERSION, migrate
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet, load
from exid_rules.runtime.weights import arrays_of, head_of, policy_from
from exid_rules.semantics.checker import recheck
from exid_rules.semantics.schema import Schema
from exid_rules.syntax.text import Source

FORMAT = "exid-rules"
MOST_RECORD_BYTES, MOST_WEIGHT_BYTES = 100_000_000, 2_000_000_000
_DAMAGE = ValueError, LookupError, TypeError, AttributeError, RecursionError, SafetensorError


@dataclass(frozen=True, repr=False, eq=False)
class Run(Policy):
    """A policy with the record of how it was made."""

    record: Manifest = field(default_factory=Manifest)
    metrics: Sequence[Mapping[str, float]] = ()
    readable: RuleSet | None = None
    """The run's `policy.rules`. Where that is its policy, it is also `learned`."""

    @property
    def summary(self) -> Mapping[str, Any]:
        """What the command that made this run prints with `--json`."""
        return self.record["summary"]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a self-contained folder. One that already holds a run needs `overwrite`."""
        check_destination(path, overwrite=True)
        with reserved(path) as folder, naming(path):
            check_destination(path, overwrite)
            write_folder(folder, files_of(self))


def record_of(policy: object) -> Manifest:
    """Empty for a policy that is no run."""
    return policy.record if isinstance(policy, Run) else {}


def remembered_options(policy: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options for reading a log that were given, over those that a run's was read with."""
    logs = record_of(policy).get("logs")
    stored = logs[-1]["options"] if logs else {}
    # A spelling belongs to a file, and a reward replaces a cost.
    replaced = {"decimal", "dates", "sheet", "encoding", "bad_rows"}
    replaced |= {"reward", "cost"} if given.keys() & {"reward", "cost"} else set()
    return {name: value for name, value in stored.items() if name not in replaced} | dict(given)


def files_of(run: Run) -> dict[str, bytes]:
    files = {
        RULES: run.rules.program.source.text.encode(),
        METRICS: "".join(json.dumps(row) + "\n" for row in run.metrics).encode(),
    }
    if readable := run.learned or run.readable:
        files[READABLE] = readable.program.source.text.encode()
    arrays = arrays_of(run)
    record = without_cells(without_arrays(run.record, arrays))
    if arrays:
        files[WEIGHTS] = safetensors.numpy.save(arrays)
    digests = {name: _digest(name, data) for name, data in files.items()}
    rest = {**record, "declarations": asdict(run.rules.schema), "policy": head_of(run)}
    digests[MANIFEST] = _digest(MANIFEST, _canonical(json.loads(json.dumps(rest))))
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, **rest, "sha256": digests}
    return files | {MANIFEST: json.dumps(manifest, indent=1, allow_nan=False).encode() + b"\n"}


def _canonical(record: object) -> bytes:
    return json.dumps(record, sort_keys=True).encode()


def _digest(name: str, data: bytes) -> str:
    # Version control may change a text file's line ends, which changes nothing that we read.
    return hashlib.sha256(data if name == WEIGHTS else data.replace(b"\r\n", b"\n")).hexdigest()


def load_policy(path: PathLike, *, env: str | None = None) -> Policy:
    """Open a run folder, a compiled folder or a rule file. `env` applies to a rule file."""
    return load_run(path) if Path(path).is_dir() else Policy(load(path, env=env))


def load_run(path: PathLike) -> Run:
    folder = Path(path)
    if not (folder / MANIFEST).exists():
        if (folder / CHECKPOINT).exists():
            raise ExidError(f"{path}: the run is unfinished. `train --resume` goes on with it")
        raise ExidError(f"{path}: this is not a run folder: it has no {MANIFEST}")
    try:
        return _read_run(folder)
    except ExidError:
        raise
    except _DAMAGE as error:
        cause = first_line(error)
        raise ExidError(f"{folder / MANIFEST}: the file is damaged ({cause})") from error


def _read_run(folder: Path) -> Run:
    def read(name: str) -> bytes:
        # A rule file may have grown threefold in UTF-8.
        limits = {RULES: 3 * MOST_BYTES, READABLE: 4 * MOST_BYTES, WEIGHTS: MOST_WEIGHT_BYTES}
        return read_bytes(folder / name, limits.get(name, MOST_RECORD_BYTES))

    def read_checked(name: str) -> bytes:
        if _digest(name, data := read(name)) != digests[name]:
            raise ExidError(
                f"{folder / name}: the file has changed since the run was saved. "
                "Restore it, or train again from your own rule file, with `--overwrite`"
            )
        return data

    record = json.loads(read(MANIFEST))
    if not isinstance(record, dict) or record.pop("format") != FORMAT:
        raise ValueError("not one of ours")
    if (version := record.pop("format_version")) < 1:
        raise ValueError("not one of ours")
    if version > FORMAT_VERSION:
        raise ExidError(
            f"{folder}: the run has format {version}, and this exid-rules reads up to "
            f"{FORMAT_VERSION}. Upgrade exid-rules"
        )
    digests = record.pop("sha256")
    if _digest(MANIFEST, _canonical(record)) != digests[MANIFEST]:
        raise ValueError("it has changed since the run was saved")
    schema = Schema.from_json(record.pop("declarations"))
    if schema.given_size > MOST_ENTRIES:
        raise ValueError(f"it claims over the limit of {MOST_ENTRIES:,} entries in a state")
    migrate(record, version, schema)
    head = record.pop("policy")

    def rules_in(name: str) -> RuleSet:
        program = recheck(Source(read_checked(name).decode(), str(folder / name)), schema)
        reading = replace(program.reading, is_lenient=bool(head["lenient"]))
        return RuleSet(replace(program, reading=reading), verified=True)

    rules = rules_in(RULES)
    readable = rules_in(READABLE) if head["learned"] or READABLE in digests else None
    arrays = safetensors.numpy.load(read_checked(WEIGHTS)) if WEIGHTS in digests else {}
    metrics = [json.loads(line) for line in read_checked(METRICS).splitlines()]
    manifest = with_arrays(record, arrays)
    policy = replace(
        policy_from(rules, head, arrays), learned=readable if head["learned"] else None
    )
    return Run(**vars(policy), record=manifest, metrics=metrics, readable=readable)
