"""Compares two files' declarations, and gives both files one set of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from exid_rules.core.errors import ExidError, listing
from exid_rules.semantics.checker import recheck
from exid_rules.semantics.printer import show_component, show_feature, show_labels
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature, Label
from exid_rules.syntax import nodes as s

_ROLES = ("action", "reward", "step")


def _lines(program: Program) -> dict[str, str]:
    schema = program.schema
    lines = {
        f"state {f.name}": show_feature(f, schema.is_partly_named)
        for f in schema.features
        if not f.absence_of
    }
    lines |= {f"action {part.name}": show_component(part) for part in schema.components}
    effects = program.effects, program.measures, program.promises, program.budgets
    lines |= {(text := program.source.excerpt(e.span, 500)): text for each in effects for e in each}
    reading = (
        n for n in program.syntax.statements if isinstance(n, s.Spelling | s.Blanks | s.Skip)
    )
    lines |= {(text := program.source.excerpt(node.span, 500)): text for node in reading}
    for name, words in program.reading.words.items():
        pairs = ", ".join(f'"{word}" = {value:.15g}' for word, value in words.items())
        lines[f"{name} with"] = f"{name} with {pairs}"
    lines |= {
        f"{o} from": f'{o} from "{v}"' for o, v in program.reading.options.items() if o in _ROLES
    }
    per = f" per {schema.discount_per:g} min" if schema.discount_per else ""
    others = {
        "actions": schema.actions and show_labels(schema.actions),
        "observation": schema.picture
        or (schema.is_partly_named and f"{schema.size}: {schema.unnamed_kind or 'real'}"),
        "environment": schema.environment and f'"{schema.environment}"',
        "computed as": schema.formulas,
        **{
            f"{word} from": (column := getattr(schema, word)) and f'"{column}"'
            for word in ("episode", "group", "propensity")
        },
        "time from": ", ".join(f'"{column}"' for column in schema.time_columns),
        "dates": program.reading.options.get("dates"),
        "zone": program.reading.options.get("timezone"),
        "gap": schema.gap and f"{schema.gap:g} min",
        "every": schema.every and f"{schema.every:g} min",
        "with": schema.keeps_repeats and "repeats",
        "discount": schema.discount is not None and f"{schema.discount}{per}",
    }
    return lines | {keyword: f"{keyword} {rest}" for keyword, rest in others.items() if rest}


def changes(old: Program, new: Program) -> Iterator[str]:
    """Each declaration or effect that changed, in words."""
    before, after = _lines(old), _lines(new)
    for key in before | after:
        if key not in before or key not in after:
            yield f"`{(before | after)[key]}` is {'new' if key in after else 'gone'}"
        elif before[key] != after[key]:
            yield f"`{before[key]}` is now `{after[key]}`"
    places = {feature.name: feature.index for feature in old.schema.features}
    if moved := [
        f"`{f.name}`" for f in new.schema.features if places.get(f.name, f.index) != f.index
    ]:
        yield f"{listing(moved)} moved in the observation, so arrays of states read differently"


def _labels(labels: Iterable[Label]) -> tuple[Label, ...]:
    names = sorted({label.name for label in labels})
    return tuple(Label(name, code, name) for code, name in enumerate(names))


def _merged(index: int, versions: list[Feature]) -> Feature:
    ranges = [feature.range for feature in versions if feature.range]
    extent = None
    if len(ranges) == len(versions):
        extent = min(low for low, _ in ranges), max(high for _, high in ranges)
    kind = "real" if any(feature.kind == "real" for feature in versions) else versions[0].kind
    labels = _labels(label for feature in versions for label in feature.categories)
    listed = {value for feature in versions for value in feature.values}
    return replace(
        versions[0],
        optional=any(f.optional for f in versions),
        kind=kind,
        index=index,
        range=extent,
        categories=labels,
        values=tuple(sorted(listed)) if all(f.values for f in versions) else (),
    )


def on_common_ground(old: Program, new: Program) -> list[Program]:
    """Both files again, over all the states and actions that either declares."""

    def refuse(cause: str) -> ExidError:
        return ExidError(f"{old.source.name} and {new.source.name} cannot be compared: {cause}")

    if len({frozenset(part.name for part in each.schema.components) for each in (old, new)}) > 1:
        raise refuse("they do not have the same numeric actions")
    versions: dict[str, list[Feature]] = {}
    for feature in *old.schema.features, *new.schema.features:
        versions.setdefault(feature.name, []).append(feature)
    for name, features in versions.items():
        kinds = {feature.kind for feature in features}
        is_taken = len(features) == 1 and name in old.declared and name in new.declared
        if is_taken or (len(kinds) > 1 and kinds != {"real", "integer"}):
            raise refuse(f"`{name}` is a different kind of thing in each")
    features = [_merged(index, each) for index, each in enumerate(versions.values())]
    actions = _labels([*old.schema.actions, *new.schema.actions])
    common: dict[str, Any] = {
        "features": tuple(features),
        "size": max(1, len(features)),
        "actions": actions,
    }
    return [recheck(each.source, replace(each.schema, **common)) for each in (old, new)]
