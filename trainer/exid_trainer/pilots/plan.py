"""A pilot's plan and its latest progress, as the run folder keeps them."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from exid_rules.core.errors import ExidError, counted, first_line, percent
from exid_rules.core.files import PathLike, naming, read_bytes, replace_file
from exid_rules.core.privacy import without_cells
from exid_rules.runtime.destination import BEGUN, PLAN, PROGRESS
from exid_trainer.evaluation.wording import number
from exid_trainer.pilots.design import Design

DEFAULT_SHARE, FORMAT_VERSION = 0.3, 2
_MOST_BYTES = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Plan:
    """docs/pilots.md describes each field."""

    sentence: str = ""
    affordable: bool
    obstacle: str | None
    unit: str
    units: int
    differing: float = 1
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
        compared = f"the {percent(self.differing)} of {self.unit}s in which the arms can differ"
        return [
            ("Gain sought", f"{number(self.gain)} per {self.per}, {source(self.gain_from)}"),
            ("Worst cost", f"{number(self.worst_cost)} in all, {source(self.cost_from)}"),
            ("Arms", arms),
            *([("Compared", compared)] if self.differing < 1 else []),
        ]

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """In the run's folder, where `act --pilot` and `monitor` look for it."""
        if overwrite:
            with naming(folder):
                for name in BEGUN, PROGRESS:
                    Path(folder, name).unlink(missing_ok=True)
        check_not_begun(folder)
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
    differing_units: int | None = None
    planned_units: int | None = None
    cost: float | None = None
    worst_cost: float | None = None
    log: str = ""
    transitions: int = 0
    checked_at: str = field(default_factory=_now, compare=False)
    warnings: Sequence[str] = ()
    history: Sequence[Mapping[str, Any]] = ()
    pilot: Mapping[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def of_pilot(self) -> "Status | None":
        """The latest check that had arms to compare: this one, or one before it."""
        return self if self.verdict else Status(**self.pilot) if self.pilot else None

    def objections(self) -> list[str]:
        """To the policy's deciding any more."""
        if (pilot := self.of_pilot) and pilot.recommendation == "stay":
            return [f"the last check of {pilot.log} said not to go on. {pilot.sentence}"]
        return []

    def save(self, folder: PathLike) -> None:
        """In the run's folder, where the report and the workbench look for it.

        The check of a later log keeps the pilot's verdict beside its own.
        """
        earlier = None if self.verdict else load_status(folder)
        kept = {"pilot": earlier.of_pilot.as_json()} if earlier and earlier.of_pilot else {}
        _write(Path(folder) / PROGRESS, self.as_json() | kept)


def mark_begun(folder: PathLike) -> None:
    """A run may be served from a folder that cannot be written, where nobody can plan either."""
    with suppress(OSError):
        if Path(folder, PLAN).is_file() and not Path(folder, BEGUN).exists():
            Path(folder, BEGUN).touch()


def has_begun(folder: PathLike) -> bool:
    return Path(folder, BEGUN).exists() or bool((s := load_status(folder)) and s.of_pilot)


def check_not_begun(folder: PathLike) -> None:
    if has_begun(folder):
        raise ExidError(
            f"{folder}: its pilot is under way, and a plan made after a look is not reliable. To "
            "give it up and plan another, with a new record, add `--overwrite`"
        )


KeptT = TypeVar("KeptT", Plan, Status)


def _write(path: Path, record: Mapping[str, Any]) -> None:
    stored = {"format_version": FORMAT_VERSION} | without_cells(record)
    replace_file(path, json.dumps(stored, indent=1, allow_nan=False).encode() + b"\n")


def _read(path: Path, kind: type[KeptT], check: Callable[[KeptT], object]) -> KeptT | None:
    if not path.is_file():
        return None
    data = read_bytes(path, _MOST_BYTES)
    try:
        # Format 1 has no number, and lacks only fields that have defaults.
        if (version := (fields := json.loads(data)).pop("format_version", 1)) > FORMAT_VERSION:
            raise ValueError(f"or else its format, {version}, needs a newer exid-rules")
        found = kind(**fields)
        for name, hint in get_type_hints(kind).items():
            if not _fits(getattr(found, name), hint):
                raise ValueError(f"`{name}` has a value of the wrong kind")
        check(found)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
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
        if status.pilot:
            check(Status(**status.pilot))

    return _read(Path(folder) / PROGRESS, Status, check)
