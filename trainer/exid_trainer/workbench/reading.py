"""Each choice of how a log is read, as a line in the rule file."""

import re
from collections.abc import Mapping
from typing import Any

from exid_rules.authoring.rewrite.goal import with_column_as_goal
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError
from exid_rules.logs.log import LogOptions
from exid_rules.semantics.reading_lines import DATES, objection, read_reading
from exid_rules.semantics.schema import fold
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Report
from exid_rules.syntax.text import Span
from exid_trainer.workbench.workspace import BAD_ROWS, Workspace

SPELLINGS = "sheet", "encoding", "decimal"
# The language has no statement for these, so each is a comment that the workbench reads.
SWITCHES = {
    "drop_missing": "Leave out rows with a missing value",
    "bad_rows": "Leave out unreadable rows",
    "last_row": "A case is over at its last row",
}


def _switch_line(key: str) -> str:
    return f"# workbench: {SWITCHES[key].lower()}"


def _switch_pattern(key: str) -> re.Pattern[str]:
    return re.compile(rf"^[ \t]*{re.escape(_switch_line(key))}[ \t]*(\n|\Z)", re.MULTILINE)


def switches_in(text: str) -> list[str]:
    return [key for key in SWITCHES if _switch_pattern(key).search(text)]


def options_for(workspace: Workspace, text: str) -> LogOptions:
    """What a command would need flags for. `read_log` takes the rest from the rules."""
    said = switches_in(text)
    return LogOptions(
        drop_missing="drop_missing" in said,
        bad_rows=str(workspace.path(BAD_ROWS)) if "bad_rows" in said else None,
        last_row="terminal" if "last_row" in said else "cut-off",
    )


def recorded_options(workspace: Workspace, seen: Mapping[str, Any]) -> LogOptions:
    """As a log that a run lists was read, but with no path that could lead out of the folder."""
    bad_rows = str(workspace.path(BAD_ROWS)) if seen["options"].get("bad_rows") else None
    return LogOptions(**seen["options"] | {"bad_rows": bad_rows})


def spelling_in(lines: Lines) -> dict[str, Any]:
    """How the file is written, by the names of `LogOptions`."""
    said = read_reading(lines.file, Report(lines.source)).options
    keys = *SPELLINGS, "dates", "timezone"
    return {key: said[key] for key in keys if key in said and not objection(key, said[key])}


def quoted(name: str) -> str:
    if '"' in name:
        raise ExidError(f"`{name}` has a quotation mark in it. Rename it in the log")
    return f'"{" ".join(name.split())}"'


def with_choice(lines: Lines, key: str, value: Any) -> Lines:
    """No value takes the choice back."""
    if key in SWITCHES:
        text = _switch_pattern(key).sub("", lines.text)
        return Lines(f"{_switch_line(key)}\n{text}" if value else text)
    if value and (cause := objection(key, value)):
        raise ExidError(cause)
    if key in SPELLINGS:
        said = spelling_in(lines) | {key: value}
        words = " ".join(f"{each} {quoted(said[each])}" for each in SPELLINGS if said.get(each))
        old = lines.of(s.Spelling)
        return lines.put(f"log {words}", old) if words else lines.without(*old)
    if (time := lines.role("time")) is None:
        raise ExidError("first say which column holds the date or time")
    own = DATES if key == "dates" else ("zone",)
    parts = [lines.said(s.Node(Span(time.span.start, time.columns[-1].span.end)))]
    parts += [value if key == "dates" else f"zone {quoted(value)}"] if value else []
    parts += [lines.said(trait) for trait in time.traits if trait.word not in own]
    return lines.put(" ".join(parts), [time])


def with_options(lines: Lines, options: Mapping[str, Any]) -> Lines:
    """With lines that say what these flags did. One that would have had no effect is left out."""
    given = {key: value for key, value in options.items() if value and value != "cut-off"}
    for key, value in given.items():
        if key in SWITCHES and key not in switches_in(lines.text):
            lines = with_choice(lines, key, value)
        elif key in SPELLINGS or (key in {"dates", "timezone"} and lines.role("time")):
            lines = (
                lines if spelling_in(lines).get(key) == value else with_choice(lines, key, value)
            )
        elif key in {"episode", "step"} or (key == "action" and lines.of(s.Actions)):
            old = lines.role(key)
            if fold(old.names[0] if old else key) != fold(value):
                lines = lines.put(f"{key} from {quoted(value)}", [old] if old else [])
        elif key == "action" and len(parts := lines.of(s.Action)) == 1:
            lines = _with_origin(lines, parts[0], value)
        elif key in {"reward", "cost"} and not lines.of(s.Reward):
            old = lines.role("reward")
            if key == "cost" or fold(old.names[0] if old else key) != fold(value):
                lines = with_column_as_goal(lines, value, 1 if key == "reward" else -1)
    return lines


def _with_origin(lines: Lines, part: s.Action, column: str) -> Lines:
    if part.formula or fold(part.column.value if part.column else part.name.text) == fold(column):
        return lines
    if part.column:
        return lines.edited((part.column.span, quoted(column)))
    return lines.put(f"{lines.said(part)} from {quoted(column)}", [part])
