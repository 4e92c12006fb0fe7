"""Atari games as the field's benchmarks show them: small grey frames, at 15 decisions a second."""

from typing import Any, ClassVar, SupportsFloat

import gymnasium
import numpy as np

from exid_rules.core.arrays import Floats
from exid_rules.semantics.pictures import BRIGHTEST, Bytes

_REPEATS = 4
# The games are deterministic, so each episode starts after a random wait.
_LONGEST_WAIT = 30


def _shrinking(before: int, after: int) -> Floats:
    """(after, before): the share that each old row has in each new one."""
    shares = np.eye(before, dtype=np.float32).repeat(after, axis=0)
    return shares.reshape(after, before, before).mean(axis=1)


class Atari(gymnasium.Wrapper[Any, Any, Any, Any]):
    GAME_ARGUMENTS: ClassVar[dict[str, Any]] = {
        "frameskip": 1,
        "obs_type": "grayscale",
        "repeat_action_probability": 0.0,
    }

    def __init__(self, id: str, size: int = 84, **arguments: Any) -> None:
        try:
            import ale_py
        except ImportError:
            raise gymnasium.error.DependencyNotInstalled(
                "pip install 'exid-rules[atari]'"
            ) from None
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        super().__init__(gymnasium.make(id, **self.GAME_ARGUMENTS | arguments))
        rows, columns = self.env.observation_space.shape or ()
        self._down, self._across = _shrinking(rows, size), _shrinking(columns, size).T
        self.observation_space = gymnasium.spaces.Box(0, BRIGHTEST, (size, size), np.uint8)

    def _shrunk(self, screens: list[Bytes]) -> Bytes:
        """Some sprites are drawn only on every other screen, so the last two are merged."""
        screen = np.maximum.reduce(screens[-2:]).astype(np.float32)
        return np.rint(self._down @ screen @ self._across).astype(np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Bytes, dict[str, Any]]:
        screen, info = self.env.reset(seed=seed, options=options)
        screens = [screen]
        for _ in range(self.np_random.integers(_LONGEST_WAIT) + 1):
            screens.append(self.env.step(0)[0])
        return self._shrunk(screens), info

    def step(self, action: Any) -> tuple[Bytes, SupportsFloat, bool, bool, dict[str, Any]]:
        screens, total = [], 0.0
        for _ in range(_REPEATS):
            screen, reward, ended, cut_off, info = self.env.step(action)
            screens.append(screen)
            total += float(reward)
            if ended or cut_off:
                break
        return self._shrunk(screens), total, ended, cut_off, info
