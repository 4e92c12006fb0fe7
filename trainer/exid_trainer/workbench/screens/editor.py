"""The editor of a rule file, with marks in the text, notes beside lines, and earlier versions."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import nicegui.elements.codemirror  # noqa: F401  It lets editor.js import CodeMirror.
from nicegui import ui

from exid_rules.syntax.diagnostics import Diagnostic
from exid_rules.syntax.text import Source
from exid_trainer.workbench.history import FOUND, Version
from exid_trainer.workbench.marks import Note
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.screens.widgets import (
    Panel,
    box,
    button,
    choice,
    difference,
    refusals,
    text,
)
from exid_trainer.workbench.workspace import WRITING

_MOST_MARKS = 200
_SIGNS = {"error": "✕", "warning": "!"}
_KEYS = "Ctrl+Space suggests a word, Ctrl+Z undoes, and Esc then Tab leaves the editor."


@cache
def _patterns() -> Any:
    grammar = files("exid_rules.grammars").joinpath("rules.tmLanguage.json")
    return json.loads(grammar.read_text("utf-8"))["patterns"]


class Editor(ui.element, component="editor.js"):
    """It keeps the file up with the typing by itself, and calls back whenever they agree anew."""

    def __init__(self, file: RuleFile, on_saved: Callable[[], object], line: int | None) -> None:
        super().__init__()
        self.file, self._marks = file, list[Any]()
        with WRITING:
            file.history.keep(start := file.read(), FOUND)
        folder = hashlib.sha256(bytes(file.workspace.root)).hexdigest()[:16]
        self.props.update(
            name=file.name, folder=folder, start=start, line=line, patterns=_patterns()
        )
        self.on("saved", on_saved).on("opened", self._open)
        self._is_open = False
        with box("actions spread"):
            text(_KEYS, "span", "note")
            button("Earlier versions", self._list_versions)
        with ui.dialog().props("transition-duration=0") as self._dialog:
            self._card = box("card cases")

    def _open(self) -> None:
        self._is_open = True
        self._send_marks()

    def _send_marks(self) -> None:
        if self._is_open and self._marks and not self.is_deleted:
            self.run_method("mark", *self._marks)

    def go_to(self, line: int) -> None:
        self.run_method("goTo", line)

    def decorate(self, source: Source, found: Sequence[Diagnostic], notes: Iterable[Note]) -> None:
        """Beside a line stand its first mistake or warning, and its notes."""

        def place(offset: int) -> int:
            """JavaScript counts UTF-16's units."""
            return len(source.text[:offset].encode("utf-16-le", "surrogatepass")) // 2

        specs: list[dict[str, Any]] = []
        beside: dict[int, list[tuple[str, str]]] = {}
        marked = [each for each in found if each.severity in _SIGNS][:_MOST_MARKS]
        for each in sorted(marked, key=lambda each: each.severity):
            start, end = (
                each.span.start,
                min(max(each.span.end, each.span.start + 1), len(source.text)),
            )
            if start < end:
                mark = {"words": f"{each.message}\n{each.help}", "classes": f"mark {each.severity}"}
                specs.append({"from": place(start), "to": place(end), **mark})
            words = f"{_SIGNS[each.severity]} {each.message.replace('`', '')}"
            beside.setdefault(each.line, [(words, each.severity)])
        for note in notes:
            beside.setdefault(source.line(note.span.start), []).append((note.text, note.tone))
        specs += [
            {"from": place(source.line_span(line).end), "words": words, "classes": f"beside {tone}"}
            for line, said in beside.items()
            for words, tone in said
        ]
        self._marks = [source.text, specs]
        self._send_marks()

    def _list_versions(self) -> None:
        versions = {each.path.name: each for each in self.file.history.versions()}
        labels = {n: f"{v.time.astimezone():%d %b, %H:%M:%S}, {v.how}" for n, v in versions.items()}
        self._card.clear()
        with self._card:
            with box("heading"):
                text(f"Earlier versions of {self.file.name}", "h2")
                button("Close", self._dialog.close)
            now = self.file.read()
            first = next((name for name, each in versions.items() if each.text != now), None)
            choice("Version", labels, first, lambda name: show(versions[name])).classes("wide")
            panel = Panel(self.file.workspace, "version")

        def show(version: Version) -> None:
            panel.show(lambda: self._offer(version))

        if first:
            show(versions[first])
        self._dialog.open()

    def _offer(self, version: Version) -> None:
        old, now = version.text, self.file.read()
        if old == now:
            text("The file is the same as this now.")
            return

        def go_back() -> None:
            with refusals(self.file.workspace):
                self.file.save(old, self.file.read(), "an earlier version", "mine")
                self._dialog.close()

        with box("actions"):
            button("Go back to this version", go_back, main=True)
            text("The present one is kept too. These lines would go and come:", "span", "note")
        difference(now, old)
