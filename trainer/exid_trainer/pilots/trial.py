"""`Trial`: a log's rows, sorted into the arms and units of one run's pilot."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import stats

from exid_rules.core.arrays import Doubles, Ints, Mask
from exid_rules.core.errors import counted, percent
from exid_rules.logs.log import POLICY, USUAL, Log
from exid_rules.runtime.folder import record_of
from exid_rules.runtime.policy import Policy
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.wording import number
from exid_trainer.pilots.alarms import Alarm
from exid_trainer.pilots.arms import design_for, run_name, watch_of
from exid_trainer.pilots.design import Design, Tally, recency
from exid_trainer.pilots.drift import followed, followed_by_advice
from exid_trainer.pilots.interim import Standing
from exid_trainer.pilots.plan import Plan
from exid_trainer.pilots.power import DEFAULT_EFFECT, default_gain
from exid_trainer.pilots.sequential import Arm, multiplier, variance
from exid_trainer.pilots.triggering import triggers

# With no `arm` column, a log is the policy's if it follows it this often, or clearly more or less
# often than the practice did: in all, or by this many standard errors under one kind of advice.
_IN_USE, _UNLIKE, _ERRORS = 0.9, 0.1, 4.5
# How often chance alone may put the rewards below the forecast, over all looks.
_RARELY = 0.02


def shares_of(arms: NDArray[np.str_], chances: NDArray[np.str_]) -> Doubles:
    """The policy's share when each row's arm was drawn, or NaN."""
    numbers = _numbers(chances)
    return np.where(arms == POLICY, numbers, 1 - numbers).round(9)


def _numbers(texts: NDArray[np.str_]) -> Doubles:
    cells = pl.Series(texts.tolist(), dtype=pl.String).str.replace(",", ".")
    return cells.cast(pl.Float64, strict=False).to_numpy()


class Trial:
    def __init__(self, policy: Policy, log: Log, plan: Plan | None) -> None:
        self.policy, self.plan, self.log, self.watch = policy, plan, log, watch_of(policy)
        self.warnings: list[str] = []
        self.record = Dataset(policy.rules, log)
        if (design := design_for(policy, plan)) is None:
            self.warnings.append(
                "the policy holds no forecasts, so changes in rewards and effects may go unseen. "
                "A run trained by this version has them"
            )
        self.has_level, self.design = bool(design), design or Design.of(self.record)
        self.explored = np.isin(np.char.lower(log.note("explored")), ["1", "1.0", "true"])
        self.runs = ["", run_name(policy)]
        self.is_ours = np.isin(log.note("run"), self.runs)
        if others := int((~self.is_ours).sum()):
            self.warnings.append(f"{counted(others, 'row')} of another run's pilot count in no arm")
        self.in_use = self._guessed() if log.notes is None else self._arms() & self.is_ours
        self.shares = shares_of(log.note("arm"), log.note("chance"))
        marks = _numbered(log.note("block"), log.note("run"), self.in_use)
        self.tally: Tally = self.design.tally(self.record, marks, names=self._names())

    def _arms(self) -> Mask:
        arms = self.log.note("arm")
        if not (is_known := np.isin(arms, [POLICY, USUAL, ""])).all():
            row = int(is_known.argmin())
            cause = f"`arm` is {str(arms[row])!r}. It must be `{POLICY}` or `{USUAL}`"
            raise self.log.origin.error(row, cause)
        if blanks := int((arms == "").sum()):
            self.warnings.append(f"{counted(blanks, 'row')} with no arm count in neither")
        self.is_ours &= arms != ""
        return arms == POLICY

    def _names(self) -> Ints | None:
        """A run draws one arm for a name, in however many files that comes."""
        log = self.log
        if log.notes is None or not (log.notes[:, -1] != "").all():
            return None
        files = np.zeros(len(log), int) if log.origin.files is None else log.origin.files
        is_lasting = (log.note("run") != "") | (log.groups is not None) | bool(log.identifier_names)
        return _numbered(log.notes[:, -1], np.where(is_lasting, -1, files), self.is_compared)

    def _guessed(self) -> Mask:
        # Deferred cases are followed by anybody, so only the others tell who decided.
        log = self.log
        decides = ~self.policy.defers_given(log.states, self.record.decision)
        if not decides.any():
            return decides
        share = float(followed(self.policy, self.record)[decides].mean())
        before = 0.4
        if "followed" in self.watch:
            before = max(0, 1 - (1 - self.watch["followed"]) / decides.mean())
        room = _UNLIKE + 0.25 / np.sqrt(max(log.episodes.max() + 1, len(log) / 100))
        is_in_use = share >= _IN_USE or share > before + room or 0.5 < before > share + room
        now = followed_by_advice(self.policy, self.record)
        for advice, (old, count) in self.watch.get("followed_by_advice", {}).items():
            new, more = now.get(advice, (0, 1))
            both = (old * count + new * more) / (count + more)
            error = np.sqrt(both * (1 - both) * (1 / count + 1 / more))
            is_in_use |= new - old > max(_ERRORS * error, _UNLIKE / 2)
        if not is_in_use:
            self.warnings.append(
                f"the log follows the policy in {percent(share)} of its rows, so it is taken for "
                "the usual practice. An `arm` column says for certain"
            )
        return np.full(len(log), is_in_use)

    def units_of(self, rows: Mask) -> Mask:
        """The units that lie wholly in these rows."""
        return np.bincount(self.tally.owners, ~rows) == 0

    @cached_property
    def share(self) -> float | None:
        """The latest at which the policy was tried against the practice. NaN if no row says."""
        if self.log.notes is None or not (is_drawn := self.is_ours & (self.shares != 1)).any():
            return None
        return float(self.shares[np.where(is_drawn, recency(self.log), -np.inf).argmax()])

    @cached_property
    def is_compared(self) -> Mask:
        if self.share is None:
            return np.zeros(len(self.log), bool)
        return self.is_ours & np.isclose(self.shares, self.share, equal_nan=True)

    @cached_property
    def arms(self) -> tuple[Mask, Mask]:
        """The units of the policy's, and of the usual one."""
        compared, in_use = self.is_compared, self.in_use
        return self.units_of(compared & in_use), self.units_of(compared & ~in_use)

    def rows_of(self, units: Ints) -> Ints:
        """For a standing's units."""
        places = np.flatnonzero(self.arms[0] | self.arms[1])[units]
        return np.flatnonzero(np.isin(self.tally.owners, places))

    def standing(self, max_cost: float | None = None) -> Standing | None:
        """None unless the policy was tried against the practice."""
        if self.share is None:
            return None
        if (self.is_ours & ~self.is_compared).any():
            self.warnings.append(
                "the share has changed, so only the rows at the latest are compared"
            )
        tally, plan, (is_policy, is_usual) = self.tally, self.plan, self.arms
        verdict = record_of(self.policy).get("summary", {}).get("estimate") or {}
        kept, differs = is_policy | is_usual, ~self.units_of(~self.triggers)
        # A variation may cost something wherever it is made.
        pays = differs | (self.explored & ~differs[tally.owners]).any()
        return Standing(
            self.design,
            self._values()[kept],
            tally.excess[kept],
            tally.exposure[kept],
            is_policy[kept],
            plan.gain if plan else default_gain(verdict, self.design)[0],
            max_cost or (plan.worst_cost if plan else None),
            plan.units if plan else None,
            differs[kept],
            pays[kept],
        )

    @property
    def includes_variations(self) -> bool:
        """Whether they carry over into later rows, so that the policy cannot be judged apart."""
        explored = self.explored & self.is_compared
        is_single = not self.record.has_several_steps and self.design.unit != "block"
        return bool(explored.any()) and not (
            is_single and np.isfinite(self._chances[explored]).all()
        )

    @cached_property
    def _chances(self) -> Doubles:
        return _numbers(self.log.note("action_chance"))

    def _values(self) -> Doubles:
        """Without variations, where that can be: the policy's own rows stand for those that were
        varied, each weighted by the inverse of its chance (Horvitz and Thompson, 1952)."""
        values, owners = self.tally.values, self.tally.owners
        if self.includes_variations or not self.explored.any():
            return values
        weights = np.where(self.explored, 0, 1 / np.nan_to_num(self._chances, nan=1).clip(1e-3))
        sizes, rewards = np.bincount(owners), self.log.rewards
        excess = rewards + (values - np.bincount(owners, rewards) / sizes)[owners]
        usual = excess[self.triggers & self.is_compared & ~self.in_use]
        weighted = (weights - 1) * (excess - (usual.mean() if len(usual) else 0))
        return values + np.bincount(owners, weighted) / sizes

    @cached_property
    def triggers(self) -> Mask:
        if self.design.unit == "block" or self.includes_variations:
            return np.ones(len(self.log), bool)
        return triggers(self.policy, self.record, self.is_compared & ~self.in_use)

    @property
    def varies_the_practice(self) -> bool:
        """Whether the gain includes that of variations in cases which the policy leaves alone."""
        defers = self.policy.defers_given(self.log.states, self.record.decision)
        return self.includes_variations and bool((self.explored & defers & self.is_compared).any())

    def shortfalls(self) -> Iterator[Alarm]:
        """Rewards below the forecast, allowing for the error in the training log's own level."""
        design = self.design
        if not self.has_level or design.units < 2:
            return
        slack = stats.t.ppf(1 - _RARELY / 2, design.units - 1) * design.spread / design.units**0.5
        varied = self.explored.any()
        for name, rows, forecast in (
            (
                "the policy",
                self.in_use,
                min(self.watch.get("least_gain", 0), 0 if varied else np.inf),
            ),
            ("the usual practice", self.is_ours & ~self.in_use, 0),
        ):
            values = self.tally.values[self.units_of(rows) & np.isfinite(self.tally.values)]
            while len(values) > 2:
                units, mean, squares = Arm.of(values)
                error = np.sqrt(variance(squares, units - 1, design.spread) / units)
                errors = float(multiplier(units, units - 1, 2 * DEFAULT_EFFECT, _RARELY))
                if np.isfinite(errors) and mean + errors * error < forecast - slack:
                    message = (
                        f"in its latest {counted(units, design.unit)}, {name} earned "
                        f"{number(forecast - mean)} less per {design.per} than forecast"
                    )
                    yield Alarm("rewards", message)
                    break
                values = values[len(values) // 2 :]


def _numbered(*columns: NDArray[Any]) -> Ints:
    """One number for each combination of values."""
    codes = np.array([np.unique(column, return_inverse=True)[1] for column in columns])
    return np.unique(codes, axis=1, return_inverse=True)[1].ravel()
