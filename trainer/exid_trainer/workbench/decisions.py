"""A day's decisions as staff get them: each beside its own name, with its reason in words."""

import io
from collections.abc import Sequence

import jinja2
from pydantic import BaseModel

from exid_trainer.workbench.provenance import meaning_of
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.workspace import DECISIONS, Workspace, run_stem

Cell = str | int | float | None
GAIN = "Gain over the usual decision"


class Decisions(BaseModel):
    format_version: int = 1
    cases: str
    """The name of the file that they came in."""
    run: str
    """Empty if the rule file alone decided."""
    decider: str
    made: str
    rules: str
    """The rule file's meaning then."""
    headings: list[str]
    rows: list[list[Cell]]
    for_staff: int
    """So many of the first columns. The others are the cases' states, and an analyst's details."""
    warnings: list[str]

    @classmethod
    def kept_in(cls, workspace: Workspace, key: str) -> "Decisions | None":
        return workspace.record(file_for(key), cls)

    @property
    def origin(self) -> str:
        return f"For {self.cases}, by {self.decider}, on {self.made}."

    def warning(self, workspace: Workspace) -> str | None:
        if self.rules == present_meaning(workspace):
            return None
        return "Out of date: the rules have changed since these were decided. Drop the cases again."

    def matching(self, words: str) -> list[list[Cell]]:
        wanted = words.casefold().split()
        texts = (" ".join(str(c) for c in row if c is not None).casefold() for row in self.rows)
        return [
            row
            for row, text in zip(self.rows, texts, strict=True)
            if all(w in text for w in wanted)
        ]

    def page(self, notes: Sequence[str]) -> str:
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
        return pages.get_template("decisions.html").render(found=self, notes=notes)

    def workbook(self, notes: Sequence[str]) -> bytes:
        from openpyxl import Workbook
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

        book = Workbook()
        book.remove(book.worksheets[0])
        sheets: dict[str, Sequence[Sequence[Cell]]] = {
            "Decisions": [self.headings, *self.rows],
            "Notes": [[note] for note in notes],
        }
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(
                    [ILLEGAL_CHARACTERS_RE.sub("", c) if isinstance(c, str) else c for c in row]
                )
            for cells in sheet.columns:
                width = max(len(str(cell.value or "")) for cell in cells)
                sheet.column_dimensions[cells[0].column_letter].width = min(80, width + 4)
                for cell in (each for each in cells if isinstance(each.value, str)):
                    # Otherwise a name that starts with `=` would be run as a formula.
                    cell.data_type = "s"
        book["Decisions"].freeze_panes = "A2"
        book["Decisions"].auto_filter.ref = book["Decisions"].dimensions
        book.save(data := io.BytesIO())
        return data.getvalue()


def key_for(decider: str) -> str:
    return run_stem(decider) or "rules"


def file_for(key: str) -> str:
    return f"{DECISIONS}/{key}.json"


def present_meaning(workspace: Workspace) -> str:
    return meaning_of(RuleFile(workspace, name).read()) if (name := workspace.rules) else ""
