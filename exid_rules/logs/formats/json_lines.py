"""JSON Lines: an object on each line, or one array of them, whose keys are the columns."""

import io
import json
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError, first_line
from exid_rules.logs.formats.frame import column_of, table_of
from exid_rules.logs.formats.raw_table import Table
from exid_rules.logs.formats.sizes import MOST_VALUES, check_size
from exid_rules.logs.formats.source import Numbers, Source


def read_table(source: Source, wanted: Collection[str], numbers: Numbers) -> Table:
    text, guess = source.text()
    rows = _array(source.name, text) if text.lstrip()[0] == "[" else _lines(source.name, text)
    keys = list(dict.fromkeys(key for each in rows.values() for key in each))
    check_size(source.name, len(keys) * len(rows), MOST_VALUES, "values")
    columns = [column_of([each.get(key) for each in rows.values()]) for key in keys]
    table = table_of(source.name, keys, columns, np.array(list(rows)))
    return replace(table, encoding=guess)


def _lines(name: str, text: str) -> dict[int, dict[str, Any]]:
    lines = enumerate(io.StringIO(text, newline=None), 1)
    return {row: _object(name, row, line) for row, line in lines if line.strip()}


def _array(name: str, text: str) -> dict[int, dict[str, Any]]:
    try:
        rows = dict(enumerate(json.loads(text), 1))
    except (ValueError, RecursionError) as error:
        raise ExidError(f"{name}: this is not one JSON array: {first_line(error)}") from None
    for row, found in rows.items():
        if not isinstance(found, dict):
            raise ExidError(f"{name}, row {row}: each entry must be one JSON object")
    return rows


def _object(name: str, row: int, line: str) -> dict[str, Any]:
    try:
        if isinstance(found := json.loads(line), dict):
            return found
        cause = f"this is a {type(found).__name__}"
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", first_line(error))
    raise ExidError(f"{name}, row {row}: each line must be one JSON object: {cause}")
