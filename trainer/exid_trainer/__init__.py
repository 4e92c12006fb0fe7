"""Learn a policy from rules and a log, and try one in a simulator.

The names in `__all__` are the public interface; docs/python.md describes them. Each is imported
when it is first used, so that torch and Gymnasium load only for the work that needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exid_trainer.environments.returns import Evaluation, evaluate
    from exid_trainer.evaluation.estimate import estimate
    from exid_trainer.evaluation.verdict import Estimate
    from exid_trainer.pilots.arms import assign
    from exid_trainer.pilots.monitor import monitor
    from exid_trainer.pilots.plan import Plan, Status, load_plan, load_status
    from exid_trainer.pilots.power import plan_pilot
    from exid_trainer.pipeline.compile import compile_rules
    from exid_trainer.pipeline.refine import Refinement, refine
    from exid_trainer.pipeline.train import train
    from exid_trainer.report.page import report_page
    from exid_trainer.research.simple.rounds import learn_in_rounds

__all__ = [
    "Estimate",
    "Evaluation",
    "Plan",
    "Refinement",
    "Status",
    "assign",
    "compile_rules",
    "estimate",
    "evaluate",
    "learn_in_rounds",
    "load_plan",
    "load_status",
    "monitor",
    "plan_pilot",
    "refine",
    "report_page",
    "train",
]
_HOMES = {
    "assign": "pilots.arms",
    "monitor": "pilots.monitor",
    "plan_pilot": "pilots.power",
    "Plan": "pilots.plan",
    "load_plan": "pilots.plan",
    "Status": "pilots.plan",
    "load_status": "pilots.plan",
    "Estimate": "evaluation.verdict",
    "estimate": "evaluation.estimate",
    "Refinement": "pipeline.refine",
    "refine": "pipeline.refine",
    "report_page": "report.page",
    "Evaluation": "environments.returns",
    "learn_in_rounds": "research.simple.rounds",
    "compile_rules": "pipeline.compile",
    "evaluate": "environments.returns",
    "train": "pipeline.train",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
