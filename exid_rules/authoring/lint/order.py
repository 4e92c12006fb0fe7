"""Lints about the order of rules."""

import numpy as np

from exid_rules.analysis.advice import asked
from exid_rules.analysis.prover import NoState
from exid_rules.analysis.rivals import Rivals
from exid_rules.authoring.lint.inquiry import Inquiry
from exid_rules.backends.answers import limits_broken
from exid_rules.core.errors import listing
from exid_rules.semantics.actions import USUAL
from exid_rules.semantics.program import Rule
from exid_rules.syntax.diagnostics import Related


def unreachable_rules(inquiry: Inquiry) -> None:
    rules, deciding = inquiry.program.rules, inquiry.deciding
    for rule in rules:
        if deciding[rule.number] is NoState.UNDECIDED:
            inquiry.undecided(rule.span, "whether this rule ever decides")
    idle = [number for number, found in deciding.items() if found is NoState.IMPOSSIBLE]
    for number, rivals in inquiry.contest.hiders(idle).items():
        _report_unreachable(inquiry, rules[number - 1], rivals)


def _report_unreachable(inquiry: Inquiry, rule: Rule, rivals: Rivals) -> None:
    program, message = inquiry.program, f"this rule can never decide{inquiry.caveat}"
    if not rivals.states:
        help = "Check its tests against each other, the ranges, and the `if` that it belongs to."
        message += "" if rivals.is_undecided else ": no state in range gets to it"
        inquiry.report.add("unreachable-rule", rule.span, message, help)
    elif rule.number in rivals.states:
        state = rivals.states[rule.number]
        limit = limits_broken(program, state, rule.advice.actions)[0]
        message += ": wherever it is the first to match, a limit forbids its advice"
        help = "Advise something that is allowed, or remove the rule."
        related = Related(limit.span, "this limit forbids it")
        inquiry.add("unreachable-rule", rule.span, message, help, state, related)
    else:
        hiders = [program.rules[number - 1] for number in sorted(rivals.states)]
        lines = [program.line(hider.span) for hider in hiders]
        others = ["others"] if rivals.has_more or rivals.is_undecided else []
        is_one = len(lines) + len(others) == 1
        who = f"line {lines[0]} comes" if is_one else f"lines {listing([*lines, *others])} come"
        help = "The first rule that matches decides. Move this one up, or remove it."
        related = Related(hiders[0].span, "this rule comes first")
        state = rivals.states[hiders[0].number]
        inquiry.add("unreachable-rule", rule.span, f"{message}: {who} first", help, state, related)


def overlaps(inquiry: Inquiry) -> None:
    program, deciding = inquiry.program, inquiry.deciding
    live = [number for number, found in deciding.items() if found is not NoState.IMPOSSIBLE]
    # A rule whose advice is all forbidden decides nothing, and still stops the reading.
    matching = list(deciding) if program.bans else live
    found = inquiry.contest.overlaps(live, matching)
    for number, rivals in found.items():
        if rivals.is_undecided:
            which = "any other" if rivals.states else "any"
            question = f"whether {which} earlier rule overlaps this one"
            inquiry.undecided(program.rules[number - 1].span, question)
    cases = [(n, *case) for n, rivals in found.items() for case in sorted(rivals.states.items())]
    if not cases:
        return
    numbers, _, states = map(np.array, zip(*cases, strict=True))
    decision = inquiry.evaluator.trace(states).decision
    later = inquiry.program.space.limited(asked(inquiry.evaluator, states, numbers), decision)
    for (number, taker, state), given, own in zip(cases, decision.actions, later, strict=True):
        rule, earlier = program.rules[number - 1], program.rules[taker - 1]
        first, second = (
            USUAL if each.advice.is_usual else program.space.show(advice)
            for each, advice in ((earlier, given), (rule, own))
        )
        message = (
            f"line {program.line(earlier.span)} comes first with `{first}` "
            f"where this rule would give `{second}`"
        )
        help = (
            "If that is the order you mean, add `# allow: overlap`. If not, narrow the earlier "
            "rule, or move this one above it and allow the overlap there."
        )
        if found[number].has_more:
            help += " More rules overlap this one than are listed."
        related = Related(earlier.span, "this rule comes first")
        inquiry.add("overlap", rule.span, message, help, state, related)
