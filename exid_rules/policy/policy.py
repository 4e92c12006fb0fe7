"""What every learner emits. Loading and acting know nothing else about learners."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.errors import ExidError
from exid_rules.evaluator import Decision, Floats, Mask
from exid_rules.policy.explanation import Explanation, explain
from exid_rules.policy.gate import Gate
from exid_rules.policy.network import Network
from exid_rules.ruleset import RuleSet
from exid_rules.states import as_states


@dataclass(frozen=True)
class Shortlist:
    """Keeps the actions that a clone of the log gives at least `fraction` of the top chance."""

    clone: Network
    fraction: float

    def excluded(self, states: Floats, forbidden: Mask) -> Mask:
        scores = np.where(forbidden, -np.inf, self.clone(states))
        return forbidden | (np.exp(scores - scores.max(axis=1, keepdims=True)) < self.fraction)


@dataclass(frozen=True, repr=False, eq=False)
class Policy:
    """Chooses among the actions that the limits of `rules` allow.

    The chances are a softmax of the network's scores over `temperature`; at 0, the best share
    them. With no network, the policy is the rules: their advice, or any action where there is none.
    The gate knows which states are like the log's. With `fallback`, the rules decide the others.
    """

    rules: RuleSet
    network: Network | None = None
    temperature: float = 1.0
    shortlist: Shortlist | None = field(default=None, kw_only=True)
    gate: Gate | None = field(default=None, kw_only=True)
    fallback: bool = field(default=False, kw_only=True)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.rules.program.source.name}>"

    def probabilities(self, states: Any) -> NDArray[np.float64]:
        """(n, actions): each action's chance, in declared order. A forbidden one has exactly 0."""
        if self.rules.schema.components:
            raise ExidError("numeric actions have no table of probabilities. Use `act`")
        states = as_states(self.rules.schema, states)
        decision = self.rules.decide_checked(
            states, limits_only=bool(self.network and not self.fallback)
        )
        if self.network is None:
            weights = (
                np.where(decision.covered[:, None], decision.actions, ~decision.forbidden) * 1.0
            )
        else:
            barred = decision.forbidden
            barred = self.shortlist.excluded(states, barred) if self.shortlist else barred
            scores = np.where(barred, -np.inf, self.network(states).astype(np.float64))
            behind = scores - scores.max(axis=1, keepdims=True)
            weights = np.exp(behind / self.temperature) if self.temperature else (behind == 0) * 1.0
        if self.fallback:
            weights = np.where(
                self.falls_back(states, decision)[:, None], decision.actions, weights
            )
        chances: NDArray[np.float64] = weights / weights.sum(axis=1, keepdims=True)
        return chances

    def falls_back(self, states: Floats, decision: Decision) -> Mask:
        return self.fallback & decision.covered & ~self.is_near_log(states)

    def is_near_log(self, states: Floats) -> Mask:
        return self.gate.is_familiar(states) if self.gate else np.zeros(len(states), bool)

    def explain(self, states: Any) -> Explanation:
        """The likeliest action in each state, and what it rests on."""
        return explain(self, as_states(self.rules.schema, states))

    def act(self, states: Any, rng: np.random.Generator | None = None) -> NDArray[Any]:
        """(n,) action codes, or (n, components) values.

        Without `rng`, the likeliest action, the first on a tie. With it, a draw.
        """
        if rng is not None and not hasattr(rng, "exponential"):
            raise TypeError("`rng` is a generator, such as `numpy.random.default_rng(0)`")
        if self.rules.schema.components:
            return numeric_actions(self.rules.decide(states), self.rules, rng)
        chances = self.probabilities(states)
        if rng is not None:
            chances = np.where(chances > 0, chances / rng.exponential(size=chances.shape), -1)
        codes = np.array([label.code for label in self.rules.schema.actions])
        return codes.take(chances.argmax(axis=1))


def numeric_actions(decision: Decision, rules: RuleSet, rng: np.random.Generator | None) -> Floats:
    """The advice. What it leaves unset is the middle of what is allowed, or a uniform draw."""
    whole = np.array([component.whole for component in rules.schema.components])
    share = 0.5 if rng is None else rng.random(decision.low.shape)
    free = decision.low + share * (decision.high.astype(float) - decision.low + whole)
    free = np.where(whole, np.floor(free), free).clip(decision.low, decision.high)
    return np.where(np.isnan(decision.actions), free, decision.actions).astype(np.float32)
