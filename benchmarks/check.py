"""Times `exid-rules check` as a whole process, beside a process that only starts and imports.

python benchmarks/check.py
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

RULES, FEATURES = 1000, 8
MOST_SECONDS_SMALL, MOST_SECONDS_LARGE = 1, 15


def one_sided(rng: random.Random, feature: int) -> str:
    return f"x{feature} {rng.choice(['<', '<=', '>', '>='])} {rng.uniform(0, 100):.2f}"


def band(width: float) -> Callable[[random.Random, int], str]:
    def test(rng: random.Random, feature: int) -> str:
        low = rng.uniform(0, 100 - width)
        return f"{low:.2f} <= x{feature} < {low + width:.2f}"

    return test


# How many features each rule tests, and how. They range from mostly hidden rules to mostly gaps.
SHAPES = {
    "2 thresholds": (2, one_sided),
    "3 thresholds": (3, one_sided),
    "5 thresholds": (5, one_sided),
    "8 thresholds": (8, one_sided),
    "2 narrow bands": (2, band(5)),
    "3 bands": (3, band(20)),
    "8 wide bands": (8, band(40)),
}


def generated(count: int, test: Callable[[random.Random, int], str]) -> str:
    rng = random.Random(0)
    lines = [*(f"state x{feature} in [0, 100]" for feature in range(FEATURES)), "actions a, b, c"]
    for _ in range(RULES):
        tests = [test(rng, feature) for feature in rng.sample(range(FEATURES), count)]
        lines.append(f"if {' and '.join(tests)} -> {rng.choice('abc')}")
    return "\n".join(lines)


def timed(arguments: list[str], repeats: int) -> tuple[float, str]:
    """The median seconds, and the output."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    return sorted(seconds)[repeats // 2], result.stdout.decode()


def is_quick(name: str, path: object, repeats: int, most: float) -> bool:
    seconds, output = timed(["-m", "exid_rules", "check", str(path), "--json"], repeats)
    codes = Counter(found["code"] for found in json.loads(output)["diagnostics"])
    print(f"{name:32} {seconds:5.2f} s  {dict(codes)}", flush=True)
    return seconds < most


def main() -> int:
    floor, _ = timed(["-c", "import numpy, lark, z3"], 5)
    print(f"{'importing NumPy, Lark and z3':32} {floor:5.2f} s")
    examples = [path for path in files("exid_rules.examples").iterdir() if ".rules" in path.name]
    quick = [is_quick(path.name, path, 5, MOST_SECONDS_SMALL) for path in sorted(examples, key=str)]
    with tempfile.TemporaryDirectory() as scratch:
        for name, shape in SHAPES.items():
            (path := Path(scratch, "large.rules")).write_text(generated(*shape))
            quick.append(is_quick(f"{RULES:,} rules of {name}", path, 1, MOST_SECONDS_LARGE))
    return int(not all(quick))


if __name__ == "__main__":
    sys.exit(main())
