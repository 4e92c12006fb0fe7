"""Runs cells on a Dask cluster. Logs travel through the scheduler, so no disk need be shared."""

import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from exid_rules.core.errors import ExidError
from exid_rules.core.files import naming
from exid_trainer.research.grids.cell import Cell, Result
from exid_trainer.research.grids.child_process import CellProcess

_PATIENCE_SECONDS = 30
_PER_THREAD = threading.local()


def _run_beside_worker(cell: Cell, log: bytes, imports: Sequence[str]) -> Result:
    """Dask blames a worker's death on every task that it held, so no cell runs inside one."""
    if not hasattr(_PER_THREAD, "process"):
        _PER_THREAD.process = CellProcess()
    return _PER_THREAD.process.run(cell, log, imports)


def run_on_cluster(
    cells: Sequence[Cell], files: Mapping[str, Path], imports: Sequence[str], address: str
) -> Iterator[tuple[Cell, Result]]:
    """Each cell with its result, as it ends. A lost worker's cells go to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise ExidError("`--scheduler` needs Dask: pip install 'dask[distributed]'") from error
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ExidError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError as error:
            raise ExidError(f"the Dask scheduler at {address} has no workers") from error
        logs = {}
        for digest in {cell.log_digest for cell in cells}:
            with naming(files[digest]), warnings.catch_warnings(action="ignore"):
                # A task, unlike scattered data, can be run again when the worker that held it dies.
                logs[digest] = client.submit(bytes, files[digest].read_bytes(), key=f"log-{digest}")
        futures = {
            client.submit(_run_beside_worker, c, logs[c.log_digest], imports, pure=False): c
            for c in cells
        }
        for future in as_completed(futures, loop=client.loop):
            try:
                result = future.result()
            except Exception as error:
                result = {"error": f"Dask gave it up: {error!r}"}
            yield futures[future], result
