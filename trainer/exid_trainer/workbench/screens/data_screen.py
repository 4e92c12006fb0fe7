"""Data: add a log, see how it was understood, give each column its role, and draft the rules."""

from pathlib import Path
from typing import Any

from nicegui import ui

from exid_rules.core.errors import counted
from exid_rules.logs.log import Log
from exid_trainer.workbench import column_roles, lanes
from exid_trainer.workbench.column_roles import FIXED_ROLES, ROLES, ColumnView, Overview
from exid_trainer.workbench.example import write_example
from exid_trainer.workbench.marks import compile_text, transitions_in
from exid_trainer.workbench.reading_controls import CHOICES, SWITCHES, TYPED
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.screens.shell import Screen
from exid_trainer.workbench.screens.widgets import (
    Drop,
    Panel,
    box,
    button,
    choice,
    notice,
    refusals,
    say,
    text,
)
from exid_trainer.workbench.workspace import LOG_ENDINGS, RULES_ENDING

_EVENTS = (
    "this looks like a log of events, with one row for each reading or dose. If so, its columns "
    "need no roles: the rule file says which rows are decisions"
)


class DataScreen(Screen):
    path, title = "/", "Data"

    def build(self) -> None:
        text("Start from a log of past decisions", "h1")
        text(
            "One row for each decision: what was known, what was decided, and how it turned out. "
            "It stays on this computer."
        )
        label = "Drop a spreadsheet or CSV file here, or a rule file if you have one."
        drop = Drop(label, "/files?", [*LOG_ENDINGS, RULES_ENDING]).on("added", self._show_log)
        self.refusal, self.body = Panel(self.workspace, "refusal"), Panel(self.workspace, "log")
        self.drop = drop.on("refused", lambda e: self.refusal.show(lambda: say(e.args, "error")))
        self._show_log()

    def _show_log(self) -> None:
        self.refusal.wipe()
        self.body.show(self._log)

    def _log(self) -> None:
        workspace = self.workspace
        if (log := workspace.log) is None:
            self.drop.classes("large")
            with box("actions centred"):
                text("No log at hand?", "span", "note")
                button("Try a simulated example", self._add_example)
            return
        self.drop.classes(remove="large")
        self.name = log
        with box("heading"):
            text("How the log was understood", "h2")
            choice("Log", workspace.logs(), log, self._choose_log)
        self.size = text("", classes="note")
        self.columns = Panel(workspace, "columns")
        self._reading_options()
        self.fit, self.next = Panel(workspace, "fit"), Panel(workspace, "next")
        self.soon(self._read)

    def _add_example(self) -> None:
        with refusals(self.workspace):
            write_example(self.workspace)
        self._show_log()

    def _choose_log(self, name: str) -> None:
        with refusals(self.workspace):
            self.workspace.choose_log(name)
        self._show_log()

    def _reading_options(self) -> None:
        reading = self.workspace.choices.reading

        async def change(key: str, value: Any) -> None:
            with refusals(self.workspace):
                now = self.workspace.choices.reading
                if getattr(now, key) != value:
                    self.workspace.choose(reading=now.model_copy(update={key: value}))
                    await self._read()

        with box(tag="details") as self.options:
            text("Something read wrongly? Change how the file is read", "summary")
            with box("fields"):
                for key, (label, options) in CHOICES.items():
                    value = getattr(reading, key) or ""
                    choice(label, options, value, lambda new, key=key: change(key, new or None))  # type: ignore[misc]
                for key, label in TYPED.items():
                    field = ui.input(label, value=getattr(reading, key) or "").props(
                        "outlined dense"
                    )
                    for event in "blur", "keydown.enter":
                        field.on(
                            event, lambda key=key, f=field: change(key, f.value.strip() or None)
                        )
            for key, label in SWITCHES.items():
                switch = ui.checkbox(label, value=getattr(reading, key))
                switch.on_value_change(lambda event, key=key: change(key, event.value))

    async def _read(self) -> None:
        workspace = self.workspace

        def overview() -> Overview:
            name = workspace.rules
            rules = compile_text(RuleFile(workspace, name).read(), name)[0] if name else None
            path, program = workspace.path(self.name), rules.program if rules else None
            return column_roles.overview(
                path, workspace.options(), program, workspace.choices.roles
            )

        self.next.wipe()
        self.fit.wipe()
        await self.columns.load(lanes.COUNTING, f"Reading {self.name}", overview, self._columns)
        if self.columns.has_failed:
            self.size.content = ""
            self.options.props("open")

    def _columns(self, found: Overview) -> None:
        self.roles, self.selects = found.roles, dict[str, ui.select]()
        self.workspace.forget_columns_not_in(self.roles)
        self.size.content = f"{counted(found.rows, 'row')}. " + (
            "Check what each column is. Only what was known before a decision may guide it."
            if found.columns
            else "A file of arrays says itself what each one is."
        )
        if found.seems_events:
            with notice(_EVENTS):
                button("Draft it as a log of events", lambda: self._draft({}))
        if found.columns:
            with box("briefing"), box(tag="table"):
                with box(tag="thead"), box(tag="tr"):
                    for heading in "Column", "First values", "Read as", "What it is":
                        text(heading, "th", "text")
                with box(tag="tbody"):
                    for column in found.columns:
                        self._row(column)
        for note in found.notes:
            say(self.workspace.shortened(note), "warning")
        self.soon(self._roles_changed)

    def _row(self, column: ColumnView) -> None:
        with box(tag="tr"):
            text(column.name, "th", "text name").props("scope=row")
            text(" · ".join(cell[:24] for cell in column.examples), "td", "text note")
            with box("text", "td"):
                if found := column.understood:
                    kind = found.type + (f" in {found.unit}" if found.unit else "")
                    text(": ".join(filter(None, [kind, found.range])), "div")
                    notes = [f"{found.missing:,} missing" if found.missing else "", found.assumed]
                    text("; ".join(filter(None, notes)), "div", "note")
            with box("text role", "td"):
                if column.role in FIXED_ROLES:
                    text(FIXED_ROLES[column.role], "span")
                    return
                self.selects[column.name] = choice(
                    f"What {column.name} is",
                    ROLES,
                    column.role,
                    lambda role: self._assign(column.name, role),
                    is_labelled=False,
                )

    async def _assign(self, name: str, role: str) -> None:
        if self.roles[name] == role:
            return
        before, self.roles = self.roles, column_roles.assigned(self.roles, name, role)
        changed = {each: new for each, new in self.roles.items() if new != before[each]}
        for each, new in changed.items():
            self.selects[each].value = new
        with refusals(self.workspace):
            chosen = self.workspace.choices
            reading = column_roles.reading_for(self.roles, chosen.reading)
            self.workspace.choose(roles=chosen.roles | changed, reading=reading)
        await self._roles_changed()

    async def _roles_changed(self) -> None:
        self.next.show(self._next_step)
        if (name := self.workspace.rules) is None:
            return

        def read() -> Log:
            return transitions_in(
                self.workspace, self.name, RuleFile(self.workspace, name).compiled()
            )

        def draw(log: Log) -> None:
            episodes = counted(int(log.episodes.max()) + 1, "episode")
            left = "".join(
                f"\n{counted(n, 'row')} left out: {why}" for why, n in log.left_out.items()
            )
            say(
                f"with {name}, it gives {counted(len(log), 'decision')} in {episodes}.{left}",
                "good",
            )

        await self.fit.load(lanes.COUNTING, f"Reading it as {name} says", read, draw)

    def _next_step(self) -> None:
        missing = column_roles.what_is_missing(self.roles) if self.roles else None
        has_rules = self.workspace.rules is not None
        if missing and not has_rules:
            say(missing, "warning")
        is_told = bool(column_roles.having(self.roles, "terminated", "next state", "step"))
        self.apart = ui.checkbox(
            "Each row is a case of its own: a decision has no effect on later rows",
            value=self.workspace.choices.rows_are_apart,
            on_change=lambda event: self.workspace.choose(rows_are_apart=event.value),
        )
        self.apart.set_visibility(bool(self.roles) and not is_told)
        with box("actions"):
            if has_rules:
                button("Go to the rules", main=True, to="/rules")
            label = "Draft another rule file" if has_rules else "Draft the rule file"
            drafting = button(label, lambda: self._draft(self.roles), main=not has_rules)
            drafting.set_enabled(not missing)
            if has_rules:
                text("A new draft takes these roles. The present file is kept.", "span", "note")

    async def _draft(self, roles: dict[str, str]) -> None:
        workspace = self.workspace
        reading = column_roles.reading_for(roles, workspace.choices.reading)
        are_apart = self.apart.visible and bool(self.apart.value)

        def work() -> None:
            options = workspace.options(reading=reading)
            drafted = column_roles.drafted(workspace.path(self.name), options, roles, are_apart)
            workspace.add(Path(self.name.removesuffix(".gz")).stem + RULES_ENDING, drafted)
            workspace.choose(reading=reading, roles=roles)

        self.fit.wipe()
        await self.fit.load(lanes.COUNTING, "Drafting", work, lambda _: ui.navigate.to("/rules"))
