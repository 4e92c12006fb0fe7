"""From arrays with D4RL's keys to typed rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Doubles
from exid_rules.core.errors import ExidError, StateError, listing
from exid_rules.logs.formats.source import Arrays, Source
from exid_rules.logs.log import Origin
from exid_rules.logs.observations import arranged
from exid_rules.logs.parse.faults import Faults
from exid_rules.logs.parse.roles import IDENTIFIERS, Request, Role, Wanted
from exid_rules.logs.parse.rows import Rows, Typed
from exid_rules.semantics.schema import Feature, Schema
from exid_rules.semantics.states import from_columns

_STATE_KEYS: dict[Role, str] = {"state": "observations", "next state": "next_observations"}
# The keys of the columns that a table has under their roles' own names.
_KEYS = {
    "reward": "rewards",
    "terminated": "terminals",
    "truncated": "timeouts",
    "propensity": "propensities",
}


class Archive:
    def __init__(self, source: Source, wanted: Sequence[str]) -> None:
        self.path, self.arrays = source.name, source.arrays(wanted)
        first = self.array("observations")
        while not isinstance(first, np.ndarray):
            first = next(iter(first.values() if isinstance(first, Mapping) else first))
        self.count = len(np.atleast_1d(first))
        self.origin = Origin(self.path, np.arange(self.count))
        if not self.count:
            raise ExidError(f"{self.path}: the log has no rows")

    def array(self, key: str) -> Any:
        if self.arrays.get(key) is None:
            keys = listing(self.arrays)
            raise ExidError(f"{self.path}: there is no `{key}`. Its keys are {keys}")
        return self.arrays[key]

    def shaped(self, key: str, width: int | None, size: int = 0) -> NDArray[Any]:
        if isinstance(array := arranged(self.array(key), size), Mapping):
            raise ExidError(f"{self.path}: `{key}` must be one array, not {listing(array)}")
        width = width or max(1, array.size // self.count)
        if array.shape[:1] != (self.count,) or array.size != self.count * width:
            wanted = (self.count, width) if width > 1 else (self.count,)
            raise ExidError(f"{self.path}: `{key}` has shape {array.shape}, but needs {wanted}")
        return array.reshape(self.count, width)

    def numbers(self, key: str, width: int | None = 1, size: int = 0) -> Doubles:
        array = self.shaped(key, width, size)
        if array.dtype.kind not in "biuf":
            raise ExidError(f"{self.path}: `{key}` must hold numbers, not {array.dtype}")
        with np.errstate(invalid="ignore"):
            return array if array.dtype == np.float32 else array.astype(np.float64)

    def states(self, key: str, schema: Schema) -> Doubles:
        """The recorded entries: an observation leaves out what the rules compute."""
        size = len(schema.recorded)
        if not isinstance(columns := arranged(self.array(key), size), Mapping):
            return self.numbers(key, size, size)
        try:
            if size < schema.size:
                schema = replace(schema, features=schema.recorded, size=size)
            return from_columns(schema, columns)
        except StateError as error:
            raise self.origin.located(error) from None
        except ExidError as error:
            raise ExidError(f"{self.path}: {error}") from None

    def identifiers(self, feature: Feature) -> Typed:
        values = self.shaped(feature.column, 1)[:, 0]
        kinds, places = np.unique(values, return_inverse=True)
        return Typed(
            feature,
            np.where(values != values, np.nan, places),
            names=lambda: {at: f"{n}".removesuffix(".0") for at, n in enumerate(kinds.astype(str))},
        )


def _key(wanted: Wanted, keys: Arrays) -> str:
    usual = _KEYS.get(wanted.role) if wanted.spellings == (wanted.role,) else None
    spellings = [*([usual] if usual else []), *wanted.spellings]
    return str(next((key for key in spellings if key in keys), spellings[0]))


def read_rows(
    source: Source, request: Request, keep: Sequence[str] = ()
) -> tuple[Rows, dict[str, list[str]]]:
    """With the text of the arrays to `keep`."""
    if request.program.skip:
        raise ExidError(f"{source.name}: `skip rows` is for a table, and this holds arrays")
    by_role: dict[Role, list[Wanted]] = {}
    for wanted in request.columns:
        by_role.setdefault(wanted.role, []).append(wanted)
    actions = request.options.action or "actions"
    singles = [w for w in request.columns if w.role not in {*_STATE_KEYS, "action"}]
    keys = ["observations", *(_STATE_KEYS.get(r) or _KEYS.get(r, r) for r in by_role), *keep]
    times = [name for names, _ in request.time for name in names]
    keys += [*times, *(name for each in singles for name in each.spellings)]
    archive = Archive(source, keys + ([actions] if "action" in by_role else []))
    rows = Rows(Faults(archive.origin))
    for role, key in _STATE_KEYS.items():
        if role in by_role and key in archive.arrays:
            rows.blocks[role] = archive.states(key, request.schema)
    if "action" in by_role:
        rows.blocks["action"] = archive.numbers(actions, len(by_role["action"]))
    for role, block in rows.blocks.items():
        prefix = "next_" if role == "next state" else ""
        rows.columns[role] = [
            Typed(replace(each.feature, column=prefix + each.feature.column), values)
            for each, values in zip(by_role[role], block.T, strict=True)
        ]
    needs_terminals = request.purpose == "transitions" and not request.program.endings
    for each in singles:
        key = _key(each, archive.arrays)
        if key in archive.arrays or each.is_required or (key == "terminals" and needs_terminals):
            feature, is_name = replace(each.feature, column=key), each.role in IDENTIFIERS
            column = (
                archive.identifiers(feature)
                if is_name
                else Typed(feature, archive.numbers(key)[:, 0])
            )
            rows.columns.setdefault(each.role, []).append(column)
    if request.time:
        _read_times(archive, request, rows)
    kept = {key: [str(value) for value in archive.shaped(key, 1)[:, 0]] for key in keep}
    return rows, kept


def _read_times(archive: Archive, request: Request, rows: Rows) -> None:
    """As a table's are read. Other arrays need no Polars, which is slow to import."""
    from exid_rules.logs.formats.frame import column_of, table_of
    from exid_rules.logs.parse.columns import fill

    keys = [next((n for n in names if n in archive.arrays), names[0]) for names, _ in request.time]
    columns = [column_of(archive.shaped(key, 1)[:, 0].astype(str).tolist()) for key in keys]
    table = table_of(archive.path, keys, columns)
    fill(rows, table, replace(request, columns=()))
