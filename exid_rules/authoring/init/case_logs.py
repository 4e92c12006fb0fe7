"""Tells a log with one decision for each case from one whose rows follow one another."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from exid_rules.core.errors import ExidError
from exid_rules.logs.log import Log, LogOptions
from exid_rules.logs.reader import read_situations, read_steps
from exid_rules.semantics.program import Program

# With fewer rows, a chain of decisions could pass for chance.
_FEWEST_ROWS, _MOST_ROWS = 100, 5000
# In standard errors. Chance seldom takes any of hundreds of correlations this far.
_SIGNIFICANT = 4.5
# Rows with a missing value are dropped. If many are, a longer episode may be left with one.
_LEAST_READ = 0.75


def holds_cases(path: Path, program: Program, options: LogOptions, rows: int) -> bool:
    """Whether each episode or group is one row, or nothing links the rows and none foretells the
    next."""
    options = replace(options, drop_missing=True)
    try:
        log = read_steps(path, program, options)
    except ExidError:
        # Episodes of one row make no steps until the file says that they end.
        log = None
    if log is not None and log.terminated.sum() == log.rows_read:
        return True
    if log is not None and (log.terminated.any() or not log.trusts_row_order):
        return False
    places = read_situations(path, program, options).places
    names = [*places.get("group", {}).values(), *places.get("episode", {}).values()]
    if episodes := [*zip(*names, strict=True)]:
        return log is None and len(set(episodes)) == len(episodes) > max(1, _LEAST_READ * rows)
    return log is not None and not any(places.values()) and _are_unrelated(program, log)


def _are_unrelated(program: Program, log: Log) -> bool:
    if (count := min(len(log), _MOST_ROWS)) < _FEWEST_ROWS or program.schema.is_partly_named:
        return False
    before = np.hstack([log.states[:count], program.space.encode(log.actions[:count])])
    earlier, later = (
        (each - each.mean(axis=0)) / (each.std(axis=0) + 1e-12)
        for each in (before.astype(float), log.next_states[:count].astype(float))
    )
    return bool(np.abs(earlier.T @ later).max() < _SIGNIFICANT * np.sqrt(count))
