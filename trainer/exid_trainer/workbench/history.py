"""Every version of a rule file, each as a plain file."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from exid_rules.authoring.rewrite.merge import hunks
from exid_rules.runtime.ruleset import read_source
from exid_trainer.workbench.workspace import HISTORY, RULES_ENDING, Workspace

TYPED, FOUND = "typed", "as it was found"
_STAMP = "%Y-%m-%d %H.%M.%S.%f"
# So long a spell of typing is one version, unless a keystroke takes away more than a word.
_SPELL, _LONGEST_WORD = timedelta(minutes=1), 12


@dataclass(frozen=True)
class Version:
    path: Path
    time: datetime
    how: str
    """How it came to be, in words."""

    @property
    def text(self) -> str:
        return read_source(self.path).text


@dataclass(frozen=True)
class History:
    workspace: Workspace
    name: str
    """The rule file's."""

    def versions(self) -> list[Version]:
        return [*self._newest_first()]

    def _newest_first(self) -> Iterator[Version]:
        folder = self.workspace.path(f"{HISTORY}/{self.name}")
        for path in sorted(folder.glob(f"*{RULES_ENDING}"), reverse=True):
            stamp, _, how = path.stem.partition(" - ")
            with suppress(ValueError):
                time = datetime.fromisoformat(stamp.replace(".", ":", 2)).replace(tzinfo=UTC)
                if not path.is_symlink():
                    yield Version(path, time, how)

    def keep(self, text: str, how: str) -> None:
        now, last = datetime.now(UTC), next(self._newest_first(), None)
        if text == (old := last.text if last else ""):
            return
        is_spell = last and how == last.how and how.startswith(TYPED) and now - last.time < _SPELL
        if last and is_spell and _adds_to(old, text):
            now = last.time
        elif last:
            # The clock may have been put back.
            now = max(now, last.time + timedelta(microseconds=1))
        self.workspace.write(f"{HISTORY}/{self.name}/{now:{_STAMP}} - {how}{RULES_ENDING}", text)


def _adds_to(old: str, new: str) -> bool:
    lines = old.split("\n")
    changes = [("\n".join(lines[h.start : h.end]), "\n".join(h.lines)) for h in hunks(old, new)]
    return sum(_lost(before, after) for before, after in changes) <= _LONGEST_WORD


def _lost(before: str, after: str) -> int:
    """How many characters of the first the second lacks, wherever they stand."""
    return (Counter(before) - Counter(after)).total()
