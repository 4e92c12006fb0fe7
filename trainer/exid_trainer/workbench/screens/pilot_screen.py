"""Pilot: plan a trial, get its decisions, follow its results, and learn from its record."""

from collections.abc import Callable

from nicegui import ui

from exid_rules.core.errors import ExidError, UnfilledError, listing
from exid_trainer.config.methods import DEFAULT_METHOD
from exid_trainer.pilots.plan import DEFAULT_SHARE, Plan
from exid_trainer.report.briefing import section, sentence
from exid_trainer.report.page import refresh_report
from exid_trainer.report.progress import Progress
from exid_trainer.workbench import lanes
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.screens.shell import Screen, address
from exid_trainer.workbench.screens.widgets import (
    Drop,
    Panel,
    box,
    busy,
    button,
    choice,
    explained,
    grid,
    markup,
    refusals,
    say,
    text,
)
from exid_trainer.workbench.workspace import LOG_ENDINGS

_WATCH_SECONDS, _MOST_SHOWN = 1, 2000


class PilotScreen(Screen):
    path, title = "/pilot", "Pilot"

    def build(self) -> None:
        workspace = self.workspace
        with box("heading"):
            text("Try the policy on a small scale", "h1")
            name = self.run_chooser() if workspace.runs() else None
        if name is None:
            self.needs("Nothing has been trained yet.", "Go to training", "/train")
            return
        self.pilot = Pilot(workspace, name)
        self.body = Panel(workspace, "piloting")
        self.soon(self._load)

    async def _load(self) -> None:
        def work() -> Plan | None:
            return self.pilot.plan

        await self.body.load(lanes.COUNTING, "Opening the run", work, self._steps)

    def _steps(self, plan: Plan | None) -> None:
        self.decisions: Panel | None = None
        text("1. Plan", "h2")
        if plan:
            markup(section("plan", plan)).classes("briefing")
        else:
            text(
                "The policy decides a share of the cases, drawn by lot, and people decide the rest "
                "as they always have. The plan says how many that takes, and what it may cost."
            )
        # A plan that is changed after a look at the results no longer keeps its promises.
        self.asking = Panel(self.workspace, "asking")
        if not (plan and self.pilot.has_begun):
            self.asking.show(lambda: self._ask_for_plan(plan))
        if plan and plan.affordable:
            self._ask_for_cases(plan)
        text("3. Follow the results" if plan and plan.affordable else "Or watch it in use", "h2")
        self.checking, self.progress = (Panel(self.workspace, x) for x in ("checking", "results"))
        self.checking.show(self._ask_for_log)
        self.seen = object()
        self.soon(self._show_progress)
        ui.timer(_WATCH_SECONDS, self._watch)

    def _ask_for_plan(self, plan: Plan | None) -> None:
        def field(label: str, value: float | None, hint: str) -> ui.number:
            made = ui.number(label, value=value).props("outlined dense stack-label step=any")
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
                await self._load()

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

    def _ask_for_cases(self, plan: Plan) -> None:
        text("2. Get the decisions", "h2")
        columns = listing(f"`{name}`" for name in self.pilot.columns_needed(plan))
        words = f"whenever there is something to decide, give a file with the columns {columns}"
        markup(sentence(words), "p")
        to = address("/cases", run=self.pilot.name) + "&"
        drop = Drop("Drop the new cases here.", to, LOG_ENDINGS)
        remarks = Panel(self.workspace, "remarks")
        self.decisions = Panel(self.workspace, "decisions")

        def added(warnings: str) -> None:
            remarks.show(lambda: say(warnings, "warning") if warnings else None)
            self.asking.wipe()
            self.checking.show(self._ask_for_log)

        drop.on("added", lambda e: added(e.args))
        drop.on("refused", lambda e: remarks.show(lambda: say(e.args, "error")))

    def _list_decisions(self, columns: dict[str, list[str]]) -> None:
        rows = [*zip(*columns.values(), strict=True)]
        text("The latest cases", "h3")
        text("Where the arm is “usual”, decide as you always have.", classes="note")
        grid([*columns], rows[:_MOST_SHOWN])
        with box("actions"):
            button("Download them all", to=address("/decisions", run=self.pilot.name))

    def _ask_for_log(self) -> None:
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
                log = choice("A later log", logs, logs[0], lambda _: None).classes("wide")
                button("Check it", lambda: self._check(log.value))
        elif not pilot.has_record:
            text(
                "A later log, added on the Data screen, can be checked "
                "here for signs that something has changed."
            )
        self.failure = Panel(self.workspace, "failure")

    async def _watch(self) -> None:
        pilot = self.pilot
        if not pilot.has_record or self.seen == (now := pilot.stamps):
            return
        self.seen = now
        if self.decisions:
            await self.decisions.load(
                lanes.COUNTING, "", pilot.latest_decisions, self._list_decisions
            )
        if pilot.is_record_unchecked:
            await self._check(pilot.record)
        else:
            await self._show_progress()

    async def _check(self, log: str) -> None:
        if await self._succeeds(self.failure, "Checking", lambda: self.pilot.check(log)):
            await self._show_progress()

    async def _show_progress(self) -> None:
        def work() -> str:
            return section("progress", Progress(status)) if (status := self.pilot.status) else ""

        def draw(html: str) -> None:
            markup(html).classes("briefing")
            if html and self.pilot.has_record:
                text("4. Learn from it", "h2")
                text("A new run goes on from this one, with the record added to the log.")
                with box("actions"):
                    button("Train on the record", self._train)

        await self.progress.load(lanes.THINKING, "", work, draw)

    def _train(self) -> None:
        with refusals(self.workspace):
            self.jobs.start(DEFAULT_METHOD, piloted=self.pilot.name)
            ui.navigate.to("/train")
