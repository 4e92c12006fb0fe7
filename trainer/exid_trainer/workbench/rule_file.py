"""Edits a rule file that someone else may be editing too. Each text that it meets is kept."""

from collections.abc import Callable
from dataclasses import dataclass

from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.authoring.rewrite.merge import Merged, Side, merged
from exid_rules.core.errors import ExidError
from exid_rules.core.files import read_bytes
from exid_rules.core.limits import MOST_BYTES
from exid_rules.runtime.ruleset import RuleSet, read_source
from exid_rules.semantics.checker import check_source
from exid_rules.syntax.text import Source
from exid_trainer.workbench.history import FOUND, History
from exid_trainer.workbench.workspace import WRITING, Workspace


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

    @property
    def history(self) -> History:
        return History(self.workspace, self.name)

    def exists(self) -> bool:
        return self.workspace.path(self.name).exists()

    def read(self) -> str:
        """A file that has been deleted is empty."""
        return read_source(self.workspace.path(self.name)).text if self.exists() else ""

    def lines(self) -> Lines:
        return Lines(self.read())

    def compiled(self) -> RuleSet:
        return compiled(self.read(), self.name)

    def save(self, text: str, base: str, how: str, winner: Side | None = None) -> Merged:
        """`text` is an edit of `base`, and is merged with whatever else has changed since. A
        conflict leaves the file as it is, unless there is a winner."""
        text = Source(text).text
        if len(text.encode()) > MOST_BYTES:
            raise ExidError(f"{self.name}: it would be over the limit of {MOST_BYTES:,} bytes")
        with WRITING:
            # Some editors delete a file as they save it, which is no wish to empty it.
            now = self.read() if self.exists() else base
            found = merged(base, text, now, winner or "mine")
            if found.conflicts:
                self.history.keep(text, f"{how}, in conflict")
                if winner is None:
                    return found
            if found.text != now or now != base:
                self.history.keep(now, "changed elsewhere" if now != base else FOUND)
            if found.text != now:
                self._write(found.text)
                self.history.keep(found.text, how)
        return Merged(found.text, [])

    def _write(self, text: str) -> None:
        """It keeps its line ends."""
        if self.exists() and b"\r\n" in read_bytes(self.workspace.path(self.name), MOST_BYTES):
            text = text.replace("\n", "\r\n")
        self.workspace.write(self.name, text)

    def edit(self, change: Callable[[Lines], Lines], how: str) -> None:
        base = self.lines()
        if self.save(change(base).text, base.text, how).conflicts:
            raise ExidError(f"{self.name} was changed elsewhere just now. Try that again")
