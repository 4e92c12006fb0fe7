"""A run's `policy.rules`: the best of the candidates that are rules, with the evidence for each."""

from typing import Any, NamedTuple

from exid_rules.authoring.rewrite.draft import Draft
from exid_rules.authoring.rewrite.tidy import tidied, with_remarks
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.data.assignment import practised
from exid_trainer.evaluation.rule_evidence import evidence_for, in_words
from exid_trainer.evaluation.verdict import Estimate
from exid_trainer.pipeline.piloted import Piloted


class Readable(NamedTuple):
    policy: Policy
    verdict: Estimate | None
    is_policy: bool
    """Whether it is the run's."""


def rule_file(readable: Readable, piloted: Piloted) -> tuple[RuleSet, dict[str, Any]]:
    """The file, and the summary's `readable`."""
    policy, verdict, is_policy = readable
    rules = policy.learned or Draft.of(policy.rules, policy.rules.program.tuned).rules
    judge = piloted.whole
    # No model of a confounded log can say what a rule gains on today's practice.
    simulation = None if piloted.is_confounded else judge.trusted
    evidence, per = evidence_for(rules, practised(judge.whole).log, simulation), judge.objective.per
    remarks = {each["rule"]: "\n".join(in_words(each, per)) for each in evidence}
    heading = "Written by `exid-rules train`. The first rule that matches decides."
    rules = tidied(
        with_remarks(rules, remarks, heading + (f"\n{verdict.sentence}" if verdict else ""))
    )
    figures = verdict.as_json() if verdict else {}
    return rules, figures | {
        "rules": len(rules.program.rules),
        "is_policy": is_policy,
        "evidence": evidence,
    }
