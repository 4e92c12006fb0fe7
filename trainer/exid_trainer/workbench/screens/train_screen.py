"""Train: start a run, follow or cancel it, and compare it with the earlier ones."""

from typing import NamedTuple

from nicegui import ui

from exid_rules.core.errors import ExidError
from exid_trainer.config.methods import DEFAULT_METHOD
from exid_trainer.evaluation import wording
from exid_trainer.report.briefing import Briefing, section
from exid_trainer.report.outcome import Outcome
from exid_trainer.report.page import digests
from exid_trainer.workbench import lanes
from exid_trainer.workbench.jobs import REFINE
from exid_trainer.workbench.marks import transitions_in
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.provenance import goal_and_log_of
from exid_trainer.workbench.questions import looked_at
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.screens.job_panel import follow
from exid_trainer.workbench.screens.shell import Screen, address
from exid_trainer.workbench.screens.widgets import (
    Panel,
    box,
    button,
    choice,
    difference,
    explained,
    markup,
    notice,
    refusals,
    say,
    text,
)
from exid_trainer.workbench.workspace import FAILURE, run_label

_METHODS = {
    DEFAULT_METHOD: "Find the best policy (recommended)",
    "rules": "Judge my rules as they are",
    "exid": "Follow my rules unless the log knows better",
    "cql": "Learn from the log alone, within my limits",
}
_MOST_RUNS, _MOST_CHANGED_LINES = 30, 12
_EARLIER = {"Go to the data": "/", "Go to the questions": "/questions", "Go to the rules": "/rules"}
_UNSAID = (
    "you have not said what the people deciding looked at. Unless the log shows it, the answer can "
    "then be “pilot first” at best"
)


class _Row(NamedTuple):
    name: str
    brief: Briefing
    warning: str | None
    goal: object

    @property
    def is_piloted(self) -> bool:
        return bool(self.brief.progress and self.brief.progress.outcome)

    @property
    def outcome(self) -> Outcome | None:
        return (self.brief.progress and self.brief.progress.outcome) or self.brief.outcome

    @property
    def period(self) -> str:
        progress = self.brief.progress
        return progress.status.per if progress and self.is_piloted else self.brief.period

    @property
    def scale(self) -> object:
        """Gains compare only if all of this is the same."""
        return self.goal, self.period, self.outcome and self.outcome.against


class TrainScreen(Screen):
    path, title = "/train", "Train"

    def build(self) -> None:
        text("Learn a policy from your rules and the log", "h1")
        self.control, self.runs = Panel(self.workspace, "control"), Panel(self.workspace, "runs")
        workspace, jobs = self.workspace, self.jobs
        self.look = self.control.follow(
            lambda: (workspace.stamps(FAILURE), jobs.stamp),
            lanes.COUNTING,
            "Reading the log",
            self._obstacle,
            self._control,
        )
        self.runs.follow(
            lambda: [Pilot(workspace, name).stamps for name in workspace.runs()[:_MOST_RUNS]],
            lanes.COUNTING,
            "Opening the runs",
            self._rows,
            self._compare,
        )

    def _obstacle(self) -> str | None:
        """Why training would fail at once."""
        if self.jobs.running or not ((log := self.workspace.log) and self.workspace.rules):
            return None
        try:
            transitions_in(self.workspace, log, RuleFile.chosen_in(self.workspace).compiled())
        except ExidError as error:
            return explained(self.workspace, error)
        return None

    def _control(self, obstacle: str | None) -> None:
        workspace, jobs = self.workspace, self.jobs
        if job := jobs.running:
            follow(jobs, job)
            return
        if not (workspace.log and workspace.rules):
            self.needs("Training needs a log and a rule file.", "Go to the data", "/")
            return
        job = jobs.latest if jobs.latest and jobs.latest.order.task != REFINE else None
        if failure := jobs.failure:
            with notice(
                f"the last training failed, with the files as they were then:\n{failure}", "error"
            ):
                button("Go to the data", to="/")
                button("Go to the rules", to="/rules")
        elif job and job.state == "cancelled":
            say("training was cancelled. The earlier runs are as they were")
        elif job:
            with notice(f"{run_label(job.order.run)} is ready", "good"):
                button(
                    "See the recommendation", main=True, to=address("/decide", run=job.order.run)
                )
        text(
            f"It tries several policies made from {workspace.rules} and {workspace.log}, and "
            "compares the best with today's practice. That takes a few minutes, and changes "
            "neither file."
        )
        if obstacle:
            with notice(obstacle, "error"):
                for label, path in _EARLIER.items():
                    button(label, to=path)
            return
        if looked_at(RuleFile.chosen_in(workspace).lines()) is None:
            with notice(_UNSAID, "warning"):
                button("Go to the questions", to="/questions")
        with box("actions"):
            method = choice("What to do", _METHODS, DEFAULT_METHOD).classes("wide")
            button(
                "Train", lambda: self._start(method.value), main=not (job and job.state == "done")
            )

    def _start(self, method: str) -> None:
        with refusals(self.workspace):
            self.jobs.start(method)
        self.look()

    def _rows(self) -> list[_Row | str]:
        found: list[_Row | str] = []
        for name in self.workspace.runs()[:_MOST_RUNS]:
            try:
                if "data" in (pilot := Pilot(self.workspace, name)).run.record:
                    found.append(
                        _Row(name, pilot.briefing(), pilot.warning(), goal_and_log_of(pilot.run))
                    )
            except ExidError as error:
                found.append(explained(self.workspace, error))
        return found

    def _compare(self, found: list[_Row | str]) -> None:
        if rows := [each for each in found if isinstance(each, _Row)]:
            text("Your runs", "h2")
            if len({row.scale for row in rows}) > 1:
                say(
                    "gains compare only within one table. The goal, the log or the period differs "
                    "between them"
                )
        earlier = dict(zip((row.name for row in rows), rows[1:], strict=False))
        for scale in dict.fromkeys(row.scale for row in rows):
            alike = [row for row in rows if row.scale == scale]
            text(f"Gains in {alike[0].brief.goal}, per {alike[0].period}", "h3")
            with box("briefing"), box("stacked", "table"):
                with box(tag="thead"), box(tag="tr"):
                    for heading in "Run", "Policy", "Recommendation", "Gain (90% interval)":
                        text(heading, "th", "text")
                with box(tag="tbody"):
                    for row in alike:
                        _draw(row, earlier.get(row.name), alike)
        for message in (each for each in found if isinstance(each, str)):
            say(message, "warning")


def _draw(row: _Row, before: _Row | None, alike: list[_Row]) -> None:
    brief, outcome = row.brief, row.outcome
    with box(outcome.recommendation if outcome else "", "tr"):
        with box("text run", "td"):
            ui.link(run_label(row.name), address("/decide", run=row.name)).classes("strong")
            text(brief.run.record.get("date", ""), "div", "note")
        with box("text", "td"):
            text(brief.method, "div")
            text(digests(brief.run), "div", "note")
            if row.warning:
                text(row.warning, "div", "warning")
            if before:
                old, new = (each.run.rules.program.source.text for each in (before.brief, brief))
                difference(old, new, _MOST_CHANGED_LINES)
        with box("text", "td"):
            text(f"{outcome.sign} {outcome.word}" if outcome else "not judged", "div", "tone")
            if row.is_piloted:
                ui.link("from its pilot", address("/pilot", run=row.name)).classes("note")
        with box("text gains", "td"):
            if outcome and outcome.gain:
                value, low, high = (wording.number(each, "+") for each in outcome.gain)
                text(f"{value} ({low} to {high})", "div")
                markup(
                    section("interval", outcome.places(*filter(None, (r.outcome for r in alike))))
                )
                if brief.run.record.get("earlier_logs") and not row.is_piloted:
                    text(f"over {outcome.against}", "div", "note")
            elif outcome:
                text("too early to tell" if row.is_piloted else "this log cannot tell", "span")
