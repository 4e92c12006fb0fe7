"""A run's verdict as an expert reads it: what to do, the gain, and what that rests on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_ADVICE = {
    "switch": ("✓", "Switch", "Switch to this policy"),
    "pilot": ("?", "Pilot first", "Pilot it first"),
    "stay": ("✕", "Stay", "Stay as you are"),
}


@dataclass(frozen=True)
class Outcome:
    estimate: Mapping[str, Any]

    @property
    def gain(self) -> tuple[float, float, float] | None:
        """With the ends of its interval."""
        if not self.estimate["supported"] or self.estimate["gain"] is None:
            return None
        return self.estimate["gain"], self.estimate["gain_low"], self.estimate["gain_high"]

    @property
    def recommendation(self) -> str:
        return str(self.estimate["recommendation"])

    @property
    def assumptions(self) -> list[str]:
        return [each["sentence"] for each in self.estimate["assumes"]]

    @property
    def sign(self) -> str:
        return _ADVICE[self.recommendation][0]

    @property
    def word(self) -> str:
        return _ADVICE[self.recommendation][1]

    @property
    def heading(self) -> str:
        return _ADVICE[self.recommendation][2]

    @property
    def against(self) -> str:
        return str(self.estimate.get("against", "the logged practice"))

    @property
    def sentence(self) -> str:
        """Without the recommendation, which stands above it."""
        return str(self.estimate["sentence"].split(": ", 1)[-1])

    def places(self, *others: "Outcome") -> dict[str, float]:
        """Of no gain, the gain and its ends, in percent along an axis shared with the others."""
        assert self.gain
        values = [0, *(value for each in (self, *others) for value in each.gain or ())]
        low, width = min(values), max(values) - min(values)
        shown = zip(("zero", "gain", "low", "high"), (0, *self.gain), strict=True)
        return {name: 8 + 84 * ((v - low) / width if width else 0.5) for name, v in shown}
