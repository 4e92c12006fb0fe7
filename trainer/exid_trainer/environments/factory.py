"""Makes a Gymnasium environment from its id."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import gymnasium

from exid_rules.core.errors import ExidError
from exid_rules.semantics.schema import Schema
from exid_trainer.environments.atari import Atari

Env: TypeAlias = gymnasium.Env[Any, Any]


def declared_environment(schema: Schema) -> str:
    if not schema.environment:
        raise ExidError("the rules have no `environment` line. Name a simulator with `--env`")
    if ":" in schema.environment:
        raise ExidError("a run cannot name code to import. Give the simulator with `--env`")
    return schema.environment


def _register_minatar() -> None:
    try:
        from minatar.gym import register_envs
    except ImportError:
        raise gymnasium.error.DependencyNotInstalled("pip install 'exid-rules[minatar]'") from None
    if not any(spec.namespace == "MinAtar" for spec in gymnasium.registry.values()):
        register_envs()


def make_environment(id: str, arguments: Mapping[str, Any] | None = None) -> Env:
    """`id` may be `package.module:Name-v0`, which imports that module."""
    try:
        # pygame greets on standard output, where our results go.
        with contextlib.redirect_stdout(sys.stderr):
            if id.startswith(("MiniGrid-", "BabyAI-")):
                import minigrid  # noqa: F401  (registers its environments)
            if id.startswith("MinAtar/"):
                _register_minatar()
            if id.startswith("ALE/"):
                return Atari(id, **arguments or {})
            return gymnasium.make(id, **arguments or {})
    except gymnasium.error.DependencyNotInstalled as error:
        remedy = "pip install 'gymnasium[box2d]'" if "box2d" in str(error).lower() else error
        raise ExidError(f"{id} needs a package that is not installed: {remedy}") from error
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, AssertionError) as error:
        raise ExidError(f"cannot make the environment {id}: {error}") from error
