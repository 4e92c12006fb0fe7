"""The settings of a run: those that all learners share, and a section for each learner's own.

To users they are one flat list, `DECLARED`, from which come the flags, the keywords, a grid's keys
and the manifest's entries.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from exid_rules.core.errors import ExidError, closest, listing
from exid_rules.semantics.schema import Schema
from exid_trainer.config import learner_settings as own
from exid_trainer.config.fields import (
    AT_LEAST_0,
    BATCH,
    COUNT,
    SHARE,
    WIDTH,
    Derived,
    Setting,
    setting,
)
from exid_trainer.config.methods import DEFAULT_METHOD, method_named

PRESETS = ("default", "paper")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Made by `resolve_settings`, which checks the values and works out the derived ones."""

    gamma: float = setting(
        0.99,
        "Discount; a `discount` line changes the default.",
        (0, 0.99999),
        other_flags=("--discount",),
    )
    holdout: float = setting(0.0, "Share of the episodes kept back for the estimate.", (0, 0.9))
    estimate: bool = setting(True, "Estimate the policy's value from the log.")
    fallback: bool = setting(False, "+D: the rules act in covered states unlike any in the log.")
    steps: int = setting(10_000, "Gradient steps.", COUNT, paper=18_000)
    batch_size: int = setting(128, "Transitions in each step.", BATCH, paper=32)
    hidden: tuple[int, ...] = setting((64, 64), "Hidden layers' widths.", WIDTH, paper=(256,) * 3)
    activation: str = setting("relu", "Of the hidden layers.", ("relu", "selu"), paper="selu")
    learning_rate: float = setting(1e-3, "Adam's rate.", SHARE, paper=1e-4, other_flags=("--lr",))
    decay: bool = setting(True, "Lower the rate to 0 along a cosine.", paper=False)
    standardise: bool = setting(True, "Scale numbers and one-hot categories.", paper=False)
    temperature: float = setting(
        0.1, "Actions within about this much of the best Q share its chance.", AT_LEAST_0, paper=0.0
    )
    device: str = setting("cpu", "A torch device, such as cuda.")
    threads: int = setting(1, "CPU threads. Small networks are fastest on one.", (1, 1024))

    critic: own.CriticSettings = field(metadata={"title": "Methods with a critic"})
    cql: own.CQLSettings = field(metadata={"title": "cql, cql-se and exid"})
    exid: own.ExIDSettings = field(metadata={"title": "exid"})
    synthetic: own.SyntheticSettings = field(metadata={"title": "exid, beyond the log"})
    teacher: own.TeacherSettings = field(metadata={"title": "The teacher"})
    cql_se: own.CQLWithRulesSettings = field(metadata={"title": "cql-se"})
    bcq: own.BCQSettings = field(metadata={"title": "bcq"})
    multihead: own.HeadSettings = field(metadata={"title": "qrdqn and rem"})
    kl: own.KLSettings = field(metadata={"title": "kl"})
    lspi: own.LSPISettings = field(metadata={"title": "lspi"})
    model: own.ModelSettings = field(metadata={"title": "auto and model"})

    def flat(self) -> dict[str, Any]:
        """Every value by its name, as `resolve_settings` takes them."""
        owners = self, *(getattr(self, name) for name in _PARTS)
        return {name: getattr(each, name) for each in owners for name in declared_in(type(each))}


def declared_in(kind: type) -> dict[str, Setting]:
    return {f.name: f.metadata["setting"] for f in fields(kind) if "setting" in f.metadata}


_PARTS: dict[str, Any] = {f.name: f for f in fields(Settings) if "title" in f.metadata}
# By title, for the help and the manual.
SECTIONS = {"Every method": declared_in(Settings)} | {
    part.metadata["title"]: declared_in(part.type) for part in _PARTS.values()
}
DECLARED = {name: each for part in SECTIONS.values() for name, each in part.items()}


def resolve_settings(
    preset: str, schema: Schema | None, given: Mapping[str, Any], method: str = DEFAULT_METHOD
) -> Settings:
    """What is given, over the rules' discount and the method's temperature, over the preset."""
    values = _defaults(preset, schema, method)
    for name, value in given.items():
        if name in DECLARED:
            if not (value is None and isinstance(DECLARED[name].default, Derived)):
                values[name] = DECLARED[name].checked(name, value)
        else:
            meant = closest(name, DECLARED)
            raise ExidError(
                f"there is no setting `{name}`" + (f". Did you mean `{meant}`?" if meant else "")
            )
    values |= {name: v.value(values) for name, v in values.items() if isinstance(v, Derived)}

    def chosen(kind: type) -> dict[str, Any]:
        return {name: values[name] for name in declared_in(kind)}

    sections = {name: part.type(**chosen(part.type)) for name, part in _PARTS.items()}
    return Settings(**chosen(Settings), **sections)


def _defaults(preset: str, schema: Schema | None, method: str) -> dict[str, Any]:
    if preset not in PRESETS:
        raise ExidError(f"there is no preset {preset!r}. The choices are {listing(PRESETS)}")
    values, is_numeric = {}, bool(schema and schema.components)
    for name, each in DECLARED.items():
        special = each.paper if preset == "paper" else each.numeric if is_numeric else None
        values[name] = each.default if special is None else special
    if schema and schema.discount is not None:
        values["gamma"] = DECLARED["gamma"].checked("gamma", schema.discount)
    if (temperature := method_named(method).temperature) is not None:
        values["temperature"] = float(temperature)
    return values
