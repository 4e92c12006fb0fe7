"""Reads a file's declarations into a `Schema`, filling gaps from a known environment."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from exid_rules.core.errors import closest, listing
from exid_rules.core.limits import LARGEST_WHOLE, MOST_ENTRIES, MOST_LISTED, MOST_STEPS
from exid_rules.semantics import picture_lines
from exid_rules.semantics.environments import KNOWN_ENVIRONMENTS
from exid_rules.semantics.numbers import real_number, whole_number
from exid_rules.semantics.pictures import Picture
from exid_rules.semantics.reading_lines import named_columns
from exid_rules.semantics.record_lines import as_column, with_record, with_traits
from exid_rules.semantics.schema import Component, Feature, Kind, Label, Schema, fold
from exid_rules.syntax import nodes as syntax
from exid_rules.syntax.diagnostics import Related, Report
from exid_rules.syntax.text import NOWHERE, Span

NodeT = TypeVar("NodeT", bound=syntax.Node)

_KINDS: dict[str, Kind] = {"real": "real", "integer": "integer", "flag": "flag"}


def value_names(file: syntax.File) -> list[syntax.Name]:
    """The names of everything that an expression can read."""
    kinds = (syntax.State, syntax.Let, syntax.Param, syntax.Outcome, syntax.Column)
    return [node.name for node in file.statements if isinstance(node, kinds)]


def action_names(file: syntax.File) -> list[syntax.Name]:
    labels = [label for node in file.of_kind(syntax.Actions)[:1] for label in node.labels.items]
    return [label.name for label in labels] + [node.name for node in file.of_kind(syntax.Action)]


def read_schema(file: syntax.File, report: Report, environment: str | None) -> Schema:
    return _Declarations(file, report).schema(environment)


def read_range(
    node: syntax.Interval, report: Report, whole: bool = False
) -> tuple[float, float] | None:
    read = whole_number if whole else real_number
    low, high = read(node.low, report), read(node.high, report)
    if low is None or high is None:
        return None
    if low > high:
        help = f"Put the lower end first: `[{node.high.text}, {node.low.text}]`."
        report.add("empty-range", node.span, "this range runs backwards", help)
        return None
    return low, high


def _are_whole(values: Sequence[float]) -> bool:
    return bool(values) and all(not value % 1 and abs(value) <= LARGEST_WHOLE for value in values)


class _Declarations:
    def __init__(self, file: syntax.File, report: Report) -> None:
        self.file = file
        self.report = report
        self.states = file.of_kind(syntax.State)
        self.types = {n.name.text: self.labels(n.labels) for n in file.of_kind(syntax.Type)}

    def refuse(self, span: Span, message: str, help: str) -> None:
        self.report.add("bad-declaration", span, message, help)

    def schema(self, environment: str | None) -> Schema:
        named = self.environment()
        # What follows a module's name is the id. The name itself is never kept: it would run code.
        environment = environment.rpartition(":")[2] if environment else named
        known = KNOWN_ENVIRONMENTS.get(environment or "")
        features = [
            with_traits(self.feature(index, node), node, self.report)
            for index, node in enumerate(self.states)
        ]
        size, unnamed_kind, picture = self.observation(known)
        features = self.with_sightings(features, picture, known)
        if picture:
            features, size = self.around(picture, features, known)
        elif known:
            features, size = self.completed(features, size, known)
        actions, components = self.actions(known)
        self.check_names()
        self.check_columns(features)
        size = self.checked_size(features, size)
        schema = Schema(
            tuple(features), size, unnamed_kind, actions, components, environment, self.discount()
        )
        schema = replace(schema, picture=picture)
        if known:
            self.compare(schema, known)
        self.check_complete(schema)
        self.only(syntax.Reward)
        self.only(syntax.Decision)
        schema = replace(schema, outcomes=self.outcomes(), columns=self.columns())
        return with_record(schema, self.file, self.report)

    def outcomes(self) -> tuple[Feature, ...]:
        return tuple(
            replace(
                self.feature(0, syntax.State(n.span, n.name, n.kind, n.domain, n.column, None)),
                gathered=bool(n.formula) or n.is_unrecorded,
            )
            for n in self.file.of_kind(syntax.Outcome)
        )

    def columns(self) -> tuple[Feature, ...]:
        lines = (node.like for node in self.file.of_kind(syntax.Column))
        return tuple(as_column(self.feature(0, line), line, self.report) for line in lines)

    def only(self, kind: type[NodeT]) -> NodeT | None:
        nodes = self.file.of_kind(kind)
        for node in nodes[1:]:
            message = f"there can be only one `{kind.__name__.lower()}` line"
            first = Related(nodes[0].span, "the first one")
            self.report.add("bad-declaration", node.span, message, "Keep one of them.", first)
        return nodes[0] if nodes else None

    def environment(self) -> str | None:
        node = self.only(syntax.Environment)
        if node and ":" in node.id.value:
            help = "Give it on the command line instead: `--env package.module:Name-v0`."
            self.refuse(node.id.span, "a rule file cannot name code to import", help)
        return node.id.value if node else None

    def discount(self) -> float | None:
        node = self.only(syntax.Discount)
        if node and not 0 <= node.value.value < 1:
            help = "`discount 0.99` looks about 100 steps ahead, and `discount 0.9` about 10."
            self.refuse(node.value.span, "the discount must be at least 0 and under 1", help)
        return node.value.value if node else None

    def observation(self, known: Schema | None) -> tuple[int | None, Kind | None, Picture | None]:
        node = self.only(syntax.Observation)
        if node and picture_lines.is_shaped(node):
            shaped = picture_lines.declared_picture(node, self.report)
            return shaped.size, "category" if shaped.kind == "category" else "real", shaped
        picture = picture_lines.inherited_picture(self.file, known)
        if node is None:
            return None, known.unnamed_kind if known else None, picture
        kind = self.kind(node.kind, {**_KINDS, "category": "category"}) if node.kind else None
        size = whole_number(node.size, self.report)
        if size is not None and not 1 <= size <= MOST_ENTRIES:
            message = f"an observation has 1 to {MOST_ENTRIES:,} entries"
            self.refuse(node.size.span, message, "Give the length of the state vector.")
            return None, kind, None
        return size, kind, picture

    def with_sightings(
        self, features: list[Feature], picture: Picture | None, known: Schema | None
    ) -> list[Feature]:
        sets = [*self.types.values(), *(feature.categories for feature in features)]
        sets += [feature.categories for feature in known.features] if known else []
        codes: dict[str, set[int]] = {}
        for label in (label for labels in sets for label in labels):
            codes.setdefault(label.name, set()).add(label.code)
        # A picture on a line that could not be read is not reported as lacking.
        report = Report(self.report.source) if "observation" in self.file.unread else self.report
        return [
            picture_lines.seen(each, node.sighting, picture, codes, report)
            if node.sighting
            else each
            for each, node in zip(features, self.states, strict=True)
        ]

    def around(
        self, picture: Picture, own: list[Feature], known: Schema | None
    ) -> tuple[list[Feature], int]:
        """What is seen or computed stands after the picture. Other states are its cells."""
        theirs = known.features if known and known.picture == picture else ()
        places, size, placed = {each.name: each.index for each in theirs}, picture.size, []
        for feature, node in zip(own, self.states, strict=True):
            if picture_lines.is_beside_picture(node):
                index, size = size, size + 1
            else:
                picture_lines.check_cell(node, picture, feature.name in places, self.report)
                index = feature.index if node.position else places.get(feature.name, feature.index)
            placed.append(replace(feature, index=index))
        return placed + self.unclaimed(theirs, placed), size

    def unclaimed(self, theirs: Sequence[Feature], own: Sequence[Feature]) -> list[Feature]:
        """A known environment's states whose places and names the file leaves free."""
        indices = {feature.index for feature in own}
        names = {name.text.casefold() for name in value_names(self.file) + action_names(self.file)}
        return [f for f in theirs if f.index not in indices and f.name not in names]

    def kind(self, name: syntax.Name, kinds: dict[str, Kind]) -> Kind:
        if name.text not in kinds and name.text not in self.file.unread:
            meant = closest(name.text, kinds)
            help = f"Did you mean `{meant}`?" if meant else f"Write {listing(kinds, 'or')}."
            self.report.add("unknown-name", name.span, f"there is no kind `{name.text}`", help)
        return kinds.get(name.text, "category")

    def labels(self, node: syntax.Labels) -> tuple[Label, ...]:
        uncoded = [item for item in node.items if item.code is None]
        if uncoded and len(uncoded) < len(node.items):
            message = f"`{uncoded[0].name.text}` has no code, but others here do"
            self.refuse(uncoded[0].span, message, "Give a code to all of them, or to none.")
        labels, owners = [], dict[object, syntax.Label]()
        for position, item in enumerate(node.items):
            code = (whole_number(item.code, self.report) or 0) if item.code else position
            label = Label(item.name.text, code, item.text.value if item.text else item.name.text)
            keys: list[object] = [fold(label.name), fold(label.text), *([] if uncoded else [code])]
            if other := next((owners[key] for key in keys if key in owners), None):
                message = f"`{label.name}` could not be told from `{other.name.text}` in a log"
                help = "Give each its own name and code. Letter case does not count."
                self.report.add("name-clash", item.span, message, help, Related(other.span, "here"))
            owners |= dict.fromkeys(keys, item)
            labels.append(label)
        return tuple(labels)

    def feature(self, position: int, node: syntax.State) -> Feature:
        name = node.name.text
        index = whole_number(node.position, self.report) if node.position else position
        column = node.column.value if node.column else name
        kinds: dict[str, Kind] = {**_KINDS, **dict.fromkeys([*self.types, "category"], "category")}
        kind = self.kind(node.kind, kinds) if node.kind else "real"
        feature = Feature(name, kind, position if index is None else index, column)
        written = node.kind.text if node.kind else None
        if isinstance(node.domain, syntax.Labels) and written in {None, "category"}:
            return replace(feature, kind="category", categories=self.labels(node.domain))
        if isinstance(node.domain, syntax.Interval) and kind in {"real", "integer"}:
            values = self.listed(node.domain, kind == "integer")
            kind = "integer" if _are_whole(values) and not (node.kind or node.formula) else kind
            extent = read_range(node.domain, self.report, kind == "integer")
            return replace(feature, kind=kind, range=extent, values=values)
        if node.domain or written == "category":
            help = f"Write `state {name} in [0, 10]` or `state {name} in {{low, high}}`."
            self.refuse(node.span, f"the kind of `{name}` does not fit its values", help)
        if kind == "flag":
            return replace(feature, range=(0, 1))
        return replace(feature, categories=self.types.get(written or "", ()))

    def completed(
        self, own: list[Feature], size: int | None, known: Schema
    ) -> tuple[list[Feature], int | None]:
        """Add what the environment declares, unless the file describes another observation."""
        places = {feature.name: feature.index for feature in known.features}
        unplaced = [node.name.text for node in self.states if node.position is None]
        is_whole = len(own) == known.size
        if is_whole or size not in {None, known.size} or not places.keys() >= set(unplaced):
            return own, size
        own = [replace(f, index=places[f.name]) if f.name in unplaced else f for f in own]
        return own + self.unclaimed(known.features, own), known.size

    def checked_size(self, features: Sequence[Feature], size: int | None) -> int:
        size = len(features) if size is None else size
        owners: dict[int, syntax.State] = {}
        for feature, node in zip(features, self.states, strict=False):
            span = (node.position or node.name).span
            if not 0 <= feature.index < size and not self.file.unread:
                message = f"`{feature.name}` is entry {feature.index} of an observation of {size}"
                help = "Entries count from 0. A line such as `observation 98` gives their number."
                self.refuse(span, message, help)
            elif (other := owners.setdefault(feature.index, node)) is not node:
                message = f"two states stand at entry {feature.index}"
                related = Related(other.name.span, "the other one")
                self.report.add(
                    "bad-declaration", span, message, "Give each its own `at`.", related
                )
        return size

    def actions(self, known: Schema | None) -> tuple[tuple[Label, ...], tuple[Component, ...]]:
        discrete, numeric = self.only(syntax.Actions), self.file.of_kind(syntax.Action)
        if discrete and numeric:
            message = "a file has named actions or numeric ones, not both"
            related = Related(discrete.span, "named actions")
            self.report.add("bad-declaration", numeric[0].span, message, "Keep one kind.", related)
        taken = self.file.of_kind(syntax.Taken)
        for line in taken[1:]:
            self.refuse(line.span, "there can be only one `action =` line", "Keep one of them.")
        if taken and numeric:
            help = f"Write `action {numeric[0].name.text} = ... in [LOW, HIGH]`."
            self.refuse(taken[0].span, "a numeric action has its formula on its own line", help)
        components = []
        for node in numeric:
            kinds: dict[str, Kind] = {"real": "real", "integer": "integer"}
            whole = node.kind is not None and self.kind(node.kind, kinds) == "integer"
            values = self.listed(node.interval, whole)
            whole = whole or (_are_whole(values) and not node.kind)
            extent = read_range(node.interval, self.report, whole) or (0, 0)
            column = node.column.value if node.column else None
            step = self.step(node, whole, extent)
            components.append(Component(node.name.text, whole, extent, step, column, values))
        inherited = known.actions if known and not numeric else ()
        return self.labels(discrete.labels) if discrete else inherited, tuple(components)

    def listed(self, node: syntax.Interval, whole: bool) -> tuple[float, ...]:
        values: dict[np.float32, float] = {}
        for item in node.items if isinstance(node, syntax.Numbers) else ():
            if (value := (whole_number if whole else real_number)(item, self.report)) is None:
                continue
            if np.float32(value) in values:
                help = "Keep one of them. Decimals have a point, and seven digits count."
                self.refuse(item.span, f"{item.text} is in the list already", help)
            values[np.float32(value)] = float(value)
        if len(values) > MOST_LISTED:
            message = f"a list has at most {MOST_LISTED} numbers"
            self.report.add("too-large", node.span, message, "Write a range, with a `step`.")
        return tuple(sorted(values.values()))

    def step(self, node: syntax.Action, whole: bool, extent: tuple[float, float]) -> float | None:
        step = (
            (whole_number if whole else real_number)(node.step, self.report) if node.step else None
        )
        if node.step is None or step is None:
            return None
        low, high = extent
        if isinstance(node.interval, syntax.Numbers):
            self.refuse(node.step.span, "a list of numbers takes no step", "Keep one of the two.")
        elif step <= 0 or max(-low, high) > step * MOST_STEPS:
            message = "a step is above 0, and at least a millionth of the range's ends"
            self.refuse(node.step.span, message, "Give a larger one, or leave `step` out.")
        elif math.ceil(round(low / step, 6)) > math.floor(round(high / step, 6)):
            message = f"no multiple of {node.step.text} lies in the range"
            self.refuse(node.step.span, message, "Give a smaller step, or a wider range.")
        else:
            return step
        return None

    def check_names(self) -> None:
        values, types = value_names(self.file), self.file.of_kind(syntax.Type)
        owners = self.distinct(values)
        self.distinct(node.name for node in types)
        self.distinct(node.name for node in self.file.of_kind(syntax.Table))
        self.distinct(node.name for node in self.file.of_kind(syntax.Measure))
        self.distinct(node.name for node in self.file.of_kind(syntax.Action))
        # Categories may share names with actions and with other sets: their place says which.
        sets = [node.labels for node in types]
        sets += [node.domain for node in self.states if isinstance(node.domain, syntax.Labels)]
        for name in action_names(self.file) + [item.name for s in sets for item in s.items]:
            if other := owners.get(name.text.casefold()):
                self.clash(name, other)
        for node in types:
            if node.name.text in {*_KINDS, "category"}:
                message = f"`{node.name.text}` is already a kind"
                self.report.add("name-clash", node.name.span, message, "Choose another name.")

    def distinct(self, names: Iterable[syntax.Name]) -> dict[str, syntax.Name]:
        owners: dict[str, syntax.Name] = {}
        for name in names:
            if (other := owners.setdefault(name.text.casefold(), name)) is not name:
                self.clash(name, other)
        return owners

    def clash(self, *names: syntax.Name) -> None:
        first, second = sorted(names, key=lambda name: name.span)
        message = f"the name `{second.text}` is already taken"
        help = "Rename one of them. Names must differ by more than letter case."
        self.report.add("name-clash", second.span, message, help, Related(first.span, "taken here"))

    def check_columns(self, features: Sequence[Feature]) -> None:
        actions = self.file.of_kind(syntax.Action)
        later = {"action", "reward", *named_columns(self.file).values()}
        later |= {
            fold(node.column.value if node.column else node.name.text)
            for node in actions
            if not node.formula
        }
        owners: dict[str, syntax.State] = {}
        for feature, node in zip(features, self.states, strict=False):
            if feature.computed:
                continue
            column, span = fold(feature.column), (node.column or node.name).span
            other = owners.setdefault(column, node)
            if column in later or column.startswith("next_"):
                message = f"the column `{feature.column}` is known only after the decision"
                help = "A state must be known beforehand. If this one is, rename its column."
                self.report.add("leaking-column", span, message, help)
            elif other.name.text.casefold() != feature.name.casefold():
                message = f"two states read the column `{feature.column}`"
                related = Related(other.name.span, "the other one")
                help = "Keep one, and use `let` for a second name."
                self.report.add("name-clash", span, message, help, related)

    def compare(self, schema: Schema, known: Schema) -> None:
        def warn(span: Span, fact: str, help: str) -> None:
            self.report.add("environment-mismatch", span, f"in {schema.environment}, {fact}", help)

        size = schema.picture.size // schema.picture.stack if schema.picture else schema.size
        if size != known.size and not self.file.unread:
            span = (self.file.of_kind(syntax.Observation) or self.states)[0].span
            names = listing(feature.name for feature in known.features)
            fact = f"an observation has {known.size} entries, not {size}"
            warn(span, fact, f"Declare all of them, or use its own names: {names}.")
            return
        places = {feature.name: feature.index for feature in known.features}
        for feature, node in zip(schema.features, self.states, strict=False):
            if (index := places.get(feature.name, feature.index)) != feature.index:
                fact = f"`{feature.name}` is entry {index}, not {feature.index}"
                warn(node.name.span, fact, f"Reorder the states, or add `at {index}`.")
        codes = {label.name: label.code for label in known.actions}
        for label, name in zip(schema.actions, action_names(self.file), strict=False):
            if (code := codes.get(label.name, label.code)) != label.code:
                fact = f"`{label.name}` is action {code}, not {label.code}"
                warn(name.span, fact, f"Write `actions {', '.join(codes)}`, or leave the line out.")

    def check_complete(self, schema: Schema) -> None:
        meant = closest(schema.environment or "", KNOWN_ENVIRONMENTS)
        other_way = f"Or did you mean {meant}?" if meant else "Or name a benchmark environment."
        if "environment" in self.file.unread:
            return
        if not schema.size and not self.file.unread & {"state", "observation"}:
            help = f"Add a line for each, such as `state speed in [0, 120]`. {other_way}"
            self.report.add("missing-declaration", NOWHERE, "no states are declared", help)
        if not (schema.actions or schema.components or self.file.unread & {"action", "actions"}):
            help = f"Add a line such as `actions brake, wait`. {other_way}"
            self.report.add("missing-declaration", NOWHERE, "no actions are declared", help)
