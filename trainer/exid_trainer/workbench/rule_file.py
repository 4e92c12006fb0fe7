"""Edits a rule file that someone else may be editing too."""

from dataclasses import dataclass

from exid_rules.core.errors import ExidError
from exid_rules.core.files import read_bytes
from exid_rules.core.limits import MOST_BYTES
from exid_rules.runtime.ruleset import RuleSet, read_source
from exid_rules.semantics.checker import check_source
from exid_rules.syntax.text import Source
from exid_trainer.workbench.workspace import Workspace


class EditedOutside(ExidError):
    """The file no longer holds the text that an edit started from."""


def compiled(text: str, name: str) -> RuleSet:
    """Without the checks that need the solver, which are slow and must keep to one thread."""
    return RuleSet(check_source(Source(text, name)), verified=True)


@dataclass(frozen=True)
class RuleFile:
    workspace: Workspace
    name: str

    @classmethod
    def chosen_in(cls, workspace: Workspace) -> "RuleFile":
        if (name := workspace.rules) is None:
            raise ExidError("there is no rule file yet. Draft one on the Data screen")
        return cls(workspace, name)

    def read(self) -> str:
        """A file that has been deleted is empty."""
        path = self.workspace.path(self.name)
        return read_source(path).text if path.exists() else ""

    def compiled(self) -> RuleSet:
        return compiled(self.read(), self.name)

    def save(self, text: str, seen: str) -> None:
        """Only if the file still holds `seen`. It keeps its line ends."""
        if self.read() not in (seen, Source(text).text):
            raise EditedOutside(f"{self.name} has been changed elsewhere, so it was left as it is")
        path = self.workspace.path(self.name)
        if path.exists() and b"\r\n" in read_bytes(path, MOST_BYTES):
            text = text.replace("\n", "\r\n")
        if len(text.encode()) > MOST_BYTES:
            raise ExidError(f"{self.name}: it would be over the limit of {MOST_BYTES:,} bytes")
        self.workspace.write(self.name, text)

    @property
    def unsaved(self) -> "RuleFile":
        """Where typing is kept until its author has chosen between it and an outside edit."""
        return RuleFile(self.workspace, f"{self.name}.unsaved")

    def exists(self) -> bool:
        return self.workspace.path(self.name).exists()

    def delete(self) -> None:
        self.workspace.path(self.name).unlink(missing_ok=True)
