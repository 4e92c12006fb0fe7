"""Runs `refine`, and lets the author accept or reject each of its changes."""

from exid_rules.core.errors import counted, percent
from exid_trainer.evaluation.wording import number
from exid_trainer.workbench import lanes
from exid_trainer.workbench.jobs import REFINE, Jobs
from exid_trainer.workbench.screens.job_panel import follow
from exid_trainer.workbench.screens.widgets import Panel, box, button, refusals, say, text
from exid_trainer.workbench.suggestions import Answer, Suggestion, Suggestions
from exid_trainer.workbench.workspace import Workspace

_KINDS = {
    "param": "Change a number",
    "overrules": "Add a rule, ahead of yours",
    "extends": "Add a rule, where yours are silent",
}


class SuggestionPanel:
    def __init__(self, workspace: Workspace, jobs: Jobs) -> None:
        self.workspace, self.jobs, self.notes = workspace, jobs, list[str]()
        self.focused: int | None = None
        text("Could your rules be better?", "h2")
        self.panel = Panel(workspace, "suggestions")
        self._refresh()

    def _refresh(self) -> None:
        self.panel.show(self._draw)

    def _draw(self) -> None:
        workspace, jobs = self.workspace, self.jobs
        if job := jobs.running:
            follow(jobs, job, self._refresh)
            return
        if jobs.latest and jobs.latest.order.task == REFINE and jobs.latest.failure:
            say(f"the search failed. {jobs.latest.failure}", "error")
        if (found := Suggestions.kept_in(workspace)) and found.is_current(workspace):
            self._list(found)
            return
        text(
            "The log can suggest better numbers and a few new rules, each with its evidence. "
            "Nothing enters your file until you accept it, and no limit is ever moved."
            + (" The earlier suggestions were for other rules or another log." if found else "")
        )
        with box("actions"):
            button("Suggest changes", self._start)

    def _start(self) -> None:
        with refusals(self.workspace):
            self.jobs.start(REFINE)
        self._refresh()

    def _list(self, found: Suggestions) -> None:
        if found.changes:
            text(
                f"With all of these changes, the rules' {found.measure} goes from "
                f"{number(found.before)} to {number(found.after)}."
            )
        else:
            say("no change does clearly better than the rules as they are", "good")
        for at, each in enumerate(found.changes):
            with box(f"card suggestion {each.answer}"):
                with box():
                    text(_KINDS[each.kind], "div", "note")
                    text(each.change, "pre", "strong")
                    text(_evidence(each), classes="note")
                with box("actions"):
                    if each.answer != "open":
                        said = (
                            f"✓ Added to {found.rules}"
                            if each.answer == "accepted"
                            else "✕ Rejected"
                        )
                        text(said, "b")
                    answers: dict[str, Answer] = {"Accept": "accepted", "Reject": "rejected"}
                    for label, answer in (
                        answers if each.answer == "open" else {"Undo": "open"}
                    ).items():
                        made = button(label, lambda at=at, answer=answer: self._answer(at, answer))  # type: ignore[misc]
                        # The pressed button has gone, and the keyboard must keep its place.
                        if at == self.focused and label != "Reject":
                            made.client.run_javascript(f"getHtmlElement({made.id}).focus()")
        # The command's notes on other commands are answered by the Rules screen.
        for note in (
            each for each in [*found.notes, *self.notes] if not each.startswith("`exid-rules")
        ):
            say(note, "warning")

    async def _answer(self, at: int, answer: Answer) -> None:
        def work() -> list[str]:
            found = Suggestions.kept_in(self.workspace)
            return found.answer(self.workspace, at, answer) if found else []

        with refusals(self.workspace):
            self.notes, self.focused = await lanes.THINKING.run(work), at
        self._refresh()


def _evidence(change: Suggestion) -> str:
    words = f"Without this one, that would be {number(change.without_it)}. "
    words += f"It changes the advice in {counted(change.rows, 'logged row')}"
    if change.rows:
        before, after = percent(change.log_agreed_before), percent(change.log_agrees)
        words += f", where the log's agreement goes from {before} to {after}"
    return f"{words}."
