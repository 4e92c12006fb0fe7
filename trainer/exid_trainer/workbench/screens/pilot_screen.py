"""Pilot: plan a trial, get its decisions, follow its results, and learn from its record."""

from collections.abc import Callable

from nicegui import ui

from exid_rules.core.errors import ExidError, UnfilledError
from exid_trainer.config.methods import DEFAULT_METHOD
from exid_trainer.pilots.plan import DEFAULT_SHARE, Plan
from exid_trainer.report.page import refresh_report
from exid_trainer.report.progress import Progress
from exid_trainer.workbench import lanes
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.screens.cases_panel import CasesPanel
from exid_trainer.workbench.screens.shell import Screen
from exid_trainer.workbench.screens.widgets import (
    Panel,
    box,
    busy,
    button,
    choice,
    explained,
    markup,
    number_field,
    refusals,
    report_part,
    say,
    text,
    watch,
)


class PilotScreen(Screen):
    path, title = "/pilot", "Pilot"

    def build(self) -> None:
        workspace, title = self.workspace, "Try the policy on a small scale"
        if not self.has_runs(title):
            return
        with box("heading"):
            text(title, "h1")
            self.pilot = pilot = Pilot(workspace, self.run_chooser())
        self.origin_of(pilot.name)
        Panel(workspace, "standing").follow(
            lambda: pilot.stamps, lanes.WATCHING, "", self._standing, self._announce
        )
        self.look = Panel(workspace, "piloting").follow(
            lambda: pilot.stamps,
            lanes.COUNTING,
            "Opening the run",
            lambda: pilot.plan,
            self._steps,
            lambda plan: [plan],
        )

    def _standing(self) -> Progress | None:
        status = self.pilot.status
        return Progress(status) if status and not self.pilot.is_unchecked else None

    @staticmethod
    def _announce(found: Progress | None) -> None:
        """Above the cases, so that nobody hands out more without seeing it."""
        if found and (found.status.stop or found.status.alarms):
            is_good = found.tone == "switch"
            say(f"{found.heading}. The results are below", "good" if is_good else "warning")

    def _steps(self, plan: Plan | None) -> None:
        workspace, pilot = self.workspace, self.pilot
        text("1. Plan", "h2")
        if plan:
            markup(report_part("plan", plan)).classes("briefing")
        else:
            text(
                "The policy decides a share of the cases, drawn by lot, and people decide the rest "
                "as they always have. The plan says how many that takes, and what it may cost."
            )
        # A plan that is changed after a look at the results no longer keeps its promises.
        Panel(workspace, "asking").follow(
            lambda: bool(plan and pilot.has_begun),
            lanes.WATCHING,
            "",
            lambda: plan and pilot.has_begun,
            lambda has_begun: None if has_begun else self._ask_for_plan(plan),
        )
        if plan and plan.affordable:
            text("2. Get the decisions", "h2")
            CasesPanel(workspace, pilot.decisions, pilot.columns_needed(plan), pilot=pilot.name)
        text("3. Follow the results" if plan and plan.affordable else "Or watch it in use", "h2")
        checking, self.failure = Panel(workspace, "checking"), Panel(workspace, "failure")
        watch(
            lambda: (pilot.has_record, workspace.logs()),
            lambda: checking.show(lambda: self._ask_for_log(plan)),
        )
        Panel(workspace, "results").follow(
            lambda: pilot.stamps, lanes.THINKING, "", self._progress, self._draw_progress
        )

    def _ask_for_plan(self, plan: Plan | None) -> None:
        def field(label: str, value: float | None, hint: str) -> ui.number:
            made = number_field(label, value)
            made.props["hint"] = hint
            return made

        share = round(100 * (plan.share if plan else DEFAULT_SHARE), 6)
        gain = plan.gain if plan and plan.gain_from == "given" else None
        cost = plan.worst_cost if plan and plan.cost_from == "given" else None
        with box("fields asked"):
            fields = (
                field("The policy's share (%)", share, "Half is quickest"),
                field("The gain worth finding", gain, "Blank takes it from the verdict"),
                field("The most it may cost, in all", cost, "Blank works out a limit"),
            )

        async def make() -> None:
            share, gain, cost = (each.value for each in fields)

            def work() -> None:
                if not 0 < (share or 0) < 100:
                    raise ExidError("the policy's share must be above 0 and below 100")
                if any(value is not None and value <= 0 for value in (gain, cost)):
                    raise ExidError("a gain or a cost must be above 0, or blank")
                self.pilot.make_plan((share or 0) / 100, gain, cost)

            if await self._succeeds(planning, "Planning", work):
                self.look()

        with box("actions"):
            button("Plan it again" if plan else "Plan the pilot", make, main=not plan)
        planning = Panel(self.workspace, "planning")

    async def _succeeds(self, panel: Panel, doing: str, work: Callable[[], None]) -> bool:
        """The run's own report is kept up with what `work` leaves in its folder."""
        panel.show(lambda: busy(doing))
        try:
            await lanes.MODELLING.run(work)
            await lanes.THINKING.run(refresh_report, self.pilot.run, self.pilot.folder)
        except Exception as error:
            message, is_early = explained(self.workspace, error), isinstance(error, UnfilledError)
            panel.show(lambda: say(message, "plain" if is_early else "error"))
            return False
        panel.wipe()
        return True

    def _ask_for_log(self, plan: Plan | None) -> None:
        pilot = self.pilot
        if pilot.has_record:
            say(
                f"open `{pilot.record}`, in the workbench's folder, in a spreadsheet. Fill in what "
                "was done and what came of it, and save it. It is checked each time that you do"
            )
        if logs := [name for name in self.workspace.logs() if name not in pilot.trained_on]:
            if pilot.has_record:
                logs.append(pilot.record)
            with box("actions"):
                log = choice("A later log", logs, logs[0]).classes("wide")
                button("Check it", lambda: self._check(log.value))
        elif plan and plan.affordable and not pilot.has_record:
            text("The first decisions start a record, in which you fill in what came of each.")
        elif not pilot.has_record:
            text(
                "A later log, added on the Data screen, can be checked "
                "here for signs that something has changed."
            )

    async def _check(self, log: str) -> None:
        await self._succeeds(self.failure, "Checking", lambda: self.pilot.check(log))

    def _progress(self) -> tuple[str, ExidError | None]:
        """The record is checked first, if it has changed. Also gives why that failed."""
        pilot, failure = self.pilot, None
        try:
            if pilot.is_unchecked:
                pilot.check_again()
                refresh_report(pilot.run, pilot.folder)
        except ExidError as error:
            failure = error
        return report_part("progress", Progress(status)) if (
            status := pilot.status
        ) else "", failure

    def _draw_progress(self, found: tuple[str, ExidError | None]) -> None:
        html, failure = found
        if failure:
            is_early = isinstance(failure, UnfilledError)
            say(explained(self.workspace, failure), "plain" if is_early else "error")
        if failure and html:
            say("Out of date: what follows is from an earlier check", "warning")
        markup(html).classes("briefing")
        if html and self.pilot.has_record:
            text("4. Learn from it", "h2")
            text("A new run goes on from this one, with the record added to the log.")
            with box("actions"):
                button("Train on the record", self._train)

    def _train(self) -> None:
        with refusals(self.workspace):
            self.jobs.start(DEFAULT_METHOD, piloted=self.pilot.name)
            ui.navigate.to("/train")
