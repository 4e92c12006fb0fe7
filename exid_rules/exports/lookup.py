"""The look-up table: a policy's action for each band of the states that matter most."""

import io
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError, missing_extra, percent
from exid_rules.core.files import PathLike, replace_file
from exid_rules.exports.grid import Grid
from exid_rules.exports.sentences import AS_USUAL, Sentences
from exid_rules.logs.spreadsheets import write_rows
from exid_rules.runtime.budgets import refuse_budgets
from exid_rules.runtime.folder import record_of
from exid_rules.runtime.policy import Policy

_SAMPLE = 2000


@dataclass(frozen=True)
class LookupTable:
    rows: list[list[Any]]
    """The first has the headings."""
    differs: float
    """How far its actions are from the policy's, on average: the share that differ, for names."""
    limits: list[str]
    gives_up: float | None = None
    """The reward that it earns less than the policy does, in the run's model."""
    error: float = 0
    """The standard error of that, from the luck of the simulated runs."""
    per: str = "episode"

    @property
    def sentence(self) -> str:
        moved = f"Its rounding moves the decisions by {percent(self.differs)}"
        if self.gives_up is None:
            return f"{moved}. With no model from training, what that costs is not known."
        verb = "gains" if self.gives_up < 0 else "gives up"
        size = f"{abs(self.gives_up):.3g} ± {self.error:.2g}"
        return f"{moved}, and {verb} {size} per {self.per} in the model."

    def save(self, path: PathLike) -> None:
        replace_file(path, self.contents(path))

    def contents(self, path: PathLike) -> bytes:
        """Of a file of this name, which ends in .csv or .xlsx."""
        if (suffix := Path(path).suffix.lower()) == ".xlsx":
            return self._workbook()
        if suffix != ".csv":
            raise ExidError(f"{path}: a look-up table is a file that ends in .csv or .xlsx")
        write_rows(text := io.StringIO(), self.rows)
        return text.getvalue().encode("utf-8-sig", errors="replace")

    def _workbook(self) -> bytes:
        try:
            from openpyxl import Workbook
            from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
            from openpyxl.styles import Font
        except ImportError as error:
            raise missing_extra("an .xlsx table", "excel") from error
        book, notes = Workbook(), [["Notes"], [self.sentence], *([each] for each in self.limits)]
        book.remove(book.worksheets[0])
        for name, rows in ("Table", self.rows), ("Notes", notes):
            sheet = book.create_sheet(name)
            for column, values in enumerate(zip(*rows, strict=True), 1):
                for row, value in enumerate(values, 1):
                    is_text, cell = isinstance(value, str), sheet.cell(row, column)
                    cell.value = ILLEGAL_CHARACTERS_RE.sub("", value) if is_text else value
                    # Otherwise a heading that starts with `=` would be run as a formula.
                    cell.data_type, cell.font = "s" if is_text else "n", Font(bold=row == 1)
                width = min(100, 4 + max(len(str(value)) for value in values))
                sheet.column_dimensions[cell.column_letter].width = width
            sheet.freeze_panes = "A2"
        book["Table"].auto_filter.ref = book["Table"].dimensions
        book.save(data := io.BytesIO())
        return data.getvalue()


def lookup_table(policy: Policy) -> LookupTable:
    """A run's bands lie where its decisions fall. Other policies' are spread over the ranges."""
    if not isinstance(policy, Policy):
        raise TypeError("`policy` is what `exid_rules.load_policy` returns")
    refuse_budgets(policy.rules.program, "a look-up table")
    if not Grid.suits(policy):
        raise ExidError("a look-up table needs every state that the policy reads to have a name")
    record, rules = record_of(policy), policy.acting.rules
    if stored := record.get("use", {}).get("lookup"):
        grid = Grid.from_json(rules.schema, stored["grid"])
    else:
        states = rules.sample(_SAMPLE)
        grid = Grid.fitted(policy, states[rules.evaluator.trace(states).sound])
        stored = {"differs": grid.distance(policy, states)}
    words, states = Sentences(rules.program, record.get("headings")), grid.cells
    sound = np.flatnonzero(rules.evaluator.trace(states).sound)
    found, space = policy.acting.explain(states[sound]), rules.space
    cells = space.cells(space.of_codes(found.actions))
    answers = [[AS_USUAL] * len(cells) for _ in states]
    for row, own, defers in zip(
        sound, zip(*cells.values(), strict=True), found.defers, strict=True
    ):
        if not defers:
            answers[row] = [_shown(words, each) for each in own]
    limits = [
        limit.then + (f" if {' and '.join(limit.when)}" if limit.when else "")
        for limit in words.limits
    ]
    # Where the bands cannot tell whether a limit applies, each row must say so itself.
    caution = [] if grid.resolves(rules.program.limit_nodes) else ["; ".join(limits)]
    headings = [words.heading(name) for name in (*(a.feature.name for a in grid.axes), *cells)]
    labels = product(*(axis.labels for axis in grid.axes))
    rows = [[*own, *answer, *caution] for own, answer in zip(labels, answers, strict=True)]
    first = [*headings, *(["limits, which come first"] if caution else [])]
    figures = {key: value for key, value in stored.items() if key != "grid"}
    return LookupTable([first, *rows], limits=limits, **figures)


def _shown(words: Sentences, answer: Any) -> Any:
    return words.action_names[answer] if isinstance(answer, str) else answer
