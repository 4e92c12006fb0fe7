"""Reads and checks the lines for real records: roles, outcomes, traits of states and the reward."""

from dataclasses import replace

import numpy as np

from exid_rules.semantics.definitions import WINDOW, Definitions, Variable
from exid_rules.semantics.durations import minutes_of
from exid_rules.semantics.gathered import Gathering
from exid_rules.semantics.schema import Feature, Schema, fold
from exid_rules.syntax import nodes as s
from exid_rules.syntax.diagnostics import Related, Report

_OF_COLUMNS = ("optional", "with", "carry per")


def after_decision(file: s.File) -> set[str]:
    """The names that are known no earlier than the action."""
    later = {node.name.text for node in file.statements if isinstance(node, s.Outcome | s.Action)}
    own = {n.name.text for n in file.statements if isinstance(n, s.State | s.Let | s.Param)}
    return (later | {"action"}) - own - {node.name.text for node in file.of_kind(s.Column)}


def beyond_states(file: s.File) -> set[str]:
    """The keys of all that an array of states does not hold, other than memory and the clock."""
    return {*after_decision(file), *(n.name.text for n in file.of_kind(s.Column)), "next()", WINDOW}


def _forgetful(file: s.File) -> set[str]:
    """The computed states that a history may leave unknown: those that lead back to an earlier
    action, and those through which a limit reads earlier rows."""
    computed = [(node.name.text, node.formula) for node in file.of_kind(s.State) if node.formula]
    reached, later = Definitions(file).reached, after_decision(file)
    limited = reached(*file.of_kind(s.Ban), *file.of_kind(s.Bound))
    past = {WINDOW, "previous()", "steps_since()", "minutes_since()"}
    past |= {node.name.text for node in file.of_kind(s.State) if node.trait("carry")}
    return {
        name
        for name, formula in computed
        if reached(formula, through_variables=True) & (later | past if name in limited else later)
    }


def _formulas(file: s.File, report: Report) -> str:
    """The lines that a log's reader works out, then the definitions that they reach."""
    definitions, later = Definitions(file), beyond_states(file)
    lines: list[s.Node] = [n for n in file.statements if isinstance(n, Variable) and n.formula]
    lines += [*file.of_kind(s.Reward), *file.of_kind(s.Column), *file.of_kind(s.Decision)]
    lines += [n for n in file.of_kind(s.Ends) if definitions.reached(n) & later]
    named = {k: n for k, n in definitions.lines.items() if not isinstance(n, Variable)}
    pending = list(lines)
    while pending := [named.pop(key) for key in definitions.keys_in(*pending) if key in named]:
        lines += pending
    return "; ".join(report.source.excerpt(line.span, 10_000) for line in lines)


def with_traits(feature: Feature, node: s.State, report: Report) -> Feature:
    def refuse(message: str, help: str) -> None:
        report.add("bad-declaration", node.span, f"`{feature.name}` {message}", help)

    carry, words = node.trait("carry"), [trait.word for trait in node.traits]
    is_optional = "optional" in words or bool(carry)
    if len(set(words)) < len(words):
        refuse("is given the same word twice", "Keep one of them.")
    if node.formula and (node.column or feature.kind == "category"):
        refuse("is computed", "So it has no `from`, and it is a number or a flag.")
    if "else" in words and not node.formula:
        refuse("is read from the log, so it has no `else`", "Write `optional` if it may be absent.")
    if is_optional and feature.lacks_range:
        refuse(
            "may be missing, so it needs a range",
            f"Write `state {feature.name} in [0, 10] optional`.",
        )
    if "carry per" in words:
        refuse("is a state, so it is carried for a time", "Put `carry per` on a `column` line.")
    if "cyclic" in words and feature.kind not in {"real", "integer"}:
        refuse("is no number, so it cannot be cyclic", "Leave the word out.")
    return replace(
        feature,
        computed=bool(node.formula),
        cyclic="cyclic" in words,
        optional=is_optional,
        carry=minutes_of(carry, report) if carry else None,
    )


def as_column(feature: Feature, node: s.State, report: Report) -> Feature:
    if extra := node.position or next((t for t in node.traits if t.word not in _OF_COLUMNS), None):
        help = (
            f"Give it a `state` line of its own, as in `state x = {feature.name} in [0, 10] ...`."
        )
        report.add("bad-declaration", extra.span, "this is for a state, not for a column", help)
    return replace(feature, optional=bool(node.trait("optional")))


def _check_times(file: s.File, report: Report) -> None:
    """For a file with no `time` line."""
    needs = [("`decision when`", node.span) for node in file.of_kind(s.Decision)]
    needs += [("`per`", node.per.span) for node in file.of_kind(s.Discount) if node.per]
    needs += [("`carry`", t.span) for node in file.of_kind(s.State) if (t := node.trait("carry"))]
    for what, span in needs:
        help = 'Add a line such as `time from "Timestamp"`.'
        report.add("missing-declaration", span, f"{what} needs a time column", help)


def _with_gathered(schema: Schema, file: s.File, report: Report) -> Schema:
    gathering = Gathering(file, Definitions(file), schema.every)
    formulas = {node.name.text: node.formula for node in file.of_kind(s.State)}

    def marked(feature: Feature) -> Feature:
        is_gathered = (formula := formulas.get(feature.name)) and gathering.is_gathered(formula)
        return replace(feature, computed=False, gathered=True) if is_gathered else feature

    columns = {column.name: column for column in schema.columns}
    implied = (
        replace(columns.get(name) or Feature(name, "real", 0, name), optional=False, gathered=True)
        for name in gathering.implied(report.source)
    )
    features = tuple(map(marked, schema.features))
    return replace(schema, features=features, outcomes=(*schema.outcomes, *implied))


def with_record(schema: Schema, file: s.File, report: Report) -> Schema:
    """Adds the roles, what is gathered, and a flag for each state that may be missing."""
    roles: dict[str, s.Role] = {}
    for role in file.of_kind(s.Role):
        if (first := roles.setdefault(role.word, role)) is not role:
            message, related = (
                f"there can be only one `{role.word}` line",
                Related(first.span, "the first one"),
            )
            report.add("bad-declaration", role.span, message, "Keep one of them.", related)
    columns = {word: role.names[0] for word, role in roles.items()}
    read = {fold(f.column): f.name for f in schema.features if not f.computed}
    for node in file.of_kind(s.Outcome):
        if node.formula or node.is_unrecorded:
            continue
        if name := read.get(fold(node.column.value if node.column else node.name.text)):
            message = f"this outcome's column is also the state `{name}`"
            report.add("leaking-column", node.span, message, "Keep one of the two lines.")
    for line in (each for each in file.statements if isinstance(each, s.Outcome | s.Action)):
        if line.formula and line.column:
            message = f"`{line.name.text}` has a formula, so it is read from no column"
            report.add("bad-declaration", line.column.span, message, "Keep one of the two.")
    if "time" not in roles:
        _check_times(file, report)
    optional = [feature.name for feature in schema.features if feature.optional]
    forgetful = _forgetful(file) - {*optional}
    features = [replace(f, forgets=True) if f.name in forgetful else f for f in schema.features]
    flags = [
        Feature(f"{name} is missing", "flag", at, f"{name} is missing", (0, 1), absence_of=name)
        for at, name in enumerate(optional, schema.size)
    ]
    paces: dict[str, float] = {}
    for trait in roles["time"].traits if "time" in roles else ():
        if trait.word in paces and trait.word in {"every", "gap", "repeats"}:
            report.add("bad-declaration", trait.span, f"`{trait.word}` is given twice", "Keep one.")
        paces[trait.word] = minutes_of(trait, report) if trait.word in {"every", "gap"} else 0
    if paces.get("gap", np.inf) < paces.get("every", 0):
        message = "the `gap` is shorter than `every`, so each row would end its episode"
        report.add("bad-declaration", roles["time"].span, message, "Give a longer `gap`.")
    per = next((node.per for node in file.of_kind(s.Discount)), None)
    schema = replace(
        schema,
        features=(*features, *flags),
        size=schema.size + len(flags),
        episode=columns.get("episode"),
        group=columns.get("group"),
        time=columns.get("time"),
        more_time=roles["time"].names[1:] if "time" in roles else (),
        every=paces.get("every"),
        gap=paces.get("gap"),
        propensity=columns.get("propensity"),
        formulas=_formulas(file, report),
        has_events=bool(file.of_kind(s.Decision)),
        keeps_repeats="repeats" in paces,
        discount_per=minutes_of(per, report) if per else None,
    )
    return _with_gathered(schema, file, report)
