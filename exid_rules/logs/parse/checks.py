"""Finds the values that their columns cannot have, whatever the format."""

from functools import partial

import numpy as np

from exid_rules.core.arrays import Doubles
from exid_rules.logs.parse.faults import WRONG_DECLARATION
from exid_rules.logs.parse.roles import IDENTIFIERS, Role
from exid_rules.logs.parse.rows import Rows, Typed
from exid_rules.semantics.program import Program
from exid_rules.semantics.reading_lines import Reading
from exid_rules.semantics.states import as_float, complaint, impossible


def strike_impossible(rows: Rows, program: Program) -> None:
    """Each becomes a fault, and NaN. First, a number that the rules give a meaning gets that."""
    schema = program.schema
    for role, columns in rows.columns.items():
        for at, column in enumerate(columns if role not in IDENTIFIERS else ()):
            if role != "step" and (meant := _as_meant(column, program.reading)) is not None:
                columns[at] = column = column._replace(values=meant)
                rows.blocks.pop(role, None)
            values, bad = column.values, impossible(column.feature, column.values)
            cause = partial(_cause, role, column)
            if role == "step":
                bad |= values > np.floor(values)
            elif role == "propensity" and schema.actions:
                bad |= (values < 0) | (values > 1)
            if bad.any():
                rows.faults.add(bad, cause, remedy=WRONG_DECLARATION)
                struck: Doubles = np.where(bad, np.nan, values)
                columns[at] = column._replace(values=struck)
                rows.blocks.pop(role, None)


def _as_meant(column: Typed, reading: Reading) -> Doubles | None:
    words, values = reading.words_of(column.feature), None
    for word, meaning in words.items():
        if (number := as_float(word)) is not None and (found := column.values == number).any():
            values = np.where(found, meaning, column.values if values is None else values)
    return values


def _cause(role: Role, column: Typed, row: int) -> str:
    name, value = column.feature.column, float(column.values[row])
    if role == "step":
        return f"`{name}` is {value:g}, but steps count 0, 1, 2, ..."
    if role == "propensity":
        return f"`{name}` is {value:g}, but a probability of the logged action is above 0, up to 1"
    return complaint(column.feature, value)
