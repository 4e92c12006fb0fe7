"""`Objective`: what every comparison measures. It is the reward over an episode like the log's."""

from dataclasses import dataclass

import numpy as np

from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.core.errors import counted
from exid_rules.core.series import cut
from exid_rules.logs.log import Log
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.splits import FEWEST_UNITS
from exid_trainer.model.world import World

# A long episode is run in stretches, side by side, each from its own logged state.
_SHORTEST_STRETCH, _LONGEST_STRETCH = 50, 1200
_MOST_GAPPED = 0.2
# In the discount's horizons: after this many, under 1% of the weight is left.
_LOOKS_AHEAD = 5
# A stretch lasts this many times that, so that little is gained by spending what it starts with.
_SETTLING = 3


@dataclass(frozen=True)
class Objective:
    gamma: float
    """For one step. A world's steps all have the log's average length."""
    starts: Ints
    """The first logged row of each stretch."""
    horizons: Ints
    """The steps after which each is cut off, unless it has ended."""
    units: Ints
    """For each stretch, what is independent of the others: its group, its episode or itself."""
    episodes: int
    per: str
    """One of them, in words: in a long series it is so many steps."""

    @classmethod
    def of(cls, dataset: Dataset, gamma: float, rng: np.random.Generator) -> "Objective":
        log, series, gamma = dataset.log, dataset.series, gamma**dataset.usual_length
        firsts = np.flatnonzero(np.diff(series, prepend=-1))
        lengths = np.diff(firsts, append=len(log))
        units = series if log.groups is None and log.series is not None else log.units
        has_units, ahead = units.max() + 1 >= FEWEST_UNITS, _LOOKS_AHEAD / max(1 - gamma, 1e-3)
        most = _LONGEST_STRETCH
        if not has_units:
            wanted = min(-(-len(log) // FEWEST_UNITS), _SETTLING * ahead)
            most = int(np.clip(wanted, _SHORTEST_STRETCH, most))
        starts = np.flatnonzero(np.diff(cut(lengths, -(-lengths // most)), prepend=-1))
        horizons, ended = _horizons(dataset, starts, rng)
        gapped = np.bincount(series[:-1], dataset.gaps)
        can_end = ended.any() or dataset.rules.program.endings
        if can_end and np.count_nonzero(gapped) > _MOST_GAPPED * len(firsts):
            # With rows cut out of them, the episodes' lengths say little of how long one may last.
            horizons[:] = min(max(horizons.max(), ahead), _LONGEST_STRETCH)
        units = units[starts] if has_units else np.arange(len(starts))
        episodes = int(log.episodes.max()) + 1
        return cls(gamma, starts, horizons, units, episodes, episode_in_words(log))

    def any_starts(self, world: World, count: int, rng: np.random.Generator) -> Ints:
        """For a search. Half start a stretch, and half are any of the world's own rows, which
        brings a distant goal within reach."""
        firsts = self.starts[world.rows[self.starts]]
        others = rng.choice(world.own_rows, count)
        firsts = rng.choice(firsts, count) if len(firsts) else others
        return np.where(rng.random(count) < 0.5, firsts, others)

    def share_in(self, rows: Mask) -> Doubles:
        """For each stretch, the share of its logged rows that are among these."""
        return np.add.reduceat(rows * 1.0, self.starts) / np.diff(self.starts, append=len(rows))

    @property
    def stretches_per_episode(self) -> float:
        return len(self.starts) / self.episodes


def episode_in_words(log: Log) -> str:
    episodes = int(log.episodes.max()) + 1
    if log.series is not None:
        return counted(round(len(log) / episodes), "step")
    return "case" if episodes == len(log) else "episode"


def _horizons(dataset: Dataset, starts: Ints, rng: np.random.Generator) -> tuple[Ints, Mask]:
    """Also gives which of the stretches ended."""
    horizons = np.diff(starts, append=len(dataset.log))
    ended = dataset.terminated[starts + horizons - 1] & (not dataset.ends_by_the_clock)
    horizons[ended] = _cut_offs(horizons[ended], np.sort(horizons[~ended]), rng)
    return horizons, ended


def _cut_offs(lived: Ints, cut: Ints, rng: np.random.Generator) -> Ints:
    """An episode that ended would have been cut off when one that lasted longer was.

    If none lasted longer, a policy may still put the ending off: as long again as the longest.
    """
    if not len(lived):
        return lived
    longest = int(max(lived.max(), cut.max(initial=0)))
    beyond = min(longest * (1 if len(cut) or longest == 1 else 2), _LONGEST_STRETCH)
    first = cut.searchsorted(lived)
    return np.append(cut, beyond)[rng.integers(first, np.maximum(first + 1, len(cut)))]
