"""What `refine` proposed, and which of its changes the author has accepted into the file."""

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from exid_rules.authoring.rewrite.draft import Draft
from exid_rules.authoring.rewrite.merge import merged
from exid_rules.authoring.rewrite.tidy import with_examples_mended
from exid_rules.core.errors import ExidError
from exid_rules.logs.log import Log
from exid_rules.runtime.ruleset import RuleSet, parse
from exid_trainer.workbench.provenance import advice_in, meaning_of
from exid_trainer.workbench.rule_file import RuleFile, compiled
from exid_trainer.workbench.workspace import SUGGESTIONS, Workspace

if TYPE_CHECKING:
    from exid_trainer.pipeline.refine import Refinement

Answer = Literal["open", "accepted", "rejected"]


class Suggestion(BaseModel):
    """One of `Refinement.changes`."""

    change: str
    kind: str
    position: int | None = None
    rows: int
    log_agreed_before: float | None
    log_agrees: float | None
    without_it: float
    answer: Answer = "open"


class Suggestions(BaseModel):
    rules: str
    log: str
    log_sha256: str = ""
    original: str
    """The text that was searched from."""
    measure: str
    before: float
    after: float
    changes: list[Suggestion]
    notes: list[str]

    @classmethod
    def of(
        cls, workspace: Workspace, rules: RuleSet, log: Log, found: "Refinement"
    ) -> "Suggestions":
        """What was rejected stays so, as long as the advice is the same."""
        source, earlier = rules.program.source, cls.kept_in(workspace)
        given = {"rules": source.name, "log": log.origin.name, "original": source.text}
        made = cls.model_validate(vars(found) | given | {"log_sha256": log.file.sha256})
        if earlier and earlier.is_current(workspace):
            rejected = {each.change for each in earlier.changes if each.answer == "rejected"}
            for each in made.changes:
                each.answer = "rejected" if each.change in rejected else "open"
        return made

    @classmethod
    def kept_in(cls, workspace: Workspace) -> "Suggestions | None":
        return workspace.record(SUGGESTIONS, cls)

    def save(self, workspace: Workspace) -> None:
        workspace.keep(SUGGESTIONS, self)

    def _written(self) -> str:
        """The original with the accepted changes. New rules stand in the order in which they were
        judged, whatever the order of the answers."""
        rules, values = compiled(self.original, self.rules), dict[str, float]()
        count, placed = len(rules.program.tree), list[tuple[int, int | str]]()
        for each in (each for each in self.changes if each.answer == "accepted"):
            if each.kind == "param":
                name, _, value = each.change.removeprefix("param ").partition(" = ")
                values[name] = float(value)
            else:
                place = count if each.kind == "extends" else each.position or 0
                placed.append((place, each.change))
        placed = sorted([*placed, *enumerate(range(count))], key=lambda pair: pair[0])
        return Draft(rules, tuple(each for _, each in placed), tuple(values.items())).text

    def is_current(self, workspace: Workspace) -> bool:
        """Whether the file's advice is still that which these changes are to."""
        now = RuleFile(workspace, self.rules).read()
        return workspace.rules == self.rules and advice_in(now) == advice_in(self._written())

    def outdated(self, workspace: Workspace) -> list[str]:
        """Each way in which their evidence is."""
        log, now = workspace.log, RuleFile(workspace, self.rules).read()
        is_same_log = log and self.log_sha256 in {"", workspace.digest(log)} and log == self.log
        is_same_text = meaning_of(now) == meaning_of(self._written())
        return [
            name
            for name, is_same in [(self.rules, is_same_text), ("the log", is_same_log)]
            if not is_same
        ]

    def answer(
        self, workspace: Workspace, number: int, answer: Answer, may_mend: bool = False
    ) -> list[str]:
        """Returns a note on each `expect` line that would have to change. If there are any, and
        it may not mend them, it changes nothing."""
        file, before = RuleFile(workspace, self.rules), self._written()
        is_current, now = self.is_current(workspace), file.read()
        answered = self.model_copy(deep=True)
        answered.changes[number].answer = answer
        text, conflicts = merged(before, answered._written(), now)
        if conflicts or not is_current:
            raise ExidError(f"the advice in {self.rules} has changed. Search again")
        if text != now:
            text, notes = with_examples_mended(compiled(text, self.rules))
            if notes and not may_mend:
                return notes
            parse(text, name=self.rules)
            file.save(text, now, "a suggestion was answered", "mine")
        answered.save(workspace)
        return []
