"""Finds what only the log's own rows can give: raw columns, late outcomes and most windows.

A model of the world holds states, the action and outcomes, and no more. So a state that reads one
of these is *gathered*, and is learned as a recorded one is. In a reward, an ending, a measure or an
effect, each becomes an *implied* outcome.
"""

from collections.abc import Iterator

from exid_rules.semantics import terms as t
from exid_rules.semantics.definitions import FORWARD_WINDOW, WINDOW, Definitions
from exid_rules.semantics.durations import carried_rows, reach_of
from exid_rules.semantics.functions import FUNCTIONS
from exid_rules.semantics.reading_lines import named_columns
from exid_rules.semantics.schema import Schema, fold
from exid_rules.syntax import nodes as s
from exid_rules.syntax.text import Source


def is_window(node: s.Node) -> bool:
    return isinstance(node, s.Call) and isinstance(node.arguments[-1], s.Reach)


def text_of(node: s.Node, source: Source) -> str:
    """What an implied outcome, or a call of memory, is known by."""
    return source.excerpt(node.span, node.span.end)


class Gathering:
    def __init__(self, file: s.File, definitions: Definitions, every: float | None) -> None:
        self.file, self.definitions, self.every = file, definitions, every
        self.columns = {node.name.text for node in file.of_kind(s.Column)}
        self.has_events = bool(file.of_kind(s.Decision))
        self.late = {
            node.name.text
            for node in file.of_kind(s.Outcome)
            if node.formula
            and FORWARD_WINDOW in definitions.reached(node.formula, through_variables=True)
        }
        """The outcomes that may still be open at the next decision."""

    def _parts(self, *roots: s.Node) -> Iterator[s.Node]:
        """The nodes of these, and of the `let`s that they reach."""
        lines = map(self.definitions.lines.get, sorted(self.definitions.reached(*roots)))
        return s.walk(*roots, *(line.value for line in lines if isinstance(line, s.Let)))

    def _is_carried(self, window: s.Call) -> bool:
        last, reads = window.arguments[-1], self.definitions.reached(*window.arguments[:-1])
        reach = reach_of(last) if isinstance(last, s.Reach) else None
        if not (reach and carried_rows(reach, self.every)) or reads & {*self.columns, *self.late}:
            return False
        constants = s.Let | s.Param | s.Table
        lines = self.definitions.lines
        reads_decisions = any(
            not (key.endswith("()") or isinstance(lines.get(key), constants)) for key in reads
        )
        return reads_decisions or not self.has_events

    def _lacks_a_model(self, node: s.Node) -> bool:
        return isinstance(node, s.Call) and is_window(node) and not self._is_carried(node)

    def is_gathered(self, formula: s.Expression) -> bool:
        reads = self.definitions.reached(formula)
        if reads & {*self.columns, *self.late}:
            return True
        clocks = {f"{name}()" for name, function in FUNCTIONS.items() if function.needs_time}
        if self.has_events and not self.every and reads & clocks:
            return True
        return WINDOW in reads and any(map(self._lacks_a_model, self._parts(formula)))

    def implied(self, source: Source) -> dict[str, s.Expression]:
        """By name. What stands inside one of them is no outcome of its own."""
        kinds = s.Reward | s.Ends | s.Measure
        roots: list[s.Node] = [node for node in self.file.statements if isinstance(node, kinds)]
        equations = self.file.of_kind(s.Equation)
        roots += [part for node in equations for part in (node.value, node.condition) if part]
        if not self.definitions.reached(*roots) & {*self.columns, WINDOW}:
            return {}
        found: dict[str, s.Expression] = {}
        seen: set[str] = set()
        for root in roots:
            names, inside = set(s.names_in(root)), 0
            for node in (each for each in s.walk(root) if each.span.start >= inside):
                if isinstance(node, s.Call) and self._lacks_a_model(node):
                    found.setdefault(text_of(node, source), node)
                    inside = node.span.end
                elif isinstance(node, s.Name) and node in names and node.text not in seen:
                    seen.add(node.text)
                    if node.text in self.columns:
                        found[node.text] = node
                    elif isinstance(line := self.definitions.lines.get(node.text), s.Let):
                        roots.append(line.value)
        return found


def raw_columns(file: s.File, schema: Schema) -> dict[str, t.Raw]:
    """By name. One that is also the action or an outcome is known no earlier than that is."""
    named = named_columns(file)
    later = {named["reward"]: t.Known.AFTERWARDS}
    if schema.actions and not file.of_kind(s.Taken):
        later[named["action"]] = t.Known.WITH_ACTION
    columns = {column.name: fold(column.column) for column in schema.columns}
    for line in file.statements:
        if isinstance(line, s.Outcome | s.Action | s.Taken):
            known = t.Known.AFTERWARDS if isinstance(line, s.Outcome) else t.Known.WITH_ACTION
            if isinstance(line.formula, s.Name) and line.formula.text in columns:
                later[columns[line.formula.text]] = known
            elif not (line.formula or isinstance(line, s.Taken)):
                later[fold(line.column.value if line.column else line.name.text)] = known
    return {
        column.name: t.Raw(column, later.get(columns[column.name], t.Known.FROM_HISTORY))
        for column in schema.columns
    }
