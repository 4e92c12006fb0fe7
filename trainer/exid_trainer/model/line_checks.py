"""What the log says of one line of effects."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import listing
from exid_rules.syntax.text import Span
from exid_trainer.model.variables import Observed

Status = Literal["holds", "contradicted", "untested"]
_SHOWN_ROWS = 5


@dataclass(frozen=True)
class LineCheck:
    line: int
    text: str
    status: Status
    detail: str
    share: float | None
    """Of the rows that meet an exact equation."""
    error: float | None
    """An equation's root mean square miss."""
    rows: tuple[int, ...]
    """The numbers, in the log's file, of the rows that speak most against it."""
    confounded: bool = False

    @property
    def warning(self) -> str:
        noun = "rows" if len(self.rows) > 1 else "row"
        example = f". See {noun} {listing(self.rows)}" if self.rows else ""
        return f"the log contradicts line {self.line}, `{self.text}`: {self.detail}{example}"


def checked(
    observed: Observed,
    span: Span,
    status: str,
    detail: str,
    against: Doubles | None = None,
    share: float | None = None,
    error: float | None = None,
) -> LineCheck:
    """`against` is above 0 for each row that speaks against the line, by how much."""
    program, rows = observed.program, ()
    if against is not None:
        worst = np.argsort(-against, kind="stable")[:_SHOWN_ROWS]
        rows = tuple(sorted(observed.dataset.log.origin.rows[worst[against[worst] > 0]].tolist()))
    text = program.source.excerpt(span)
    return LineCheck(program.line(span), text, status, detail, share, error, rows)  # type: ignore[arg-type]
