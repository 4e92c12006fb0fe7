"""Lints about conditions: those that never vary, divide by zero, or claim what is false."""

from functools import partial

from exid_rules.analysis.claims import Claim
from exid_rules.analysis.prover import NoState
from exid_rules.analysis.search import Found, States
from exid_rules.authoring.lint.inquiry import UP_TO_ROUNDING, Inquiry
from exid_rules.backends.answers import show_outcome
from exid_rules.backends.z3_terms import Formula
from exid_rules.core.arrays import Mask
from exid_rules.core.errors import listing
from exid_rules.semantics.printer import show_range
from exid_rules.semantics.program import Test
from exid_rules.semantics.terms import Condition, Input, nodes_in


def constant_tests(inquiry: Inquiry) -> None:
    """A run of `and` or `or` is reported only if none of its parts is."""
    reported: set[Condition] = set()
    for test in inquiry.program.tests:
        if reported and not reported.isdisjoint(nodes_in(test.condition)):
            continue
        found = {value: _instance(inquiry, test.condition, value) for value in (True, False)}
        for value in True, False:
            if found[not value] is NoState.IMPOSSIBLE:
                _report_constant(inquiry, test, value, found[value])
                reported.add(test.condition)
                break
        else:
            if any(state is NoState.UNDECIDED for state in found.values()):
                inquiry.undecided(test.span, "whether this test can be both true and false")
                reported.add(test.condition)


def _instance(inquiry: Inquiry, condition: Condition, value: bool) -> Found:
    return inquiry.search.find(
        lambda states: states.comes_out(condition, value),
        lambda: inquiry.encoding.comes_out(condition, value),
    )


def _report_constant(inquiry: Inquiry, test: Test, value: bool, state: Found) -> None:
    program, search, word = inquiry.program, inquiry.search, str(value).lower()
    features = program.features_in(test.condition)
    caveat = "" if search.is_exact([test.condition]) else UP_TO_ROUNDING
    message = f"`{program.source.excerpt(test.span)}` is always {word} in range{caveat}"
    ranges = listing(f"{f.name}{show_range(f.range)}" for f in features if f.range)
    help = "Check its numbers and their units" + (f" against {ranges}" if ranges else "") + "."
    if isinstance(state, NoState):
        inquiry.report.add(f"always-{word}", test.span, message, help)
    else:
        state = search.rounded(state, lambda states: states.comes_out(test.condition, value))
        inquiry.add(f"always-{word}", test.span, message, help, state, features=features)


def divisions_by_zero(inquiry: Inquiry) -> None:
    def blames(line: int, states: States) -> Mask:
        return states.trace(inquiry.evaluator).fault_line == line

    def itself(formula: Formula) -> Formula:
        return formula

    for span, formula in inquiry.encoding.faults:
        wanted = partial(blames, inquiry.program.line(span))
        found = inquiry.search.example(wanted, partial(itself, formula))
        if found is NoState.UNDECIDED:
            inquiry.undecided(span, "whether this line can divide by zero")
        elif not isinstance(found, NoState):
            help = "Such a state is refused. Test the divisor first, as in `y != 0 and x / y > 1`."
            fault = inquiry.program.fault.replace("divides", "divide").replace("takes", "take")
            inquiry.add("may-divide-by-zero", span, f"this line can {fault}", help, found)


def failed_proofs(inquiry: Inquiry) -> None:
    program = inquiry.program
    for line in program.properties:
        found = Claim(line, inquiry.evaluator).counterexample(inquiry.search, inquiry.encoding)
        if found is NoState.UNDECIDED:
            inquiry.undecided(line.span, "whether this holds; `exid-rules test` searches further")
        elif not isinstance(found, NoState):
            outcome, related = show_outcome(inquiry.evaluator, found)
            features = program.features_in(*line.nodes, *map(Input, program.deciding_features))
            message = f"this does not always hold: {outcome}"
            help = "Correct the rules, or narrow the claim."
            inquiry.add("prove-failed", line.span, message, help, found, related, features)
