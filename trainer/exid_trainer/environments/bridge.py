"""Translates between an environment's observations and actions and the rules' declarations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from exid_rules.errors import ExidError, StateError, listing
from exid_rules.evaluator import Floats
from exid_rules.language.schema import Schema
from exid_rules.states import as_states
from exid_trainer.environments.making import Env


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

    def state(self, observation: Any) -> Floats:
        """One observation as an array of one state."""
        return self.states([observation])

    def states(self, observations: Sequence[Any]) -> Floats:
        rows = list(map(self._arranged, observations))
        try:
            if isinstance(rows[0], Mapping):
                return np.vstack([as_states(self.schema, row) for row in rows])
            return as_states(self.schema, np.concatenate(rows))
        except ExidError as error:
            cause = error.cause if isinstance(error, StateError) else error
            raise ExidError(
                f"an observation of {self.name} does not fit the rules: {cause}"
            ) from None

    def _arranged(self, observation: Any) -> Any:
        if isinstance(observation, Mapping):
            if "image" not in observation or not self._is_grid(observation["image"]):
                return {key: np.ravel(value) for key, value in observation.items()}
            observation = observation["image"]
        if isinstance(observation, tuple):
            return np.concatenate([np.ravel(part) for part in observation])[None]
        return np.reshape(
            observation[:, :, :2] if self._is_grid(observation) else observation, (1, -1)
        )

    def _is_grid(self, view: Any) -> bool:
        """MiniGrid gives each cell an object, a colour and a state, and we keep the first two."""
        shape = np.shape(view)
        return len(shape) == 3 and shape[2] == 3 and 2 * shape[0] * shape[1] == self.schema.size

    def action(self, chosen: NDArray[Any]) -> Any:
        """What `Policy.act` returned for one state, as `env.step` takes it."""
        if isinstance(self.space, spaces.Discrete):
            return int(chosen.item())
        return chosen.astype(self.space.dtype).reshape(self.space.shape or ())
