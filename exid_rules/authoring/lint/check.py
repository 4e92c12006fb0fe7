"""`check`: all that can be said of a rule file with no log. A new lint is one line here."""

from exid_rules.analysis.prover import SECONDS_PER_QUESTION
from exid_rules.authoring.lint import advice, conditions, names, order
from exid_rules.authoring.lint.inquiry import Inquiry
from exid_rules.backends.evaluator import Evaluator
from exid_rules.runtime.verification import add_verification
from exid_rules.semantics.checker import check_source
from exid_rules.syntax.allowances import report_needless_allowances, unsilenced
from exid_rules.syntax.diagnostics import Diagnostic, Report, RulesError
from exid_rules.syntax.text import Source

LINTS = (
    order.unreachable_rules,
    order.overlaps,
    conditions.constant_tests,
    conditions.divisions_by_zero,
    conditions.failed_proofs,
    advice.forbidden_advice,
    advice.actions_never_advised,
    advice.uncovered_regions,
    names.unused_names,
)


def check(
    source: Source, env: str | None = None, seconds: float = SECONDS_PER_QUESTION
) -> tuple[Diagnostic, ...]:
    """Mistakes in the text or, if it has none, what the lints find."""
    try:
        program = check_source(source, env)
    except RulesError as error:
        return unsilenced(source, error.diagnostics)
    # Compiling notices a rule after `otherwise`. The lint finds that too, with an example.
    report = Report(source, (d for d in program.diagnostics if d.code != "unreachable-rule"))
    inquiry = Inquiry(Evaluator(program), report, seconds)
    add_verification(inquiry.evaluator, report)
    for lint in LINTS:
        lint(inquiry)
    report_needless_allowances(report)
    return unsilenced(source, report.diagnostics)
