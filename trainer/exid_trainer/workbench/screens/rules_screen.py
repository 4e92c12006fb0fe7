"""Rules: the editor, with what the log says of each line, and a map. It saves as one types."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from nicegui import background_tasks, ui

from exid_rules.core.errors import ExidError, counted
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.syntax.diagnostics import Diagnostic
from exid_rules.syntax.text import Source
from exid_trainer.report.briefing import sentence
from exid_trainer.workbench import lanes, marks
from exid_trainer.workbench.marks import Note
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.screens.editor import Editor
from exid_trainer.workbench.screens.map_panel import MapPanel
from exid_trainer.workbench.screens.phrasebook import phrasebook
from exid_trainer.workbench.screens.shell import Screen
from exid_trainer.workbench.screens.widgets import (
    SIGNS,
    Panel,
    box,
    button,
    choice,
    markup,
    refusals,
    say,
    text,
    watch,
)

# Slower work waits for a pause in the typing.
_PAUSE_SECONDS = 0.6
_MOST_LISTED = 30


@dataclass
class _Findings:
    """All that is known so far of one text."""

    source: Source
    diagnostics: Sequence[Diagnostic]
    coverage: list[Note] = field(default_factory=list)
    effects: list[Note] = field(default_factory=list)


class RulesScreen(Screen):
    path, title = "/rules", "Rules"

    def build(self) -> None:
        workspace = self.workspace
        if not self.has_rules("Write down what you know"):
            return
        self.file = file = RuleFile.chosen_in(workspace)
        self.task: asyncio.Task[None] | None = None
        self.found = _Findings(Source(""), ())
        with box("heading"):
            text("Write down what you know", "h1")
            with box("actions"):
                choice("Rule file", workspace.rule_files(), file.name, self._choose)
                button("Go on to training", main=True, to="/train")
        with box("split"):
            with box():
                line = self.query.get("line", "")
                self.editor = Editor(file, self._saved, int(line) if line.isdecimal() else None)
                phrasebook()
            with box(tag="aside"):
                self.coverage, self.problems = (
                    Panel(workspace, "coverage"),
                    Panel(workspace, "problems"),
                )
                self.results = Panel(workspace, "results")
                self.map = MapPanel(workspace)
                self.remarks = Panel(workspace, "remarks")
        self.look = watch(lambda: (file.read(), workspace.stamps()), self._inspect_afresh)

    def _choose(self, name: str) -> None:
        with refusals(self.workspace):
            self.workspace.choose(rules=name)
            ui.navigate.to(self.path)

    def _saved(self) -> None:
        self.look()

    def _inspect_afresh(self) -> None:
        if self.task:
            self.task.cancel()
        self.task = background_tasks.create(self._inspect())

    async def _inspect(self) -> None:
        """The quickest findings come first. The next keystroke cancels the rest."""
        try:
            name, typed = self.file.name, self.file.read()
        except ExidError:
            # The editor says why.
            return
        rules, diagnostics = await lanes.TYPING.run(marks.compile_text, typed, name)
        before, self.found = self.found, _Findings(Source(typed, name), diagnostics)
        self.found.coverage = marks.carried(before.coverage, before.source, self.found.source)
        self.found.effects = marks.carried(before.effects, before.source, self.found.source)
        self._show()
        if rules is None:
            self.coverage.wipe()
            self.results.wipe()
            self.remarks.wipe()
            self.map.props("aria-busy=true")
            return
        await self._count(rules)
        await asyncio.sleep(_PAUSE_SECONDS)
        self.found.diagnostics = await lanes.THINKING.run(marks.lints, rules)
        self._show()
        self.remarks.show(self._list_remarks)
        await self.map.draw(rules)
        if (log := self.workspace.log) and not self.coverage.has_failed:
            await self._check_effects(rules, log)

    async def _count(self, rules: RuleSet) -> None:
        def work() -> tuple[str, list[Note]]:
            log = self.workspace.log
            decisions = marks.decisions_in(self.workspace, log, rules.program) if log else None
            return marks.coverage_notes(rules, decisions)

        def draw(result: tuple[str, list[Note]]) -> None:
            text(result[0], classes="strong")
            self.found.coverage = result[1]

        self.found.coverage = []
        await self.coverage.load(lanes.COUNTING, "Reading the log", work, draw)
        self._show()

    async def _check_effects(self, rules: RuleSet, log: str) -> None:
        """Effects, like training, need each decision's result. Counting rows did not."""
        read = partial(marks.transitions_in, self.workspace, log, rules)
        goal: list[Note] = []
        await self.results.load(
            lanes.MODELLING, "", read, lambda log: goal.extend(marks.goal_notes(rules.program, log))
        )
        self.found.coverage += goal
        self.found.effects = marks.effects_awaited(rules.program)
        if self.results.has_failed:
            self.found.effects = []
            self._show()
            return
        self._show()
        self.found.effects = []
        check = partial(marks.effect_notes, self.workspace, log, rules)
        await self.results.load(lanes.MODELLING, "", check, self.found.effects.extend)
        self._show()

    def _show(self) -> None:
        if not self.editor.is_deleted:
            found = self.found
            self.editor.decorate(found.source, found.diagnostics, [*found.coverage, *found.effects])
            self.problems.show(self._list_problems)

    def _list_problems(self) -> None:
        found = self.found
        serious = [each for each in found.diagnostics if each.severity != "info"]
        items = [(each.severity, each.line, each.message, each.help) for each in serious]
        items += [
            ("warning", found.source.line(note.span.start), note.text[2:], note.detail)
            for note in found.effects
            if note.tone == "error"
        ]
        self._list(sorted(items))
        if not items:
            say("no mistakes", "good")

    def _list_remarks(self) -> None:
        if remarks := [each for each in self.found.diagnostics if each.severity == "info"]:
            with box(tag="details"):
                text(f"{counted(len(remarks), 'note')} on gaps and overlaps", "summary")
                self._list([("plain", each.line, each.message, each.help) for each in remarks])

    def _list(self, items: Sequence[tuple[str, int, str, str]]) -> None:
        """Each leads to its line."""
        for tone, line, message, advice in items[:_MOST_LISTED]:
            with box(f"notice {tone}", "button").on("click", partial(self.editor.go_to, line)):
                ui.icon(SIGNS[tone])
                with box():
                    markup(f"<b>Line {line}.</b> {sentence(message)}", "p")
                    markup(sentence(advice), "p").classes("note")
        if len(items) > _MOST_LISTED:
            text(f"And {counted(len(items) - _MOST_LISTED, 'other')}.", classes="note")
