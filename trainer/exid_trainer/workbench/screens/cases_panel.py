"""Takes today's cases, and lists their decisions to search, print or download."""

from collections.abc import Sequence

from nicegui import ui

from exid_rules.core.errors import counted, listing
from exid_trainer.report.briefing import sentence
from exid_trainer.workbench import lanes
from exid_trainer.workbench.decisions import GAIN, Decisions, file_for
from exid_trainer.workbench.screens.shell import address
from exid_trainer.workbench.screens.widgets import Drop, Panel, box, button, grid, markup, say, text
from exid_trainer.workbench.workspace import LOG_ENDINGS, Workspace

_MOST_SHOWN, _PER_PAGE = 1000, 25
_ROUGH = (
    "One case's gain is a rough estimate, and may be below zero where its rule gains on the whole."
)


class CasesPanel:
    def __init__(
        self, workspace: Workspace, key: str, needed: Sequence[str], **decider: str
    ) -> None:
        """`decider` tells the server who decides: a `run` or a `pilot`."""
        self.workspace, self.key = workspace, key
        columns = listing((f"`{name}`" for name in needed), most=30)
        words = f"give a file with the column{'s' if needed[1:] else ''} {columns}. "
        if "episode" in needed:
            words += "The `episode` is any name or number that tells one case from another. "
        words += "Any other column, such as a name, is kept"
        markup(sentence(words), "p")
        drop = Drop("Drop today's cases here.", address("/cases", **decider) + "&", LOG_ENDINGS)
        refusal = Panel(workspace, "refusal")
        look = Panel(workspace, "decisions").follow(
            lambda: workspace.stamps(file_for(key)), lanes.WATCHING, "", self._open, self._draw
        )
        drop.on("added", refusal.wipe).on("added", look)
        drop.on("refused", lambda event: refusal.show(lambda: say(event.args, "error")))

    def _open(self) -> tuple[Decisions, str | None] | None:
        found = Decisions.kept_in(self.workspace, self.key)
        return (found, found.warning(self.workspace)) if found else None

    def _draw(self, kept: tuple[Decisions, str | None] | None) -> None:
        if kept is None:
            return
        found, outdated = kept
        text(counted(len(found.rows), "decision"), "h3")
        text(found.origin, classes="note")
        for warning in filter(None, [outdated, *found.warnings]):
            say(warning, "warning")
        with box("actions"):
            search = ui.input("Search", on_change=lambda: table.show(draw))
            search.props("outlined dense debounce=200")
            details = ui.checkbox("Show every column", on_change=lambda: table.show(draw))
            button("Print them", to=address("/decisions", key=self.key)).props("target=_blank")
            saving = button("Download a workbook", to=address("/decisions.xlsx", key=self.key))
            saving.props["download"] = "Decisions.xlsx"
        table: Panel = Panel(self.workspace, "listed")
        if GAIN in found.headings:
            text(_ROUGH, classes="note")

        def draw() -> None:
            rows, width = (
                found.matching(search.value or ""),
                None if details.value else found.for_staff,
            )
            grid(found.headings[:width], (row[:width] for row in rows[:_MOST_SHOWN]), _PER_PAGE)
            if rows[_MOST_SHOWN:]:
                text(f"These are the first {_MOST_SHOWN:,}. Search for any other.", classes="note")

        table.show(draw)
