"""Runs cells in a child process, so that a crash in a simulator's C code costs one cell only.

It is a plain subprocess that speaks JSON lines, because a Dask worker is a daemon, which
`multiprocessing` allows no children.
"""

import base64
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from exid_trainer.research.grids.cell import Cell, Result
from exid_trainer.research.grids.work import run_cell


class CellProcess:
    """Serves one cell at a time. It is started when needed, and again after it has died."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def run(self, cell: Cell, log: bytes, imports: Sequence[str]) -> Result:
        if self._child is None or self._child.poll() is not None:
            variables = {"OMP_NUM_THREADS": "1", **os.environ}
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        child, request = self._child, [asdict(cell), base64.b64encode(log).decode(), imports]
        assert child.stdin
        assert child.stdout
        with suppress(OSError):
            child.stdin.write(json.dumps(request).encode() + b"\n")
            child.stdin.flush()
        if (answer := child.stdout.readline()).endswith(b"\n"):
            return json.loads(answer)
        child.communicate()
        return {"error": "its process died"}

    def stop(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()


def _serve() -> None:
    """Leaves Ctrl-C to the parent, and ends with it, however it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests = queue.SimpleQueue[bytes]()

    def listen() -> None:
        for line in sys.stdin.buffer:
            requests.put(line)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with open(os.dup(1), "w", encoding="ascii") as answers:
        # A simulator may print.
        os.dup2(2, 1)
        while True:
            cell, log, imports = json.loads(requests.get())
            result = run_cell(Cell(**cell), base64.b64decode(log), imports)
            print(json.dumps(result), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
