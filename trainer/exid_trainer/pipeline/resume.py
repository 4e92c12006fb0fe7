"""Trains into a run folder, which holds a checkpoint until the run takes its place."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from exid_rules.core.errors import ExidError, listing
from exid_rules.core.files import naming
from exid_rules.runtime.destination import (
    CHECKPOINT,
    MANIFEST,
    REPORT,
    check_destination,
    reserved,
    write_folder,
)
from exid_rules.runtime.folder import Run, files_of, load_run
from exid_rules.runtime.manifest import Manifest
from exid_trainer.nn.checkpoints import Checkpoints
from exid_trainer.nn.context import Progress
from exid_trainer.nn.loop import Diverged
from exid_trainer.report.page import report_page

_OTHERS = {
    "rules": "other rules",
    "logs": "another log, or other flags for reading it",
    "simulator": "another simulator",
    "teacher": "another teacher",
    "earlier": "another `--from`",
}


class Job(Protocol):
    @property
    def head(self) -> Manifest: ...
    def run(self, progress: Progress | None, checkpoints: Checkpoints) -> Run: ...


def train_into(
    path: Path, training: Job, progress: Progress, *, overwrite: bool, resume: bool
) -> Run:
    with reserved(path) as folder:
        check_destination(path, overwrite or resume)
        checkpoints = Checkpoints(file := path / CHECKPOINT, training.head)
        if resume and file.exists():
            checkpoints = Checkpoints.read(file)
            _check_same(path, checkpoints.head, training.head)
        elif resume and (path / MANIFEST).exists() and not overwrite:
            _check_same(path, (run := load_run(path)).record, training.head)
            return run
        try:
            run = training.run(progress, checkpoints)
        except Diverged:
            with suppress(OSError):
                file.unlink()
                folder.rmdir()
            raise
        files = files_of(run) | {REPORT: report_page(run, name=folder.name).encode()}
        check_destination(path, overwrite=True)
        with naming(path):
            write_folder(folder, files)
        return run


def _check_same(path: Path, started: Mapping[str, Any], head: Mapping[str, Any]) -> None:
    def flags(record: Mapping[str, Any]) -> dict[str, Any]:
        given = {name: record.get(name) for name in ("method", "preset", "seed")}
        return dict(json.loads(json.dumps(given | record.get("settings", {}))))

    old, inputs = flags(started), started.get("inputs_sha256", {})
    changes = [
        text for key, text in _OTHERS.items() if inputs.get(key) != head["inputs_sha256"].get(key)
    ]
    changes += [
        f"`--{name.replace('_', '-')} {old.get(name)}`"
        for name, value in flags(head).items()
        if old.get(name) != value
    ]
    if started.get("versions") != head["versions"]:
        changes.append(f"other versions of the packages, {started.get('versions')}")
    if changes:
        raise ExidError(
            f"{path}: this run was started with {listing(changes, most=3)}. Resume it with what "
            "it was given then, or start again with `--overwrite` in place of `--resume`"
        )
