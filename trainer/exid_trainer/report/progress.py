"""What `monitor` last said, as an expert reads it."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from exid_rules.core.errors import counted
from exid_trainer.pilots.plan import Status
from exid_trainer.report.curves import draw_narrowing
from exid_trainer.report.images import picture
from exid_trainer.report.outcome import Outcome


@dataclass(frozen=True)
class Progress:
    latest: Status

    @cached_property
    def status(self) -> Status:
        return self.latest.of_pilot or self.latest

    @property
    def later(self) -> "Progress | None":
        """The check of a later log, which stands beside a pilot's verdict."""
        return None if self.status is self.latest else Progress(replace(self.latest, pilot={}))

    @cached_property
    def outcome(self) -> Outcome | None:
        """None where the log had no arms to compare."""
        if self.status.recommendation is None:
            return None
        return Outcome(self.status.as_json() | {"supported": True})

    @property
    def comes_first(self) -> bool:
        """A trial or an alarm outranks the training log's verdict. Mere quiet does not."""
        return bool(self.outcome or self.status.alarms)

    @property
    def tone(self) -> str:
        return self.status.recommendation or ("stay" if self.status.alarms else "")

    @property
    def sign(self) -> str:
        return self.outcome.sign if self.outcome else "!" if self.status.alarms else "-"

    @property
    def heading(self) -> str:
        status = self.status
        if not self.outcome:
            return (
                f"{counted(len(status.alarms), 'alarm')} in use" if status.alarms else "No alarms"
            )
        if not status.stop:
            return "The pilot goes on"
        return f"The pilot is over: {self.outcome.heading.lower()}"

    @property
    def checked_at(self) -> str:
        when = datetime.fromisoformat(self.status.checked_at)
        return f"{when.day} {when:%b %Y, %H:%M} UTC"

    @cached_property
    def narrowing(self) -> str | None:
        status = self.status
        if len(points := [each for each in status.history if each["gain"] is not None]) < 2:
            return None
        about = status.unit, status.per, status.planned_units
        return picture((9, 2.6), lambda figure: draw_narrowing(figure, points, *about))
