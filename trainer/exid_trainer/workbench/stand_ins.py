"""What a blank, or a word among numbers, stands for in a state's column. `with` says it."""

from collections.abc import Iterator
from typing import NamedTuple

from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError
from exid_rules.logs.formats.raw_table import as_text
from exid_rules.semantics.numbers import shortest
from exid_rules.semantics.schema import fold
from exid_rules.semantics.states import TRUTH_WORDS
from exid_rules.syntax import nodes as s
from exid_rules.syntax.text import Span
from exid_trainer.workbench.log_files import Survey

BLANK = ""
BLANK_IS_NO = f' with "{BLANK}" = 0  # a guess: check that a blank means no'


class StandIn(NamedTuple):
    column: str
    word: str
    value: float | None
    """None if it is not known."""
    is_flag: bool


def _spellings(survey: Survey, column: str) -> set[str]:
    return {*as_text(survey.table.raw(survey.places[column]).unique())}


def is_ticked(survey: Survey, column: str) -> bool:
    """Whether it has only yeses and blanks. Were those unknown, a limit would bind on every row."""
    if survey.columns[column].numbers is not None or not survey.columns[column].missing:
        return False
    return {TRUTH_WORDS.get(fold(word)) for word in _spellings(survey, column) - {BLANK}} == {1}


def _state_of(lines: Lines, column: str) -> s.State | None:
    """Only a number or a flag can take a `with`."""
    for each in lines.of(s.State):
        own = each.column.value if each.column else each.name.text
        if fold(own) == fold(column) and not (each.formula or isinstance(each.domain, s.Labels)):
            return each
    return None


def _pairs(state: s.State) -> dict[str, float]:
    parts = trait.parts if (trait := state.trait("with")) else ()
    words = (each.value for each in parts if isinstance(each, s.Text))
    return dict(zip(words, (n.value for n in parts if isinstance(n, s.Number)), strict=True))


def _is_flag(state: s.State) -> bool:
    return state.kind is not None and state.kind.text == "flag"


def stand_ins_in(survey: Survey, lines: Lines) -> Iterator[StandIn]:
    for name, column in survey.columns.items():
        state = _state_of(lines, name) if column.missing or column.odd else None
        if state and (column.numbers is not None or _is_flag(state)):
            said = {fold(word): value for word, value in _pairs(state).items()}
            for word in (*column.odd, *({BLANK} & _spellings(survey, name))):
                yield StandIn(name, word, said.get(fold(word)), _is_flag(state))


def with_stand_in(lines: Lines, column: str, word: str, value: float | None) -> Lines:
    """The range is widened to hold the value. With none, the word is for what is not known."""
    if (state := _state_of(lines, column)) is None:
        raise ExidError(f"`{column}` is not a number that is known before deciding")
    if value and value % 1 and state.kind and state.kind.text in {"integer", "flag"}:
        raise ExidError(f"`{column}` holds whole numbers, so give a whole number")
    pairs = {own: number for own, number in _pairs(state).items() if fold(own) != fold(word)}
    edits = []
    if trait := state.trait("with"):
        start = lines.text.rindex("with", state.span.start, trait.span.start)
        edits.append((Span(start - 1, trait.span.end), ""))
    if value is not None:
        pairs[word] = value
        if type(ends := state.domain) is s.Interval:
            edits += [(ends.low.span, shortest(value))] if value < ends.low.value else []
            edits += [(ends.high.span, shortest(value))] if value > ends.high.value else []
    lines = lines.edited(*edits)
    state = _state_of(lines, column)
    assert state
    line = lines.said(state) + (
        " optional" if value is None and not state.trait("optional") else ""
    )
    listed = ", ".join(f'"{own}" = {shortest(number)}' for own, number in pairs.items())
    lines = lines.put(f"{line} with {listed}" if listed else line, [state])
    # A column's own `with` outranks `missing`, so a word that other columns need can stay there.
    known = {fold(each.value) for line in lines.of(s.Blanks) for each in line.words}
    is_new = value is None and word != BLANK and fold(word) not in known
    return lines.put(f'missing "{word}"') if is_new else lines
