"""Small parts that every screen uses.

A user's text goes only into labels, `props[...]` and escaped HTML. NiceGUI's `props("...")` and
Markdown would read it as code.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, TypeVar

from markupsafe import Markup
from nicegui import background_tasks, ui

from exid_rules.authoring.rewrite.merge import hunks
from exid_rules.core.errors import ExidError, counted, first_line
from exid_rules.syntax.diagnostics import RulesError
from exid_trainer.report.briefing import section, sentence
from exid_trainer.workbench.lanes import Lane
from exid_trainer.workbench.messages import section_without_commands, without_commands
from exid_trainer.workbench.workspace import Workspace

ResultT = TypeVar("ResultT")
Tone = Literal["plain", "good", "warning", "error"]

WATCH_SECONDS = 0.5
_LONGEST_LINE = 300
SIGNS = {"plain": "info", "good": "check_circle", "warning": "warning", "error": "cancel"}


def box(classes: str = "", tag: str = "div") -> ui.element:
    return ui.element(tag).classes(classes)


def text(words: str, tag: str = "p", classes: str = "") -> ui.html:
    return markup(Markup.escape(words), tag).classes(classes)


def markup(html: str, tag: str = "div") -> ui.html:
    """`html` is ours, with all else in it escaped."""
    return ui.html(str(html), sanitize=False, tag=tag)


def report_part(name: str, *arguments: Any) -> str:
    """One of the report's sections, as HTML."""
    return section_without_commands(section(name, *arguments))


def difference(old: str, new: str, most: int = 200) -> None:
    """The lines that went, and those that came."""
    before = old.split("\n")
    changed = [
        (sign, line)
        for each in hunks(old, new)
        for sign, lines in (("-", before[each.start : each.end]), ("+", each.lines))
        for line in lines
        if line.strip()
    ]
    if changed:
        with box("edits", "pre"):
            for sign, line in changed[:most]:
                text(f"{sign} {line[:_LONGEST_LINE]}", "div", "came" if sign == "+" else "went")
            if changed[most:]:
                text(f"and {counted(len(changed) - most, 'more line')}", "div")


def meanings(formulas: Mapping[str, str]) -> None:
    """Of the names that are no column of the log."""
    if formulas:
        text("These are worked out from the log. The Rules screen can change how.", classes="note")
        with box("meanings", "dl"):
            for name, words in formulas.items():
                text(name, "dt")
                text(words, "dd")


def number_field(label: str, value: float | None = None) -> ui.number:
    return ui.number(label, value=value).props("outlined dense stack-label step=any")


def button(
    label: str, on_click: Callable[[], Any] | None = None, main: bool = False, to: str | None = None
) -> ui.button:
    made = ui.button(label, on_click=on_click).props(
        f"no-caps {'unelevated' if main else 'outline'}"
    )
    if to:
        made.props["href"] = to
    return made


def choice(
    label: str,
    options: Sequence[str] | Mapping[str, str],
    value: str | None,
    on_change: Callable[[Any], Any] = lambda _: None,
    is_labelled: bool = True,
) -> ui.select:
    made = ui.select(
        dict(options) if isinstance(options, Mapping) else list(options),
        value=value if value in options else None,
        label=label if is_labelled else None,
        on_change=lambda event: on_change(event.value),
    )
    made.props["aria-label"] = label
    return made.props("outlined dense options-dense transition-duration=0")


@contextmanager
def notice(message: str, tone: Tone = "plain") -> Iterator[None]:
    """What is made inside goes under the message."""
    with box(f"notice {tone}").props(f"role={'alert' if tone == 'error' else 'status'}"):
        ui.icon(SIGNS[tone])
        with box():
            markup(sentence(without_commands(message) or message), "p")
            with box("actions"):
                yield


def say(message: str, tone: Tone = "plain") -> None:
    with notice(message, tone):
        pass


def busy(words: str) -> None:
    with box("busy").props("role=status"):
        ui.spinner(size="1.2em")
        text(f"{words}…", "span")


def explained(workspace: Workspace, error: Exception) -> str:
    if isinstance(error, ExidError):
        return workspace.shortened(error)
    logging.getLogger(__package__).error("unexpected failure", exc_info=error)
    return f"exid-rules itself failed, and your files are unharmed: {first_line(error)}"


def failure(workspace: Workspace, error: Exception) -> Callable[[], None]:
    """Returns what draws it. A mistake in the rule file leads to its line."""
    message = explained(workspace, error)
    found = error.diagnostics if isinstance(error, RulesError) else ()
    lines = [x.line for x in found if x.severity == "error" and x.source.name == workspace.rules]

    def draw() -> None:
        with notice(message, "error"):
            for line in lines[:1]:
                button("Show the line", to=f"/rules?line={line}")

    return draw


@contextmanager
def refusals(workspace: Workspace) -> Iterator[None]:
    """Around what a click does."""
    try:
        yield
    except ExidError as error:
        said = without_commands(explained(workspace, error)).replace("`", "")
        ui.notify(said[:1].upper() + said[1:], type="negative", timeout=0, close_button="Close")


def grid(labels: Sequence[str], rows: Iterable[Sequence[Any]], per_page: int = 10) -> None:
    """A table in pages."""
    ui.table(
        columns=[
            {"name": f"c{at}", "field": f"c{at}", "label": label, "align": "left"}
            for at, label in enumerate(labels)
        ],
        rows=[
            {"id": number} | {f"c{at}": cell for at, cell in enumerate(row)}
            for number, row in enumerate(rows)
        ],
        pagination=per_page,
    ).props("flat dense wrap-cells :grid=Quasar.Screen.xs")


class Drop(ui.element, component="drop.js"):
    """Each file goes to `address`, with its name added. It emits `added` and `refused`."""

    def __init__(self, label: str, address: str, endings: Sequence[str]) -> None:
        super().__init__()
        self.props.update(label=label, address=address, accept=",".join([*endings, ".gz"]))


class Panel(ui.element):
    """Shows the result of work that is done on another thread, or why it failed."""

    def __init__(self, workspace: Workspace, name: str) -> None:
        super().__init__()
        self.classes(f"panel {name}")
        self._workspace, self._turn, self.has_failed = workspace, 0, False
        self._drawn: object = None

    def wipe(self) -> None:
        # Each update has the browser go over the whole page, and this is called at every keystroke.
        if self.default_slot.children or self.has_failed or "aria-busy" in self.props:
            self.show(lambda: None)

    def show(self, draw: Callable[[], object]) -> None:
        """It takes the place of any result that is still awaited."""
        self._turn, self.has_failed, self._drawn = self._turn + 1, False, None
        if self.is_deleted:
            return
        self.clear()
        with self.props(remove="aria-busy"):
            try:
                draw()
            except Exception as error:
                say(explained(self._workspace, error), "error")

    async def load(
        self,
        lane: Lane,
        doing: str,
        work: Callable[[], ResultT],
        draw: Callable[[ResultT], object],
        shape: Callable[[ResultT], object] | None = None,
    ) -> None:
        """An earlier result stays, dimmed, until this one comes. If it has the same `shape`, it
        stays for good, with whatever has been typed into it."""
        if doing and not self.default_slot.children:
            self.show(lambda: busy(doing))
        self.props("aria-busy=true")
        turn = self._turn = self._turn + 1
        try:
            result = await lane.run(work)
        except Exception as error:
            told = failure(self._workspace, error)
            if turn == self._turn:
                self.show(told)
                self.has_failed = True
            return
        if turn != self._turn:
            return
        if shape and shape(result) == self._drawn:
            self.props(remove="aria-busy")
        else:
            self.show(lambda: draw(result))
            self._drawn = shape and shape(result)

    def follow(
        self,
        inputs: Callable[[], object],
        lane: Lane,
        doing: str,
        work: Callable[[], ResultT],
        draw: Callable[[ResultT], object],
        shape: Callable[[ResultT], object] | None = None,
    ) -> Callable[[], None]:
        """Loads now, and again whenever `inputs` differ, whoever changed them. They must be quick
        to get. Returns what looks at them at once."""
        task: asyncio.Task[None] | None = None

        def load() -> None:
            nonlocal task
            if task:
                task.cancel()
            task = background_tasks.create(self.load(lane, doing, work, draw, shape))

        return watch(inputs, load)


def watch(inputs: Callable[[], object], on_change: Callable[[], object]) -> Callable[[], None]:
    """Calls back once the page is showing, and whenever `inputs` differ."""
    seen = object()

    def look() -> None:
        nonlocal seen
        try:
            now = inputs()
        except ExidError as error:
            now = str(error)
        if now != seen:
            seen = now
            on_change()

    ui.timer(WATCH_SECONDS, look)
    return look
