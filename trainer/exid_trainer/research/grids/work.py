"""Runs one cell, on whatever machine it has been sent to."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError
from exid_rules.core.version import __version__
from exid_rules.logs.log import Log
from exid_rules.logs.reader import read_log
from exid_rules.logs.subsets import Cut
from exid_rules.runtime.folder import Run
from exid_rules.runtime.ruleset import parse
from exid_trainer.research.grids.cell import Cell, Result

_MOST_ENVIRONMENTS = 100
_MOST_PROBES = 10_000


def run_cell(cell: Cell, log: bytes, imports: Sequence[str]) -> Result:
    """The result, or the key "error" if anything goes wrong."""
    try:
        for module in imports:
            import_module(module)
        return _run(cell, log)
    except ExidError as error:
        return {"error": str(error)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _run(cell: Cell, data: bytes) -> Result:
    from exid_trainer.environments.factory import make_environment
    from exid_trainer.environments.returns import returns_in_lockstep
    from exid_trainer.pipeline.train import train

    if cell.version != __version__:
        raise ExidError(
            f"the worker has exid-rules {__version__}, but the grid needs {cell.version}"
        )
    rules = parse(cell.rules, env=cell.environment)
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, f"log{cell.log_suffix}")).write_bytes(data)
        try:
            whole = read_log(path, rules, **cell.log_options)
        except ExidError as error:
            raise ExidError(str(error).replace(str(path), "the log")) from None
    cut, started = Cut(rules.schema, cell.keep, cell.fraction), time.perf_counter()
    with ExitStack() as stack:
        # They are made first, so that a wrong name costs no training.
        envs = [
            stack.enter_context(
                closing(make_environment(cell.environment, cell.environment_arguments))
            )
            for _ in range(min(cell.episodes, _MOST_ENVIRONMENTS))
        ]
        settings: dict[str, Any] = cell.settings | {"estimate": False}
        run = train(rules, cut.applied_to(whole), cell.method, seed=cell.seed, **settings)
        returns = returns_in_lockstep(run, envs, cell.episodes, cell.first_episode)
    return {
        "return": float(np.mean(returns)),
        "transitions": run.summary["transitions"],
        "teacher_updates": run.summary.get("teacher_updates"),
        "rule_share": [
            (row["step"], 1 - row["cql_loss"] / row["loss"] if row["loss"] else 0.0)
            for row in run.metrics
            if "cql_loss" in row
        ],
        "q_gap": _q_gap(run, whole, cut),
        "seconds": time.perf_counter() - started,
    }


def _q_gap(run: Run, whole: Log, cut: Cut) -> float | None:
    """mean(Q(s, the logged action) − Q(s, the best one)), on the states that were removed."""
    rows = np.flatnonzero(~cut.meets(whole.states))
    if run.network is None or run.rules.schema.components or not len(rows):
        return None
    rows = rows[:: -(-len(rows) // _MOST_PROBES)]
    q = run.network(whole.states[rows])
    return float((q[np.arange(len(rows)), whole.actions[rows].astype(int)] - q.max(axis=1)).mean())
