"""The contest of a file with promises or budgets. Its searches pay a price on each."""

from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from exid_rules.backends.columns import evaluate
from exid_rules.runtime.policy import Policy
from exid_trainer.evaluation.gains import Gain, Interval
from exid_trainer.evaluation.promises import excess, is_in_doubt
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.evaluation.verdict import Estimate
from exid_trainer.pipeline.contest import InModel, Search
from exid_trainer.pipeline.piloted import Piloted
from exid_trainer.pipeline.selection import Choice
from exid_trainer.planning.candidates import BOLD_PLAN, Searches
from exid_trainer.planning.multipliers import Attempt, Prices, best_of, searched
from exid_trainer.planning.param_search import movable_params

# The first factor by which a price moves, and the most tries: for the plan, and from there on.
_FOR_PLANS, _FOR_RULES = (3.0, 7), (1.6, 4)
# The share of its error by which a figure must clear its bound to be likely.
_LIKELY = 0.5
# The report shows these multiples of the budgets.
_SCALES = 0, 0.25, 0.5, 1, 1.5, 2, 3


def _likely(figure: Gain) -> Interval:
    """What is enough for a pilot, which will settle the rest of the doubt."""
    return figure._replace(error=figure.error * _LIKELY, untried=0).interval


class Constrained(InModel):
    def __init__(self, piloted: Piloted, imitation: Policy, simulation: Simulation) -> None:
        super().__init__(piloted, imitation, simulation)
        self.program = self.problem.rules.program
        self._at, self._shortfalls = cache(self._priced), cache(self._shortfalls_of)
        self.attempts: list[Attempt] = []
        # A measure's spread may be unseen in the log, as that of a promise which it never breaks.
        columns, sizes = simulation.model.observed.inputs.columns, []
        for each in simulation.constraints:
            values = evaluate(each.measure.value, columns)
            sizes.append(np.nan_to_num(values).std() or abs(each.bound) or 1)
        self._spreads = np.array(sizes)

    def _priced(self, prices: Prices) -> Searches:
        if not any(prices):
            return self.unpriced
        label = " at " + ", ".join(f"{price:.4g}" for price in prices)
        return Searches(self.problem, self.simulation.priced(prices), label)

    def _attempt(self, policy: Policy, prices: Prices) -> Attempt:
        """It is judged with no budget, since a price must hold the mean cost down by itself."""
        gain, found = self.simulation.standing(self._handed_over(policy), self.problem.incumbent)
        count, constraints = len(self.program.promises), self.simulation.constraints
        costs = [Interval(*[each.value] * 3) for each in found[count:]]
        figures = [*(each.interval for each in found[:count]), *costs]
        is_likely = max(map(excess, constraints, [*map(_likely, found[:count]), *costs])) <= 0
        excesses = [*map(excess, constraints, figures)] / self._spreads
        return Attempt(prices, gain, figures, excesses, is_likely)

    def _settled(
        self, make: Callable[[Searches], Policy], start: Prices, effort: tuple[float, int]
    ) -> list[Attempt]:
        firsts = (self.problem.log.rewards.std() or 1) / self._spreads
        return searched(lambda at: self._attempt(make(self._at(at)), at), start, firsts, *effort)

    def _searches(self) -> list[Search]:
        free = (0.0,) * len(self._spreads)
        self.attempts = self._settled(lambda each: each.plans(None)[BOLD_PLAN], free, _FOR_PLANS)
        self.searches = planned = self._at(prices := best_of(self.attempts).prices)
        found: list[Search] = [planned.plans, planned.corrected, planned.constant, planned.spending]
        has_params = bool(movable_params(self.program.syntax))
        for search in [Searches.tuned, Searches.readable] if has_params else [Searches.readable]:
            attempts = self._settled(partial(self._last_of, search), prices, _FOR_RULES)
            found.append(partial(search, self._at(best_of(attempts).prices)))
        return found

    def _last_of(
        self, search: Callable[[Searches, None], dict[str, Policy]], at: Searches
    ) -> Policy:
        return [Policy(self.problem.rules), *search(at, None).values()][-1]

    def _shortfalls_of(self, name: str) -> tuple[float, float]:
        """How far it is from keeping the promises, as it would be served: surely, and likely."""
        policy, promises = self.candidates[name], self.program.promises
        _, found = self.simulation.standing(policy, self.problem.incumbent, is_budgeted=True)
        sure, likely = (
            np.maximum(0, [*map(excess, promises, figures)] / self._spreads[: len(promises)]).sum()
            for figures in ([each.interval for each in found], map(_likely, found))
        )
        return float(sure), float(likely)

    def _best_keeping(self, names: Collection[str], is_likely: bool) -> Choice:
        left = [*names]
        while (choice := super().best_of(left)).name and self._shortfalls(choice.name)[is_likely]:
            left.remove(choice.name)
        return choice

    def best_of(self, names: Collection[str]) -> Choice:
        """Of those that keep the promises. If the incumbent breaks one, a loss is no bar."""
        if not self.program.promises or not names:
            return super().best_of(names)
        choice = self._best_keeping(names, is_likely=False)
        ranked = sorted(names, key=lambda name: -self._gains[name].interval.low)
        verdict = self.verdict_on(choice.name or ranked[0])
        if choice.name and verdict.recommendation == "switch":
            return choice
        if not is_in_doubt(verdict.promises):
            return self._best_keeping(names, is_likely=True)
        sure = [name for name in ranked if not self._shortfalls(name)[0]]
        nearest = min(ranked, key=lambda name: self._shortfalls(name)[1])
        # This cross-fits it.
        super().best_of([name := sure[0] if sure else nearest])
        if sure:
            return Choice(name, "of those that keep your promises, its lower bound is the best")
        return Choice(name, "none is sure to keep your promises, and it comes nearest")

    def verdict_on(self, name: str) -> Estimate:
        found, objective = super().verdict_on(name), self.judge.objective
        if not self.attempts or not found.promises:
            return found
        steps = objective.horizons.sum() / objective.episodes
        prices = zip(
            found.promises, self.program.promises, best_of(self.attempts).prices, strict=False
        )
        return found.revised(
            promises=tuple(
                {**entry, "price": price * (1 if promise.measure.per_episode else float(steps))}
                for entry, promise, price in prices
            )
        )

    def tradeoffs(self, policy: Policy) -> Iterator[dict[str, Any]]:
        """The gain against each promise's bound, and against the budgets, all scaled alike."""
        for at, promise in enumerate(self.program.promises):
            ends = [each.figures[at][2 if promise.is_upper else 1] for each in self.attempts]
            pairs = sorted(
                zip(ends, (each.gain for each in self.attempts), strict=True),
                reverse=not promise.is_upper,
            )
            # A tighter bound that gains as much is the better plan for a looser one too.
            front = [
                p for at, p in enumerate(pairs) if all(p[1].value > q[1].value for q in pairs[:at])
            ]
            yield self._curve(promise.span, promise.bound, front)
        for budget in self.program.budgets[:1]:
            gains = self.simulation.by_budget(policy, self.problem.incumbent, _SCALES)
            yield self._curve(
                budget.span,
                budget.most,
                [(budget.most * s, g) for s, g in zip(_SCALES, gains, strict=True)],
            )

    def _curve(
        self, span: Any, bound: float, points: list[tuple[float, Interval]]
    ) -> dict[str, Any]:
        about = {"line": self.program.line(span), "text": self.program.source.excerpt(span)}
        keys = "bound", "gain", "gain_low", "gain_high"
        rows = [dict(zip(keys, (at, *gain), strict=True)) for at, gain in sorted(points)]
        return about | {"bound": bound, "points": rows}
