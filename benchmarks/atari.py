"""`rounds` on Atari: the rules alone, the loop alone, and both.

python -m benchmarks.atari pong|freeway rules|loop|both [--seed N] [SETTING=VALUE ...]
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import exid_rules
import exid_trainer
from exid_trainer.environments.factory import make_environment
from exid_trainer.environments.returns import returns_in_lockstep

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
EPISODES = 10


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("game", choices=["pong", "freeway"])
    parser.add_argument("way", choices=["rules", "loop", "both"])
    parser.add_argument("settings", nargs="*", help="each value is JSON")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    lines = (EXAMPLES / f"{given.game}.rules").read_text(encoding="utf-8").splitlines()
    if given.way == "loop":
        lines = [
            each for each in lines if each.startswith(("environment", "observation", "actions"))
        ]
    rules, start = exid_rules.parse("\n".join(lines)), time.process_time()
    policy, game = exid_rules.Policy(rules), str(rules.schema.environment)

    def progress(stage: str, done: int, count: int) -> None:
        if done == count:
            print(f"{time.process_time() - start:.0f} s of CPU: {stage}", flush=True)

    if given.way != "rules":
        pairs = (each.split("=") for each in ["threads=1", *given.settings])
        settings = {name: json.loads(value) for name, value in pairs}
        policy = run = exid_trainer.learn_in_rounds(
            rules, make_environment(game), given.seed, progress=progress, **settings
        )
        rounds = run.summary["rounds"]
        print("ROUNDS", [round(each["return"], 1) for each in rounds], "kept", run.summary["kept"])
        print("ERRORS", [(each["steps"], each["moved"]) for each in rounds[-1]["frame_errors"]])
    envs = [make_environment(game) for _ in range(EPISODES)]
    returns = returns_in_lockstep(policy, envs, EPISODES, 10_000)
    print(f"RESULT {given.game}, {given.way}, seed {given.seed}: {np.mean(returns):.1f}", returns)


if __name__ == "__main__":
    main()
