"""Two mechanisms that were each added for one benchmark cell, tried on problems that are not it.

python -m benchmarks.ablations [slow-waves] [loosening]
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium
import minigrid  # noqa: F401  (registers its environments)
import numpy as np

import exid_rules
from exid_trainer.learners.cycles import loosened_chances
from exid_trainer.model import additive
from exid_trainer.model.basis import Cause, Inputs

_LAWS: dict[str, Callable[[Any], Any]] = {
    "a pendulum's pull": np.sin,
    "drag": lambda x: x * np.abs(x),
    "growth": np.exp,
    "saturation": np.tanh,
    "a tank's outflow": lambda x: np.sqrt(x + 3),
    "a dose response": lambda x: (x + 3) / (x + 4),
    "a cap": lambda x: np.minimum(x, 0.3),
    "a dead band": lambda x: np.maximum(np.abs(x) - 0.5, 0),
}
_MAZES = (
    "LavaCrossingS9N1",
    "LavaCrossingS9N2",
    "SimpleCrossingS9N1",
    "SimpleCrossingS9N2",
    "DistShift1",
)
_EPISODES = 60


def _errors(law: Callable[[Any], Any], seed: int) -> list[float]:
    """Within the logged span and for half a span past it, in the law's own spread."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, 1000).astype(np.float32)
    y, inputs = law(x) + rng.normal(0, 1e-3, len(x)), Inputs({"x": x}, len(x))
    target = additive.Target(inputs, y, np.ones(len(x)))
    fit = additive.select_terms(target, [Cause.of("x", x)], []).model(0, rng)
    tried = np.linspace(-2, 2, 400, dtype=np.float32)
    misses = np.abs(fit(Inputs({"x": tried}, len(tried))) - law(tried)) / y.std()
    return [misses[np.abs(tried) <= 1].mean(), misses[np.abs(tried) > 1].mean()]


def slow_waves() -> None:
    print("| Law | Within, with | Within, without | Beyond, with | Beyond, without |")
    for name, law in _LAWS.items():
        kept = np.mean([_errors(law, seed) for seed in range(3)], axis=0)
        with patch.object(additive, "_smoother", lambda curved: curved):
            dropped = np.mean([_errors(law, seed) for seed in range(3)], axis=0)
        print(f"| {name} |", *(f"{each:.3f} |" for each in np.c_[kept, dropped].ravel()))


def _mean_return(rules: exid_rules.RuleSet, maze: str, share: float) -> float:
    rng, total = np.random.default_rng(0), 0.0
    with gymnasium.make(f"MiniGrid-{maze}-v0", max_steps=200) as env:
        known: dict[bytes, Any] = {}
        for episode in range(_EPISODES):
            seen, is_over = env.reset(seed=episode)[0], False
            while not is_over:
                state = seen["image"][:, :, :2].reshape(1, -1).astype(np.float32)
                if (key := state[0, [40, 52, 68]].tobytes()) not in known:
                    known[key] = loosened_chances(rules, state, share)[0].astype(float)
                seen, reward, *ends, _ = env.step(rng.choice(3, p=known[key] / known[key].sum()))
                total, is_over = total + float(reward), any(ends)
    return total / _EPISODES


def loosening() -> None:
    rules = exid_rules.load(Path(__file__).parents[1] / "rules/lavagap.rules")
    print("| Maze | The rules | Loosened |")
    for maze in _MAZES:
        print(
            f"| {maze} |", *(f"{_mean_return(rules, maze, share):.2f} |" for share in (1e-9, 0.2))
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("slow-waves", "loosening"):
        {"slow-waves": slow_waves, "loosening": loosening}[name]()
