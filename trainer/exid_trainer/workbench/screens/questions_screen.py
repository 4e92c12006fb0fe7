"""Questions: what no log can say, asked in plain words. Each answer writes its line."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from nicegui import ui

from exid_rules.authoring.init.effects import Suggestion, predictors, suggest_effects
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError, listing
from exid_trainer.workbench import lanes, questions
from exid_trainer.workbench.questions import Change, Subjects, Written
from exid_trainer.workbench.reading import options_for
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.screens.shell import Screen
from exid_trainer.workbench.screens.widgets import (
    Panel,
    box,
    button,
    choice,
    meanings,
    number_field,
    text,
)

_TITLE = "Say what the log cannot"
_NEEDS_IT = (
    "That is blank in some rows, and this limit needs it. Those rows will be left out, and a case "
    "without it will get no decision."
)

FoundT = TypeVar("FoundT")


def _pick(label: str, options: Mapping[str, str]) -> ui.select:
    return choice(label, options, next(iter(options), None))


class QuestionsScreen(Screen):
    path, title = "/questions", "Questions"

    def build(self) -> None:
        if not self.has_rules(_TITLE):
            return
        self.file = RuleFile.chosen_in(self.workspace)
        with box("heading"):
            text(_TITLE, "h1")
            self._onward()
        text(f"Each answer becomes a line in {self.file.name}. Only the first is a must.")
        Panel(self.workspace, "questions").follow(
            self.workspace.stamps,
            lanes.COUNTING,
            "Opening",
            self._subjects,
            self._ask,
            lambda subjects: (subjects.countable, subjects.conditions),
        )

    def _onward(self) -> None:
        with box("actions"):
            button("Add rules of your own", to="/rules")
            button("Go on to training", main=True, to="/train")

    def _subjects(self) -> Subjects:
        return questions.subjects_of(self.workspace, self.file)

    def _ask(self, subjects: Subjects) -> None:
        self.looks: list[Callable[[], None]] = []
        meanings(subjects.words.formulas)
        self._goal(subjects)
        self._looked_at(subjects)
        self._caps(subjects)
        self._promises(subjects)
        self._effects()
        self._onward()

    def _question(
        self, title: str, help: str, answers: Callable[[Subjects], list[Written]], none: str
    ) -> None:
        """With the answers that the file holds, each of which can be taken back."""

        def draw(found: list[Written]) -> None:
            for each, line in zip(found, questions.lines_to_show(found), strict=True):
                with box("actions spread answer"):
                    with box():
                        text(each.words[:1].upper() + each.words[1:], "div", "strong")
                        if line:
                            text(line, "code", "note")
                    button("Remove", partial(self._write, refusal, each.undo))
            if not found:
                text(none, classes="answer")

        text(title, "h2")
        text(help, classes="note")
        self._follow(lambda: answers(self._subjects()), draw)
        refusal = Panel(self.workspace, "refusal")

    def _follow(
        self, work: Callable[[], list[Written]], draw: Callable[[list[Written]], None]
    ) -> None:
        def shape(found: list[Written]) -> object:
            return [(each.words, each.line) for each in found]

        panel = Panel(self.workspace, "answers")
        self.looks.append(
            panel.follow(self.workspace.stamps, lanes.COUNTING, "", work, draw, shape)
        )

    async def _write(self, refusal: Panel, change: Change) -> None:
        def look(_: None) -> None:
            for each in self.looks:
                each()

        await refusal.load(lanes.THINKING, "", partial(questions.answer, self.file, change), look)

    def _submit(self, label: str, change: Change) -> None:
        """The end of a form."""
        button(label, lambda: self._write(refusal, change))
        refusal = Panel(self.workspace, "refusal")

    def _goal(self, subjects: Subjects) -> None:
        self._question(
            "1. What is the goal?",
            "Say what each thing is worth to you, in one unit such as money. The rules will make "
            "the total as large as they can.",
            questions.goal_in,
            "There is no goal yet.",
        )
        with box("form"):
            term = _pick("Each unit of", subjects.countable)
            sign = _pick("Is", {"+": "a gain", "-": "a cost"}).classes("narrow")
            worth = number_field("Worth", 1)
            self._submit(
                "Add to the goal",
                lambda lines: questions.with_term(lines, term.value, sign.value, worth.value),
            )
        if subjects.amounts:
            with box(tag="details"):
                text("Or keep something within a range", "summary")
                with box("form"):
                    state = _pick("Keep the next", subjects.amounts)
                    low, high, prize = (
                        number_field(*x) for x in (("From",), ("To",), ("Worth, each time", 1))
                    )
                    self._submit(
                        "Add the range",
                        lambda lines: questions.with_term(
                            lines,
                            questions.band_term(state.value, low.value, high.value),
                            "+",
                            prize.value,
                        ),
                    )

    def _looked_at(self, subjects: Subjects) -> None:
        self._question(
            "2. What did the people deciding look at?",
            "If they knew something that bore on the results and is not in the log, or you are "
            "not sure, leave this open. A pilot can then settle it.",
            questions.practice_in,
            "Not said. The recommendation can then be “pilot first” at best, unless the log shows "
            "it.",
        )
        said, options = questions.looked_at(self.file.lines()) or [], subjects.causes
        with box("ticks"):
            ticks = {
                name: ui.checkbox(words, value=name in said) for name, words in options.items()
            }

        def ticked(lines: Lines) -> Lines:
            if not (causes := [name for name, tick in ticks.items() if tick.value]):
                raise ExidError("tick what they looked at")
            return questions.with_looked_at(lines, causes)

        def hint(names: list[str] | None) -> None:
            if names:
                text(
                    f"In the log, the decisions follow {listing(options[n] for n in names)}.",
                    classes="note",
                )

        self._from_log(partial(predictors, seen=subjects.features), hint)
        with box("form"):
            self._submit("They looked only at these", ticked)
            self._submit(
                "They drew lots", lambda lines: questions.with_looked_at(lines, ["nothing"])
            )

    def _from_log(self, study: Callable[..., FoundT], draw: Callable[[FoundT], None]) -> None:
        """A hint, which is left out if the log cannot be read."""
        workspace = self.workspace

        def work() -> FoundT | None:
            with suppress(ExidError):
                program, log = self.file.compiled().program, workspace.path(workspace.chosen_log())
                return study(log, program, options_for(workspace, program.source.text))
            return None

        Panel(workspace, "hint").follow(
            lambda: workspace.stamps_of(*filter(None, [workspace.log])),
            lanes.MODELLING,
            "",
            work,
            lambda found: draw(found) if found else None,
        )

    def _caps(self, subjects: Subjects) -> None:
        self._question(
            "3. Was any result capped?",
            "A shop cannot sell more than it has, so a sold-out day means that at least so many "
            "were wanted.",
            questions.caps_in,
            "None is said to be.",
        )
        if subjects.measured and subjects.ceilings:
            with box("form"):
                result, ceiling = (
                    _pick("The result", subjects.measured),
                    _pick("Could not pass", subjects.ceilings),
                )
                self._submit(
                    "Add the cap",
                    lambda lines: questions.with_cap(lines, result.value, ceiling.value),
                )

    def _promises(self, subjects: Subjects) -> None:
        self._question(
            "4. What has been promised?",
            "The rules will keep to these, even where breaking one would earn more.",
            questions.promises_in,
            "Nothing so far.",
        )
        with box(tag="details"):
            text("Something must never be done", "summary")
            with box("form"):
                what = _pick("Never", subjects.forbiddable)
                amount = number_field("Amount")
                less = _pick("Less", {"": "nothing"} | subjects.amounts)
                for field in amount, less:
                    field.set_visibility(bool(subjects.schema.components))
                at = number_field("This number")
                at.set_visibility(False)
                when = choice(
                    "When",
                    {"": "always"} | subjects.conditions,
                    "",
                    lambda new: at.set_visibility(new.endswith(("<", ">"))),
                )
                at.move()
                self._submit(
                    "Add the limit",
                    lambda lines: questions.with_limit(
                        lines, what.value, amount.value, less.value, when.value, at.value
                    ),
                )
            caution = text(_NEEDS_IT, classes="note")
            caution.set_visibility(False)
            less.on_value_change(
                lambda event: caution.set_visibility(event.value in subjects.schema.absence_flags)
            )
        with box(tag="details"):
            text("An average must be kept", "summary")
            with box("form"):
                term = _pick("The average of", subjects.countable)
                sign = _pick("Stays", {"<=": "at most", ">=": "at least"}).classes("narrow")
                figure = number_field("The figure")
                self._submit(
                    "Add the promise",
                    lambda lines: questions.with_average(
                        lines, term.value, sign.value, figure.value
                    ),
                )
        with box(tag="details"):
            text("There is a budget", "summary")
            with box("form"):
                spent, most = _pick("The total of", subjects.decisions), number_field("Is at most")
                count = number_field("In every", 1)
                periods = questions.PERIODS if subjects.schema.time else {"cases": "cases"}
                unit = _pick("Period", periods).classes("narrow")
                self._submit(
                    "Add the budget",
                    lambda lines: lines.put(
                        questions.budget_line(spent.value, most.value, count.value, unit.value)
                    ),
                )

    def _effects(self) -> None:
        self._question(
            "5. How do things work?",
            "What you know makes a small log go further. Confirm only what you know to be true.",
            questions.effects_in,
            "Nothing is said so far.",
        )

        def draw(found: list[Suggestion]) -> None:
            def unconfirmed() -> list[Written]:
                subjects = self._subjects()
                known = {each.line for each in questions.effects_in(subjects)}
                lines = (each.text for each in found if each.text not in known)
                return [Written.of(subjects.effect_in_words(line), line) for line in lines]

            self._follow(unconfirmed, offer)

        def offer(found: list[Written]) -> None:
            for each in found:
                with box("form"):
                    text(f"The log suggests that {each.words}.", "span")
                    self._submit("That is so", partial(questions.with_effect, line=each.line))

        self._from_log(suggest_effects, draw)
