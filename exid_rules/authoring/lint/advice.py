"""Lints about what is advised, and where nothing is."""

from functools import partial

import numpy as np

from exid_rules.analysis.advice import asked, is_limited, unlike
from exid_rules.analysis.prover import NoState
from exid_rules.analysis.reach import first_matches
from exid_rules.analysis.regions import Gaps
from exid_rules.analysis.round_numbers import all_in_round_numbers
from exid_rules.analysis.search import States
from exid_rules.authoring.lint.inquiry import Inquiry
from exid_rules.backends.answers import limits_broken
from exid_rules.backends.z3_terms import Formula, all_of
from exid_rules.core.arrays import Floats, Ints, Mask
from exid_rules.core.errors import percent
from exid_rules.syntax.diagnostics import Related
from exid_rules.syntax.text import NOWHERE

MOST_REGIONS = 5


def forbidden_advice(inquiry: Inquiry) -> None:
    program, evaluator, encoding = inquiry.program, inquiry.evaluator, inquiry.encoding
    if not (program.bans or program.space.is_numeric):
        return

    def is_changed(states: States) -> Mask:
        trace = states.trace(evaluator)
        advice = asked(evaluator, states.values, trace.matched)
        return unlike(advice, program.space.limited(advice, trace.decision)) & trace.sound

    found = first_matches(
        inquiry.search, evaluator, encoding, is_changed, partial(is_limited, encoding)
    )
    # A rule that the limits silence altogether is reported as unreachable.
    found = {n: s for n, s in found.items() if inquiry.deciding[n] is not NoState.IMPOSSIBLE}
    for number in (number for number, state in found.items() if state is NoState.UNDECIDED):
        inquiry.undecided(program.rules[number - 1].span, "whether a limit forbids this advice")
    numbers = np.array([n for n, state in found.items() if not isinstance(state, NoState)])
    if not len(numbers):
        return

    def accepts(values: Floats, rows: Ints) -> Mask:
        states = States(values)
        return is_changed(states) & (states.trace(evaluator).matched == numbers[rows])

    states = np.array([found[number] for number in numbers])
    states = all_in_round_numbers(program.deciding_features, states, accepts)
    decision, advice = evaluator.trace(states).decision, asked(evaluator, states, numbers)
    refused = program.space.refused(advice, decision)
    for row, (number, state) in enumerate(zip(numbers, states, strict=True)):
        rule, removed = program.rules[number - 1], refused[row]
        limits = limits_broken(program, state, rule.advice.actions or removed)
        cause = f"line {program.line(limits[0].span)} forbids" if limits else "its range excludes"
        message = f"this rule advises `{program.space.show(removed)}` where {cause} it"
        help = (
            f"There the answer is `{program.space.show(decision.actions[row])}`. "
            "Narrow the rule, or add `# allow: forbidden-advice` if you mean that."
        )
        related = Related(limits[0].span, "this limit wins") if limits else None
        inquiry.add("forbidden-advice", rule.span, message, help, state, related)


def actions_never_advised(inquiry: Inquiry) -> None:
    program, encoding = inquiry.program, inquiry.encoding
    deciding = inquiry.deciding
    live = [rule for rule in program.rules if deciding[rule.number] is not NoState.IMPOSSIBLE]
    named = {at for rule in live for at in (*rule.advice.actions, *dict(rule.advice.settings))}

    def is_advised(action: int, states: States) -> Mask:
        trace = states.trace(inquiry.evaluator)
        return trace.decision.actions[:, action] & trace.sound

    def formula(action: int) -> Formula:
        return all_of([encoding.advised[action], encoding.sound])

    for at, name in enumerate(program.space.names):
        span, found = program.declared.get(name, NOWHERE), None
        if at in named and program.bans:
            found = inquiry.search.find(partial(is_advised, at), partial(formula, at))
        if found is NoState.UNDECIDED:
            inquiry.undecided(span, f"whether `{name}` is ever advised")
        elif at not in named or found is NoState.IMPOSSIBLE:
            help = "A policy will choose it only where the log speaks for it, or a limit forces it."
            inquiry.report.add("never-advised", span, f"`{name}` is never advised", help)


def uncovered_regions(inquiry: Inquiry) -> None:
    program, search = inquiry.program, inquiry.search
    span = program.rules[-1].span if program.rules else NOWHERE
    regions, rest = Gaps(search, inquiry.evaluator, inquiry.encoding).regions(MOST_REGIONS)
    help = "There the log alone decides. Add a rule if you know what to do."
    has_ranges = not any(feature.lacks_range for feature in program.deciding_features)
    for region in regions:
        share = f" ({percent(region.share, at_least=1e-9)} of the range)" if has_ranges else ""
        where = f"`{region.text}`{share}" if region.condition.parts else "any state"
        inquiry.add("uncovered", span, f"no rule covers {where}", help, region.example)
    if rest is NoState.UNDECIDED:
        inquiry.undecided(span, f"whether any {'other ' if regions else ''}state is uncovered")
    elif not isinstance(rest, NoState):
        message = f"{'more' if regions else 'some'} states are uncovered"
        inquiry.add("uncovered", span, message, help, rest)
