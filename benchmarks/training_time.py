"""The CPU time and peak memory of `train`, beside another release in the same run.

    python -m benchmarks.training_time FOLDER --peer PACKAGES

FOLDER holds NAME.rules and NAME.csv, as `../shared/field/score.py --write` leaves them. PACKAGES is
where `pip install --no-deps --target` put the other release.
"""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

MAIN = "from exid_rules.cli import main; main()"


def cost(rules: str, log: Path, packages: Path | None) -> tuple[float, float]:
    """Seconds and megabytes of the whole process, imports included."""
    env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(packages or "")}
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "policy.rules")).write_text(rules, encoding="utf-8")
        command = [
            sys.executable,
            "-Pc",
            MAIN,
            "train",
            f"{file}",
            f"{log}",
            "-o",
            f"{scratch}/run",
        ]
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        _, status, usage = os.wait4(
            os.posix_spawn(sys.executable, command, env, file_actions=quiet), 0
        )
    if status:
        sys.exit(f"`train` failed on {log}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer", type=Path, required=True)
    arguments = parser.parse_args()
    print("| Log | Ours | Peer | Ratio |\n|---|---|---|---|")
    for log in sorted(arguments.folder.glob("*.csv")):
        rules = log.with_suffix(".rules").read_text(encoding="utf-8")
        older = re.sub(r"action depends on.*| per episode|, episode\b", "", rules)
        both = cost(rules, log, None), cost(older, log, arguments.peer)
        shown = " | ".join(f"{seconds:.1f} s, {memory:.0f} MB" for seconds, memory in both)
        print(f"| {log.stem} | {shown} | {both[0][0] / both[1][0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
