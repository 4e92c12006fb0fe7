"""The tables for numeric actions. Each seed makes its own simulated log.

    python -m benchmarks.numeric [references] [sales] [pendulum] --neorl FOLDER

The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import exid_rules
import exid_trainer
from examples import sales as shop
from exid_rules.logs.subsets import Cut
from exid_rules.logs.writer import write_log
from exid_trainer.environments.recorder import record
from exid_trainer.environments.returns import returns_in_lockstep

SEEDS, CUSTOMERS = (0, 1, 2), 10_000
METHODS: dict[str, dict[str, Any]] = {
    "rules alone": {"method": "rules"},
    "`bc`": {"method": "bc"},
    "`exid`": {"method": "exid"},
    "`auto`": {"method": "auto"},
}


def constant(*action: float) -> shop.Offers:
    return lambda states: np.tile(action, (len(states), 1))


def references(folder: Path) -> bool:
    rng, rules = np.random.default_rng(1), exid_rules.load_policy(shop.RULES)
    published: dict[str, tuple[shop.Offers, float]] = {
        "no coupons": (constant(0, 0.95), 452.9),
        "uniform random": (lambda states: shop.random_offers(len(states), rng), 585.3),
        "constant [2, 0.80]": (constant(2, 0.8), 628.9),
        "the rule, random elsewhere": (lambda states: rules.act(states, rng), 699.6),
        "constant [5, 0.95]": (constant(5, 0.95), 800.6),
        "constant [1, 0.95]": (constant(1, 0.95), 832.3),
        "constant [1, 0.65]": (constant(1, 0.65), 950.8),
    }
    gaps = []
    for name, (offers, reference) in published.items():
        print(
            f"| {name} | {reference} | {(own := shop.mean_return(folder, offers)):.1f} |",
            flush=True,
        )
        gaps.append(abs(own - reference))
    return max(gaps) <= 8


def _row(name: str, returns: list[float]) -> float:
    print(
        f"| {name} | {np.mean(returns):.0f} ({', '.join(f'{r:.0f}' for r in returns)}) |",
        flush=True,
    )
    return float(np.mean(returns))


def _table(
    rules: exid_rules.RuleSet,
    logs: list[exid_rules.Log],
    score: Callable[[exid_rules.Policy], float],
) -> dict[str, float]:
    return {
        name: _row(
            name,
            [
                score(exid_trainer.train(rules, log, seed=seed, estimate=False, **given))
                for seed, log in zip(SEEDS, logs, strict=True)
            ],
        )
        for name, given in METHODS.items()
    }


def sales(folder: Path) -> bool:
    rules, rng = exid_rules.load(shop.RULES), np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as scratch:
        for seed in SEEDS:
            shop.write_shop_log(Path(scratch, f"{seed}.csv"), folder, seed)
        logs = [exid_rules.read_log(Path(scratch, f"{seed}.csv"), rules) for seed in SEEDS]
    logging = _row(
        "the logging policy",
        [shop.mean_return(folder, shop.shop(CUSTOMERS, rng), s) for s in SEEDS],
    )
    _row("the best constant", [shop.mean_return(folder, constant(1, 0.65), s) for s in SEEDS])
    means = _table(rules, logs, lambda run: shop.mean_return(folder, lambda s: run.act(s, rng)))
    return means["`exid`"] > max(logging, means["rules alone"]) and means["`auto`"] >= 800


def pendulum(_: Path) -> bool:
    rules = exid_rules.load(shop.RULES.with_name("pendulum.rules"))
    operator = exid_rules.load_policy(shop.RULES.with_name("pendulum-operator.rules"))
    envs, logs, logging = [gymnasium.make("Pendulum-v1") for _ in range(100)], [], []
    for seed in SEEDS:
        recorder = record(operator, envs[0], 8000, 0.4, seed, lambda *_: None)
        arrays = recorder.transitions(8000)
        rows = Cut(rules.schema, "spin > -2").rows(arrays["observations"])[:5000]
        with tempfile.TemporaryDirectory() as scratch:
            write_log(
                path := Path(scratch, "log.npz"),
                rules.schema,
                {k: a[rows] for k, a in arrays.items()},
            )
            logs.append(exid_rules.read_log(path, rules))
        logging.append(float(np.mean(recorder.returns)))

    def score(policy: exid_rules.Policy) -> float:
        return float(np.mean(returns_in_lockstep(policy, envs, len(envs), 10_000)))

    _row("the logging policy", logging)
    declarations = rules.program.source.text.partition("\nif ")[0]
    constants = (
        exid_rules.parse(f"{declarations}\notherwise -> torque = {t}") for t in range(-2, 3)
    )
    _row("the best constant", [max(score(exid_rules.Policy(each)) for each in constants)])
    means = _table(rules, logs, score)
    return means["`auto`"] > max(means["rules alone"], means["`bc`"])


def main() -> int:
    parts = {part.__name__: part for part in (references, sales, pendulum)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--neorl", type=Path, default=Path("../shared/sales/neorl"))
    arguments = parser.parse_args()
    met = [parts[name](arguments.neorl) for name in arguments.parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
