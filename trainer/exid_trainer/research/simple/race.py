"""Which round's policy to keep: each new one races the leader, an episode at a time."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import stdtrit

# The spread of fewer says too little, since a game's returns often come in a few far-apart lumps.
_FEWEST_EPISODES = 5
_QUANTILE = 0.975


class Race:
    """Its runners are the rounds' numbers, with 0 for the rules."""

    def __init__(self) -> None:
        self.leader = 0
        self.returns = defaultdict[int, list[float]](list)
        """Of whole episodes."""
        self.unfinished: dict[int, float] = {}
        """What a runner had earned in an episode that it did not finish."""

    def mean(self, runner: int) -> float:
        return float(np.mean(self.returns[runner] or self.unfinished[runner]))

    def _variance(self, runner: int) -> float:
        """Of the mean."""
        return float(np.var(self.returns[runner], ddof=1)) / len(self.returns[runner])

    def _margin(self, *runners: int) -> float:
        """Half of a 95% interval: Student's for one mean, and Welch's for a difference."""
        variances = np.array([self._variance(runner) for runner in runners])
        if not (total := variances.sum()):
            return 0
        freedoms = np.array([len(self.returns[runner]) - 1 for runner in runners])
        freedom = 1 / ((variances / total) ** 2 / freedoms).sum()
        return float(stdtrit(freedom, _QUANTILE) * np.sqrt(total))

    def _is_begun(self, *runners: int) -> bool:
        return all(len(self.returns[runner]) >= _FEWEST_EPISODES for runner in runners)

    def is_settled(self, one: int, other: int) -> bool:
        """Whether more episodes would hardly change their order."""
        if not self._is_begun(one, other):
            return False
        return abs(self.mean(one) - self.mean(other)) >= self._margin(one, other)

    def next_runner(self, challenger: int) -> int:
        """It or the leader: the one whose next episode would say more about their difference.

        While episodes are few, that is the one ahead. A lucky start would otherwise stand for good.
        """
        pair = challenger, self.leader
        if short := [runner for runner in pair if not self._is_begun(runner)]:
            return max(short, key=lambda each: self.mean(each) if self.returns[each] else np.inf)
        return max(pair, key=lambda each: self._variance(each) / (len(self.returns[each]) + 1))

    def finish(self, challenger: int) -> None:
        """The challenger has learned from more. So it leads on a tie, and where episodes are too
        few to compare the two, it need only keep half of the leader's gain on the rules."""
        own, bar = self.mean(challenger), self.mean(self.leader)
        if not self._is_begun(challenger, self.leader):
            bar = min(bar, (bar + self.mean(0)) / 2)
        # Part of an episode may only have put off its losses, so it counts only if it has gained.
        is_measured = self.returns[challenger] or not self.returns[self.leader] or own > 0
        if is_measured and own >= bar:
            self.leader = challenger

    def figures(self, runner: int) -> dict[str, Any]:
        mean, count = self.mean(runner), len(self.returns[runner])
        margin = self._margin(runner) if count > 1 else None
        low, high = (None, None) if margin is None else (mean - margin, mean + margin)
        return {"return": mean, "return_low": low, "return_high": high, "episodes": count}
