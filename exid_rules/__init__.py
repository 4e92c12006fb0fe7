"""Compile an expert's rules, read logs and run policies. Nothing here needs torch.

The names in `__all__` are the public interface; docs/python.md describes them.
"""

from exid_rules.errors import ExidError
from exid_rules.evaluator import Decision
from exid_rules.language.diagnostics import Diagnostic, RulesError
from exid_rules.logs.log import Log
from exid_rules.logs.reading import read_log
from exid_rules.memory import Memory
from exid_rules.policy.explanation import Explanation
from exid_rules.policy.folder import Run, load_policy
from exid_rules.policy.policy import Policy
from exid_rules.ruleset import RuleSet, load, parse

__version__ = "0.1.0"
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
    "load",
    "load_policy",
    "parse",
    "read_log",
]
