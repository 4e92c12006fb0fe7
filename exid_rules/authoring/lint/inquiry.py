"""What every lint is given, and how it reports."""

from dataclasses import replace
from functools import cached_property

from exid_rules.analysis.prover import NoState
from exid_rules.analysis.reach import deciding_states
from exid_rules.analysis.rivals import Contest
from exid_rules.analysis.search import Found, Search
from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.z3_rules import Encoding
from exid_rules.core.arrays import Floats
from exid_rules.semantics.open_rules import deciding
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import as_example, show_state
from exid_rules.semantics.terms import Node
from exid_rules.syntax.diagnostics import Related, Report
from exid_rules.syntax.text import Span

UP_TO_ROUNDING = " (proved up to rounding)"


class Inquiry:
    def __init__(self, evaluator: Evaluator, report: Report, seconds: float) -> None:
        self.evaluator = evaluator
        self.program = program = evaluator.program
        self.report = report
        also: list[Node] = [test.condition for test in program.tests]
        also += [node for claim in program.properties for node in claim.nodes]
        self.search = Search([program], also, seconds)
        self.encoding = Encoding(program, self.search.space)

    @cached_property
    def deciding(self) -> dict[int, Found]:
        """By rule number, a state that the rule decides, if only for what a `...` passes on."""
        program, search = self.program, self.search
        found = deciding_states(search, self.evaluator, self.encoding)
        for at in {at for rule in program.rules for at in rule.advice.passed}:
            view = replace(program, tree=deciding(program.tree, at))
            own = deciding_states(search, Evaluator(view), Encoding(view, search.space))
            setting = (rule.number for rule in program.rules if at in dict(rule.advice.settings))
            found |= {n: own[n] for n in setting if found[n] is NoState.IMPOSSIBLE}
        return found

    @cached_property
    def contest(self) -> Contest:
        return Contest(self.search, self.evaluator, self.encoding)

    @cached_property
    def caveat(self) -> str:
        """For whatever is proved about how the rules decide."""
        return "" if self.search.is_exact(self.program.deciding_nodes) else UP_TO_ROUNDING

    def add(
        self,
        code: str,
        span: Span,
        message: str,
        help: str,
        state: Floats,
        related: Related | None = None,
        features: list[Feature] | None = None,
    ) -> None:
        """A finding with an example, given in `features` or else in all that the rules read."""
        features = self.program.deciding_features if features is None else features
        message += f", for example when {show_state(features, state)}" if features else ""
        self.report.add(code, span, message, help, related, as_example(features, state))

    def undecided(self, span: Span, question: str) -> None:
        help = (
            "The solver ran out of time, or the answer turns on rounding. Allow it longer with "
            "`--time-limit`, or multiply and divide fewer states by one another."
        )
        self.report.add("undecided", span, f"could not decide {question}", help)
