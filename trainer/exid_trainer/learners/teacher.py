"""Distils the rules into a network by cloning or regression, and measures how well that went."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.runtime.explanation import follows_advice
from exid_rules.runtime.inputs import fit_scaling
from exid_rules.runtime.network import Network
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.runtime.sampler import Sampler
from exid_rules.runtime.scores import advice_table, values_from
from exid_rules.semantics.checker import unpictured
from exid_trainer.learners.rule_units import find_boxes, with_boxes
from exid_trainer.nn.context import Context
from exid_trainer.nn.loop import Figures, drawn_rows, fit
from exid_trainer.nn.losses import FORBIDDEN_SCORE, cross_entropy, distance_loss
from exid_trainer.nn.perceptron import Perceptron

_MOST_STATES = 200_000
_MOST_VALUES = 10_000_000
_FRESH_STATES = 50_000
_FRESH_STATES_PER_RULE = 1000
# A teacher grows until it agrees this often: 95%, and room for the check's own sampling error.
_FITS, _CHECKED_STATES = 0.96, 10_000
# A rule on which the teacher agrees less often than this is reported as not learned.
_LEARNED = 0.9
# A component that no rule sets is drawn this gently to the middle of its range.
_UNSET_WEIGHT = 1e-4


def affordable(count: int, rules: RuleSet) -> int:
    return min(count, _MOST_VALUES // rules.schema.size)


def _per_rule(count: int, rules: RuleSet) -> int:
    return max(2, count // max(1, len(rules.program.rules)))


def labels_of(decision: Decision) -> Floats:
    """Uniform over the advised actions, or where the rules are silent, over the allowed ones."""
    wanted = np.where(decision.covered[:, None], decision.actions, ~decision.forbidden)
    return (wanted / wanted.sum(axis=1, keepdims=True).clip(1)).astype(np.float32)


def without_picture(
    rules: RuleSet, seen: Floats | None, fitted: Callable[[RuleSet, Floats | None], Network]
) -> Network:
    """A network fitted to the named states alone, since the rules read no others."""
    entries = np.array([0, *rules.schema.named_entries])
    named = None if seen is None else np.pad(seen[:, entries[1:]], ((0, 0), (1, 0)))
    network = fitted(RuleSet(unpictured(rules.program), verified=True), named)
    own = network.scaling
    scaling = replace(own, scaled=entries[own.scaled], indicated=entries[own.indicated])
    return replace(network, scaling=scaling)


def distil(rules: RuleSet, seen: Floats | None, context: Context) -> Network:
    """`seen` are real states, a log's or a walk's: some are learned from, and they fill in entries
    that the rules do not name."""
    if rules.schema.picture:
        return without_picture(rules, seen, partial(distil, context=context))
    settings, rng = context.settings.teacher, context.rng("teacher")
    sampler, count = Sampler(rules.evaluator, rng, seen), affordable(_MOST_STATES, rules)
    aimed = round(count * settings.teacher_aimed_share)
    logged = 0 if seen is None else round(count * settings.teacher_logged_share)
    parts = [sampler.uniform(max(count - aimed - logged, count // 10))]
    if aimed:
        parts.append(sampler.per_rule(_per_rule(aimed, rules))[0])
    if seen is not None:
        parts.append(seen[rng.integers(len(seen), size=logged)])
    states, scaling = np.vstack(parts), fit_scaling(rules.schema, parts[0])
    trace = rules.evaluator.trace(states)
    # A drawn state may divide by zero or have no action left. Its label of zeros teaches nothing.
    if is_numeric := bool(rules.schema.components):
        labels = advice_table(rules.schema, trace.decision)
        extra = np.where(np.isnan(trace.decision.actions), _UNSET_WEIGHT, 1) * trace.sound[:, None]
    else:
        labels = labels_of(trace.decision) * trace.sound[:, None]
        extra = trace.decision.forbidden * np.float32(FORBIDDEN_SCORE)

    def fitted(among: Ints, doublings: int) -> Network:
        widths = [width << doublings for width in settings.teacher_hidden]
        sizes = scaling.width, *widths, len(rules.action_names)
        # A resumed run skips a finished stage's draws, so no later stage may share its stream.
        draws = context.rng(f"teacher {doublings}") if doublings else rng
        teacher = Perceptron.new(sizes, "relu", draws, context.device)

        def batches() -> Iterator[tuple[Tensor, ...]]:
            size = settings.teacher_batch_size
            for rows in map(among.take, drawn_rows(draws, len(among), size, scaling.width)):
                parts = scaling(states.take(rows, axis=0)), extra[rows], labels[rows]
                yield from zip(*(context.tensor(part).split(size) for part in parts), strict=True)

        def step(batch: tuple[Tensor, ...], _: int) -> Figures:
            inputs, extra, labels = batch
            outputs = teacher.track(inputs)
            loss = (
                distance_loss(outputs, labels, extra)
                if is_numeric
                else cross_entropy(outputs + extra, labels)
            )
            teacher.backward(loss.gradient)
            return {"loss": loss}

        stage = f"distilling at {2**doublings} times the size" if doublings else "distilling"
        steps, rate = settings.teacher_steps << doublings, settings.teacher_learning_rate
        fit(stage, [teacher], step, batches(), context, steps=steps, rate=rate, decay=True)
        return teacher.to_network(scaling)

    def ever_larger() -> Iterator[Network]:
        yield (first := fitted(np.arange(len(states)), 0))
        sound = np.flatnonzero(trace.sound)
        boxes, is_open = find_boxes(
            scaling(states[sound]), trace.matched[sound], rules.evaluator.advice
        )
        yield with_boxes(first, boxes, states)
        for doublings in range(1, settings.teacher_growth if is_open.any() else 0):
            yield with_boxes(fitted(sound[is_open], doublings), boxes, states)

    # A regression's agreement depends on a tolerance, and says little of the network's size.
    if is_numeric or not (settings.teacher_growth and settings.teacher_hidden):
        return next(ever_larger())
    return _first_that_fits(
        ever_larger(), rules, Sampler(rules.evaluator, context.rng("fit"), seen)
    )


def _first_that_fits(teachers: Iterator[Network], rules: RuleSet, sampler: Sampler) -> Network:
    """Or else the one that comes nearest."""
    states = sampler.uniform(affordable(_CHECKED_STATES, rules))
    trace, tried = rules.evaluator.trace(states), []
    covered = trace.decision.covered & trace.sound
    for teacher in teachers:
        agreed = _agrees(rules, teacher, states, trace.decision)[covered].sum()
        if agreed >= _FITS * covered.sum():
            return teacher
        tried.append((agreed, teacher))
    return max(tried, key=lambda each: each[0])[1]


def _agrees(rules: RuleSet, teacher: Network, states: Floats, decision: Decision) -> Mask:
    if rules.schema.components:
        actions = values_from(rules.schema, teacher(states), decision)
    else:
        actions = np.where(decision.forbidden, -np.inf, teacher(states)).argmax(axis=1)
    return follows_advice(rules.schema, decision, actions)


def survey(
    rules: RuleSet, teacher: Network | None, seen: Floats | None, context: Context
) -> dict[str, Any]:
    """The rules' coverage and the teacher's agreement, on states that it was not trained on."""
    program, count = rules.program, affordable(_FRESH_STATES, rules)
    sampler = Sampler(rules.evaluator, context.rng("fresh states"), seen)
    uniform = sampler.uniform(count)
    trace = rules.evaluator.trace(uniform)
    covered = trace.decision.covered & trace.sound
    aimed, owners = sampler.per_rule(min(_FRESH_STATES_PER_RULE, _per_rule(count, rules)))
    size = len(program.rules) + 1
    shares = np.bincount(trace.decision.rule[covered], minlength=size) / count
    found, agreed, overall = np.bincount(owners, minlength=size), None, None
    if teacher:
        agreed = np.bincount(
            owners, _agrees(rules, teacher, aimed, rules.decide_checked(aimed)), size
        )
        if covered.any():
            overall = float(_agrees(rules, teacher, uniform, trace.decision)[covered].mean())
    rows = [
        {
            "line": program.line(rule.span),
            "text": program.source.excerpt(rule.span),
            "share": float(shares[n]),
            "states": int(found[n]),
            "agreement": float(agreed[n] / found[n]) if agreed is not None and found[n] else None,
        }
        for n, rule in enumerate(program.rules, 1)
    ]
    warnings = [
        f"line {line} divides by zero in some states in range, which will be refused"
        for line in np.unique(trace.fault_line[trace.fault_line > 0])
    ]
    return {
        "coverage": float(covered.mean()),
        "agreement": overall,
        "rules": rows,
        "warnings": [*warnings, *filter(None, map(_shortfall, rows))],
    }


def _shortfall(row: dict[str, Any]) -> str | None:
    if not row["states"]:
        return f"no state in range was found that the rule on line {row['line']} decides"
    if row["agreement"] is not None and row["agreement"] < _LEARNED:
        return (
            f"the teacher did not learn the rule on line {row['line']}: it agrees on "
            f"{row['agreement']:.0%} of its states. More `--teacher-steps` may help"
        )
    return None
