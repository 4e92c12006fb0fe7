"""`test`: runs a file's `expect` and `prove` lines, and measures what they and the rules reach."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from exid_rules.analysis.claims import Claim
from exid_rules.analysis.prover import SECONDS_PER_QUESTION, NoState
from exid_rules.analysis.regions import Gaps
from exid_rules.analysis.search import Search
from exid_rules.backends.answers import show_outcome
from exid_rules.backends.evaluator import Evaluator
from exid_rules.backends.z3_rules import Encoding
from exid_rules.core.arrays import Floats
from exid_rules.runtime.verification import add_verification
from exid_rules.semantics.program import Expectation, Program, Rule
from exid_rules.semantics.states import as_example, show_state
from exid_rules.semantics.terms import Input
from exid_rules.syntax.diagnostics import Diagnostic, Example, Report
from exid_rules.syntax.text import Span

EXAMPLES = 1000
_UNIFORM_STATES = 200_000
_COMPLETIONS = 1000

Outcome = Literal["passed", "proved", "unproved", "failed"]


@dataclass(frozen=True)
class Case:
    line: int
    text: str
    outcome: Outcome
    detail: str = ""
    example: Example | None = None


@dataclass
class Results:
    cases: list[Case] = field(default_factory=list)
    errors: list[Diagnostic] = field(default_factory=list)
    """Those that belong to no case."""
    coverage: float | None = None
    """None if a state that the rules read has no range."""
    unreached: list[Rule] = field(default_factory=list)


def run_tests(
    program: Program, seconds: float = SECONDS_PER_QUESTION, examples: int = EXAMPLES
) -> Results:
    return _Tester(program, seconds, examples).results()


class _Tester:
    def __init__(self, program: Program, seconds: float, examples: int) -> None:
        self.program = program
        self.examples = examples
        self.evaluator = Evaluator(program)
        claims = [node for line in program.properties for node in line.nodes]
        self.search = Search([program], claims, seconds, _UNIFORM_STATES)
        self.encoding = Encoding(program, self.search.space)

    def results(self) -> Results:
        program, report = self.program, Report(self.program.source)
        add_verification(self.evaluator, report)
        complaints = {found.span: found for found in report.diagnostics}
        cases = [self.expectation(e, complaints.pop(e.span, None)) for e in program.expectations]
        cases += [self.claim(Claim(line, self.evaluator)) for line in program.properties]
        reached = {n for example in program.expectations for n in self.rules_reached(example)}
        return Results(
            sorted(cases, key=lambda case: case.line),
            list(complaints.values()),
            self.coverage(),
            [rule for rule in program.rules if rule.number not in reached],
        )

    def case(
        self, span: Span, outcome: Outcome, detail: str = "", example: Example | None = None
    ) -> Case:
        text = self.program.source.excerpt(span, 80)
        return Case(self.program.line(span), text, outcome, detail, example)

    def expectation(self, example: Expectation, complaint: Diagnostic | None) -> Case:
        if complaint is None:
            return self.case(example.span, "passed")
        outcome: Outcome = "failed" if complaint.severity == "error" else "unproved"
        return self.case(example.span, outcome, complaint.message, complaint.example)

    def rules_reached(self, example: Expectation) -> list[int]:
        """With whatever values for the features that it leaves out."""
        values = self.search.pool.values
        states = values[:: -(-len(values) // _COMPLETIONS)].copy()
        for feature, value in example.state.items():
            states[:, feature.index] = value
        return np.unique(self.evaluator.trace(states).matched).tolist()

    def claim(self, claim: Claim) -> Case:
        span, search = claim.line.span, self.search
        found, instance = (
            claim.counterexample(search, self.encoding),
            claim.instance(search, self.encoding),
        )
        if instance is NoState.IMPOSSIBLE:
            return self.case(span, "failed", "no state in range meets its condition")
        if found is NoState.IMPOSSIBLE:
            is_exact = search.is_exact([*self.program.deciding_nodes, *claim.line.nodes])
            return self.case(span, "proved", "" if is_exact else "up to rounding")
        if not isinstance(found, NoState):
            return self.refuted(claim, found)
        from exid_rules.analysis.property_search import falsify

        if (state := falsify(search, claim, instance, self.examples)) is not None:
            return self.refuted(claim, search.rounded(state, claim.fails))
        detail = f"could not decide; Hypothesis found no counterexample in {self.examples:,} tries"
        return self.case(span, "unproved", detail)

    def refuted(self, claim: Claim, state: Floats) -> Case:
        program = self.program
        features = program.features_in(*claim.line.nodes, *map(Input, program.deciding_features))
        when = f"when {show_state(features, state)}, " if features else ""
        detail = when + show_outcome(self.evaluator, state)[0]
        return self.case(claim.line.span, "failed", detail, as_example(features, state))

    def coverage(self) -> float | None:
        """It is 1 only if no state at all is found or suspected to be uncovered."""
        if any(feature.lacks_range for feature in self.program.deciding_features):
            return None
        trace = self.search.pool.trace(self.evaluator)
        share = self.search.share((trace.decision.rule != 0) & trace.sound)
        if share < 1 - 1e-9:
            return share
        gap = Gaps(self.search, self.evaluator, self.encoding).outside([])
        return 1.0 if gap is NoState.IMPOSSIBLE else 1 - 1e-9
