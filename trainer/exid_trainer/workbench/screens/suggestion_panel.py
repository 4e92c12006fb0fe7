"""Runs `refine`, and lets the author accept or reject each of its changes."""

from exid_rules.core.errors import counted, listing, percent
from exid_trainer.evaluation.wording import number
from exid_trainer.workbench import lanes
from exid_trainer.workbench.jobs import REFINE, Jobs
from exid_trainer.workbench.screens.job_panel import follow
from exid_trainer.workbench.screens.widgets import Panel, box, button, notice, refusals, say, text
from exid_trainer.workbench.suggestions import Answer, Suggestion, Suggestions
from exid_trainer.workbench.workspace import SUGGESTIONS, Workspace

_KINDS = {
    "param": "Change a number",
    "overrules": "Add a rule, ahead of yours",
    "extends": "Add a rule, where yours are silent",
}


class SuggestionPanel:
    def __init__(self, workspace: Workspace, jobs: Jobs) -> None:
        self.workspace, self.jobs = workspace, jobs
        self.focused: int | None = None
        text("Or take a few small changes, one by one", "h2")
        self.look = Panel(workspace, "suggestions").follow(
            lambda: (workspace.stamps(SUGGESTIONS), jobs.stamp),
            lanes.WATCHING,
            "",
            self._current,
            self._draw,
        )
        self.asking = Panel(workspace, "asking")

    def _current(self) -> tuple[Suggestions | None, list[str]]:
        """Also what has changed since they were found."""
        if (found := Suggestions.kept_in(self.workspace)) is None:
            return None, []
        if not found.is_current(self.workspace):
            return None, ["the advice"]
        return found, found.outdated(self.workspace)

    def _draw(self, current: tuple[Suggestions | None, list[str]]) -> None:
        (found, changed), jobs = current, self.jobs
        if job := jobs.running:
            follow(jobs, job)
            return
        if jobs.latest and jobs.latest.order.task == REFINE and jobs.latest.failure:
            say(f"the search failed. {jobs.latest.failure}", "error")
        if found:
            if changed:
                say(
                    f"Out of date: {listing(changed)} changed after these figures were made",
                    "warning",
                )
            self._list(found)
        else:
            text(
                "The log can suggest better numbers and a few new rules, each with its evidence. "
                "Nothing enters your file until you accept it, and no limit is ever moved."
                + (" The earlier suggestions were for other advice." if changed else "")
            )
        if changed or not found:
            with box("actions"):
                button("Suggest changes", self._start)

    def _start(self) -> None:
        with refusals(self.workspace):
            self.jobs.start(REFINE)
        self.look()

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
        # What a change does to an `expect` line is asked about when it is accepted.
        for note in (
            each for each in found.notes if not each.startswith(("`exid-rules", "`expect"))
        ):
            say(note, "warning")

    async def _answer(self, at: int, answer: Answer, may_mend: bool = False) -> None:
        def work() -> list[str]:
            found = Suggestions.kept_in(self.workspace)
            return found.answer(self.workspace, at, answer, may_mend) if found else []

        def ask(notes: list[str]) -> None:
            if notes:
                said = "\n".join(f"{note.replace(' is now ', ' will be ')}." for note in notes)
                with notice(f"nothing is changed yet. If you go on:\n{said}", "warning"):
                    button("Go on", lambda: self._answer(at, answer, True))
                    button("Leave it", self.asking.wipe)
                self.asking.client.run_javascript(
                    f"getHtmlElement({self.asking.id}).scrollIntoView({{block: 'center'}})"
                )

        self.focused = at
        await self.asking.load(lanes.THINKING, "", work, ask)
        self.look()


def _evidence(change: Suggestion) -> str:
    words = f"Without this one, that would be {number(change.without_it)}. "
    words += f"It changes the advice in {counted(change.rows, 'logged row')}"
    if change.rows:
        before, after = percent(change.log_agreed_before), percent(change.log_agrees)
        words += f", where the log's agreement goes from {before} to {after}"
    return f"{words}."
