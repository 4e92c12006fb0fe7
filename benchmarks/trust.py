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
SLICE, EPISODES = (40_000, 60_000), 100
# A difference is clear if it is over three standard errors, and this share of the task's scale.
CLEAR = 0.05
SCALES = {"mountaincar": 100, "cartpole": 478, "lunarlander": 430, "lavagap": 0.9, "obstacles": 0.9}


def as_log(arrays: dict[str, Any], rules: exid_rules.RuleSet) -> exid_rules.Log:
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(path := Path(scratch, "log.npz"), **arrays)
        return exid_rules.read_log(path, rules)


def covers(
    name: str, problem: Tabular, logging: Table, policy: exid_rules.Policy, sizes: tuple[int, int]
) -> bool:
    count, episodes = sizes
    own = np.eye(logging.shape[1])[policy.act(problem.features)]
    exact = problem.value(own, 1) - problem.value(logging, 1)
    logs = (
        as_log(problem.simulate(logging, episodes, seed), policy.rules) for seed in range(count)
    )
    found = [exid_trainer.estimate(policy, log) for log in logs]
    ends = np.array([(e.gain_low, e.gain_high) for e in found if e.supported]).reshape(-1, 2)
    held = int(((ends[:, 0] <= exact) & (exact <= ends[:, 1])).sum())
    print(
        f"{name}: exact gain {exact:.4f}; {len(ends)} of {count} supported, {held} hold it; "
        f"{dict(Counter(each.verdict for each in found))}",
        flush=True,
    )
    return len(ends) >= 0.8 * count and held >= 0.85 * len(ends)


def walk(_: Path) -> bool:
    def always(way: str) -> bool:
        policy = exid_rules.Policy(exid_rules.parse(f"{WALK_RULES}otherwise -> {way}"))
        return covers(f"always {way}", slippery_walk(), np.full((6, 2), 0.5), policy, (100, 300))

    return all([always("right"), always("left")])


def sepsis(_: Path) -> bool:
    problem, clinicians = icu_sepsis()
    rules = exid_rules.load(RULES.with_name("examples") / "sepsis.rules")
    log = as_log(problem.simulate(clinicians, 10_000, seed=1000), rules)
    clone = exid_trainer.train(rules, log, "bc", estimate=False)
    return covers("the clinicians' likeliest action", problem, clinicians, clone, (20, 2000))


def _slice_of(path: Path, rules: exid_rules.RuleSet) -> exid_rules.Log:
    whole = exid_rules.read_log(path, rules)
    after, last = whole.episodes[list(SLICE)]
    return whole.take(np.flatnonzero((whole.episodes > after) & (whole.episodes <= last)), "")


def slices(shared: Path) -> bool:
    """Each policy trains on half of a slice's episodes, and is judged on the other half."""
    clear = called = wrong = 0
    print("| Log | Method | True gain | Estimated | Verdict |\n|---|---|---|---|---|")
    for path in sorted((shared / "bench" / "full").glob("*.npz")):
        task, kind = path.stem.split("-")
        rules = exid_rules.load(RULES / f"{task}.rules")
        log = _slice_of(path, rules)
        logged = np.bincount(log.episodes, log.rewards)
        envs = [make_environment(str(rules.schema.environment)) for _ in range(EPISODES)]
        for method in "rules", "bc", "cql", "exid":
            run = exid_trainer.train(rules, log, method, holdout=0.5)
            true = np.array(returns_in_lockstep(run, envs, EPISODES, 10_000))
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
            ends = found["gain_low"], found["gain_high"]
            shown = "{:+.2f} to {:+.2f}".format(*ends) if found["supported"] else ""
            row = (
                path.stem,
                method,
                f"{gap:+.2f}" + (" (clear)" if is_clear else ""),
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
        print(f"clone, holdout {holdout}: {found['verdict']}")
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
