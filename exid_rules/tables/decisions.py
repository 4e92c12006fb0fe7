"""`table`: all that the rules make of each decision in a log, for an expert to check."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.core.arrays import Ints
from exid_rules.logs.assemble.film import Film
from exid_rules.logs.assemble.overlaps import Tally
from exid_rules.logs.assemble.transitions import Links, link
from exid_rules.logs.log import LogOptions, Origin
from exid_rules.logs.reader import Read, added_up, read_all, sources_of
from exid_rules.semantics.checker import unpictured
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature
from exid_rules.tables.answers import Columns, beside

# The rows of a window that are listed. A cell with more could not be checked by eye.
_MOST_LISTED = 20


@dataclass(frozen=True)
class DecisionTable:
    columns: Columns
    """In order of group and time."""
    decisions: int
    transitions: int
    left_out: dict[str, int]
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        rows = self.transitions + sum(self.left_out.values())
        return {"rows_read": rows} | {k: v for k, v in vars(self).items() if k != "columns"}


def decision_table(log: Any, program: Program, options: LogOptions) -> DecisionTable:
    if program.schema.reads_frames:
        film = Film(sources_of(log, options)[0], program.schema)
        table = decision_table(film.source, unpictured(program), options)
        return replace(table, columns={n: v for n, v in table.columns.items() if n != "obs_0"})
    options = options.under(program)
    read = read_all(log, program, options, "table", is_placed=True)
    rows, order, schema = read.rows, read.sequence.order, program.schema
    links = link(program, rows, read.sequence, read.derived, options)
    rows.warnings += rows.faults.settle(options)
    origin, states = rows.origin.take(order), read.derived.states.copy()
    values: list[tuple[str, list[Any]]] = []
    for feature in (each for each in schema.entries if not each.absence_of):
        if flag := schema.absence_flags.get(feature.name):
            states[states[:, flag.index] == 1, feature.index] = np.nan
        values.append((feature.name, _cells(feature, states[:, feature.index])))
    for each in *rows.columns["action"], *rows.columns.get("outcome", ()):
        cells = each.values[order]
        for cap in (cap for cap in program.caps if cap.name == each.feature.name):
            # At a cap, the log shows only a bound.
            assert read.derived.series
            cells = np.where(read.derived.series.evaluate(cap.side) == 0, cells, np.nan)
        values.append((each.feature.name, _cells(each.feature, cells)))
    if (rewards := read.derived.rewards) is not None:
        reward = Feature("reward", "real", 0, "reward")
        values.append(("reward", _cells(reward, rewards * (-1 if options.cost else 1))))
    tallies = list(read.tallies(program))
    values += [
        *_standing(read, links, tallies),
        ("source row", _named(origin, np.arange(len(order)))),
    ]
    values += [(f"rows of {each.owner}", _listed(each)) for each in tallies]
    own: Columns = {}
    for name, cells in values:
        while name in own:
            name += " (another)"
        own[name] = cells
    places = {
        n: [cells[at] for at in order] for p in rows.places.values() for n, cells in p.items()
    }
    return DecisionTable(
        beside(places, own, rows.origin.name),
        len(order),
        len(links.places),
        added_up(rows.skipped, links.left_out),
        rows.warnings,
    )


def _cells(feature: Feature, values: NDArray[Any]) -> list[Any]:
    """Names, or numbers of up to 15 digits. None is missing."""
    kinds, places = np.unique(values, return_inverse=True)
    names: dict[float, Any] = {label.code: label.name for label in feature.categories}
    numbers = [float(f"{float(str(value)):.15g}") for value in kinds]
    shown = [None if v != v else names.get(v, int(v) if v % 1 == 0 else v) for v in numbers]
    return [shown[at] for at in places.tolist()]


def _standing(read: Read, links: Links, tallies: list[Tally]) -> Iterator[tuple[str, list[Any]]]:
    """Whether training uses each decision, and if not, why."""
    order = read.sequence.order
    used, notes = np.zeros(len(order), int), np.full(len(order), "", object)
    used[links.places] = 1
    for reason, places in links.lost.items():
        notes[places] = f"left out: {reason}; "
    causes = read.rows.faults.causes()
    for place in np.flatnonzero(np.isin(order, list(causes))):
        notes[place] = f"left out: {causes[order[place]]}; "
    for each in tallies:
        notes[each.spoilt] += f"a bad row is left out of the window of {each.owner}; "
    yield "is used", used.tolist()
    yield "row notes", [note.removesuffix("; ") for note in notes]


def _named(origin: Origin, indices: Ints) -> list[str]:
    if origin.files is None:
        return list(map(str, origin.rows[indices].tolist()))
    return [f"{origin.file(at)}:{origin.rows[at]}" for at in indices.tolist()]


def _listed(tally: Tally) -> list[str]:
    """The rows that each decision's window counted."""
    counted = np.flatnonzero(tally.counts)
    names, cells = _named(tally.origin, counted), []
    for start, end in zip(
        *(counted.searchsorted(at).tolist() for at in tally.extent[2:]), strict=True
    ):
        more = f" and {end - start - _MOST_LISTED:,} more" if end - start > _MOST_LISTED else ""
        cells.append("; ".join(names[start : min(end, start + _MOST_LISTED)]) + more)
    return cells
