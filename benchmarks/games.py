"""`rounds` on Pong and on two of MinAtar's games, beside the rules alone and model-free PPO.

python -m benchmarks.games FOLDER [--games pong,breakout,invaders] [--seeds 1,2,3] [NAME=VALUE ...]

The peer needs `pip install stable-baselines3`. Each NAME=VALUE is a setting of `rounds`, in JSON.
FOLDER keeps the results, so a stopped benchmark goes on. It exits with 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import torch
from torch import Tensor, nn

import exid_rules
import exid_trainer
from exid_trainer.config.round_settings import RoundSettings
from exid_trainer.environments.factory import declared_environment, make_environment
from exid_trainer.environments.returns import returns_in_lockstep

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
EPISODES = {"pong": 30, "breakout": 100, "invaders": 100}
FIRST_EPISODE, SIDE_BY_SIDE = 10_000, 30
# Atari's usual cut-off: half an hour of play, or 108,000 screens.
MOST_STEPS = 27_000
# SimPLe's published score (Kaiser et al., 2020). A game that has none is held against the peer.
PUBLISHED = {"pong": 12.8}
# Together they take the 2,048 steps for each update that the peer's defaults take from one.
PEER_ENVS, PEER_STEPS = 8, 256


class MinAtarFeatures(nn.Module):
    """The network of MinAtar's paper (Young and Tian, 2019). The peer's own needs larger frames."""

    features_dim = 128

    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__()
        rows, columns, layers = space.shape
        plain = nn.Linear(16 * (rows - 2) * (columns - 2), self.features_dim)
        self.layers = nn.Sequential(
            nn.Conv2d(layers, 16, 3), nn.ReLU(), nn.Flatten(), plain, nn.ReLU()
        )

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames.permute(0, 3, 1, 2))


def fresh_returns(policy: exid_rules.Policy, episodes: int) -> list[float]:
    name = declared_environment(policy.rules.schema)
    envs = [make_environment(name) for _ in range(SIDE_BY_SIDE)]
    return returns_in_lockstep(policy, envs, episodes, FIRST_EPISODE, MOST_STEPS)


def alone(rules: exid_rules.RuleSet, episodes: int) -> dict[str, Any]:
    return {"returns": fresh_returns(exid_rules.Policy(rules), episodes), "seconds": 0}


def ours(rules: exid_rules.RuleSet, episodes: int, seed: int, **settings: Any) -> dict[str, Any]:
    start, env = time.process_time(), make_environment(declared_environment(rules.schema))
    run = exid_trainer.learn_in_rounds(rules, env, seed, **settings)
    seconds = time.process_time() - start
    return {"returns": fresh_returns(run, episodes), "seconds": seconds, "summary": run.summary}


def peer(rules: exid_rules.RuleSet, episodes: int, seed: int, budget: int) -> dict[str, Any]:
    """It is scored both on drawn actions and on its likeliest, and is given the better."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    start, make = time.process_time(), partial(make_environment, str(rules.schema.environment))
    network = {"features_extractor_class": MinAtarFeatures, "net_arch": []}
    envs = make_vec_env(make, PEER_ENVS, seed)
    model = PPO("MlpPolicy", envs, n_steps=PEER_STEPS, policy_kwargs=network, seed=seed)
    model.learn(budget)
    seconds, env = time.process_time() - start, make()

    def played(episode: int, is_greedy: bool) -> float:
        (frame, _), total, is_over = env.reset(seed=FIRST_EPISODE + episode), 0.0, False
        while not is_over:
            action, _ = model.predict(frame, deterministic=is_greedy)
            frame, reward, is_over, *_ = env.step(action)
            total += float(reward)
        return total

    ways = ([played(each, is_greedy) for each in range(episodes)] for is_greedy in (False, True))
    return {"returns": max(ways, key=sum), "seconds": seconds}


def score(path: Path, measure: Callable[[], dict[str, Any]]) -> float:
    if not path.exists():
        path.write_text(json.dumps(measure()), encoding="utf-8")
    found = json.loads(path.read_text(encoding="utf-8"))
    mean, count = statistics.fmean(found["returns"]), len(found["returns"])
    error, minutes = statistics.stdev(found["returns"]) / count**0.5, found["seconds"] / 60
    print(f"{path.stem}: {mean:.1f} ± {error:.1f}, after {minutes:.1f} min of CPU", flush=True)
    return float(mean)


def meets_target(game: str, seeds: list[int], settings: dict[str, Any], folder: Path) -> bool:
    """Most seeds must pass a published score, and their mean the peer's."""
    rules, episodes = exid_rules.load(EXAMPLES / f"{game}.rules"), EPISODES[game]

    def scores(way: Callable[..., dict[str, Any]], **given: Any) -> list[float]:
        runs = {seed: partial(way, rules, episodes, seed, **given) for seed in seeds}
        return [score(folder / f"{game}-{way.__name__}-{s}.json", run) for s, run in runs.items()]

    score(folder / f"{game}-rules.json", partial(alone, rules, episodes))
    own = scores(ours, **settings)
    if game in PUBLISHED:
        return sum(each > PUBLISHED[game] for each in own) > len(own) / 2
    return sum(own) > sum(scores(peer, budget=settings.get("budget", RoundSettings.budget)))


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--games", default=",".join(EPISODES))
    parser.add_argument("--seeds", default="1,2,3")
    given = parser.parse_intermixed_args()
    pairs = (each.split("=") for each in ["threads=1", *given.settings])
    settings = {name: json.loads(value) for name, value in pairs}
    seeds = [int(seed) for seed in given.seeds.split(",")]
    given.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(settings["threads"])
    games = given.games.split(",")
    missed = [game for game in games if not meets_target(game, seeds, settings, given.folder)]
    print(f"Missed: {', '.join(missed)}" if missed else "Every target is met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
