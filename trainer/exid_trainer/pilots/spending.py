"""The policy arm's share of each budget, less what the history and the ledger show as spent."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.logs.formats.ledger import Entry
from exid_rules.logs.log import POLICY, Situations
from exid_rules.logs.parse.roles import action_features
from exid_rules.runtime.allocation import Purse
from exid_rules.runtime.budgets import Spent, costs_of
from exid_rules.semantics.program import Program
from exid_rules.semantics.schema import Feature
from exid_rules.semantics.states import as_float
from exid_rules.tables.answers import purses_of, spent_in
from exid_trainer.pilots.record import Record


class Allowance(NamedTuple):
    rows: Ints
    """The policy's cases that are still to be decided."""
    purses: list[Purse]


def allowance(
    program: Program,
    found: Situations,
    is_policy: Mask,
    share: float,
    record: Record | None,
    run: str,
) -> Allowance:
    """A retry keeps the action that it was given, and a decision counts once."""
    is_open, spent = is_policy & ~found.is_past, spent_in(program, found, is_policy)
    if record:
        past, present = (np.flatnonzero(each).tolist() for each in (found.is_past, ~found.is_past))
        is_open[present] &= np.array([not each for each in record.held(found, present, run)], bool)
        shown = {*record.held(found, past, run)}
        entries = [e for e in record.ledger.entries if e.cells["arm"] == POLICY and e not in shown]
        spent = _with_entries(spent, record, entries)
    rows = np.flatnonzero(is_open)
    return Allowance(rows, purses_of(program, found, rows, spent, share))


def _with_entries(spent: Spent, record: Record, entries: Sequence[Entry]) -> Spent:
    """The ledger has no computed states, so a cost that reads one is unknown there."""
    program = record.program
    taken = action_features(program.schema, record.options.action)
    entries = [each for each in entries if each.cells.get(taken[0].column) is not None]
    states = {f.name: _column(entries, f) for f in program.schema.features}
    costs = costs_of(program, states, {f.name: _column(entries, f) for f in taken})
    wall = None
    if spent.wall is not None:
        # A stamp is on the local clock. An entry from before the rules had times has its call's.
        stamps = [(each.place.time or each.cells["recorded_at"])[:16] for each in entries]
        wall = np.r_[spent.wall, np.array(stamps, "datetime64[m]").astype(float)]
    return Spent(np.c_[spent.costs, costs], wall)


def _column(entries: Sequence[Entry], feature: Feature) -> Doubles:
    codes = {label.text: label.code for label in feature.categories}
    cells = (str(each.cells.get(feature.column)) for each in entries)
    return np.array([codes.get(cell, as_float(cell)) for cell in cells], float)
