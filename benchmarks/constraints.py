"""Promises and budgets, beside the true constrained optimum and EconML's `DRLearner`.

pip install econml
python -m benchmarks.constraints [promises] [budgets] [kitchen] [--logs 10] [--first-log 5000]
"""

import argparse
import runpy
import sys
import tempfile
from collections.abc import Callable
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression

import exid_rules
import exid_trainer
from exid_rules.runtime.folder import Run

SHARED = Path(__file__).resolve().parents[2] / "shared"
FIELD, DECISIONS, LUCK = SHARED / "field", 200_000, 10**6
# Each has the lines, the bound, and the measure in the simulator's own terms.
PROMISES: dict[str, tuple[str, float, Callable[[Any, Any], Any]]] = {
    "stock": (
        "measure short = demand > fresh\nkeep short <= {}",
        0.05,
        lambda states, outcomes: outcomes["demand"] > states["stock"] - outcomes["spoiled"],
    ),
    "pump": (
        "measure failures = broke\nkeep failures <= {}",
        0.005,
        lambda _, outcomes: outcomes["broke"],
    ),
}


@cache
def field() -> dict[str, Any]:
    sys.path.insert(0, str(FIELD))
    return runpy.run_path(str(FIELD / "score.py"))


def trained(cell: str, seed: int, lines: str) -> tuple[Run, pl.DataFrame]:
    how = argparse.Namespace(problems=FIELD, size=1, effects="effects", unstated=False)
    with tempfile.TemporaryDirectory() as scratch:
        rules_path, log_path = field()["write_cell"](cell, seed, how, Path(scratch))
        rules = exid_rules.parse(f"{rules_path.read_text()}\n{lines}\n")
        return exid_trainer.train(rules, exid_rules.read_log(log_path, rules)), pl.read_csv(
            log_path
        )


def acting(run: Run) -> Callable[[Any], Any]:
    def act(states: Any) -> Any:
        found = run.explain(field()["recorded"](states))
        return np.where(found.defers, np.nan, found.actions.ravel())

    return act


def truth(cell: str, act: Any) -> tuple[float, float]:
    """The return, and the mean of the promise's measure."""
    problem, steps = field()["problem_of"](FIELD, cell)[0], list[Any]()
    total = field()["run"](problem, act, DECISIONS // problem.steps, LUCK, steps).mean()
    return float(total), float(np.mean([PROMISES[cell][2](step[2], step[4]) for step in steps]))


def best_keeping(cell: str, bound: float) -> float:
    """By value iteration in the true simulator, with a bisected price on the measure."""
    plain = field()["problem_of"](FIELD, cell)[0]

    def at(price: float) -> tuple[float, float]:
        def follow(states: Any, actions: Any, outcomes: Any) -> Any:
            following, reward, ends = plain.follow(states, actions, outcomes)
            return following, reward - price * PROMISES[cell][2](states, outcomes), ends

        priced = copy(plain)
        priced.follow = follow
        return truth(cell, priced.best())

    (best, value), low, high = at(0), 0.5, 5000.0
    for _ in range(9 if value > bound else 0):
        total, value = at(price := (low * high) ** 0.5)
        low, high, best = (price, high, best) if value > bound else (low, price, total)
    return best


def promises(seeds: range) -> None:
    for cell, (lines, bound, _) in PROMISES.items():
        (usual, today), best = truth(cell, None), best_keeping(cell, bound)
        print(f"{cell}: today's figure is {today:.4f}, and the best gain {best - usual:+.1f}")
        found = []
        for seed in seeds:
            run = trained(cell, seed, lines.format(bound))[0]
            (total, value), said = truth(cell, acting(run)), run.summary["estimate"]
            found.append((value <= bound, (total - usual) / (best - usual)))
            print(
                f"  log {seed}: figure {value:.4f}, gain {total - usual:+.1f}, share "
                f"{found[-1][1]:.2f}, {said['recommendation']}, {run.summary['choice']['kept']}",
                flush=True,
            )
        held, shares = zip(*found, strict=True)
        print(f"  held in {sum(held)} of {len(held)}, with a mean share of {np.mean(shares):.2f}")


def budgets(seeds: range) -> None:
    """Every policy gives its calls to the cases whose gain over their best free action is most."""
    from econml.dr import DRLearner

    problem = field()["problem_of"](FIELD, "outreach")[0]
    cases = problem.start(50_000, rng := np.random.default_rng(LUCK))
    names, rows = [*cases], np.arange(50_000)

    def mean_reward(action: int) -> Any:
        taken = np.full(len(rows), action)
        draws = (np.full((1, len(rows)), z) for z in ndtri(np.arange(0.5, 200) / 200))
        return np.mean(
            [problem.follow(cases, taken, problem.chance(cases, taken, z))[1] for z in draws], 0
        )

    def ranked(worth: Any, calls: int) -> Any:
        actions, extra = worth[:, :2].argmax(axis=1), worth[:, 2] - worth[:, :2].max(axis=1)
        first = np.argsort(-extra)[: len(rows) * calls // 100]
        actions[first[extra[first] > 0]] = 2
        return actions

    rewards = np.column_stack([*map(mean_reward, range(3))])
    usual = problem.usual(cases, rng.standard_normal(len(rows)), rng)
    for calls in 2, 5, 10:
        is_kept = rng.random(len(rows)) < calls / 100 / np.mean(usual == 2)
        today = rewards[rows, np.where((usual == 2) & ~is_kept, 0, usual)].mean()
        possible = rewards[rows, ranked(rewards, calls)].mean() - today
        for seed in seeds:
            run, log = trained(
                "outreach", seed, f"budget (action == call) <= {calls} per 100 cases"
            )
            taken = log["action"].replace_strict(problem.actions, range(3)).to_numpy()
            earned = problem.follow(
                {"spend": log["spend"].to_numpy()}, taken, {"renewed": log["renewed"].to_numpy()}
            )[1]
            options = [run.act(cases)]
            for final in (
                LinearRegression(),
                RandomForestRegressor(min_samples_leaf=100, random_state=0),
            ):
                peer = DRLearner(
                    model_propensity=RandomForestClassifier(min_samples_leaf=50, random_state=0),
                    model_regression=HistGradientBoostingRegressor(max_depth=3, random_state=0),
                    model_final=final,
                    min_propensity=0.02,
                    random_state=0,
                )
                peer.fit(earned, taken, X=log[names].to_numpy().astype(float))
                effects = peer.const_marginal_effect(np.column_stack([*cases.values()]))
                options.append(ranked(np.c_[0 * rows, effects], calls))
            ours, linear, forest = ((rewards[rows, a].mean() - today) / possible for a in options)
            print(
                f"{calls:2} calls, log {seed}: ours {ours:.2f} ({np.mean(options[0] == 2):.1%}, "
                f"{run.summary['estimate']['recommendation']}), DRLearner {linear:.2f}, and with a "
                f"forest {forest:.2f}",
                flush=True,
            )


def kitchen(_: range) -> None:
    """The demand is real."""
    real = SHARED / "real"
    rules = exid_rules.parse(
        f"{(real / 'kitchen.rules').read_text()}\noutcome demand: integer\n"
        "demand depends on weekday, temperature, is_holiday\n"
        "reward = 10 * min(demand, prep) - 2 * prep\n"
        "measure short = demand > prep\nkeep short <= 0.05\n"
    )
    run = exid_trainer.train(rules, exid_rules.read_log(real / "kitchen-demand.csv", rules))
    later = pl.read_csv(real / "kitchen-later.csv")
    later = later.with_columns(
        exid_rules.act_on(run, later.drop("prep"))["prep"].fill_null(later["prep"])
    )
    print(run.summary["estimate"]["sentence"])
    for factor in 1, 4 / 3:
        days = later.with_columns((pl.col("demand") * factor).round())
        looks = (
            exid_trainer.monitor(run, exid_rules.read_log(days[:n], rules))
            for n in range(10, 201, 10)
        )
        first = next(
            (s.transitions for s in looks if any(a["kind"] == "promise" for a in s.alarms)), None
        )
        short = (days["demand"] > days["prep"]).sum()
        print(
            f"demand times {factor:.2f}: short on {short} of {len(days)} days, alarm on day {first}"
        )


def main() -> None:
    parts = {part.__name__: part for part in (promises, budgets, kitchen)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--logs", type=int, default=10)
    parser.add_argument("--first-log", type=int, default=5000)
    given = parser.parse_args()
    for name in given.parts:
        parts[name](range(given.first_log, given.first_log + given.logs))


if __name__ == "__main__":
    main()
