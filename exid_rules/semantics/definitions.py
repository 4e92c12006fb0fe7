"""The names that are defined by expressions, and the order in which they can be worked out."""

from collections.abc import Container, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from exid_rules.core.errors import listing
from exid_rules.core.limits import MOST_NESTING
from exid_rules.semantics.functions import FUNCTIONS
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Related, Report
from exid_rules.syntax.text import Span

# The lines that may give a variable of a decision by a formula.
Variable = s.State | s.Outcome | s.Action | s.Taken
Definition = s.Let | s.Param | s.Table | Variable
# Among the keys that an expression reads, these stand for its windows. No name has a space.
WINDOW, FORWARD_WINDOW = "a window", "a window ahead"


def key_of(node: Definition) -> str:
    """A table may share its name with a state, so its key is `name()`."""
    return node.name.text + ("()" if isinstance(node, s.Table) else "")


def _kinds_of_row(file: s.File) -> set[s.Node]:
    """The names that a column is tested for. `kind == glucose` reads no state `glucose`."""
    sets = {node.name.text: node.labels for node in file.of_kind(s.Type)}
    labels: dict[str, set[str]] = {}
    for line in (column.like for column in file.of_kind(s.Column)):
        if isinstance(domain := line.domain or sets.get(getattr(line.kind, "text", "")), s.Labels):
            labels[line.name.text] = {item.name.text for item in domain.items}
    found: set[s.Node] = set()
    for node in s.walk(*file.statements) if labels else ():
        match node:
            case (
                s.Comparison(operands=[s.Name(text=name), *others])
                | s.Membership(subject=s.Name(text=name), among=s.Members(items=[*others]))
            ):
                found.update(n for n in others if getattr(n, "text", "") in labels.get(name, ()))
    return found


def _keys_in(*roots: s.Node, labels: Container[s.Node]) -> Iterator[str]:
    skipped: set[s.Node] = set()
    for node in s.walk(*roots):
        if isinstance(node, s.Call):
            skipped.add(node.function)
            yield f"{node.function.text}()"
            if (function := FUNCTIONS.get(node.function.text)) and function.takes == "time":
                skipped.update(n for n in node.arguments if getattr(n, "text", "") == "time")
        elif isinstance(node, s.Reach):
            yield from [WINDOW, FORWARD_WINDOW][: 1 + (node.way == "next")]
        elif isinstance(node, s.Entry):
            skipped.add(node.key)
        elif isinstance(node, s.Name) and node not in skipped and node not in labels:
            yield node.text


def _body(node: Definition) -> tuple[s.Node, ...]:
    if isinstance(node, s.Table):
        return node.entries
    value = node.formula if isinstance(node, Variable) else node.value
    return (value,) if value else ()


class Definitions:
    def __init__(self, file: s.File) -> None:
        self.lines: dict[str, Definition] = {}
        self._labels = _kinds_of_row(file)
        for kind in s.State, s.Param, s.Let, s.Table:
            for node in file.statements:
                if isinstance(node, kind):
                    self.lines.setdefault(key_of(node), node)
        for line in file.statements:
            if isinstance(line, s.Outcome | s.Action | s.Taken) and line.formula:
                self.lines.setdefault(key_of(line), line)
        self.reads = {key: [*self.keys_in(*_body(node))] for key, node in self.lines.items()}

    def keys_in(self, *roots: s.Node) -> Iterator[str]:
        """The names that these read and the functions that they call."""
        return _keys_in(*roots, labels=self._labels)

    @property
    def named_values(self) -> set[str]:
        """The keys of all but the action's and the outcomes' formulas."""
        later = s.Outcome | s.Action | s.Taken
        return {key for key, line in self.lines.items() if not isinstance(line, later)}

    def reached(self, *roots: s.Node, through_variables: bool = False) -> set[str]:
        """The keys in these, and in the `let`s and tables that they lead to."""
        found, pending = set[str](), list(self.keys_in(*roots))
        while pending:
            if (key := pending.pop()) not in found:
                found.add(key)
                if through_variables or not isinstance(self.lines.get(key), Variable):
                    pending += self.reads.get(key, ())
        return found

    def lets_before(self, name: str, done: Container[str]) -> list[str]:
        """This `let` after those that it needs, without recursion: a chain may be very long."""
        order, seen, pending = [], {name}, [(name, iter(self.reads[name]))]
        while pending:
            for key in pending[-1][1]:
                if key not in seen and key not in done and isinstance(self.lines.get(key), s.Let):
                    seen.add(key)
                    pending.append((key, iter(self.reads[key])))
                    break
            else:
                order.append(pending.pop()[0])
        return order


def in_order(
    needs: Mapping[str, list[str]], spans: Mapping[str, Span], report: Report, code: str, help: str
) -> tuple[list[str], set[str]]:
    """The keys, each after those that it needs, and those that were reported as on a cycle."""
    graph = {key: [other for other in others if other in needs] for key, others in needs.items()}
    circular: set[str] = set()
    while len(report) <= MOST_NESTING or not circular:
        try:
            return list(TopologicalSorter(graph).static_order()), circular
        except CycleError as error:
            first, *others = keys = sorted(set(error.args[1]), key=lambda key: spans[key])
            way = f", through {listing(f'`{key}`' for key in others)}" if others else ""
            related = Related(spans[others[0]], "part of the circle") if others else None
            report.add(code, spans[first], f"`{first}` is defined by itself{way}", help, related)
            circular.update(keys)
            graph |= {key: [] for key in keys}
    return [], set(graph)
