"""Finds a method's learner."""

from importlib import import_module

from exid_rules.core.errors import ExidError, listing
from exid_rules.runtime.ruleset import RuleSet
from exid_trainer.config.methods import METHODS, method_named
from exid_trainer.learners.base import Learner


def learner_for(method: str, rules: RuleSet) -> type[Learner]:
    found = method_named(method)
    if not (module := found.numeric_module if rules.schema.components else found.module):
        able = [f"`{name}`" for name, other in METHODS.items() if other.numeric_module]
        raise ExidError(
            f"{rules.program.source.name} has numeric actions, which `{method}` cannot learn. "
            f"Use the method {listing(able, 'or')}, or group the amounts into named `actions`"
        )
    learner: type[Learner] = getattr(import_module(f"exid_trainer.{module}"), found.learner)
    return learner
