"""Checks of `auto` on the control tasks, beyond the main table. Every run has the seed 0.

python -m benchmarks.auto [swapped] [endings] [parts] --logs ../shared/bench/small
python -m benchmarks.auto fresh --logs FOLDER     logs from `collect`, named TASK-KIND.npz
"""

import argparse
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import exid_rules
import exid_trainer
from exid_rules import Log, Policy, RuleSet
from exid_rules.logs.subsets import Cut
from exid_trainer.environments.factory import make_environment
from exid_trainer.environments.returns import returns_in_lockstep

ROOT = Path(__file__).resolve().parent.parent
EPISODES, FRESH_ROWS = 100, 7000
CUTS = {
    "mountaincar": "position > -0.8",
    "cartpole": "spin > -0.1",
    "lunarlander": "angle > -0.04",
    "lavagap": "on_right != wall",
    "obstacles": "on_right != wall",
    "acrobot": "spin_upper > -1",
}
SWAPS = {"left": "right", "fire_left": "fire_right", "idle": "fire_main"}


def score(policy: Policy) -> str:
    envs = [make_environment(str(policy.rules.schema.environment)) for _ in range(EPISODES)]
    mean = np.mean(returns_in_lockstep(policy, envs, EPISODES, 10_000))
    kept = getattr(policy, "summary", {}).get("choice", {}).get("kept")
    shown = f"{mean:.{0 if abs(mean) > 1 else 2}f}"
    return f"{shown} ({kept})" if kept else shown


def train(rules: RuleSet, log: Log, method: str, **settings: Any) -> exid_rules.Run:
    return exid_trainer.train(rules, log, method, estimate=False, **settings)


def cells(
    folder: Path, pattern: str, edit: Callable[[str], str] = str
) -> Iterator[tuple[str, RuleSet, Log]]:
    for path in sorted(folder.iterdir()):
        if re.search(pattern, path.stem):
            (file,) = ROOT.glob(f"[er]*/{path.stem.partition('-')[0]}.rules")
            rules = exid_rules.parse(edit(file.read_text(encoding="utf-8")))
            yield path.stem, rules, exid_rules.read_log(path, rules)


def row(*columns: object) -> None:
    print(f"| {' | '.join(map(str, columns))} |", flush=True)


def fresh(folder: Path) -> None:
    row("Log", "`auto`", "`rules`", "`bc`")
    for name, rules, whole in cells(folder, ""):
        rows = Cut(rules.schema, CUTS[name.partition("-")[0]]).rows(whole.states)
        log = whole.take(rows[:FRESH_ROWS], "outside the cut")
        row(name, *(score(train(rules, log, method)) for method in ("auto", "rules", "bc")))


def swapped(folder: Path) -> None:
    def swap(text: str) -> str:
        both = SWAPS | {new: old for old, new in SWAPS.items()}
        return re.sub(r"-> (\w+)", lambda found: f"-> {both.get(found[1], found[1])}", text)

    row("Log", "`auto`", "`bc`")
    for name, rules, log in cells(folder, "expert|noisy", swap):
        row(name, *(score(train(rules, log, method)) for method in ("auto", "bc")))


def endings(folder: Path) -> None:
    row("Log", "`auto` without `ends if`")
    for name, rules, log in cells(folder, "car", lambda text: re.sub("ends if.*", "", text)):
        row(name, score(train(rules, log, "auto")))


def parts(folder: Path) -> None:
    variants: dict[str, dict[str, Any]] = {
        "`model`": {"method": "model"},
        "no pessimism": {"method": "model", "pessimism": 0},
        "`exid`": {"method": "exid"},
        "no synthetic states": {"method": "exid", "synthetic_weight": 0},
        "no contradiction": {"method": "exid", "contradiction": 0},
    }
    row("Log", *variants)
    for name, rules, log in cells(folder, "(car|cartpole|lander)-(replay|expert)"):
        row(name, *(score(train(rules, log, **given)) for given in variants.values()))


def main() -> None:
    jobs = {job.__name__: job for job in (fresh, swapped, endings, parts)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("jobs", nargs="+", choices=list(jobs))
    parser.add_argument("--logs", type=Path, required=True)
    arguments = parser.parse_args()
    for name in arguments.jobs:
        jobs[name](arguments.logs)


if __name__ == "__main__":
    main()
