"""Compile an expert's rules, read logs and run policies. Nothing here needs torch.

The names in `__all__` are the public interface; docs/python.md describes them. Each is imported
when it is first used, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from exid_rules.core.version import __version__ as __version__

if TYPE_CHECKING:
    from exid_rules.backends.evaluator import Decision
    from exid_rules.core.errors import ExidError
    from exid_rules.exports.card import card_page
    from exid_rules.exports.lookup import lookup_table
    from exid_rules.exports.sql import sql_case
    from exid_rules.logs.log import Log
    from exid_rules.logs.reader import read_log
    from exid_rules.runtime.explanation import Explanation
    from exid_rules.runtime.folder import Run, load_policy
    from exid_rules.runtime.memory import Memory
    from exid_rules.runtime.policy import Policy
    from exid_rules.runtime.ruleset import RuleSet, load, parse
    from exid_rules.syntax.diagnostics import Diagnostic, RulesError
    from exid_rules.tables.answers import act_on

__all__ = [
    "Decision",
    "Diagnostic",
    "ExidError",
    "Explanation",
    "Log",
    "Memory",
    "Policy",
    "RuleSet",
    "RulesError",
    "Run",
    "act_on",
    "card_page",
    "load",
    "load_policy",
    "lookup_table",
    "parse",
    "read_log",
    "sql_case",
]
_HOMES = {
    "ExidError": "core.errors",
    "Decision": "backends.evaluator",
    "Diagnostic": "syntax.diagnostics",
    "RulesError": "syntax.diagnostics",
    "Log": "logs.log",
    "read_log": "logs.reader",
    "Memory": "runtime.memory",
    "Explanation": "runtime.explanation",
    "Run": "runtime.folder",
    "load_policy": "runtime.folder",
    "Policy": "runtime.policy",
    "RuleSet": "runtime.ruleset",
    "act_on": "tables.answers",
    "card_page": "exports.card",
    "lookup_table": "exports.lookup",
    "sql_case": "exports.sql",
    "load": "runtime.ruleset",
    "parse": "runtime.ruleset",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
