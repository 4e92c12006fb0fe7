"""The caps and lasting levels that a log suggests, for `init` to offer as comments."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from exid_rules.authoring.init.effects import FEWEST_ROWS, MOST_STATES, Suggestion
from exid_rules.authoring.init.influence import Influences, curves_of
from exid_rules.core.errors import percent
from exid_rules.logs.log import Log, LogOptions
from exid_rules.logs.patterns import differ_by_unit, is_capped
from exid_rules.logs.reader import read_steps
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature

_MOST_ROWS = 20_000


def suggest_unrecorded(
    path: Path, program: Program, options: LogOptions, seen: Sequence[Feature]
) -> list[Suggestion]:
    """The program's other states are results, known only after the decision."""
    plain = [each for each in program.schema.features if not (each.optional or each.absence_of)]
    results = [each for each in plain if each not in seen and not each.categories]
    if not results or len(plain) > MOST_STATES:
        return []
    log = read_steps(path, program, replace(options, drop_missing=True))
    log = log.take(np.arange(min(len(log), _MOST_ROWS)), "not read")
    causes = [each for each in plain if each in seen]
    return [*_suggestions(program, log, causes, results)] if len(log) >= FEWEST_ROWS else []


def _suggestions(
    program: Program, log: Log, states: Sequence[Feature], results: Sequence[Feature]
) -> Iterator[Suggestion]:
    actions = program.space.columns(log.actions)
    known = {each: log.states[:, each.index] for each in states}
    known |= {each: actions[each.name] for each in program.space.variables}
    curves = {each.name: curves_of(each, values) for each, values in known.items()}
    influences = Influences(curves, program.space.encode(log.actions).astype(float))
    for result in results:
        name, values = result.name, log.states[:, result.index]
        numbers = ((f.name, own) for f, own in known.items() if f.kind in {"real", "integer"})
        caps = {cap: own for cap, own in numbers if is_capped(values, own - values)}
        if caps:
            wanted, kind = f"{name}_uncapped", ": integer" if result.kind == "integer" else ""
            share = percent(float((np.min([*caps.values()], axis=0) == values).mean()))
            evidence = f"`{name}` is at a cap in {share} of the rows, and never past it"
            yield Suggestion("capped", name, f"outcome {wanted}{kind} unrecorded", evidence)
            text = f"{name} = min({', '.join([wanted, *caps])})"
            yield Suggestion("capped", name, text, "such a row shows only `at least`")
        elif influences.can_tell and differ_by_unit(
            influences.left(values.astype(float)), log.units
        ):
            causes = [*influences.causes(values[:, None].astype(float)), *actions]
            unit = "episode" if log.groups is None else "group"
            text = f"{name} depends on {', '.join(dict.fromkeys([*causes, unit]))}"
            yield Suggestion("level", name, text, f"each {unit} has a level of its own")
