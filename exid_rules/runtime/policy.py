"""What every learner emits. Loading and acting know nothing else about learners."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exid_rules.backends.evaluator import Decision
from exid_rules.core.arrays import Floats, Mask, Reals
from exid_rules.core.errors import ExidError, StateError
from exid_rules.runtime.allocation import Purse
from exid_rules.runtime.budgets import Options, alternatives, chosen, purses_for, refuse_budgets
from exid_rules.runtime.explanation import Explanation
from exid_rules.runtime.gate import Gate
from exid_rules.runtime.network import Network
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.runtime.scores import advice_table, advised_values, chances_from, values_from
from exid_rules.semantics.actions import Actions, NumericActions
from exid_rules.semantics.states import exact_states


@dataclass(frozen=True)
class Shortlist:
    """Keeps the actions that a clone of the log gives at least `fraction` of the top chance."""

    clone: Network
    fraction: float

    def excluded(self, states: Reals, forbidden: Mask) -> Mask:
        scores = np.where(forbidden, -np.inf, self.clone(states))
        return forbidden | (np.exp(scores - scores.max(axis=1, keepdims=True)) < self.fraction)


@dataclass(frozen=True, repr=False, eq=False)
class Policy:
    """Chooses among the actions that the limits of `rules` allow.

    The chances are a softmax of the network's scores over `temperature`; at 0, the best share
    them. With no network, the policy is the rules, and defers where they give no advice.
    The gate knows which states are like the log's. With `fallback`, the rules decide the others.
    Only `act` and `explain` hold budgets. The other methods take each case by itself.
    """

    rules: RuleSet
    network: Network | None = None
    temperature: float = 1.0
    shortlist: Shortlist | None = field(default=None, kw_only=True)
    advice_weights: Floats | None = field(default=None, kw_only=True)
    """For each rule, what its advice adds to the scores."""
    gate: Gate | None = field(default=None, kw_only=True)
    fallback: bool = field(default=False, kw_only=True)
    may_defer: bool = field(default=True, kw_only=True)
    """False for runs of formats 1 and 2, which decide every case."""
    deferral: Network | None = field(default=None, kw_only=True)
    """It has one output. Where that is above 0, the case is left to today's practice."""
    imitation: Network | None = field(default=None, kw_only=True)
    """Of the practice. In `act`, it stands in wherever the policy defers."""
    learned: RuleSet | None = field(default=None, kw_only=True)
    """A rule file with the same limits, whose advice decides in place of a network."""
    worth: Network | None = field(default=None, kw_only=True)
    """What an action is expected to earn over the usual practice, in the reward's units. It has an
    output for each named action. For numeric ones it has `c`, then each `b`, then each `q`, and
    the gain is `c + Σ b·u + Σ q·u²`, where `u` is the action on the scale of `Schema.to_unit`."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.rules.program.source.name}>"

    @property
    def acting(self) -> "Policy":
        """One that acts the same, and whose own rules are those that decide."""
        if self.learned is None:
            return self
        return Policy(self.learned, imitation=self.imitation, worth=self.worth)

    @property
    def unbudgeted(self) -> "Policy":
        """The same with no budgets, so that it decides each case by itself."""
        if not self.rules.program.budgets:
            return self
        return replace(
            self, rules=self.rules.unbudgeted, learned=self.learned and self.learned.unbudgeted
        )

    @property
    def is_rules(self) -> bool:
        """Whether the rule file of `acting` is all there is to its decisions."""
        return self.may_defer and not (self.network or self.deferral or self.spends_by_worth)

    @property
    def spends_by_worth(self) -> bool:
        return bool(self.worth and self.rules.program.budgets)

    def probabilities(self, states: Any) -> NDArray[np.float64]:
        """(n, actions): each action's chance, in declared order. A forbidden one has exactly 0.

        Where it defers, these are the chances with which `act` draws.
        """
        if self.rules.space.is_numeric:
            raise ExidError("numeric actions have no table of probabilities. Use `act`")
        refuse_budgets(self.rules.program, "a table of probabilities")
        return self._served(states)[0]

    def _served(
        self, states: Any, rng: np.random.Generator | None = None
    ) -> tuple[NDArray[Any], Mask]:
        """`served_given`, for states that are not yet checked."""
        if self.learned:
            return self.acting._served(states, rng)
        states, rules = exact_states(self.rules.schema, states), self.rules
        is_free = not (self.heeds_advice or self.shortlist or self.deferral or rules.program.bans)
        if self.network and is_free and not rules.space.is_numeric:
            # The rules have no say, and reading them would take longer than the network does.
            chances = chances_from(self.network(states), None, self.temperature)
            return chances, np.zeros(len(states), bool)
        decision = rules.decide_checked(states, limits_only=not self.heeds_advice)
        return self.served_given(states, decision, rng)

    def served_given(
        self, states: Reals, decision: Decision, rng: np.random.Generator | None = None
    ) -> tuple[NDArray[Any], Mask]:
        """The chances, or a numeric action's values, and where it defers.

        There the imitation stands in, or with none, anything that the limits allow.
        """
        space, defers = self.rules.space, self.defers_given(states, decision)
        if isinstance(space, NumericActions):
            share = 0.5 if rng is None else rng.random(decision.low.shape, np.float32)
            served: NDArray[Any] = self.values_given(states, decision, share)
        else:
            served = self.chances_given(states, decision)
        if not defers.any():
            return served, defers
        if self.imitation and space.is_numeric:
            stand_in = space.decode(decision, self.imitation(states))
        elif self.imitation:
            stand_in = chances_from(self.imitation(states), decision.forbidden, 1)
        elif isinstance(space, NumericActions):
            stand_in = space.nearest(decision, space.between(decision, share))
        else:
            stand_in = chances_from(np.zeros_like(served), decision.forbidden, 0)
        return np.where(defers[:, None], stand_in, served), defers

    @property
    def heeds_advice(self) -> bool:
        return not self.network or self.fallback or self.advice_weights is not None

    def scores_given(self, states: Reals, decision: Decision) -> Floats | None:
        if self.network is None:
            return None
        scores = self.network(states)
        if self.advice_weights is not None:
            weights = np.append(np.float32(0), self.advice_weights)[decision.rule, None]
            scores += weights * advice_table(self.rules.schema, decision)
        return scores

    def chances_given(self, states: Reals, decision: Decision) -> NDArray[np.float64]:
        if self.learned:
            return self.acting.chances_given(states, self.learned.evaluator.trace(states).decision)
        barred, scores = decision.forbidden, self.scores_given(states, decision)
        if scores is None:
            return chances_from(advice_table(self.rules.schema, decision), barred, 0)
        shortlisted = self.shortlist.excluded(states, barred) if self.shortlist else barred
        chances = chances_from(scores, shortlisted, self.temperature)
        if self.fallback:
            advice = decision.actions[rows := self.falls_back(states, decision)]
            chances[rows] = advice / advice.sum(axis=1, keepdims=True)
        return chances

    def values_given(self, states: Reals, decision: Decision, share: Floats | float) -> Floats:
        """`share` places what neither a network nor the advice sets."""
        if self.learned:
            decision = self.learned.evaluator.trace(states).decision
        if (scores := self.scores_given(states, decision)) is None:
            return advised_values(self.rules.schema, decision, share)
        values = values_from(self.rules.schema, scores, decision)
        if self.fallback and isinstance(space := self.rules.space, NumericActions):
            advice = np.where(self.falls_back(states, decision)[:, None], decision.actions, np.nan)
            values = space.completed(decision, advice, values)
        return values

    def defers_given(self, states: Reals, decision: Decision) -> Mask:
        """Where it leaves the case to today's practice. It gives an action that is the only one."""
        defers = np.zeros(len(states), bool)
        if not self.may_defer:
            return defers
        if self.learned:
            decision = self.learned.evaluator.trace(states).decision
        if self.network is None:
            defers = ~decision.covered
        if self.deferral:
            defers = defers | (self.deferral(states)[:, 0] > 0)
        if self.rules.space.is_numeric:
            return defers & (decision.low < decision.high).any(axis=1)
        return defers & ((~decision.forbidden).sum(axis=1) > 1)

    def gains(self, states: Reals, actions: Actions) -> Floats:
        """What these are expected to earn over the usual practice, or NaN with no `worth`.

        They are as a `Log` holds them: one for each state, or along a second axis, several.
        """
        is_numeric = self.rules.space.is_numeric
        shape = actions.shape[:-1] if is_numeric else actions.shape
        if self.worth is None:
            return np.full(shape, np.nan, np.float32)
        outputs = self.worth(states)[:, None]
        if len(shape) == 1:
            actions = actions[:, None]
        if not is_numeric:
            return np.take_along_axis(outputs[:, 0], actions.astype(int), axis=1).reshape(shape)
        units = self.rules.schema.to_unit(actions)
        level, slopes, bends = np.split(outputs, [1, 1 + units.shape[2]], axis=2)
        return (level[..., 0] + (units * (slopes + bends * units)).sum(axis=2)).reshape(shape)

    def options(self, states: Reals, decision: Decision) -> Options:
        """What its budgets are spent on. With `worth`, any allowed action. With none, its own or
        the cheapest: earlier rules go first, and the cases that it would defer go last."""
        program, space, acting = self.rules.program, self.rules.space, self.acting
        if self.learned:
            decision = self.learned.evaluator.trace(states).decision
        served, defers = acting.served_given(states, decision)
        own = served if space.is_numeric else served.argmax(axis=1)
        actions, costs, is_open = alternatives(program, states, decision, own)
        if self.worth:
            return Options(
                actions, np.where(is_open, self.gains(states, actions), -np.inf), costs, None
            )
        is_ruled, wants = not self.network, (~defers | bool(self.imitation))[:, None]
        if space.is_numeric:
            # Of the cheapest, the nearest to its own.
            apart = np.abs(space.encode(actions) - space.encode(own)[:, None]).sum(axis=2)
            total = costs.sum(axis=0)
            nearest = np.where(total == total.min(axis=1, keepdims=True), apart, np.inf).argmin(
                axis=1
            )
            places = np.arange(actions.shape[1])
            is_own = (places == 0) & wants
            gains, is_open = is_own * 1.0, is_own | (places == nearest[:, None])
        else:
            gains = (((actions == own[:, None]) & wants) * 1.0 + (decision.actions & is_ruled)) / 2
        ranks = np.where(
            defers, len(acting.rules.program.rules) + 1, decision.rule.astype(int) * is_ruled
        )
        return Options(actions, np.where(is_open, gains, -np.inf), costs, ranks)

    def _allotted(
        self, states: Reals, decision: Decision, purses: Sequence[Purse] | None
    ) -> tuple[Actions, Actions, Mask]:
        """The actions under the budgets, those with room to spare, and which budgets part them."""
        program, options, rows = (
            self.rules.program,
            self.options(states, decision),
            np.arange(len(states)),
        )
        picks = chosen(program, options, purses or purses_for(program, len(states)))
        best = options.gains.argmax(axis=1)
        best = np.where(options.gains[rows, best] > options.gains[rows, picks], best, picks)
        is_dearer = options.costs[:, rows, best] > options.costs[:, rows, picks]
        return options.actions[rows, picks], options.actions[rows, best], is_dearer.T

    def falls_back(self, states: Reals, decision: Decision) -> Mask:
        return self.fallback & decision.covered & ~self.is_near_log(states)

    def is_near_log(self, states: Reals) -> Mask:
        return self.gate.is_familiar(states) if self.gate else np.zeros(len(states), bool)

    def explain(self, states: Any, purses: Sequence[Purse] | None = None) -> Explanation:
        """The likeliest action in each state, and what it rests on.

        Under budgets, the states are the cases of one call. With no `purses`, nothing is spent yet.
        """
        states = exact_states(self.rules.schema, states)
        rules, rows = self.rules, np.arange(len(states))
        decision = rules.decide_checked(states)
        served, defers = self.served_given(states, decision)
        scores, chances = self.scores_given(states, decision), None
        wanted, held_back = None, np.zeros((len(states), 0), bool)
        if rules.program.budgets:
            given, wanted, held_back = self._allotted(states, decision, purses)
            served = given if rules.space.is_numeric else rules.space.encode(given).astype(float)
            scores, defers = None if self.worth else scores, np.zeros_like(defers)
        if isinstance(space := rules.space, NumericActions):
            actions, low, high = served, space.low, space.high
            limited = ((decision.low != low) | (decision.high != high)).any(axis=1)
            at_low, at_high = (actions == edge for edge in (decision.low, decision.high))
            bound = ((at_low & (actions > low)) | (at_high & (actions < high))).any(axis=1)
            if decision.ties:
                limited = limited | decision.is_tied.any(axis=1)
                bound = bound | decision.ties.are_tight(actions, decision.room)
        else:
            chances, actions = served, served.argmax(axis=1)
            limited = decision.forbidden.any(axis=1)
            evaluator = self.acting.rules.evaluator
            advice = evaluator.advice[evaluator.trace(states).matched]
            bound = advice.any(axis=1) & decision.forbidden[rows, advice.argmax(axis=1)]
            if scores is not None:
                barred = decision.forbidden[rows, scores.argmax(axis=1)]
                bound = np.where(self.falls_back(states, decision), bound, barred)
        is_known = near_log = self.is_near_log(states)
        if self.gate:
            # The usual practice is what the log shows, whatever stands in for it here.
            is_known = near_log & (defers | self.gate.has_tried(states, space.encode(actions)))
        follows = space.follows(decision, actions) & ~defers
        return Explanation(
            space.coded(actions),
            chances,
            scores,
            decision,
            follows=follows,
            overrules=decision.covered & ~follows & ~defers,
            limited=limited,
            bound=bound & ~defers,
            support=np.select([is_known, decision.covered], ["log", "rules"], "neither"),
            defers=defers,
            near_log=near_log,
            gains=np.where(defers, np.float32(np.nan), self.gains(states, actions)),
            wanted=space.coded(actions if wanted is None else wanted),
            held_back=held_back,
        )

    def choices(self, states: Any) -> Actions:
        """The likeliest actions as a `Log` holds them. Where it defers, some allowed action."""
        served, _ = self._served(states)
        return served if self.rules.space.is_numeric else served.argmax(axis=1)

    def act(self, states: Any, rng: np.random.Generator | None = None) -> NDArray[Any]:
        """(n,) action codes, or (n, components) values.

        Without `rng`, the likeliest action, the first on a tie. With it, a draw. Where it defers,
        the imitation decides. With none, it draws any allowed action, or without `rng`, raises.
        Under budgets, the states are the cases of one call, and nothing is drawn.
        """
        if rng is not None and not hasattr(rng, "exponential"):
            raise TypeError("`rng` is a generator, such as `numpy.random.default_rng(0)`")
        if self.rules.program.budgets:
            return self.explain(states).actions
        served, defers = self._served(states, rng)
        if rng is None and self.imitation is None and defers.any():
            raise StateError(
                int(defers.argmax()),
                "the policy leaves this case to the usual practice, and has no imitation of that. "
                "`explain(states).defers` marks such cases, and `rng` draws an allowed action",
            )
        if self.rules.space.is_numeric:
            return served
        if rng is not None:
            served = np.where(served > 0, served / rng.exponential(size=served.shape), -1)
        return self.rules.space.coded(served.argmax(axis=1))


def served(policy: Policy, states: Floats) -> tuple[NDArray[Any], Mask]:
    """The positions or values that `act` gives, and where it defers. A state in which the rules
    have no answer must not stop the others."""
    policy = policy.acting
    decision = policy.rules.evaluator.trace(states, not policy.heeds_advice).decision
    with np.errstate(all="ignore"):
        if policy.rules.space.is_numeric:
            actions = np.nan_to_num(policy.values_given(states, decision, 0.5))
        else:
            actions = policy.chances_given(states, decision).argmax(axis=1)
        return actions, policy.defers_given(states, decision)
