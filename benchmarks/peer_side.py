"""The peers' half of peers.py. It runs in their environment, where we are not installed."""

import json
import sys
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np

# Our target network follows at a rate of 0.01. d3rlpy copies its own at an interval.
TARGET_INTERVAL = 100
REWARD_SIZE = 0.1


def evaluator(arrays: Any, request: dict[str, Any]) -> dict[str, Any]:
    import zen

    expression = zen.compile_expression(request["expression"])
    rows = [{"position": x, "velocity": v} for x, v in arrays["states"].tolist()]
    seconds = min(timeit.repeat(lambda: list(map(expression.evaluate, rows)), number=1, repeat=3))
    return {"seconds": seconds, "lines": [int(expression.evaluate(row)) for row in rows]}


def trained(arrays: Any, request: dict[str, Any], seed: int, callback: Any = None) -> Any:
    import d3rlpy
    import torch

    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    keys = "observations", "next_observations", "actions", "rewards", "terminals"
    # The log has gaps, so each transition is an episode: one row if it ends, and otherwise two.
    episodes = [
        d3rlpy.dataset.Episode(
            np.stack([state, following][:size]),
            np.full((size, 1), action),
            np.full((size, 1), reward, np.float32),
            bool(ends),
        )
        for state, following, action, reward, ends in zip(*map(arrays.get, keys), strict=True)
        for size in [1 if ends else 2]
    ]
    shared = {
        "batch_size": request["batch_size"],
        "learning_rate": request["learning_rate"],
        "encoder_factory": d3rlpy.models.VectorEncoderFactory(list(request["hidden"])),
        "target_update_interval": TARGET_INTERVAL,
    }
    if "method" in request:
        scale = REWARD_SIZE / float(np.abs(arrays["rewards"]).mean())
        shared["observation_scaler"] = d3rlpy.preprocessing.StandardObservationScaler()
        shared["reward_scaler"] = d3rlpy.preprocessing.MultiplyRewardScaler(scale)
    if request.get("method") == "bcq":
        config = d3rlpy.algos.DiscreteBCQConfig(action_flexibility=0.3, **shared)
    else:
        config = d3rlpy.algos.DiscreteCQLConfig(alpha=request["alpha"], **shared)
    (learner := config.create()).fit(
        d3rlpy.dataset.create_infinite_replay_buffer(episodes),
        n_steps=request["steps"],
        n_steps_per_epoch=request["steps"],
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        callback=callback,
    )
    return learner


def speed(arrays: Any, request: dict[str, Any]) -> float:
    marks: list[float] = []
    trained(arrays, request, 0, lambda *_: marks.append(time.perf_counter()))
    return (len(marks) - 21) / (marks[-1] - marks[20])


def mean_return(learner: Any, request: dict[str, Any]) -> float:
    import gymnasium

    envs = [gymnasium.make(request["env"]) for _ in range(request["episodes"])]
    going = [(env, env.reset(seed=request["first"] + at)[0]) for at, env in enumerate(envs)]
    total = 0.0
    while going:
        actions = learner.predict(np.stack([state for _, state in going]))
        steps = [(env, env.step(int(a))) for (env, _), a in zip(going, actions, strict=True)]
        total += sum(float(step[1]) for _, step in steps)
        going = [(env, step[0]) for env, step in steps if not (step[2] or step[3])]
    return total / len(envs)


def returns(arrays: Any, request: dict[str, Any]) -> list[float]:
    return [mean_return(trained(arrays, request, seed), request) for seed in range(3)]


if __name__ == "__main__":
    job = {"evaluator": evaluator, "speed": speed, "returns": returns}[sys.argv[1]]
    answer = job(dict(np.load("arrays.npz")), json.loads(sys.argv[2]))
    Path("answer.json").write_text(json.dumps(answer))
