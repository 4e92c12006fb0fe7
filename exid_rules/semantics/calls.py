"""Gives calls their meaning: tables, curves and the built-in functions."""

from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import pairwise
from typing import Any, Protocol, cast

from exid_rules.core.errors import listing
from exid_rules.semantics import arithmetic
from exid_rules.semantics import terms as t
from exid_rules.semantics.definitions import Definitions, key_of
from exid_rules.semantics.durations import reach_of, steps_of
from exid_rules.semantics.functions import FUNCTIONS, Function
from exid_rules.semantics.gathered import Gathering, is_window, text_of
from exid_rules.semantics.numbers import real_number, whole_number
from exid_rules.semantics.schema import Feature, Label, Schema
from exid_rules.semantics.scopes import FORMULA, Category, Scope, Value
from exid_rules.syntax import nodes as s
from exid_rules.syntax.commas import report_decimal_comma, tight_commas
from exid_rules.syntax.diagnostics import Related, Report

Entries = dict[str | float, t.Number]
_WINDOW_FOR = {"min": "lowest", "max": "highest", "last": "latest", "previous": "latest"}
_WINDOW_FOR |= {"average": "mean", "avg": "mean", "total": "sum"}
_COUNTS = {1: "one", 2: "two", 3: "three"}


class Reader(Protocol):
    """What checks a call's arguments."""

    schema: Schema
    report: Report
    definitions: Definitions
    circular: set[str]
    scope: Scope
    outcomes: dict[str, Feature]
    gathering: Gathering

    def within(self, scope: Scope, latest: t.Known = ...) -> AbstractContextManager[None]: ...
    def value(self, node: s.Expression) -> Value | None: ...
    def condition(self, node: s.Expression) -> t.Condition | None: ...
    def as_number(self, node: s.Expression, value: Value | None) -> t.Number | None: ...
    def finite(self, node: s.Node, value: t.Number) -> t.Number | None: ...
    def label(self, node: s.Expression, feature: Feature) -> Label | None: ...
    def unknown(self, name: s.Name, what: str, known: list[str]) -> None: ...


class Calls:
    def __init__(self, reader: Reader) -> None:
        self.reader, self.report = reader, reader.report
        self._entries: dict[tuple[str, bool], Entries | None] = {}

    def _number(self, node: s.Expression) -> t.Number | None:
        return self.reader.as_number(node, self.reader.value(node))

    def value(self, node: s.Call) -> Value | None:
        name, lines = node.function.text, self.reader.definitions.lines
        if isinstance(table := lines.get(f"{name}()"), s.Table):
            usage = Function(f"{name}(x)", "")
            return self._look_up(node, table) if self._is_counted(node, usage) else None
        function = FUNCTIONS.get(name)
        if is_window(node) or (function and function.takes == "window"):
            return self._window(node, function)
        if function is None:
            tables = [key[:-2] for key in lines if key.endswith("()")]
            self.reader.unknown(node.function, "function", [*tables, *FUNCTIONS])
            return None
        if function.takes == "trait":
            help = "Write `per episode` on a `param`, or add `episode` to a `depends on` line."
            self.report.add("wrong-kind", node.span, "`estimate` takes the name of a trait", help)
            return None
        if name == "previous" and isinstance(delay := node.arguments[-1], s.Delay):
            steps, plain = (
                steps_of(delay, self.report),
                replace(node, arguments=node.arguments[:-1]),
            )
            is_sound = steps and self._is_counted(plain, function)
            return self._recalled(plain, function, steps) if is_sound else None
        if not self._is_counted(node, function):
            return None
        if function.takes != "numbers":
            return (
                self._next(node.arguments[0]) if name == "next" else self._recalled(node, function)
            )
        arguments = [self._number(argument) for argument in node.arguments]
        if not all(arguments):
            return None
        return self.reader.finite(node, arithmetic.call(function, *filter(None, arguments)))

    def _is_counted(self, node: s.Call, function: Function) -> bool:
        extra, tight = (
            len(node.arguments) - function.count,
            [*tight_commas(self.report.source, node.arguments)],
        )
        # `min(x, 0,5)` is a decimal comma, and `min(x,0,5)` is three numbers.
        is_mixed = extra > 0 and tight and ", " in self.report.source[node.span]
        if extra == 0 or (extra > 0 and function.takes_more and not is_mixed):
            return True
        if tight:
            report_decimal_comma(self.report, tight[-1])
            return False
        noun = "number" if function.takes == "numbers" else "argument"
        count = _COUNTS[function.count] + (" or more" if function.takes_more else "")
        message = f"`{function.name}` takes {count} {noun}{'s' if function.count > 1 else ''}"
        help = f"Write it like `{function.usage}`."
        if function.name == "previous" and extra == 1:
            operand, steps = (text_of(each, self.report.source) for each in node.arguments)
            message, help = "a delay needs its unit", f"Write `previous({operand}, {steps} steps)`."
        self.report.add("wrong-kind", node.span, message, help)
        return False

    def _next(self, argument: s.Expression) -> Value | None:
        reader = self.reader
        scope = reader.scope._replace(decides=False)
        with reader.within(scope._replace(ahead=False), t.Known.FROM_HISTORY):
            if reader.value(argument) is None:
                return None
        with reader.within(scope._replace(ahead=True)):
            return reader.value(argument)

    def _lacks_time(self, node: s.Node, what: str) -> bool:
        if self.reader.schema.time is None:
            help = 'Add a line such as `time from "Timestamp" every 5 min`.'
            self.report.add("missing-declaration", node.span, f"`{what}` needs a time column", help)
        return self.reader.schema.time is None

    def _of_other_rows(self) -> AbstractContextManager[None]:
        """There the action and the outcomes are known too."""
        return self.reader.within(FORMULA._replace(in_model=self.reader.scope.in_model))

    def _looks_ahead(self, node: s.Call, operand: t.Node) -> bool:
        """What another row gives must be about that row alone, or its closing could not be told."""
        if any(map(t.is_of_later_rows, t.nodes_in(operand))):
            message = f"`{node.function.text}` cannot hold what looks at later rows"
            help = "Give that part an `outcome` line, and name the outcome here."
            self.report.add("leaking-column", node.span, message, help)
            return True
        return False

    def _window(self, node: s.Call, function: Function | None) -> t.Number | None:
        reader, text, name = self.reader, text_of(node, self.report.source), node.function.text
        if function is None or function.takes != "window":
            meant = _WINDOW_FOR.get(name)
            names = [f"`{n}`" for n, each in FUNCTIONS.items() if each.takes == "window"]
            help = f"Write `{meant}`." if meant else f"Write {listing(names, 'or')}."
            self.report.add("bad-window", node.function.span, f"`{name}` takes no window", help)
            return None
        if len(node.arguments) != 2 or not isinstance(node.arguments[1], s.Reach):
            message = f"`{name}` takes one argument, and then a window"
            self.report.add("bad-window", node.span, message, f"Write it like `{function.usage}`.")
            return None
        if reader.scope.in_model and text in reader.outcomes:
            return t.Variable(reader.outcomes[text], t.Known.AFTERWARDS)
        reach = reach_of(node.arguments[1], self.report)
        if reach is None or (not reach.in_steps and self._lacks_time(node, name)):
            return None
        with self._of_other_rows():
            value, where = self._counted_part(node.arguments[0], name == "count")
        if not (value and where):
            return None
        ahead, is_exclusive = reader.scope.ahead, reader.scope.gives_action and reach.is_forward
        text = f"next({text})" if ahead else text + (" for the action" if is_exclusive else "")
        window = t.Window(
            *(text, function, t.Choose(((where, value),), t.NO_VALUE), ahead),
            value=value,
            where=where,
            reach=reach,
            is_exclusive=is_exclusive,
        )
        is_refused = self._looks_ahead(node, window.operand) or self._is_open(node, window)
        return None if is_refused else window

    def _counted_part(
        self, node: s.Expression, counts: bool
    ) -> tuple[t.Number | None, t.Condition | None]:
        """A window's value, and the condition on its rows."""
        tests = [node.condition] if isinstance(node, s.Filtered) else []
        subject = node.value if isinstance(node, s.Filtered) else node
        value = t.ONE if counts else self._number(subject)
        parts = [self.reader.condition(each) for each in ([subject] if counts else []) + tests]
        return value, t.Shared(t.AllOf(tuple(filter(None, parts)))) if all(parts) else None

    def _is_open(self, node: s.Call, window: t.Window) -> bool:
        """Whether a window over the future could still change after it has closed."""
        late = t.reads(window.operand) & self.reader.gathering.late
        if window.is_exclusive and not window.reads_events:
            message, help = "the action's window reads only columns", "Declare them with `column`."
        elif window.reach.is_forward and late:
            message = f"`{min(late)}` is itself known only once a window has closed"
            help = "Read the columns that it is worked out from, over the whole time."
        else:
            return False
        self.report.add("bad-window", node.span, message, help)
        return True

    def _recalled(self, node: s.Call, function: Function, steps: int | None = None) -> Value | None:
        reader, (argument,), name = self.reader, node.arguments, function.name
        if function.needs_time and self._lacks_time(node, name):
            return None
        text, ahead = text_of(node, self.report.source), reader.scope.ahead
        text = f"next({text})" if ahead else text
        if function.takes == "time":
            if getattr(argument, "text", None) == "time":
                return t.Recalled(text, function, None, ahead)
            message = f"`{name}` takes the time"
            self.report.add("wrong-kind", node.span, message, f"Write `{function.usage}`.")
            return None
        with self._of_other_rows():
            value = (reader.condition if function.takes == "condition" else reader.value)(argument)
        if value and self._looks_ahead(node, value.code if isinstance(value, Category) else value):
            return None

        def recalled(operand: t.Node) -> t.Recalled:
            """Delays of one operand have the same names along the way, so they share memory."""
            if steps is None:
                return t.Recalled(text, function, operand, ahead)
            for step in range(1, steps + 1):
                own = f"{text_of(argument, self.report.source)}, {step} back"
                is_ahead = ahead and step == steps
                operand = t.Recalled(
                    f"next({own})" if is_ahead else own, function, operand, is_ahead
                )
            return cast(t.Recalled, operand)

        if isinstance(value, Category):
            return Category(recalled(value.code), value.feature)
        if value and value.is_condition and function.takes == "value":
            return t.Compare("==", recalled(t.counted(cast(t.Condition, value))), t.ONE)
        return value and recalled(value)

    def entries(self, table: s.Table) -> Entries | None:
        scope = Scope(keeps_params=self.reader.scope.keeps_params)
        if (key := (table.name.text, scope.keeps_params)) not in self._entries:
            self._entries[key] = None
            if key_of(table) not in self.reader.circular:
                with self.reader.within(scope, t.Known.ALWAYS):
                    values = [self._number(entry.value) for entry in table.entries]
                if (keys := self._keys(table)) and all(values):
                    self._entries[key] = dict(
                        zip(keys, map(arithmetic.shared, filter(None, values)), strict=True)
                    )
        return self._entries[key]

    def _keys(self, table: s.Table) -> list[str | float] | None:
        def refuse(entry: s.Entry, message: str, help: str, other: s.Entry | None = None) -> Any:
            related = Related(other.key.span, "the other one") if other else None
            self.report.add("bad-declaration", entry.key.span, message, help, related)

        owners: dict[str | float, s.Entry] = {}
        read = real_number if table.is_curve else whole_number
        for entry in table.entries:
            is_name = isinstance(entry.key, s.Name)
            if is_name and table.is_curve:
                return refuse(entry, "a curve's points are at numbers", "Use `table` for names.")
            if type(entry.key) is not type(table.entries[0].key):
                return refuse(entry, "the keys mix names and numbers", "Use one kind.")
            key = (
                read(entry.key, self.report) if isinstance(entry.key, s.Number) else entry.key.text
            )
            if key is None:
                return None
            if (other := owners.setdefault(key, entry)) is not entry:
                return refuse(entry, f"`{entry.key.text}` is given twice", "Keep one.", other)
        for before, after in pairwise(owners if table.is_curve else ()):
            if (
                not arithmetic.constant(float(before)).value
                < arithmetic.constant(float(after)).value
            ):
                help = "List them from the lowest to the highest."
                return refuse(owners[after], "a curve's points must rise", help, owners[before])
        return list(owners)

    def _look_up(self, node: s.Call, table: s.Table) -> t.Number | None:
        (argument,), entries = node.arguments, self.entries(table)
        if (subject := self.reader.value(argument)) is None or entries is None:
            return None
        if isinstance(table.entries[0].key, s.Name):
            found = self._by_name(node, table, subject, entries)
        elif key := self.reader.as_number(argument, subject):
            points = [(arithmetic.constant(float(at)), value) for at, value in entries.items()]
            found = arithmetic.interpolate(key, points) if table.is_curve else None
            if found is None and self._is_key(node, key, entries):
                found = arithmetic.look_up(key, points)
        else:
            return None
        return found and t.Shared(found, self.report.source.excerpt(node.span, node.span.end))

    def _is_key(self, node: s.Call, key: t.Number, entries: Entries) -> bool:
        name = node.function.text
        if isinstance(key, t.Variable) and not key.is_whole:
            message = f"`{key.name}` is not a whole number, so a table cannot look it up"
            help = f"Write `{name}(round({key.name}))`, or make `{name}` a `curve`."
            self.report.add("wrong-kind", node.span, message, help)
            return False
        if isinstance(key, t.Constant) and float(key.value) not in entries:
            message = f"the table `{name}` has no entry for {key.value:g}"
            self.report.add("missing-key", node.span, message, "Add one.")
            return False
        return True

    def _by_name(
        self, node: s.Call, table: s.Table, subject: Value, entries: Entries
    ) -> t.Number | None:
        name = table.name.text
        if not isinstance(subject, Category):
            message = f"the keys of `{name}` are names, so it takes a category or the action"
            self.report.add(
                "wrong-kind", node.span, message, "Give it one, or use numbers as keys."
            )
            return None
        labels = subject.feature.categories
        if lacking := [f"`{label.name}`" for label in labels if label.name not in entries]:
            known = {label.name for label in labels}
            if strays := [entry.key for entry in table.entries if entry.key.text not in known]:
                self.reader.label(strays[0], subject.feature)
                return None
            message = f"the table `{name}` has no entry for {listing(lacking, 'or')}"
            related = Related(table.name.span, "the table")
            self.report.add("missing-key", node.span, message, "Give each its value.", related)
            return None
        points = [(arithmetic.constant(label.code), entries[label.name]) for label in labels]
        return arithmetic.look_up(subject.code, points)
