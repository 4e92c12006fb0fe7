"""Try a case: type a situation, and see the action, the reason, and what would alter it."""

from collections.abc import Mapping

from nicegui import ui

from exid_rules.core.errors import listing
from exid_rules.semantics.printer import show_range
from exid_rules.semantics.schema import Feature
from exid_trainer.report.briefing import sentence
from exid_trainer.workbench import cases, lanes
from exid_trainer.workbench.cases import Answer
from exid_trainer.workbench.proposal import RULES_ALONE, policy_of
from exid_trainer.workbench.reasons import words_of
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.screens.shell import Screen, address
from exid_trainer.workbench.screens.widgets import (
    Panel,
    box,
    button,
    choice,
    markup,
    notice,
    refusals,
    say,
    text,
)


class CaseScreen(Screen):
    path, title = "/case", "Try a case"

    def build(self) -> None:
        workspace = self.workspace
        with box("heading"):
            text("What would it do?", "h1")
            self.name = self.decider_chooser()
        if self.name is None:
            self.needs("There are no rules to try yet.", "Go to the data", "/")
            return
        if self.name != RULES_ALONE:
            self.origin_of(self.name)
        Panel(workspace, "case").follow(
            workspace.stamps, lanes.COUNTING, "Opening", self._open, self._form
        )
        self.saved = Panel(workspace, "saved")

    def _open(self) -> dict[str, str]:
        workspace = self.workspace
        self.policy = policy_of(workspace, self.name or RULES_ALONE)
        usual, kept = cases.usual_case(workspace, self.policy.rules), workspace.choices.case
        return {name: kept.get(name, value) for name, value in usual.items()}

    def _form(self, typed: dict[str, str]) -> None:
        self.typed = typed
        with box("split even"):
            with box("situation"):
                text("The situation", "h2")
                self.fields = {
                    f.name: self._field(f) for f in cases.askable(self.policy.rules.schema)
                }
            with box():
                self.answer = Panel(self.workspace, "answer")
        self.answer.props("aria-live=polite")
        self.soon(self._decide)

    def _heading(self, name: str) -> str:
        return words_of(self.policy).heading(name)

    def _supposing(self, name: str, value: str) -> str:
        options = cases.options_of(
            next(f for f in self.policy.rules.schema.features if f.name == name)
        )
        return f"{self._heading(name)} were {options.get(value, value) or 'missing'}"

    def _field(self, feature: Feature) -> ui.input | ui.select:
        name, may_lack = feature.name, feature.name in self.policy.rules.schema.absence_flags
        label = self._heading(name)
        if options := cases.options_of(feature):
            options |= {"": "(missing)"} if may_lack else {}
            self.typed[name] = (
                self.typed[name] if self.typed[name] in options else next(iter(options))
            )
            return choice(label, options, self.typed[name], lambda word: self._set({name: word}))
        field = ui.input(
            label, value=self.typed[name], on_change=lambda e: self._set({name: e.value})
        )
        extent = (
            show_range(feature.extent).strip().removeprefix("in [").rstrip("]").replace(",", " to")
        )
        field.props["hint"] = extent + (", or blank if missing" if may_lack else "")
        return field.props("outlined dense debounce=250")

    async def _set(self, values: Mapping[str, str]) -> None:
        if self.typed == (typed := self.typed | dict(values)):
            return
        self.typed = typed
        for name, value in values.items():
            self.fields[name].value = value
        with refusals(self.workspace):
            self.workspace.choose(case=typed)
        self.saved.wipe()
        await self._decide()

    async def _decide(self) -> None:
        policy, typed = self.policy, self.typed

        def work() -> tuple[Answer, str | None]:
            state = cases.read_case(policy.rules.schema, typed)
            return cases.answer(policy, state), cases.objection_to(self.workspace, policy, state)

        await self.answer.load(lanes.THINKING, "Deciding", work, lambda found: self._draw(*found))

    def _draw(self, found: Answer, objection: str | None) -> None:
        if objection:
            say(f"do not follow this. The rule file now says: {objection}", "error")
        with box("verdict"):
            text(
                "Your rules advise" if self.name == RULES_ALONE else "The policy decides",
                "div",
                "note",
            )
            text(found.action, "div", "action barred" if objection else "action")
            markup(sentence(found.why), "p")
            if found.lines:
                text("Your own lines that apply here:", classes="note")
            for number, line in found.lines.items():
                text(f"{number:>3}  {line}", "pre")
        text("What would change it", "h2")
        for change in found.changes:
            with box("actions spread change"):
                moves = listing(self._supposing(*each) for each in change.values.items())
                with box():
                    text(f"If {moves}: ", "span")
                    text(change.action, "b")
                button("Try it", lambda values=change.values: self._set(values))  # type: ignore[misc]
        if not found.changes:
            text("No change was found, within the declared ranges, that alters it.")
        if self.workspace.rules:
            text("Keep this case", "h2")
            text(
                "An expect line records what your rules advise here, and warns you if an edit "
                "ever changes that. Where they are silent, it says “uncovered”.",
                classes="note",
            )
            with box("actions"):
                button("Save as an expect line", self._save)

    async def _save(self) -> None:
        file, typed = RuleFile.chosen_in(self.workspace), self.typed

        def draw(saved: tuple[int, str]) -> None:
            with notice(f"line {saved[0]} of {file.name} is now `{saved[1]}`", "good"):
                button("Show it", to=address("/rules", line=str(saved[0])))

        await self.saved.load(
            lanes.THINKING, "Saving", lambda: cases.save_example(file, typed), draw
        )
