"""A policy's state at each step of one simulated episode, with what the rules compute from it."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from exid_rules.core.arrays import Floats
from exid_rules.core.errors import ExidError, listing
from exid_rules.logs.observations import arranged, picture_in, stacked
from exid_rules.runtime.memory import Memory
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.schema import Schema, fold

# Any start will do for rules that read only how much time has passed.
_START = datetime(2000, 1, 1)


def _entries(schema: Schema, observation: Any) -> Any:
    """By name, or else as a vector."""
    rows = arranged(stacked([observation], np.array), len(schema.recorded))
    if isinstance(rows, Mapping):
        return {name: np.ravel(column)[0] for name, column in rows.items()}
    return np.ravel(rows)


def needs_memory(schema: Schema, observation: Any) -> bool:
    """Whether some state is the rules' to work out. A simulator may also show them all itself."""
    if schema.reads_frames:
        return True
    computed = [feature for feature in schema.features if feature.has_formula]
    if not computed:
        return any(feature.carry for feature in schema.features)
    if isinstance(shown := _entries(schema, observation), Mapping):
        return not {fold(feature.name) for feature in computed} <= set(map(fold, shown))
    return len(shown) < schema.given_size


class Senses:
    """Use one for each episode. The time is `info["time"]`, or else advances by `every`."""

    def __init__(self, rules: RuleSet, simulator: str) -> None:
        self._schema, self._simulator = rules.schema, simulator
        if rules.schema.has_events:
            raise ExidError(f"the rules read events, and {simulator} shows only its states")
        self._memory, self._steps = Memory(rules), 0

    def state(self, observation: Any, info: Mapping[str, Any], last_action: Any) -> Floats:
        time, self._steps = self._time(info), self._steps + 1
        try:
            return self._memory.observe(
                self._named(observation), time=time, last_action=last_action, last_outcomes=info
            )
        except ExidError as error:
            raise ExidError(
                f"an observation of {self._simulator} does not fit the rules: {error}"
            ) from None

    def _named(self, observation: Any) -> Any:
        if self._schema.reads_frames:
            return picture_in(observation)
        if isinstance(shown := _entries(self._schema, observation), Mapping):
            return shown
        names = [feature.name for feature in self._schema.recorded]
        if len(shown) != len(names):
            raise ExidError(f"it has {len(shown)} entries, for the readings {listing(names)}")
        return dict(zip(names, shown, strict=True))

    def _time(self, info: Mapping[str, Any]) -> datetime | None:
        schema = self._schema
        if schema.time is None:
            return None
        if isinstance(time := info.get("time"), datetime):
            return time
        if not schema.every or re.search(r"\(\s*time\s*\)", schema.formulas):
            raise ExidError(
                f"the rules read the time, so {self._simulator} must give it as a datetime in "
                '`info["time"]`'
            )
        return _START + timedelta(minutes=schema.every * self._steps)
