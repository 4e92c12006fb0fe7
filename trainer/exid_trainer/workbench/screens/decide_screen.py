"""Decide: a run's briefing, the cases in which each rule was overruled, and suggested changes."""

from typing import Any

from nicegui import ui

from exid_rules.core.errors import counted
from exid_rules.exports.grid import Grid
from exid_trainer.report.briefing import section
from exid_trainer.workbench import lanes
from exid_trainer.workbench.cases import overruled_cases
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.screens.shell import Screen, address
from exid_trainer.workbench.screens.suggestion_panel import SuggestionPanel
from exid_trainer.workbench.screens.widgets import Panel, box, button, grid, markup, notice, text
from exid_trainer.workbench.workspace import run_label

_RULE_CLICKED = """(event) => {
    const rule = event.target.closest("[data-rule]");
    if (rule) emit(Number(rule.dataset.rule));
}"""
_AFTER_THE_VERDICT = "advice", "changes", "grounds", "pilot", "beliefs", "over_time"


class DecideScreen(Screen):
    path, title = "/decide", "Decide"

    def build(self) -> None:
        if not self.workspace.runs():
            text("Should you switch?", "h1")
            self.needs("Nothing has been trained yet.", "Go to training", "/train")
            return
        with box("actions spread"):
            self.name = self.run_chooser()
            with box("actions"):
                report = address("/report", run=self.name)
                button("Open the report", to=report).props("target=_blank")
                saving = button("Save it, to share", to=report)
                saving.props["download"] = f"{run_label(self.name)} report.html"
        self.body = Panel(self.workspace, "decision")
        self.soon(
            lambda: self.body.load(lanes.THINKING, "Opening the run", self._sections, self._draw)
        )

    def _sections(self) -> list[str]:
        self.brief = brief = Pilot(self.workspace, self.name).briefing()
        return [
            section("verdict", brief),
            "".join(section(name, brief) for name in _AFTER_THE_VERDICT),
            section("lines", brief, True),
            "".join(section(name, brief) for name in ("maps", "workings")),
        ]

    def _draw(self, sections: list[str]) -> None:
        verdict, first, lines, last = sections
        file = RuleFile(self.workspace, self.brief.title)
        if file.exists() and file.read() != self.brief.run.rules.program.source.text:
            with notice(
                f"{file.name} has changed since this run. All below is of the earlier text",
                "warning",
            ):
                button("Train again", to="/train")
        markup(verdict).classes("briefing")
        self._offer_pilot()
        markup(first).classes("briefing")
        markup(lines).classes("briefing").on(
            "click", lambda e: self._cases(e.args), js_handler=_RULE_CLICKED
        )
        SuggestionPanel(self.workspace, self.jobs)
        markup(last).classes("briefing")
        with ui.dialog().props("transition-duration=0") as self.dialog:
            self.card = box("card cases")

    def _offer_pilot(self) -> None:
        brief, to = self.brief, address("/pilot", run=self.name)
        advice = brief.outcome.recommendation if brief.outcome else "pilot"
        with box("actions"):
            if brief.plan or brief.progress:
                button("Go to the pilot", to=to)
            elif advice == "pilot":
                button("Plan a pilot", main=True, to=to)
            elif advice == "switch":
                button("Confirm it in a pilot", to=to)
            self._offer_exports()

    def _offer_exports(self) -> None:
        run, label = self.brief.run, run_label(self.name)
        if run.is_rules or run.readable:
            button("Print the card", to=address("/card", run=self.name)).props("target=_blank")
        if Grid.suits(run):
            saving = button("Save a look-up table", to=address("/table", run=self.name))
            saving.props["download"] = f"{label}.xlsx"
        if run.is_rules and not run.rules.schema.picture:
            saving = button("Save as SQL", to=address("/sql", run=self.name))
            saving.props["download"] = f"{label}.sql"

    async def _cases(self, number: int) -> None:
        rule = self.brief.rules[number - 1]
        self.card.clear()
        with self.card:
            with box("heading"):
                text(f"Line {rule['line']}: where the policy overrules it", "h2")
                button("Close", self.dialog.close)
            text(rule["text"], "pre")
            panel = Panel(self.workspace, "overruled")
        self.dialog.open()

        def work() -> tuple[int, list[dict[str, Any]]]:
            return overruled_cases(self.workspace, self.brief.run, number)

        await panel.load(
            lanes.COUNTING, "Finding the cases", work, lambda found: self._table(*found)
        )

    def _table(self, count: int, cases: list[dict[str, Any]]) -> None:
        if not cases:
            text("The policy overrules this rule in no logged row.")
            return
        more = f" These are the first {len(cases):,}." if count > len(cases) else ""
        text(f"It is overruled in {counted(count, 'row')} of {self.brief.trained_on[0]}.{more}")
        labels = ["Row", "The rule advises", "The policy does", "What was done", *cases[0]["state"]]
        rows = [
            [c["row"], c["advice"], c["policy"], c["done"], *c["state"].values()] for c in cases
        ]
        grid(labels, rows)
