"""The table of methods. A new learner is one file in `learners/` and one line here."""

from typing import NamedTuple

from exid_rules.core.errors import ExidError, listing


class Method(NamedTuple):
    # A module, relative to `exid_trainer`, and a class in it. It loads torch, so only when used.
    module: str
    learner: str
    description: str
    temperature: float | None = None
    """Replaces the preset's, where the method's own definition fixes it."""
    numeric_module: str | None = None
    """The module with that class for numeric actions, if it can learn them."""


DEFAULT_METHOD = "auto"
METHODS = {
    "auto": Method(
        "pipeline.auto",
        "Auto",
        "the best of several candidates, judged from the log alone",
        numeric_module="pipeline.auto",
    ),
    "exid": Method(
        "learners.exid",
        "ExID",
        "CQL, held to the rules where the log does not overrule them",
        numeric_module="learners.numeric.exid_actor",
    ),
    "model": Method(
        "pipeline.auto",
        "ModelBased",
        "a plan made in the model that the effects and the log give",
        numeric_module="pipeline.auto",
    ),
    "cql": Method(
        "learners.cql",
        "CQL",
        "conservative Q-learning on the log alone",
        numeric_module="learners.numeric.cql_actor",
    ),
    "bc": Method(
        "research.baselines.bc",
        "Cloning",
        "a clone of the logged actions",
        numeric_module="research.baselines.bc_actor",
    ),
    "rules": Method(
        "learners.fixed",
        "RulesAlone",
        "the rules, and any allowed action where they are silent",
        numeric_module="learners.fixed",
    ),
    "teacher": Method(
        "learners.fixed",
        "TeacherAlone",
        "the network distilled from the rules",
        numeric_module="learners.fixed",
    ),
    "cql-se": Method(
        "research.baselines.cql_se",
        "CQLWithRules",
        "CQL that imitates the rules in rare states",
        numeric_module="research.baselines.cql_se_actor",
    ),
    "bcq": Method(
        "research.baselines.bcq",
        "BCQ",
        "Q-learning among the actions that the log makes likely",
        0,
        numeric_module="research.baselines.bcq_actor",
    ),
    "crr": Method(
        "research.baselines.crr",
        "CRR",
        "a clone of the logged actions that a critic finds above par",
    ),
    "bve": Method(
        "research.baselines.bve", "BVE", "greedy on the logging policy's Q, learned by SARSA", 0
    ),
    "mce": Method(
        "research.baselines.mce", "MCE", "greedy on the logging policy's Q, learned from returns", 0
    ),
    "qrdqn": Method("research.baselines.qrdqn", "QRDQN", "Q-learning with quantile heads", 0),
    "rem": Method(
        "research.baselines.rem", "REM", "Q-learning with a random convex mix of heads", 0
    ),
    "lspi": Method(
        "research.baselines.lspi", "LSPI", "policy iteration with a linear Q, by least squares", 0
    ),
    "kl": Method(
        "research.baselines.kl",
        "KLConstrained",
        "an actor-critic that stays close to the log's policy",
        1,
    ),
}


def default_method(preset: str) -> str:
    return "exid" if preset == "paper" else DEFAULT_METHOD


def method_named(name: str) -> Method:
    if name not in METHODS:
        choices = listing(METHODS, most=len(METHODS))
        raise ExidError(f"there is no method {name!r}. The choices are {choices}")
    return METHODS[name]
