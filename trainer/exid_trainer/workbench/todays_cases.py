"""Decides a file of cases, and words each answer as the card does."""

import csv
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.core.arrays import Reals
from exid_rules.core.errors import ExidError, counted, listing
from exid_rules.exports.sentences import AS_USUAL
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import LogOptions
from exid_rules.logs.reader import read_situations
from exid_rules.runtime.folder import remembered_options
from exid_rules.runtime.policy import Policy
from exid_rules.semantics.schema import fold
from exid_rules.tables.answers import Columns, answers_to
from exid_trainer.workbench.decisions import GAIN, Decisions, present_meaning
from exid_trainer.workbench.limits import LaterLimits
from exid_trainer.workbench.log_files import surveyed
from exid_trainer.workbench.messages import about_cases
from exid_trainer.workbench.reading import spelling_in
from exid_trainer.workbench.reasons import MADE, actions_in, reasons_for, words_of
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.workspace import Workspace, run_label

_GAINS = "gain", "expected_gain"
# The reader offers this only while the bad rows are few enough to be slips.
_FEW_ARE_BAD = "`--bad-rows"
_CAUSES, _MOST_CAUSES = "causes.csv", 10
FORBIDDEN = "do not follow: now forbidden"


def options_for_later(workspace: Workspace, policy: Policy) -> dict[str, Any]:
    """A later file is written as the rule file now says, whatever the run knew of that."""
    lines = RuleFile(workspace, name).lines() if (name := workspace.rules) else None
    spelling = spelling_in(lines) if lines else {}
    return remembered_options(policy, {k: v for k, v in spelling.items() if k != "sheet"})


class Cases:
    """A file of them, with every column that it has."""

    def __init__(self, workspace: Workspace, policy: Policy, path: Path) -> None:
        self.workspace, self.policy, self.name = workspace, policy, path.name
        program = policy.rules.program
        self.options = LogOptions(**options_for_later(workspace, policy)).under(program)
        survey = surveyed(path, self.options, [each.column for each in program.schema.recorded])
        names = [*map(fold, survey.table.header)] if survey else []
        self.keep = [n for n in (survey.places if survey else ()) if names.count(fold(n)) == 1]
        self.source = Source.of(
            path, survey.options.sheet if survey else None, self.options.encoding
        )
        self.rows = survey.table.origin.rows if survey else np.zeros(0, int)
        self.warnings: list[str] = []

    def decide(self, run: str) -> Decisions:
        try:
            return self._decided(run)
        except ExidError as error:
            # Under a budget, or rules that look back, one row bears on the others' decisions.
            program = self.policy.rules.program
            are_linked = program.budgets or program.schema.has_formula_states
            if are_linked or _FEW_ARE_BAD not in str(error):
                raise
            found = self._without_bad_rows(run)
            if not found.rows:
                raise
            return found

    def _decided(self, run: str) -> Decisions:
        how = self.options, self.keep, False, self.warnings.extend
        columns = answers_to(self.policy, self.source, *how)
        return self.listed(columns, run, run_label(run) or str(self.workspace.rules))

    def _without_bad_rows(self, run: str) -> Decisions:
        with self.workspace.borrowing(_CAUSES) as path:
            self.options = replace(self.options, bad_rows=str(path))
            found = self._decided(run)
            with path.open(encoding="utf-8-sig", newline="") as file:
                causes = [
                    f"Row {x['row']}: {about_cases(x['cause'])}" for x in csv.DictReader(file)
                ]
        found.warnings = [each for each in found.warnings if f"listed in {_CAUSES}" not in each]
        found.warnings += causes[:_MOST_CAUSES]
        return found

    def listed(self, columns: Columns, run: str, decider: str) -> Decisions:
        """`columns` are what `act` gives. Staff get the names first, and then the answers."""
        program = self.policy.rules.program
        schema, found = (
            program.schema,
            read_situations(self.source, program, self.options, (), None, False),
        )
        if not schema.has_events and (lost := np.setdiff1d(self.rows, found.origin.rows).tolist()):
            count = counted(len(lost), "row")
            self.warnings.append(f"{count} got no decision: see row {listing(lost)} of {self.name}")
        variables = [each.name for each in program.space.variables]
        read = {fold(n) for f in (*schema.recorded, *schema.columns) for n in (f.name, f.column)}
        given = takewhile(lambda name: name not in {"arm", *variables}, columns)
        # An export of open cases has the log's later columns too, with nothing in them yet.
        names = {n: columns[n] for n in given if fold(n) not in read and any(columns[n])}
        front = [*(names or {"Row": found.origin.rows.tolist()}).items()]
        front += self._answers(columns, found.states).items()
        shown = front + [
            (n, cells) for n, cells in columns.items() if n not in {*names, *variables, *_GAINS}
        ]
        return Decisions(
            cases=self.name,
            run=run,
            decider=decider,
            made=f"{datetime.now():%d %b %Y, %H:%M}",
            rules=present_meaning(self.workspace),
            headings=[name for name, _ in shown],
            rows=[[*row] for row in zip(*(cells for _, cells in shown), strict=True)],
            for_staff=len(front),
            warnings=[*map(self.workspace.shortened, dict.fromkeys(self.warnings))],
        )

    def _answers(self, columns: Columns, states: Reals) -> Columns:
        """The decision, the reason and the gain, in the card's words."""
        policy, space = self.policy, self.policy.rules.space
        words, (actions, is_decided) = words_of(policy), actions_in(policy, columns)
        cells = [columns[each.name] for each in space.variables]
        if space.is_numeric:
            found = {
                f"Decision: {name}": [*own]
                for name, own in zip(words.action_names.values(), cells, strict=True)
            }
        else:
            found = {"Decision": [words.action_names.get(cell) for cell in cells[0]]}
        reasons = reasons_for(policy, columns, states)
        barred = LaterLimits.of(self.workspace, policy).objections(states, actions, is_decided)
        for own in found.values():
            for row in np.flatnonzero(~is_decided).tolist():
                own[row] = "made already" if reasons[row] == MADE else AS_USUAL
            for row, limits in barred.items():
                own[row], reasons[row] = FORBIDDEN, f"The rule file now says: {limits}"
        found["Reason"] = reasons
        if gain := next(
            (name for name in _GAINS if name in columns and name not in space.names), None
        ):
            gains = enumerate(columns[gain])
            found[GAIN] = [None if at in barred else x for at, x in gains]
        return found
