"""Proposes declarations from an environment's spaces."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from exid_rules.authoring.init.starter import MOST_NAMED_ENTRIES, Draft, round_range
from exid_rules.core.errors import ExidError, listing
from exid_rules.logs.observations import entry_names
from exid_rules.semantics.schema import Component, Feature, Label, Schema
from exid_trainer.environments.factory import Env
from exid_trainer.environments.walk import random_walk

# Some environments write the largest float for "no bound".
_UNBOUNDED = 1e30


def _entries(space: spaces.Space[Any], name: str) -> list[Feature]:
    """Each number of the space. An unbounded one has no range."""
    ends: Any
    if isinstance(space, spaces.Tuple):
        return [entry for part in space for entry in _entries(part, name)]
    if isinstance(space, spaces.Box):
        ends = space.low, space.high
    elif isinstance(space, spaces.Discrete):
        ends = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        ends = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        ends = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise ExidError(f"{name}: the space {space} cannot be declared")
    is_real = np.dtype(space.dtype).kind == "f"
    limit = _UNBOUNDED if is_real else 2**24
    return [
        Feature(
            "",
            "real" if is_real else "integer",
            0,
            "",
            pair if max(map(abs, pair)) < limit else None,
        )
        for pair in zip(*(np.ravel(end).astype(float).tolist() for end in ends), strict=True)
    ]


def _keyed_entries(space: spaces.Space[Any], name: str, key: str = "") -> dict[str, Feature]:
    if not isinstance(space, spaces.Dict):
        entries = _entries(space, name)
        return dict(zip(entry_names(key, len(entries)), entries, strict=True))
    parts = (
        _keyed_entries(part, name, (f"{key}_" if key else "") + k) for k, part in space.items()
    )
    return {key: entry for part in parts for key, entry in part.items()}


def _observation(space: spaces.Space[Any], name: str) -> Schema:
    if not isinstance(space, spaces.Dict):
        entries = {f"obs_{at}": entry for at, entry in enumerate(_entries(space, name))}
    elif "mission" in space.spaces and len(shape := space.get("image", space).shape or ()) == 3:
        return Schema((), 2 * shape[0] * shape[1], "category")
    else:
        entries = _keyed_entries(space, name)
    if len(entries) > MOST_NAMED_ENTRIES and not isinstance(space, spaces.Dict):
        return Schema((), len(entries))
    named = (
        replace(f, name=key, column=key, index=at) for at, (key, f) in enumerate(entries.items())
    )
    return Schema(tuple(named), len(entries))


def draft_from_environment(env: Env, name: str) -> Draft:
    schema, space = (
        replace(_observation(env.observation_space, name), environment=name),
        env.action_space,
    )
    if isinstance(space, spaces.Discrete):
        codes = range(int(space.start), int(space.start + space.n))
        schema = replace(schema, actions=tuple(Label(str(code), code, str(code)) for code in codes))
    elif space.shape is None:
        raise ExidError(f"{name}: its actions, {space}, are not one array. Flatten them first")
    else:
        entries = _entries(space, name)
        if any(entry.range is None for entry in entries):
            raise ExidError(f"{name}: its actions have no bounds, and a rule file needs them")
        parts = (
            Component(f"action_{at}", f.kind != "real", f.extent) for at, f in enumerate(entries)
        )
        schema = replace(schema, components=tuple(parts))
    notes = ["Name the entries that your rules need, as in `state speed in [0, 9] at 3`."]
    notes *= schema.is_partly_named
    if unbounded := [feature.name for feature in schema.features if feature.lacks_range]:
        seen = random_walk(env, schema, seed=0).astype(float)
        ranges = [
            round_range(*ends) for ends in zip(seen.min(axis=0), seen.max(axis=0), strict=True)
        ]
        ranged = (replace(f, range=f.range or ranges[f.index]) for f in schema.features)
        schema = replace(schema, features=tuple(ranged))
        notes.append(
            f"The environment does not bound {listing(unbounded)}: a random walk gave the range."
        )
    return Draft(
        schema, [f"Proposed from {name}. Rename the states and actions as you like."], notes
    )
