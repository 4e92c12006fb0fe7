"""A run's new rules beside the expert's own: to edit, with the gain following, and to adopt."""

from exid_rules.core.errors import counted, percent
from exid_rules.exports.sentences import Sentences
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Diagnostic
from exid_rules.syntax.text import Source
from exid_trainer.report.briefing import Briefing
from exid_trainer.workbench import lanes, marks
from exid_trainer.workbench.proposal import RULES_ALONE, Proposal, shortfall_of
from exid_trainer.workbench.screens.editor import Editor
from exid_trainer.workbench.screens.shell import address
from exid_trainer.workbench.screens.widgets import (
    Panel,
    box,
    button,
    markup,
    notice,
    refusals,
    report_part,
    say,
    text,
)
from exid_trainer.workbench.workspace import Workspace


class ProposalPanel:
    def __init__(self, workspace: Workspace, name: str, brief: Briefing) -> None:
        self.workspace, self.proposal, self.brief = workspace, Proposal(workspace, name), brief
        self.editor: Editor | None = None
        file = self.proposal.file
        text("The new rules", "h2")
        with box("proposal"):
            adopting, self.refusal = Panel(workspace, "adopting"), Panel(workspace, "refusal")
            # Above the lists, whose length changes with each edit.
            with box("pair edit"):
                editing, gain = Panel(workspace, "editing"), Panel(workspace, "edited briefing")
            with box("pair rules" if brief.rules else ""):
                if brief.rules:
                    with box("briefing"):
                        self._own_rules()
                self.new = Panel(workspace, "new briefing")

        def inputs() -> object:
            return workspace.stamps(file.name)

        self.looks = [
            editing.follow(file.exists, lanes.WATCHING, "", file.exists, self._editing),
            gain.follow(inputs, lanes.MODELLING, "Judging them", self._judged, self._new_rules),
            # A button that is drawn again loses the click that is on its way to it.
            adopting.follow(inputs, lanes.WATCHING, "", self._standing, self._offer, tuple),
        ]

    def _look(self) -> None:
        for look in self.looks:
            look()

    def _own_rules(self) -> None:
        brief = self.brief
        text("Your rules, as they were judged", "h2")
        words = Sentences(brief.run.rules.program, brief.run.record.get("headings"))
        with box("advice", "ol"):
            for (when, then), found in zip(words.rules, brief.rules, strict=True):
                with box(tag="li"):
                    text(" and ".join(when) or "in every other case", "div")
                    text(then, "div", "strong")
                    text(
                        _evidence(found["rows"], found["agrees"], found["overruled_in_log"]),
                        "div",
                        "note",
                    )

    def _judged(self) -> tuple[str, str]:
        """The HTML of the rules, and of their verdict if they have been edited."""
        proposal = Proposal(self.workspace, self.proposal.name)
        if not proposal.is_edited:
            return report_part("advice", self.brief), ""
        brief = proposal.judged()
        verdict = report_part("verdict", brief) + report_part("commitments", brief)
        return report_part("advice", brief), verdict

    def _new_rules(self, found: tuple[str, str]) -> None:
        rules, verdict = found
        self.new.show(lambda: markup(rules))
        if verdict:
            text(f"With your edits, on {self.workspace.log}", "h3")
            markup(verdict)

    def _editing(self, is_begun: bool) -> None:
        if not is_begun:
            return
        file = self.proposal.file
        text("Edit the new rules", "h3")
        text("Change a number or a rule, and the gain follows.", classes="note")
        first = next(iter((lines := file.lines()).of(s.Branch)), None)
        self.editor = Editor(
            file, self._look, lines.source.line(first.span.start) if first else None
        )
        Panel(self.workspace, "preparing").follow(
            lambda: None,
            lanes.MODELLING,
            "Getting ready to judge your edits",
            self.proposal.prepare,
            lambda _: None,
        )
        self.looks.append(
            Panel(self.workspace, "mistakes").follow(
                file.read, lanes.TYPING, "", self._mistakes, self._mark
            )
        )

    def _mistakes(self) -> tuple[Source, tuple[Diagnostic, ...]]:
        typed = self.proposal.file.read()
        return Source(typed), marks.compile_text(typed, self.proposal.file.name)[1]

    def _mark(self, found: tuple[Source, tuple[Diagnostic, ...]]) -> None:
        if self.editor:
            self.editor.decorate(*found, [])

    def _standing(self) -> tuple[bool, bool, bool]:
        return self.proposal.file.exists(), self.proposal.is_edited, self.proposal.is_adopted

    def _offer(self, standing: tuple[bool, bool, bool]) -> None:
        (is_begun, is_edited, is_adopted), proposal = standing, self.proposal
        if is_adopted:
            with notice(f"{self.workspace.rules} holds these rules", "good"):
                button(
                    "Use them",
                    main=True,
                    to=address("/use", run=RULES_ALONE if is_edited else proposal.name),
                )
        if shortfall := None if is_edited else shortfall_of(self.brief.run):
            say(shortfall, "warning")
        with box("actions"):
            if not is_adopted:
                button("Adopt the new rules", self._adopt, main=not shortfall)
            if not is_begun or is_edited:
                button("Undo my edits" if is_edited else "Edit them first", self._start_again)
            if not is_adopted:
                text("Your present rules stay among the earlier versions.", "span", "note")

    def _start_again(self) -> None:
        with refusals(self.workspace):
            self.proposal.start_again()
        self._look()

    async def _adopt(self) -> None:
        await self.refusal.load(lanes.THINKING, "", self.proposal.adopt, lambda _: self._look())


def _evidence(rows: int, agrees: float | None, overruled: float | None) -> str:
    if not rows:
        return "No logged case."
    said = f"{counted(rows, 'logged case')}. The log agrees in {percent(agrees)}"
    return f"{said}, and the policy overrules it in {percent(overruled)}."
