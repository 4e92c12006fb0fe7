"""A run's pilot in the workbench's folder: what `pilot`, `act --pilot` and `monitor` would do."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from exid_rules.core.errors import ExidError, listing
from exid_rules.core.files import naming
from exid_rules.logs.formats.source import Source
from exid_rules.logs.log import Log, LogOptions
from exid_rules.logs.parse.join import gathered
from exid_rules.logs.parse.roles import request_for
from exid_rules.logs.reader import read_log
from exid_rules.runtime.destination import MANIFEST, PLAN, PROGRESS
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.pilots.arms import assigned
from exid_trainer.pilots.plan import Plan, Status, has_begun, load_plan, load_status, mark_begun
from exid_trainer.report.briefing import Briefing
from exid_trainer.workbench.decisions import Decisions
from exid_trainer.workbench.provenance import outdated
from exid_trainer.workbench.reading import options_for, recorded_options
from exid_trainer.workbench.todays_cases import Cases, options_for_later
from exid_trainer.workbench.workspace import PILOTS, StoredRun, run_label, run_stem


class _Checked(BaseModel):
    """What the pilot's verdict came from."""

    log: str
    digests: dict[str, str]
    options: dict[str, Any]


@dataclass(frozen=True)
class Pilot(StoredRun):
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
        return f"{PILOTS}/{run_stem(self.name)}-record.csv"

    @property
    def decisions(self) -> str:
        """The key of the latest that were handed out."""
        return f"{run_stem(self.name)}-pilot"

    @property
    def has_record(self) -> bool:
        return self.workspace.path(self.record).is_file()

    @property
    def has_begun(self) -> bool:
        return self.has_record or has_begun(self.folder)

    @property
    def stamps(self) -> tuple[object, ...]:
        """What changes when the pilot is planned, recorded or checked, from whichever tab."""
        own = (f"{self.name}/{file}" for file in (MANIFEST, PLAN, PROGRESS))
        return self.workspace.stamps(self.record, self._checked, *own, *self.workspace.logs())

    def _inputs(self, log: str) -> _Checked:
        others = (name for name in self.workspace.logs() if name not in self.trained_on)
        names = [self.record, *others] if self.has_record else [n for n in others if n == log]
        digests = {name: self.workspace.digest(name) for name in names}
        options = options_for_later(self.workspace, self.run)
        return _Checked(log=log, digests=digests, options=options)

    @property
    def _checked(self) -> str:
        return f"{PILOTS}/{run_stem(self.name)}-checked.json"

    @property
    def is_unchecked(self) -> bool:
        """Whether the record or a later log is not as it was when it was last checked."""
        if (last := self.workspace.record(self._checked, _Checked)) and self.status:
            return last != self._inputs(last.log)
        return self.has_record

    def check_again(self) -> None:
        last = self.workspace.record(self._checked, _Checked)
        later = [last.log] if last and last.log != self.record else []
        if self.has_record:
            self.check(self.record)
        for name in (
            each for each in later if each in self.workspace.logs() or not self.has_record
        ):
            self.check(name)

    def caution(self) -> str | None:
        """Unless the latest verdict is to switch."""
        brief = self.briefing() if "data" in self.run.record else None
        outcome = brief and ((brief.progress and brief.progress.outcome) or brief.outcome)
        if not outcome:
            return "This policy has not been compared with today's practice."
        is_advised = outcome.recommendation == "switch"
        return (
            None
            if is_advised
            else f"The recommendation is not to switch: {outcome.heading.lower()}."
        )

    def warning(self) -> str | None:
        """If the run's figures are out of date."""
        changes = outdated(self.workspace, self.run)
        said = [f"since this run, {listing(changes)}"] if changes else []
        if self.status and self.is_unchecked:
            said.append("the pilot's record, or a later log, has not been checked as it is now")
        return f"Out of date: {'; '.join(said)}." if said else None

    def _read(self, names: list[str], rules: RuleSet, options: Mapping[str, Any]) -> Log:
        # A `reward` line takes the place of the column that an earlier run was told of.
        goal = dict.fromkeys(["reward", "cost"]) if rules.program.reward else {}
        return read_log([*map(self.workspace.path, names)], rules, **{**options, **goal})

    def training_logs(self, rules: RuleSet | None = None) -> list[Log]:
        """As the run read them, or else as other rules say."""
        workspace, logs = self.workspace, self.run.record.get("logs")
        if not logs:
            raise ExidError("this run was compiled from rules alone. Train one on a log first")

        def read(seen: Mapping[str, Any]) -> Log:
            options = recorded_options(workspace, seen)
            if rules and seen is logs[0]:
                options = options_for(workspace, rules.program.source.text)
            names = [*map(workspace.log_of, seen["files"])]
            return self._read(names, rules or self.run.rules, asdict(options))

        return [*map(read, logs)]

    def later_log(self, name: str, rules: RuleSet) -> Log:
        """Rows that are not filled in yet are left out. The record comes with any log in the
        folder that holds its results, and the other way round."""
        options = options_for_later(self.workspace, self.run)
        options["drop_missing"] = True
        options |= dict.fromkeys(["reward", "cost"]) if rules.program.reward else {}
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

    def make_plan(self, share: float, gain: float | None, max_cost: float | None) -> None:
        from exid_trainer.pilots.power import plan_pilot

        usual = self.training_logs()[0]
        plan_pilot(self.run, usual, share=share, gain=gain, max_cost=max_cost).save(self.folder)

    def columns_needed(self, plan: Plan) -> list[str]:
        """In a file of new cases."""
        schema, given = self.run.rules.schema, options_for_later(self.workspace, self.run)
        options = LogOptions(**given).under(self.run.rules.program)
        episode, step = options.episode or schema.episode, options.step
        if plan.unit == "episode":
            episode = episode or "episode"
        elif plan.unit == "block" and not schema.time_columns:
            step = step or "step"
        named = [schema.group, episode, step, *schema.time_columns]
        return [*dict.fromkeys(filter(None, named + [each.column for each in schema.recorded]))]

    def decide(self, path: Path) -> Decisions:
        """Adds to the record. Other columns, such as a name, are kept."""
        if (plan := self.plan) is None:
            raise ExidError("plan the pilot first")
        cases = Cases(self.workspace, self.run, path)
        cases.warnings += status.objections() if (status := self.status) else []
        with naming(PILOTS):
            (record := self.workspace.path(self.record)).parent.mkdir(exist_ok=True)
        how = cases.options, plan.share, record, 0, plan
        columns = assigned(
            self.run, cases.source, *how, warn=cases.warnings.extend, keep=cases.keep
        )
        mark_begun(self.folder)
        return cases.listed(columns, self.name, f"the pilot of {run_label(self.name)}")

    def check(self, name: str) -> None:
        from exid_trainer.pilots.monitor import monitor

        # Taken first, so that a save which comes during the check does not pass for checked.
        inputs, log = self._inputs(name), self.later_log(name, self.run.rules)
        monitor(self.run, log, plan=self.plan).save(self.folder)
        self.workspace.keep(self._checked, inputs)
