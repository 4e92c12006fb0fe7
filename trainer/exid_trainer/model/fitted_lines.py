"""Writes the `fitted` lines, which give a rule file's running estimates what the log shows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from exid_rules.authoring.rewrite.draft import edited, recompiled, whole_lines
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.terms import params_in
from exid_rules.syntax import nodes as syntax
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.holdout import sampled
from exid_trainer.model.basis import Cause
from exid_trainer.model.blueprint import MOST_ROWS, Blueprint
from exid_trainer.model.equations import misses_of
from exid_trainer.model.variables import Observed

_HEADING = "# Written by `exid-rules train`: what the running estimates start from."


def with_fitted_lines(rules: RuleSet, dataset: Dataset, rng: np.random.Generator) -> RuleSet:
    """They come last, in place of any earlier ones, so every other line keeps its number."""
    log = sampled(dataset.log, MOST_ROWS, rng) if len(dataset.log) > MOST_ROWS else dataset.log
    blueprint = Blueprint(Dataset(dataset.rules, log), rng, checks_causes=False)
    source = rules.program.source
    earlier = rules.program.syntax.of_kind(syntax.Fitted)
    text = edited(source.text, [(whole_lines(source, each.span), "") for each in earlier])
    lines = [_HEADING, *_lines(blueprint)]
    return recompiled(rules, "\n".join([text.replace(_HEADING, "").rstrip(), "", *lines, ""]))


def _lines(blueprint: Blueprint) -> Iterator[str]:
    observed, program = blueprint.observed, blueprint.program
    traits = {name for name, each in blueprint.fitted.items() if each.spread}
    levels = {line.target for line in program.dependences if line.on_unit}
    levels &= blueprint.unknowns.keys()
    telling = [e for e in program.equations if params_in(e.value) & traits or e.target in levels]
    for name in sorted(blueprint.fitted.keys() & {n for e in telling for n in params_in(e.value)}):
        each = blueprint.fitted[name]
        spread = f" spread {each.spread:.3g}" if each.spread else ""
        yield f"fitted {name} = {each.value:.4g}{spread}"
    for name in sorted({each.target for each in telling} - levels):
        misses = [misses_of(observed, e, blueprint.params) for e in telling if e.target == name]
        if np.isfinite(misses).any():
            noise = max(
                np.sqrt(np.nanmean(np.square(misses))), 1e-5 * np.nanstd(observed[name]), 1e-9
            )
            yield f"fitted {name} = 0 noise {noise:.3g}"
    for name in sorted(levels):
        unknown = blueprint.unknowns[name]
        causes = [cause for cause in unknown.causes if cause not in observed.hidden]
        found = blueprint.levels(replace(unknown, causes=tuple(causes)), is_straight=True)
        constant, terms, weights = found.constant, [], iter(found.weights.tolist())
        for cause in (observed.cause(each, found.shift is not None) for each in causes):
            for text, centre, size in _columns(observed, cause):
                weight = next(weights) / size
                constant -= weight * centre
                terms.append(f" {'-' if weight < 0 else '+'} {abs(weight):.4g} * {text}")
        formula = f"{_scaled(name, found.shift)} = {constant:.5g}{''.join(terms)}"
        yield f"fitted {formula} spread {found.spread:.3g} noise {found.noise:.3g}"


def _scaled(name: str, shift: float | None) -> str:
    return name if shift is None else f"log({name} + {shift:g})" if shift else f"log({name})"


def _columns(observed: Observed, cause: Cause) -> Iterator[tuple[str, float, float]]:
    """Each column of its line, with what that is centred on and divided by."""
    if not cause.named:
        yield _scaled(cause.name, cause.shift), cause.centre, cause.spread
        return
    feature = observed.features.get(cause.name)
    for label in feature.categories if feature else observed.schema.actions:
        yield f"({cause.name} == {label.name})", 1 / len(cause.levels), 1
