"""One cell of a grid: one method on one log with one seed. It holds all that a worker needs."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from exid_rules.core.version import __version__

Result = dict[str, Any]


@dataclass(frozen=True)
class Cell:
    rules: str
    """The rule text."""
    environment: str
    environment_arguments: dict[str, Any]
    log_digest: str
    log_suffix: str
    log_options: dict[str, Any]
    keep: str | None
    fraction: float
    method: str
    settings: dict[str, Any]
    """Every one, so that a changed default makes a new cell."""
    seed: int
    episodes: int
    first_episode: int
    version: str = __version__

    @cached_property
    def key(self) -> str:
        """The same for cells that must give the same result, whatever grid or label they have."""
        return hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:24]
