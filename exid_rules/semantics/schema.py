"""The resolved declarations: what a state and an action are made of. Runs store them."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from exid_rules.semantics.pictures import Picture, Sighting

Kind = Literal["real", "integer", "flag", "category"]


def fold(text: str) -> str:
    """A column or label as it is matched: whatever its case, spaces or underscores."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", text).strip().casefold())


@dataclass(frozen=True)
class Label:
    """A category or a discrete action. `text` is how a log spells it."""

    name: str
    code: int
    text: str


@dataclass(frozen=True)
class Feature:
    """One entry of the observation. `range` is None for categories, or until a log supplies it."""

    name: str
    kind: Kind
    index: int
    column: str
    range: tuple[float, float] | None = None
    categories: tuple[Label, ...] = ()
    computed: bool = False
    cyclic: bool = False
    optional: bool = False
    carry: float | None = None
    """In minutes."""
    absence_of: str | None = None
    """For the flag that the compiler adds to an optional state: that state's name."""
    forgets: bool = False
    """Whether it is NaN after a blank cell or a gap, in spite of its `else`."""
    gathered: bool = False
    """Whether its formula needs the log's own rows. Unlike a `computed` one's, its next value
    follows from nothing that a model holds, so a model learns it as it does a recorded one's."""
    sighting: Sighting | None = None
    """How it is seen in the picture. Once it has been, it is like a recorded one."""
    values: tuple[float, ...] = ()
    """For a list of numbers: those that are in range, rising."""

    @property
    def has_formula(self) -> bool:
        return self.computed or self.gathered

    @property
    def choices(self) -> list[float]:
        """Its categories' codes, or its list of numbers as float32 holds them. Else nothing."""
        return [label.code for label in self.categories] or np.array(
            self.values, np.float32
        ).tolist()

    @property
    def lacks_range(self) -> bool:
        return self.range is None and self.kind != "category"

    @property
    def extent(self) -> tuple[float, float]:
        """The lowest and highest value in range, as float32 holds them."""
        if self.range is not None:
            return float(np.float32(self.range[0])), float(np.float32(self.range[1]))
        codes = [label.code for label in self.categories]
        return min(codes), max(codes)


@dataclass(frozen=True)
class Component:
    """One number of a numeric action."""

    name: str
    whole: bool
    range: tuple[float, float]
    step: float | None = None
    """Policies give only its multiples."""
    column: str | None = None
    """The log's column, if the file names one."""
    values: tuple[float, ...] = ()
    """For a list of numbers: the only ones that policies give, rising."""

    @property
    def least_gap(self) -> float:
        """Between two values that a policy may give. It is 0 where any value will do."""
        if self.values:
            return float(min(np.diff(self.values), default=1))
        return float(self.step or self.whole)

    @property
    def stride(self) -> float:
        """What a policy's values are multiples of, or 0."""
        return 0 if self.values else self.least_gap


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]
    size: int
    unnamed_kind: Kind | None = None
    actions: tuple[Label, ...] = ()
    components: tuple[Component, ...] = ()
    environment: str | None = None
    discount: float | None = None
    outcomes: tuple[Feature, ...] = ()
    # Columns, and the time's step in minutes.
    episode: str | None = None
    group: str | None = None
    time: str | None = None
    every: float | None = None
    formulas: str = ""
    """The text of what a log's reader computes, so that a change to it is noticed."""
    more_time: tuple[str, ...] = ()
    """The columns after `time`, where a stamp is split over several."""
    gap: float | None = None
    """In minutes: a longer silence ends the episode."""
    propensity: str | None = None
    columns: tuple[Feature, ...] = ()
    """The raw ones, which formulas read and a policy never sees."""
    has_events: bool = False
    """Whether only some rows are decisions."""
    keeps_repeats: bool = False
    discount_per: float | None = None
    """The minutes that `discount` is for. Otherwise it is for one step."""

    picture: Picture | None = None

    @property
    def reads_frames(self) -> bool:
        """Whether a state is made from frames. A grid of categories alone is just a vector."""
        if (picture := self.picture) is None:
            return False
        return picture.kind == "pixels" or picture.stack > 1 or self.size > picture.size

    @cached_property
    def named_entries(self) -> list[int]:
        return sorted(feature.index for feature in self.features)

    @cached_property
    def unpictured(self) -> "Schema":
        """The named states, after one unnamed entry that stands for the whole picture."""
        places = {index: place for place, index in enumerate(self.named_entries, 1)}
        features = tuple(replace(each, index=places[each.index]) for each in self.features)
        size = 1 + len(features)
        return replace(self, features=features, size=size, unnamed_kind="real", picture=None)

    @property
    def time_columns(self) -> tuple[str, ...]:
        return () if self.time is None else (self.time, *self.more_time)

    @cached_property
    def absence_flags(self) -> dict[str, Feature]:
        """By their states' names. They come after all other entries."""
        return {feature.absence_of: feature for feature in self.features if feature.absence_of}

    @cached_property
    def recorded(self) -> tuple[Feature, ...]:
        """The entries that a log has columns for, numbered afresh."""
        kept = [
            feature for feature in self.entries if not (feature.has_formula or feature.absence_of)
        ]
        return tuple(replace(feature, index=index) for index, feature in enumerate(kept))

    @cached_property
    def moving(self) -> tuple[Feature, ...]:
        """The entries whose next values a model must supply."""
        return tuple(f for f in self.entries if not (f.computed or f.absence_of))

    @property
    def has_formula_states(self) -> bool:
        return any(feature.has_formula for feature in self.features)

    @property
    def needs_columns(self) -> bool:
        """Whether a log must hold more than observations, actions, rewards and endings."""
        return any((self.outcomes, self.columns, self.episode, self.group, self.time))

    @property
    def reads_records(self) -> bool:
        roles = self.episode, self.group, self.time_columns
        return any((self.formulas, self.absence_flags, self.outcomes, *roles))

    @cached_property
    def entries(self) -> tuple[Feature, ...]:
        """The whole observation in order, unnamed entries included."""
        named = {feature.index: feature for feature in self.features}
        kind = self.unnamed_kind or "real"
        return tuple(
            named.get(index) or Feature(f"obs_{index}", kind, index, f"obs_{index}")
            for index in range(self.size)
        )

    @property
    def is_partly_named(self) -> bool:
        return len(self.features) < self.size

    @property
    def given_size(self) -> int:
        """The entries that a caller gives: all but the absence flags, which come last."""
        return self.size - len(self.absence_flags)

    @cached_property
    def middles_and_reaches(self) -> NDArray[np.float32]:
        low, high = np.array([component.range for component in self.components]).T
        return np.array([(low + high) / 2, np.where(high > low, (high - low) / 2, 1)], np.float32)

    def to_unit(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Numeric actions, on a scale where each range runs from -1 to 1."""
        middles, reaches = self.middles_and_reaches
        return (values - middles) / reaches

    def from_unit(self, scaled: NDArray[np.float32]) -> NDArray[np.float32]:
        middles, reaches = self.middles_and_reaches
        return middles + scaled * reaches

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Schema":
        """The inverse of `dataclasses.asdict`."""

        def labels(items: list[dict[str, Any]]) -> tuple[Label, ...]:
            return tuple(Label(**item) for item in items)

        def feature(item: dict[str, Any]) -> Feature:
            extent = item["range"] and tuple(item["range"])
            read = replace(Feature(**item), range=extent, categories=labels(item["categories"]))
            read = replace(read, values=tuple(read.values))
            if seen := item.get("sighting"):
                ends = {name: tuple(seen[name]) for name in ("values", "rows", "columns")}
                return replace(read, sighting=Sighting(**seen | ends))
            return read

        return replace(
            cls(**record),
            features=tuple(map(feature, record["features"])),
            outcomes=tuple(map(feature, record["outcomes"])),
            columns=tuple(map(feature, record.get("columns", ()))),
            actions=labels(record["actions"]),
            picture=Picture(**record["picture"]) if record.get("picture") else None,
            more_time=tuple(record.get("more_time", ())),
            components=tuple(
                replace(
                    Component(**item),
                    range=tuple(item["range"]),
                    values=tuple(item.get("values", ())),
                )
                for item in record["components"]
            ),
        )
