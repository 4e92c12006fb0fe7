"""Trains or refines in a child process, which can be stopped, and whose failure is only its own."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from exid_rules.core.errors import ExidError
from exid_rules.core.files import read_text
from exid_rules.runtime.destination import CHECKPOINT, MANIFEST
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.workspace import FAILURE, Workspace

REFINE = "refine"
# What starts a line of the child's output that is meant for us.
NEWS = "news: "
_GRACE_SECONDS = 3
_MOST_MESSAGE_BYTES = 10_000_000


class Order(BaseModel):
    """All that the child is told."""

    task: str
    """A training method, or `refine`."""
    rules: str
    log: str
    run: str
    piloted: str | None
    """A run to go on from, with its logs and its pilot's record in place of `log`."""
    settings: dict[str, Any]


@dataclass
class Job:
    order: Order
    process: "subprocess.Popen[str]"
    state: Literal["running", "done", "failed", "cancelled"] = "running"
    stages: list[str] = field(default_factory=lambda: ["starting"])
    share: float | None = None
    """Of the last stage, if it can tell."""
    failure: str = ""
    started: float = field(default_factory=time.monotonic)


@dataclass
class Jobs:
    """One job at a time. It belongs to the server, so it outlasts any page."""

    workspace: Workspace
    settings: Mapping[str, Any]
    latest: Job | None = None

    @property
    def running(self) -> Job | None:
        return self.latest if self.latest and self.latest.state == "running" else None

    @property
    def stamp(self) -> object:
        """What changes when a job starts or ends."""
        return self.latest and (self.latest.started, self.latest.state)

    @property
    def failure(self) -> str | None:
        """Why the last training failed, even before a restart."""
        path = self.workspace.path(FAILURE)
        return read_text(path, _MOST_MESSAGE_BYTES) if path.exists() else None

    def start(self, task: str, piloted: str | None = None) -> None:
        workspace = self.workspace
        if self.running:
            raise ExidError("something else is being worked out. Wait for it, or cancel it")
        log = workspace.chosen_log()
        rules, run = RuleFile.chosen_in(workspace).name, workspace.new_run()
        settings = dict(self.settings)
        order = Order(task=task, rules=rules, log=log, run=run, piloted=piloted, settings=settings)
        if task != REFINE:
            workspace.path(FAILURE).unlink(missing_ok=True)
        # -P: a Python file among the user's own must never be imported.
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", order.model_dump_json()]
        process = subprocess.Popen(
            command,
            cwd=workspace.root,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        self.latest = Job(order, process)
        threading.Thread(target=self._follow, args=[self.latest], daemon=True).start()

    def _follow(self, job: Job) -> None:
        last_words, failure = "", ""
        with job.process as process:
            for line in process.stdout or ():
                if not line.startswith(NEWS):
                    last_words = line.strip() or last_words
                elif "failure" in (news := json.loads(line.removeprefix(NEWS))):
                    failure = news["failure"]
                else:
                    if news["stage"] != job.stages[-1]:
                        job.stages.append(news["stage"])
                    job.share = news["share"]
        # What was begun and will never be finished is of no use, and only we have written there.
        folder = self.workspace.path(job.order.run)
        if job.order.task != REFINE and not (folder / MANIFEST).exists():
            with suppress(OSError):
                (folder / CHECKPOINT).unlink(missing_ok=True)
                folder.rmdir()
        if job.state == "cancelled":
            return
        try:
            if process.returncode:
                cause = last_words or "the system ended it, perhaps for lack of memory"
                job.failure = failure or f"it stopped unexpectedly: {cause}"
                if job.order.task != REFINE:
                    self.workspace.write(FAILURE, job.failure)
        finally:
            job.state = "failed" if process.returncode else "done"

    def cancel(self) -> None:
        if job := self.running:
            job.state = "cancelled"
            job.process.terminate()
            # It tidies up first, unless it is deep in a library.
            killing = threading.Timer(_GRACE_SECONDS, job.process.kill)
            killing.daemon = True
            killing.start()
