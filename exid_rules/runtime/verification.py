"""The checks of every compile that need states: `expect` lines, and limits that leave no action.

z3 is loaded only for a file that needs it.
"""

from collections.abc import Sequence

import numpy as np

from exid_rules.backends.answers import meets, show_outcome
from exid_rules.backends.evaluator import Evaluator
from exid_rules.core.arrays import Reals
from exid_rules.core.errors import listing
from exid_rules.semantics.program import Expectation
from exid_rules.semantics.states import as_example, show_state
from exid_rules.syntax.allowances import unsilenced
from exid_rules.syntax.diagnostics import Diagnostic, Report


def verify(evaluator: Evaluator) -> tuple[Diagnostic, ...]:
    """The program's warnings and hints. Raises `RulesError` if a check fails."""
    program = evaluator.program
    report = Report(program.source, program.diagnostics)
    add_verification(evaluator, report)
    report.raise_errors()
    return unsilenced(program.source, report.diagnostics)


def add_verification(evaluator: Evaluator, report: Report) -> None:
    program = evaluator.program
    banned = {action for ban in program.bans for action in ban.actions}
    at_risk = (
        program.bounds or program.ties or (banned and len(banned) == len(program.schema.actions))
    )
    if at_risk and not any(feature.lacks_range for feature in program.limit_features):
        from exid_rules.analysis.deadlock import check_some_action_is_left

        check_some_action_is_left(evaluator, report)
    needed = set(program.deciding_features)
    complete = [example for example in program.expectations if needed <= example.state.keys()]
    for example in complete:
        state = np.zeros(program.schema.size)
        state[[feature.index for feature in example.state]] = list(example.state.values())
        if not meets(evaluator, example, state[None])[0]:
            _report_failure(evaluator, example, state, report)
    if partial := [e for e in program.expectations if not needed <= e.state.keys()]:
        _check_partial(evaluator, partial, report)


def _check_partial(evaluator: Evaluator, examples: Sequence[Expectation], report: Report) -> None:
    from exid_rules.analysis.partial_examples import Completer
    from exid_rules.analysis.prover import NoState

    completer = Completer(evaluator)
    for example in examples:
        bad = completer.complete(example, agreeing=False)
        if bad is NoState.UNDECIDED:
            left_out = [f for f in evaluator.program.deciding_features if f not in example.state]
            message = "could not decide whether the features left out change the answer"
            help = f"Give {listing(feature.name for feature in left_out)} too."
            report.add("undecided", example.span, message, help)
        if isinstance(bad, NoState):
            continue
        good = completer.complete(example, agreeing=True)
        if isinstance(good, NoState):
            _report_failure(evaluator, example, bad, report)
            continue
        feature = completer.deciding(example, good, bad)
        message = f"the answer depends on `{feature.name}`, which this example leaves out"
        help = f"Give it a value, such as `{show_state([feature], good)}`."
        report.add("expect-incomplete", example.span, message, help)


def _report_failure(
    evaluator: Evaluator, example: Expectation, state: Reals, report: Report
) -> None:
    features = evaluator.program.deciding_features or list(example.state)
    outcome, related = show_outcome(evaluator, state)
    message = f"when {show_state(features, state)}, {outcome}"
    help = "Correct the rules, or the example if it is out of date."
    report.add("expect-failed", example.span, message, help, related, as_example(features, state))
