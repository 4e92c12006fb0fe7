"""Single situations: a typed one and what would alter its action, and those that were overruled."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.authoring.diagrams.plane import held_state
from exid_rules.backends.answers import binding_limits, show_advice
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.core.errors import ExidError, StateError, listing
from exid_rules.exports.sentences import AS_USUAL
from exid_rules.logs.reader import read_decisions
from exid_rules.runtime.folder import Run
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.reasons import actions_with_reasons
from exid_rules.runtime.ruleset import RuleSet, parse
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.schema import Feature, Schema
from exid_rules.semantics.states import complaint, exact_states, read_word, show_state, show_value
from exid_trainer.workbench.limits import LaterLimits
from exid_trainer.workbench.marks import decisions_if_any
from exid_trainer.workbench.provenance import is_unchanged
from exid_trainer.workbench.reading import recorded_options
from exid_trainer.workbench.reasons import reasons_for, words_of
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.workspace import Workspace

MOST_CASES = 500
_MOST_CHANGES = 3
# A state's range is scanned in at least this many round steps.
_STEPS = 200
_DRAWN_STATES = 5000


@dataclass(frozen=True)
class Change:
    """Other values for some states, by name and as they would be typed, and the action then."""

    values: dict[str, str]
    action: str


@dataclass(frozen=True)
class Answer:
    action: str
    why: str
    lines: dict[int, str]
    """The author's own rule that matches, and the limits that apply."""
    changes: list[Change]


def askable(schema: Schema) -> list[Feature]:
    return [feature for feature in schema.features if not feature.absence_of]


def options_of(feature: Feature) -> dict[str, str]:
    """Each value as it would be typed, with its words. A number has none."""
    if feature.kind == "flag":
        return {"false": "no", "true": "yes"}
    return {label.name: label.text for label in feature.categories}


def as_typed(schema: Schema, state: Floats) -> dict[str, str]:
    """A missing value is blank."""
    absent = {name for name, flag in schema.absence_flags.items() if state[flag.index]}
    return {
        f.name: "" if f.name in absent else show_value(f, state[f.index]) for f in askable(schema)
    }


def usual_case(workspace: Workspace, rules: RuleSet) -> dict[str, str]:
    """The log's medians or, if it cannot be read for these rules, the middle of each range."""
    log = decisions_if_any(workspace, rules.program)
    return as_typed(rules.schema, held_state(rules, log.states if log else None, {}))


def read_case(schema: Schema, typed: Mapping[str, str]) -> Floats:
    values = np.zeros(schema.given_size)
    for feature in askable(schema):
        value = read_word(feature, text := typed.get(feature.name, ""))
        if value is None and "," in text:
            raise ExidError(f"`{feature.name}`: write numbers with a point, and with no commas")
        if value is None:
            raise ExidError(complaint(feature, text))
        values[feature.index] = value
    try:
        return exact_states(schema, values[None])[0]
    except StateError as error:
        raise ExidError(error.cause) from None


def show_action(rules: RuleSet, action: Any) -> str:
    """As a log holds it."""
    if not rules.space.is_numeric:
        return rules.space.names[int(action)]
    rounded = (shortest(float(f"{value:.4g}")) for value in action)
    return ", ".join(map(" = ".join, zip(rules.space.names, rounded, strict=True)))


def _answers(policy: Policy, states: Floats) -> list[str]:
    """The rules alone may advise several actions, or none."""
    rules, explained = policy.rules, policy.explain(states)
    decision, actions = explained.decision, rules.space.of_codes(explained.actions)
    names = words_of(policy).action_names

    def said(row: int) -> str:
        if explained.defers[row]:
            is_meant = policy.deferral or policy.learned or decision.rule[row]
            return AS_USUAL if is_meant else "no advice"
        if policy.network or policy.learned or not decision.covered[row]:
            written = show_action(rules, actions[row])
        else:
            written = show_advice(rules.program, decision, row)
        return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), written)

    return list(map(said, range(len(states))))


def objection_to(workspace: Workspace, policy: Policy, state: Floats) -> str | None:
    """The limits by which the rule file now forbids what the policy does here."""
    explained = policy.explain(state[None])
    actions, later = (
        policy.rules.space.of_codes(explained.actions),
        LaterLimits.of(workspace, policy),
    )
    return later.objections(state[None], actions, ~explained.defers).get(0)


def answer(policy: Policy, state: Floats) -> Answer:
    rules, program = policy.rules, policy.rules.program
    try:
        (why,) = reasons_for(policy, actions_with_reasons(policy, state[None]), state[None])
    except StateError as error:
        raise ExidError(error.cause) from None
    matched = [program.rules[n - 1] for n in rules.evaluator.trace(state[None]).matched if n]
    numbers = [program.line(each.span) for each in (*matched, *binding_limits(program, state))]
    lines = {n: program.source[program.source.line_span(n)].strip() for n in sorted(numbers)}
    if policy.learned and policy.explain(state[None]).support[0] != "log":
        why += ". The log has nothing like this case"
    return Answer(_answers(policy, state[None])[0], why, lines, nearest_changes(policy, state))


def _alters(policy: Policy, state: Floats, others: Floats) -> Mask:
    rules = policy.rules
    altered = rules.evaluator.trace(others).sound
    states = np.vstack([state, others[altered]])
    explained = policy.explain(states)
    if policy.network or policy.learned:
        actions = rules.space.of_codes(explained.actions)
        differs = ~rules.space.agree(actions[:1], actions[1:])
    else:
        advice = np.nan_to_num(explained.decision.actions, nan=np.inf)
        differs = (advice[1:] != advice[0]).any(axis=1)
    defers = explained.defers
    altered[altered] = ~defers[1:] if defers[0] else differs | defers[1:]
    return altered


def _round_values(feature: Feature) -> NDArray[Any]:
    if feature.categories:
        return np.array([label.code for label in feature.categories])
    low, high = feature.extent
    step = 10.0 ** np.floor(np.log10((high - low or 1) / _STEPS))
    step = step if feature.kind == "real" else max(step, 1)
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step


def _distances(schema: Schema, state: Floats, others: Floats) -> NDArray[np.float64]:
    """The sum over states of the share of its range that each moves. Any other name is 1 away."""
    total = np.zeros(len(others))
    for feature in schema.features:
        gaps, (low, high) = np.abs(others[:, feature.index] - state[feature.index]), feature.extent
        gaps = np.minimum(gaps, np.abs(high - low - gaps)) if feature.cyclic else gaps
        total += gaps > 0 if feature.categories else gaps / (high - low or 1)
    return total


def nearest_changes(policy: Policy, state: Floats) -> list[Change]:
    """The smallest changes to one state that alter the action, or failing that, one to several."""
    schema, found = policy.rules.schema, list[Floats]()

    def keep_nearest(others: Floats) -> None:
        if len(others := others[_alters(policy, state, others)]):
            found.append(others[_distances(schema, state, others).argmin()])

    for feature in askable(schema):
        others = np.tile(state, (len(values := _round_values(feature)), 1))
        others[:, feature.index] = values
        if flag := schema.absence_flags.get(feature.name):
            others[:, flag.index] = 0
        keep_nearest(others)
    if not found:
        keep_nearest(policy.rules.sample(_DRAWN_STATES, background=state[None]))
        found = [_drawn_back(policy, state, each) for each in found]
    if not found:
        return []
    nearest = np.array(found)[_distances(schema, state, np.array(found)).argsort()[:_MOST_CHANGES]]
    typed = as_typed(schema, state)
    return [
        Change({n: text for n, text in as_typed(schema, each).items() if text != typed[n]}, action)
        for each, action in zip(nearest, _answers(policy, nearest), strict=True)
    ]


def _drawn_back(policy: Policy, state: Floats, other: Floats) -> Floats:
    """Moves each of its values as near to the state's as it can go, and still alter the action."""
    schema = policy.rules.schema
    for feature in askable(schema):
        values = [state[feature.index], *_round_values(feature), other[feature.index]]
        others = np.tile(other, (len(values), 1))
        others[:, feature.index] = values
        others = others[_alters(policy, state, others)]
        other = others[_distances(schema, state, others).argmin()] if len(others) else other
    return other


def expect_line(rules: RuleSet, typed: Mapping[str, str]) -> str:
    """An `expect` line tests the rules, so it gives their answer, whatever a policy would do."""
    features = askable(rules.schema)
    if unknown := [f"`{f.name}`" for f in features if f.name not in typed]:
        raise ExidError(f"the rule file now has {listing(unknown)}, which this policy does not")
    state = read_case(rules.schema, typed)
    try:
        advice = show_advice(rules.program, rules.decide_checked(state[None]), 0)
    except StateError as error:
        raise ExidError(error.cause) from None
    given = as_typed(rules.schema, state)
    shown = [show_state([f], state) if given[f.name] else f"{f.name} = missing" for f in features]
    return f"expect {', '.join(shown)} -> {advice}"


def save_example(file: RuleFile, typed: Mapping[str, str]) -> tuple[int, str]:
    """Returns its line, with the number."""
    seen = file.read()
    line, lines = expect_line(parse(seen, name=file.name), typed), seen.rstrip("\n").split("\n")
    if line not in lines:
        lines += [line] if lines[-1].startswith("expect") else ["", line]
        parse(text := "\n".join(lines) + "\n", name=file.name)
        file.save(text, seen, "a case was kept", "mine")
    return lines.index(line) + 1, line


def overruled_cases(
    workspace: Workspace, run: Run, number: int
) -> tuple[int, list[dict[str, Any]]]:
    """How many logged rows the policy overrules this rule in, and the first of them."""
    rules, seen = run.rules, run.record["logs"][0]
    if not is_unchanged(workspace, seen):
        raise ExidError(
            f"{seen['name']} is no longer as this run saw it, so its rows are not known"
        )
    paths = [workspace.path(workspace.log_of(name)) for name in seen["files"]]
    log = read_decisions(paths, rules.program, recorded_options(workspace, seen))
    rows: Ints = np.flatnonzero(rules.evaluator.trace(log.states).decision.rule == number)
    if len(rows):
        rows = rows[run.explain(log.states[rows]).overrules]
    if not len(shown := rows[:MOST_CASES]):
        return 0, []
    decision, actions = rules.decide_checked(log.states[shown]), run.choices(log.states[shown])
    return len(rows), [
        {
            "row": int(log.origin.rows[row]),
            "state": as_typed(rules.schema, log.states[row]),
            "advice": show_advice(rules.program, decision, at),
            "done": show_action(rules, log.actions[row]),
            "policy": show_action(rules, actions[at]),
        }
        for at, row in enumerate(shown)
    ]
