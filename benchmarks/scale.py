"""Large logs and small requests: python benchmarks/scale.py [reading] [growth] [latency]

The log is simulated, with 13 columns. The exit status is 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import exid_rules

RULES = Path(__file__).resolve().parent.parent / "rules" / "lunarlander.rules"
COMMAND = (sys.executable, "-m", "exid_rules")
READ = "import exid_rules as e, sys; e.read_log(sys.argv[2], e.load(sys.argv[1]))"
SMALL, LARGE, ROUNDS = 100_000, 1_000_000, 9


def log_of(folder: Path, rows: int) -> Path:
    """Episodes of 200 rows, in which the state drifts."""
    if not (path := folder / f"{rows}.csv").exists():
        rules, rng, count = exid_rules.load(RULES), np.random.default_rng(0), np.arange(rows)
        states = rules.sample(rows // 200).repeat(200, axis=0)
        reals = [feature.kind == "real" for feature in rules.schema.features]
        states += reals * rng.normal(0, 0.01, states.shape)
        columns = {"episode": count // 200, "step": count % 200}
        columns |= dict(zip(rules.feature_names, states.T, strict=True))
        columns |= {
            "action": rng.choice(rules.action_names, rows),
            "reward": -np.abs(states[:, 0]),
            "terminated": (count % 1000 == 999) * 1,
        }
        pl.DataFrame(columns).write_csv(path)
    return path


def seconds_of(work: Callable[[], object], number: int = 1) -> float:
    return timeit.timeit(work, number=number) / number


def reading(folder: Path) -> bool:
    rules, path = exid_rules.load(RULES), log_of(folder, LARGE)
    sides = lambda: pl.read_csv(path), lambda: exid_rules.read_log(path, rules)
    theirs, ours = np.median([list(map(seconds_of, sides)) for _ in range(ROUNDS)], axis=0)
    print(f"polars.read_csv {theirs:.2f} s, read_log {ours:.2f} s: {ours / theirs:.2f} times")
    return bool(ours <= 2 * theirs)


def cost_of(*command: object) -> tuple[float, float]:
    """A whole process's seconds, and its peak memory in MB."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    child = subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def growth(folder: Path) -> bool:
    # A child's peak starts from its parent's, so the logs are made in another process.
    cost_of(sys.executable, __file__, "--write", folder)
    logs, met = [log_of(folder, rows) for rows in (SMALL, LARGE)], []
    for name, command in {
        "reading": (sys.executable, "-c", READ),
        "coverage": (*COMMAND, "coverage"),
        "train": (*COMMAND, "train", "--overwrite", "-o", folder / "large"),
    }.items():
        small, large = (np.array(cost_of(*command, RULES, log)) for log in logs)
        cells = [f"{seconds:.1f} s, {memory:,.0f} MB" for seconds, memory in (small, large)]
        print(f"| {name} | {' | '.join(cells)} | {(large / small).round(1)} |", flush=True)
        met.append((large <= 12 * small).all() and large[1] < 2000)
    return all(met)


def latency(folder: Path) -> bool:
    run, log = folder / "run", log_of(folder, 10_000)
    cost_of(*COMMAND, "train", RULES, log, "-o", run, "--method", "exid", "--steps", 300)
    policy = exid_rules.load_policy(run)
    state = policy.rules.sample(1)
    act = np.median([seconds_of(lambda: policy.act(state), 1000) for _ in range(ROUNDS)])
    bare, ours = (
        np.median([cost_of(*command)[0] for _ in range(ROUNDS)])
        for command in ((sys.executable, "-c", "import click"), (*COMMAND, "--help"))
    )
    print(f"act {act * 1e6:.0f} µs; --help {ours:.2f} s, where importing Click takes {bare:.2f} s")
    return bool(act < 200e-6 and ours < 0.3)


def main() -> int:
    parts = {part.__name__: part for part in (growth, latency, reading)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--write", type=Path, help="only write the logs, in this folder")
    arguments = parser.parse_args()
    if arguments.write:
        print(*(log_of(arguments.write, rows) for rows in (SMALL, LARGE)))
        return 0
    with tempfile.TemporaryDirectory() as folder:
        met = [parts[name](Path(folder)) for name in arguments.parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
