"""The editor: NiceGUI's, taught the language, with marks in the text and notes beside lines."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from nicegui import ui

from exid_rules.syntax.diagnostics import Diagnostic
from exid_rules.syntax.text import Source
from exid_trainer.workbench.marks import Note

_MOST_MARKS = 200
_SIGNS = {"error": "✕", "warning": "!"}


@cache
def _patterns() -> Any:
    grammar = files("exid_rules.grammars").joinpath("rules.tmLanguage.json")
    return json.loads(grammar.read_text("utf-8"))["patterns"]


class Editor:
    """Its element is never updated, since that would put the server's text over newer typing."""

    def __init__(self, text: str, on_change: Callable[[], Any]) -> None:
        self._element = ui.codemirror(text, on_change=on_change, line_wrapping=True)
        self._call("teach", _patterns())

    @property
    def text(self) -> str:
        return self._element.value or ""

    def _call(self, function: str, argument: Any) -> None:
        element = f"getElement({self._element.id})"
        # A newer editor may have replaced this one by the time that the module has loaded.
        call = f"{element} && editor.{function}({element}, {json.dumps(argument)})"
        code = f"import('/assets/editor.js').then((editor) => {call})"
        self._element.client.run_javascript(code)

    def go_to(self, line: int) -> None:
        self._call("goTo", line)

    def decorate(self, source: Source, found: Sequence[Diagnostic], notes: Iterable[Note]) -> None:
        """A line with a mistake or a warning shows that in place of its notes."""
        specs: list[dict[str, Any]] = []
        beside: dict[int, list[tuple[str, str]]] = {}
        marked = [each for each in found if each.severity in _SIGNS][:_MOST_MARKS]
        for each in sorted(marked, key=lambda each: each.severity):
            start, end = (
                each.span.start,
                min(max(each.span.end, each.span.start + 1), len(source.text)),
            )
            if start < end:
                title = {"title": f"{each.message}\n{each.help}"}
                mark = {"from": start, "to": end, "class": f"mark {each.severity}"}
                specs.append({"kind": "mark", "attributes": title, **mark})
            words = f"{_SIGNS[each.severity]} {each.message.replace('`', '')}"
            beside.setdefault(each.line, [(words, each.severity)])
        taken = set(beside)
        for note in notes:
            if (line := source.line(note.span.start)) not in taken:
                beside.setdefault(line, []).append((note.text, note.tone))
        for line, said in beside.items():
            widget = {
                "text": " | ".join(words for words, _ in said),
                "class": f"beside {said[0][1]}",
            }
            specs.append({"kind": "widget", "position": source.line_span(line).end, **widget})
        self._call("decorate", {"specs": specs, "length": len(self.text)})
