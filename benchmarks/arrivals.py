"""Drawn problems with a finale that are not the lander: a cart runs up to a buffer, and hits it.

python -m benchmarks.arrivals {training,verdicts} FIRST COUNT

`training` has a line of true returns for each problem. Where a finale decided, the last is what
`auto` would have handed over without one. `verdicts` judges four speeds on each problem's log, with
and without looking for a finale.
"""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import patch

import numpy as np
import polars as pl

import exid_rules
import exid_trainer
from exid_rules.core.arrays import Doubles
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.estimate import judge_of
from exid_trainer.model.finale import Finale

_MOST_STEPS = 150
_SPEEDS = 0.3, 0.6, 1, 2
Driver = Callable[[Doubles, np.random.Generator], Any]


@dataclass(frozen=True)
class Cart:
    thrust: float
    drag: float
    shaping: float
    """What the reward gives for each unit of the gap that is closed."""
    bonus: float
    damage: float
    """What hitting the buffer costs, times the square of the speed."""
    usual_speed: float
    wavering: float
    advised_speed: float

    @classmethod
    def drawn(cls, seed: int) -> "Cart":
        rng = np.random.default_rng(seed)
        choices = (0, 3), (0, 20), (10, 40, 120)
        motion = rng.uniform((0.04, 0), (0.12, 0.05))
        habits = rng.uniform((0.2, 0.05, 0.2), (1.2, 0.5, 0.9))
        return cls(*motion, *(float(rng.choice(each)) for each in choices), *habits)

    @property
    def text(self) -> str:
        return (
            "state gap in [-1, 12]\nstate speed in [-2, 2]\nactions brake, coast, push\n"
            f"action depends on gap, speed\nif speed < {self.advised_speed:.2f} -> push\n"
            "otherwise -> coast\n"
        )

    @property
    def rules(self) -> exid_rules.RuleSet:
        return exid_rules.parse(self.text)

    def practice(self, states: Doubles, rng: np.random.Generator) -> Any:
        usual = np.digitize(self.usual_speed - states[:, 1], [-0.1, 0])
        return np.where(
            rng.random(len(usual)) < self.wavering, rng.integers(3, size=len(usual)), usual
        )

    def log(self, driver: Driver, episodes: int, seed: int) -> pl.DataFrame:
        """Past the buffer the cart is thrown about for a few steps, and then the episode ends."""
        rng, steps = np.random.default_rng(seed), []
        names, gap, speed = np.arange(episodes), rng.uniform(8, 11, episodes), np.zeros(episodes)
        for step in range(_MOST_STEPS):
            action, is_past = driver(np.c_[gap, speed], rng), gap < 0
            calm, thrown = rng.normal(0, [[0.01], [0.5]], (2, len(gap)))
            rolled = speed + self.thrust * (action - 1) - self.drag * speed + calm
            then = np.where(is_past, thrown, rolled).clip(-2, 2)
            onward = np.where(is_past, gap, gap - 0.2 * then).clip(max=12)
            hit = (~is_past & (onward < 0)) * (self.bonus - self.damage * then**2)
            ended = is_past & (rng.random(len(gap)) < 0.4)
            row = {"episode": names, "step": step, "gap": gap, "speed": speed, "action": action}
            row |= {"reward": self.shaping * (gap - onward) - 0.2 - 0.1 * (action == 2) + hit}
            row |= {"next_gap": onward, "next_speed": then, "terminated": ended}
            steps.append(pl.DataFrame(row))
            if ended.all():
                break
            names, gap, speed = names[~ended], onward[~ended], then[~ended]
        return pl.concat(steps).sort("episode", "step")

    def value(self, driver: Driver) -> float:
        return float(self.log(driver, 400, 1)["reward"].to_numpy().sum()) / 400


def training(seeds: range) -> None:
    print("| Problem | Practice | Rules | `auto` | Kept | Said | Without |")
    for seed in seeds:
        rules = (cart := Cart.drawn(seed)).rules
        log = exid_rules.read_log(cart.log(cart.practice, 40, seed), rules)
        run = exid_trainer.train(rules, log)
        values = [
            cart.value(each) for each in (cart.practice, exid_rules.Policy(rules).act, run.act)
        ]
        choice, without = run.summary["choice"], ""
        if "stops where" in choice["why"]:
            with patch.object(Finale, "of", return_value=None):
                without = f"{cart.value(exid_trainer.train(rules, log).act):.1f}"
        said = run.summary["estimate"]["recommendation"]
        cells = seed, *(f"{each:.1f}" for each in values), choice["kept"], said, without
        print("|", *(f"{each} |" for each in cells), flush=True)


def verdicts(seeds: range) -> None:
    counts = {"with": Counter[str](), "without": Counter[str]()}
    for seed in seeds:
        rules = (cart := Cart.drawn(seed)).rules
        log = exid_rules.read_log(cart.log(cart.practice, 40, seed), rules)
        judge = judge_of(Dataset(rules, log), 0.99, 0)
        finales = {"with": judge.finale, "without": None}
        for speed in _SPEEDS:
            policy = exid_rules.Policy(replace(cart, advised_speed=speed).rules)
            gain = cart.value(policy.act) - cart.value(cart.practice)
            for name, finale in finales.items():
                judge.finale = finale
                found = judge.compare(policy)
                counts[name][f"{found.recommendation}, for a {'gain' if gain > 0 else 'loss'}"] += 1
                if interval := found.hoped_for:
                    counts[name]["held" if interval.low <= gain <= interval.high else "missed"] += 1
    print("| Said | With finales | Without |")
    for key in sorted({*counts["with"], *counts["without"]}):
        print(f"| {key} | {counts['with'][key]} | {counts['without'][key]} |")


if __name__ == "__main__":
    kind, first, count = sys.argv[1], *map(int, sys.argv[2:])
    {"training": training, "verdicts": verdicts}[kind](range(first, first + count))
