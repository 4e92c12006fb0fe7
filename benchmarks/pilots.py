"""Pilots on the simulated field problems: python benchmarks/pilots.py [PART...]

All but `idle` need ../shared/field. Runs are kept in --runs, so that each is trained once.
"""

import argparse
import json
import runpy
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import exid_rules
import exid_trainer
from exid_rules import Log, Policy
from exid_rules.runtime.folder import Run, load_run
from exid_trainer.data.dataset import Dataset
from exid_trainer.pilots.design import Design
from exid_trainer.pilots.interim import Standing
from exid_trainer.pilots.sequential import Arm, reach
from exid_trainer.pilots.triggering import triggers

FIELD = Path(__file__).resolve().parents[2] / "shared" / "field"
CELLS = "stock,dose,markdown,pump,outreach,battery+effects,beds+effects"
# From 300 on, the first twenty drawn problems whose practice never varies.
LOOP_CELLS = (
    "300,303,310,313,315,316,319,320,321,325,328,332,334,337,341,348,350,353,354,356,rooms,visits"
)
PARTS = "trials", "alarms", "idle", "rounds"
IDLE_UNITS = 200
IDLE_RULES = """episode from "customer"
state spend in [0, 100]
actions wait, call
ends if true
if spend > 50 -> call
otherwise -> wait
"""
NOISES: dict[str, Callable[[Any, int], Any]] = {
    "normal": lambda rng, count: rng.normal(size=count),
    "lognormal": lambda rng, count: rng.lognormal(0, 1.5, count),
    "t(2)": lambda rng, count: rng.standard_t(2, count),
}
TRIALS, LOGS, POOL_ROWS, MOST_LOOKS = 100, 20, 150_000, 60
Columns = dict[str, Any]
# From the step, the states and what the practice would do, to the actions.
Decider = Callable[[int, Columns, Any], Any]


@cache
def scorer() -> dict[str, Any]:
    return runpy.run_path(str(FIELD / "score.py"))


def recorded(columns: Columns) -> Columns:
    return scorer()["recorded"](columns)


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
        part = {"episode": np.arange(count), "step": np.full(count, step), **recorded(states)}
        part |= {
            problem.component or "action": named,
            "reward": reward * 1.0,
            "terminated": ends * 1,
        }
        part |= recorded(drawn)
        parts.append(pl.DataFrame(part).filter(going))
        going = going & ~ends
        states = {name: np.where(going, following[name], states[name]) for name in states}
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
    def folder(self) -> Path:
        if self.name[0].isdigit():
            return FIELD / "drawn"
        return FIELD / "messy" if (FIELD / f"messy/rules/{self.name}.rules").exists() else FIELD

    @cached_property
    def solved(self) -> tuple[Any, Any]:
        """The problem, and its best known policy."""
        return scorer()["problem_of"](self.folder, self.name.split("+")[0])

    @property
    def problem(self) -> Any:
        return self.solved[0]

    @cached_property
    def rules(self) -> exid_rules.RuleSet:
        name, _, effects = self.name.partition("+")
        parts = self.problem.texts(self.folder, name, effects)
        parts += [f"action depends on {self.problem.seen}"] if self.problem.seen else []
        return exid_rules.parse("\n".join(parts))

    def read(self, frame: pl.DataFrame) -> Log:
        return exid_rules.read_log(frame, self.rules)

    @cached_property
    def log(self) -> Log:
        return self.read(simulate(self.problem, None, self.problem.episodes, self.seed))

    @cached_property
    def run(self) -> Run:
        if not (folder := self.runs / f"{self.name}-{self.seed}").exists():
            exid_trainer.train(self.rules, self.log).save(folder)
        return load_run(folder)


def trials(cell: Cell) -> None:
    """Episodes come from large simulated pools. The policy's are shifted to set its true gain."""
    plan, problem = exid_trainer.plan_pilot(cell.run, cell.log), cell.problem
    design, rng = Design(**plan.yardstick), np.random.default_rng(cell.seed)

    def pool(decide: Decider | None, seed: int) -> Any:
        """(episodes, 2): each one's value, and 1 if the arms can differ in it."""
        frame = simulate(problem, decide, POOL_ROWS // problem.steps, 1000 * cell.seed + seed)
        tally = design.tally(record := Dataset(cell.rules, cell.read(frame)))
        rows = triggers(cell.run, record, np.full(len(record.log), decide is None))
        return np.c_[tally.values, (np.bincount(tally.owners, rows) > 0) | (plan.differing == 1)]

    def at_random(_: int, states: Columns, usual: Any) -> Any:
        drawn = rng.choice(problem.options(), len(usual))
        is_asked = ~cell.run.explain(states).defers
        return np.where(is_asked & problem.allowed(states, drawn), drawn, usual)

    usual, own, erratic = pool(None, 101), pool(acting(cell.run), 102), pool(at_random, 103)

    def draw(tried: Any, count: int) -> tuple[Any, Any, Any]:
        arms = rng.random(count) < plan.share
        values, differs = np.where(
            arms[:, None], rng.choice(tried, count), rng.choice(usual, count)
        ).T
        return values, differs == 1, arms

    def pilot(tried: Any) -> tuple[str, float]:
        """Its verdict when it stops, and what it has truly cost."""
        values, differs, arms = draw(tried, plan.units)
        for look in np.unique(np.linspace(1, plan.units, MOST_LOOKS).round().astype(int)):
            seen = values[:look]
            stands = Standing(
                design,
                seen,
                seen,
                np.ones(look),
                arms[:look],
                plan.gain,
                plan.worst_cost,
                plan.units,
                differs[:look],
                differs[:look],
            )
            if stands.recommendation != "pilot":
                break
        return stands.verdict, arms[:look].sum() * (usual[:, 0].mean() - tried[:, 0].mean())

    def ever_calls() -> bool:
        """With a look after every episode, for five times the planned size."""
        values, differs, arms = draw(usual, 5 * plan.units)
        sides = []
        for side in arms & differs, ~arms & differs:
            count, total, squares = (np.cumsum(side * values**power) for power in range(3))
            sides.append(
                Arm(count, total / count.clip(1), (squares - total**2 / count.clip(1)).clip(0))
            )
        half = reach(sides[0], sides[1], design.spread, plan.gain / plan.differing / design.spread)
        return bool((np.abs(sides[0].mean - sides[1].mean) > half).any())

    def gaining(times: float) -> Any:
        shift = usual[:, 0].mean() + times * plan.gain - own[:, 0].mean()
        return np.c_[own[:, 0] + shift * own[:, 1] / own[:, 1].mean(), own[:, 1]]

    settled = sum(pilot(gaining(1))[0] == "better" for _ in range(TRIALS))
    called = sum(ever_calls() for _ in range(10 * TRIALS)) / 10
    within = [
        int(sum(pilot(tried)[1] <= plan.worst_cost for _ in range(TRIALS)))
        for tried in (gaining(-1), gaining(-2), gaining(-4), erratic)
    ]
    print(
        f"{cell.name:16} {plan.episodes:5} episodes for {plan.gain:.3g}, worst cost "
        f"{plan.worst_cost:.4g}{'' if plan.affordable else ' (unaffordable)'}: settled {settled}, "
        f"false winners {called}, within cost at -1, -2, -4 gains and at random {within}; a random "
        f"episode costs {usual[:, 0].mean() - erratic[:, 0].mean():.3g}"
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
    """A pilot as long as the first log, through `assign`. Its results come as an export."""
    problem, count = cell.problem, cell.problem.episodes
    column, codes = problem.component or "action", {n: at for at, n in enumerate(problem.actions)}

    def decide(step: int, states: Columns, usual: Any) -> Any:
        if step == problem.steps == 1:
            return usual
        places = {"episode": np.arange(count), "step": np.full(count, step)}
        seen = places | recorded(states)
        given = exid_trainer.assign(run, seen, share=0.5, record=record, explore=0.2)[column]
        chosen = np.array([codes.get(cell, cell) for cell in given], float)
        return np.where(np.isnan(chosen), usual, chosen).astype(usual.dtype)

    export = record.with_name(f"export-{record.name}")
    simulate(problem, decide, count, seed).drop(*cell.rules.feature_names).write_csv(export)
    return exid_rules.read_log([record, export], cell.rules)


def rounds(cell: Cell) -> dict[str, Any]:
    """Train, and then three times: pilot, and train again. Each run is scored in the simulator."""
    problem, best = cell.problem, cell.solved[1]

    def returns(actor: Any) -> Any:
        return scorer()["run"](problem, actor, 100_000 // problem.steps, 10**6)

    usual = returns(None)
    possible = problem.stake or (returns(best) - usual).mean()

    def scored(policy: Policy, advice: str | None) -> dict[str, Any]:
        gains = (scorer()["returns_of"](policy, problem, len(usual)) - usual) / possible
        # The scorer's own error is not held against a run.
        is_loss = gains.mean() + 2 * gains.std() / np.sqrt(len(gains)) < scorer()["LOSS"]
        wrong = bool(advice == "switch" and is_loss)
        return {"share": round(float(gains.mean()), 2), "advice": advice, "wrong": wrong}

    run, logs, looks = cell.run, [cell.log], []
    runs = [scored(run, run.summary["estimate"]["recommendation"])]
    with tempfile.TemporaryDirectory() as scratch:
        for turn in 1, 2, 3:
            record = Path(scratch, f"{turn}.csv")
            logs.append(piloted(cell, run, 1000 * cell.seed + 300 + turn, record))
            looks.append(scored(run, exid_trainer.monitor(run, logs[-1]).recommendation))
            run = exid_trainer.train(cell.rules, logs, earlier=run)
            runs.append(scored(run, run.summary["estimate"]["recommendation"]))
            runs[-1]["kept"] = run.summary["choice"]["kept"]
    return {"counts": not problem.stake, "runs": runs, "looks": looks}


def loop(cells: list[Cell]) -> None:
    """Each cell's rounds are kept beside its runs, so that a stopped benchmark goes on."""
    found = []
    for cell in cells:
        if not (path := cell.runs / f"{cell.name}-{cell.seed}.json").exists():
            path.write_text(json.dumps(rounds(cell)))
        found.append(each := json.loads(path.read_text()))
        shown = ", ".join(f"{run['share']:.2f} {run['advice']}" for run in each["runs"])
        looks = ", ".join(str(look["advice"]) for look in each["looks"])
        note = "" if each["counts"] else " (on a fixed scale)"
        print(f"{cell.name:16} {shown}; monitor said {looks}{note}", flush=True)
    for turn in range(4):
        runs = [each["runs"][turn] for each in found if each["counts"]]
        taken = [run["share"] if run["advice"] == "switch" else 0 for run in runs]
        wrong = sum(each["runs"][turn]["wrong"] for each in found)
        print(
            f"round {turn}: share {np.mean([run['share'] for run in runs] or [0]):.2f}, taken "
            f"{np.mean(taken or [0]):.2f}, of {len(runs)}; wrong switches {wrong}, of {len(found)}"
        )
    print("wrong switches by monitor:", sum(x["wrong"] for each in found for x in each["looks"]))


def idle() -> None:
    """The policy's calls do nothing. Customers differ for life, and have several rows each."""
    rules = exid_rules.parse(IDLE_RULES)
    for noise, rows in product(NOISES, (1, 5, 20)):
        rng = np.random.default_rng([rows, *noise.encode()])

        def shop(arms: Any, rng: Any = rng, rows: int = rows, noise: str = noise) -> pl.DataFrame:
            owners = np.arange(len(arms)).repeat(rows)
            spend, is_policy = rng.integers(100, size=len(owners)), arms[owners]
            luck = NOISES[noise](rng, len(arms))[owners] + NOISES[noise](rng, len(owners))
            columns = {"customer": owners, "spend": spend, "reward": spend / 10 + 10 * luck}
            columns["action"] = np.where(is_policy & (spend > 50), "call", "wait")
            return pl.DataFrame(columns | {"arm": np.where(is_policy, "policy", "usual")})

        called = 0
        for trial in range(TRIALS):
            if trial % LOGS == 0:
                log = exid_rules.read_log(shop(np.zeros(IDLE_UNITS, bool)).drop("arm"), rules)
                run = exid_trainer.train(rules, log, "rules", estimate=False, steps=10)
            record = exid_rules.read_log(shop(rng.random(IDLE_UNITS) < 0.3), rules)
            looks = [x for x in exid_trainer.monitor(run, record).history if x["gain"] is not None]
            called += any(look["gain_low"] > 0 or look["gain_high"] < 0 for look in looks)
        print(f"{noise:10} {rows:2} rows each: a winner in {called} of {TRIALS}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--cells", help=f"[default: {CELLS}; for rounds, {LOOP_CELLS}]")
    parser.add_argument("--log", type=int, default=1000, help="the training log's seed")
    parser.add_argument("--runs", type=Path, default=Path(tempfile.gettempdir(), "pilot-runs"))
    args = parser.parse_args()
    sys.path.append(str(FIELD))
    args.runs.mkdir(parents=True, exist_ok=True)
    for part in args.parts or PARTS:
        names = (args.cells or (LOOP_CELLS if part == "rounds" else CELLS)).split(",")
        cells = [Cell(name, args.log, args.runs) for name in names]
        if part == "idle":
            idle()
        elif part == "rounds":
            loop(cells)
        else:
            for cell in cells:
                {"trials": trials, "alarms": alarms}[part](cell)
                sys.stdout.flush()


if __name__ == "__main__":
    main()
