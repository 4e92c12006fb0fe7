"""`rounds`: SimPLe's loop. Take real steps, fit a model to them, improve the policy inside it."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from exid_rules.core.errors import ExidError
from exid_rules.runtime.folder import Run
from exid_rules.runtime.manifest import Manifest
from exid_rules.runtime.policy import Policy
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.config.round_settings import RoundSettings, resolve_round_settings
from exid_trainer.config.settings import resolve_settings
from exid_trainer.environments.bridge import Bridge
from exid_trainer.environments.factory import Env
from exid_trainer.nn.checkpoints import Checkpoints
from exid_trainer.nn.context import Context, Progress, how_made, running
from exid_trainer.research.simple.footage import Footage
from exid_trainer.research.simple.learned_world import LearnedWorld
from exid_trainer.research.simple.ppo import Improver
from exid_trainer.research.simple.race import Race
from exid_trainer.research.simple.real_steps import RealSteps
from exid_trainer.research.simple.state_world import StateWorld
from exid_trainer.research.simple.video_world import VideoWorld

METHOD = "rounds"
_WORLDS: dict[str, type[LearnedWorld]] = {"states": StateWorld, "video": VideoWorld}
# States that explain less of the rewards and endings leave out most of what the task is about.
# One round may only have had too few rewards to learn from.
_LEAST_EXPLAINED, _TRIES = 1 / 3, 2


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
        if not _models(rules, settings):
            raise ExidError(
                f"`model` is states, but {name} names nothing in the picture, as in "
                "`state ball = row of 255`"
            )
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
            loop = _Loop(self, replace(context, checkpoints=checkpoints))
            policy, rows = loop.run()
        summary = {
            "method": METHOD,
            "environment": self.environment,
            "real_steps": rows[-1]["real_steps"],
            "kept": loop.real.race.leader,
            "rounds": rows,
            "warnings": _warnings(loop.real.race),
        }
        name = Path(self.rules.program.source.name).name
        record = self.head | {"rules_name": name, "summary": summary}
        if frames := rows[-1].pop("frames", None):
            record["frames"] = frames | {"cells": np.array(frames["cells"], np.uint8)}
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


def _models(rules: RuleSet, settings: RoundSettings) -> list[str]:
    """Those that the run may use, the cheapest first."""
    possible = [*_WORLDS] if rules.schema.unpictured.moving[1:] else ["video"]
    return [name for name in possible if settings.model in (name, "auto")]


def _warnings(race: Race) -> list[str]:
    if not race.leader:
        return ["no round earned as much as the rules, so they are kept"]
    if race.is_settled(race.leader, 0) and race.mean(race.leader) >= race.mean(0):
        return []
    return [f"the budget held too few episodes to tell round {race.leader} from the rules"]


class _Loop:
    def __init__(self, plan: Rounds, context: Context) -> None:
        self.rules, self.settings, self.context = plan.rules, plan.settings, context
        self.real = RealSteps(plan.rules, plan.env, plan.settings, context)
        self.rows: list[dict[str, Any]] = [{"model": None}]

    def run(self) -> tuple[Policy, list[dict[str, Any]]]:
        settings, context, real, rows = self.settings, self.context, self.real, self.rows
        first = real.take({0: Policy(self.rules)})
        self.improvers = {
            name: Improver(_WORLDS[name](first, settings, context), first)
            for name in _models(self.rules, settings)
        }
        for number in context.steps("rounds", settings.rounds, (*self.improvers.values(), rows)):
            real.read_back(number)
            name, stage = self._next_model(), f"round {number}"
            improver, footage = self.improvers[name], Footage.together(real.parts)
            loss = improver.world.fit(footage, f"{stage}, modelling")
            promised = improver.improve(footage, f"{stage}, improving")
            challenger = improver.policy(improver.network)
            fresh = real.take({real.race.leader: self._leader(), number: challenger})
            if real.race.leader == number:
                improver.kept.parameters.copy_(improver.network.parameters)
            row = {"model": name, "model_loss": loss, **promised}
            row |= {"frame_errors": [], "state_errors": [], "explained": None}
            rows[-1].pop("frames", None)
            rows.append(row | improver.world.tested(fresh, context.rng(stage)))
        real.read_back(settings.rounds + 1)
        return self._leader(), [real.figures(number) | row for number, row in enumerate(rows)]

    def _leader(self) -> Policy:
        if improver := self.improvers.get(self.rows[self.real.race.leader]["model"]):
            return improver.policy(improver.kept)
        return Policy(self.rules)

    def _next_model(self) -> str:
        """The cheapest, until it falls short. Then the pixels must have what the rules left out."""
        (cheapest, *_), (*_, fullest) = self.improvers, self.improvers
        shares = [row.get("explained") for row in self.rows[-_TRIES:]]
        is_blind = all(share is not None and share < _LEAST_EXPLAINED for share in shares)
        return fullest if is_blind or self.rows[-1]["model"] == fullest else cheapest
