"""Data: add a log, and say how it is read. Each choice edits the rule file in place."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from nicegui import ui

from exid_rules.authoring.init.outline import Column
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError, counted, listing
from exid_rules.semantics.reading_lines import DATES
from exid_rules.semantics.schema import fold
from exid_rules.syntax import nodes as s
from exid_trainer.workbench import drafting, lanes
from exid_trainer.workbench.column_roles import FIXED_ROLES, ROLES, what_is_missing
from exid_trainer.workbench.drafting import Events
from exid_trainer.workbench.example import write_example
from exid_trainer.workbench.log_files import Survey, choose_file, sheets_in
from exid_trainer.workbench.overview import KEEP_APART, Overview
from exid_trainer.workbench.reading import SWITCHES, spelling_in, switches_in
from exid_trainer.workbench.screens.shell import Screen
from exid_trainer.workbench.screens.widgets import (
    Drop,
    Panel,
    box,
    button,
    choice,
    difference,
    explained,
    meanings,
    notice,
    number_field,
    refusals,
    say,
    text,
    watch,
)
from exid_trainer.workbench.stand_ins import StandIn
from exid_trainer.workbench.workspace import LOG_ENDINGS, REMOVED, RULES_ENDING, is_rules

_AUTOMATIC = {"": "work it out"}
_CHOICES = {
    "decimal": ("Decimal mark", _AUTOMATIC | {".": "point", ",": "comma"}),
    "dates": ("Dates", _AUTOMATIC | {order: order.replace("-", " ") for order in DATES}),
}
_TYPED = {"timezone": "Time zone", "encoding": "Encoding"}
_PLACING = {role: ROLES[role] for role in ("time", "episode", "group", "ignored")}
_TRUTHS = {"not known": None, "no": 0, "yes": 1}
_ROWS = {"decision": "One decision", "event": "One event"}


class _Found(NamedTuple):
    overview: Overview
    sheets: list[str]
    kinds: list[str]
    formulas: dict[str, str]
    stand_ins: list[StandIn]
    failure: str | None


class DataScreen(Screen):
    path, title = "/", "Data"

    def build(self) -> None:
        workspace, self.is_open, self.turn = self.workspace, False, 0
        text("Start from a log of past decisions", "h1")
        text("What was known, what was decided, and how it turned out. It stays on this computer.")
        label = "Drop a spreadsheet or CSV file here, or a rule file if you have one."
        self.drop = Drop(label, "/files?", [*LOG_ENDINGS, RULES_ENDING])
        self.remark, files = Panel(workspace, "remark"), Panel(workspace, "files")
        self.drop.on("added", lambda e: self._said(e.args, "plain"))
        self.drop.on("refused", lambda e: self._said(e.args, "error"))
        body = Panel(workspace, "log")
        self.looks = [
            watch(
                lambda: (workspace.logs(), workspace.rule_files(), workspace.log, workspace.rules),
                lambda: files.show(self._files),
            ),
            body.follow(
                lambda: (workspace.stamps(), self.turn),
                lanes.COUNTING,
                "Reading the log",
                self._read,
                self._draw,
            ),
        ]
        self.edited = "", ""

    def _look(self) -> None:
        for look in self.looks:
            look()

    def _said(self, words: str, tone: Any) -> None:
        self.remark.show(lambda: say(words, tone) if words else None)
        self._look()

    def _files(self) -> None:
        workspace = self.workspace
        self.drop.classes(remove="large") if workspace.log else self.drop.classes("large")
        if not (names := [*workspace.logs(), *workspace.rule_files()]):
            with box("actions centred"):
                text("No log at hand?", "span", "note")
                button("Try a simulated example", partial(self._do, write_example, workspace))
        for name in names:
            what = "rule file" if is_rules(name) else "log"
            with box("actions spread file"):
                with box():
                    text(name, "b")
                    if name in {workspace.log, workspace.rules}:
                        text(f" is the {what}", "span", "note")
                with box("actions"):
                    if name not in {workspace.log, workspace.rules}:
                        using = button(
                            f"Use as the {what}", partial(self._do, choose_file, workspace, name)
                        )
                        using.props["aria-label"] = f"Use {name}"
                    button("Remove", partial(self._remove, name)).props["aria-label"] = (
                        f"Remove {name}"
                    )

    async def _do(self, work: Callable[..., object], *arguments: Any) -> None:
        await self.remark.load(lanes.COUNTING, "", partial(work, *arguments), lambda _: None)
        self._look()

    async def _remove(self, name: str) -> None:
        await self._do(self.workspace.remove, name)
        if not self.remark.has_failed:
            self._said(f"{name} is now in the folder `{REMOVED}`, in case you need it", "plain")

    def _read(self) -> _Found | None:
        if self.workspace.log is None:
            return None
        found, kinds, failure = Overview(self.workspace), list[str](), None
        stand_ins = list[StandIn]()
        try:
            stand_ins = found.stand_ins
            if found.roles and found.survey and found.survey.columns and found.events:
                kinds = drafting.kinds_in(found.survey, found.events.column)
        except ExidError as error:
            failure = explained(self.workspace, error)
        sheets = sheets_in(self.workspace.path(found.log))
        return _Found(found, sheets, kinds, found.formulas, stand_ins, failure)

    async def _edit(self, change: Callable[..., None], *arguments: Any) -> None:
        """`change` is a method of `Overview`."""

        def work() -> tuple[str, str]:
            before = Overview(self.workspace)
            old = before.written.text
            change(before, *arguments)
            return old, Overview(self.workspace).written.text

        # The control that called may be gone by the time that there is something to say.
        with self.remark, refusals(self.workspace):
            self.edited = await lanes.COUNTING.run(work)
        # One that was refused must go back to what the file says.
        self.turn += 1
        self._look()

    def _draw(self, found: _Found | None) -> None:
        if found is None:
            return
        overview = found.overview
        with box("heading"):
            text(f"How {overview.log} is read", "h2")
            if len(found.sheets) > 1:
                sheet = spelling_in(overview.written).get("sheet")
                sheet = sheet if sheet in found.sheets else found.sheets[0]
                choice("Sheet", found.sheets, sheet, partial(self._edit, Overview.choose, "sheet"))
        if found.failure:
            say(found.failure, "error")
            self._reading_options(overview.written, True)
            return
        if overview.is_for_another_log:
            with notice(
                f"{self.workspace.rules} reads columns that are not here, so it seems to be for "
                "another log. It is left as it is",
                "warning",
            ):
                button("Draft a rule file for this log", partial(self._edit, Overview.draft))
        elif survey := overview.survey:
            self._rows(overview, survey, found.kinds)
            self._columns(overview, survey, found.stand_ins)
            meanings(found.formulas)
        else:
            text("A file of arrays says itself what each one is.", classes="note")
        self._reading_options(overview.lines, self.is_open)
        if not overview.is_for_another_log:
            self._next_step(overview)

    def _rows(self, overview: Overview, survey: Survey, kinds: list[str]) -> None:
        events, read_as = overview.events, partial(self._edit, Overview.read_as)

        def as_rows(what: str) -> Callable[[Overview], None]:
            return lambda now: now.read_as(
                drafting.guessed_events(survey)[1] if what == "event" else None
            )

        text(
            f"{counted(len(survey.table.cells), 'row')}. Only what was known before a decision "
            "may guide it.",
            classes="note",
        )
        with box("fields"):
            choice(
                "Each row is",
                _ROWS,
                "event" if events else "decision",
                lambda what: self._edit(as_rows(what)),
            )
            if not events:
                return
            columns = {"": "which column is filled in"} | {name: name for name in survey.places}
            choice(
                "Its kind is told by",
                columns,
                events.column or "",
                lambda name: read_as(Events(name or None)),
            )
            spelled = {fold(kind): kind for kind in kinds}
            action, prompt = (spelled.get(fold(each or "")) for each in events[1:])
            choice(
                "The decision is",
                kinds,
                action,
                lambda kind: read_as(
                    Events(events.column, kind, prompt if prompt != kind else None)
                ),
            )
            choice(
                "It is made at each",
                kinds,
                prompt,
                lambda kind: read_as(
                    Events(events.column, action if action != kind else None, kind)
                ),
            )

    def _columns(self, overview: Overview, survey: Survey, stand_ins: list[StandIn]) -> None:
        roles = _PLACING if overview.events else ROLES
        with box("briefing columns"), box("stacked", "table"):
            with box(tag="thead"), box(tag="tr"):
                for heading in "Column", "First values", "Read as", "What it is":
                    text(heading, "th", "text")
            with box(tag="tbody"):
                for name, role in overview.roles.items():
                    with box(tag="tr"):
                        text(name, "th", "text name").props("scope=row")
                        text(
                            " · ".join(cell[:24] for cell in survey.examples(name)),
                            "td",
                            "text note",
                        )
                        with box("text", "td"):
                            own = [each for each in stand_ins if each.column == name]
                            _contents(survey.columns[name], role, bool(own))
                            for each in own:
                                self._stand_in(each)
                        with box("text role", "td"):
                            if role in roles:
                                assign = partial(self._edit, Overview.assign, name)
                                choice(f"What {name} is", roles, role, assign, is_labelled=False)
                            else:
                                text((FIXED_ROLES | ROLES)[role], "span")
        ui.checkbox(
            "Each decision is a case of its own, with no effect on later rows",
            value=bool(overview.case_lines),
            on_change=lambda event: self._edit(Overview.keep_rows_apart, event.value),
        )

    def _stand_in(self, found: StandIn) -> None:
        label = f"“{found.word}” means" if found.word else "A blank means"
        write, last = partial(self._edit, Overview.stand_in, found.column, found.word), found.value

        async def typed() -> None:
            nonlocal last
            if field.value != last:
                await write(last := field.value)

        with box("stand-in"):
            if found.is_flag:
                now = next((words for words, value in _TRUTHS.items() if value == last), None)
                made = choice(label, [*_TRUTHS], now, lambda words: write(_TRUTHS[words]))
                made.props["aria-label"] = f"{label}, in {found.column}"
                return
            field = number_field(label, last).props('placeholder="not known"')
            field.props["aria-label"] = f"{label}, in {found.column}"
            for event in "blur", "keydown.enter":
                field.on(event, typed)

    def _reading_options(self, lines: Lines, is_open: bool) -> None:
        said, choose = spelling_in(lines), partial(self._edit, Overview.choose)

        async def typed(key: str, field: ui.input) -> None:
            if (value := field.value.strip()) != said.get(key, ""):
                said[key] = value
                await choose(key, value)

        with box(tag="details").props("open" if is_open else "") as self.options:
            self.options.on(
                "toggle",
                lambda e: setattr(self, "is_open", e.args),
                js_handler="(e) => emit(e.target.open)",
            )
            text("Something read wrongly? Change how the file is read", "summary")
            with box("fields"):
                for key, (label, options) in _CHOICES.items():
                    choice(label, options, said.get(key, ""), partial(choose, key))
                for key, label in _TYPED.items():
                    field = ui.input(label, value=said.get(key, "")).props("outlined dense")
                    for event in "blur", "keydown.enter":
                        field.on(event, partial(typed, key, field))
            with box("ticks"):
                for key, label in SWITCHES.items():
                    tick = ui.checkbox(label, value=key in switches_in(lines.text))
                    tick.on_value_change(lambda event, key=key: choose(key, event.value))

    def _next_step(self, overview: Overview) -> None:
        lines, (old, new) = overview.lines, self.edited
        if old and new == lines.text != old:
            text(f"That changed in {self.workspace.rules}:", classes="note")
            difference(old, new)
        if missing := what_is_missing(lines):
            say(missing, "warning")
            return
        for goal in lines.of(s.Reward):
            with box("goal", "p"):
                text("The goal is to make this as large as can be: ", "span")
                text(lines.said(goal.value), "code")
        fit = Panel(self.workspace, "fit")

        async def read() -> None:
            await fit.load(
                lanes.COUNTING,
                "Counting",
                overview.account,
                lambda said: say("\n".join(said), "warning" if KEEP_APART in said else "good"),
            )
            if fit.has_failed and not fit.is_deleted:
                self.options.props("open")

        self.soon(read)
        with box("actions"):
            button("Go on to the questions", self._go_on, main=True)
            if overview.file:
                button("Go to the rules", to="/rules")

    async def _go_on(self) -> None:
        if self.workspace.rules is None:
            await self._do(Overview(self.workspace).draft)
        if self.workspace.rules:
            ui.navigate.to("/questions")


def _contents(column: Column, role: str, is_asked: bool) -> None:
    if role == "time":
        text("dates", "div")
    elif column.numbers is None:
        words = listing((word[:24] for word in column.words), most=4)
        text(f"{counted(len(column.words), 'word')}: {words}", "div")
    elif len(column.numbers):
        unit = f" in {column.unit}" if column.unit else ""
        text(f"numbers{unit}: {column.numbers.min():.6g} to {column.numbers.max():.6g}", "div")
    lacking = "without a value of their own" if is_asked else "missing"
    notes = [f"{column.missing:,} {lacking}" if column.missing else "", column.assumed]
    text("; ".join(filter(None, notes)), "div", "note")
