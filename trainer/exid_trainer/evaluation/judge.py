"""`Judge`: one log's answer to "is this policy better than that one, and by how much?"."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from exid_rules.core.arrays import Ints
from exid_rules.runtime.policy import Policy, served
from exid_trainer.config.settings import Settings
from exid_trainer.data.assignment import Assignment, has_propensity, is_usual, practised
from exid_trainer.data.dataset import Dataset
from exid_trainer.data.holdout import sampled
from exid_trainer.data.outliers import outlier_in
from exid_trainer.data.seeds import stream
from exid_trainer.evaluation.backtest import Backtest, backtest
from exid_trainer.evaluation.budgets import Budgets
from exid_trainer.evaluation.gains import Interval
from exid_trainer.evaluation.model_free.consensus import Consensus, read_off
from exid_trainer.evaluation.objective import Objective
from exid_trainer.evaluation.practice import Practice
from exid_trainer.evaluation.promises import promises_in
from exid_trainer.evaluation.sensitivity import sensitivity
from exid_trainer.evaluation.simulation import Simulation
from exid_trainer.evaluation.verdict import WORLD, Estimate, Figures, Grounds, conclude
from exid_trainer.model.blueprint import FEWEST_ROWS, MOST_ROWS, Blueprint
from exid_trainer.model.finale import Finale
from exid_trainer.model.model import Model
from exid_trainer.model.variables import Observed

_FEWEST_STRETCHES = 3
# In the rewards' mean size: a smaller gain for each step is the rounding of single precision.
_ROUNDING = 1e-6
_ASSUMED = {
    "states": "what follows a decision depends on the states and the action, not on earlier ones",
    "future": "the future is like the log",
    "effects": "the effects that the log bears out also hold beyond it",
    "tail": "past every logged cap, the noise goes on in the shape that it has short of them",
    "thinned": "today's practice passes a budget, so it is compared as if cut down to it at random",
    "batches": "the cases that share a budget are decided together, so that the best get it",
}


@dataclass
class Judge:
    """`imitation` stands in for the logged practice where a rollout leaves the logged path."""

    given: Dataset
    settings: Settings
    gamma: float
    seed: int
    imitation: Callable[[], Policy]
    progress: Callable[[str, int, int], None] = lambda *_: None
    heeds_outlier: bool = False

    def __post_init__(self) -> None:
        rules, log = self.given.rules, self.given.log
        self.outlier = None if self.heeds_outlier else outlier_in(self.given)
        self.whole = self.given
        if self.outlier is not None:
            log = log.take(np.delete(np.arange(len(log)), self.outlier), "an outlier")
            self.whole = Dataset(rules, log)
        self.dataset = self.whole
        if len(log) > MOST_ROWS:
            self.dataset = Dataset(rules, sampled(log, MOST_ROWS, self.rng("rows")))
        self.objective = Objective.of(self.dataset, self.gamma, self.rng("objective"))

    @cached_property
    def blueprint(self) -> Blueprint:
        return Blueprint(self.dataset, self.rng("world"))

    def rng(self, purpose: str) -> np.random.Generator:
        return stream(self.seed, purpose)

    @cached_property
    def practice(self) -> Practice:
        return Practice(self.imitation(), self.dataset)

    @cached_property
    def models(self) -> list[Model]:
        """One for each reading of the effects, or none."""
        blueprint, settings = self.blueprint, self.settings.model
        if blueprint.obstacle:
            return []
        readings = blueprint.fit_readings()
        # The other rows cannot correct a fit that rests on each unit's traits, or on a cap.
        is_sample = self.whole is not self.dataset and not blueprint.has_unrecorded_parts
        whole = Observed(self.whole, self.rng("whole")) if is_sample else blueprint.observed
        sizes = settings.model_hidden, settings.model_steps
        return [
            Model(blueprint, forms, whole, *sizes, lambda *done: self.progress("modelling", *done))
            for forms in readings
        ]

    @cached_property
    def backtest(self) -> Backtest:
        if not self.models:
            return Backtest({"held_out": 0, "error": [], "unchanged": []}, self.blueprint.obstacle)
        return backtest(self.models[0], self.rng("backtest"))

    @cached_property
    def obstacle(self) -> str | None:
        """Why the log can judge no policy at all."""
        if lines := [check for check in self.blueprint.checks if check.confounded]:
            return (
                f"it shows the opposite of line {lines[0].line}, `{lines[0].text}`. Something "
                "unrecorded probably swayed the decisions, so no switch can be recommended"
            )
        return None

    @cached_property
    def simulation(self) -> Simulation | None:
        """In the first reading's model, if the log bears that out."""
        if self.obstacle or self.backtest.failure or len(self.objective.starts) < _FEWEST_STRETCHES:
            return None
        return Simulation(self.models[0], self.objective, self.practice, self.rng, self.budgets)

    @cached_property
    def finale(self) -> Finale | None:
        return Finale.of(self.models[0]) if self.models and not self.obstacle else None

    @property
    def trusted(self) -> Simulation | None:
        """`simulation`, if its figures may be shown by themselves. With a finale they may not."""
        return None if self.finale else self.simulation

    @cached_property
    def _before_finale(self) -> Simulation | None:
        if not self.finale:
            return None
        judge = replace(self, given=self.finale.before)
        # An episode that a jolt cut short says nothing of how long one may last.
        judge.objective.horizons[:] = self.objective.horizons.max()
        return judge.simulation

    def up_to_finale(self, is_strict: bool = False) -> Simulation | None:
        """If episodes have one, and the rows before it bear a model out."""
        if not (self.finale and (short := self._before_finale)):
            return None
        return replace(short, model=self.finale.added_to(short.model, is_strict))

    @cached_property
    def budgets(self) -> Budgets | None:
        if not self.dataset.rules.program.budgets:
            return None
        return Budgets(self.dataset, self.rng("thinning").random(len(self.dataset.log), np.float32))

    def compare(
        self, challenger: Policy, incumbent: Policy | None = None, optimism: float = 0
    ) -> Estimate:
        """The incumbent is the logged practice, unless one is given."""
        found = self._verdict(challenger, incumbent, optimism)
        vouched = np.flatnonzero(has_propensity(self.dataset))
        if found.if_stated and len(vouched) >= FEWEST_ROWS:
            part = self.on(vouched, "no propensity").compare(challenger, incumbent, optimism)
            note = f"only the {part.transitions:,} rows that have a propensity count"
            if part.supported:
                found = part.revised(warnings=(note, *part.warnings))
        if self.outlier is None:
            return found
        log = self.given.log
        row = f"{log.origin.place(self.outlier)}, whose result is far from every other"
        other = replace(self, heeds_outlier=True).compare(challenger, incumbent, optimism)
        if other.recommendation != found.recommendation:
            found = found.withheld(f"the answer hangs on {row}. Check that row", if_stated=None)
        return found.revised(warnings=(*found.warnings, f"the model leaves out {row}"))

    def on(self, rows: Ints, reason: str) -> "Judge":
        """Of these rows of `dataset`. `reason` accounts for the others."""
        return replace(self, given=Dataset(self.dataset.rules, self.dataset.log.take(rows, reason)))

    def _verdict(self, challenger: Policy, incumbent: Policy | None, optimism: float) -> Estimate:
        reading, log = self._reading(challenger, incumbent, self.gamma), self.whole.log
        simulated, is_learned = self._simulated(challenger, incumbent, optimism)
        changed = self.changed(challenger, incumbent)
        if changed or incumbent:
            grounds = self._grounds(challenger, incumbent, optimism, reading, simulated)
        else:
            reason = "in every logged case, it does what was done or leaves the decision as it is"
            grounds = replace(simulated, gain=Interval(0.0, 0.0, 0.0), reason=reason)
        is_learned = bool(changed) and (is_learned or WORLD not in grounds.rests_on)
        episodes, assignment = int(log.episodes.max()) + 1, self.blueprint.assignment
        rounding = _ROUNDING * float(np.abs(log.rewards).sum()) / episodes
        if grounds.gain and max(map(abs, grounds.gain)) <= rounding:
            grounds = replace(grounds, gain=Interval(0.0, 0.0, 0.0))
        found = conclude(
            grounds,
            len(log) / episodes,
            against="the logged practice" if incumbent is None else "the other policy",
            per=self.objective.per,
            finale=str(self.finale.threshold) if self.finale else None,
            optimism=optimism,
            changed=changed,
            promises=promises_in(self.dataset.rules.program, grounds.measures),
            assumes=tuple(self._assumptions(grounds, is_learned)),
            support=reading.support,
            gamma=self.gamma,
            episodes=episodes,
            transitions=len(log),
            propensities=reading.propensities,
            estimators={**reading.estimators, WORLD: simulated.figures},
        )
        if not (grounds.gain and is_learned):
            return found
        found = found.revised(
            sensitivity=sensitivity(grounds.gain, self.blueprint.observed, len(log))
        )
        if assignment is not Assignment.UNKNOWN:
            return found
        return found.withheld(
            "nothing says how its decisions were made, and whoever made them may have seen more "
            "than was recorded. If they did not, add `action depends on` with the states they used",
            if_stated=dict(zip(("gain", "gain_low", "gain_high"), grounds.gain, strict=True)),
            sensitivity=found.sensitivity,
        )

    def _assumptions(self, grounds: Grounds, is_learned: bool) -> Iterator[dict[str, str]]:
        applies = {
            "decisions": is_learned,
            "states": self.dataset.has_several_steps,
            "future": True,
            "effects": WORLD in grounds.rests_on and bool(self.dataset.rules.program.equations),
            "tail": WORLD in grounds.rests_on and bool(self.blueprint.caps),
            "thinned": self.budgets and self.budgets.is_thinned.any(),
            "batches": self.budgets,
        }
        for kind, text in ({"decisions": self.blueprint.assignment.value} | _ASSUMED).items():
            if grounds.gain and applies[kind]:
                yield {"kind": kind, "sentence": text}

    def changed(self, challenger: Policy, incumbent: Policy | None) -> float:
        """The share of the logged decisions in which the two differ."""
        log = practised(self.dataset).log

        def taken(policy: Policy | None) -> np.ndarray:
            if policy is None:
                return log.actions
            if self.budgets:
                return self.budgets.spent_on_log(policy)[is_usual(self.dataset.log)]
            actions, defers = served(policy, log.states)
            actions[defers] = log.actions[defers]
            return actions

        differs = taken(challenger) != taken(incumbent)
        return float(differs.reshape(len(log), -1).any(axis=1).mean())

    def _reading(self, challenger: Policy, incumbent: Policy | None, gamma: float) -> Consensus:
        """Weighting by known chances is cheap enough to count every row."""
        assignment, seen = self.blueprint.assignment, self.blueprint.observed.seen_by_practice
        dataset = self.whole if assignment.has_known_chances else self.dataset
        return read_off(
            dataset if incumbent else practised(dataset),
            challenger,
            incumbent,
            gamma,
            self.seed,
            seen,
        )

    def _simulated(
        self, challenger: Policy, incumbent: Policy | None, optimism: float
    ) -> tuple[Grounds, bool]:
        """Also whether that rests on a learned effect of the action."""
        if not self.simulation:
            reason = self.obstacle or self.backtest.failure or "it is too short to replay in parts"
            return Grounds(Figures(reason=reason), reason=reason), True
        for model in self.models:
            grounds = replace(self.simulation, model=model).grounds(challenger, incumbent, optimism)
            # Of two readings the lower counts, and the second can never show a sure gain.
            if not grounds.gain or grounds.gain.value <= 0:
                break
        if self.finale:
            grounds = self._at_finale(grounds, challenger, incumbent, optimism)
        return grounds, self.blueprint.learns_from_decisions(model.forms)

    def _at_finale(
        self, whole: Grounds, policy: Policy, incumbent: Policy | None, optimism: float
    ) -> Grounds:
        """Either model is often far out, in either direction. So only a gain that is sure in both
        counts, and no loss does."""
        if whole.gain and whole.gain.low > 0 and (short := self.up_to_finale(is_strict=True)):
            (gain,), _ = short.rank([policy], incumbent)
            if (own := gain.interval.lowered(optimism)).low > 0:
                return replace(whole, gain=whole.gain.spanning(own))
        reason = (
            "the logged episodes end in abrupt changes that no model follows well. A gain must "
            f"then be sure twice over: in a model of whole episodes, and in {self.finale}"
        )
        return Grounds(Figures(reason=reason), reason=reason)

    def _grounds(
        self,
        challenger: Policy,
        incumbent: Policy | None,
        optimism: float,
        reading: Consensus,
        simulated: Grounds,
    ) -> Grounds:
        """Weighting by known chances assumes the least, so it comes first. Then comes replay, which
        other weights can widen. Fitted values count only where there is no model."""
        # Only the model compares within units, knows what lay past a cap, or holds a budget.
        is_unread = self.blueprint.observed.habits or not self.dataset.knows_rewards
        if self.obstacle or is_unread or self.budgets:
            return simulated
        is_used = reading.rests_on and (reading.by_weights or not self.simulation)
        if is_used and self._episode_gamma != self.gamma and self.dataset.has_several_steps:
            reading = self._reading(challenger, incumbent, self._episode_gamma)
        if (gain := reading.difference) is None or (self.simulation and not reading.by_weights):
            if self.simulation:
                return simulated
            return Grounds(reason=f"{reading.figures.reason}, and {simulated.reason}")
        gain = gain.lowered(optimism)
        if not self.simulation or self.blueprint.assignment.has_known_chances:
            own = reading.figures, gain, reading.rests_on, reading.figures.reason
            return Grounds(*own, simulated.measures, simulated.replay)
        if simulated.gain and not gain.low <= simulated.gain.value <= gain.high:
            reason = f"{simulated.reason}. Weighting disagrees, so the interval spans both"
            return replace(simulated, gain=simulated.gain.spanning(gain), reason=reason)
        return simulated

    @cached_property
    def _episode_gamma(self) -> float:
        """The discount at which a value stands for an episode's total: none if all episodes end,
        and else the one that looks as far ahead as they last."""
        dataset = self.dataset
        if dataset.terminated.sum() >= self.objective.episodes:
            return 1.0
        each = 1 - (self.objective.episodes - dataset.terminated.sum()) / len(dataset.log)
        return float(each ** (1 / dataset.usual_length))
