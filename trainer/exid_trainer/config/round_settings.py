"""The settings of `rounds`. The defaults suit two CPU cores, and `paper` needs a GPU."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from exid_rules.core.errors import ExidError, closest, listing
from exid_rules.semantics.schema import Schema
from exid_trainer.config.fields import AT_LEAST_0, BATCH, COUNT, SHARE, WIDTH, setting
from exid_trainer.config.settings import PRESETS, declared_in

# Each round must be long enough to measure a policy, and then to explore.
_FEWEST_STEPS = 20
# Every real frame is held, a byte for each cell.
_MOST_CELLS = 2 * 10**9


@dataclass(frozen=True, kw_only=True)
class RoundSettings:
    budget: int = setting(100_000, "Real steps in all.", (1, 10**7))
    rounds: int = setting(6, "Times that the policy is improved.", (1, 1000), paper=15)
    model: str = setting(
        "auto",
        "What is predicted: the named states, the video, or the states while they suffice.",
        ("auto", "states", "video"),
        paper="video",
    )
    gamma: float = setting(
        0.99, "Discount; a `discount` line changes the default.", (0, 0.99999), paper=0.95
    )
    temperature: float = setting(0.25, "Of the policy that is measured and saved.", AT_LEAST_0)
    device: str = setting("cpu", "A torch device, such as cuda.")
    threads: int = setting(2, "CPU threads.", (1, 1024))

    state_steps: int = setting(4000, "Steps of fitting the state model in a round.", COUNT)
    state_rollouts: int = setting(2048, "Rollouts in a batch, in the state model.", BATCH)

    video_steps: int = setting(
        600,
        "Steps of fitting the video model in a round. Its first has 3 times as many.",
        COUNT,
        paper=15_000,
    )
    video_batch: int = setting(24, "Frames in each step.", BATCH, paper=12)
    video_clip: int = setting(
        3, "The mean length of a run of frames, each predicted from the last.", (1, 50), paper=6
    )
    video_rate: float = setting(2e-3, "Adam's highest rate for the model.", SHARE, paper=1e-4)
    video_width: int = setting(16, "Channels of its first layer.", WIDTH, paper=96)
    video_depth: int = setting(1, "Times that it halves the frame.", (0, 8), paper=6)
    video_patch: int = setting(
        4, "The side of the squares that it cuts a large frame into.", (1, 16), paper=1
    )
    video_levels: int = setting(16, "Values that a predicted cell can have.", (2, 256), paper=256)
    video_bytes: int = setting(1, "The size of its latent, in bytes.", (1, 64), paper=16)

    ppo_steps: int = setting(100, "Batches of rollouts in a round.", COUNT, paper=1000)
    ppo_rollouts: int = setting(72, "Rollouts in a batch, in the video model.", BATCH, paper=16)
    ppo_horizon: int = setting(24, "The most steps in a rollout.", (1, 50), paper=50)
    ppo_rate: float = setting(2e-3, "Adam's rate for the policy.", SHARE, paper=1e-4)
    advice_weight: float = setting(1.0, "What advice adds to an action's score.", AT_LEAST_0)

    @property
    def steps_per_round(self) -> int:
        """The rules have a round of their own, and the last policy is measured too."""
        return self.budget // (self.rounds + 1)


ROUND_SETTINGS = declared_in(RoundSettings)


def resolve_round_settings(preset: str, schema: Schema, given: Mapping[str, Any]) -> RoundSettings:
    if preset not in PRESETS:
        raise ExidError(f"there is no preset {preset!r}. The choices are {listing(PRESETS)}")
    values = {
        name: each.paper if preset == "paper" and each.paper is not None else each.default
        for name, each in ROUND_SETTINGS.items()
    }
    declared = {} if schema.discount is None else {"gamma": schema.discount}
    for name, value in {**declared, **given}.items():
        if name not in ROUND_SETTINGS:
            meant = closest(name, ROUND_SETTINGS)
            raise ExidError(
                f"there is no setting `{name}`" + (f". Did you mean `{meant}`?" if meant else "")
            )
        values[name] = ROUND_SETTINGS[name].checked(name, value)
    if (settings := RoundSettings(**values)).steps_per_round < _FEWEST_STEPS:
        least = _FEWEST_STEPS * (settings.rounds + 1)
        raise ExidError(f"{settings.rounds} rounds need a `budget` of at least {least:,} steps")
    if schema.picture and settings.budget > (
        most := _MOST_CELLS // math.prod(schema.picture.frame)
    ):
        raise ExidError(
            f"the `budget` can be at most {most:,} steps, which is 2 GB of these frames"
        )
    return settings
