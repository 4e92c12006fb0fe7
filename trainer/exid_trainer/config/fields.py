"""How a setting is declared: its default, its published value, its bounds and its help."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from exid_rules.core.errors import ExidError, listing

AT_LEAST_0 = (0, math.inf)
SHARE = (0, 1)
COUNT = (1, 10**9)
WIDTH = (1, 8192)
BATCH = (1, 65_536)


@dataclass(frozen=True)
class Derived:
    """A whole-number default that follows from the other settings."""

    words: str
    value: Callable[[Mapping[str, Any]], int]


@dataclass(frozen=True)
class Setting:
    default: Any
    help: str
    allowed: tuple[Any, ...] = ()
    """A number's closed range, or a word's choices."""
    paper: Any = None
    """The published value, where it is not the default."""
    numeric: Any = None
    """The default for numeric actions, where it differs."""
    other_flags: tuple[str, ...] = ()

    def checked(self, name: str, value: Any) -> Any:
        """The value as a plain Python one, which a manifest can hold."""
        if isinstance(self.default, tuple):
            if isinstance(value, tuple | list):
                width = Setting(self.default[0], self.help, self.allowed)
                return tuple(width.checked(name, item) for item in value)
            wanted = "a list of widths"
        elif isinstance(self.default, bool | str):
            is_allowed = not self.allowed or value in self.allowed
            if isinstance(value, type(self.default)) and is_allowed:
                return value
            wanted = listing(self.allowed, "or") or f"a {type(self.default).__name__}"
        else:
            whole, (low, high) = not isinstance(self.default, float), self.allowed
            is_number = isinstance(value, Integral if whole else Real) and math.isfinite(value)
            if is_number and low <= value <= high:
                return int(value) if whole else float(value)
            reach = f"from {low:,} to {high:,}" if high < math.inf else f"of at least {low}"
            wanted = f"a {'whole ' if whole else ''}number {reach}"
        raise ExidError(f"`{name}` must be {wanted}, not {value!r}")


def setting(default: Any, help: str, allowed: tuple[Any, ...] = (), **others: Any) -> Any:
    """A field of a settings class. Its name is the keyword, the grid's key and the flag."""
    return field(default=default, metadata={"setting": Setting(default, help, allowed, **others)})
