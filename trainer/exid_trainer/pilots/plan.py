"""A pilot's plan and its latest progress, as the run folder keeps them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from exid_rules.core.errors import ExidError, counted, first_line
from exid_rules.core.files import PathLike, read_bytes, replace_file
from exid_rules.core.privacy import without_cells
from exid_rules.runtime.destination import PLAN, PROGRESS
from exid_trainer.evaluation.wording import number
from exid_trainer.pilots.design import Design

DEFAULT_SHARE = 0.3
_MOST_BYTES = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Plan:
    """docs/pilots.md describes each field."""

    sentence: str = ""
    affordable: bool
    obstacle: str | None
    unit: str
    units: int
    episodes: int
    weeks: float | None
    share: float
    gain: float
    per: str
    gain_from: str = "given"
    worst_cost: float
    cost_from: str
    power: float
    run: str = ""
    warnings: Sequence[str] = ()
    yardstick: Mapping[str, Any]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def terms(self) -> list[tuple[str, str]]:
        """Each with its heading, as the command and the report list them."""

        def source(text: str) -> str:
            return "as given" if text == "given" else f"from {text}"

        arms = f"drawn for each {self.unit}"
        if washout := self.yardstick["washout"]:
            arms += f", whose first {counted(washout, 'step')} are left to carry-over"
        return [
            ("Gain sought", f"{number(self.gain)} per {self.per}, {source(self.gain_from)}"),
            ("Worst cost", f"{number(self.worst_cost)} in all, {source(self.cost_from)}"),
            ("Arms", arms),
        ]

    def save(self, folder: PathLike) -> None:
        """In the run's folder, where `act --pilot` and `monitor` look for it."""
        _write(Path(folder) / PLAN, self.as_json())


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass(frozen=True, kw_only=True)
class Status:
    """docs/pilots.md describes each field."""

    sentence: str = ""
    alarms: Sequence[Mapping[str, Any]] = ()
    verdict: str | None = None
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    per: str = "episode"
    recommendation: str | None = None
    stop: bool = False
    unit: str = "episode"
    units: int = 0
    policy_units: int = 0
    planned_units: int | None = None
    cost: float | None = None
    worst_cost: float | None = None
    log: str = ""
    transitions: int = 0
    checked_at: str = field(default_factory=_now, compare=False)
    warnings: Sequence[str] = ()
    history: Sequence[Mapping[str, Any]] = ()

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def objections(self) -> list[str]:
        """To the policy's deciding any more."""
        said = f"the last check of {self.log} said not to go on. {self.sentence}"
        return [said] * (self.recommendation == "stay")

    def save(self, folder: PathLike) -> None:
        """In the run's folder, where the report and the workbench look for it."""
        _write(Path(folder) / PROGRESS, self.as_json())


KeptT = TypeVar("KeptT", Plan, Status)


def _write(path: Path, record: Mapping[str, Any]) -> None:
    replace_file(
        path, json.dumps(without_cells(record), indent=1, allow_nan=False).encode() + b"\n"
    )


def _read(path: Path, kind: type[KeptT], check: Callable[[KeptT], object]) -> KeptT | None:
    if not path.is_file():
        return None
    data = read_bytes(path, _MOST_BYTES)
    try:
        found = kind(**json.loads(data))
        for name, hint in get_type_hints(kind).items():
            if not _fits(getattr(found, name), hint):
                raise ValueError(f"`{name}` has a value of the wrong kind")
        check(found)
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        cause = first_line(error)
        raise ExidError(
            f"{path}: the file is damaged ({cause}). Restore it, or delete it"
        ) from None
    return found


def _fits(value: Any, hint: Any) -> bool:
    if get_origin(hint) is Sequence:
        return isinstance(value, list | tuple) and all(_fits(v, *get_args(hint)) for v in value)
    if get_origin(hint) is Mapping:
        return isinstance(value, dict)
    return isinstance(value, hint) or (type(value) is int and isinstance(0.0, hint))


def load_plan(folder: PathLike) -> Plan | None:
    """What `pilot` or `Plan.save` left in a run's folder, if anything."""

    def check(plan: Plan) -> None:
        Design(**plan.yardstick)
        if not min(plan.units, plan.share, plan.gain, plan.worst_cost) > 0:
            raise ValueError("a size, a gain or a cost is not above 0")

    return _read(Path(folder) / PLAN, Plan, check)


def load_status(folder: PathLike) -> Status | None:
    """What `monitor` or `Status.save` last left in a run's folder, if anything."""

    def check(status: Status) -> None:
        datetime.fromisoformat(status.checked_at)
        if status.recommendation not in {None, "switch", "pilot", "stay"}:
            raise ValueError("`recommendation` is none of ours")

    return _read(Path(folder) / PROGRESS, Status, check)
