"""Train: start a run, follow or cancel it, and compare it with the earlier ones."""

import difflib
from datetime import datetime

from nicegui import ui

from exid_rules.core.errors import ExidError
from exid_rules.runtime.destination import MANIFEST
from exid_trainer.config.methods import DEFAULT_METHOD
from exid_trainer.evaluation import wording
from exid_trainer.report.briefing import Briefing, section
from exid_trainer.report.outcome import Outcome
from exid_trainer.workbench import lanes
from exid_trainer.workbench.jobs import REFINE
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.screens.job_panel import follow
from exid_trainer.workbench.screens.shell import Screen, address
from exid_trainer.workbench.screens.widgets import (
    Panel,
    box,
    button,
    choice,
    explained,
    markup,
    notice,
    refusals,
    say,
    text,
)
from exid_trainer.workbench.workspace import run_label

_METHODS = {
    DEFAULT_METHOD: "Find the best policy (recommended)",
    "rules": "Judge my rules as they are",
    "exid": "Follow my rules unless the log knows better",
    "cql": "Learn from the log alone, within my limits",
}
_MOST_RUNS, _MOST_CHANGED_LINES = 30, 12


class TrainScreen(Screen):
    path, title = "/train", "Train"

    def build(self) -> None:
        text("Learn a policy from your rules and the log", "h1")
        self.control, self.runs = Panel(self.workspace, "control"), Panel(self.workspace, "runs")
        self.control.show(self._control)
        self.soon(self._load_runs)

    def _control(self) -> None:
        workspace, jobs = self.workspace, self.jobs
        if job := jobs.running:
            follow(jobs, job, self._ended)
            return
        if not (workspace.log and workspace.rules):
            self.needs("Training needs a log and a rule file.", "Go to the data", "/")
            return
        job = jobs.latest if jobs.latest and jobs.latest.order.task != REFINE else None
        if failure := jobs.failure:
            with notice(f"the last training failed. {failure}", "error"):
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
        try:
            RuleFile.chosen_in(workspace).compiled()
        except ExidError as error:
            with notice(explained(workspace, error), "error"):
                button("Go to the rules", main=True, to="/rules")
            return
        with box("actions"):
            method = choice("What to do", _METHODS, DEFAULT_METHOD, lambda _: None).classes("wide")
            button(
                "Train", lambda: self._start(method.value), main=not (job and job.state == "done")
            )

    def _start(self, method: str) -> None:
        with refusals(self.workspace):
            self.jobs.start(method)
        self.control.show(self._control)

    def _ended(self) -> None:
        self.control.show(self._control)
        with self.runs:
            self.soon(self._load_runs)

    async def _load_runs(self) -> None:
        def work() -> dict[str, Briefing | str]:
            found: dict[str, Briefing | str] = {}
            for name in self.workspace.runs()[:_MOST_RUNS]:
                try:
                    if "data" in (pilot := Pilot(self.workspace, name)).run.record:
                        found[name] = pilot.briefing()
                except ExidError as error:
                    found[name] = explained(self.workspace, error)
            return found

        await self.runs.load(lanes.COUNTING, "Opening the runs", work, self._compare)

    def _compare(self, found: dict[str, Briefing | str]) -> None:
        briefs = {name: each for name, each in found.items() if isinstance(each, Briefing)}
        if briefs:
            text("Your runs", "h2")
            with box("briefing"), box(tag="table"):
                with box(tag="thead"), box(tag="tr"):
                    for heading in "Run", "Policy", "Recommendation", "Gain (90% interval)":
                        text(heading, "th", "text")
                with box(tag="tbody"):
                    earlier = [*list(briefs.values())[1:], None]
                    for (name, brief), before in zip(briefs.items(), earlier, strict=True):
                        self._row(name, brief, before, list(briefs.values()))
            if len({brief.goal for brief in briefs.values()}) > 1:
                say("these runs have different goals, so not all of their gains compare", "warning")
        for message in (each for each in found.values() if isinstance(each, str)):
            say(message, "warning")

    def _row(
        self, name: str, brief: Briefing, before: Briefing | None, every: list[Briefing]
    ) -> None:
        outcome, piloted = _latest(brief), brief.progress and brief.progress.outcome
        with box(outcome.recommendation if outcome else "", "tr"):
            with box("text run", "td"):
                ui.link(run_label(name), address("/decide", run=name)).classes("strong")
                made = datetime.fromtimestamp(
                    self.workspace.path(f"{name}/{MANIFEST}").stat().st_mtime
                )
                text(f"{made:%d %b, %H:%M}", "div", "note")
            with box("text", "td"):
                text(brief.method, "div")
                text(" and ".join([brief.title, *brief.trained_on]), "div", "note")
                if before:
                    _edits(
                        before.run.rules.program.source.text, brief.run.rules.program.source.text
                    )
            with box("text", "td"):
                text(f"{outcome.sign} {outcome.word}" if outcome else "not judged", "div", "advice")
                if piloted:
                    ui.link("from its pilot", address("/pilot", run=name)).classes("note")
            with box("text gains", "td"):
                if outcome and outcome.gain:
                    value, low, high = (wording.number(each, "+") for each in outcome.gain)
                    text(f"{value} ({low} to {high})", "div")
                    alike = [o for b in every if (o := _latest(b)) and b.goal == brief.goal]
                    markup(section("interval", outcome.places(*alike)))
                    if brief.run.record.get("earlier_logs") and not piloted:
                        text(f"over {outcome.against}", "div", "note")
                elif outcome:
                    text("too early to tell" if piloted else "this log cannot tell", "span")


def _latest(brief: Briefing) -> Outcome | None:
    return (brief.progress and brief.progress.outcome) or brief.outcome


def _edits(old: str, new: str) -> None:
    """What changed in the rules since the run before."""
    lines = list(difflib.unified_diff(old.split("\n"), new.split("\n"), n=0, lineterm=""))[2:]
    if changed := [
        f"{line[0]} {line[1:]}" for line in lines if line[0] != "@" and line[1:].strip()
    ]:
        more = ["…"] if len(changed) > _MOST_CHANGED_LINES else []
        text("\n".join(changed[:_MOST_CHANGED_LINES] + more), "pre", "edits")
