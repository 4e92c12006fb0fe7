"""Pilots on the simulated field problems: python benchmarks/pilots.py [trials] [alarms] [rounds]

It needs ../shared/field. Runs are kept in --runs, so that each is trained once.
"""

import argparse
import runpy
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import exid_rules
import exid_trainer
from exid_rules import Log, Policy
from exid_trainer.data.dataset import Dataset
from exid_trainer.pilots.design import Design
from exid_trainer.pilots.interim import Standing
from exid_trainer.pilots.sequential import Arm, reach

FIELD = Path(__file__).resolve().parents[2] / "shared" / "field"
CELLS = "stock,dose,markdown,pump,outreach,battery+effects,beds+effects"
TRIALS, LOGS, POOL_ROWS, MOST_LOOKS = 100, 20, 150_000, 60
Columns = dict[str, Any]
# From the step, the states and what the practice would do, to the actions.
Decider = Callable[[int, Columns, Any], Any]


def simulate(problem: Any, decide: Decider | None, count: int, seed: int) -> pl.DataFrame:
    """A log of `count` episodes. The last row of one that is cut off shows where it led."""
    luck, whim = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
    states, habit, going = problem.start(count, luck), whim.normal(size=count), np.ones(count, bool)
    parts = []
    for step in range(problem.steps + 1):
        actions = problem.usual(states, habit, whim)
        actions = decide(step, states, actions) if decide else actions
        if not problem.allowed(states, actions)[going].all():
            sys.exit("a limit was broken")
        drawn = problem.chance(states, actions, luck.standard_normal((problem.draws, count)))
        following, reward, ends = problem.follow(states, actions, drawn)
        named = np.array(problem.actions)[actions.astype(int)] if problem.actions else actions * 1.0
        part = {"episode": np.arange(count), "step": np.full(count, step), **states}
        part |= {
            problem.component or "action": named,
            "reward": reward * 1.0,
            "terminated": ends * 1,
        }
        part |= {name: v for name, v in drawn.items() if not name.startswith("next_")}
        parts.append(pl.DataFrame(part).filter(going))
        going = going & ~ends
        states = {name: np.where(going, following[name], states[name]) for name in problem.grid}
    return pl.concat(parts, how="vertical_relaxed").sort("episode", "step")


def acting(policy: Policy, among: Any = True) -> Decider:
    def decide(_: Any, states: Any, usual: Any) -> Any:
        said = policy.explain(states)
        return np.where(among & ~said.defers, said.actions.reshape(-1), usual)

    return decide


@dataclass
class Cell:
    name: str
    seed: int
    runs: Path

    @cached_property
    def problem(self) -> Any:
        return runpy.run_path(str(FIELD / "problems.py"))["PROBLEMS"][self.name.split("+")[0]]

    @cached_property
    def rules(self) -> exid_rules.RuleSet:
        name, *kinds = self.name.split("+")
        parts = [FIELD / kind / f"{name}.{kind}" for kind in ("rules", *kinds)]
        return exid_rules.parse("\n".join(part.read_text() for part in parts))

    def read(self, frame: pl.DataFrame) -> Log:
        return exid_rules.read_log(frame, self.rules)

    @cached_property
    def log(self) -> Log:
        return self.read(simulate(self.problem, None, self.problem.episodes, self.seed))

    @cached_property
    def run(self) -> Policy:
        if not (folder := self.runs / f"{self.name}-{self.seed}").exists():
            exid_trainer.train(self.rules, self.log).save(folder)
        return exid_rules.load_policy(folder)


def trials(cell: Cell) -> None:
    """Episodes come from large simulated pools. The policy's are shifted to set its true gain."""
    plan, problem = exid_trainer.plan_pilot(cell.run, cell.log), cell.problem
    yardstick, rng = Design(**plan.yardstick), np.random.default_rng(cell.seed)

    def pool(decide: Decider | None, seed: int) -> Any:
        frame = simulate(problem, decide, POOL_ROWS // problem.steps, 1000 * cell.seed + seed)
        return yardstick.tally(Dataset(cell.rules, cell.read(frame))).values

    def at_random(_: int, states: Columns, usual: Any) -> Any:
        drawn = rng.choice(problem.options(), len(usual))
        return np.where(problem.allowed(states, drawn), drawn, usual)

    usual, own, erratic = pool(None, 101), pool(acting(cell.run), 102), pool(at_random, 103)

    def draw(tried: Any, count: int) -> tuple[Any, Any]:
        arms = rng.random(count) < plan.share
        return np.where(arms, rng.choice(tried, count), rng.choice(usual, count)), arms

    def pilot(tried: Any) -> tuple[str, float]:
        """Its verdict when it stops, and what it has truly cost."""
        values, arms = draw(tried, plan.units)
        for look in np.unique(np.linspace(1, plan.units, MOST_LOOKS).round().astype(int)):
            seen = values[:look]
            stands = Standing(
                yardstick,
                seen,
                seen,
                np.ones(look),
                arms[:look],
                plan.gain,
                plan.worst_cost,
                plan.units,
            )
            if stands.recommendation != "pilot":
                break
        return stands.verdict, arms[:look].sum() * (usual.mean() - tried.mean())

    def ever_calls() -> bool:
        """With a look after every episode, for five times the planned size."""
        values, arms = draw(usual, 5 * plan.units)
        sides = []
        for side in arms, ~arms:
            count, total, squares = (np.cumsum(side * values**power) for power in range(3))
            sides.append(
                Arm(count, total / count.clip(1), (squares - total**2 / count.clip(1)).clip(0))
            )
        half = reach(sides[0], sides[1], yardstick.spread, plan.gain / yardstick.spread)
        return bool((np.abs(sides[0].mean - sides[1].mean) > half).any())

    def gaining(times: float) -> Any:
        return own - own.mean() + usual.mean() + times * plan.gain

    settled = sum(pilot(gaining(1))[0] == "better" for _ in range(TRIALS))
    called = sum(ever_calls() for _ in range(TRIALS))
    within = [
        int(sum(pilot(tried)[1] <= plan.worst_cost for _ in range(TRIALS)))
        for tried in (gaining(-1), gaining(-2), gaining(-4), erratic)
    ]
    print(
        f"{cell.name:16} {plan.episodes:5} episodes for {plan.gain:.3g}, worst cost "
        f"{plan.worst_cost:.4g}{'' if plan.affordable else ' (unaffordable)'}: settled {settled}, "
        f"false winners {called}, within cost at -1, -2, -4 gains and at random {within}; a random "
        f"episode costs {usual.mean() - erratic.mean():.3g}"
    )


def doubled(problem: Any) -> Any:
    changed = copy(problem)

    def chance(*arguments: Any) -> Columns:
        drawn = problem.chance(*arguments)
        return drawn | {"demand": 2 * drawn["demand"]}

    changed.chance = chance
    return changed


def alarms(cell: Cell) -> None:
    """Logs as long as the training log: of the practice, of the policy, and of a pilot."""
    problem, run, count = cell.problem, cell.run, cell.problem.episodes
    has_demand = cell.name.split("+")[0] in {"stock", "markdown"}
    raised: dict[str, Counter[str]] = {}
    kinds = Counter[str]()
    for trial in range(LOGS):
        seed = 1000 * cell.seed + 200 + trial
        arms = np.random.default_rng(seed).random(count) < 0.3
        sensor = [*problem.grid][trial % len(problem.grid)]
        for who, among in ("practice", False), ("policy", True), ("pilot", arms):
            frames = {"unchanged": simulate(problem, acting(run, among), count, seed)}
            if has_demand and trial % 2:
                frames["doubled demand"] = simulate(
                    doubled(problem), acting(run, among), count, seed
                )
            if trial < LOGS // 2:
                # In the second half of the log, it gives its last reading again and again.
                frame, half = frames["unchanged"], len(frames["unchanged"]) // 2
                column = pl.when(pl.int_range(pl.len()) < half).then(sensor).forward_fill()
                frames["failed sensor"] = frame.with_columns(column.alias(sensor))
            for change, frame in frames.items():
                if who == "pilot":
                    names = np.where(arms, "policy", "usual")[frame["episode"].to_numpy()]
                    frame = frame.with_columns(arm=pl.Series(names))
                found = exid_trainer.monitor(run, cell.read(frame)).alarms
                raised.setdefault(change, Counter())[who] += bool(found)
                if change == "unchanged":
                    kinds.update(f"{who} {each['kind']}" for each in found)
    for change, counts in raised.items():
        shown = ", ".join(f"{who} {alarmed}" for who, alarmed in counts.items())
        logs, which = (LOGS, dict(kinds)) if change == "unchanged" else (LOGS // 2, None)
        print(f"{cell.name:16} {change:15} alarms in {logs} logs each: {shown}", which or "")


def piloted(cell: Cell, run: Policy, seed: int, record: Path) -> Log:
    """A pilot as long as the first log, through `assign` and its record."""
    problem, count = cell.problem, cell.problem.episodes

    def decide(step: int, states: Columns, usual: Any) -> Any:
        places = {"episode": np.arange(count), "step": np.full(count, step)}
        given = exid_trainer.assign(run, places | states, share=0.5, record=record, explore=0.2)
        chosen = np.array(given[problem.component], float)
        return np.where(np.isnan(chosen), usual, chosen)

    done = simulate(problem, decide, count, seed).select(
        "episode", "step", problem.component, "reward"
    )
    filled = (
        pl.read_csv(record, infer_schema_length=None)
        .drop(problem.component, "reward")
        .join(done, ["episode", "step"])
    )
    filled.write_csv(record)
    return exid_rules.read_log(record, cell.rules)


def rounds(cell: Cell) -> None:
    world, problem = runpy.run_path(str(FIELD / "world.py")), cell.problem

    def value(actor: Any) -> float:
        return float(world["run"](problem, actor, 200_000 // problem.steps, 10**6).mean())

    usual, best = value(None), value(world["solve"](problem))

    def share(policy: Policy) -> str:
        return f"{(value(lambda s: policy.act(s).reshape(-1)) - usual) / (best - usual):.2f}"

    run, logs = cell.run, [cell.log]
    shares = [share(run)]
    with tempfile.TemporaryDirectory() as scratch:
        for turn in 1, 2, 3:
            logs.append(
                piloted(cell, run, 1000 * cell.seed + 300 + turn, Path(scratch, f"{turn}.csv"))
            )
            run = exid_trainer.train(cell.rules, logs, earlier=run)
            shares.append(share(run))
    print(f"{cell.name:16} share, then after each round: {', '.join(shares)}; no limit was broken")


def main() -> None:
    parts = {"trials": trials, "alarms": alarms, "rounds": rounds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default, all")
    parser.add_argument("--cells", help=f"[default: {CELLS}; for rounds, stock,dose]")
    parser.add_argument("--log", type=int, default=1000, help="the training log's seed")
    parser.add_argument("--runs", type=Path, default=Path(tempfile.gettempdir(), "pilot-runs"))
    args = parser.parse_args()
    sys.path.append(str(FIELD))
    for part in args.parts or parts:
        for name in (args.cells or ("stock,dose" if part == "rounds" else CELLS)).split(","):
            parts[part](Cell(name, args.log, args.runs))
            sys.stdout.flush()


if __name__ == "__main__":
    main()
