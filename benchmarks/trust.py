"""Sets `evaluate --log` beside the truth.

    python -m benchmarks.trust [walk] [sepsis] [slices] [insulin] --shared ../shared

The exit status is 1 if a target is missed.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

import exid_rules
import exid_trainer
from examples.sepsis import icu_sepsis
from examples.tabular import WALK_RULES, Table, Tabular, slippery_walk
from exid_trainer.environments.factory import make_environment
from exid_trainer.environments.returns import returns_in_lockstep

RULES = Path(__file__).resolve().parent.parent / "rules"
SLICE, GAMMA, EPISODES = (40_000, 60_000), 0.99, 100
# A difference is clear if it is over three standard errors, and this share of the task's scale.
CLEAR = 0.05
SCALES = {"mountaincar": 25, "cartpole": 80, "lunarlander": 100, "lavagap": 0.9, "obstacles": 0.9}


def as_log(arrays: dict[str, Any], rules: exid_rules.RuleSet) -> exid_rules.Log:
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(path := Path(scratch, "log.npz"), **arrays)
        return exid_rules.read_log(path, rules)


def covers(
    name: str,
    problem: Tabular,
    logging: Table,
    policy: exid_rules.Policy,
    sizes: tuple[int, int],
    gamma: float,
) -> bool:
    count, episodes = sizes
    exact = problem.value(policy.probabilities(problem.features), gamma)
    logs = (
        as_log(problem.simulate(logging, episodes, seed), policy.rules) for seed in range(count)
    )
    found = [exid_trainer.estimate(policy, log, gamma=gamma) for log in logs]
    ends = np.array([(e.gain_low, e.gain_high) for e in found if e.supported]).reshape(-1, 2)
    held = int(((ends[:, 0] <= exact) & (exact <= ends[:, 1])).sum())
    print(
        f"{name}: exact {exact:.4f}, logging {problem.value(logging, gamma):.4f}; {len(ends)} of "
        f"{count} supported, {held} hold it; mean width {np.ptp(ends, axis=1).mean():.3f}; "
        f"{dict(Counter(each.verdict for each in found))}",
        flush=True,
    )
    return len(ends) >= 0.8 * count and held >= 0.85 * len(ends)


def walk(_: Path) -> bool:
    policies = {
        way: exid_rules.parse(f"{WALK_RULES}otherwise -> {way}") for way in ("right", "left")
    }
    met = [
        covers(
            f"always {way}",
            slippery_walk(),
            np.full((6, 2), 0.5),
            exid_rules.Policy(rules),
            (100, 300),
            0.9,
        )
        for way, rules in policies.items()
    ]
    return all(met)


def sepsis(_: Path) -> bool:
    (problem, clinicians), rules = (
        icu_sepsis(),
        exid_rules.load(RULES.with_name("examples") / "sepsis.rules"),
    )
    log = as_log(problem.simulate(clinicians, 10_000, seed=1000), rules)
    clone = exid_trainer.train(rules, log, "bc", temperature=1, estimate=False)
    return covers("a clone of the clinicians", problem, clinicians, clone, (50, 2000), 1)


def _slice_of(path: Path, rules: exid_rules.RuleSet) -> exid_rules.Log:
    whole = exid_rules.read_log(path, rules)
    after, last = whole.episodes[list(SLICE)]
    return whole.take(np.flatnonzero((whole.episodes > after) & (whole.episodes <= last)), "")


def slices(shared: Path) -> bool:
    """Each policy trains on half of a slice's episodes, and is judged on the other half."""
    clear = called = wrong = 0
    print("| Log | Method | True difference | Estimated | Verdict |\n|---|---|---|---|---|")
    for path in sorted((shared / "bench" / "full").glob("*.npz")):
        task, kind = path.stem.split("-")
        rules = exid_rules.load(RULES / f"{task}.rules")
        log = _slice_of(path, rules)
        times = np.arange(len(log)) - log.episodes.searchsorted(log.episodes)
        logged = np.bincount(log.episodes, log.rewards * GAMMA**times)
        envs = [make_environment(str(rules.schema.environment)) for _ in range(EPISODES)]
        for method in "rules", "bc", "cql", "exid":
            run = exid_trainer.train(rules, log, method, holdout=0.5)
            true = np.array(returns_in_lockstep(run, envs, EPISODES, 10_000, gamma=GAMMA))
            gap, found = true.mean() - logged.mean(), run.summary["estimate"]
            error = np.sqrt(true.var() / len(true) + logged.var() / len(logged))
            is_clear = abs(gap) > max(3 * error, CLEAR * SCALES[task])
            clear += is_clear and kind != "expert"
            called += (
                is_clear
                and kind != "expert"
                and found["verdict"] == ("better" if gap > 0 else "worse")
            )
            wrong += is_clear and gap < 0 and found["verdict"] == "better"
            ends = found["difference_low"], found["difference_high"]
            shown = "{:+.2f} to {:+.2f}".format(*ends) if found["supported"] else ""
            row = (
                path.stem,
                method,
                f"{gap:+.2f}" + " (clear)" * int(is_clear),
                shown,
                found["verdict"],
            )
            print(f"| {' | '.join(row)} |", flush=True)
    print(f"noisy and replay: {called} of {clear} clear ones called; {wrong} worse called better")
    return not wrong and 3 * called >= clear


def insulin(shared: Path) -> bool:
    rules, verdicts = exid_rules.load(shared / "logs" / "insulin.rules"), set()
    log = exid_rules.read_log(shared / "logs" / "insulin_decisions.csv", rules, action="dose_class")
    for holdout in 0, 0.5:
        found = exid_trainer.train(rules, log, "bc", holdout=holdout).summary["estimate"]
        print(f"clone, holdout {holdout}: baseline {found['baseline']:.1f}; {found['verdict']}")
        verdicts.add(found["verdict"])
    return not verdicts & {"better", "worse"}


def main() -> int:
    parts = {part.__name__: part for part in (walk, sepsis, slices, insulin)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    arguments = parser.parse_args()
    met = [parts[name](arguments.shared) for name in arguments.parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
