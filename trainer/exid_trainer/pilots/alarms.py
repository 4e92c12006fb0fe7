"""The signs that a policy in use has left what it was trained for.

Each compares a share or a mean with what training expected, and adds a margin that matters in
practice to one that shrinks with the rows. So chance alone does not set one off, however many
looks there are. The latest rows are tested apart too, so that a long calm past hides nothing.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from exid_rules.backends.answers import limits_broken, show_lines
from exid_rules.core.arrays import Ints, Mask
from exid_rules.core.errors import counted, listing, percent
from exid_rules.runtime.folder import record_of
from exid_rules.runtime.policy import Policy
from exid_trainer.data.dataset import Dataset
from exid_trainer.evaluation.wording import number
from exid_trainer.model.blueprint import FEWEST_ROWS, MOST_ROWS, Blueprint
from exid_trainer.model.equations import check_equation
from exid_trainer.model.variables import REWARD, Observed, moving
from exid_trainer.pilots import forecasts
from exid_trainer.pilots.design import recency
from exid_trainer.pilots.drift import SURPRISE, advice_of, followed, misses_of, runs_of, stretches
from exid_trainer.pilots.promise_watch import breach_of, measured

# The margins that matter: of a share of the rows, and of a mean miss in standard deviations.
_UNFAMILIAR, _OVERRIDDEN, _SURPRISES, _BLANK, _DRIFT = 0.15, 0.1, 0.15, 0.1, 0.5
# Where no world says which states the policy leads to, this share of them may be new.
_UNFORESEEN = 0.35
# One kind of advice must be overridden this often.
_REFUSED = 0.4
# A reading is stuck once it has stood still this many times as long as it ever did, and a little.
_STUCK_TIMES, _STUCK_ROWS = 3, 5
# A log's digits may put an action this share of its range past a limit that it was at.
_ROUNDING = 1e-4
SHOWN = 5


class Alarm(NamedTuple):
    kind: str
    message: str
    rows: tuple[int, ...] = ()
    lines: tuple[int, ...] = ()


@dataclass
class Watcher:
    policy: Policy
    record: Dataset
    watch: Mapping[str, Any]
    """From `watch_for`, or empty."""
    in_use: Mask
    """The rows that the policy was to decide."""
    explored: Mask

    def __post_init__(self) -> None:
        self.log, self.rules = self.record.log, self.record.rules
        self.warnings: list[str] = []

    def alarms(self) -> list[Alarm]:
        checks = self._limits, self._blanks, self._stuck, self._unfamiliar, self._overrides
        return [
            alarm
            for check in (*checks, self._promises, self._effects, self._drift)
            for alarm in check()
        ]

    def _promises(self) -> Iterator[Alarm]:
        program, among = self.rules.program, self.in_use if self.in_use.any() else ~self.in_use
        if not program.promises:
            return
        observed = Observed(self.record, np.random.default_rng(0))
        for promise in program.promises:
            line, text = program.line(promise.span), program.source.excerpt(promise.span)
            if (values := measured(promise, observed, self.watch.get("params", {}))) is None:
                self.warnings.append(
                    f"`{text}` cannot be watched, since it hangs on what is unrecorded"
                )
            elif found := breach_of(promise, values, observed, among):
                value, low, high = map(number, found.figure)
                message = (
                    f"line {line}, `{text}`, is broken: over the latest {len(found.rows):,} rows, "
                    f"`{promise.measure.name}` is {value} (90% interval {low} to {high})"
                )
                yield Alarm("promise", message, lines=(line,))

    def _windows(self, among: Mask) -> Iterator[Ints]:
        """All of these rows, then the latest half, the latest quarter and so on."""
        rows = np.flatnonzero(among)
        rows = rows[recency(self.log)[rows].argsort(kind="stable")]
        while len(rows) >= FEWEST_ROWS:
            yield rows
            rows = rows[len(rows) // 2 :]

    def _numbers(self, rows: Ints) -> tuple[int, ...]:
        return tuple(np.sort(self.log.origin.rows[rows])[-SHOWN:].tolist())

    @cached_property
    def _familiar(self) -> Mask:
        return self.policy.is_near_log(self.log.states) | (self.policy.gate is None)

    def _limits(self) -> Iterator[Alarm]:
        log, decision, broken = self.log, self.record.decision, self.record.breaks_limit
        if parts := self.rules.schema.components:
            room = _ROUNDING * np.array([np.ptp(part.range) for part in parts])
            broken = (
                np.abs(log.actions.clip(decision.floor, decision.ceiling) - log.actions) > room
            ).any(axis=1)
        usual, habit = broken[~self.in_use], self.watch.get("broke_limits", 0)
        if usual.any() and habit and usual.mean() <= 2 * habit + 3 / len(usual):
            share = percent(float(usual.mean()))
            self.warnings.append(
                f"the usual practice breaks a limit in {share} of its rows, as before"
            )
            broken = broken & self.in_use
        if not len(rows := np.flatnonzero(broken)):
            return
        program = self.rules.program
        found = (
            limits_broken(program, log.exact_states[row], log.actions[row]) for row in rows[-200:]
        )
        limits = {program.line(limit.span): limit for each in found for limit in each}
        lines = tuple(sorted(limits))
        what = (
            f"the limit on {show_lines(program, [limits[x] for x in lines])}"
            if lines
            else "the action's range"
        )
        yield Alarm(
            "limit", f"{counted(len(rows), 'decision')} broke {what}", self._numbers(rows), lines
        )

    def _blanks(self) -> Iterator[Alarm]:
        for name, count in self.log.blanks.items():
            if count > max(_STUCK_ROWS, _BLANK * self.log.rows_read):
                yield Alarm("states", f"`{name}` has no reading in {counted(count, 'row')}")

    def _stuck(self) -> Iterator[Alarm]:
        log, trained_on = self.log, record_of(self.policy).get("summary", {}).get("transitions")
        # So many stretches may be longer than any in training, as a log this long would have some.
        most = _STUCK_ROWS * (1 + len(log) / (trained_on or len(log)))
        in_time = recency(log).argsort(kind="stable")
        orders = {"longest_runs": np.arange(len(log)), "longest_runs_in_time": in_time}
        for feature in moving(self.rules.schema):
            for key, order in orders.items():
                longest = self.watch.get(key, {}).get(feature.name, np.inf)
                starts, lengths = runs_of(log.states[order, feature.index])
                is_long = lengths > _STUCK_TIMES * longest + _STUCK_ROWS
                # Side by side, each unit may have stood still for a shorter time.
                is_longer = (lengths > longest + _STUCK_TIMES) & (2 * longest < self._episode_rows)
                if order is not in_time and is_longer.sum() > most:
                    is_long = is_longer
                if is_long.any():
                    times = f", {is_long.sum():,} times" if is_long.sum() > 1 else ""
                    message = (
                        f"`{feature.name}` stood still for up to {lengths.max():,} rows{times}, "
                        f"where at most {longest:,} were expected. A sensor may have failed"
                    )
                    yield Alarm("states", message, self._numbers(order[starts[is_long]]))
                    break

    @cached_property
    def _episode_rows(self) -> float:
        """In the training log. A reading that can last as long may be one that never changes."""
        design = self.watch.get("yardstick", {})
        rows = design.get("steps", 1) * design.get("episodes_per_unit", 1)
        return rows if rows > 1 else np.inf

    def _unfamiliar(self) -> Iterator[Alarm]:
        foreseen = self.watch.get("unfamiliar")
        expected = self.in_use * (_UNFORESEEN if foreseen is None else foreseen)
        for rows in self._windows(np.ones(len(self.log), bool)):
            share, usual = 1 - self._familiar[rows].mean(), expected[rows].mean()
            if share > usual + _UNFAMILIAR + 0.75 / np.sqrt(stretches(self.log, rows)):
                strange = rows[~self._familiar[rows]]
                message = (
                    f"{percent(share)} of the latest {len(rows):,} states are unlike any in the "
                    f"training log{self._strangest(strange)}"
                )
                yield Alarm("states", message, self._numbers(strange))
                return

    def _strangest(self, rows: Ints) -> str:
        if (gate := self.policy.gate) is None:
            return ""
        inputs, scaling = gate.scaling(self.log.states[rows]), gate.scaling
        outside = ((inputs < gate.low) | (inputs > gate.high)).mean(axis=0) > 0.25
        entries = set(np.r_[scaling.scaled, scaling.indicated][outside].tolist())
        names = [f"`{f.name}`" for f in moving(self.rules.schema) if f.index in entries]
        return f", above all in {listing(names, most=3)}" if names else ""

    def _overrides(self) -> Iterator[Alarm]:
        # Under a budget, what was advised hung on the other cases of that call.
        if self.rules.program.budgets:
            return
        decision, explained = self.record.decision, self.policy.explain(self.log.states)
        # Where nothing supports the policy, `--unsupported defer` asks people to decide.
        is_supported = (explained.support != "neither") | (self.policy.gate is None)
        asked = self.in_use & ~self.explored & is_supported & ~explained.defers
        against, drawn = ~followed(self.policy, self.record), np.zeros(len(asked))
        if not self.rules.space.is_numeric and self.policy.network:
            # Python may draw from the policy's chances, and take another action that often.
            drawn = 1 - self.policy.chances_given(self.log.states, decision).max(axis=1)
        # Rare advice that is mostly refused would not show among all the decisions.
        advice = advice_of(self.policy, self.record)
        tests = [(rows, _OVERRIDDEN) for rows in self._windows(asked)]
        for kind in np.unique(advice[asked]):
            tests += [(rows, _REFUSED) for rows in self._windows(asked & (advice == kind))]
        for rows, margin in tests:
            share = against[rows].mean()
            if share > drawn[rows].mean() + margin + 0.5 / np.sqrt(len(rows)):
                lines, total = (
                    Counter(decision.line[rows[against[rows]]].tolist()),
                    Counter(decision.line[rows].tolist()),
                )
                where = listing(
                    f"{count:,} of {total[line]:,} "
                    + (f"under line {line}" if line else "under no rule")
                    for line, count in lines.most_common(SHOWN)
                )
                message = (
                    f"the policy was overridden in {percent(share)} of its latest {len(rows):,} "
                    f"decisions{' of one kind' if margin == _REFUSED else ''}: {where}"
                )
                ruled = tuple(line for line, _ in lines.most_common() if line)
                yield Alarm("overrides", message, self._numbers(rows[against[rows]]), ruled)
                return

    def _effects(self) -> Iterator[Alarm]:
        """The lines that the training log bore out, and that this one contradicts."""
        summary = record_of(self.policy).get("summary", {})
        doubted = {e["line"] for e in summary.get("effects", ()) if e["status"] == "contradicted"}
        program = self.rules.program
        if program.practice and self.in_use.any():
            # It says how people decided, and a policy may look at anything.
            doubted.add(program.line(program.practice.span))
        if not (program.equations or program.dependences or program.directions):
            return
        if len(self.log) < FEWEST_ROWS:
            return
        latest = np.sort(recency(self.log).argsort(kind="stable")[-MOST_ROWS:])
        blueprint = Blueprint(
            Dataset(self.rules, self.log.take(latest, "older")), np.random.default_rng(0)
        )
        # Fitted afresh, a `param` would hide the very change that is looked for.
        params = self.watch.get("params", blueprint.params)
        checks = {each.line: each for each in blueprint.checks}
        checks |= {
            (c := check_equation(blueprint.observed, e, params)).line: c
            for e in program.equations
            if e.exact
        }
        for check in checks.values():
            if check.status == "contradicted" and check.line not in doubted:
                detail = check.detail.split(". ")[0].removesuffix(", and is added")
                message = f"line {check.line}, `{check.text}`, no longer holds: {detail}"
                yield Alarm("effect", message, check.rows, (check.line,))

    def _drift(self) -> Iterator[Alarm]:
        """What follows a decision, against what the run's world would have said."""
        laws = forecasts.from_json(self.watch["forecasts"]) if self.watch else []
        every, told = misses_of(laws, self.record, self.watch.get("params", {})), set()
        for law, misses, usual in zip(laws, every, self.watch.get("usual_misses", ()), strict=True):
            for rows in (
                self._windows(np.isfinite(misses) & self._familiar) if law.name not in told else ()
            ):
                mean, noise = misses[rows].mean(), 1 / np.sqrt(len(rows))
                wild = (np.abs(misses[rows]) > SURPRISE).mean()
                if abs(mean) > usual["drift"] + _DRIFT + 4 * noise:
                    how = f"{abs(mean):.1f} standard deviations {'above' if mean > 0 else 'below'}"
                elif wild > usual["surprises"] + _SURPRISES + 1.5 * noise:
                    how = f"often ({percent(wild)}) far from"
                else:
                    continue
                name = law.name if " " in law.name else f"`{law.name}`"
                message = f"in the latest {len(rows):,} rows, {name} is {how} its forecast"
                told.add(law.name)
                if law.name == REWARD and mean > 0:
                    self.warnings.append(message)
                else:
                    worst = rows[np.abs(misses[rows]).argsort(kind="stable")[-SHOWN:]]
                    yield Alarm("effect", message, self._numbers(worst))
                break
