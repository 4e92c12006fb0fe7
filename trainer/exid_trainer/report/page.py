"""`report_page`: a run's briefing as one file."""

import hashlib
from pathlib import Path

from exid_rules.core.errors import listing
from exid_rules.core.files import replace_file
from exid_rules.logs.log import Log
from exid_rules.runtime.destination import REPORT
from exid_rules.runtime.folder import Run
from exid_trainer.pilots.plan import Plan, Status, load_plan, load_status
from exid_trainer.report.briefing import Briefing, templates
from exid_trainer.report.round_page import rounds_page


def report_page(
    run: Run,
    log: Log | None = None,
    *,
    plan: Plan | None = None,
    status: Status | None = None,
    name: str | None = None,
    warning: str | None = None,
) -> str:
    """The page, from what the run holds. With `log`, the verdict and the counts are that log's.

    `warning` stands above all else.
    """
    if not isinstance(run, Run):
        raise TypeError("`run` is what `train` returns, or `load_policy` for a run folder")
    if "rounds" in run.summary and log is None:
        return rounds_page(run)
    brief = Briefing.of(run, log, plan, status, name)
    return (
        templates()
        .get_template("page.html")
        .render(brief=brief, digests=digests(run), warning=warning)
    )


def digests(run: Run) -> str:
    """The files that it was trained on, each with the start of its SHA-256."""
    text = run.rules.program.source.text.encode()
    named = [(run.record.get("rules_name", "rules"), hashlib.sha256(text).hexdigest())]
    named += [(seen["name"], seen["sha256"]) for seen in run.record.get("logs", ())]
    return listing(name + (f" ({digest[:7]})" if digest else "") for name, digest in named)


def origin(run: Run, name: str) -> str:
    trained = f", trained on {run.record['date']}" if "date" in run.record else ""
    return f"{name}{trained}, from {digests(run)}."


def folder_page(run: Run, folder: Path, log: Log | None = None) -> str:
    """With the pilot that the run's folder tells of."""
    return report_page(
        run, log, plan=load_plan(folder), status=load_status(folder), name=folder.resolve().name
    )


def refresh_report(run: Run, folder: Path) -> None:
    """A page must not go on saying "switch" once a pilot has said otherwise."""
    if "data" in run.record:
        replace_file(folder / REPORT, folder_page(run, folder).encode())
