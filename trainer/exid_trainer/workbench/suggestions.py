"""What `refine` proposed, and which of its changes the author has accepted into the file."""

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel

from exid_rules.authoring.rewrite.draft import Draft
from exid_rules.authoring.rewrite.tidy import with_examples_mended
from exid_rules.runtime.ruleset import RuleSet, parse
from exid_trainer.workbench.rule_file import RuleFile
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
    original: str
    written: str
    """The original with the accepted changes. If the file holds anything else, it was edited."""
    measure: str
    before: float
    after: float
    changes: list[Suggestion]
    notes: list[str]

    @classmethod
    def of(cls, rules: RuleSet, log: str, found: "Refinement") -> "Suggestions":
        source = rules.program.source
        given = {"rules": source.name, "log": log, "original": source.text, "written": source.text}
        return cls.model_validate(vars(found) | given)

    @classmethod
    def kept_in(cls, workspace: Workspace) -> "Suggestions | None":
        return workspace.record(SUGGESTIONS, cls)

    def save(self, workspace: Workspace) -> None:
        workspace.write(SUGGESTIONS, self.model_dump_json(indent=1) + "\n")

    def is_current(self, workspace: Workspace) -> bool:
        file = RuleFile(workspace, self.rules)
        return (workspace.rules, workspace.log) == (
            self.rules,
            self.log,
        ) and file.read() == self.written

    def answer(self, workspace: Workspace, number: int, answer: Answer) -> list[str]:
        """Returns a note on each `expect` line that had to change.

        The text is made afresh from the original, so new rules stand in the order in which they
        were judged, whatever the order of the answers, and an answer can be taken back.
        """
        self.changes[number].answer = answer
        rules, values = parse(self.original, name=self.rules), dict[str, float]()
        count, placed = len(rules.program.tree), list[tuple[int, int | str]]()
        for each in (each for each in self.changes if each.answer == "accepted"):
            if each.kind == "param":
                name, _, value = each.change.removeprefix("param ").partition(" = ")
                values[name] = float(value)
            else:
                placed.append(
                    (count if each.kind == "extends" else each.position or 0, each.change)
                )
        placed = sorted([*placed, *enumerate(range(count))], key=lambda pair: pair[0])
        draft = Draft(rules, tuple(each for _, each in placed), tuple(values.items()))
        text, notes = with_examples_mended(draft.rules) if draft.changes else (self.original, [])
        parse(text, name=self.rules)
        RuleFile(workspace, self.rules).save(text, seen=self.written)
        self.written = text
        self.save(workspace)
        return notes
