"""Translates between an environment's observations and actions and the rules' declarations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from exid_rules.core.arrays import Floats
from exid_rules.core.errors import ExidError, StateError, listing
from exid_rules.logs.observations import arranged, picture_in, stacked
from exid_rules.semantics.schema import Schema
from exid_rules.semantics.states import as_states
from exid_trainer.environments.factory import Env


def _bounds(space: spaces.Space[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The lowest and highest value of each number in an action."""
    size = int(np.prod(space.shape or ()))
    if isinstance(space, spaces.Box):
        return space.low.ravel(), space.high.ravel()
    if isinstance(space, spaces.Discrete):
        return np.ravel(space.start), np.ravel(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel(), (space.start + space.nvec - 1).ravel()
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(size), np.ones(size)
    return np.full(size, -np.inf), np.full(size, np.inf)


class Bridge:
    def __init__(self, env: Env, schema: Schema) -> None:
        self.schema = schema
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.space = env.action_space
        self._check_actions()

    def _check_actions(self) -> None:
        schema, space = self.schema, self.space
        if isinstance(space, spaces.Discrete) and schema.actions:
            if strangers := [f"{a.name} = {a.code}" for a in schema.actions if a.code not in space]:
                raise ExidError(
                    f"{self.name} has the actions {space.start} to {space.start + space.n - 1}, "
                    f"but the rules declare {listing(strangers)}"
                )
        elif space.shape is None or int(np.prod(space.shape)) != len(schema.components):
            declared = listing(action.name for action in schema.actions or schema.components)
            raise ExidError(f"{self.name} takes actions from {space}, which do not fit {declared}")
        elif np.dtype(space.dtype).kind != "f" and not all(c.whole for c in schema.components):
            raise ExidError(f"{self.name} takes whole numbers, so each action must be `: integer`")
        else:
            for part, low, high in zip(schema.components, *_bounds(space), strict=True):
                # As float32, in which a policy answers and most simulators state their bounds.
                least, most = map(np.float32, part.range)
                if least < np.float32(low) or most > np.float32(high):
                    raise ExidError(
                        f"{self.name} takes `{part.name}` from {low:g} to {high:g}, but the rules "
                        f"declare [{least:g}, {most:g}]. Narrow that range"
                    )

    def state(self, observation: Any) -> Floats:
        """One observation as an array of one state."""
        return self.states([observation])

    def states(self, observations: Sequence[Any]) -> Floats:
        try:
            if self.schema.reads_frames:
                return as_states(self.schema, np.array([*map(picture_in, observations)]))
            rows = arranged(stacked(observations, np.array), self.schema.size)
            is_named = isinstance(rows, Mapping)
            return as_states(self.schema, rows if is_named else rows.reshape(len(rows), -1))
        except ExidError as error:
            cause = error.cause if isinstance(error, StateError) else error
            raise ExidError(
                f"an observation of {self.name} does not fit the rules: {cause}"
            ) from None

    def action(self, chosen: NDArray[Any]) -> Any:
        """What `Policy.act` returned for one state, as `env.step` takes it."""
        if isinstance(self.space, spaces.Discrete):
            return int(chosen.item())
        return chosen.astype(self.space.dtype).reshape(self.space.shape or ())
