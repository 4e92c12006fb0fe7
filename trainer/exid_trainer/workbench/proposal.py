"""A run's new rules, as the expert edits them, judges them again, and adopts them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from exid_rules.authoring.rewrite.merge import merged
from exid_rules.authoring.rewrite.tidy import without_remarks
from exid_rules.core.errors import ExidError
from exid_rules.runtime.folder import Run
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet, parse
from exid_trainer.config.settings import DECLARED, resolve_settings
from exid_trainer.data.assignment import practised
from exid_trainer.data.dataset import Dataset
from exid_trainer.report.briefing import Briefing
from exid_trainer.report.outcome import Outcome
from exid_trainer.workbench.marks import remembered, transitions_in
from exid_trainer.workbench.provenance import advice_in, as_a_file, meaning_of, statements_in
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.workspace import (
    PROPOSALS,
    RULES_ENDING,
    StoredRun,
    Workspace,
    run_label,
    run_stem,
)

if TYPE_CHECKING:
    from exid_trainer.evaluation.judge import Judge

# In place of a run's name: the rule file, as it is now.
RULES_ALONE = ""


@dataclass(frozen=True)
class Proposal(StoredRun):
    @property
    def file(self) -> RuleFile:
        """It is there once the expert has begun to edit."""
        return RuleFile(self.workspace, f"{PROPOSALS}/{run_stem(self.name)}{RULES_ENDING}")

    @property
    def last_adopted(self) -> RuleFile:
        return RuleFile(self.workspace, f"{self.file.name}.adopted")

    @property
    def original(self) -> str:
        if self.run.readable is None:
            raise ExidError("this run has no new rules. Train with “Find the best policy”")
        return without_remarks(as_a_file(self.run, self.run.readable))

    @property
    def text(self) -> str:
        return self.file.read() if self.file.exists() else self.original

    @property
    def is_edited(self) -> bool:
        return self.file.exists() and meaning_of(self.text) != meaning_of(self.original)

    @property
    def is_adopted(self) -> bool:
        """Whether the rule file has this advice, and all else that is new here."""
        if self.workspace.rules is None or self.run.readable is None:
            return False
        now, text = RuleFile.chosen_in(self.workspace).read(), self.text
        known = {*statements_in(now), *statements_in(as_a_file(self.run, self.run.rules))}
        return advice_in(now) == advice_in(text) and known >= {*statements_in(text)}

    def start_again(self) -> None:
        base = self.file.read()
        self.file.save(self.original, base, "as the run found them", "mine")

    def adopt(self) -> None:
        """What else the author has changed since the run, such as a new limit, stays."""
        file, text = RuleFile.chosen_in(self.workspace), self.text
        now, last = file.read(), self.last_adopted
        bases = [*([last.read()] if last.exists() else []), as_a_file(self.run, self.run.rules)]
        base = next((each for each in bases if advice_in(each) == advice_in(now)), None)
        if base is None or (found := merged(base, text, now)).conflicts:
            raise ExidError(
                f"{file.name} has changed since this run, and adopting would undo that. Train "
                "again, or go back to an earlier version on the Rules screen"
            )
        parse(found.text, name=file.name)
        file.save(found.text, now, f"adopted from {run_label(self.name)}", "mine")
        self.workspace.write(last.name, text)

    def prepare(self) -> None:
        """The first judgement fits the model, so it is made while the expert is still reading."""
        with suppress(ExidError):
            self.judged()

    def _judge(self, rules: RuleSet) -> "Judge":
        from exid_trainer.evaluation.estimate import judge_of

        workspace, run = self.workspace, self.run
        given = {key: value for key, value in run.record["settings"].items() if key in DECLARED}
        settings, log = (
            resolve_settings(run.record["preset"], rules.schema, given),
            workspace.chosen_log(),
        )

        def fitted() -> "Judge":
            dataset = Dataset(rules, transitions_in(workspace, log, rules))
            return judge_of(dataset, settings.gamma, run.record["seed"], settings)

        with threadpool_limits(1):
            return remembered("judge", workspace, log, rules.program, fitted, self.name)

    def judged(self) -> Briefing:
        """As if the run had found the edited rules, but on the log as it is now.

        They come from a search of the log, so their gain is lowered by as much as the run's was.
        """
        from exid_trainer.evaluation.rule_evidence import evidence_for

        run, judge = self.run, self._judge(rules := self.file.compiled())
        with threadpool_limits(1):
            optimism = run.summary["readable"].get("optimism", 0)
            verdict = judge.compare(Policy(rules), None, optimism).as_json()
            evidence = evidence_for(rules, practised(judge.whole).log, judge.trusted)
        readable = verdict | {"is_policy": True, "evidence": evidence}
        record = run.record | {"summary": {**run.summary, "readable": readable}}
        brief = Briefing.of(replace(run, readable=rules, record=record))
        return replace(brief, outcome=Outcome(verdict))


def usual_decider(workspace: Workspace) -> str:
    """The newest run, unless the expert has adopted an edit of its rules."""
    for name in workspace.runs()[:1]:
        proposal = Proposal(workspace, name)
        with suppress(ExidError):
            adopted = proposal.last_adopted.read()
            if adopted and meaning_of(adopted) != meaning_of(proposal.original):
                return RULES_ALONE
        return name
    return RULES_ALONE


def shortfall_of(policy: Policy) -> str | None:
    """A warning, if a run's list of rules is not the policy and has not earned a switch itself."""
    own = (policy.summary.get("readable") or {}) if isinstance(policy, Run) else {}
    if own.get("is_policy") or own.get("recommendation", "switch") == "switch":
        return None
    lack = "changes no logged decision" if own.get("changed") == 0 else "is not shown to gain"
    return (
        f"The short list of rules, which is what the card has, {lack}. "
        "To follow the policy itself, drop each day's cases on the Use screen."
    )


def policy_of(workspace: Workspace, decider: str) -> Policy:
    if decider == RULES_ALONE:
        return Policy(RuleFile.chosen_in(workspace).compiled())
    return workspace.run(decider)
