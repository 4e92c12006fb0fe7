"""A run's pilot in the workbench's folder: what `pilot`, `act --pilot` and `monitor` would do."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from exid_rules.core.errors import ExidError
from exid_rules.core.files import naming
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import Log, LogOptions
from exid_rules.logs.parse.join import gathered
from exid_rules.logs.parse.roles import request_for
from exid_rules.logs.reader import read_log
from exid_rules.runtime.destination import PROGRESS
from exid_rules.runtime.folder import Run, remembered_options
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.schema import fold
from exid_trainer.pilots.arms import assigned
from exid_trainer.pilots.plan import Plan, Status, has_begun, load_plan, load_status, mark_begun
from exid_trainer.pilots.record import Record
from exid_trainer.report.briefing import Briefing
from exid_trainer.workbench.workspace import PILOTS, RUNS, ReadOptions, Workspace, stamp

_BOOKKEEPING = "chance", "explored", "action_chance", "run", "recorded_at"


@dataclass(frozen=True)
class Pilot:
    workspace: Workspace
    name: str
    """The run's."""

    @cached_property
    def run(self) -> Run:
        return self.workspace.run(self.name)

    @property
    def folder(self) -> Path:
        """Opening the run has shown that none of its files leads outside."""
        assert self.run
        return self.workspace.path(self.name)

    @property
    def plan(self) -> Plan | None:
        return load_plan(self.folder)

    @property
    def status(self) -> Status | None:
        return load_status(self.folder)

    def briefing(self) -> Briefing:
        return Briefing.of(self.run, None, self.plan, self.status, self.folder.name)

    @property
    def trained_on(self) -> list[str]:
        return [name for seen in self.run.record.get("logs", ()) for name in seen["files"]]

    @property
    def record(self) -> str:
        return f"{PILOTS}/{self.name.removeprefix(f'{RUNS}/')}-record.csv"

    @property
    def has_record(self) -> bool:
        return self.workspace.path(self.record).is_file()

    @property
    def has_begun(self) -> bool:
        return self.has_record or has_begun(self.folder)

    @property
    def stamps(self) -> list[object]:
        """What changes when the record is saved, or checked from another tab."""
        paths = self.workspace.path(self.record), self.folder / PROGRESS
        return [path.exists() and stamp(path) for path in paths]

    @property
    def is_record_unchecked(self) -> bool:
        if not self.has_record or not (progress := self.folder / PROGRESS).exists():
            return self.has_record
        return stamp(self.workspace.path(self.record))[-1] > stamp(progress)[-1]

    def _read(self, names: list[str], rules: RuleSet, options: Mapping[str, Any]) -> Log:
        return read_log([*map(self.workspace.path, names)], rules, **options)

    def training_logs(self, rules: RuleSet) -> list[Log]:
        workspace, logs = self.workspace, self.run.record.get("logs")
        if not logs:
            raise ExidError("this run was compiled from rules alone. Train one on a log first")
        options = (asdict(workspace.options(rules.program, ReadOptions.of(seen))) for seen in logs)
        return [
            self._read([*map(workspace.log_of, seen["files"])], rules, how)
            for seen, how in zip(logs, options, strict=True)
        ]

    def later_log(self, name: str, rules: RuleSet) -> Log:
        """Rows that are not filled in yet are left out. The record comes with any log in the
        folder that holds its results, and the other way round."""
        options = remembered_options(self.run, {"drop_missing": True, "dates": self._dates})
        request = request_for(rules.program, LogOptions(**options).under(rules.program), "table")
        files = [self.record]
        for other in self.workspace.logs() if self.has_record else ():
            with suppress(ExidError):
                pair = [Source.of(self.workspace.path(each)) for each in (self.record, other)]
                if rules.schema.has_events:
                    is_own = name in {other, self.record}
                else:
                    is_own = not gathered(pair, request)[1:]
                files += [other] if is_own and other not in self.trained_on else []
        return self._read(files if name in files else [name], rules, options)

    @property
    def _dates(self) -> str | None:
        return self.workspace.choices.reading.dates

    def make_plan(self, share: float, gain: float | None, max_cost: float | None) -> None:
        from exid_trainer.pilots.power import plan_pilot

        usual = self.training_logs(self.run.rules)[0]
        plan_pilot(self.run, usual, share=share, gain=gain, max_cost=max_cost).save(self.folder)

    @property
    def _options(self) -> LogOptions:
        return LogOptions(**remembered_options(self.run, {"dates": self._dates})).under(
            self.run.rules.program
        )

    def columns_needed(self, plan: Plan) -> list[str]:
        """In a file of new cases."""
        schema, options = self.run.rules.schema, self._options
        episode, step = options.episode or schema.episode, options.step
        if plan.unit == "episode":
            episode = episode or "episode"
        elif plan.unit == "block" and not schema.time_columns:
            step = step or "step"
        named = [schema.group, episode, step, *schema.time_columns]
        return [*dict.fromkeys(filter(None, named + [each.column for each in schema.recorded]))]

    def decide(self, states: Path) -> list[str]:
        """Adds to the record, and returns warnings. Other columns, such as a name, are kept."""
        if (plan := self.plan) is None:
            raise ExidError("plan the pilot first")
        warnings = status.objections() if (status := self.status) else []
        with naming(PILOTS):
            (record := self.workspace.path(self.record)).parent.mkdir(exist_ok=True)
        source, keep = Source.of(states), list[str]()
        if not source.holds_arrays:
            table = source.table(self.columns_needed(plan))
            names = [*map(fold, table.header)]
            plain = (at for at in range(len(names)) if table.is_plain(at) and names[at])
            keep = [table.header[at] for at in plain if names.count(names[at]) == 1]
        how = self._options, plan.share, record, 0, plan
        assigned(self.run, states, *how, warn=warnings.extend, keep=keep)
        mark_begun(self.folder)
        return warnings

    def latest_decisions(self) -> dict[str, list[str]]:
        """The columns of the rows that were added last, without the record's own bookkeeping."""
        record = Record(self.workspace.path(self.record), self.run.rules.program, self._options)
        rows = [entry.cells for call in record.ledger.calls[-1:] for entry in call]
        return {
            name: ["" if row[name] is None else str(row[name]) for row in rows]
            for name in (rows[0] if rows else ())
            if name not in _BOOKKEEPING
        }

    def check(self, name: str) -> None:
        from exid_trainer.pilots.monitor import monitor

        seen = None
        # A save that comes during the check must not pass for checked.
        while seen != (seen := stamp(self.workspace.path(name))):
            monitor(self.run, self.later_log(name, self.run.rules), plan=self.plan).save(
                self.folder
            )
