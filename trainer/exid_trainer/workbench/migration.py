"""Brings a folder of an earlier format up to date, once, as it is opened."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from exid_rules.authoring.init.draft import CASES
from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError
from exid_rules.logs.log import LogOptions
from exid_rules.syntax import nodes as s
from exid_trainer.workbench.column_roles import ROLES, assigned, roles_in
from exid_trainer.workbench.drafting import proposed, rule_file_for
from exid_trainer.workbench.log_files import surveyed
from exid_trainer.workbench.reading import SPELLINGS, with_options
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.workspace import CHOICES, FORMAT_VERSION, HISTORY, Choices, Workspace

_HOW = "brought up to date"


class _Stored(BaseModel):
    """Format 1 has no number. It kept the roles and the ways of reading outside the rule file."""

    map: list[str] = []
    case: dict[str, str] = {}
    roles: dict[str, str] = {}
    reading: dict[str, str | bool | None] = {}
    rows_are_apart: bool = False


class _Format(BaseModel):
    format_version: int = 1


def migrate(workspace: Workspace) -> None:
    """The choices are written last, so one that is cut short is just done again."""
    stored = workspace.record(CHOICES, _Format)
    version = stored.format_version if stored else FORMAT_VERSION
    if version > FORMAT_VERSION:
        raise ExidError(
            f"{workspace.path(CHOICES)}: the folder has format {version}, and this exid-rules "
            f"reads up to {FORMAT_VERSION}. Upgrade exid-rules"
        )
    if version == FORMAT_VERSION or (old := workspace.record(CHOICES, _Stored)) is None:
        return
    workspace.write(
        f"{HISTORY}/workbench-format-1.json", workspace.path(CHOICES).read_text("utf-8")
    )
    log = workspace.log or next(iter(workspace.logs()), None)
    rules = workspace.rules or next(iter(workspace.rule_files()), None)
    options: dict[str, Any] = old.reading | {"bad_rows": old.reading.get("skip_bad_rows")}
    for name in workspace.rule_files():
        if (unsaved := RuleFile(workspace, f"{name}.unsaved")).exists():
            RuleFile(workspace, name).history.keep(unsaved.read(), "typed, and never saved")
            workspace.path(unsaved.name).unlink()
    if rules:
        RuleFile(workspace, rules).edit(lambda lines: with_options(lines, options), _HOW)
    elif log and (old.roles or old.reading):
        with suppress(ExidError):
            text = _drafted(workspace.path(log), old, options).text
            workspace.write(rules := rule_file_for(log), text)
    workspace.keep(CHOICES, Choices(log=log, rules=rules, map=old.map, case=old.case))


def _drafted(path: Path, old: _Stored, options: dict[str, Any]) -> Lines:
    """Roles that had been chosen, and not yet drafted."""
    spelling: dict[str, Any] = {key: options.get(key) for key in (*SPELLINGS, "dates", "timezone")}
    lines = proposed(path, survey := surveyed(path, LogOptions(**spelling)), old.roles)
    for column, role in old.roles.items():
        is_there = survey and column in survey.columns and role in ROLES
        if survey and is_there and roles_in(lines, [column])[column] != role:
            with suppress(ExidError):
                lines = assigned(survey, lines, column, role)
    lines = lines.put(CASES) if old.rows_are_apart and not lines.of(s.Ends) else lines
    return with_options(lines, options)
