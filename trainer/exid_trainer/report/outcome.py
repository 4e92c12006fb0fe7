"""A run's verdict as an expert reads it: what to do, the gain, and what that rests on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from exid_trainer.data.assignment import Assignment
from exid_trainer.evaluation import wording

_ADVICE = {
    "switch": ("✓", "Switch", "Switch to this policy"),
    "pilot": ("?", "Pilot first", "Pilot it first"),
    "stay": ("✕", "Stay", "Stay as you are"),
}


@dataclass(frozen=True)
class Outcome:
    estimate: Mapping[str, Any]

    @property
    def is_discounted(self) -> bool:
        """The first release estimated only the difference in discounted return."""
        return "gain" not in self.estimate

    @property
    def gain(self) -> tuple[float, float, float] | None:
        """With the ends of its interval."""
        key = "difference" if self.is_discounted else "gain"
        if not self.estimate["supported"] or self.estimate[key] is None:
            return None
        return self.estimate[key], self.estimate[f"{key}_low"], self.estimate[f"{key}_high"]

    @property
    def recommendation(self) -> str:
        if "recommendation" in self.estimate:
            return str(self.estimate["recommendation"])
        if self.estimate["verdict"] == "better":
            return "switch"
        return "pilot" if self.gain is None or self.gain[0] > 0 else "stay"

    @property
    def assumptions(self) -> list[str]:
        """A verdict that lists none took it on trust that the log hides nothing."""
        listed = self.estimate.get("assumes", [{"sentence": Assignment.UNKNOWN.value}])
        return [each["sentence"] for each in listed]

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
        whole = self.estimate.get("sentence") or f"{wording.headline(self.estimate)}."
        return str(whole.split(": ", 1)[-1])

    def places(self, *others: "Outcome") -> dict[str, float]:
        """Of no gain, the gain and its ends, in percent along an axis shared with the others."""
        assert self.gain
        values = [0, *(value for each in (self, *others) for value in each.gain or ())]
        low, width = min(values), max(values) - min(values)
        shown = zip(("zero", "gain", "low", "high"), (0, *self.gain), strict=True)
        return {name: 8 + 84 * ((v - low) / width if width else 0.5) for name, v in shown}
