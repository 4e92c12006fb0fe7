"""Runs cells in processes on this machine."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

from exid_rules.core.files import naming
from exid_trainer.research.grids.cell import Cell, Result
from exid_trainer.research.grids.child_process import CellProcess


def run_locally(
    cells: Sequence[Cell], files: Mapping[str, Path], imports: Sequence[str], jobs: int
) -> Iterator[tuple[Cell, Result]]:
    """Each cell with its result, as it ends."""
    processes = [CellProcess() for _ in range(min(jobs, len(cells)))]
    waiting, idle = list(reversed(cells)), list(processes)
    running: dict[Future[Result], tuple[Cell, CellProcess]] = {}
    with ThreadPoolExecutor(jobs) as threads:
        try:
            while waiting or running:
                while waiting and idle:
                    cell, process = waiting.pop(), idle.pop()
                    with naming(path := files[cell.log_digest]):
                        data = path.read_bytes()
                    running[threads.submit(process.run, cell, data, imports)] = cell, process
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    cell, process = running.pop(future)
                    idle.append(process)
                    yield cell, future.result()
        finally:
            for process in processes:
                process.stop()
