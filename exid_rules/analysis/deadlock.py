"""Proves that the limits leave some action in every state in range."""

from exid_rules.analysis.prover import NoState, Prover
from exid_rules.analysis.round_numbers import in_round_numbers
from exid_rules.backends.answers import binding_limits
from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.z3_rules import Encoding
from exid_rules.core.arrays import Floats, Mask
from exid_rules.semantics.states import as_example, show_state
from exid_rules.syntax.diagnostics import Related, Report


def check_some_action_is_left(evaluator: Evaluator, report: Report) -> None:
    program = evaluator.program

    def is_stuck(states: Floats) -> Mask:
        trace = evaluator.trace(states, limits_only=True)
        return trace.stuck & (trace.fault_line == 0)

    encoding = Encoding(program)
    prover = Prover(program.schema, encoding.space)
    found = prover.find(encoding.stuck, is_stuck)
    if found is NoState.UNDECIDED:
        message = "could not decide whether the limits always leave some action"
        help = (
            "A state with no action left is refused when it is met. Simpler limits can be proved."
        )
        report.add("undecided", program.limits[-1].span, message, help)
    elif not isinstance(found, NoState):
        state = in_round_numbers(program.schema.features, found, is_stuck)
        *others, last = binding_limits(program, state)
        example = show_state(program.limit_features, state)
        report.add(
            "nothing-allowed",
            last.span,
            f"the limits leave no action at all{f' when {example}' if example else ''}",
            "Narrow a limit's condition, so that some action is allowed in every state.",
            Related(others[-1].span, "this limit applies too") if others else None,
            as_example(program.limit_features, state),
        )
