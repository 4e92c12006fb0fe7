"""Runs d3rlpy and zen-engine beside us. It installs them in an environment of their own.

    python benchmarks/peers.py [speed] [evaluator] [returns] --logs FOLDER

FOLDER holds the full benchmark logs. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import exid_rules
import exid_trainer
from exid_rules.logs.subsets import Cut
from exid_rules.logs.writer import transitions_of
from exid_trainer.environments.returns import returns_in_lockstep

HERE = Path(__file__).resolve().parent
PEERS = ("d3rlpy==2.8.1", "zen-engine==2.1.3")
CUTS = {"mountaincar": "position > -0.8", "cartpole": "spin > -0.1"}
CELLS = ("mountaincar-expert", "mountaincar-noisy", "cartpole-replay")
LEAST_TRAINING_RATIO, LEAST_EVALUATOR_RATIO = 3, 20
ROUNDS, EPISODES, FIRST_EPISODE = 3, 50, 10_000
# What both sides can be told. d3rlpy has no decay, clipping or temperature, so ours are off.
EQUAL = {"steps": 5000, "hidden": (64, 64), "batch_size": 128, "learning_rate": 1e-3, "alpha": 1.0}
LARGE = {"steps": 5000, "hidden": (256,) * 3, "batch_size": 32, "learning_rate": 1e-4, "alpha": 0.1}
# The rules of rules/mountaincar.rules, giving the deciding line.
ZEN_EXPRESSION = "position < -0.5 ? (velocity < -0.01 ? 11 : 12) : (velocity > 0.01 ? 14 : 0)"


class Peer:
    def __init__(self, folder: Path) -> None:
        self.python = folder / "bin" / "python"
        if not (ready := folder / "-".join(PEERS)).exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            torch = f"torch=={version('torch').partition('+')[0]}"
            subprocess.run([self.python, "-m", "pip", "install", "-q", torch, *PEERS], check=True)
            ready.touch()

    def ask(self, job: str, arrays: dict[str, Any], **request: Any) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            np.savez(Path(scratch, "arrays.npz"), **arrays)
            command = [str(self.python), str(HERE / "peer_side.py"), job, json.dumps(request)]
            subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
            return json.loads(Path(scratch, "answer.json").read_text())


def cell(logs: Path, name: str) -> tuple[exid_rules.RuleSet, exid_rules.Log]:
    task = name.partition("-")[0]
    rules = exid_rules.load(HERE.parent / "rules" / f"{task}.rules")
    log = exid_rules.read_log(logs / f"{name}.npz", rules)
    return rules, Cut(rules.schema, CUTS[task], 0.1).applied_to(log)


def speed(peer: Peer, logs: Path) -> bool:
    """Gradient steps alone, on both sides: no reading, no distilling and no set-up."""
    rules, log = cell(logs, "mountaincar-noisy")
    teacher = exid_trainer.compile_rules(rules, background=log.states)

    def ours(preset: str) -> float:
        marks: list[tuple[float, int]] = []

        def progress(stage: str, done: int, total: int) -> None:
            marks.append((time.perf_counter(), done))

        given: dict[str, Any] = LARGE
        exid_trainer.train(rules, log, preset=preset, teacher=teacher, progress=progress, **given)
        return (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])

    rounds = [
        (peer.ask("speed", transitions_of(log), **LARGE), ours("paper"), ours("default"))
        for _ in range(ROUNDS)
    ]
    theirs, *own = map(statistics.median, zip(*rounds, strict=True))
    print(f"{'d3rlpy DiscreteCQL':32} {theirs:6.0f} steps/s")
    for name, rate in zip(("--preset paper", "otherwise default"), own, strict=True):
        print(f"{'exid, ' + name:32} {rate:6.0f} steps/s  {rate / theirs:.1f} times")
    return min(own) >= LEAST_TRAINING_RATIO * theirs


def evaluator(peer: Peer, _: Path) -> bool:
    rules = exid_rules.load(HERE.parent / "rules" / "mountaincar.rules")
    states = rules.sample(200_000)
    answer = peer.ask("evaluator", {"states": states}, expression=ZEN_EXPRESSION)
    if answer["lines"] != rules.decide(states).line.tolist():
        sys.exit("the two disagree")
    seconds = min(timeit.repeat(lambda: rules.decide(states), number=1, repeat=ROUNDS))
    for name, taken in ("zen-engine", answer["seconds"]), ("exid-rules", seconds):
        print(f"{name:32} {len(states) / taken / 1e6:6.2f} million rows/s")
    print(f"{answer['seconds'] / seconds:.0f} times")
    return answer["seconds"] >= LEAST_EVALUATOR_RATIO * seconds


def returns(peer: Peer, logs: Path) -> bool:
    """We are behind if the gap between the means is more than the larger standard deviation."""
    behind = []
    given: dict[str, Any] = EQUAL | {"decay": False, "clip_targets": False, "temperature": 0}
    for name in CELLS:
        rules, log = cell(logs, name)
        trial = {"env": rules.schema.environment, "episodes": EPISODES, "first": FIRST_EPISODE}
        envs = [gymnasium.make(str(trial["env"])) for _ in range(EPISODES)]
        for method in "cql", "bcq":
            runs = [exid_trainer.train(rules, log, method, seed=seed, **given) for seed in range(3)]
            own = [np.mean(returns_in_lockstep(run, envs, EPISODES, FIRST_EPISODE)) for run in runs]
            theirs = peer.ask("returns", transitions_of(log), method=method, **EQUAL, **trial)
            print(
                f"{name:20} {method}  ours {np.round(own)}  d3rlpy {np.round(theirs)}", flush=True
            )
            spread = max(np.std(own, ddof=1), np.std(theirs, ddof=1))
            behind.append(np.mean(theirs) - np.mean(own) > spread)
    return not any(behind)


def main() -> int:
    parts = {part.__name__: part for part in (speed, evaluator, returns)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--logs", type=Path, required=True)
    parser.add_argument("--venv", type=Path, default=HERE.parent / ".venv-peers")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    peer = Peer(arguments.venv.absolute())
    met = [parts[name](peer, arguments.logs) for name in arguments.parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
