"""The log as the rule file has it read. With no file yet, that is the draft that it would get."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from exid_rules.authoring.init.draft import CASES
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError, counted
from exid_rules.logs.log import LogOptions
from exid_rules.syntax import nodes as s
from exid_trainer.workbench import drafting
from exid_trainer.workbench.column_roles import DECISIONS, assigned, roles_in, uses_in
from exid_trainer.workbench.drafting import Events
from exid_trainer.workbench.log_files import MOST_COLUMNS, Survey, surveyed
from exid_trainer.workbench.marks import NoGoal, decisions_in, transitions_in
from exid_trainer.workbench.questions import Subjects
from exid_trainer.workbench.reading import SWITCHES, spelling_in, with_choice
from exid_trainer.workbench.rule_file import RuleFile, compiled
from exid_trainer.workbench.stand_ins import StandIn, stand_ins_in, with_stand_in
from exid_trainer.workbench.workspace import Workspace

_HOW = "changed on the Data screen"
_NO_SEQUEL = "so with no next state"
KEEP_APART = (
    "If no decision bears on a later row, tick “Each decision is a case of its own” to keep them."
)


def _left_out(count: int, why: str) -> str:
    """`why` is as the reader counts them."""
    if why.endswith(_NO_SEQUEL):
        why = "with no row just after to show what followed"
    return f"Left out: {counted(count, 'row')} {why}."


@dataclass(frozen=True)
class Overview:
    """Of the folder as it is when first asked. Each edit needs a new one."""

    workspace: Workspace

    @cached_property
    def log(self) -> str:
        return self.workspace.chosen_log()

    @cached_property
    def file(self) -> RuleFile | None:
        return RuleFile(self.workspace, name) if (name := self.workspace.rules) else None

    @cached_property
    def written(self) -> Lines:
        return self.file.lines() if self.file else Lines("")

    @cached_property
    def survey(self) -> Survey | None:
        return self._surveyed(spelling_in(self.written))

    def _surveyed(self, spelling: dict[str, Any]) -> Survey | None:
        wanted = [use.column for use in uses_in(self.written) if use.statements]
        found = surveyed(self.workspace.path(self.log), LogOptions(**spelling), wanted)
        if found and len(found.places) > MOST_COLUMNS:
            raise ExidError(
                f"{self.log} has {len(found.places):,} columns, and this screen shows up to "
                f"{MOST_COLUMNS}. Declare those that matter on the Rules screen"
            )
        return found

    def _proposed(self, survey: Survey | None, known: dict[str, str] | None = None) -> Lines:
        return drafting.proposed(self.workspace.path(self.log), survey, known)

    @cached_property
    def lines(self) -> Lines:
        return self.written if self.file else self._proposed(self.survey)

    @cached_property
    def roles(self) -> dict[str, str]:
        return roles_in(self.lines, self.survey.places if self.survey else ())

    @property
    def is_for_another_log(self) -> bool:
        """Whether most of the columns that the rule file reads are not there."""
        if self.survey is None:
            return False
        read = [use for use in uses_in(self.lines) if use.statements and use.name]
        return 2 * sum(self.survey.table.find(use.column) is not None for use in read) < len(read)

    @cached_property
    def events(self) -> Events | None:
        return drafting.events_in(self.survey, self.lines) if self.survey else None

    @property
    def case_lines(self) -> list[s.Ends]:
        return [each for each in self.lines.of(s.Ends) if self.lines.said(each) == "ends if true"]

    @cached_property
    def stand_ins(self) -> list[StandIn]:
        return [*stand_ins_in(self.survey, self.lines)] if self.survey else []

    def account(self) -> list[str]:
        """What comes of reading it so."""
        rules = compiled(self.lines.text, self.file.name if self.file else "the draft")
        try:
            log, schema = transitions_in(self.workspace, self.log, rules), rules.schema
        except NoGoal:
            count = len(decisions_in(self.workspace, self.log, rules.program).states)
            return [f"It has {counted(count, 'decision')}. The questions ask for the goal."]
        column = schema.group or schema.episode
        whose = f", for {log.sources:,} different values of `{column}`" if column else ""
        said = f"It gives {counted(len(log), 'decision')} to learn from{whose}."
        lost = sum(count for why, count in log.left_out.items() if why.endswith(_NO_SEQUEL))
        return [
            said,
            *(_left_out(count, why) for why, count in log.left_out.items()),
            *([KEEP_APART] if 4 * lost > len(log) + lost and not schema.has_events else []),
        ]

    @property
    def formulas(self) -> dict[str, str]:
        """Nothing if the file has a mistake, which `account` tells of."""
        with suppress(ExidError):
            columns = self.survey.places if self.survey else ()
            return Subjects(compiled(self.lines.text, "").program, columns).words.formulas
        return {}

    def draft(self, lines: Lines | None = None) -> None:
        """As a new file. Any other stays as it is."""
        text = (lines or self._proposed(self.survey if not self.file else self._afresh())).text
        self.workspace.add(drafting.rule_file_for(self.log), text)
        RuleFile.chosen_in(self.workspace).history.keep(text, "drafted")

    def _afresh(self) -> Survey | None:
        sheet = spelling_in(self.written).get("sheet")
        return surveyed(self.workspace.path(self.log), LogOptions(sheet=sheet))

    def _edit(self, change: Callable[[Survey, Lines], Lines]) -> None:
        if (survey := self.survey) is None:
            raise ExidError("a file of arrays says itself what each one is")
        if self.file:
            self.file.edit(lambda lines: change(survey, lines), _HOW)
        else:
            self.draft(change(survey, self.lines))

    def assign(self, column: str, role: str) -> None:
        def change(survey: Survey, lines: Lines) -> Lines:
            # Nothing has been confirmed yet, and what stands after a decision is likely its result.
            if not self.file and role in DECISIONS:
                lines = self._proposed(survey, {column: role})
            return assigned(survey, lines, column, role)

        self._edit(change)

    def stand_in(self, column: str, word: str, value: float | None) -> None:
        self._edit(lambda _, lines: with_stand_in(lines, column, word, value))

    def read_as(self, events: Events | None) -> None:
        """None for one row for each decision."""
        self._edit(
            lambda survey, lines: (
                drafting.as_events(survey, lines, events)
                if events
                else drafting.as_decisions(survey, lines)
            )
        )

    def keep_rows_apart(self, are_apart: bool) -> None:
        self._edit(
            lambda _, lines: lines.put(CASES) if are_apart else lines.without(*self.case_lines)
        )

    def choose(self, key: str, value: Any) -> None:
        """A way of reading. This may be what makes the log readable at all."""
        if self.file:
            self.file.edit(lambda lines: with_choice(lines, key, value), _HOW)
            return
        lines = Lines("")
        with suppress(ExidError):
            spelling = {} if key in SWITCHES else {key: value or None}
            lines = self._proposed(self._surveyed(spelling))
        self.draft(with_choice(lines, key, value))
