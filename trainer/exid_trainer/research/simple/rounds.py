"""`rounds`: SimPLe's loop. Collect real steps, fit a video model, improve the policy inside it."""

import hashlib
import io
import statistics
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError, StateError
from exid_rules.logs.writer import Transitions
from exid_rules.runtime.folder import Run
from exid_rules.runtime.manifest import Manifest
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.config.round_settings import RoundSettings, resolve_round_settings
from exid_trainer.config.settings import resolve_settings
from exid_trainer.environments.bridge import Bridge
from exid_trainer.environments.factory import Env
from exid_trainer.environments.recorder import Recorder
from exid_trainer.nn.checkpoints import Checkpoints
from exid_trainer.nn.context import Context, Progress, how_made, running
from exid_trainer.research.simple.footage import Footage
from exid_trainer.research.simple.frame_errors import frame_errors
from exid_trainer.research.simple.ppo import Improver
from exid_trainer.research.simple.video_world import VideoWorld

METHOD = "rounds"
_FIRST_FIT = 3
# In exploring, a random action is held for a heavy-tailed time (Dabney et al., 2021), since
# dithering never gets far.
_HOLDING_CHANCE, _LONGEST_HOLD = 0.1, 100


@dataclass(frozen=True)
class Rounds:
    """All that decides a run."""

    rules: RuleSet
    env: Env
    arguments: Mapping[str, Any]
    """What `env` was made with."""
    seed: int
    preset: str
    settings: RoundSettings

    @classmethod
    def of(
        cls,
        rules: RuleSet,
        env: Env,
        arguments: Mapping[str, Any],
        seed: int,
        preset: str,
        given: Mapping[str, Any],
    ) -> "Rounds":
        schema, program, name = rules.schema, rules.program, rules.program.source.name
        if schema.picture is None:
            raise ExidError(
                f"{name} declares no picture, such as `observation 84 by 84: pixels stack 4`. "
                "For a vector, take turns with `collect` and `train --from`"
            )
        if schema.components:
            raise ExidError(f"{name} has numeric actions, and `rounds` needs named ones")
        if schema.needs_columns or program.reward or program.needs_rows:
            raise ExidError(
                f"{name} has lines for real records, such as `reward`, `time` or a window. "
                "`rounds` takes only frames and rewards from its simulator"
            )
        settings = resolve_round_settings(preset, schema, given)
        return cls(rules, env, arguments, seed, preset, settings)

    @cached_property
    def environment(self) -> str:
        return Bridge(self.env, self.rules.schema).name

    @cached_property
    def head(self) -> Manifest:
        """The part of the manifest that is known at the start, and that `--resume` compares."""
        inputs = {
            "rules": (self.rules.program.source.text, self.rules.schema),
            "simulator": (self.environment, sorted(self.arguments.items())),
        }
        digests = {k: hashlib.sha256(repr(v).encode()).hexdigest() for k, v in inputs.items()}
        made = how_made(METHOD, self.preset, self.seed, resolve_settings("default", None, {}))
        return made | {"settings": asdict(self.settings), "inputs_sha256": digests}

    def run(self, progress: Progress | None, checkpoints: Checkpoints) -> Run:
        shared = {"device": self.settings.device, "threads": self.settings.threads}
        with running(resolve_settings("default", None, shared), self.seed, progress) as context:
            policy, rows = _Loop(self, replace(context, checkpoints=checkpoints)).run()
        frames = [row.pop("frames", None) for row in rows][-1]
        summary = {
            "method": METHOD,
            "environment": self.environment,
            "real_steps": rows[-1]["real_steps"],
            "kept": _best(rows),
            "rounds": rows,
            "warnings": ["no round earned as much as the rules, so they are kept"]
            if not _best(rows)
            else [],
        }
        name = Path(self.rules.program.source.name).name
        frames["cells"] = np.array(frames["cells"], np.uint8)
        record = self.head | {"rules_name": name, "summary": summary, "frames": frames}
        return Run(**vars(policy), record=record)


def learn_in_rounds(
    rules: RuleSet,
    env: Env,
    seed: int = 0,
    preset: str = "default",
    progress: Progress | None = None,
    **settings: Any,
) -> Run:
    """Learn from the pictures of `env`, which is stepped at most `budget` times."""
    if isinstance(env, str):
        raise TypeError(f"`env` is an environment, such as gymnasium.make({env!r})")
    if not isinstance(rules, RuleSet):
        raise TypeError("`rules` is what `exid_rules.load` or `exid_rules.parse` returns")
    return Rounds.of(rules, env, {}, seed, preset, settings).run(progress, Checkpoints())


def _best(rows: list[dict[str, Any]]) -> int:
    """On a tie the later, which has learned from more."""
    return max(rows, key=lambda row: (row["return"], row["round"]))["round"]


class _Loop:
    def __init__(self, plan: Rounds, context: Context) -> None:
        self.rules, self.settings, self.env = plan.rules, plan.settings, plan.env
        self.context = context

    def run(self) -> tuple[Policy, list[dict[str, Any]]]:
        settings, context = self.settings, self.context
        first, figures = self._played(0, Policy(self.rules))
        world, improver = VideoWorld(first, settings, context), Improver(first, settings, context)
        best, rows, parts = improver.network.copy(), [figures], [first]
        for number in context.steps("rounds", settings.rounds, (world, improver, best, rows)):
            # Earlier rounds' steps are read back after a resume, and never taken again.
            parts += [self._played(at, None)[0] for at in range(len(parts), number)]
            footage, stage = Footage.together(parts), f"round {number}"
            steps = settings.video_steps * (_FIRST_FIT if number == 1 else 1)
            loss = world.fit(footage, f"{stage}, modelling", steps, number == 1)
            promised = improver.improve(world, footage, f"{stage}, improving")
            fresh, figures = self._played(number, improver.policy(improver.network))
            errors, frames = frame_errors(world, fresh, context.rng(stage))
            figures |= {"model_loss": loss, "model_reward": promised, "frame_errors": errors}
            rows.append(figures | ({"frames": frames} if number == settings.rounds else {}))
            parts.append(fresh)
            if _best(rows) == number:
                best.parameters.copy_(improver.network.parameters)
        return improver.policy(best) if _best(rows) else Policy(self.rules), rows

    def _played(self, number: int, policy: Policy | None) -> tuple[Footage, dict[str, Any]]:
        """A round's real steps, and what the policy earned in those that measured it."""
        count = self.settings.steps_per_round
        measured = count if number == self.settings.rounds else count // 2
        if (stored := self.context.checkpoints.stored(key := f"real steps {number}")) is not None:
            steps = dict(np.load(io.BytesIO(stored)))
        else:
            assert policy
            steps = self._collected(number, policy, measured)
            np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **steps)
            self.context.checkpoints.store(key, packed.getvalue())
        episodes, rewards = steps["episode"][:measured], steps["rewards"][:measured]
        totals = np.bincount(episodes, rewards).tolist()
        whole = totals[: len(totals) - (not steps["terminals"][measured - 1])]
        figures = {
            "round": number,
            "real_steps": count * (number + 1),
            "return": statistics.fmean(whole or totals),
            "episodes": len(whole),
            "real_reward": float(rewards.mean()),
        }
        return Footage.of(self.rules, steps, self.context.device), figures

    def _collected(self, number: int, policy: Policy, measured: int) -> Transitions:
        """First the policy as it would be handed over, and then with some random actions."""
        count, stage = self.settings.steps_per_round, f"round {number}, collecting"
        seed = int((rng := self.context.rng(stage)).integers(2**31))
        recorder, held, left = Recorder(self.env, self.rules, seed), 0, 0
        for step in range(count):
            try:
                decision = self.rules.decide_checked(recorder.state)
            except StateError as error:
                raise ExidError(f"{recorder.bridge.name}, {stage}: {error.cause}") from None
            allowed, is_aimless = ~decision.forbidden[0], not (number or decision.covered[0])
            if step >= measured and not left and (is_aimless or rng.random() < _HOLDING_CHANCE):
                held, left = rng.choice(np.flatnonzero(allowed)), min(rng.zipf(2), _LONGEST_HOLD)
            if left and allowed[held]:
                chances, left = np.eye(len(allowed))[held], left - 1
            else:
                chances, left = policy.chances_given(recorder.state, decision)[0], 0
            recorder.explore(chances, allowed, 0)
            if (step + 1) % 500 == 0 or step + 1 == count:
                self.context.progress(stage, step + 1, count)
        steps = recorder.transitions(count)
        if not np.isfinite(steps["rewards"]).all():
            raise ExidError(f"{recorder.bridge.name}, {stage}: a reward is not a finite number")
        del steps["propensities"]
        return steps
