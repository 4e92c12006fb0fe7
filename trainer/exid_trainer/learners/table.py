"""Finds a method's learner."""

from importlib import import_module

from exid_rules.language.schema import Schema
from exid_trainer.learners.base import Learner
from exid_trainer.methods import method_named


def learner_for(method: str, schema: Schema) -> type[Learner]:
    module, name, *_ = method_named(method)
    learner: type[Learner] = getattr(import_module(f"exid_trainer.learners.{module}"), name)
    return learner
