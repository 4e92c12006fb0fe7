"""Decide: a run's briefing, its new rules beside the old, and the cases that they overrule."""

from functools import lru_cache, partial
from typing import Any

from nicegui import ui

from exid_rules.core.errors import counted
from exid_rules.runtime.destination import MANIFEST, PLAN, PROGRESS
from exid_trainer.report.briefing import Briefing
from exid_trainer.workbench import lanes
from exid_trainer.workbench.cases import overruled_cases
from exid_trainer.workbench.pilot import Pilot
from exid_trainer.workbench.screens.proposal_panel import ProposalPanel
from exid_trainer.workbench.screens.shell import Screen, address
from exid_trainer.workbench.screens.suggestion_panel import SuggestionPanel
from exid_trainer.workbench.screens.widgets import (
    Panel,
    box,
    button,
    grid,
    markup,
    report_part,
    text,
)
from exid_trainer.workbench.workspace import Workspace, run_label

_RULE_CLICKED = """(event) => {
    const rule = event.target.closest("[data-rule]");
    if (rule) emit(Number(rule.dataset.rule));
}"""
_AFTER_THE_RULES = "changes", "grounds", "pilot", "beliefs", "over_time"


@lru_cache(4)
def _sections(workspace: Workspace, run: str, _stamps: object) -> tuple[Briefing, list[str]]:
    """Drawing their figures takes seconds."""
    brief = Pilot(workspace, run).briefing()
    return brief, [
        report_part("verdict", brief),
        "".join(report_part(name, brief) for name in _AFTER_THE_RULES),
        report_part("lines", brief, True),
        "".join(report_part(name, brief) for name in ("maps", "workings")),
    ]


class DecideScreen(Screen):
    path, title = "/decide", "Decide"

    def build(self) -> None:
        workspace = self.workspace
        if not self.has_runs("Should you switch?"):
            return
        with box("actions spread"):
            self.name = self.run_chooser()
            with box("actions"):
                report = address("/report", run=self.name)
                button("Open the report", to=report).props("target=_blank")
                saving = button("Save it, to share", to=report)
                saving.props["download"] = f"{run_label(self.name)} report.html"
        self.origin_of(self.name)
        own = [f"{self.name}/{file}" for file in (MANIFEST, PLAN, PROGRESS)]
        Panel(workspace, "decision").follow(
            stamps := partial(workspace.stamps_of, *own),
            lanes.THINKING,
            "Opening the run",
            lambda: _sections(workspace, self.name, stamps()),
            self._draw,
        )
        with ui.dialog().props("transition-duration=0") as self.dialog:
            self.card = box("card cases")

    def _draw(self, found: tuple[Briefing, list[str]]) -> None:
        self.brief, (verdict, first, lines, last) = found
        markup(verdict).classes("briefing")
        self._next_steps()
        if self.brief.run.readable:
            ProposalPanel(self.workspace, self.name, self.brief)
        SuggestionPanel(self.workspace, self.jobs)
        markup(first).classes("briefing")
        markup(lines).classes("briefing").on(
            "click", lambda e: self._cases(e.args), js_handler=_RULE_CLICKED
        )
        markup(last).classes("briefing")

    def _next_steps(self) -> None:
        brief, to = self.brief, address("/pilot", run=self.name)
        outcome = (brief.progress and brief.progress.outcome) or brief.outcome
        advice = outcome.recommendation if outcome else "pilot"
        with box("actions"):
            if advice == "switch":
                button("Use it", main=True, to=address("/use", run=self.name))
            if brief.plan or brief.progress:
                button("Go to the pilot", to=to)
            elif advice == "pilot":
                button("Plan a pilot", main=True, to=to)
            elif advice == "switch":
                button("Confirm it in a pilot", to=to)
            if outcome and outcome.estimate.get("if_stated"):
                button("Say what they looked at", to="/questions")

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
