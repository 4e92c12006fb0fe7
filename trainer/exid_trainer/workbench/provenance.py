"""What a figure came from, and whether the folder still holds that."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from exid_rules.authoring.rewrite.lines import Lines
from exid_rules.core.errors import ExidError
from exid_rules.runtime.folder import Run
from exid_rules.runtime.ruleset import RuleSet
from exid_rules.semantics.definitions import Definitions
from exid_rules.semantics.program import Program
from exid_rules.syntax import nodes as s
from exid_trainer.workbench.reading import switches_in, with_options
from exid_trainer.workbench.rule_file import RuleFile
from exid_trainer.workbench.workspace import Workspace

# No log is read differently, and no model is fitted differently, for a change to one of these.
ADVICE = s.Branch, s.Ban, s.Bound, s.Expect, s.Prove


def statements_in(text: str) -> list[str]:
    """All in a rule file that can change a result. Comments and claims cannot."""
    lines = Lines(text)
    kept = (each for each in lines.file.statements if not isinstance(each, s.Expect | s.Prove))
    return [*map(lines.said, kept), *switches_in(text)]


@lru_cache(64)
def meaning_of(text: str) -> str:
    return hashlib.sha256("\n".join(statements_in(text)).encode()).hexdigest()


def advice_in(text: str) -> list[str]:
    lines = Lines(text)
    return [lines.said(each) for each in (*lines.of(s.Param), *lines.of(s.Branch))]


def _said_with_names(lines: Lines, nodes: list[s.Node]) -> tuple[str, ...]:
    """These statements, and those that define the names which they read."""
    definitions = Definitions(lines.file)
    reached = definitions.reached(*nodes, through_variables=True)
    behind = (line for key, line in definitions.lines.items() if key in reached)
    return tuple(map(lines.said, dict.fromkeys([*nodes, *behind])))


def world_of(program: Program) -> tuple[object, ...]:
    """All that the reading of a log and the model of it depend on."""
    own = *ADVICE, s.Let, s.Param, s.Table
    lines = Lines(program.source.text, program.syntax)
    rest = [each for each in lines.file.statements if not isinstance(each, own)]
    return program.schema, _said_with_names(lines, rest), switches_in(lines.text)


def goal_and_log_of(run: Run) -> object:
    """The same for two runs whose gains are amounts of one thing, counted on one log."""
    lines = Lines(as_a_file(run, run.rules))
    goal = [*lines.of(s.Reward), *filter(None, [lines.role("reward")])]
    logs = tuple(seen["sha256"] for seen in run.record.get("logs", ()))
    return _said_with_names(lines, goal), logs


def as_a_file(run: Run, rules: RuleSet) -> str:
    """With lines for any flags that the run's log was read with."""
    options = logs[0]["options"] if (logs := run.record.get("logs")) else {}
    return _with_options(rules.program.source.text, tuple(options.items()))


@lru_cache(64)
def _with_options(text: str, options: tuple[tuple[str, Any], ...]) -> str:
    return with_options(Lines(text), dict(options)).text


def is_unchanged(workspace: Workspace, seen: Mapping[str, Any]) -> bool:
    """Of a log that a run lists."""
    try:
        return workspace.digest(*map(workspace.log_of, seen["files"])) == seen["sha256"]
    except ExidError:
        return False


def outdated(workspace: Workspace, run: Run) -> list[str]:
    """Each way in which the folder has moved on since the run. Adopting its rules is none."""
    changes, name = [], workspace.rules
    own = {meaning_of(as_a_file(run, each)) for each in (run.rules, run.readable) if each}
    if name and meaning_of(RuleFile(workspace, name).read()) not in own:
        is_same = name == run.record.get("rules_name")
        changes.append(f"{name} has changed" if is_same else f"the rule file is now {name}")
    logs, log = run.record.get("logs", ()), workspace.log
    for seen in logs[:1]:
        if not (log and workspace.digest(log) == seen["sha256"]):
            is_same = seen["files"] == [log]
            changes.append(f"{log} has changed" if is_same else f"the log is now {log or 'gone'}")
    later = (seen["files"][0] for seen in logs[1:] if not is_unchanged(workspace, seen))
    return changes + [f"{file} has changed" for file in later]
